"""Converts the `vector` ops that move and combine lanes."""

from functools import reduce
from typing import Any, cast

from xdsl.dialects import vector
from xdsl.dialects.builtin import DenseArrayBase, DenseIntOrFPElementsAttr, IntegerType, VectorType
from xdsl.ir import Operation, SSAValue

from lamina.dialects.upstream.defining import kind_of, lanes_of
from lamina.passes.llvm.function import Function, Rule, result_type, unsupported

_UNUSED_LANE = -1
_REDUCTIONS = {
    "integer": {
        **{name: name for name in ("add", "mul", "and", "or", "xor")},
        "minsi": "smin",
        "maxsi": "smax",
        "minui": "umin",
        "maxui": "umax",
    },
    "float": {
        "add": "fadd",
        "mul": "fmul",
        **{f"{name}f": name for name in ("minnum", "maxnum", "minimum", "maximum")},
    },
}


def _length(value: SSAValue) -> int:
    return lanes_of(value.type) or 0


def _lanes(function: Function, value: SSAValue, mask: list[int] | range) -> SSAValue:
    return function.shuffle(value, function.poison(value.type), list(mask))


def _broadcast(function: Function, op: Operation, value: SSAValue) -> SSAValue:
    type = result_type(op)
    if value.type == type:
        return value
    if not _length(value):
        value = function.emit("insertelement", (function.poison(type), value, function.constant(0)), type)
    return _lanes(function, value, [0] * (lanes_of(type) or 0))


def _step(function: Function, op: Operation) -> SSAValue:
    type = cast(VectorType[IntegerType], result_type(op))
    return function.literal(DenseIntOrFPElementsAttr.from_list(type, range(type.element_count())), type)


def _shuffle(function: Function, op: vector.ShuffleOp, a: SSAValue, b: SSAValue) -> SSAValue:
    """LLVM wants operands of one length, so the shorter one is padded."""
    length = max(_length(a), _length(b))
    mask = [lane if lane < _length(a) else lane - _length(a) + length for lane in op.mask.get_values()]

    def padded(value: SSAValue) -> SSAValue:
        spare = length - _length(value)
        return _lanes(function, value, [*range(_length(value)), *[_UNUSED_LANE] * spare]) if spare else value

    return function.shuffle(padded(a), padded(b), mask)


def _position(function: Function, op: Operation, dynamic: tuple[SSAValue, ...]) -> SSAValue:
    static = cast(DenseArrayBase[Any], op.properties["static_position"]).get_values()
    if len(static) != 1:
        raise unsupported(f"a `{op.name}` of anything but one lane")
    return dynamic[0] if dynamic else function.constant(static[0])


def _extract(function: Function, op: Operation, value: SSAValue, *dynamic: SSAValue) -> SSAValue:
    return function.lane(value, _position(function, op, dynamic))


def _insert(function: Function, op: Operation, lane: SSAValue, value: SSAValue, *dynamic: SSAValue) -> SSAValue:
    return function.emit("insertelement", (value, lane, _position(function, op, dynamic)), value.type)


def _bitcast(function: Function, op: Operation, value: SSAValue) -> SSAValue:
    return function.cast("bitcast", value, result_type(op))


def _reduction(function: Function, op: vector.ReductionOp, value: SSAValue, *initial: SSAValue) -> SSAValue:
    kind, combiner = kind_of(value.type), op.kind.data.value
    if (name := _REDUCTIONS[kind].get(combiner)) is None:
        raise unsupported(f"a `{combiner}` reduction of {value.type}")

    def combined(a: SSAValue, b: SSAValue) -> SSAValue:
        is_intrinsic = combiner.startswith(("min", "max"))
        return function.call(f"llvm.{name}", [a, b], a.type) if is_intrinsic else function.binary(name, a, b)

    rest = list(initial)
    if kind == "integer":
        total = function.call(f"llvm.vector.reduce.{name}", [value], result_type(op))
    else:
        # Halving, with the odd lanes last, is one order on every CPU; LLVM's own have no order, or a slow one.
        while (length := _length(value)) > 1:
            half = length // 2
            if length % 2:
                rest.append(function.lane(value, length - 1))
            value = combined(_lanes(function, value, range(half)), _lanes(function, value, range(half, 2 * half)))
        total = function.lane(value, 0)
    return reduce(combined, rest, total)


RULES: dict[str, Rule] = {
    "vector.broadcast": _broadcast,
    "vector.step": _step,
    "vector.shuffle": _shuffle,
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.bitcast": _bitcast,
    "vector.reduction": _reduction,
}
