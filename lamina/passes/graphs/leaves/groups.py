"""Chooses the work-items of a GPU's groups."""

import math
from collections.abc import Sequence

from lamina.passes.ops import Index
from lamina.target import Device

_USUAL = {1: (256,), 2: (64, 4), 3: (64, 4, 1)}  # by the dimensions of a grid whose size is not known
_MOST_ALONG_Z = 64  # on NVIDIA's devices


def work_group(grids: Sequence[Sequence[Index]], device: Device) -> list[int]:
    """A work-item for each instance of any of these leaves, or as many as the device allows."""
    group = [1, 1, 1]
    for grid in filter(None, grids):
        for axis, (size, usual) in enumerate(zip(grid, _USUAL[len(grid)], strict=True)):
            group[axis] = max(group[axis], size if isinstance(size, int) else usual)
    group[2] = min(group[2], _MOST_ALONG_Z)
    while math.prod(group) > device.work_items:
        axis = max(axis for axis, size in enumerate(group) if size > 1)
        group[axis] = -(-group[axis] // 2)
    return group


def tile(grid: Sequence[Index], device: Device) -> list[int]:
    """For a leaf with no parent to group its instances."""
    sizes = zip(grid, _USUAL[len(grid)], strict=True)
    return work_group([[min(size, usual) if isinstance(size, int) else usual for size, usual in sizes]], device)
