"""Has a scan compute the values that it starts from, which saves a pass over memory."""

from lamina.analysis.algebra import replace
from lamina.analysis.cost import arithmetic
from lamina.analysis.expr import load
from lamina.analysis.scans import scan_of, walks_along_rows
from lamina.analysis.stages import Pipeline, Stage
from lamina.passes.image.outlining import sites
from lamina.passes.image.rewriting import PipelinePass

_MAX_COST = 8  # in instructions: a costlier value is better computed with its borders partitioned away


class StartScansPass(PipelinePass):
    """f[i] = v(i); f[i] += f[i - 1] -> f[i] = v(i); f[i] = v(i) + f[i - 1].

    The lowering then leaves out the points of the first definition that the scan overwrites unread.
    """

    name = "image-start-scans"

    def rewrite(self, pipeline: Pipeline) -> None:
        for site in sites(pipeline):
            stage, update = site.step, site.definition
            if not (isinstance(stage, Stage) and update and site.number == 1 and (scan := scan_of(stage, update))):
                continue
            value = stage.at(update.indices)
            started = update.with_exprs(replace(update.exprs, {load(stage, update.indices): value}))
            if arithmetic([value], frozenset(update.loops)) <= _MAX_COST and walks_along_rows(scan, started):
                stage.definitions[1] = started
