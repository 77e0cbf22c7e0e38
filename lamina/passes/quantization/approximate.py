"""Approximations that skip work, after ApproxHPVM."""

import dataclasses
from itertools import pairwise
from typing import Literal, TypeVar, get_args

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.building import Builder
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import shape_of
from lamina.errors import Error, diagnostic
from lamina.passes.quantization import marks, roles
from lamina.passes.tensor.rewriting import erase_unused, layers_in, networks
from lamina.scalars import F32
from lamina.wording import quoted

T = TypeVar("T")

Approximation = Literal["rows", "columns", "rows and columns", "filter rows", "filter columns", "reduction"]

_AXES: dict[Approximation, tuple[int, ...]] = {  # counted back from the last that a window slides over
    "rows": (-2,),
    "columns": (-1,),
    "rows and columns": (-2, -1),
    "filter rows": (-2,),
    "filter columns": (-1,),
}
_FEWEST = 4  # elements along an axis that is halved


class ApproximatePass(ModulePass):
    """Rewrites each layer as its `lamina.approximation` says, and applies a `lamina.precision` of `bf16`.

    With `rows`, `columns` or `rows and columns`, a convolution computes every other one and interpolates the rest. With
    `filter rows` or `filter columns` it drops every other one of its kernel, whose neighbours share its weights. With
    `reduction`, a pool, mean or maximum reads every other row. Ranges from calibration carry over.
    """

    name = "tensor-approximate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in networks(op):
            for layer in reversed(layers_in(network)):
                kind = facts.get(layer, marks.APPROXIMATION)
                if kind is not None and kind not in (allowed := approximations_for(layer)):
                    cause = f"`{marks.APPROXIMATION}` of `{layer.label}` cannot be {kind!r}"
                    raise Error(diagnostic(cause, help=f"this layer takes {quoted(allowed)}"))
                if kind or (marks.precision_of(layer) == "bf16" and roles.is_product(layer)):
                    _rewrite(layer, kind)
            erase_unused(network)


def approximations_for(op: LayerOp) -> list[Approximation]:
    if op.type.element is not F32:
        return []
    match op.layer:
        case layers.Conv() if roles.weights_of(op) is not None:

            def is_possible(kind: Approximation) -> bool:
                if kind not in _AXES or -min(_AXES[kind]) > op.type.rank - 2:
                    return False
                if kind.startswith("filter"):
                    return all(shape_of(op.operands[1])[axis - 2] in range(3, 64, 2) for axis in _AXES[kind])
                return all(_can_halve(op.type.shape[axis - 1]) for axis in _AXES[kind])

            return [*filter(is_possible, get_args(Approximation))]
        case layers.Pool(padding=padding, window=window):
            return ["reduction"] if window[0] > 1 and padding[0] == (0, 0) else []
        case layers.Reduce("mean" | "max" | "min", axes):
            return ["reduction"] if axes and _can_halve(shape_of(op.operands[0])[axes[0]]) else []
        case _:
            return []


def _can_halve(extent: dims.Dim) -> bool:
    return not isinstance(extent, int) or extent >= _FEWEST


def with_epilogue(op: LayerOp) -> list[LayerOp]:
    """The layer, and those after it that work on each element of its result alone, as a bias and an activation do."""
    chain = [op]
    while isinstance(user := chain[-1].result.get_user_of_unique_use(), LayerOp) and roles.is_product(op):
        constants = [x for x in user.operands if x is not chain[-1].result]
        is_pointwise = all(roles.is_constant(x) and set(shape_of(x)[:-1]) <= {1} for x in constants)
        if not (isinstance(user.layer, layers.Map) and is_pointwise and user.type == op.type):
            break
        chain.append(user)
    return chain


def _rewrite(op: LayerOp, kind: Approximation | None) -> None:
    chain = with_epilogue(op)
    assert op.parent
    build, layer, operands = Builder(op.parent, chain[-1], op.label), op.layer, [*op.operands]
    if isinstance(layer, layers.Conv | layers.Matmul) and marks.precision_of(op) == "bf16":
        layer = dataclasses.replace(layer, bf16=True)
    perforated = _AXES[kind] if kind and kind.startswith(("rows", "columns")) else ()
    if kind == "reduction":
        layer, operands = _sampled(build, op)
    elif kind and isinstance(layer, layers.Conv):
        for axis in _AXES[kind]:
            if perforated:
                layer = dataclasses.replace(layer, strides=_doubled(layer.strides, axis))
            else:
                layer = dataclasses.replace(layer, dilations=_doubled(layer.dilations, axis))
                operands[1] = _thinned(build, op, axis - 2)

    result = _added(build, op, layer, operands)
    for before, old in pairwise(chain):
        build.label = old.label
        result = _added(build, old, old.layer, [result if x is before.result else x for x in old.operands])
    build.label = op.label
    for axis in (axis + op.type.rank - 1 for axis in perforated):
        result = _added(build, chain[-1], layers.Resize("linear", axis, op.type.shape[axis], 1, 0, 2), [result])
    chain[-1].result.replace_all_uses_with(build.view(result, op.type.shape))


def _added(build: Builder, old: LayerOp, layer: layers.Layer, operands: list[SSAValue]) -> SSAValue:
    marks.copy(old, roles.layer_op(result := build.add(layer, *operands)))
    return result


def _with(items: tuple[T, ...], axis: int, item: T) -> tuple[T, ...]:
    return tuple(item if place == axis % len(items) else old for place, old in enumerate(items))


def _doubled(steps: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return _with(steps, axis, 2 * steps[axis])


def _thinned(build: Builder, op: LayerOp, axis: int) -> SSAValue:
    weights = roles.weights_of(op)
    assert weights is not None
    taps = np.moveaxis(weights, axis, 0)
    kept, halves = taps[::2].copy(), taps[1::2] / 2
    kept[:-1] += halves
    kept[1:] += halves
    return build.constant(np.moveaxis(kept, 0, axis))


def _sampled(build: Builder, op: LayerOp) -> tuple[layers.Layer, list[SSAValue]]:
    (x,) = op.operands
    if isinstance(layer := op.layer, layers.Reduce):
        return layer, [build.slice(x, axis := layer.axes[0], 0, dims.ceildiv(shape_of(x)[axis], 2), 2)]
    assert isinstance(layer, layers.Pool)
    rows, (before, after) = layer.window[0], layer.padding[0]
    padding = _with(layer.padding, 0, (before, after - layer.dilations[0] * (1 - rows % 2)))  # for as many windows
    window, dilations = _with(layer.window, 0, (rows + 1) // 2), _doubled(layer.dilations, 0)
    return dataclasses.replace(layer, window=window, dilations=dilations, padding=padding), [x]
