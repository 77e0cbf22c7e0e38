"""How a program's host code asks for work on the device.

It calls `int64 lamina_device(void *call, const int64 *request)`, where `call` came in the entry point's last slot. A
request is its kind and then its fields, in a slot each. The answer is 0 if it failed. A buffer is known by a positive
number, which is what the entry point is given for each array, and what a request for one answers.
"""

from typing import NamedTuple

from lamina.errors import Error

SYMBOL = "lamina_device"

LAUNCH = 0  # the kernel's place in its module, 3 sizes of the grid, 3 of a block, and the kernel's arguments
ALLOCATE = 1  # a number of elements, and the bytes in each
FREE = 2  # a buffer
CONSTANT = 3  # the address and size of bytes that never change, for which it answers with a buffer
READ = 4  # the address to copy to, a size, and a buffer
LAUNCH_SLOTS = 8  # before the arguments


class KernelCode(NamedTuple):
    name: str  # in OpenCL C
    argument_bytes: list[int]  # 0 for a buffer
    work_items: int  # in each of its groups


class DeviceCode(NamedTuple):
    source: str
    kernels: list[KernelCode]


class GroupTooLarge(Error):
    """A kernel was built, but may have only `work_items` in a group."""

    def __init__(self, message: str, work_items: int = 1) -> None:
        super().__init__(message)
        self.work_items = work_items
