"""Links a program, its C functions and the support code into one object file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]
from xdsl.dialects.builtin import ModuleOp

from lamina.backends.llvm import codegen, support
from lamina.backends.llvm.architectures import architecture, describe
from lamina.backends.llvm.c import cpu_check, functions, threads
from lamina.backends.llvm.c.header import header
from lamina.backends.llvm.c.interface import Interface
from lamina.backends.llvm.c.weights import Weights
from lamina.backends.llvm.support import half, system
from lamina.dialects import blobs, facts
from lamina.passes.llvm.builder import ModuleBuilder
from lamina.target import Target

_llvm: Any = binding


class Library(NamedTuple):
    interface: Interface
    target: Target
    machine: str  # the target, in words
    header: str
    code: bytes
    symbols: list[str]  # that the header declares
    sources: Sequence[str] = ()  # the paths of the files that it was made from


def build(module: ModuleOp, interface: Interface, errors: Sequence[str]) -> Library:
    """From an `llvm`-level module. Only the program's own code uses the features that a CPU may lack.

    The support code's symbols are weak, so all the programs in a process get the first copy of it, and one thread pool.
    """
    target, context = facts.target(module), _llvm.create_context()
    any_cpu = target._replace(features=describe(target.triple).assumed) if describe(target.triple).is_host else target
    outer, shared = ModuleBuilder(), ModuleBuilder()
    functions.define(outer, interface, target, errors)
    if architecture(target.triple) == "x86_64":
        half.define(outer)
    support.define(shared, any_cpu)
    threads.define(shared, any_cpu)
    weights = Weights(blobs.all_in(module), target)

    code, support_code = (codegen.optimized(support.finished(b, any_cpu), context=context) for b in (outer, shared))
    weak = {function.name for function in _defined(support_code) if function.linkage == _llvm.Linkage.external}
    code.link_in(support_code)
    code.link_in(codegen.optimized(module, context=context))
    code.link_in(codegen.parsed(weights.rooms() + cpu_check.instructions(target), target, context))
    symbols = [interface.name + suffix for suffix in ("", "_error", *["_strided"] * interface.has_strides)]
    for value in _defined(code):
        if value.name not in symbols and value.linkage == _llvm.Linkage.external:
            value.linkage = _llvm.Linkage.weak_any if value.name in weak else _llvm.Linkage.internal

    has_threads, machine = system.has_threads(target), f"{target.cpu} ({target.triple})"
    object_code = weights.filled_in(codegen.generated(code, target, "object"))
    text = header(interface, machine, has_threads)
    return Library(interface, target, machine, text, object_code, [*symbols, threads.SETTER])


def _defined(code: Any) -> list[Any]:
    return [value for value in (*code.functions, *code.global_variables) if not value.is_declaration]
