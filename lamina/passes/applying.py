"""Runs a list of passes."""

from collections.abc import Iterable, Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.extensions import added
from lamina.passes import guests
from lamina.passes.image.rewriting import PipelinePass


def applied(steps: Iterable[ModulePass], context: Context, module: ModuleOp) -> Iterator[ModulePass]:
    """Runs the passes, and gives each that may have changed the ops. One that has not saves the next a reading."""
    pipeline = None
    for step in steps:
        if isinstance(step, PipelinePass) and not added.owner("passes", step.name):
            pipeline = step.resume(module, pipeline)
        else:
            pipeline = guests.apply(step, context, module)
            guests.check_result(step, module)
        if pipeline is None:
            yield step
