"""The rounds of a producer's loops that one round of a consumer needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import islpy as isl
from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import accesses
from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.polyhedra import pruned
from lamina.analysis.affine.relations import Scope, budget
from lamina.dialects.upstream.affine import ForOp


class Slice(NamedTuple):
    """The rounds of each of the producer's loops, within their own, in terms of the consumer's counters."""

    spans: list[Span]
    covers: bool  # whether the slices together surely write all that the producer does


def slice_of(producer: Sequence[ForOp], consumer: Sequence[ForOp], memref: SSAValue) -> Slice | None:
    """A box round the rounds of a band that write what the body of the consumer's last loop reads, if isl finds one.

    Every access to the memref has subscripts, and the band's steps are 1.
    """
    scope, place = Scope(producer[0], consumer[0]), nests.body_ops(consumer[-1])[0]

    def touched(loops: Sequence[ForOp], writes: bool) -> tuple[isl.Map, bool]:
        found = (access for access in accesses(loops[0]) if access.memref is memref and access.writes == writes)
        maps, exact = zip(*(scope.access_map(a, list(map(nests.counter, loops))) for a in found), strict=True)
        return reduce(isl.Map.union, maps), all(exact)

    def is_usable(value: SSAValue) -> bool:
        is_outside = not (nests.is_inside(value, producer[0]) or nests.is_inside(value, consumer[0]))
        return isinstance(value.type, IndexType) and (is_outside or value in map(nests.counter, consumer))

    try:
        with budget():
            (written, _), (read, is_exact) = touched(producer, True), touched(consumer, False)
            needed = read.apply_range(written.reverse()).coalesce()
            covers = is_exact and written.domain().is_subset(needed.range())
            counters = [Form.leaf(nests.counter(loop)) for loop in consumer]
            parameters = {name: Form.leaf(atom) for atom, name in scope.parameters.items()}
            ends = [_ends(needed, axis) for axis in range(len(producer))]
            found = [[[_form(bound, counters, parameters) for bound in side] for side in sides] for sides in ends]
    except isl.Error:
        return None

    spans: list[Span] = []
    for own, sides in zip(map(nests.span, producer), found, strict=True):
        firsts, lasts = ([form for form in side if all(map(is_usable, form.values))] for side in sides)
        both = replace(own, lower=[*firsts, *own.lower], upper=[*(form + 1 for form in lasts), *own.upper])
        spans.append(pruned(both, place))
    return Slice(spans, covers)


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
        return counters[position] if kind == isl.dim_type.in_ else parameters[whole.get_dim_name(kind, position)]

    total = Form.number(int(str(whole.get_constant_val())))
    for kind in (isl.dim_type.in_, isl.dim_type.param, isl.dim_type.div):
        for position in range(whole.dim(kind)):
            if factor := int(str(whole.get_coefficient_val(kind, position))):
                total += atom(kind, position) * factor
    return total // int(str(denominator))
