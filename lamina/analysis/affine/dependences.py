"""Which accesses touch the same element in which rounds, and so which transformations of loops keep their order.

The answers are exact for affine bounds, conditions and subscripts. For anything else they err toward a dependence.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import cast

import islpy as isl
from xdsl.dialects.builtin import FileLineColLoc, UnregisteredOp
from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access
from lamina.analysis.affine.buffers import identity
from lamina.analysis.affine.distances import NEGATIVE, POSITIVE, ZERO, Bounds, Distances, distances_of
from lamina.analysis.affine.groups import Query
from lamina.analysis.affine.reach import Reach
from lamina.analysis.affine.relations import Relation, Scope
from lamina.dialects import facts
from lamina.dialects.upstream.affine import ForOp

_COUNTED_LOOPS = ("affine.for", "affine.parallel")
_RUN_ONCE = ("affine.if", "scf.if", "func.func")

_Box = Mapping[int, Bounds]


@dataclass(frozen=True)
class Conflict:
    """Two accesses, at least one a write, that may touch the same element."""

    source: Access
    sink: Access
    distances: Distances  # the sink's counters less the source's

    @property
    def distance(self) -> tuple[Bounds, ...]:
        return self.distances.bounds

    def may_be(self, box: _Box) -> bool:
        return self.distances.may_be(box)

    def __str__(self) -> str:
        source, sink = self.source, self.sink
        if unseen := next((access for access in (source, sink) if access.memref is None), None):
            return f"the effects of {_mention(unseen.op)} are unknown"
        kind = "output" if source.writes and sink.writes else "flow" if source.writes else "anti"
        names = " and ".join(dict.fromkeys(_name(access.memref) for access in (source, sink)))
        distance = f", at distance {self.distances}" if self.distance else ""
        return f"{kind} dependence on {names} from {_mention(source.op)} to {_mention(sink.op)}{distance}"


@dataclass(frozen=True)
class Dependence(Conflict):
    """A conflict whose source runs first. The distances are in `counters`, of the loops that both are in."""

    counters: tuple[SSAValue, ...]

    def within(self, box: _Box) -> "Dependence | None":
        return replace(self, distances=self.distances.within(box)) if self.may_be(box) else None


@dataclass(frozen=True)
class Meeting(Conflict):
    """A conflict between two different ops or nests, in either order."""

    _relation: Relation | None
    _ranks: tuple[int, int]

    @cached_property
    def relation(self) -> isl.Map:
        """From the first's counters to the second's."""
        with suppress(isl.Error):
            if self._relation:
                return self._relation.map()
        return isl.Map.universe(isl.Space.alloc(isl.DEFAULT_CONTEXT, 0, *self._ranks))


def _name(memref: SSAValue | None) -> str:
    assert memref
    if isinstance(name := identity(memref), str):
        return f"`@{name}`"
    return f"`%{memref.name_hint}`" if memref.name_hint else f"a `{memref.type}`"


def _mention(op: Operation) -> str:
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    line = f" at line {op.location.line.data}" if isinstance(op.location, FileLineColLoc) else ""
    return f"`{name}`{line}"


class Analysis(Reach):
    """Answers for one module, which may be rewritten between questions.

    Each question is about one execution of a loop or nest, with the loops around it held at any one round. A loop
    that is marked `lamina.parallel` is trusted to carry nothing.
    """

    def dependences(self, root: Operation, every_pair: bool = True) -> Iterator[Dependence]:
        """All between accesses in `root`.

        Without `every_pair`, only those that some loop carries, and one of each set that differ by a shift alone.
        """
        query = Query(self, Scope(root))
        found = query.groups(root)
        for first, second in query.candidates(found, found):
            counters, is_ordered = _shared_counters(first.sample.op, second.sample.op, root)
            carriers = tuple(
                not facts.get(cast(Operation, each.owner.parent_op()), facts.PARALLEL) for each in counters
            )
            for relation, pairs in query.relations(first, second, counters, counters):
                for source, sink in islice(pairs, None if every_pair else 1):
                    may_share_round = every_pair and (source.position < sink.position or not is_ordered)
                    distances = distances_of(relation, len(counters), (carriers, may_share_round))
                    if distances.may_be({}):
                        yield Dependence(source.access, sink.access, distances, counters)

    def conflicts(
        self,
        first: Operation,
        second: Operation,
        first_counters: Sequence[SSAValue],
        second_counters: Sequence[SSAValue],
        scope: Scope | None = None,
    ) -> Iterator[Meeting]:
        """All between an access in one op and an access in the other. The counters are of loops inside those ops.

        The distances are in as many leading counters as both have. A `scope` of the two ops learns the parameters.
        """
        query, ranks = Query(self, scope or Scope(first, second)), (len(first_counters), len(second_counters))
        for one, other in query.candidates(query.groups(first), query.groups(second)):
            for relation, pairs in query.relations(one, other, first_counters, second_counters):
                if (distances := distances_of(relation, min(ranks))).may_be({}):
                    yield from (Meeting(a.access, b.access, distances, relation, ranks) for a, b in pairs)

    def carried_by(self, loop: ForOp) -> Dependence | None:
        """A dependence through memory between two of the loop's rounds."""
        return first_within(self.dependences(loop, every_pair=False), [{0: POSITIVE}])

    def against_tiling(self, band: Sequence[ForOp]) -> Dependence | None:
        """A dependence that goes backward in some loop of a perfect band. With none, any order of them is legal."""
        boxes = [{depth: NEGATIVE} for depth in range(1, len(band))]
        return first_within(self.dependences(band[0], every_pair=False), boxes) if boxes else None

    def against_permutation(self, band: Sequence[ForOp], order: Sequence[int]) -> Dependence | None:
        """A dependence that would be reversed if `band[order[k]]` became the `k`th loop."""
        return first_within(self.dependences(band[0], every_pair=False), reversals(order))

    def against_jamming(self, loop: ForOp, factor: int) -> Dependence | None:
        """A dependence that would be reversed if `factor` rounds shared the loops that stand directly inside."""
        near: Bounds = (1, (factor - 1) * nests.step(loop))
        for dependence in self.dependences(loop, every_pair=False):
            depth, is_backward = _jammed_order(loop, dependence.source.op, dependence.sink.op)
            boxes = [{0: near, **dict.fromkeys(range(1, k), ZERO), k: NEGATIVE} for k in range(1, depth)]
            boxes += [{0: near, **dict.fromkeys(range(1, depth), ZERO)}] if is_backward else []
            if found := first_within([dependence], boxes):
                return found
        return None


def reversals(order: Sequence[int]) -> list[_Box]:
    """The distances that point backward once the loops are in this order."""
    return [{**dict.fromkeys(order[:k], ZERO), order[k]: NEGATIVE} for k in range(len(order))]


def first_within(dependences: Iterable[Dependence], boxes: Sequence[_Box]) -> Dependence | None:
    """The first dependence that reaches into any of the boxes, cut down to that box."""
    return next((found for each in dependences for box in boxes if (found := each.within(box))), None)


def _path(op: Operation, root: Operation) -> list[Operation]:
    """From the root down to the op, both included."""
    path = [op]
    while path[-1] is not root and (holder := path[-1].parent_op()):
        path.append(holder)
    return path[::-1]


def _shared_counters(first: Operation, second: Operation, root: Operation) -> tuple[tuple[SSAValue, ...], bool]:
    """The counters of the loops around both, and whether the text's order holds within one round of those."""
    counters: list[SSAValue] = []
    for holder, other in zip(_path(first, root)[:-1], _path(second, root)[:-1], strict=False):
        if holder is not other:
            break
        if holder.name in _COUNTED_LOOPS:
            counters += holder.regions[0].block.args[: 1 if isinstance(holder, ForOp) else None]
        elif holder.name not in _RUN_ONCE or len(holder.regions[0].blocks) > 1:
            return tuple(counters), False
    return tuple(counters), True


def _jammed_order(loop: ForOp, source: Operation, sink: Operation) -> tuple[int, bool]:
    """How many loops the two would share, and whether all copies of the sink would precede the source in the last."""
    for depth, (one, other) in enumerate(zip(_path(source, loop), _path(sink, loop), strict=False)):
        if one is not other or not isinstance(one, ForOp):
            return depth, _stretch(other) < _stretch(one)
    raise AssertionError("an access is not a loop")


def _stretch(op: Operation) -> int:
    """Numbers the loops of a block, and the runs of other ops around them."""
    count, earlier = int(isinstance(op, ForOp)), op.prev_op
    while earlier:
        count, earlier = count + 2 * isinstance(earlier, ForOp), earlier.prev_op
    return count
