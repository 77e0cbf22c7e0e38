"""Has one allocation of an explicit graph serve for several."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine.forms import Form, Reader
from lamina.analysis.affine.nests import ancestors
from lamina.dialects.hpvm import IdOp, NodeOp, Port
from lamina.dialects.upstream import affine
from lamina.passes import ops, surgery
from lamina.passes.graphs.buffers import erase_allocation, port_uses


class HpvmReuseBuffersPass(ModulePass):
    """Gives a node a buffer that the graph is done with, in the place of a new one of the same type and sizes.

    That may be the node's own input, if each instance reads only its own element of that before it writes its own
    element of the output. The two ports then become one `inout`.
    """

    name = "hpvm-reuse-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in dict.fromkeys(each.parent for each in op.walk() if isinstance(each, NodeOp)):
            assert block
            _reuse_in(block)


class _Life(NamedTuple):
    """The places in a block of the first and the last op that use a buffer."""

    first: int
    last: int
    buffer: SSAValue


def _reuse_in(block: Block) -> None:
    members, lives = list(block.ops), list[_Life]()
    places = {op: place for place, op in enumerate(members)}
    for buffer in (result for op in members for result in op.results):
        holders = [block.find_ancestor_op_in_block(node) for node, _ in port_uses(buffer) or ()]
        if used := [places[holder] for holder in holders if holder]:
            lives += [_Life(min(used), max(used), buffer)] if len(used) == len(holders) else []
    kept: list[_Life] = []
    for life in sorted(lives, key=lambda each: each.first):
        user = members[life.first]
        alike = (each for each in kept if _is_alike(each.buffer, life.buffer))
        spare = next(
            (
                each
                for each in alike
                if each.last < life.first or (each.last == life.first and _merged(user, each.buffer, life.buffer))
            ),
            None,
        )
        if spare:
            kept.remove(spare)
            for use in [use for use in spare.buffer.uses if use.operation.name == "memref.dealloc"]:
                surgery.erase(use.operation)
            life.buffer.replace_all_uses_with(spare.buffer)
            erase_allocation(life.buffer)
        kept.append(life._replace(buffer=spare.buffer) if spare else life)


def _is_alike(a: SSAValue, b: SSAValue) -> bool:
    return a.type == b.type and [*ops.owner(a).operands] == [*ops.owner(b).operands]


def _merged(node: Operation, source: SSAValue, target: SSAValue) -> bool:
    """Has the node work in place, if it can."""
    if not isinstance(node, NodeOp) or not node.grid or not node.is_leaf:
        return False
    positions = [k for buffer in (source, target) for k, value in enumerate(node.inputs) if value is buffer]
    if [node.ports[k].access for k in positions] != ["in", "out"]:
        return False
    body, (read, written) = node.body.block, (node.body.block.args[k] for k in positions)
    loads, stores = ([use.operation for use in port.uses] for port in (read, written))
    elements = {_element(op, node) for op in (*loads, *stores)}
    if len(elements) != 1 or None in elements or not _come_before(loads, stores, body):
        return False
    written.replace_all_uses_with(read)
    ports = node.ports
    ports[positions[0]] = Port("inout", is_stream=ports[positions[0]].is_stream)
    node.mark(ports)
    node.remove_port(positions[1])
    return True


def _element(access: Operation, node: NodeOp) -> tuple[int, ...] | None:
    """The axis of the grid that gives each subscript, if no two instances have the same element."""
    if access.name not in ("memref.load", "memref.store", "affine.load", "affine.store"):
        return None
    indices = access.operands[1 if access.results else 2 :]
    if isinstance(access, affine.AccessOp):
        forms = Reader().results(access.map, indices)
        indices = [value for form in forms for value in form.values if form == Form.leaf(value)]
        if len(indices) != len(forms):
            return None
    axes = [
        query.positions[query.results.index(index)]
        for index in indices
        if isinstance(query := index.owner, IdOp) and query.node is node
    ]
    return tuple(axes) if len(axes) == len(indices) and len({*axes}) == len(node.grid) else None


def _come_before(earlier: Sequence[Operation], later: Sequence[Operation], body: Block) -> bool:
    """In every run of the body. Branches are looked into, and loops are not."""
    order = {op: place for place, op in enumerate(body.walk())}

    def span(access: Operation) -> list[int]:
        loops = [op for op, _ in ancestors(access) if op in order and not op.name.endswith(".if")]
        return [order[op] for op in (loops[-1] if loops else access).walk()]

    return max((span(op)[-1] for op in earlier), default=-1) < min((span(op)[0] for op in later), default=len(order))
