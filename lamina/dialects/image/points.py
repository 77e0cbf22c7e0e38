"""The ops that run at each point of a stage or update: reads, loops, reductions, and the ends of blocks."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Self

from xdsl.dialects.builtin import (
    I64,
    IntegerAttr,
    StringAttr,
    i1,
    i64,
)
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from lamina.dialects import syntax
from lamina.dialects.checks import expect, expect_count, expect_parent, expect_terminator, expect_types, listed
from lamina.dialects.image.types import (
    ELEMENT_TYPES,
    ArrayType,
    array_type,
    expect_value_type,
    parse_array_type,
)
from lamina.scalars import NUMBERS, Element


class Border(StrEnum):
    clamp = auto()
    mirror = auto()
    reflect = auto()
    wrap = auto()
    constant = auto()


class Reduction(StrEnum):
    sum = auto()
    prod = auto()
    min = auto()
    max = auto()
    any = auto()
    all = auto()
    median = auto()
    argmin = auto()
    argmax = auto()


def error_index(error: int | None) -> IntegerAttr[I64] | None:
    return None if error is None else IntegerAttr(error, i64)


def _parse_error(parser: Parser) -> int | None:
    return parser.parse_integer(allow_boolean=False) if parser.parse_optional_keyword("error") else None


def _error_clause(error: IntegerAttr[I64] | None) -> str:
    return "" if error is None else f" error {error.value.data}"


@irdl_op_definition
class ReduceOp(IRDLOperation):
    """Combines the values yielded at every point of the block's ranges.

    `any` and `all` take `i1`, and need no term after the one that decides them; the others take numbers. `argmin` and
    `argmax` give their one range's value at the first best term, and `median` the upper middle term. Those three,
    `min` and `max` fail if there is no term.
    """

    name = "image.reduce"
    kind = prop_def(StringAttr)
    error = opt_prop_def(IntegerAttr[I64])
    body = region_def("single_block")
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, kind: Reduction, body: Block, error: int | None = None) -> None:
        assert isinstance(body.last_op, YieldOp)
        super().__init__(
            properties={"kind": StringAttr(kind.value), "error": error_index(error)},
            regions=[Region(body)],
            result_types=[i64 if kind in (Reduction.argmin, Reduction.argmax) else body.last_op.value.type],
        )

    @property
    def reduction(self) -> Reduction:
        return Reduction(self.kind.data)

    def verify_(self) -> None:
        expect(self.kind.data in list(Reduction), f"a reduction ({listed(Reduction)})", self.kind)
        expect_count(self.body.block.args, 0, "block argument")
        term = expect_terminator(self.body.block, YieldOp).value.type
        logical = self.reduction in (Reduction.any, Reduction.all)
        expect_value_type(term, "terms", [Element.bool] if logical else NUMBERS)
        gives_index = self.reduction in (Reduction.argmin, Reduction.argmax)
        expect_types(self.results, [i64 if gives_index else term], "a result")
        if gives_index:
            expect_count([op for op in self.body.ops if isinstance(op, RangeOp)], 1, "range")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, error, type = syntax.parse_choice(parser, Reduction), _parse_error(parser), syntax.parse_type(parser)
        attributes, body = syntax.parse_body(parser, [])
        properties = {"kind": StringAttr(kind.value), "error": error_index(error)}
        return cls.build(properties=properties, attributes=attributes, regions=[[body]], result_types=[type])

    def print(self, printer: Printer) -> None:
        syntax.write(printer, f" {self.kind.data}{_error_clause(self.error)} : ", self.result.type)
        syntax.write_body(printer, self)


@irdl_op_definition
class RangeOp(IRDLOperation):
    """In a reduction or update, runs the rest of the block for each value of Python's `range`. A step of 0 fails."""

    name = "image.range"
    start = operand_def(i64)
    stop = operand_def(i64)
    step = operand_def(i64)
    error = opt_prop_def(IntegerAttr[I64])
    result = result_def(i64)

    def __init__(self, start: SSAValue, stop: SSAValue, step: SSAValue, error: int | None = None) -> None:
        super().__init__(operands=[start, stop, step], properties={"error": error_index(error)}, result_types=[i64])

    def verify_(self) -> None:
        expect_parent(self, "image.reduce", "image.update")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.parse_operand(i64)
        parser.parse_keyword("to")
        stop = parser.parse_operand(i64)
        parser.parse_keyword("step")
        op = cls(start, stop, parser.parse_operand(i64), _parse_error(parser))
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.start, " to ", self.stop, " step ", self.step)
        syntax.write(printer, _error_clause(self.error), self.attributes)


@irdl_op_definition
class FilterOp(IRDLOperation):
    """In a reduction or update, runs the rest of the block only where the condition holds."""

    name = "image.filter"
    condition = operand_def(i1)

    def __init__(self, condition: SSAValue) -> None:
        super().__init__(operands=[condition])

    def verify_(self) -> None:
        expect_parent(self, "image.reduce", "image.update")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return syntax.with_attributes(cls(parser.parse_operand(i1)), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.condition, self.attributes)


@irdl_op_definition
class ReadOp(IRDLOperation):
    """An array's element, as a value.

    It fails outside the extents if there is no border, and on an empty array if the border is not `constant`, whose
    value is `fill`. A failure is an error only where an output, an assertion, a `repeat` or an update's loops need it.
    """

    name = "image.read"
    array = operand_def(ArrayType)
    indices = var_operand_def(i64)
    fill = opt_operand_def()
    extension = opt_prop_def(StringAttr)
    error = opt_prop_def(IntegerAttr[I64])
    result = result_def()
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        array: SSAValue,
        indices: Sequence[SSAValue],
        error: int | None = None,
        border: Border | None = None,
        fill: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[array, indices, fill],
            properties={"extension": StringAttr(border.value) if border else None, "error": error_index(error)},
            result_types=[ELEMENT_TYPES[array_type(array).element.reads_as]],
        )

    @property
    def border(self) -> Border | None:
        return Border(self.extension.data) if self.extension else None

    def verify_(self) -> None:
        array = array_type(self.array)
        value_type = ELEMENT_TYPES[array.element.reads_as]
        expect_count(self.indices, array.rank, "index", "indices")
        expect_types(self.results, [value_type], "a result")
        if self.extension:
            expect(self.extension.data in list(Border), f"a border ({listed(Border)})", self.extension)
        if self.border is Border.constant:
            expect_types([self.fill] if self.fill else [], [value_type], "a fill value")
        else:
            expect(self.fill is None, "`border constant` with a fill value", self.border or "no border")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        array, indices = parser.parse_unresolved_operand(), syntax.parse_indices(parser)
        border, fill = syntax.parse_choice(parser, Border) if parser.parse_optional_keyword("border") else None, None
        if border is Border.constant:
            with parser.in_parens():
                fill = parser.parse_unresolved_operand()
        error, attributes, type = _parse_error(parser), parser.parse_optional_attr_dict(), parse_array_type(parser)
        value = fill and parser.resolve_operand(fill, ELEMENT_TYPES[type.element.reads_as])
        return syntax.with_attributes(
            cls(parser.resolve_operand(array, type), indices, error, border, value), attributes
        )

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.array, "[", self.indices, f"] border {self.border}" if self.border else "]")
        if self.fill:
            syntax.write(printer, "(", self.fill, ")")
        syntax.write(printer, _error_clause(self.error), self.attributes, " : ", self.array.type)


@irdl_op_definition
class StoreOp(IRDLOperation):
    """Ends an update: sets one element. It fails outside the extents."""

    name = "image.store"
    value = operand_def()
    indices = var_operand_def(i64)
    error = opt_prop_def(IntegerAttr[I64])
    traits = traits_def(IsTerminator())

    def __init__(self, value: SSAValue, indices: Sequence[SSAValue], error: int | None = None) -> None:
        super().__init__(operands=[value, indices], properties={"error": error_index(error)})

    def verify_(self) -> None:
        expect_parent(self, "image.update")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_keyword("at")
        indices, error, attributes = (
            syntax.parse_indices(parser),
            _parse_error(parser),
            parser.parse_optional_attr_dict(),
        )
        op = cls(parser.resolve_operand(value, syntax.parse_type(parser)), indices, error)
        return syntax.with_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.value, " at [", self.indices, "]", _error_clause(self.error))
        syntax.write(printer, self.attributes, " : ", self.value.type)


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends a stage with its element, or a reduction with its term."""

    name = "image.yield"
    value = operand_def()
    traits = traits_def(IsTerminator(), Pure())

    def __init__(self, value: SSAValue) -> None:
        super().__init__(operands=[value])

    def verify_(self) -> None:
        expect_parent(self, "image.stage", "image.reduce")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        return syntax.with_attributes(cls(parser.resolve_operand(value, syntax.parse_type(parser))), attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.value, self.attributes, " : ", self.value.type)
