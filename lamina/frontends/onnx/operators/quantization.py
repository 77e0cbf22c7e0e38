"""The two operators of a QDQ model. `tensor-to-integers` later joins them with the layers between."""

from lamina.dialects.checks import expect
from lamina.dialects.tensor import layers
from lamina.dialects.tensor.quantized import Dequantize, Quantize
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.onnx.files import Unsupported, element_for
from lamina.frontends.onnx.network import Net, Tensor, axis_in, element_of, rank_of
from lamina.frontends.onnx.table import operator
from lamina.scalars import F32, Element


def _spread(net: Net, values: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """Scales or zero points, to be broadcast over `x`."""
    if all(extent == 1 for extent in shape_of(values)):
        return net.view(values, ())
    axis = axis_in(rank_of(x), axis)
    if not block_size:
        expect(rank_of(values) == 1, "one scale and zero point, or a list of them", type_of(values))
        return net.view(values, [shape_of(x)[axis], *[1] * (rank_of(x) - 1 - axis)])
    expect(block_size > 0 and rank_of(values) == rank_of(x), "a scale and a zero point for each block", type_of(values))
    return net.add(layers.Gather(axis), values, net.map("floordiv", net.count(shape_of(x)[axis]), block_size))


@operator("QuantizeLinear")
def quantize(
    net: Net,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Tensor:
    """`saturate` concerns only 8-bit floats."""
    element = element_of(zero) if zero else element_for(output_dtype) if output_dtype else Element.u8
    if not (exact := element_for(precision) if precision else element_of(scale)).is_float:
        raise Unsupported("an integer scale")
    steps = net.onto("div", net.convert(x, exact), net.convert(_spread(net, scale, x, axis, block_size), exact))
    zero = _spread(net, zero, x, axis, block_size) if zero else net.constant(0, element)
    return net.add(Quantize(element), net.convert(steps, F32), net.constant(1, F32), zero)


@operator("DequantizeLinear")
def dequantize(
    net: Net,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    zero = _spread(net, zero, x, axis, block_size) if zero else net.constant(0, element_of(x))
    real = net.add(Dequantize(), x, zero, net.convert(_spread(net, scale, x, axis, block_size), F32))
    return net.convert(real, element_for(output_dtype) if output_dtype else element_of(scale))
