"""Cross-layer equalization, which evens out the channels between two products."""

from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.ops import LayerOp
from lamina.passes.quantization import roles
from lamina.passes.quantization.roles import Role
from lamina.passes.tensor.rewriting import erase_unused, layers_in, networks
from lamina.scalars import F32, Values

_MOST_ROUNDS = 20
_SETTLED = 0.05  # the logarithm of the greatest change in a round
_MOST_GAIN = 64  # of a channel, which may be dead
_TYPICAL_INPUT = 8  # a bias is worth a weight of so many times less, so that it cannot come to fill the range


class _Pair(NamedTuple):
    """Two products, where a positive scale on a filter of the first passes through all that lies between."""

    first: LayerOp
    between: list[LayerOp]
    second: LayerOp


class EqualizePass(ModulePass):
    """Scales each channel between two products so that its weights reach equally far in both, and so suit one scale.

    The network computes the same. Only biases, limits such as ReLU6's, leaky ReLUs and pools may lie between.
    """

    name = "tensor-equalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in networks(op):
            pairs = [pair for layer in layers_in(network) if (pair := _pair_from(layer))]
            for pair, gain in zip(pairs, _gains(pairs), strict=True):
                _scale(pair.first, 1, gain)
                _scale(pair.second, 1, 1 / roles.by_weight(pair.second, gain))
                for layer in (each for each in pair.between if each.layer != layers.Map("leaky_relu")):
                    for position in range(1, len(layer.operands)):
                        _scale(layer, position, gain)
            erase_unused(network)


def _pair_from(first: LayerOp) -> _Pair | None:
    between, last = list[LayerOp](), first
    while roles.role_of(first) is Role.PRODUCT and isinstance(op := last.result.get_user_of_unique_use(), LayerOp):
        if roles.variables(op) != [last.result] or op.operands[0] is not last.result:
            break
        if (role := roles.role_of(op)) is Role.PRODUCT:
            return _Pair(first, between, op)
        is_pointwise = role is Role.LIMIT or op.layer in (layers.Map("add"), layers.Map("leaky_relu"))
        is_spatial = role in (Role.MOVE, Role.MEAN) and roles.keeps_channels(op)
        if not (is_spatial or (is_pointwise and op.type == last.type)):
            break
        between.append(last := op)
    return None


def _gains(pairs: list[_Pair]) -> list[Values]:
    """A product may be in two pairs, so they take turns until none changes much."""
    reaches = {op: _reaches(op) for pair in pairs for op in (pair.first, pair.second)}
    gains = [np.ones(reaches[pair.first].shape[-1]) for pair in pairs]
    for _ in range(_MOST_ROUNDS):
        change = 0.0
        for (first, _, second), gain in zip(pairs, gains, strict=True):
            _, bias = roles.bias_after(first) or (None, 0)
            given = np.maximum(reaches[first].max(0), np.abs(bias) * gain / _TYPICAL_INPUT)
            taken = (
                reaches[second].reshape(len(reaches[second]), len(gain) // len(reaches[second]), -1).max(2).T.ravel()
            )
            wanted = np.sqrt(np.divide(taken, given, np.ones(len(gain)), where=(given > 0) & (taken > 0)))
            step = np.clip(gain * wanted, 1 / _MOST_GAIN, _MOST_GAIN) / gain
            gain *= step
            reaches[first] *= step
            reaches[second] /= roles.by_weight(second, step)
            change = max(change, float(np.abs(np.log(step)).max()))
        if change < _SETTLED:
            break
    return gains


def _reaches(op: LayerOp) -> Values:
    """The greatest weight from each input of a group to each filter."""
    weights = roles.weights_of(op)
    assert weights is not None
    return np.abs(weights).reshape(-1, *weights.shape[-2:]).max(0)


def _scale(op: LayerOp, position: int, factors: Values) -> None:
    values = known_values(op.operands[position])
    assert values is not None and op.parent
    if values.any():
        op.operands[position] = Builder(op.parent, op, op.label).constant(values * factors.astype(np.float32), F32)
