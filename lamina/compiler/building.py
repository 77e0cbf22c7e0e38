"""From a request to object code: for this process, or as a library."""

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from lamina.compiler.interpreting import is_interpreted
from lamina.compiler.lowering import located, lower, passes_for, run_passes, target_of
from lamina.compiler.reading import (
    digests_of,
    graph,
    is_mapped,
    read,
    read_settled,
    translated,
)
from lamina.dialects import blobs, facts
from lamina.errors import Error, diagnostic, with_source
from lamina.extensions import added
from lamina.garbage import without_collection
from lamina.runtime import memory, native
from lamina.runtime.artifact import Artifact, Binary, Request, Template
from lamina.runtime.opencl import names
from lamina.runtime.opencl.protocol import DeviceCode

if TYPE_CHECKING:
    from lamina.backends.llvm import c


@without_collection()
def build(request: Request) -> Artifact:
    """Object code that this machine can run."""
    request = translated(request)
    with located(request):
        module, imports = read(request)
        if request.mapping:
            from lamina.compiler import dividing

            dividing.check_devices(request.mapping, must_run=True)
        if isinstance(module, Template):
            content = module
        else:
            content = graph(module, request) if is_mapped(module, request) else binary(module, request.target)
    if isinstance(content, Binary):
        content.errors[:] = (with_source(message, request.path, request.text) for message in content.errors)
    return Artifact(digests_of(imports | added.code()), content)


@without_collection()
def binary(module: ModuleOp, target_name: str) -> Binary:
    """Lowers the module, from whatever level it is at, to object code that this machine can run."""
    from lamina.backends import llvm

    target = target_of(module, target_name)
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

    with located(request := translated(request)):
        if request.target == "reference" or request.target.startswith("opencl") or is_interpreted(request.target):
            cause = f"the target `{request.target}` runs only under Python, so it cannot be compiled to a library"
            raise Error(diagnostic(cause, help="use `cpu`, `cpu:NAME` or an LLVM triple"))
        module, imports = read_settled(request)
        if is_mapped(module, request):
            cause = f"{request.path} has nodes on other devices, so it runs only under Python"
            raise Error(diagnostic(cause, help="compile it without a mapping"))
        if target_of(module, request.target).device:
            raise Error(f"{request.path} was lowered for an OpenCL device, so it cannot be compiled to a library")
        interface = c.Interface(facts.signature(module), name)
        lower(module, "llvm", request)
        errors = [with_source(message, request.path, request.text) for message in facts.get(module, facts.ERRORS, [])]
        return c.build(module, interface, errors)._replace(sources=[request.path, *imports, *added.code()])


def support_object() -> bytes:
    from lamina.backends import llvm

    return llvm.support_object()
