"""Restates scalar `arith` and `math` ops as `image` ones, so that one lowering of a plugin's op serves every level."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp, i1, i64
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.dialects import image
from lamina.passes import ops
from lamina.passes.scalar_code import FLOAT_OPS, INTEGER_OPS
from lamina.scalars import OPERATIONS, VALUES

_Make = Callable[..., SSAValue]

# Where upstream's op is defined at all, it means the same.
_SAME = {op: name for table in (INTEGER_OPS, FLOAT_OPS) for name, op in table.items() if name in OPERATIONS} | {
    "arith.floordivsi": "floordiv",
    "arith.select": "select",
}
_CONVERSIONS = {("arith.extui", i1), ("arith.uitofp", i1), ("arith.sitofp", i64)}
_FLOAT_CONVERSIONS = ("arith.extf", "arith.truncf", "arith.fptosi")
_COMPARISONS: dict[str, Callable[[_Make, SSAValue, SSAValue], SSAValue]] = {
    "eq": lambda make, a, b: make("eq", a, b),
    "lt": lambda make, a, b: make("lt", a, b),
    "le": lambda make, a, b: make("le", a, b),
    "gt": lambda make, a, b: make("lt", b, a),
    "ge": lambda make, a, b: make("le", b, a),
    "ne": lambda make, a, b: make("or", make("lt", a, b), make("lt", b, a)),
    "ord": lambda make, a, b: make("and", make("eq", a, a), make("eq", b, b)),
}
# A float predicate that holds for NaN is the opposite of one that does not.
_OPPOSITES = {"ueq": "ne", "ult": "ge", "ule": "gt", "ugt": "le", "uge": "lt", "une": "eq", "uno": "ord"}


def as_image_ops(module: ModuleOp) -> None:
    """Those that `image` cannot say are left for the verifier to report."""
    for op in [op for op in module.walk() if op.dialect_name() in ("arith", "math") and op.operands]:
        if value := _restated(op, _maker(op)):
            Rewriter.replace_op(op, [], [value])


def _maker(successor: Operation) -> _Make:
    def make(name: str, *operands: SSAValue) -> SSAValue:
        Rewriter.insert_op(op := image.scalar(name, *operands), InsertPoint.before(successor))
        op.location = successor.location
        return op.result

    return make


def _restated(op: Operation, make: _Make) -> SSAValue | None:
    first = op.operands[0]
    if any(image.ELEMENTS.get(type) not in VALUES for type in (*op.operand_types, *op.result_types)):
        return None
    if op.name in _SAME:
        return make(_SAME[op.name], *op.operands)
    if op.name in _FLOAT_CONVERSIONS or (op.name, first.type) in _CONVERSIONS:
        return make(f"to_{image.ELEMENTS[op.results[0].type].name}", first)
    if op.name in ("arith.minnumf", "arith.maxnumf", "arith.minimumf", "arith.maximumf"):
        return _extreme(op.name, make, *op.operands)
    if op.name in ("arith.cmpi", "arith.cmpf"):
        predicate = ops.predicate_of(op)
        if op.name == "arith.cmpf" and predicate in _OPPOSITES:
            return make("not", _COMPARISONS[_OPPOSITES[predicate]](make, *op.operands))
        if compare := _COMPARISONS.get(predicate) or (predicate[0] in "so" and _COMPARISONS.get(predicate[1:])):
            return compare(make, *op.operands)
    return None


def _extreme(name: str, make: _Make, a: SSAValue, b: SSAValue) -> SSAValue:
    """`image.min` and `image.max` give `b` if either is NaN, or if both are zeros."""
    kind = name.removeprefix("arith.")[:3]
    if name.endswith("numf"):
        return make("select", make("eq", b, b), make(kind, a, b), a)
    # A sum of zeros is -0 only if both are, as their maximum is; and `a - a == a` only for a zero.
    zero = make("add", a, b) if kind == "max" else make("neg", make("sub", make("neg", a), b))
    are_zeros = make("and", make("eq", a, b), make("eq", make("sub", a, a), a))
    return make("select", make("eq", a, a), make("select", are_zeros, zero, make(kind, a, b)), a)
