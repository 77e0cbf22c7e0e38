"""Gives a call's arrays buffers on the device, and takes its results from theirs."""

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import pyopencl.array

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments, memory
from lamina.runtime.opencl.devices import cl
from lamina.runtime.opencl.queues import Queue
from lamina.scalars import Values
from lamina.signature import Parameter

DeviceArray: Any = pyopencl.array.Array
Placed = tuple[Any, Sequence[int]]
"""A buffer that starts with an array's first element, and the array's strides in elements."""

_READ, _WRITE = (cl.mem_flags.USE_HOST_PTR | access for access in (cl.mem_flags.READ_ONLY, cl.mem_flags.READ_WRITE))
_dense_strides = functools.lru_cache(memory.dense_strides)


class Resident:
    """One of pyopencl's arrays, with what the checks of a call ask of NumPy's."""

    flags = SimpleNamespace(num=-1, writeable=True)

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.strides, self.dtype = array, array.shape, array.strides, array.dtype
        self.ndim, self.size, self.itemsize = len(array.shape), array.size, array.dtype.itemsize

    @property
    def storage(self) -> int:
        whole = self.array.base_data.associated_memobject  # if it is in a sub-buffer
        return (whole or self.array.base_data).int_ptr


Array = Values | Resident


def as_array(name: str, value: Any) -> Any:
    if not isinstance(value, DeviceArray):
        return arguments.as_array(name, value)
    if value.size and not isinstance(value.base_data, cl.MemoryObjectHolder):
        raise Error(diagnostic(f"`{name}` is in shared virtual memory", help="make it with the default allocator"))
    return Resident(value)


def is_usable(declared: Parameter, array: Array) -> bool:
    """Whether kernels can work on it as it lies: in dense rows, which come in the order of their addresses."""
    if not array.size or not array.dtype.isnative or not (isinstance(array, Resident) or array.flags.aligned):
        return False
    dense, free = memory.dense_strides(array.shape), declared.strided_axes
    return all(
        extent == 1
        or (stride >= 0 and stride % array.itemsize == 0 if axis < free else stride == step * array.itemsize)
        for axis, (extent, stride, step) in enumerate(zip(array.shape, array.strides, dense, strict=True))
    )


def may_overlap(a: Any, b: Any) -> bool:
    if isinstance(a, Resident) and isinstance(b, Resident):
        return bool(a.size and b.size) and a.storage == b.storage
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(cast(Any, a), cast(Any, b))


def _strides(array: Array) -> list[int]:
    return [stride // array.itemsize if n > 1 else 0 for n, stride in zip(array.shape, array.strides, strict=True)]


def span(array: Array) -> int:
    """In elements, of one whose strides are not negative."""
    return 1 + sum((extent - 1) * stride for extent, stride in zip(array.shape, _strides(array), strict=True))


class Transfers:
    """Those of one call."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.uses_host = False  # whether the call must wait for its commands, which use the host's memory
        self._afterwards: list[Callable[[], object]] = []
        self._kept: list[object] = []

    def finish(self) -> None:
        """Takes the results to where they belong, in order."""
        for step in self._afterwards:
            step()

    def read(self, declared: Parameter, array: Array, usable: bool) -> Placed:
        queue = self.queue
        if not array.size:
            array, usable = memory.stand_in(declared, array.shape), True
        elif isinstance(array, Resident) and usable:
            buffer = array.array.base_data
            if offset := array.array.offset:
                buffer = queue.allocate(size := span(array) * array.itemsize)
                cl.enqueue_copy(queue.handle, buffer, array.array.base_data, src_offset=offset, byte_count=size)
            return buffer, _strides(array)
        elif isinstance(array, Resident):
            array = self._downloaded(array)[1]
        if not usable or (not queue.device.shares_memory and span(array) > 2 * array.size):
            array = array.astype(declared.element.dtype, order="C")
        flat = (
            array
            if array.flags.c_contiguous
            else np.lib.stride_tricks.as_strided(array, [span(array)], [array.itemsize])
        )
        if queue.device.shares_memory:
            return self._lent(flat, _READ), _strides(array)
        self.uses_host = True
        self._kept.append(cl.enqueue_copy(queue.handle, buffer := queue.allocate(flat.nbytes), flat, is_blocking=False))
        return buffer, _strides(array)

    def written(self, declared: Parameter, array: Array, usable: bool) -> Placed:
        """If it is not `usable`, the result is copied to it afterwards."""
        queue, dense = self.queue, _dense_strides(array.shape)
        if not array.size:
            stand_in = memory.stand_in(declared, array.shape)
            return queue.allocate(span(stand_in) * array.itemsize), _strides(stand_in)
        size = array.size * array.itemsize
        if isinstance(array, Resident):
            whole, offset = array.array.base_data, array.array.offset
            if usable and not offset:
                return whole, _strides(array)
            if array.array.flags.c_contiguous and array.dtype.isnative:
                buffer = queue.allocate(size)
                self._afterwards.append(
                    lambda: cl.enqueue_copy(queue.handle, whole, buffer, dst_offset=offset, byte_count=size)
                )
                return buffer, dense
        elif usable and array.flags.c_contiguous:
            buffer, self.uses_host = (
                self._lent(array, _WRITE) if queue.device.shares_memory else queue.allocate(size),
                True,
            )
            # A driver that has worked in the array itself copies nothing.
            self._afterwards.append(lambda: cl.enqueue_copy(queue.handle, array, buffer))
            return buffer, dense
        result = memory.allocator(array.shape, declared.element.dtype)()
        placed = self.written(declared, result, True)
        self._afterwards.append(lambda: self._assign(array, result))
        return placed

    def updated(self, declared: Parameter, array: Array, usable: bool) -> Placed:
        """For one that kernels work on in place."""
        is_resident = isinstance(array, Resident)
        if array.size and (not usable or (is_resident and array.array.offset)):
            copy = (self._downloaded(array)[1] if is_resident else array).astype(declared.element.dtype, order="C")
            placed = self.updated(declared, copy, True)
            self._afterwards.append(lambda: self._assign(array, copy))
            return placed
        placed = self.written(declared, array, True)
        if array.size and not is_resident and not self.queue.device.shares_memory:
            self._kept.append(cl.enqueue_copy(self.queue.handle, placed[0], array, is_blocking=False))
        return placed

    def new(self, shape: tuple[int, ...], dtype: np.dtype[Any], owner: Any) -> Resident:
        """An array on the device, for a user of the queue `owner`. The pool is safe only for Lamina's own."""
        queue, size = self.queue, math.prod(shape) * dtype.itemsize
        queue.check_room(size)
        return Resident(DeviceArray(owner, shape, dtype, allocator=queue.pool if owner == queue.handle else None))

    def _lent(self, array: Values, flags: int) -> Any:
        self.queue.check_room(array.nbytes)
        self.uses_host = True
        self._kept.append(array)
        return cl.Buffer(self.queue.context, flags, hostbuf=array)

    def _downloaded(self, resident: Resident) -> tuple[Values, Values]:
        """A copy of the bytes of its whole buffer, and the array in those."""
        array = resident.array
        cl.enqueue_copy(self.queue.handle, whole := np.empty(array.base_data.size, np.uint8), array.base_data)
        return whole, np.ndarray(array.shape, array.dtype, whole, array.offset, array.strides)

    def _assign(self, out: Array, result: Values) -> None:
        if isinstance(out, Resident):
            whole, view = self._downloaded(out)
            np.copyto(view, result)
            cl.enqueue_copy(self.queue.handle, out.array.base_data, whole)
        else:
            np.copyto(out, result)
