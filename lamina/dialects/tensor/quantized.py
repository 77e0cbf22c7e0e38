"""The layers of a quantized network, whose results are defined to the bit.

An integer `q` stands for `(q - zero) * scale`. Zero points and scales are operands, which are broadcast, so they may be
a tensor's or a channel's. The arithmetic is written once, in the operations of `lamina.scalars`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from lamina.dialects.checks import expect, listed
from lamina.dialects.tensor.functions import Apply
from lamina.dialects.tensor.layers import Convolution, Layer
from lamina.dialects.tensor.requirements import Requirements
from lamina.dialects.tensor.types import Type
from lamina.scalars import F32, I64, Element

NARROW = (Element.u8, Element.i8, Element.u16, Element.i16)
_INTEGERS = tuple(element for element in Element if element.is_integer)
_WEIGHTS = (Element.i8, Element.i16)
_MOST_ROUNDED = 2**30  # a float beyond this saturates anyway
_MOST_SHIFT = 31


def _expect_element(type: Type, allowed: Sequence[Element], role: str) -> None:
    kinds = "an integer type" if allowed is _INTEGERS else listed(element.name for element in allowed)
    expect(type.element in allowed, f"{kinds} for {role}", type)


@dataclass(frozen=True)
class Scaling(Layer):
    """A layer that changes the scale of each element by itself."""

    def compute(self, f: Apply, *operands: Any) -> Any:
        raise NotImplementedError

    def is_parameter(self, position: int, count: int) -> bool:
        """Whether that one of so many operands is a zero point, a scale or the like."""
        return position > 0


def _rounded(f: Apply, value: Any, zero: Any, element: Element) -> Any:
    bounded = f("min", f("max", value, -_MOST_ROUNDED), _MOST_ROUNDED)
    return f(f"to_{element.name}", f("add", f("to_i32", f("round", bounded)), zero))


def _real(f: Apply, x: Any, zero: Any, scale: Any) -> Any:
    return f("mul", f("to_f32", f("sub", x, zero)), scale)


@dataclass(frozen=True)
class Quantize(Scaling):
    """`round(x * multiplier) + zero`, saturated, of `x, multiplier, zero`. Halves go to even, and NaN to the least."""

    name, arity = "quantize", 3
    element: Element

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        x, multiplier, zero = operands
        _expect_element(x, [F32], "what is quantized")
        _expect_element(multiplier, [F32], "a multiplier")
        _expect_element(zero, _INTEGERS, "a zero point")
        result = Type(self.element, require.broadcast([each.shape for each in operands]))
        _expect_element(result, NARROW, "the result")
        return result

    def compute(self, f: Apply, *operands: Any) -> Any:
        x, multiplier, zero = operands
        return _rounded(f, f("mul", x, multiplier), zero, self.element)


@dataclass(frozen=True)
class Dequantize(Scaling):
    """`f32(x - zero) * scale`, of `x, zero, scale`."""

    name, arity = "dequantize", 3

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        _expect_term(operands, F32)
        return Type(F32, require.broadcast([each.shape for each in operands]))

    def compute(self, f: Apply, *operands: Any) -> Any:
        return _real(f, *operands)


def _expect_term(term: Sequence[Type], element: Element) -> None:
    x, zero, multiplier = term
    _expect_element(x, _INTEGERS, "what is quantized")
    _expect_element(zero, _INTEGERS, "a zero point")
    _expect_element(multiplier, [element], "a multiplier")


@dataclass(frozen=True)
class Requantize(Scaling):
    """Adds up `(x - zero) * multiplier` for each such three operands, rounds once, adds the next one, and saturates.

    Each `f32` operation is rounded by itself, and halves go to even. With `fixed_point` the multipliers are `i32`, a
    last operand says how many bits to shift the `i64` sum right by, and halves go up.
    """

    name, arity = "requantize", None
    element: Element
    fixed_point: bool = False

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        others = 1 + self.fixed_point
        is_whole = len(operands) > others and (len(operands) - others) % 3 == 0
        expect(is_whole, f"three operands for each term, and {others} more", len(operands))
        for term in self.terms(operands):
            _expect_term(term, Element.i32 if self.fixed_point else F32)
        for operand, role in zip(operands[-others:], ("a zero point", "a shift"), strict=False):
            _expect_element(operand, _INTEGERS, role)
        result = Type(self.element, require.broadcast([each.shape for each in operands]))
        _expect_element(result, NARROW, "the result")
        return result

    @staticmethod
    def terms(operands: Sequence[Any]) -> list[tuple[Any, Any, Any]]:
        return [*zip(operands[::3], operands[1::3], operands[2::3], strict=False)]

    def is_parameter(self, position: int, count: int) -> bool:
        return position % 3 > 0 or position + 3 > count

    def compute(self, f: Apply, *operands: Any) -> Any:
        def total(values: list[Any]) -> Any:
            return reduce(lambda a, b: f("add", a, b), values)

        if not self.fixed_point:
            return _rounded(f, total([_real(f, *term) for term in self.terms(operands)]), operands[-1], self.element)
        *_, zero, shift = operands
        products = [f("mul", f("sub", x, own), multiplier) for x, own, multiplier in self.terms(operands)]
        half = f("shr", f("shl", 1, shift), 1)
        return f(f"to_{self.element.name}", f("add", f("shr", total([*products, half]), shift), zero))


@dataclass(frozen=True)
class Lookup(Layer):
    """A function of integers, whose value at `first + (k << shift)` is entry `k` of a table, the second operand.

    It is linear between entries and beyond the ends, rounded with halves going up, and saturates to the table's type.
    """

    name, arity = "lookup", 2
    first: int = 0
    shift: int = 0

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        x, table = operands
        _expect_element(x, _INTEGERS, "what is looked up")
        _expect_element(table, [*NARROW, Element.i32], "a table")
        is_line = table.rank == 1 and isinstance(table.shape[0], int) and table.shape[0] > 1
        expect(is_line, "a table with one fixed axis of at least 2 entries", table)
        expect(0 <= self.shift <= _MOST_SHIFT, f"a shift from 0 to {_MOST_SHIFT}", self.shift)
        return Type(table.element, x.shape)

    def segment(self, f: Apply, x: Any, entries: int) -> Any:
        return f("min", f("max", f("shr", f("sub", x, self.first), self.shift), 0), entries - 2)

    def line(self, f: Apply, segment: Any, entry: Callable[[Any], Any]) -> tuple[Any, Any]:
        """The slope and the offset with which a segment is `(slope * x + offset) >> shift`."""
        left = entry(segment)
        slope, start = f("sub", entry(f("add", segment, 1)), left), f("add", f("shl", segment, self.shift), self.first)
        return slope, f("sub", f("add", f("shl", left, self.shift), (1 << self.shift) // 2), f("mul", slope, start))

    def on_line(self, f: Apply, x: Any, slope: Any, offset: Any, element: Element) -> Any:
        return f(f"to_{element.name}", f("shr", f("add", f("mul", slope, x), offset), self.shift))


def _expect_product(require: Requirements, x: Type, weights: Type, zero: Type, bias: Type) -> None:
    _expect_element(x, NARROW, "what is quantized")
    _expect_element(weights, _WEIGHTS, "weights")
    _expect_element(zero, _INTEGERS, "a zero point")
    _expect_element(bias, [Element.i32], "a bias")
    expect(zero.rank <= 1 and bias.rank == 1, "at most one axis for zero points, and one for biases", f"{zero}, {bias}")
    if zero.shape not in ((), (1,)):
        require.equal(zero.shape[0], x.shape[-1], "a zero point for each channel")
    require.equal(bias.shape[0], weights.shape[-1], "a bias for each filter")


@dataclass(frozen=True)
class QuantizedConv(Convolution):
    """`conv(x - zero, kernel) + bias`, of `x, kernel, zero, bias`, exactly. So the padding holds the zero point."""

    name, arity = "quantized_conv", 4

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        image, kernel, *_ = operands
        shape = self.convolved(require, image, kernel)
        _expect_product(require, *operands)
        return Type(I64, shape)


@dataclass(frozen=True)
class QuantizedDense(Layer):
    """`(x - zero) @ matrix + bias`, of `x, matrix, zero, bias`, exactly."""

    name, arity = "quantized_dense", 4

    def infer(self, require: Requirements, operands: Sequence[Type]) -> Type:
        x, matrix, *_ = operands
        expect(x.rank >= 1 and matrix.rank == 2, "rows and a matrix", f"{x} and {matrix}")
        require.equal(x.shape[-1], matrix.shape[0], "as many columns on the left as rows on the right")
        _expect_product(require, *operands)
        return Type(I64, (*x.shape[:-1], matrix.shape[1]))


LAYERS: list[type[Layer]] = [Quantize, Dequantize, Requantize, Lookup, QuantizedConv, QuantizedDense]
