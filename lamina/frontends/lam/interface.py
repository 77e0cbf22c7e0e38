"""What a pipeline's signature introduces: type variables, sizes and defaults."""

from collections.abc import Collection, Sequence

from lamina.frontends.lam import shapes, syntax
from lamina.frontends.lam.constants import ConstantEvaluator
from lamina.frontends.lam.limits import Budget
from lamina.frontends.lam.scopes import BUILTINS, Ambiguous, Pipeline, Scope
from lamina.frontends.lam.values import Constant
from lamina.scalars import Element


def type_variables(pipeline: Pipeline) -> dict[str, tuple[int, str]]:
    """The position and name of the parameter that decides each variable: its first array, or else its first scalar."""
    found: dict[str, tuple[int, str]] = {}
    for position, parameter in sorted(enumerate(pipeline.definition.parameters), key=lambda p: not p[1].type.extents):
        if shapes.is_type_variable(parameter.type.element):
            found.setdefault(parameter.type.element.text, (position, parameter.name.text))
    return found


def sizes(pipeline: Pipeline) -> dict[str, tuple[str, int]]:
    """The parameter and axis that bind each size, in order of first appearance."""
    definition = pipeline.definition
    return sizes_among(definition.parameters, pipeline.scope, definition.outputs, type_variables(pipeline))


def sizes_among(
    parameters: Sequence[syntax.Parameter],
    scope: Scope,
    outputs: Sequence[syntax.Parameter] = (),
    variables: Collection[str] = (),
) -> dict[str, tuple[str, int]]:
    taken = {parameter.name.text for parameter in (*parameters, *outputs)}
    found: dict[str, tuple[str, int]] = {}
    for parameter in parameters:
        for axis, extent in enumerate(parameter.type.extents):
            if not isinstance(extent, syntax.Name) or extent.text in taken:
                continue
            if extent.text in variables:
                raise extent.span.error(f"`{extent.text}` is both a type variable and a size", "rename one of them")
            outer = scope.find(extent.text)
            if not isinstance(outer, Constant | Ambiguous) or outer is BUILTINS.own(extent.text):
                found.setdefault(extent.text, (parameter.name.text, axis))
    return found


def default(pipeline: Pipeline, parameter: syntax.Parameter, element: Element, budget: Budget) -> Constant | None:
    if parameter.default is None:
        return None
    evaluate = ConstantEvaluator(budget)
    value = evaluate.constant(parameter.default, pipeline.scope)
    fitted = shapes.fit(evaluate.emit, value, element, f"`{parameter.name.text}`", parameter.default.span)
    assert isinstance(fitted, Constant)
    return fitted
