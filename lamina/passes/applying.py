"""Runs a list of passes."""

from collections.abc import Iterable, Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import registry
from lamina.extensions import added
from lamina.passes import guests
from lamina.passes.image.rewriting import ReadingPass


def applied(steps: Iterable[ModulePass], module: ModuleOp) -> Iterator[ModulePass]:
    """Runs the passes, and gives each that may have changed the ops. One that has not saves the next a reading."""
    context, pipeline = registry.context(), None
    for step in steps:
        if isinstance(step, ReadingPass) and not added.owner("passes", step.name):
            pipeline = step.resume(module, pipeline)
        else:
            pipeline = guests.apply(step, context, module)
            guests.check_result(step, module)
        if pipeline is None:
            yield step
