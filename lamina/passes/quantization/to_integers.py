"""Computes in integers what a network does between a `dequantize` and a `quantize`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from lamina.dialects import facts
from lamina.dialects.tensor import layers, meaning
from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.quantized import Dequantize, Quantize, QuantizedConv, QuantizedDense
from lamina.dialects.tensor.quantizing import requantized, shortest
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.passes.quantization import roles, sums, tables
from lamina.passes.quantization.grids import Grid, constant, dequantized
from lamina.passes.quantization.roles import Role
from lamina.passes.quantization.sums import Scaled, Sum
from lamina.passes.tensor.fold_constants import FoldConstantsPass
from lamina.passes.tensor.rewriting import LayerPass, layers_in, networks, operands_of
from lamina.passes.tensor.simplify import SimplifyLayersPass
from lamina.scalars import I64, Element, Values

_WIDER = {Element.u8: Element.u16, Element.i8: Element.i16}


@dataclass(frozen=True)
class ToIntegersPass(LayerPass):
    """Moves each `dequantize` down through the layers that have an integer form, until it meets a `quantize`.

    Products take their biases; sums, scales and limits become one `requantize`, and other functions of one tensor a
    `lookup`. Any other layer stays in floats. Under `strict_fp` all do, and round as the model says.
    """

    name = "tensor-to-integers"
    fixed_point: bool = False
    """Requantizes with integer multipliers and shifts."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(isinstance(each.layer, Dequantize) for network in networks(op) for each in layers_in(network)):
            return
        if not facts.get(op, facts.STRICT_FP, False):
            super().apply(ctx, op)
        for step in FoldConstantsPass(dequantize=True), SimplifyLayersPass():  # for the products that stay in floats
            step.apply(ctx, op)

    def rewritten(self, op: LayerOp, build: Builder, is_strict: bool) -> SSAValue | None:
        if isinstance(op.layer, Quantize):
            multiplier, zero = map(known_values, op.operands[1:])
            is_plain = multiplier is not None and zero is not None and shape_of(op.operands[0]) == op.type.shape
            if not is_plain or multiplier is None or zero is None or not (multiplier > 0).all():
                return None
            grid = Grid(op.type.element, shortest(1 / multiplier.astype(np.float64)), shortest(zero.astype(np.int64)))
            return self._rounded(build, op.operands[0], grid)
        return dequantized(build, *found) if (found := _in_integers(op, build)) else None

    def _rounded(self, build: Builder, x: SSAValue, grid: Grid) -> SSAValue | None:
        if isinstance(layer := layer_of(x), layers.Concatenate) and grid.scale.size == grid.zero.size == 1:
            return build.add(layer, *(self._rounded(build, p, grid) or grid.quantize(build, p) for p in operands_of(x)))
        total = sums.sum_for(x)
        if not total and (curve := tables.curve_for(x)):
            total = Sum((tables.looked_up(build, curve, grid),))
        if not total or not total.terms or not (total := total.times(1 / grid.scale)):
            return None
        if _is_unchanged(total, grid):
            return build.view(total.terms[0].q, shape_of(x))
        low, high = (np.rint(limit) + grid.zero for limit in (total.low, total.high))
        return requantized(build, total.written(build), grid.zero, grid.element, self.fixed_point, (low, high))


def _is_unchanged(total: Sum, grid: Grid) -> bool:
    first, *others = total.terms
    is_same = first.element is grid.element and np.allclose(first.scale, 1, 1e-6) and (first.zero == grid.zero).all()
    return bool(is_same and not (others or total.is_limited or total.offset.any()))


def _in_integers(op: LayerOp, build: Builder) -> Scaled | None:
    if roles.is_product(op):
        return _product(op, build)
    if (role := roles.role_of(op)) is Role.LINEAR:
        return _with_product(op, build)
    if not role or len(operands := [x for x in map(sums.narrow, op.operands) if x]) < len(op.operands):
        return None
    if role is Role.GATE:
        return _gated(build, *operands)
    if isinstance(op.layer, layers.Concatenate):
        return _joined(build, op.layer, operands)
    if role is Role.LIMIT or not (operands[0].is_uniform or roles.keeps_channels(op)):
        return None
    (q, zero, scale), layer = operands[0], op.layer
    if known_values(q) is not None:
        return None
    if role is Role.MEAN and (wider := _WIDER.get(type_of(q).element)):  # a mean has more bits than its terms
        q, zero, scale = build.map("mul", build.add(layers.Convert(wider), q), 256), zero * 256, scale / 256
    if isinstance(layer, layers.Extend) and layer.border == "constant":
        if zero.size > 1 or not type_of(q).element.limits[0] <= zero <= type_of(q).element.limits[1]:
            return None
        layer = dataclasses.replace(layer, value=int(zero))
    return Scaled(build.add(layer, q), zero, scale)


def _product(op: LayerOp, build: Builder) -> Scaled | None:
    x, found = sums.narrow(op.operands[0]), _quantized_weights(op.operands[1])
    if not x or x.scale.size > 1 or not found:
        return None
    weights, scale = found
    if isinstance(layer := op.layer, layers.Conv):
        product = QuantizedConv(layer.strides, layer.dilations, layer.padding, layer.groups)
    elif weights.ndim == 2:
        product = QuantizedDense()
    else:
        return None
    zero, bias = constant(build, x.zero, Element.i32), build.constant(np.zeros(weights.shape[-1], np.int32))
    return Scaled(build.add(product, x.q, build.constant(weights), zero, bias), np.zeros(()), x.scale * scale)


def _quantized_weights(tensor: SSAValue) -> tuple[Values, Values] | None:
    """Less their zero point, and with the scale of each filter."""
    moves = list[LayerOp]()
    while isinstance(op := tensor.owner, LayerOp) and isinstance(op.layer, layers.Transpose | layers.View):
        moves.insert(0, op)
        (tensor,) = op.operands
    if not (found := sums.scaled(tensor)) or (q := known_values(found.q)) is None or not q.size:
        return None
    weights, scale = q - found.zero if found.zero.any() else q, np.broadcast_to(found.scale, q.shape)
    for op in moves:
        weights = meaning.computed(op.layer, [weights], op.type._replace(element=Element(weights.dtype.name)), op.label)
        scale = meaning.computed(op.layer, [scale], op.type._replace(element=Element.f64), op.label)
    first = scale[(0,) * (scale.ndim - 1)]
    if (moves or not roles.is_along_channels(found.scale)) and (scale != first).any():
        return None
    lo, hi = weights.min(), weights.max()
    element = next((e for e in (Element.i8, Element.i16) if e.limits[0] <= lo and hi <= e.limits[1]), None)
    return element and (weights.astype(element.dtype, copy=False), first)


def _with_product(op: LayerOp, build: Builder) -> Scaled | None:
    """Scales and shifts of a product's filters go into its scale and its bias."""
    x, *others = roles.variables(op) or [op.result]
    term = None if others or x.type != op.result.type else sums.scaled(x)
    if not term or not isinstance(product := layer_of(term.q), QuantizedConv | QuantizedDense):
        return None
    total = sums.applied(op) if term.q.has_one_use() else None
    *operands, bias = operands_of(term.q)
    if not total or (old := known_values(bias)) is None:
        return None
    (term,) = total.terms
    with np.errstate(all="ignore"):
        shift = np.where(total.offset == 0, 0, np.rint(total.offset / term.scale))
    if not roles.is_along_channels(shift) or not (np.abs(new := old + shift.reshape(-1)) < 2**31).all():
        return None
    inner = Builder(build.block, build.before, roles.layer_op(term.q).label)
    return term._replace(q=inner.add(product, *operands, inner.constant(new, Element.i32)))


def _gated(build: Builder, *factors: Scaled) -> Scaled:
    element = I64 if all(factor.element not in _WIDER for factor in factors) else Element.i32
    wide = [build.add(layers.Convert(element), factor.q) for factor in factors]
    centred = [build.map("sub", x, f.zero) if f.zero.any() else x for x, f in zip(wide, factors, strict=True)]
    return Scaled(build.map("mul", *centred), np.zeros(()), factors[0].scale * factors[1].scale)


def _joined(build: Builder, layer: layers.Concatenate, parts: Sequence[Scaled]) -> Scaled | None:
    first, counts = parts[0], [shape_of(part.q)[-1] for part in parts]
    if any(part.element is not first.element for part in parts):
        return None
    is_last = layer.axis == type_of(first.q).rank - 1
    is_alike = all(np.array_equal(p.zero, first.zero) and np.array_equal(p.scale, first.scale) for p in parts)
    if is_alike and (first.is_uniform or not is_last):
        zero, scale = first.zero, first.scale
    elif is_last and len(fixed := [count for count in counts if isinstance(count, int)]) == len(counts):
        zero = np.concatenate([np.broadcast_to(part.zero, n) for part, n in zip(parts, fixed, strict=True)])
        scale = np.concatenate([np.broadcast_to(part.scale, n) for part, n in zip(parts, fixed, strict=True)])
    else:
        return None
    return Scaled(build.add(layer, *(part.q for part in parts)), zero, scale)
