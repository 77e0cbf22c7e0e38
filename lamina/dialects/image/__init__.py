"""The `image` dialect: stages over integer points, with updates, reductions and borders.

A pipeline is a `func.func` whose arguments are its parameters and then its sizes, and whose results are arrays.
Values are `i1`, `i64`, `f32` or `f64`, and constants are `arith.constant`. An op that can fail has an `error`, an index
into the module's `lamina.errors`; without one, it is known to be safe.
"""

from xdsl.ir import Dialect

from lamina.dialects.image.kernels import LaunchOp, WeightsOp, kernels_in
from lamina.dialects.image.points import Border, FilterOp, RangeOp, ReadOp, ReduceOp, Reduction, StoreOp, YieldOp
from lamina.dialects.image.scalar_ops import SCALAR_OPS, ScalarOp, scalar
from lamina.dialects.image.statements import AssertOp, ShapedOp, StageOp, TableOp, UpdateOp, axis_names, origin
from lamina.dialects.image.types import ELEMENT_TYPES, ELEMENTS, ArrayType, array_type

__all__ = [
    "ELEMENTS",
    "ELEMENT_TYPES",
    "SCALAR_OPS",
    "ArrayType",
    "AssertOp",
    "Border",
    "FilterOp",
    "Image",
    "LaunchOp",
    "RangeOp",
    "ReadOp",
    "ReduceOp",
    "Reduction",
    "ScalarOp",
    "ShapedOp",
    "StageOp",
    "StoreOp",
    "TableOp",
    "UpdateOp",
    "WeightsOp",
    "YieldOp",
    "array_type",
    "axis_names",
    "kernels_in",
    "origin",
    "scalar",
]

Image = Dialect(
    "image",
    [
        *SCALAR_OPS.values(),
        *(ShapedOp, TableOp, StageOp, UpdateOp, ReduceOp, RangeOp, FilterOp, ReadOp, StoreOp, YieldOp, AssertOp),
        *(WeightsOp, LaunchOp),
    ],
    [ArrayType],
)
