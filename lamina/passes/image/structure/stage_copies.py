"""`in`: gives some readers of an array a copy of it, which can have a schedule of its own."""

from lamina.analysis.algebra import rewrite
from lamina.analysis.expr import Expr, load
from lamina.analysis.stages import Grid, Input, Pipeline, Stage, Table, copy_of, walk
from lamina.dialects import labels
from lamina.dialects.directives import Directive, made_label
from lamina.passes.image.writer import DirectivePass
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
    stages = pipeline.stages
    arrays = {a.label: a for stage in stages for a in (stage, *stage.reads) if isinstance(a, Stage | Input | Table)}
    source = arrays.get(f"{directive.stage}.{labels.NARROWED}") or arrays.get(directive.stage)
    readers = [stage for stage in stages if source in stage.reads and not labels.is_check(stage.label)]
    names = [stage.label for stage in readers]
    if source is None or not readers:
        raise directive.error(f"no stage reads `{directive.stage}`, as the program is written", "remove `in`")
    if wrong := [name for name in directive.args if name not in names]:
        cause = f"`{wrong[0]}` does not read `{directive.stage}` directly, or another `in` gave it a copy"
        if wrong[0] not in arrays:
            cause = f"`{wrong[0]}` cannot be given a copy: nothing needs it, or only a later rewrite makes it"
        raise directive.error(cause, f"`{directive.stage}` is read by {each_of(names)}")
    readers = [stage for stage in readers if stage.label in directive.args or not directive.args]
    _insert(pipeline, copy := copy_of(source, label), source, readers)
    for reader in readers:
        redirect(reader, source, copy)
    return copy


def _insert(pipeline: Pipeline, copy: Stage, source: Grid, readers: list[Stage]) -> None:
    """Beside its readers, where it can be computed in their loops, unless only some are inside a `repeat`."""
    holders = dict(walk(pipeline.steps))
    if all(holders[reader] is holders[readers[0]] for reader in readers):
        steps = holders[readers[0]]
        steps.insert(steps.index(readers[0]), copy)
    elif isinstance(source, Stage):
        holders[source].insert(holders[source].index(source) + 1, copy)
    else:
        pipeline.steps.insert(0, copy)


def redirect(reader: Stage, source: Grid, copy: Stage) -> None:
    def rule(expr: Expr) -> Expr:
        return load(copy, expr.args) if expr.op == "load" and expr.data is source else expr

    reader.definitions = [definition.with_exprs(rewrite(definition.exprs, rule)) for definition in reader.definitions]
