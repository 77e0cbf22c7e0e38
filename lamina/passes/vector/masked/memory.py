"""Loads, stores and atomic updates in masked lanes."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, MemRefType, ModuleOp, i32, i64
from xdsl.ir import Operation, SSAValue

from lamina.dialects import facts
from lamina.dialects.upstream.defining import ATOMIC_KINDS, SEGMENT_SIZES, constant_of, segment_sizes
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.lifting import Lifter
from lamina.passes.plain.code import Code
from lamina.passes.plain.serialize import serialize_update
from lamina.passes.vector.masked.values import MaskedValues

# A minimum or a maximum changes its element only where the value compares so with it.
_CHANGES = {"mins": "slt", "maxs": "sgt", "minu": "ult", "maxu": "ugt"}


class MaskedMemory(MaskedValues):
    """A buffer that the body allocates is each lane's own, and has the lanes of each element side by side."""

    def __init__(self, loop: Operation, lift: Lifter, varying: set[SSAValue]) -> None:
        super().__init__(loop, lift, varying)
        self.is_on_device = facts.target(cast(ModuleOp, loop.get_toplevel_object())).device is not None
        self.has_all_lanes = True  # but in the last vector of a loop
        self.alive: dict[SSAValue, SSAValue | None] = {}  # the mask under which each own buffer was made

    def allocate(self, op: Operation) -> None:
        size = self.at.constant(constant_of(op.operands[0]) * self.lanes, ops.INDEX)
        self.scalars[op.results[0]] = self.copy(op, [size], op.results[0].type)
        self.alive[op.results[0]] = self.mask

    def _row(self, memref: SSAValue, index: SSAValue) -> SSAValue | None:
        """Where the lanes' elements start, if they are side by side."""
        if memref not in self.alive:
            return self.scalar(index) if self.stride(index) == 1 else None
        lanes = self.at.constant(self.lanes, ops.INDEX)
        return None if index in self.varying else self.at.make("arith.muli", [self.scalar(index), lanes])

    def _is_own(self, memref: SSAValue) -> bool:
        """Whether the lanes that are off have their own elements in a row too, which may be read and written back."""
        is_cell = isinstance(memref.owner, Operation) and facts.get(memref.owner, facts.CELL, False)
        return memref in self.alive or (is_cell and self.has_all_lanes)

    def _places(self, memref: SSAValue, index: SSAValue) -> list[SSAValue]:
        """The buffer, the offset and the indices of a gather or a scatter."""
        if memref not in self.alive:
            return [self.scalar(memref), *self.scattered(index)[:2]]
        rows = self.at.make("arith.muli", [self.vector(index), self.at.splat(self.lanes, self.steps)])
        return [self.scalar(memref), self.at.constant(0, ops.INDEX), self.at.make("arith.addi", [rows, self.steps])]

    def load(self, memref: SSAValue, index: SSAValue) -> SSAValue:
        nothing = self.at.constant(0, ops.element_of(memref), self.lanes)
        if (row := self._row(memref, index)) is None:
            return self.at.make("vector.gather", [*self._places(memref, index), self.lanes_on(), nothing])
        if self.mask is None or self._is_own(memref):
            return self.at.load(self.scalar(memref), row, self.lanes)
        return self.at.make("vector.maskedload", [self.scalar(memref), row, self.mask, nothing])

    def store(self, value: SSAValue, memref: SSAValue, index: SSAValue) -> None:
        if self.varying.isdisjoint((value, memref, index)):
            self.at.add(ops.create("memref.store", [*map(self.scalar, (value, memref, index))]))
            return
        lanes, buffer = self.vector(value), self.scalar(memref)
        if (row := self._row(memref, index)) is None:
            self.at.add(ops.create("vector.scatter", [*self._places(memref, index), self.lanes_on(), lanes]))
        elif self.mask is self.alive.get(memref):
            self.at.add(ops.create("vector.store", [lanes, buffer, row]))
        elif self.mask is None or self._is_own(memref):  # whole, so that it can be a register
            self.at.add(ops.create("vector.store", [self.blended(lanes, self.load(memref, index)), buffer, row]))
        else:
            self.at.add(ops.create("vector.maskedstore", [buffer, row, self.mask, lanes]))

    def prefetch(self, op: Operation) -> None:
        """For the first lane if they are side by side, and otherwise for all, since a wrong address does no harm."""
        memref, index = op.operands
        for place in [self.scalar(index)] if self.stride(index) in (0, 1) else self._each_lane(self.vector(index)):
            self.at.add(op.create(operands=[self.scalar(memref), place], properties=op.properties))

    def _each_lane(self, indices: SSAValue) -> list[SSAValue]:
        positions = (DenseArrayBase.from_list(i64, [lane]) for lane in range(self.lanes))
        lanes = (self.at.make("vector.extract", [indices], i64, static_position=k) for k in positions)
        return [self.at.cast("arith.index_cast", lane, ops.INDEX) for lane in lanes]

    def update(self, op: Operation) -> None:
        (value, memref, index), result = op.operands, op.results[0]
        kind = ATOMIC_KINDS[cast(IntegerAttr, op.properties["kind"]).value.data]
        if kind == "addi" and self.varying.isdisjoint((memref, index)):
            self.vectors[result] = self._add_together(op)
        elif kind in _CHANGES and not self.is_on_device:  # where a plain read beside atomic writes would be undefined
            seen = self.load(memref, index)
            changes = self.where(self.at.compare(_CHANGES[kind], self.vector(value), seen))
            (self.vectors[result],) = self.either(
                self.reduced("or", changes),
                lambda: [self.at.make("arith.select", [changes, self._update_lanes(op, changes), seen])],
                lambda: [seen],
            )
        else:
            self.vectors[result] = self._update_lanes(op, self.lanes_on())

    def _add_together(self, op: Operation) -> SSAValue:
        """To one element, in one step. Each lane finds there what those before it have added."""
        at, (value, *place) = self.at, op.operands
        zeros = at.splat(0, self.vector(value))
        terms = sums = self.blended(self.vector(value), zeros)
        for distance in (1 << k for k in range((self.lanes - 1).bit_length())):
            earlier = at.shuffle(zeros, sums, range(self.lanes - distance, 2 * self.lanes - distance))
            sums = at.make("arith.addi", [sums, earlier])
        before = self._update_one(op, self.reduced("add", terms), *map(self.scalar, place))
        return at.make(
            "arith.addi", [at.make("vector.broadcast", [before], sums.type), at.make("arith.subi", [sums, terms])]
        )

    def _update_one(self, op: Operation, *operands: SSAValue) -> SSAValue:
        before = self.at.make(op.name, operands, op.results[0].type, **op.properties)
        return serialize_update(Code(made := ops.owner(before)), made) if facts.get(op, facts.EXCLUSIVE) else before

    def _update_lanes(self, op: Operation, mask: SSAValue) -> SSAValue:
        """One after another, by way of memory, where each leaves what it found in the place of its value."""
        buffer, offset, indices = self._places(*op.operands[1:])
        zero = self.at.constant(0, ops.INDEX)
        places, values = (self._spilled(lanes, zero) for lanes in (indices, self.vector(op.operands[0])))
        bits = self.at.constant([1 << lane for lane in range(self.lanes)], i32, self.lanes)
        pending = self.reduced("or", self.at.make("arith.select", [mask, bits, self.at.splat(0, bits)]))

        def test(left: SSAValue) -> Sequence[SSAValue]:
            return self.at.compare("ne", left, self.at.splat(0, left)), left

        def serve(left: SSAValue) -> Sequence[SSAValue]:
            at = self.at
            less = at.make("arith.subi", [left, at.splat(1, left)])
            below = at.make("arith.andi", [less, at.make("arith.xori", [left, at.splat(-1, left)])])
            lane = at.cast("arith.index_cast", at.resize(at.make("math.ctpop", [below]), 64), ops.INDEX)
            place, value = (at.make("memref.load", [each, lane], ops.element_of(each)) for each in (places, values))
            index = at.make("arith.addi", [offset, at.cast("arith.index_cast", place, ops.INDEX)])
            before = self._update_one(op, value, buffer, index)
            if op.results[0].first_use:
                at.add(ops.create("memref.store", [before, values, lane]))
            return [at.make("arith.andi", [left, less])]

        blocks = self.block([i32], test, "scf.condition"), self.block([i32], serve)
        self.at.add(ops.with_blocks("scf.while", [pending], [i32], *blocks))
        return self.at.load(values, zero, self.lanes)

    def _spilled(self, vector: SSAValue, zero: SSAValue) -> SSAValue:
        type, outside = MemRefType(ops.element_of(vector), [self.lanes]), Cursor(ops.owner(self.steps))
        buffer = outside.make("memref.alloc", [], type, **{SEGMENT_SIZES: segment_sizes(0, 0)})
        assert self.loop.next_op
        Cursor(self.loop.next_op).add(ops.create("memref.dealloc", [buffer]))
        self.at.add(ops.create("vector.store", [vector, buffer, zero]))
        return buffer
