"""Reads float layers as sums of scaled integers, which one `requantize` can compute."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.quantized import NARROW, Dequantize
from lamina.dialects.tensor.quantizing import Term, shortest
from lamina.dialects.tensor.types import type_of
from lamina.passes.quantization.roles import Role, is_along_channels, role_of
from lamina.passes.tensor.rewriting import operands_of
from lamina.scalars import Element, Values

_MOST_DEPTH = 16
_CONSTANT_STEPS = 2**22


class Scaled(NamedTuple):
    """`(q - zero) * scale`."""

    q: SSAValue
    zero: Values
    scale: Values

    @property
    def element(self) -> Element:
        return type_of(self.q).element

    @property
    def is_uniform(self) -> bool:
        return self.zero.size == self.scale.size == 1


def scaled(tensor: SSAValue) -> Scaled | None:
    """What it is dequantized from."""
    if not isinstance(layer_of(tensor), Dequantize):
        return None
    q, *parameters = operands_of(tensor)
    zero, scale = map(known_values, parameters)
    if zero is None or scale is None or type_of(q).shape != type_of(tensor).shape or not np.isfinite(scale).all():
        return None
    return Scaled(q, shortest(zero.astype(np.int64)), shortest(scale.astype(np.float64)))


def narrow(tensor: SSAValue) -> Scaled | None:
    """Only from 8 or 16 bits, with positive scales that differ at most from channel to channel."""
    if not (found := scaled(tensor)) or found.element not in NARROW or not (found.scale > 0).all():
        return None
    q, zero, scale = found
    is_by_channel = is_along_channels(zero) and is_along_channels(scale)
    return Scaled(q, np.squeeze(zero), np.squeeze(scale)) if is_by_channel else None


class Sum(NamedTuple):
    """`clip(sum(terms) + offset, low, high)`."""

    terms: tuple[Scaled, ...] = ()
    offset: Values = np.zeros(())
    low: Values = np.array(-np.inf)
    high: Values = np.array(np.inf)

    @property
    def is_limited(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def times(self, factor: Values) -> "Sum | None":
        terms = tuple(term._replace(scale=term.scale * factor) for term in self.terms)
        if not self.is_limited:
            return Sum(terms, self.offset * factor)
        return Sum(terms, self.offset * factor, self.low * factor, self.high * factor) if (factor > 0).all() else None

    def plus(self, other: "Sum | None") -> "Sum | None":
        if not other or any(a.is_limited and b.terms for a, b in ((self, other), (other, self))):
            return None
        limited, shift = (self, other.offset) if self.is_limited else (other, self.offset)
        return Sum(self.terms + other.terms, self.offset + other.offset, limited.low + shift, limited.high + shift)

    def clipped(self, low: Values | float, high: Values | float) -> "Sum":
        return Sum(self.terms, self.offset, np.clip(self.low, low, high), np.clip(self.high, low, high))

    def written(self, build: Builder) -> list[Term]:
        """With the offset as one more term."""
        if not (step := np.abs(self.offset).max() / _CONSTANT_STEPS):
            return [Term(*term) for term in self.terms]
        offset = build.constant(np.rint(self.offset / step), Element.i32)
        return [*(Term(*term) for term in self.terms), Term(offset, 0, step)]


def sum_for(tensor: SSAValue, depth: int = 0) -> Sum | None:
    """None for wide integers that others read too, which would have to be stored."""
    if (values := known_values(tensor)) is not None:
        return Sum(offset=values.astype(np.float64))
    if term := scaled(tensor):
        return Sum((term,)) if term.element in NARROW or tensor.has_one_use() else None
    op = tensor.owner
    if not isinstance(op, LayerOp) or role_of(op) not in (Role.LINEAR, Role.LIMIT) or depth > _MOST_DEPTH:
        return None
    return applied(op, depth) if tensor.has_one_use() else None


def applied(op: LayerOp, depth: int = 0) -> Sum | None:
    """For a linear layer or a limit."""
    assert isinstance(op.layer, layers.Map)
    function, parts = op.layer.function, [part for x in op.operands if (part := sum_for(x, depth + 1))]
    if len(parts) < len(op.operands):
        return None
    x, *others = sorted(parts, key=lambda part: not part.terms) if function in ("mul", "min", "max") else parts
    match function, *others:
        case "add", other:
            return x.plus(other)
        case "sub", other:
            return x.plus(other.times(np.array(-1.0)))
        case ("neg",):
            return x.times(np.array(-1.0))
        case "mul" | "div", other:
            return x.times(other.offset if function == "mul" else 1 / other.offset)
        case "clip", low, high:
            return x.clipped(low.offset, high.offset)
        case "min", high:
            return x.clipped(-np.inf, high.offset)
        case _:
            return x.clipped(others[0].offset if others else 0, np.inf)
