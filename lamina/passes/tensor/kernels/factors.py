"""How a product holds and multiplies its operand and its weights: one by one, or several to a 32-bit word."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lamina.analysis.algebra import apply, minimum, reduction
from lamina.analysis.expr import ZERO, Expr, const, index, load
from lamina.dialects.tensor import functions, meaning
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.layers import Conv, Matmul
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import type_of
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.kernels.parameters import parameter
from lamina.passes.tensor.kernels.terms import total
from lamina.scalars import DOT_PRODUCTS, F32, WORD_BITS, Element, Values

Use = Literal["product", "depthwise", "spectra"]
"""Spectra are what Winograd's algorithm multiplies."""


class Factors:
    """Floats, one by one. The weights have an axis for each loop of the sum, and then the filters."""

    dot: str | None = None  # the operation that multiplies words
    element: Element = F32  # of a copy of the operand
    is_converted = False  # whether such a copy differs from the operand
    is_integer = False

    def __init__(self, kernel: Kernel, weights: Values) -> None:
        self.kernel, self.weights = kernel, weights

    @property
    def fields(self) -> tuple[Element, Element]:
        assert self.dot
        return DOT_PRODUCTS[self.dot]

    @property
    def count(self) -> int:
        """Of the terms in a word."""
        return WORD_BITS // (8 * self.fields[0].dtype.itemsize) if self.dot else 1

    def converted(self, value: Expr) -> Expr:
        return value

    def fill(self, channel: Expr) -> Expr | float:
        """What the padding holds, before it is converted."""
        return 0

    def words(self, terms: int) -> int:
        return math.ceil(terms / self.count)

    def terms_in(self, word: Expr, terms: int) -> list[Expr]:
        """A last word that would overhang is moved back, and has weights of 0 for the terms that it repeats."""
        first = minimum(word * self.count, max(terms - self.count, 0))
        return [first + k for k in range(min(self.count, terms))]

    def in_words(self, weights: Values) -> Values:
        """`[..., term, filter]` as `[..., word, filter]`."""
        if not self.dot:
            return weights
        (*leading, terms, filters), count = weights.shape, self.count
        if spare := -terms % count:
            weights = np.insert(weights, [terms // count * count or terms] * spare, 0, axis=-2)
        stored = self.fields[1].dtype.newbyteorder("<")
        words = np.empty((*leading, self.words(terms), filters, count), stored)
        for k in range(count):
            words[..., k] = weights[..., k::count, :]
        return words.view("<i4")[..., 0].astype(np.int32, copy=False)

    def product(self, values: Sequence[Expr], weights: Expr) -> Expr:
        """Of the converted values of a word's terms."""
        if not self.dot:
            return values[0] * weights
        bits = WORD_BITS // self.count
        word = total([apply(f"wrap_u{bits}", value) * (1 << bits * k) for k, value in enumerate(values)])
        return apply(self.dot, word, weights)

    def summed(self, loops: Sequence[int], term: Callable[[Sequence[Expr]], Expr]) -> Expr:
        """Over loops of these extents, the last of which counts words."""
        return _reduced(term(counters := _counters(loops)), counters)

    def finished(self, sum: Expr, filter: Expr) -> Expr:
        """The layer's result."""
        return sum

    def can_transform(self, lost_bits: int) -> bool:
        """Whether Winograd's algorithm may be used, if it leaves an integer result that many fewer bits than 32."""
        return not self.kernel.is_strict and bool(np.isfinite(self.weights).all())


def _counters(loops: Sequence[int]) -> list[Expr]:
    return [index(f"k{axis}", ZERO, const(n - 1)) if n > 1 else ZERO for axis, n in enumerate(loops)]


def _reduced(term: Expr, counters: Sequence[Expr]) -> Expr:
    loops = [counter for counter in counters if counter is not ZERO]
    return reduction("sum", term, loops) if loops else term


class _Bf16(Factors):
    is_converted = True

    def __init__(self, kernel: Kernel, weights: Values, use: Use) -> None:
        if "dot_bf16" in kernel.target.dot_products and not kernel.is_strict and use != "depthwise":
            self.dot, self.element = "dot_bf16", Element.u16
        super().__init__(kernel, self._rounded(meaning.apply, weights))

    def _rounded(self, f: functions.Apply, value: Expr | Values) -> Any:
        return f("bf16_bits", value) if self.dot else functions.in_bf16(f, value)

    def converted(self, value: Expr) -> Expr:
        return self._rounded(apply, value)

    def can_transform(self, lost_bits: int) -> bool:
        return False


class _Integers(Factors):
    """The operand is shifted into the type that the instruction takes, and the bias makes up for that and its zero."""

    is_integer = True

    def __init__(self, kernel: Kernel, op: LayerOp, weights: Values, use: Use) -> None:
        super().__init__(kernel, weights)
        source, (zero, bias) = type_of(op.operands[0]).element, map(known_values, op.operands[2:])
        assert zero is not None and bias is not None
        names = (name for name in kernel.target.dot_products if use != "spectra" or name == "dot_i16_i16")
        self.dot = next((name for name in names if self._suits(name, source)), None)
        self.element, self._zero = self.fields[0] if self.dot else source, zero.astype(source.dtype).reshape(-1)
        self._shift = self.element.limits[0] - source.limits[0]
        if self.element.dtype.itemsize > source.dtype.itemsize:
            # Only a product needs a wider copy, and a stage is as wide as its values make it.
            self.element, self._shift = (self.element, -256) if use == "product" else (source, 0)
        self.is_converted, self._source, self._use, self._given_bias = self._shift != 0, source, use, bias

    @cached_property
    def _bias(self) -> Values:
        return self._given_bias - self._weighted(self._zero.astype(np.int64) + self._shift)

    @cached_property
    def _is_word(self) -> bool:
        """Whether 32 bits hold every sum, with its bias."""
        return self._fits(self.weights.reshape(1, -1, len(self._bias)), 2**31 - int(np.abs(self._bias).max()))

    def _suits(self, name: str, source: Element) -> bool:
        operand, weight = (each.dtype for each in DOT_PRODUCTS[name])
        fits = source.dtype.itemsize <= operand.itemsize and self.weights.itemsize <= weight.itemsize
        # Two products of the least i16 with itself would overflow.
        return name != "dot_bf16" and fits and (self.weights.itemsize == 1 or self.weights.min() > -(2**15))

    def _weighted(self, values: Values) -> Values:
        """What each filter makes of an image that has these values in its channels."""
        inputs, filters = map(int, self.weights.shape[-2:])
        if not values.any():
            return np.zeros(filters, np.int64)
        sums = self.weights.reshape(-1, inputs, filters).sum(0, np.int64)
        by_group = np.broadcast_to(values, max(len(values), inputs)).reshape(-1, inputs)
        return np.einsum("gi,igf->gf", by_group, sums.reshape(inputs, len(by_group), -1)).reshape(-1)

    def _fits(self, pieces: Values, limit: int) -> bool:
        """Whether no sum over a piece of the weights, which are `[piece, term, filter]`, can reach the limit."""
        lo, hi = (end + self._shift for end in self._source.limits)
        if max(-lo, hi) * pieces.shape[1] << 8 * pieces.itemsize - 1 < limit:
            return True
        gains, losses = (part(pieces, 0).sum(1, np.int64) for part in (np.maximum, np.minimum))
        return int(np.abs([gains * hi + losses * lo, gains * lo + losses * hi]).max()) < limit

    def converted(self, value: Expr) -> Expr:
        return value + self._shift

    def fill(self, channel: Expr) -> Expr | float:
        if not self._zero.any():
            return 0
        return load(self.kernel.weights(self._zero), [channel if len(self._zero) > 1 else ZERO])

    def summed(self, loops: Sequence[int], term: Callable[[Sequence[Expr]], Expr]) -> Expr:
        """As many of the inner loops as cannot overflow 32 bits run in those. The last is cut in pieces if need be."""
        *taps, words = loops
        outer, pieces = (0, 1) if self._use == "spectra" or self._is_word else self._cut(taps, words)
        counters = _counters([*taps, pieces, words // pieces])
        value = _reduced(term([*counters[:-2], counters[-2] * (words // pieces) + counters[-1]]), counters[outer:])
        return _reduced(apply("wrap_i32", value), counters[:outer])

    def _cut(self, taps: Sequence[int], words: int) -> tuple[int, int]:
        """How many loops need 64 bits, and the pieces of the last."""
        filters = self.weights.shape[-1]
        fields = self.in_words(self.weights.reshape(*taps, -1, filters))
        if self.dot:
            fields = fields.astype("<i4")[..., None].view(self.fields[1].dtype.newbyteorder("<")).swapaxes(-1, -2)
        cuts = [(outer, 1) for outer in range(len(taps) + 1)]
        cuts += ((len(taps) + 1, pieces) for pieces in range(2, words + 1) if words % pieces == 0)
        flat = fields.reshape(-1, filters)
        return next(
            (outer, pieces)
            for outer, pieces in cuts
            if self._fits(flat.reshape(math.prod(taps[:outer]) * pieces, -1, filters), 2**31)
        )

    def finished(self, sum: Expr, filter: Expr) -> Expr:
        value = sum + parameter(self.kernel, self._bias, (filter,))
        return apply("wrap_i32", value) if self._is_word else value

    def can_transform(self, lost_bits: int) -> bool:
        are_bytes = self._source.dtype.itemsize == self.weights.itemsize == 1
        whole = self.weights.reshape(1, -1, self.weights.shape[-1])
        return bool(self.dot) and are_bytes and self._fits(whole, 2**31 >> lost_bits)


def factors_of(kernel: Kernel, op: LayerOp, weights: Values, use: Use = "product") -> Factors:
    if not isinstance(op.layer, Conv | Matmul):
        return _Integers(kernel, op, weights, use)
    return _Bf16(kernel, weights, use) if op.layer.bf16 else Factors(kernel, weights)
