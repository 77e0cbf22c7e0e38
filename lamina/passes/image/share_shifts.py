"""Computes once the costly values that a point has in common with its neighbours."""

from collections import defaultdict
from collections.abc import Sequence

from lamina.analysis.algebra import replace
from lamina.analysis.cost import GATHER, STORING, arithmetic
from lamina.analysis.expr import Expr, postorder, terms_of
from lamina.analysis.stages import Pipeline, new_axes
from lamina.analysis.symmetry import oriented
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import MATH_FUNCTIONS

_MAX_READS = 8
_MAX_SHIFT = 8

_Shift = tuple[int, ...]  # along each of a definition's loops


class ShareShiftsPass(PipelinePass):
    """f(y, x) + f(y + i, x + j) -> shared[y, x] + shared[y + i, x + j], where `f` has a math function or a lookup.

    The weight that a pixel gives its neighbour in an edge-preserving filter is the one that the neighbour gives it.
    """

    name = "image-share-shifts"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            if site.loops and not site.number and sum(map(_is_costly, postorder(site.exprs))) > 1:
                site.transform(lambda exprs, site=site: _shared(exprs, site))


def _is_costly(expr: Expr) -> bool:
    return expr.op in MATH_FUNCTIONS or (expr.op == "load" and any(index.arrays for index in expr.args))


def _shared(roots: Sequence[Expr], site: Site) -> list[Expr]:
    anywhere = new_axes([loop.data.label for loop in site.loops], None)
    alike: dict[Expr, dict[Expr, _Shift]] = defaultdict(dict)
    for expr, shift in _costly_parts(roots, site).items():
        moved = {loop: axis - by for loop, axis, by in zip(site.loops, anywhere, shift, strict=True)}
        alike[oriented(replace([expr], moved)[0])][expr] = shift

    def pays(copies: dict[Expr, _Shift]) -> bool:
        return (len(set(copies.values())) - 1) * arithmetic(list(copies)[:1]) > GATHER + STORING - len(copies)

    families = {expr: copies for copies in alike.values() if pays(copies) for expr in copies}
    firsts: dict[int, tuple[Expr, _Shift]] = {}
    loads: dict[Expr, Expr] = {}
    for expr in postorder(roots, lambda e: () if e in families else e.args):
        if copies := families.get(expr):
            if id(copies) not in firsts:
                firsts[id(copies)] = site.outline(expr, "shared"), copies[expr]
            read, origin = firsts[id(copies)]
            apart = zip(site.loops, origin, copies[expr], strict=True)
            (loads[expr],) = replace([read], {loop: loop + to - start for loop, start, to in apart})
    return replace(roots, loads)


def _costly_parts(roots: Sequence[Expr], site: Site) -> dict[Expr, _Shift]:
    """Those that depend on the point only through a few reads near it, each with the shift of its first read."""
    shifts: dict[Expr, frozenset[_Shift]] = {}
    costly: set[Expr] = set()
    for expr in postorder(roots):
        if not expr.free:
            shifts[expr] = frozenset()
        elif expr.op == "load" and (shift := _shift(expr, site.loops)):
            shifts[expr] = frozenset([shift])
        elif expr.op not in ("index", "reduce") and all(arg in shifts for arg in expr.args):
            own = frozenset[_Shift]().union(*(shifts[arg] for arg in expr.args))
            if len(own) <= _MAX_READS:
                shifts[expr] = own
                if _is_costly(expr) or not costly.isdisjoint(expr.args):
                    costly.add(expr)
    return {expr: min(shifts[expr]) for expr in shifts if expr in costly and site.can_share(expr)}


def _shift(read: Expr, loops: Sequence[Expr]) -> _Shift | None:
    offsets: dict[Expr, int] = {}
    for index in (index for index in read.args if index.free):
        terms, offset = terms_of(index)
        if list(terms.values()) != [1] or (loop := next(iter(terms))) not in loops or abs(offset) > _MAX_SHIFT:
            return None
        offsets.setdefault(loop, offset)
    return tuple(offsets.get(loop, 0) for loop in loops)
