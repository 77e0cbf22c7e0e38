"""The text of `--help` and `--list-passes`."""

import dataclasses
import textwrap
from collections.abc import Iterable, Iterator

from lamina.extensions import added
from lamina.passes import registry
from lamina.passes.options import Option, descriptions, options_of, spelled_value
from lamina.tools.optimizing.flags import IMPLIED, Flags

_COLUMN, _WIDTH = 44, 120


def usage() -> str:
    rows: list[tuple[str, str]] = []
    for option, description in described_options(Flags):
        value = f"[=<{option.reader.type}>]" if option.name in IMPLIED else f"=<{option.reader.type}>"
        flag = f"-{option.name} <file>" if option.name == "o" else f"--{option.name}"
        rows.append((f"  {flag}{'' if option.default is False or option.name == 'o' else value}", description))
    return "\n".join(
        [
            'usage: lamina-opt [FILE] [flags] [--PASS[="option=value ..."]]...\n',
            "Reads MLIR from FILE or standard input, runs the passes in the order given, and prints the result.\n",
            "Flags:",
            *_aligned(rows),
            "",
            passes(),
        ]
    )


def passes() -> str:
    rows: list[tuple[str, str]] = []
    for name, kind in registry.everything().items():
        origin = f" From the plugin `{plugin.name}`." if (plugin := added.owner("passes", name)) else ""
        rows.append((f"  --{name}", " ".join(documentation(kind).partition("\n\n")[0].split()) + origin))
        for option, description in described_options(kind):
            rows.append((f"      {option.name}=<{option.reader.type}>", f"{description} ({default_of(option)})"))
    return "\n".join(["Passes:", *_aligned(rows)])


def documentation(kind: type) -> str:
    """The class's own docstring: neither a base's, nor the signature that `dataclass` puts in place of none."""
    first, _, rest = (vars(kind).get("__doc__") or "").strip().partition("\n")
    return "" if first.startswith(f"{kind.__name__}(") else f"{first}\n{textwrap.dedent(rest)}".strip()


def described_options(kind: type) -> list[tuple[Option, str]]:
    options = options_of(kind)
    texts = descriptions(kind) if options else {}
    return [(option, texts.get(option.field, "")) for option in options]


def default_of(option: Option) -> str:
    if option.default is dataclasses.MISSING:
        return "required"
    return "default: none" if option.default in (None, (), "") else f"default: {spelled_value(option.default)}"


def _aligned(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    for head, description in rows:
        lines = textwrap.wrap(description.strip(), _WIDTH - _COLUMN, break_on_hyphens=False)
        yield f"{head:{_COLUMN}}{lines.pop(0)}" if lines and len(head) < _COLUMN - 1 else head
        yield from (" " * _COLUMN + line for line in lines)
