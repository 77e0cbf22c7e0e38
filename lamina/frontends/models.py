"""Chooses the importer for a model's file."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from lamina.dialects import facts
from lamina.dialects.tensor.building import Network, entry_network
from lamina.dialects.tensor.types import type_of
from lamina.errors import Error, diagnostic
from lamina.runtime.artifact import model_format
from lamina.scalars import MAX_EXTENT
from lamina.signature import Signature
from lamina.wording import one_of


def read(path: str) -> tuple[ModuleOp, dict[str, str]]:
    """The network at the `tensor` level, and `cache.of_file` of each other file that it read, by absolute path."""
    if not model_format(path):
        return _saved(path)
    if model_format(path) == "onnx":
        from lamina.frontends import onnx

        return onnx.read(path)
    from lamina.frontends import keras

    return keras.read(path)


def _saved(path: str) -> tuple[ModuleOp, dict[str, str]]:
    from lamina.text import Document

    try:
        document = Document(Path(path).read_text(encoding="utf-8-sig"), path)
    except (OSError, UnicodeDecodeError) as problem:
        raise Error(f"cannot read {path}: {getattr(problem, 'strerror', 'it is not UTF-8 text')}") from None
    if facts.SIGNATURE not in document.module.attributes or [*document.module.ops] != [entry_network(document.module)]:
        raise Error(f"{path} is not a saved network that calls no pipeline")
    return document.module, document.imports


def with_sizes(module: ModuleOp, sizes: Mapping[str, int]) -> ModuleOp:
    """A program whose entry point is a network, with some of its sizes fixed."""
    signature, old = facts.signature(module), entry_network(module)
    if not sizes:
        return module
    assert old
    for name, extent in sizes.items():
        if name not in signature.sizes:
            raise Error(diagnostic(f"`{signature.name}` has no size `{name}`", help=one_of(name, signature.sizes)))
        assert isinstance(extent, Integral) and 0 <= extent <= MAX_EXTENT
    function, signature = specialized(old, signature, signature.name, sizes)
    module.body.block.insert_op_before(function, old)
    module.body.block.erase_op(old)
    facts.put(module, facts.SIGNATURE, signature.to_data())
    return module


def specialized(old: FuncOp, signature: Signature, name: str, sizes: Mapping[str, int]) -> tuple[FuncOp, Signature]:
    """A copy of a network."""
    network = Network(name)
    types = (type_of(argument).with_sizes(sizes) for argument in old.args)
    inputs = [network.input(parameter.name, *type) for parameter, type in zip(signature.parameters, types, strict=True)]
    outputs = network.copy(old, inputs, sizes)
    return network.finished({o.name: t for o, t in zip(signature.outputs, outputs, strict=True)})
