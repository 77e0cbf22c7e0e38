"""Calls the functions that plugins add to the language."""

from collections.abc import Sequence

from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from lamina.dialects.image import ELEMENTS
from lamina.extensions import added, blame
from lamina.extensions.blame import Misuse
from lamina.frontends.lam import arithmetic
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Computed, Origin, Scalar
from lamina.scalars import VALUES


def call(emit: Emitter, function: added.Function, operands: Sequence[Scalar], span: Span) -> Scalar:
    """Nothing is known of the op, so it counts as data: it is not folded, and cannot give an extent."""
    values = emit.values(arithmetic.promoted(emit, operands, function.types, function.name, span))
    with blame.guarded(added.owner("functions", function.name), f"in its function `{function.name}`"):
        op: object = function.build(*values)
        if not isinstance(op, Operation) or op.parent:  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Misuse(f"expected it to give a new op, found {type(op).__name__}")
        if [ELEMENTS.get(type) in VALUES for type in op.result_types] != [True]:
            raise Misuse(f"expected `{op.name}` to have one result, an `i1`, `i64`, `f32` or `f64`")
        try:
            op.verify()
        except VerifyException as refusal:
            raise span.error(f"`{function.name}`: {refusal}") from None
    return Computed(emit.result(op), Origin.data)
