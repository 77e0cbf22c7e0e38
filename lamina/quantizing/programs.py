"""The program that quantizing or tuning gives."""

import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from lamina import api, text
from lamina.dialects import blobs, facts
from lamina.dialects.tensor.layers import Convolution, Matmul
from lamina.dialects.tensor.quantized import Dequantize, Quantize
from lamina.passes.tensor.rewriting import layers_in, networks
from lamina.quantizing.modules import Machine
from lamina.runtime.program import Program
from lamina.text.weights import VERSION

if TYPE_CHECKING:
    from lamina.quantizing.search import Outcome


class Compiled(Program):
    """A program that exists only as IR."""

    def __init__(self, module: ModuleOp, machine: Machine) -> None:
        kernel, self.module = machine.kernel(module), module
        super().__init__(kernel, lambda _: kernel, partial(save, module))


class Approximate(Compiled):
    """A network that stands in for a float one, or a pipeline that runs such a network.

    `float_layers` names the layers that compute in floats between its first `quantize` and its last, and any products
    that do so elsewhere. `weight_bytes` is the size of its weights. `search` says how the tuner found it, if it did.
    """

    search: "Outcome | None" = None

    def __init__(self, module: ModuleOp, machine: Machine) -> None:
        super().__init__(module, machine)
        self.float_layers = [*dict.fromkeys(name for each in networks(module) for name in _float_layers(each))]
        self.weight_bytes = weight_bytes(module)


def save(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    def printed(weights: text.WeightsOutput) -> str:
        facts.put(copy := module.clone(), facts.FORMAT, VERSION)
        weights.take(copy, "", ())
        return text.print_module(copy)

    api.write_saved(path, printed)


def weight_bytes(module: ModuleOp) -> int:
    return sum(values.nbytes for values in blobs.all_in(module).values())


def _float_layers(network: FuncOp) -> Iterable[str]:
    ops, after, before = layers_in(network), set[SSAValue](), set[SSAValue]()
    for op in ops:
        if isinstance(op.layer, Quantize) or after.intersection(op.operands):
            after.add(op.result)
    for op in reversed(ops):
        if isinstance(op.layer, Quantize) or op.result in before:
            before.update(op.operands)
    for op in (op for op in ops if op.type.element.is_float and not isinstance(op.layer, Dequantize)):
        if isinstance(op.layer, Convolution | Matmul) or (op.result in after and op.result in before):
            yield op.label
