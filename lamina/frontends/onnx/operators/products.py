"""Matrix products."""

from lamina.dialects.checks import expect
from lamina.dialects.tensor import layers
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.onnx.files import Unsupported
from lamina.frontends.onnx.network import Net, Tensor, element_of, rank_of
from lamina.frontends.onnx.table import operator


@operator("MatMul")
def matmul(net: Net, a: Tensor, b: Tensor) -> Tensor:
    is_row, is_column = rank_of(a) == 1, rank_of(b) == 1
    left, right = net.view(a, [1, *shape_of(a)]) if is_row else a, net.view(b, [*shape_of(b), 1]) if is_column else b
    product = net.add(layers.Matmul(), left, right)
    return net.dropped(product, [rank_of(product) - k for k, is_added in ((2, is_row), (1, is_column)) if is_added])


def _flipped(net: Net, x: Tensor) -> Tensor:
    axes = range(rank_of(x))
    return net.transpose(x, [*axes[:-2], *axes[-2:][::-1]])


def _scaled(net: Net, x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if not element_of(x).is_float:
        raise Unsupported("`alpha` or `beta` for integers")
    return net.map("mul", x, factor)


@operator("Gemm", refused="`alpha` or `beta` for integers")
def gemm(
    net: Net,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    expect(rank_of(b) == 2, "a matrix as `B`", type_of(b))
    product = matmul(net, _flipped(net, a) if trans_a else a, _flipped(net, b) if trans_b else b)
    return net.onto("add", _scaled(net, product, alpha), _scaled(net, c, beta) if c and beta else None)
