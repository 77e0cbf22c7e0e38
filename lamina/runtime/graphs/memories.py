"""Keeps track of where an array is, and copies it only to a memory that does not have it."""

import contextlib
from collections.abc import Generator
from typing import Any

import numpy as np

from lamina.runtime import memory
from lamina.runtime.graphs.mappings import device_of
from lamina.runtime.opencl.names import is_opencl

Memory = Any
"""Lamina's queue on a device with memory of its own; or None, for the host's, which some devices share."""


def memory_for(lane: str) -> Memory:
    if not is_opencl(name := device_of(lane)):
        return None
    from lamina.runtime.opencl import devices, queues

    device = devices.chosen(name)
    return None if device.shares_memory else queues.queue_on(device)


@contextlib.contextmanager
def finished(queue: Memory) -> Generator[None]:
    """Waits for what the block asks of the device, so that its time and its failure are the block's own."""
    from lamina.runtime.opencl.devices import cl

    try:
        yield
        queue.handle.finish()
    except cl.Error as problem:
        raise queue.failure(problem) from None


def new_array(shape: tuple[int, ...], dtype: np.dtype[Any], queue: Memory) -> Any:
    from lamina.runtime.opencl.arrays import Transfers

    return Transfers(queue).new(shape, dtype, queue.handle).array


class Held:
    """An array's copies that are up to date."""

    __slots__ = ("copies", "home")

    def __init__(self, array: Any, place: Memory = None) -> None:
        self.copies = {place: array}
        self.home = None if place else array  # which takes back whatever a device writes in place

    def written_in(self, place: Memory) -> None:
        self.copies = {place: self.copies[place]}

    def bring(self, place: Memory) -> None:
        if None not in self.copies:
            self._download(*next(iter(self.copies.items())))
        if place not in self.copies:
            dense = (array := self.copies[None]).astype(array.dtype.newbyteorder("="), order="C", copy=False)
            with finished(place):
                self.copies[place] = new_array(dense.shape, dense.dtype, place)
                if dense.size:  # pyopencl refuses NumPy's strides for an empty array
                    self.copies[place].set(dense)

    def _download(self, place: Memory, array: Any) -> None:
        with finished(place):
            array.get(ary=(dense := memory.allocator(array.shape, array.dtype)()))
        if self.home is not None:
            np.copyto(self.home, dense)
        self.copies[None] = dense if self.home is None else self.home
