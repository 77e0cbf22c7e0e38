"""Nodes, with their grids and ports."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, DenseArrayBase, IndexType, MemRefType, StringAttr, i64
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator

from lamina.dialects import syntax
from lamina.dialects.checks import expect, expect_count, expect_parent, expect_terminator, expect_types
from lamina.dialects.regions import ops_directly_in
from lamina.signature import MAX_INDEX

AXES = "xyz"
Size = int | SSAValue
_ACCESSES = ("in", "out", "inout")


class Port(NamedTuple):
    """How a node takes one of its inputs."""

    access: str | None = None  # of a buffer
    is_each: bool = False  # along a one-to-one edge, rather than an all-to-all one
    is_stream: bool = False  # anew for each frame

    @property
    def reads(self) -> bool:
        return self.access != "out"

    @property
    def writes(self) -> bool:
        return self.access in ("out", "inout")

    def __str__(self) -> str:
        return " ".join(filter(None, ("stream" * self.is_stream, "each" * self.is_each, self.access)))


_PORTS = {str(port := Port(*parts)): port for parts in product((None, *_ACCESSES), (False, True), (False, True))}


@irdl_op_definition
class NodeOp(IRDLOperation):
    """Runs its block, which is a leaf or a child graph, and sees only its ports.

    With a `grid`, there is an instance of the block at each point, and they run in any order. A buffer's port is marked
    `in`, `out` or `inout`. `each` makes an edge one-to-one, and `stream` says that it changes from frame to frame.

    A node that stands for a call has the name of the `pipeline` called. A port passes a value on unchanged, so an array
    keeps its extents, or its lack of them, and what no output needs is still no error.
    """

    name = "hpvm.node"
    values = var_operand_def()  # the inputs, and then the grid's dynamic sizes
    label = prop_def(StringAttr)
    pipeline = opt_prop_def(StringAttr)
    device = opt_prop_def(StringAttr)
    sizes = opt_prop_def(DenseArrayBase.constr(i64))
    marks = opt_prop_def(ArrayAttr[StringAttr])
    body = region_def("single_block")
    outputs = var_result_def()
    traits = traits_def(IsolatedFromAbove())

    def __init__(
        self,
        label: str,
        inputs: Sequence[SSAValue],
        body: Block,
        pipeline: str | None = None,
        device: str | None = None,
        ports: Sequence[Port] = (),
        grid: Sequence[Size] = (),
    ) -> None:
        names = {"label": label, "pipeline": pipeline, "device": device}
        static = [size if isinstance(size, int) else DYNAMIC_INDEX for size in grid]
        super().__init__(
            operands=[[*inputs, *(size for size in grid if not isinstance(size, int))]],
            properties={
                **{key: StringAttr(name) for key, name in names.items() if name is not None},
                "sizes": DenseArrayBase.from_list(i64, static) if grid else None,
            },
            regions=[Region(body)],
            result_types=[expect_terminator(body, OutputOp).operand_types],
        )
        self.mark(ports)

    @property
    def _static_sizes(self) -> Sequence[int]:
        return self.sizes.get_values() if self.sizes else ()

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.values[: max(len(self.operands) - self._static_sizes.count(DYNAMIC_INDEX), 0)]

    @property
    def grid(self) -> list[Size]:
        """Its instances along x, y and z, or nothing if it is not replicated."""
        dynamic = iter(self.values[len(self.inputs) :])
        return [next(dynamic) if size == DYNAMIC_INDEX else size for size in self._static_sizes]

    @property
    def ports(self) -> list[Port]:
        return [_PORTS[mark.data] for mark in self.marks] if self.marks else [Port()] * len(self.inputs)

    def mark(self, ports: Sequence[Port]) -> None:
        self.marks = ArrayAttr([StringAttr(str(port)) for port in ports]) if any(map(str, ports)) else None

    def replicate(self, grid: Sequence[int]) -> None:
        """One that has no grid yet."""
        self.sizes = DenseArrayBase.from_list(i64, grid)

    def remove_port(self, position: int) -> None:
        """One that the block does not use."""
        self.mark([port for k, port in enumerate(self.ports) if k != position])
        self.operands = [value for k, value in enumerate(self.operands) if k != position]
        self.body.block.erase_arg(self.body.block.args[position])

    @property
    def output(self) -> "OutputOp":
        return expect_terminator(self.body.block, OutputOp)

    @property
    def is_leaf(self) -> bool:
        return not any(nodes_in(self))

    def verify_(self) -> None:
        sizes = self._static_sizes
        expect(not self.sizes or 1 <= len(sizes) <= len(AXES), "a grid of 1 to 3 dimensions", len(sizes))
        expect(sizes.count(DYNAMIC_INDEX) <= len(self.operands), "an operand for each dynamic size", "too few")
        for size in self.grid:
            if isinstance(size, int):
                expect(0 <= size <= MAX_INDEX, f"from 0 to {MAX_INDEX} instances along an axis", size)
            else:
                expect_types([size], [IndexType()], "a size")
        expect_types(self.body.block.args, [value.type for value in self.inputs], "ports")
        expect_types(self.output.operands, self.result_types, "outputs")
        for mark in self.marks or ():
            expect(mark.data in _PORTS, "a mark such as `stream in`", mark)
        expect_count(self.ports, len(self.inputs), "mark")
        for port, value in zip(self.ports, self.body.block.args, strict=True):
            name = f"`%{value.name_hint}`" if value.name_hint else f"port {value.index}"
            if isinstance(value.type, MemRefType):
                expect(bool(port.access), f"the buffer {name} to be marked `in`, `out` or `inout`", "no mark")
            else:
                expect(not port.access, f"{name} to be a buffer, since it is marked `{port.access}`", value.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = parser.parse_str_literal()
        pipeline = parser.parse_str_literal() if parser.parse_optional_keyword("calls") else None
        device = parser.parse_str_literal() if parser.parse_optional_keyword("on") else None
        grid = _parse_grid(parser) if parser.parse_optional_keyword("grid") else ()
        bound = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: _parse_port(parser))
        names = set[str]()
        for name in (argument.name for _, argument, _ in bound):
            if name.text in names:
                parser.raise_error(f"expected one source for the input `{name.text}`, found a second", name)
            names.add(name.text)
        awaited = parser.forward_ssa_references  # a port does not define the later value that it is named after
        hidden = {name[1:]: awaited.pop(name[1:]) for name in names if name[1:] in awaited}
        attributes, body = syntax.parse_body(parser, [argument for _, argument, _ in bound])
        awaited.update(hidden)
        if not (body.last_op and body.last_op.has_trait(IsTerminator, value_if_unregistered=False)):
            body.add_op(OutputOp(()))
        node = cls(label, [value for *_, value in bound], body, pipeline, device, [port for port, *_ in bound], grid)
        return syntax.with_attributes(node, attributes)

    def print(self, printer: Printer) -> None:
        def write_port(bound: tuple[Port, SSAValue, SSAValue]) -> None:
            port, argument, value = bound
            syntax.write(printer, f"{port} ".lstrip(), argument, " = ", value, " : ", value.type)

        syntax.write(printer, " ", self.label, " ")
        for word, name in (("calls ", self.pipeline), ("on ", self.device)):
            if name:
                syntax.write(printer, word, name, " ")
        if self.sizes:
            syntax.write(printer, "grid [")
            printer.print_list(self.grid, lambda n: syntax.write(printer, str(n) if isinstance(n, int) else n))
            syntax.write(printer, "] ")
        with printer.in_parens():
            printer.print_list(zip(self.ports, self.body.block.args, self.inputs, strict=True), write_port)
        syntax.write_body(printer, self)


def _parse_grid(parser: Parser) -> list[Size]:
    def size() -> Size:
        number = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
        if number is not None and number > MAX_INDEX:
            parser.raise_error(f"expected at most {MAX_INDEX} instances along an axis")
        return parser.resolve_operand(parser.parse_unresolved_operand(), IndexType()) if number is None else number

    if not (grid := parser.parse_comma_separated_list(parser.Delimiter.SQUARE, size)):
        parser.raise_error("expected a grid of 1 to 3 dimensions, found 0")
    return grid


def _parse_port(parser: Parser) -> tuple[Port, Parser.Argument, SSAValue]:
    """Reads `stream each in %port = %value : type`. A name alone stands for a port and a value of that name."""
    is_stream, is_each = (bool(parser.parse_optional_keyword(word)) for word in ("stream", "each"))
    port, name = (
        Port(parser.parse_optional_keyword_in(_ACCESSES), is_each, is_stream),
        parser.parse_unresolved_operand(),
    )
    source = parser.parse_unresolved_operand() if parser.parse_optional_punctuation("=") else name
    value = syntax.parse_known(parser, source)
    return port, Parser.Argument(name.span, value.type), value


@irdl_op_definition
class OutputOp(IRDLOperation):
    """Ends a node with its results. One without any may be left out."""

    name = "hpvm.output"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        expect_parent(self, NodeOp.name)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return syntax.with_attributes(cls(syntax.parse_typed(parser)), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.write(printer, " ")
        syntax.write_typed(printer, self.values)
        syntax.write(printer, self.attributes)


def across_port(value: SSAValue) -> SSAValue | None:
    """What a node's port or result passes on, or None for any other value."""
    if isinstance(value, BlockArgument) and isinstance(node := value.block.parent_op(), NodeOp):
        return node.operands[value.index]
    if isinstance(value, OpResult) and isinstance(value.op, NodeOp):
        return value.op.output.values[value.index]
    return None


def nodes_in(parent: Operation) -> Iterator[NodeOp]:
    """Its children: the nodes inside it, perhaps in loops and branches, but in no other node."""
    for op in (op for op in ops_directly_in(parent) if op.regions):
        yield from [op] if isinstance(op, NodeOp) else nodes_in(op)


def nodes_around(op: Operation) -> Iterator[NodeOp]:
    """From the innermost outward."""
    while parent := op.parent_op():
        if isinstance(op := parent, NodeOp):
            yield op
