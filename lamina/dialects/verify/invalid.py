"""Ties a verifier's complaint to its op."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import FileLineColLoc, UnregisteredOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from lamina.errors import Error, pointing_at
from lamina.extensions import blame


class InvalidOp(Error):
    def __init__(self, op: Operation, cause: str) -> None:
        name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
        cause = " ".join(cause.removeprefix(repr(name)).split()).replace("Expected ", "expected ")
        super().__init__(f"'{name}' op {cause}")
        self.op = op


@contextmanager
def blaming(op: Operation) -> Generator[None]:
    try:
        yield
    except (VerifyException, Error) as error:
        raise InvalidOp(op, str(error)) from None
    except (ValueError, LookupError, AssertionError, AttributeError, TypeError) as error:
        blame.check(error)
        # xDSL's own verifiers take for granted some things that text in the generic form can break.
        raise InvalidOp(op, f"malformed operation ({error or type(error).__name__})") from None


def message_at(op: Operation, cause: str) -> str:
    """A diagnostic that points at the op, or else at the nearest op around it whose place is known."""
    while not isinstance(at := op.location, FileLineColLoc):
        if not (parent := op.parent_op()):
            return cause
        op = parent
    return pointing_at(cause, at.filename.data, at.line.data, at.column.data)
