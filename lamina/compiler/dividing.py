"""The driver's steps for a mapped program: from a module and a mapping to a graph of parts."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from lamina.backends.llvm import targets
from lamina.compiler.lowering import lower, run_passes
from lamina.dialects import facts
from lamina.errors import Error, MappingError
from lamina.extensions import added
from lamina.passes.hpvm.mapping import assign, describing
from lamina.passes.hpvm.mapping.merge_neighbours import MergeNeighboursPass
from lamina.passes.hpvm.mapping.place_copies import PlaceCopiesPass
from lamina.passes.plain.inline import PlainInlinePass
from lamina.passes.plain.serialize import PlainSerializePass
from lamina.runtime import native
from lamina.runtime.artifact import Request
from lamina.runtime.graphs.description import Graph
from lamina.runtime.graphs.mappings import EVERY_NODE, device_of
from lamina.runtime.opencl import names


def graph(module: ModuleOp, request: Request) -> Graph:
    """Cuts the module by the request's mapping and by its own."""
    if facts.get(module, facts.GRAPH):  # the functions that it calls may have nodes too
        run_passes(module, [PlainSerializePass(), PlainInlinePass()])
    root = assign.checked_tree(module, request.mapping or {})
    outline = describing.outline(facts.signature(module), root, request.target)
    check_devices(outline.nodes, must_run=False)
    names_devices = request.is_mlir and bool(assign.written_lanes(module))
    has_mapped_layers = names_devices and facts.get(module, facts.LEVEL) == "tensor"
    if not has_mapped_layers and (whole := describing.in_one_piece(outline)):
        return whole._replace(names_devices=names_devices)
    write_mapping(module, request)
    if not outline.signature.is_plain:
        lower(module, "hpvm", default := request._replace(target=_compiled_as(request.target)))
        if assign.has_schedule(module):  # whose faults a part might not show
            lower(module.clone(), "affine", default)
    run_passes(module, [MergeNeighboursPass(request.target), PlaceCopiesPass()])
    return describing.described(module, outline)


def write_mapping(module: ModuleOp, request: Request) -> None:
    """With what a network's kernels must know of their devices."""
    check_devices(request.mapping or {}, must_run=False)
    assign.assign(module, request.mapping or {}, request.target)
    if facts.get(module, facts.LEVEL) == "tensor":
        found = {lane: targets.resolve(_compiled_as(device_of(lane))) for lane in sorted(assign.written_lanes(module))}
        facts.put(module, facts.TARGETS, {lane: target.to_data() for lane, target in found.items()})


def check_devices(mapping: Mapping[str, str], must_run: bool) -> None:
    """Unless the program must run here, no driver is needed."""
    for lane, node in {lane: node for node, lane in reversed([*mapping.items()])}.items():
        try:
            if names.is_opencl(device := device_of(lane)) and not must_run:
                names.Choice.of(device)
            elif (target := targets.resolve(_compiled_as(device))) and must_run and device not in added.targets():
                native.check_runnable(target)
        except Error as problem:
            what = "the program" if node == EVERY_NODE else f"`{node}`"
            raise MappingError(f"cannot put {what} on `{lane}`: {problem}") from None


def _compiled_as(device: str) -> str:
    return "cpu:scalar" if device == "reference" else added.base_of(device)
