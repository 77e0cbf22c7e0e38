"""Imports an ONNX model as a network of the `tensor` dialect."""

from xdsl.dialects.builtin import ModuleOp

from lamina.frontends.onnx.files import ModelFile
from lamina.frontends.onnx.graphs import Importer


def read(path: str) -> tuple[ModuleOp, dict[str, str]]:
    """The network, and the digest of each file of external data, by absolute path."""
    file = ModelFile(path)
    return Importer(file).module(), file.digests
