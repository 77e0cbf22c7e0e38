"""The types of the `image` dialect: values, elements and arrays."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    IntAttr,
    IntegerType,
    Signedness,
    f16,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from lamina.dialects import syntax
from lamina.dialects.checks import expect, fail, listed
from lamina.scalars import VALUES, Element

ELEMENT_TYPES: dict[Element, Attribute] = {
    Element.bool: i1,
    **{Element[f"u{bits}"]: IntegerType(bits, Signedness.UNSIGNED) for bits in (8, 16, 32)},
    **{Element[f"i{bits}"]: IntegerType(bits) for bits in (8, 16, 32, 64)},
    Element.f16: f16,
    Element.f32: f32,
    Element.f64: f64,
}
ELEMENTS = {type: element for element, type in ELEMENT_TYPES.items()}
MAX_RANK = 32


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    """Elements at integer points. The op that defines an array gives its extents, if it has any."""

    name = "image.array"
    element_type: Attribute
    axes: IntAttr

    @staticmethod
    def of(element: Element, rank: int) -> "ArrayType":
        return ArrayType(ELEMENT_TYPES[element], IntAttr(rank))

    @property
    def element(self) -> Element:
        return ELEMENTS[self.element_type]

    @property
    def rank(self) -> int:
        return self.axes.data

    def verify(self) -> None:
        if self.element_type not in ELEMENTS:
            fail(f"an element type ({listed(ELEMENTS)})", self.element_type)
        expect(0 <= self.rank <= MAX_RANK, f"0 to {MAX_RANK} axes", self.rank)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            element_type = parser.parse_type()
            parser.parse_punctuation(",")
            return element_type, IntAttr(parser.parse_integer(allow_boolean=False))

    def print_parameters(self, printer: Printer) -> None:
        syntax.write(printer, "<", self.element_type, f", {self.rank}>")


def array_type(array: SSAValue) -> ArrayType:
    assert isinstance(array.type, ArrayType)
    return array.type


def parse_array_type(parser: Parser) -> ArrayType:
    """Reads `: !image.array<...>`."""
    start = parser.pos
    if not isinstance(type := syntax.parse_type(parser), ArrayType):
        parser.raise_error(f"expected an array type, found {type}", start)
    return type


def expect_value_type(type: Attribute, role: str, allowed: Sequence[Element] = VALUES) -> None:
    if ELEMENTS.get(type) not in allowed:
        fail(f"{role} of type {listed(ELEMENT_TYPES[element] for element in allowed)}", type)
