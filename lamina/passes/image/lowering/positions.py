"""How far a nest has been opened: the values of the loops so far, and the points that they leave.

Every loop is bounded by what the ones around it have left of each loop that it is a piece of. So any order of any
pieces visits each point once, at every size, with no test in the body.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from lamina.analysis.algebra import all_of, apply, clamp, floordiv, maximum, minimum
from lamina.analysis.bounds import Interval
from lamina.analysis.expr import ONE, ZERO, Expr, const, may_overflow
from lamina.analysis.proofs import at_most
from lamina.analysis.schedule.loops import Fusion, Kind, Loop, Nest, Sizing, Split
from lamina.analysis.stages import Definition

Sizer = Callable[["Position", Split], Expr]
"""Gives the size of the pieces of a split that is sized at each call."""


@dataclass(frozen=True)
class Position:
    nest: Nest
    piece: Definition  # each of its loops covers the hull of the points that are left
    values: Mapping[Loop, Expr] = field(default_factory=dict[Loop, Expr])
    spans: Mapping[int, Interval] = field(default_factory=dict[int, Interval])  # of the loops that have been narrowed
    factors: Mapping[Split, Expr] = field(default_factory=dict[Split, Expr])
    lasts: Mapping[Loop, Expr] = field(default_factory=dict[Loop, Expr])  # of each fusion's parts, when it began

    def before(self, loop: Loop, sizer: Sizer) -> Position:
        """With the sizes settled that the loop's bounds need."""
        match self.nest.sources.get(loop):
            case Split() as split if split not in self.factors:
                ready = self.before(split.whole, sizer)
                factor = const(split.factor) if split.sizing is Sizing.fixed else maximum(sizer(ready, split), 1)
                return replace(ready, factors={**ready.factors, split: factor})
            case Fusion(_, outer, inner) if inner not in self.lasts:
                ready = self.before(outer, sizer).before(inner, sizer)
                return replace(ready, lasts={**ready.lasts, outer: ready.last(outer), inner: ready.last(inner)})
            case _:
                return self

    def span(self, axis: int) -> Interval:
        return self.spans.get(axis) or Interval(*self.piece.loops[axis].args)

    def last(self, loop: Loop) -> Expr:
        """The loop's greatest value, given those that are open."""
        match self.nest.sources.get(loop):
            case Split(whole, outer, inner) as split:
                room, factor = self.last(whole), self.factors[split]
                if loop is inner:
                    return minimum(factor - 1, room - self._start(split, self._least(outer)))
                return floordiv(maximum(room - self._least(inner), -1), factor)
            case Fusion(_, outer, inner):
                return maximum(self.lasts[outer] + 1, 0) * maximum(self.lasts[inner] + 1, 0) - 1
            case _:
                return self.span(*loop.axes).extent - 1

    def has_one_round(self, loop: Loop) -> bool:
        """Whether it is the outer piece of a split that leaves all the work, and any emptiness, to the inner one."""
        split = self.nest.sources.get(loop)
        if not isinstance(split, Split) or loop is not split.outer or self.is_begun(split.inner):
            return False
        return at_most(self.last(split.whole), self.factors[split], -1)

    def is_begun(self, loop: Loop) -> bool:
        fate = self.nest.fates.get(loop)
        if isinstance(fate, Split):
            return self.is_begun(fate.outer) or self.is_begun(fate.inner)
        return loop in self.values or (fate is not None and self.is_begun(fate.fused))

    def unopened(self, loop: Loop) -> list[Loop]:
        return [piece for piece in self.nest.pieces(loop) if piece not in self.values]

    def leads(self, loop: Loop) -> bool:
        """Whether the loop steps through a hull that has no gaps, in order."""
        whole = self.nest.whole_of(loop)
        if whole not in self.nest.roots:
            return False
        pieces = self.nest.pieces(whole)
        place = pieces.index(loop)
        return all(p in self.values for p in pieces[:place]) and not any(map(self.is_begun, pieces[place + 1 :]))

    def is_direct(self, loop: Loop) -> bool:
        """Whether it can count with the definition's own counter."""
        return self.leads(loop) and self.unopened(self.nest.whole_of(loop)) == [loop]

    def stride(self, loop: Loop) -> Expr:
        splits = self.nest.splits_above(loop)
        return math.prod((self.factors[split] for piece, split in splits if piece is split.outer), start=ONE)

    def at(self, loop: Loop, value: Expr) -> Position:
        """Inside the loop."""
        inside = self._with(loop, value)
        for axis in sorted(loop.axes):
            (lo, hi), root = self.span(axis), self.nest.roots[axis]
            start, reach = lo + inside._least(root), inside._most(root)
            start = clamp(start, lo, hi) if may_overflow(start) else start  # it does not, but its range must say so
            end = hi if reach is None else start if not inside.unopened(root) else minimum(lo + reach, hi)
            inside = replace(
                inside, piece=inside.piece.over(axis, start, end), spans={**inside.spans, axis: Interval(lo, hi)}
            )
        return inside

    def inside_direct(self, loop: Loop) -> Position:
        (axis,) = loop.axes
        return replace(self, values={**self.values, loop: self.piece.loops[axis] - self.piece.loops[axis].args[0]})

    def settled_by(self, loop: Loop) -> list[Expr]:
        """The definition's counters that the loop, now open, has left with one value."""
        return [self.piece.loops[axis] for axis in sorted(loop.axes) if not self.unopened(self.nest.roots[axis])]

    def is_valid(self, before: Position) -> Expr:
        """A fused loop covers a rectangle. What was opened since it began, or its other part, may have cut that."""
        parts = (part for part in self.lasts if part in self.values and part not in before.values)
        return all_of(apply("le", self.values[p], last) for p in parts if (last := self.last(p)) is not self.lasts[p])

    def _with(self, loop: Loop, value: Expr) -> Position:
        inside, whole = replace(self, values={**self.values, loop: value}), self.nest.whole_of(loop)
        if isinstance(fusion := self.nest.sources.get(whole), Fusion) and not inside.unopened(whole):
            round, width = inside._least(whole), self._width(fusion)
            outer = clamp(floordiv(round, width), 0, maximum(self.lasts[fusion.outer], 0))
            inner = minimum(apply("mod", round, width), width - 1)
            return inside._with(fusion.outer, outer)._with(fusion.inner, inner)
        return inside

    def _start(self, split: Split, piece: Expr) -> Expr:
        start, least = (
            self.factors[split] * piece,
            self.nest.step(split) if split.sizing is Sizing.even else split.factor,
        )
        if not self.backs_up(split):
            return start
        # Pieces further in may be open by now, but must not move a start that was settled before them.
        pieces = self.nest.pieces(self.nest.whole_of(split.whole))
        later = pieces[pieces.index(self.nest.pieces(split.whole)[-1]) + 1 :]
        then = replace(self, values={loop: value for loop, value in self.values.items() if loop not in later})
        return minimum(start, maximum(then.last(split.whole) + 1 - least, 0))

    def backs_up(self, split: Split) -> bool:
        """Whether the last piece overlaps the one before, to fill a vector or a block of reductions."""
        nest, step = self.nest, self.nest.step(split)
        if split.sizing is Sizing.even:
            is_worthwhile = step > 1 and split.factor % step == 0
        else:
            is_worthwhile = (
                split.sizing is Sizing.fixed and nest.kind(split.inner) is Kind.unrolled and nest.has_reductions
            )
        if nest.number or not is_worthwhile:
            return False
        pieces = nest.pieces(nest.whole_of(split.whole))
        is_in_order = [loop for loop in nest.order if loop in pieces] == pieces
        earlier = pieces[: pieces.index(nest.pieces(split.inner)[0])]
        is_in_order &= all(nest.kind(loop) is not Kind.vectorized for loop in earlier)  # lanes are opened last
        return is_in_order and not any(nest.kind(loop).is_shared_out for loop in nest.pieces(split.outer))

    def _width(self, fusion: Fusion) -> Expr:
        return maximum(self.lasts[fusion.inner] + 1, 1)

    def _least(self, loop: Loop) -> Expr:
        match self.nest.fates.get(loop):
            case _ if loop in self.values:
                return self.values[loop]
            case Split(_, outer, inner) as split if self.is_begun(loop):
                return self._start(split, self._least(outer)) + self._least(inner)
            case Fusion(fused, outer, _) as fusion if loop is outer and self.is_begun(loop):
                return floordiv(self._least(fused), self._width(fusion))
            case _:
                return ZERO

    def _most(self, loop: Loop) -> Expr | None:
        """None where only the loop's own extent bounds it."""
        match self.nest.fates.get(loop):
            case _ if loop in self.values:
                return self.values[loop]
            case Split(_, outer, inner) as split if (whole_pieces := self._most(outer)) is not None:
                factor, rest = self.factors[split], self._most(inner)
                return self._start(split, whole_pieces) + (factor - 1 if rest is None else minimum(rest, factor - 1))
            case Fusion(fused, outer, _) as fusion if loop is outer and (most := self._most(fused)) is not None:
                return floordiv(most, self._width(fusion))
            case _:
                return None
