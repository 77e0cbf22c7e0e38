"""Compiles networks that exist only as IR, and copies of them that show their inner tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from lamina import api, compiler, text
from lamina.backends.llvm import targets
from lamina.dialects import facts
from lamina.dialects.tensor.building import Network, entry_network
from lamina.dialects.tensor.layers import View
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.options import with_sizes
from lamina.dialects.tensor.types import type_of
from lamina.errors import Error, diagnostic
from lamina.extensions import added, present
from lamina.frontends.composites import Names
from lamina.passes.quantization import marks, roles
from lamina.passes.tensor.rewriting import erase_unused, layers_in
from lamina.runtime import cache, extents
from lamina.runtime.artifact import Artifact, Binary, Request
from lamina.runtime.kernel import Kernel
from lamina.runtime.program import AnyKernel
from lamina.scalars import Values


class Machine(NamedTuple):
    target: str
    threads: int

    @property
    def has_bf16(self) -> bool:
        is_compiled = self.target != "reference" and not compiler.is_interpreted(self.target)
        return (
            is_compiled
            and not (found := targets.resolve(added.base_of(self.target))).device
            and found.has("avx512bf16")
        )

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


def run(kernel: AnyKernel, batch: Sequence[Values]) -> list[Values]:
    results: Any = kernel.call(batch, {}, None)
    return [*map(np.asarray, cast(tuple[Any, ...], results if isinstance(results, tuple) else (results,)))]


def sizes_for(module: ModuleOp, batch: Sequence[Values]) -> dict[str, int]:
    signature = facts.signature(module)
    return dict(
        zip(signature.sizes, extents.resolve(signature, batch, [None] * len(signature.outputs)).sizes, strict=True)
    )


def network_of(module: ModuleOp) -> FuncOp:
    if network := entry_network(module):
        return network
    cause = f"`{facts.signature(module).name}` is not a network at the `tensor` level"
    raise Error(
        diagnostic(cause, help="give an ONNX or Keras model, a saved network, a `network`, or a pipeline that runs one")
    )


def outputs_of(module: ModuleOp) -> Sequence[SSAValue]:
    end = network_of(module).get_return_op()
    return end.operands if end else ()


def block_of(tensor: SSAValue) -> Block:
    block = owner if isinstance(owner := tensor.owner, Block) else owner.parent
    assert block
    return block


def excerpt(chain: Sequence[LayerOp], sizes: Mapping[str, int]) -> ModuleOp:
    """A network of some layers that follow one another, with the ranges of their one input, whose extents are fixed."""
    network, source = Network("excerpt"), chain[0].operands[0]
    type = type_of(source).with_sizes(sizes)
    copies = {source: network.add(View(type.shape), network.input("x", *type))}
    constants = [roles.layer_op(x) for op in chain for x in op.operands if roles.is_constant(x)]
    for op in (*constants, *chain):
        copies[op.result] = network.add(with_sizes(op.layer, sizes), *(copies[operand] for operand in op.operands))
    if isinstance(source.owner, LayerOp):
        marks.copy(source.owner, roles.layer_op(copies[source]))
    return network.module({"y": copies[chain[-1].result]})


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
