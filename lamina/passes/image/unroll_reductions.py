"""Writes out short reductions term by term, and turns every median into comparisons."""

from collections import defaultdict
from collections.abc import Sequence

from lamina.analysis.algebra import apply, floordiv, most_points, reduction, replace, select
from lamina.analysis.cost import constant_extent
from lamina.analysis.expr import FALSE, TRUE, Expr, linear, postorder
from lamina.analysis.reductions import COMBINERS, fold, neutral, renamed, slid_arrays
from lamina.analysis.stages import Pipeline, Table, looked_up
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import PipelinePass
from lamina.passes.image.windows.medians import in_order, median_of_lines
from lamina.scalars import I64

_MAX_TERMS = 49
_MAX_FOLDING_TERMS = 121  # of a median, or of a window with a constant mask
_CHAIN = 9  # each float addition waits for the last, so a longer sum is taken in several chains
_MAX_ROW = 16
_MAX_NODES = 1500


class UnrollReductionsPass(PipelinePass):
    """Leaves only reductions that are long, or whose length is not known, and no `median`."""

    name = "image-unroll-reductions"
    is_optional = False

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in every_site(pipeline):
            is_held = site.label in pipeline.held
            site.rewrite_terms(lambda e, is_held=is_held: e if is_held and e.data != "median" else _unrolled(e))


def _unrolled(expr: Expr) -> Expr:
    if expr.op != "reduce":
        return expr
    if expr.data != "median":
        return written_out(expr) if _is_short(expr) else _with_rows_written_out(expr)
    terms = _terms(expr.args[0], expr.args[1], expr.args[2:]) if _is_short(expr) else None
    if not terms or any(condition is not TRUE for _, condition, _ in terms):
        return _median_by_rank(expr)
    values, length = [term for term, _, _ in terms], constant_extent(expr.args[-1])
    if not length or length == len(values) or len(values) % length:
        return in_order(values)[len(values) // 2]
    return median_of_lines([in_order(values[at : at + length]) for at in range(0, len(values), length)])


def _with_rows_written_out(reduce: Expr) -> Expr:
    """A large window keeps only its loop over rows, so that the loads of a row are neighbours."""
    term, _, *outer, inner = reduce.args
    if not outer or reduce.data not in COMBINERS or not slid_arrays(reduce, inner) or most_points([inner]) > _MAX_ROW:
        return reduce
    row = reduction(reduce.data, term, [inner])
    return reduction(reduce.data, written_out(row), outer) if row.op == "reduce" and _is_short(row) else reduce


def written_out(expr: Expr) -> Expr:
    """A reduction term by term, if their number is a constant."""
    if (terms := _terms(expr.args[0], expr.args[1], expr.args[2:])) is None:
        return expr
    if expr.data == "sum" and terms:
        return _total([term for term, _, _ in terms])
    steps = fold(expr)
    accumulators = steps.initial
    for term in terms:
        accumulators = steps.step(accumulators, *term)
    return steps.result(accumulators)


def _is_short(expr: Expr) -> bool:
    loops = frozenset(expr.args[2:])
    repeated = [e for e in postorder(expr.args[:2], lambda e: e.args if e.free else ()) if not e.free.isdisjoint(loops)]
    points, growth = most_points(loops), most_points(loops) * len(repeated)
    if len(loops) > 1 and any(_folds(e, loops) for e in repeated):
        return points <= _MAX_FOLDING_TERMS and growth <= 3 * _MAX_NODES
    return points <= (_MAX_FOLDING_TERMS if expr.data == "median" else _MAX_TERMS) and growth <= _MAX_NODES


def _folds(expr: Expr, loops: frozenset[Expr]) -> bool:
    """Whether it is a mask or weight that will be a constant in each term, and may remove it."""
    deciding = expr.args[:1] if expr.op == "select" else expr.args if expr.op == "mul" else ()
    return any(e.free == loops and all(isinstance(array, Table) for array in e.arrays) for e in deciding)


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


def _total(terms: Sequence[Expr]) -> Expr:
    """Integers of equal weight, as in a symmetric filter, are added before they are converted and multiplied."""
    if terms[0].type is I64:
        return linear((term, 1) for term in terms)
    alike: dict[Expr, list[tuple[Expr, Expr]]] = defaultdict(list)
    others: list[Expr] = []
    for term in terms:
        match sorted(term.args, key=_is_small_integer) if term.op == "mul" else [term.like(1), term]:
            case [weight, value] if _is_small_integer(value):
                alike[looked_up(weight)].append((weight, value.args[0]))
            case _:
                others.append(term)
    for group in alike.values():
        weights, integers = zip(*group, strict=True)
        others.append(apply("mul", weights[0], apply(f"to_{terms[0].type.name}", _total(integers))))
    chains = [sum(others[at + 1 : at + _CHAIN], others[at]) for at in range(0, len(others), _CHAIN)]
    return sum(chains[1:], chains[0])


def _is_small_integer(value: Expr) -> bool:
    return value.op in ("to_f32", "to_f64") and value.args[0].type is I64 and value.range.magnitude < 2**17


def _median_by_rank(median: Expr) -> Expr:
    """The least term that more than half of the terms do not exceed."""
    term, condition, *loops = median.args
    (other, counts), others = renamed([term, condition], loops)
    rank = reduction("sum", apply("to_i64", apply("and", counts, apply("le", other, term))), others)
    total = reduction("sum", apply("to_i64", counts), others)
    high_enough = apply("and", condition, apply("lt", floordiv(total, 2), rank))
    return reduction("min", select(high_enough, term, neutral("min", term)), loops)
