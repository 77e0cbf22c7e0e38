"""Rewrites affine loops to step by whole vectors, with upstream's transfer ops and masks for the last one."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import is_pure
from lamina.analysis.affine.forms import Form, form_of, forms_of, map_of
from lamina.analysis.affine.guarantees import may_fault
from lamina.analysis.affine.reductions import carried_reductions
from lamina.dialects.upstream import OPS, combining_kind
from lamina.dialects.upstream.affine import AccessOp, ForOp, MapOp
from lamina.passes import ops
from lamina.passes.affine.lower import lower_one
from lamina.passes.loops.building import Declined, is_scalar, simplify_maps
from lamina.passes.vector.widening import Widening, varying_values, vector_of

_LOADS = ("affine.load", "memref.load")
_STORES = ("affine.store", "memref.store")
_NUMBERS = ("integer", "float")
_STRUCTURES = ("affine.for", "affine.if", "scf.for", "scf.if")
_MAX_COUNTED_LANES = 1 << 16  # a constant spells out the offset of each

# A lane's first partial result. Any other kind is not changed by a repeat, so each lane starts from the initial value.
_NEUTRAL = {"addf": -0.0, "addi": 0, "mulf": 1.0, "muli": 1, "xori": 0}
_KINDS = {"addf": "add", "addi": "add", "mulf": "mul", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"}


def vectorize_band(band: Sequence[ForOp], shape: Sequence[int]) -> None:
    """Gives each of some loops of a perfect band an axis of the vectors. Whatever they carry must be reductions."""
    whole, counters = nests.perfect_band(band[0]) or band, [nests.counter(loop) for loop in band]
    depths = [whole.index(loop) for loop in band]
    if any(not nests.span(loop).values.isdisjoint(counters) for loop in whole[: depths[-1] + 1]):
        raise Declined("the bounds of one loop depend on another's counter")
    if unknown := next((op for op in band[0].walk() if op.regions and op.name not in _STRUCTURES), None):
        raise Declined(f"it holds `{unknown.name}`")
    scratch = Block([copy := band[0].clone()])
    try:
        simplify_maps(copy)
        copies = nests.perfect_band(copy) or [copy]
        totals = _Vectorizer([copies[depth] for depth in depths], tuple(shape)).replace_band()
    except Declined:
        scratch.erase(safe_erase=False)
        raise
    Rewriter.inline_block(scratch, InsertPoint.before(band[0]))
    Rewriter.replace_op(band[0], [], totals)


class _Vectorizer(Widening):
    def __init__(self, band: Sequence[ForOp], shape: tuple[int, ...]) -> None:
        self.band, self.spans, self.body = band, [nests.span(loop) for loop in band], band[-1].body.block
        self.counters = [span.counter for span in self.spans]
        super().__init__(band[-1], shape, varying_values([*self.counters, *self.body.args], self.body))
        self.transfers: dict[Operation, tuple[list[Form], list[int | None]]] = {}
        self.counts: dict[int, SSAValue] = {}  # of the rounds that are left, by axis, where lanes may be too many
        self._sort_accesses()

    def _sort_accesses(self) -> None:
        """Any affine op that varies, and is not a transfer, is spelled out as arithmetic for the lanes to do."""
        varying = [op for op in self.body.walk() if not self.varying.isdisjoint(op.operands)]
        for op in varying:
            if op.name in (*_LOADS, *_STORES) and (axes := self._axes(forms := _subscripts(op))):
                self.transfers[op] = forms, axes
        for op in varying:
            if isinstance(op, MapOp) or (op.name in ("affine.load", "affine.store") and op not in self.transfers):
                lower_one(op)
        self.varying = varying_values([*self.counters, *self.body.args], self.body)

    def _axes(self, subscripts: Sequence[Form]) -> list[int | None] | None:
        """For each loop, the axis along which it goes one element a round, if any; unless there is more to it."""
        axes: list[int | None] = [None] * len(self.band)
        for axis, form in enumerate(subscripts):
            if self.varying.isdisjoint(form.values):
                continue
            steady = ((k, span) for k, span in enumerate(self.spans) if span.step == 1 and axes[k] is None)
            k = next(
                (k for k, span in steady if self.varying.isdisjoint((form - Form.leaf(span.counter)).values)), None
            )
            if k is None:
                return None
            axes[k] = axis
        return axes

    def replace_band(self) -> list[SSAValue]:
        """Gives the totals of the reductions."""
        loop, outside = self.band[-1], self.at
        kinds = [reduction.kind for reduction in carried_reductions(loop) or ()]
        for init in loop.inits:
            _check_lane(init, _NUMBERS)
        initial = [
            outside.constant(_NEUTRAL[kind], init.type, *self.shape) if kind in _NEUTRAL else self.vector(init)
            for kind, init in zip(kinds, loop.inits, strict=True)
        ]
        block = self.open_block(self.body)
        self.at.location = loop.location
        self._count_lanes()
        self.widen_block(self.body)
        new = outside.add(self._rebuilt(loop, initial, [block]))
        for each, span, lanes in zip([*self.band[:-1], new], self.spans, self.shape, strict=True):
            each.properties["step"] = IntegerAttr(span.step * lanes, ops.INDEX)
        totals = [
            outside.make("vector.reduction", [lanes, init], kind=combining_kind(_KINDS.get(kind, kind)))
            for lanes, init, kind in zip(new.results, loop.inits, kinds, strict=True)
        ]
        Rewriter.erase_op(loop)
        ops.erase_unused(block)
        simplify_maps(new)  # only now is its counter known for a dim
        return totals

    def _count_lanes(self) -> None:
        for k, (span, lanes) in enumerate(zip(self.spans, self.shape, strict=True)):
            if any(((end - start) % (span.step * lanes)).constant != 0 for start in span.lower for end in span.upper):
                self.counts[k] = self._index(
                    *((end - Form.leaf(span.counter)).ceildiv(span.step) for end in span.upper)
                )

    def _index(self, *forms: Form) -> SSAValue:
        """The least of some forms, in lane 0."""
        scalars = {value: Form.leaf(self.scalar(value)) for form in forms for value in form.values}
        map, operands = map_of(form.substitute(scalars) for form in forms)
        first, *others = forms
        if others:
            return self.at.make("affine.min", operands, ops.INDEX, map=map)
        if first.constant is not None:
            return self.at.constant(first.constant, ops.INDEX)
        if first == Form.leaf(first.values[0]):
            return operands[0]
        return self.at.make("affine.apply", operands, ops.INDEX, map=map)

    def _mask(self, axes: Sequence[int]) -> SSAValue | None:
        """Of the lanes that stand for real rounds, along some axes, unless all do. A negative axis has one lane."""
        if self.counts.keys().isdisjoint(axes):
            return None
        if (key := tuple(axes)) not in self.vectors:
            shape = tuple(self.shape[k] if k >= 0 else 1 for k in axes)
            sizes = [self.counts.get(k) or self.at.constant(n, ops.INDEX) for k, n in zip(axes, shape, strict=True)]
            self.vectors[key] = self.at.make("vector.create_mask", sizes, vector_of(i1, shape))
        return self.vectors[key]

    def _where_real(self, value: SSAValue, otherwise: SSAValue) -> SSAValue:
        mask = self._mask(range(len(self.shape)))
        return self.at.make("arith.select", [mask, value, otherwise]) if mask else value

    def _splat(self, number: int, like: SSAValue) -> SSAValue:
        return self.vector(self.at.constant(number, like.type))

    def vector(self, value: SSAValue) -> SSAValue:
        _check_lane(value, (*_NUMBERS, "index"))
        if value in self.counters and value not in self.vectors:
            if prod(self.shape) > _MAX_COUNTED_LANES:
                raise Declined(f"it computes with a counter, in more than {_MAX_COUNTED_LANES} lanes")
            k, type = self.counters.index(value), cast(Any, self.vector_type(value))
            offsets = [lane[k] * self.spans[k].step for lane in product(*map(range, self.shape))]
            steps = self.at.make("arith.constant", [], type, value=DenseIntOrFPElementsAttr.from_list(type, offsets))
            self.vectors[value] = self.counted(value, steps)
        return super().vector(value)

    def widen_block(self, block: Block) -> None:
        for op in block.ops:
            self.at.location = op.location
            self._widen(op)

    def _widen(self, op: Operation) -> None:
        if op.name in _STRUCTURES:
            self._widen_structure(op)
        elif op.next_op is None:
            values = [self.vector(value) for value in op.operands]
            if op.parent is self.body:
                values = list(map(self._where_real, values, map(self.vector, self.body.args[1:])))
            self.at.add(op.create(operands=values))
        elif op.name in _STORES:
            self._store(op)
        elif not (op.name in _LOADS or is_pure(op)) or any(isinstance(type, VectorType) for type in op.result_types):
            raise Declined(f"it holds `{op.name}`")
        elif self.varying.isdisjoint(op.operands):
            self.at.add(op.clone(self.scalars))
        elif op.name in _LOADS:
            self.vectors[op.results[0]] = self._load(op)
        elif op.name.startswith(("arith.", "math.")) and len(op.results) == 1:
            self.vectors[op.results[0]] = self._compute(op)
        else:
            raise Declined(f"it holds `{op.name}`")

    def _compute(self, op: Operation) -> SSAValue:
        if not may_fault(op):
            return self.elementwise(op)
        dividend, divisor = op.operands
        safe = self._where_real(self.vector(divisor), self._splat(1, divisor))
        return self.copy(op, [self.vector(dividend), safe], safe.type)

    def _widen_structure(self, op: Operation) -> None:
        controls = len(op.operands) - len(op.results) * op.name.endswith("for")
        if not self.varying.isdisjoint(op.operands[:controls]):
            raise Declined(f"the lanes would part ways at an `{op.name}`")
        initial = [self.vector(value) for value in op.operands[controls:]]
        blocks = [self.widened(region.block) if region.blocks else None for region in op.regions]
        new = self.at.add(self._rebuilt(op, initial, blocks))
        self.vectors.update(zip(op.results, new.results, strict=True))

    def _rebuilt(self, op: Operation, initial: Sequence[SSAValue], blocks: Sequence[Block | None]) -> Operation:
        return op.create(
            operands=[*map(self.scalar, op.operands[: len(op.operands) - len(initial)]), *initial],
            result_types=list(map(self.vector_type, op.results)),
            properties=dict(op.properties),
            attributes=dict(op.attributes),
            regions=[Region(block or ()) for block in blocks],
        )

    def _memref(self, op: Operation) -> SSAValue:
        """Vectors pack their lanes, and memrefs do not, so the two agree only on whole powers of two of bytes."""
        memref = op.operands[op.name in _STORES]
        if not is_scalar(ops.element_of(memref), *_NUMBERS, "index") or ops.bits_of(memref) not in (8, 16, 32, 64):
            raise Declined(f"it accesses a `{memref.type}`")
        return self.scalar(memref)

    def _load(self, op: Operation) -> SSAValue:
        memref, (result,) = self._memref(op), op.results
        type = VectorType(result.type, self.shape)
        if op in self.transfers:
            indices, in_bounds, map, mask = self._transfer(op)
            padding, read = self.at.constant(0, result.type), cast(Any, OPS["vector.transfer_read"])
            lanes = self.at.add(read(memref, indices, padding, type, in_bounds, map, mask)).results[0]
        else:
            lanes = self.at.make("vector.gather", [*self._scattered(op), self._as(type, self._splat(0, result))])
        return self._as(self.vector_type(result), lanes)

    def _as(self, type: Attribute, lanes: SSAValue) -> SSAValue:
        """The lanes of an index are `i64`, except in memory."""
        return lanes if lanes.type == type else self.at.make("arith.index_cast", [lanes], type)

    def _store(self, op: Operation) -> None:
        memref, value = self._memref(op), self.vector(op.operands[0])
        value = self._as(VectorType(op.operands[0].type, self.shape), value)
        if self.varying.isdisjoint(op.operands[1:]) or None in self.transfers.get(op, ((), ()))[1]:
            raise Declined("several lanes would store to one element")
        if op not in self.transfers:
            self.at.add(ops.create("vector.scatter", [*self._scattered(op), value]))
            return
        axes = cast(list[int], self.transfers[op][1])
        # Upstream cannot lower a masked write that skips axes, so each of those gets one lane.
        skipped = [axis for axis in range(min(axes), max(axes)) if axis not in axes and self.counts]
        if skipped:
            wider = VectorType(op.operands[0].type, [1] * len(skipped) + list(self.shape))
            value = self.at.make("vector.broadcast", [value], wider)
        indices, in_bounds, map, mask = self._transfer(op, skipped)
        self.at.add(cast(Any, OPS["vector.transfer_write"])(value, memref, indices, in_bounds, mask, map))

    def _transfer(
        self, op: Operation, single: Sequence[int] = ()
    ) -> tuple[list[SSAValue], ArrayAttr[BoolAttr], AffineMapAttr, SSAValue | None]:
        """The indices, `in_bounds`, the permutation map and the mask, whose axes are in the memref's order.

        The vector starts with an axis of one lane for each of the memref's `single` axes.
        """
        subscripts, axes = self.transfers[op][0], [*single, *self.transfers[op][1]]
        results = tuple(AffineConstantExpr(0) if axis is None else AffineDimExpr(axis) for axis in axes)
        loops = sorted((axis, k) for k, axis in enumerate(axes, -len(single)) if axis is not None)
        mask = self._mask([k for _, k in loops])
        in_bounds = ArrayAttr([BoolAttr.from_bool(True)] * len(axes))
        return (
            list(map(self._index, subscripts)),
            in_bounds,
            AffineMapAttr(AffineMap(len(subscripts), 0, results)),
            mask,
        )

    def _scattered(self, op: Operation) -> list[SSAValue]:
        """The memref, the offsets, the indices and the mask of a gather or a scatter, which go along the last axis."""
        memref, *outer, last = op.operands[op.name in _STORES :]
        is_dense = isinstance(cast(MemRefType, memref.type).layout, NoneAttr)
        if len(self.shape) > 1 or not is_dense or not self.varying.isdisjoint([memref, *outer]):
            raise Declined(f"the elements of a `{memref.type}` that the lanes touch are not along one axis")
        mask = self._mask([0]) or self.at.constant(1, i1, *self.shape)
        return [self.scalar(memref), *map(self.scalar, outer), self.at.constant(0, ops.INDEX), self.vector(last), mask]


def _subscripts(op: Operation) -> list[Form]:
    if isinstance(op, AccessOp):
        return forms_of(op.map, op.operands[op.STORES + 1 :])
    return [form_of(index) for index in op.operands[(op.name in _STORES) + 1 :]]


def _check_lane(value: SSAValue, kinds: Sequence[str]) -> None:
    if not is_scalar(value.type, *kinds):
        raise Declined(f"a lane cannot hold a value of type `{value.type}`")
