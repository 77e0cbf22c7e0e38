"""`arith`: arithmetic on integers and floats, and on vectors of them."""

from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr
from xdsl.dialects.builtin import I32, IntegerAttr, UnitAttr, i1
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Dialect, Operation, TypedAttribute
from xdsl.irdl import IRDLOperation, operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Commutative, ConditionallySpeculatable, NoMemoryEffect, Pure

from lamina.dialects.upstream.defining import check, constant_of, define, described, kind_of, operation, require
from lamina.dialects.upstream.elementwise import (
    FLOAT_PREDICATES,
    FLOATS,
    INTEGER_PREDICATES,
    INTEGERS,
    NO_FASTMATH,
    NO_OVERFLOW,
    ROUNDING_MODES,
    CastOp,
    ComparisonOp,
    SameTypeOp,
    SelectionOp,
    cast_rule,
    untyped,
)

CONTRACT = FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])


class HasSafeDivisor(ConditionallySpeculatable):
    """A division may run where it did not only if its divisor is a constant with which it cannot trap."""

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        return constant_of(op.operands[1]) not in ((None, 0) if op.name.endswith("ui") else (None, 0, -1))


@operation
class ConstantOp(arith.ConstantOp):
    """An integer, a float, or a vector of them."""

    value = prop_def()
    result = result_def()

    def verify_(self) -> None:
        type = self.result.type
        is_alike = isinstance(self.value, TypedAttribute) and self.value.get_type() == type
        check(is_alike, "failed to verify that all of {value, result} have same type")
        check(kind_of(type) != "signed or unsigned" or type.name == "tensor", "integer return type must be signless")

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_attribute(self.value)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, start = parser.parse_optional_attr_dict(), parser.pos
        if not isinstance(value := parser.parse_attribute(), TypedAttribute):
            parser.raise_error("expected a number or a dense constant", start)
        return cls.create(result_types=[value.get_type()], properties={"value": value}, attributes=attributes)


@operation
class CmpiOp(ComparisonOp, arith.CmpiOp):
    """Compares integers, as signed or unsigned."""

    PREDICATES: ClassVar = INTEGER_PREDICATES
    KINDS: ClassVar = INTEGERS


@operation
class CmpfOp(ComparisonOp, arith.CmpfOp):
    """Compares floats. With a NaN, a predicate that starts with `o` is false, and one that starts with `u` is true."""

    PREDICATES: ClassVar = FLOAT_PREDICATES
    KINDS: ClassVar = FLOATS


@operation
class SelectOp(SelectionOp, arith.SelectOp):
    """One of two values, as a whole under a scalar condition and lane by lane under a vector."""

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        printer.print_string("" if self.cond.type == i1 else f"{self.cond.type}, ")
        printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, _, attributes = cls.parse_operands(parser)
        condition: Attribute = i1
        type = parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition, type = type, parser.parse_type()
        resolved = parser.resolve_operands(operands, [condition, type, type], parser.pos)
        return cls.create(operands=resolved, result_types=[type], attributes=attributes)


@operation
class RemfOp(SameTypeOp):
    """The remainder, with the sign of the dividend."""

    name = "arith.remf"
    KINDS: ClassVar = FLOATS
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)
    traits = traits_def(Pure())


@operation
class TruncfOp(CastOp, arith.TruncFOp):
    """Rounds to a narrower float."""

    FROM: ClassVar = FLOATS
    TO: ClassVar = FLOATS
    WIDTH: ClassVar = "narrower"
    roundingmode = opt_prop_def(IntegerAttr[I32])
    fastmath = opt_prop_def(FastMathFlagsAttr)

    def verify_(self) -> None:
        super().verify_()
        mode = self.roundingmode.value.data if self.roundingmode is not None else 0
        require(0 <= mode < len(ROUNDING_MODES), "a known rounding mode", mode)


_STOCK: dict[str, type[IRDLOperation]] = {
    op.name.removeprefix("arith."): op for op in arith.Arith.operations if issubclass(op, IRDLOperation)
}
_PURE, _COMMUTATIVE = traits_def(Pure()), traits_def(Pure(), Commutative())
_DIVISION = traits_def(NoMemoryEffect(), HasSafeDivisor())
_EXACT = {"is_exact": opt_prop_def(UnitAttr, prop_name="isExact")}


def _same_type(kinds: tuple[str, ...], name: str, doc: str, traits: object = _PURE, **more: object) -> type[Operation]:
    return define(
        f"arith.{name}", doc, SameTypeOp, _STOCK[name], KINDS=kinds, traits=traits, **untyped(_STOCK[name]), **more
    )


def _cast(name: str, doc: str, *rule: str, **more: object) -> type[Operation]:
    stock = [_STOCK[name]] if name in _STOCK else []
    return define(f"arith.{name}", doc, CastOp, *stock, **cast_rule(*rule), **more)


Arith = Dialect(
    "arith",
    [
        ConstantOp,
        _same_type(INTEGERS, "addi", "The sum, which wraps.", _COMMUTATIVE),
        _same_type(INTEGERS, "subi", "The difference, which wraps."),
        _same_type(INTEGERS, "muli", "The product, which wraps.", _COMMUTATIVE),
        _same_type(INTEGERS, "divsi", "The signed quotient, rounded toward zero.", _DIVISION, **_EXACT),
        _same_type(INTEGERS, "divui", "The unsigned quotient, rounded down.", _DIVISION, **_EXACT),
        _same_type(INTEGERS, "floordivsi", "The signed quotient, rounded down.", _DIVISION),
        _same_type(INTEGERS, "ceildivsi", "The signed quotient, rounded up.", _DIVISION),
        _same_type(INTEGERS, "ceildivui", "The unsigned quotient, rounded up.", _DIVISION),
        _same_type(INTEGERS, "remsi", "The signed remainder, with the sign of the dividend.", _DIVISION),
        _same_type(INTEGERS, "remui", "The unsigned remainder.", _DIVISION),
        _same_type(INTEGERS, "andi", "The bits that both have.", _COMMUTATIVE),
        _same_type(INTEGERS, "ori", "The bits that either has.", _COMMUTATIVE),
        _same_type(INTEGERS, "xori", "The bits that just one has.", _COMMUTATIVE),
        _same_type(INTEGERS, "shli", "Shifts left, by less than the width."),
        _same_type(INTEGERS, "shrsi", "Shifts right, by less than the width, and repeats the sign.", **_EXACT),
        _same_type(INTEGERS, "shrui", "Shifts right, by less than the width, and fills with zeros.", **_EXACT),
        _same_type(INTEGERS, "minsi", "The lesser, as signed.", _COMMUTATIVE),
        _same_type(INTEGERS, "maxsi", "The greater, as signed.", _COMMUTATIVE),
        _same_type(INTEGERS, "minui", "The lesser, as unsigned.", _COMMUTATIVE),
        _same_type(INTEGERS, "maxui", "The greater, as unsigned.", _COMMUTATIVE),
        _same_type(INTEGERS, "mulsi_extended", "The low and high halves of the signed product.", _COMMUTATIVE),
        _same_type(INTEGERS, "mului_extended", "The low and high halves of the unsigned product.", _COMMUTATIVE),
        described(arith.AddUIExtendedOp, "The sum, and whether it carried."),
        _same_type(FLOATS, "addf", "The sum.", _COMMUTATIVE),
        _same_type(FLOATS, "subf", "The difference."),
        _same_type(FLOATS, "mulf", "The product.", _COMMUTATIVE),
        _same_type(FLOATS, "divf", "The quotient."),
        RemfOp,
        _same_type(FLOATS, "negf", "The value with its sign flipped."),
        _same_type(FLOATS, "minimumf", "The lesser, or NaN if either is. -0.0 is less than 0.0.", _COMMUTATIVE),
        _same_type(FLOATS, "maximumf", "The greater, or NaN if either is. 0.0 is greater than -0.0.", _COMMUTATIVE),
        _same_type(FLOATS, "minnumf", "The lesser, or the other if one is NaN.", _COMMUTATIVE),
        _same_type(FLOATS, "maxnumf", "The greater, or the other if one is NaN.", _COMMUTATIVE),
        *(CmpiOp, CmpfOp, SelectOp),
        _cast("extsi", "Widens an integer, and repeats its sign.", "integer", "integer", "wider"),
        _cast("extui", "Widens an integer with zeros.", "integer", "integer", "wider"),
        _cast(
            *("trunci", "An integer's low bits.", "integer", "integer", "narrower"),
            overflow_flags=opt_prop_def(IntegerOverflowAttr, prop_name="overflowFlags", default_value=NO_OVERFLOW),
        ),
        _cast("extf", "Widens a float.", "float", "float", "wider", fastmath=opt_prop_def(FastMathFlagsAttr)),
        TruncfOp,
        _cast("sitofp", "The float nearest to a signed integer.", "integer", "float"),
        _cast("uitofp", "The float nearest to an unsigned integer.", "integer", "float"),
        _cast("fptosi", "Rounds toward zero, to a signed integer that must be able to hold it.", "float", "integer"),
        _cast("fptoui", "Rounds toward zero, to an unsigned integer that must be able to hold it.", "float", "integer"),
        _cast("bitcast", "The same bits, as another type.", "integer float", "integer float", "as wide"),
        _cast("index_cast", "Converts to or from an index, as signed.", "integer index", "integer index"),
        _cast("index_castui", "Converts to or from an index, as unsigned.", "integer index", "integer index"),
    ],
    list(arith.Arith.attributes),
)
