"""Gathers the lanes of a strided load with few shuffles, from loads that each fill a register or a part of one."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.llvm.x86.registers import LANE_BYTES, PSHUFB, by_register, bytes_of, fills_registers
from lamina.passes.vector.cursor import Cursor
from lamina.target import Target

_ZEROED = -128  # as an index of `pshufb`


def shuffled_load(value: SSAValue) -> Operation | None:
    """The `vector.load`, if the value is a choice of its lanes."""
    op = value.owner
    if isinstance(op, Operation) and op.name == "vector.shuffle" and op.operands[0] is op.operands[1]:
        source = op.operands[0].owner
        return source if isinstance(source, Operation) and source.name == "vector.load" else None
    return None


def permuted_load(op: Operation, target: Target) -> SSAValue | None:
    """shuffle(load) -> shuffles of several short loads, none of which leaves the stretch that the long one covers."""
    result, load = op.results[0], shuffled_load(op.results[0])
    if not load or not fills_registers(result) or bytes_of(load.results[0]) <= bytes_of(result):
        return None
    at, size, mask = Cursor(load), ops.bits_of(result) // 8, ops.mask_of(op)
    register = min(bytes_of(result), target.vector_bytes) // size
    chunks = [mask[start : start + register] for start in range(0, len(mask), register)]
    if target.has("avx512vbmi" if size == 1 else "avx512bw"):
        return at.concatenate([_across_lanes(at, load, chunk) for chunk in chunks])
    if size <= 2:
        return at.concatenate([_within_lanes(at, target, load, chunk) for chunk in chunks])
    return None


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


def _within_lanes(at: Cursor, target: Target, load: Operation, positions: Sequence[int]) -> SSAValue:
    """Each 16-byte lane is loaded from windows of its own, and `pshufb` zeroes what another window supplies."""
    size = ops.bits_of(load.results[0]) // 8
    width = LANE_BYTES // size
    lanes = [positions[start : start + width] for start in range(0, len(positions), width)]
    covers = [_windows(load, lane, width, width // 2) for lane in lanes]
    parts: list[SSAValue] = []
    for number in range(max(map(len, covers))):
        windows = [cover[min(number, len(cover) - 1)] for cover in covers]
        picks = [
            (p - window.start) * size + byte if p in window else _ZEROED
            for lane, window in zip(lanes, windows, strict=True)
            for p in lane
            for byte in range(size)
        ]
        source = at.bitcast(at.concatenate([_load(at, load, window) for window in windows]), i8)
        parts.append(by_register(at, target, PSHUFB, [source, at.constant(picks, i8, len(picks))], i8))
    return at.bitcast(reduce(lambda a, b: at.make("arith.ori", [a, b]), parts), ops.element_of(load.results[0]))
