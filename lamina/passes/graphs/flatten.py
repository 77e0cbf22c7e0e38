"""Removes the levels of a hierarchy that only group nodes."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.dialects.hpvm import NodeOp, nodes_in
from lamina.passes import surgery
from lamina.passes.affine.lower import lower_inside
from lamina.passes.graphs.naming import name_newcomers


class HpvmFlattenPass(ModulePass):
    """Replaces each parent that is not replicated by its children, so that `inner` in `outer` becomes `outer.inner`.

    A child without a device takes its parent's. A parent stays if it runs a child in a loop or a branch, or stands for
    a pipeline's call.
    """

    name = "hpvm-flatten"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        flatten(op)


def flatten(root: Operation) -> None:
    for node in [op for op in root.walk(region_first=True) if isinstance(op, NodeOp)]:
        children = list(nodes_in(node))
        if children and not (node.grid or node.pipeline) and all(child.parent is node.body.block for child in children):
            _dissolve(node, children)


def _dissolve(node: NodeOp, children: list[NodeOp]) -> None:
    name_newcomers(children, node, f"{node.label.data}.")
    for child in children:
        child.device = child.device or node.device
    if not isinstance(parent := node.parent_op(), NodeOp) and parent and parent.name != "func.func":
        lower_inside(node)  # in a loop, its values are no longer symbols
    results = surgery.inline(node.body.block, node.inputs, node)
    surgery.replace(node, results)
