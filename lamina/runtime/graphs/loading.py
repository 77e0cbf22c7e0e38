"""Gives each part of a graph its kernel."""

import warnings
import weakref
from collections.abc import Callable

from lamina.errors import Error
from lamina.extensions import present
from lamina.runtime.artifact import PartOf, Request
from lamina.runtime.graphs.description import WHOLE, Graph, Part
from lamina.runtime.graphs.execution import GraphKernel
from lamina.runtime.graphs.mappings import EVERY_NODE, device_of
from lamina.runtime.program import AnyKernel

_loaded = weakref.WeakValueDictionary[object, AnyKernel]()  # equal parts of any programs are one


def graph_kernel(request: Request, graph: Graph, threads: int, load: Callable[[Request], AnyKernel]) -> AnyKernel:
    def part_kernel(part: Part) -> AnyKernel:
        own = request._replace(target=device_of(part.lane), mapping=None)
        if part.digest == WHOLE:
            return load(own._replace(ignores_devices=graph.names_devices))
        if not (kernel := _loaded.get(key := (part.digest, own.target, threads, repr(present.fingerprint())))):
            kernel = _loaded[key] = load(own._replace(part=PartOf(request, part.digest, graph.modules)))
        return kernel

    def whole() -> AnyKernel:
        return load(request._replace(mapping={EVERY_NODE: request.target}))

    try:
        return GraphKernel(graph, [*map(part_kernel, graph.parts)], whole)
    except Error as refusal:
        if str(refusal) not in graph.errors or len(graph.parts) < 2:
            raise
        kernel, cause = whole(), str(refusal).partition("\n")[0]
        reason = f"an array that would leave its device cannot be computed whole, since {cause}"
        warnings.warn(f"`{graph.signature.name}` runs in one piece on {request.target}: {reason}", stacklevel=1)
        return kernel
    finally:
        graph.modules.clear()
