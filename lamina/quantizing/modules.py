"""Compiles networks that exist only as IR, and copies of them that show their inner tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from lamina import api, compiler, text
from lamina.dialects import facts
from lamina.dialects.tensor.building import Network, entry_network
from lamina.dialects.tensor.types import type_of
from lamina.errors import Error, diagnostic
from lamina.extensions import present
from lamina.frontends.composites import Names
from lamina.passes.tensor.rewriting import erase_unused, layers_in
from lamina.runtime import cache
from lamina.runtime.artifact import Artifact, Binary, Request
from lamina.runtime.kernel import Kernel
from lamina.scalars import Values


class Machine(NamedTuple):
    target: str
    threads: int

    def kernel(self, module: ModuleOp) -> Kernel:
        """The module is left as it is."""
        with api.compiling():
            if self.target == "reference" or compiler.is_interpreted(self.target):
                request = Request("", "the network", True, None, self.target, False, {}, {})
                return compiler.interpreted(module.clone(), request)
            key = cache.key_for(text.print_module(module), self.target, present.fingerprint())
            if stored := cache.read(key):
                binary = cast(Binary, Artifact.from_parts(stored).content)
            else:
                binary = compiler.binary(module.clone(), self.target)
                cache.write(key, Artifact({}, binary).to_parts())
            return api.native_kernel(binary, self.threads)


def run(kernel: Kernel, batch: Sequence[Values]) -> list[Values]:
    results: Any = kernel.call(batch, {}, None)
    return [*map(np.asarray, cast(tuple[Any, ...], results if isinstance(results, tuple) else (results,)))]


def network_of(module: ModuleOp) -> FuncOp:
    if network := entry_network(module):
        return network
    cause = f"`{facts.signature(module).name}` is not a network at the `tensor` level"
    raise Error(diagnostic(cause, help="give an ONNX or Keras model, a saved network, or a `network` as the entry"))


def block_of(tensor: SSAValue) -> Block:
    block = owner if isinstance(owner := tensor.owner, Block) else owner.parent
    assert block
    return block


def probed(module: ModuleOp, shown: Sequence[SSAValue], disturbed: Sequence[SSAValue] = ()) -> ModuleOp:
    """A copy whose outputs are the tensors in `shown`. It has another input for each in `disturbed`, to add to it."""
    old, signature = network_of(module), facts.signature(module)
    network, names = Network(signature.name), Names(*(p.name for p in signature.parameters), *signature.sizes)
    copies = dict[SSAValue, SSAValue]()
    for parameter, argument in zip(signature.parameters, old.args, strict=True):
        copies[argument] = network.input(parameter.name, *type_of(argument))
    errors = {tensor: network.input(names.fresh("error"), *type_of(tensor)) for tensor in disturbed}
    for op in layers_in(old):
        network.label = op.label
        copy = network.add(op.layer, *(copies[operand] for operand in op.operands))
        copies[op.result] = network.map("add", copy, errors[op.result]) if op.result in errors else copy
    function, signature = network.finished({names.fresh("shown"): copies[tensor] for tensor in shown})
    erase_unused(function)
    result = ModuleOp([function if op is old else op.clone() for op in module.ops], dict(module.attributes))
    facts.put(result, facts.SIGNATURE, signature.to_data())
    return result
