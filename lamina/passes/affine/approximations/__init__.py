"""The math functions as polynomials and bit tricks, which vectorize like any other arithmetic.

Each is within 4 ulp over its whole domain, and follows C99 for NaN, infinities and signed zeros. Products may be fused
with sums afterwards, but float sums must not be reordered.
"""

from collections.abc import Callable, Sequence

from lamina.analysis.expr import Expr
from lamina.passes.affine.approximations.arithmetic import Arithmetic
from lamina.passes.affine.approximations.exponential import erf, exp, tanh
from lamina.passes.affine.approximations.logarithm import log, log2
from lamina.passes.affine.approximations.power import power
from lamina.passes.affine.approximations.trigonometric import atan2, cos, sin, tan
from lamina.scalars import F64

_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "exp": exp,
    "log": log,
    "log2": log2,
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "tanh": tanh,
    "erf": erf,
    "atan2": atan2,
    "pow": power,
}


def approximate(name: str, args: Sequence[Expr], fma: bool, widens: bool = True) -> Expr:
    """One of `lamina.scalars.MATH_FUNCTIONS`. `fma` says whether the processor has a fused multiply-add.

    Unless it `widens`, which takes `fma`, no `f32` goes through `f64`, and huge angles are left to the driver.
    """
    return _FUNCTIONS[name](Arithmetic(args[0].type, fma, widens or args[0].type is F64), *args)
