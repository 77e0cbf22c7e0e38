"""Rules for `vector`."""

from collections.abc import Sequence
from math import prod
from typing import Any, cast

from xdsl.dialects import vector
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, BoolAttr, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from lamina.dialects.upstream.clauses import mixed, split_mixed
from lamina.dialects.upstream.defining import constant_of, element_of, kind_of, shape_of
from lamina.passes.cleanup.editor import Editor, Outcome, lanes_of_constant, rule
from lamina.passes.ops import made_by

_MOVES = ("vector.broadcast", "vector.shape_cast", "vector.transpose", "vector.extract", "vector.extract_strided_slice")
_MAX_LANES = 256
_MAX_LOOKBACK = 16  # along a chain of insertions


def _is_fixed(type: Attribute) -> bool:
    return type.name != VectorType.name or not any(cast(VectorType, type).scalable_dims)


def _numbers(op: Operation, key: str) -> tuple[int, ...]:
    return cast(Any, op.properties[key]).get_values()


def _first_lane(position: Sequence[int], type: Attribute) -> int:
    return sum(index * prod(shape_of(type)[axis + 1 :]) for axis, index in enumerate(position))


def _all_lanes(value: SSAValue) -> list[Any] | None:
    """Of a constant so small that a copy for each op that changes a lane does no harm."""
    count = prod(shape_of(value.type))
    if count > _MAX_LANES or not _is_fixed(value.type) or not (lanes := lanes_of_constant(value)):
        return None
    return list(lanes) * (count // len(lanes))


@rule(*_MOVES)
def move_equal_lanes(op: Operation, edit: Editor) -> Outcome:
    """All lanes of a splat, or of a broadcast scalar, are alike wherever they go."""
    source, type = op.operands[0], op.results[0].type
    if (number := constant_of(source)) is not None and kind_of(type) in ("integer", "index", "float"):
        return edit.constant(number)
    if (inner := made_by(source, "vector.broadcast")) and (scalar := inner.operands[0]).type == element_of(type):
        return scalar if scalar.type == type else edit.new("vector.broadcast", scalar)
    return None


@rule("vector.broadcast", "vector.shape_cast", "vector.bitcast")
def merge_reshapes(op: Operation, edit: Editor) -> Outcome:
    source = op.operands[0]
    if source.type == op.results[0].type:
        return source
    return (inner := made_by(source, op.name)) and edit.new(op.name, inner.operands[0])


@rule("vector.transpose")
def merge_transposes(op: Operation, edit: Editor) -> Outcome:
    order = _numbers(op, "permutation")
    if list(order) == sorted(order):
        return op.operands[0]
    if not (inner := made_by(op.operands[0], op.name)):
        return None
    merged = split_mixed([_numbers(inner, "permutation")[axis] for axis in order])[0]
    return edit.new(op.name, inner.operands[0], permutation=merged)


@rule("vector.extract", "vector.insert")
def static_position(op: vector.ExtractOp | vector.InsertOp, edit: Editor) -> Outcome:
    if not (dynamic := op.dynamic_position):
        return None
    leading = op.operands[: -len(dynamic)]
    entries = mixed(op.static_position.get_values(), dynamic)
    for axis, (entry, size) in enumerate(zip(entries, shape_of(leading[-1].type), strict=False)):
        if not isinstance(entry, int) and (number := constant_of(entry)) is not None and 0 <= number < size:
            entries[axis] = number
    op.properties["static_position"], values = split_mixed(entries)
    if len(values) == len(dynamic):
        return None
    op.operands = [*leading, *values]
    return True


@rule("vector.extract")
def known_lane(op: vector.ExtractOp, edit: Editor) -> Outcome:
    position, source, type = op.static_position.get_values(), op.vector, op.result.type
    if min(position, default=0) < 0 or not _is_fixed(source.type):
        return None
    count, start = prod(shape_of(type)), _first_lane(position, source.type)
    for _ in range(_MAX_LOOKBACK):
        if (
            not (insert := made_by(source, "vector.insert"))
            or min(other := _numbers(insert, "static_position"), default=0) < 0
        ):
            break
        if other == position and insert.operands[0].type == type:
            return insert.operands[0]
        if all(a == b for a, b in zip(position, other, strict=False)):
            break
        source = insert.operands[1]
    if lanes := lanes_of_constant(source):
        return edit.constant(*(lanes if len(lanes) == 1 else lanes[start : start + count]))
    if (listed := made_by(source, "vector.from_elements")) and type == element_of(type):
        return listed.operands[start]
    return source if source.type == type else None


@rule("vector.from_elements")
def known_elements(op: Operation, edit: Editor) -> Outcome:
    if None not in (numbers := [constant_of(operand) for operand in op.operands]):
        return edit.constant(*numbers)
    return edit.new("vector.broadcast", op.operands[0]) if len(set(op.operands)) == 1 else None


@rule("vector.shuffle")
def known_shuffle(op: vector.ShuffleOp, edit: Editor) -> Outcome:
    """It gives one of its operands whole, or picks among constants."""
    mask, first = _numbers(op, "mask"), shape_of(op.v1.type)[:1]
    for source, start in ((op.v1, 0), (op.v2, sum(first))):
        if source.type == op.result.type and mask == tuple(range(start, start + len(mask))):
            return source
    if not (a := _all_lanes(op.v1)) or not (b := _all_lanes(op.v2)) or len(shape_of(op.result.type)) != 1:
        return None
    return edit.constant(*map([*a, *b].__getitem__, mask))


@rule("vector.insert")
def insert_constant(op: vector.InsertOp, edit: Editor) -> Outcome:
    position = op.static_position.get_values()
    if min(position, default=0) < 0 or not (part := _all_lanes(op.source)) or not (whole := _all_lanes(op.dest)):
        return None
    start = _first_lane(position, op.dest.type)
    return edit.constant(*whole[:start], *part, *whole[start + len(part) :])


@rule("vector.transfer_read", "vector.transfer_write")
def known_in_bounds(op: vector.TransferReadOp, edit: Editor) -> Outcome:
    """An axis is in bounds if its index is a constant that leaves room for the vector."""
    moved = (op.results[0] if op.name.endswith("read") else op.operands[0]).type
    flags, shape = [bool(flag) for flag in op.in_bounds], shape_of(op.source.type)
    for position, (axis, length) in enumerate(zip(op.permutation_map.data.results, shape_of(moved), strict=False)):
        if isinstance(axis, AffineDimExpr) and shape[axis.position] != DYNAMIC_INDEX and _is_fixed(moved):
            start = constant_of(op.indices[axis.position])
            flags[position] |= start is not None and 0 <= start <= shape[axis.position] - length
    if flags == [bool(flag) for flag in op.in_bounds]:
        return None
    op.in_bounds = ArrayAttr(map(BoolAttr.from_bool, flags))
    return True
