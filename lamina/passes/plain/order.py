"""The passes of a plain function, which is at the level `affine` from the start, until its memrefs are flat."""

from collections.abc import Callable

from xdsl.passes import ModulePass

from lamina.passes.affine.lower import LowerAffinePass
from lamina.passes.graphs.dead_nodes import HpvmRemoveDeadNodesPass
from lamina.passes.graphs.flatten import HpvmFlattenPass
from lamina.passes.graphs.leaves.schedule import HpvmSchedulePass
from lamina.passes.graphs.leaves.to_loops import HpvmToLoopsPass
from lamina.passes.graphs.reuse_buffers import HpvmReuseBuffersPass
from lamina.passes.loops.automatic.optimize import OptimizeLoopsPass
from lamina.passes.plain.check import PlainCheckPass
from lamina.passes.plain.flatten import PlainFlattenPass
from lamina.passes.plain.inline import PlainInlinePass
from lamina.passes.plain.legalize import PlainLegalizePass
from lamina.passes.plain.lower_vectors import PlainLowerVectorsPass
from lamina.passes.plain.raise_loops import PlainRaisePass
from lamina.passes.plain.serialize import PlainSerializePass

PREPARING: list[Callable[[], ModulePass]] = [
    PlainSerializePass,
    PlainInlinePass,
    HpvmFlattenPass,
    HpvmRemoveDeadNodesPass,
    HpvmReuseBuffersPass,
    HpvmToLoopsPass,
    PlainRaisePass,
    PlainLowerVectorsPass,
    PlainCheckPass,
    OptimizeLoopsPass,
]
FLATTENING: list[Callable[[], ModulePass]] = [LowerAffinePass, PlainLegalizePass, PlainFlattenPass, HpvmSchedulePass]
