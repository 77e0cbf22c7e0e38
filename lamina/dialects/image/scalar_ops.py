"""One op for each operation in the table of `lamina.scalars`."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from lamina.dialects import syntax
from lamina.dialects.checks import expect_count, expect_types
from lamina.dialects.image.types import ELEMENT_TYPES, expect_value_type
from lamina.scalars import OPERATIONS, Operation


@irdl_op_definition
class ScalarOp(IRDLOperation):
    """An operation from the table in `lamina.scalars`, such as `image.add` or `image.to_u8`.

    The operand that `image.select` does not choose is not needed, so a failed read there is no error.
    """

    name = "image.scalar"
    OPERATION: ClassVar[Operation]
    arguments = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def result_type(cls, operand_type: Attribute) -> Attribute:
        return ELEMENT_TYPES[cls.OPERATION.gives] if cls.OPERATION.gives else operand_type

    @classmethod
    def operand_types_for(cls, type: Attribute) -> list[Attribute]:
        return [i1, type, type] if cls.OPERATION.name == "select" else [type] * cls.OPERATION.arity

    def verify_(self) -> None:
        expect_count(self.operands, self.OPERATION.arity, "operand")
        type = self.operands[-1].type
        expect_value_type(type, "operands", self.OPERATION.takes)
        expect_types(self.operands, self.operand_types_for(type), "operands")
        expect_types(self.results, [self.result_type(type)], "a result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        type = syntax.parse_type(parser)
        expect_count(names, cls.OPERATION.arity, "operand")
        operands = parser.resolve_operands(names, cls.operand_types_for(type), parser.pos)
        return cls.create(operands=operands, attributes=attributes, result_types=[cls.result_type(type)])

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.operands, self.attributes, " : ", self.operands[-1].type)


# They share the one IRDL definition, which keeps importing quick.
SCALAR_OPS: dict[str, type[ScalarOp]] = {
    name: type(f"{name.title()}Op", (ScalarOp,), {"name": f"image.{name}", "OPERATION": operation})
    for name, operation in OPERATIONS.items()
}


def scalar(name: str, *operands: SSAValue) -> ScalarOp:
    op = SCALAR_OPS[name]
    return op.create(operands=operands, result_types=[op.result_type(operands[-1].type)])
