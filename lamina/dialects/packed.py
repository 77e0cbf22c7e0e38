"""`packed`: the dot products that processors take of the small numbers in two 32-bit words, lane by lane."""

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, operand_def, result_def, traits_def
from xdsl.traits import Pure

from lamina.dialects.upstream.defining import define, element_of, require, with_element
from lamina.scalars import DOT_PRODUCTS, OPERATIONS

_MEANINGS = {
    "dot_u8_i8": "Adds up the products of the four unsigned bytes of one word with the signed bytes of another.",
    "dot_i8_i8": "Adds up the products of the four signed bytes of two words.",
    "dot_i16_i16": "Adds up the products of the two signed halves of two words. The sum wraps round.",
    "dot_bf16": "Adds up, in `f32`, the products of the two bf16 of two words. It may fuse with a sum that it is in.",
}


class DotOp(IRDLOperation):
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"

    def verify_(self) -> None:
        words = self.lhs.type
        require(element_of(words) == i32 and self.rhs.type == words, "words of one type of i32", *self.operand_types)
        wanted = with_element(words, f32 if OPERATIONS[self.name.removeprefix("packed.")].gives else i32)
        require(self.result.type == wanted, f"a result of type {wanted}", self.result.type)


Packed = Dialect("packed", [define(f"packed.{name}", _MEANINGS[name], DotOp) for name in DOT_PRODUCTS])
