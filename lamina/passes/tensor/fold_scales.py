"""Folds batch normalization, and any other constant scale, into the weights before it."""

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.layers import BatchNorm, Conv, Map, Matmul
from lamina.dialects.tensor.ops import LayerOp, layer_of
from lamina.dialects.tensor.types import type_of
from lamina.passes.tensor.rewriting import LayerPass, operands_of
from lamina.scalars import FLOATS, Values


class FoldScalesPass(LayerPass):
    """Turns batch normalization into a scale and a shift, moves scales into convolutions' and matrix products' weights,
    and joins the shifts after them into one bias. It does nothing under `strict_fp`, or to `f16`, which is too coarse.
    """

    name = "tensor-fold-scales"

    def rewritten(self, op: LayerOp, build: Builder, is_strict: bool) -> SSAValue | None:
        if is_strict or op.type.element not in FLOATS or op.requirements:  # its checks would be lost with it
            return None
        match op.layer, *map(_finite, op.operands):
            case BatchNorm(axis, epsilon), _, *statistics if all(each is not None for each in statistics):
                shape = (-1, *[1] * (op.type.rank - 1 - axis))
                gamma, beta, mean, variance = (each.reshape(shape) for each in statistics if each is not None)
                with np.errstate(all="ignore"):
                    scale = gamma / np.sqrt(variance + epsilon)
                if np.isfinite(scale).all():
                    return _shifted(build, _scaled(build, op.operands[0], scale), beta - mean * scale)
            case Map("mul" | "add" as function), first, second if (first is None) != (second is None):
                x, values = (op.operands[0], second) if first is None else (op.operands[1], first)
                if _is_linear(x) and values is not None and x.type == op.result.type:
                    return (_scaled if function == "mul" else _shifted)(build, x, values)
            case _:
                pass
        return None


def _finite(tensor: SSAValue) -> Values | None:
    values = known_values(tensor)
    is_usable = values is not None and values.size == max(values.shape, default=1) and np.isfinite(values).all()
    return values.astype(np.float64) if values is not None and is_usable else None


def _biased(tensor: SSAValue) -> tuple[SSAValue, Values] | None:
    if layer_of(tensor) == Map("add") and (bias := _finite(operands_of(tensor)[1])) is not None:
        return (operands_of(tensor)[0], bias) if operands_of(tensor)[0].type == tensor.type else None
    return None


def _has_weights(tensor: SSAValue) -> bool:
    layer = layer_of(tensor)
    return isinstance(layer, Conv | Matmul) and not layer.bf16 and known_values(operands_of(tensor)[1]) is not None


def _is_linear(tensor: SSAValue) -> bool:
    """Whether it is a product with weights, perhaps with a bias, that only the layer at hand reads."""
    parts = [tensor, *(_biased(tensor) or ())[:1]]
    return all(part.has_one_use() for part in parts) and _has_weights(parts[-1])


def _scaled(build: Builder, x: SSAValue, scale: Values) -> SSAValue:
    if not _is_linear(x) or scale.size != (scale.shape or (1,))[-1]:
        return build.map("mul", x, scale)
    product, bias = _biased(x) or (x, None)
    (source, weights), owner = operands_of(product), product.owner
    values = known_values(weights)
    assert isinstance(owner, LayerOp) and values is not None
    inner = Builder(build.block, build.before, owner.label)
    factors = scale.reshape(-1).astype(np.result_type(values, np.float32))
    product = inner.add(owner.layer, source, inner.constant(values * factors, type_of(weights).element))
    return product if bias is None else build.map("add", product, bias * scale)


def _shifted(build: Builder, x: SSAValue, shift: Values) -> SSAValue:
    is_unshared = not x.first_use or x.has_one_use()
    source, bias = (is_unshared and _biased(x)) or (x, 0.0)
    return build.map("add", source, shift + bias)
