"""Calls a program's host code on arrays in the host's memory or the device's."""

import contextlib
import math
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from lamina.errors import Error, diagnostic
from lamina.runtime import memory
from lamina.runtime.artifact import Binary
from lamina.runtime.executable import Entry, slot_format
from lamina.runtime.extents import Extents
from lamina.runtime.kernel import Kernel, Plan
from lamina.runtime.opencl import arrays, devices, requests
from lamina.runtime.opencl.arrays import Resident, Transfers
from lamina.runtime.opencl.devices import cl
from lamina.runtime.opencl.plain import PlainDeviceKernel
from lamina.runtime.opencl.programs import Built
from lamina.runtime.opencl.queues import Queue, queue_on
from lamina.runtime.plain import Code
from lamina.target import MAX_GPU_ELEMENTS


def device_kernel(binary: Binary, target: str, link: Callable[[dict[str, int]], Code]) -> Kernel:
    """Builds the kernels for the target's device. `link` is given the runtime's symbols."""
    kind = PlainDeviceKernel if binary.signature.is_plain else Kernel
    return kind(binary.signature, _Executable(binary, devices.chosen(target), link).plan, arrays.as_array)


class _Executable:
    def __init__(self, binary: Binary, device: devices.Found, link: Callable[[dict[str, int]], Code]) -> None:
        assert binary.device_code
        self._device, self._errors, self._code = device, binary.errors, binary.device_code
        self._most = MAX_GPU_ELEMENTS if binary.target.gpu else sys.maxsize
        self._own = self._guest = Built(self._code, queue_on(device))
        self._host_code, self._lock = link(requests.IMPORTS), threading.Lock()
        self._entry = Entry(self._host_code.address)
        signature = binary.signature
        self._declared, self._inputs = (*signature.parameters, *signature.outputs), len(signature.parameters)
        self._arrays = [i for i, declared in enumerate(self._declared) if declared.is_array or i >= self._inputs]
        self._strided = [declared.strided_axes for declared in self._declared]
        formats = [slot_format(declared, i in self._arrays) for i, declared in enumerate(self._declared)]
        self._pack = struct.Struct("=" + "".join(formats) + "q" * (len(signature.sizes) + 2)).pack

    def plan(self, operands: Sequence[Any], extents: Extents) -> Plan:
        shapes = [*(operands[i].shape for i in self._arrays if i < self._inputs), *extents.outputs]
        for shape in shapes:
            requests.check_count(max(math.prod(shape), *shape, 0), self._most)
        usable = {i: operands[i] is None or self._is_usable(i, operands[i]) for i in self._arrays}
        residents = [i for i in self._arrays if isinstance(operands[i], Resident)]

        def run(operands: list[Any]) -> None:
            devices.check_process()
            on_device = [operands[i].array for i in residents]
            built = self._built_for(on_device)
            try:
                self._run(built, operands, extents, usable, on_device)
            except cl.Error as problem:
                raise built.queue.failure(problem) from None
            finally:
                built.queue.trim()

        return run

    def _is_usable(self, index: int, array: Any) -> bool:
        if not arrays.is_usable(self._declared[index], array) or arrays.span(array) > self._most:
            return False
        return (index < self._inputs and not self._declared[index].written) or not memory.may_overlap_itself(array)

    def _built_for(self, on_device: Sequence[Any]) -> Built:
        """A call runs in the context of its arrays."""
        if all(array.context == self._own.queue.context for array in on_device):
            return self._own
        if any(array.context != on_device[0].context for array in on_device):
            raise Error(diagnostic("the arrays are in different OpenCL contexts", help="make them all with one queue"))
        with self._lock:
            if (queue := queue_on(self._device, on_device[0].context)) is not self._guest.queue:
                self._guest = Built(self._code, queue)
            return self._guest

    def _run(
        self, built: Built, operands: list[Any], extents: Extents, usable: dict[int, bool], on_device: Sequence[Any]
    ) -> None:
        queue, transfers = built.queue, Transfers(built.queue)
        buffers: list[Any] = [None]
        others = _wait_for(on_device, queue) if on_device else ()
        owner = next((array.queue for array in on_device if array.queue), queue.handle) if on_device else None
        try:
            slots = self._slots(operands, extents, usable, transfers, buffers, owner)
            slots += *extents.sizes, self._device.compute_units
            if status := requests.serving(
                built, buffers, self._most, lambda call: self._entry(self._pack(*slots, call))
            ):
                raise Error(self._errors[status - 1])
            transfers.finish()
        except BaseException:
            with contextlib.suppress(cl.Error):
                queue.handle.finish()
            raise
        finally:
            buffers.clear()
        if on_device:
            done = cl.enqueue_marker(queue.handle)
            queue.handle.flush()
            for other in others:
                cl.enqueue_barrier(other, [done])
            for index, result in enumerate(operands):
                if isinstance(result, Resident) and (index >= self._inputs or self._declared[index].written):
                    result.array.add_event(done)
                    operands[index] = result.array
            if transfers.uses_host:
                done.wait()
        elif not any(operands[index].size for index in range(self._inputs, len(operands))):
            queue.handle.finish()  # as no result was waited for

    def _slots(
        self,
        operands: list[Any],
        extents: Extents,
        usable: dict[int, bool],
        transfers: Transfers,
        buffers: list[Any],
        owner: Any,
    ) -> list[Any]:
        """Fills `buffers`, and makes the outputs that are missing: on the device, if they are to have an `owner`."""
        slots: list[Any] = []
        given = [operands[index] for index in self._arrays]
        for index, (declared, operand) in enumerate(zip(self._declared, operands, strict=True)):
            if index not in usable:
                slots.append(operand)
                continue
            if declared.written:
                buffer, strides = transfers.updated(declared, operand, usable[index])
            elif index < self._inputs:
                buffer, strides = transfers.read(declared, operand, usable[index])
            elif operand is None:
                shape, dtype = extents.outputs[index - self._inputs], declared.element.dtype
                made = transfers.new(shape, dtype, owner) if owner and shape else memory.allocator(shape, dtype)()
                operands[index] = made
                buffer, strides = transfers.written(declared, made, True)
            else:
                is_alone = sum(arrays.may_overlap(operand, other) for other in given) <= 1
                buffer, strides = transfers.written(declared, operand, usable[index] and is_alone)
            slots += len(buffers), *strides[: self._strided[index]]
            buffers.append(buffer)
        return slots


def _wait_for(on_device: Sequence[Any], queue: Queue) -> list[Any]:
    """Has the queue wait for whatever has been asked of the arrays. Gives the other queues that they have."""
    others = [*{array.queue for array in on_device if array.queue and array.queue != queue.handle}]
    events = [*(event for array in on_device for event in array.events), *map(cl.enqueue_marker, others)]
    for other in others:
        other.flush()
    if events := [event for event in events if event.command_queue != queue.handle]:
        cl.enqueue_barrier(queue.handle, events)
    return others
