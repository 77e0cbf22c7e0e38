"""Runs a pipeline on a module, and checks what each pass leaves."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.dialects.registry import context
from lamina.dialects.verify import InvalidOp
from lamina.errors import Error, diagnostic
from lamina.extensions import added, blame
from lamina.passes import guests, registry, remarks
from lamina.passes.lowerings import Lowering
from lamina.passes.options import spelled
from lamina.passes.pipeline_text import Named, Nested
from lamina.target import Target
from lamina.text import Document, TextError, print_module
from lamina.tools.optimizing.diagnostics import Diagnostic
from lamina.tools.optimizing.dumps import Dumps, title
from lamina.tools.optimizing.flags import Flags
from lamina.tools.optimizing.nesting import anchored, modules_for
from lamina.tools.optimizing.timing import Clock


class Failure(NamedTuple):
    """A pass that was under way, as a pipeline of its own; and its input, if a local reproducer was asked for."""

    pipeline: Named | Nested
    input: str | None


class Manager:
    def __init__(self, document: Document, flags: Flags, clock: Clock, report: Callable[[Diagnostic], None]) -> None:
        self._document, self._flags, self._clock, self._report = document, flags, clock, report
        self._context = context(flags.allow_unregistered_dialect)
        self._dumps = Dumps(document.module, flags)
        self.failure: Failure | None = None

    def run(self, pipeline: Sequence[Named | Nested]) -> None:
        try:
            with remarks.heard_by(self._listen):
                self._run(pipeline, ())
        except InvalidOp as refusal:
            raise self._document.error(refusal.op, str(refusal)) from None
        finally:
            self._dumps.flush()

    def _listen(self, severity: str, op: Operation, message: str) -> None:
        self._report(Diagnostic(severity, message, self._document.place(op)))

    def _run(self, pipeline: Sequence[Named | Nested], anchors: tuple[str, ...]) -> None:
        for entry in pipeline:
            if isinstance(entry, Nested):
                with self._clock.timing(f"'{entry.anchor}' Pipeline"):
                    self._run(entry.entries, (*anchors, entry.anchor))
                self._dumps.flush()
            elif not isinstance(step := registry.instance(entry), Lowering):
                self._run_pass(step, anchors)
            elif anchors:
                raise Error(f"`{entry.name}` lowers the whole module, so it cannot be nested in `{anchors[-1]}`")
            else:
                with self._clock.timing(title(entry.name)):
                    for standard in step.passes(self._document.module, _resolve):
                        self._run_pass(standard, ())

    def _run_pass(self, step: ModulePass, anchors: tuple[str, ...]) -> None:
        module, flags = self._document.module, self._flags
        registry.check_level(step, module)
        ops = anchored(module, anchors)
        text = print_module(module) if flags.mlir_pass_pipeline_local_reproducer else None
        try:
            with _faults_as_errors(step), self._dumps.around(step, anchors):
                with self._clock.timing(title(step.name)):
                    self._apply(step, ops)
                if flags.verify_each:
                    with self._clock.timing("Verifier"):
                        self._verify(step)
        except Error:
            alone: Named | Nested = Named(step.name, spelled(step))
            for anchor in reversed(anchors):
                alone = Nested(anchor, [alone])
            self.failure = Failure(alone, text)
            raise

    def _apply(self, step: ModulePass, ops: Sequence[Operation]) -> None:
        with closing(modules_for(ops)) as modules:
            for module in modules:
                guests.apply(step, self._context, module)

    def _verify(self, step: ModulePass) -> None:
        try:
            self._document.verify()
        except TextError as error:
            owner = f" of the plugin `{plugin.name}`" if (plugin := added.owner("passes", step.name)) else ""
            raise TextError(f"after `{step.name}`{owner}, {error.cause}", error.place) from None


@contextmanager
def _faults_as_errors(step: ModulePass) -> Generator[None]:
    try:
        with blame.guarded():
            yield
    except Error:
        raise
    except Exception as fault:
        cause = f"the pass `{step.name}` failed: {blame.described(fault)}"
        is_own = not added.owner("passes", step.name)
        way_out = "this is a fault in Lamina: please report it, with the reproducer" if is_own else None
        raise Error(diagnostic(cause, help=way_out)) from fault


def _resolve(name: str) -> Target:
    from lamina.backends.llvm.targets import resolve  # loading LLVM is slow, and most passes do without it

    return resolve(name)
