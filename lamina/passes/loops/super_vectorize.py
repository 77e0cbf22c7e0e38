"""Chooses the loops whose rounds become lanes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import accesses
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.distances import POSITIVE
from lamina.analysis.affine.footprints import element_bytes
from lamina.analysis.affine.reductions import carried_reductions
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops.building import Declined, require_room, require_scalar
from lamina.passes.loops.transfers import vectorize_band
from lamina.passes.remarks import remark

_DEFAULT_BYTES = 32
_MAX_LANES = 1 << 24


@dataclass(frozen=True)
class AffineSuperVectorizePass(ModulePass):
    """Turns the rounds of `affine.for` loops into lanes, and their loads and stores into vector transfers.

    In each nest it takes the loops with the fewest strided accesses, and of those the innermost. Lanes past the end of
    a loop are masked off, so any trip count is right.
    """

    name = "affine-super-vectorize"

    virtual_vector_size: tuple[int, ...] = ()
    """The vector's shape, with an axis for each of up to three loops of a perfect band. By default, 32 bytes."""
    test_fastest_varying: tuple[int, ...] = ()
    """For each of those loops, the one axis of a memref that it may step along, with the last as 0 and any as -1."""
    vectorize_reductions: bool = False
    """Also takes loops whose `iter_args` are reductions, which changes the order of a float sum."""

    def __post_init__(self) -> None:
        shape, axes = self.virtual_vector_size, self.test_fastest_varying
        if len(shape) > 3 or min(shape, default=1) < 1 or prod(shape) > _MAX_LANES:
            raise ValueError(
                f"expected up to three positive sizes in `virtual-vector-size`, of {_MAX_LANES} lanes at most"
            )
        if axes and len(axes) != max(len(shape), 1):
            raise ValueError("expected an axis in `test-fastest-varying` for each size in `virtual-vector-size`")
        if self.vectorize_reductions and len(shape) > 1:
            raise ValueError("expected one size in `virtual-vector-size`, since reductions take 1-D vectors only")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        analysis = Analysis(op)
        for nest in nests.outermost_loops(op):
            self._vectorize_nest(analysis, nest)

    def _vectorize_nest(self, analysis: Analysis, nest: ForOp) -> None:
        rank = max(len(self.virtual_vector_size), 1)
        loops = [op for op in nest.walk() if isinstance(op, ForOp)]
        around = {loop: nests.loops_around(loop) for loop in loops}
        bands = [(loop, *more) for loop in loops for more in combinations(nests.perfect_band(loop)[1:], rank - 1)]
        if not bands:
            remark(nest, f"not vectorized: it does not hold {rank} perfectly nested loops")
        taken, holders, reasons = set[ForOp](), set[ForOp](), dict[ForOp, Declined]()

        def is_free(loop: ForOp) -> bool:
            return loop not in holders and taken.isdisjoint(around[loop])

        def preference(band: Sequence[ForOp]) -> list[int]:
            return [_strided_accesses(band[-1]), *(-len(around[loop]) for loop in band)]

        for band in sorted(bands, key=preference):
            if is_free(band[0]):
                try:
                    shape = self.virtual_vector_size or _default_shape(band[0])
                    self._check(analysis, band, shape)
                    vectorize_band(band, shape)
                except Declined as reason:
                    reasons.setdefault(band[0], reason)
                else:
                    taken.add(band[0])
                    holders.update(around[band[0]])
        for loop in filter(is_free, loops):
            if loop in reasons:
                remark(loop, f"not vectorized: {reasons[loop]}")

    def _check(self, analysis: Analysis, band: Sequence[ForOp], shape: Sequence[int]) -> None:
        require_scalar(*(op for op in band[0].walk() if isinstance(op, ForOp)))
        if band[0].inits and carried_reductions(band[0]) is None:
            raise Declined("it carries a value that is not a reduction")
        if band[0].inits and not self.vectorize_reductions:
            raise Declined("it is a reduction, and `vectorize-reductions` is off")
        for loop, axis in zip(band, self.test_fastest_varying, strict=False):
            if axis >= 0 and any(axes - {axis} for axes in _varying_axes(loop)):
                raise Declined(f"it steps along another axis than {axis} from the last")
        for loop, lanes in zip(band, shape, strict=True):
            require_room(loop, lanes)
            if not analysis.carried_by(loop):
                continue
            # One vector's lanes go through the body together, so they see what an earlier op did in an earlier lane.
            is_alone = len(band) == 1
            for dependence in analysis.dependences(loop):
                near = dependence.within({0: (1, (lanes - 1) * nests.step(loop)) if is_alone else POSITIVE})
                if near and not (is_alone and _comes_first(near.source.op, near.sink.op, loop)):
                    raise Declined(str(near))


def _comes_first(op: Operation, other: Operation, loop: ForOp) -> bool:
    block = loop.body.block
    op_holder, other_holder = block.find_ancestor_op_in_block(op), block.find_ancestor_op_in_block(other)
    return bool(op_holder and other_holder and op_holder.is_before_in_block(other_holder))


def _varying_axes(loop: ForOp) -> list[set[int]]:
    """For each access, the axes whose subscripts follow the loop's counter, from the last."""
    counter = nests.counter(loop)
    subscripts = (reversed(access.subscripts or ()) for access in accesses(loop))
    return [{axis for axis, form in enumerate(forms) if counter in form.values} for forms in subscripts]


def _strided_accesses(loop: ForOp) -> int:
    return sum(bool(axes - {0}) for axes in _varying_axes(loop))


def _default_shape(loop: ForOp) -> tuple[int]:
    memrefs = (access.memref for access in accesses(loop) if access.memref and access.subscripts is not None)
    return (max(_DEFAULT_BYTES // max(map(element_bytes, memrefs), default=4), 2),)
