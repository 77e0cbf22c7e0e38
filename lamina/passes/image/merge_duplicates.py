"""Computes once what several stages define alike, as when two statements each sum the same window."""

from functools import cache

from lamina.analysis.algebra import redirected, replace
from lamina.analysis.expr import Array, Expr
from lamina.analysis.stages import Pipeline, Stage, new_axes
from lamina.dialects.labels import is_check
from lamina.passes.image.outlining import every_site
from lamina.passes.image.rewriting import PipelinePass


class MergeDuplicatesPass(PipelinePass):
    """Has the readers of a stage read an earlier one instead, if the two differ only in the names of their axes."""

    name = "image-merge-duplicates"

    def rewrite(self, pipeline: Pipeline) -> None:
        firsts: dict[object, Stage] = {}
        merged: dict[Array, Stage] = {}

        @cache
        def common_axes(count: int, extents: tuple[Expr, ...] | None) -> tuple[Expr, ...]:
            return new_axes(["i"] * count, extents)

        for site in every_site(pipeline):
            stage = site.step
            if not isinstance(stage, Stage) or not stage.reads.isdisjoint(merged):
                site.transform(lambda exprs: redirected(exprs, merged))
            if isinstance(stage, Stage) and stage.axes and not stage.is_whole and stage.label not in pipeline.held:
                axes = dict(zip(stage.axes, common_axes(len(stage.axes), stage.extents), strict=True))
                (value,) = replace([stage.definitions[0].value], axes)
                home = id(site.steps), is_check(stage.label)  # checks have their own copies so as to stop no fusion
                first = firsts.setdefault((value, len(axes), stage.extents, stage.element, home), stage)
                if first is not stage:
                    merged[stage] = first
