"""The `memref` ops that show the same memory in another way."""

from math import prod
from typing import Any, Self, cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, MemRefType, UnrankedMemRefType
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import IRDLOperation, base, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.affine_expressions import spell_map
from lamina.dialects.upstream.defining import check, described, operation, require, require_mixed, shape_of
from lamina.dialects.upstream.layouts import kept_axes, known, layout_of, may_equal, sliced, typed

ANY_MEMREF = base(MemRefType) | base(UnrankedMemRefType)
_SOURCE_TO_DEST = "$source attr-dict `:` type($source) `to` type($dest)"


class _View(IRDLOperation):
    """Its result has the elements and the memory space of its first operand."""

    traits = traits_def(Pure())

    def verify_(self) -> None:
        source, result = cast(Any, self.operands[0].type), cast(Any, self.results[0].type)
        require(source.element_type == result.element_type, "one element type", source, result)
        require(source.memory_space == result.memory_space, "one memory space", source, result)


@operation
class CastOp(_View, memref.CastOp):
    """The same elements, under a type that says more or less of their shape and layout."""

    assembly_format = _SOURCE_TO_DEST

    def verify_(self) -> None:
        source, dest = cast(Any, self.source.type), cast(Any, self.dest.type)
        ranked = [type for type in (source, dest) if type.name == MemRefType.name]
        fits = bool(ranked) and (source.element_type, source.memory_space) == (dest.element_type, dest.memory_space)
        if len(ranked) == 2:
            fits &= may_equal(known(source.get_shape()), known(dest.get_shape()))
            if fits and (before := layout_of(source)) and (after := layout_of(dest)):
                axes = [axis for axis, size in enumerate(before.sizes) if 1 not in (size, after.sizes[axis])]
                fits = may_equal(*([each.offset, *(each.strides[axis] for axis in axes)] for each in (before, after)))
        check(fits, f"operand type '{source}' and result type '{dest}' are cast incompatible")


@operation
class MemorySpaceCastOp(memref.MemorySpaceCastOp):
    """The same elements, in another memory space."""

    traits = traits_def(Pure())
    assembly_format = _SOURCE_TO_DEST

    def verify_(self) -> None:
        source, dest = cast(Any, self.source.type), cast(Any, self.dest.type)
        is_alike = (shape_of(source), source.element_type) == (shape_of(dest), dest.element_type)
        check(is_alike, f"operand type '{source}' and result type '{dest}' are cast incompatible")


def _verify_entries(op: memref.SubviewOp | memref.ReinterpretCastOp, offsets: int, rank: int) -> None:
    groups = (op.static_offsets, op.offsets), (op.static_sizes, op.sizes), (op.static_strides, op.strides)
    for (numbers, values), count, what in zip(groups, (offsets, rank, rank), ("offset", "size", "stride"), strict=True):
        check(len(numbers) == count, f"expected {count} {what} values, got {len(numbers)}")
        require_mixed(numbers, values, what)
    for numbers, what in ((op.static_offsets, "offsets"), (op.static_sizes, "sizes")):
        check(all((number or 0) >= 0 for number in known(numbers.get_values())), f"expected {what} to be non-negative")


@operation
class SubviewOp(_View, memref.SubviewOp):
    """A box of a memref, by offsets, sizes and steps. Axes of size 1 may be dropped."""

    assembly_format = (
        "$source `` custom<DynamicIndexList>($offsets, $static_offsets) custom<DynamicIndexList>($sizes, $static_sizes)"
        "custom<DynamicIndexList>($strides, $static_strides) attr-dict `:` type($source) `to` type($result)"
    )
    custom_directives = (DynamicIndexList,)

    def verify_(self) -> None:
        super().verify_()
        rank = len(shape_of(self.source.type))
        _verify_entries(self, rank, rank)
        whole, found = layout_of(cast(MemRefType, self.source.type)), layout_of(self.result.type)
        if not whole or not found:
            return
        box = [known(each.get_values()) for each in (self.static_offsets, self.static_sizes, self.static_strides)]
        for axis, (extent, offset, size, step) in enumerate(zip(whole.sizes, *box, strict=True)):
            if extent is not None and offset is not None and size and step is not None:
                last = offset + (size - 1) * step
                check(last < extent, f"slice along dimension {axis} runs out-of-bounds: {last} >= {extent}")
        expected = sliced(whole, *box)
        if kept_axes(expected, found) is None or expected.offset != found.offset:
            wanted = typed(expected, self.result.type)
            check(
                False, f"expected result type to be '{wanted}' or a rank-reduced version, but got '{self.result.type}'"
            )


@operation
class ReinterpretCastOp(_View, memref.ReinterpretCastOp):
    """The same buffer, with this offset, these sizes and these strides."""

    source = operand_def(ANY_MEMREF)

    def verify_(self) -> None:
        super().verify_()
        _verify_entries(self, 1, self.result.type.get_num_dims())
        if found := layout_of(self.result.type):
            given = (self.static_sizes, self.static_strides, self.static_offsets)
            for numbers, stated, what in zip(
                given, (found.sizes, found.strides, [found.offset]), ("size", "stride", "offset"), strict=True
            ):
                require(
                    may_equal(known(numbers.get_values()), stated),
                    f"result type with each {what} as given",
                    self.result.type,
                )


def _verify_groups(op: memref.AlterShapeOperation, collapsed: tuple[int, ...], expanded: tuple[int, ...]) -> None:
    groups = [[axis.value.data for axis in group] for group in cast(Any, op.reassociation)]
    axes = [axis for group in groups for axis in group]
    check(
        len(groups) == len(collapsed),
        f"invalid number of reassociation groups: found {len(groups)}, expected {len(collapsed)}",
    )
    check(
        axes == list(range(len(expanded))) if groups else set(expanded) <= {1},
        "reassociation indices must be contiguous",
    )
    for size, group in zip(collapsed, groups, strict=True):
        parts: list[int] = [expanded[axis] for axis in group]
        expected = DYNAMIC_INDEX if DYNAMIC_INDEX in parts else prod(parts)
        check(size == expected, f"collapsed dim size must equal reassociation group size, in group {group}")


@operation
class CollapseShapeOp(_View, memref.CollapseShapeOp):
    """Joins groups of neighbouring axes."""

    def verify_(self) -> None:
        super().verify_()
        _verify_groups(self, shape_of(self.result.type), shape_of(self.src.type))


@operation
class ExpandShapeOp(_View, memref.ExpandShapeOp):
    """Splits each axis into a group of axes."""

    def verify_(self) -> None:
        super().verify_()
        _verify_groups(self, shape_of(self.src.type), shape := shape_of(self.result.type))
        require_mixed(self.static_output_shape, self.output_shape, "size")
        require(
            may_equal(known(self.static_output_shape.get_values()), known(shape)), "the output shape", self.result.type
        )


@operation
class ReshapeOp(_View):
    """The same elements, in the shape that another memref holds."""

    name = "memref.reshape"
    source = operand_def(ANY_MEMREF)
    shape = operand_def(MemRefType)
    result = result_def(ANY_MEMREF)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"


@operation
class TransposeOp(_View):
    """The same elements, with their axes in another order."""

    name = "memref.transpose"
    source = operand_def(MemRefType)
    permutation = prop_def(AffineMapAttr)
    result = result_def(MemRefType)

    def verify_(self) -> None:
        super().verify_()
        shape = shape_of(self.source.type)
        order = [
            result.position if isinstance(result, AffineDimExpr) else -1 for result in self.permutation.data.results
        ]
        check(sorted(order) == list(range(len(shape))), "expected a permutation map of same rank as the input")
        require(
            shape_of(self.result.type) == tuple(shape[axis] for axis in order), "the transposed shape", self.result.type
        )

    def print(self, printer: Printer) -> None:
        map = spell_map(self.permutation.data).removeprefix("affine_map<").removesuffix(">")
        write(printer, " ", self.source, f" {map}", self.attributes, " : ", self.source.type, " to ", self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, map = parser.parse_unresolved_operand(), AffineMapAttr(parser.parse_affine_map())
        attributes = parser.parse_optional_attr_dict()
        operand = parser.resolve_operand(source, clauses.parse_memref_type(parser))
        parser.parse_keyword("to")
        types = [parser.parse_type()]
        return cls.create(
            operands=[operand], result_types=types, properties={"permutation": map}, attributes=attributes
        )


@operation
class ExtractAlignedPointerAsIndexOp(memref.ExtractAlignedPointerAsIndexOp):
    """The address of the buffer."""

    source = operand_def(ANY_MEMREF)
    traits = traits_def(Pure())
    assembly_format = "$source `:` type($source) `->` type($aligned_pointer) attr-dict"


VIEWS: list[type[Operation]] = [
    *(CastOp, MemorySpaceCastOp, SubviewOp, ReinterpretCastOp, CollapseShapeOp, ExpandShapeOp, ReshapeOp, TransposeOp),
    described(memref.ViewOp, "A buffer of bytes, from an offset on, as a memref of any elements and shape."),
    described(memref.AssumeAlignmentOp, "The same memref, with the promise that its buffer is aligned."),
    described(memref.ExtractStridedMetaDataOp, "A memref's buffer, offset, sizes and strides."),
    ExtractAlignedPointerAsIndexOp,
]
