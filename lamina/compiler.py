"""The driver: a request goes through a front end, the standard passes and a back end."""

import contextlib
import functools
import os
from collections.abc import Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from lamina.dialects import blobs, directives, facts, registry
from lamina.dialects.hpvm import nodes_in
from lamina.dialects.tensor.building import entry_network
from lamina.dialects.verify import InvalidOp, verify
from lamina.dialects.verify.invalid import message_at
from lamina.errors import Error, diagnostic, with_source
from lamina.extensions import added, blame, present
from lamina.frontends import models
from lamina.garbage import without_collection
from lamina.passes import guests
from lamina.passes.applying import applied
from lamina.passes.pipelines import lowering, plain_stage, target_for
from lamina.runtime import cache, memory, native
from lamina.runtime.artifact import Artifact, Binary, PartOf, Request, Template, model_format
from lamina.runtime.extents import Extents
from lamina.runtime.graphs.description import Graph
from lamina.runtime.graphs.mappings import device_of
from lamina.runtime.kernel import Kernel, Plan
from lamina.runtime.opencl import names
from lamina.runtime.opencl.protocol import DeviceCode
from lamina.target import Target

if TYPE_CHECKING:
    from lamina.backends.llvm import c
    from lamina.frontends import lam
    from lamina.text.weights import WeightsOutput


@contextlib.contextmanager
def located(request: Request) -> Generator[None]:
    """Shows the source line of an op that a pass refuses."""
    try:
        with blame.guarded():
            yield
    except InvalidOp as refusal:
        raise Error(with_source(message_at(refusal.op, str(refusal)), request.path, request.text)) from None


@without_collection()
def build(request: Request) -> Artifact:
    """Object code that this machine can run."""
    request = _translated(request)
    with located(request):
        module, imports = read(request)
        if request.mapping:
            from lamina import dividing

            dividing.check_devices(request.mapping, must_run=True)
        if isinstance(module, Template):
            content = module
        else:
            content = graph(module, request) if is_mapped(module, request) else binary(module, request.target)
    if isinstance(content, Binary):
        content.errors[:] = (with_source(message, request.path, request.text) for message in content.errors)
    return Artifact(_digests(imports | added.code()), content)


def is_mapped(module: ModuleOp, request: Request) -> bool:
    if request.mapping is not None or not request.is_mlir or request.part or request.ignores_devices:
        return request.mapping is not None
    from lamina.passes.hpvm.mapping.assign import written_lanes

    return bool(written_lanes(module) - {request.target})


@without_collection()
def graph(module: ModuleOp, request: Request) -> Graph:
    from lamina import dividing

    return dividing.graph(module, request, _lower, run_passes)


def _read_part(part: PartOf, request: Request) -> ModuleOp:
    if not part.modules:
        content = build(part.whole).content
        assert isinstance(content, Graph)
        part.modules.update(content.modules)
    if part.digest not in part.modules:
        raise Error(f"cannot compile {request.path}: what it imports has changed since it was loaded")
    return _entered(part.modules[part.digest].clone(), request._replace(entry=None))


def _digests(files: Mapping[str, str]) -> dict[str, str]:
    return {path: cache.digest(content) for path, content in files.items()}


@without_collection()
def binary(module: ModuleOp, target_name: str) -> Binary:
    """Lowers the module, from whatever level it is at, to object code that this machine can run."""
    from lamina.backends import llvm

    target = _target(module, target_name)
    native.check_runnable(target)
    run_passes(module, passes_for(module, "llvm", target_name))
    weights = blobs.gathered(module, memory.packed)
    errors = facts.get(module, facts.ERRORS, [])
    device_code = _device_code(module, target_name) if target.device else None
    return Binary(facts.signature(module), errors, target, llvm.object_code(module), weights, device_code)


def _device_code(module: ModuleOp, target_name: str) -> DeviceCode:
    from lamina.backends.opencl.manifest import device_code
    from lamina.passes.gpu.limits import check_limits
    from lamina.runtime.opencl import devices

    check_limits(module, devices.limits_for(names.or_default(target_name)))  # text may be for another device
    return device_code(module)


@without_collection()
def library(request: Request, name: str | None) -> "c.Library":
    """An object file and its header, for any CPU. `name` is that of the C function, if not the entry point's."""
    from lamina.backends.llvm import c

    with located(request := _translated(request)):
        if request.target == "reference" or request.target.startswith("opencl") or is_interpreted(request.target):
            cause = f"the target `{request.target}` runs only under Python, so it cannot be compiled to a library"
            raise Error(diagnostic(cause, help="use `cpu`, `cpu:NAME` or an LLVM triple"))
        module = _read_settled(request)[0]
        if is_mapped(module, request):
            cause = f"{request.path} has nodes on other devices, so it runs only under Python"
            raise Error(diagnostic(cause, help="compile it without a mapping"))
        if _target(module, request.target).device:
            raise Error(f"{request.path} was lowered for an OpenCL device, so it cannot be compiled to a library")
        interface = c.Interface(facts.signature(module), name)
        _lower(module, "llvm", request)
        errors = [with_source(message, request.path, request.text) for message in facts.get(module, facts.ERRORS, [])]
        return c.build(module, interface, errors)


def interpret(request: Request) -> tuple[Kernel | Template, dict[str, str]]:
    """A kernel for `reference`, or for a plugin's target that `is_interpreted`; and its imports' digests."""
    with located(request := _translated(request)):
        module, imports = read(request)
        return module if isinstance(module, Template) else interpreted(module, request), _digests(imports)


def interpreted(module: ModuleOp, request: Request) -> Kernel:
    return (_reference_kernel if request.target == "reference" else _guest_kernel)(module, request)


def is_interpreted(target_name: str) -> bool:
    """Whether a plugin runs the target's programs itself."""
    _load_plugins()
    return target_name in added.targets() and added.targets()[target_name].load is not None


def _guest_kernel(module: ModuleOp, request: Request) -> Kernel:
    from lamina.plugin import targets

    _lower_for_guest(module, request)
    return targets.kernel(module, request.target)


def _lower_for_guest(module: ModuleOp, request: Request) -> None:
    if facts.LEVELS.index(goal := added.targets()[request.target].level) < facts.LEVELS.index(level := _level(module)):
        raise Error(f"the target `{request.target}` takes the `{goal}` level, but {request.path} is at `{level}`")
    _lower(module, goal, request)


def _reference_kernel(module: ModuleOp, request: Request) -> Kernel:
    if (level := _level(module)) not in facts.UNSCHEDULED:
        cause = f"{request.path} is at the `{level}` level, but the target `reference` runs only those above `affine`"
        raise Error(diagnostic(cause, help="use the target `cpu`"))
    run_passes(module, guests.placed("at", level, request.target))
    guests.check_lowered(module, "the target `reference` runs it")
    return Kernel(facts.signature(module), functools.partial(_reference_plan, module))


@without_collection()
def emit(request: Request, form: str, weights: "WeightsOutput | None" = None) -> str:
    """The program as text: at one of the levels, or as `llvm-ir`, `asm` or `opencl`; or its `schedule`."""
    with located(request := _translated(request)):
        return _emitted(request, form, weights)


@without_collection()
def saved(request: Request, weights: "WeightsOutput") -> str:
    """The text of a saved program, which is as its front end leaves it."""
    from lamina.text.weights import VERSION

    with located(request := _translated(request)):
        module, imports = _read_settled(request)
    facts.put(module, facts.FORMAT, VERSION)
    return _printed(module, request, imports, weights)


@without_collection()
def settled(request: Request) -> ModuleOp:
    """The module as its front end leaves it."""
    with located(request := _translated(request)):
        return _read_settled(request)[0]


def _read_settled(request: Request) -> tuple[ModuleOp, dict[str, str]]:
    """As `read`, but an open type variable is an error."""
    if request.is_mlir or model_format(request.path):
        return _read_network_or_mlir(request)
    return _build(source := _parse(request), request), source.imports


def _printed(module: ModuleOp, request: Request, imports: Mapping[str, str], weights: "WeightsOutput | None") -> str:
    from lamina import text

    (weights or text.WeightsOutput()).take(module, request.path, imports)
    return text.print_module(module)


def _emitted(request: Request, form: str, weights: "WeightsOutput | None") -> str:
    """Below the level `hpvm`, a mapped program is its parts, one after another."""
    module, imports = _read_settled(request)
    if not is_mapped(module, request):
        return _emitted_for_target(module, imports, request, form, weights)
    if form in facts.UNSCHEDULED:
        from lamina import dividing

        dividing.write_mapping(module, request)
        return _emitted_for_target(module, imports, request, form, weights)
    found, texts = graph(module, request), list[str]()
    for part in found.parts:
        own = request._replace(target=device_of(part.lane), entry=None)
        if form not in ("gpu", "opencl") or names.is_opencl(own.target):
            module = _entered(found.modules.get(part.digest, module), own)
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

        _lower_for_guest(module, request)
        return targets.assembly(module, request.target)
    if form == "opencl":
        from lamina.backends import opencl

        if _level(module) != "llvm" or not facts.target(module).device:
            _lower(module, "gpu", request)
        return opencl.source(module)
    _lower(module, form if form in facts.LEVELS else "llvm", request)
    if form in facts.LEVELS:
        return _printed(module, request, imports, weights)
    return llvm.llvm_ir(module) if form == "llvm-ir" else llvm.assembly(module)


def _lower(module: ModuleOp, goal: str, request: Request) -> None:
    if goal == "tensor" and _level(module) == "image":  # it has no networks
        return
    if goal == "hpvm" and any(nodes_in(module)) and plain_stage(module):  # an explicit graph
        return
    if facts.LEVELS.index(goal) < facts.LEVELS.index(level := _level(module)):
        raise Error(f"{request.path} is at the `{level}` level already, and cannot be raised to `{goal}`")
    run_passes(module, passes_for(module, goal, request.target))


def _schedule_text(module: ModuleOp, request: Request) -> str:
    if facts.signature(module).is_plain:
        cause = f"{request.path} has a plain function, which has no schedule"
        raise Error(diagnostic(cause, help="`lamina explain` says what is done with each of its loops"))
    if (signature := facts.signature(module)).is_network:
        cause = f"`{signature.name}` is a network, whose kernels are always scheduled automatically"
        raise Error(diagnostic(cause, help="`lamina explain` lists them, and `--emit image` shows each one's schedule"))
    if (level := _level(module)) not in facts.UNSCHEDULED:
        raise Error(f"{request.path} is at the `{level}` level, where its schedule has already been applied")
    steps = passes_for(module, "affine", request.target)
    last = [step.name for step in steps].index("image-to-affine")
    run_passes(module, steps[:last])
    text = directives.to_text(signature.name, directives.printable(module), facts.target(module).device)
    run_passes(module, [steps[last]])  # which makes the last of the legality checks
    return text


def support_object() -> bytes:
    from lamina.backends import llvm

    return llvm.support_object()


def read(request: Request) -> tuple[ModuleOp | Template, dict[str, str]]:
    """The module, or a template if the request leaves type variables open; and the text of each imported file."""
    if request.part:
        return _read_part(request.part, request), {}
    if (request := _translated(request)).is_mlir or model_format(request.path):
        return _read_network_or_mlir(request)
    source = _parse(request)
    if not request.types and (variables := source.type_variables(request.entry)):
        return Template(variables, source.array_parameters(request.entry)), source.imports
    return _build(source, request), source.imports


def read_plain(request: Request) -> tuple[ModuleOp, Request] | None:
    """The module if it is hand-written, with the request for the text that its locations are in."""
    with located(request := _translated(request)):
        module = _read_mlir(request)[0] if request.is_mlir else None
    return (module, request) if module and plain_stage(module) == "entered" else None


def _load_plugins() -> None:
    if present.packages():
        from lamina.plugin import loading

        loading.load()


def _translated(request: Request) -> Request:
    """The request for what a plugin's front end makes of the file, if there is one for its suffix."""
    _load_plugins()
    if not added.loaded:
        return request
    from lamina.plugin import front_ends

    return front_ends.translated(request)


def _parse(request: Request) -> "lam.Source":
    from lamina.frontends import lam

    return lam.parse(request.text, request.path)


def _build(source: "lam.Source", request: Request) -> ModuleOp:
    module = source.build(request.entry, request.types, request.sizes)
    facts.put(module, facts.STRICT_FP, request.strict_fp)
    run_passes(module, guests.placed("at", "input", request.target))
    return module


def _read_network_or_mlir(request: Request) -> tuple[ModuleOp, dict[str, str]]:
    if request.is_mlir:
        return _read_mlir(request)
    if request.entry is not None:
        raise Error(f"{request.path} is one network, so it has no entry point `{request.entry}` to choose")
    module, imports = models.read(request.path)
    facts.put(module, facts.STRICT_FP, request.strict_fp)
    run_passes(module := models.with_sizes(module, request.sizes), guests.placed("at", "input", request.target))
    return module, imports


def _read_mlir(request: Request) -> tuple[ModuleOp, dict[str, str]]:
    from lamina import text

    document = text.Document(request.text, request.path, weights_path=request.weights)
    module = document.module
    run_passes(module, guests.placed("at", "input", request.target))
    if facts.PART in module.attributes:
        raise Error(f"{request.path} is one part of a mapped program, and cannot run alone")
    if _is_hand_written(module):
        _entered(module, request)
    elif request.overlapping:
        cause = f"the arguments share memory, but {request.path} was optimized for ones that do not"
        raise Error(diagnostic(cause, help="pass copies, or run the hand-written module that it came from"))
    name = facts.signature(module).name
    if request.entry not in (None, name, f"@{name}"):
        raise Error(f"{request.path} was compiled for the entry point `{name}`, not `{request.entry}`")
    if entry_network(module):
        models.with_sizes(module, request.sizes)
    elif request.sizes:
        raise Error(diagnostic(f"the sizes of {request.path} cannot be fixed", help="fix them in its source"))
    if request.strict_fp and not facts.get(module, facts.STRICT_FP):
        if _level(module) not in facts.UNSCHEDULED:
            cause = f"{request.path} was lowered without strict float arithmetic"
            raise Error(diagnostic(cause, help="emit it again with `--strict-fp`"))
        facts.put(module, facts.STRICT_FP, True)
    return module, document.imports


def _is_hand_written(module: ModuleOp) -> bool:
    return facts.LEVEL not in module.attributes and facts.SIGNATURE not in module.attributes


def _entered(module: ModuleOp, request: Request) -> ModuleOp:
    """A hand-written module is given its entry point."""
    if _is_hand_written(module):
        from lamina.passes.plain.entry import PlainEntryPass

        facts.put(module, facts.STRICT_FP, request.strict_fp or facts.get(module, facts.STRICT_FP, False))
        if request.overlapping:
            facts.put(module, facts.OVERLAPPING, True)
        run_passes(module, [*guests.among([PlainEntryPass(request.entry)], request.target)])
    return module


def _level(module: ModuleOp) -> str:
    if (level := facts.get(module, facts.LEVEL)) not in facts.LEVELS:
        raise Error(f"the module's `{facts.LEVEL}` must be one of {', '.join(facts.LEVELS)}, found {level!r}")
    return level


def _target(module: ModuleOp, name: str, goal: str = "llvm") -> Target:
    from lamina.backends.llvm import targets

    return target_for(module, goal, added.base_of(name), targets.resolve)


def passes_for(module: ModuleOp, goal: str, target_name: str) -> list[ModulePass]:
    return lowering(_level(module), goal, _target(module, target_name, goal), plain_stage(module), target_name)


@without_collection()
def run_passes(module: ModuleOp, steps: Sequence[ModulePass]) -> None:
    verifies = os.environ.get("LAMINA_VERIFY") == "1"
    for step in applied(steps, registry.context(), module):
        if verifies:
            try:
                verify(module)
            except Exception as fault:
                fault.add_note(f"after the pass {step.name}")
                raise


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
