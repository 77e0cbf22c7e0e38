"""Gathers the lanes of a strided load with few shuffles, from loads that each fill a register or a part of one."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, Operation, SSAValue

from lamina.dialects.upstream.defining import bits_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.matching import parts_of, picked_from, shuffled_load
from lamina.passes.llvm.registers import bytes_of, fills_registers
from lamina.passes.llvm.x86.registers import LANE_BYTES, PSHUFB, by_register
from lamina.target import Target

_ZEROED = -128  # as an index of `pshufb`


def rearranged_load(op: Operation, target: Target) -> SSAValue | None:
    """shuffle(concatenate(shuffle(load), shuffle(load))) -> shuffle(load), as when channels only change places."""
    source = picked_from(op.results[0])
    parts = parts_of(source) if source else []
    load, *others = {shuffled_load(part) for part in parts} or [None]
    if not load or others or len(parts) < 2:
        return None
    positions = [position for part in parts for position in ops.mask_of(ops.owner(part))]
    return Cursor(op).shuffle(load.results[0], load.results[0], (positions[lane] for lane in ops.mask_of(op)))


def permuted_load(op: Operation, target: Target) -> SSAValue | None:
    """shuffle(load) -> shuffles of several short loads, none of which leaves the stretch that the long one covers."""
    result, load = op.results[0], shuffled_load(op.results[0])
    register = min(bytes_of(result) & -bytes_of(result), target.vector_bytes)
    if not load or register < LANE_BYTES or bytes_of(load.results[0]) <= register:
        return None
    at, size = Cursor(load), ops.bits_of(result) // 8
    chunks = _chunks(ops.mask_of(op), register // size)
    if _permutes_any(target, size):
        return at.concatenate([_across_lanes(at, load, chunk) for chunk in chunks])
    if size <= 2 or bytes_of(load.results[0]) <= 2 * bytes_of(result):
        return at.concatenate([_within_lanes(at, target, load, chunk, ops.element_of(result)) for chunk in chunks])
    return None


def widened_load(extension: Operation, target: Target) -> SSAValue | None:
    """extui(shuffle(load)) -> the same shuffles, with zeros between the lanes."""
    (source,), result = extension.operands, extension.results[0]
    load = shuffled_load(source)
    if not load or not fills_registers(result) or bytes_of(load.results[0]) < LANE_BYTES:
        return None
    if ops.bits_of(source) not in (8, 16) or _permutes_any(target, ops.bits_of(source) // 8):
        return None
    at, lanes = Cursor(load), 8 * min(bytes_of(result), target.vector_bytes) // ops.bits_of(result)
    chunks = _chunks(ops.mask_of(ops.owner(source)), lanes)
    return at.concatenate([_within_lanes(at, target, load, chunk, ops.element_of(result)) for chunk in chunks])


def _permutes_any(target: Target, size: int) -> bool:
    """Whether one instruction takes elements of this size from anywhere in two registers."""
    return target.has("avx512vbmi" if size == 1 else "avx512bw")


def _chunks(positions: Sequence[int], length: int) -> list[Sequence[int]]:
    return [positions[start : start + length] for start in range(0, len(positions), length)]


def _windows(load: Operation, positions: Sequence[int], width: int, grid: int) -> list[range]:
    """Stretches that cover the positions. They start on a grid, so that other shuffles of the load share them."""
    windows: list[range] = []
    for position in sorted(positions):
        if not windows or position not in windows[-1]:
            start = min(position // grid * grid, (ops.lanes_of(load.results[0]) or 0) - width)
            windows.append(range(start, start + width))
    return windows


def _load(at: Cursor, load: Operation, window: range) -> SSAValue:
    return at.load(load.operands[0], at.offset(load.operands[1], window.start), len(window))


def _across_lanes(at: Cursor, load: Operation, positions: Sequence[int]) -> SSAValue:
    """Each further window is merged in by one two-source permute."""
    width = len(positions)
    first, *rest = _windows(load, positions, width, width)
    value, held = _load(at, load, first), [p - first.start if p in first else 0 for p in positions]
    for window in rest:
        mask = [width + p - window.start if p in window else lane for p, lane in zip(positions, held, strict=True)]
        value, held = at.shuffle(value, _load(at, load, window), mask), list(range(width))
    return at.pick(value, held)


def _within_lanes(
    at: Cursor, target: Target, load: Operation, positions: Sequence[int], element: Attribute
) -> SSAValue:
    """Each 16-byte lane is loaded from windows of its own, and `pshufb` zeroes what another window supplies."""
    size, wide = ops.bits_of(load.results[0]) // 8, bits_of(element) // 8
    width, lanes = LANE_BYTES // size, _chunks(positions, LANE_BYTES // wide)
    covers = [_windows(load, lane, width, max(width // 2, 1)) for lane in lanes]
    parts: list[SSAValue] = []
    for number in range(max(map(len, covers))):
        windows = [cover[min(number, len(cover) - 1)] for cover in covers]
        picks = [
            (p - window.start) * size + byte if p in window and byte < size else _ZEROED
            for lane, window in zip(lanes, windows, strict=True)
            for p in lane
            for byte in range(wide)
        ]
        source = at.bitcast(at.concatenate([_load(at, load, window) for window in windows]), i8)
        parts.append(by_register(at, target, PSHUFB, [source, at.constant(picks, i8, len(picks))], i8))
    return at.bitcast(reduce(lambda a, b: at.make("arith.ori", [a, b]), parts), element)
