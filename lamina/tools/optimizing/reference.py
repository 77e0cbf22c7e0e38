"""The reference pages on passes and dialects, as Markdown, from the code. They cover the plugins that are loaded."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import groupby

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Dialect, Operation
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef

from lamina.dialects import upstream
from lamina.dialects.image import SCALAR_OPS
from lamina.dialects.registry import dialects
from lamina.dialects.tensor.ops import LayerOp
from lamina.dialects.tensor.types import Type
from lamina.extensions import added
from lamina.passes import registry
from lamina.passes.lowerings import Lowering
from lamina.tools.optimizing.listing import default_of, described_options, documentation

_GROUPS = {
    "": "Any level",
    "loops": "Affine loops",
    "lowerings": "Pipelines",
    "plain": "Plain functions",
    "graphs": "Explicit graphs",
    "tensor": "Networks",
    "quantization": "Quantization",
    "hpvm": "The dataflow graph",
    "image": "Stages",
    "affine": "From `affine` down",
    "vector": "Vectors",
    "gpu": "Kernels for OpenCL devices",
    "llvm": "To LLVM",
    "plugins": "From plugins",
}


def page(subject: str) -> str:
    note = f"`lamina-opt --print-reference={subject}` prints this page from the code, and `make reference` saves it."
    return "\n\n".join([f"# {subject.title()}", note, *filter(None, _passes() if subject == "passes" else _dialects())])


def _passes() -> Iterator[str]:
    kinds = sorted(registry.everything().values(), key=lambda kind: list(_GROUPS).index(_group(kind)))
    for group, members in groupby(kinds, _group):
        yield f"## {_GROUPS[group]}"
        for kind in members:
            yield from (f"### `{kind.name}`", documentation(kind))
            rows = [
                (f"`{option.name}`", f"`{option.reader.type}`", default_of(option).removeprefix("default: "), text)
                for option, text in described_options(kind)
            ]
            yield _table(("Option", "Type", "Default", "Meaning"), rows)


def _group(kind: registry.Kind) -> str:
    if issubclass(kind, Lowering):
        return "lowerings"
    if added.owner("passes", kind.name):
        return "plugins"
    return folder if (folder := registry.folder_of(kind)) in _GROUPS else ""


def _dialects() -> Iterator[str]:
    for dialect in dialects():
        if dialect not in upstream.DIALECTS:
            yield from _own_dialect(dialect)
    yield "## Upstream's dialects"
    yield "These ops have the meaning and the syntax that they have in MLIR 22."
    for dialect in sorted(upstream.DIALECTS, key=lambda dialect: dialect.name):
        yield from (f"### `{dialect.name}`", _names(op for op in dialect.operations if op is not UnregisteredOp))


def _names(ops: Iterable[type[Operation]]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(op.name.partition(".")[2] for op in ops)), 120)


def _own_dialect(dialect: Dialect) -> Iterator[str]:
    yield f"## `{dialect.name}`"
    for attribute in dialect.attributes:
        yield from (f"### `{attribute.name}`", documentation(attribute))
    scalars = [op for op in SCALAR_OPS.values() if op in dialect.operations]
    stock = [op for op in dialect.operations if op.__module__.startswith("xdsl.")]
    for op in dialect.operations:
        if issubclass(op, LayerOp):
            options = [f"`{field.name}`" for field in fields(op.KIND) if field.name not in Type._fields]
            yield from (f"### `{op.name}`", documentation(op), "- Options: " * bool(options) + ", ".join(options))
        elif op not in (*scalars, *stock):
            yield from (f"### `{op.name}`", documentation(op), "\n".join(_parts(op)))
    if stock:
        yield from ("### MLIR's own", "These are read and printed, but not lowered.", _names(stock))
    if scalars:
        yield from ("### Scalar operations", documentation(scalars[0].__base__ or object))
        rows = [
            (
                f"`{op.name}`",
                str(op.OPERATION.arity),
                ", ".join(f"`{type.name}`" for type in op.OPERATION.takes),
                f"`{op.OPERATION.gives.name}`" if op.OPERATION.gives else "the same",
            )
            for op in scalars
        ]
        yield _table(("Op", "Operands", "Their type", "Result"), rows)


def _parts(op: type[Operation]) -> Iterator[str]:
    if not issubclass(op, IRDLOperation):
        return
    definition = op.get_irdl_definition()
    parts: dict[str, Iterable[tuple[str, object]]] = {
        "Operands": definition.operands,
        "Properties": definition.properties.items(),
        "Attributes": definition.attributes.items(),
        "Regions": definition.regions,
        "Results": definition.results,
    }
    for heading, members in parts.items():
        if names := [f"`{name}`{_count(member)}" for name, member in members if not name.endswith("SegmentSizes")]:
            yield f"- {heading}: {', '.join(names)}"
    if definition.assembly_format:
        yield f"- Syntax: `` {definition.assembly_format} ``"


def _count(member: object) -> str:
    return " (optional)" if isinstance(member, OptionalDef) else " (any number)" * isinstance(member, VariadicDef)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
