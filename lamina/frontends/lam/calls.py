"""Emits one pipeline's call of another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from lamina.dialects import image
from lamina.errors import Error
from lamina.frontends.lam import arithmetic, interface, shapes, syntax
from lamina.frontends.lam.arguments import match_arguments
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.expressions import Evaluator
from lamina.frontends.lam.scopes import Network, Pipeline, Scope, Value, kind_of
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Array, Origin, Scalar, Shape, Table, as_run_time, stored_type
from lamina.scalars import F32, F64, I64, Element
from lamina.wording import counted

Instantiate = Callable[[Pipeline, Mapping[str, Element], Span], str]
"""Builds a pipeline for these element types, and gives the function's name."""

EmitCall = Callable[[Evaluator, Pipeline | Network, syntax.Call, Sequence[str], Scope], list[Array]]
"""Emits a call whose results have these labels."""


def outside_stages(evaluate: Evaluator, label: str, node: syntax.Expression, scope: Scope) -> Scalar:
    """A scalar for a statement to use. Whatever it reads, it reads in a stage of its own."""
    emit = evaluate.emit
    with emit.inside(body := emit.stage_frame()):
        value = evaluate.value(node, scope)
    if isinstance(value, Scalar) and value.origin is Origin.data:
        value = Array(label, emit.stage(label, stored_type(value), (), body, value), None)
    else:
        body.discard()
    return evaluate.as_scalar(value, node.span)


def condition(evaluate: Evaluator, node: syntax.Expression, scope: Scope) -> Scalar:
    return arithmetic.truth(evaluate.emit, outside_stages(evaluate, "condition", node, scope))


def bounded(evaluate: Evaluator, value: Value, wanted: Element | None, span: Span) -> tuple[Array, Shape]:
    """An array that has extents. A table of floats takes the precision that is wanted."""
    if isinstance(value, Table):
        floats = F64 if wanted is F64 else F32
        value = evaluate.emit.table(value, floats if value.numbers.dtype == F64.dtype else I64)
    if not isinstance(value, Array):
        raise span.error(f"expected an array, found {kind_of(value)}")
    if value.shape is None:
        raise span.error(
            f"`{value.label}` is not declared, so it has no extents",
            f"declare its type and extents before its definition, as in `{value.label}: f32[H, W]`",
        )
    return value, value.shape


def call(
    evaluate: Evaluator,
    instantiate: Instantiate,
    callee: Pipeline,
    node: syntax.Call,
    labels: Sequence[str],
    scope: Scope,
) -> list[Array]:
    emit, definition = evaluate.emit, callee.definition
    check_results(node, [output.name.text for output in definition.outputs], labels)
    inner = Scope(callee.scope)
    arguments = _arguments(evaluate, callee, node, scope, inner)
    types = {key: element for key, element in inner.names.items() if isinstance(element, Element)}
    symbol = instantiate(callee, types, node.span)
    outputs = zip(labels, definition.outputs, strict=True)
    results = [_shape_at_call(evaluate, label, output, inner, node) for label, output in outputs]
    return emitted(emit, partial(func.CallOp, symbol, arguments), labels, results, node.span)


def check_results(node: syntax.Call, outputs: Sequence[str], labels: Sequence[str]) -> None:
    if len(labels) != len(outputs):
        cause = f"`{node.callee.text}` gives {counted(len(outputs), 'result')}, found {counted(len(labels), 'name')}"
        raise node.span.error(cause, f"write `{', '.join(outputs)} = ...`")


def emitted(
    emit: Emitter,
    op_giving: Callable[[Sequence[Attribute]], Operation],
    labels: Sequence[str],
    results: Sequence[Shape],
    span: Span,
) -> list[Array]:
    for label, shape in zip(labels, results, strict=True):
        shapes.require_valid_extents(emit, label, shape, span)
    op = op_giving([image.ArrayType.of(shape.element, len(shape.extents)) for shape in results])
    op.attributes["lamina.node"] = StringAttr(labels[0])
    emit.add(op)
    return [emit.shaped(*result) for result in zip(labels, op.results, results, strict=True)]


def _shape_at_call(
    evaluate: Evaluator, label: str, parameter: syntax.Parameter, inner: Scope, node: syntax.Call
) -> Shape:
    """One of the callee's types, in terms of the caller's values."""
    try:
        return shapes.shape_of(evaluate, label, replace(parameter.type, border=None), inner)
    except Error as error:
        raise node.span.as_caller_of(error, node.callee.text) from None


def array_argument(
    evaluate: Evaluator, node: syntax.Expression, scope: Scope, subject: str, element: Element | None, rank: int
) -> tuple[SSAValue, Shape]:
    with evaluate.emit.inside(unused := evaluate.emit.stage_frame()):
        value = evaluate.value(node, scope)
    unused.discard()
    array, shape = bounded(evaluate, value, element, node.span)
    if len(shape.extents) != rank:
        raise node.span.error(f"{subject} must have {counted(rank, 'axis', 'axes')}, found `{shapes.spelled(shape)}`")
    return array.value, shape


def _arguments(evaluate: Evaluator, callee: Pipeline, node: syntax.Call, scope: Scope, inner: Scope) -> list[SSAValue]:
    """The call's operands. Binds the callee's type variables, sizes and scalar parameters in `inner`."""
    emit, name = evaluate.emit, node.callee.text
    parameters = {parameter.name.text: parameter for parameter in callee.definition.parameters}
    given = match_arguments(node, list(parameters), {key for key, p in parameters.items() if p.default})
    operands: dict[str, SSAValue] = {}
    found: dict[str, Shape] = {}
    for key, parameter in parameters.items():
        if parameter.type.extents:
            wanted = Element.__members__.get(parameter.type.element.text), len(parameter.type.extents)
            operands[key], found[key] = array_argument(evaluate, given[key], scope, f"`{key}` of `{name}`", *wanted)
    scalars = {key: outside_stages(evaluate, key, value, scope) for key, value in given.items() if key not in found}

    for variable, (_, key) in interface.type_variables(callee).items():
        if key not in given:
            raise node.span.error(f"this call of `{name}` must give `{key}`, whose type decides `{variable}`")
        inner.names[variable] = found[key].element if key in found else stored_type(scalars[key])
    sizes = {size: found[key].extents[axis] for size, (key, axis) in interface.sizes(callee).items()}
    inner.names.update((size, as_run_time(extent)) for size, extent in sizes.items())

    for key, parameter in parameters.items():
        if key not in found:
            element = shapes.element_of(parameter.type.element, inner)
            value = scalars.get(key) or interface.default(callee, parameter, element, evaluate.budget)
            assert value
            fitted = shapes.fit(emit, value, element, f"`{key}` of `{name}`", given.get(key, node).span)
            inner.names[key], operands[key] = as_run_time(fitted), emit.value(fitted)
    for key, shape in found.items():
        expected = _shape_at_call(evaluate, key, parameters[key], inner, node)
        shapes.require_same(emit, expected, shape, f"`{key}` of `{name}`", given[key].span)
    return [*(operands[key] for key in parameters), *emit.values(list(sizes.values()))]
