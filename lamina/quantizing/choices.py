"""What the tuner may do with each layer, and a rough model of the time that it saves."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from lamina.dialects import facts
from lamina.dialects.tensor.layers import Conv
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.passes.quantization import marks, roles
from lamina.passes.quantization.approximate import Approximation, approximations_for
from lamina.passes.quantization.marks import Precision
from lamina.passes.tensor.rewriting import layers_in
from lamina.quantizing.modules import network_of

_MACS_PER_ELEMENT = 16  # that take as long as loading or storing it
_WINOGRAD: dict[Precision | None, float] = {"fp32": 0.4, "int8": 0.6}  # of the time that the plain product takes
_FEWEST_FOR_WINOGRAD = 16  # channels
_KEPT: dict[Approximation | None, float] = {
    None: 1,
    **dict.fromkeys(("filter rows", "filter columns"), 2 / 3),
    **dict.fromkeys(("rows", "columns", "reduction"), 1 / 2),
    "rows and columns": 1 / 4,
}


class Choice(NamedTuple):
    """A pool or a reduction has no precision of its own: it follows the layers around it."""

    precision: Precision | None = None
    approximation: Approximation | None = None

    def __str__(self) -> str:
        kind = self.approximation
        skipped = kind and f"{kind} {'perforated' if kind.startswith(('rows', 'columns')) else 'sampled'}"
        return ", ".join(filter(None, (self.precision, skipped))) or "exact"

    def mark(self, op: LayerOp) -> None:
        for name, value in zip((marks.PRECISION, marks.APPROXIMATION), self, strict=True):
            if value:
                facts.put(op, name, value)


Plan = tuple[Choice, ...]
"""A choice for each of `tunable_layers`."""


def tunable_layers(module: ModuleOp) -> list[LayerOp]:
    return [op for op in layers_in(network_of(module)) if roles.weights_of(op) is not None or approximations_for(op)]


def uniform(ops: Sequence[LayerOp], precision: Precision) -> Plan:
    return tuple(Choice(precision if roles.is_product(op) else None) for op in ops)


def marked(module: ModuleOp, plan: Plan) -> ModuleOp:
    """A copy."""
    for op, choice in zip(tunable_layers(module := module.clone()), plan, strict=True):
        choice.mark(op)
    return module


def _kept(op: LayerOp, choice: Choice) -> float:
    """The share of a product's multiplications that are done. Skipping any rules out Winograd's algorithm."""
    *window, channels, _ = shape_of(op.operands[1])
    is_dense = isinstance(op.layer, Conv) and {*op.layer.strides, *op.layer.dilations, op.layer.groups} == {1}
    if is_dense and window == [3, 3] and channels not in range(_FEWEST_FOR_WINOGRAD) and not choice.approximation:
        return _WINOGRAD.get(choice.precision, 1)
    return _KEPT[choice.approximation]


def work(op: LayerOp, sizes: Mapping[str, int], choice: Choice) -> float:
    """In multiply-accumulates. Interpolating what was perforated stores the result once more."""
    kind = choice.approximation
    read, *weights, written = (type_of(x).with_sizes(sizes).fixed_shape for x in (*op.operands, op.result))
    if not weights:
        return _MACS_PER_ELEMENT * math.prod(read) * _KEPT[kind]
    macs, is_perforated = math.prod(written) * math.prod(weights[0][:-1]), kind and not kind.startswith("filter")
    stored = math.prod(written) * (1 + 2 * _KEPT[kind] if is_perforated else 1)
    return macs * _kept(op, choice) + _MACS_PER_ELEMENT * (math.prod(read) + stored + math.prod(weights[0]))
