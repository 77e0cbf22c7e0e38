"""The passes from the `vector` level to the `gpu` level."""

from collections.abc import Callable

from xdsl.passes import ModulePass

from lamina.passes.gpu.grids import GpuLimitGridsPass
from lamina.passes.gpu.host_code import GpuLaunchHostCodePass
from lamina.passes.gpu.limits import GpuCheckLimitsPass
from lamina.passes.gpu.map_loops import GpuMapLoopsPass
from lamina.passes.gpu.narrow_scalars import GpuNarrowScalarsPass
from lamina.passes.gpu.outline_kernels import GpuOutlineKernelsPass
from lamina.passes.gpu.place_memory import GpuPlaceMemoryPass
from lamina.passes.gpu.record_faults import GpuRecordFaultsPass
from lamina.passes.gpu.sink_values import GpuSinkValuesPass
from lamina.passes.gpu.split_vectors import GpuSplitVectorsPass

TO_GPU: list[Callable[[], ModulePass]] = [
    GpuRecordFaultsPass,
    GpuMapLoopsPass,
    GpuLaunchHostCodePass,
    GpuPlaceMemoryPass,
    GpuLimitGridsPass,
    GpuOutlineKernelsPass,
    GpuSinkValuesPass,
    GpuSplitVectorsPass,
    GpuNarrowScalarsPass,
    GpuCheckLimitsPass,
]
