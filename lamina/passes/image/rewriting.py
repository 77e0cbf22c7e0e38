"""The kinds of pass that read a module as a `Pipeline`, change that, and write it back."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.analysis.mentions import Mentions
from lamina.analysis.reader import read_pipeline
from lamina.analysis.stages import Pipeline
from lamina.dialects.directives import directives_of, set_directives
from lamina.passes.image.writer import write_pipeline


class ReadingPass(ModulePass):
    """A pass that can start from the `Pipeline` that the one before it read."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.resume(op, None)

    def resume(self, module: ModuleOp, pipeline: Pipeline | None) -> Pipeline | None:
        """Takes the module as a pipeline, if that is at hand, and gives it back if the ops are unchanged."""
        raise NotImplementedError


class PipelinePass(ReadingPass):
    """A pass that rewrites the stages of the entry function, whose reads have been checked.

    It need not know of the schedule. If it takes away a stage or a loop that a directive names, it runs again with the
    stages concerned held, which `sites` then passes over. A printed schedule names only what the rewrites left, so it
    never holds anything.
    """

    is_optional: ClassVar = True  # whether it is dropped, should it change a stage that is held

    def rewrite(self, pipeline: Pipeline) -> None:
        raise NotImplementedError

    def resume(self, module: ModuleOp, pipeline: Pipeline | None) -> Pipeline | None:
        held: set[str] = set()
        while True:
            pipeline = pipeline or read_pipeline(module)
            before, pipeline.held = pipeline.contents, held
            mentions = Mentions(pipeline) if pipeline.mentioned else None
            self.rewrite(pipeline)
            broken = mentions.broken_in(pipeline) if mentions and pipeline.contents != before else set[str]()
            if broken <= held:
                return None if broken and self.is_optional else _committed(module, pipeline, before)
            held, pipeline = held | broken, None


class DirectivePass(ReadingPass):
    """A pass that acts on some kinds of directive, and leaves alone a module that has none."""

    consumes: ClassVar[Sequence[str]]

    def rewrite(self, pipeline: Pipeline) -> None:
        raise NotImplementedError

    def resume(self, module: ModuleOp, pipeline: Pipeline | None) -> Pipeline | None:
        if not any(each.name in self.consumes for each in (pipeline.directives if pipeline else directives_of(module))):
            return pipeline
        pipeline = pipeline or read_pipeline(module)
        before, pipeline.held = pipeline.contents, set()
        self.rewrite(pipeline)
        return _committed(module, pipeline, before)


def _committed(module: ModuleOp, pipeline: Pipeline, before: object) -> Pipeline | None:
    """Writes it to the module, unless no step has changed or is to be left out: then it still stands for the module."""
    if pipeline.contents != before or not pipeline.needed.issuperset(pipeline.stages):
        return write_pipeline(module, pipeline)
    set_directives(module, pipeline.directives)
    return pipeline
