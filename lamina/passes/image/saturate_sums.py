"""Saturates running totals as they grow rather than when they are done, so that they need not be 64 bits wide."""

from collections import defaultdict
from collections.abc import Sequence

from lamina.analysis.algebra import apply, minimum
from lamina.analysis.expr import Array, load, loads_in, terms_of
from lamina.analysis.ranges import Range
from lamina.analysis.scans import scan_of
from lamina.analysis.stages import Definition, Pipeline, Stage, Step
from lamina.passes.image.outlining import every_site, sites
from lamina.passes.image.rewriting import PipelinePass
from lamina.scalars import Element

_SMALL = Range(0, 2**16 - 1)  # no array that fits in memory holds enough of these to overflow 64 bits


class SaturateSumsPass(PipelinePass):
    """f[i] += f[i - 1]; g = i32(f) -> f[i] = min(f[i] + f[i - 1], most); g = f, where nothing is negative.

    A total that has saturated stays so, and the result is the same.
    """

    name = "image-saturate-sums"

    def rewrite(self, pipeline: Pipeline) -> None:
        readers: dict[Array, list[Step]] = defaultdict(list)
        for site in every_site(pipeline):
            for array in {read.data for read in loads_in(site.exprs)} - {site.step}:
                readers[array].append(site.step)
        for site in sites(pipeline):
            stage = site.step
            if isinstance(stage, Stage) and not site.number and not stage.exported and _only_totals(stage):
                most = _ceiling(stage, readers[stage])
                for number, update in enumerate(stage.definitions[1:] if most else (), 1):
                    stage.definitions[number] = update.with_exprs([*update.exprs[:-1], minimum(update.value, most)])


def _ceiling(stage: Stage, readers: Sequence[Step]) -> int:
    """That of the 32-bit type to which the stage's one reader converts it, or else 0."""
    match readers:
        case [Stage(element=Element.i32 | Element.u32 as element, definitions=[copy])]:
            is_copy = copy.value is apply(f"to_{element.name}", load(stage, copy.loops))
            return element.limits[1] if is_copy else 0
        case _:
            return 0


def _only_totals(stage: Stage) -> bool:
    """Whether each update adds to a point one behind it, and each along an axis of its own."""
    first, *updates = stage.definitions
    axes = {scan.axis for update in updates if (scan := scan_of(stage, update)) and _adds_to_itself(stage, update)}
    return bool(updates) and len(axes) == len(updates) and first.value.range.within(_SMALL)


def _adds_to_itself(stage: Stage, update: Definition) -> bool:
    terms, constant = terms_of(update.value)
    is_pair = list(terms.values()) == [1, 1] and all(term.op == "load" and term.data is stage for term in terms)
    return is_pair and not constant and load(stage, update.indices) in terms
