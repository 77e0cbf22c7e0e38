"""Refuses kernels that the device cannot run."""

import math

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f64
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.upstream import gpu_kernels
from lamina.dialects.upstream.defining import ATOMIC_KINDS, shape_of
from lamina.dialects.upstream.memref import AtomicRmwOp
from lamina.dialects.verify.invalid import message_at
from lamina.errors import Error
from lamina.passes import ops
from lamina.target import Device


class GpuCheckLimitsPass(ModulePass):
    """Refuses a kernel that needs more threads in a block, more workgroup memory or wider types than the device has."""

    name = "gpu-check-limits"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_limits(op, facts.target(op).device or Device())


def check_limits(module: ModuleOp, device: Device) -> None:
    for kernel in gpu_kernels.kernels_of(module):
        name, smaller = f"the kernel `{kernel.sym_name.data}`", "schedule it with smaller tiles"
        if (threads := kernel.work_items) > device.work_items:
            cause = f"{name} has {threads} work-items in a group, but the device allows {device.work_items}"
            raise _refusal(kernel, cause, smaller)
        shared = sum(math.prod(shape_of(buffer.type)) * ops.bits_of(buffer) // 8 for buffer in kernel.workgroup)
        if shared > device.local_bytes:
            cause = f"{name} takes {shared} bytes of local memory, but the device has {device.local_bytes}"
            raise _refusal(kernel, cause, smaller)
        for op in () if device.has_f64 and device.has_wide_atomics else kernel.walk():
            if not device.has_f64 and any(ops.element_of(value) == f64 for value in (*op.operands, *op.results)):
                cause = f"{name} computes in `f64`, which the device lacks"
                raise _refusal(op, cause, "use `f32`, another device, or the target `cpu`")
            if not device.has_wide_atomics and _needs_wide_atomics(op):
                cause = f"{name} needs atomics on 64 bits, which the device lacks"
                raise _refusal(op, cause, "compile it from its source for this device")


def _needs_wide_atomics(op: Operation) -> bool:
    """A sum whose old value nobody asks for can go in two halves."""
    if not isinstance(op, AtomicRmwOp) or ops.bits_of(op.result) != 64:
        return False
    return ATOMIC_KINDS[op.kind.value.data] != "addi" or op.result.first_use is not None


def _refusal(op: Operation, cause: str, way_out: str) -> Error:
    return Error(message_at(op, f"{cause}: {way_out}"))
