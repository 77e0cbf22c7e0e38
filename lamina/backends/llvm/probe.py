"""Prints which features a CPU has: `python probe.py TRIPLE CPU FEATURE...`.

This is a process of its own because LLVM answers an unknown CPU with a warning or an abort. It has no query for a CPU's
features either, but it inlines a function only into one whose CPU has all the features that the first one asks for.
"""

import sys
from typing import Any

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]

_llvm: Any = binding


def _pair(feature: str, cpu: str, triple: str) -> str:
    tracing = "" if triple.startswith("x86") else ",-ete,-trbe"  # which AArch64's generic CPU has, and real ones lack
    return f"""
        define internal void @"{feature}"() "target-features"="+{feature}{tracing}" "tune-cpu"="generic" {{
          fence seq_cst
          ret void
        }}
        define void @"use {feature}"() "target-cpu"="{cpu}" "tune-cpu"="generic" {{
          call void @"{feature}"()
          ret void
        }}"""


def main(triple: str, cpu: str, *features: str) -> None:
    _llvm.initialize_all_targets()
    _llvm.initialize_all_asmprinters()
    machine = _llvm.Target.from_triple(triple).create_target_machine(cpu="")
    machine.emit_object(_llvm.parse_assembly(f'define void @empty() "target-cpu"="{cpu}" {{ ret void }}'))
    module = _llvm.parse_assembly("".join(_pair(feature, cpu, triple) for feature in features))
    module.triple = triple
    passes = _llvm.create_pass_builder(machine, _llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    not_inlined = {function.name for function in module.functions}
    print(*(feature for feature in features if feature not in not_inlined))


if __name__ == "__main__":
    main(*sys.argv[1:])
