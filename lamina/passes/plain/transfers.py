"""Rewrites the `vector` ops that touch memory as loads and stores of one dense row, or else lane by lane."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from lamina.analysis.affine.forms import forms_of
from lamina.dialects import facts
from lamina.dialects.upstream import affine
from lamina.passes import ops
from lamina.passes.ops import Index, is_buffer
from lamina.passes.plain.code import Code, shape_of
from lamina.passes.plain.lanes import Rule, Shape, Shapes, below
from lamina.passes.plain.views import dense_strides

_DIRECT = (
    *("affine.vector_load", "affine.vector_store"),
    *("vector.load", "vector.store", "vector.maskedload", "vector.maskedstore"),
)
_INDIRECT = ("vector.gather", "vector.scatter", "vector.expandload", "vector.compressstore")


@dataclass
class _Transfer:
    """Moves a vector from or to the memref at `start`. Each of its axes runs along one of the memref's, or none."""

    memref: SSAValue
    start: Sequence[Index]
    shape: Shape
    axes: Sequence[int | None]
    vector: SSAValue  # what is written, or what the lanes that are not read hold
    is_read: bool
    mask: SSAValue | None = None  # whose axes are in the memref's order
    clipped: Sequence[int] = field(default_factory=list[int])  # the memref's axes that lanes may lie outside
    offsets: SSAValue | None = None  # of each lane, along the last axis
    is_packed: bool = False  # the lanes of the mask take successive elements


def rules(has_dense_rows: bool) -> dict[str, Rule]:
    readers = dict.fromkeys(_DIRECT + _INDIRECT, _access) | dict.fromkeys(
        ("vector.transfer_read", "vector.transfer_write"), _transfer
    )
    return {name: partial(_lowered, read, has_dense_rows) for name, read in readers.items()}


def _lowered(
    read: Callable[[Code, Operation, Shapes], _Transfer],
    has_dense_rows: bool,
    code: Code,
    op: Operation,
    shapes: Shapes,
) -> Sequence[SSAValue] | None:
    memref = next(filter(is_buffer, op.operands))
    is_dense = has_dense_rows and _has_dense_rows(cast(MemRefType, memref.type))
    if is_dense and op.name in _DIRECT and len(_vector_shape(shapes)) == 1:
        return None
    transfer = read(code, op, shapes)
    if transfer.is_read and not transfer.mask and not transfer.offsets and set(transfer.axes) <= {None}:
        scalar = code.make("memref.load", [memref, *map(code.index, transfer.start)], ops.element_of(memref))
        return [code.make("vector.broadcast", [scalar], transfer.vector.type)]
    if is_dense and op.name not in _INDIRECT and list(transfer.axes) == [len(transfer.start) - 1]:
        return _as_row(code, transfer)
    return _by_lanes(code, transfer)


def _has_dense_rows(type: MemRefType) -> bool:
    if isinstance(layout := type.layout, StridedLayoutAttr):
        return tuple(layout.get_strides())[-1:] == (1,)
    return isinstance(layout, NoneAttr) and type.get_num_dims() > 0


def _vector_shape(shapes: Shapes) -> Shape:
    return max((*shapes.results, *shapes.operands), key=len)


def _access(code: Code, op: Operation, shapes: Shapes) -> _Transfer:
    position, memref = next(pair for pair in enumerate(op.operands) if is_buffer(pair[1]))
    rank, shape = len(shape_of(memref)), _vector_shape(shapes)
    if isinstance(op, affine.AccessOp):
        start, rest = [code.evaluate(form) for form in forms_of(op.map, op.operands[position + 1 :])], ()
    else:
        start, rest = op.operands[position + 1 :][:rank], op.operands[position + 1 + rank :]
    vector = rest[-1] if rest else op.operands[0] if position else code.splat(0, op.results[0])
    axes = [axis if axis >= 0 else None for axis in range(rank - len(shape), rank)]
    transfer = _Transfer(memref, start, shape, axes, vector, bool(op.results), rest[-2] if rest else None)
    if op.name in _INDIRECT:
        transfer.shape, transfer.axes = (math.prod(shape),), [rank - 1]
        transfer.offsets, transfer.is_packed = (rest[0], False) if len(rest) == 3 else (None, True)
    return transfer


def _transfer(code: Code, op: Operation, shapes: Shapes) -> _Transfer:
    held: Any = op
    axes = [e.position if isinstance(e, AffineDimExpr) else None for e in held.permutation_map.data.results]
    if op.results:
        vector, shape = code.make("vector.broadcast", [held.padding], op.results[0].type), shapes.results[0]
    else:
        vector, shape = op.operands[0], shapes.operands[0]
    in_bounds = facts.to_data(op.properties["in_bounds"])
    clipped = [axis for axis, is_inside in zip(axes, in_bounds, strict=False) if axis is not None and not is_inside]
    return _Transfer(held.source, held.indices, shape, axes, vector, bool(op.results), held.mask, clipped)


def _extent(code: Code, memref: SSAValue, axis: int) -> SSAValue:
    return code.make("memref.dim", [memref, code.index(axis)])


def _as_row(code: Code, transfer: _Transfer) -> Sequence[SSAValue]:
    memref, vector = transfer.memref, transfer.vector
    place, masks = [memref, *map(code.index, transfer.start)], [transfer.mask] if transfer.mask else []
    for axis in transfer.clipped:
        masks.append(below(code, range(transfer.shape[0]), transfer.start[axis], _extent(code, memref, axis), "ult"))
    types = [vector.type] if transfer.is_read else []
    if masks:
        name, operands = "maskedload" if types else "maskedstore", [*place, code.chain("arith.andi", masks), vector]
    else:
        name, operands = ("load", place) if types else ("store", [vector, *place])
    return code.add(ops.create(f"vector.{name}", operands, *types)).results


def _by_lanes(code: Code, transfer: _Transfer) -> Sequence[SSAValue]:
    memref, shape, axes = transfer.memref, transfer.shape, transfer.axes
    lanes, mask, offsets = (
        value and _spilled(code, value) for value in (transfer.vector, transfer.mask, transfer.offsets)
    )
    assert lanes
    mask_axes = sorted((k for k, axis in enumerate(axes) if axis is not None), key=lambda k: cast(int, axes[k]))

    def lane(code: Code, point: Sequence[SSAValue], taken: Sequence[SSAValue]) -> Sequence[SSAValue]:
        def linear(chosen: Sequence[int]) -> SSAValue:
            strides = dense_strides(code, [shape[k] for k in chosen])
            return code.index(code.sum(*(code.product(point[k], n) for k, n in zip(chosen, strides, strict=True))))

        def load(*place: SSAValue) -> SSAValue:
            return code.make("memref.load", place, ops.element_of(place[0]))

        own, steps = [lanes, linear(range(len(shape)))], taken or point
        if offsets:
            step = load(offsets, own[1])
            steps = [step if step.type == ops.INDEX else code.cast("arith.index_cast", step, ops.INDEX)]
        moves = dict(zip(axes, steps, strict=True))
        indices = [code.index(code.sum(start, moves.get(axis, 0))) for axis, start in enumerate(transfer.start)]
        tests = [code.test("ult", indices[axis], _extent(code, memref, axis)) for axis in transfer.clipped]
        tests += [load(mask, linear(mask_axes))] if mask else []
        source, target = ([memref, *indices], own) if transfer.is_read else (own, [memref, *indices])

        def move(code: Code) -> Sequence[SSAValue]:
            value = code.make("memref.load", source, ops.element_of(memref))
            code.add(ops.create("memref.store", [value, *target]))
            return [code.index(code.sum(count, 1)) for count in taken]

        return code.when(code.chain("arith.andi", tests), move, taken) if tests else move(code)

    def nest(code: Code, point: Sequence[SSAValue], *taken: SSAValue) -> Sequence[SSAValue]:
        def inner_loops(inside: Code, counter: SSAValue, *taken: SSAValue) -> Sequence[SSAValue]:
            return nest(inside, [*point, counter], *taken)

        if len(point) == len(shape):
            return lane(code, point, taken)
        return code.loop((0, shape[len(point)], 1), inner_loops, taken)

    nest(code, (), *([code.index(0)] if transfer.is_packed else []))
    return [code.load(lanes, code.index(0), math.prod(shape))] if transfer.is_read else []


def _spilled(code: Code, vector: SSAValue) -> SSAValue:
    buffer = code.on_stack(ops.element_of(vector), ops.lanes_of(vector) or 1)
    code.add(ops.create("vector.store", [vector, buffer, code.index(0)]))
    return buffer
