"""Checks a pipeline's statements and emits their ops."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lamina.errors import Error
from lamina.frontends.lam import calls, definitions, repeats, shapes, syntax
from lamina.frontends.lam.arguments import check_distinct
from lamina.frontends.lam.definitions import LoopScope
from lamina.frontends.lam.expressions import Evaluator, example_indices, length
from lamina.frontends.lam.limits import MAX_ITERATIONS
from lamina.frontends.lam.scopes import Family, Network, Pipeline, Scope, kind_of
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.stages import Stage
from lamina.frontends.lam.values import Array, Constant, Shape, Table


@dataclass
class Body:
    """The statements of a pipeline or of a `repeat`, whose names go in `names`."""

    evaluate: Evaluator
    emit_call: calls.EmitCall
    names: Scope
    carried: set[Stage] = field(default_factory=set[Stage])  # those that this `repeat` may bind again
    iterations: int = 1  # of the unrolled loops that are open

    def run(self, statements: Sequence[syntax.Statement], scope: Scope) -> None:
        for statement in statements:
            with self.evaluate.budget.nested(statement.span), self.evaluate.emit.on_line(statement.span):
                match statement:
                    case syntax.Declaration():
                        self._declare(statement, scope)
                    case syntax.Assignment():
                        self._assign(statement, scope)
                    case syntax.Unpacking():
                        self._call(statement.targets, statement.value, scope)
                    case syntax.Assertion():
                        self._assert(statement, scope)
                    case syntax.For():
                        self._unroll(statement, scope)
                    case syntax.Repeat():
                        self._repeat(statement, scope)

    def _stage(self, target: syntax.Reference, scope: Scope) -> Stage:
        """The stage that a statement is about. A new one has no name until `_publish`."""
        name, label = syntax.name_of(target), self.evaluate.label(target, scope)
        found = scope.find_local(name)
        if isinstance(target, syntax.Call) and isinstance(found, Family):
            found = found.members.get(label)
        elif found is not None and (isinstance(target, syntax.Call) or not isinstance(found, Stage)):
            raise name.span.error(f"`{name.text}` is already {kind_of(found)}", "choose another name")
        level = self.evaluate.emit.level
        if found is None:
            return Stage(label, target.span, level)
        # One that is only declared outside a `repeat` is first bound inside, and so is local.
        return found if found.is_defined or found.home is level else replace(found, home=level)

    def _publish(self, target: syntax.Reference, stage: Stage, scope: Scope) -> None:
        name, stage.span = syntax.name_of(target), target.span
        if isinstance(target, syntax.Name):
            self.names.names[name.text] = stage
            return
        family = self.names.own(name.text)
        if not isinstance(family, Family):
            outer = scope.find_local(name)
            family = Family(name.text, dict(outer.members) if isinstance(outer, Family) else {})
            self.names.names[name.text] = family
        family.members[stage.label] = stage

    def _declare(self, statement: syntax.Declaration, scope: Scope) -> None:
        emit, stage = self.evaluate.emit, self._stage(statement.target, scope)
        if stage.is_defined or stage.shape:
            state = "defined" if stage.is_defined else "declared"
            raise statement.span.error(
                f"`{stage.label}` is already {state}, on line {stage.span.line}",
                "a stage is declared once, before its definition; the signature declares the outputs",
            )
        stage.shape = shapes.shape_of(self.evaluate, stage.label, statement.type, scope)
        shapes.require_valid_extents(emit, stage.label, stage.shape, statement.span)
        self._publish(statement.target, stage, scope)

    def _assign(self, statement: syntax.Assignment, scope: Scope) -> None:
        plain = statement.operator == "=" and not statement.clauses
        if plain and not statement.indices and _callee(statement.value, scope):
            self._call([statement.target], statement.value, scope)
            return
        stage = self._stage(statement.target, scope)
        if stage in self.carried and not statement.indices and not statement.clauses:
            self._assign_again(stage, statement, scope)
        elif stage.is_defined:
            self._check_updatable(stage, statement)
            definitions.update(self.evaluate, stage, statement, scope)
        elif not plain:
            start = f"{stage.label}[{example_indices(len(statement.indices))}]" if statement.indices else stage.label
            raise statement.span.error(f"`{stage.label}` is updated before it is defined", f"start with `{start} = 0`")
        elif statement.indices:
            definitions.define(self.evaluate, stage, statement, scope)
            self._publish(statement.target, stage, scope)
        else:
            self._assign_whole(stage, statement.value, scope)
            self._publish(statement.target, stage, scope)

    def _check_updatable(self, stage: Stage, statement: syntax.Assignment) -> None:
        if stage in self.carried or stage.home is not self.evaluate.emit.level:
            raise statement.span.error(
                f"`{stage.label}` comes from outside this `repeat`, so it can only be bound again as a whole",
                f"declare it and a new stage alike, define the new one here, and write `{stage.label} = new`",
            )
        if stage.rank and not statement.indices and statement.operator == "=":
            raise _already_defined(stage, statement.span)

    def _assign_whole(self, stage: Stage, node: syntax.Expression, scope: Scope) -> None:
        """`name = value`, which defines a scalar or names an array again."""
        evaluate, emit = self.evaluate, self.evaluate.emit
        with emit.inside(body := emit.stage_frame()):
            value = evaluate.value(node, scope)
            if not isinstance(value, Array | Table) or kind_of(value) == "a scalar":
                value = evaluate.as_scalar(value, node.span)
        if isinstance(value, Array | Table):
            body.discard()
            if stage.shape or isinstance(value, Table):
                value, _ = calls.bounded(evaluate, value, stage.shape and stage.shape.element, node.span)
            self._bind(stage, value, node.span)
        elif stage.rank:
            help = f"name its axes, as in `{stage.label}[{example_indices(stage.rank)}] = ...`"
            raise node.span.error(f"`{stage.label}` is an array, but this value is a scalar", help)
        else:
            definitions.finish_definition(evaluate, stage, body, value, node.span)

    def _assign_again(self, stage: Stage, statement: syntax.Assignment, scope: Scope) -> None:
        value = statement.value
        if statement.operator != "=":
            value = syntax.Binary(statement.span.to(value.span), statement.operator[0], statement.target, value)
        fresh = Stage(stage.label, statement.span, self.evaluate.emit.level, stage.shape)
        self._assign_whole(fresh, value, scope)
        stage.final = fresh.use_as_array(self.evaluate.emit, statement.span)

    def _bind(self, stage: Stage, array: Array, span: Span) -> None:
        """Makes the stage a name for a whole array. A declaration is checked, and decides the border."""
        emit, value, found = self.evaluate.emit, array.value, array.shape
        if stage.shape and found and stage.shape != found:
            if stage.shape == Shape(found.element.reads_as, ()) and not found.extents:
                value = emit.copy(stage.label, array, stage.shape.element)  # as any use of the scalar would widen it
            else:
                shapes.require_same(emit, stage.shape, found, f"`{stage.label}`", span)
        stage.shape = stage.shape or found
        stage.final = Array(stage.label, value, stage.shape)

    def _call(self, targets: Sequence[syntax.Reference], node: syntax.Expression, scope: Scope) -> None:
        callee = _callee(node, scope)
        if not callee or not isinstance(node, syntax.Call):
            raise node.span.error("only a pipeline's call gives several results", "write a statement for each name")
        stages = [self._stage(target, scope) for target in targets]
        check_distinct(syntax.Name(target.span, stage.label) for target, stage in zip(targets, stages, strict=True))
        results = self.emit_call(self.evaluate, callee, node, [stage.label for stage in stages], scope)
        for target, stage, result in zip(targets, stages, results, strict=True):
            if stage.is_defined and stage not in self.carried:
                raise _already_defined(stage, target.span)
            self._bind(stage, result, target.span)
            self._publish(target, stage, scope)

    def _assert(self, statement: syntax.Assertion, scope: Scope) -> None:
        message = statement.span.diagnostic(statement.message or "an assertion failed")
        condition = calls.condition(self.evaluate, statement.condition, scope)
        if not (isinstance(condition, Constant) and condition.number):
            self.evaluate.emit.require(condition, message)

    def _unroll(self, statement: syntax.For, scope: Scope) -> None:
        loop, outer = statement.loop, self.iterations
        values = self.evaluate.unrolled(loop, scope)
        self.iterations *= length(values)
        if self.iterations > MAX_ITERATIONS:
            raise loop.span.error(
                f"`for` blocks unroll at most {MAX_ITERATIONS:,} times, found {self.iterations:,}",
                "use `repeat`, a reduction or an update's `for` clause, which are not unrolled",
            )
        self.evaluate.budget.spend(loop.span, len(values))
        self.evaluate.budget.foresee(loop.span, len(values) * _least_terms(statement.body))
        for value in values:
            self.run(statement.body, LoopScope(scope, [(loop.name.text, Constant.of(value))]))
        self.iterations = outer

    def _repeat(self, statement: syntax.Repeat, scope: Scope) -> None:
        def run_round(inner: Scope, carried: set[Stage]) -> None:
            Body(self.evaluate, self.emit_call, inner, carried, self.iterations).run(statement.body, inner)

        repeats.repeat(self.evaluate, statement, scope, run_round)


def _least_terms(statements: Sequence[syntax.Statement]) -> int:
    """Those that are plain to see: the statements, and what is written in their points' values."""
    pending = [each.value for each in statements if isinstance(each, syntax.Assignment) and each.indices]
    count = len(statements)
    while pending:
        count += 1
        match pending.pop():
            case syntax.Binary(left=left, right=right):
                pending += left, right
            case syntax.Subscript(array=array, indices=indices):
                pending += array, *indices
            case syntax.Call(arguments=arguments):
                pending += (argument.value for argument in arguments)
            case _:
                pass
    return count


def _callee(node: syntax.Expression, scope: Scope) -> Pipeline | Network | None:
    callee = scope.lookup_callee(node.callee) if isinstance(node, syntax.Call) else None
    return callee if isinstance(callee, Pipeline | Network) else None


def _already_defined(stage: Stage, span: Span) -> Error:
    return span.error(
        f"`{stage.label}` is already defined, on line {stage.span.line}",
        "choose a new name; only inside `repeat` can a declared stage, an input or a result be bound again",
    )
