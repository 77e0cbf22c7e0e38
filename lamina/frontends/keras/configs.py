"""Reads a model from the JSON in which Keras 2 or 3 describes it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from lamina.dialects.tensor.building import MAX_LAYERS, Unfit
from lamina.errors import Error, diagnostic
from lamina.frontends.keras import table, tensorflow
from lamina.frontends.keras.activations import ACTIVATIONS
from lamina.frontends.keras.building import Builder, Layer, Version, snake_case
from lamina.frontends.keras.graph import Call, Model, Tensor
from lamina.frontends.keras.layers.core import Identity
from lamina.frontends.keras.layers.merging import Merging
from lamina.frontends.keras.operations import OPERATIONS, Operation
from lamina.frontends.keras.options import BadArgument, shown
from lamina.frontends.keras.trees import leaves, mapped

_MODELS = ("Functional", "Model", "Sequential")
_PACKAGES = ("keras", "tf_keras", "tensorflow")
_OWN = ("FakeQuantize", "FakeQuantizeWeights")
_FROM_BASE_CLASS = {  # Keras 2 saves these for layers that do not use them
    "DepthwiseConv": ("groups", "filters"),
    "SeparableConv": ("groups",),
    "ConvTranspose": ("groups",),
}
_NAMES_SHOWN = 3


class Input(Layer):
    """`dtype` is that of its elements."""

    shape: Sequence[int | None]

    def call(self, net: Builder, *positional: Any, **named: Any) -> Any:
        net.refuse("is an input, but not one of the model's")


class _Reference(NamedTuple):
    """A result, before the calls of its layer are known."""

    layer: str
    call: int
    position: int


def read(config: Any, path: str, version: Version) -> Model:
    reader = _Reader(path, version)
    try:
        model = reader.layer(config)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        where = f", at the layer {shown(reader.latest)}" if reader.latest else ""
        raise Error(f"{path}: the description of the model is not as Keras writes it{where}") from None
    if reader.unsupported:
        lines = [f"\n  {what} ({_listed(names)})" for what, names in reader.unsupported.items()]
        help = "save the model without them, or write it as a layer spec, in which a pipeline can stand for a layer"
        raise Error(diagnostic(f"{path} uses what Lamina does not support:{''.join(lines)}", help=help))
    if not isinstance(model, Model):
        raise Error(f"{path} holds a layer, not a model")
    return model


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(shown, names[:_NAMES_SHOWN])).replace('"', "") + more


class _Reader:
    def __init__(self, path: str, version: Version) -> None:
        self.unsupported: dict[str, list[str]] = {}
        self.latest = ""
        self._path, self._version = path, version
        self._seen: dict[tuple[str, str], list[tuple[int | None, Layer]]] = {}

    def _blame(self, cause: str) -> Error:
        return Error(f"{self._path}: {cause}")

    def layer(self, entry: Mapping[str, Any]) -> Layer:
        """One that is shared between models is described in each, and only the later ones are sure to be marked."""
        kind, mark = str(entry["class_name"]), entry.get("shared_object_id")
        is_early = type(entry["config"]) is list  # a `Sequential` had nothing else in early Keras 2
        config = cast(dict[str, Any], {"layers": entry["config"]} if is_early else entry["config"])
        name = self.latest = str(config.get("name") or entry.get("name") or snake_case(kind))
        namesakes = self._seen.setdefault((kind, name), [])
        if mark is not None:
            same = [layer for m, layer in namesakes if m == mark] or [layer for m, layer in namesakes if m is None]
            if len(same) == 1:
                return same[0]
        try:
            layer = self._new(entry, kind, {**config, "name": name})
        except Unfit as problem:
            self.unsupported.setdefault(str(problem), []).append(name)
            layer = Identity(kind=kind, name=name)
        namesakes.append((mark, layer))
        return layer

    def _new(self, entry: Mapping[str, Any], kind: str, config: dict[str, Any]) -> Layer:
        name, module = config["name"], entry.get("module") or "keras"
        if kind in _MODELS or {"layers", "input_layers", "output_layers"} <= config.keys():
            return self._model(kind, config, entry.get("build_config") or {})
        if kind == "InputLayer":
            return _input(name, config.get("batch_shape") or config["batch_input_shape"], config.get("dtype"))
        if kind in ("TFOpLambda", "SlicingOpLambda"):
            function, kind, options = (
                tensorflow.function_for(config["function"]),
                f"tf.{config['function']}",
                dict[str, Any](),
            )
        elif (own := kind.removeprefix("Lamina>")) in _OWN and (own != kind or module.startswith("lamina.")):
            return table.created(own, (), self._options(own, config))
        elif module.partition(".")[0] not in _PACKAGES:
            raise Unfit(f"the class {_quoted(kind)}, which is not Keras's")
        elif self._version >= (3,) and "trainable" not in config and _may_be_operation(kind, entry.get("module")):
            function, options = OPERATIONS.get(snake_case(kind)), dict[str, Any](**_decoded(config))
            kind = f"ops.{snake_case(kind)}"
        elif (known := table.ALIASES.get(kind, kind)) in table.LAYERS:
            return table.created(known, (), self._options(known, config))
        else:
            for inner in (config[key] for key in ("layer", "cell") if isinstance(config.get(key), dict)):
                self.layer(inner)
            raise Unfit(_quoted(kind) + (", whose code is never run" if kind == "Lambda" else ""))
        if function is None:
            raise Unfit(_quoted(kind))
        return Operation(function, options, kind=kind, name=name)

    def _options(self, kind: str, config: Mapping[str, Any]) -> dict[str, Any]:
        unused = _FROM_BASE_CLASS.get(table.LAYERS[kind].__name__, ())
        options = {name: _decoded(value) for name, value in config.items() if name not in unused and value is not None}
        match options.get("dtype"):
            case {"config": {"name": policy}, "class_name": "DTypePolicy" | "FloatDTypePolicy" | "Policy"}:
                options["dtype"] = policy
            case {"class_name": policy}:
                raise BadArgument(f"quantized layers, with the policy {_quoted(policy)}")
            case _:
                pass
        for name in ("activation", "layer"):
            match config.get(name):
                case {"class_name": "function", "config": function, "module": module} if module.startswith(_PACKAGES):
                    options[name] = function
                case {"class_name": "function" | "__lambda__", "config": function}:
                    raise Unfit(f"an activation of your own{', ' + _quoted(function) if type(function) is str else ''}")
                case {"class_name": _}:
                    options[name] = self.layer(config[name])
                case _:
                    pass
        if isinstance(activation := options.get("activation"), str) and activation not in ACTIVATIONS:
            raise Unfit(f"the activation {_quoted(activation)}")
        return options

    def _model(self, kind: str, config: Mapping[str, Any], build: Mapping[str, Any]) -> Model:
        entries = config["layers"]
        if sum(entry["class_name"] != "InputLayer" for entry in entries) > MAX_LAYERS:
            raise self._blame(f"a model has at most {MAX_LAYERS:,} layers")
        layers = [*map(self.layer, entries)]
        if kind == "Sequential":
            shape = config.get("build_input_shape") or build.get("input_shape")
            inputs, outputs = self._chain(layers, entries[0]["config"], _decoded(shape))
        else:
            inputs, outputs = self._graph(layers, config)
        if not outputs:
            raise ValueError
        return Model(inputs, outputs, layers, kind=kind, name=config["name"], trainable=config.get("trainable", True))

    def _chain(
        self, layers: Sequence[Layer], first: Mapping[str, Any], shape: Any
    ) -> tuple[dict[str, Call], list[tuple[str, Tensor]]]:
        if not isinstance(source := layers[0], Input):
            dtype = first.get("dtype") if "batch_input_shape" in first else None
            source = _input("input", first.get("batch_input_shape") or shape or (), dtype)
        last = start = Call(source, self._blame)
        for layer in layers[source is layers[0] :]:
            last = Call(layer, self._blame, [Tensor(last)])
        if isinstance(last.layer, Model) and len(last.layer.outputs) > 1:
            return {source.name: start}, [(name, Tensor(last, k)) for k, (name, _) in enumerate(last.layer.outputs)]
        return {source.name: start}, [(last.layer.name, Tensor(last))]

    def _graph(
        self, layers: Sequence[Layer], config: Mapping[str, Any]
    ) -> tuple[dict[str, Call], list[tuple[str, Tensor]]]:
        calls: dict[str, list[Call]] = {}
        for layer, entry in zip(layers, config["layers"], strict=True):
            self.latest = layer.name
            nodes = [_arguments(node, layer) for node in entry["inbound_nodes"] if node]
            calls[entry["name"]] = [Call(layer, self._blame, *node) for node in nodes] or [Call(layer, self._blame)]
        every = [call for each in calls.values() for call in each]
        inputs, outputs = (_by_name(_references(config[key])) for key in ("input_layers", "output_layers"))

        # Whether a nested model's calls count from 0 or from 1 depends on the version, its class and the place.
        used = [*leaves([(call.positional, call.named) for call in every]), *(result for _, result in outputs)]
        from_zero = {each.layer for each in used if isinstance(each, _Reference) and each.call == 0}

        def tensor(leaf: Any, is_output: bool = False) -> Any:
            if not isinstance(leaf, _Reference):
                return leaf
            self.latest, layer = leaf.layer, calls[leaf.layer][0].layer
            if self._version < (3,):
                skips_one = leaf.layer not in from_zero
            else:
                skips_one = is_output and layer.kind != "Sequential" and leaf.call > 0
            if leaf.call < 0:
                raise ValueError
            return Tensor(calls[leaf.layer][leaf.call - (skips_one and isinstance(layer, Model))], leaf.position)

        for call in every:
            call.positional, call.named = mapped(call.positional, tensor), mapped(call.named, tensor)
        return {name: tensor(each).call for name, each in inputs}, [
            (name, tensor(each, True)) for name, each in outputs
        ]


def _may_be_operation(kind: str, module: str | None) -> bool:
    """An `.h5` file names no modules, and `Add` or `Softmax` can be either a layer or an operation."""
    if module:
        return module.startswith(("keras.src.ops", "keras.src.activations", "keras.ops"))
    return snake_case(kind) in OPERATIONS or kind not in table.LAYERS


def _quoted(name: str) -> str:
    return shown(name).replace('"', "")


def _input(name: str, shape: Sequence[Any], dtype: Any) -> Input:
    extents = [*_decoded(shape)]
    if not all(extent is None or type(extent) is int for extent in extents):
        raise ValueError
    return Input(extents, kind="InputLayer", name=name, dtype=dtype if isinstance(dtype, str) else "float32")


def _by_name(results: Any) -> list[tuple[str, _Reference]]:
    """A model's inputs or outputs, under their keys or else their layers' names."""
    if not all(isinstance(each, _Reference) for each in leaves(results)):
        raise ValueError
    if isinstance(results, dict):
        return [(key, each) for key, part in sorted(cast(dict[str, Any], results).items()) for each in leaves(part)]
    return [(each.layer, each) for each in leaves(results)]


def _arguments(node: Any, layer: Layer) -> tuple[Sequence[Any], Mapping[str, Any]]:
    match node:
        case {"args": positional, "kwargs": dict()}:
            return [*_decoded(positional)], {**_decoded(node["kwargs"])}
        case _:
            pass
    # In Keras 2, each part of the first argument carries a copy of all the others.
    named: dict[str, Any] = {}

    def first(part: Any) -> Any:
        match part:
            case [str(source), int(call), value, *others]:
                named.update(*map(_references, others))
                return value if source == "_CONSTANT_VALUE" else _Reference(source, call, int(value))
            case [*parts]:
                return [*map(first, parts)]
            case _:
                return {key: first(value) for key, value in part.items()}

    given = first(_decoded(node))
    if isinstance(layer, Operation):
        return [given], tensorflow.arguments(named)
    is_single = isinstance(node, list) and len(given) == 1
    return given if is_single and not isinstance(layer, Merging) else [given], named


def _references(data: Any) -> Any:
    match _decoded(data):
        case [str(layer), int(call), int(position)]:
            return _Reference(layer, call, position)
        case [*parts]:
            return [*map(_references, parts)]
        case {**parts}:
            return {key: _references(value) for key, value in parts.items()}
        case other:
            return other


def _decoded(data: Any) -> Any:
    """With the values that JSON lacks, and which Keras therefore spells out."""
    match data:
        case [*parts]:
            return [*map(_decoded, parts)]
        case {"class_name": "__keras_tensor__", "config": {"keras_history": [str(layer), int(call), int(position)]}}:
            return _Reference(layer, call, position)
        case {"class_name": "__tuple__", "config": {"value": parts}} | {"class_name": "__tuple__", "items": parts}:
            return _decoded(parts)
        case {"class_name": "TensorShape", "items": parts}:
            return parts
        case {"class_name": "__tensor__" | "__numpy__", "config": {"value": values}} | {"type": _, "value": values}:
            return values
        case {"class_name": "__slice__", "config": {"start": start, "stop": stop, "step": step}}:
            return slice(*map(_decoded, (start, stop, step)))
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": _}:
            return data
        case {**parts}:
            return {key: _decoded(value) for key, value in parts.items()}
        case _:
            return data
