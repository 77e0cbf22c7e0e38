"""Walks a model's graph, its branches and its functions, adding each node's layers to one network."""

import contextlib
import graphlib
import itertools
from collections import ChainMap
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, ValueInfoProto
from onnx.defs import OpSchema
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import VerifyException

from lamina.dialects.checks import expect, expect_count, fail
from lamina.dialects.tensor import dims
from lamina.dialects.tensor.building import MAX_LAYERS, Unfit
from lamina.dialects.tensor.dims import Dim
from lamina.errors import Error, diagnostic
from lamina.frontends.composites import Names, identifier
from lamina.frontends.onnx import operators
from lamina.frontends.onnx.files import ModelFile, Unsupported, element_for
from lamina.frontends.onnx.network import Net, Tensor
from lamina.frontends.onnx.table import known
from lamina.wording import each_of

OLDEST_OPSET, NEWEST_OPSET = 11, 29
_MAX_NODES = 2 * MAX_LAYERS
_MAX_DEPTH = 32
_SHOWN_LAYERS = 3
_UNNAMED_SIZES = ("", "?", "None", "-1")

Stored = TensorProto | SparseTensorProto
Value = Tensor | Stored | None
"""Weights are read when they are first used. None stands for what an unsupported node would have given."""


@dataclass(frozen=True)
class Scope:
    opsets: Mapping[str, int]
    values: ChainMap[str, Value] = field(default_factory=ChainMap[str, Value])
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict[str, AttributeProto])
    """Those that the function was called with."""
    absent: frozenset[str] = frozenset([""])
    """The names of optional inputs that were left out."""
    prefix: str = ""
    depth: int = 0


class Importer:
    def __init__(self, file: ModelFile) -> None:
        self.file, self.net = file, Net(identifier(Path(file.path).stem))
        self.functions = {(each.domain, each.name, each.overload): each for each in file.model.functions}
        self._unsupported, self._faults = dict[str, dict[str, None]](), list[str]()
        self._names, self._sizes, self._nodes = Names("out"), dict[str, Dim](), 0
        self._function_nodes: dict[tuple[str, str, str], int] = {}

    def module(self) -> ModuleOp:
        graph, scope = self.file.model.graph, Scope(_opsets(self.file.model))
        weights = _weights(graph)
        inputs = [(self._names.fresh(str(each.name)), each) for each in graph.input if each.name not in weights]
        names = [self._names.fresh(str(each.name)) for each in graph.output]
        for name, each in inputs:
            scope.values[each.name] = None
            with self._about("the input", each.name, "an input"):
                scope.values[each.name] = self._input(name, each)
        results = self._graph(graph, scope)
        if self._unsupported or self._faults:
            raise Error(self._everything_unsupported() if self._unsupported else self._faults[0])
        kept = {*results}
        for op in [*reversed(self.net.block.ops)]:
            if not op.results[0].first_use and op.results[0] not in kept:
                self.net.block.erase_op(op)
        return self.net.module(dict(zip(names, cast(list[Tensor], results), strict=True)))

    def _everything_unsupported(self) -> str:
        lines = [f"{self.file.path} has what Lamina does not support:"]
        for what, layers in sorted(self._unsupported.items()):
            more = f", and {len(layers) - _SHOWN_LAYERS} more" if len(layers) > _SHOWN_LAYERS else ""
            lines.append(f"  {what}, in {each_of(itertools.islice(layers, _SHOWN_LAYERS))}{more}")
        return diagnostic("\n".join(lines), help="docs/onnx.md lists the operators and their limits")

    @contextlib.contextmanager
    def _about(self, noun: str, name: str, kind: str) -> Generator[None]:
        """Notes a fault or something unsupported. The walk goes on, so that one error can list all that is."""
        try:
            yield
        except Unsupported as lack:
            self._unsupported.setdefault(f"{kind} with {lack}" if lack.args else kind, {})[name] = None
        except (Unfit, VerifyException, OverflowError) as problem:
            subject, cause = f"{noun} `{name}`", str(problem)
            cause = cause.removeprefix(f"{subject} ")
            self._faults.append(f"{self.file.path}: {subject}{'' if _is_predicate(cause) else ':'} {cause}")

    def _input(self, name: str, info: ValueInfoProto) -> Tensor:
        if (kind := info.type.WhichOneof("value")) != "tensor_type":
            expect(kind is not None, "a type", "none")
            raise Unsupported(f"a {str(kind).replace('_', ' ')}")
        type = info.type.tensor_type
        if not type.HasField("shape"):
            raise Unsupported("no declared shape")
        shape = [self._extent(dim, f"{name}_{axis}") for axis, dim in enumerate(type.shape.dim)]
        return self.net.input(name, element_for(type.elem_type), shape)

    def _extent(self, dim: onnx.TensorShapeProto.Dimension, default: str) -> Dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        if dim.dim_param in _UNNAMED_SIZES:
            return dims.size(self._names.fresh(default))
        if dim.dim_param not in self._sizes:
            self._sizes[dim.dim_param] = dims.size(self._names.fresh(str(dim.dim_param)))
        return self._sizes[dim.dim_param]

    def _graph(self, graph: GraphProto, outer: Scope) -> list[Tensor | None]:
        scope = replace(outer, values=outer.values.new_child({**_weights(graph)}), depth=outer.depth + 1)
        return self._body(graph.node, [output.name for output in graph.output], scope)

    def _body(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Tensor | None]:
        if scope.depth > _MAX_DEPTH:
            raise Error(f"{self.file.path}: its functions and branches are nested more than {_MAX_DEPTH} deep")
        if self._nodes + self._expanded(nodes, scope.depth) > _MAX_NODES:
            raise Error(f"{self.file.path}: a model has at most {_MAX_NODES:,} nodes")
        self._nodes += len(nodes)
        for node in self._in_order(nodes, scope):
            results: Iterable[Value] = ()
            with self._about("the layer", label := _label(node, scope), f"`{_kind(node)}`"):
                results = self._node(node, label, scope)
            for name, result in zip(node.output, itertools.chain(results, itertools.repeat(None)), strict=False):
                if name:
                    scope.values[name] = result
        found: list[Tensor | None] = []
        for name in outputs:
            with self._about("the output", name, "an output"):
                found.append(self._tensor(name, scope))
        return found

    def _expanded(self, nodes: Sequence[NodeProto], depth: int) -> int:
        """How many there are with those of the functions that they call. A branch counts only once it is taken."""
        count = len(nodes)
        for node in nodes if self.functions and depth <= _MAX_DEPTH else ():
            if function := self.functions.get(key := (node.domain, node.op_type, node.overload)):
                if key not in self._function_nodes:
                    self._function_nodes[key] = 0  # for one that calls itself, which its depth will stop
                    self._function_nodes[key] = self._expanded(function.node, depth + 1)
                count += self._function_nodes[key]
        return count

    def _in_order(self, nodes: Sequence[NodeProto], scope: Scope) -> Sequence[NodeProto]:
        """They should be in order already, but tools that edit graphs do not all keep them so."""
        makers = dict[str, int]()
        for place, node in enumerate(nodes):
            for name in filter(None, node.output):
                if name in makers or name in scope.values.maps[0]:
                    raise Error(f"{self.file.path}: the layer `{_label(node, scope)}` defines `{name}` again")
                makers[name] = place
        needs = {k: [makers[name] for name in _uses(node) if name in makers] for k, node in enumerate(nodes)}
        if all(earlier < place for place, needed in needs.items() for earlier in needed):
            return nodes
        try:
            return [nodes[place] for place in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError as cycle:
            label = _label(nodes[int(cycle.args[1][0])], scope)
            raise Error(f"{self.file.path}: the layer `{label}` depends on its own result") from None

    def _tensor(self, name: str, scope: Scope) -> Tensor | None:
        values = next((values for values in scope.values.maps if name in values), None)
        if values is None:
            fail(f"an input, weights or a layer to give `{name}`", "none")
        if isinstance(value := values[name], Stored):
            values[name] = None
            with self._about("the tensor", name, "a tensor"):
                values[name] = self.net.constant(self.file.values(value))
        return cast(Tensor | None, values[name])

    def _node(self, node: NodeProto, label: str, scope: Scope) -> Sequence[Value]:
        self.net.label = label
        given = [None if name in scope.absent else self._tensor(name, scope) for name in node.input]
        attributes = _attributes(node, scope)
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, given, attributes, replace(scope, prefix=f"{label}/"))
        operator = operators.OPERATORS.get(_kind(node))
        if not operator and _kind(node) != "If":
            for branch in _branches(node):
                self._note_operators(branch, scope)
            raise Unsupported
        schema = _schema(node.op_type, scope.opsets.get(""))
        _check(node, attributes, schema, scope)
        if not operator:
            return self._branch(node, given[0], attributes, scope)
        options = operator.options({name: self._option(attribute) for name, attribute in attributes.items()})
        if any(tensor is None and name not in scope.absent for name, tensor in zip(node.input, given, strict=True)):
            return ()
        count = max((place + 1 for place, name in enumerate(node.output) if name), default=0)
        made = operator(self.net, given, options, version=schema.since_version, outputs=len(node.output))
        if len(results := [*itertools.islice(made, count)]) < count:
            raise Unsupported(f"{count} outputs")
        return results

    def _option(self, attribute: AttributeProto) -> Any:
        match value := onnx.helper.get_attribute_value(attribute):
            case bytes():
                return value.decode(errors="replace")
            case TensorProto() | SparseTensorProto():
                return self.file.values(value)
            case _:
                return value

    def _call(
        self,
        function: FunctionProto,
        node: NodeProto,
        given: Sequence[Value],
        attributes: Mapping[str, AttributeProto],
        outer: Scope,
    ) -> Sequence[Value]:
        for noun, used, allowed in (("inputs", node.input, function.input), ("outputs", node.output, function.output)):
            expect(len(used) <= len(allowed), f"at most {len(allowed)} {noun}", len(used))
        triples = zip(function.input, node.input, given, strict=False)
        values = {inner: tensor for inner, name, tensor in triples if name not in outer.absent}
        scope = replace(
            outer,
            opsets={**outer.opsets, **_opsets(function)},
            values=ChainMap(values),
            attributes={**{default.name: default for default in function.attribute_proto}, **attributes},
            absent=frozenset(["", *function.input]) - values.keys(),
            depth=outer.depth + 1,
        )
        return self._body(function.node, function.output[: len(node.output)], scope)

    def _branch(
        self, node: NodeProto, condition: Tensor | None, attributes: Mapping[str, AttributeProto], scope: Scope
    ) -> Sequence[Value]:
        if condition is None or self.net.known(condition) is None:
            for branch in _branches(node):
                self._note_operators(branch, scope)
        if condition is None:
            return ()
        truth = known(self.net, condition, "cond")
        expect(truth.size == 1, "one value as `cond`", truth.size)
        results = self._graph(attributes["then_branch" if truth.item() else "else_branch"].g, scope)
        expect_count(results, len(node.output), "output")
        return results

    def _note_operators(self, graph: GraphProto, scope: Scope) -> None:
        """The unsupported ones in a graph that cannot be imported."""
        for node in graph.node:
            is_local = (node.domain, node.op_type, node.overload) in self.functions
            if not is_local and _kind(node) not in ("If", *operators.OPERATORS):
                self._unsupported.setdefault(f"`{_kind(node)}`", {})[_label(node, scope)] = None
            for branch in _branches(node):
                self._note_operators(branch, scope)


def _is_predicate(cause: str) -> bool:
    return cause.startswith(("expected ", "is ", "cannot "))


def _opsets(owner: onnx.ModelProto | FunctionProto) -> dict[str, int]:
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in owner.opset_import}


def _weights(graph: GraphProto) -> dict[str, Stored]:
    sparse = {each.values.name: each for each in graph.sparse_initializer}
    return {**{each.name: each for each in graph.initializer}, **sparse}


def _kind(node: NodeProto) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _label(node: NodeProto, scope: Scope) -> str:
    return f"{scope.prefix}{node.name or next(filter(None, node.output), node.op_type)}"


def _branches(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _uses(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in _branches(node):
        own = {*_weights(graph), *(name for inner in graph.node for name in inner.output)}
        used = [*(output.name for output in graph.output), *(name for inner in graph.node for name in _uses(inner))]
        yield from (name for name in used if name not in own)


def _attributes(node: NodeProto, scope: Scope) -> dict[str, AttributeProto]:
    found = {
        each.name: scope.attributes.get(each.ref_attr_name) if each.ref_attr_name else each for each in node.attribute
    }
    return {name: attribute for name, attribute in found.items() if attribute is not None}


def _schema(name: str, opset: int | None) -> OpSchema:
    """An older opset will do for an operator that had not changed by the oldest that is supported."""
    if opset is None:
        fail("the model to name its opset", "none")
    newest = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
    if not 0 < opset <= onnx.defs.onnx_opset_version():
        raise Unsupported(f"opset {opset} (Lamina takes {OLDEST_OPSET} to {newest})")
    try:
        schema = onnx.defs.get_schema(name, opset)
    except onnx.defs.SchemaError:
        fail(f"an operator of opset {opset}", f"`{name}`")
    has_changed = opset < OLDEST_OPSET and onnx.defs.get_schema(name, OLDEST_OPSET).since_version > opset
    if has_changed or schema.since_version > NEWEST_OPSET:
        raise Unsupported(f"opset {opset} (Lamina takes {OLDEST_OPSET} to {newest})")
    return schema


def _check(node: NodeProto, attributes: Mapping[str, AttributeProto], schema: OpSchema, scope: Scope) -> None:
    """ONNX's own checker would open the files of external data, wherever they are."""
    for noun, count, least, most in (
        ("inputs", len(node.input), schema.min_input, schema.max_input),
        ("outputs", len(node.output), schema.min_output, schema.max_output),
    ):
        expect(least <= count, f"at least {least} {noun}", count)
        expect(count <= most, f"at most {most} {noun}", count)
    for place, name in enumerate(node.input):
        formal = schema.inputs[min(place, len(schema.inputs) - 1)]
        is_optional = formal.option == OpSchema.FormalParameterOption.Optional
        expect(is_optional or name not in scope.absent, f"the input `{formal.name}`", "none")
    allowed = schema.attributes
    for name, attribute in attributes.items():
        expect(name in allowed, f"an attribute of `{schema.name}` in opset {scope.opsets['']}", f"`{name}`")
        type = int(cast(int, allowed[name].type))
        is_typed = attribute.type == type and not attribute.ref_attr_name
        expect(is_typed, f"`{name}` of type {AttributeProto.AttributeType.Name(type).lower()}", "another type")
    for name, formal in allowed.items():
        expect(name in attributes or not formal.required, f"the attribute `{name}`", "none")
