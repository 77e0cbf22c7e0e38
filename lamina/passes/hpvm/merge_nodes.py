"""Merges the nodes that share a device, which is all of them."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.dialects.hpvm import NodeOp, RepeatOp
from lamina.dialects.image import StageOp


class MergeNodesPass(ModulePass):
    """Dissolves every node, leaving `image` ops, constants and `hpvm.repeat`s directly in the function.

    A stage `bx` of a call named `smooth` becomes `smooth.bx`.
    """

    name = "hpvm-merge-nodes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Outermost nodes go first, so that no op moves twice.
        pending: list[tuple[Operation, str]] = [(function, "") for function in op.ops]
        while pending:
            member, prefix = pending.pop()
            if isinstance(member, StageOp) and prefix:
                member.label = StringAttr(prefix + member.label.data)
            if isinstance(member, NodeOp) and member.pipeline:
                prefix += f"{member.label.data}."
            if isinstance(member, FuncOp | RepeatOp | NodeOp):
                pending += [(child, prefix) for block in member.body.blocks for child in block.ops]
            if isinstance(member, NodeOp):
                _dissolve(member)


def _dissolve(node: NodeOp) -> None:
    output = node.output
    Rewriter.inline_block(node.body.block, InsertPoint.before(node), node.inputs)
    Rewriter.replace_op(node, [], output.values)
    Rewriter.erase_op(output)
