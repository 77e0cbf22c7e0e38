"""The rounds of a producer's loops that one round of a consumer needs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, cast

import islpy as isl
from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.polyhedra import pruned
from lamina.analysis.affine.relations import Instance, Scope, budget, relation
from lamina.dialects.upstream.affine import ForOp
from lamina.dialects.upstream.affine_values import Role, Roles


class Slice(NamedTuple):
    """The rounds of each of the producer's loops, within their own, in terms of the counters of the `hosts`."""

    hosts: Sequence[ForOp]
    spans: list[Span]
    covers: bool  # whether each round of the producer is in some slice
    repeats: bool  # whether one may be in several


def slices(analysis: Analysis, producer: Sequence[ForOp], consumer: Sequence[ForOp]) -> Iterator[Slice]:
    """For each of the consumer's loops, deepest first, a box round the rounds of a band that its body depends on.

    The band's steps are 1. Each of the consumer's loops stands directly in the one before, and holds every conflict.
    """
    scope = Scope(producer[0], consumer[0])
    found = analysis.conflicts(producer[0], consumer[0], _counters(producer), _counters(consumer), scope)
    meetings = [meeting.relation for meeting in found]
    for depth in range(len(consumer), 0, -1):
        part = None
        with suppress(isl.Error):
            with budget():
                needed = reduce(isl.Map.union, meetings).project_out(isl.dim_type.out, depth, len(consumer) - depth)
                spans = _box(scope, needed.reverse().coalesce(), producer, consumer[:depth])
            with budget():
                part = _measured(scope, spans, producer, consumer[:depth])
        if part:
            yield part


def _counters(loops: Sequence[ForOp]) -> list[SSAValue]:
    return [nests.counter(loop) for loop in loops]


def _inside(loops: Sequence[ForOp]) -> Operation:
    """An op that runs once in each round of the last loop."""
    return cast(Operation, loops[-1].body.block.last_op)


def _box(scope: Scope, needed: isl.Map, producer: Sequence[ForOp], hosts: Sequence[ForOp]) -> list[Span]:
    def is_usable(value: SSAValue) -> bool:
        is_outside = not (nests.is_inside(value, producer[0]) or nests.is_inside(value, hosts[0]))
        return Roles().of(value) >= Role.DIM and (is_outside or value in _counters(hosts))

    counters = [Form.leaf(counter) for counter in _counters(hosts)]
    parameters = {name: Form.leaf(atom) for atom, name in scope.parameters.items()}
    spans: list[Span] = []
    for axis, own in enumerate(map(nests.span, producer)):
        sides = ([_form(bound, counters, parameters) for bound in side] for side in _ends(needed, axis))
        firsts, lasts = ([form for form in side if all(map(is_usable, form.values))] for side in sides)
        spans.append(replace(own, lower=[*firsts, *own.lower], upper=[*(form + 1 for form in lasts), *own.upper]))
    return spans


def _measured(scope: Scope, spans: Sequence[Span], producer: Sequence[ForOp], hosts: Sequence[ForOp]) -> Slice:
    before, after = Instance(scope, _inside(producer), "x"), Instance(scope, _inside(hosts), "y")
    is_exact = after.is_exact
    inside = [f"{after.text(scope.reader.form(form))} >= 0" for span in spans for form in span.constraints]
    rounds = relation([before], (), before.names(_counters(producer)), ()).map().range()
    runs = relation([after], after.names(_counters(hosts)), after.names(_counters(producer)), inside).map()
    covers, repeats = is_exact and rounds.is_subset(runs.range()), not runs.is_injective()
    return Slice(hosts, [pruned(span, _inside(hosts)) for span in spans], covers, repeats)


def _ends(needed: isl.Map, axis: int) -> tuple[list[isl.Aff], list[isl.Aff]]:
    """Those pieces of an output's minimum, and of its maximum, that are a bound on it everywhere."""
    least, greatest = needed.dim_min(axis).coalesce(), needed.dim_max(axis).coalesce()
    if least.is_equal(greatest):
        greatest = least  # spelled alike, the two are seen to leave one round
    return (
        [piece for _, piece in least.get_pieces() if least.lt_set(isl.PwAff.from_aff(piece)).is_empty()],
        [piece for _, piece in greatest.get_pieces() if greatest.gt_set(isl.PwAff.from_aff(piece)).is_empty()],
    )


def _form(expression: isl.Aff, counters: Sequence[Form], parameters: Mapping[str, Form]) -> Form:
    """Rounded down, where it is a fraction."""
    denominator = expression.get_denominator_val()
    whole = expression.scale_val(denominator)

    def atom(kind: isl.dim_type, position: int) -> Form:
        if kind == isl.dim_type.div:
            return _form(whole.get_div(position), counters, parameters)
        return counters[position] if kind == isl.dim_type.in_ else parameters[str(whole.get_dim_name(kind, position))]

    total = Form.number(int(str(whole.get_constant_val())))
    for kind in (isl.dim_type.in_, isl.dim_type.param, isl.dim_type.div):
        for position in range(whole.dim(kind)):
            if factor := int(str(whole.get_coefficient_val(kind, position))):
                total += atom(kind, position) * factor
    return total // int(str(denominator))
