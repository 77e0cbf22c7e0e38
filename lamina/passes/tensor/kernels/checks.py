"""A kernel that checks data, for what no test of the sizes can."""

from xdsl.ir import SSAValue

from lamina.analysis.algebra import apply
from lamina.analysis.borders import inside
from lamina.analysis.expr import ZERO, Expr, index
from lamina.analysis.reductions import exists
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.types import shape_of
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.scalars import BOOL


def write_index_check(kernel: Kernel, indices: SSAValue, extent: Dim) -> None:
    """Its one result is whether all the indices are inside."""

    def value(_: Expr) -> Expr:
        point = tuple(index(f"k{axis}", ZERO, kernel.extent(n) - 1) for axis, n in enumerate(shape_of(indices)))
        is_outside = apply("not", inside([kernel.stored(indices, point)], [kernel.extent(extent)]))
        return apply("eq", exists(is_outside, point), 0)

    kernel.stage("out", {"i": 1}, value, BOOL)
