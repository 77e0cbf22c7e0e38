"""What code generation needs to know of each of LLVM's architectures."""

import re
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding  # pyright: ignore[reportMissingTypeStubs]

from lamina.backends.llvm import machines

_llvm: Any = binding

GENERIC_CPU = "generic"


class Architecture(NamedTuple):
    """Leaving out the features that Lamina cannot use lets code for a named CPU run wherever its instructions do."""

    assumed: tuple[str, ...] = ()  # features that every CPU is taken to have
    optional: tuple[str, ...] = ()  # those that a named CPU may add
    cpu: str = GENERIC_CPU  # for a triple alone
    is_host: bool = False  # whether programs also run there under Python


_X86_FEATURES = (
    *("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "lzcnt", "bmi", "bmi2", "movbe", "prfchw", "gfni"),
    *("avx", "avx2", "fma", "f16c", "avxvnni", "avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd"),
    *("avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512bitalg", "avx512vpopcntdq", "avx512ifma", "avx512fp16"),
    "avx512bf16",
)
_ARCHITECTURES = {
    "x86_64": Architecture(("sse2",), _X86_FEATURES, is_host=True),
    "aarch64": Architecture(("fp-armv8", "neon"), ("dotprod", "fullfp16", "i8mm", "rdm"), is_host=True),
    "hexagon": Architecture(("hvxv65", "hvx-length128b"), cpu="hexagonv65"),
    "x86": Architecture(("sse2",)),  # the x87 unit rounds differently
    "riscv64": Architecture(("m", "a", "f", "d", "c"), cpu="generic-rv64"),
    "riscv32": Architecture(("m", "a", "c"), cpu="generic-rv32"),
    "wasm32": Architecture(("simd128",)),
    "wasm64": Architecture(("simd128",)),
    "ppc64le": Architecture(cpu="ppc64le"),
}
_WITHOUT_C = ("amdgcn", "bpf", "nvptx", "r600", "spirv")


@cache
def architecture(triple: str) -> str:
    """LLVM's name for the back end, or nothing if it has none."""
    try:
        name: str = _llvm.Target.from_triple(triple).name
    except RuntimeError:
        return ""
    return {"x86-64": "x86_64", "arm64": "aarch64"}.get(name, name)


def describe(triple: str) -> Architecture:
    return _ARCHITECTURES.get(architecture(triple), Architecture())


def runs_c(triple: str) -> bool:
    """Whether it is for a processor that C programs run on, with room for images."""
    name = architecture(triple)
    return bool(name) and not name.startswith(_WITHOUT_C) and pointer_bits(triple) >= 32


def in_full(triple: str) -> str:
    """LLVM would take the `linux` of `arm-linux-gnueabihf` for a vendor, and miss the calling convention."""
    return re.sub(r"^([^-]+)-(?=linux|none|elf|wasi|windows|freebsd)", r"\1-unknown-", triple)


@cache
def data_layout(triple: str) -> str:
    return str(machines.create(in_full(triple), "", "").target_data)


def pointer_bits(triple: str) -> int:
    found = re.search(r"-p:(\d+)", data_layout(triple))
    return int(found[1]) if found else 64
