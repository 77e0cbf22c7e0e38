"""Proofs of inequalities between integers, from the bounds of loops and the structure of indices."""

from lamina.analysis.expr import Expr, divisor_of, may_overflow, remembering, span, terms_of

_STEPS = 48  # each proof gives up after this many, so that the cases of nested `min` and `max` cannot multiply

_Terms = dict[Expr, int]


@remembering
def at_most(a: Expr, b: Expr, slack: int = 0) -> bool:
    """Whether `a <= b + slack` is certain."""
    if a.range.hi <= b.range.lo + slack:
        return True
    if a.range.lo > b.range.hi + slack:
        return False
    return _Search().not_positive(*_plus(*_plus({}, -slack, a, 1), b, -1))


def _plus(terms: _Terms, constant: int, expr: Expr, scale: int) -> tuple[_Terms, int]:
    """A linear combination, over the unbounded integers, with a multiple of `expr` added."""
    inner, offset = ({expr: 1}, 0) if may_overflow(expr) else terms_of(expr)
    total = dict(terms)
    for term, c in inner.items():
        total[term] = total.get(term, 0) + scale * c
    return {term: c for term, c in total.items() if c}, constant + scale * offset


def _needs_every_case(term: Expr, coefficient: int) -> bool:
    return term.op in ("select", "max" if coefficient > 0 else "min")


class _Search:
    """Eliminates one term at a time, outermost first, in favour of the simpler terms that bound it."""

    def __init__(self) -> None:
        self.steps = 0

    def not_positive(self, terms: _Terms, constant: int) -> bool:
        lo, hi = span(terms, constant)
        self.steps += 1
        if hi <= 0 or lo > 0 or self.steps > _STEPS:
            return hi <= 0
        known = [term for term in terms if term.args and not term.arrays]  # an update may change what was loaded
        if not known:
            return False
        term = max(known, key=lambda t: (_needs_every_case(t, terms[t]), t.height))
        c, rest = terms[term], {other: c for other, c in terms.items() if other is not term}

        def holds_with(bound: Expr) -> bool:
            return self.not_positive(*_plus(rest, constant, bound, c))

        if term.op == "index":
            return holds_with(term.args[c > 0])
        if term.op in ("select", "min", "max"):
            return (all if _needs_every_case(term, c) else any)(holds_with(case) for case in term.args[-2:])
        if d := divisor_of(term):
            # d * (a // d) lies in a - d + 1 .. a, and an integer is not positive if d times it is below d.
            scaled = {other: d * coefficient for other, coefficient in rest.items()}
            return self.not_positive(*_plus(scaled, d * constant + (min(c, 0) + 1) * (1 - d), term.args[0], c))
        return self.not_positive(rest, constant + c * term.range[c > 0])
