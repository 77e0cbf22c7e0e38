"""Computes what depends on the column alone once a call, rather than once a row."""

from collections import Counter
from collections.abc import Sequence

from lamina.analysis.algebra import most_points, replace
from lamina.analysis.cost import LONG_LOOP, is_by_products, long_loops
from lamina.analysis.expr import Expr, loads_in, postorder
from lamina.analysis.stages import Pipeline, is_pure_load
from lamina.analysis.typical import Typical, typical_definitions
from lamina.passes.image.outlining import Site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import I64, MATH_FUNCTIONS

_COSTLY = (*MATH_FUNCTIONS, "div", "sqrt", "floor", "ceil", "round")
_MAX_TAPS = 256


class TabulateAxesPass(PipelinePass):
    """Stores costly values that an outer loop would compute again and again: the indices and weights of resampling.

    They depend on the column but not the row, or on a reduction's counter but not the column.
    """

    name = "image-tabulate-axes"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical, definitions = Typical(pipeline), typical_definitions(pipeline)
        for site in sites(pipeline):
            long = [site.loops[i] for i in long_loops(definitions[site.definition])] if site.definition else []
            if long and not site.is_running:
                site.transform(lambda exprs, site=site, long=long: _tabulated(exprs, site, long, typical))


def _tabulated(roots: Sequence[Expr], site: Site, long: Sequence[Expr], typical: Typical) -> list[Expr]:
    column, costly, users = long[-1], set[Expr](), Counter[Expr]()

    def operands(expr: Expr) -> Sequence[Expr]:
        """Along a row, the far side of a border is partitioned away, with the remainders that a mirror takes."""
        is_border = expr.op == "select" and expr.type is I64 and column in expr.free and not expr.args[0].arrays
        return () if expr in site.loops else expr.args[:2] if is_border else expr.args

    for expr in postorder(roots, operands):
        users.update(operands(expr))
        if not costly.isdisjoint(operands(expr)) or (expr.free and _is_costly(expr)):
            costly.add(expr)

    def is_window(counters: frozenset[Expr]) -> bool:
        """Otherwise the table would be as large as an image."""
        return not any(c.arrays for c in counters) and most_points(typical(list(counters))) <= _MAX_TAPS

    def is_repeated(expr: Expr) -> bool:
        inner = expr.free - site.rounds - set(site.loops)
        if column in expr.free:
            return len(long) > 1 and expr.free.isdisjoint(long[:-1]) and is_window(inner)
        return 0 < len(inner) <= 2 - len(expr.free.intersection(long))

    def is_tap(expr: Expr) -> bool:
        """An offset from a costly index stays outside with its clamps, so that neighbours are still seen to be that."""
        top = expr
        while expr.type is I64 and expr.op in ("sum", "min", "max") and len(inner := costly & set(expr.args)) == 1:
            if users[expr := inner.pop()] > 1 or top.op == "sum":
                return True
        return False

    def is_tabulated(expr: Expr) -> bool:
        if expr not in costly or is_tap(expr) or expr.op == "index" or not is_repeated(expr):
            return False
        return site.can_share(expr) and not (expr.type is I64 and _hides_bounds(expr, site))

    found = filter(is_tabulated, postorder(roots, lambda e: () if is_tabulated(e) else operands(e)))
    return replace(
        roots,
        {
            expr: site.outline(expr, "along", column if most_points(expr.free - {column}) > LONG_LOOP else None)
            for expr in found
        },
    )


def _is_costly(expr: Expr) -> bool:
    if expr.op in ("floordiv", "mod"):
        return not expr.args[1].is_constant
    if expr.op == "div" and is_by_products(*expr.args):
        return False
    return expr.op in _COSTLY or (expr.type is I64 and expr.op.startswith("to_") and expr.args[0].type.is_float)


def _hides_bounds(integer: Expr, site: Site) -> bool:
    """Bounds inference sees through one table of indices, if its range leaves no fear of overflow."""
    has_range = site.can_outline(integer) or integer.range.magnitude < 2**40
    return not has_range or any(read.type is I64 and is_pure_load(read) for read in loads_in([integer]))
