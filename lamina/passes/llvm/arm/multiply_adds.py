"""Multiply-adds: dot products of bytes, and widening ones of shorts."""

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Operation, SSAValue

from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.llvm.arm.registers import REGISTER_BYTES, by_register
from lamina.passes.llvm.matching import as_short, picked_from, short_factors
from lamina.passes.llvm.registers import fenced, fills_registers
from lamina.passes.llvm.words import name_of
from lamina.passes.ops import made_by
from lamina.target import Target

_DOT_PRODUCTS = {"dot_i8_i8": "sdot", "dot_u8_i8": "usdot"}


def word_product(op: Operation, target: Target) -> SSAValue | None:
    """t + dot(a, b) -> sdot or usdot, for a sum or a lone product.

    Each stays where its sum was: one chain for all of an unrolled loop's rounds would keep all their weights live.
    """
    terms = op.operands if op.name == "arith.addi" else op.results
    names = (f"packed.{name}" for name in target.dot_products)
    dots = [
        dot for name in names for term in terms if (dot := made_by(term, name)) and (dot is op or term.has_one_use())
    ]
    if not dots or not fills_registers(op.results[0]):
        return None
    at, dot = Cursor(op), dots[-1]
    total = next((term for term in terms if term.owner is not dot), None) or at.splat(0, op.results[0])
    (a, b), name = dot.operands, name_of(dot)
    words = (b, a) if name == "dot_i8_i8" and _is_lane(a) else (a, b)  # only the second can be a lane
    return by_register(at, _DOT_PRODUCTS[name], [total, *(at.bitcast(word, i8) for word in words)])


def widening_product(op: Operation, target: Target) -> SSAValue | None:
    """t + extsi(a * b) -> t + smull(a, b), which is one `smlal`; the same for a product that is wide already."""
    result = op.results[0]
    user, factors = result.get_user_of_unique_use(), short_factors(result)
    if not factors or not user or user.name != "arith.addi" or ops.bits_of(result) != 32 or not fills_registers(result):
        return None
    at, lanes = Cursor(op), REGISTER_BYTES // 4
    shorts = [_short(at, f) for f in sorted(factors, key=lambda factor: _is_lane(ops.owner(factor).operands[0]))]
    pairs = zip(*(at.split(short, lanes) for short in shorts), strict=True)
    return at.concatenate([at.intrinsic("llvm.aarch64.neon.smull", pair, ops.shaped(i32, lanes)) for pair in pairs])


def _is_lane(value: SSAValue) -> bool:
    """Whether it repeats one lane of a vector."""
    return picked_from(value) is not None and len({*ops.mask_of(ops.owner(value))}) == 1


def _short(at: Cursor, extended: SSAValue) -> SSAValue:
    """Fences keep LLVM from splitting bytes into quarters of a register before it widens them."""
    extension, count = ops.owner(extended), REGISTER_BYTES // 2
    (narrow,), signed = extension.operands, extension.name == "arith.extsi"
    register = picked_from(narrow) if _is_lane(narrow) else None
    if not register or (mask := ops.mask_of(ops.owner(narrow)))[0] >= count:
        return fenced(at, as_short(at, extended))
    low = at.pick(register, range(min(count, ops.lanes_of(register) or 0)))
    return at.pick(fenced(at, at.resize(low, 16, signed)), mask)
