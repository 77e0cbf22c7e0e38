"""The attributes by which calibration and the tuner tell the quantizer about a layer."""

from typing import Literal, NamedTuple, cast, get_args

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, Float32Type, StringAttr, f32

from lamina.dialects.tensor.ops import LayerOp
from lamina.errors import Error
from lamina.scalars import Values
from lamina.wording import quoted

Precision = Literal["int8", "int16", "bf16", "fp32"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)  # from the coarsest

PRECISION = "lamina.precision"  # on a product
APPROXIMATION = "lamina.approximation"  # on a convolution or a reduction
_RANGES = ("lamina.low", "lamina.high", "lamina.mean")


class Ranges(NamedTuple):
    """Of a layer's result: each has one value, or one for each channel, which is the last axis."""

    low: Values
    high: Values
    mean: Values

    def merged(self) -> "Ranges":
        """With one range for all channels."""
        return Ranges(self.low.min(keepdims=True), self.high.max(keepdims=True), self.mean)


def put_ranges(op: LayerOp, ranges: Ranges) -> None:
    for name, values in zip(_RANGES, ranges, strict=True):
        op.attributes[name] = DenseArrayBase.from_list(f32, values.astype(np.float32).tolist())


def ranges_of(op: LayerOp) -> Ranges | None:
    def values(name: str) -> Values:
        given = op.attributes.get(name)
        numbers = cast(DenseArrayBase[Float32Type], given).get_values() if isinstance(given, DenseArrayBase) else ()
        if len(numbers) not in (1, *op.type.shape[-1:]) or not np.isfinite(numbers).all():
            raise Error(
                f"`{name}` of `{op.label}` must be an `array<f32>` of one finite value, or one for each channel"
            )
        return np.array(numbers, np.float64)

    return Ranges(*map(values, _RANGES)) if op.attributes.keys() & _RANGES else None


def precision_of(op: LayerOp) -> Precision | None:
    if (given := op.attributes.get(PRECISION)) is None:
        return None
    if isinstance(given, StringAttr) and given.data in PRECISIONS:
        return given.data
    raise Error(f"`{PRECISION}` of `{op.label}` must be {quoted(PRECISIONS)}, found {given}")


def copy(source: LayerOp, goal: LayerOp) -> None:
    goal.attributes.update(
        {name: source.attributes[name] for name in (*_RANGES, PRECISION) if name in source.attributes}
    )


def clear(op: LayerOp) -> None:
    for name in (*_RANGES, PRECISION):
        op.attributes.pop(name, None)
