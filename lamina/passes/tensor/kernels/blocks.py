"""The block of a matrix product's results that a kernel keeps in registers, and weights laid out for it."""

import math
from typing import NamedTuple

import numpy as np

from lamina.analysis.algebra import apply, floordiv
from lamina.analysis.expr import Expr
from lamina.analysis.stages import Input, Stage
from lamina.integers import power_of_two_above
from lamina.passes.image.directing import Directives
from lamina.passes.tensor.kernels.factors import Factors
from lamina.passes.tensor.kernels.kernel import Kernel
from lamina.passes.tensor.kernels.vectors import FEWEST_LANES, in_lanes
from lamina.scalars import Values

_FMA_PORTS = 2
_FMA_LATENCY = 4
_LOAD_PORTS = 2
_CYCLES_PER_WEIGHT = 1.0  # to fetch it from memory
_MANY_WEIGHTS = 1 << 14  # fewer are likely to be in the cache
_EXPOSED = 0.25  # of the lesser of arithmetic and fetching, which the greater does not hide
_CYCLES_PER_VECTOR = 2  # of weights, from the second cache; a vector of 16 bytes takes half that
_ROUNDS_IN_REGISTER = 4  # of a row's values, where products read lanes
_SLACK = 1.12
_CHUNKS_IN_ROOM = 4  # the next one is being fetched, and the rows pass through too
_MOST_ROWS = 8  # each needs a register for its address
_MOST_VECTORS = 8
_MOST_JOINED = 4
_PACK_CYCLES = 1.5  # to narrow a vector, however many registers it has
_COPY_CYCLES = 2  # for each vector of results that goes through a padded buffer


class Block(NamedTuple):
    rows: int
    parts: int  # vectors across
    lanes: int  # of each, which may fill several registers, so that narrow results are packed together
    cycles: float  # for the whole product

    @property
    def columns(self) -> int:
        return self.parts * self.lanes


def best_block(factors: Factors, rows: int, terms: int, columns: int, copy_cycles: float = _COPY_CYCLES) -> Block:
    """A block of rows that overhangs is moved back. One of columns is filled with zeros, and then needs a copy."""
    kernel = factors.kernel
    by_lanes, per_vector = kernel.target.multiplies_by_lanes, min(kernel.target.vector_bytes / 16, _CYCLES_PER_VECTOR)
    per_weight = _CYCLES_PER_WEIGHT if terms * columns >= _MANY_WEIGHTS else per_vector / kernel.lanes
    lanes = min(kernel.lanes, max(power_of_two_above(columns), FEWEST_LANES))

    def block(height: int, vectors: int) -> Block:
        width, results = vectors * lanes, height * vectors
        loads = (height / (_ROUNDS_IN_REGISTER if by_lanes else 1) + vectors) / _LOAD_PORTS
        # A block that barely hides the latency or the loads loses a little to each.
        step = max(results / _FMA_PORTS, _SLACK * max(_FMA_LATENCY, loads, vectors * per_vector)) + loads / 10
        joined = 1 if kernel.target.scalar else math.gcd(vectors, _MOST_JOINED)
        narrowing = _PACK_CYCLES / joined if factors.is_integer else 0
        ending = results * (1 + narrowing + (copy_cycles if columns % width else 0)) + 2 * _FMA_LATENCY
        count = math.ceil(columns / width)
        work, fetches = (
            math.ceil(rows / height) * count * (terms * step + ending),
            count * width * terms * per_weight,
        )
        return Block(height, vectors // joined, lanes * joined, max(work, fetches) + min(work, fetches) * _EXPOSED)

    options = (
        block(height, vectors)
        for height in range(1, min(rows, _MOST_ROWS) + 1)
        for vectors in range(1, _MOST_VECTORS + 1)
        if height * vectors + (vectors if height > 1 else 0) + (height if by_lanes else 1)
        <= kernel.target.vector_registers
    )
    return min(options, key=lambda each: each.cycles)


def panels(kernel: Kernel, matrices: Values, block: Block) -> Values:
    """`[..., term, column]` as `[..., panel, term, column in the panel]`, which a block reads from end to end."""
    (*leading, terms, columns), width = matrices.shape, block.columns
    count = math.ceil(columns / width)
    filled = (
        np.pad(matrices, [*[(0, 0)] * (matrices.ndim - 1), (0, count * width - columns)])
        if columns % width
        else matrices
    )
    packed = np.ascontiguousarray(filled.reshape(*leading, terms, count, width).swapaxes(-2, -3))
    if packed.dtype.kind != "f":
        return packed
    packed = packed.astype(np.float32, copy=False)
    is_subnormal = (np.abs(packed) < np.finfo(np.float32).tiny) & (packed != 0)  # which stall some CPUs
    return np.where(is_subnormal, np.float32(0), packed) if is_subnormal.any() and not kernel.is_strict else packed


def stay_cached(kernel: Kernel, weight_bytes: int) -> bool:
    return 2 * weight_bytes <= kernel.target.cache_bytes[1]


def panels_in_chunk(kernel: Kernel, packed: Values) -> int:
    """A chunk of the weights stays in the second cache for all rows, and a block of rows in the first for a chunk."""
    room = kernel.target.cache_bytes[1] // 2
    return max((room if stay_cached(kernel, packed.nbytes) else room // _CHUNKS_IN_ROOM) // packed[0, 0].nbytes, 1)


def in_blocks(kernel: Kernel, stage: Stage, block: Block, weights: Input) -> Directives:
    """For a stage whose last loops are `row`, `panel`, `part` and `lane`."""
    written = in_lanes(kernel, stage).split("row", "row", "jam", block.rows).unroll("jam").unroll("part")
    if not stay_cached(kernel, weights.element.dtype.itemsize * math.prod(n.data for n in weights.extents or ())):
        written.read_ahead(weights, "row")
    return written.reorder("part", "jam", "lane", "panel", "row")


def in_panels(block: Block, column: Expr) -> tuple[Expr, Expr, Expr]:
    """The column's `panel`, `part` and `lane`."""
    vector = floordiv(column, block.lanes)
    return floordiv(vector, block.parts), apply("mod", vector, block.parts), apply("mod", column, block.lanes)
