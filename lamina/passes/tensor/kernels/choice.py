"""Chooses the algorithm for a group of layers."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from lamina.analysis.expr import Expr
from lamina.dialects.tensor import layers, quantized
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import type_of
from lamina.passes.tensor.groups import Group, convolution_in, packed_weights
from lamina.passes.tensor.kernels.depthwise import can_chain, is_depthwise, write_chain
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.gpu import write_gpu_kernel
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.kernels.products import Product
from lamina.passes.tensor.kernels.vectors import (
    FEWEST_LANES,
    channel_stage,
    in_any_lanes,
    shared_out,
    threaded_axis,
    vectors_to_fill,
    width_for,
)
from lamina.passes.tensor.kernels.winograd import best_side, write_winograd

_ACCUMULATORS = 4  # vectors, which hide the latency of a reduction


def chained(kernel: Kernel, groups: Sequence[Group]) -> dict[LayerOp, list[Group]]:
    """The groups of each kernel, by its last layer. A chain has one depthwise convolution."""
    chains: dict[LayerOp, list[Group]] = {}
    for group in groups:
        source = group.anchor and group.anchor.operands[0].owner
        before = chains.get(source, []) if isinstance(source, LayerOp) else []
        has_room = sum(is_depthwise(kernel, each) for each in (*before, group)) == 1
        joins = before and has_room and not kernel.target.gpu and can_chain(kernel, before[-1], group)
        chains[group.last] = [*(chains.pop(before[-1].last) if joins else ()), group]
    return chains


def write_kernel(kernel: Kernel, chain: Sequence[Group]) -> str:
    """Gives a name for the algorithm."""
    if device := kernel.target.gpu:
        return write_gpu_kernel(Elements(kernel, *chain), device)
    if any(is_depthwise(kernel, group) for group in chain):
        write_chain(kernel, chain)
        return "separable" if chain[1:] else "depthwise"
    (group,) = chain
    elements, weights = Elements(kernel, group), packed_weights(group.anchor)
    if (found := convolution_in(group)) and (side := best_side(kernel, *found)):
        write_winograd(elements, *found, side)
        return "winograd"
    if group.anchor and weights is not None:
        Product(elements, group.anchor, weights).write()
        return "product"
    write_elements(elements, group.last.result)
    return (group.anchor or group.last).layer.name


def write_elements(elements: Elements, tensor: SSAValue) -> None:
    """One stage for the whole tensor. Unless its channels can go in vectors, it is left to the autoscheduler."""
    kernel, (element, shape), anchor = elements.kernel, type_of(tensor), elements.group.anchor
    axes = {f"i{axis}": extent for axis, extent in enumerate(shape or (1,))}

    def value(*point: Expr) -> Expr:
        return elements.at(tensor, point[: len(shape)])

    *others, (last, channels) = axes.items()
    is_plain = all(_keeps_channels(op.layer, op.type.rank) for op in elements.group.members)
    if not is_plain or not isinstance(channels, int) or channels < FEWEST_LANES:
        kernel.stage("out", axes, value, element)
    elif width := width_for(
        kernel,
        channels,
        _ACCUMULATORS if anchor and isinstance(anchor.layer, layers.Reduce) else vectors_to_fill(element),
    ):
        out = channel_stage(kernel, "out", dict(others), channels, width, value, element)
        shared_out(kernel, out, *threaded_axis(kernel, dict([*others, ("vector", channels // width)])))
    else:
        shared_out(
            kernel, out := kernel.stage("out", axes, value, element), *threaded_axis(kernel, dict(others) or axes)
        )
        in_any_lanes(kernel, out, last, channels)


def _keeps_channels(layer: layers.Layer, rank: int) -> bool:
    match layer:
        case layers.Transpose(order):
            return order[-1] == rank - 1
        case layers.Reduce(_, axes):
            return rank - 1 not in axes
        case layers.Resize(_, axis):
            return axis != rank - 1
        case layers.Extend(padding):
            return padding[-1] == (0, 0)
        case _:
            products = layers.Convolution | layers.Matmul | quantized.QuantizedDense
            return not isinstance(layer, products | layers.Softmax | layers.LayerNorm)
