"""Times `stream` beside a loop of calls on the same frames, and follows the memory of a stream of 10,000.

Each figure is the median of the ratios in several rounds, in which the two take turns. Above 1, the stream is faster.
"""

import argparse
import itertools
import statistics
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import lamina

EXAMPLES = Path(__file__).parent.parent / "examples"
SPLIT = {"smooth": "cpu:scalar"}
CASES = {
    "blur": ("blur.lam", np.uint16, None, None, [(8, 8), (256, 256), (1080, 1920)]),
    "edges": ("edges.lam", np.uint8, None, None, [(8, 8), (1080, 1920)]),
    "edges, smooth on opencl": ("edges.lam", np.uint8, {"smooth": "opencl"}, None, [(8, 8), (1080, 1920)]),
    "edges in two parts, 1 thread each": (
        "edges.lam",
        np.uint8,
        {"smooth": "cpu#1", "lap": "cpu#1"},
        1,
        [(1080, 1920)],
    ),
}
Source = Callable[[int], Iterator[np.ndarray]]


def repeated(frame: np.ndarray) -> Source:
    return lambda count: itertools.repeat(frame, count)


def decoded(frame: np.ndarray) -> Source:
    """A source that has work of its own to do."""
    packed = zlib.compress(frame // 64, 1)
    return lambda count: (
        np.frombuffer(zlib.decompress(packed), frame.dtype).reshape(frame.shape) for _ in range(count)
    )


def compare(label: str, program: lamina.Program, source: Source, seconds: float, rounds: int) -> None:
    def looped(count: int) -> float:
        start = time.perf_counter()
        for frame in source(count):
            _ = program(frame)
        return time.perf_counter() - start

    def streamed(count: int) -> float:
        start = time.perf_counter()
        for _ in program.stream(source(count)):
            pass
        return time.perf_counter() - start

    streamed(4)
    count = min(max(int(seconds * 8 / looped(8)), 32), 10_000)
    pairs = [
        (looped(count), streamed(count)) if n % 2 else (streamed(count), looped(count))[::-1] for n in range(rounds)
    ]
    loop, stream = (1e6 * statistics.median(times) / count for times in zip(*pairs, strict=True))
    print(f"{label:56}{count:7}{loop:11.2f}{stream:11.2f}{statistics.median(a / b for a, b in pairs):7.2f}")


def resident_megabytes() -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def follow_memory(overlap: bool | None) -> None:
    program, frame = lamina.load(EXAMPLES / "edges.lam", mapping={"smooth": "opencl"}), np.ones((240, 320), np.uint8)
    results = enumerate(program.stream(itertools.repeat(frame, 10_000), overlap=overlap), 1)
    levels = [f"{resident_megabytes():.1f}" for number, _ in results if number in (100, 1000, 5000, 10_000)]
    print(f"resident MB after 100, 1,000, 5,000 and 10,000 frames, overlap={overlap}: {', '.join(levels)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="for one run, of at most 10,000 frames")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-memory", action="store_true")
    options, generator = parser.parse_args(), np.random.default_rng(0)
    print(f"{'':56}{'frames':>7}{'loop, us':>11}{'stream, us':>11}{'ratio':>7}")
    for name, (file, dtype, mapping, threads, shapes) in CASES.items():
        program = lamina.load(EXAMPLES / file, mapping=mapping, threads=threads)
        for height, width in shapes:
            frame = generator.integers(0, 256, (height, width), dtype)
            compare(f"{name}, {width}x{height}", program, repeated(frame), options.seconds, options.rounds)
    program = lamina.load(EXAMPLES / "edges.lam", mapping=SPLIT)
    label = "edges, smooth on cpu:scalar, 1920x1080, decompressed"
    compare(
        label, program, decoded(generator.integers(0, 256, (1080, 1920), np.uint8)), options.seconds, options.rounds
    )
    for overlap in () if options.no_memory else (None, True):
        follow_memory(overlap)


if __name__ == "__main__":
    main()
