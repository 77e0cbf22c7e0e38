"""Several rows of a definition in one loop body, where they compute what they share once."""

from collections.abc import Sequence

from lamina.analysis.algebra import all_of, apply, floordiv, replace
from lamina.analysis.cost import arithmetic
from lamina.analysis.expr import Expr, const, index, may_overflow, postorder, terms_of
from lamina.analysis.stages import Definition
from lamina.scalars import I64

JAMMED_ROWS = 8


def jammed(exprs: Sequence[Expr], row: Expr, rows: int = JAMMED_ROWS) -> tuple[Expr, list[Expr]]:
    """A counter for the first of several rows, and the expressions for each of those rows in turn.

    They hold where `is_in_phase` does, which makes `y // 2` and `y % 2` simple in them.
    """
    top, phase = index(row.data.label, row.args[0], row.args[1] - (rows - 1)), terms_of(row.args[0])[1]

    def in_phase(expr: Expr, below: int) -> Expr:
        (shift, d), start = ((expr.args[0] - row).data + below, expr.args[1].data), top - phase
        return const((phase + shift) % d) if expr.op == "mod" else floordiv(start, d) + (phase + shift) // d

    divisions = _row_divisions(exprs, row, rows)
    copies = ({row: top + below} | {e: in_phase(e, below) for e in divisions} for below in range(rows))
    return top, [expr for copy in copies for expr in replace(exprs, copy)]


def is_in_phase(exprs: Sequence[Expr], row: Expr, rows: int) -> Expr:
    """Whether the rows start where a block does, as they do in all but a few written schedules."""
    start = row.args[0] - terms_of(row.args[0])[1]
    return all_of(apply("eq", apply("mod", start, e.args[1]), 0) for e in _row_divisions(exprs, row, rows))


def _row_divisions(exprs: Sequence[Expr], row: Expr, rows: int) -> list[Expr]:
    divisions = (e for e in postorder(exprs) if e.op in ("floordiv", "mod") and e.type is I64 and row in e.free)
    by_constants = (e for e in divisions if e.args[1].is_constant and (e.args[0] - row).is_constant)
    return [e for e in by_constants if e.args[1].data > 0 and not rows % e.args[1].data and not may_overflow(e.args[0])]


def jammed_arithmetic(definition: Definition, row: int, column: int) -> float:
    """The cost of one point in each of several rows, which compute what they share once."""
    return arithmetic(jammed([definition.value], definition.loops[row])[1], frozenset([definition.loops[column]]))
