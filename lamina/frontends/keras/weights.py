"""Where a model's weights come from: Keras's two layouts of HDF5, arrays by name, or a random generator."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np

from lamina.dialects.tensor.building import Unfit
from lamina.frontends.keras import hdf5
from lamina.frontends.keras.building import Layer, Version, Weights, snake_case
from lamina.frontends.keras.graph import Model
from lamina.frontends.keras.layers.normalization import NOT_TRAINED
from lamina.scalars import Values
from lamina.wording import counted, did_you_mean

Variable = tuple[Layer, str]
_EARLIEST_LIST = "_layer_checkpoint_dependencies"  # in Keras 2.13, which has a layer with weights in it twice


class Stored(NamedTuple):
    """An array in a file, which is read only once its shape has proved right."""

    key: str
    shape: tuple[int, ...]
    read: Callable[[], Values]


def _from(path: str, find: Callable[[Layer, str], Stored]) -> Weights:
    def weights(layer: Layer, variable: str, shape: tuple[int, ...]) -> Values:
        stored, subject = find(layer, variable), f"`{variable}` of the layer `{layer.name}`"
        if stored.shape != shape:
            raise Unfit(f"{subject} must have the shape {shape}, but `{stored.key}` in {path} has {stored.shape}")
        if (values := stored.read()).dtype.kind not in "fiu":
            raise Unfit(f"{subject} must be floats that NumPy has, but `{stored.key}` in {path} is {values.dtype}")
        return values

    return weights


def _inside(layer: Layer) -> list[Layer]:
    return [part for parts in layer.parts().values() for part in parts]


def _paths(model: Layer, steps: Callable[[Layer, set[Layer]], Iterator[tuple[str, Layer]]]) -> dict[Layer, str]:
    """Each layer goes by the first way to it, depth first."""
    paths, seen = dict[Layer, str](), set[Layer]()

    def visit(layer: Layer, path: str) -> None:
        paths[layer] = path
        seen.add(layer)
        for step, part in steps(layer, seen):
            if part not in seen:
                visit(part, f"{path}/{step}" if path else step)

    visit(model, "")
    return paths


def _named_steps(layer: Layer, _: set[Layer]) -> Iterator[tuple[str, Layer]]:
    return ((part.name, part) for part in _inside(layer))


def by_name(model: Model, arrays: Mapping[str, Stored], path: str) -> Weights:
    """Keyed `conv/kernel`, and `inner/conv/kernel` in a nested model."""
    paths = _paths(model, _named_steps)

    def find(layer: Layer, variable: str) -> Stored:
        if (key := f"{paths[layer]}/{variable}") not in arrays:
            similar = did_you_mean(key, arrays)
            raise Unfit(f"{path} has no `{key}` for the layer `{layer.name}`{'; ' + similar if similar else ''}")
        return arrays[key]

    return _from(path, find)


def random(model: Model, seed: int) -> Weights:
    """Scaled so that values neither die out nor blow up. A layer's do not depend on what other layers there are."""
    paths = _paths(model, _named_steps)

    def weights(layer: Layer, variable: str, shape: tuple[int, ...]) -> Values:
        generator = np.random.default_rng([seed, zlib.crc32(f"{paths[layer]}/{variable}".encode())])
        if variable in ("gamma", "scale", "variance", "moving_variance"):
            return generator.random(shape, np.float32) + np.float32(0.5)
        is_depthwise = "depthwise" in variable or layer.kind.startswith("Depthwise")
        terms = math.prod(shape[: -2 if is_depthwise else -1]) if variable.endswith("kernel") else 100
        return generator.standard_normal(shape, np.float32) / np.float32(math.sqrt(max(terms, 1)))

    return weights


def in_hdf5(model: Model, file: hdf5.Group, version: Version) -> Weights:
    file = file.group("model_weights") or file
    is_legacy = file.names("layer_names") is not None
    return _from(file.path, (_by_order if is_legacy else _by_class)(model, file, version))


def _stored(group: hdf5.Group, name: str) -> Stored:
    return Stored(f"{group.key}/{name}".lstrip("/"), *group.array(name))


def _by_class(model: Model, file: hdf5.Group, version: Version) -> Callable[[Layer, str], Stored]:
    """Keyed `layers/conv2d_1/vars/0`, whatever the layer's name. Versions differ in how they count the layers."""
    is_earliest = any(name.startswith(_EARLIEST_LIST) for name in file.members())
    skips_saved = version < (3,) and not is_earliest

    def steps(layer: Layer, seen: set[Layer]) -> Iterator[tuple[str, Layer]]:
        for attribute, parts in layer.parts().items():
            counts = Counter[str]()
            for part in parts:
                if attribute != "layers":
                    yield attribute, part
                elif not (skips_saved and part in seen):
                    stem = snake_case(part.kind)
                    yield (
                        f"{_EARLIEST_LIST if is_earliest else 'layers'}/{stem}_{counts[stem]}".removesuffix("_0"),
                        part,
                    )
                    counts[stem] += 2 if is_earliest and _variables(part) else 1

    paths = _paths(model, steps)

    def find(layer: Layer, variable: str) -> Stored:
        key, variables = f"{paths[layer]}/vars", layer.variables()
        on_windows = paths[layer].replace("/", "\\") + "/vars"
        if (group := file.group(key) or file.group(on_windows)) is None:
            raise Unfit(f"{file.path} has no `{key}`, the weights of the layer `{layer.name}`")
        _check_count(layer, len(variables), len(group.members()), f"`{key}` in {file.path}")
        return _stored(group, str(variables.index(variable)))

    return find


def _check_count(layer: Layer, wanted: int, found: int, place: str) -> None:
    if wanted != found:
        names = f" ({', '.join(layer.variables())})" if layer.variables() else ""
        raise Unfit(f"the layer `{layer.name}` has {counted(wanted, 'variable')}{names}, but {place} has {found}")


def _by_order(model: Model, file: hdf5.Group, version: Version) -> Callable[[Layer, str], Stored]:
    """A group for each of the model's own layers, which lists its arrays. Those without weights do not count."""
    groups = [group for name in file.names("layer_names") or () if (group := file.group(name)) is not None]
    named = {group.key.removeprefix(file.key).strip("/"): group for group in groups}
    owners = {layer: variables for layer in _inside(model) if (variables := _in_legacy_order(layer, version))}
    if model.layers is None:
        groups = [group for group in groups if group.names("weight_names")]
        named = {layer.name: group for layer, group in zip(owners, groups, strict=False)}
    places: dict[Variable, tuple[Layer, int]] = {}
    for owner, variables in reversed(owners.items()):
        places.update((variable, (owner, index)) for index, variable in enumerate(variables))

    def find(layer: Layer, variable: str) -> Stored:
        owner, index = places[layer, variable]
        if owner.name not in named:
            raise Unfit(f"{file.path} has no weights for the layer `{owner.name}`")
        names = (group := named[owner.name]).names("weight_names") or []
        _check_count(owner, len(owners[owner]), len(names), f"`{group.key}` in {file.path}")
        saved_as = re.sub(r".*/|(_\d+)?(:\d+)?$", "", names[index])
        if saved_as != variable and any(saved_as == name for _, name in owners[owner]) and "kernel" not in variable:
            cause = f"`{variable}` of the layer `{layer.name}` should be where {file.path} has `{names[index]}`"
            raise Unfit(f"{cause}: the order in a nested model depends on which layers have `trainable=False`")
        return _stored(group, names[index])

    return find


def _variables(layer: Layer) -> list[Variable]:
    """With those of the layers inside it."""
    return [(each, name) for each in _paths(layer, _named_steps) for name in each.variables()]


def _in_legacy_order(layer: Layer, version: Version) -> list[Variable]:
    """Those that are trained come first. In Keras 2, a frozen model keeps that order among its own."""
    if version >= (3,):
        return sorted(_variables(layer), key=lambda variable: not (layer.trainable and _is_trained(variable)))
    seen = set[Layer]()

    def split(layer: Layer) -> tuple[list[Variable], list[Variable]]:
        seen.add(layer)
        own = [(layer, name) for name in layer.variables()]
        trained, others = [*filter(_is_trained, own)], [*filterfalse(_is_trained, own)]
        for part_trained, part_others in (split(part) for part in _inside(layer) if part not in seen):
            trained += part_trained
            others += part_others
        return (trained, others) if layer.trainable else ([], trained + others)

    return [*chain(*split(layer))]


def _is_trained(variable: Variable) -> bool:
    return variable[0].trainable and variable[1] not in NOT_TRAINED
