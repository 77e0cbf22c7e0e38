"""Builds a function for each network, from its spec or from a model's file, and emits a pipeline's calls of it."""

import contextlib
import os
from collections.abc import Generator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from lamina.dialects import facts
from lamina.dialects.tensor.building import Unfit, entry_network, tensor_parameter
from lamina.dialects.tensor.ops import RunOp
from lamina.dialects.tensor.types import Type, sizes_in
from lamina.errors import Error
from lamina.frontends import models
from lamina.frontends.composites import Names
from lamina.frontends.keras import files, weights
from lamina.frontends.keras.building import Builder, Layer, Weights
from lamina.frontends.keras.graph import Model
from lamina.frontends.lam import calls, interface, shapes, syntax
from lamina.frontends.lam.arguments import match_arguments
from lamina.frontends.lam.emitter import Emitter
from lamina.frontends.lam.expressions import Evaluator
from lamina.frontends.lam.networks.layers import NetworkCall, PipelineCall
from lamina.frontends.lam.networks.specs import Callee, Spec, seed_of
from lamina.frontends.lam.scopes import Network, Pipeline, Scope
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Array, Constant, Scalar, Shape, as_run_time
from lamina.runtime import cache
from lamina.runtime.artifact import model_format
from lamina.scalars import Element
from lamina.signature import Extent, Parameter, Signature

if TYPE_CHECKING:
    from lamina.frontends.lam.functions import Program

Built = tuple[FuncOp, Signature]


class Networks:
    def __init__(self, program: "Program") -> None:
        self._program, self._budget = program, program.budget
        self._loaded: dict[syntax.Loaded, Built] = {}
        self._built: dict[tuple[Network, frozenset[tuple[str, int]]], Built] = {}
        self._callees: dict[Network, Callee] = {}
        self._in_module: set[FuncOp] = set()

    def declared(self, network: Network) -> Signature:
        """Its inputs and sizes, which are known before it is built."""
        if isinstance(definition := network.definition, syntax.Loaded):
            return self._load(definition)[1]
        inputs = self._spec(definition, network.scope, {}).inputs
        parameters = tuple(tensor_parameter(name, type) for name, type in inputs.items())
        return Signature(definition.name.text, parameters, (), tuple(sizes_in([*inputs.values()])))

    def function(self, network: Network, fixed: Mapping[str, int]) -> Built:
        key, definition = (network, frozenset(fixed.items())), network.definition
        if key not in self._built:
            with self._budget.nested(definition.span), _blaming(definition.span):
                if isinstance(definition, syntax.Loaded):
                    self._built[key] = models.specialized(*self._load(definition), definition.name.text, fixed)
                else:
                    model = (spec := self._spec(definition, network.scope, fixed)).model()
                    with self._weights(definition, network.scope, model) as source:
                        self._built[key] = _built(model, spec.inputs, source)
        return self._built[key]

    def run(
        self, evaluate: Evaluator, network: Network, node: syntax.Call, labels: Sequence[str], scope: Scope
    ) -> list[Array]:
        """A pipeline's call. The network is built for the extents that are constants there."""
        emit, declared = evaluate.emit, self.declared(network)
        given = match_arguments(node, [parameter.name for parameter in declared.parameters])
        operands, arrays, sizes = list[SSAValue](), list[tuple[Parameter, Shape, str, Span]](), dict[str, Scalar]()
        for parameter in declared.parameters:
            argument, subject = given[parameter.name], f"`{parameter.name}` of `{node.callee.text}`"
            if not parameter.extents:
                value = calls.outside_stages(evaluate, parameter.name, argument, scope)
                operands.append(emit.value(shapes.fit(emit, value, parameter.element, subject, argument.span)))
                continue
            array, shape = calls.array_argument(
                evaluate, argument, scope, subject, parameter.element, len(parameter.extents)
            )
            operands.append(array)
            arrays.append((parameter, shape, subject, argument.span))
            for extent, found in zip(parameter.extents, shape.extents, strict=True):
                if isinstance(extent, str):
                    sizes.setdefault(extent, as_run_time(found))
        for parameter, shape, subject, span in arrays:
            shapes.require_same(emit, _shape(emit, parameter, sizes), shape, subject, span)
        fixed = {name: int(extent.number) for name, extent in sizes.items() if isinstance(extent, Constant)}
        try:
            function, signature = self.function(network, fixed)
        except Error as error:
            raise node.span.as_caller_of(error, node.callee.text) from None
        calls.check_results(node, [output.name for output in signature.outputs], labels)
        if function not in self._in_module:
            self._in_module.add(function)
            self._program.add(function)
        operands += emit.values([sizes[name] for name in signature.sizes])
        results = [_shape(emit, output, sizes) for output in signature.outputs]
        return calls.emitted(emit, partial(RunOp, function.sym_name.data, operands), labels, results, node.span)

    def _spec(self, definition: syntax.Network, scope: Scope, fixed: Mapping[str, int]) -> Spec:
        return Spec(definition, scope, fixed, self._budget, self._callee)

    def _callee(self, callee: Pipeline | Network, span: Span) -> Callee:
        if isinstance(callee, Pipeline):
            return self._pipeline_layer(callee, span)
        if callee not in self._callees:
            self._callees[callee] = self._network_layer(callee, span)
        return self._callees[callee]

    def _pipeline_layer(self, pipeline: Pipeline, span: Span) -> Callee:
        def function(types: Mapping[str, Element]) -> tuple[str, Signature]:
            return self._program.instantiate(pipeline, types, span), self._program.signature(pipeline, types)

        definition = pipeline.definition
        names = [parameter.name.text for parameter in definition.parameters]
        deciders = {variable: name for variable, (_, name) in interface.type_variables(pipeline).items()}
        layer = PipelineCall(names, deciders, function, kind="Lambda", name=definition.name.text)
        return Callee(layer, len(definition.outputs))

    def _network_layer(self, network: Network, span: Span) -> Callee:
        """One that names no weights is a nested model, whose weights are among its caller's."""
        definition, declared = network.definition, self.declared(network)
        layer = partial(NetworkCall, [each.name for each in declared.parameters], declared, name=definition.name.text)

        def with_own_weights(_: Builder, fixed: Mapping[str, int]) -> FuncOp:
            return self.function(network, fixed)[0]

        if isinstance(definition, syntax.Loaded):
            return Callee(layer(with_own_weights, kind="Network"), len(declared.outputs))
        model = (spec := self._spec(definition, network.scope, {})).model()
        if definition.weights:
            return Callee(layer(with_own_weights, expanded=model.calls, kind="Network"), len(model.outputs))

        def nested(caller: Builder, _: Mapping[str, int]) -> FuncOp:
            self._budget.spend(span, len(model.parts()["layers"]))
            with self._budget.nested(span):
                return _built(model, spec.inputs, caller.source)[0]

        return Callee(layer(nested, model, model.calls, kind=model.kind), len(model.outputs))

    @contextlib.contextmanager
    def _weights(self, definition: syntax.Network, scope: Scope, model: Model) -> Generator[Weights]:
        def absent(layer: Layer, *_: object) -> NoReturn:
            cause = f"the layer `{layer.name}` has weights, but `{definition.name.text}` does not say where they are"
            raise Unfit(f'{cause}: write `weights "model.weights.h5"` or `weights random(0)` before its `{{`')

        if isinstance(source := definition.weights, syntax.Text):
            with _blaming(source.span), files.weights_in(self._noted(source), model) as stored:
                yield stored
        else:
            yield weights.random(model, seed_of(source, scope, self._budget)) if source else absent

    def _load(self, definition: syntax.Loaded) -> Built:
        if definition not in self._loaded:
            span = definition.path.span
            if not (model_format(definition.path.value) or definition.path.value.lower().endswith(".mlir")):
                cause = "`load` takes a `.keras`, `.h5` or `.onnx` model, or a saved `.mlir` network"
                raise span.error(cause, "`import` reads a `.lam` file")
            path = self._noted(definition.path)
            try:
                module, others = models.read(path)
            except Error as error:
                cause, _, help = str(error).partition("\n = help: ")
                raise span.error(cause, help) from None
            self._program.files.update(others)
            function = entry_network(module)
            assert function
            self._loaded[definition] = function, facts.signature(module)
        return self._loaded[definition]

    def _noted(self, written: syntax.Text) -> str:
        """The path of a file, whose content the cache will watch."""
        path = os.path.join(os.path.dirname(written.span.file.path), written.value)
        if not written.value.isprintable() or not os.path.isfile(path):
            cause = f"cannot read {path if path.isprintable() else 'that path'}: there is no such file"
            raise written.span.error(cause, "the path is relative to this file")
        try:
            if os.path.abspath(path) not in self._program.files:
                self._program.files[os.path.abspath(path)] = cache.of_file(path)
        except OSError as error:
            raise written.span.error(f"cannot read {path}: {error.strerror}") from None
        return path


@contextlib.contextmanager
def _blaming(span: Span) -> Generator[None]:
    try:
        yield
    except Unfit as problem:
        raise span.error(str(problem)) from None


def _built(model: Model, inputs: Mapping[str, Type], source: Weights) -> Built:
    net, names = Builder(model.name, source), Names(*inputs, *sizes_in([*inputs.values()]))
    return net.finished(model.run(net, [net.input(name, *type) for name, type in inputs.items()], names))


def _shape(emit: Emitter, parameter: Parameter, sizes: Mapping[str, Scalar]) -> Shape:
    def scalar(extent: Extent) -> Scalar:
        if isinstance(extent, list):
            return emit.operation(str(extent[0]), *map(scalar, extent[1:]))
        return sizes[extent] if isinstance(extent, str) else Constant.of(extent)

    return Shape(parameter.element, tuple(map(scalar, parameter.extents)))
