"""Has LLVM optimize a module and generate code for it."""

import re
from functools import cache
from typing import Any

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]
from xdsl.dialects.builtin import ModuleOp

from lamina.backends.llvm.debug_lines import DebugLines, Listing
from lamina.backends.llvm.emitter import emit
from lamina.backends.llvm.support import support_module
from lamina.backends.llvm.targets import GENERIC_CPU, architecture, check_known
from lamina.dialects import facts
from lamina.errors import Error, diagnostic
from lamina.runtime.native import host
from lamina.target import Target

_llvm: Any = binding
_llvm.initialize_all_targets()
_llvm.initialize_all_asmprinters()

# The code is already vectorized and unrolled. Level 1 still has LICM, CSE and instruction combining, and code
# generation has strength reduction.
_OPTIMIZATION_LEVEL = 1
_CODE_GENERATION_LEVEL = 2

# What an x86 intrinsic needs, by the first prefix that its name has. LLVM aborts at one that it cannot select.
_X86_NEEDS = {
    "avx512.permvar.qi": "avx512vbmi",
    "avx512.vpermi2var.qi": "avx512vbmi",
    "avx512.pmultishift": "avx512vbmi",
    "avx512.vpdp": "avx512vnni",
    "avx512.": "avx512bw",
    "avx2.": "avx2",
    "avx.": "avx",
    "vcvt": "f16c",
    "fma.": "fma",
    "sse42.": "sse4.2",
    "sse41.": "sse4.1",
    "ssse3.": "ssse3",
    "sse3.": "sse3",
}


def llvm_ir(module: ModuleOp) -> str:
    """LLVM's text for an `llvm`-level module, after optimization."""
    return str(_optimized(module)[1])


def assembly(module: ModuleOp) -> str:
    machine, optimized = _optimized(module)
    return machine.emit_assembly(optimized)


def located_listings(module: ModuleOp) -> tuple[Listing, Listing]:
    """The same two texts, each line with the location of the op that it came from."""
    machine, optimized = _optimized(module, debug := DebugLines())
    return debug.in_llvm_ir(str(optimized)), debug.in_assembly(machine.emit_assembly(optimized))


def object_code(module: ModuleOp) -> bytes:
    machine, optimized = _optimized(module)
    return machine.emit_object(optimized)


@cache
def support_object() -> bytes:
    """The thread pool and the allocator, for any CPU of the host's kind."""
    return object_code(support_module(Target(host().triple, GENERIC_CPU, ())))


def _optimized(module: ModuleOp, debug: DebugLines | None = None) -> tuple[Any, Any]:
    target = facts.target(module)
    check_known(target)
    # The CPU only tunes, so that the code uses no feature beyond those that the target lists.
    machine = _llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=GENERIC_CPU,
        features=",".join(f"+{feature}" for feature in target.features),
        opt=_CODE_GENERATION_LEVEL,
        reloc="pic",
        codemodel="small",
    )
    bits = 8 * target.vector_bytes
    widths = f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
    # LLVM would spill registers to unaligned slots, and one that crosses a page makes a loop three times as slow.
    attributes = f'nounwind alignstack={target.vector_bytes} "tune-cpu"="{target.cpu}" {widths}'
    text = emit(module, attributes, debug)
    _check_intrinsics(text, target)
    parsed = _parse(f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n{text}')

    tuning = _llvm.create_pipeline_tuning_options(speed_level=_OPTIMIZATION_LEVEL)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = _llvm.create_pass_builder(machine, tuning)
    manager = passes.getModulePassManager()
    manager.run(parsed, passes)
    _llvm.NewPassManager._dispose(manager)  # llvmlite's `close` misses this, and leaks the pipeline
    return machine, parsed


def _parse(text: str) -> Any:
    try:
        parsed = _llvm.parse_assembly(text, _llvm.create_context())  # a shared context would keep every constant
        parsed.verify()
    except RuntimeError as error:
        cause = f"LLVM rejects the module: {str(error).strip()}"
        raise Error(diagnostic(cause, help="start from what `lamina compile --emit llvm` prints")) from None
    return parsed


def _check_intrinsics(text: str, target: Target) -> None:
    family = {"x86_64": "x86", "riscv64": "riscv", "arm64": "aarch64"}.get(arch := architecture(target.triple), arch)
    for owner, name in sorted(set(re.findall(r'@"llvm\.(x86|aarch64|arm|riscv|nvvm|amdgcn)\.([^"]*)"', text))):
        needed = next((feature for prefix, feature in _X86_NEEDS.items() if name.startswith(prefix)), None)
        if owner != family or (owner == "x86" and needed and not target.has(needed)):
            cause = f"the target {target.cpu} ({target.triple}) has no instruction for `llvm.{owner}.{name}`"
            raise Error(diagnostic(cause, help="compile from the source, or from the `affine` level, for this target"))
