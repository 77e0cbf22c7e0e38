"""Runs LLVM's code generator, in this process or as `python machines.py FORM TRIPLE CPU FEATURES < bitcode`."""

import sys
from typing import Any, Literal

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]

_llvm: Any = binding
_llvm.initialize_all_targets()
_llvm.initialize_all_asmprinters()

Form = Literal["assembly", "object"]
_CODE_GENERATION_LEVEL = 2
_HEXAGON_OPTIONS = (
    "-hvc-va=false",  # its aligned loads read the vector after an array
    "-disable-hexagon-hwloops",  # that pass gives a 64-bit counter a bound that does not fit its instruction
)


def create(triple: str, cpu: str, features: str) -> Any:
    reloc = "static" if triple.startswith("wasm") else "pic"
    return _llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=_CODE_GENERATION_LEVEL, reloc=reloc, codemodel="small"
    )


def generate(code: Any, form: str, triple: str, cpu: str, features: str) -> bytes:
    machine = create(triple, cpu, features)
    return machine.emit_object(code) if form == "object" else machine.emit_assembly(code).encode()


if __name__ == "__main__":
    for option in _HEXAGON_OPTIONS:
        _llvm.set_option("lamina", option)
    sys.stdout.buffer.write(generate(_llvm.parse_bitcode(sys.stdin.buffer.read()), *sys.argv[1:]))
