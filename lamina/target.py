"""The processor that code is generated for."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from lamina.integers import power_of_two_below

CACHE_LINE_BYTES = 64
MAX_GPU_ELEMENTS = 2_000_000_000  # in a buffer or along an axis, so that 32 bits hold an index with room to spare
OPENCL_LANES = (16, 8, 4, 3, 2, 1)  # that a value may have in plain OpenCL C
WARP = 32  # threads of a GPU that run in step
MAX_PIECE_BYTES = 16  # of neighbours that one lane loads at once: shuffles are cheap within as many
STACK_BUFFER_BYTES = 16 << 10  # a buffer of constant size, and no more than this, goes on the stack

_BIG_ENDIAN = r"s390x|systemz|lanai|m68k|sparc(v9|64)?|(powerpc|ppc)(32|64)?|mips\w*(?<!el)|\w*_be|(arm|thumb)\w*eb\w*"
# By the start of LLVM's name for the CPU.
_CACHE_KIB = [
    (("sapphirerapids", "emeraldrapids", "graniterapids", "raptorlake", "meteorlake", "arrowlake"), (48, 2048)),
    (("icelake-server", "tigerlake", "alderlake"), (48, 1280)),
    (("znver5",), (48, 1024)),
    (("znver4", "skylake-avx512", "cascadelake", "cooperlake"), (32, 1024)),
    (("neoverse",), (64, 1024)),
    (("haswell", "broadwell", "skylake", "sandybridge", "ivybridge"), (32, 256)),
]


class Device(NamedTuple):
    """What code for an OpenCL device may count on. The defaults are those of a modest GPU."""

    is_gpu: bool = True  # otherwise it is scheduled as a CPU is, with one work-item for each task
    work_items: int = 256  # in a work-group, at most
    local_bytes: int = 16 << 10
    has_f64: bool = True
    has_wide_atomics: bool = False  # on 64 bits
    rounds_division: bool = True  # and square roots, of `f32`, correctly
    has_long_vectors: bool = False  # its compiler takes Clang's vectors of more than 16 lanes

    @property
    def usual_work_items(self) -> int:
        """A power of two: enough to hide latency, and few enough for several groups to share a compute unit."""
        return power_of_two_below(min(self.work_items, 256))


class Target(NamedTuple):
    """An LLVM triple and CPU, with the LLVM names of the features that it has. `scalar` turns vectorization off.

    With a `device`, the stages run there, and the CPU only launches them.
    """

    triple: str
    cpu: str
    features: tuple[str, ...]
    scalar: bool = False
    device: Device | None = None

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> "Target":
        device = Device(**data["device"]) if "device" in data else None
        return Target(data["triple"], data["cpu"], tuple(data["features"].split()), data["scalar"], device)

    def to_data(self) -> dict[str, Any]:
        """Plain data, for JSON and for the IR."""
        data = {"triple": self.triple, "cpu": self.cpu, "features": " ".join(self.features), "scalar": self.scalar}
        return data | ({"device": self.device._asdict()} if self.device else {})

    @property
    def gpu(self) -> Device | None:
        return self.device if self.device and self.device.is_gpu else None

    @property
    def has_f64(self) -> bool:
        return not self.device or self.device.has_f64

    def has(self, feature: str) -> bool:
        return feature in self.features

    @property
    def is_big_endian(self) -> bool:
        return bool(re.fullmatch(_BIG_ENDIAN, self.triple.partition("-")[0]))

    @property
    def vector_bytes(self) -> int:
        if self.has_hvx:
            return 128
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def least_round_bytes(self) -> int:
        """Of a short loop's narrowest values. With one NEON vector, counting would take as long as computing."""
        return 2 * self.vector_bytes if self.has("neon") and not self.device else self.vector_bytes

    def opencl_lanes(self, bits: int) -> tuple[int, ...]:
        """How many lanes of that width a value on the device may have, from the most down."""
        has_long = self.device and self.device.has_long_vectors and not self.gpu
        return (*(lanes for lanes in (64, 32) if has_long and lanes * bits <= 8 * self.vector_bytes), *OPENCL_LANES)

    @property
    def vector_registers(self) -> int:
        return 16 if self.triple.startswith("x86") and not self.has("avx512bw") else 32

    @property
    def cache_bytes(self) -> tuple[int, int]:
        """Of one core's first and second data caches."""
        first, second = next((sizes for names, sizes in _CACHE_KIB if self.cpu.startswith(names)), (32, 512))
        return first << 10, second << 10

    @property
    def gathers_quickly(self) -> bool:
        """Intel's from Sapphire Rapids on. Microcode makes the instruction slow on earlier ones, and on AMD's."""
        return self.has("avx512fp16")

    @property
    def avoids_f64(self) -> bool:
        """A GPU that has it at all is usually many times slower with it."""
        return bool(self.device and (self.device.is_gpu or not self.device.has_f64))

    @property
    def doubles_high_products(self) -> bool:
        """Whether the one instruction for a product's high half is for signed lanes, and doubles it."""
        return self.has("neon") and not self.device

    @property
    def multiplies_by_lanes(self) -> bool:
        """Whether a product's operand can be any one lane of a register, which then serves several rounds."""
        return self.has("neon") and not self.device

    @property
    def has_hvx(self) -> bool:
        return self.has("hvxv65")

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or self.avoids_f64 or self.triple.startswith(("aarch64", "arm64"))

    @property
    def dot_products(self) -> tuple[str, ...]:
        """Those of `lamina.scalars.DOT_PRODUCTS` that its vectors have instructions for, the fastest first."""
        has_vnni = self.has("avx512vnni" if self.has("avx512bw") else "avxvnni")
        found = {
            "dot_i8_i8": self.has("dotprod"),
            "dot_u8_i8": has_vnni or self.has("i8mm") or self.has_hvx,
            "dot_i16_i16": self.has("avx2") or self.has_hvx,
            "dot_bf16": self.has("avx512bf16"),
        }
        return () if self.scalar or self.device else tuple(name for name, is_there in found.items() if is_there)
