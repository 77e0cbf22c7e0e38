"""Kernels for the targets that run a module themselves: `reference`, and some plugins'."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from lamina.compiler.lowering import level_of, located, lower, run_passes
from lamina.compiler.reading import (
    digests_of,
    load_plugins,
    read,
    translated,
)
from lamina.dialects import facts
from lamina.errors import Error, diagnostic
from lamina.extensions import added
from lamina.passes import guests
from lamina.runtime import memory
from lamina.runtime.artifact import Request, Template
from lamina.runtime.extents import Extents
from lamina.runtime.kernel import Kernel, Plan


def interpret(request: Request) -> tuple[Kernel | Template, dict[str, str]]:
    """A kernel for `reference`, or for a plugin's target that `is_interpreted`; and its imports' digests."""
    with located(request := translated(request)):
        module, imports = read(request)
        return module if isinstance(module, Template) else interpreted(module, request), digests_of(imports)


def interpreted(module: ModuleOp, request: Request) -> Kernel:
    return (_reference_kernel if request.target == "reference" else _guest_kernel)(module, request)


def is_interpreted(target_name: str) -> bool:
    """Whether a plugin runs the target's programs itself."""
    load_plugins()
    return target_name in added.targets() and added.targets()[target_name].load is not None


def _guest_kernel(module: ModuleOp, request: Request) -> Kernel:
    from lamina.plugin import targets

    lower_for_guest(module, request)
    return targets.kernel(module, request.target)


def lower_for_guest(module: ModuleOp, request: Request) -> None:
    if facts.LEVELS.index(goal := added.targets()[request.target].level) < facts.LEVELS.index(
        level := level_of(module)
    ):
        raise Error(f"the target `{request.target}` takes the `{goal}` level, but {request.path} is at `{level}`")
    lower(module, goal, request)


def _reference_kernel(module: ModuleOp, request: Request) -> Kernel:
    if (level := level_of(module)) not in facts.UNSCHEDULED:
        cause = f"{request.path} is at the `{level}` level, but the target `reference` runs only those above `affine`"
        raise Error(diagnostic(cause, help="use the target `cpu`"))
    run_passes(module, guests.placed("at", level, request.target))
    guests.check_lowered(module, "the target `reference` runs it")
    return Kernel(facts.signature(module), functools.partial(_reference_plan, module))


def _reference_plan(module: ModuleOp, layouts: Sequence[Any], extents: Extents) -> Plan:
    from lamina.backends import reference

    signature = facts.signature(module)
    parameters, outputs = signature.parameters, signature.outputs

    def run(operands: list[Any]) -> None:
        for index, (output, shape) in enumerate(zip(outputs, extents.outputs, strict=True), len(parameters)):
            if operands[index] is None:
                operands[index] = memory.allocator(shape, output.element.dtype)()
        # The inputs are copied, since a result may be a view of one that an earlier output overwrites.
        values = [
            np.array(value, p.element.dtype) if p.extents else p.element.reads_as.dtype.type(value)
            for p, value in zip(parameters, operands, strict=False)
        ]
        for out, result in zip(
            operands[len(parameters) :], reference.evaluate(module, values, extents.sizes), strict=True
        ):
            np.copyto(out, result)

    return run
