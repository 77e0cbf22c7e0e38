"""Computes at compile time what depends on no input."""

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from lamina.dialects.tensor import meaning, options
from lamina.dialects.tensor.building import Builder, known_values
from lamina.dialects.tensor.layers import Pipeline
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.quantized import Dequantize
from lamina.passes.tensor.rewriting import LayerPass

_MOST_GROWTH = 1 << 20  # elements: a larger broadcast is cheaper to compute than to load


@dataclass(frozen=True)
class FoldConstantsPass(LayerPass):
    """Replaces each layer whose operands are all constants by its result."""

    name = "tensor-fold-constants"
    dequantize: bool = False
    """Also folds 8-bit matrices and kernels, which `tensor-to-integers` needs as they are."""

    def rewritten(self, op: LayerOp, build: Builder, is_strict: bool) -> SSAValue | None:
        operands = [values for values in map(known_values, op.operands) if values is not None]
        if not operands or len(operands) < len(op.operands) or isinstance(op.layer, Pipeline):
            return None
        if isinstance(op.layer, Dequantize) and operands[0].itemsize == 1 and op.type.rank > 1 and not self.dequantize:
            return None
        if options.sizes_of(op.layer) or math.prod(op.type.fixed_shape) > sum(v.size for v in operands) + _MOST_GROWTH:
            return None
        return build.constant(meaning.computed(op.layer, operands, op.type, op.label))
