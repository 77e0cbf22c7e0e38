"""Merges the nodes of a program that runs on one device, or of a part of one."""

from collections.abc import Mapping

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.dialects import facts
from lamina.dialects.directives import Directive, directives_of, set_directives
from lamina.dialects.hpvm import CopyOp, NodeOp, RepeatOp
from lamina.dialects.image import ShapedOp, StageOp
from lamina.passes.hpvm import schedules


class MergeNodesPass(ModulePass):
    """Dissolves every node, leaving `image` ops, constants and `hpvm.repeat`s directly in the function.

    A stage `bx` of a call named `smooth` becomes `smooth.bx`, and the callee's schedule joins the module's. A target
    with an OpenCL device keeps the schedules `for gpu`, and any other those `for cpu`.
    """

    name = "hpvm-merge-nodes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        has_device = facts.TARGET in op.attributes and facts.target(op).device
        attribute = facts.GPU_SCHEDULE if has_device and facts.WRITTEN_SCHEDULE not in op.attributes else facts.SCHEDULE
        own = directives_of(op, attribute)
        op.attributes.pop(facts.GPU_SCHEDULE, None)
        for function in (function for function in op.ops if isinstance(function, FuncOp)):
            directives = dissolve(function, {attribute: own})[attribute]
            if function.sym_name.data == facts.get(op, facts.SIGNATURE, {}).get("name"):
                set_directives(op, directives)
                set_directives(op, directives, facts.WRITTEN_SCHEDULE)


def dissolve(function: FuncOp, own: Mapping[str, list[Directive]]) -> dict[str, list[Directive]]:
    """Gives the function's `own` schedules, each joined with its calls' of the same attribute.

    Outermost nodes go first, so that no op moves twice.
    """
    calls = {attribute: [("", directives)] for attribute, directives in own.items()}
    pending: list[tuple[Operation, str]] = [(function, "")]
    while pending:
        member, prefix = pending.pop()
        if isinstance(member, StageOp | ShapedOp) and prefix:
            member.label = StringAttr(prefix + member.label.data)
        if isinstance(member, NodeOp) and member.pipeline:
            prefix += f"{member.label.data}."
            for attribute, found in calls.items():
                found.append((prefix, schedules.of_call(member, prefix, attribute)))
        if isinstance(member, FuncOp | RepeatOp | NodeOp):
            pending += [(child, prefix) for block in member.body.blocks for child in block.ops]
        if isinstance(member, NodeOp):
            _dissolve(member)
        elif isinstance(member, CopyOp):
            Rewriter.erase_op(member)
    return {attribute: schedules.joined(function, found) for attribute, found in calls.items()}


def _dissolve(node: NodeOp) -> None:
    output = node.output
    Rewriter.inline_block(node.body.block, InsertPoint.before(node), node.inputs)
    Rewriter.replace_op(node, [], output.values)
    Rewriter.erase_op(output)
