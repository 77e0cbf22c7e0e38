"""Which runs of statements must come before which, and whether an order of loops sees to that."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

import islpy as isl

from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.reductions import KINDS
from lamina.passes.loops.automatic.polyhedra import Polyhedra
from lamina.passes.loops.automatic.statements import Compute, Node, Statement, nodes, shared_depth

Times = Callable[[Statement], Sequence[Form]]
"""When each run of a statement happens, in lexicographic order."""


class Kind(Enum):
    TARGET = "both store the element, and may read it"
    FLOW = "the second reads what the first has stored"
    ANTI = "the second overwrites what the first has read"


class Edge(NamedTuple):
    """`commutes` says that both only accumulate into the element, so that either may go first but not both at once."""

    source: Statement
    sink: Statement
    kind: Kind
    runs: isl.Map
    commutes: bool


class Dependences:
    """Of some statements and their parts. Any other statement has none."""

    def __init__(self, statements: Sequence[Statement], polyhedra: Polyhedra, strict_fp: bool) -> None:
        self._polyhedra, self.strict_fp = polyhedra, strict_fp
        self._combiners = {statement: _combiner(statement, strict_fp) for statement in statements}
        self._edges: dict[tuple[Statement, Statement], list[Edge]] = {}

    def combiner(self, statement: Statement) -> str | None:
        """The `arith` op by which the statement accumulates into its target, if it may do so in any order."""
        return self._combiners.get(statement.origin or statement)

    def among(self, statements: Sequence[Statement]) -> list[Edge]:
        return self.between(statements, statements)

    def between(self, sources: Iterable[Statement], sinks: Sequence[Statement]) -> list[Edge]:
        return [edge for source in sources for sink in sinks for edge in self._from(source, sink)]

    def _from(self, source: Statement, sink: Statement) -> list[Edge]:
        if (source, sink) not in self._edges:
            if source.origin or sink.origin:
                whole, domain = self._from(source.origin or source, sink.origin or sink), self._polyhedra.domain
                found = [(e.kind, e.runs.intersect_domain(domain(source)).intersect_range(domain(sink))) for e in whole]
            else:
                found = self._conflicts(source, sink)
            commutes = self.combiner(source) is not None and self.combiner(source) == self.combiner(sink)
            self._edges[source, sink] = [
                Edge(source, sink, kind, runs, commutes and kind is Kind.TARGET)
                for kind, runs in found
                if not runs.is_empty()
            ]
        return self._edges[source, sink]

    def _conflicts(self, a: Statement, b: Statement) -> list[tuple[Kind, isl.Map]]:
        if a not in self._combiners or b not in self._combiners:
            return []
        if a.position >= b.position and not shared_depth(a.counters, b.counters):
            return []
        candidates = {
            Kind.TARGET: [(a.target, b.target)],
            Kind.FLOW: [(a.target, read) for read in b.reads if read != b.target],
            Kind.ANTI: [(read, b.target) for read in a.reads if read != a.target],
        }
        alike = {kind: [(x, y) for x, y in pairs if x.array is y.array] for kind, pairs in candidates.items()}
        return [(kind, self._polyhedra.conflicts(a, b, pairs)) for kind, pairs in alike.items() if pairs]

    def _timed(self, edge: Edge, times: Times) -> isl.Map:
        source, sink = (self._polyhedra.values(each, times(each)) for each in (edge.source, edge.sink))
        return edge.runs.apply_domain(source).apply_range(sink)

    def are_kept(self, edges: Iterable[Edge], times: Times) -> bool:
        """Whether each source comes first. Runs at one time may be lanes of a vector, which all read and then store."""
        for edge in edges:
            timed = self._timed(edge, times)
            wrong = isl.Map.lex_gt if edge.kind is Kind.ANTI else isl.Map.lex_ge
            if not timed.intersect(wrong(timed.get_space().domain())).is_empty():
                return False
        return True

    def least_distance(self, edge: Edge, time: Callable[[Statement], Form]) -> int | None:
        """By which the sink's time is after the source's, at any sizes, unless there is no least."""
        distances = self._timed(edge, lambda each: [time(each)]).deltas()
        least = distances.project_out(isl.dim_type.param, 0, distances.dim(isl.dim_type.param)).dim_min_val(0)
        return least.to_python() if least.is_int() else None

    def go_forward(self, edges: Iterable[Edge], time: Callable[[Statement], Form]) -> bool:
        return all((least := self.least_distance(edge, time)) is not None and least >= 0 for edge in edges)

    def are_level(self, edges: Iterable[Edge], time: Callable[[Statement], Form]) -> bool:
        """Whether both ends of each are at one time, so that a loop over that time carries none of them."""
        timed = (self._timed(edge, lambda each: [time(each)]) for edge in edges)
        return all(each.is_subset(isl.Map.identity(each.get_space())) for each in timed)

    def components(self, statements: Sequence[Statement], tied: Iterable[Sequence[Statement]]) -> list[list[Statement]]:
        """The groups that can run one after another, in an order close to the text's. Those `tied` stay together."""
        before = {statement: {statement} for statement in statements}
        for edge in binding(self.among(statements)):
            before[edge.sink].add(edge.source)
        for group in tied:
            for statement in group:
                before[statement].update(group)
        for middle in statements:
            for statement in statements:
                if middle in before[statement]:
                    before[statement] |= before[middle]
        pending: list[Statement] = sorted(statements, key=lambda each: each.position)
        groups: list[list[Statement]] = []
        while pending:
            first = next(s for s in pending if all(s in before[other] for other in before[s].intersection(pending)))
            groups.append([statement for statement in pending if statement in before[first]])
            pending = [statement for statement in pending if statement not in before[first]]
        return groups


def binding(edges: Iterable[Edge]) -> list[Edge]:
    """Those whose order matters."""
    return [edge for edge in edges if not edge.commutes]


def in_order(statements: Sequence[Statement]) -> Mapping[Statement, Form]:
    """Each statement's place in a body, as a part of its time."""
    return {statement: Form.number(place) for place, statement in enumerate(statements)}


def _combiner(statement: Statement, strict_fp: bool) -> str | None:
    users: dict[Node, tuple[Compute, int]] = {}
    uses = Counter[Node]()
    for user in (node for node in nodes(statement.value) if isinstance(node, Compute)):
        uses.update(user.operands)
        users |= {operand: (user, position) for position, operand in enumerate(user.operands)}
    node, kinds = statement.target, set[str | None]()
    while uses[node] == 1:
        node, position = users[node]
        kinds.add(KINDS.get((node.name, position)))
    kind = kinds.pop() if node is statement.value and len(kinds) == 1 else None
    return None if kind == "mulf" or (strict_fp and kind and kind.endswith("f")) else kind
