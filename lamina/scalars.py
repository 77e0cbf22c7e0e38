"""The meaning of every element type and scalar operation, written once.

Constant folding, range analysis, the `reference` evaluator and the runtime's extent arithmetic all follow this table.
Operations work on values, which are `bool`, `i64`, `f32` or `f64`; the other element types are for storage.
"""

import math
from collections.abc import Callable
from enum import Enum
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


class Element(Enum):
    """An element type. Its name is the language's, and its value NumPy's."""

    bool = "bool"
    u8 = "uint8"
    i8 = "int8"
    u16 = "uint16"
    i16 = "int16"
    u32 = "uint32"
    i32 = "int32"
    i64 = "int64"
    f16 = "float16"
    f32 = "float32"
    f64 = "float64"

    __hash__ = object.__hash__  # an `Enum`'s own is Python code, and every expression is looked up by its type

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.value)

    @cached_property
    def is_float(self):
        return self.dtype.kind == "f"

    @cached_property
    def is_integer(self):
        return self.dtype.kind in "iu"

    @cached_property
    def reads_as(self) -> "Element":
        """The type of the value that reading such an element gives."""
        return Element.i64 if self.is_integer else Element.f32 if self is Element.f16 else self

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of `bool` or of an integer type."""
        if self is Element.bool:
            return 0, 1
        info = np.iinfo(self.dtype)
        return info.min, info.max


BOOL, I64, F32, F64 = Element.bool, Element.i64, Element.f32, Element.f64
FLOATS = (F32, F64)
NUMBERS = (I64, *FLOATS)
VALUES = (BOOL, *NUMBERS)
MAX_EXTENT = 2**31 - 1


class Operation(NamedTuple):
    """A scalar operation. Its operands all have one type from `takes`, but for the condition of `select`."""

    name: str
    arity: int
    takes: tuple[Element, ...]
    function: Callable[..., Any]
    gives: Element | None = None  # None: the operands' type
    monotonic: bool = False  # in each operand, so that its extremes over a box lie at the corners

    def __call__(self, *operands: Values | np.generic) -> Values:
        """The result for NumPy values, element by element."""
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*operands))


def _unless_zero_divisor(divide: Callable[[Values, Values], Values]) -> Callable[[Values, Values], Values]:
    return lambda a, b: np.where(b == 0, np.zeros_like(b), divide(a, b))


def _rounded_once(function: Callable[..., Any]) -> Callable[..., Values]:
    """Computes in `f64`, so that an `f32` result is as good as correctly rounded."""
    return lambda *values: np.asarray(function(*(np.asarray(v, np.float64) for v in values)), values[0].dtype)


def _saturate(element: Element) -> Callable[[Values], Values]:
    lo, hi = element.limits

    def convert(value: Values) -> Values:
        if value.dtype.kind != "f":
            return np.clip(value.astype(np.int64), lo, hi)
        wide = np.where(np.isnan(value), 0.0, value.astype(np.float64))
        # The greatest `i64` is no float, so the top is tested rather than clipped.
        return np.where(wide >= hi, hi, np.clip(wide, lo, np.nextafter(float(hi), 0)).astype(np.int64))

    return convert


def _through(element: Element) -> Callable[[Values], Values]:
    return lambda value: value.astype(element.dtype).astype(element.reads_as.dtype)


def _conversions(element: Element) -> list[Operation]:
    name, gives = element.name, element.reads_as
    if not element.is_integer:
        return [Operation(f"to_{name}", 1, VALUES, _through(element), gives, monotonic=element.is_float)]
    return [
        Operation(f"to_{name}", 1, VALUES, _saturate(element), gives, monotonic=True),
        Operation(f"wrap_{name}", 1, (I64,), _through(element)),
    ]


def _min(a: Values, b: Values) -> Values:
    return np.where(a < b, a, b)


def _max(a: Values, b: Values) -> Values:
    """Like `_min`, gives `b` if either is NaN, which makes `min(max(v, lo), hi)` of a NaN `lo`."""
    return np.where(a > b, a, b)


def _shift(direction: Callable[[Values, Values], Values]) -> Callable[[Values, Values], Values]:
    return lambda value, count: direction(value, np.clip(count, 0, 63))


def _popcount(value: Values) -> Values:
    return np.bitwise_count(value.astype(np.uint64)).astype(np.int64)


BF16_NAN = 0x7FC0


def _bf16_bits(value: Values) -> Values:
    """The upper half of the nearest `f32` whose lower half is 0, with halves going to even."""
    bits = np.asarray(value).view(np.uint32).astype(np.int64)
    return np.where(np.isnan(value), BF16_NAN, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def _bf16_value(bits: Values) -> Values:
    return np.asarray(bits << 16).astype(np.uint32).view(np.float32)


WORD_BITS = 32
DOT_PRODUCTS = {
    "dot_u8_i8": (Element.u8, Element.i8),
    "dot_i8_i8": (Element.i8, Element.i8),
    "dot_i16_i16": (Element.i16, Element.i16),
    "dot_bf16": (Element.u16, Element.u16),
}
"""The operations that add up products of the fields in the low 32 bits of two integers, and the fields' types."""


def _dot_product(name: str) -> Operation:
    is_float = name == "dot_bf16"

    def fields(word: Values, element: Element) -> list[Values]:
        found = (_through(element)(word >> shift) for shift in range(0, WORD_BITS, 8 * element.dtype.itemsize))
        return [*map(_bf16_value, found)] if is_float else [*found]

    def compute(*words: Values) -> Values:
        total: Values = reduce(np.add, map(np.multiply, *map(fields, words, DOT_PRODUCTS[name])))
        return total if is_float else _through(Element.i32)(total)

    return Operation(name, 2, (I64,), compute, F32 if is_float else None)


MATH_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "atan2": np.arctan2,
    "pow": np.float_power,  # `np.power` takes a square root for 0.5, which differs at -inf and -0
}
"""The operations that compiled code approximates, to within 4 ulp. All others are exact or correctly rounded."""

_TABLE = [
    Operation("add", 2, NUMBERS, np.add, monotonic=True),
    Operation("sub", 2, NUMBERS, np.subtract, monotonic=True),
    Operation("mul", 2, NUMBERS, np.multiply, monotonic=True),
    Operation("div", 2, FLOATS, np.divide),
    Operation("floordiv", 2, NUMBERS, _unless_zero_divisor(np.floor_divide)),
    Operation("mod", 2, NUMBERS, _unless_zero_divisor(np.remainder)),
    Operation("neg", 1, NUMBERS, np.negative, monotonic=True),
    Operation("abs", 1, NUMBERS, np.abs),
    Operation("min", 2, NUMBERS, _min, monotonic=True),
    Operation("max", 2, NUMBERS, _max, monotonic=True),
    Operation("shl", 2, (I64,), _shift(np.left_shift)),
    Operation("shr", 2, (I64,), _shift(np.right_shift), monotonic=True),
    Operation("and", 2, (BOOL, I64), np.bitwise_and),
    Operation("or", 2, (BOOL, I64), np.bitwise_or),
    Operation("xor", 2, (BOOL, I64), np.bitwise_xor),
    Operation("not", 1, (BOOL, I64), np.invert),
    Operation("popcount", 1, (I64,), _popcount),
    Operation("bf16_bits", 1, (F32,), _bf16_bits, I64),
    Operation("bf16_value", 1, (I64,), _bf16_value, F32),
    *map(_dot_product, DOT_PRODUCTS),
    Operation("lt", 2, NUMBERS, np.less, BOOL),
    Operation("le", 2, NUMBERS, np.less_equal, BOOL),
    Operation("eq", 2, NUMBERS, np.equal, BOOL),
    Operation("ne", 2, NUMBERS, np.not_equal, BOOL),
    Operation("select", 3, VALUES, np.where),
    Operation("floor", 1, FLOATS, np.floor, monotonic=True),
    Operation("ceil", 1, FLOATS, np.ceil, monotonic=True),
    Operation("round", 1, FLOATS, np.rint, monotonic=True),
    Operation("sqrt", 1, FLOATS, np.sqrt),
    *(
        Operation(name, 2 if name in ("atan2", "pow") else 1, FLOATS, _rounded_once(function))
        for name, function in MATH_FUNCTIONS.items()
    ),
    *(operation for element in Element for operation in _conversions(element)),
]
OPERATIONS = {operation.name: operation for operation in _TABLE}
