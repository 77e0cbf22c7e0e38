"""Innermost loops: in vectors where dependences and strides allow, with sums and recurrences kept in registers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from lamina.analysis.affine.forms import Form
from lamina.dialects import facts
from lamina.passes.loops.automatic.bodies import Body
from lamina.passes.loops.automatic.code import Span
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.dependences import Kind, binding, in_order
from lamina.passes.loops.automatic.statements import Array, Element, Statement, between, negated, unknown
from lamina.passes.vector.accesses import MAX_STRIDE

Counters = Mapping[Statement, SSAValue]
"""One for each of some statements, in the order of a body."""

_SUMS_IN_FLIGHT = 4  # vectors: an addition takes that many cycles
_NEUTRAL = {"addf": -0.0, "addi": 0, "xori": 0, "muli": 1}  # any other combiner may meet a value twice
_COSTLY = (
    "arith.divf",
    "math.sqrt",
    "math.exp",
    "math.log",
    "math.sin",
    "math.cos",
    "math.tan",
    "math.pow",
    "math.erf",
)


@dataclass(frozen=True)
class Line:
    """Statements in one loop over their `columns`. `sums` accumulate into an element that nothing else looks at."""

    columns: Counters
    sums: Collection[Statement]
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
    is_dense = all(is_near(element, column) for s, column in columns.items() for element in s.elements)
    fills_vectors = is_independent and (is_dense or is_costly) and len(set(map(dependences.combiner, sums))) <= 1
    lanes = context.lanes(statements) if fills_vectors else 1
    return Line(columns, sums, is_independent, lanes, _fleeting(context.private, columns, rows))


def is_near(element: Element, counter: SSAValue) -> bool:
    """Whether the elements of neighbouring rounds can be shuffled out of a few vectors."""
    stride = element.stride(counter)
    return stride is not None and abs(stride) <= MAX_STRIDE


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
            lines = [
                plan_line(
                    context,
                    {
                        s.where(*(c.substitute({column: Form.leaf(own)}) for c in cut)): own
                        for s, own in columns.items()
                    },
                )
                for cut in ([negated(from_pivot)], [from_pivot, to_pivot], [negated(to_pivot)])
            ]
            if column not in pivot.values and lines[0].lanes > 1 and lines[2].lanes > 1:
                return lines
    return [whole]


def write_line(context: Context, line: Line) -> None:
    column = unknown()
    runs = {statement.at(own, Form.leaf(column)): statement in line.sums for statement, own in line.columns.items()}
    span = span_of_runs(context, runs, column)
    with context.code.when([*span.conditions, span.size - 1]):
        write_runs(context, line, runs, span)


def span_of_runs(context: Context, runs: Collection[Statement], column: SSAValue) -> Span:
    """The columns at which all of them run."""
    constraints = [form for run in runs for form in run.conditions]
    if not context.code.is_possible(constraints):
        return Span(Form.number(0), Form.number(0), column, [])
    return context.code.span(context.code.doubts(constraints), column)


def write_runs(context: Context, line: Line, runs: Mapping[Statement, bool], span: Span) -> None:
    """Loops over a span that is not empty. Each run says whether it is a sum."""
    code, storage = context.code, context.storage
    combiners = {run.target.substitute(run.bound): context.dependences.combiner(run) or "" for run in runs if runs[run]}
    totals = list(combiners)
    neutrals = [
        code.constant(_NEUTRAL[kind], total.type) if kind in _NEUTRAL else storage.load(total)
        for total, kind in combiners.items()
    ]

    def combined(firsts: Sequence[SSAValue], seconds: Sequence[SSAValue]) -> list[SSAValue]:
        parts = zip(combiners.values(), firsts, seconds, strict=True)
        return [code.pure(f"arith.{kind}", [a, b], a.type) for kind, a, b in parts]

    def write_round(column: Form, sums: Sequence[SSAValue], known: Mapping[Element, SSAValue]) -> list[SSAValue]:
        body, here = Body(code, storage, line.fleeting), {span.value: column}
        body.known = {element.substitute(here): value for element, value in known.items()}
        partial = dict(zip(totals, sums, strict=True))
        for run, is_sum in runs.items():
            bindings = {counter: form.substitute(here) for counter, form in run.bound.items()}
            if is_sum:
                total = run.target.substitute(bindings)
                partial[total] = body.value(run.value, bindings, {run.target: partial[total]})
            else:
                body.run(run, bindings)
        return [*partial.values(), *(body.load(element.substitute({span.value: column + 1})) for element in known)]

    start, sums = span.start, neutrals
    spread = _SUMS_IN_FLIGHT // len(totals) if totals else 1
    for lanes in dict.fromkeys([line.lanes * max(spread, 1), line.lanes]) if line.lanes > 1 else ():
        stop = span.stop - (span.stop - start) % lanes
        if stop != start:
            marks = {facts.VECTORIZE: lanes} | ({facts.REDUCTION: _vector_kind(combiners[totals[0]])} if totals else {})
            with code.loop(start, stop, initial=neutrals, marks=marks) as loop:
                loop.carried = write_round(loop.counter, loop.carried, {})
            start, sums = stop, combined(sums, loop.carried)
    if start != span.stop:
        recurring = [] if line.is_independent else _recurring([run for run in runs if not runs[run]], span.value, line)
        firsts = [storage.load(element.substitute({span.value: start})) for element in recurring]
        with code.loop(start, span.stop, initial=[*sums, *firsts]) as loop:
            known = dict(zip(recurring, loop.carried[len(sums) :], strict=True))
            loop.carried = write_round(loop.counter, loop.carried[: len(sums)], known)
        sums = loop.carried[: len(sums)]
    for (total, kind), value in zip(combiners.items(), sums, strict=True):
        storage.store(code.pure(f"arith.{kind}", [storage.load(total), value], total.type), total)


def _vector_kind(combiner: str) -> str:
    return combiner if combiner.startswith(("min", "max")) else combiner[:-1]


def _recurring(runs: Sequence[Statement], column: SSAValue, line: Line) -> list[Element]:
    """The elements that a round reads and the round before has stored, or had at hand for that reason."""
    reads = [read.substitute(run.bound) for run in runs for read in run.reads if read.array not in line.fleeting]
    nexts = {read: read.substitute({column: Form.leaf(column) + 1}) for read in reads}
    at_hand, found = {run.target.substitute(run.bound) for run in runs}, list[Element]()
    while more := [read for read, following in nexts.items() if following in at_hand and read not in found]:
        found += more
        at_hand.update(more)
    return found
