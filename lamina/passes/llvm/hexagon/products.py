"""The instructions for `packed` dot products."""

from xdsl.ir import Operation, SSAValue

from lamina.passes.cursor import Cursor
from lamina.passes.llvm.hexagon.registers import WORDS, fills_registers, instruction, registers_of
from lamina.passes.llvm.words import accumulated
from lamina.target import Target


def word_products(op: Operation, target: Target) -> SSAValue | None:
    """t + dot(a, b) -> vrmpy for bytes. For shorts it is the even and the odd products, since `vdmpy` saturates."""

    def in_register(at: Cursor, name: str, total: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
        if name == "dot_u8_i8":
            return instruction(at, "vrmpybusv.acc", [total, a, b])
        even, odd = at.split(instruction(at, "vmpyhv", [a, b], registers=2), WORDS)
        return at.make("arith.addi", [total, at.make("arith.addi", [even, odd])])

    def multiply_add(at: Cursor, name: str, *operands: SSAValue) -> SSAValue:
        return at.concatenate([in_register(at, name, *each) for each in registers_of(at, *operands)])

    return accumulated(op, target, multiply_add) if fills_registers(op.results[0]) else None
