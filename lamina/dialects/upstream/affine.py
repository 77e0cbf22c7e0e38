"""`affine`: loops, loads and stores, in upstream's syntax."""

from collections.abc import Sequence
from functools import partial
from typing import Self, cast

from xdsl.dialects.builtin import AffineMapAttr, IndexType, IntegerAttr, MemRefType
from xdsl.dialects.utils import AbstractYieldOperation, parse_assignment, print_assignment
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsTerminator,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
    ensure_terminator,
)

from lamina.dialects.upstream.defining import SEGMENT_SIZES, require, segment_sizes
from lamina.dialects.upstream.exact import SemiAffineParser

_INDEX = IndexType()
_IDENTITY = AffineMap(0, 1, (AffineSymExpr(0),))


def _arity(map: Attribute) -> int:
    data = cast(AffineMapAttr, map).data
    return data.num_dims + data.num_symbols


def _verify_map(map: AffineMapAttr, operands: Sequence[SSAValue]) -> None:
    require(len(operands) == _arity(map), f"{_arity(map)} operands for {map}", len(operands))


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "affine.yield"
    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class ForOp(IRDLOperation):
    """Counts from the greatest result of one map up to, and short of, the least result of another."""

    name = "affine.for"
    lower_operands = var_operand_def(IndexType)
    upper_operands = var_operand_def(IndexType)
    inits = var_operand_def()
    res = var_result_def()
    lower_map = prop_def(AffineMapAttr, prop_name="lowerBoundMap")
    upper_map = prop_def(AffineMapAttr, prop_name="upperBoundMap")
    step = prop_def(IntegerAttr)
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(SingleBlockImplicitTerminator(YieldOp), RecursiveMemoryEffect())

    def __post_init__(self) -> None:
        if SEGMENT_SIZES not in self.properties and {"lowerBoundMap", "upperBoundMap"} <= self.properties.keys():
            lower, upper = _arity(self.lower_map), _arity(self.upper_map)
            self.properties[SEGMENT_SIZES] = segment_sizes(lower, upper, len(self.operands) - lower - upper)
        super().__post_init__()

    def verify_(self) -> None:
        require(self.step.value.data > 0, "a positive step", self.step)
        for map, operands in ((self.lower_map, self.lower_operands), (self.upper_map, self.upper_operands)):
            _verify_map(map, operands)
            require(len(map.data.results) > 0, "a bound", map)
        block, carried = self.body.block, list(self.res.types)
        require([init.type for init in self.inits] == carried, "an initial value for each result", len(self.inits))
        require(list(block.arg_types) == [_INDEX, *carried], "an index and the carried values", *block.arg_types)
        yielded = block.last_op.operand_types if block.last_op else ()
        require(list(yielded) == carried, "the carried values to be yielded", *yielded or ["none"])

    def print(self, printer: Printer) -> None:
        index, *carried = self.body.block.args
        printer.print_string(" ")
        printer.print_ssa_value(index)
        printer.print_string(" = ")
        _print_bound(printer, self.lower_map, self.lower_operands, "max")
        printer.print_string(" to ")
        _print_bound(printer, self.upper_map, self.upper_operands, "min")
        if self.step.value.data != 1:
            printer.print_string(f" step {self.step.value.data}")
        if carried:
            printer.print_string(" iter_args(")
            printer.print_list(zip(carried, self.inits, strict=True), lambda pair: print_assignment(printer, *pair))
            printer.print_string(f") -> ({', '.join(map(str, self.res.types))})")
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_block_terminators=bool(carried))
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arguments = [parser.parse_argument(expect_type=False).resolve(_INDEX)]
        parser.parse_punctuation("=")
        lower_map, lower_operands = _parse_bound(parser, "max")
        parser.parse_keyword("to")
        upper_map, upper_operands = _parse_bound(parser, "min")
        step = parser.parse_integer() if parser.parse_optional_keyword("step") else 1
        inits: Sequence[SSAValue] = []
        if parser.parse_optional_keyword("iter_args"):
            pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_assignment(parser))
            parser.parse_punctuation("->")
            types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
            inits = parser.resolve_operands([init for _, init in pairs], types or [parser.parse_type()], parser.pos)
            arguments += [argument.resolve(init.type) for (argument, _), init in zip(pairs, inits, strict=True)]
        loop = cls.create(
            operands=[*lower_operands, *upper_operands, *inits],
            result_types=[init.type for init in inits],
            properties={"lowerBoundMap": lower_map, "upperBoundMap": upper_map, "step": IntegerAttr(step, _INDEX)},
            regions=[parser.parse_region(arguments)],
            attributes=parser.parse_optional_attr_dict(),
        )
        ensure_terminator(loop, SingleBlockImplicitTerminator(YieldOp))
        return loop


def _print_bound(printer: Printer, map: AffineMapAttr, operands: Sequence[SSAValue], combiner: str) -> None:
    results, dims = map.data.results, map.data.num_dims
    if not operands and len(results) == 1 and isinstance(results[0], AffineConstantExpr):
        printer.print_string(str(results[0].value))
    elif map.data == _IDENTITY:
        printer.print_ssa_value(operands[0])
    else:
        names = [f"d{k}" for k in range(dims)], [f"s{k}" for k in range(map.data.num_symbols)]
        space = f"({', '.join(names[0])})" + (f"[{', '.join(names[1])}]" if names[1] else "")
        printer.print_string(f"{combiner} affine_map<{space} -> (" if len(results) > 1 else f"affine_map<{space} -> (")
        printer.print_list(results, lambda result: _print_expression(printer, result, *names))
        printer.print_string(")>")
        with printer.in_parens():
            printer.print_list(operands[:dims], printer.print_ssa_value)
        if operands[dims:]:
            with printer.in_square_brackets():
                printer.print_list(operands[dims:], printer.print_ssa_value)


def _parse_bound(parser: Parser, combiner: str) -> tuple[AffineMapAttr, Sequence[SSAValue]]:
    parser.parse_optional_keyword(combiner)
    if (operand := parser.parse_optional_operand(_INDEX)) is not None:
        return AffineMapAttr(_IDENTITY), [operand]
    if (constant := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return AffineMapAttr(AffineMap(0, 0, (AffineConstantExpr(constant),))), []
    if not isinstance(map := parser.parse_attribute(), AffineMapAttr):
        parser.raise_error(f"expected a number, a value or an affine map as a bound, found {map}")
    parse_index = partial(parser.parse_operand, type=_INDEX)
    dims = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_index)
    symbols = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parse_index) or []
    if (len(dims), len(symbols)) != (map.data.num_dims, map.data.num_symbols):
        parser.raise_error(f"expected an operand for each dim and symbol of {map}")
    return map, dims + symbols


def _print_expression(
    printer: Printer, expression: AffineExpr, dims: Sequence[str | SSAValue], symbols: Sequence[str | SSAValue]
) -> None:
    """Prints dims and symbols by the given names, and with no more parentheses than the tree needs."""

    def visit(term: AffineExpr, sums_are_bare: bool, products_are_bare: bool) -> None:
        if isinstance(term, AffineBinaryOpExpr):
            is_sum = term.kind is AffineBinaryOpKind.Add
            is_bare = sums_are_bare if is_sum else products_are_bare
            with printer.delimited(*(("", "") if is_bare else ("(", ")"))):
                visit(term.lhs, is_sum, True)
                if is_sum and isinstance(term.rhs, AffineConstantExpr) and term.rhs.value < 0:
                    printer.print_string(f" - {-term.rhs.value}")
                else:
                    printer.print_string(f" {term.kind.get_token()} ")
                    visit(term.rhs, False, is_sum)
        elif isinstance(term, AffineDimExpr | AffineSymExpr):
            is_dim = isinstance(term, AffineDimExpr)
            name = (dims if is_dim else symbols)[term.position]
            if isinstance(name, str):
                printer.print_string(name)
            else:
                with printer.delimited(*(("", "") if is_dim else ("symbol(", ")"))):
                    printer.print_ssa_value(name)
        else:
            printer.print_string(str(term))

    visit(expression, True, True)


def _print_access(printer: Printer, op: "LoadOp | StoreOp") -> None:
    dims, symbols = op.indices[: op.map.data.num_dims], op.indices[op.map.data.num_dims :]
    printer.print_ssa_value(op.memref)
    with printer.in_square_brackets():
        printer.print_list(op.map.data.results, lambda result: _print_expression(printer, result, dims, symbols))
    printer.print_op_attributes(op.attributes)
    printer.print_string(f" : {op.memref.type}")


def _parse_access(parser: Parser) -> tuple[list[SSAValue], AffineMapAttr, dict[str, Attribute], Attribute]:
    """The memref and its subscripts' operands, their map, the attributes, and the type of an element."""
    dims: dict[SSAValue, int] = {}
    symbols: dict[SSAValue, int] = {}

    def parse_optional_name() -> AffineExpr | None:
        if parser.parse_optional_keyword("symbol"):
            with parser.in_parens():
                return AffineSymExpr(symbols.setdefault(parser.parse_operand(type=_INDEX), len(symbols)))
        operand = parser.parse_optional_operand(_INDEX)
        return None if operand is None else AffineDimExpr(dims.setdefault(operand, len(dims)))

    memref = parser.parse_unresolved_operand()
    subscripts = SemiAffineParser.within(parser).parse_subscripts(parse_optional_name)
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    if not isinstance(type := parser.parse_type(), MemRefType):
        parser.raise_error(f"expected a memref type, found {type}")
    type = cast(MemRefType, type)
    map = AffineMapAttr(AffineMap(len(dims), len(symbols), tuple(subscripts)))
    return [parser.resolve_operand(memref, type), *dims, *symbols], map, attributes, type.element_type


def _verify_access(op: "LoadOp | StoreOp", value: SSAValue) -> None:
    type = cast(MemRefType, op.memref.type)
    _verify_map(op.map, op.indices)
    require(len(op.map.data.results) == type.get_num_dims(), f"a subscript for each axis of {type}", op.map)
    require(value.type == type.element_type, f"a value of type {type.element_type}", value.type)


@irdl_op_definition
class LoadOp(IRDLOperation):
    name = "affine.load"
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def()
    map = prop_def(AffineMapAttr)
    traits = traits_def(MemoryReadEffect())

    def verify_(self) -> None:
        _verify_access(self, self.result)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        _print_access(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, map, attributes, element = _parse_access(parser)
        return cls.create(operands=operands, result_types=[element], properties={"map": map}, attributes=attributes)


@irdl_op_definition
class StoreOp(IRDLOperation):
    name = "affine.store"
    value = operand_def()
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    traits = traits_def(MemoryWriteEffect())

    def verify_(self) -> None:
        _verify_access(self, self.value)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.value)
        printer.print_string(", ")
        _print_access(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        operands, map, attributes, element = _parse_access(parser)
        operands = [parser.resolve_operand(value, element), *operands]
        return cls.create(operands=operands, properties={"map": map}, attributes=attributes)


Affine = Dialect("affine", [ForOp, LoadOp, StoreOp, YieldOp])
