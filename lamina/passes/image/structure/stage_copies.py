"""`in`: gives some readers of an array a copy of it, which can have a schedule of its own."""

from collections.abc import Sequence

from lamina.analysis.algebra import redirected
from lamina.analysis.stages import Grid, Pipeline, Repeat, Stage, Step, copy_of, walk
from lamina.dialects import labels
from lamina.dialects.directives import Directive, made_label
from lamina.passes.image.rewriting import DirectivePass
from lamina.wording import each_of


class StageCopiesPass(DirectivePass):
    """`f.in(g)` makes the stage `f.staged`, and has `g` read that instead of `f`."""

    name = "image-stage-copies"
    consumes = ("in",)

    def rewrite(self, pipeline: Pipeline) -> None:
        written, pipeline.directives = pipeline.directives, []
        for position, directive in enumerate(written):
            if directive.name != "in":
                pipeline.directives.append(directive)
            else:
                copy = _stage_copy(pipeline, directive, made_label(directive, written[:position]))
                pipeline.directives.append(Directive(copy.label, 0, "compute_root", (), directive.place))


def _stage_copy(pipeline: Pipeline, directive: Directive, label: str) -> Stage:
    stages = [stage for stage in pipeline.stages if not labels.is_check(stage.label)]
    if absent := [name for name in directive.args if all(stage.label != name for stage in stages)]:
        raise directive.error(f"`{absent[0]}` cannot be given a copy: nothing needs it, or only a rewrite makes it")
    # Each reader sees one version of the array: as it is defined, or narrowed, or as a `repeat` carries it.
    reads = [(stage, array) for stage in stages for array in sorted(stage.reads, key=lambda array: array.label)]
    reads = [(stage, array) for stage, array in reads if labels.original(array.label) == directive.stage]
    reads = [(stage, array) for stage, array in reads if labels.original(stage.label) != directive.stage]
    if not reads:
        raise directive.error(f"no stage reads `{directive.stage}`, as the program is written", "remove `in`")
    source = next((array for stage, array in reads if stage.label in directive.args), reads[0][1])
    names = [stage.label for stage, array in reads if array is source]
    if wrong := [name for name in directive.args if name not in names]:
        cause = f"`{wrong[0]}` does not read `{directive.stage}` directly, or another `in` gave it a copy"
        raise directive.error(cause, f"`{directive.stage}` is read by {each_of(names)}")
    assert isinstance(source, Grid)
    readers = [stage for stage in stages if stage.label in (directive.args or names)]
    _insert(pipeline.steps, copy := copy_of(source, label), readers)
    for reader in readers:
        redirect(reader, source, copy)
    return copy


def _insert(steps: list[Step], copy: Stage, readers: Sequence[Stage]) -> None:
    """Just before its readers, and inside any `repeat` that they all are in, so that it can go in their loops."""
    first, *others = (step for step in steps if any(inner in readers for inner, _ in walk([step])))
    if isinstance(first, Repeat) and not others:
        _insert(first.steps, copy, readers)
    else:
        steps.insert(steps.index(first), copy)


def redirect(reader: Stage, source: Grid, copy: Stage) -> None:
    reader.definitions = [each.with_exprs(redirected(each.exprs, {source: copy})) for each in reader.definitions]
