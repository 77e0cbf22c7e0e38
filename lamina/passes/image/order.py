"""The passes from the level `hpvm` to `affine`, in their order."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.stages import Pipeline
from lamina.dialects import facts
from lamina.dialects.image import kernels_in
from lamina.passes.applying import applied
from lamina.passes.hpvm.merge_nodes import MergeNodesPass
from lamina.passes.image.autoschedule.automatic import AutoschedulePass
from lamina.passes.image.block_sums import BlockSumsPass
from lamina.passes.image.check_reads import CheckReadsPass
from lamina.passes.image.count_keys import CountKeysPass
from lamina.passes.image.gpu.autoschedule import GpuAutoschedulePass
from lamina.passes.image.gpu.private_scatters import PrivateScattersPass
from lamina.passes.image.gpu.scans import ReshapeScansPass
from lamina.passes.image.gpu.stage_tiles import StageTilesPass
from lamina.passes.image.gpu.tree_reductions import TreeReductionsPass
from lamina.passes.image.inline import InlinePass
from lamina.passes.image.inline_rows import InlineRowsPass
from lamina.passes.image.join_siblings import JoinSiblingsPass
from lamina.passes.image.lowering.to_affine import ImageToAffinePass
from lamina.passes.image.merge_duplicates import MergeDuplicatesPass
from lamina.passes.image.pack_products import PackProductsPass
from lamina.passes.image.pad_borders import PadBordersPass
from lamina.passes.image.pad_reads import PadReadsPass
from lamina.passes.image.rewriting import ReadingPass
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
from lamina.target import Target

_WINDOWS = [
    SeparateWindowsPass,
    ClampBasesPass,
    ShareTermsPass,
    BlockWindowsPass,
    SortColumnsPass,
    UnrollReductionsPass,
    MergeDuplicatesPass,
    StoreTestsPass,
]
_INLINING = [
    InlinePass,
    TabulatePass,
    InlinePass,  # what is now only a lookup may no longer be worth storing
]
_FOR_CPUS = [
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
_FOR_GPUS = [
    PadBordersPass,
    TrimMarginsPass,
    CountKeysPass,
    ShareShiftsPass,
    PackProductsPass,
    SplitCellsPass,
    PrivateScattersPass,
    TreeReductionsPass,
]
_AS_WRITTEN = [RfactorPass, ShapeGeneratorsPass, ForceInlinePass]


def _scheduling(target: Target) -> list[Callable[[], ModulePass]]:
    """The rewrites, and all else that comes before the lowering."""
    if not target.gpu:
        return [*_WINDOWS, *_INLINING, *_FOR_CPUS, *_AS_WRITTEN, BlockSumsPass, AutoschedulePass, StageTilesPass]
    rewrites = [*_WINDOWS, ReshapeScansPass, *_INLINING, *_FOR_GPUS]
    return [*rewrites, *_AS_WRITTEN, BlockSumsPass, GpuAutoschedulePass, StageTilesPass]


class LowerKernelsPass(ReadingPass):
    """Takes each kernel, which is a module of its own, through the standard passes to the `affine` level."""

    name = "image-lower-kernels"

    def resume(self, module: ModuleOp, pipeline: Pipeline | None) -> Pipeline | None:
        shared = {
            name: module.attributes[name] for name in (facts.TARGET, facts.STRICT_FP) if name in module.attributes
        }
        kernels = [each for each in kernels_in(module).values() if facts.get(each, facts.LEVEL) != "affine"]
        for kernel in kernels:
            kernel.attributes = shared | kernel.attributes
            kinds = _AS_WRITTEN if facts.get(kernel, facts.FINAL) else _scheduling(facts.target(module))
            list(applied((make() for make in (*kinds, ImageToAffinePass)), kernel))
        return None if kernels else pipeline


def to_affine(target: Target) -> list[Callable[[], ModulePass]]:
    return [MergeNodesPass, CheckReadsPass, StageCopiesPass, *_scheduling(target), LowerKernelsPass, ImageToAffinePass]
