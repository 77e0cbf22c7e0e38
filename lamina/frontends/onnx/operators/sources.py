"""Operators that make a tensor from constants, or from another's shape."""

from collections.abc import Sequence

from lamina.dialects.checks import expect, expect_count
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.onnx import ratios
from lamina.frontends.onnx.network import Net, Tensor, element_of
from lamina.frontends.onnx.table import finite_ratios, known, operator
from lamina.scalars import F32, F64, I64, Values


@operator("Constant")
def constant(
    net: Net,
    *,
    value: Values | None = None,
    sparse_value: Values | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
) -> Tensor:
    choices = {None: (value, sparse_value), I64: (value_int, value_ints), F32: (value_float, value_floats)}
    given = [(values, element) for element, pair in choices.items() for values in pair if values is not None]
    expect_count(given, 1, "value")
    return net.constant(*given[0])


@operator("ConstantOfShape")
def constant_of_shape(net: Net, shape: Sequence[Dim], *, value: Values | None = None) -> Tensor:
    return net.broadcast(net.constant(0, F32) if value is None else net.view(net.constant(value), ()), shape)


@operator("Shape")
def shape(net: Net, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    extents = shape_of(x)[start:end]
    return net.extents(extents, (len(extents),))


@operator("Size")
def size(net: Net, x: Tensor) -> Tensor:
    return net.extents([dims.product(shape_of(x))])


@operator("Range")
def range_(net: Net, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    start, limit, delta = (net.view(each, ()) for each in (start, limit, delta))
    first, end, step = (
        finite_ratios(known(net, each, name, may_vary=True), name).item()
        for name, each in (("start", start), ("limit", limit), ("delta", delta))
    )
    expect(step.numerator != 0, "a `delta` other than 0", 0)
    count = ratios.maximum(((end - first) / step).ceil(), ratios.ZERO).numerator
    wide = F64 if element_of(start).is_float else I64
    steps = net.map("mul", net.convert(net.count(count), wide), net.convert(delta, wide))
    return net.convert(net.map("add", steps, net.convert(start, wide)), element_of(start))
