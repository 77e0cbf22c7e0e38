"""The two layers that `lamina.fake_quantize` puts in a model, as `quantize` and `dequantize`."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from lamina.dialects.tensor import layers
from lamina.dialects.tensor.building import Builder as LayerBuilder
from lamina.dialects.tensor.building import known_values
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.quantized import Dequantize, Quantize
from lamina.frontends.keras.building import Builder, Layer
from lamina.scalars import F32, Element

MOST_WEIGHT = 127
LEAST_SPAN = 1e-12


class FakeQuantize(Layer):
    bits: Literal[8, 16] = 8

    def variables(self) -> list[str]:
        return ["low", "high"]

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        low, high = (net.values(self, name, ()).astype(np.float32) for name in self.variables())
        if not np.isfinite([low, high]).all():
            net.refuse("has a range that is not finite")
        element, low = Element.u8 if self.bits == 8 else Element.i16, np.minimum(low, 0)
        scale = np.maximum(np.maximum(high, 0) - low, LEAST_SPAN) / (2**self.bits - 1)
        zero = net.constant(np.rint(-low / scale) + element.limits[0], element)
        q = net.add(Quantize(element), net.convert(x, F32), net.constant(1 / scale, F32), zero)
        return net.convert(net.add(Dequantize(), q, zero, net.constant(scale, F32)), self.element)


class FakeQuantizeWeights(Layer):
    layer: Layer

    def parts(self) -> Mapping[str, Sequence[Layer]]:
        return {"layer": [self.layer]}

    def apply(self, net: Builder, x: SSAValue) -> SSAValue:
        last = net.block.last_op
        result = net.call(self.layer, [x], {})
        op = net.block.last_op
        while op and op is not last:
            if isinstance(op, LayerOp) and isinstance(op.layer, layers.Conv | layers.Matmul):
                _round_weights(LayerBuilder(net.block, op, op.label), op)
            op = op.prev_op
        return result


def _round_weights(build: LayerBuilder, product: LayerOp) -> None:
    old = product.operands[1]
    if (weights := known_values(old)) is None or product.type.element is not F32 or not np.isfinite(weights).all():
        return
    scale = np.maximum(np.abs(weights).reshape(-1, weights.shape[-1]).max(0), LEAST_SPAN) / MOST_WEIGHT
    integers, zero = build.constant(np.rint(weights / scale), Element.i8), build.constant(0, Element.i8)
    product.operands[1] = build.add(Dequantize(), integers, zero, build.constant(scale, F32))
    if isinstance(old.owner, LayerOp) and not old.first_use:
        build.block.erase_op(old.owner)
