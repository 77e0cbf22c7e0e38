"""Builds loops, conditionals and arithmetic, and knows what the loops and conditionals around it imply."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import islpy as isl
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from lamina.analysis.affine.forms import Atom, Form, Term
from lamina.analysis.affine.polyhedra import bounds_on
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.loops.automatic.effort import Effort
from lamina.passes.loops.automatic.polyhedra import Polyhedra
from lamina.passes.loops.automatic.statements import Statement, UnsupportedError, negated, unknown

TASK_WORK = 1 << 16  # products and sums that pay for waking a thread
_MAX_TASKS = 64


@dataclass
class _Frame:
    block: Block
    known: isl.Set
    is_task: bool = False
    values: dict[object, SSAValue] = field(default_factory=dict[object, SSAValue])


@dataclass
class Loop:
    """Its body sets `carried` to the next round's values. Once it is closed they are its results."""

    counter: Form
    carried: Sequence[SSAValue]


class Span(NamedTuple):
    """From `start` up to, and short of, `stop`. `constraints` then hold of `value`."""

    start: Form
    stop: Form
    value: SSAValue
    constraints: Sequence[Form]

    @property
    def size(self) -> Form:
        return self.stop - self.start

    @property
    def conditions(self) -> list[Form]:
        """Without which there is nothing to do."""
        return [form for form in self.constraints if self.value not in form.values]


class Code:
    """A stack of open blocks. Arithmetic is made once, in the outermost block that has its operands."""

    def __init__(self, block: Block, polyhedra: Polyhedra, source: Operation, effort: Effort) -> None:
        self.polyhedra, self.source, self._effort = polyhedra, source, effort
        self._frames = [_Frame(block, polyhedra.facts([]))]
        self._depths: dict[SSAValue, int] = {}
        self._made: list[Operation] = []

    @property
    def home(self) -> int:
        """The depth of the open task, or 0 outside tasks."""
        return next((depth for depth, frame in enumerate(self._frames) if frame.is_task), 0)

    def add(self, op: Operation) -> Operation:
        self._made.append(op)
        op.location = self.source.location
        self._frames[-1].block.add_op(op)
        self._depths |= dict.fromkeys(op.results, len(self._frames) - 1)
        self._effort.spend()
        return op

    @contextmanager
    def draft(self) -> Generator[None]:
        """If the writing fails, its ops stop being users of the function's values."""
        try:
            yield
        except Exception:
            for op in self._made:
                if op.parent:
                    op.operands = ()
            raise

    @contextmanager
    def at_depth(self, depth: int) -> Generator[dict[object, SSAValue]]:
        """Goes back out to an enclosing block for a while, and gives the table of the values made there."""
        frames, self._frames = self._frames, self._frames[: depth + 1]
        yield self._frames[-1].values
        self._frames = frames

    def pure(
        self,
        name: str,
        operands: Sequence[SSAValue],
        type: Attribute,
        properties: Mapping[str, Attribute] | None = None,
        hoisted: bool = True,
    ) -> SSAValue:
        key = (name, type, *operands, *(properties or {}).items())
        depth = max((self._depths.get(operand, 0) for operand in operands), default=0)
        with self.at_depth(depth if hoisted else len(self._frames) - 1) as made:
            if key not in made:
                made[key] = self.add(ops.create(name, operands, type, **(properties or {}))).results[0]
            return made[key]

    def constant(self, number: float, type: Attribute) -> SSAValue:
        with self.at_depth(0) as made:
            if (key := (repr(number), type)) not in made:
                made[key] = self.add(ops.constant(number, type)).results[0]
            return made[key]

    def _integer(self, name: str, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.pure(f"arith.{name}", [a, b], a.type)

    def index(self, form: Form) -> SSAValue:
        """Adds the terms from the outermost loop's inwards, and the number last, so that neighbours share the rest."""
        terms = [(self._atom(atom), factor) for atom, factor in form.terms.items()]
        total = None
        for value, factor in sorted(terms, key=lambda term: (self._depths.get(term[0], 0), term[1] < 0)):
            scale = factor if total is None else abs(factor)
            term = value if scale == 1 else self._integer("muli", value, self.constant(scale, ops.INDEX))
            total = term if total is None else self._integer("addi" if factor > 0 else "subi", total, term)
        if total is not None and not form.offset:
            return total
        number = self.constant(form.offset, ops.INDEX)
        return number if total is None else self._integer("addi", total, number)

    def _atom(self, atom: Atom) -> SSAValue:
        if not isinstance(atom, Term):
            return atom if atom.type == ops.INDEX else self.pure("arith.index_cast", [atom], ops.INDEX)
        if atom.kind is Kind.Mul:
            return self._integer("muli", self.index(atom.lhs), self.index(atom.rhs))
        if atom.kind is Kind.Mod:
            return self.index(atom.lhs - atom.lhs.combine(Kind.FloorDiv, atom.rhs).combine(Kind.Mul, atom.rhs))
        dividend = atom.lhs + atom.rhs - 1 if atom.kind is Kind.CeilDiv else atom.lhs
        return self._integer("floordivsi", self.index(dividend), self.index(atom.rhs))

    def least(self, *forms: Form | int) -> Form:
        return self._extreme("minsi", forms, -1)

    def greatest(self, *forms: Form | int) -> Form:
        return self._extreme("maxsi", forms, 1)

    def _extreme(self, name: str, forms: Iterable[Form | int], sign: int) -> Form:
        best: dict[Form, Form] = {}
        for form in (Form.number(each) if isinstance(each, int) else each for each in forms):
            rival = best.setdefault(form - form.offset, form)
            best[form - form.offset] = form if sign * form.offset > sign * rival.offset else rival
        if len(best) == 1:
            return best.popitem()[1]
        return Form.leaf(reduce(lambda a, b: self._integer(name, a, b), map(self.index, best.values())))

    def test(self, constraints: Sequence[Form]) -> SSAValue:
        """Whether all hold."""
        zero = self.constant(0, ops.INDEX)
        tests = (self.add(ops.compare("sge", self.index(form), zero)).results[0] for form in constraints)
        return reduce(lambda a, b: self._integer("andi", a, b), tests)

    def choice(self, constraints: Sequence[Form], chosen: Form, otherwise: Form) -> Form:
        if not (doubts := self.doubts(constraints)):
            return chosen
        operands = [self.test(doubts), self.index(chosen), self.index(otherwise)]
        return Form.leaf(self.pure("arith.select", operands, ops.INDEX))

    def assume(self, constraints: Iterable[Form]) -> None:
        self._frames[-1].known = self._frames[-1].known.intersect(self.polyhedra.facts(constraints))

    def is_possible(self, constraints: Iterable[Form]) -> bool:
        return not self._frames[-1].known.intersect(self.polyhedra.facts(constraints)).is_empty()

    def may_run(self, statement: Statement) -> bool:
        return not self.polyhedra.domain(statement).intersect_params(self._frames[-1].known).is_empty()

    def doubts(self, constraints: Iterable[Form]) -> list[Form]:
        """Those that neither the others nor the open blocks imply."""
        kept = [form for form in dict.fromkeys(constraints) if form.terms or form.offset < 0]
        for form in kept[::-1]:
            if not self.is_possible([negated(form), *(other for other in kept if other is not form)]):
                kept.remove(form)
        return kept

    def span(self, constraints: Sequence[Form], value: SSAValue) -> Span:
        """Of the numbers for which constraints that are linear in `value` hold."""
        starts, stops = bounds_on(value, constraints)
        if not starts or not stops:
            raise UnsupportedError("a loop has no bound")
        return Span(self.greatest(*starts), self.least(*stops), value, constraints)

    def span_of(self, images: Sequence[tuple[Statement, Form]]) -> Span:
        """One that holds every value that each form has where its statement runs."""
        value = unknown()
        spans = [self.span(hull, value) for hull in self.polyhedra.hulls(images, value, self._frames[-1].known)]
        if len(spans) <= 1:
            return spans[0] if spans else Span(Form.number(0), Form.number(0), value, [])
        return Span(self.least(*(s.start for s in spans)), self.greatest(*(s.stop for s in spans)), value, [])

    @contextmanager
    def _inside(self, block: Block, is_task: bool = False) -> Generator[None]:
        self._depths |= dict.fromkeys(block.args, len(self._frames))
        self._frames.append(_Frame(block, self._frames[-1].known, is_task))
        yield
        self._frames.pop()

    @contextmanager
    def when(self, constraints: Iterable[Form]) -> Generator[None]:
        if not (doubts := self.doubts(constraints)):
            yield
            return
        condition = self.test(doubts)
        with self._inside(block := Block()):
            self.assume(doubts)
            yield
        self._add_branches(condition, block, Block())

    @contextmanager
    def unless(self, constraints: Sequence[Form]) -> Generator[None]:
        condition = self.test(constraints)
        with self._inside(block := Block()):
            yield
        self._add_branches(condition, Block(), block)

    def _add_branches(self, condition: SSAValue, *blocks: Block) -> None:
        for block in blocks:
            block.add_op(ops.create("scf.yield", []))
        self.add(ops.with_blocks("scf.if", [condition], [], *blocks))

    @contextmanager
    def loop(
        self,
        start: Form,
        stop: Form,
        step: Form | int = 1,
        initial: Sequence[SSAValue] = (),
        marks: Mapping[str, object] | None = None,
    ) -> Generator[Loop]:
        bounds = [self.index(form) for form in (start, stop, Form.number(0) + step)]
        types, marks = [value.type for value in initial], marks or {}
        with self._inside(block := Block(arg_types=[ops.INDEX, *types]), facts.PARALLEL in marks):
            yield (loop := Loop(Form.leaf(block.args[0]), block.args[1:]))
            self.add(ops.create("scf.yield", loop.carried))
        op = self.add(ops.with_blocks("scf.for", [*bounds, *initial], types, block))
        for name, data in marks.items():
            facts.put(op, name, data)
        loop.carried = op.results

    @contextmanager
    def loop_over(self, span: Span, step: Form | int = 1, work: Form | None = None) -> Generator[Form]:
        """Gives the counter. With the `work` that they amount to, its rounds are shared out among tasks."""
        with (
            self.when(span.conditions),
            self._share(span, Form.number(0) + step, work) as (start, stop),
            self.loop(start, stop, step) as loop,
        ):
            self.assume(form.substitute({span.value: loop.counter}) for form in span.constraints)
            yield loop.counter

    @contextmanager
    def _share(self, span: Span, step: Form, work: Form | None) -> Generator[tuple[Form, Form]]:
        rounds = span.size.combine(Kind.CeilDiv, step)
        tasks = self.greatest(self.least(work // TASK_WORK, rounds, _MAX_TASKS), 1) if work is not None else None
        if tasks is None or tasks.constant == 1:
            yield span.start, span.stop
            return
        with self.loop(Form.number(0), tasks, marks={facts.PARALLEL: True}) as task:
            firsts = (rounds.combine(Kind.Mul, task.counter + k).combine(Kind.FloorDiv, tasks) for k in (0, 1))
            start, stop = (span.start + first.combine(Kind.Mul, step) for first in firsts)
            yield start, stop
