"""`lamina-opt`: runs passes on IR text."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from xdsl.ir import Operation

from lamina.dialects.registry import context
from lamina.errors import Error, diagnostic
from lamina.passes import registry, remarks
from lamina.passes.pipeline_text import Named
from lamina.target import Target
from lamina.text import Document, TextError, print_module
from lamina.tools.expected_errors import Diagnostic, check_expectations
from lamina.tools.reporting import exit_status
from lamina.tools.staging import staged_outputs

_SEPARATOR = "// -----"


def main(arguments: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _run(sys.argv[1:] if arguments is None else arguments))


def _options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="lamina-opt",
        description="Runs passes on an .mlir file, verifies the module after each, and prints it.",
        epilog="A pass may also be a flag, as in `--cse --lower-to-llvm=target=cpu:haswell`.",
        allow_abbrev=False,
    )
    own = {"--help"}

    def add(*flags: str, **settings: Any) -> None:
        own.update(parser.add_argument(*flags, **settings).option_strings)

    add("input", nargs="?", default="-", help="an .mlir file, or - for standard input (the default)")
    add("-p", "--passes", "--pass-pipeline", action="append", default=[], metavar="LIST", help="as in a,b{option=1}")
    add("-o", dest="output", default="-", metavar="FILE", help="where to write, in place of standard output")
    add("--split-input-file", action="store_true", help=f"treat the parts between `{_SEPARATOR}` lines separately")
    add("--verify-diagnostics", action="store_true", help="check errors against `// expected-error {{...}}` comments")
    add("--list-passes", action="store_true", help="list the passes and pipelines")
    return parser.parse_args([_as_pass_list(argument, own) for argument in arguments])


def _as_pass_list(argument: str, own_flags: set[str]) -> str:
    """Rewrites `--name=options` as `--passes=name{options}`, which keeps its place among the other passes."""
    flag, _, options = argument.partition("=")
    if re.fullmatch(r"-[a-z][\w-]+", flag):
        flag, argument = f"-{flag}", f"-{argument}"
    if not re.fullmatch(r"--\w.*", flag) or flag in own_flags:
        return argument
    return f"--passes={flag[2:]}{{{options}}}" if options else f"--passes={flag[2:]}"


def _run(arguments: Sequence[str]) -> None:
    options = _options(arguments)
    if options.list_passes:
        summaries = registry.summaries()
        width = max(map(len, summaries))
        print("\n".join(f"{name:{width}}  {summary}" for name, summary in summaries.items()))
        return
    specs = [spec for text in options.passes for spec in registry.parse(text)]
    path = "<stdin>" if options.input == "-" else options.input
    text = _read(options.input)
    outputs: list[str] = []
    for part in _split(text) if options.split_input_file else [text]:
        error, said = None, list[Diagnostic]()
        try:
            outputs.append(_optimize(part, path, specs, said.append if options.verify_diagnostics else _show))
        except Error as caught:
            if not options.verify_diagnostics:
                raise
            error = caught
        if options.verify_diagnostics:
            check_expectations(part, path, said, error)
    _write(options.output, f"{_SEPARATOR}\n".join(outputs))


def _read(path: str) -> str:
    try:
        return (sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()).decode()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Error(
            diagnostic(f"{path} is not UTF-8 text", help="MLIR bytecode must be printed as text first")
        ) from None


def _write(path: str, text: str) -> None:
    if path == "-":
        sys.stdout.write(text)
        return
    with staged_outputs() as write:
        write(path, lambda draft: draft.write_bytes(text.encode()))


def _split(text: str) -> list[str]:
    """The parts, each after enough blank lines to keep its line numbers."""
    parts, line = list[str](), 0
    for part in re.split(rf"^{_SEPARATOR}[ \t\r]*$", text, flags=re.MULTILINE):
        parts.append("\n" * line + part)
        line += part.count("\n")
    return parts


def _optimize(text: str, path: str, specs: Sequence[Named], report: Callable[[Diagnostic], None]) -> str:
    document = Document(text, path)

    def listen(severity: str, op: Operation, message: str) -> None:
        report(Diagnostic(severity, message, document.place(op)))

    for spec in specs:
        for step in registry.expand(spec, document.module, _resolve):
            with remarks.heard_by(listen):
                step.apply(context(), document.module)
            try:
                document.verify()
            except TextError as error:
                raise TextError(f"after `{step.name}`, {error.cause}", error.place) from None
    return print_module(document.module, aliases=True)


def _show(said: Diagnostic) -> None:
    assert said.place
    print(f"{said.place.file}:{said.place.line}:{said.place.column}: {said.severity}: {said.message}", file=sys.stderr)


def _resolve(name: str) -> Target:
    from lamina.backends.llvm.targets import resolve  # loading LLVM is slow, and most passes do without it

    return resolve(name)
