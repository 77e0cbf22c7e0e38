"""Writes the `vector` ops that move lanes, as swizzles and vector literals."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from xdsl.dialects import vector
from xdsl.ir import Operation, SSAValue

from lamina.backends.opencl.arithmetic import common_type
from lamina.backends.opencl.terms import BOOL, Term, Type, assembled, call, convert, literal, prefix, swizzle
from lamina.backends.opencl.writer import Refusal, Rule, Writer
from lamina.passes import ops
from lamina.target import OPENCL_LANES

_FLAG = Type("signed", 8)  # a lane of a mask


def _is_true(lane: Term) -> Term:
    return convert(lane, BOOL) if lane.type.lanes == 1 else lane


def _as_flag(term: Term) -> Term:
    return convert(prefix("-", convert(term, Type("signed", 32))), _FLAG) if term.type == BOOL else term


def _broadcast(w: Writer, op: Operation, value: SSAValue) -> Term:
    lanes, term = w.type_of(op.results[0].type).lanes, w.named(value)
    return term if lanes == term.type.lanes else convert(_as_flag(term), _as_flag(term).type.times(lanes))


def _picked(w: Writer, op: Operation, picks: Sequence[tuple[SSAValue, int]]) -> Term:
    """Those lanes of those values."""
    runs = [(value, len(list(group))) for value, group in groupby(value for value, _ in picks)]
    counts = Counter(value for value, _ in runs)
    for value, length in runs:
        lanes = w.terms[value].type.lanes
        if counts[value] > 1 or length not in OPENCL_LANES or (length > 1 and lanes == 1) or lanes > OPENCL_LANES[0]:
            w.named(value)
    type = common_type(w, op, *counts).times(1)
    if len(picks) == 1:
        lane = swizzle(w.term(picks[0][0]), [picks[0][1]])
        return _is_true(lane) if ops.bits_of(op.results[0]) == 1 else lane
    is_long_mask = ops.bits_of(op.results[0]) == 1 and len(picks) > OPENCL_LANES[0]
    element = _FLAG if type == BOOL or is_long_mask else type
    terms = {value: convert(_as_flag(w.term(value)), element.times(w.terms[value].type.lanes)) for value in counts}
    w.type_of(op.results[0].type)
    return assembled([(terms[value], lane) for value, lane in picks])


def _lanes(value: SSAValue) -> list[tuple[SSAValue, int]]:
    return [(value, lane) for lane in range(ops.lanes_of(value) or 1)]


def _shuffle(w: Writer, op: Operation, a: SSAValue, b: SSAValue) -> Term:
    if a.type == b.type == op.results[0].type and ops.lanes_of(a) not in OPENCL_LANES:
        type = common_type(w, op, a, b)
        return call("__builtin_shufflevector", [w.term(a, type), w.term(b, type), *map(str, ops.mask_of(op))], type)
    lanes = _lanes(a) + _lanes(b)
    return _picked(w, op, [lanes[max(lane, 0)] for lane in ops.mask_of(op)])


def _position(op: vector.ExtractOp | vector.InsertOp) -> int:
    if op.dynamic_position or len(op.static_position) != 1:
        raise Refusal(f"OpenCL has only a fixed lane for `{op.name}`; run `gpu-split-vectors` first")
    return op.static_position.get_values()[0]


def _extract(w: Writer, op: vector.ExtractOp, value: SSAValue, *_: SSAValue) -> Term:
    return _picked(w, op, [(value, _position(op))])


def _insert(w: Writer, op: vector.InsertOp, new: SSAValue, value: SSAValue, *_: SSAValue) -> Term:
    return _picked(w, op, [(new, 0) if lane[1] == _position(op) else lane for lane in _lanes(value)])


def _from_lanes(w: Writer, op: Operation, *values: SSAValue) -> Term:
    """Its idiom has the vectors that the elements were extracted from."""
    positions = (
        0 if element is value else _position(ops.owner(element))  # pyright: ignore[reportArgumentType]
        for element, value in zip(op.operands, values, strict=True)
    )
    return _picked(w, op, list(zip(values, positions, strict=True)))


def _step(w: Writer, op: Operation) -> Term:
    type = w.type_of(op.results[0].type)
    return assembled([(literal(lane, type.times(1)), 0) for lane in range(type.lanes)])


def _reduction(w: Writer, op: vector.ReductionOp, mask: SSAValue, *initial: SSAValue) -> Term:
    function = {"and": "all", "or": "any"}.get(op.kind.data.value)
    if function is None or initial or ops.bits_of(mask) != 1:
        raise Refusal("OpenCL reduces only masks; run `gpu-split-vectors` first")
    term = w.term(mask)
    return term if term.type == BOOL else call(function, [term], BOOL)


RULES: dict[str, Rule] = {
    "vector.broadcast": _broadcast,
    "vector.shuffle": _shuffle,
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.from_elements": _from_lanes,
    "vector.step": _step,
    "vector.reduction": _reduction,
}
