"""The standard order of passes, level by level."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.extensions import added
from lamina.passes import guests
from lamina.passes.affine.expand_math import ExpandMathPass
from lamina.passes.affine.expand_quotients import ExpandQuotientsPass
from lamina.passes.affine.lower import LowerAffinePass
from lamina.passes.hpvm.from_image import ImageToHpvmPass
from lamina.passes.hpvm.merge_nodes import MergeNodesPass
from lamina.passes.image.autoschedule.automatic import AutoschedulePass
from lamina.passes.image.block_sums import BlockSumsPass
from lamina.passes.image.check_reads import CheckReadsPass
from lamina.passes.image.count_keys import CountKeysPass
from lamina.passes.image.inline import InlinePass
from lamina.passes.image.inline_rows import InlineRowsPass
from lamina.passes.image.join_siblings import JoinSiblingsPass
from lamina.passes.image.lowering.to_affine import ImageToAffinePass
from lamina.passes.image.merge_duplicates import MergeDuplicatesPass
from lamina.passes.image.pack_products import PackProductsPass
from lamina.passes.image.pad_borders import PadBordersPass
from lamina.passes.image.pad_reads import PadReadsPass
from lamina.passes.image.saturate_sums import SaturateSumsPass
from lamina.passes.image.share_shifts import ShareShiftsPass
from lamina.passes.image.sink_axes import SinkAxesPass
from lamina.passes.image.split_cells import SplitCellsPass
from lamina.passes.image.split_reductions import SplitReductionsPass
from lamina.passes.image.split_scatters import SplitScattersPass
from lamina.passes.image.start_scans import StartScansPass
from lamina.passes.image.store_fields import StoreFieldsPass
from lamina.passes.image.store_keys import StoreKeysPass
from lamina.passes.image.store_tests import StoreTestsPass
from lamina.passes.image.structure.force_inline import ForceInlinePass
from lamina.passes.image.structure.generators import ShapeGeneratorsPass
from lamina.passes.image.structure.rfactor import RfactorPass
from lamina.passes.image.structure.stage_copies import StageCopiesPass
from lamina.passes.image.tabulate import TabulatePass
from lamina.passes.image.tabulate_axes import TabulateAxesPass
from lamina.passes.image.trim_margins import TrimMarginsPass
from lamina.passes.image.unroll_reductions import UnrollReductionsPass
from lamina.passes.image.windows.bases import ClampBasesPass
from lamina.passes.image.windows.blocks import BlockWindowsPass
from lamina.passes.image.windows.separate import SeparateWindowsPass
from lamina.passes.image.windows.sort_columns import SortColumnsPass
from lamina.passes.image.windows.terms import ShareTermsPass
from lamina.passes.image.writer import PipelinePass
from lamina.passes.llvm.convert_to_llvm import ConvertToLlvmPass
from lamina.passes.llvm.outline_parallel import OutlineParallelPass
from lamina.passes.llvm.select_instructions import SelectInstructionsPass
from lamina.passes.loops.automatic.optimize import OptimizeLoopsPass
from lamina.passes.plain.check import PlainCheckPass
from lamina.passes.plain.entry import PlainEntryPass
from lamina.passes.plain.flatten import PlainFlattenPass
from lamina.passes.plain.inline import PlainInlinePass
from lamina.passes.plain.legalize import PlainLegalizePass
from lamina.passes.plain.lower_vectors import PlainLowerVectorsPass
from lamina.passes.plain.raise_loops import PlainRaisePass
from lamina.passes.plain.serialize import PlainSerializePass
from lamina.passes.vector.join_vectors import JoinVectorsPass
from lamina.passes.vector.narrow import NarrowLanesPass
from lamina.passes.vector.vectorize import VectorizePass
from lamina.target import Target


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

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        facts.set_target(op, Target(self.triple, self.cpu, tuple(self.features.split()), self.scalar))


_REWRITES = [
    SeparateWindowsPass,
    ClampBasesPass,
    ShareTermsPass,
    BlockWindowsPass,
    SortColumnsPass,
    UnrollReductionsPass,
    MergeDuplicatesPass,
    StoreTestsPass,
    InlinePass,
    TabulatePass,
    InlinePass,  # what is now only a lookup may no longer be worth storing
    SinkAxesPass,
    PadBordersPass,
    TabulateAxesPass,
    TrimMarginsPass,
    StoreKeysPass,
    StoreFieldsPass,
    CountKeysPass,
    InlineRowsPass,
    JoinSiblingsPass,
    PadReadsPass,
    ShareShiftsPass,
    PackProductsPass,
    SplitReductionsPass,
    SplitScattersPass,
    SplitCellsPass,
    SaturateSumsPass,
    StartScansPass,
]
_AS_WRITTEN = [RfactorPass, ShapeGeneratorsPass, ForceInlinePass]
_TO_LEVEL: dict[str, list[Callable[[], ModulePass]]] = {
    "image": [],
    "hpvm": [ImageToHpvmPass],
    "affine": [
        MergeNodesPass,
        CheckReadsPass,
        StageCopiesPass,
        *_REWRITES,
        *_AS_WRITTEN,
        BlockSumsPass,
        AutoschedulePass,
        ImageToAffinePass,
    ],
    "vector": [ExpandMathPass, LowerAffinePass, ExpandQuotientsPass, VectorizePass, JoinVectorsPass, NarrowLanesPass],
    "llvm": [SelectInstructionsPass, OutlineParallelPass, ConvertToLlvmPass],
}


# A plain function is at the level `affine` from the start, and meets the image path once its memrefs are flat.
_FROM_PLAIN: list[Callable[[], ModulePass]] = [
    PlainSerializePass,
    PlainInlinePass,
    PlainRaisePass,
    PlainLowerVectorsPass,
    PlainCheckPass,
    OptimizeLoopsPass,
]
_FLATTENING: list[Callable[[], ModulePass]] = [LowerAffinePass, PlainLegalizePass, PlainFlattenPass]

PlainStage = Literal["written", "entered", "optimized"]


def plain_stage(module: ModuleOp) -> PlainStage | None:
    """How far a hand-written module has come, until it is flat."""
    if facts.LEVEL not in module.attributes:
        return "written"
    if not facts.get(module, facts.PLAIN):
        return None
    return "optimized" if facts.TARGET in module.attributes else "entered"


def lowering(
    source: str, goal: str, target: Target, plain: PlainStage | None = None, target_name: str = "cpu"
) -> list[ModulePass]:
    """The passes that take a module at level `source` to level `goal`, with those that plugins have placed there."""
    set_target = SetTargetPass(target.triple, target.cpu, " ".join(target.features), target.scalar)
    steps: list[ModulePass] = [PlainEntryPass()] if plain == "written" else []
    if plain in ("written", "entered"):
        steps += set_target, *(make() for make in _FROM_PLAIN)
    for above, level in pairwise(facts.LEVELS[facts.LEVELS.index(source) : facts.LEVELS.index(goal) + 1]):
        steps += guests.placed("at", above, target_name)
        if plain and above == "affine":
            steps += (make() for make in _FLATTENING)
        if level == "affine":
            steps.append(set_target)
        steps += (make() for make in _TO_LEVEL[level])
        if level == "llvm":
            steps += guests.placed("at", level, target_name)
    return list(guests.among(steps, target_name))


def standard_names() -> list[str]:
    """Of the passes that a plugin's may come before or after. `plain-entry` is part of reading a module."""
    anywhere = Target("", "", ())
    steps = [*lowering("image", "llvm", anywhere), *lowering("affine", "llvm", anywhere, "entered")]
    return [*dict.fromkeys(step.name for step in steps if not added.owner("passes", step.name))]


def applied(steps: Iterable[ModulePass], context: Context, module: ModuleOp) -> Iterator[ModulePass]:
    """Runs the passes, and gives each that may have changed the ops. One that has not saves the next a reading."""
    pipeline = None
    for step in steps:
        if isinstance(step, PipelinePass) and not added.owner("passes", step.name):
            pipeline = step.resume(module, pipeline)
        else:
            pipeline = guests.apply(step, context, module)
            guests.check_result(step, module)
        if pipeline is None:
            yield step
