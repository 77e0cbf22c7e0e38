"""Turns a saved model into a network."""

import os

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from lamina.dialects.tensor import dims
from lamina.dialects.tensor.building import Unfit
from lamina.dialects.tensor.dims import Dim
from lamina.errors import Error, diagnostic
from lamina.frontends.composites import Names, identifier
from lamina.frontends.keras import configs, files, weights
from lamina.frontends.keras.building import Builder, Layer
from lamina.frontends.keras.options import shown
from lamina.scalars import Element

_SPATIAL = {1: "L", 2: "HW", 3: "DHW"}


def read(path: str) -> tuple[ModuleOp, dict[str, str]]:
    """The network, and the other files that were read, of which there are none."""
    try:
        with files.saved(path) as file:
            if not file.description:
                raise Error(diagnostic(f"{path} holds weights, but no layers", help=_how_to_use_weights(path)))
            model = configs.read(file.description, path, file.version)
            net = Builder(identifier(model.name), weights.in_hdf5(model, file.arrays, file.version), file.version)
            names = Names("out")
            batch = dims.size(names.fresh("N"))
            inputs = [_input(net, path, name, call.layer, names, batch) for name, call in model.inputs.items()]
            return net.module(model.run(net, inputs, names)), {}
    except Unfit as problem:
        raise Error(str(problem)) from None


def _how_to_use_weights(path: str) -> str:
    spec = f'network net(x: f32[N, ...]) weights "{os.path.basename(path)}" {{ ... }}'
    return f'list the layers in a `.lam` file, as in `{spec}`, or save the whole model with `model.save("net.keras")`'


def _input(net: Builder, path: str, name: str, layer: Layer, names: Names, batch: Dim) -> SSAValue:
    if not isinstance(layer, configs.Input) or not layer.shape:
        raise Error(diagnostic(f"{path} does not say what shape its input has", help="build the model, then save it"))
    if layer.dtype not in [element.value for element in Element]:
        raise Error(f"{path}: the input `{name}` has the type {shown(layer.dtype)}, which Lamina lacks")
    first, *rest = layer.shape
    spatial = _SPATIAL.get(len(rest) - 1, "S" * (len(rest) - 1))
    letters = f"C{spatial}" if rest and rest[0] is not None and rest[-1] is None else f"{spatial}C"
    sizes = (dims.size(names.fresh(letter)) if n is None else n for letter, n in zip(letters, rest, strict=False))
    try:
        return net.input(names.fresh(name), Element(layer.dtype), [batch if first is None else first, *sizes])
    except Unfit as problem:
        raise Error(f"{path}: {problem}") from None
