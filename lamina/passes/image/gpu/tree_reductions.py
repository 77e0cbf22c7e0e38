"""Shares out long reductions among the threads of a GPU."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from lamina.analysis.algebra import apply, clamp, floordiv, most_points, reduction, replace
from lamina.analysis.bounds import is_modest
from lamina.analysis.cost import can_unroll, rounds
from lamina.analysis.expr import ZERO, Expr, index, load, loads_in, postorder
from lamina.analysis.reductions import COMBINERS
from lamina.analysis.stages import Stage, reclamped
from lamina.analysis.typical import Typical, typical_definitions
from lamina.dialects.labels import all_distinct
from lamina.integers import power_of_two_above
from lamina.passes.image.gpu.algorithms import RADIX, Author, GpuRewrite, combined, in_blocks, short_last
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.split_reductions import cut
from lamina.target import WARP

_FEW_TERMS = 128  # one thread takes fewer by itself
_TERMS_PER_THREAD = 4  # at least
_TERMS_PER_BLOCK = 1 << 14
_MANY_BLOCKS = 256  # fill a device
_MANY_THREADS = 1 << 15
_MANY_ROWS = 1 << 18  # a block for each of more would cost more than its reads gain
_TERMS_PER_PIECE = 64


class TreeReductionsPass(GpuRewrite):
    """Gives a long reduction to blocks: each thread takes every n-th term, and a tree in local memory joins theirs.

    A second tree joins the blocks. Where neighbouring results read neighbouring elements, as the sums of columns do,
    each result is only cut into pieces. No cut depends on the device's speed, so a result is the same in every run.
    """

    name = "image-tree-reductions"

    def write(self, author: Author) -> None:
        typical, definitions = Typical(author.pipeline), typical_definitions(author.pipeline)
        for site in sites(author.pipeline):
            likely = definitions[site.definition].loops if site.definition else ()
            counts = dict(zip(site.loops, map(rounds, likely), strict=True))
            outermost = (e for e in postorder(site.exprs, lambda e: () if e.op == "reduce" else e.args))
            found = [e for e in outermost if e.op == "reduce" and e.data in COMBINERS and site.can_share(e)]
            new = {each: _Reduction(author, site, typical, counts).shared_out(each) for each in found}
            site.transform(lambda exprs, new=new: replace(exprs, new) if new else exprs)


class _Reduction:
    def __init__(self, author: Author, site: Site, typical: Typical, counts: Mapping[Expr, int]) -> None:
        self.author, self.site, self.typical, self.counts = author, site, typical, counts

    def shared_out(self, reduce: Expr) -> Expr:
        kind, (term, _, *loops), site = reduce.data, reduce.args, self.site
        while term.op == "reduce" and term.data == kind:
            term, _, *inner = term.args
            loops += inner
        owners, loops = site.indices_of(reduce), short_last(loops)
        counts = [rounds(loop) for loop in self.typical(loops)]
        results, terms = math.prod(self.counts.get(owner, 1) for owner in owners), math.prod(counts)
        is_by_rows = _walks_rows(term, loops)
        if terms < _FEW_TERMS or results >= (_MANY_ROWS if is_by_rows else _MANY_THREADS):
            return reduce
        if not all(map(is_modest, loops)):
            return reduce
        if results >= WARP and not is_by_rows:
            return self._in_pieces(reduce, owners[-1]) if counts[0] > _TERMS_PER_PIECE else reduce
        blocks = [index("block", ZERO, ZERO)]
        if results < _MANY_BLOCKS and most_points(loops) > _TERMS_PER_BLOCK:
            blocks, loops, (term,) = in_blocks(site, loops, counts, [term], _TERMS_PER_BLOCK)
            counts = [rounds(loop) for loop in self.typical(loops)]
        parts = self._in_trees(reduction(kind, term, loops), counts, owners, blocks, "partial")
        if most_points(blocks) <= RADIX:
            return reduction(kind, parts, blocks) if most_points(blocks) > 1 else parts
        counts = [max(rounds(block), WARP if block is blocks[0] else 1) for block in self.typical(blocks)]
        return self._in_trees(reduction(kind, parts, blocks), counts, owners, [index("block", ZERO, ZERO)], "total")

    def _in_pieces(self, reduce: Expr, column: Expr) -> Expr:
        term, _, outer, *inner = reduce.args
        piece, part, term = cut(outer, _TERMS_PER_PIECE, term)
        rest = reduction(reduce.data, term, [part, *inner])
        if not self.site.can_share(rest):
            return reduce
        return reduction(reduce.data, self.site.outline(rest, "partial", innermost=column), [piece])

    def _in_trees(
        self, reduce: Expr, counts: Sequence[int], owners: Sequence[Expr], blocks: Sequence[Expr], suffix: str
    ) -> Expr:
        """A load of the result, which one block computes for each value of the counters `owners` and `blocks`."""
        author, site, (term, _, *loops) = self.author, self.site, reduce.args
        wanted = power_of_two_above(math.prod(counts) // _TERMS_PER_THREAD)
        threads = min(max(wanted, WARP), author.device.usual_work_items)
        *outer, thread = all_distinct([*(counter.data.label for counter in (*owners, *blocks)), "thread"])

        def own_terms(*axes: Expr) -> Expr:
            # The clamps go once the boxes are known. Until then they keep the ranges narrow.
            steps, own = _strided(loops, counts, term, clamp(axes[-1], 0, threads - 1), threads)
            places = {
                c: clamp(axis, *c.args) if is_modest(c) else axis
                for c, axis in zip((*owners, *blocks), axes, strict=False)
            }
            return reclamped(replace([reduction(reduce.data, own, steps)], places)[0])

        def joined(level: Stage, count: int, width: int, *axes: Expr) -> Expr:
            *block, own = (*axes, ZERO)[: len(outer) + 1]
            return combined(reduce.data, (load(level, (*block, own + k * width)) for k in range(count)))

        levels, width = [author.stage(site, "terms", [*outer, thread], own_terms)], threads
        while width > RADIX:
            width //= RADIX
            levels.append(author.stage(site, "tree", [*outer, thread], partial(joined, levels[-1], RADIX, width)))
        result = author.stage(site, suffix, outer, partial(joined, levels[-1], width, 1))
        author.in_one_block(result, levels, has_threads=False)
        return load(result, [*owners, *(ZERO if most_points([block]) == 1 else block for block in blocks)])


def _walks_rows(term: Expr, loops: Sequence[Expr]) -> bool:
    """Whether each result has rows of its own, so that a thread for each would read far from its neighbours."""
    inner = next((loop for loop in reversed(loops) if not can_unroll(loop)), loops[-1])
    moving = [read for read in loads_in([term]) if read.free - set(loops) - inner.free and inner in read.free]
    return bool(moving) and all(inner in next(i for i in reversed(read.args) if _is_long(i)).free for read in moving)


def _is_long(index: Expr) -> bool:
    return not all(map(can_unroll, index.free))


def _strided(
    loops: Sequence[Expr], counts: Sequence[int], term: Expr, thread: Expr, threads: int
) -> tuple[list[Expr], Expr]:
    """The loops and the term for one thread, whose neighbour takes the next term of the innermost long loop."""
    long = [axis for axis, loop in enumerate(loops) if not can_unroll(loop)] or [0]
    parts = [*loops, term]
    for axis in reversed(long):
        width = threads if axis == long[0] else min(power_of_two_above(counts[axis]), threads)
        if width > 1:
            loop = parts[axis]
            first = loop.args[0] + apply("mod", thread, width)
            step = index(loop.data.label, ZERO, floordiv(loop.args[1] - first, width))
            parts = replace(parts, {loop: first + width * step})
            parts[axis] = step
        thread, threads = floordiv(thread, width), threads // width
    return parts[:-1], parts[-1]
