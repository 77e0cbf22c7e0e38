"""What an instance of a replicated node can ask, and how it works together with the others."""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, NoneAttr, StringAttr, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect, Pure

from lamina.dialects import syntax
from lamina.dialects.checks import expect, expect_count, expect_parent, expect_types, fail, listed
from lamina.dialects.hpvm.nodes import AXES, NodeOp, nodes_around

# Each with its name in `memref.atomic_rmw`.
ATOMICS = {
    **{name: f"{name}i" for name in ("add", "and", "or", "xor")},
    "min": "mins",
    "max": "maxs",
    "umin": "minu",
    "umax": "maxu",
    "exchange": "assign",
}


def _parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> Sequence[SSAValue]:
    def index() -> SSAValue:
        return parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())

    return parser.parse_optional_comma_separated_list(delimiter, index) or ()


def _parse_choice(parser: Parser, choices: Sequence[str]) -> str:
    return parser.parse_optional_keyword_in(choices) or parser.raise_error(f"expected {listed(choices)}")


def _expect_node(op: Operation) -> None:
    expect(any(nodes_around(op)), "to be in a node", "none around it")


class QueryOp(IRDLOperation):
    """Gives an index for each of some axes of a grid: its own node's, or that of the ancestor which `of` names."""

    axes = prop_def(StringAttr)
    of = opt_prop_def(StringAttr)
    answers = var_result_def(IndexType)
    traits = traits_def(Pure())

    def __init__(self, axes: str, of: str | None = None) -> None:
        properties = {"axes": StringAttr(axes), "of": None if of is None else StringAttr(of)}
        super().__init__(properties=properties, result_types=[[IndexType()] * len(axes)])

    @property
    def node(self) -> NodeOp:
        around = list(nodes_around(self))
        found = next((node for node in around if self.of in (None, node.label)), None)
        return found or fail(f"the name of a node around it ({listed(node.label for node in around)})", self.of)

    @property
    def positions(self) -> list[int]:
        """Of its axes, in the grid."""
        return [AXES.index(axis) for axis in self.axes.data]

    def verify_(self) -> None:
        _expect_node(self)
        expect_count(self.results, len(self.axes.data), "result")
        node = self.node
        known = AXES[: len(node.sizes or ())]
        for axis in self.axes.data:
            having = f"which has {', '.join(known) or 'no grid'}"
            expect(axis in known, f"a dimension of {node.label}, {having}", axis)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axes = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: _parse_choice(parser, [*AXES]))
        op = cls("".join(axes), parser.parse_str_literal() if parser.parse_optional_keyword("of") else None)
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ", ", ".join(self.axes.data), *((" of ", self.of) if self.of else ()), self.attributes)


@irdl_op_definition
class IdOp(QueryOp):
    """Gives the instance's place along some axes of its node's grid, or of the ancestor's that `of` names."""

    name = "hpvm.id"


@irdl_op_definition
class CountOp(QueryOp):
    """Gives the number of instances along some axes of its node's grid, or of the ancestor's that `of` names."""

    name = "hpvm.count"


@irdl_op_definition
class AllocOp(IRDLOperation):
    """Gives the same new buffer to all of a leaf's instances that belong to one instance of its parent."""

    name = "hpvm.alloc"
    sizes = var_operand_def(IndexType)
    buffer = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())

    def verify_(self) -> None:
        expect_parent(self, NodeOp.name)
        expect(isinstance(self.buffer.type.layout, NoneAttr), "a buffer with no layout", self.buffer.type)
        expect_count(self.sizes, self.buffer.type.get_shape().count(DYNAMIC_INDEX), "dynamic size")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes, attributes = _parse_indices(parser, parser.Delimiter.PAREN), parser.parse_optional_attr_dict()
        return cls.create(operands=sizes, result_types=[syntax.parse_type(parser)], attributes=attributes)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, *(("(", self.sizes, ")") if self.sizes else ()), self.attributes, " : ", self.buffer.type)


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Waits for all of a leaf's instances that belong to one instance of its parent, and shows each their writes."""

    name = "hpvm.barrier"
    assembly_format = "attr-dict"
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def verify_(self) -> None:
        _expect_node(self)


@irdl_op_definition
class AtomicOp(IRDLOperation):
    """Combines an `i32` or `i64` with an element in one step, and gives what was there before.

    The kinds are `add`, `and`, `or`, `xor`, `min`, `max`, `umin`, `umax` and `exchange`.
    """

    name = "hpvm.atomic"
    kind = prop_def(StringAttr)
    value = operand_def()
    buffer = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    before = result_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def verify_(self) -> None:
        _expect_node(self)
        type = cast(MemRefType, self.buffer.type)
        expect(self.kind.data in ATOMICS, listed(ATOMICS), self.kind)
        expect(type.element_type in (i32, i64), "a buffer of i32 or i64", type)
        expect_types([self.value, self.before], [type.element_type] * 2, "a value and a result")
        expect_count(self.indices, type.get_num_dims(), "index", "indices")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, value = _parse_choice(parser, [*ATOMICS]), parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        name, indices = parser.parse_unresolved_operand(), _parse_indices(parser, parser.Delimiter.SQUARE)
        attributes, buffer = parser.parse_optional_attr_dict(), syntax.parse_known(parser, name)
        if not isinstance(type := buffer.type, MemRefType):
            parser.raise_error(f"expected a memref, found {type}", name.span)
        element = cast(MemRefType, type).element_type
        operands, properties = [parser.resolve_operand(value, element), buffer, *indices], {"kind": StringAttr(kind)}
        return cls.create(operands=operands, result_types=[element], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        place = self.buffer, "[", self.indices, "]"
        syntax.write(printer, f" {self.kind.data} ", self.value, ", ", *place, self.attributes, " : ", self.buffer.type)
