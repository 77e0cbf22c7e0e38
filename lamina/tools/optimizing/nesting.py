"""Runs module passes on some of a module's ops, as `func.func(...)` in a pipeline asks."""

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.traits import IsolatedFromAbove

from lamina.dialects.regions import ops_directly_in
from lamina.dialects.verify import InvalidOp


def anchored(module: ModuleOp, anchors: Sequence[str]) -> list[Operation]:
    """The ops that a pipeline runs on, if it is nested in these anchors."""
    ops: list[Operation] = [module]
    for anchor in anchors:
        inner = (op for parent in ops for op in ops_directly_in(parent))
        ops = [op for op in inner if op.name == anchor or (anchor == "any" and _is_isolated(op))]
        if open_op := next((op for op in ops if not _is_isolated(op)), None):
            raise InvalidOp(open_op, "passes can be nested only in an op that is isolated from above, as a function is")
    return ops


def modules_for(ops: Sequence[Operation]) -> Generator[ModuleOp]:
    """Modules that hold just the ops. Each is a stand-in only until the next is asked for, or the iterator is closed.

    Neighbours share one, so that a pass still sees who calls a function, and with what.
    """
    yield from (op for op in ops if isinstance(op, ModuleOp))
    for _, neighbours in groupby((op for op in ops if not isinstance(op, ModuleOp)), lambda op: op.parent):
        with _stand_in(list(neighbours)) as module:
            yield module


def _is_isolated(op: Operation) -> bool:
    return op.has_trait(IsolatedFromAbove, value_if_unregistered=False)


@contextmanager
def _stand_in(ops: list[Operation]) -> Generator[ModuleOp]:
    """It has the declarations beside the ops too, such as globals, and the attributes of their module."""
    block, parent, chosen = ops[0].parent, ops[0].parent_op(), set(ops)
    assert block and parent
    order = {op: position for position, op in enumerate(block.ops)}
    hidden = deque(op for op in order if op not in chosen and (op.regions or "sym_name" not in op.properties))
    if isinstance(parent, ModuleOp) and not hidden:
        yield parent
        return
    left_out, module = set(hidden), ModuleOp([])
    module.body.block.add_ops([block.detach_op(op) for op in order if op not in left_out])
    if isinstance(parent, ModuleOp):
        module.attributes = parent.attributes
    try:
        yield module
    finally:
        for op in list(module.ops):
            while hidden and order[hidden[0]] < order.get(op, -1):
                hidden.popleft()
            op.detach()
            if hidden:
                block.insert_op_before(op, hidden[0])
            else:
                block.add_op(op)
