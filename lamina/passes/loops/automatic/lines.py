"""Decides what dependences and strides allow an innermost loop: vectors, and sums that stay in registers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from lamina.analysis.affine.forms import Form
from lamina.dialects.upstream.defining import bits_of
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.dependences import Kind, binding, in_order
from lamina.passes.loops.automatic.statements import Array, Element, Statement, between, negated, unknown
from lamina.passes.vector.accesses import MAX_STRIDE, TRANSPOSED_BITS

Counters = Mapping[Statement, SSAValue]
"""One for each of some statements, in the order of a body."""

_COSTLY = ("arith.divf", *(f"math.{name}" for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "pow", "erf")))


@dataclass(frozen=True)
class Line:
    """Statements in one loop over their `columns`.

    `sums` accumulate into an element that nothing else looks at, and the `fed` read what the loop has stored.
    """

    columns: Counters
    sums: Collection[Statement]
    fed: Collection[Statement]
    is_independent: bool
    lanes: int
    fleeting: frozenset[Array]


def plan_line(context: Context, columns: Counters, rows: Counters | None = None) -> Line:
    """With `rows`, for a body that holds the statements once for each of several rows."""
    statements, dependences = list(columns), context.dependences
    edges, place = dependences.among(statements), in_order(statements)
    watched = {edge.sink if edge.kind is Kind.ANTI else edge.source for edge in binding(edges)}
    watched |= {edge.sink for edge in binding(edges) if edge.kind is Kind.TARGET}
    sums = [s for s in statements if dependences.combiner(s) and not s.target.follows(columns[s]) and s not in watched]
    edges = [edge for edge in edges if not (edge.commutes and (edge.source in sums or edge.sink in sums))]

    def in_body(statement: Statement) -> list[Form]:
        return [Form.leaf(rows[statement]), place[statement]] if rows else [place[statement]]

    is_independent = dependences.are_kept(edges, in_body) and dependences.are_kept(
        edges, lambda statement: [Form.leaf(columns[statement]), *in_body(statement)]
    )
    # Stores with gaps wait for those that fill the gaps, and so lose their place in the body.
    is_independent &= not edges or all(s.target.stride(columns[s]) in (1, -1, 0, None) for s in statements)
    is_costly = any(op.name.startswith(_COSTLY) for statement in statements for op in statement.operations)
    is_dense = all(is_near(element, column) for s, column in columns.items() for element in s.reads)
    is_dense &= all(_is_stored_whole(s.target, column) for s, column in columns.items())
    fills_vectors = is_independent and (is_dense or is_costly) and len(set(map(dependences.combiner, sums))) <= 1
    lanes = context.lanes(statements) if fills_vectors else 1
    fed = {edge.sink for edge in edges if edge.kind is Kind.FLOW}
    return Line(columns, sums, fed, is_independent, lanes, _fleeting(context.private, columns, rows))


def is_near(element: Element, counter: SSAValue) -> bool:
    """Whether the elements of neighbouring rounds can be shuffled out of a few vectors."""
    stride = element.stride(counter)
    return stride is not None and abs(stride) <= MAX_STRIDE


def _is_stored_whole(target: Element, counter: SSAValue) -> bool:
    """Whether vectors can store it without a scatter, which is slower than scalar code."""
    return is_near(target, counter) and abs(target.stride(counter) or 0) * bits_of(target.type) < TRANSPOSED_BITS


def _fleeting(private: frozenset[Array], columns: Counters, rows: Counters | None) -> frozenset[Array]:
    def is_fleeting(array: Array) -> bool:
        users = [statement for statement in columns if array in statement.arrays]
        elements = {element for user in users for element in user.elements if element.array is array}
        own = {Form.leaf(counters[user]) for counters in (columns, rows) if counters for user in users}
        return len(elements) == 1 and own.issubset(elements.pop().subscripts)

    return frozenset(filter(is_fleeting, private))


def in_one_line(columns: Counters) -> Counters:
    """The statements in any one round of all their other loops."""
    rounds: dict[int, Form] = {}
    parts: dict[Statement, SSAValue] = {}
    for statement, column in columns.items():
        for depth, counter in enumerate([counter for counter in statement.free if counter is not column]):
            statement = statement.at(counter, rounds.setdefault(depth, Form.leaf(unknown())))
        parts[statement] = column
    return parts


def have_one_domain(*counters: Counters) -> bool:
    """Whether the statements run at the same values of these counters, of which the first are bounded linearly."""
    names = [unknown() for _ in counters]
    domains = {
        frozenset(
            form.substitute({of[s]: Form.leaf(name) for of, name in zip(counters, names, strict=True)})
            for form in s.conditions
        )
        for s in counters[0]
    }
    return len(domains) == 1 and all(form.is_linear_in(names[0]) for form in domains.pop())


def split_lines(context: Context, columns: Counters) -> list[Line]:
    """One line; or three, around the round that stores what all rounds read, if the others then fill vectors."""
    whole = plan_line(context, columns)
    for statement, column in () if whole.is_independent else columns.items():
        target = statement.target
        for read in statement.reads:
            if read.array is not target.array or read.follows(column) or target.stride(column) != 1:
                continue
            pivot = (read.subscripts[-1] - target.subscripts[-1] + Form.leaf(column)).substitute(statement.bound)
            from_pivot, to_pivot = between(Form.leaf(column), pivot, 1)
            cuts = [negated(from_pivot)], [from_pivot, to_pivot], [negated(to_pivot)]
            lines = [plan_line(context, _cut(columns, column, cut)) for cut in cuts]
            if column not in pivot.values and lines[0].lanes > 1 and lines[2].lanes > 1:
                return lines
    return [whole]


def _cut(columns: Counters, column: SSAValue, constraints: Sequence[Form]) -> Counters:
    """The statements where constraints on one's column hold of each one's own."""
    return {s.where(*(c.substitute({column: Form.leaf(own)}) for c in constraints)): own for s, own in columns.items()}
