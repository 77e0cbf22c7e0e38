"""Rewrites the `vector` ops that rearrange or combine lanes, for vectors that have been laid out in one row.

NumPy does to an array of lane numbers what the op does to the lanes, which gives a shuffle's mask.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, VectorType, i64
from xdsl.ir import Attribute, Operation, SSAValue

from lamina.dialects import facts
from lamina.dialects.upstream.defining import bits_of
from lamina.passes import ops
from lamina.passes.ops import Index
from lamina.passes.plain.code import Code, mixed
from lamina.scalars import Values

Shape = tuple[int, ...]


class Shapes(NamedTuple):
    """Of an op's operands and results as they were written. A scalar's is empty."""

    operands: Sequence[Shape]
    results: Sequence[Shape]

    @staticmethod
    def of(op: Operation) -> "Shapes":
        def shape(type: Attribute) -> Shape:
            return cast(VectorType, type).get_shape() if isinstance(type, VectorType) else ()

        return Shapes([*map(shape, op.operand_types)], [*map(shape, op.result_types)])


Rule = Callable[[Code, Operation, Shapes], SSAValue | Sequence[SSAValue] | None]
"""Gives what replaces the op's results, or None if the op stays."""


def numbered(shape: Shape) -> Values:
    return np.arange(math.prod(shape)).reshape(shape)


def numbers_in(op: Operation, name: str) -> list[int]:
    held: Any = op.properties[name]
    return list(held.get_values()) if isinstance(held, DenseArrayBase) else facts.to_data(held)


def _picked(code: Code, vector: SSAValue, lanes: Values) -> SSAValue:
    return code.pick(vector, np.ravel(lanes).tolist())


def _lane(code: Code, vector: SSAValue, position: Index) -> SSAValue:
    place = _position(position)
    return code.make("vector.extract", [vector, *place[1]], ops.element_of(vector), static_position=place[0])


def _with_lane(code: Code, vector: SSAValue, position: Index, value: SSAValue) -> SSAValue:
    place = _position(position)
    return code.make("vector.insert", [value, vector, *place[1]], vector.type, static_position=place[0])


def _position(position: Index) -> tuple[Attribute, list[SSAValue]]:
    number, operands = (position, []) if isinstance(position, int) else (DYNAMIC_INDEX, [position])
    return DenseArrayBase.from_list(i64, [number]), operands


def _as_vector(code: Code, value: SSAValue) -> SSAValue:
    return value if ops.lanes_of(value) else code.make("vector.broadcast", [value], ops.shaped(value.type, 1))


def _like(code: Code, vector: SSAValue, result: SSAValue) -> SSAValue:
    return vector if ops.lanes_of(result) else _lane(code, vector, 0)


def _overwritten(code: Code, vector: SSAValue, lanes: Values, part: SSAValue) -> SSAValue:
    mask = np.arange(count := ops.lanes_of(vector) or 0)
    mask[np.ravel(lanes)] = count + np.arange(np.size(lanes))
    return code.shuffle(vector, part, mask.tolist())


def _start(code: Code, op: Operation, shape: Shape, dynamic: Iterable[SSAValue]) -> Index:
    """The first lane at a position. One that is outside would give poison, so it may give any."""
    start: Index = 0
    position = mixed(numbers_in(op, "static_position"), dynamic)
    for size, index in zip(shape, [*position, *[0] * len(shape)], strict=False):
        inside = index % size if isinstance(index, int) else code.make("arith.minui", [index, code.index(size - 1)])
        start = code.sum(code.product(start, size), inside)
    return start


def _extract(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    vector, result = op.operands[0], op.results[0]
    start = _start(code, op, shapes.operands[0], op.operands[1:])
    if not (count := ops.lanes_of(result)):
        return _lane(code, vector, start)
    if isinstance(start, int):
        return code.pick(vector, range(start, start + count))
    return _from_lanes(code, result, (_lane(code, vector, code.sum(start, k)) for k in range(count)))


def _insert(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    part, vector = op.operands[:2]
    start = _start(code, op, shapes.operands[1], op.operands[2:])
    if not (count := ops.lanes_of(part)):
        return _with_lane(code, vector, start, part)
    if isinstance(start, int):
        return _overwritten(code, vector, start + np.arange(count), part)
    for k in range(count):
        vector = _with_lane(code, vector, code.sum(start, k), _lane(code, part, k))
    return vector


def _from_lanes(code: Code, like: SSAValue, values: Iterable[SSAValue]) -> SSAValue:
    return reduce(lambda vector, lane: _with_lane(code, vector, *lane), enumerate(values), code.splat(0, like))


def _broadcast(code: Code, op: Operation, shapes: Shapes) -> SSAValue | None:
    if not ops.lanes_of(op.operands[0]):
        return None
    return _picked(code, op.operands[0], np.broadcast_to(numbered(shapes.operands[0]), shapes.results[0]))


def _shuffle(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    rows = np.arange(sum(map(math.prod, shapes.operands))).reshape(-1, *shapes.results[0][1:])
    return code.shuffle(op.operands[0], op.operands[1], rows[numbers_in(op, "mask")].ravel().tolist())


def _transpose(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    return _picked(code, op.operands[0], numbered(shapes.operands[0]).transpose(numbers_in(op, "permutation")))


def _slices(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(offset, offset + size) for offset, size in zip(offsets, sizes, strict=False))


def _extract_slice(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    lanes = numbered(shapes.operands[0])[_slices(numbers_in(op, "offsets"), shapes.results[0])]
    return _picked(code, op.operands[0], lanes)


def _insert_slice(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    part, whole = shapes.operands
    lanes = numbered(whole)[_slices(numbers_in(op, "offsets"), [*[1] * (len(whole) - len(part)), *part])]
    return _overwritten(code, op.operands[1], lanes, op.operands[0])


def _interleave(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    return code.shuffle(op.operands[0], op.operands[1], numbered((2, math.prod(shapes.operands[0]))).T.ravel().tolist())


def _deinterleave(code: Code, op: Operation, shapes: Shapes) -> Sequence[SSAValue]:
    return [code.pick(op.operands[0], range(first, math.prod(shapes.operands[0]), 2)) for first in (0, 1)]


def below(code: Code, steps: Sequence[int], start: Index, limit: Index, predicate: str) -> SSAValue:
    """The lanes in which `start` plus their step is less than the limit."""

    def spread(index: Index) -> SSAValue:
        whole = code.cast("arith.index_cast", code.index(index), i64)
        return code.make("vector.broadcast", [whole], ops.shaped(i64, len(steps)))

    positions = code.constant(steps, i64, len(steps))
    return code.compare(
        predicate, positions if start == 0 else code.make("arith.addi", [spread(start), positions]), spread(limit)
    )


def _mask(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    limits = op.operands or numbers_in(op, "mask_dim_sizes")
    coordinates = np.indices(shapes.results[0] or (1,))
    tests = (below(code, along.ravel().tolist(), 0, n, "slt") for along, n in zip(coordinates, limits, strict=True))
    return code.chain("arith.andi", tests)


def _combiner(op: Operation) -> str:
    held: Any = op.properties.get("kind")
    kind = held.data.value if held else "add"
    return f"arith.{kind}" + ("" if kind.startswith(("min", "max")) else "i" if ops.is_integer(op.results[0]) else "f")


def _product(code: Code, a: SSAValue, b: SSAValue) -> SSAValue:
    return code.make("arith.muli" if ops.is_integer(a) else "arith.mulf", [a, b])


def _terms(lanes: Values, reduced: Sequence[int]) -> Values:
    """A row of lanes for each point of the reduced axes."""
    moved = np.moveaxis(lanes, list(reduced), list(range(len(reduced))))
    return moved.reshape(math.prod(moved.shape[: len(reduced)]), -1)


def _multi_reduction(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    vector, initial = op.operands
    rows = _terms(numbered(shapes.operands[0]), sorted(numbers_in(op, "reduction_dims")))
    terms = [_as_vector(code, initial), *(_picked(code, vector, row) for row in rows)]
    return _like(code, code.chain(_combiner(op), terms), op.results[0])


def _ordered_reduction(code: Code, op: Operation, shapes: Shapes) -> SSAValue | None:
    vector, *initial = op.operands
    if (name := _combiner(op)) not in ("arith.addf", "arith.mulf"):
        return None
    return code.chain(name, [*initial, *(_lane(code, vector, k) for k in range(shapes.operands[0][0]))])


def _outer_product(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    a, b, *initial = op.operands
    rows, columns = np.indices((math.prod(shapes.operands[0]), math.prod(shapes.operands[1])))
    a, b = _picked(code, a, rows), _picked(code, _as_vector(code, b), columns)
    if initial and _combiner(op) == "arith.addf":
        return code.make("math.fma", [a, b, *initial])
    return code.chain(_combiner(op), [_product(code, a, b), *initial])


def _contract(code: Code, op: Operation, shapes: Shapes) -> SSAValue:
    maps = [[dim.position for dim in map.data.results] for map in cast(Any, op.properties["indexing_maps"])]
    sizes = {
        dim: size
        for dims, shape in zip(maps, shapes.operands, strict=True)
        for dim, size in zip(dims, shape, strict=True)
    }
    order = [*(dim for dim in sorted(sizes) if dim not in maps[2]), *maps[2]]
    points = dict(zip(order, np.indices([sizes[dim] for dim in order]), strict=True))
    count, element = math.prod(shapes.results[0]), ops.element_of(op.results[0])

    def factors(position: int) -> list[SSAValue]:
        vector, lanes = op.operands[position], numbered(shapes.operands[position])
        if ops.element_of(vector) != element:
            is_whole = ops.is_integer(vector)
            vector = (
                code.resize(vector, bits_of(element), True) if is_whole else code.cast("arith.extf", vector, element)
            )
        return [
            _picked(code, vector, row) for row in lanes[*(points[dim] for dim in maps[position])].reshape(-1, count)
        ]

    products = (_product(code, *pair) for pair in zip(factors(0), factors(1), strict=True))
    return _like(code, code.chain(_combiner(op), [_as_vector(code, op.operands[2]), *products]), op.results[0])


RULES: dict[str, Rule] = {
    **dict.fromkeys(("vector.create_mask", "vector.constant_mask"), _mask),
    "vector.broadcast": _broadcast,
    "vector.contract": _contract,
    "vector.deinterleave": _deinterleave,
    "vector.extract": _extract,
    "vector.extract_strided_slice": _extract_slice,
    "vector.from_elements": lambda code, op, _: _from_lanes(code, op.results[0], op.operands),
    "vector.insert": _insert,
    "vector.insert_strided_slice": _insert_slice,
    "vector.interleave": _interleave,
    "vector.multi_reduction": _multi_reduction,
    "vector.outerproduct": _outer_product,
    "vector.shape_cast": lambda code, op, _: op.operands[0],
    "vector.shuffle": _shuffle,
    "vector.to_elements": lambda code, op, _: [_lane(code, op.operands[0], k) for k in range(len(op.results))],
    "vector.transpose": _transpose,
}
STRICT_RULES: dict[str, Rule] = {"vector.reduction": _ordered_reduction}
