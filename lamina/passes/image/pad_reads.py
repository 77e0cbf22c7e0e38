"""Applies a border once, in a copy, where applying it at each read would leave much of a row to scalar code."""

import math
from collections.abc import Sequence

from lamina.analysis.algebra import replace
from lamina.analysis.borders import bordered_reads
from lamina.analysis.cost import LONG_LOOP, arithmetic, rounds
from lamina.analysis.expr import Expr, load, postorder
from lamina.analysis.ranges import hull
from lamina.analysis.stages import Definition, Grid, Pipeline
from lamina.analysis.typical import Typical, typical_definitions
from lamina.passes.image.outlining import sites
from lamina.passes.image.rewriting import PipelinePass

_MAX_MARGIN = 256
_SCALAR_PENALTY = 2  # a point of the border takes this many times the instructions of a vector of the interior
_COPY_COST = 10  # in instructions, for each vector, with the wider windows that a fused stage brings
_VECTOR_BYTES = 32


class PadReadsPass(PipelinePass):
    """img[clamp(y + i), clamp(x + j)] -> padded[y + i, x + j], for wide or costly windows and for any border."""

    name = "image-pad-reads"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical, definitions = Typical(pipeline), typical_definitions(pipeline)
        for site in sites(pipeline):
            if not (definition := site.definition):
                continue
            likely, copies = definitions[definition], dict[Expr, Expr]()
            for source, reads in bordered_reads(definition).items():
                indices = [index for position in reads.values() for index in position]
                if source.array is site.step or not typical.twins.keys().isdisjoint(postorder(indices)):
                    continue
                indices = typical(replace(indices, dict(zip(definition.loops, likely.loops, strict=True))))
                if _pays(source.array, indices, likely, typical):
                    padded = source.copy(f"{source.array.label}.padded", len(source.array.extents or ()))
                    site.insert(padded)
                    copies |= {read: load(padded, position) for read, position in reads.items()}
                    own = (r for r in definition.loads if r.data is source.array and set(r.args) <= set(site.loops))
                    copies |= {read: load(padded, read.args) for read in own}  # so that the window has one source
            site.transform(lambda exprs, copies=copies: replace(exprs, copies) if copies else exprs)


def _pays(array: Grid, indices: Sequence[Expr], likely: Definition, typical: Typical) -> bool:
    """Compares, for one row of the array, the points of the borders with the copy. All is at typical sizes."""
    extents = [extent.range.hi for extent in typical.values(array.extents or ())]
    spans = [hull(index.range for index in indices[axis :: len(extents)]) for axis in range(len(extents))]
    margins = [max(-span.lo, 0) + max(span.hi + 1 - extent, 0) for span, extent in zip(spans, extents, strict=True)]
    column = min(len(extents) - 1, 1)
    if min(extents[: column + 1]) <= LONG_LOOP or max(margins) > _MAX_MARGIN:
        return False
    points = math.prod(map(rounds, likely.loops)) / math.prod(extents[: column + 1])
    if any(e.op == "floordiv" for e in postorder(indices)):  # the points of an enlargement share their work
        points = min(points, math.prod(map(rounds, likely.loops[column + 1 :])))
    border = margins[column] * points * _SCALAR_PENALTY * arithmetic([likely.value], frozenset(likely.loops))
    return border > _COPY_COST * math.prod(extents[column:]) * array.element.dtype.itemsize / _VECTOR_BYTES
