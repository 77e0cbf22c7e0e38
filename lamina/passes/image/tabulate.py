"""Replaces costly functions of one small integer by tables that are filled once a call."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lamina.analysis.algebra import apply, clamp, rebuilt, replace
from lamina.analysis.cost import LONG_LOOP, SHORT_LOOP, arithmetic, rounds
from lamina.analysis.expr import Expr, const, load, postorder
from lamina.analysis.keys import deciding_keys, entries
from lamina.analysis.ranges import narrowest
from lamina.analysis.stages import Pipeline, Stage, new_axes, new_stage, reclamped
from lamina.analysis.symmetry import is_even
from lamina.analysis.typical import typical_definitions
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import I64

_BYTE_LOOKUP = 14  # in vector instructions: a table of at most 256 bytes is looked up by shuffles
_ROW_LOOKUP = 14  # a key fetches a whole vector, unless the short axis ends up outside the rows
_GATHER = 30


class TabulatePass(PipelinePass):
    """f(key) -> table[key], where `key` is a loaded integer with a small range and nothing else in `f` varies.

    Where the key's sign makes no difference, the table holds half.
    f(key, k) -> table[key, k], where `k` is a short axis of about a vector's length, on which the key does not depend.
    """

    name = "image-tabulate"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical = typical_definitions(pipeline)
        for site in sites(pipeline):
            if site.definition and site.loops:
                counts = zip(site.loops, map(rounds, typical[site.definition].loops), strict=True)
                short = [loop for loop, count in counts if SHORT_LOOP < count <= LONG_LOOP and not site.number]
                site.transform(_Tables(site, short[:1]).tabulated)


@dataclass
class _Tables:
    site: Site
    short: Sequence[Expr]  # the loop along a table's rows, if there is one
    axes: dict[object, tuple[Expr, ...]] = field(default_factory=dict[object, tuple[Expr, ...]])
    made: dict[Expr, Stage] = field(default_factory=dict[Expr, Stage])  # by their values, over those axes

    def tabulated(self, roots: Sequence[Expr]) -> list[Expr]:
        keys = deciding_keys(roots, self.site.rounds.union(self.short), self.site.step)
        tables: dict[Expr, tuple[Stage, Expr]] = {}

        def operands(expr: Expr) -> Sequence[Expr]:
            if candidates := [key for key in keys.get(expr, ()) if key is not expr and key.free.isdisjoint(self.short)]:
                key = min(candidates, key=lambda k: (max(entries(k), 256), k.height, k.key))
                if table := self.table(expr, key):
                    tables[expr] = table, key
                    return [key]
            return expr.args

        new: dict[Expr, Expr] = {}
        for expr in postorder(roots, operands):
            if expr in tables:
                table, key = tables[expr]
                entry = apply("abs", new[key]) if _is_by_size(expr, key) else new[key] - key.range.lo
                new[expr] = load(table, [entry, *(k for k in self.short if k in expr.free)])
            else:
                new[expr] = rebuilt(expr, [new[arg] for arg in expr.args])
        return [new[root] for root in roots]

    def table(self, expr: Expr, key: Expr) -> Stage | None:
        """One with rows has no extents: like any such stage, it is computed over what is read of it."""
        along = [k for k in self.short if k in expr.free]
        values = apply("abs", key) if _is_by_size(expr, key) else key
        in_bytes = expr.type is I64 and narrowest(expr.range).dtype.itemsize == 1 and entries(values) <= 256
        varying = expr.free - self.site.rounds
        saved = arithmetic([expr], varying) - arithmetic([key], varying)
        if saved < (_ROW_LOOKUP if along else _BYTE_LOOKUP if in_bytes else _GATHER):
            return None
        extents = None if along else (const(entries(values)),)
        axes = self.axes.setdefault((extents, *along), new_axes(["key", *(k.data.label for k in along)], extents))
        at = clamp(axes[0], 0, entries(values) - 1) + values.range.lo
        value = reclamped(replace([expr], dict(zip([key, *along], [at, *axes[1:]], strict=True)))[0])
        if value not in self.made:
            self.made[value] = new_stage(f"{self.site.label}.table", axes, value, extents)
            self.site.insert(self.made[value])
        return self.made[value]


def _is_by_size(expr: Expr, key: Expr) -> bool:
    """Whether half a table will do."""
    return key.range.lo < 0 < key.range.hi and is_even(expr, key)
