"""Replaces costly functions of one small integer by tables that are filled once a call."""

from collections.abc import Sequence

from lamina.analysis.algebra import rebuilt, replace
from lamina.analysis.cost import arithmetic
from lamina.analysis.expr import Expr, const, load, postorder
from lamina.analysis.keys import deciding_keys, entries
from lamina.analysis.ranges import narrowest
from lamina.analysis.stages import Pipeline, Stage, new_axes, new_stage, reclamped
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.writer import PipelinePass
from lamina.scalars import I64

_BYTE_LOOKUP = 14  # in vector instructions: a table of at most 256 bytes is looked up by shuffles
_GATHER = 40


class TabulatePass(PipelinePass):
    """f(key) -> table[key], where `key` is a loaded integer with a small range and nothing else in `f` varies."""

    name = "image-tabulate"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            if site.loops:
                site.transform(lambda exprs, site=site: _tabulated(exprs, site))


def _tabulated(roots: Sequence[Expr], site: Site) -> list[Expr]:
    keys = deciding_keys(roots, site.rounds, site.step)
    tables: dict[Expr, tuple[Stage, Expr]] = {}

    def operands(expr: Expr) -> Sequence[Expr]:
        if candidates := keys.get(expr, frozenset[Expr]()) - {expr}:
            key = min(candidates, key=lambda k: (max(entries(k), 256), k.height, k.key))
            if table := _table(expr, key, site):
                tables[expr] = table, key
                return [key]
        return expr.args

    new: dict[Expr, Expr] = {}
    for expr in postorder(roots, operands):
        if expr in tables:
            table, key = tables[expr]
            new[expr] = load(table, [new[key] - key.range.lo])
        else:
            new[expr] = rebuilt(expr, [new[arg] for arg in expr.args])
    return [new[root] for root in roots]


def _table(expr: Expr, key: Expr, site: Site) -> Stage | None:
    extents = [const(entries(key))]
    (axis,) = new_axes(["key"], extents)
    value = reclamped(replace([expr], {key: axis + key.range.lo})[0])
    in_bytes = expr.type is I64 and narrowest(expr.range).dtype.itemsize == 1 and entries(key) <= 256
    if arithmetic([value], frozenset([axis])) < (_BYTE_LOOKUP if in_bytes else _GATHER):
        return None
    table = new_stage(f"{site.label}.table", [axis], value, extents)
    site.insert(table)
    return table
