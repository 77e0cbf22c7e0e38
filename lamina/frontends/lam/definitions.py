"""Emits a stage's definition and its updates."""

from dataclasses import replace

from lamina.dialects import image
from lamina.frontends.lam import arithmetic, shapes, syntax
from lamina.frontends.lam.arguments import check_distinct
from lamina.frontends.lam.emitter import Frame
from lamina.frontends.lam.expressions import Evaluator, check_rank
from lamina.frontends.lam.scopes import Scope, kind_of
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.stages import Stage
from lamina.frontends.lam.values import Array, Computed, Constant, Origin, Scalar, Shape
from lamina.scalars import I64


class LoopScope(Scope):
    """Binds the name of an unrolled `for`."""


def define(evaluate: Evaluator, stage: Stage, statement: syntax.Assignment, scope: Scope) -> None:
    """A first statement with indices."""
    emit, names = evaluate.emit, [_new_index(node, stage, scope) for node in statement.indices]
    check_distinct(names)
    shapes.check_axes(len(names), statement.span)
    if stage.shape:
        check_rank(stage.label, stage.rank, len(names), statement.span)
    with emit.inside(body := emit.stage_frame()):
        indices = [(name.text, Computed(emit.argument(name.text, I64), Origin.data)) for name in names]
        value = evaluate.scalar(statement.value, Scope(scope, indices))
    finish_definition(evaluate, stage, body, value, statement.value.span)


def finish_definition(evaluate: Evaluator, stage: Stage, body: Frame, value: Scalar, span: Span) -> None:
    """Gives the stage its first value, which was evaluated in `body`."""
    emit, element = evaluate.emit, stage.shape.element if stage.shape else value.type
    arithmetic.check_storable(value, element, stage.label, span)
    working = arithmetic.working_type(element, value)
    with emit.inside(body):
        value = emit.convert(value, working)
    if not body.block.args:
        stage.shape = stage.shape or Shape(element, ())
    if body.block.args or value.origin is Origin.data:
        stage.draft = emit.stage(stage.label, working, stage.shape.extents if stage.shape else (), body, value)
    else:
        body.discard()
        stage.draft = value


def _new_index(node: syntax.Expression, stage: Stage, scope: Scope) -> syntax.Name:
    help = f"define all of `{stage.label}` first, with a new name on each axis; later statements can update parts of it"
    if not isinstance(node, syntax.Name):
        raise node.span.error(
            f"this is the first statement for `{stage.label}`, so each index must be a new name", help
        )
    if (found := scope.find_local(node)) is not None:
        raise node.span.error(f"`{node.text}` is already {kind_of(found)}, so it cannot name an axis", help)
    return node


def update(evaluate: Evaluator, stage: Stage, statement: syntax.Assignment, scope: Scope) -> None:
    emit, label, shape = evaluate.emit, stage.label, _updatable(stage, statement.span)
    check_rank(label, stage.rank, len(statement.indices), statement.span)
    source = stage.reopen(emit, shape)
    type = image.array_type(source)
    inner = Scope(scope)
    with emit.inside(emit.stage_frame()) as body:
        whole_axes: dict[int, tuple[str, Scalar]] = {}
        for axis, name in _whole_axes(statement, scope).items():
            index = evaluate.open_range(name, Constant.of(0), shape.extents[axis], Constant.of(1))
            inner.names[name.text], whole_axes[axis] = index, (name.text, index)
        current = stage.final = Array(label, emit.argument(label, type), shape, whole_axes)
        evaluate.open_clauses(statement.clauses, inner)
        indices = evaluate.indices(label, stage.rank, statement.indices, inner, statement.span)
        value = evaluate.scalar(statement.value, inner)
        outside = statement.span.diagnostic(
            f"`{label}` is updated outside its extents", "clamp the index, or leave such points out with `if`"
        )
        if statement.operator != "=":
            old = emit.read(replace(current, shape=replace(shape, border=None, fill=None)), indices, lambda: outside)
            value = arithmetic.binary(emit, statement.operator[0], old, value, statement.span)
        arithmetic.check_storable(value, shape.element, label, statement.value.span)
        stored = emit.value(emit.convert(value, type.element))
        emit.add(image.StoreOp(stored, emit.values(indices), emit.error(outside) if indices else None))
    stage.draft, stage.final, stage.first_use = emit.result(image.UpdateOp(source, body), label), None, None


def _updatable(stage: Stage, span: Span) -> Shape:
    label = stage.label
    if stage.is_input:
        raise span.error(f"`{label}` is an input, which cannot be updated", "give the new value a new name")
    if stage.shape is None:
        raise span.error(
            f"`{label}` is defined on line {stage.span.line}, and only a declared stage can be updated",
            f"use a new name, or declare its type and extents before that line: `{label}: f32[...]`",
        )
    if stage.first_use:
        raise span.error(
            f"`{label}` is updated after its use on line {stage.first_use.line}",
            "a use sees only the final value: move it below the last update, or use a new name or a family, `t(j)`",
        )
    return stage.shape


def _whole_axes(statement: syntax.Assignment, scope: Scope) -> dict[int, syntax.Name]:
    """The new names on the left of an update."""
    bound = {clause.name.text for clause in statement.clauses if isinstance(clause, syntax.Loop)}
    found: dict[int, syntax.Name] = {}
    for axis, node in enumerate(statement.indices):
        if not isinstance(node, syntax.Name) or node.text in bound:
            continue
        owner = next((outer for outer in scope.outwards() if outer.own(node.text) is not None), None)
        kind = kind_of(owner.lookup(node)) if owner else None
        if isinstance(owner, LoopScope) or kind in ("an array", "a table"):
            continue
        if kind == "a scalar":
            raise node.span.error(
                f"`{node.text}` is a scalar, but alone here it looks like a new name that covers the whole axis",
                f"write `{node.text} + 0` for that one element, or choose another name for the whole axis",
            )
        bound.add(node.text)
        found[axis] = node
    return found
