"""The high half of a product of 16-bit numbers: a fixed-point product, or what a division by a constant becomes."""

from xdsl.dialects.builtin import i16
from xdsl.ir import Operation, SSAValue

from lamina.analysis.ranges import FULL, Range
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.matching import as_short, range_of, scaled_product
from lamina.passes.llvm.x86.registers import LANE_BYTES, PMULHRSW, PMULHUW, PMULHW, by_register
from lamina.scalars import Element
from lamina.target import Target


def high_product(truncation: Operation, target: Target) -> SSAValue | None:
    """trunci(a * b >> 16) -> pmulhuw or pmulhw, and trunci(a * b + 2^14 >> 15) -> pmulhrsw.

    A smaller shift is made up for in a constant factor.
    """
    (source,), result = truncation.operands, truncation.results[0]
    lanes, product = ops.lanes_of(result) or 0, scaled_product(source)
    if not product or ops.bits_of(source) != 32 or 2 * lanes < LANE_BYTES or lanes.bit_count() > 1:
        return None
    a, b, missing = product.a, product.b, (15 if product.rounds else 16) - product.shift
    if missing < 0 or (missing and constant_of(b) is None):
        return None
    factor = None if constant_of(b) is None else constant_of(b) << missing
    known = [range_of(a), range_of(b) if factor is None else Range(factor, factor)]
    choices = [(PMULHRSW, Element.i16)] if product.rounds else [(PMULHUW, Element.u16), (PMULHW, Element.i16)]
    for names, element in choices:
        if all(values.within(FULL[element]) for values in known):
            at = Cursor(truncation)
            short = as_short(at, a)
            other = as_short(at, b) if factor is None else at.splat(factor, short)
            high = by_register(at, target, names, [short, other], i16)
            ops.owner(high).attributes.update(ops.owner(source).attributes)  # its range
            return at.resize(high, ops.bits_of(result))
    return None
