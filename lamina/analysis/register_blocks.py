"""The shape of a block of a matrix product's results that fills the registers, and of a panel of its shared operand."""

from lamina.target import Target

VECTORS = 2  # across a block: each then serves every row, and each row's value serves both
MAX_ROWS = 8  # each is a stream of loads, and those a page apart share one set of the cache
ACROSS = 3  # blocks in a panel: they share each block of rows, while the panel is still read almost from end to end
_SPARE_REGISTERS = 2


def rows(target: Target, shared_operands: int = 1) -> int:
    return min((target.vector_registers - _SPARE_REGISTERS) // VECTORS - shared_operands, MAX_ROWS)


def panel_bytes(target: Target) -> int:
    return target.cache_bytes[1] // 2
