"""`gpu`: launches and device memory, without upstream's clusters and asynchronous forms.

`gpu_kernels.py` has the rest of the dialect.
"""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, SymbolRefAttr
from xdsl.ir import Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, prop_def, region_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, MemoryAllocEffect, Pure

from lamina.dialects.syntax import parse_typed, write, write_typed
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.clauses import INDEX, PAREN
from lamina.dialects.upstream.defining import SEGMENT_SIZES, check, operation, require, segment_sizes, shape_of
from lamina.dialects.upstream.gpu_kernels import (
    PLACES,
    AddressSpaceAttr,
    Attributed,
    BarrierOp,
    DimensionAttr,
    FuncOp,
    ModuleOp,
    ReturnOp,
)
from lamina.dialects.upstream.layouts import known, may_equal

CONTAINER = "gpu.container_module"  # a `UnitAttr` that a module must have to hold a `gpu.launch_func`
_SIZES = 6  # of the grid, and then of a block


class _Segmented(IRDLOperation):
    """Upstream's op has more kinds of operands, which must be absent."""

    def segments(self) -> tuple[int, ...]:
        raise NotImplementedError

    def __post_init__(self) -> None:
        self.properties.setdefault(SEGMENT_SIZES, segment_sizes(*self.segments()))
        super().__post_init__()

    def verify_segments(self) -> None:
        is_plain = self.properties[SEGMENT_SIZES] == segment_sizes(*self.segments())
        check(is_plain, "cannot have tokens, clusters, symbols or dynamic shared memory")


class _Launch(_Segmented):
    @property
    def grid(self) -> Sequence[SSAValue]:
        return self.operands[:3]

    @property
    def block_size(self) -> Sequence[SSAValue]:
        return self.operands[3:_SIZES]

    def verify_sizes(self) -> None:
        self.verify_segments()
        check(self.operand_types[:_SIZES] == (INDEX,) * _SIZES, "needs 3 indices for the grid and 3 for a block")


@operation
class LaunchOp(_Launch, Attributed):
    """Runs its body in each thread of each block of a grid.

    The body's first arguments are x, y and z of: the block, the thread, the grid's size and a block's size.
    """

    name = "gpu.launch"
    sizes = var_operand_def(IndexType)
    segment_sizes = prop_def(prop_name=SEGMENT_SIZES)
    body = region_def()

    @classmethod
    def of(cls, grid: Sequence[SSAValue], block_size: Sequence[SSAValue]) -> Self:
        """Its body holds just its terminator."""
        body = Block([TerminatorOp.create()], arg_types=[INDEX] * 2 * _SIZES)
        return cls.create(operands=[*grid, *block_size], regions=[Region(body)])

    def segments(self) -> tuple[int, ...]:
        return 0, *[1] * _SIZES, 0, 0, 0, 0

    def leading_arguments(self) -> int:
        return 2 * _SIZES

    def verify_(self) -> None:
        self.verify_sizes()
        require(len(self.operands) == _SIZES, f"{_SIZES} operands", len(self.operands))
        types = self.body.blocks[0].arg_types if self.body.blocks else ()
        check(types[: 2 * _SIZES] == (INDEX,) * 2 * _SIZES, "unexpected number of region arguments")
        self.verify_buffers()

    def print(self, printer: Printer) -> None:
        arguments = self.body.blocks[0].args
        for word, first in (("blocks", 0), ("threads", 3)):
            write(printer, f" {word}(", arguments[first:][:3], ") in ")
            clauses.write_bindings(printer, arguments[_SIZES + first :][:3], self.operands[first:][:3])
        self.write_buffers(printer)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.written_attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        places, sizes, operands = list[Parser.Argument](), list[Parser.Argument](), list[SSAValue]()
        for word in ("blocks", "threads"):
            parser.parse_keyword(word)
            places += clauses.parse_counters(parser)
            parser.parse_keyword("in")
            names, values = clauses.resolve_bindings(parser, clauses.parse_bindings(parser), [INDEX] * 3)
            sizes += names
            operands += values
        buffers, count = cls.parse_buffers(parser)
        body = parser.parse_region([*places, *sizes, *buffers])
        return cls.create(operands=operands, regions=[body], attributes=parser.parse_optional_attr_dict() | count)


@operation
class TerminatorOp(IRDLOperation):
    """Ends a `gpu.launch`."""

    name = "gpu.terminator"
    traits = traits_def(IsTerminator(), Pure(), HasParent(LaunchOp))
    assembly_format = "attr-dict"


@operation
class LaunchFuncOp(_Launch):
    """Runs a kernel of a `gpu.module` in each thread of each block of a grid."""

    name = "gpu.launch_func"
    kernel = prop_def(SymbolRefAttr)
    segment_sizes = prop_def(prop_name=SEGMENT_SIZES)
    sizes_and_arguments = var_operand_def()

    @classmethod
    def of(
        cls, kernel: SymbolRefAttr, grid: Sequence[SSAValue], size: Sequence[SSAValue], arguments: Sequence[SSAValue]
    ) -> Self:
        return cls.create(operands=[*grid, *size, *arguments], properties={"kernel": kernel})

    @property
    def arguments(self) -> Sequence[SSAValue]:
        return self.operands[_SIZES:]

    def segments(self) -> tuple[int, ...]:
        return 0, *[1] * _SIZES, 0, 0, 0, 0, len(self.arguments), 0

    def verify_(self) -> None:
        self.verify_sizes()

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.kernel, " blocks in (", self.grid, ") threads in (", self.block_size, ")")
        if self.arguments:
            printer.print_string(" args")
            write_typed(printer, self.arguments)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kernel, operands = parser.parse_attribute(), list[SSAValue]()
        for word in ("blocks", "threads"):
            parser.parse_keyword(word)
            parser.parse_keyword("in")
            start, sizes = parser.pos, clauses.parse_indices(parser, PAREN)
            if len(sizes) != 3:
                parser.raise_error(f"expected 3 sizes, found {len(sizes)}", start)
            operands += sizes
        operands += parse_typed(parser) if parser.parse_optional_keyword("args") else ()
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=operands, properties={"kernel": kernel}, attributes=attributes)


@operation
class AllocOp(_Segmented):
    """An uninitialized buffer on the device, which lasts until its `gpu.dealloc`."""

    name = "gpu.alloc"
    dynamic_sizes = var_operand_def(IndexType)
    segment_sizes = prop_def(prop_name=SEGMENT_SIZES)
    memref = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())

    def segments(self) -> tuple[int, ...]:
        return 0, len(self.operands), 0

    def verify_(self) -> None:
        self.verify_segments()
        given, needed = len(self.operands), shape_of(self.memref.type).count(DYNAMIC_INDEX)
        check(given == needed, "dimension operand count does not equal memref dynamic dimension count")

    def print(self, printer: Printer) -> None:
        write(printer, " (", self.operands, ")", self.attributes, " : ", self.memref.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes, attributes = clauses.parse_indices(parser, PAREN), parser.parse_optional_attr_dict()
        return cls.create(operands=sizes, result_types=[clauses.parse_memref_type(parser)], attributes=attributes)


@operation
class DeallocOp(IRDLOperation):
    """Frees a buffer on the device."""

    name = "gpu.dealloc"
    memref = operand_def(MemRefType)
    assembly_format = "$memref attr-dict `:` type($memref)"


@operation
class MemcpyOp(IRDLOperation):
    """Copies the second memref to the first. Each may be the host's or the device's."""

    name = "gpu.memcpy"
    destination = operand_def(MemRefType)
    source = operand_def(MemRefType)
    assembly_format = "$destination `,` $source `:` type($destination) `,` type($source) attr-dict"

    def verify_(self) -> None:
        a, b = cast(tuple[MemRefType, MemRefType], self.operand_types)
        check(a.element_type == b.element_type, "arguments have incompatible element type")
        check(may_equal(known(shape_of(a)), known(shape_of(b))), "arguments have incompatible shape")


_OPS: list[type[Operation]] = [LaunchOp, TerminatorOp, LaunchFuncOp, AllocOp, DeallocOp, MemcpyOp]
Gpu = Dialect(
    "gpu", [*_OPS, ModuleOp, FuncOp, ReturnOp, BarrierOp, *PLACES.values()], [AddressSpaceAttr, DimensionAttr]
)
