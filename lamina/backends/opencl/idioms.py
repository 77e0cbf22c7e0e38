"""Finds the runs of ops that are exactly one of OpenCL's built-in functions."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from lamina.analysis.ranges import Range
from lamina.dialects.upstream.defining import constant_of
from lamina.dialects.upstream.gpu_kernels import PlaceOp
from lamina.passes import ops
from lamina.passes.lifting import stated_range
from lamina.passes.ops import made_by
from lamina.target import Device


class Idiom(NamedTuple):
    """What an op is written as. Its name is a key of the rules, as an op's is."""

    name: str
    operands: tuple[SSAValue, ...]


def _nested(op: Operation, name: str) -> tuple[Operation, SSAValue] | None:
    """For a commutative op, the operand that only it uses and is of that kind, and the other."""
    for one, other in (op.operands, op.operands[::-1]):
        if (inner := made_by(one, name)) and one.has_one_use():
            return inner, other
    return None


def _signed_range(value: SSAValue) -> Range:
    if (number := constant_of(value)) is not None:
        return Range(number, number)
    half, known = 1 << ops.bits_of(value) - 1, stated_range(value)
    return known if known and known.within(Range(-half, half - 1)) else Range(-half, half - 1)


def _clamp(op: Operation) -> Idiom | None:
    """`clamp` is undefined if its bounds cross."""
    if not (found := _nested(op, op.name.replace("min", "max"))):
        return None
    (value, lo), hi = found[0].operands, found[1]
    low, high = _signed_range(lo), _signed_range(hi)
    is_ordered = low.hi <= high.lo and (op.name == "arith.minsi" or low.lo >= 0)
    return Idiom(op.name.replace("arith.min", "clamp."), (value, lo, hi)) if is_ordered else None


def _place(op: Operation) -> Idiom | None:
    return Idiom("place", ()) if isinstance(op.operands[0].owner, PlaceOp) else None


def _high_product(op: Operation) -> Idiom | None:
    bits, shift = ops.bits_of(op.results[0]), made_by(op.operands[0], "arith.shrui")
    if not shift or constant_of(shift.operands[1]) != bits or ops.bits_of(op.operands[0]) != 2 * bits:
        return None
    if not (product := made_by(shift.operands[0], "arith.muli")):
        return None
    factors = [cast.operands[0] if (cast := made_by(value, "arith.extui")) else value for value in product.operands]
    are_narrow = (
        ops.bits_of(f) == bits or (constant_of(f) is not None and 0 <= constant_of(f) < 1 << bits) for f in factors
    )
    return Idiom("mul_hi", tuple(factors)) if all(are_narrow) else None


def _saturated_integer(op: Operation) -> Idiom | None:
    limit = made_by(op.operands[0], "arith.minsi")
    if not limit or not (clamp := _clamp(limit)):
        return None
    size, (value, *bounds) = 1 << ops.bits_of(op.results[0]), clamp.operands
    kinds = {(0, size - 1): "saturate.ui", (-size // 2, size // 2 - 1): "saturate.si"}
    name = kinds.get((constant_of(bounds[0]), constant_of(bounds[1])))
    return Idiom(name, (value,)) if name else None


def _limited(value: SSAValue, is_top: bool) -> tuple[SSAValue, float] | None:
    """`x < bound ? x : bound`, or for the bottom `bound < x ? x : bound`."""
    select = made_by(value, "arith.select")
    if not select or not (test := made_by(select.operands[0], "arith.cmpf")) or ops.predicate_of(test) != "olt":
        return None
    _, inner, bound = select.operands
    left, right = test.operands if is_top else test.operands[::-1]
    is_same = left is inner and constant_of(bound) is not None and constant_of(right) == constant_of(bound)
    return (inner, constant_of(bound)) if is_same else None


def _saturated_float(op: Operation) -> Idiom | None:
    """To an unsigned type, since both ways take NaN to 0."""
    if not (whole := made_by(op.operands[0], "arith.fptosi")):
        return None
    rounded = made_by(whole.operands[0], "math.roundeven")
    top = _limited((rounded or whole).operands[0], is_top=True)
    bottom = top and _limited(top[0], is_top=False)
    if not top or not bottom or not -0.5 < bottom[1] <= 0 or top[1] != (1 << ops.bits_of(op.results[0])) - 1:
        return None
    return Idiom("saturate.rounding" if rounded else "saturate.ui", (bottom[0],))


def _from_lanes(op: Operation) -> Idiom:
    """Neighbouring lanes of one vector can be taken together."""
    extracts = (made_by(element, "vector.extract") for element in op.operands)
    sources = (
        e.operands[0] if e and len(e.operands) == 1 else old for e, old in zip(extracts, op.operands, strict=True)
    )
    return Idiom(op.name, tuple(sources))


_FINDERS: dict[str, list[Callable[[Operation], Idiom | None]]] = {
    "vector.from_elements": [_from_lanes],
    "arith.index_cast": [_place],
    "arith.minsi": [_clamp],
    "arith.minui": [_clamp],
    "arith.trunci": [_high_product, _saturated_integer, _saturated_float],
}


_SLOW_ON_CPUS = (
    _high_product,
    _saturated_integer,
    _saturated_float,
)  # where the driver finds one instruction for the ops themselves


def idiom_of(op: Operation, device: Device) -> Idiom:
    """The op as it stands, if nothing better is found."""
    finders = (find for find in _FINDERS.get(op.name, ()) if device.is_gpu or find not in _SLOW_ON_CPUS)
    found = (idiom for find in finders if (idiom := find(op)))
    return next(found, None) or Idiom(op.name, tuple(op.operands))
