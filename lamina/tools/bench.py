"""Times a program.

It runs on the given files, or without any on random data, whose sizes --set chooses (default: 1024 each; for a
network 256, and a batch of 1).

examples:
  lamina bench gray.lam photo.png
  lamina bench blur.lam --set H=1080 --set W=1920 --threads 1
  lamina bench resnet50.onnx
  lamina bench gemm.mlir --set alpha=1.5 --set beta=1.2
"""

import statistics
import time
from argparse import ArgumentParser, Namespace

import numpy as np

from lamina.runtime import arguments
from lamina.tools import options, samples

_LEAST_CALLS = 3


def configure(parser: ArgumentParser) -> None:
    options.add_call_options(parser)
    options.add_mapping_options(parser)
    parser.add_argument("inputs", nargs="*", metavar="input", help="a file for each array parameter")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to keep calling (default: 1)")


def main(given: Namespace) -> None:
    start = time.perf_counter()
    program = options.load(given)
    loading = time.perf_counter() - start
    inputs, scalars = options.split_inputs(program, given)
    if inputs:
        named = options.read_arguments(program, inputs, scalars, given)
    else:
        named = samples.random_arguments(program.signature, scalars)
    kernel = program.settled_for((), named)
    # Each call of a plain function starts from the same data, which might otherwise overflow or die away.
    originals = {p.name: named[p.name].copy() for p in kernel.signature.parameters if p.written}
    outs = tuple(np.asarray(result) for result in options.call(kernel, named))
    out = None if kernel.signature.is_plain else outs
    values = arguments.in_order(kernel.signature, (), named)

    times, deadline = list[float](), time.perf_counter() + given.seconds
    while len(times) < _LEAST_CALLS or time.perf_counter() < deadline:
        for name, original in originals.items():
            np.copyto(named[name], original)
        start = time.perf_counter()
        program(*values, out=out)
        times.append(time.perf_counter() - start)

    devices = ", ".join(dict.fromkeys(part.lane for part in program.graph.parts)) if given.map else given.target
    median = statistics.median(times)
    traffic = sum(array.nbytes for array in (*(named[name] for name in program.arrays), *outs))
    print(f"{samples.describe_call(kernel.signature, named)} on {devices}")
    print(f"load    {1e3 * loading:10.3f} ms")
    print(f"best    {1e3 * min(times):10.3f} ms")
    print(f"median  {1e3 * median:10.3f} ms of {len(times)} calls, {traffic / median / 1e9:.2f} GB/s in and out")
