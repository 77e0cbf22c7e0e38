"""The ops by which a pipeline runs a kernel, which is a module that is compiled on its own, on weights."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, IntegerAttr, ModuleOp, StringAttr, SymbolRefAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from lamina.dialects import blobs
from lamina.dialects.checks import expect, expect_count, expect_parent
from lamina.dialects.image.statements import SCOPES
from lamina.dialects.image.types import ArrayType, array_type
from lamina.scalars import Element


@irdl_op_definition
class WeightsOp(IRDLOperation):
    """So many values from the weights file, along one axis."""

    name = "image.weights"
    count = prop_def(IntegerAttr[I64])
    result = result_def(ArrayType)
    traits = traits_def(Pure())
    assembly_format = "$count attr-dict `:` type($result)"

    def __init__(self, blob: str, element: Element, count: int) -> None:
        super().__init__(
            properties={"count": IntegerAttr(count, i64)},
            attributes={blobs.BLOB: StringAttr(blob)},
            result_types=[ArrayType.of(element, 1)],
        )

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        expect(blobs.name_of(self) is not None, f"the name of the weights, as `{blobs.BLOB}`", "none")
        expect(array_type(self.result).rank == 1, "an array with one axis", self.result.type)
        blobs.expect_alike(self, array_type(self.result).element, self.count.value.data)


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Runs a kernel, unless its result would be empty.

    Each array goes in, and the result comes out, as its elements in row-major order: the kernel's signature may give
    them any extents that have the same product.
    """

    name = "image.launch"
    label = prop_def(StringAttr)
    kernel = prop_def(SymbolRefAttr)
    inputs = var_operand_def()
    extents = var_operand_def(i64)
    result = result_def(ArrayType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$label $kernel `(` $inputs `)` `in` `[` $extents `]` attr-dict `:` functional-type($inputs, $result)"
    )

    def __init__(
        self, label: str, kernel: str, inputs: Sequence[SSAValue], extents: Sequence[SSAValue], element: Element
    ) -> None:
        super().__init__(
            operands=[inputs, extents],
            properties={"label": StringAttr(label), "kernel": SymbolRefAttr(kernel)},
            result_types=[ArrayType.of(element, len(extents))],
        )

    def verify_(self) -> None:
        expect_parent(self, *SCOPES)
        expect_count(self.extents, array_type(self.result).rank, "extent")


def kernels_in(module: ModuleOp) -> dict[str, ModuleOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, ModuleOp) and op.sym_name}
