"""Prints the IR round passes, as the `--mlir-print-ir-*` flags ask."""

import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from operator import itemgetter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.text import print_module
from lamina.tools.optimizing.flags import Flags
from lamina.tools.optimizing.nesting import anchored

# What `mlir-opt` calls its passes in dumps and timings, where that is not their name in capitals.
_TITLES = {
    "cse": "CSE",
    "canonicalize": "Canonicalizer",
    "affine-loop-tile": "AffineLoopTiling",
    "affine-loop-unroll-jam": "AffineLoopUnrollAndJam",
    "affine-scalrep": "AffineScalarReplacement",
    "affine-super-vectorize": "AffineVectorize",
    "lower-affine": "LowerAffinePass",
}


def title(name: str) -> str:
    return f"{_TITLES.get(name) or name.title().replace('-', '')} ({name})"


def printed(op: Operation, flags: Flags) -> str:
    aliases = not (op.parent or flags.mlir_print_local_scope)
    return print_module(op, flags.mlir_print_op_generic, flags.mlir_print_debuginfo, aliases)


class Dumps:
    """A nested pass runs on all its ops at once, but the dumps come as upstream's do: one op's, then the next one's."""

    def __init__(self, module: ModuleOp, flags: Flags) -> None:
        self._module, self._flags = module, flags
        self._pending: list[tuple[int, str]] = []

    @contextmanager
    def around(self, step: ModulePass, anchors: Sequence[str]) -> Generator[None]:
        flags, name = self._flags, title(step.name)
        anchors = () if flags.mlir_print_ir_module_scope else anchors
        before = flags.mlir_print_ir_before_all or step.name in flags.mlir_print_ir_before
        after = flags.mlir_print_ir_after_all or step.name in flags.mlir_print_ir_after
        earlier = self._texts(anchors) if before or (after and flags.mlir_print_ir_after_change) else []
        if before:
            self._add(f"Before {name}", earlier, anchors)
        try:
            yield
        except Exception:
            if after or flags.mlir_print_ir_after_failure:
                with suppress(Exception):  # what a failed pass leaves may be past printing
                    texts = [print_module(op, generic=True) for op in anchored(self._module, anchors)]
                    self._add(f"After {name.replace(' ', ' Failed ')}", texts, anchors)
            raise
        if after:
            unchanged = set(earlier if flags.mlir_print_ir_after_change else ())
            self._add(f"After {name}", ["" if text in unchanged else text for text in self._texts(anchors)], anchors)

    def flush(self) -> None:
        sys.stderr.writelines(text for _, text in sorted(self._pending, key=itemgetter(0)))
        self._pending.clear()

    def _texts(self, anchors: Sequence[str]) -> list[str]:
        return [printed(op, self._flags) for op in anchored(self._module, anchors)]

    def _add(self, when: str, texts: Sequence[str], anchors: Sequence[str]) -> None:
        self._pending += (
            (n, f"// -----// IR Dump {when} //----- //\n{text}\n") for n, text in enumerate(texts) if text
        )
        if not anchors:
            self.flush()
