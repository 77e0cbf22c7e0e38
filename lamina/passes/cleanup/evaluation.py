"""What the elementwise ops of `arith` and `math` give for one lane. Integers are signed, so `true` is -1.

Where the result is undefined, as after a division by zero, there is none here, and the op stays.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, cast

from xdsl.dialects.builtin import AnyFloat, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation

from lamina.dialects.upstream.defining import bits_of, element_of, kind_of
from lamina.dialects.upstream.elementwise import ComparisonOp
from lamina.integers import wrapped

_Function = Callable[..., Any]
_OfIntegers = Callable[[int, int], int] | Callable[[int, int, int], int | tuple[int, int]]
_FLOATS = (f32, f64, f16, bf16)  # a double is so much wider than the others that rounding twice does no harm


class _Undefined(ArithmeticError):
    pass


def _within(number: int, least: int, end: int) -> int:
    if not least <= number < end:
        raise _Undefined
    return number


def _signed(number: int, bits: int) -> int:
    return _within(number, -(1 << bits >> 1), 1 << bits >> 1)


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _power(a: int, b: int, bits: int) -> int:
    return pow(a, b, 1 << bits) if b >= 0 else _quotient(1, a) ** (2 - b % 2)


def _unchanged(a: int, bits: int) -> int:
    return a


# These take the width after the operands.
_OF_SIGNED: dict[str, _OfIntegers] = {
    "arith.addi": lambda a, b, _: a + b,
    "arith.subi": lambda a, b, _: a - b,
    "arith.muli": lambda a, b, _: a * b,
    "arith.divsi": lambda a, b, bits: _signed(_quotient(a, b), bits),
    "arith.floordivsi": lambda a, b, bits: _signed(a // b, bits),
    "arith.ceildivsi": lambda a, b, bits: _signed(-(-a // b), bits),
    "arith.remsi": lambda a, b, _: a - _quotient(a, b) * b,
    "arith.andi": lambda a, b, _: a & b,
    "arith.ori": lambda a, b, _: a | b,
    "arith.xori": lambda a, b, _: a ^ b,
    "arith.shli": lambda a, b, bits: a << _within(b, 0, bits),
    "arith.shrsi": lambda a, b, bits: a >> _within(b, 0, bits),
    "arith.minsi": lambda a, b, _: min(a, b),
    "arith.maxsi": lambda a, b, _: max(a, b),
    "arith.mulsi_extended": lambda a, b, bits: (a * b, a * b >> bits),
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast", "arith.sitofp"), _unchanged),
    "math.absi": lambda a, _: abs(a),
    "math.ipowi": _power,
}
_OF_UNSIGNED: dict[str, _OfIntegers] = {
    "arith.divui": lambda a, b, _: a // b,
    "arith.ceildivui": lambda a, b, _: -(-a // b),
    "arith.remui": lambda a, b, _: a % b,
    "arith.shrui": lambda a, b, bits: a >> _within(b, 0, bits),
    "arith.minui": lambda a, b, _: min(a, b),
    "arith.maxui": lambda a, b, _: max(a, b),
    "arith.mului_extended": lambda a, b, bits: (a * b, a * b >> bits),
    "arith.addui_extended": lambda a, b, bits: (a + b, a + b >> bits),
    **dict.fromkeys(("arith.extui", "arith.index_castui", "arith.uitofp"), _unchanged),
    "math.ctlz": lambda a, bits: bits - a.bit_length(),
    "math.cttz": lambda a, bits: (a & -a).bit_length() - 1 if a else bits,
    "math.ctpop": lambda a, _: a.bit_count(),
}


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _extreme(choose: _Function, takes_nan: bool) -> _Function:
    def function(a: float, b: float) -> float:
        if math.isnan(a) or math.isnan(b):
            return a if math.isnan(a) == takes_nan else b
        return choose((a, math.copysign(1, a)), (b, math.copysign(1, b)))[0]

    return function


def _to_whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda a: math.copysign(rounding(a), a) if math.isfinite(a) else a


def _fma(a: float, b: float, c: float) -> float | Fraction:
    return Fraction(a) * Fraction(b) + Fraction(c) or a * b + c  # only floats know the sign of a zero


_IN_PYTHON = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh erf erfc exp exp2 expm1
    isfinite isinf isnan log log10 log1p log2 sin sinh sqrt tan tanh"""
_OF_FLOATS: dict[str, _Function] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": _divide,
    "arith.remf": math.fmod,
    "arith.negf": operator.neg,
    "arith.minimumf": _extreme(min, takes_nan=True),
    "arith.maximumf": _extreme(max, takes_nan=True),
    "arith.minnumf": _extreme(min, takes_nan=False),
    "arith.maxnumf": _extreme(max, takes_nan=False),
    "arith.extf": float,
    "arith.truncf": float,
    **{f"math.{name}": getattr(math, name) for name in _IN_PYTHON.split()},
    "math.absf": abs,
    "math.powf": math.pow,
    "math.ceil": _to_whole(math.ceil),
    "math.floor": _to_whole(math.floor),
    "math.trunc": _to_whole(math.trunc),
    "math.roundeven": _to_whole(round),
    "math.round": _to_whole(lambda a: math.floor(abs(Fraction(a)) + Fraction(1, 2))),
    "math.fma": _fma,
    "vector.fma": _fma,
}
_RELATIONS: dict[str, _Function] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_SPECIAL = ("arith.cmpi", "arith.cmpf", "arith.bitcast", "arith.fptosi", "arith.fptoui")
EVALUATED = (*_OF_SIGNED, *_OF_UNSIGNED, *_OF_FLOATS, *_SPECIAL)


def compare_floats(predicate: str, a: float, b: float) -> bool:
    if predicate in ("true", "false"):
        return predicate == "true"
    if math.isnan(a) or math.isnan(b):
        return predicate.startswith("u")
    return predicate == "ord" or (predicate != "uno" and _RELATIONS[predicate[1:]](a, b))


def evaluate(op: Operation, lane: Sequence[Any]) -> list[Any] | None:
    """A number for each result, from one for each operand."""
    source, targets = element_of(op.operands[0].type), [element_of(result.type) for result in op.results]
    if "roundingmode" in op.properties or any(kind_of(t) == "float" and t not in _FLOATS for t in (source, *targets)):
        return None
    try:
        exact = _exact(op, lane, source, targets[0])
        numbers: Sequence[Any] = exact if len(targets) > 1 else [exact]
        if exact != exact and not any(map(math.isnan, lane)):
            numbers = [math.nan]  # whatever sign this processor gives a new NaN
        return [_rounded(number, target) for number, target in zip(numbers, targets, strict=True)]
    except (ArithmeticError, ValueError):
        return None


def _exact(op: Operation, lane: Sequence[Any], source: Attribute, target: Attribute) -> Any:
    name, bits = op.name, bits_of(source)
    if name in _OF_FLOATS:
        return _OF_FLOATS[name](*lane)
    if name in _OF_SIGNED:
        return cast(_Function, _OF_SIGNED[name])(*(wrapped(number, bits) for number in lane), bits)
    if name in _OF_UNSIGNED:
        return cast(_Function, _OF_UNSIGNED[name])(*(number % (1 << bits) for number in lane), bits)
    if isinstance(op, ComparisonOp):
        if name == "arith.cmpf":
            return compare_floats(op.predicate_name, *lane)
        is_signed = op.predicate_name.startswith("s")
        return _RELATIONS[op.predicate_name[-2:]](*(wrapped(n, bits) if is_signed else n % (1 << bits) for n in lane))
    if name == "arith.bitcast":
        return _reinterpreted(lane[0], source, target)
    whole = math.trunc(lane[0])
    return _signed(whole, bits_of(target)) if name == "arith.fptosi" else _within(whole, 0, 1 << bits_of(target))


def _reinterpreted(number: Any, source: Any, target: Any) -> Any:
    result = target.unpack(source.pack([number]), 1)[0]
    if math.isnan(number) or math.isnan(result):
        raise _Undefined  # a Python float may not keep the bits of a NaN
    return result


def _rounded(number: float | Fraction, type: Attribute) -> float:
    if kind_of(type) != "float":
        return wrapped(int(number), bits_of(type))
    nearest = float(number)
    if type != f64 and not isinstance(number, float) and nearest != number and nearest / math.ulp(nearest) % 2 == 0:
        # An odd last bit stands for those that were lost, so that the second rounding sees no false tie.
        nearest = math.nextafter(nearest, math.inf if number > nearest else -math.inf)
    return cast(AnyFloat, type).round(nearest)
