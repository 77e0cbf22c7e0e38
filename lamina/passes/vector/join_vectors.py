"""Joins the short vectors of neighbouring points, so that their arithmetic fills a register."""

from collections import defaultdict

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.expr import terms_of
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.lifting import Lifter

_MAX_BITS = 256  # a wider join crosses more of a register than its arithmetic saves
_ELEMENTWISE = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.negf", "math.fma", "math.sqrt")
_UNIFORM = ("arith.constant", "vector.broadcast")

_Pair = tuple[SSAValue, SSAValue]


class JoinVectorsPass(ModulePass):
    """store(f(a), i); store(f(b), i + lanes) -> store(f(concatenate(a, b)), i), where `f` is float arithmetic."""

    name = "join-vectors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if facts.get(op, facts.ALIASED):
            return
        bits = min(8 * facts.target(op).vector_bytes, _MAX_BITS)
        joined = False
        for block in dict.fromkeys(store.parent for store in op.walk() if _is_short_store(store, bits)):
            while block and (pairs := _neighbours(block, bits)) and sum(_join(*pair) for pair in pairs):
                joined = True
        if joined:
            ops.erase_unused(op)


def _is_short_store(op: Operation, bits: int) -> bool:
    if op.name != "vector.store" or ops.is_integer(value := op.operands[0]):
        return False
    return 2 * (ops.lanes_of(value) or 0) * ops.bits_of(value) <= bits


def _neighbours(block: Block, bits: int) -> list[tuple[Operation, Operation]]:
    """Pairs of successive stores to an array that the block does not read, the second just after the first."""
    lift, users = Lifter(), defaultdict[SSAValue, list[Operation]](list)
    for op in block.walk():
        for operand in op.operands:
            users[operand].append(op)
    pairs: list[tuple[Operation, Operation]] = []
    for memref in dict.fromkeys(op.operands[1] for op in block.ops if _is_short_store(op, bits)):
        if all(_is_short_store(op, bits) and op.parent is block for op in users[memref]):
            for a, b in zip(users[memref][::2], users[memref][1::2], strict=False):
                gap = terms_of(lift(b.operands[2]) - lift(a.operands[2]))
                if a.operands[0].type == b.operands[0].type and gap == ({}, ops.lanes_of(a.operands[0])):
                    pairs.append((a, b))
    return pairs


def _operand_pairs(pair: _Pair) -> list[_Pair]:
    """Their operands side by side, if both come from the same kind of operation in one block."""
    a, b = (value.owner for value in pair)
    if not isinstance(a, Operation) or not isinstance(b, Operation) or a.name not in _ELEMENTWISE:
        return []
    is_alike = (a.name, a.properties, a.parent) == (b.name, b.properties, b.parent)
    return list(zip(a.operands, b.operands, strict=True)) if is_alike else []


def _join(first: Operation, second: Operation) -> bool:
    """Unless it would take more concatenations than it saves operations."""
    root, order = (first.operands[0], second.operands[0]), dict[_Pair, list[_Pair]]()
    pending = [root]
    while pending:
        operands = _operand_pairs(pending[-1])
        if missing := [pair for pair in operands if pair not in order]:
            pending += missing
        else:
            order[pending.pop()] = operands
    leaves = [pair for pair, operands in order.items() if not operands]
    loaded = sum(not isinstance(a.owner, Operation) or a.owner.name not in _UNIFORM for a, _ in leaves)
    if loaded > len(order) - len(leaves):
        return False
    at, wide = Cursor(second), dict[_Pair, SSAValue]()
    for pair, operands in order.items():
        op = ops.owner(pair[0]) if operands else None
        wide[pair] = at.make(op.name, [wide[o] for o in operands], **op.properties) if op else at.concatenate(pair)
    at.add(ops.create("vector.store", [wide[root], *first.operands[1:]]))
    for store in (first, second):
        store.detach()
        store.erase()
    return True
