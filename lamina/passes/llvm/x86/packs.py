"""Narrows registers by pairs with the instructions that saturate, which also saves the clamps before them."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Operation, SSAValue

from lamina.analysis.ranges import FULL, Range
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.matching import by_constant, float_bound, parts_of, picked_from, stated_range
from lamina.passes.llvm.registers import bytes_of, fills_registers
from lamina.passes.llvm.x86.conversions import converted
from lamina.passes.llvm.x86.registers import LANE_BYTES, PACKS, PSHUFB, by_register
from lamina.passes.ops import made_by
from lamina.scalars import Element
from lamina.target import Target


class _Register(NamedTuple):
    value: SSAValue
    lanes: Sequence[int]  # which of the sources' it holds


def pack(truncation: Operation, target: Target) -> SSAValue | None:
    """trunci(v) -> packs, where v fits. Their lanes come out in turns, so a permute follows."""
    if not (limits := _limits(truncation)):
        return None
    at, result = Cursor(truncation), truncation.results[0]
    source, ceiling = _without_ceiling(_unclamped(at, target, truncation.operands[0], limits), limits)
    registers = _packed(at, target, _registers(at, target, source), limits)
    if ceiling:
        registers = [r._replace(value=at.make("arith.minui", [r.value, at.splat(ceiling, r.value)])) for r in registers]
    held = [lane for register in registers for lane in register.lanes]
    return at.pick(at.concatenate([r.value for r in registers]), map(held.index, range(ops.lanes_of(result) or 0)))


def packed_channels(shuffle: Operation, target: Target) -> SSAValue | None:
    """interleave(trunci(r), trunci(g), trunci(b)) -> packs of the three or four together, from 32 bits to bytes."""
    source, limits = picked_from(shuffle.results[0]), FULL[Element.u8]
    channels = [made_by(part, "arith.trunci") for part in parts_of(source)] if source else []
    wide = [op.operands[0] for op in channels if op and ops.bits_of(op.operands[0]) == 32 and _limits(op) == limits]
    count, mask = len(channels), ops.mask_of(shuffle)
    if count not in (3, 4) or len(wide) < count or len({value.type for value in wide}) > 1:
        return None
    lanes = ops.lanes_of(wide[0]) or 0
    if [lane % lanes for lane in mask] != [place // count for place in range(count * lanes)]:
        return None
    at, pixels, words = Cursor(shuffle), LANE_BYTES // 4, list[SSAValue]()
    split = [_registers(at, target, _unclamped(at, target, value, limits), k * lanes) for k, value in enumerate(wide)]
    for registers in zip(*split, strict=True):
        ((value, held),) = _packed(at, target, registers, limits)
        starts = range(registers[0].lanes[0] * count, (registers[0].lanes[-1] + 1) * count, pixels * count)
        picks = [held.index(mask[s + k % (pixels * count)]) % LANE_BYTES for s in starts for k in range(LANE_BYTES)]
        ordered = by_register(at, target, PSHUFB, [value, at.constant(picks, i8, len(picks))], i8)
        words.append(at.pick(at.bitcast(ordered, i32), (k for k in range(len(picks) // 4) if k % 4 < count)))
    return at.bitcast(at.concatenate(words), i8)


def _limits(truncation: Operation) -> Range | None:
    """Those of the signed or unsigned type to which a pack could saturate without changing a value."""
    (source,), bits = truncation.operands, ops.bits_of(truncation.results[0])
    known = stated_range(source)
    if not known or ops.bits_of(source) > 32 or bits not in (8, 16) or not fills_registers(source):
        return None
    return next((full for letter in "ui" if known.within(full := FULL[Element[f"{letter}{bits}"]])), None)


def _unclamped(at: Cursor, target: Target, value: SSAValue, limits: Range) -> SSAValue:
    """A value that saturates to the same."""
    below, hi = by_constant(value, "arith.minsi" if made_by(value, "arith.minsi") else "arith.minui")
    inner, lo = by_constant(below if hi == limits.hi else value, "arith.maxsi")
    if lo == limits.lo and (lo == 0 or not made_by(value, "arith.minui")):
        return inner
    if conversion := made_by(value, "arith.fptosi"):
        return _unclamped_float(at, target, conversion, limits) or value
    return value


def _without_ceiling(value: SSAValue, limits: Range) -> tuple[SSAValue, float | None]:
    """v and k for `clamp(v, 0, k)`: the pack sees to the 0, and k costs half as much after it."""
    below, ceiling = by_constant(value, "arith.minui")
    inner, floor = by_constant(below, "arith.maxsi")
    return (inner, ceiling) if ceiling and floor == limits.lo == 0 < ceiling < limits.hi else (value, None)


def _unclamped_float(at: Cursor, target: Target, conversion: Operation, limits: Range) -> SSAValue | None:
    """The instruction converts NaN, and whatever is too low, to the least integer, which then saturates to 0."""
    rounding = made_by(conversion.operands[0], "math.roundeven")
    below, hi = float_bound((rounding or conversion).operands[0], upper=True)
    inner, lo = float_bound(below, upper=False)
    if limits.lo or lo is None or not -0.5 < lo <= 0 or ops.bits_of(inner) != 32:
        return None
    if hi is not None:
        inner = at.make("arith.select", [at.compare("olt", top := at.splat(hi, inner), inner), top, inner])
    return converted(at, target, inner, nearest=rounding is not None)


def _registers(at: Cursor, target: Target, value: SSAValue, first: int = 0) -> list[_Register]:
    lanes = 8 * min(bytes_of(value), target.vector_bytes) // ops.bits_of(value)
    parts = enumerate(at.split(value, lanes))
    return [_Register(part, range(first + k * lanes, first + (k + 1) * lanes)) for k, part in parts]


def _packed(at: Cursor, target: Target, registers: Sequence[_Register], limits: Range) -> Sequence[_Register]:
    """A register with no other to pair with is paired with itself."""
    bits = ops.bits_of(registers[0].value)
    is_last, part = (limits.hi - limits.lo).bit_length() == bits // 2, 8 * LANE_BYTES // bits
    names, packed = PACKS[bits, is_last and limits.lo == 0], list[_Register]()
    for a, b in zip(registers[::2], [*registers[1::2], registers[-1]], strict=False):
        lanes = [lane for k in range(0, len(a.lanes), part) for r in (a, b) for lane in r.lanes[k : k + part]]
        packed.append(_Register(by_register(at, target, names, [a.value, b.value], ops.integer(bits // 2)), lanes))
    return packed if is_last else _packed(at, target, packed, limits)
