"""Normalizations, and softmax."""

from collections.abc import Iterator, Sequence
from typing import Literal

from lamina.dialects.checks import expect
from lamina.dialects.tensor import layers
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.onnx.files import element_for
from lamina.frontends.onnx.network import Net, Tensor, axes_in, axis_in, element_of, expect_rank, rank_of
from lamina.frontends.onnx.operators import elementwise, reductions
from lamina.frontends.onnx.operators.reductions import Axes
from lamina.frontends.onnx.table import operator
from lamina.scalars import F32, F64

_MOST_CHANNELS = 1024  # in LRN's window, where each is a layer


def _axes_from(x: Tensor, axis: int) -> Axes:
    return tuple(range(axis_in(rank_of(x), axis), rank_of(x)))


def _mean_square(net: Net, x: Tensor, axes: Axes) -> Tensor:
    return reductions.mean(net, net.map("mul", x, x), axes)


def _moments(net: Net, x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    mean = reductions.mean(net, x, axes)
    return mean, _mean_square(net, net.map("sub", x, mean), axes)


def _widened(net: Net, x: Tensor, stash_type: int = 1) -> Tensor:
    """In the precision that statistics are to have, or a greater one."""
    expect(element_of(x).is_float, "floats", type_of(x))
    return net.convert(x, F64 if F64 in (element_of(x), element_for(stash_type)) else F32)


@operator("BatchNormalization")
def batch_normalization(
    net: Net,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Iterator[Tensor]:
    def normalized(*statistics: Tensor) -> Tensor:
        operands = (net.convert(each, element_of(x)) for each in (scale, bias, *statistics))
        return net.add(layers.BatchNorm(1, epsilon), x, *operands)

    if not training_mode:
        yield normalized(mean, variance)
        return
    expect_rank(x, 2)
    others = (0, *range(2, rank_of(x)))
    current = [net.dropped(moment, others) for moment in _moments(net, _widened(net, x), others)]
    yield normalized(*current)
    for old, new in zip((mean, variance), current, strict=True):
        fresh = net.convert(net.map("mul", new, 1 - momentum), element_of(old))
        yield net.map("add", net.map("mul", old, momentum), fresh)


def _channel_affine(net: Net, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    scaled = net.onto("mul", x, net.per_channel(scale, rank_of(x)))
    return net.onto("add", scaled, net.per_channel(bias, rank_of(x)))


@operator("InstanceNormalization")
def instance_normalization(net: Net, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    expect_rank(x, 3)
    return _channel_affine(net, net.add(layers.LayerNorm(_axes_from(x, 2), epsilon), x), scale, bias)


@operator("GroupNormalization")
def group_normalization(
    net: Net,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    version: int,
) -> Tensor:
    expect_rank(x, 2)
    expect(num_groups > 0, "a positive `num_groups`", num_groups)
    n, channels, *image = shape_of(x)
    groups = net.view(_widened(net, x, stash_type), [n, num_groups, channels // num_groups, *image])
    groups = net.convert(net.add(layers.LayerNorm(_axes_from(groups, 2), epsilon), groups), element_of(x))
    if version < 21:  # it had a scale and a bias for each group
        return net.view(_channel_affine(net, groups, scale, bias), shape_of(x))
    return _channel_affine(net, net.view(groups, shape_of(x)), scale, bias)


@operator("LayerNormalization")
def layer_normalization(
    net: Net,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Iterator[Tensor]:
    axes, wide = _axes_from(x, axis), _widened(net, x, stash_type)
    normalized = net.convert(net.add(layers.LayerNorm(axes, epsilon), wide), element_of(x))
    yield net.onto("add", net.onto("mul", normalized, scale), bias)
    mean, variance = _moments(net, wide, axes)
    for statistic in (mean, net.map("div", 1, net.map("sqrt", net.map("add", variance, epsilon)))):
        yield net.convert(statistic, element_for(stash_type))


@operator("RMSNormalization")
def rms_normalization(
    net: Net, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    wide = _widened(net, x, stash_type)
    root = net.map("sqrt", net.map("add", _mean_square(net, wide, _axes_from(x, axis)), epsilon))
    return net.onto("mul", net.convert(net.map("div", wide, root), element_of(scale)), scale)


@operator("MeanVarianceNormalization")
def standardization(net: Net, x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    wide = _widened(net, x)
    mean, variance = _moments(net, wide, axes_in(rank_of(x), axes or range(rank_of(x))))
    deviation = net.map("add", net.map("sqrt", variance), epsilon)
    return net.convert(net.map("div", net.map("sub", wide, mean), deviation), element_of(x))


@operator("LpNormalization")
def lp_normalization(net: Net, x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    norm = (reductions.length if p == 2 else reductions.sum_of_magnitudes)(net, x, (axis_in(rank_of(x), axis),))
    return net.map("select", net.map("eq", norm, 0), 0, net.map("div", x, norm))


@operator("LRN")
def local_response_normalization(
    net: Net, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    expect_rank(x, 2)
    expect(0 < size <= _MOST_CHANNELS, f"a `size` from 1 to {_MOST_CHANNELS}", size)
    wide, padding = _widened(net, x), ((0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (rank_of(x) - 2))
    squares = net.extend(net.map("mul", wide, wide), layers.Extend(padding))
    total = elementwise.total(net, *(net.slice(squares, 1, start, shape_of(x)[1]) for start in range(size)))
    damping = net.map("pow", net.map("add", net.map("mul", total, alpha / size), bias), beta)
    return net.convert(net.map("div", wide, damping), element_of(x))


def _softmax_axes(x: Tensor, axis: int | None, version: int) -> Axes:
    """Before version 13, every axis from `axis` on was flattened into one."""
    if version < 13:
        return _axes_from(x, 1 if axis is None else axis)
    return (axis_in(rank_of(x), -1 if axis is None else axis),)


@operator("Softmax")
def softmax(net: Net, x: Tensor, *, axis: int | None = None, version: int) -> Tensor:
    return net.add(layers.Softmax(_softmax_axes(x, axis, version)), x)


@operator("LogSoftmax")
def log_softmax(net: Net, x: Tensor, *, axis: int | None = None, version: int) -> Tensor:
    """ONNX wants every digit of a result near 0, so the peak's own 1 is kept out of the sum."""
    axes, wide = _softmax_axes(x, axis, version), _widened(net, x)
    shifted = net.map("sub", wide, net.add(layers.Reduce("max", axes), wide))
    is_peak = net.map("eq", shifted, 0)
    ties = net.map("sub", reductions.total(net, net.convert(is_peak, element_of(wide)), axes), 1)
    others = reductions.total(net, net.map("select", is_peak, 0, net.map("exp", shifted)), axes)
    rest = net.convert(net.map("add", ties, others), F64)
    series = net.map("mul", rest, net.map("sub", 1, net.map("mul", rest, 0.5)))
    logarithm = net.map("select", net.map("lt", rest, 1e-5), series, net.map("log", net.map("add", rest, 1)))
    return net.convert(net.map("sub", shifted, net.convert(logarithm, element_of(wide))), element_of(x))
