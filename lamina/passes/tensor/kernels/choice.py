"""Chooses the algorithm for a group of layers."""

from xdsl.ir import SSAValue

from lamina.analysis.expr import Expr
from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.passes.tensor.groups import Group, has_packed_weights
from lamina.passes.tensor.kernels.depthwise import write_depthwise
from lamina.passes.tensor.kernels.elements import Elements
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.kernels.products import write_product
from lamina.passes.tensor.kernels.vectors import channel_stage, shared_out, threaded_axis, width_for
from lamina.passes.tensor.kernels.winograd import best_side, write_winograd

_ACCUMULATORS = 4  # vectors, which hide the latency of a reduction


def write_group(kernel: Kernel, group: Group) -> str:
    """Gives a name for the algorithm."""
    elements, op = Elements(kernel, group), group.anchor
    if not op or not has_packed_weights(op) or 0 in shape_of(op.operands[0]):
        write_elements(elements, group.last.result)
        return (op or group.last).layer.name
    weights, layer = known_values(op.operands[1]), op.layer
    assert weights is not None
    if isinstance(layer, layers.Conv):
        is_depthwise = weights.shape[-2:] == (1, layer.groups) and layer.groups > 1
        if is_depthwise and (width := width_for(kernel, layer.groups)):
            write_depthwise(elements, op, layer, weights, width)
            return "depthwise"
        if side := best_side(kernel, op, layer, weights):
            write_winograd(elements, op, layer, weights, side)
            return "winograd"
    write_product(elements, op, weights)
    return "product"


def write_elements(elements: Elements, tensor: SSAValue) -> None:
    """One stage for the whole tensor. Unless its channels can go in vectors, it is left to the autoscheduler."""
    kernel, (element, shape), anchor = elements.kernel, type_of(tensor), elements.group.anchor
    axes = {f"i{axis}": extent for axis, extent in enumerate(shape or (1,))}

    def value(*point: Expr) -> Expr:
        return elements.at(tensor, point[: len(shape)])

    is_reduction = anchor is not None and isinstance(anchor.layer, layers.Reduce)
    *others, (_, channels) = axes.items()
    width = width_for(kernel, channels, _ACCUMULATORS if is_reduction else 1)
    if width and all(_keeps_channels(op.layer, op.type.rank) for op in elements.group.members):
        out = channel_stage(kernel, "out", dict(others), channels, width, value, element)
        shared_out(kernel, out, *threaded_axis(kernel, dict([*others, ("vector", channels // width)])))
    else:
        kernel.stage("out", axes, value, element)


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
            return not isinstance(layer, layers.Conv | layers.Matmul | layers.Softmax | layers.LayerNorm)
