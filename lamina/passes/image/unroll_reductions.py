"""Writes out short reductions term by term, and turns every median into comparisons."""

from collections.abc import Iterator, Sequence

from lamina.analysis.algebra import apply, floordiv, maximum, minimum, most_points, reduction, replace, select
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import FALSE, TRUE, Expr, postorder
from lamina.analysis.reductions import fold, neutral, renamed
from lamina.analysis.stages import Pipeline
from lamina.passes.image.outlining import every_site
from lamina.passes.image.writer import PipelinePass

_MAX_TERMS = 49
_MAX_SORTED_TERMS = 121
_MAX_NODES = 1500


class UnrollReductionsPass(PipelinePass):
    """Leaves only reductions that are long, or whose length is not known, and no `median`."""

    name = "image-unroll-reductions"
    is_optional = False

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in every_site(pipeline):
            is_held = site.label in pipeline.held
            site.rewrite(lambda expr, is_held=is_held: expr if is_held and expr.data != "median" else _unrolled(expr))


def _unrolled(expr: Expr) -> Expr:
    if expr.op != "reduce":
        return expr
    if expr.data != "median":
        return written_out(expr) if _is_short(expr) else expr
    terms = _terms(expr.args[0], expr.args[1], expr.args[2:]) if _is_short(expr) else None
    if terms and all(condition is TRUE for _, condition, _ in terms):
        return _median_network([term for term, _, _ in terms])
    return _median_by_rank(expr)


def written_out(expr: Expr) -> Expr:
    """A reduction term by term, if their number is a constant."""
    if (terms := _terms(expr.args[0], expr.args[1], expr.args[2:])) is None:
        return expr
    steps = fold(expr)
    accumulators = steps.initial
    if expr.data == "sum" and terms:  # it may be reordered, so it need not start from zero
        accumulators, terms = [terms[0][0]], terms[1:]
    for term in terms:
        accumulators = steps.step(accumulators, *term)
    return steps.result(accumulators)


def _is_short(reduce: Expr) -> bool:
    loops = frozenset(reduce.args[2:])
    repeated = sum(not e.free.isdisjoint(loops) for e in postorder(reduce.args[:2], lambda e: e.args if e.free else ()))
    points = most_points(loops)
    return points <= (_MAX_SORTED_TERMS if reduce.data == "median" else _MAX_TERMS) and points * repeated <= _MAX_NODES


def _terms(term: Expr, condition: Expr, loops: Sequence[Expr]) -> list[tuple[Expr, Expr, Expr]] | None:
    """Each term with its condition and its last index, or None if the number of terms is not a constant."""
    if (extent := constant_extent(loops[0])) is None:
        return None
    found: list[tuple[Expr, Expr, Expr]] = []
    for at in (loops[0].args[0] + step for step in range(extent)):
        here, passes, *inner = replace([term, condition, *loops[1:]], {loops[0]: at})
        if (more := _terms(here, passes, inner) if inner else [(here, passes, at)]) is None:
            return None
        found += [parts for parts in more if parts[1] is not FALSE]
    return found


def _median_network(values: list[Expr]) -> Expr:
    """Sorts by a fixed network. The comparisons that the middle value does not need are never used."""
    for low, high in _merge_exchanges(len(values)):
        values[low], values[high] = minimum(values[low], values[high]), maximum(values[low], values[high])
    return values[len(values) // 2]


def _merge_exchanges(count: int) -> Iterator[tuple[int, int]]:
    """The pairs of Batcher's odd-even merge sort."""
    for run in (1 << level for level in range((count - 1).bit_length())):
        for gap in (run >> level for level in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


def _median_by_rank(median: Expr) -> Expr:
    """The least term that more than half of the terms do not exceed."""
    term, condition, *loops = median.args
    (other, counts), others = renamed([term, condition], loops)
    rank = reduction("sum", apply("to_i64", apply("and", counts, apply("le", other, term))), others)
    total = reduction("sum", apply("to_i64", counts), others)
    high_enough = apply("and", condition, apply("lt", floordiv(total, 2), rank))
    return reduction("min", select(high_enough, term, neutral("min", term)), loops)
