"""What the runtime needs of a module's kernels."""

from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import SSAValue

from lamina.backends import opencl
from lamina.dialects.upstream.defining import bits_of
from lamina.dialects.upstream.gpu_kernels import kernels_of
from lamina.runtime.opencl.protocol import DeviceCode, KernelCode


def device_code(module: ModuleOp) -> DeviceCode:
    names = opencl.kernel_names(module)
    kernels = [KernelCode(names[k], [*map(_bytes, k.parameters)], k.work_items) for k in kernels_of(module)]
    return DeviceCode(opencl.source(module), kernels)


def _bytes(parameter: SSAValue) -> int:
    return 0 if isinstance(parameter.type, MemRefType) else max(bits_of(parameter.type) // 8, 1)
