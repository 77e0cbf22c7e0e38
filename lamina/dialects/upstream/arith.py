"""`arith`: xDSL's, with casts, comparisons and `select` that take vectors, and with `remf`."""

from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import i1
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, opt_prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from lamina.dialects.upstream.defining import (
    ComparisonOp,
    SelectionOp,
    define,
    define_cast,
    extended,
    with_element,
)

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
CONTRACT = FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])


class _ComparisonOp(ComparisonOp):
    fastmath = opt_prop_def(FastMathFlagsAttr)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.predicate_name}, ")
        printer.print_list(self.operands, printer.print_ssa_value)
        if self.fastmath and self.fastmath.data:
            printer.print_string(" fastmath")
            self.fastmath.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.lhs.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"predicate": cls.predicate_named(parser.parse_keyword_in(cls.PREDICATES))}
        parser.parse_punctuation(",")
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        if parser.parse_optional_keyword("fastmath"):
            properties["fastmath"] = FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], parser.pos),
            result_types=[with_element(type, i1)],
            properties=properties,
            attributes=attributes,
        )


@irdl_op_definition
class CmpiOp(_ComparisonOp):
    name = "arith.cmpi"
    PREDICATES: ClassVar = INTEGER_PREDICATES
    KINDS: ClassVar = ("integer", "index")


@irdl_op_definition
class CmpfOp(_ComparisonOp):
    name = "arith.cmpf"
    PREDICATES: ClassVar = FLOAT_PREDICATES
    KINDS: ClassVar = ("float",)


@irdl_op_definition
class SelectOp(SelectionOp):
    name = "arith.select"

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : " if self.cond.type == i1 else f" : {self.cond.type}, ")
        printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        condition: Attribute = i1
        type = parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition, type = type, parser.parse_type()
        resolved = parser.resolve_operands(operands, [condition, type, type], parser.pos)
        return cls.create(operands=resolved, result_types=[type], attributes=attributes)


Arith = extended(
    arith.Arith,
    [
        CmpiOp,
        CmpfOp,
        SelectOp,
        define("arith.remf", arith.FloatingPointLikeBinaryOperation, traits=traits_def(Pure())),
        define_cast("arith.extsi", "integer", "integer", "wider"),
        define_cast("arith.extui", "integer", "integer", "wider"),
        define_cast("arith.trunci", "integer", "integer", "narrower"),
        define_cast("arith.extf", "float", "float", "wider"),
        define_cast("arith.truncf", "float", "float", "narrower"),
        define_cast("arith.sitofp", "integer", "float"),
        define_cast("arith.uitofp", "integer", "float"),
        define_cast("arith.fptosi", "float", "integer"),
        define_cast("arith.fptoui", "float", "integer"),
        define_cast("arith.bitcast", "integer float", "integer float", "as wide"),
        define_cast("arith.index_cast", "integer index", "integer index"),
    ],
)
