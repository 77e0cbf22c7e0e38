"""Resizes images as Keras does: pixels have their centres at halves, and a kernel's weights inside add up to 1."""

from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.keras.building import Builder
from lamina.scalars import Values

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"]
_MAX_MATRIX = 2**24


def resize(
    net: Builder,
    images: SSAValue,
    size: tuple[Dim, Dim],
    interpolation: Interpolation = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: Literal["constant"] = "constant",
    fill_value: float = 0,
    data_format: Literal["channels_last", "channels_first"] | None = None,
) -> SSAValue:
    net.expect_rank(images, 4)
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        net.refuse("cannot both crop and pad to the aspect ratio")
    first = 2 if data_format == "channels_first" else 1
    height, width = shape_of(images)[first : first + 2]
    if 0 in size:
        net.refuse(f"cannot resize images to {size[0]} by {size[1]} pixels")
    in_proportion = width * size[0] // size[1], height * size[1] // size[0]
    for axis, extent, fitting, wanted in zip((first, first + 1), (height, width), in_proportion, size, strict=True):
        if crop_to_aspect_ratio:
            kept = dims.maximum(dims.minimum(extent, fitting), 1)
            images = net.slice(images, axis, (extent - kept) // 2, kept)
        elif pad_to_aspect_ratio:
            margin = dims.maximum(fitting - extent, 0) // 2
            images = _padded(net, images, axis, margin, fill_value)
        images = resampled(net, images, axis, wanted, interpolation, antialias)
    return images


def resampled(
    net: Builder, x: SSAValue, axis: int, new: Dim, method: Interpolation, antialias: bool = False
) -> SSAValue:
    old = shape_of(x)[axis]
    x = x if method == "nearest" else net.floats(x)
    if new == old:
        return x
    if old == 0:
        net.refuse(f"cannot resize an empty axis to {new} elements")
    step, divisor = (1, factor) if isinstance(factor := new // old, int) and old * factor == new else (old, new)
    if method == "nearest":
        return net.add(layers.Resize("nearest", axis, new, 2 * step, step, 2 * divisor), x)
    if method.startswith("lanczos") or (antialias and dims.bounds(old - new)[1] > 0):
        return _through_matrix(net, x, axis, new, method, antialias)
    if method == "bilinear":
        return net.add(layers.Resize("linear", axis, new, 2 * step, step - divisor, 2 * divisor), x)
    # Taps outside read a zero, and the rest are scaled by what the same filter makes of ones.
    cubic = layers.Resize("cubic", axis, new, 2 * step, step + divisor, 2 * divisor)
    line = layers.Broadcast(tuple(old if k == axis else 1 for k in range(type_of(x).rank)))
    ones = net.add(line, net.constant(1, type_of(x).element))
    return net.map("div", *(net.add(cubic, _padded(net, each, axis, 1, 0)) for each in (x, ones)))


def _padded(net: Builder, x: SSAValue, axis: int, margin: Dim, value: float) -> SSAValue:
    margins = tuple((margin, margin) if k == axis else (0, 0) for k in range(type_of(x).rank))
    return net.add(layers.Extend(margins, value=value), x)


def _through_matrix(net: Builder, x: SSAValue, axis: int, new: Dim, method: Interpolation, antialias: bool) -> SSAValue:
    old, last = shape_of(x)[axis], type_of(x).rank - 1
    if not (isinstance(old, int) and isinstance(new, int) and 0 < old * new <= _MAX_MATRIX):
        net.refuse(f"needs fixed extents, whose product is at most {_MAX_MATRIX:,}, to antialias or to use Lanczos")
    distances = np.abs(np.arange(old)[:, None] + 0.5 - (np.arange(new) + 0.5) * old / new)
    weights = _kernel(method, distances / (max(old / new, 1) if antialias else 1))
    order = [last if k == axis else axis if k == last else k for k in range(last + 1)]
    matrix = net.constant(weights / weights.sum(0), type_of(x).element)
    return net.transpose(net.add(layers.Matmul(), net.transpose(x, order), matrix), order)


def _kernel(method: Interpolation, t: Values) -> Values:
    if method == "bilinear":
        return np.maximum(1 - t, 0)
    if method == "bicubic":
        return np.select([t < 1, t < 2], [(1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2])
    radius = int(method[-1])
    return np.where(t < radius, np.sinc(t) * np.sinc(t / radius), 0)
