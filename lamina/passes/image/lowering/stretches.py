"""Fetches, a little at each term of a reduction, the stretch of an array that follows the one being read."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lamina.analysis.algebra import ceildiv, floordiv, maximum, minimum
from lamina.analysis.expr import ONE, Array, Expr, const, loads_in, terms_of
from lamina.passes.image.lowering.buffers import Layout
from lamina.target import CACHE_LINE_BYTES

_MOST_LINES = 4  # for each term
_LINES_AHEAD = 64  # where one round reads a stretch, and so has nothing to share out


class Stretch(NamedTuple):
    """Each round of a loop reads these elements from end to end, and fetches its share of as many that follow."""

    array: Array
    first: Expr
    length: Expr
    round: Expr
    rounds: Expr

    def ahead(self, layout: Layout, terms: Sequence[Expr], counter: Expr) -> Iterator[Expr]:
        """The addresses to fetch in one round of a reduction's innermost loop."""
        addresses = [layout.address(read.args) for read in loads_in(terms) if read.data is self.array]
        address = min(addresses, key=lambda each: terms_of(each)[1], default=self.first)
        if (step := terms_of(address)[0].get(counter, 0)) > 0:
            line, rounds = CACHE_LINE_BYTES // layout.element.dtype.itemsize, maximum(self.rounds, 1)
            share = ceildiv(const(step), rounds)
            lines = min(-(-share.range.hi // line), _MOST_LINES) if rounds.is_constant else 1
            lead = const(_LINES_AHEAD * line) if rounds is ONE else self.length
            start = self.first + lead + self.round * floordiv(self.length, rounds)
            place = start + floordiv(address - self.first, step) * minimum(share, lines * line)
            yield from (place + k * line for k in range(lines))
