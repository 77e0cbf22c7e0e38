"""Records the target in the module."""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.target import Device, Target

_MODEST = Device()


@dataclass(frozen=True)
class SetTargetPass(ModulePass):
    """Records the processor that the passes after it generate code for."""

    name = "set-target"
    triple: str
    """LLVM's name for the architecture and system."""
    cpu: str
    """LLVM's name for the CPU."""
    features: str = ""
    """LLVM's names for its features, apart by spaces."""
    scalar: bool = False
    """Turns vectorization off."""
    device: Literal["none", "gpu", "cpu"] = "none"
    """The kind of OpenCL device that the stages run on."""
    work_items: int = _MODEST.work_items
    """The most that the device allows in a work-group."""
    local_bytes: int = _MODEST.local_bytes
    """The device's local memory."""
    has_f64: bool = _MODEST.has_f64
    """Whether the device computes in `f64`."""
    has_wide_atomics: bool = _MODEST.has_wide_atomics
    """Whether the device has atomics on 64 bits."""
    rounds_division: bool = _MODEST.rounds_division
    """Whether the device can round quotients and square roots of `f32` correctly."""
    has_long_vectors: bool = _MODEST.has_long_vectors
    """Whether the device's compiler takes Clang's vectors of more than 16 lanes."""

    @staticmethod
    def of(target: Target) -> "SetTargetPass":
        kind = "gpu" if target.gpu else "cpu" if target.device else "none"
        limits = (target.device or _MODEST)[1:]
        return SetTargetPass(target.triple, target.cpu, " ".join(target.features), target.scalar, kind, *limits)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        limits = (getattr(self, field) for field in Device._fields[1:])
        device = None if self.device == "none" else Device(self.device == "gpu", *limits)
        facts.set_target(op, Target(self.triple, self.cpu, tuple(self.features.split()), self.scalar, device))
