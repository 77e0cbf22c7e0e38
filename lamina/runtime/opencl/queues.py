"""Lamina's command queue on a device, and the pool of buffers that goes with it."""

import functools
import threading
from typing import Any

import pyopencl.tools

from lamina.errors import DeviceError, Error, diagnostic
from lamina.runtime.opencl.devices import Found, cl

_MAX_IDLE_BYTES = 1 << 30  # or a quarter of the device's memory
_SIZE_BITS = 12  # buffers are reused for sizes that agree in so many leading bits
_MAX_CONTEXTS = 8  # of users' own

_tools: Any = pyopencl.tools
_lock = threading.Lock()


class Queue:
    """Commands run in order, so a buffer can go back to the pool as soon as the last that uses it is enqueued."""

    def __init__(self, device: Found, context: Any) -> None:
        self.device, self.context = device, context
        self.handle: Any = cl.CommandQueue(context, device.handle)
        self.pool: Any = _tools.MemoryPool(_tools.ImmediateAllocator(self.handle), _SIZE_BITS)

    def allocate(self, size: int) -> Any:
        """A buffer that returns to the pool when it is dropped."""
        self.check_room(size)
        return self.pool.allocate(max(size, 1))

    def check_room(self, size: int) -> None:
        """Some drivers promise memory that they do not have."""
        device, pool = self.device, self.pool
        if size > device.buffer_bytes:
            raise self.out_of_memory(f"an array takes {size} bytes, and one may take at most {device.buffer_bytes}")
        if pool.managed_bytes + size > device.memory_bytes:
            pool.free_held()
            if (total := pool.active_bytes + size) > device.memory_bytes:
                raise self.out_of_memory(f"the arrays take {total} bytes, and it has {device.memory_bytes}")

    def trim(self) -> None:
        if self.pool.managed_bytes - self.pool.active_bytes > min(_MAX_IDLE_BYTES, self.device.memory_bytes // 4):
            self.pool.free_held()

    def out_of_memory(self, detail: str) -> Error:
        cause = f"{self.device} has too little memory: {detail}"
        return DeviceError(diagnostic(cause, help="use smaller inputs, or the target `cpu`"))

    def failure(self, problem: Any) -> Error:
        """What to tell the user of one of pyopencl's errors."""
        self.pool.free_held()
        detail = str(problem).strip().partition("\n")[0]
        if isinstance(problem, cl.MemoryError) or "OUT_OF_HOST_MEMORY" in detail:
            return self.out_of_memory(detail)
        return DeviceError(
            diagnostic(f"{self.device} failed: {detail}", help="`lamina devices` says which devices work")
        )


def queue_on(device: Found, context: Any = None) -> Queue:
    """In Lamina's own context, or in the one given."""
    with _lock:
        own = _own_queue(device)
        return own if context is None or context == own.context else _guest_queue(device, context)


@functools.cache
def _own_queue(device: Found) -> Queue:
    try:
        return Queue(device, cl.Context([device.handle]))
    except cl.Error as problem:
        raise Error(diagnostic(f"{device} cannot be opened: {problem}", help="it may be busy, or full")) from None


@functools.lru_cache(_MAX_CONTEXTS)
def _guest_queue(device: Found, context: Any) -> Queue:
    if device.handle not in context.devices:
        cause = f"the arrays are on {context.devices[0].name.strip()}, but the program was loaded for {device}"
        raise Error(diagnostic(cause, help="load it for their device, or make them with `lamina.opencl_queue(target)`"))
    return Queue(device, context)
