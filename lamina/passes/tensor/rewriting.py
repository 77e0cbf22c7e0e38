"""What the passes that rewrite a network's layers have in common."""

from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import OpResult, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.tensor.building import Builder, is_network
from lamina.dialects.tensor.ops import LayerOp


def networks(module: ModuleOp) -> list[FuncOp]:
    return [op for op in module.ops if isinstance(op, FuncOp) and is_network(op)]


def layers_in(network: FuncOp) -> list[LayerOp]:
    return [op for op in network.body.ops if isinstance(op, LayerOp)]


def operands_of(tensor: SSAValue) -> tuple[SSAValue, ...]:
    return tuple(tensor.op.operands) if isinstance(tensor, OpResult) else ()


def users_of(tensor: SSAValue) -> Iterator[LayerOp | None]:
    """None stands for the network's caller."""
    return (use.operation if isinstance(use.operation, LayerOp) else None for use in tensor.uses)


class LayerPass(ModulePass):
    """A pass that meets each layer once, after its operands, and may put others in its place."""

    def rewritten(self, op: LayerOp, build: Builder, is_strict: bool) -> SSAValue | None:
        raise NotImplementedError

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        is_strict = facts.get(op, facts.STRICT_FP, False)
        for network in networks(op):
            for layer in layers_in(network):
                if not layer.result.first_use:
                    continue
                build = Builder(network.body.block, layer, layer.label)
                if (new := self.rewritten(layer, build, is_strict)) is not None:
                    # Equal extents may be spelled otherwise.
                    layer.result.replace_all_uses_with(build.view(new, layer.type.shape))
                    _erase_unused(layer)
            erase_unused(network)


def erase_unused(network: FuncOp) -> None:
    for layer in reversed(layers_in(network)):
        _erase_unused(layer)


def _erase_unused(first: LayerOp) -> None:
    pending = [first]
    while pending:
        if (op := pending.pop()).parent and not op.result.first_use:
            pending += [operand.owner for operand in op.operands if isinstance(operand.owner, LayerOp)]
            op.parent.erase_op(op)
            op.release()
