"""What the parts of the optimizer share, and what each may still do where it stands."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

from xdsl.ir.affine import AffineBinaryOpKind as Kind

from lamina.analysis.affine.forms import Form
from lamina.passes.loops.automatic.code import Code, Span
from lamina.passes.loops.automatic.dependences import Dependences
from lamina.passes.loops.automatic.statements import Array, Statement
from lamina.passes.loops.automatic.storage import Storage
from lamina.target import Target


class Rows(NamedTuple):
    """A block of rounds, to which the statements have been confined."""

    start: Form
    height: int


@dataclass(frozen=True)
class Context:
    """`private` temporaries are used by no other statements than those at hand, nor in other rounds of open loops."""

    code: Code
    storage: Storage
    dependences: Dependences
    target: Target
    planner: Callable[[Self, Sequence[Statement]], None]
    decisions: list[tuple[Statement, str]]
    private: frozenset[Array] = frozenset()
    rows: Rows | None = None
    tiles: bool = True
    threads: bool = True
    jams: bool = True
    vectors: bool = True

    def write(self, statements: Sequence[Statement]) -> None:
        """Adds code for all the runs of the statements."""
        self.planner(self, statements)

    def say(self, statement: Statement, decision: str) -> None:
        self.decisions.append((statement, decision))

    @contextmanager
    def shared_loop(self, statement: Statement, span: Span, step: Form | int, work: Form | None) -> Generator[Form]:
        """Gives the counter of a loop whose rounds go to several threads, if there is `work` enough."""
        with self.code.loop_over(span, step, work) as counter:
            if work is not None and self.code.home:
                self.say(statement, "shared among threads")
            yield counter

    @property
    def in_tile(self) -> Self:
        return replace(self, private=frozenset(), rows=None, tiles=False, threads=False)

    @property
    def at_edge(self) -> Self:
        """For a small share of the work, which is not worth much code."""
        return replace(self.in_tile.quiet, jams=False)

    @property
    def quiet(self) -> Self:
        """For statements that the user did not write."""
        return replace(self, decisions=[], private=frozenset())

    def lanes(self, statements: Sequence[Statement]) -> int:
        widest = max(statement.widest_bytes for statement in statements)
        return max(self.target.vector_bytes // widest, 1) if self.vectors and not self.target.scalar else 1

    def work(self, statements: Sequence[Statement]) -> Form | None:
        """About how many products and sums the statements amount to, if threads may share them."""
        if not self.threads or self.code.home:
            return None
        deepest, code = max(statements, key=lambda statement: len(statement.free)), self.code
        sizes = (code.greatest(code.span_of([(deepest, Form.leaf(counter))]).size, 0) for counter in deepest.free)
        ops = sum(len(each.operations) for each in statements if len(each.free) == len(deepest.free))
        return reduce(lambda a, b: a.combine(Kind.Mul, b), sizes, Form.number(max(ops // 2, 1)))
