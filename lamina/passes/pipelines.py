"""The standard order of passes, level by level."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.errors import Error, diagnostic
from lamina.extensions import added
from lamina.passes import guests
from lamina.passes.affine.expand_math import ExpandMathPass
from lamina.passes.affine.expand_quotients import ExpandQuotientsPass
from lamina.passes.affine.lower import LowerAffinePass
from lamina.passes.hpvm.from_image import ImageToHpvmPass
from lamina.passes.llvm.convert_to_llvm import ConvertToLlvmPass
from lamina.passes.llvm.outline_parallel import OutlineParallelPass
from lamina.passes.llvm.select_instructions import SelectInstructionsPass
from lamina.passes.set_target import SetTargetPass
from lamina.passes.vector.join_vectors import JoinVectorsPass
from lamina.passes.vector.narrow import NarrowLanesPass
from lamina.passes.vector.vectorize import VectorizePass
from lamina.runtime.opencl.names import is_opencl
from lamina.target import Device, Target

_TO_LEVEL: dict[str, list[Callable[[], ModulePass]]] = {
    "hpvm": [ImageToHpvmPass],
    "vector": [ExpandMathPass, LowerAffinePass, ExpandQuotientsPass, VectorizePass, JoinVectorsPass, NarrowLanesPass],
    "llvm": [SelectInstructionsPass, OutlineParallelPass, ConvertToLlvmPass],
}


PlainStage = Literal["written", "entered", "optimized"]


def plain_stage(module: ModuleOp) -> PlainStage | None:
    """How far a hand-written module has come, until it is flat."""
    if facts.LEVEL not in module.attributes:
        return "written"
    if not facts.get(module, facts.PLAIN):
        return None
    return "optimized" if facts.TARGET in module.attributes else "entered"


def target_for(module: ModuleOp, goal: str, name: str, resolve: Callable[[str], Target]) -> Target:
    """The named target. A module that was already lowered for one keeps it, and `cpu` then means that one.

    For the `gpu` level, a target without a device is given a modest GPU.
    """
    if facts.TARGET not in module.attributes:
        target = resolve(name)
        return target._replace(device=Device()) if goal == "gpu" and not target.device else target
    recorded = facts.target(module)
    is_alike = name == "cpu" or (bool(recorded.device) if is_opencl(name) else resolve(name) == recorded)
    if not is_alike or (goal == "gpu" and not recorded.device):
        was = "an OpenCL device" if recorded.device else f"{recorded.cpu} ({recorded.triple})"
        cause = f"the module was lowered for {was}, not for {'a device' if is_alike else f'`{name}`'}"
        raise Error(diagnostic(cause, help="leave the target out, or start from the `image` or `hpvm` level"))
    return recorded


def lowering(
    source: str, goal: str, target: Target, plain: PlainStage | None = None, target_name: str = "cpu"
) -> list[ModulePass]:
    """The passes that take a module at level `source` to level `goal`, with those that plugins have placed there."""
    set_target = SetTargetPass.of(target)
    steps, flattening = _plain_passes(plain, set_target) if plain else ([], [])
    levels = facts.LEVELS[facts.LEVELS.index(source) : facts.LEVELS.index(goal) + 1]
    for above, level in pairwise(level for level in levels if level != "gpu" or target.device or source == "gpu"):
        steps += guests.placed("at", above, target_name)
        if above == "affine":
            steps += flattening
        if level == "image":
            steps += set_target, *_tensor_passes()
        elif level == "affine":
            steps += _image_passes(target) if source == "tensor" else (set_target, *_image_passes(target))
        elif level == "gpu":
            steps += _gpu_passes()
        elif above == "gpu":
            steps.append(ConvertToLlvmPass())
        else:
            steps += (make() for make in _TO_LEVEL[level])
        if level == "llvm":
            steps += guests.placed("at", level, target_name)
    return list(guests.among(steps, target_name))


# A compile seldom needs all of these families of passes, and each takes a while to import.
def _tensor_passes() -> list[ModulePass]:
    from lamina.passes.tensor import order

    return [make() for make in order.TO_IMAGE]


def _image_passes(target: Target) -> list[ModulePass]:
    from lamina.passes.image import order

    return [make() for make in order.to_affine(target)]


def _gpu_passes() -> list[ModulePass]:
    from lamina.passes.gpu import order

    return [make() for make in order.TO_GPU]


def _plain_passes(stage: PlainStage, set_target: ModulePass) -> tuple[list[ModulePass], list[ModulePass]]:
    """Those that are still to run at the level `affine`, and those that lead on from it."""
    from lamina.passes.plain import order
    from lamina.passes.plain.entry import PlainEntryPass

    steps: list[ModulePass] = [PlainEntryPass()] if stage == "written" else []
    if stage != "optimized":
        steps += set_target, *(make() for make in order.PREPARING)
    return steps, [make() for make in order.FLATTENING]


def standard_names() -> list[str]:
    """Of the passes that a plugin's may come before or after."""
    anywhere = Target("", "", ())
    steps = [*lowering("tensor", "llvm", anywhere), *lowering("affine", "llvm", anywhere, "written")]
    steps += _gpu_passes()
    return [*dict.fromkeys(step.name for step in steps if not added.owner("passes", step.name))]
