"""Writes an innermost loop, with its sums, recurrences and invariants in registers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from lamina.analysis.affine.forms import Form
from lamina.dialects import facts
from lamina.passes.loops.automatic.bodies import Body
from lamina.passes.loops.automatic.code import Span
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.expressions import added_last
from lamina.passes.loops.automatic.lines import Line
from lamina.passes.loops.automatic.statements import Element, Node, Statement, negated, unknown

Runs = Mapping[Statement, Statement]
"""What one round runs, in order, each with the line's statement that it is a part of."""

_SUMS_IN_FLIGHT = 4  # vectors: an addition takes that many cycles
_NEUTRAL = {"addf": -0.0, "addi": 0, "xori": 0, "muli": 1}  # any other combiner may meet a value twice


def write_line(context: Context, line: Line) -> None:
    column = unknown()
    runs = {statement.at(own, Form.leaf(column)): statement for statement, own in line.columns.items()}
    span = span_of_runs(context, runs, column)
    with context.code.when([*span.conditions, span.size - 1]):
        Rounds(context, line, runs, span).write()


def span_of_runs(context: Context, runs: Runs, column: SSAValue) -> Span:
    """The columns at which all of them run."""
    constraints = [form for run in runs for form in run.conditions]
    if not context.code.is_possible(constraints):
        return Span(Form.number(0), Form.number(0), column, [])
    return context.code.span(context.code.doubts(constraints), column)


class Rounds:
    """Over a span that is not empty."""

    def __init__(self, context: Context, line: Line, runs: Runs, span: Span) -> None:
        self._context, self._code, self._storage = context, context.code, context.storage
        self._line, self._runs, self._span = line, runs, span
        self._values = {run: run.value for run in runs}
        self._invariants = {run: self._load_invariants(run) for run in runs}
        self._combiners = {
            run.target.substitute(run.bound): context.dependences.combiner(run) or ""
            for run in runs
            if runs[run] in line.sums
        }

    def _load_invariants(self, run: Statement) -> dict[Node, SSAValue]:
        """LLVM could not tell that the loop leaves them alone, if it stores to their array."""
        reads = () if self._runs[run] in self._line.fed else (read for read in run.reads if read != run.target)
        elements = {read: read.substitute(run.bound) for read in reads}
        return {read: self._storage.load(each) for read, each in elements.items() if not each.follows(self._span.value)}

    def write(self) -> None:
        statements = self._line.columns
        written = {statement.target.array for statement in statements} - self._line.fleeting
        if self._line.lanes > 1 and written.isdisjoint(read.array for s in statements for read in s.reads):
            self._write_overlapping()
        else:
            self._write_with_remainder()

    def _write_overlapping(self) -> None:
        """A round may run twice, so the last vector goes back over the one before."""
        code, span, lanes = self._code, self._span, self._line.lanes
        is_long = span.size - lanes
        for case, marks in ((is_long, {facts.VECTORIZE: lanes, facts.OVERLAP: True}), (negated(is_long), {})):
            if code.is_possible([case]):
                with code.when([case]), code.loop(span.start, span.stop, marks=marks) as loop:
                    self._write_round(loop.counter, [], {})

    def _write_with_remainder(self) -> None:
        code, storage, span, lanes = self._code, self._storage, self._span, self._line.lanes
        neutrals = [
            code.constant(_NEUTRAL[kind], total.type) if kind in _NEUTRAL else storage.load(total)
            for total, kind in self._combiners.items()
        ]
        start, sums, spread = span.start, neutrals, max(_SUMS_IN_FLIGHT // len(neutrals), 1) if neutrals else 1
        reduction = {facts.REDUCTION: _vector_kind(next(iter(self._combiners.values())))} if neutrals else {}
        for width in dict.fromkeys([lanes * spread, lanes]) if lanes > 1 else ():
            if (stop := span.stop - (span.stop - start) % width) != start:
                with code.loop(start, stop, initial=neutrals, marks={facts.VECTORIZE: width, **reduction}) as loop:
                    loop.carried = self._write_round(loop.counter, loop.carried, {})
                start, sums = stop, self._combined(sums, loop.carried)
        if start != span.stop:
            sums = self._write_scalars(start, sums)
        before = list(map(storage.load, self._combiners))
        for total, value in zip(self._combiners, self._combined(before, sums), strict=True):
            storage.store(value, total)

    def _write_scalars(self, start: Form, sums: Sequence[SSAValue]) -> Sequence[SSAValue]:
        recurring, count = self._recurring(), len(sums)
        for run in self._runs if recurring and not self._context.dependences.strict_fp else ():
            self._values[run] = added_last(run.value, [r for r in run.reads if r.substitute(run.bound) in recurring])
        firsts = [self._storage.load(element.substitute({self._span.value: start})) for element in recurring]
        with self._code.loop(start, self._span.stop, initial=[*sums, *firsts]) as loop:
            known = dict(zip(recurring, loop.carried[count:], strict=True))
            loop.carried = self._write_round(loop.counter, loop.carried[:count], known)
        return loop.carried[:count]

    def _write_round(self, column: Form, sums: Sequence[SSAValue], known: Mapping[Element, SSAValue]) -> list[SSAValue]:
        """Gives the sums, and the `known` elements, for the next round."""
        body, here = Body(self._code, self._storage, self._line.fleeting), {self._span.value: column}
        body.known = {element.substitute(here): value for element, value in known.items()}
        partial = dict(zip(self._combiners, sums, strict=True))
        for run, value in self._values.items():
            bindings = {counter: form.substitute(here) for counter, form in run.bound.items()}
            if self._runs[run] in self._line.sums:
                total = run.target.substitute(bindings)
                partial[total] = body.value(value, bindings, {**self._invariants[run], run.target: partial[total]})
            else:
                body.run(replace(run, value=value), bindings, self._invariants[run])
        following = {self._span.value: column + 1}
        return [*partial.values(), *(body.load(element.substitute(following)) for element in known)]

    def _combined(self, firsts: Sequence[SSAValue], seconds: Sequence[SSAValue]) -> list[SSAValue]:
        parts = zip(self._combiners.values(), firsts, seconds, strict=True)
        return [self._code.pure(f"arith.{kind}", [a, b], a.type) for kind, a, b in parts]

    def _recurring(self) -> list[Element]:
        """The elements that a round reads and the round before has stored, or had at hand for that reason."""
        line, column = self._line, self._span.value
        runs = [] if line.is_independent else [run for run, whole in self._runs.items() if whole not in line.sums]
        reads = [read.substitute(run.bound) for run in runs for read in run.reads if read.array not in line.fleeting]
        nexts = {read: read.substitute({column: Form.leaf(column) + 1}) for read in reads}
        at_hand, found = {run.target.substitute(run.bound) for run in runs}, list[Element]()
        while more := [read for read, following in nexts.items() if following in at_hand and read not in found]:
            found += more
            at_hand.update(more)
        return found


def _vector_kind(combiner: str) -> str:
    return combiner if combiner.startswith(("min", "max")) else combiner[:-1]
