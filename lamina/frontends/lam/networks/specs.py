"""Runs the lines of a layer spec, as Python would run them with Keras, to get the graph of its layers."""

import keyword
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from lamina.dialects.tensor import dims
from lamina.dialects.tensor.dims import Dim, Size
from lamina.dialects.tensor.types import Type
from lamina.frontends.keras import table
from lamina.frontends.keras.building import Layer, snake_case
from lamina.frontends.keras.graph import Call, Model, Tensor
from lamina.frontends.keras.layers.core import Identity
from lamina.frontends.keras.operations import OPERATIONS, Operation
from lamina.frontends.keras.options import BadArgument, shown
from lamina.frontends.keras.trees import leaves
from lamina.frontends.lam import interface, shapes, syntax
from lamina.frontends.lam.arguments import check_distinct, positional
from lamina.frontends.lam.constants import ConstantEvaluator
from lamina.frontends.lam.expressions import length, range_arguments
from lamina.frontends.lam.limits import Budget
from lamina.frontends.lam.scopes import Network, Pipeline, Scope, kind_of
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Constant, Table
from lamina.scalars import MAX_EXTENT, Element
from lamina.wording import counted, did_you_mean, each_of

_ON_TENSORS = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide", "%": "mod", "**": "power",
    "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "==": "equal", "!=": "not_equal",
    "&": "logical_and", "|": "logical_or", "^": "logical_xor",
}  # fmt: skip
_ON_A_TENSOR = {"-": "negative", "~": "logical_not"}
_ON_SIZES = {"+": "add", "-": "sub", "*": "mul", "//": "floordiv", "%": "mod"}
_HINTS = {
    "Input": "a network's inputs are its parameters",
    "InputLayer": "a network's inputs are its parameters",
    "Lambda": "write its function as a `pipeline`, which a network can call",
}


class Callee(NamedTuple):
    """A pipeline or a network, as a layer that has so many results."""

    layer: Layer
    results: int


class Spec:
    """A value here is a number, text, None, a size, a layer, a `Tensor`, or a list of values."""

    def __init__(
        self,
        definition: syntax.Network,
        scope: Scope,
        fixed: Mapping[str, int],
        budget: Budget,
        callee: Callable[[Pipeline | Network, Span], Callee],
    ) -> None:
        self._definition, self._scope, self._budget, self._callee = definition, scope, budget, callee
        self._names: dict[str, Any] = {"None": None}
        self._layer_names, self._automatic = set[str](), Counter[str]()
        self._unsupported: dict[str, syntax.Name] = {}
        self._previous: Any = None
        self._is_chain = True
        check_distinct(parameter.name for parameter in definition.parameters)
        for size in interface.sizes_among(definition.parameters, scope):
            if keyword.iskeyword(size):
                raise definition.span.error(
                    f"`{size}` cannot name a size", "an extent that varies has a name, such as `N`"
                )
            self._names[size] = fixed.get(size, dims.size(size))
        self.inputs = {parameter.name.text: self._type(parameter) for parameter in definition.parameters}

    def _type(self, parameter: syntax.Parameter) -> Type:
        type, name = parameter.type, parameter.name.text
        if type.border or parameter.default or shapes.is_type_variable(type.element):
            help = "a pipeline can have them, and call this network"
            raise parameter.span.error("a network's input cannot have a border, a default or a type variable", help)
        shapes.check_axes(len(type.extents), type.span)
        extents: list[Dim] = []
        for node in type.extents:
            extent = self.value(node)
            if not (isinstance(extent, Size) or (_is_integer(extent) and 0 <= extent <= MAX_EXTENT)):
                cause = f"an extent of `{name}` must be a size or from 0 to {MAX_EXTENT}, found {_kind(extent)}"
                raise node.span.error(cause, "an extent that varies has a name, such as `N`")
            extents.append(extent)
        return Type(shapes.element_of(type.element, self._scope), tuple(extents))

    def model(self) -> Model:
        definition = self._definition
        inputs = {name: Call(Identity(kind="InputLayer", name=name), definition.span.error) for name in self.inputs}
        self._names.update((name, Tensor(call)) for name, call in inputs.items())
        self._previous = given = (
            [*map(Tensor, inputs.values())] if len(inputs) != 1 else self._names[next(iter(inputs))]
        )
        match definition.body:
            case [*steps, syntax.Return(span, value)]:
                self._run(steps)
                self._previous, self._is_chain = self._tensors(self.value(value), span), False
            case steps:
                self._run(steps)
                if self._previous is given:
                    raise definition.span.error(
                        f"`{definition.name.text}` calls no layers", "add one, such as `ReLU()`"
                    )
        self._check_supported()
        outputs = [(tensor.call.layer.name, tensor) for tensor in leaves(self._previous)]
        return Model(inputs, outputs, kind="Sequential" if self._is_chain else "Functional", name=definition.name.text)

    def _run(self, steps: Sequence[syntax.Step]) -> None:
        for step in steps:
            with self._budget.nested(step.span):
                match step:
                    case syntax.Return():
                        raise step.span.error("`return` must be the last line of a network")
                    case syntax.StepsFor():
                        self._unroll(step)
                    case syntax.Naming():
                        self._name(step)
                    case _:
                        if isinstance(value := self.value(step), Callee):
                            self._previous = self._call(value, [self._previous], {}, step.span)
                        else:
                            self._previous, self._is_chain = self._tensors(value, step.span), False

    def _unroll(self, step: syntax.StepsFor) -> None:
        over = step.loop.over
        if isinstance(over, syntax.Call) and over.callee.text == "range":
            bounds = [self._number(bound) for bound in range_arguments(over)]
            known = replace(over, arguments=[syntax.Argument(bound.span, None, bound) for bound in bounds])
            values = ConstantEvaluator(self._budget).unrolled(replace(step.loop, over=known), self._scope)
            self._budget.spend(over.span, length(values))
        elif not isinstance(values := self.value(over), list):
            raise over.span.error(f"expected `range(...)` or a list, found {_kind(values)}")
        for value in cast(Sequence[Any], values):
            self._names[step.loop.name.text] = value
            self._run(step.body)

    def _name(self, step: syntax.Naming) -> None:
        check_distinct(step.targets)
        value, count = self.value(step.value), len(step.targets)
        values: Any = [value] if count == 1 else value
        if not isinstance(values, list) or len(cast(list[Any], values)) != count:
            raise step.span.error(f"there are {counted(count, 'name')} here, for {_kind(value)}")
        self._names.update(zip((target.text for target in step.targets), cast(list[Any], values), strict=True))
        if _are_tensors(value):
            self._previous, self._is_chain = value, False

    def _tensors(self, value: Any, span: Span) -> Any:
        if not _are_tensors(value):
            help = "call it, as in `ReLU()(x)`" if isinstance(value, Callee) else None
            raise span.error(f"expected tensors, found {_kind(value)}", help)
        return value

    def value(self, node: syntax.Expression) -> Any:
        with self._budget.nested(node.span):
            match node:
                case syntax.Text():
                    return node.value
                case syntax.Name():
                    return self._named(node)
                case syntax.Rows() | syntax.Items():
                    return self._list([*map(self.value, node.items)], node.span)
                case syntax.Applied():
                    return self._apply(self.value(node.layer), node)
                case syntax.Call():
                    return self._called(node)
                case syntax.Path():
                    return self._dotted(node)
                case syntax.Subscript():
                    return self._item(node)
                case syntax.Conditional():
                    return self.value(node.then if self._number(node.condition).value else node.otherwise)
                case syntax.Unary() | syntax.Binary() | syntax.Comparison():
                    return self._operator(node)
                case syntax.Number() | syntax.Reduce():
                    return self._folded(node)

    def _list(self, items: list[Any], span: Span) -> list[Any]:
        """Its items count each time, since a list of lists can double with every line."""
        self._budget.spend(span, sum(_weight(item) for item in items))
        return items

    def _folded(self, node: syntax.Expression) -> bool | int | float:
        return ConstantEvaluator(self._budget).constant(node, self._scope).number

    def _number(self, node: syntax.Expression) -> syntax.Number:
        return _as_number(self.value(node), node.span)

    def _named(self, name: syntax.Name) -> Any:
        if name.text in self._names:
            return self._names[name.text]
        if self._scope.find(name.text) is None:
            if name.text in table.LAYERS | table.ALIASES:
                raise name.span.error(f"`{name.text}` is a kind of layer", f"make one, as in `{name.text}(...)`")
            if similar := did_you_mean(name.text, self._names):
                raise name.span.error(f"`{name.text}` is not defined", similar)
        match found := self._scope.lookup(name):
            case Constant():
                return found.number
            case Table():
                return found.numbers.tolist()
            case Pipeline() | Network():
                return self._callee(found, name.span)
            case Element():
                return found.value
            case _:
                raise name.span.error(f"`{name.text}` is {kind_of(found)}, so it must be called")

    def _called(self, node: syntax.Call) -> Any:
        name = node.callee.text
        found = self._scope.find(name)
        if name in self._names or isinstance(found, Pipeline | Network):
            return self._apply(self._named(node.callee), node)
        if found is None and (name[0].isupper() or did_you_mean(name, table.LAYERS)):
            return self._new_layer(node)
        self._scope.lookup(node.callee)
        numbers = [replace(argument, value=self._number(argument.value)) for argument in node.arguments]
        return self._folded(replace(node, arguments=numbers))

    def _dotted(self, node: syntax.Path) -> Any:
        *prefix, last = node.parts
        path = [part.text if isinstance(part, syntax.Name) else "" for part in prefix]
        if path not in (["ops"], ["keras", "ops"]) or not isinstance(last, syntax.Call):
            help = "write a layer's name alone, as in `Dense(10)`"
            raise node.span.error("the only dotted names in a network are calls such as `ops.mean(x, axis=1)`", help)
        return self._operation(last.callee, *self._arguments(last.arguments), node.span)

    def _item(self, node: syntax.Subscript) -> Any:
        value = self.value(node.array)
        for index in node.indices:
            if not isinstance(value, list):
                help = "to take part of a tensor, use `Cropping2D` or `ops.split`"
                raise node.array.span.error(f"expected a list, found {_kind(value)}", help)
            items = cast(list[Any], value)
            if not (_is_integer(place := self.value(index)) and -len(items) <= place < len(items)):
                raise index.span.error(f"{_kind(items)} has no item at {_kind(place)}", "indices count from 0")
            value = items[place]
        return value

    def _operator(self, node: syntax.Unary | syntax.Binary | syntax.Comparison) -> Any:
        if isinstance(node, syntax.Unary):
            sign, parts, functions = node.operator, [node.operand], _ON_A_TENSOR
        elif isinstance(node, syntax.Binary):
            sign, parts, functions = node.operator, [node.left, node.right], _ON_TENSORS
        else:
            sign = node.links[0][0] if len(node.links) == 1 else ""
            parts, functions = [node.first, *(operand for _, operand in node.links)], _ON_TENSORS
        values = [*map(self.value, parts)]
        if any(isinstance(value, Tensor) for value in values) and sign in functions:
            return self._operation(syntax.Name(node.span, functions[sign]), values, {}, node.span)
        if any(isinstance(v, Size) for v in values) and all(isinstance(v, Dim) for v in values) and sign in _ON_SIZES:
            try:
                return dims.OPERATIONS[_ON_SIZES[sign]](*[0, *values][-2:])
            except OverflowError as problem:
                raise node.span.error(str(problem)) from None
        first, *others = (_as_number(value, part.span) for value, part in zip(values, parts, strict=True))
        if isinstance(node, syntax.Comparison):
            links = [(sign, number) for (sign, _), number in zip(node.links, others, strict=True)]
            return self._folded(syntax.Comparison(node.span, first, [*links]))
        return self._folded(syntax.Binary(node.span, sign, first, *others) if others else replace(node, operand=first))

    def _arguments(self, arguments: Sequence[syntax.Argument]) -> tuple[list[Any], dict[str, Any]]:
        check_distinct(argument.keyword for argument in arguments if argument.keyword)
        by_position, by_name = list[Any](), dict[str, Any]()
        for argument in arguments:
            if by_name and not argument.keyword:
                raise argument.span.error("an argument by position follows one by name", "name this one too")
            value = self.value(argument.value)
            self._budget.spend(argument.span, _weight(value))
            value = value.layer if isinstance(value, Callee) else value
            if argument.keyword:
                by_name[argument.keyword.text] = value
            else:
                by_position.append(value)
        return by_position, by_name

    def _automatic_name(self, kind: str) -> str:
        stem = snake_case(kind)
        self._automatic[stem] += 1
        return f"{stem}_{self._automatic[stem] - 1}".removesuffix("_0")

    def _new_layer(self, node: syntax.Call) -> Callee:
        kind = table.ALIASES.get(node.callee.text, node.callee.text)
        if kind not in table.LAYERS:
            self._unsupported.setdefault(kind, node.callee)
            return Callee(Identity(kind=kind, name=kind), 1)
        by_position, by_name = self._arguments(node.arguments)
        by_name["name"] = by_name.get("name") or self._automatic_name(kind)
        try:
            layer = table.created(kind, by_position, by_name)
        except BadArgument as problem:
            culprits = node.arguments[problem.position :] if problem.position is not None else []
            raise (culprits[0] if culprits else node).span.error(str(problem), problem.help) from None
        if layer.name in self._layer_names:
            raise node.span.error(f"another layer is called `{layer.name}`", "each needs a name of its own")
        self._layer_names.add(layer.name)
        return Callee(layer, 1)

    def _operation(self, name: syntax.Name, by_position: list[Any], by_name: dict[str, Any], span: Span) -> Any:
        if name.text not in OPERATIONS:
            self._unsupported.setdefault(f"ops.{name.text}", name)
        function = OPERATIONS.get(name.text, OPERATIONS["linear"])
        layer = Operation(function, {}, kind=f"ops.{name.text}", name=self._automatic_name(name.text))
        if name.text not in ("split", "unstack"):
            return self._call(Callee(layer, 1), by_position, by_name, span)
        match [*by_position[1:2], by_name.get("indices_or_sections") or by_name.get("num")][0]:
            case int(count) if count > 0:
                pass
            case [*ends]:
                count = len(ends) + 1
            case _:
                raise span.error(f"the second argument of `ops.{name.text}` must say how many parts there are")
        self._budget.spend(span, count)
        return [*leaves(self._call(Callee(layer, count), by_position, by_name, span))]

    def _apply(self, callee: Any, node: syntax.Call | syntax.Applied) -> Any:
        if not isinstance(callee, Callee):
            raise node.span.error(f"expected a layer to call, found {_kind(callee)}")
        return self._call(callee, *self._arguments(node.arguments), node.span)

    def _call(self, callee: Callee, by_position: list[Any], by_name: dict[str, Any], span: Span) -> Any:
        call = Call(callee.layer, span.error, by_position, by_name)
        return Tensor(call) if callee.results == 1 else [Tensor(call, k) for k in range(callee.results)]

    def _check_supported(self) -> None:
        if self._unsupported:
            first, name = next(iter(self._unsupported.items()))
            known = [*table.LAYERS, *table.ALIASES, *(f"ops.{name}" for name in OPERATIONS)]
            help = _HINTS.get(first) or did_you_mean(first, known)
            raise name.span.error(f"Lamina does not support {each_of(self._unsupported)}", help)


def seed_of(node: syntax.Expression, scope: Scope, budget: Budget) -> int:
    """Of `weights random(0)`."""
    if isinstance(node, syntax.Call) and node.callee.text == "random" and len(node.arguments) == 1:
        seed = ConstantEvaluator(budget).constant(positional(node)[0], scope).number
        if _is_integer(seed) and seed >= 0:
            return int(seed)
    raise node.span.error("expected a path in quotes, or `random(0)` with a seed from 0")


def _is_integer(value: Any) -> bool:
    return type(value) is int


def _weight(value: Any) -> int:
    """How many values a list holds, at any depth."""
    return sum(1 + _weight(item) for item in cast(list[Any], value)) if isinstance(value, list) else 0


def _are_tensors(value: Any) -> bool:
    found = [*leaves(value)]
    return bool(found) and all(isinstance(leaf, Tensor) for leaf in found)


def _as_number(value: Any, span: Span) -> syntax.Number:
    if not isinstance(value, int | float):
        help = "the functions of tensors are in `ops`, as in `ops.abs(x)`" if isinstance(value, Tensor) else None
        raise span.error(f"expected a number that is known at compile time, found {_kind(value)}", help)
    return syntax.Number(span, value)


def _kind(value: Any) -> str:
    if isinstance(value, list):
        return f"a list of {len(cast(list[Any], value))}"
    return "a tensor" if isinstance(value, Tensor) else "a layer" if isinstance(value, Callee) else shown(value)
