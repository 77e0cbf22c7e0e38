"""Emits `repeat`, the run-time loop, which carries the names that its statements bind again."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from lamina.dialects import hpvm, image
from lamina.frontends.lam import arithmetic, calls, syntax
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.expressions import Evaluator, check_step, range_arguments
from lamina.frontends.lam.scopes import Family, Scope
from lamina.frontends.lam.stages import Stage
from lamina.frontends.lam.values import Computed, Constant, Origin, Scalar
from lamina.scalars import I64

_ZERO, _ONE = Constant.of(0), Constant.of(1)


def repeat(
    evaluate: Evaluator, statement: syntax.Repeat, scope: Scope, run_round: Callable[[Scope, set[Stage]], None]
) -> None:
    emit, span = evaluate.emit, statement.span
    start, stop, step = _bounds(evaluate, statement, scope)
    counts_rounds = (start, step) == (_ZERO, _ONE)

    def scope_with(counter: Scalar) -> Scope:
        return Scope(scope, [(statement.counter.text, counter)] if statement.counter else [])

    def may_run(counter: Scalar) -> SSAValue:
        condition = statement.condition or syntax.Number(span, True)
        return emit.value(calls.condition(evaluate, condition, scope_with(counter)))

    count = emit.value(stop if counts_rounds else _length(emit, start, stop, step))
    first, stages = may_run(start), _carried(statement.body, scope)
    evaluate.budget.spend(span, len(stages))
    initial = [stage.use_as_array(emit, span).value for stage in stages]
    with emit.inside(emit.inner_frame()) as block:
        emit.frame.open_loop(span)
        number = Computed(emit.argument("round", I64), Origin.round)
        arguments = [emit.argument(s.label, image.array_type(v)) for s, v in zip(stages, initial, strict=True)]
        _continue_from(emit, stages, arguments)
        counter = number if counts_rounds else emit.operation("add", start, emit.operation("mul", number, step))
        run_round(scope_with(counter), set(stages))
        again = may_run(emit.operation("add", counter, step) if statement.counter and statement.condition else counter)
        emit.add(hpvm.NextOp(again, [stage.use_as_array(emit, span).value for stage in stages]))
    emit.add(op := hpvm.RepeatOp(count, first, initial, block))
    _continue_from(emit, stages, op.results)


def _bounds(evaluate: Evaluator, statement: syntax.Repeat, scope: Scope) -> list[Scalar]:
    emit, span = evaluate.emit, statement.span
    nodes = [syntax.Number(span, 0), statement.rounds, syntax.Number(span, 1)]
    bounds: list[Scalar] = []
    for node in range_arguments(statement.rounds) if statement.counter else nodes:
        value = calls.outside_stages(evaluate, "rounds", node, scope)
        bounds.append(arithmetic.as_integer(emit, value, "the number of rounds", node.span))
    check_step(step := bounds[-1], span)
    if not isinstance(step, Constant):
        emit.require(arithmetic.truth(emit, step), span.diagnostic("the step of a `range` is 0"))
    return bounds


def _length(emit: Emitter, start: Scalar, stop: Scalar, step: Scalar) -> Scalar:
    """How many values the range has, or a negative number if it has none."""
    return emit.operation("neg", emit.operation("floordiv", emit.operation("sub", start, stop), step))


def _carried(body: Sequence[syntax.Statement], scope: Scope) -> list[Stage]:
    """The stages with extents that the statements bind as a whole. Of a family, that is every member so far."""
    names: dict[str, syntax.Name] = {}
    pending = list(reversed(body))
    while pending:
        match pending.pop():
            case syntax.For(body=inner) | syntax.Repeat(body=inner):
                pending += reversed(inner)
            case syntax.Assignment(target=target, indices=[]):
                names.setdefault(syntax.name_of(target).text, syntax.name_of(target))
            case syntax.Unpacking(targets=targets):
                names.update((name.text, name) for name in map(syntax.name_of, targets))
            case _:
                pass
    found = [scope.find_local(name) for name in names.values()]
    members = [member for each in found for member in (each.members.values() if isinstance(each, Family) else [each])]
    return [stage for stage in members if isinstance(stage, Stage) and stage.is_defined and stage.shape]


def _continue_from(emit: Emitter, stages: Sequence[Stage], values: Sequence[SSAValue]) -> None:
    for stage, value in zip(stages, values, strict=True):
        assert stage.shape
        stage.draft, stage.final, stage.first_use = None, emit.shaped(stage.label, value, stage.shape), None
