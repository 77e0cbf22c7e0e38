"""From a request to a module, through the front end for its kind of file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from lamina.compiler.lowering import level_of, located, run_passes
from lamina.dialects import facts
from lamina.dialects.tensor.building import entry_network
from lamina.errors import Error, diagnostic
from lamina.extensions import added, present
from lamina.frontends import models
from lamina.garbage import without_collection
from lamina.passes import guests
from lamina.passes.pipelines import plain_stage
from lamina.runtime import cache
from lamina.runtime.artifact import PartOf, Request, Template, model_format
from lamina.runtime.graphs.description import Graph

if TYPE_CHECKING:
    from lamina.frontends import lam


def read(request: Request) -> tuple[ModuleOp | Template, dict[str, str]]:
    """The module, or a template if the request leaves type variables open; and the text of each imported file."""
    if request.part:
        return _read_part(request.part, request), {}
    if (request := translated(request)).is_mlir or model_format(request.path):
        return _read_network_or_mlir(request)
    source = _parse(request)
    if not request.types and (variables := source.type_variables(request.entry)):
        return Template(variables, source.array_parameters(request.entry)), source.imports
    return _build(source, request), source.imports


@without_collection()
def settled(request: Request) -> ModuleOp:
    """The module as its front end leaves it."""
    with located(request := translated(request)):
        return read_settled(request)[0]


def read_settled(request: Request) -> tuple[ModuleOp, dict[str, str]]:
    """As `read`, but an open type variable is an error."""
    if request.is_mlir or model_format(request.path):
        return _read_network_or_mlir(request)
    return _build(source := _parse(request), request), source.imports


def read_plain(request: Request) -> tuple[ModuleOp, Request] | None:
    """The module if it is hand-written, with the request for the text that its locations are in."""
    with located(request := translated(request)):
        module = _read_mlir(request)[0] if request.is_mlir else None
    return (module, request) if module and plain_stage(module) == "entered" else None


def load_plugins() -> None:
    if present.packages():
        from lamina.plugin import loading

        loading.load()


def translated(request: Request) -> Request:
    """The request for what a plugin's front end makes of the file, if there is one for its suffix."""
    load_plugins()
    if not added.loaded:
        return request
    from lamina.plugin import front_ends

    return front_ends.translated(request)


def digests_of(files: Mapping[str, str]) -> dict[str, str]:
    return {path: cache.digest(content) for path, content in files.items()}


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
        entered(module, request)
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
        if level_of(module) not in facts.UNSCHEDULED:
            cause = f"{request.path} was lowered without strict float arithmetic"
            raise Error(diagnostic(cause, help="emit it again with `--strict-fp`"))
        facts.put(module, facts.STRICT_FP, True)
    return module, document.imports


def _is_hand_written(module: ModuleOp) -> bool:
    return facts.LEVEL not in module.attributes and facts.SIGNATURE not in module.attributes


def entered(module: ModuleOp, request: Request) -> ModuleOp:
    """A hand-written module is given its entry point."""
    if _is_hand_written(module):
        from lamina.passes.plain.entry import PlainEntryPass

        facts.put(module, facts.STRICT_FP, request.strict_fp or facts.get(module, facts.STRICT_FP, False))
        if request.overlapping:
            facts.put(module, facts.OVERLAPPING, True)
        run_passes(module, [*guests.among([PlainEntryPass(request.entry)], request.target)])
    return module


def is_mapped(module: ModuleOp, request: Request) -> bool:
    if request.mapping is not None or not request.is_mlir or request.part or request.ignores_devices:
        return request.mapping is not None
    from lamina.passes.hpvm.mapping.assign import written_lanes

    return bool(written_lanes(module) - {request.target})


@without_collection()
def graph(module: ModuleOp, request: Request) -> Graph:
    from lamina.compiler import dividing

    return dividing.graph(module, request)


def _read_part(part: PartOf, request: Request) -> ModuleOp:
    if not part.modules:
        with located(whole := translated(part.whole)):
            part.modules.update(graph(read_settled(whole)[0], whole).modules)
    if part.digest not in part.modules:
        raise Error(f"cannot compile {request.path}: what it imports has changed since it was loaded")
    return entered(part.modules[part.digest].clone(), request._replace(entry=None))
