"""A group of layers as one kernel of a GPU."""

from lamina.analysis.expr import Expr
from lamina.analysis.schedule.loops import Nest
from lamina.dialects.tensor import dims
from lamina.passes.image.gpu.shapes import Shape, choose_register_block
from lamina.passes.image.gpu.spelling import spell
from lamina.passes.tensor.groups import packed_weights
from lamina.passes.tensor.kernels.elements import Elements
from lamina.target import Device


def write_gpu_kernel(elements: Elements, device: Device) -> str:
    """A product has a row for each pixel, and each thread a block of results. The autoscheduler takes any other."""
    kernel, group = elements.kernel, elements.group
    result, (element, shape) = group.last.result, group.last.type
    if packed_weights(group.anchor) is None or not shape:
        axes = {f"i{axis}": extent for axis, extent in enumerate(shape or (1,))}
        kernel.stage("out", axes, lambda *point: elements.at(result, point[: len(shape)]), element)
        return (group.anchor or group.last).layer.name

    def value(row: Expr, filter: Expr) -> Expr:
        return elements.at(result, (*kernel.unravelled(row, shape[:-1]), filter))

    axes = {"row": dims.product(shape[:-1]), "filter": shape[-1]}
    out, tiling = kernel.stage("out", axes, value, element), Shape([0, 1])
    choose_register_block(tiling, [*map(kernel.likely, axes.values())], device)
    spell(Nest.plain(out, 0), tiling, kernel.schedule(out))
    return "product"
