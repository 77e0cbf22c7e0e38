"""Turns the rounds of marked loops into lanes."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.dialects import facts
from lamina.dialects.upstream import combining_kind
from lamina.dialects.upstream.defining import constant_of
from lamina.errors import Error
from lamina.passes import ops, surgery
from lamina.passes.lifting import Lifter
from lamina.passes.vector.accesses import Run, find_runs
from lamina.passes.vector.widening import LoopWidening, varying_values

_ACCESSES = ("memref.load", "memref.store")


class VectorizePass(ModulePass):
    """Takes `scf.for` loops marked `lamina.vectorize`, and leaves loops over vectors of the same element types.

    It trusts the mark for independence. Strided accesses that share a stretch of memory become one wide access and
    shuffles, and any others gathers and scatters. Inner loops must have the same bounds in every lane, and an `scf.if`
    must be free of effects, unless it is a `lamina.shortcut`, which all lanes take or none does.

    A loop that is also `lamina.masked` has none of those limits: its lanes may part ways, assert and update atomically.
    """

    name = "vectorize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lift = Lifter()
        for loop in [inner for inner in op.walk() if inner.name == "scf.for" and facts.VECTORIZE in inner.attributes]:
            if facts.get(loop, facts.MASKED):
                from lamina.passes.vector.masked.loops import vectorize_masked  # which few programs need

                vectorize_masked(loop, lift)
            else:
                _Vectorizer(loop, lift).replace_loop()
        ops.erase_unused(op)
        facts.put(op, facts.LEVEL, "vector")


class _Vectorizer(LoopWidening):
    def __init__(self, loop: Operation, lift: Lifter) -> None:
        super().__init__(loop, lift, varying_values(loop.regions[0].block.args, loop.regions[0].block))
        inner = list(self.body.walk())
        accesses = [op for op in inner if op.name in _ACCESSES and op.operands[-1] in self.varying]
        self.runs = find_runs(accesses, self.body.args[0], self.varying, lift)

        hints = [op for op in inner if op.name == "memref.prefetch"]

        # Address arithmetic is needed only for lane 0, and most other values only as vectors.
        self.in_lane_zero: set[SSAValue] = {op.operands[-1] for op in (*self.runs, *hints)}
        self.in_all_lanes: set[SSAValue] = set()
        for op in reversed(inner):
            if not self.in_lane_zero.isdisjoint(op.results):
                self.in_lane_zero.update(op.operands)
            if op.regions or not (op.results or op in hints) or not self.in_all_lanes.isdisjoint(op.results):
                self.in_all_lanes.update(op.operands[: -2 if op in self.runs else None])

    def replace_loop(self) -> None:
        loop, outside, (start, stop, _, *initial) = self.loop, self.at, self.loop.operands
        last = outside.offset(stop, -self.lanes) if facts.get(loop, facts.OVERLAP) else None
        is_aligned = last and facts.get(loop, facts.ALIGN)
        begin = outside.make("arith.andi", [start, outside.constant(-self.lanes, ops.INDEX)]) if is_aligned else start
        if is_aligned:
            begin = outside.make("arith.select", [outside.compare("slt", start, stop), begin, start])
        operands = [begin, stop, outside.constant(self.lanes, ops.INDEX), *map(self.vector, initial)]
        block, counter = self.open_block(self.body), self.body.args[0]
        is_one_round = not initial and (constant_of(start), constant_of(stop)) == (0, self.lanes)
        if last:
            self.scalars[counter] = self.at.make("arith.minsi", [block.args[0], last])
        if is_aligned:
            self.scalars[counter] = self.at.make("arith.maxsi", [self.scalars[counter], start])
        if counter in self.in_all_lanes:
            self.vectors[counter] = self.counted(counter, self.steps)
            facts.put(ops.owner(self.vectors[counter]), facts.RANGE, self.lift(counter).range[:2])
        self.widen_block(self.body)
        if is_one_round:
            surgery.inline(block, [start], loop)
            Rewriter.erase_op(loop)
            return
        new = outside.add(ops.with_blocks("scf.for", operands, [value.type for value in operands[3:]], block))
        totals = [
            outside.make("vector.reduction", [lanes], old.type, kind=combining_kind(facts.get(loop, facts.REDUCTION)))
            for old, lanes in zip(loop.results, new.results, strict=True)
        ]
        Rewriter.replace_op(loop, [], totals)

    def widen_block(self, block: Block) -> None:
        for op in block.ops:
            if op.regions:
                self.widen_nested(op)
            elif op.name == "memref.store":
                self.store(op)
            elif op.name == "memref.prefetch":
                self.at.add(op.create(operands=list(map(self.scalar, op.operands)), properties=op.properties))
            elif op.name == "scf.yield":
                self.at.add(ops.create("scf.yield", [self.vector(value) for value in op.operands]))
            elif len(op.results) != 1:
                raise Error(f"cannot vectorize a loop that holds `{op.name}`")
            else:
                result = op.results[0]
                if result not in self.varying or result in self.in_lane_zero:
                    self.scalars[result] = self.copy(op, [self.scalar(value) for value in op.operands], result.type)
                if result in self.varying and result in self.in_all_lanes:
                    self.vectors[result] = self.widen(op)

    def widen(self, op: Operation) -> SSAValue:
        if op.name != "memref.load":
            return self.elementwise(op)
        loaded = self.load(op)
        ops.owner(loaded).attributes.update(op.attributes)
        return loaded

    def widen_nested(self, op: Operation) -> None:
        outside, vectors, is_shortcut = self.at, self.vectors, facts.get(op, facts.SHORTCUT)
        if op.name == "scf.for" and self.varying.isdisjoint(op.operands[:3]):
            operands = [*map(self.scalar, op.operands[:3]), *map(self.vector, op.operands[3:])]
        elif is_shortcut:
            operands = [outside.make("vector.reduction", [self.vector(op.operands[0])], i1, kind=combining_kind("and"))]
        elif op.name == "scf.if" and not any(inner.name == "memref.store" for inner in op.walk()):
            operands = [outside.make("vector.reduction", [self.vector(op.operands[0])], i1, kind=combining_kind("or"))]
        else:
            raise Error(f"cannot vectorize a loop that holds this `{op.name}`: its lanes would part ways")
        blocks: list[Block] = []
        for region in op.regions:
            blocks.append(self.open_block(region.block))
            self.widen_block(region.block)
            if op.name == "scf.if" and region is op.regions[0] and not is_shortcut:
                self.blend_branches(op, blocks[0])
            self.vectors = vectors
        self.at = outside
        new = outside.add(ops.with_blocks(op.name, operands, list(map(self.vector_type, op.results)), *blocks))
        self.vectors.update(zip(op.results, new.results, strict=True))

    def blend_branches(self, branch: Operation, taken: Block) -> None:
        """Where some lane takes the first branch, both are computed, and each lane keeps its own."""
        chosen = _detached_yield(taken)
        self.widen_block(branch.regions[1].block)
        condition = self.vector(branch.operands[0])
        blended = [
            self.at.make("arith.select", [condition, *pair])
            for pair in zip(chosen, _detached_yield(taken), strict=True)
        ]
        self.at.add(ops.create("scf.yield", blended))

    def start_of(self, run: Run, op: Operation) -> SSAValue:
        return self.at.offset(self.scalar(op.operands[-1]), -run.positions(op, self.lanes)[0])

    def load(self, op: Operation) -> SSAValue:
        memref, index = op.operands
        if (run := self.runs.get(op)) is None:
            nothing = self.at.constant(0, op.results[0].type, self.lanes)
            return self.at.make("vector.gather", [memref, *self.scattered(index), nothing])
        if run not in self.vectors:
            self.vectors[run] = self.at.load(memref, self.start_of(run, op), run.length(self.lanes))
        return self.at.pick(self.vectors[run], run.positions(op, self.lanes))

    def store(self, op: Operation) -> None:
        value, memref, index = op.operands
        if (run := self.runs.get(op)) is None:
            self.at.add(ops.create("vector.scatter", [memref, *self.scattered(index), self.vector(value)]))
        elif op is next(reversed(run.offsets)):
            stacked = self.at.concatenate([self.vector(store.operands[0]) for store in run.offsets])
            positions = [position for store in run.offsets for position in run.positions(store, self.lanes)]
            source = {position: lane for lane, position in enumerate(positions)}
            interleaved = self.at.pick(stacked, (source[position] for position in range(len(source))))
            self.at.add(ops.create("vector.store", [interleaved, memref, self.start_of(run, op)]))


def _detached_yield(block: Block) -> list[SSAValue]:
    end = block.last_op
    assert end
    values = list(end.operands)
    block.erase_op(end)
    return values
