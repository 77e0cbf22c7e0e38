"""Shows how a program is compiled: its loops, its schedule, and what each stage computes and stores.

Evaluations and storage are counted in one call, on the given files or else on random data, whose sizes --set chooses.
For a plain func.func nothing is run: it shows what the optimizer does with each loop, and the checks left in loops.
For a network it shows each layer's shape and MACs, and the kernel that computes it.
With --graph or --map it draws the program's nodes, their devices and the copies between those instead.

examples:
  lamina explain blur.lam
  lamina explain unsharp.lam photo.png --profile --html unsharp.html
  lamina explain blur.lam --trace --set H=2 --set W=3
  lamina explain resnet50.onnx --profile
  lamina explain edges.lam --map smooth=opencl --profile
"""

import contextlib
import warnings
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from typing import TYPE_CHECKING

from lamina.errors import Error, diagnostic
from lamina.runtime.artifact import Request
from lamina.runtime.graphs.description import Graph
from lamina.runtime.graphs.mappings import AUTO
from lamina.runtime.opencl.names import is_opencl
from lamina.staging import staged_outputs
from lamina.tools import options

if TYPE_CHECKING:
    from lamina.tools.explaining.compilation import Compilation
    from lamina.tools.workload import Workload

_TRACED_SIZE = 4
_MOST_NODES_APART = 100


def configure(parser: ArgumentParser) -> None:
    options.add_call_options(parser, "cpu:NAME, opencl or an LLVM triple")
    parser.add_argument("inputs", nargs="*", metavar="input", help="a file for each array parameter")
    options.add_mapping_options(parser)
    parser.add_argument("--graph", action="store_true", help="draw only the nodes, their devices and the copies")
    parser.add_argument("--profile", action="store_true", help="also time each stage or kernel")
    parser.add_argument("--html", metavar="FILE", help="also write a page that links the source to each level's code")
    parser.add_argument("--trace", action="store_true", help="print only each load and store (default sizes: 4)")


def main(given: Namespace) -> None:
    from lamina.tools.explaining.compilation import Compilation
    from lamina.tools.workload import Workload

    if _explained_as_graph(given) or _explained_as_plain(given):
        return
    if given.trace and (given.profile or given.html):
        raise Error("--trace prints nothing else, so it cannot go with --profile or --html")
    if given.profile and is_opencl(given.target):
        cause = "--profile times stages on the CPU, and cannot see into a device"
        raise Error(diagnostic(cause, help="leave it out; `lamina bench` times the whole call"))
    workload = Workload.from_options(given, _TRACED_SIZE if given.trace else None)
    if given.trace and workload.has_networks:
        cause = "--trace follows a pipeline's stages, and cannot see into a network's kernels"
        raise Error(diagnostic(cause, help="leave it out, or choose a pipeline that calls no network with --entry"))
    if given.html and workload.signature.is_network:
        raise Error(diagnostic("--html shows a pipeline's stages, and a network has layers", help="leave it out"))
    if workload.signature.is_network and workload.has_layers:
        _print_layers(workload, given.profile)
        return
    if given.html:
        options.check_apart(given.html, [*workload.files(), *given.inputs])
    compilation = Compilation(workload)
    if given.trace:
        _print_trace(compilation)
    else:
        _print_report(compilation, given.profile, given.html)


def _explained_as_graph(given: Namespace) -> bool:
    from lamina import compiler
    from lamina.tools import samples
    from lamina.tools.explaining import devices

    request, seconds = options.request(given), defaultdict[str, float](float)
    if not (given.graph or given.map or (request.is_mlir and compiler.is_mapped(compiler.settled(request), request))):
        return False
    if given.trace:
        raise Error("--trace follows a pipeline's stages on one device, so it cannot go with --graph or a mapping")
    if given.html:
        options.check_apart(given.html, [given.program, *given.inputs])
    if given.profile or given.inputs or options.mapping(given) == AUTO:
        from lamina.runtime.graphs.costs import quickest_frame

        (program := options.load(given)).remap({})
        inputs, scalars = options.split_inputs(program, given)
        named = options.read_arguments(program, inputs, scalars, given) if inputs else None
        program.settled_for((), named := named or samples.random_arguments(program.signature, scalars))
        request = request._replace(mapping=program.mapping, types=request.types | program.types_for(named))
        for span in quickest_frame(program, ((), named)).spans if given.profile else ():
            seconds[span.name] += span.end - span.start
        graph = program.graph
    else:
        graph = compiler.graph(compiler.settled(request), request)
    table = devices.node_table(graph, _apart(graph, request))
    if given.html:
        with staged_outputs() as write:
            write(
                given.html, lambda draft: draft.write_text(devices.as_page(graph, table, seconds), "utf-8", "replace")
            )
    _print_sections([devices.summary(graph)], table, devices.lanes(graph, seconds))
    return True


def _apart(graph: Graph, request: Request) -> Graph | None:
    """With each leaf on a lane of its own, if that can be. A network's table of layers shows its data instead."""
    from lamina import compiler

    leaves = [name for unit in graph.units for name in unit]
    if graph.signature.is_network or len(leaves) > _MOST_NODES_APART:
        return None
    with contextlib.suppress(Error):
        lanes = {name: f"cpu#{number}" for number, name in enumerate(leaves)}
        return compiler.graph(compiler.settled(request), request._replace(mapping=lanes))
    return None


def _explained_as_plain(given: Namespace) -> bool:
    from lamina import compiler
    from lamina.tools.explaining import plain

    if not (found := compiler.read_plain(options.request(given))):
        return False
    if given.trace or given.profile or given.html:
        cause = "--trace, --profile and --html follow a pipeline's stages, and a plain function has none"
        raise Error(diagnostic(cause, help="leave them out; `lamina bench` times it"))
    print("\n".join(plain.report(*found)))
    return True


def _print_trace(compilation: "Compilation") -> None:
    from lamina.tools.explaining import measuring

    accesses, count = measuring.trace(compilation)
    for verb, array, point, value, stage in accesses:
        reader = f"  (for {stage})" if verb == "load" and stage else ""
        print(f"{verb:5} {array}{list(point) or ''} = {value!s}{reader}")
    if count > len(accesses):
        print(f"... and {count - len(accesses):,} more")


def _print_layers(workload: "Workload", profiles: bool) -> None:
    from lamina.tools.explaining import layers, measuring
    from lamina.tools.explaining.compilation import Compilation

    if profiles:
        seconds = measuring.profile(compilation := Compilation(workload))
        sections = [*compilation.layers.sections(seconds), [f"A call takes {1e3 * sum(seconds.values()):.3f} ms."]]
    else:
        sections = [*layers.fused(workload).sections(None), ["--profile times each kernel."]]
    _print_sections([str(workload)], *sections)


def _print_report(compilation: "Compilation", profiles: bool, html: str | None) -> None:
    from lamina.tools.explaining import measuring
    from lamina.tools.explaining.page import page
    from lamina.tools.explaining.report import Report

    report = Report(compilation, None, measuring.profile(compilation) if profiles else None)
    try:
        report.counts = measuring.count(compilation)
    except Error as problem:
        warnings.warn(f"nothing is counted, since the call fails: {str(problem).splitlines()[0]}", stacklevel=1)
    if html:
        with staged_outputs() as write:
            write(html, lambda draft: draft.write_text(page(report), encoding="utf-8", errors="replace"))
    loops = [line for line, _ in compilation.loops()]
    _print_sections(
        [str(compilation.workload)],
        loops,
        compilation.schedule_text().splitlines(),
        report.table(),
        *compilation.layers.sections(report.seconds),
        report.notes(),
    )


def _print_sections(*sections: list[str]) -> None:
    print("\n\n".join("\n".join(lines) for lines in sections if lines))
