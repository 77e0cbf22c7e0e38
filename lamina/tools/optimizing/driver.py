"""Carries out a command line: each part of the input is read, optimized, checked and printed."""

import os
import sys

from lamina.dialects.registry import dialects
from lamina.errors import Error, diagnostic
from lamina.extensions import blame, present
from lamina.passes import registry
from lamina.passes.pipeline_text import Named, Nested
from lamina.text import Document, WeightsOutput
from lamina.tools.optimizing import expectations, flags, listing, reference, reproducers, streams
from lamina.tools.optimizing.diagnostics import Diagnostic
from lamina.tools.optimizing.dumps import printed
from lamina.tools.optimizing.flags import Command, Flags
from lamina.tools.optimizing.manager import Manager
from lamina.tools.optimizing.timing import Clock
from lamina.tools.reporting import show_cause
from lamina.wording import did_you_mean


def run(command: Command) -> int:
    """Gives the exit status."""
    given = command.flags
    if command.plugins or present.packages():
        from lamina.plugin import loading

        loading.load(command.plugins)
    if information := _information(given):
        streams.write(given.o, information + "\n")
        return 0
    _check(command)
    parts, clock = list(streams.parts(command.input, given.split_input_file)), Clock()
    weights = WeightsOutput(None if streams.is_stream(given.o) else given.o, given.weights_out)
    outputs = [_Part(part, command, clock, weights).output() for part in parts]
    if given.mlir_timing:
        print(clock.report(given.mlir_timing_display), file=sys.stderr)
    has_failed = None in outputs
    if not has_failed or (given.o == "-" and any(outputs)):
        streams.write(given.o, f"{given.output_split_marker}\n".join(output or "" for output in outputs), weights)
    return int(has_failed)


def _information(given: Flags) -> str | None:
    if given.version:
        from importlib.metadata import version

        return f"lamina-opt {version('lamina')}"
    if given.show_dialects:
        return f"Available Dialects: {','.join(sorted(dialect.name for dialect in dialects()))}"
    if given.print_reference:
        return reference.page(given.print_reference)
    return listing.usage() if given.help else listing.passes() if given.list_passes else None


def _check(command: Command) -> None:
    """Finds the mistakes in the command before any input is read."""
    given = command.flags
    for entry in command.pipeline:
        if isinstance(entry, Named) and not registry.find(entry.name):
            near = did_you_mean(entry.name, [*registry.names(), *flags.OPTIONS])
            way_out = near or "`--help` shows them all, and `--load` adds a plugin's"
            raise Error(diagnostic(f"there is no pass or flag `{entry.name}`", help=way_out))
    registry.check(command.pipeline)
    for name in (*given.mlir_print_ir_before, *given.mlir_print_ir_after):
        registry.kind_of(name)
    reproducer = given.mlir_pass_pipeline_crash_reproducer
    if reproducer and os.path.realpath(reproducer) == os.path.realpath(command.input):
        raise Error(diagnostic(f"a reproducer at {reproducer} would replace the input", help="choose another name"))


class _Part:
    """The input, or one of its parts, on its way through the passes."""

    def __init__(self, source: streams.Source, command: Command, clock: Clock, weights: WeightsOutput) -> None:
        self._source, self._command, self._clock, self._flags = source, command, clock, command.flags
        self._pipeline, self._weights = command.pipeline, weights
        self._weights_read: list[str] = []
        self._manager: Manager | None = None
        self._held: list[Diagnostic] = []

    def output(self) -> str | None:
        """Its text, which is empty after an error that was expected. After any other it is None."""
        try:
            with blame.guarded():
                output = self._optimized()
        except Error as error:
            show_cause(error)
            self._report(Diagnostic.of(error))
            output = None
        if self._flags.verify_diagnostics and self._is_as_expected():
            return output or ""
        if output is None:
            self._save_reproducer()
        return None if self._flags.verify_diagnostics else output

    def _optimized(self) -> str:
        text, path, first_line = self._source
        if self._flags.run_reproducer:
            self._pipeline = [*reproducers.recorded_pipeline(text, path), *self._pipeline]
        if self._flags.dump_pass_pipeline:
            print(Nested("builtin.module", self._pipeline), file=sys.stderr)
        with self._clock.timing("Parser"):
            document = Document(text, path, self._flags.allow_unregistered_dialect, first_line, self._flags.weights)
        self._weights_read += document.imports
        self._manager = Manager(document, self._flags, self._clock, self._report)
        self._manager.run(self._pipeline)
        with self._clock.timing("Output"):
            self._weights.take(document.module, path, self._weights_read)
            return printed(document.module, self._flags)

    def _report(self, said: Diagnostic) -> None:
        if self._flags.verify_diagnostics:
            self._held.append(said)
        else:
            print(said, file=sys.stderr)

    def _is_as_expected(self) -> bool:
        only_expected = self._flags.verify_diagnostics == "only-expected"
        try:
            faults = expectations.mismatches(self._source, self._held, only_expected)
        except Error as error:
            faults = [Diagnostic.of(error)]
        sys.stderr.writelines(f"{fault}\n" for fault in faults)
        return not faults

    def _save_reproducer(self) -> None:
        if self._manager and (failure := self._manager.failure):
            text, pipeline = failure.input or self._source.text, [failure.pipeline] if failure.input else self._pipeline
            print(
                Diagnostic("note", reproducers.save(text, pipeline, self._command, self._weights_read)), file=sys.stderr
            )
