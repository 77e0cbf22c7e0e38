"""Operators that combine the elements along some axes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.types import shape_of
from lamina.frontends.onnx.network import Net, Tensor, axes_in, axis_in, element_of, expect_rank, rank_of
from lamina.frontends.onnx.table import operator
from lamina.scalars import BOOL, F64, I64, Element

Axes = tuple[int, ...]
Reduction = Callable[[Net, Tensor, Axes], Tensor]


def _reduced(function: Any, net: Net, x: Tensor, axes: Axes) -> Tensor:
    if element_of(x) is BOOL:
        found = _reduced(function, net, net.convert(x, Element.u8), axes)
        return net.convert(found, BOOL)
    return net.add(layers.Reduce(function, axes), x) if axes else x


total = partial(_reduced, "sum")


def mean(net: Net, x: Tensor, axes: Axes) -> Tensor:
    if element_of(x).is_float:
        return _reduced("mean", net, x, axes)
    count = net.extents([dims.product(shape_of(x)[axis] for axis in axes)])
    return net.convert(net.map("div", total(net, net.convert(x, I64), axes), count), element_of(x))


def sum_of_magnitudes(net: Net, x: Tensor, axes: Axes) -> Tensor:
    return total(net, net.map("abs", x), axes)


def _sum_of_squares(net: Net, x: Tensor, axes: Axes) -> Tensor:
    return total(net, net.map("mul", x, x), axes)


def length(net: Net, x: Tensor, axes: Axes) -> Tensor:
    return net.map("sqrt", _sum_of_squares(net, x, axes))


def _log_sum(net: Net, x: Tensor, axes: Axes) -> Tensor:
    return net.map("log", total(net, x, axes))


def _log_sum_exp(net: Net, x: Tensor, axes: Axes) -> Tensor:
    peak = _reduced("max", net, x, axes)
    shift = net.map("select", net.map("lt", net.map("abs", peak), float("inf")), peak, 0)
    return net.map("add", _log_sum(net, net.map("exp", net.map("sub", x, shift)), axes), shift)


def _in_floats(reduction: Reduction) -> Reduction:
    def reduce(net: Net, x: Tensor, axes: Axes) -> Tensor:
        element = element_of(x)
        return net.convert(reduction(net, net.convert(x, element.reads_as if element.is_float else F64), axes), element)

    return reduce


def _over_axes(reduction: Reduction) -> Callable[..., Tensor]:
    def reduce(
        net: Net, x: Tensor, axes: Sequence[int] = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        chosen = tuple(sorted(axes_in(rank_of(x), axes if axes or noop_with_empty_axes else range(rank_of(x)))))
        return net.dropped(reduction(net, x, chosen), () if keepdims else chosen)

    return reduce


def _over_image(reduction: Reduction) -> Callable[..., Tensor]:
    def pool(net: Net, x: Tensor) -> Tensor:
        expect_rank(x, 2)
        return reduction(net, x, tuple(range(2, rank_of(x))))

    return pool


def _best_index(function: Any) -> Callable[..., Tensor]:
    def search(net: Net, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = axis_in(rank_of(x), axis)
        extent, layer = shape_of(x)[axis], layers.Reduce(function, (axis,))
        if select_last_index:
            from_end = net.add(layer, net.slice(x, axis, extent - 1, extent, -1))
            index = net.map("sub", net.extents([extent - 1]), from_end)
        else:
            index = net.add(layer, x)
        return net.dropped(index, () if keepdims else [axis])

    return search


_REDUCTIONS: dict[str, Reduction] = {
    **{name: partial(_reduced, name.lower()) for name in ("Sum", "Prod", "Min", "Max")},
    "Mean": mean,
    "L1": sum_of_magnitudes,
    "L2": _in_floats(length),
    "SumSquare": _sum_of_squares,
    "LogSum": _in_floats(_log_sum),
    "LogSumExp": _in_floats(_log_sum_exp),
}
for _name, _reduction in _REDUCTIONS.items():
    operator(f"Reduce{_name}")(_over_axes(_reduction))
operator("GlobalAveragePool")(_over_image(mean))
operator("GlobalMaxPool")(_over_image(_REDUCTIONS["Max"]))
operator("ArgMax")(_best_index("argmax"))
operator("ArgMin")(_best_index("argmin"))
