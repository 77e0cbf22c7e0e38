"""Fuses two loops round for round, with the first running some rounds ahead where its results are needed early."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import accesses
from lamina.analysis.affine.dependences import Analysis, Conflict
from lamina.analysis.affine.forms import Form
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops.building import Declined, insert, new_loop, simplify_maps, value_of
from lamina.passes.loops.guards import guard
from lamina.passes.loops.interchange import permute
from lamina.passes.surgery import end_of


@dataclass(frozen=True)
class _Side:
    """A nest, and the depth of the loop in its perfect band that is to come outermost and be merged."""

    nest: ForOp
    depth: int

    @property
    def band(self) -> list[ForOp]:
        return nests.perfect_band(self.nest)[: self.depth + 1] or [self.nest]

    @property
    def loop(self) -> ForOp:
        return self.band[-1]

    @property
    def order(self) -> list[int]:
        return [self.depth, *range(self.depth)]


@dataclass(frozen=True)
class Merge:
    """The first's counter is to be `lead` more than the second's. Its bounds then exceed the second's by the gaps."""

    first: _Side
    second: _Side
    lead: int
    start_gap: int
    end_gap: int

    @property
    def needs_guards(self) -> bool:
        return bool(self.start_gap or self.end_gap)


def plan_merge(analysis: Analysis, first: ForOp, second: ForOp) -> Merge:
    """The best legal way to merge two nests of one block, if the first can move down to the second."""
    reasons: list[Declined] = []
    for depths in _pairings(analysis, first, second):
        sides = _Side(first, depths[0]), _Side(second, depths[1])
        if nests.loops_around(second) and any(side.depth and nests.is_innermost(side.loop) for side in sides):
            continue  # under a shared loop their data may be in a cache already, and strides would cost more
        try:
            return _plan(analysis, *sides)
        except Declined as reason:
            reasons.append(reason)
    raise reasons[0]


def _pairings(analysis: Analysis, first: ForOp, second: ForOp) -> Iterator[tuple[int, int]]:
    """The depths to try: loops that step along one axis of a memref, the outer loops, and the first parallel ones."""
    axes: dict[tuple[int, int], int] = {}
    for (memref, axis, a), (other, other_axis, b) in product(_walked_axes(first), _walked_axes(second)):
        if memref is other and axis == other_axis and 0 in (a, b):
            axes[a, b] = min(axis, axes.get((a, b), axis))
    likely = dict.fromkeys([*sorted(axes, key=lambda depths: (any(depths), axes[depths])), (0, 0)])
    yield from likely
    if (parallel := (_parallel_depth(analysis, first), _parallel_depth(analysis, second))) not in likely:
        yield parallel


def _parallel_depth(analysis: Analysis, nest: ForOp) -> int:
    band = nests.perfect_band(nest)
    return next((depth for depth, loop in enumerate(band) if len(band) > 1 and not analysis.carried_by(loop)), 0)


def _walked_axes(nest: ForOp) -> list[tuple[SSAValue, int, int]]:
    """Each axis of a memref that one loop of the band steps along, with its depth, where the outer loop takes part."""
    counters = [nests.counter(loop) for loop in nests.perfect_band(nest) or [nest]]
    found = (
        (access.memref, axis, depth)
        for access in accesses(nest)
        if access.memref and access.subscripts and any(counters[0] in form.values for form in access.subscripts)
        for (axis, form), (depth, counter) in product(enumerate(access.subscripts), enumerate(counters))
        if form.terms == {counter: 1}
    )
    return list(dict.fromkeys(found))


def _plan(analysis: Analysis, first: _Side, second: _Side) -> Merge:
    one, other, step = first.loop, second.loop, nests.step(first.loop)
    least_lead, tightest = _least_lead(analysis, first, second)
    start_gap, end_gap = (_gap(bounds(one), bounds(other)) for bounds in (nests.lower, nests.upper))
    if start_gap is None or end_gap is None or step != nests.step(other):
        raise Declined("their bounds or steps differ")
    for side in (first, second):
        _check_can_lead(analysis, side)
    lead = start_gap
    if least_lead is not None and (least_lead > lead or start_gap != end_gap):
        lead = least_lead + (start_gap - least_lead) % step
    plan = Merge(first, second, lead, start_gap - lead, end_gap - lead)
    if plan.needs_guards and (one.inits or other.inits or _is_mostly_apart(plan)):
        raise Declined(str(tightest) if lead != start_gap else "their bounds differ")
    return plan


def _least_lead(analysis: Analysis, first: _Side, second: _Side) -> tuple[int | None, Conflict | None]:
    """How far ahead the first must run, and the conflict that says so."""
    leads: dict[int, Conflict] = {}
    for found in analysis.conflicts(first.nest, second.nest, [nests.counter(first.loop)], [nests.counter(second.loop)]):
        if (least := found.distance[0][0]) is None:
            raise Declined(str(found))
        leads.setdefault(-least, found)
    return max(leads.items(), key=lambda pair: pair[0], default=(None, None))


def _gap(ours: Sequence[Form], theirs: Sequence[Form]) -> int | None:
    """The number by which each of our bounds exceeds one of theirs."""
    gaps = (gap for bound in theirs if (gap := (ours[0] - bound).constant) is not None)
    return next((gap for gap in gaps if set(ours) == {bound + gap for bound in theirs}), None)


def _check_can_lead(analysis: Analysis, side: _Side) -> None:
    if not side.depth:
        return
    if any(nests.is_inside(value, side.nest) for loop in side.band for value in nests.span(loop).values):
        raise Declined("their loops are in different orders, and one nest is not rectangular")
    if found := analysis.against_permutation(side.band, side.order):
        raise Declined(f"their loops are in different orders, which cannot change: {found}")


def _is_mostly_apart(plan: Merge) -> bool:
    """Whether they would share one round, or half of the shorter loop at most, which would be fusion in name only."""
    counts = [nests.span(side.loop).max_count for side in (plan.first, plan.second)]
    if counts[0] is None or counts[1] is None:
        return False
    shared = counts[1] - (max(plan.start_gap, 0) - min(plan.end_gap, 0)) // nests.step(plan.first.loop)
    return shared <= 1 or 2 * shared <= min(counts[0], counts[1])


def merge(plan: Merge, guards: list[Operation]) -> ForOp:
    """Puts one loop in the second's place. Any `affine.if` that it makes is added to `guards`.

    A guard goes as far in as it can, where it does not keep inner loops from being merged in their turn.
    """
    first, second = (
        permute(side.band, side.order)[0] if side.depth else side.nest for side in (plan.first, plan.second)
    )
    lower = [bound + min(plan.start_gap, 0) for bound in nests.lower(second)]
    upper = [bound + max(plan.end_gap, 0) for bound in nests.upper(second)]
    for loop, sign in ((first, 1), (second, -1)):
        guards += _guarded(loop, sign * plan.start_gap > 0, sign * plan.end_gap < 0)
    fused = new_loop(lower, upper, nests.step(second), second, [*first.inits, *second.inits])
    insert(fused, second)
    for new, old in zip(
        fused.body.block.args,
        [nests.counter(second), *first.body.block.args[1:], *second.body.block.args[1:]],
        strict=True,
    ):
        new.name_hint = old.name_hint
    end, arguments, results = end_of(fused.body.block), iter(fused.body.block.args[1:]), iter(fused.results)
    yielded: list[SSAValue] = []
    for loop in (first, second):
        counter = value_of(Form.leaf(nests.counter(fused)) + (plan.lead if loop is first else 0), end)
        own_end = end_of(loop.body.block)
        Rewriter.inline_block(
            loop.body.block, InsertPoint.before(end), [counter, *(next(arguments) for _ in loop.inits)]
        )
        yielded += own_end.operands
        Rewriter.erase_op(own_end)
        Rewriter.replace_op(loop, [], [next(results) for _ in loop.results])
    end.operands = yielded
    if plan.lead:
        simplify_maps(fused)
    return fused


def _guarded(loop: ForOp, starts_late: bool, ends_early: bool) -> Iterator[Operation]:
    """Has the body test the bounds that the fused loop will overstep."""
    counter = Form.leaf(nests.counter(loop))
    conditions = [counter - bound for bound in nests.lower(loop) if starts_late]
    conditions += [bound - counter - 1 for bound in nests.upper(loop) if ends_early]
    if conditions and (body := nests.body_ops(nests.perfect_band(loop)[-1])):
        yield guard(body, conditions)
