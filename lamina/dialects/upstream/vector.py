"""`vector`: xDSL's, with `step`, `gather` and `scatter`."""

from typing import ClassVar, cast

from xdsl.dialects import vector
from xdsl.dialects.builtin import IndexType, MemRefType, VectorType, i1
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from lamina.dialects.upstream.defining import element_of, extended, lanes_of, require, require_kind, with_element


def combining_kind(name: str) -> Attribute:
    """The `kind` of a `vector.reduction`, such as `add` or `minsi`."""
    return vector.CombiningKindAttr(vector.CombiningKindFlag(name))


@irdl_op_definition
class StepOp(IRDLOperation):
    """The lanes 0, 1, 2 and so on."""

    name = "vector.step"
    result = result_def(VectorType.constr(IndexType()))
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class GatherOp(IRDLOperation):
    """`memref[offset + indices[lane]]` in each lane of `mask`. The others read nothing, and come from `pass_thru`."""

    name = "vector.gather"
    T: ClassVar = VarConstraint("T", base(VectorType))

    memref = operand_def(MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType)
    pass_thru = operand_def(T)
    result = result_def(T)
    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "$memref `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $pass_thru attr-dict `:` "
        "type($memref) `,` type($indices) `,` type($mask) `,` type($pass_thru) `into` type($result)"
    )

    def verify_(self) -> None:
        _verify_lanes(self, self.result.type)


@irdl_op_definition
class ScatterOp(IRDLOperation):
    """Stores each lane of `mask` at `memref[offset + indices[lane]]`."""

    name = "vector.scatter"

    memref = operand_def(MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType)
    value = operand_def(VectorType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        "$memref `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $value attr-dict `:` "
        "type($memref) `,` type($indices) `,` type($mask) `,` type($value)"
    )

    def verify_(self) -> None:
        _verify_lanes(self, self.value.type)


def _verify_lanes(op: GatherOp | ScatterOp, type: Attribute) -> None:
    source = cast(MemRefType, op.memref.type)
    require(element_of(type) == source.element_type, f"lanes of the elements of {source}", type)
    require(len(op.offsets) == source.get_num_dims(), "an offset for each axis", len(op.offsets))
    require(op.mask.type == with_element(type, i1), "a mask with an `i1` for each lane", op.mask.type)
    require(lanes_of(op.indices.type) == lanes_of(type), "an index for each lane", op.indices.type)
    require_kind(op.indices.type, ("integer", "index"))


Vector = extended(vector.Vector, [StepOp, GatherOp, ScatterOp])
