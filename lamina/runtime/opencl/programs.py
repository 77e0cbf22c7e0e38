"""A program's kernels, built for one queue's device."""

import ctypes
import struct
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from lamina.errors import Error, diagnostic
from lamina.runtime.opencl.devices import cl
from lamina.runtime.opencl.protocol import LAUNCH_SLOTS, DeviceCode, GroupTooLarge, KernelCode
from lamina.runtime.opencl.queues import Queue

_SLOT_BYTES = 8
_MAX_LOG_LINES = 8


class BuiltKernel:
    def __init__(self, program: Any, code: KernelCode, queue: Queue) -> None:
        self._handle, self._queue, self._lock = cl.Kernel(program, code.name), queue.handle, threading.Lock()
        sizes = code.argument_bytes
        self._buffers = [(k, LAUNCH_SLOTS + k) for k, size in enumerate(sizes) if not size]
        self._scalar_places = [k for k, size in enumerate(sizes) if size]
        layout = "".join(f"{size}s{_SLOT_BYTES - size}x" if size else f"{_SLOT_BYTES}x" for size in sizes)
        self._scalars_in = struct.Struct(f"{LAUNCH_SLOTS * _SLOT_BYTES}x{layout}").unpack
        self._request_bytes = (LAUNCH_SLOTS + len(sizes)) * _SLOT_BYTES
        self._scalars: Sequence[bytes] = ()
        self._check_limits(code, queue)

    def _check_limits(self, code: KernelCode, queue: Queue) -> None:
        device, way_out = queue.device, "compile it from its source for this device, with smaller tiles if it has any"
        most = self._handle.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle)
        if code.work_items > most:
            cause = (
                f"the kernel `{code.name}` has {code.work_items} work-items in a group, but {device} allows it {most}"
            )
            raise GroupTooLarge(diagnostic(cause, help=way_out), most)
        used = self._handle.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device.handle)
        if used > (room := device.limits.local_bytes):
            cause = f"the kernel `{code.name}` takes {used} bytes of local memory, but {device} has {room}"
            raise Error(diagnostic(cause, help=way_out))

    def launch(self, request: Any, buffers: Sequence[Any]) -> Any:
        """Gives its event, or None for an empty grid."""
        blocks_x, blocks_y, blocks_z, x, y, z = request[2:LAUNCH_SLOTS]
        if blocks_x <= 0 or blocks_y <= 0 or blocks_z <= 0:
            return None
        kernel, scalars = self._handle, self._scalars_in(ctypes.string_at(request, self._request_bytes))
        with self._lock:
            for place, slot in self._buffers:
                kernel.set_arg(place, buffers[request[slot]])
            if scalars != self._scalars:
                self._scalars = ()  # in case this is interrupted
                for place, scalar in zip(self._scalar_places, scalars, strict=True):
                    kernel.set_arg(place, scalar)
                self._scalars = scalars
            return cl.enqueue_nd_range_kernel(
                self._queue, kernel, (blocks_x * x, blocks_y * y, blocks_z * z), (x, y, z)
            )


class Built:
    """The driver, or else pyopencl, caches what it builds."""

    def __init__(self, code: DeviceCode, queue: Queue) -> None:
        self.queue, self._constants = queue, dict[int, Any]()
        try:
            program = _built(code.source, queue) if code.kernels else None
            self.kernels = [BuiltKernel(program, kernel, queue) for kernel in code.kernels]
        except cl.Error as problem:
            log = [line.strip() for line in str(problem).splitlines() if "error" in line.lower()] or [str(problem)]
            cause = f"the driver of {queue.device} cannot build the kernels: {'; '.join(log[:_MAX_LOG_LINES])}"
            raise Error(diagnostic(cause, help="`lamina compile --emit opencl` prints them")) from None

    def constant(self, address: int, size: int) -> Any:
        """A buffer of weights or of a table, which is uploaded once."""
        if (buffer := self._constants.get(address)) is None:
            self.queue.check_room(size)
            flags, content = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, ctypes.string_at(address, size)
            buffer = self._constants.setdefault(address, cl.Buffer(self.queue.context, flags, hostbuf=content or b"\0"))
        return buffer


def _built(source: str, queue: Queue) -> Any:
    options = ["-cl-std=CL1.2", "-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * queue.device.limits.rounds_division]
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        return cl.Program(queue.context, source).build(options, [queue.device.handle])
