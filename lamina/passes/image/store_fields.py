"""Interpolates between gathered records a whole record at a time, before taking it apart."""

import math
from collections.abc import Sequence
from functools import cache

from lamina.analysis.algebra import apply, floordiv, rebuilt, replace
from lamina.analysis.cost import gathers_records
from lamina.analysis.expr import ZERO, Expr, const, index, load, loads_in, postorder
from lamina.analysis.stages import Pipeline
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass

_LEAST_RECORDS = 3  # that one value is made from
_FIELDS = (2, 4, 8)


class StoreFieldsPass(PipelinePass):
    """g(e(key), e(key + 1)) -> g(fields[0], fields[1]), where fields[f] = e(key + f) and `e` gathers at its argument.

    The new stage runs a point at a time, with its fields in the lanes. So only its result is transposed.
    """

    name = "image-store-fields"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            if len(site.loops) > 1 and not site.number:
                site.transform(lambda exprs, site=site: _with_stored_fields(exprs, site))


def _with_stored_fields(roots: Sequence[Expr], site: Site) -> list[Expr]:
    gathers = [read for read in loads_in(roots) if any(i.arrays for i in read.args)]
    if not (shapes := {_record_shape(read, gathers) for read in gathers} - {()}):
        return list(roots)
    shape = max(shapes, key=lambda shape: (math.prod(shape), shape))
    field = index("field", ZERO, const(math.prod(shape) - 1))
    offsets = [apply("mod", floordiv(field, math.prod(shape[axis + 1 :])), n) for axis, n in enumerate(shape)]

    moved: dict[Expr, Expr] = {}  # each expression, as it would be in any field if it were in the first
    for expr in postorder(roots):
        if expr in gathers and _record_shape(expr, gathers) == shape:
            ends = zip(expr.args[-len(shape) :], offsets, strict=True)
            moved[expr] = load(expr.data, [*expr.args[: -len(shape)], *(i + offset for i, offset in ends)])
        else:
            moved[expr] = rebuilt(expr, [moved[arg] for arg in expr.args])

    def in_each_field(value: Expr) -> list[Expr]:
        return [replace([value], {field: const(number)})[0] for number in range(math.prod(shape))]

    @cache
    def combines_records(expr: Expr) -> bool:
        return sum(field in read.free for read in loads_in([moved[expr]])) >= _LEAST_RECORDS

    @cache
    def is_first_field(expr: Expr) -> bool:
        is_own = combines_records(expr) and expr.free - site.rounds <= set(site.loops) and site.can_share(moved[expr])
        return is_own and gathers_records(moved[expr], field) and set(in_each_field(moved[expr])) <= moved.keys()

    outermost = postorder(roots, lambda e: e.args if combines_records(e) and not is_first_field(e) else ())
    stored: dict[Expr, Expr] = {}
    for value in (moved[expr] for expr in outermost if is_first_field(expr)):
        stored.update(zip(in_each_field(value), in_each_field(site.outline(value, "fields")), strict=True))
    return replace(roots, stored) if stored else list(roots)


def _record_shape(first: Expr, gathers: Sequence[Expr]) -> tuple[int, ...]:
    """How many neighbours, from this load on, are loaded along each of its last axes: one keyed, then constant ones."""
    keyed = max(axis for axis, i in enumerate(first.args) if i.arrays)

    def neighbours(axis: int) -> int:
        steps = ([*first.args[:axis], first.args[axis] + n, *first.args[axis + 1 :]] for n in range(max(_FIELDS) + 1))
        return next((n for n, at in enumerate(steps) if load(first.data, at) not in gathers), 0)

    shape = tuple(map(neighbours, range(keyed, len(first.args))))
    return shape if all(i is ZERO for i in first.args[keyed + 1 :]) and math.prod(shape) in _FIELDS else ()
