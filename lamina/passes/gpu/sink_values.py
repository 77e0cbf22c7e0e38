"""Moves a kernel's arithmetic to where it is first needed."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from lamina.dialects.regions import blocks_of
from lamina.dialects.upstream import gpu_kernels


class GpuSinkValuesPass(ModulePass):
    """Puts each scalar `arith` op of a kernel just before its first use, and inside a branch that alone uses it.

    Nothing goes into a loop. A thread then holds fewer values, and skips those of the branches that it does not take.
    """

    name = "gpu-sink-values"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in gpu_kernels.kernels_of(op):
            _sink(kernel.body.block)


def _sink(block: Block) -> None:
    """From the end, so that each op follows its users."""
    waiting: dict[Operation, list[Operation]] = {}  # for each op that stays, those that go before it, last first
    anchors: dict[Operation, Operation] = {}
    places = {op: place for place, op in enumerate(block.ops)}
    for op in reversed(places):
        if not op.name.startswith("arith.") or not (users := [use.operation for use in op.results[0].uses]):
            continue
        tops = [block.find_ancestor_op_in_block(user) for user in users]
        first = min((anchors.get(top, top) for top in tops if top), key=places.__getitem__)
        if branch := _only_branch(first, users):
            block.detach_op(op)
            assert branch.first_op
            branch.insert_op_before(op, branch.first_op)
        else:
            anchors[op] = first
            waiting.setdefault(first, []).append(op)
    for anchor, moved in waiting.items():
        block.insert_ops_before([block.detach_op(op) for op in reversed(moved)], anchor)
    for inner in (inner for op in block.ops for region in op.regions for inner in region.blocks):
        _sink(inner)


def _only_branch(op: Operation, users: list[Operation]) -> Block | None:
    branches = blocks_of(op) if op.name == "scf.if" else ()
    return next((block for block in branches if all(map(block.is_ancestor, users))), None)
