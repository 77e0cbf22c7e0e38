"""Finds the clamps before a truncation that a saturating instruction makes needless."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from lamina.analysis.ranges import FULL, Range
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.matching import stated_range
from lamina.passes.ops import made_by
from lamina.scalars import Element

_BOUNDS = ("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")


class Saturation(NamedTuple):
    """`value`, read as signed or not, is to be saturated to `limits` and then clamped to `bounds`."""

    value: SSAValue
    is_signed: bool
    limits: Range
    bounds: Range

    def finished(self, at: Cursor, saturated: SSAValue) -> SSAValue:
        sign = "s" if self.limits.lo else "u"
        if self.bounds.lo > self.limits.lo:
            saturated = at.make(f"arith.max{sign}i", [saturated, at.splat(self.bounds.lo, saturated)])
        if self.bounds.hi < self.limits.hi:
            saturated = at.make(f"arith.min{sign}i", [saturated, at.splat(self.bounds.hi, saturated)])
        return saturated


def saturation_of(source: SSAValue, bits: int) -> Saturation | None:
    """What gives the same as its truncation to so many bits, if its values are known to fit them."""
    value, steps, half = source, list[tuple[str, int]](), 1 << ops.bits_of(source) - 1
    while (op := made_by(value, *_BOUNDS)) and (bound := constant_of(op.operands[1])) is not None:
        value, steps = op.operands[0], [(op.name, int(bound) % (2 * half) if "ui" in op.name else int(bound)), *steps]
    is_signed = not steps or steps[0][0].endswith("si")
    lo, hi = (-half, half - 1) if is_signed else (0, 2 * half - 1)
    for name, bound in steps:
        if name.endswith("si") != is_signed and not (lo >= 0 and max(hi, bound) < half):
            return None
        choose = min if "min" in name else max
        lo, hi = choose(lo, bound), choose(hi, bound)
    stated = stated_range(source)
    known = Range(max(lo, stated.lo), min(hi, stated.hi)) if stated else Range(lo, hi)
    limits = next((full for sign in "ui" if known.within(full := FULL[Element[f"{sign}{bits}"]])), None)
    return limits and Saturation(value, is_signed, limits, Range(lo, hi))
