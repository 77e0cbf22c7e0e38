"""Derives the constants of `lamina.passes.affine.approximations`, and rewrites its `coefficients.py`. Needs mpmath.

Each polynomial is a weighted minimax fit by Lawson's iteration. Its coefficients are then rounded one at a time, so
that the later ones make up for the rounding of the earlier.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
from mpmath import mpf

OUTPUT = Path(__file__).parents[1] / "lamina/passes/affine/approximations/coefficients.py"
PRECISIONS = {"F32": 24, "F64": 53}
TURN_BITS = 1200
mp.mp.prec = 400

Function = Callable[[mpf], mpf]


class Fit(NamedTuple):
    """`P` approximates `function` on `lo..hi`. `weight` turns an error in `P` into the relative error of the result."""

    meaning: str
    function: Function
    weight: Function
    lo: float
    hi: float
    terms: dict[str, int]


def near_zero(meaning: str, function: Function, weight: Function, radius: float, **terms: int) -> Fit:
    return Fit(meaning, function, weight, -radius, radius, terms)


def odd(name: str, f: Function, hi: float, **terms: int) -> Fit:
    meaning = f"{name}(r) = r + r^3 P(r^2)"
    return Fit(meaning, lambda q: (over_root(f, q) - 1) / q, lambda q: q / over_root(f, q), 0, hi**2, terms)


def erf_tail(hi: float, **terms: int) -> Fit:
    return Fit("erfc(1 + t) = exp(P(t))", lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t), 0, hi - 1, terms)


def over_root(f: Function, square: mpf) -> mpf:
    return f(mp.sqrt(square)) / mp.sqrt(square)


def bend(f: Function, scale: mpf = 1) -> Function:
    """What multiplies `r^2` in a function that starts as `r`."""
    return lambda r: scale * (f(r) - r) / r**2


def atanh_rest(known: int) -> Function:
    """The series of `2 atanh(s) / s` in `s^2`, from the given term on."""
    return lambda q: 2 * (over_root(mp.atanh, q) - sum(q**k / (2 * k + 1) for k in range(known))) / q**known


HALF_LN2 = 0.3467
MANTISSA = (0.5**0.5 - 1, 2**0.5 - 1)
RATIO = (0, 0.02944)  # of s^2, where s = (m - 1) / (m + 1)
# The ranges of `sin` and `tan` allow for the rounding of the quotient by pi.
# fmt: off
FITS: list[tuple[str, Fit]] = [
    ("EXP", near_zero("exp(r) = 1 + r P(r)", lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r),
                      HALF_LN2, F32=5, F64=11)),
    ("EXP2", near_zero("2^r = 1 + r P(r)", lambda r: (2**r - 1) / r, lambda r: r / 2**r, 0.5001, F32=6)),
    ("EXPM1", near_zero("exp(r) - 1 = r + r^2 P(r)", bend(mp.expm1), lambda r: r**2 / mp.expm1(r),
                        HALF_LN2, F32=5, F64=10)),
    ("LOG", Fit("log(1 + r) = r + r^2 P(r)", bend(mp.log1p), lambda r: r**2 / mp.log1p(r), *MANTISSA, {"F32": 8})),
    ("LOG2", Fit("log2(1 + r) = r / log(2) + r^2 P(r)", bend(mp.log1p, 1 / mp.ln2), lambda r: r**2,
                 *MANTISSA, {"F32": 9})),
    ("ATANH", Fit("2 atanh(s) = 2 s + s^3 P(s^2)", atanh_rest(1), lambda q: q / 2, *RATIO, {"F64": 7})),
    ("ATANH_TAIL", Fit("2 atanh(s) = 2 s + 2 s^3 / 3 + s^5 P(s^2)", atanh_rest(2), lambda q: q**2 / 2,
                       *RATIO, {"F32": 3, "F64": 7})),
    ("SIN", odd("sin", mp.sin, 1.59, F32=4)),
    ("SIN", odd("sin", mp.sin, 1.571, F64=8)),
    ("TAN", odd("tan", mp.tan, 0.805, F32=7)),
    ("TAN", odd("tan", mp.tan, 0.7855, F64=15)),
    ("ATAN", odd("atan", mp.atan, 1, F32=8, F64=19)),
    ("ERF", Fit("erf(r) = r + r P(r^2)", lambda q: over_root(mp.erf, q) - 1, lambda q: 1 / over_root(mp.erf, q),
                0, 1, {"F32": 6, "F64": 12})),
    ("ERF_TAIL", erf_tail(4, F32=6)),
    ("ERF_TAIL", erf_tail(6, F64=17)),
]
# fmt: on


def rounded(value: mpf, bits: int, rounding: str = "n") -> mpf:
    return mp.fadd(value, 0, prec=bits, rounding=rounding)


def fit(problem: Fit, terms: int, bits: int) -> tuple[list[float], float]:
    """The coefficients, lowest power first, and the greatest error in units of 2^-bits."""
    count = 16 * terms
    middle, radius = (mpf(problem.lo) + problem.hi) / 2, (mpf(problem.hi) - problem.lo) / 2
    points = [middle + radius * mp.cospi((i + mpf(0.5)) / count) for i in range(count)]
    values, weights = [problem.function(x) for x in points], [abs(problem.weight(x)) for x in points]
    powers = [[x**k for x in points] for k in range(2 * terms)]

    def least_squares(emphasis: list[mpf], fixed: list[mpf]) -> list[mpf]:
        scales = [e * w**2 for e, w in zip(emphasis, weights, strict=True)]
        moments = [mp.fdot(scales, row) for row in powers]
        scaled_values = [s * v for s, v in zip(scales, values, strict=True)]
        free = range(len(fixed), terms)
        wanted = [mp.fdot(scaled_values, powers[i]) - mp.fdot(fixed, moments[i : i + len(fixed)]) for i in free]
        return [*fixed, *mp.lu_solve([[moments[i + j] for j in free] for i in free], wanted)]

    def errors(coefficients: list[mpf]) -> list[mpf]:
        rows = zip(zip(*powers[:terms], strict=True), values, weights, strict=True)
        return [abs(mp.fdot(coefficients, row) - value) * weight for row, value, weight in rows]

    emphasis = [mpf(1)] * count
    fixed: list[mpf] = []
    while len(fixed) < terms:
        for _ in range(3 if fixed else 30):
            emphasis = [e * error for e, error in zip(emphasis, errors(least_squares(emphasis, fixed)), strict=True)]
            total = mp.fsum(emphasis)
            emphasis = [e / total + mpf(1e-9) for e in emphasis]
        fixed.append(rounded(least_squares(emphasis, fixed)[len(fixed)], bits))
    return [float(c) for c in fixed], float(max(errors(fixed)) * 2**bits)


def parts(value: mpf, *widths: int) -> tuple[float, ...]:
    """Positive numbers of so many bits each, which add up to the value."""
    found: list[mpf] = []
    for width in widths:
        found.append(rounded(value - mp.fsum(found), width, "n" if len(found) == len(widths) - 1 else "d"))
    return tuple(map(float, found))


def main() -> None:
    lines = [
        '"""Written by scripts/fit_polynomials.py.\n',
        'Polynomials list their lowest power first. Their errors are in units of 2^-24 or 2^-53.\n"""\n',
        "from lamina.scalars import F32, F64\n",
        "# fmt: off",
    ]
    for name in dict(FITS):
        problems = [problem for other, problem in FITS if other == name]
        lines.append(f"{name} = {{  # {problems[0].meaning}")
        for problem in problems:
            for type, terms in problem.terms.items():
                coefficients, error = fit(problem, terms, PRECISIONS[type])
                lines.append(f"    {type}: (  # error {error:.2g}")
                lines += [f"        {', '.join(map(repr, coefficients[i : i + 4]))}," for i in range(0, terms, 4)]
                lines.append("    ),")
        lines.append("}")
    digits = f"{inverse_turn():0{TURN_BITS // 4}x}"
    lines += [
        "\n# Constants as sums. A short part's product with a modest integer is exact.",
        f"LN2 = {{F32: {parts(mp.ln2, 15, 24)}, F64: {parts(mp.ln2, 42, 53)}}}",
        f"LOG2_E_F32 = {parts(1 / mp.ln2, 24, 24)}",
        f"TWO_THIRDS = {{F32: {parts(mpf(2) / 3, 24, 24)}, F64: {parts(mpf(2) / 3, 53, 53)}}}",
        f"PI = {{\n    F32: {parts(mp.pi, 24, 24, 24)},\n    F64: {parts(mp.pi, 53, 53, 53)},\n}}",
        "PI_SHORT = {  # all in `f64`, with enough parts for an argument of each type",
        f"    F32: {parts(mp.pi, 32, 53)},",
        f"    F64: {parts(mp.pi, 32, 32, 32, 53)},\n}}",
        f"\nTURN_BITS = {TURN_BITS}\nINVERSE_TURN = int(  # 2^TURN_BITS / (2 pi)",
        "\n".join(f'    "{digits[i : i + 100]}"' for i in range(0, len(digits), 100)) + ",\n    16,\n)",
    ]
    OUTPUT.write_text("\n".join(lines) + "\n")


def inverse_turn() -> int:
    with mp.workprec(TURN_BITS + 64):
        return int(2**TURN_BITS / (2 * mp.pi))


if __name__ == "__main__":
    main()
