"""The families of ops that work lane by lane, on scalars, vectors and tensors alike."""

from functools import cache
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr
from xdsl.dialects.builtin import IntegerAttr, MemRefType, UnitAttr, i1, i32, i64
from xdsl.ir import Attribute
from xdsl.irdl import AnyAttr, IRDLOperation, VarConstraint, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from lamina.dialects.upstream.defining import (
    bits_of,
    check,
    element_of,
    require,
    require_kind,
    shape_of,
    with_element,
)

INTEGERS, FLOATS = ("integer", "index"), ("float",)
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
NO_FASTMATH, NO_OVERFLOW = FastMathFlagsAttr("none"), IntegerOverflowAttr("none")
_FLAG_SETS: dict[str, tuple[str, Any]] = {
    "overflow": ("overflowFlags", IntegerOverflowAttr),
    "fastmath": ("fastmath", FastMathFlagsAttr),
}
_FLAG_WORDS: dict[str, tuple[str, Attribute]] = {
    "exact": ("isExact", UnitAttr()),
    **{mode: ("roundingmode", IntegerAttr(number, i32)) for number, mode in enumerate(ROUNDING_MODES)},
}
_KEYWORDS = {*_FLAG_SETS, *_FLAG_WORDS}


@cache
def _flag_set(kind: Any, flags: frozenset[str]) -> Attribute:
    return kind(flags)


class ElementwiseOp(IRDLOperation):
    """Its syntax is its operands, its flags, its attributes and then its types."""

    def print_operands(self, printer: Printer) -> None:
        """Prints all up to the types."""
        separator = " "
        for operand in self.operands:
            printer.print_string(separator)
            printer.print_ssa_value(operand)
            separator = ", "
        if properties := self.properties:
            if "isExact" in properties or "roundingmode" in properties:
                words = (word for word, (key, value) in _FLAG_WORDS.items() if properties.get(key) == value)
                printer.print_string(f" {next(words)}")
            for word, (key, _) in _FLAG_SETS.items():
                flags: Any = properties.get(key)
                if flags is not None and flags.data:
                    listed = ", ".join(sorted(flag.value for flag in flags.data))
                    printer.print_string(f" {word}<{listed}>" if word == "overflow" else f" {word}")
                    if word == "fastmath":
                        flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")

    @classmethod
    def parse_operands(
        cls, parser: Parser
    ) -> tuple[list[UnresolvedOperand], dict[str, Attribute], dict[str, Attribute]]:
        """Reads all up to the types, and gives the operands, properties and attributes."""
        definition = cls.get_irdl_definition()
        operands = [parser.parse_unresolved_operand()]
        for _ in definition.operands[1:]:
            parser.parse_punctuation(",")
            operands.append(parser.parse_unresolved_operand())
        properties: dict[str, Attribute] = {}
        if parser.parse_optional_punctuation(":"):
            return operands, properties, {}
        while word := parser.parse_optional_keyword_in(_KEYWORDS):
            key, held = cast(tuple[str, Any], _FLAG_SETS.get(word) or _FLAG_WORDS[word])
            if key not in definition.properties:
                parser.raise_error(f"'{cls.name}' takes no `{word}`", parser.pos - 1)
            properties[key] = held if word in _FLAG_WORDS else _flag_set(held, held.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        properties |= {key: attributes.pop(key) for key in definition.properties if key in attributes}
        parser.parse_punctuation(":")
        return operands, properties, attributes


class SameTypeOp(ElementwiseOp):
    """Its operands and results are all of one type, whose lanes are of one of `KINDS`."""

    KINDS: ClassVar[tuple[str, ...]]

    def verify_(self) -> None:
        first, *others = *self.operand_types, *self.result_types
        require_kind(first, self.KINDS)
        check(all(type == first for type in others), "requires the same type for all operands and results")

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        printer.print_attribute(self.results[0].type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, properties, attributes = cls.parse_operands(parser)
        type = parser.parse_type()
        return cls.create(
            operands=[parser.resolve_operand(operand, type) for operand in operands],
            result_types=[type] * len(cls.get_irdl_definition().results),
            properties=properties,
            attributes=attributes,
        )


def untyped(stock: type[IRDLOperation]) -> dict[str, object]:
    """The operands and results of one of xDSL's ops, with their types left for a family to check."""
    definition = stock.get_irdl_definition()
    operands = {name: operand_def() for name, _ in definition.operands}
    return {**operands, **{name: result_def() for name, _ in definition.results}}


class CastOp(ElementwiseOp):
    """Converts each lane. `WIDTH` says whether the result's lanes must be `wider`, `narrower`, `as wide` or `any`."""

    FROM: ClassVar[tuple[str, ...]]
    TO: ClassVar[tuple[str, ...]]
    WIDTH: ClassVar[str]

    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        source, result = self.input.type, self.result.type
        cause = f"operand type '{source}' and result type '{result}' are cast incompatible"
        check(shape_of(source) == shape_of(result), "requires the same shape for all operands and results")
        if source.name == result.name == MemRefType.name and self.WIDTH in ("any", "as wide"):
            source, result = cast(MemRefType, source).element_type, cast(MemRefType, result).element_type
        require_kind(source, self.FROM)
        require_kind(result, self.TO, "result #0")
        check(with_element(source, element_of(result)) == result, cause)
        growth = bits_of(result) - bits_of(source)
        check(self.WIDTH in ("any", "wider" if growth > 0 else "narrower" if growth < 0 else "as wide"), cause)
        check(
            "index" not in self.FROM or (element_of(source).name == "index") != (element_of(result).name == "index"),
            cause,
        )

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        printer.print_attribute(self.input.type)
        printer.print_string(" to ")
        printer.print_attribute(self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        [operand], properties, attributes = cls.parse_operands(parser)
        source = parser.resolve_operand(operand, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(
            operands=[source], result_types=[parser.parse_type()], properties=properties, attributes=attributes
        )


def cast_rule(source: str, result: str, width: str = "any") -> dict[str, object]:
    """The fields of a `CastOp`, from kinds that spaces set apart."""
    return {"FROM": tuple(source.split()), "TO": tuple(result.split()), "WIDTH": width}


class ComparisonOp(ElementwiseOp):
    """Compares lane by lane. `predicate` is an index into `PREDICATES`."""

    PREDICATES: ClassVar[tuple[str, ...]]
    KINDS: ClassVar[tuple[str, ...]]

    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    predicate = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    @property
    def predicate_name(self) -> str:
        return self.PREDICATES[self.predicate.value.data]

    @classmethod
    def predicate_named(cls, name: str) -> Attribute:
        return _predicate(cls.PREDICATES.index(name))

    def verify_(self) -> None:
        require(0 <= self.predicate.value.data < len(self.PREDICATES), "a known predicate", self.predicate)
        check(self.lhs.type == self.rhs.type, "requires all operands to have the same type")
        require_kind(self.lhs.type, self.KINDS)
        mask = with_element(self.lhs.type, i1)
        require(self.result.type == mask, f"a result of type {mask}", self.result.type)

    def print(self, printer: Printer) -> None:
        is_llvm = self.name.startswith("llvm.")
        printer.print_string(f' "{self.predicate_name}"' if is_llvm else f" {self.predicate_name},")
        self.print_operands(printer)
        printer.print_attribute(self.lhs.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        if (predicate := parser.parse_identifier_or_str_literal()) not in cls.PREDICATES:
            parser.raise_error(f"expected one of {', '.join(cls.PREDICATES)}, found {predicate}", start)
        if not cls.name.startswith("llvm."):
            parser.parse_punctuation(",")
        operands, properties, attributes = cls.parse_operands(parser)
        type = parser.parse_type()
        return cls.create(
            operands=[parser.resolve_operand(operand, type) for operand in operands],
            result_types=[with_element(type, i1)],
            properties={"predicate": cls.predicate_named(predicate), **properties},
            attributes=attributes,
        )


@cache
def _predicate(number: int) -> Attribute:
    return IntegerAttr(number, i64)


class SelectionOp(ElementwiseOp):
    """One of two values, as a whole under a scalar condition and lane by lane under a vector."""

    T: ClassVar = VarConstraint("T", AnyAttr())
    cond = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        mask = with_element(self.result.type, i1)
        check(self.cond.type in (i1, mask), f"operand #0 must be bool-like, but got '{self.cond.type}'")
