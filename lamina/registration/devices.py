"""A processor that holds a slab of each image: the CPU, or an OpenCL device."""

from typing import Any

from lamina.errors import Error, diagnostic
from lamina.registration.kernels import Kernels
from lamina.scalars import Values


class Device:
    """The CPU, whose arrays are NumPy's."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def upload(self, array: Values) -> Any:
        return array

    def download(self, array: Any) -> Values:
        return array

    def borrow(self, array: Values) -> Any:
        """An array for kernels to read where it lies, in the host's memory."""
        return array


class _OpenCL(Device):
    """Copies have a queue of their own, so that kernels run meanwhile."""

    def __init__(self, kernels: Kernels) -> None:
        from lamina.runtime.opencl.arrays import DeviceArray
        from lamina.runtime.opencl.devices import chosen, cl
        from lamina.runtime.opencl.queues import queue_on

        super().__init__(kernels)
        self._cl, self._array, self._queue = cl, DeviceArray, queue_on(chosen(kernels.target))
        self._copies = cl.CommandQueue(self._queue.context, self._queue.handle.device)

    def _on(self, array: Values, flags: int, host: Values | None) -> Any:
        self._queue.check_room(array.nbytes)
        buffer = self._cl.Buffer(self._queue.context, flags | self._cl.mem_flags.READ_ONLY, array.nbytes, host)
        return self._array(self._queue.handle, array.shape, array.dtype, data=buffer)

    def upload(self, array: Values) -> Any:
        try:
            made = self._on(array, 0, None)
            self._cl.enqueue_copy(self._copies, made.data, array)
        except self._cl.Error as problem:
            raise self._queue.failure(problem) from None
        return made

    def download(self, array: Any) -> Values:
        return array.get(self._copies)

    def borrow(self, array: Values) -> Any:
        return self._on(array, self._cl.mem_flags.USE_HOST_PTR, array)


def device_for(target: object, rank: int, threads: int) -> Device:
    kind = target.partition(":")[0] if isinstance(target, str) else None
    if kind not in ("cpu", "opencl"):
        raise Error(
            diagnostic(f"there is no device {target!r}", help="`lamina devices` lists them: `cpu`, `opencl:0`...")
        )
    kernels = Kernels(rank, threads, str(target), is_exact=True)
    return Device(kernels) if kind == "cpu" else _OpenCL(kernels)
