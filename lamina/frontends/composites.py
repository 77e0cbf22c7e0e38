"""What the importers share: names, `same` padding, and operations that take several layers."""

import keyword
import re
from collections import Counter

from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims
from lamina.dialects.tensor.building import Builder
from lamina.dialects.tensor.dims import Dim

_LONGEST_NAME = 64


class Names:
    """Turns a model's names for its inputs, outputs and sizes into distinct identifiers."""

    def __init__(self, *reserved: str) -> None:
        self._taken, self._clashes = {*reserved, *keyword.kwlist, "min", "max"}, Counter[str]()

    def fresh(self, wish: str) -> str:
        name = stem = identifier(wish)
        while name in self._taken:
            self._clashes[stem] += 1
            name = f"{stem}_{self._clashes[stem]}"
        self._taken.add(name)
        return name


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]+", "_", text)[:_LONGEST_NAME].strip("_")
    return name if name[:1].isalpha() else f"x{name}"


def same_padding(extent: Dim, reach: Dim, stride: int, extra_first: bool = False) -> tuple[Dim, Dim]:
    """What leaves `ceil(extent / stride)` windows. An odd element goes after, unless `extra_first`."""
    total = dims.maximum((dims.ceildiv(extent, stride) - 1) * stride + reach - extent, 0)
    before = (total + extra_first) // 2
    # No window reads the surplus after an open extent, and it keeps the result's extent simple.
    return before, (total if isinstance(total, int) else reach - 1) - before


def hard_sigmoid(network: Builder, x: SSAValue, slope: float = 1 / 6, offset: float = 0.5) -> SSAValue:
    return network.map("clip", network.map("add", network.map("mul", x, slope), offset), 0, 1)


def hard_swish(network: Builder, x: SSAValue) -> SSAValue:
    return network.map("mul", x, hard_sigmoid(network, x))


def mish(network: Builder, x: SSAValue) -> SSAValue:
    return network.map("mul", x, network.map("tanh", network.map("softplus", x)))


def softsign(network: Builder, x: SSAValue) -> SSAValue:
    return network.map("div", x, network.map("add", network.map("abs", x), 1))


def selu(
    network: Builder, x: SSAValue, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805
) -> SSAValue:
    return network.map("mul", network.map("elu", x, alpha), scale)


def celu(network: Builder, x: SSAValue, alpha: float = 1.0) -> SSAValue:
    negative = network.map("mul", network.map("sub", network.map("exp", network.map("div", x, alpha)), 1), alpha)
    return network.map("select", network.map("lt", x, 0), negative, x)
