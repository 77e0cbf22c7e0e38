"""Has LLVM optimize a module and generate code for it."""

import re
import subprocess
import sys
from functools import cache
from typing import Any

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]
from xdsl.dialects.builtin import ModuleOp

from lamina.backends.llvm import machines
from lamina.backends.llvm.architectures import GENERIC_CPU, architecture, data_layout, describe, in_full
from lamina.backends.llvm.debug_lines import DebugLines, Listing
from lamina.backends.llvm.emitter import emit
from lamina.backends.llvm.support import support_module
from lamina.backends.llvm.targets import check_known
from lamina.dialects import facts
from lamina.errors import Error, diagnostic
from lamina.runtime.native import host
from lamina.target import Target

_llvm: Any = binding

# The code is already vectorized and unrolled. Level 1 still has LICM, CSE and instruction combining, and code
# generation has strength reduction.
_OPTIMIZATION_LEVEL = 1
_SHOWN_CHARACTERS = 200

# What an x86 intrinsic needs, by the first prefix that its name has. LLVM aborts at one that it cannot select.
_X86_NEEDS = {
    "avx512.permvar.qi": "avx512vbmi",
    "avx512.vpermi2var.qi": "avx512vbmi",
    "avx512.pmultishift": "avx512vbmi",
    "avx512.vpdp": "avx512vnni avxvnni",
    "avx512bf16.": "avx512bf16",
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
    return str(optimized(module))


def assembly(module: ModuleOp) -> str:
    return generated(optimized(module), facts.target(module), "assembly").decode()


def located_listings(module: ModuleOp) -> tuple[Listing, Listing]:
    """The same two texts, each line with the location of the op that it came from."""
    code = optimized(module, debug := DebugLines())
    return debug.in_llvm_ir(str(code)), debug.in_assembly(generated(code, facts.target(module), "assembly").decode())


def object_code(module: ModuleOp) -> bytes:
    return generated(optimized(module), facts.target(module), "object")


@cache
def support_object() -> bytes:
    """The thread pool and the allocator, for any CPU of the host's kind."""
    return object_code(support_module(Target(host().triple, GENERIC_CPU, ())))


def optimized(module: ModuleOp, debug: DebugLines | None = None, context: Any = None) -> Any:
    """As llvmlite's module. Those of one context can be linked, and each function keeps its own target's features."""
    target = facts.target(module)
    check_known(target)
    text = emit(module, _function_attributes(target), debug, target.is_big_endian)
    _check_intrinsics(text, target)
    code = parsed(text, target, context)

    tuning = _llvm.create_pipeline_tuning_options(speed_level=_OPTIMIZATION_LEVEL)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = _llvm.create_pass_builder(machines.create(*_machine_options(target)), tuning)
    manager = passes.getModulePassManager()
    manager.run(code, passes)
    _llvm.NewPassManager._dispose(manager)  # llvmlite's `close` misses this, and leaks the pipeline
    return code


def generated(code: Any, target: Target, form: machines.Form) -> bytes:
    if describe(target.triple).is_host:
        return machines.generate(code, form, *_machine_options(target))
    # LLVM's other back ends are less tried, and abort the process at what they cannot do.
    command = [sys.executable, "-P", machines.__file__, form, *_machine_options(target)]
    done = subprocess.run(command, input=code.as_bitcode(), capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0][:_SHOWN_CHARACTERS] or "it crashed"
        raise Error(f"LLVM cannot generate code for {target.triple}: {reason}")
    return done.stdout


def _machine_options(target: Target) -> tuple[str, str, str]:
    """Where the features are known, the CPU only tunes, so that the code uses none beyond the target's."""
    cpu = GENERIC_CPU if describe(target.triple).is_host else "" if target.cpu == GENERIC_CPU else target.cpu
    return in_full(target.triple), cpu, ",".join(f"+{feature}" for feature in target.features)


def _function_attributes(target: Target) -> str:
    if not describe(target.triple).is_host:
        return "nounwind"
    bits, features = 8 * target.vector_bytes, _machine_options(target)[2]
    widths = f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
    # LLVM would spill registers to unaligned slots, and one that crosses a page makes a loop three times as slow.
    stack = f"alignstack={target.vector_bytes}"
    return f'nounwind {stack} "target-features"="{features}" "tune-cpu"="{target.cpu}" {widths}'


def parsed(text: str, target: Target, context: Any = None) -> Any:
    heading = f'target triple = "{in_full(target.triple)}"\ntarget datalayout = "{data_layout(target.triple)}"\n'
    try:
        # A context that all compiles shared would keep every constant.
        code = _llvm.parse_assembly(heading + text, context or _llvm.create_context())
        code.verify()
    except RuntimeError as error:
        cause = f"LLVM rejects the module: {str(error).strip()}"
        raise Error(diagnostic(cause, help="start from what `lamina compile --emit llvm` prints")) from None
    return code


def _check_intrinsics(text: str, target: Target) -> None:
    family = {"x86_64": "x86", "riscv64": "riscv"}.get(arch := architecture(target.triple), arch)
    for owner, name in sorted(set(re.findall(r'@"llvm\.(x86|aarch64|arm|hexagon|riscv|nvvm|amdgcn)\.([^"]*)"', text))):
        needed = next((feature for prefix, feature in _X86_NEEDS.items() if name.startswith(prefix)), None)
        needed = "avx512vnni" if name.startswith("avx512.vpdp") and name.endswith(".512") else needed
        if owner != family or (owner == "x86" and needed and not any(map(target.has, needed.split()))):
            cause = f"the target {target.cpu} ({target.triple}) has no instruction for `llvm.{owner}.{name}`"
            raise Error(diagnostic(cause, help="compile from the source, or from the `affine` level, for this target"))
