"""Removes what cannot affect the program."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator

from lamina.dialects.regions import blocks_of, ops_directly_in
from lamina.dialects.traits import has_trait
from lamina.dialects.upstream import OPS
from lamina.dialects.upstream.cf import edges, set_edges
from lamina.dialects.upstream.defining import SEGMENT_SIZES
from lamina.passes.cleanup.effects import Effect, effect_of
from lamina.passes.ops import reachable_blocks
from lamina.passes.surgery import end_of, erase, replace

_LOOPS = ("scf.for", "affine.for")
_YIELDING = {*_LOOPS, "scf.if", "affine.if", "scf.index_switch"}


class DcePass(ModulePass):
    """Removes the ops, blocks, block arguments and loop-carried values on which no effect depends."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        remove_dead_code(op)


def remove_dead_code(root: Operation, keep_blocks: bool = False) -> bool:
    """Gives whether there was any. With `keep_blocks`, all blocks and their arguments stay."""
    return _Liveness(root, keep_blocks).prune(root)


class _Liveness:
    """Starts from the effects, so that values which only feed each other round a loop are dead."""

    def __init__(self, root: Operation, keep_blocks: bool) -> None:
        self._keep_blocks = keep_blocks
        self._ops: set[Operation] = set()
        self._values: set[SSAValue] = set()
        self._sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)  # needed if the key turns out to be
        self._pending_ops, self._pending_values = [root], list[SSAValue]()
        self._has_pruned = False
        while self._pending_ops:
            if (op := self._pending_ops.pop()) not in self._ops:
                self._keep_op(op)
                self._keep_values()

    def _keep_op(self, op: Operation) -> None:
        self._ops.add(op)
        if op.regions:
            self._keep_holder(op)
        elif op.successor_uses:
            self._keep_branch(op)
        else:
            self._pending_values += op.operands

    def _keep_values(self) -> None:
        pending = self._pending_values
        while pending:
            if (value := pending.pop()) not in self._values:
                self._values.add(value)
                pending += self._sources.pop(value, ())
                if type(value) is OpResult:
                    self._pending_ops.append(value.op)

    def _feed(self, targets: Iterable[SSAValue], sources: Iterable[SSAValue]) -> None:
        for target, source in zip(targets, sources, strict=True):
            (self._pending_values if target in self._values else self._sources[target]).append(source)

    def _keep_holder(self, op: Operation) -> None:
        fixed = len(op.operands) - (len(op.results) if op.name in _LOOPS else 0)
        self._pending_values += op.operands[:fixed]
        self._pending_values += (argument for block in op.successors for argument in block.args)
        if op.name in _LOOPS:
            self._feed(op.results, op.operands[fixed:])
            self._feed(op.regions[0].block.args[1:], op.results)
        for region in op.regions:
            self._remove_unreachable(region)
            for block in region.blocks if op.name in _YIELDING else ():
                self._ops.add(end := end_of(block))
                self._feed(op.results, end.operands)
        self._pending_ops += (
            inner
            for inner in ops_directly_in(op)
            if effect_of(inner) is Effect.ANY or has_trait(type(inner), IsTerminator)
        )

    def _keep_branch(self, op: Operation) -> None:
        if self._keep_blocks or op.name not in OPS:
            self._pending_values += (*op.operands, *(argument for block in op.successors for argument in block.args))
            return
        self._pending_values += op.operands[: SEGMENT_SIZES in op.properties]
        for block, values in edges(op):
            self._feed(block.args, values)

    def _remove_unreachable(self, region: Region) -> None:
        if region.first_block is not region.last_block and not self._keep_blocks:
            reached = set(reachable_blocks(region))
            for block in [block for block in region.blocks if block not in reached]:
                region.detach_block(block).drop_all_references()
                self._has_pruned = True

    def prune(self, holder: Operation) -> bool:
        for op in ops_directly_in(holder):
            if op not in self._ops:
                erase(op)
                self._has_pruned = True
            elif op.regions:
                self.prune(op)
                if op.name in _YIELDING and not self._values.issuperset(op.results):
                    self._drop_results(op)
            elif op.successor_uses and not all(self._values.issuperset(block.args) for block in op.successors):
                set_edges(op, [(block, self._kept(values, block.args)) for block, values in edges(op)])
        for region in holder.regions:
            for block in list(region.blocks)[1:] if not self._keep_blocks else ():
                self._drop_arguments(block, self._kept(block.args, block.args))
        return self._has_pruned

    def _kept(self, values: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[SSAValue]:
        return [value for value, target in zip(values, targets, strict=True) if target in self._values]

    def _drop_arguments(self, block: Block, kept: Iterable[SSAValue]) -> None:
        for argument in sorted(set(block.args).difference(kept), key=lambda each: -each.index):
            block.erase_arg(argument, safe_erase=False)
            self._has_pruned = True

    def _drop_results(self, op: Operation) -> None:
        operands, properties, results = list(op.operands), dict(op.properties), self._kept(op.results, op.results)
        for block in blocks_of(op):
            end_of(block).operands = self._kept(end_of(block).operands, op.results)
        if op.name in _LOOPS:
            operands[-len(op.results) :] = self._kept(operands[-len(op.results) :], op.results)
            counter, *carried = (body := op.regions[0].block).args
            self._drop_arguments(body, [counter, *self._kept(carried, op.results)])
            properties.pop(SEGMENT_SIZES, None)
        smaller = op.create(
            operands=operands,
            result_types=[result.type for result in results],
            properties=properties,
            attributes=op.attributes,
            regions=[op.detach_region(region) for region in op.regions],
            location=op.location,
        )
        assert op.parent
        op.parent.insert_op_before(smaller, op)
        heirs = dict(zip(results, smaller.results, strict=True))
        for old, new in heirs.items():
            new.name_hint = old.name_hint
        self._values.update(smaller.results)
        replace(op, [heirs.get(result, result) for result in op.results])
        self._has_pruned = True
