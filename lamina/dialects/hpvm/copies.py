"""Copies between devices."""

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def

from lamina.dialects.checks import expect
from lamina.dialects.image import ArrayType


@irdl_op_definition
class CopyOp(IRDLOperation):
    """Brings an array or a buffer, as it now is, to a device's memory. It changes no value, so it has no result."""

    name = "hpvm.copy"
    buffer = operand_def()
    device = prop_def(StringAttr)
    assembly_format = "$buffer `to` $device attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, device: str) -> None:
        super().__init__(operands=[buffer], properties={"device": StringAttr(device)})

    def verify_(self) -> None:
        expect(isinstance(self.buffer.type, ArrayType | MemRefType), "an array or a buffer", self.buffer.type)
