"""The `gpu` ops that make up a kernel. `gpu.py` has those of the host."""

import math
from collections.abc import Sequence
from enum import auto
from typing import Self, cast

from xdsl.dialects.builtin import (
    I32,
    ArrayAttr,
    DenseArrayBase,
    FunctionType,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    i32,
    i64,
)
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Block, Operation, Region, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    attr_def,
    irdl_attr_definition,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, NoTerminator, Pure, SymbolOpInterface, SymbolTable
from xdsl.utils.str_enum import StrEnum

from lamina.dialects.syntax import write
from lamina.dialects.upstream.clauses import INDEX, PAREN
from lamina.dialects.upstream.defining import Isolated, check, define, operation, require
from lamina.dialects.upstream.func import Heading, verify_return, write_heading

_COUNT = "workgroup_attributions"


class Dimension(StrEnum):
    X = auto()
    Y = auto()
    Z = auto()


class Space(StrEnum):
    GLOBAL = auto()
    WORKGROUP = auto()
    PRIVATE = auto()


@irdl_attr_definition
class DimensionAttr(EnumAttribute[Dimension], SpacedOpaqueSyntaxAttribute):
    """An axis of the grid or of a block."""

    name = "gpu.dim"


@irdl_attr_definition
class AddressSpaceAttr(EnumAttribute[Space]):
    """Whose memory a memref is in: the device's, a block's or a thread's."""

    name = "gpu.address_space"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Space:
        with parser.in_angle_brackets():
            return super().parse_parameter(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            super().print_parameter(printer)


WORKGROUP, PRIVATE = AddressSpaceAttr(Space.WORKGROUP), AddressSpaceAttr(Space.PRIVATE)


def space_of(memref: SSAValue) -> Space:
    space = cast(MemRefType, memref.type).memory_space
    return space.data if isinstance(space, AddressSpaceAttr) else Space.GLOBAL


class Attributed(IRDLOperation):
    """Its body's last arguments are buffers: first those of a block, and then those of a thread."""

    workgroup_attributions = opt_attr_def(IntegerAttr)

    def leading_arguments(self) -> int:
        raise NotImplementedError

    @property
    def workgroup(self) -> Sequence[SSAValue]:
        count = self.workgroup_attributions.value.data if self.workgroup_attributions else 0
        return self.regions[0].blocks[0].args[self.leading_arguments() :][:count]

    @property
    def private(self) -> Sequence[SSAValue]:
        return self.regions[0].blocks[0].args[self.leading_arguments() + len(self.workgroup) :]

    def add_buffer(self, element: Attribute, size: int, space: AddressSpaceAttr) -> SSAValue:
        """A new attribution, in `WORKGROUP` or `PRIVATE`."""
        count, block = len(self.workgroup), self.regions[0].blocks[0]
        position = self.leading_arguments() + count if space == WORKGROUP else len(block.args)
        self.attributes[_COUNT] = IntegerAttr(count + (space == WORKGROUP), i64)
        return block.insert_arg(MemRefType(element, [size], memory_space=space), position)

    def verify_buffers(self) -> None:
        count = self.workgroup_attributions.value.data if self.workgroup_attributions else 0
        require(count == len(self.workgroup), f"{count} workgroup attributions", len(self.workgroup))
        for space, buffers in ((Space.WORKGROUP, self.workgroup), (Space.PRIVATE, self.private)):
            for buffer in buffers:
                check(isinstance(buffer.type, MemRefType), "expected memref type in attribution")
                check(space_of(buffer) is space, f"expected memory space {space} in attribution")

    def write_buffers(self, printer: Printer) -> None:
        for word, buffers in (("workgroup", self.workgroup), ("private", self.private)):
            if buffers:
                with printer.delimited(f" {word}(", ")"):
                    printer.print_list(buffers, lambda buffer: write(printer, buffer, " : ", buffer.type))

    @property
    def written_attributes(self) -> dict[str, Attribute]:
        return {key: value for key, value in self.attributes.items() if key not in (_COUNT, "sym_name", "gpu.kernel")}

    @staticmethod
    def parse_buffers(parser: Parser) -> tuple[list[Parser.Argument], dict[str, Attribute]]:
        """Reads `workgroup(%a : type) private(%b : type)`. Gives them, and the attribute that tells them apart."""
        shared, own = (
            parser.parse_comma_separated_list(PAREN, parser.parse_argument)
            if parser.parse_optional_keyword(word)
            else []
            for word in ("workgroup", "private")
        )
        return [*shared, *own], {_COUNT: IntegerAttr(len(shared), i64)}


@operation
class ModuleOp(IRDLOperation):
    """Holds kernels, and their constant tables."""

    name = "gpu.module"
    sym_name = prop_def(StringAttr)
    body = region_def("single_block")
    traits = traits_def(Isolated(), SymbolOpInterface(), SymbolTable(), NoTerminator())

    @classmethod
    def of(cls, name: str, contents: Sequence[Operation] = ()) -> Self:
        return cls.create(properties={"sym_name": StringAttr(name)}, regions=[Region(Block(contents))])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, False, False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, written = parser.parse_symbol_name(), parser.parse_optional_attr_dict_with_keyword()
        attributes = written.data if written else dict[str, Attribute]()
        return cls.create(properties={"sym_name": name}, attributes=attributes, regions=[parser.parse_region(())])


@operation
class FuncOp(Attributed):
    """A function on the device. If it is a `kernel`, each thread of a launch runs it."""

    name = "gpu.func"
    sym_name = attr_def(StringAttr)
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr)
    res_attrs = opt_prop_def(ArrayAttr)
    known_block_size = opt_prop_def(DenseArrayBase[I32])
    known_grid_size = opt_prop_def(DenseArrayBase[I32])
    body = region_def()
    traits = traits_def(Isolated(), SymbolOpInterface(), HasParent(ModuleOp))

    @classmethod
    def kernel(cls, name: str, body: Block, block_size: Sequence[int] | None = None) -> Self:
        """Its parameters are the block's arguments."""
        properties: dict[str, Attribute] = {"function_type": FunctionType.from_lists(body.arg_types, [])}
        if block_size:
            properties["known_block_size"] = DenseArrayBase.from_list(i32, block_size)
        attributes = {"sym_name": StringAttr(name), "gpu.kernel": UnitAttr(), _COUNT: IntegerAttr(0, i64)}
        return cls.create(properties=properties, attributes=attributes, regions=[Region(body)])

    @property
    def is_kernel(self) -> bool:
        return "gpu.kernel" in self.attributes

    @property
    def work_items(self) -> int:
        """In a block, or 1 if that is not known."""
        return math.prod(self.known_block_size.get_values()) if self.known_block_size else 1

    def leading_arguments(self) -> int:
        return len(self.function_type.inputs)

    @property
    def parameters(self) -> Sequence[SSAValue]:
        return self.body.blocks[0].args[: self.leading_arguments()]

    def verify_(self) -> None:
        check(bool(self.body.blocks), "expected body with at least one block")
        types = FunctionType.from_lists([value.type for value in self.parameters], self.function_type.outputs.data)
        require(types == self.function_type, f"a body of type {self.function_type}", types)
        check(not (self.is_kernel and self.function_type.outputs), "expected void return type for kernel function")
        for size in (self.known_block_size, self.known_grid_size):
            require(size is None or (len(size) == 3 and min(size.get_values()) > 0), "3 positive sizes", size)
        self.verify_buffers()

    def print(self, printer: Printer) -> None:
        write_heading(printer, self, self.function_type)
        self.write_buffers(printer)
        printer.print_string(" kernel" if self.is_kernel else "")
        sizes = {key: value for key, value in self.properties.items() if key.startswith("known_")}
        printer.print_op_attributes(self.written_attributes | sizes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, False, False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        heading = Heading.parse(parser)
        if heading.is_variadic or len(heading.arguments) != len(heading.inputs):
            parser.raise_error("gpu.func requires named arguments", parser.pos - 1)
        buffers, attributes = cls.parse_buffers(parser)
        heading.arguments += buffers
        if parser.parse_optional_keyword("kernel"):
            attributes["gpu.kernel"] = UnitAttr()
        type = FunctionType.from_lists(heading.inputs, heading.outputs)
        function = cast(Self, heading.parse_rest(parser, cls, {"function_type": type}))
        function.attributes.update(attributes, sym_name=function.properties.pop("sym_name"))
        return function


@operation
class ReturnOp(IRDLOperation):
    """Ends a `gpu.func`."""

    name = "gpu.return"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), HasParent(FuncOp))
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def verify_(self) -> None:
        if isinstance(function := self.parent_op(), FuncOp):
            verify_return(self, function.sym_name.data, function.function_type.outputs.data)


@operation
class BarrierOp(IRDLOperation):
    """Waits for all the threads of the block, each of which then sees what the others have written."""

    name = "gpu.barrier"
    assembly_format = "attr-dict"


class PlaceOp(IRDLOperation):
    """A thread's place, or a size, along one dimension."""

    dimension = prop_def(DimensionAttr)
    upper_bound = opt_prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())

    @property
    def axis(self) -> int:
        return list(Dimension).index(self.dimension.data)

    def print(self, printer: Printer) -> None:
        bound = f" upper_bound {self.upper_bound.value.data}" if self.upper_bound else ""
        write(printer, f" {self.dimension.data}{bound}", self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"dimension": DimensionAttr(parser.parse_str_enum(Dimension))}
        if parser.parse_optional_keyword("upper_bound"):
            properties["upper_bound"] = IntegerAttr(parser.parse_integer(allow_boolean=False), INDEX)
        return cls.create(result_types=[INDEX], properties=properties, attributes=parser.parse_optional_attr_dict())


PLACES = {
    name: define(f"gpu.{name}", doc, PlaceOp)
    for name, doc in {
        "thread_id": "The thread's place in its block.",
        "block_id": "The block's place in the grid.",
        "block_dim": "The number of threads in a block.",
        "grid_dim": "The number of blocks.",
        "global_id": "The thread's place in the grid.",
    }.items()
}


def place(name: str, axis: int) -> Operation:
    """One of `PLACES`, along x, y or z."""
    return PLACES[name].create(result_types=[INDEX], properties={"dimension": DimensionAttr(list(Dimension)[axis])})


def kernels_of(module: Operation) -> list[FuncOp]:
    """Those of all its `gpu.module`s, in order."""
    holders = (op for op in module.regions[0].ops if isinstance(op, ModuleOp))
    return [op for holder in holders for op in holder.body.ops if isinstance(op, FuncOp) and op.is_kernel]
