"""How the tiles of one block lie in its local memory."""

from collections.abc import Sequence
from typing import NamedTuple

from lamina.analysis.ranges import narrowest
from lamina.analysis.stages import Grid
from lamina.scalars import Element

_BANK_BYTES = 4
_CONFLICT_BYTES = 64  # rows that are a multiple of this apart put a column in one or two banks


class Tile(NamedTuple):
    array: Grid
    size: int
    last_read: int  # the position of the last tile that is computed from it, or a greater one


def tile_strides(element: Element, extents: Sequence[int], is_padded: bool = True) -> list[int]:
    """The size, and then each axis's stride. Rows are padded, so that a column is read as quickly as a row."""
    strides, itemsize = [1], element.dtype.itemsize
    for extent in reversed(extents):
        if extent > 1 and strides[0] * itemsize % _CONFLICT_BYTES == 0 and is_padded:
            strides[0] += max(_BANK_BYTES // itemsize, 1)
        strides.insert(0, strides[0] * max(extent, 1))
    return strides


def stored_element(array: Grid) -> Element:
    """What holds it, or a copy of it."""
    return narrowest(array.range) if array.element.is_integer else array.element


def donors(tiles: Sequence[Tile]) -> dict[Grid, Grid]:
    """The tiles that can take over the storage of an earlier one, which nothing reads any more."""
    found: dict[Grid, Grid] = {}
    slots: list[Tile] = []  # each with its last tenant
    for position, tile in enumerate(tiles):
        free = [slot for slot in slots if slot.last_read < position and slot.size >= tile.size and _fits(slot, tile)]
        if slot := min(free, key=lambda slot: slot.size, default=None):
            slots.remove(slot)
            found[tile.array], tile = slot.array, tile._replace(size=slot.size)
        slots.append(tile)
    return found


def _fits(slot: Tile, tile: Tile) -> bool:
    elements = (stored_element(each.array) for each in (slot, tile))
    return len({(element.is_float, element.dtype.itemsize) for element in elements}) == 1


def local_bytes(tiles: Sequence[Tile]) -> int:
    borrowers = donors(tiles)
    return sum(tile.size * stored_element(tile.array).dtype.itemsize for tile in tiles if tile.array not in borrowers)
