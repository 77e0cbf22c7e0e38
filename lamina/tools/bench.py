"""Times a program.

It runs on the given files, or without any on random data, whose sizes --set chooses (default: 1024 each).

examples:
  lamina bench gray.lam photo.png
  lamina bench blur.lam --set H=1080 --set W=1920 --threads 1
"""

import statistics
import time
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from lamina.errors import Error, diagnostic
from lamina.runtime import arguments, extents, memory
from lamina.runtime.program import Program
from lamina.scalars import I64, Element, Values
from lamina.signature import Parameter
from lamina.tools import options

_DEFAULT_SIZE = 1024
_LEAST_CALLS = 3


def configure(parser: ArgumentParser) -> None:
    options.add_call_options(parser)
    parser.add_argument("inputs", nargs="*", metavar="input", help="a file for each array parameter")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to keep calling (default: 1)")


def main(given: Namespace) -> None:
    start = time.perf_counter()
    program = options.load(given)
    loading = time.perf_counter() - start
    scalars = dict(given.set)
    named = options.read_arguments(program, given.inputs, scalars) if given.inputs else _random(program, scalars)
    outs = tuple(np.asarray(result) for result in options.call(program, named))
    signature = program.kernel_for((), named).signature
    values = arguments.in_order(signature, (), named)

    times, deadline = list[float](), time.perf_counter() + given.seconds
    while len(times) < _LEAST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        program(*values, out=outs)
        times.append(time.perf_counter() - start)

    median = statistics.median(times)
    traffic = sum(array.nbytes for array in (*(named[name] for name in program.arrays), *outs))
    shown = ", ".join(
        f"{name}: {Element(named[name].dtype.name).name}{list(named[name].shape)}" for name in program.arrays
    )
    print(f"{signature.name}({shown}) on {given.target}")
    print(f"load    {1e3 * loading:10.3f} ms")
    print(f"best    {1e3 * min(times):10.3f} ms")
    print(f"median  {1e3 * median:10.3f} ms of {len(times)} calls, {traffic / median / 1e9:.2f} GB/s in and out")


def _random(program: Program, scalars: dict[str, Any]) -> dict[str, Any]:
    if not (signature := program.signature):
        raise Error(diagnostic("the program's element types come from its inputs", help="give it input files"))
    sizes = [Parameter(size, I64, default=_DEFAULT_SIZE) for size in signature.sizes]
    settable = (*(parameter for parameter in signature.parameters if not parameter.extents), *sizes)
    values = arguments.in_order(signature._replace(parameters=settable), (), scalars)
    known = {
        p.name: p.element.reads_as.dtype.type(arguments.scalar_reader(p)(value))
        for p, value in zip(settable, values, strict=True)
    }
    generator = np.random.default_rng(0)
    return {
        p.name: _noise(p.element, extents.shape_of(p, known), generator) if p.extents else known[p.name]
        for p in signature.parameters
    }


def _noise(element: Element, shape: tuple[int, ...], generator: np.random.Generator) -> Values:
    """Floats from 0 to 1, or any integers of the type."""
    noise = memory.allocator(shape, element.dtype)()
    if element.is_float:
        noise[...] = generator.random(shape)
    else:
        noise[...] = generator.integers(*element.limits, shape, element.dtype, endpoint=True)
    return noise
