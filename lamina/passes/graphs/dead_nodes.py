"""Removes the nodes whose work nothing uses."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from lamina.dialects.hpvm import NodeOp
from lamina.passes import ops, surgery
from lamina.passes.graphs.buffers import erase_allocation, port_uses

_SEEN_FROM_OUTSIDE = ("cf.assert", "image.assert", "func.call")
_DIALECTS = ("hpvm", "image", "arith", "math", "affine", "scf", "memref", "vector", "ub")


class HpvmRemoveDeadNodesPass(ModulePass):
    """Removes each node whose results nothing uses, and which writes only allocations that no later node reads.

    One with an assertion, a call or a global that it might write stays. Unused ports and allocations go too.
    """

    name = "hpvm-remove-dead-nodes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        nodes = [each for each in op.walk(region_first=True) if isinstance(each, NodeOp)]
        while True:
            for node in nodes:
                _remove_unused_ports(node)
            count = len(nodes)
            for node in reversed(nodes):
                if op.is_ancestor(node) and _is_dead(node):
                    inputs = dict.fromkeys(node.inputs)
                    surgery.erase(node)
                    _free(*inputs)
            if len(nodes := [node for node in nodes if op.is_ancestor(node)]) == count:
                return


def _free(*values: SSAValue) -> None:
    for value in values:
        if port_uses(value) == []:
            erase_allocation(value)


def _remove_unused_ports(node: NodeOp) -> None:
    for port in reversed(node.body.block.args):
        if not port.first_use and not node.pipeline:  # a call's schedule may name its ports
            value = node.inputs[port.index]
            node.remove_port(port.index)
            _free(value)


def _is_dead(node: NodeOp) -> bool:
    if any(result.first_use for result in node.results):
        return False
    for op in node.walk():
        if op.name in (*_SEEN_FROM_OUTSIDE, "memref.get_global") or op.dialect_name() not in _DIALECTS:
            return False
    return not any(
        port.writes and _is_read_later(value, node) for port, value in zip(node.ports, node.inputs, strict=True)
    )


def _is_read_later(buffer: SSAValue, writer: NodeOp) -> bool:
    """In a loop, an earlier node is a later one too."""
    if (uses := port_uses(buffer)) is None:
        return True
    block = ops.owner(buffer).parent
    assert block
    place = block.find_ancestor_op_in_block(writer)
    readers = (node for node, position in uses if node is not writer and node.ports[position].reads)
    holders = map(block.find_ancestor_op_in_block, readers)
    return not all(place and holder and holder.is_before_in_block(place) for holder in holders)
