"""Faults as values, and the stages that compute them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from lamina.analysis.algebra import apply, maximum, replace, rewrite, select
from lamina.analysis.expr import ZERO, Array, Expr, const, index, load
from lamina.analysis.ranges import FULL
from lamina.analysis.stages import Definition, Pipeline, Stage, new_axes, new_stage, walk
from lamina.scalars import BOOL, I64


@dataclass(frozen=True)
class Fault:
    """Zero, or one plus the error that computing a value meets."""

    code: Expr = ZERO
    errors: frozenset[int] = frozenset()  # those that the code may stand for

    def __or__(self, other: "Fault") -> "Fault":
        return Fault(maximum(self.code, other.code), self.errors | other.errors) if self.errors else other

    def map(self, function: Callable[[Expr], Expr]) -> "Fault":
        code = function(self.code) if self.errors else ZERO
        return NO_FAULT if code is ZERO else Fault(code, self.errors)

    def where(self, condition: Expr) -> "Fault":
        return self.map(lambda code: select(condition, code, 0))


NO_FAULT = Fault()


def raised(error: int, condition: Expr) -> Fault:
    return Fault(const(error + 1), frozenset([error])).where(condition)


def guarded(exprs: Sequence[Expr], loop: Expr, doubt: Expr) -> list[Expr]:
    """The expressions with a loop that runs only if the doubt holds."""
    lo, hi = loop.args
    return replace(exprs, {loop: index(loop.data.label, lo, select(doubt, hi, lo - 1))})


def detach(pipeline: Pipeline, checks: Collection[Stage]) -> None:
    """Gives the checking stages their own copies of what they read, so that they stop no other stage from fusing."""
    copies: dict[Array, Stage] = {}

    def redirect(expr: Expr) -> Expr:
        return load(copies[expr.data], expr.args) if expr.op == "load" and expr.data in copies else expr

    for stage, steps in walk(pipeline.steps):
        if isinstance(stage, Stage) and stage in checks:
            stage.definitions = [each.with_exprs(rewrite(each.exprs, redirect)) for each in stage.definitions]
        elif isinstance(stage, Stage) and stage.axes and not stage.is_whole:
            (value,) = rewrite([stage.definitions[0].value], redirect)
            copies[stage] = new_stage(f"{stage.label}.checked", stage.axes, value, stage.extents, stage.element)
            steps.insert(steps.index(stage) + 1, copies[stage])


def twin_of(stage: Stage, pending: Array, initial: Fault, updates: Sequence[tuple[Fault, Fault]], doubt: Expr) -> Stage:
    """A stage that repeats another's updates and tracks their faults in step with them.

    Plane 0 holds, in its first element, the worst fault of control; plane 1 the elements' faults; plane 2 their values.
    Each update runs over the planes innermost, so the value changes last.
    """
    type = I64 if stage.element is BOOL else stage.element
    extents = (const(3), *(stage.extents or ()))

    def by_plane(plane: Expr, *values: Expr) -> Expr:
        status, fault, value = (apply(f"to_{type.name}", value) for value in values)
        return select(apply("eq", plane, 0), status, select(apply("eq", plane, 1), fault, value))

    def redirect(expr: Expr) -> Expr:
        if expr.op != "load" or expr.data not in (stage, pending):
            return expr
        return apply(f"to_{expr.type.name}", load(twin, (const(1 if expr.data is pending else 2), *expr.args)))

    (plane,) = new_axes(["plane"], extents[:1])
    first = by_plane(plane, ZERO, initial.code, stage.definitions[0].value)
    twin = new_stage(f"{stage.label}.twin", (plane, *stage.axes), first, extents)
    twin.range = FULL[type]
    for definition, (control, fault) in zip(stage.definitions[1:], updates, strict=True):
        worst = maximum(apply("to_i64", load(twin, [ZERO] * len(extents))), control.code)
        indices = [select(apply("eq", plane, 0), 0, i) for i in definition.indices]
        update = Definition(
            (*definition.loops, plane), (plane, *indices), by_plane(plane, worst, fault.code, definition.value)
        )
        exprs = rewrite(update.exprs, redirect)
        twin.definitions.append(update.with_exprs(guarded(exprs, exprs[0], doubt)))
    return twin
