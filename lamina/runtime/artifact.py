"""What the compiler is asked for and what it gives back, which the cache stores as JSON, object code and weights."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from lamina.runtime.graphs.description import Graph
from lamina.runtime.memory import as_bytes
from lamina.runtime.opencl.protocol import DeviceCode, KernelCode
from lamina.scalars import Element, Values
from lamina.signature import Signature
from lamina.target import Target

Variables = dict[str, tuple[int, str]]
"""For each type variable, the position and name of the parameter that decides it."""


_MLIR = r'(?m)^[ \t]*(?:"?(?:builtin\.module|func\.func)\b|module\s*(?:attributes\s*|@\S+\s*)*\{)'
_MODEL_FORMATS = {".onnx": "onnx", ".keras": "keras", ".h5": "keras", ".hdf5": "keras"}


def model_format(path: str) -> str | None:
    return _MODEL_FORMATS.get(os.path.splitext(path)[1].lower())


def looks_like_mlir(text: str) -> bool:
    """For text with no file, whose suffix would tell it from a `.lam` program."""
    return bool(re.search(_MLIR, text))


class Request(NamedTuple):
    """A program's text, the path that errors show and imports start from, and every option that shapes its code.

    A model's file has its digest in the place of text.
    """

    text: str
    path: str
    is_mlir: bool
    entry: str | None
    target: str
    strict_fp: bool
    sizes: dict[str, int]
    types: dict[str, Element]
    overlapping: bool = False  # for a plain function whose arguments share memory
    weights: str | None = None  # the file of an `.mlir` file's weights, if not the one that it names
    mapping: dict[str, str] | None = None
    ignores_devices: bool = False  # those that an `.mlir` file names, since all its nodes are to be on the target
    part: "PartOf | None" = None  # if what is wanted is only this part of a mapped program


class PartOf(NamedTuple):
    whole: Request
    digest: str
    modules: dict[str, Any]  # `Graph.modules`, which the compiler fills if it is empty


class Template(NamedTuple):
    """The answer for a program whose type variables are still open. `arrays` names its array parameters."""

    variables: Variables
    arrays: list[str]


class Binary(NamedTuple):
    """Object code for `target`, whose entry point returns 0, or one plus an index into `errors`."""

    signature: Signature
    errors: list[str]
    target: Target
    code: bytes
    weights: dict[str, Values]  # as bytes, each at the start of a cache line
    device_code: DeviceCode | None = None  # the kernels that it launches, if the target has a device


class Artifact(NamedTuple):
    """An answer, with the digest of each imported file that it came from."""

    imports: dict[str, str]
    content: Template | Binary | Graph

    def to_parts(self) -> list[Values]:
        """As bytes: JSON, then any object code and weights."""
        content = self.content
        manifest: dict[str, Any]
        if isinstance(content, Template):
            manifest, rest = {"variables": content.variables, "arrays": content.arrays}, []
        elif isinstance(content, Graph):
            manifest, rest = {"graph": content.to_data()}, []
        else:
            manifest = {"signature": content.signature.to_data(), "target": content.target.to_data()}
            manifest["errors"], manifest["device_code"] = content.errors, content.device_code
            manifest["weights"], rest = [*content.weights], [as_bytes(content.code), *content.weights.values()]
        return [as_bytes(json.dumps({"imports": self.imports, **manifest}).encode()), *rest]

    @staticmethod
    def from_parts(parts: Sequence[Values]) -> "Artifact":
        manifest: Any = json.loads(parts[0].tobytes())
        if "graph" in manifest:
            return Artifact(manifest["imports"], Graph.from_data(manifest["graph"]))
        if "variables" in manifest:
            variables = {variable: (position, name) for variable, (position, name) in manifest["variables"].items()}
            return Artifact(manifest["imports"], Template(variables, manifest["arrays"]))
        signature, target = Signature.from_data(manifest["signature"]), Target.from_data(manifest["target"])
        weights = dict(zip(manifest["weights"], parts[2:], strict=True))
        source, kernels = manifest["device_code"] or ("", list[Any]())
        device_code = DeviceCode(source, [KernelCode(*kernel) for kernel in kernels]) if target.device else None
        binary = Binary(signature, manifest["errors"], target, parts[1].tobytes(), weights, device_code)
        return Artifact(manifest["imports"], binary)
