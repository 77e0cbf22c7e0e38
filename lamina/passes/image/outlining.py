"""What the passes that make new stages share: a walk over all expressions, and a way to store one as a stage."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import clamp, rebuilt, replace, rewrite
from lamina.analysis.bounds import is_modest
from lamina.analysis.expr import Expr, load
from lamina.analysis.running import running_stage
from lamina.analysis.stages import (
    Check,
    Definition,
    Launch,
    Pipeline,
    Repeat,
    Stage,
    Step,
    control_of,
    new_axes,
    new_stage,
    reclamped,
    walk,
)
from lamina.scalars import I64


@dataclass
class Site:
    """A place where expressions are evaluated: one definition of a stage, or the scalars of another step."""

    step: Step
    steps: list[Step]
    rounds: frozenset[Expr]  # the counters of `repeat`s, which a stage may use without an axis
    number: int = 0

    @property
    def label(self) -> str:
        return self.step.label if isinstance(self.step, Stage) else "scalar"

    @property
    def definition(self) -> Definition | None:
        return self.step.definitions[self.number] if isinstance(self.step, Stage) else None

    @property
    def loops(self) -> tuple[Expr, ...]:
        return self.definition.loops if self.definition else ()

    @property
    def is_running(self) -> bool:
        """Whether it is a running sum, which the lowering must find as it stands."""
        return isinstance(self.step, Stage) and bool(running_stage(self.step, self.step.definitions[self.number]))

    @property
    def exprs(self) -> list[Expr]:
        return self.step.definitions[self.number].exprs if isinstance(self.step, Stage) else control_of(self.step)

    def transform(self, function: Callable[[Sequence[Expr]], Sequence[Expr]]) -> None:
        step = self.step
        if isinstance(step, Stage):
            old = step.definitions[self.number]
            step.definitions[self.number] = old.with_exprs(function(old.exprs))
        elif isinstance(step, Check):
            (step.condition,) = function([step.condition])
        elif isinstance(step, Launch):
            step.numbers = [*function(step.numbers)]
        else:
            step.condition, step.next_condition, step.count = function(control_of(step))

    def rewrite(self, rule: Callable[[Expr], Expr]) -> None:
        self.transform(lambda exprs: rewrite(exprs, rule))

    def rewrite_terms(self, rule: Callable[[Expr], Expr]) -> None:
        """Like `rewrite`, but a running sum stays one."""
        if not self.is_running:
            return self.rewrite(rule)
        return self.transform(lambda exprs: [*exprs[:-1], rebuilt(exprs[-1], rewrite(exprs[-1].args, rule))])

    def can_outline(self, expr: Expr) -> bool:
        """Whether it can be shared, in a stage whose extents are those of its indices."""
        return self.can_share(expr) and all(map(is_modest, expr.free - self.rounds))

    def can_share(self, expr: Expr) -> bool:
        """It must not read the site's own stage, and its indices must span a box that is no larger than they are."""
        is_box = all(end.free <= self.rounds and not end.arrays for counter in expr.free for end in counter.args)
        return is_box and self.step not in expr.arrays and not isinstance(self.step, Repeat)

    def insert(self, stage: Stage) -> "Site":
        self.steps.insert(self.steps.index(self.step), stage)
        return Site(stage, self.steps, self.rounds)

    def indices_of(self, expr: Expr) -> list[Expr]:
        """The indices that it depends on: those of the site's own loops in their order, then those of reductions."""
        inner = sorted(expr.free - self.rounds - set(self.loops), key=lambda counter: (counter.height, counter.key))
        return [loop for loop in self.loops if loop in expr.free] + inner

    def outline(self, expr: Expr, suffix: str, innermost: Expr | None = None) -> Expr:
        """A load from a new stage that holds the expression, with an axis for each index that it depends on."""
        indices = sorted(self.indices_of(expr), key=lambda counter: counter is innermost)
        axes = new_axes([counter.data.label for counter in indices], None)
        value = reclamped(replace([expr], dict(zip(indices, axes, strict=True)))[0])
        if expr.type is I64:  # the new axes are unbounded, which would widen its range
            value = clamp(value, expr.range.lo, expr.range.hi)
        stage = new_stage(f"{self.label}.{suffix}", axes, value)
        self.insert(stage)
        return load(stage, indices)


def sites(pipeline: Pipeline) -> Iterator[Site]:
    """Those that a rewrite is free to change."""
    return (site for site in every_site(pipeline) if site.label not in pipeline.held)


def every_site(pipeline: Pipeline) -> Iterator[Site]:
    """Those that exist when the walk starts, in order."""
    steps = list(walk(pipeline.steps))
    rounds = frozenset(step.round for step, _ in steps if isinstance(step, Repeat))
    for step, holder in steps:
        for number in range(len(step.definitions) if isinstance(step, Stage) else 1):
            yield Site(step, holder, rounds, number)
