"""`sin`, `cos`, `tan` and `atan2`."""

import math
from collections.abc import Callable, Mapping, Sequence

from lamina.analysis.algebra import apply, select
from lamina.analysis.expr import FALSE, Expr, operation
from lamina.passes.affine.approximations.angles import Angle, reduce_huge, reduce_modest
from lamina.passes.affine.approximations.arithmetic import Arithmetic, bits, equal, less, limited
from lamina.passes.affine.approximations.coefficients import ATAN, SIN, TAN
from lamina.scalars import F32, F64, Element

_MODEST = {F32: 2.0**16, F64: 2.0**20}


def _odd_series(on: Arithmetic, r: Expr, coefficients: Mapping[Element, Sequence[float]], sign: int = -1) -> Expr:
    """`r + r^3 P(r^2)`. `sign` is that of `P(0)`: adding a zero of the other sign to the cube lets -0 through."""
    square = r * r
    cube = on.mul_add(square, r, 0.0) if sign < 0 else square * r
    return on.mul_add(cube, on.polynomial(square, coefficients), r)


def _periodic(on: Arithmetic, name: str, x: Expr, finish: Callable[[Angle], Expr]) -> Expr:
    steps, centred = 2 if name == "tan" else 1, name == "cos"
    is_huge = less(_MODEST[on.type], apply("abs", x))
    usual = finish(reduce_modest(on, x, steps, centred))
    if is_huge is FALSE:
        return usual
    slow = finish(reduce_huge(on, x, steps, centred)) if on.widens else operation(name, x)
    return apply("rarely", is_huge, slow, usual)


def _sine(on: Arithmetic, angle: Angle) -> Expr:
    # Rounding could take the result just past 1, and so make `sqrt(1 - sin(x)**2)` NaN.
    return on.negate_if_odd(limited(_odd_series(on, angle.rest, SIN), 1.0), angle.multiple)


def sin(on: Arithmetic, x: Expr) -> Expr:
    return _periodic(on, "sin", x, lambda angle: _sine(on, angle))


def cos(on: Arithmetic, x: Expr) -> Expr:
    return _periodic(on, "cos", x, lambda angle: _sine(on, angle))


def tan(on: Arithmetic, x: Expr) -> Expr:
    def finish(angle: Angle) -> Expr:
        tangent = _odd_series(on, angle.rest, TAN, sign=1)
        return select(apply("eq", apply("and", angle.multiple, 1), 0), tangent, apply("div", -1.0, tangent))

    return _periodic(on, "tan", x, finish)


def atan2(on: Arithmetic, y: Expr, x: Expr) -> Expr:
    """The angle within the first octant, reflected into the right one."""
    rise, run = apply("abs", y), apply("abs", x)
    steep = less(run, rise)
    ratio = apply("div", select(steep, run, rise), select(steep, rise, run))
    ratio = select(equal(rise, run), select(equal(run, 0.0), on.number(0.0), 1.0), ratio)  # 0 / 0 and inf / inf
    angle = _odd_series(on, ratio, ATAN)
    angle = select(steep, math.pi / 2 - angle, angle)
    if x.range.lo <= 0:
        angle = select(apply("lt", bits(x), 0), math.pi - angle, angle)
    return on.times_sign(angle, y)
