"""The `vector` ops that read and write memory."""

from collections.abc import Sequence
from typing import ClassVar, Self, cast

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from lamina.dialects.syntax import write
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.affine_expressions import ZERO
from lamina.dialects.upstream.defining import (
    SEGMENT_SIZES,
    check,
    element_of,
    operation,
    require,
    require_indices,
    require_kind,
    segment_sizes,
    shape_of,
    with_element,
)

_READS, _WRITES = traits_def(MemoryReadEffect()), traits_def(MemoryWriteEffect())
_VECTOR = VarConstraint("T", base(VectorType))


def _verify_access(
    buffer: SSAValue, indices: Sequence[SSAValue], type: Attribute, mask: SSAValue | None = None
) -> None:
    held = cast(MemRefType, buffer.type).element_type
    check(held in (type, element_of(type)), "base and result element types should match")
    require_indices(buffer, indices)
    if mask is not None:
        require(mask.type == with_element(type, i1), "a mask with an `i1` for each lane", mask.type)


class _Access(IRDLOperation):
    alignment = opt_prop_def(IntegerAttr)


@operation
class LoadOp(_Access, vector.LoadOp):
    """Reads neighbouring elements, which must lie inside the memref."""

    traits = _READS
    assembly_format = "$base `[` $indices `]` attr-dict `:` type($base) `,` type($result)"

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.result.type)


@operation
class StoreOp(_Access, vector.StoreOp):
    """Writes neighbouring elements, which must lie inside the memref."""

    traits = _WRITES
    assembly_format = "$vector `,` $base `[` $indices `]` attr-dict `:` type($base) `,` type($vector)"

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.vector.type)


class _MaskedLoad(_Access):
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType)
    pass_thru = operand_def(_VECTOR)
    result = result_def(_VECTOR)
    traits = _READS
    assembly_format = (
        "$base `[` $indices `]` `,` $mask `,` $pass_thru attr-dict `:` "
        "type($base) `,` type($mask) `,` type($pass_thru) `into` type($result)"
    )

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.result.type, self.mask)


class _MaskedStore(_Access):
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType)
    value_to_store = operand_def(VectorType)
    traits = _WRITES
    assembly_format = (
        "$base `[` $indices `]` `,` $mask `,` $value_to_store attr-dict `:` "
        "type($base) `,` type($mask) `,` type($value_to_store)"
    )

    def verify_(self) -> None:
        _verify_access(self.base, self.indices, self.value_to_store.type, self.mask)


@operation
class MaskedLoadOp(_MaskedLoad, vector.MaskedLoadOp):
    """Reads the neighbouring elements in the lanes of a mask. The other lanes come from `pass_thru`."""


@operation
class MaskedStoreOp(_MaskedStore, vector.MaskedStoreOp):
    """Writes the neighbouring elements in the lanes of a mask."""


@operation
class ExpandLoadOp(_MaskedLoad):
    """Reads one more element for each lane of a mask. The other lanes come from `pass_thru`."""

    name = "vector.expandload"


@operation
class CompressStoreOp(_MaskedStore):
    """Writes the lanes of a mask side by side."""

    name = "vector.compressstore"


@operation
class GatherOp(_Access):
    """`memref[offset + indices[lane]]` in each lane of `mask`. The others read nothing, and come from `pass_thru`."""

    name = "vector.gather"
    memref = operand_def(MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType)
    pass_thru = operand_def(_VECTOR)
    result = result_def(_VECTOR)
    traits = _READS
    assembly_format = (
        "$memref `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $pass_thru attr-dict `:` "
        "type($memref) `,` type($indices) `,` type($mask) `,` type($pass_thru) `into` type($result)"
    )

    def verify_(self) -> None:
        _verify_lanes(self, self.result.type)


@operation
class ScatterOp(_Access):
    """Stores each lane of `mask` at `memref[offset + indices[lane]]`."""

    name = "vector.scatter"
    memref = operand_def(MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType)
    value = operand_def(VectorType)
    traits = _WRITES
    assembly_format = (
        "$memref `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $value attr-dict `:` "
        "type($memref) `,` type($indices) `,` type($mask) `,` type($value)"
    )

    def verify_(self) -> None:
        _verify_lanes(self, self.value.type)


def _verify_lanes(op: GatherOp | ScatterOp, type: Attribute) -> None:
    _verify_access(op.memref, op.offsets, type, op.mask)
    require(shape_of(op.indices.type) == shape_of(type), "an index for each lane", op.indices.type)
    require_kind(op.indices.type, ("integer", "index"), "the indices")


def _last_axes(source: Attribute, moved: Attribute) -> AffineMap:
    """The map that a transfer has if it states none."""
    rank, element = len(shape_of(source)), cast(MemRefType, source).element_type
    count = len(shape_of(moved)) - len(shape_of(element))
    results = tuple(AffineDimExpr(axis) if axis >= 0 else ZERO for axis in range(rank - count, rank))
    return AffineMap(rank, 0, results)


def _mask_type(moved: VectorType, map: AffineMap) -> VectorType:
    """A transfer's mask has the axes that it moves along, in the memref's order."""
    order = sorted(
        (result.position, axis) for axis, result in enumerate(map.results) if isinstance(result, AffineDimExpr)
    )
    shape, scalable = moved.get_shape(), moved.scalable_dims.data
    if not order:
        return VectorType(i1, [1])
    return VectorType(i1, [shape[axis] for _, axis in order], ArrayAttr(scalable[axis] for _, axis in order))


class _Transfer(IRDLOperation):
    STORES: ClassVar[bool] = False

    def _parts(self) -> tuple[vector.TransferReadOp, VectorType]:
        return cast(vector.TransferReadOp, self), cast(
            VectorType, (self.operands if self.STORES else self.results)[0].type
        )

    def verify_(self) -> None:
        op, moved = self._parts()
        map, element = op.permutation_map.data, cast(MemRefType, op.source.type).element_type
        require_indices(op.source, op.indices)
        check(element_of(moved) == element_of(element), "requires the vector and the source to have one element type")
        check(
            self.STORES or op.padding.type == element, "requires formal padding and source of the same elemental type"
        )
        check(
            (map.num_dims, map.num_symbols) == (len(op.indices), 0),
            "requires a permutation_map with input dims of the same rank as the source type",
        )
        rank = moved.get_num_dims() - len(shape_of(element))
        check(
            len(map.results) == rank, "requires a permutation_map with result dims of the same rank as the vector type"
        )
        check(len(op.in_bounds) == rank, "expects the in_bounds attr of same rank as permutation_map results")
        axes = [result for result in map.results if result != ZERO]
        is_projection = all(isinstance(axis, AffineDimExpr) for axis in axes) and len(set(axes)) == len(axes)
        check(
            is_projection,
            "requires a projected permutation_map (at most one dim or the zero constant can appear in each result)",
        )
        check(not self.STORES or len(axes) == rank or not op.indices, "should not have broadcast dimensions")
        if op.mask is not None:
            require(op.mask.type == (expected := _mask_type(moved, map)), f"a mask of type {expected}", op.mask.type)

    def print(self, printer: Printer) -> None:
        op, moved = self._parts()
        shown = dict(self.attributes)
        if any(op.in_bounds):
            shown["in_bounds"] = op.in_bounds
        if op.permutation_map.data != _last_axes(op.source.type, moved) or ZERO in op.permutation_map.data.results:
            shown["permutation_map"] = op.permutation_map
        first = 1 + self.STORES
        write(printer, " ", self.operands[:first], "[", op.indices, "]")
        for operand in self.operands[first + len(op.indices) :]:
            write(printer, ", ", operand)
        write(printer, shown, " : ")
        clauses.write_types(printer, (moved, op.source.type) if self.STORES else (op.source.type, moved))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        leading = parser.parse_comma_separated_list(clauses.BARE, parser.parse_unresolved_operand)
        indices = clauses.parse_indices(parser)
        has_more = parser.parse_optional_punctuation(",")
        trailing = parser.parse_comma_separated_list(clauses.BARE, parser.parse_unresolved_operand) if has_more else []
        attributes, start = parser.parse_optional_attr_dict(), parser.pos
        if len(types := clauses.parse_types(parser)) != 2:
            parser.raise_error("requires two types", start)
        source, moved = reversed(types) if cls.STORES else types
        if not isinstance(source, MemRefType | TensorType):
            parser.raise_error("requires memref or ranked tensor type", start)
        if not isinstance(moved, VectorType):
            parser.raise_error("requires vector type", start)
        source, moved = cast(MemRefType, source), cast(VectorType, moved)
        map = attributes.pop("permutation_map", None)
        if map is None and moved.get_num_dims() > max(source.get_num_dims(), 1) + len(shape_of(source.element_type)):
            parser.raise_error("expected a custom permutation_map when rank(source) != rank(destination)", start)
        if not isinstance(map := map or AffineMapAttr(_last_axes(source, moved)), AffineMapAttr):
            parser.raise_error("expected an affine map as the permutation_map", start)
        bounded = attributes.pop("in_bounds", ArrayAttr([BoolAttr.from_bool(False)] * len(map.data.results)))
        padding = [] if cls.STORES else [source.element_type]
        masks = [_mask_type(moved, map.data)] if len(trailing) > len(padding) else []
        sizes = (1, 1, len(indices)) if cls.STORES else (1, len(indices), 1)
        return cls.create(
            operands=[
                *parser.resolve_operands(leading, types if cls.STORES else [source], start),
                *indices,
                *parser.resolve_operands(trailing, [*padding, *masks], start),
            ],
            result_types=([source] if source.name == "tensor" else []) if cls.STORES else [moved],
            properties={"permutation_map": map, "in_bounds": bounded, SEGMENT_SIZES: segment_sizes(*sizes, len(masks))},
            attributes=attributes,
        )


@operation
class TransferReadOp(_Transfer, vector.TransferReadOp):  # pyright: ignore[reportIncompatibleMethodOverride]
    """Reads a box along the axes of `permutation_map`. Those outside the memref or the mask are `padding`."""

    traits = _READS


@operation
class TransferWriteOp(_Transfer, vector.TransferWriteOp):  # pyright: ignore[reportIncompatibleMethodOverride]
    """Writes a box of elements along the axes of `permutation_map`, but none outside the memref or the mask."""

    STORES: ClassVar[bool] = True
    traits = _WRITES


@operation
class TypeCastOp(IRDLOperation):
    """A memref of scalars as a memref of one vector."""

    name = "vector.type_cast"
    memref = operand_def(MemRefType)
    result = result_def(MemRefType)
    traits = traits_def(Pure())
    assembly_format = "$memref attr-dict `:` type($memref) `to` type($result)"

    def verify_(self) -> None:
        source, result = cast(MemRefType, self.memref.type), self.result.type
        shapes = [shape_of(type) + shape_of(type.element_type) for type in (source, result)]
        check(shapes[0] == shapes[1], "expects concatenated result and operand shapes to be equal")


ACCESSES: list[type[Operation]] = [
    *(LoadOp, StoreOp, MaskedLoadOp, MaskedStoreOp, ExpandLoadOp, CompressStoreOp, GatherOp, ScatterOp),
    *(TransferReadOp, TransferWriteOp, TypeCastOp),
]
