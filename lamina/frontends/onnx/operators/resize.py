"""Resize, one axis at a time. Places are exact fractions, so a tie between two elements is never left to rounding."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from lamina.dialects.checks import expect
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.onnx import ratios
from lamina.frontends.onnx.files import Unsupported
from lamina.frontends.onnx.known import MOST_NUMBERS
from lamina.frontends.onnx.network import Net, Tensor, axes_in, element_of, expect_length, rank_of
from lamina.frontends.onnx.ratios import Ratio
from lamina.frontends.onnx.table import operator
from lamina.scalars import MAX_EXTENT, Values

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]
_HALF = Ratio(1, 2, True)


class _Line(NamedTuple):
    """Element `i` comes from the place `(step * i + offset) / divisor`."""

    step: Dim
    offset: Dim
    divisor: Dim

    def rounded(self, rounding: Rounding) -> "_Line":
        """One whose places, rounded down, are these places rounded that way."""
        step, offset, divisor = self
        if rounding.startswith("round"):
            return _Line(2 * step, 2 * offset + divisor - (rounding == "round_prefer_floor"), 2 * divisor)
        return _Line(step, offset + divisor - 1, divisor) if rounding == "ceil" else self

    def simplest(self, is_floored: bool) -> "_Line":
        step, offset, divisor = self
        if not (isinstance(step, int) and isinstance(offset, int) and isinstance(divisor, int)):
            return self
        common = math.gcd(step, divisor, 0 if is_floored else offset)
        return _Line(step // common, offset // common, divisor // common)


def _line(mode: Coordinates, old: Dim, new: Dim, scale: Ratio, crop: Sequence[Ratio]) -> _Line:
    up, down = scale.numerator, scale.denominator
    gaps = dims.maximum(new - 1, 1)
    match mode:
        case "asymmetric":
            return _Line(down, 0, up)
        case "tf_half_pixel_for_nn":
            return _Line(2 * down, down, 2 * up)
        case "half_pixel":
            return _Line(2 * down, down - up, 2 * up)
        case "pytorch_half_pixel":  # a single element comes from the place 0
            is_long = 1 if new == old * up and down == 1 else dims.minimum(dims.maximum(new - 1, 0), 1)
            return _Line(2 * down, (down - up) * is_long, 2 * up)
        case "half_pixel_symmetric":
            return _Line(2 * down, down - up + old * up - new * down, 2 * up)
        case "align_corners":
            return _Line(old - 1, 0, gaps)
        case "tf_crop_and_resize":
            (start, end), span = crop, Ratio(old - 1)
            step = (end - start) * span / Ratio(gaps, 1, True)
            offset = (start if new != 1 else (start + end) * _HALF) * span
            divisor = step.denominator * offset.denominator
            return _Line(step.numerator * offset.denominator, offset.numerator * step.denominator, divisor)


def _scaled(extent: Dim, scale: Ratio) -> Dim:
    """A fixed extent is multiplied in `f32`, as ONNX's shape inference does it."""
    if isinstance(extent, int) and scale.fraction is not None and scale.fraction <= MAX_EXTENT:
        return int(np.float32(extent) * np.float32(scale.fraction))
    return extent * scale.numerator // scale.denominator


def _goals(
    old: Sequence[Dim], scales: Sequence[Ratio], sizes: Sequence[Dim], policy: Policy
) -> list[tuple[Dim, Ratio]]:
    """The new extent and the scale of each axis."""
    expect(bool(scales) != bool(sizes), "either `scales` or `sizes`", "both" if scales else "neither")
    expect_length("scales" if scales else "sizes", scales or sizes, len(old))
    if scales:
        expect(all(dims.bounds(scale.numerator)[1] > 0 for scale in scales), "positive `scales`", "others")
        return [(_scaled(extent, scale), scale) for extent, scale in zip(old, scales, strict=True)]
    expect(all(a == b or 0 not in (a, b) for a, b in zip(old, sizes, strict=True)), "no empty axis", list(sizes))
    scales = [
        Ratio.reduced(new, extent) if new != extent else ratios.ONE for extent, new in zip(old, sizes, strict=True)
    ]
    if policy == "stretch":
        return [*zip(sizes, scales, strict=True)]
    scale = functools.reduce(ratios.minimum if policy == "not_larger" else ratios.maximum, scales)
    return [((Ratio(extent) * scale + _HALF).floor().numerator, scale) for extent in old]


def _fixed(option: str, *values: Dim) -> list[int]:
    if not all(isinstance(value, int) for value in values):
        raise Unsupported(f"{option} along an open axis")
    return [value for value in values if isinstance(value, int)]


def _filter_matrix(layer: layers.Resize, old: Dim, width: Ratio, exclude_outside: int) -> Values:
    """The weight of each old element in each new one, for a kernel that is `width` times as wide as usual."""
    option = "`exclude_outside`" if exclude_outside else "`antialias`"
    old, new, step, offset, divisor, *parts = _fixed(
        option, old, layer.extent, layer.step, layer.offset, layer.divisor, width.numerator, width.denominator
    )
    stretch, a = float(Fraction(*parts)), layer.sharpness
    radius = math.ceil(stretch * (1 if layer.method == "linear" else 2))
    if max(old, 2 * radius) * new > MOST_NUMBERS * 4:
        raise Unsupported(f"{option} from {old} to {new} elements")
    places = (np.arange(new)[:, None] * float(step) + offset) / divisor
    taps = np.floor(places).astype(np.int64) + np.arange(1 - radius, radius + 1)
    t = np.abs(taps - places) / stretch
    if layer.method == "linear":
        weights = np.maximum(1 - t, 0)
    else:
        weights = np.select([t <= 1, t < 2], [((a + 2) * t - (a + 3)) * t * t + 1, a * (t - 1) * (t - 2) ** 2])
    if exclude_outside:
        weights = weights * ((taps >= 0) & (taps < old))
    matrix, totals = np.zeros((old, new)), weights.sum(1, keepdims=True)
    np.add.at(matrix, (taps.clip(0, old - 1), np.arange(new)[:, None]), weights / np.where(totals, totals, 1))
    return matrix


def _filtered(net: Net, x: Tensor, axis: int, matrix: Values) -> Tensor:
    order = [*range(rank_of(x))]
    order[axis], order[-1] = order[-1], order[axis]
    rows = net.transpose(x, order)
    product = net.add(layers.Matmul(), net.view(rows, [1, *shape_of(rows)]), net.constant(matrix, element_of(x)))
    return net.transpose(net.dropped(product, [0]), order)


@operator("Resize")
def resize(
    net: Net,
    x: Tensor,
    roi: Sequence[Ratio] = (),
    scales: Sequence[Ratio] = (),
    sizes: Sequence[Dim] = (),
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    shape, axes = shape_of(x), axes_in(rank_of(x), axes or range(rank_of(x)))
    expect(math.isfinite(cubic_coeff_a), "a finite `cubic_coeff_a`", cubic_coeff_a)
    is_cropped, is_nearest = coordinate_transformation_mode == "tf_crop_and_resize", mode == "nearest"
    if not is_nearest and not element_of(x).is_float:
        raise Unsupported(f'`mode="{mode}"` for integers')
    if is_cropped:
        expect_length("roi", roi, 2 * len(axes))
    masks = list[Tensor]()
    goals = _goals([shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    for place, (axis, (new, scale)) in enumerate(zip(axes, goals, strict=True)):
        old, crop = shape[axis], roi[place :: len(axes)] if is_cropped else (ratios.ZERO, ratios.ONE)
        if new == old and (scale.fraction, *(end.fraction for end in crop)) == (1, 0, 1):
            continue
        line = _line(coordinate_transformation_mode, old, new, scale, crop).simplest(is_floored=False)
        if any(isinstance(part, int) and abs(part) * dims.bounds(old + new)[1] >= 2**60 for part in line):
            raise Unsupported("`roi` or `scales` that are no simple fractions")
        if is_cropped:
            last, count, step, offset, divisor = _fixed("`tf_crop_and_resize`", old - 1, new, *line)
            places = net.map("add", net.map("mul", net.count(count, rank_of(x) - 1 - axis), step), offset)
            masks.append(net.map("and", net.map("le", 0, places), net.map("le", places, last * divisor)))
        if is_nearest:
            line = line.rounded(nearest_mode).simplest(is_floored=True)
        layer = layers.Resize(mode, axis, new, *line, *[cubic_coeff_a] * (mode == "cubic"))
        width = ratios.maximum(ratios.ONE / scale, ratios.ONE) if antialias and not is_nearest else ratios.ONE
        if width.fraction != 1 or (exclude_outside and mode == "cubic"):
            x = _filtered(net, x, axis, _filter_matrix(layer, old, width, exclude_outside))
        else:
            x = net.add(layer, x)
    for is_inside in masks:
        x = net.map("select", is_inside, x, net.convert(net.constant(extrapolation_value), element_of(x)))
    return x
