"""Decides when a plain function's buffers are freed, so that no `memref.dealloc` of the user's can free one in use.

A buffer has one owner at a time: its allocation, and then each carried value or result that it is handed over to.
"""

from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.buffers import ALLOCATIONS
from lamina.passes import ops
from lamina.passes.ops import is_buffer
from lamina.passes.plain import flow
from lamina.passes.plain.code import Code, replace

_Operand = tuple[Operation, int]


def place_deallocations(module: ModuleOp, functions: flow.Functions) -> None:
    """A buffer is freed after its last use, or when its function returns if it can leave its last owner's block."""
    for op in [op for op in module.walk() if op.name == "memref.dealloc"]:
        replace(op)
    uses = _Uses(functions)
    heirs = {value: sources for op in module.walk() for value, sources in _heirs(op).items()}
    heirs = {value: sources for value, sources in heirs.items() if all(map(uses.is_handover, sources))}
    allocations = dict.fromkeys(op.results[0] for op in module.walk() if op.name in ALLOCATIONS)

    def are_owners(sources: list[_Operand]) -> bool:
        return all((value := op.operands[k]) in heirs or value in allocations for op, k in sources)

    while strays := [value for value, sources in heirs.items() if not are_owners(sources)]:
        for value in strays:
            del heirs[value]
    handed_over = {op.operands[k] for sources in heirs.values() for op, k in sources}
    ends = {owner: uses.end_of(owner) for owner in (*allocations, *heirs) if owner not in handed_over}
    for owner, end in ends.items():
        if end:
            Code(end).add(ops.create("memref.dealloc", [owner]))


def _heirs(op: Operation) -> dict[SSAValue, list[_Operand]]:
    """The memrefs that a loop or a conditional defines, with the operands that they come from."""
    found: dict[SSAValue, list[_Operand]] = {}
    for result in filter(is_buffer, op.results if op.name in ("scf.for", "scf.if") else ()):
        position = op.results.index(result)
        found[result] = [(end, position) for region in op.regions if (end := region.block.last_op)]
        if op.name == "scf.for":
            found[result].append((op, position - len(op.results)))
            found[op.regions[0].block.args[position + 1]] = found[result]
    return found


class _Uses:
    def __init__(self, functions: flow.Functions) -> None:
        self._functions = functions
        self._order = cache(self._positions)

    @staticmethod
    def _positions(block: Block) -> dict[Operation, int]:
        return {op: position for position, op in enumerate(block.ops)}

    def is_handover(self, operand: _Operand) -> bool:
        """Whether the op is in the block of its operand, and nothing else has any use for the buffer from then on."""
        op, value = operand[0], operand[0].operands[operand[1]]
        block = value.owner if isinstance(value.owner, Block) else value.owner.parent
        if not block or op.parent is not block or op.operands[:].count(value) > 1:
            return False
        holders = self._holders(block, flow.aliases(value, self._functions, short_of=op))
        others = [holder for holder in holders if holder is not op]
        order = self._order(block)
        return len(others) == len(holders) - 1 and all(holder and order[holder] < order[op] for holder in others)

    def end_of(self, owner: SSAValue) -> Operation | None:
        """The first op of its block that has no use for the buffer, unless that can leave the block."""
        definition = owner.owner if isinstance(owner.owner, Operation) else None
        block = definition.parent if definition else owner.owner
        assert isinstance(block, Block)
        if None in (holders := self._holders(block, flow.aliases(owner, self._functions))):
            return None
        last = max(filter(None, (definition, *holders)), key=self._order(block).__getitem__, default=None)
        return last.next_op if last else block.first_op

    def _holders(self, block: Block, aliases: list[SSAValue]) -> list[Operation | None]:
        """For each use in the block's function, the op of the block that holds it."""
        assert block.first_op
        function = next(holder for holder, _ in nests.ancestors(block.first_op) if holder.name == "func.func")
        users = (use.operation for alias in aliases for use in alias.uses)
        return [block.find_ancestor_op_in_block(user) for user in users if function.is_ancestor(user)]
