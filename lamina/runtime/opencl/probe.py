"""A script that builds and runs a kernel on one device, since a driver that cannot may well abort its process."""

import sys
from typing import Any

import numpy as np
import pyopencl

_cl: Any = pyopencl


def check(platform: int, device: int) -> None:
    queue = _cl.CommandQueue(context := _cl.Context([_cl.get_platforms()[platform].get_devices()[device]]))
    program = _cl.Program(
        context, "__kernel void count(__global int *out) { out[get_global_id(0)] = get_global_id(0); }"
    )
    kernel, found = _cl.Kernel(program.build(), "count"), np.zeros(4, np.int32)
    kernel.set_arg(0, buffer := _cl.Buffer(context, _cl.mem_flags.WRITE_ONLY, found.nbytes))
    _cl.enqueue_nd_range_kernel(queue, kernel, found.shape, (1,))
    _cl.enqueue_copy(queue, found, buffer)
    if found.tolist() != [0, 1, 2, 3]:
        sys.exit("error: a kernel gave a wrong result")


if __name__ == "__main__":
    check(int(sys.argv[1]), int(sys.argv[2]))
