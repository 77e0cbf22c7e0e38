"""Takes a module from its level to another, for a target."""

import contextlib
import os
from collections.abc import Generator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.hpvm import nodes_in
from lamina.dialects.verify import InvalidOp, Passed, verify
from lamina.dialects.verify.invalid import message_at
from lamina.errors import Error, with_source
from lamina.extensions import added, blame
from lamina.garbage import without_collection
from lamina.passes.applying import applied
from lamina.passes.pipelines import lowering, plain_stage, target_for
from lamina.runtime.artifact import Request
from lamina.target import Target


@contextlib.contextmanager
def located(request: Request) -> Generator[None]:
    """Shows the source line of an op that a pass refuses, and reports a lack of memory."""
    try:
        with blame.guarded():
            yield
    except InvalidOp as refusal:
        raise Error(with_source(message_at(refusal.op, str(refusal)), request.path, request.text)) from None
    except MemoryError as problem:
        raise Error(": ".join(filter(None, [f"compiling {request.path} ran out of memory", str(problem)]))) from None


def level_of(module: ModuleOp) -> str:
    if (level := facts.get(module, facts.LEVEL)) not in facts.LEVELS:
        raise Error(f"the module's `{facts.LEVEL}` must be one of {', '.join(facts.LEVELS)}, found {level!r}")
    return level


def target_of(module: ModuleOp, name: str, goal: str = "llvm") -> Target:
    from lamina.backends.llvm import targets

    return target_for(module, goal, added.base_of(name), targets.resolve)


def passes_for(module: ModuleOp, goal: str, target_name: str) -> list[ModulePass]:
    return lowering(level_of(module), goal, target_of(module, target_name, goal), plain_stage(module), target_name)


@without_collection()
def run_passes(module: ModuleOp, steps: Sequence[ModulePass]) -> None:
    verifies, passed = os.environ.get("LAMINA_VERIFY") == "1", Passed()
    for step in applied(steps, module):
        if verifies:
            try:
                verify(module, passed)
            except Exception as fault:
                fault.add_note(f"after the pass {step.name}")
                raise


def lower(module: ModuleOp, goal: str, request: Request) -> None:
    if goal == "tensor" and level_of(module) == "image":  # it has no networks
        return
    if goal == "hpvm" and any(nodes_in(module)) and plain_stage(module):  # an explicit graph
        return
    if facts.LEVELS.index(goal) < facts.LEVELS.index(level := level_of(module)):
        raise Error(f"{request.path} is at the `{level}` level already, and cannot be raised to `{goal}`")
    run_passes(module, passes_for(module, goal, request.target))
