"""The high half of a doubled product: a fixed-point product, or what a division by a constant becomes."""

from xdsl.ir import Operation, SSAValue

from lamina.analysis.ranges import Range
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.arm.registers import REGISTER_BYTES, by_register
from lamina.passes.llvm.matching import range_of, scaled_product, unextended
from lamina.passes.llvm.registers import bytes_of, fills_registers
from lamina.target import Target


def high_product(shift: Operation, target: Target) -> SSAValue | None:
    """a * b >> 15 -> sqdmulh, and a * b + 2^14 >> 15 -> sqrdmulh, in lanes half as wide; the same for 31.

    A smaller shift is made up for in a constant factor, and a larger one follows.
    """
    result, bits = shift.results[0], ops.bits_of(shift.results[0]) // 2
    product = scaled_product(result)
    if not product or bits not in (16, 32) or not fills_registers(result) or bytes_of(result) == REGISTER_BYTES:
        return None
    rest, factor = product.shift - (bits - 1), constant_of(product.b)
    if rest >= bits or (rest < 0 and factor is None):
        return None
    factor = None if factor is None else int(factor) << max(-rest, 0)
    known = [range_of(product.a), range_of(product.b) if factor is None else Range(factor, factor)]
    least = -(1 << bits - 1)
    if not all(values.within(Range(least, ~least)) for values in known) or all(v.lo == least for v in known):
        return None
    if shift.name == "arith.shrui" and min(values.lo for values in known) < 0:
        return None

    at = Cursor(shift)
    a = unextended(at, product.a, bits)
    b = unextended(at, product.b, bits) if factor is None else at.splat(factor, a)
    high = by_register(at, "sqrdmulh" if product.rounds and rest <= 0 else "sqdmulh", [a, b])
    if rest > 0 and product.rounds:
        high = by_register(at, "srshl", [high, at.splat(-rest, high)])
    elif rest > 0:
        high = at.make("arith.shrsi", [high, at.splat(rest, high)])
    return at.resize(high, 2 * bits, signed=True)
