"""`math`: elementary functions, of scalars and of vectors."""

from typing import ClassVar

from xdsl.dialects import math
from xdsl.dialects.arith import FastMathFlagsAttr, floatingPointLike
from xdsl.dialects.builtin import i1
from xdsl.ir import Dialect, Operation
from xdsl.irdl import IRDLOperation, VarConstraint, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from lamina.dialects.upstream.defining import Derived, define, described, operation, with_element
from lamina.dialects.upstream.elementwise import FLOATS, INTEGERS, NO_FASTMATH, SameTypeOp, untyped

_OF_FLOATS = {
    "absf": "The value without its sign.",
    "acos": "The inverse cosine.",
    "acosh": "The inverse hyperbolic cosine.",
    "asin": "The inverse sine.",
    "asinh": "The inverse hyperbolic sine.",
    "atan": "The inverse tangent.",
    "atan2": "The angle of the point with this y and this x.",
    "atanh": "The inverse hyperbolic tangent.",
    "cbrt": "The cube root.",
    "ceil": "Rounds up.",
    "copysign": "The first value, with the sign of the second.",
    "cos": "The cosine.",
    "cosh": "The hyperbolic cosine.",
    "erf": "The error function.",
    "exp": "e to this power.",
    "exp2": "2 to this power.",
    "expm1": "e to this power, less 1.",
    "floor": "Rounds down.",
    "fma": "`a * b + c`, rounded once.",
    "log": "The natural logarithm.",
    "log10": "The logarithm to base 10.",
    "log1p": "The natural logarithm of 1 more than this.",
    "log2": "The logarithm to base 2.",
    "powf": "The first value to the power of the second.",
    "round": "Rounds to the nearest whole number, and halves away from zero.",
    "roundeven": "Rounds to the nearest whole number, and halves to an even one.",
    "rsqrt": "1 over the square root.",
    "sin": "The sine.",
    "sinh": "The hyperbolic sine.",
    "sqrt": "The square root.",
    "tan": "The tangent.",
    "tanh": "The hyperbolic tangent.",
    "trunc": "Rounds toward zero.",
}
_OF_INTEGERS = {
    "absi": "The value without its sign.",
    "ctlz": "The number of zero bits above the highest one.",
    "ctpop": "The number of bits that are set.",
    "cttz": "The number of zero bits below the lowest one.",
    "ipowi": "The first value to the power of the second, both as signed.",
}
_TESTS = {
    "isfinite": "Whether a float is neither infinite nor NaN.",
    "isinf": "Whether a float is infinite.",
    "isnan": "Whether a float is NaN.",
    "isnormal": "Whether a float is finite, and neither zero nor subnormal.",
}
_FASTMATH = "(`fastmath` `` $fastmath^)? attr-dict"


class _FloatOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", floatingPointLike)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)
    traits = traits_def(Pure())


class _TestOp(_FloatOp):
    operand = operand_def(_FloatOp.T)
    result = result_def(Derived(lambda type: with_element(type, i1)))
    assembly_format = f"$operand {_FASTMATH} `:` type($operand)"


@operation
class ErfcOp(SameTypeOp, _FloatOp):
    """1 less the error function."""

    name = "math.erfc"
    KINDS: ClassVar = FLOATS
    operand = operand_def()
    result = result_def()


@operation
class SincosOp(SameTypeOp, _FloatOp):
    """The sine and the cosine."""

    name = "math.sincos"
    KINDS: ClassVar = FLOATS
    operand = operand_def()
    sin = result_def()
    cos = result_def()


@operation
class ClampfOp(_FloatOp):
    """The nearest value in `[min, max]`."""

    name = "math.clampf"
    value = operand_def(_FloatOp.T)
    min = operand_def(_FloatOp.T)
    max = operand_def(_FloatOp.T)
    result = result_def(_FloatOp.T)
    assembly_format = f"$value `to` ` ` `[` $min `,` $max `]` {_FASTMATH} `:` type($result)"


def _same_type(name: str, doc: str, kinds: tuple[str, ...]) -> type[Operation]:
    stock = next(op for op in math.Math.operations if op.name == f"math.{name}")
    assert issubclass(stock, IRDLOperation)
    return define(stock.name, doc, SameTypeOp, stock, KINDS=kinds, traits=_FloatOp.traits, **untyped(stock))


Math = Dialect(
    "math",
    [
        *(_same_type(name, doc, FLOATS) for name, doc in _OF_FLOATS.items()),
        *(ErfcOp, SincosOp, ClampfOp, described(math.FPowIOp, "A float to the power of a signed integer.")),
        *(_same_type(name, doc, INTEGERS) for name, doc in _OF_INTEGERS.items()),
        *(define(f"math.{name}", doc, _TestOp) for name, doc in _TESTS.items()),
    ],
)
