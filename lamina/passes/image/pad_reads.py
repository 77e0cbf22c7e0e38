"""Applies a border once, in a copy, where applying it at each read would leave much of a row to scalar code."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lamina.analysis.algebra import replace
from lamina.analysis.cost import LONG_LOOP, Typical, arithmetic, rounds, typical_definitions
from lamina.analysis.expr import Expr, load, postorder
from lamina.analysis.ranges import hull
from lamina.analysis.reader import with_border
from lamina.analysis.stages import Definition, Grid, Pipeline, new_axes, new_stage
from lamina.dialects.image import Border
from lamina.dialects.labels import default_axes
from lamina.passes.image.outlining import sites
from lamina.passes.image.writer import PipelinePass

_MAX_MARGIN = 256
_SCALAR_PENALTY = 2  # a point of the border takes this many times the instructions of a vector of the interior
_COPY_COST = 10  # in instructions, for each vector, with the wider windows that a fused stage brings
_VECTOR_BYTES = 32


class _Extended(NamedTuple):
    array: Grid
    border: Border
    fill: Expr | None


class PadReadsPass(PipelinePass):
    """img[clamp(y + i), clamp(x + j)] -> padded[y + i, x + j], for wide or costly windows and for any border."""

    name = "image-pad-reads"

    def rewrite(self, pipeline: Pipeline) -> None:
        typical, definitions = Typical(pipeline), typical_definitions(pipeline)
        for site in sites(pipeline):
            if not (definition := site.definition):
                continue
            likely, copies = definitions[definition], dict[Expr, Expr]()
            for source, reads in _bordered_reads(definition).items():
                indices = [index for position in reads.values() for index in position]
                if source.array is site.step or not typical.twins.keys().isdisjoint(postorder(indices)):
                    continue
                indices = typical(replace(indices, dict(zip(definition.loops, likely.loops, strict=True))))
                if _pays(source.array, indices, likely, typical):
                    axes = new_axes(default_axes(len(source.array.extents or ())), None)
                    padded = new_stage(
                        f"{source.array.label}.padded", axes, with_border(source.array, axes, *source[1:])
                    )
                    site.insert(padded)
                    copies |= {read: load(padded, position) for read, position in reads.items()}
                    own = (r for r in definition.loads if r.data is source.array and set(r.args) <= set(site.loops))
                    copies |= {read: load(padded, read.args) for read in own}  # so that the window has one source
            site.transform(lambda exprs, copies=copies: replace(exprs, copies) if copies else exprs)


def _bordered_reads(definition: Definition) -> dict[_Extended, dict[Expr, list[Expr]]]:
    """Each read that may leave its array, with the position that it asks for."""
    found: dict[_Extended, dict[Expr, list[Expr]]] = defaultdict(dict)

    def operands(expr: Expr) -> Sequence[Expr]:
        read, fill = expr.args[1:] if expr.op == "select" else (expr, None)
        if read.op == "load" and isinstance(array := read.data, Grid) and array.extents and not (fill and fill.free):
            position = [_unclamped(index) for index in read.args]
            if position != list(read.args) and all(map(_is_followed, position)) and not (fill and fill.arrays):
                borders = [Border.constant] if fill else [border for border in Border if border is not Border.constant]
                if border := next((b for b in borders if with_border(array, position, b, fill) is expr), None):
                    found[_Extended(array, border, fill)][expr] = position
                    return ()
        return expr.args if expr.arrays else ()

    list(postorder([definition.value], operands))
    return found


def _is_followed(position: Expr) -> bool:
    """Whether bounds inference can follow it without its clamp, as it cannot a product of counters or a float."""
    return not position.arrays and all(
        e.op in ("index", "sum") or (e.op == "floordiv" and e.args[1].is_constant and e.args[1].data > 0)
        for e in postorder([position], lambda e: e.args if e.free and e.op != "index" else ())
        if e.free
    )


def _unclamped(index: Expr) -> Expr:
    while index.op in ("min", "max", "select") and index.free:
        index = index.args[1] if index.op == "select" else next(arg for arg in index.args if arg.free)
    return index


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
