"""The table of scalar operations, against Python's own arithmetic."""

import itertools
import math
import operator
import struct

import numpy as np
import pytest

from lamina.scalars import BOOL, F32, F64, FLOATS, I64, MATH_FUNCTIONS, OPERATIONS, Element

NAN, INF = math.nan, math.inf
LIMITS = {
    "u8": (0, 255),
    "i8": (-128, 127),
    "u16": (0, 65535),
    "i16": (-32768, 32767),
    "u32": (0, 2**32 - 1),
    "i32": (-(2**31), 2**31 - 1),
    "i64": (-(2**63), 2**63 - 1),
}
EDGES = sorted({end + step for ends in LIMITS.values() for end in ends for step in (-1, 0, 1)})
INTEGERS = [n for n in EDGES if -(2**63) <= n < 2**63] + [-7, -2, 2, 3, 63, 64, 65504, 65520, 2**24 + 1, 2**53 + 1]
FRACTIONS = [0.0, 0.1, 0.5, 0.9, 1.0, 1.5, 2.5, 7.0, 254.9, 3e9, 2.0**63, 1e-40, 5e-324, 3e38, 1e300, INF]
REALS = [NAN, *FRACTIONS, *(-v for v in FRACTIONS)]


def rounded(value, format):
    try:
        return struct.unpack(format, struct.pack(format, value))[0]
    except OverflowError:
        return math.copysign(INF, value)


def wrapped(value, name="i64"):
    lo, hi = LIMITS[name]
    return (value - lo) % (hi - lo + 1) + lo


SAMPLES = {BOOL: [False, True], I64: INTEGERS, F32: [rounded(v, "<f") for v in REALS], F64: REALS}
FIT = {BOOL: bool, I64: wrapped, F32: lambda v: rounded(v, "<f"), F64: float}


def divide(a, b):
    if b != 0:
        return a / b
    return NAN if a == 0 or a != a else math.copysign(INF, a) * math.copysign(1, b)


def integral(function):
    return lambda v: math.copysign(function(v), v) if math.isfinite(v) else v


def saturate(name):
    lo, hi = LIMITS[name]
    return lambda v: 0 if v != v else int(min(max(v, lo), hi))


def bf16_bits(value):
    if value != value:
        return 0x7FC0
    return round(struct.unpack("<I", struct.pack("<f", value))[0] / 2**16)


def dot(first, second):
    def fields(word, format):
        return struct.unpack(format, struct.pack("<I", word % 2**32))

    return lambda a, b: wrapped(sum(map(operator.mul, fields(a, first), fields(b, second))), "i32")


def dot_bf16(a, b):
    low, high = (FIT[F32](EXACT["bf16_value"](a >> k) * EXACT["bf16_value"](b >> k)) for k in (0, 16))
    return low + high


EXACT = {
    "dot_u8_i8": dot("<4B", "<4b"),
    "dot_i8_i8": dot("<4b", "<4b"),
    "dot_i16_i16": dot("<2h", "<2h"),
    "dot_bf16": dot_bf16,
    "bf16_bits": bf16_bits,
    "bf16_value": lambda bits: struct.unpack("<f", struct.pack("<I", bits % 2**16 << 16))[0],
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor", "lt", "le", "eq", "ne")},
    "div": divide,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": lambda a, b: min(b, a),
    "max": lambda a, b: max(b, a),
    "shl": lambda a, b: a << min(max(b, 0), 63),
    "shr": lambda a, b: a >> min(max(b, 0), 63),
    "and": operator.and_,
    "or": operator.or_,
    "not": lambda v: not v if isinstance(v, bool) else ~v,
    "popcount": lambda v: (v % 2**64).bit_count(),
    "select": lambda condition, a, b: a if condition else b,
    "floor": integral(math.floor),
    "ceil": integral(math.ceil),
    "round": integral(round),
    "sqrt": lambda v: math.sqrt(v) if v >= 0 else NAN,
    "to_bool": bool,
    "to_f16": lambda v: rounded(float(v), "<e"),
    "to_f32": float,
    "to_f64": float,
    **{f"to_{name}": saturate(name) for name in LIMITS},
    **{f"wrap_{name}": lambda v, name=name: wrapped(v, name) for name in LIMITS},
}


def typed(names):
    return [pytest.param(name, type, id=f"{name}-{type.name}") for name in names for type in OPERATIONS[name].takes]


def test_every_operation_has_a_model():
    assert set(OPERATIONS) == {*EXACT, *MATH_FUNCTIONS}


@pytest.mark.parametrize(("name", "type"), typed(EXACT))
def test_exact_operations_match_python(name, type):
    operation = OPERATIONS[name]
    types = [BOOL, type, type] if name == "select" else [type] * operation.arity
    cases = list(itertools.product(*(SAMPLES[t] for t in types)))
    if (name, type) == ("floordiv", F32):  # Python has no `f32`, so it is an oracle only where the quotient is exact
        cases = [(a, b) for a, b in cases if not (b and 2**22 < abs(a / b) < INF)]
    gives = operation.gives or type
    columns = [np.array(column, t.dtype) for column, t in zip(zip(*cases, strict=True), types, strict=True)]

    results = operation(*columns)
    assert results.dtype == gives.dtype
    for row, (case, result) in enumerate(zip(cases, results.tolist(), strict=True)):
        alone = operation(*(column[row] for column in columns))
        assert alone.dtype == gives.dtype
        # Text tells -0.0 from 0.0, and takes NaN for equal to NaN.
        assert repr(result) == repr(alone.item()) == repr(FIT[gives](EXACT[name](*case))), case


@pytest.mark.parametrize(("name", "type"), typed(MATH_FUNCTIONS))
def test_math_functions_match_python(name, type):
    operation = OPERATIONS[name]
    operands = np.random.default_rng(0).uniform(0.01, 9, (operation.arity, 200)).astype(type.dtype)
    expected = np.array([getattr(math, name)(*case) for case in operands.T.tolist()], type.dtype)
    result = operation(*operands)
    assert result.dtype == type.dtype
    np.testing.assert_array_max_ulp(result, expected, 0 if type is F32 else 2)


@pytest.mark.parametrize(("name", "type"), typed(name for name in OPERATIONS if OPERATIONS[name].monotonic))
def test_monotonic_operations_have_their_extremes_at_the_corners(name, type):
    operation, rng = OPERATIONS[name], np.random.default_rng(0)
    for _ in range(50):
        ends = np.sort(rng.integers(-300, 300, (operation.arity, 2)) // rng.choice([1, 40]))
        axes = [np.sort((np.linspace(lo, hi, 9) / (4 if type in FLOATS else 1)).astype(type.dtype)) for lo, hi in ends]
        inside, corners = operation(*np.meshgrid(*axes)), operation(*np.meshgrid(*(axis[[0, -1]] for axis in axes)))
        assert (inside.min(), inside.max()) == (corners.min(), corners.max())


@pytest.mark.parametrize("type", FLOATS)
def test_clamp_of_nan_is_the_lower_bound(type):
    nan, lo, hi = np.array([NAN, 2, 5], type.dtype)
    assert OPERATIONS["min"](OPERATIONS["max"](nan, lo), hi) == 2


def test_elements_know_their_limits_and_what_they_read_as():
    assert {element.name: element.limits for element in Element if element.is_integer} == LIMITS
    assert [element.reads_as.name for element in Element] == ["bool", *["i64"] * 7, "f32", "f32", "f64"]
