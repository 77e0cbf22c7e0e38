"""Says where arrays move from one memory to another."""

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.dialects.hpvm import CopyOp, NodeOp, RepeatOp, nodes_in
from lamina.dialects.image import ArrayType
from lamina.errors import Error
from lamina.passes.hpvm.mapping import names
from lamina.passes.hpvm.mapping.flows import source_of
from lamina.passes.surgery import end_of
from lamina.runtime.graphs.mappings import HOST, memory_of


class PlaceCopiesPass(ModulePass):
    """Puts an `hpvm.copy` before a part for each array that its device does not have, and at the end for the results.

    An array stays in every memory that it has reached until a part writes it. What a `repeat` only reads is copied
    before its first round, and what it carries lives where it is computed. All CPU targets share the host's memory.
    """

    name = "hpvm-place-copies"
    LEVELS = ("hpvm", "affine")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (entry := names.entry_of(op)) or not all(node.device for node in nodes_in(entry)):
            raise Error(f"`{self.name}` needs a device for every part: run `hpvm-merge-neighbours` first")
        for copy in [each for each in entry.walk() if isinstance(each, CopyOp)]:
            Rewriter.erase_op(copy)
        block, placer = entry.body.block, _Placer()
        placer.visit(block)
        end = end_of(block)
        for value in (*end.operands, *block.args):
            placer.bring(value, HOST, end)


def is_buffer(value: SSAValue) -> bool:
    """A scalar goes with each call instead."""
    return isinstance(value.type, MemRefType) or (isinstance(value.type, ArrayType) and value.type.rank > 0)


def written_by(node: NodeOp) -> list[SSAValue]:
    return [value for value, port in zip(node.inputs, node.ports, strict=True) if port.writes]


def _memory(op: object) -> str:
    return memory_of(op.device.data) if isinstance(op, NodeOp) and op.device else HOST


class _Placer:
    def __init__(self) -> None:
        self.memories: dict[SSAValue, set[str]] = {}

    def visit(self, block: Block) -> None:
        for op in [*block.ops]:
            if isinstance(op, NodeOp):
                for value in op.inputs:
                    self.bring(value, _memory(op), op)
                self.memories.update((value, {_memory(op)}) for value in (*op.results, *written_by(op)))
            elif isinstance(op, RepeatOp):
                self.visit_loop(op)

    def visit_loop(self, loop: RepeatOp) -> None:
        end = end_of(loop.body.block)
        homes = [_memory(source_of(value).owner) for value in end.operands[1:]]
        for home, first, current, final in zip(homes, loop.initial, loop.body.block.args[1:], loop.final, strict=True):
            self.bring(first, home, loop)
            self.memories[current], self.memories[final] = {home}, {home}
        self.visit(loop.body.block)
        for home, value in zip(homes, end.operands[1:], strict=True):
            self.bring(value, home, end)

    def bring(self, value: SSAValue, memory: str, user: Operation) -> None:
        if is_buffer(value := source_of(value)) and memory not in self.memories.setdefault(value, {HOST}):
            while isinstance(loop := user.parent_op(), RepeatOp) and not loop.is_ancestor(value.owner):
                user = loop
            Rewriter.insert_op(CopyOp(value, memory), InsertPoint.before(user))
            self.memories[value].add(memory)
