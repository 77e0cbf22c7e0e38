"""The command line. As for `mlir-opt`, a flag takes one dash or two, and a pass is a flag too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lamina.errors import Error, diagnostic
from lamina.passes import pipeline_text
from lamina.passes.options import options_of
from lamina.passes.pipeline_text import Named, Nested

MARKER = "// -----"


@dataclass(frozen=True)
class Flags:
    o: str = "-"
    """The file to write, whole or not at all; `-` is standard output."""
    pass_pipeline: str = ""
    """Passes, as in `builtin.module(func.func(a,b{x=1 y=2}),c)` or just `a,b`. Also `-p`."""
    load: str = ""
    """A plugin's Python file. It may be repeated."""
    weights: str | None = None
    """The file of a network's weights, if not the one that the input names."""
    weights_out: str | None = None
    """Where to write the weights, if not beside the output."""
    allow_unregistered_dialect: bool = False
    """Accepts ops, types and attributes of unknown dialects, in the generic syntax."""
    split_input_file: str | None = None
    """Treats the parts between `// -----` lines, or lines of the marker given, as separate inputs."""
    output_split_marker: str = MARKER
    """The line between the parts of the output."""
    verify_diagnostics: Literal["all", "only-expected"] | None = None
    """Checks the diagnostics against the `expected-error` comments and the like, in place of printing them."""
    verify_each: bool = True
    """Verifies the module after each pass."""
    mlir_print_op_generic: bool = False
    """Prints ops in the generic syntax."""
    mlir_print_debuginfo: bool = False
    """Prints each op's location."""
    mlir_print_local_scope: bool = False
    """Prints maps and sets in place, without aliases."""
    mlir_print_ir_before_all: bool = False
    """Prints the IR on standard error before each pass."""
    mlir_print_ir_after_all: bool = False
    """Prints it after each pass."""
    mlir_print_ir_before: tuple[str, ...] = ()
    """Prints it before these passes."""
    mlir_print_ir_after: tuple[str, ...] = ()
    """Prints it after these passes."""
    mlir_print_ir_after_change: bool = False
    """Leaves out what would be printed after a pass that changed nothing."""
    mlir_print_ir_after_failure: bool = False
    """Prints it after a pass that fails."""
    mlir_print_ir_module_scope: bool = False
    """Prints the whole module there, even for a nested pass."""
    mlir_timing: bool = False
    """Prints the time that each pass took on standard error."""
    mlir_timing_display: Literal["tree", "list"] = "tree"
    """In the pipeline's order, or the slowest first."""
    dump_pass_pipeline: bool = False
    """Prints the pipeline on standard error."""
    mlir_pass_pipeline_crash_reproducer: str | None = None
    """Where to write the reproducer if a pass fails, in place of a new temporary file."""
    mlir_pass_pipeline_local_reproducer: bool = False
    """Makes the reproducer of just the failing pass and its input."""
    run_reproducer: bool = False
    """Runs the pipeline that the input, a reproducer, records."""
    mlir_disable_threading: bool = False
    """Changes nothing, since passes run on one thread."""
    list_passes: bool = False
    """Lists the passes and their options."""
    show_dialects: bool = False
    """Lists the dialects."""
    print_reference: Literal["passes", "dialects"] | None = None
    """Prints that page of the reference, as Markdown."""
    version: bool = False
    """Prints Lamina's version."""
    help: bool = False
    """Prints this, and the passes."""


OPTIONS = {option.name: option for option in options_of(Flags)}
IMPLIED = {"split-input-file": MARKER, "verify-diagnostics": "all"}
"""The values of the flags that take one only after `=`."""

_ALIASES = {
    **dict.fromkeys(("p", "passes"), "pass-pipeline"),
    **dict.fromkeys(("load-pass-plugin", "load-dialect-plugin"), "load"),
    "h": "help",
}


class Command(NamedTuple):
    """`pipeline` has the passes in the order given, however they were spelled."""

    input: str
    flags: Flags
    plugins: list[str]
    pipeline: list[Named | Nested]


def parse(arguments: Sequence[str]) -> Command:
    inputs, plugins, pipeline = list[str](), list[str](), list[Named | Nested]()
    values: dict[str, Any] = {}
    words = iter(arguments)
    for word in words:
        if word == "--":
            inputs += words
        elif word == "-" or not word.startswith("-"):
            inputs.append(word)
        else:
            name, value = _flag(word, words)
            if name == "load":
                plugins.append(value)
            elif name == "pass-pipeline":
                pipeline += pipeline_text.parse_for_module(value)
            elif name in OPTIONS:
                OPTIONS[name].read_into(values, value, "lamina-opt")
            else:
                pipeline.append(Named(name, value.strip()))
    if len(inputs) > 1:
        way_out = 'a pass takes its options in one word, as in `--name="a=1 b=2"`' if "=" in inputs[1] else None
        raise Error(diagnostic(f"expected one input, found `{inputs[0]}` and `{inputs[1]}`", help=way_out))
    return Command(inputs[0] if inputs else "-", Flags(**values), plugins, pipeline)


def _flag(word: str, later: Iterator[str]) -> tuple[str, str]:
    """Its name and value, which may be the next word."""
    spelling, equals, value = word.partition("=")
    name = spelling.removeprefix("-").removeprefix("-")
    name = _ALIASES.get(name, name)
    if name in IMPLIED:
        return name, value or IMPLIED[name]
    if equals or name not in OPTIONS or isinstance(OPTIONS[name].default, bool):
        return name, value
    if (following := next(later, None)) is None:
        raise Error(diagnostic(f"`{spelling}` needs a value", help="see `lamina-opt --help`"))
    return name, following
