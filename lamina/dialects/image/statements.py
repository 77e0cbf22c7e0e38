"""The statements of a pipeline: the ops that define arrays, and assertions."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    I64,
    DenseIntOrFPElementsAttr,
    IntAttr,
    IntegerAttr,
    StringAttr,
    i1,
    i64,
)
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.hints import isa

from lamina.dialects import labels, syntax
from lamina.dialects.checks import expect_count, expect_parent, expect_terminator, expect_types, fail
from lamina.dialects.image.points import StoreOp, YieldOp, error_index
from lamina.dialects.image.types import (
    ELEMENT_TYPES,
    ELEMENTS,
    ArrayType,
    array_type,
    expect_value_type,
    parse_array_type,
)
from lamina.scalars import NUMBERS, Element

SCOPES = ("func.func", "hpvm.node", "hpvm.repeat")
"""The ops that hold statements."""


@irdl_op_definition
class ShapedOp(IRDLOperation):
    """Names an array that comes from outside (an argument, a call, a `repeat`) and states the extents that it has."""

    name = "image.shaped"
    source = operand_def(ArrayType)
    extents = var_operand_def(i64)
    label = prop_def(StringAttr)
    result = result_def(ArrayType)
    traits = traits_def(Pure())

    def __init__(self, label: str, source: SSAValue, extents: Sequence[SSAValue]) -> None:
        super().__init__(
            operands=[source, extents], properties={"label": StringAttr(label)}, result_types=[source.type]
        )

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        expect_count(self.extents, array_type(self.source).rank, "extent")
        expect_types(self.results, [self.source.type], "a result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label, source = parser.parse_str_literal(), parser.parse_unresolved_operand()
        parser.parse_keyword("in")
        extents, attributes = syntax.parse_indices(parser), parser.parse_optional_attr_dict()
        op = cls(label, parser.resolve_operand(source, parse_array_type(parser)), extents)
        return syntax.with_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.label, " ", self.source, " in [", self.extents, "]", self.attributes)
        syntax.write(printer, " : ", self.source.type)


@irdl_op_definition
class TableOp(IRDLOperation):
    """An array of `i64`, `f32` or `f64` constants, with the extents of its tensor."""

    name = "image.table"
    label = prop_def(StringAttr)
    values = prop_def(DenseIntOrFPElementsAttr)
    result = result_def(ArrayType)
    traits = traits_def(Pure())

    def __init__(self, label: str, values: DenseIntOrFPElementsAttr) -> None:
        type = ArrayType.of(ELEMENTS[values.get_element_type()], len(values.get_shape()))
        super().__init__(properties={"label": StringAttr(label), "values": values}, result_types=[type])

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        element_type, rank = self.values.get_element_type(), len(self.values.get_shape())
        expect_value_type(element_type, "constants", NUMBERS)
        expect_types(self.results, [ArrayType(element_type, IntAttr(rank))], "a result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label, attributes, values = (
            parser.parse_str_literal(),
            parser.parse_optional_attr_dict(),
            parser.parse_attribute(),
        )
        if not isa(values, DenseIntOrFPElementsAttr):
            fail("`dense<...>` constants", values)
        expect_value_type(values.get_element_type(), "constants", NUMBERS)
        return syntax.with_attributes(cls(label, values), attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.label, self.attributes, " ", self.values)


@irdl_op_definition
class StageOp(IRDLOperation):
    """An array whose element at each point, the block's arguments, is the value yielded, which the element type holds.

    With no extents it exists at every integer point. With no axes it is a scalar.
    """

    name = "image.stage"
    extents = var_operand_def(i64)
    label = prop_def(StringAttr)
    body = region_def("single_block")
    result = result_def(ArrayType)
    traits = traits_def(Pure())

    def __init__(self, label: str, element: Element, extents: Sequence[SSAValue], body: Block) -> None:
        super().__init__(
            operands=[extents],
            properties={"label": StringAttr(label)},
            regions=[Region(body)],
            result_types=[ArrayType.of(element, len(body.args))],
        )

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        array = array_type(self.result)
        expect_types(self.body.block.args, [i64] * array.rank, "a point")
        if self.extents:
            expect_count(self.extents, array.rank, "extent")
        value_type = ELEMENT_TYPES[array.element.reads_as]
        expect_types(expect_terminator(self.body.block, YieldOp).operands, [value_type], "a yielded value")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = parser.parse_str_literal()
        point = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: syntax.parse_argument(parser, i64))
        extents = syntax.parse_indices(parser) if parser.parse_optional_keyword("in") else ()
        element = ArrayType(syntax.parse_type(parser), IntAttr(len(point))).element
        attributes, body = syntax.parse_body(parser, point)
        return syntax.with_attributes(cls(label, element, extents, body), attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.label, " (", self.body.block.args, ")")
        if self.extents:
            syntax.write(printer, " in [", self.extents, "]")
        syntax.write(printer, " : ", array_type(self.result).element_type)
        syntax.write_body(printer, self)


@irdl_op_definition
class UpdateOp(IRDLOperation):
    """`source` after the block's `image.store` has run at every point of its ranges, in order.

    `source` is a stage with extents or an update, of a value type, and has no other use. The block's argument is the
    array as it stands. An update fails, even if nothing uses it, where a range, a filter or a stored index fails.
    """

    name = "image.update"
    source = operand_def(ArrayType)
    body = region_def("single_block")
    result = result_def(ArrayType)

    def __init__(self, source: SSAValue, body: Block) -> None:
        super().__init__(operands=[source], regions=[Region(body)], result_types=[source.type])

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        array = array_type(self.source)
        expect_value_type(array.element_type, "elements")
        expect_types(self.body.block.args, [array], "a block argument")
        expect_types(self.results, [array], "a result")
        store = expect_terminator(self.body.block, StoreOp)
        expect_types([store.value], [array.element_type], "a stored value")
        expect_count(store.indices, array.rank, "stored index", "stored indices")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        parser.parse_keyword("as")
        current, type = parser.parse_argument(expect_type=False), parse_array_type(parser)
        array = parser.resolve_operand(source, type)
        attributes, body = syntax.parse_body(parser, [current.resolve(type)])
        return syntax.with_attributes(cls(array, body), attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.source, " as ", self.body.block.args, " : ", self.source.type)
        syntax.write_body(printer, self)


@irdl_op_definition
class AssertOp(IRDLOperation):
    """Fails the call unless the condition holds. Nothing after it has run by then."""

    name = "image.assert"
    condition = operand_def(i1)
    error = prop_def(IntegerAttr[I64])

    def __init__(self, condition: SSAValue, error: int) -> None:
        super().__init__(operands=[condition], properties={"error": error_index(error)})

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_operand(i1)
        parser.parse_keyword("error")
        op = cls(condition, parser.parse_integer(allow_boolean=False))
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", self.condition, f" error {self.error.value.data}", self.attributes)


def origin(array: SSAValue) -> SSAValue:
    """The array as it was before any update."""
    while isinstance(array.owner, UpdateOp):
        array = array.owner.source
    return array


def axis_names(array: SSAValue) -> list[str]:
    if isinstance(stage := origin(array).owner, StageOp):
        return [labels.counter_name(axis) for axis in stage.body.block.args]
    return labels.default_axes(array_type(array).rank)
