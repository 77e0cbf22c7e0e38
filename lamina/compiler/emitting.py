"""From a request to text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from lamina.compiler.interpreting import lower_for_guest
from lamina.compiler.lowering import level_of, located, lower, passes_for, run_passes
from lamina.compiler.reading import (
    entered,
    graph,
    is_mapped,
    read_settled,
    translated,
)
from lamina.dialects import directives, facts
from lamina.errors import Error, diagnostic
from lamina.extensions import added
from lamina.garbage import without_collection
from lamina.runtime.artifact import Request
from lamina.runtime.graphs.mappings import device_of
from lamina.runtime.opencl import names

if TYPE_CHECKING:
    from lamina.text.weights import WeightsOutput


@without_collection()
def emit(request: Request, form: str, weights: "WeightsOutput | None" = None) -> str:
    """The program as text: at one of the levels, or as `llvm-ir`, `asm` or `opencl`; or its `schedule`."""
    with located(request := translated(request)):
        return _emitted(request, form, weights)


@without_collection()
def saved(request: Request, weights: "WeightsOutput") -> str:
    """The text of a saved program, which is as its front end leaves it."""
    from lamina.text.weights import VERSION

    with located(request := translated(request)):
        module, imports = read_settled(request)
    facts.put(module, facts.FORMAT, VERSION)
    return _printed(module, request, imports, weights)


def _printed(module: ModuleOp, request: Request, imports: Mapping[str, str], weights: "WeightsOutput | None") -> str:
    from lamina import text

    (weights or text.WeightsOutput()).take(module, request.path, imports)
    return text.print_module(module)


def _emitted(request: Request, form: str, weights: "WeightsOutput | None") -> str:
    """Below the level `hpvm`, a mapped program is its parts, one after another."""
    module, imports = read_settled(request)
    if not is_mapped(module, request):
        return _emitted_for_target(module, imports, request, form, weights)
    if form in facts.UNSCHEDULED:
        from lamina.compiler import dividing

        dividing.write_mapping(module, request)
        return _emitted_for_target(module, imports, request, form, weights)
    found, texts = graph(module, request), list[str]()
    for part in found.parts:
        own = request._replace(target=device_of(part.lane), entry=None)
        if form not in ("gpu", "opencl") or names.is_opencl(own.target):
            module = entered(found.modules.get(part.digest, module), own)
            texts.append(f"// {part.name} on {part.lane}\n{_emitted_for_target(module, imports, own, form, weights)}")
    return "\n// -----\n".join(texts)


def _emitted_for_target(
    module: ModuleOp, imports: Mapping[str, str], request: Request, form: str, weights: "WeightsOutput | None"
) -> str:
    from lamina.backends import llvm

    if form == "schedule":
        return _schedule_text(module, request)
    if form == "asm" and (guest := added.targets().get(request.target)) and guest.emit:
        from lamina.plugin import targets

        lower_for_guest(module, request)
        return targets.assembly(module, request.target)
    if form == "opencl":
        from lamina.backends import opencl

        if level_of(module) != "llvm" or not facts.target(module).device:
            lower(module, "gpu", request)
        return opencl.source(module)
    lower(module, form if form in facts.LEVELS else "llvm", request)
    if form in facts.LEVELS:
        return _printed(module, request, imports, weights)
    return llvm.llvm_ir(module) if form == "llvm-ir" else llvm.assembly(module)


def _schedule_text(module: ModuleOp, request: Request) -> str:
    if facts.signature(module).is_plain:
        cause = f"{request.path} has a plain function, which has no schedule"
        raise Error(diagnostic(cause, help="`lamina explain` says what is done with each of its loops"))
    if (signature := facts.signature(module)).is_network:
        cause = f"`{signature.name}` is a network, whose kernels are always scheduled automatically"
        raise Error(diagnostic(cause, help="`lamina explain` lists them, and `--emit image` shows each one's schedule"))
    if (level := level_of(module)) not in facts.UNSCHEDULED:
        raise Error(f"{request.path} is at the `{level}` level, where its schedule has already been applied")
    steps = passes_for(module, "affine", request.target)
    last = [step.name for step in steps].index("image-to-affine")
    run_passes(module, steps[:last])
    text = directives.to_text(signature.name, directives.printable(module), facts.target(module).device)
    run_passes(module, [steps[last]])  # which makes the last of the legality checks
    return text
