"""Runs all 729 mappings of the six nodes of edges.lam onto three devices, and compares `auto` and the policy with them.

Every mapping must give the picture that `reference` gives. Each is streamed briefly; then the fastest are streamed
again, taking turns with `auto`'s choice. Last, the best one's devices are made slow in turn, under `policy="auto"`.
"""

import argparse
import csv
import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import lamina

EXAMPLES = Path(__file__).parent.parent / "examples"
DEVICES = ("cpu", "cpu:scalar", "opencl")
FINALISTS, SLOWDOWN = 8, 20
Choice = tuple[str, ...]


def for_a_while(frame: np.ndarray, seconds: float, least: int = 4) -> Iterator[np.ndarray]:
    deadline = time.perf_counter() + seconds
    return (
        frame for _ in itertools.takewhile(lambda n: n < least or time.perf_counter() < deadline, itertools.count())
    )


def rate(program: lamina.Program, frame: np.ndarray, seconds: float, overlap: bool | None = None) -> float:
    start = time.perf_counter()
    in_flight = max(len({*program.mapping.values()}), 2)
    return sum(1 for _ in program.stream(for_a_while(frame, seconds), in_flight=in_flight, overlap=overlap)) / (
        time.perf_counter() - start
    )


def raced(programs: Sequence[lamina.Program], frame: np.ndarray, rounds: int = 5) -> list[float]:
    rates = [[rate(program, frame, 0.1) for program in programs] for _ in range(rounds)]
    return [*map(statistics.median, zip(*rates, strict=True))]


def load(nodes: Sequence[str], choice: Choice) -> lamina.Program:
    return lamina.load(EXAMPLES / "edges.lam", mapping=dict(zip(nodes, choice, strict=True)), devices=DEVICES)


def under_a_slow_device(
    program: lamina.Program, frame: np.ndarray, expected: np.ndarray, device: str, seconds: float = 4
) -> tuple[float, float]:
    """The frame rates with no policy, and with one from the moment that the device turns slow."""
    with lamina.simulate(device, slowdown=SLOWDOWN):
        stuck = rate(program, frame, 0.5)
    results = program.stream(itertools.repeat(frame), policy="auto")
    assert all(np.array_equal(result, expected) for result in itertools.islice(results, 100))
    assert device in program.mapping.values()
    with lamina.simulate(device, slowdown=SLOWDOWN):
        start = time.perf_counter()
        count = sum(1 for _ in zip(for_a_while(frame, seconds), results, strict=False))
        adapted = count / (time.perf_counter() - start)
        assert np.array_equal(next(results), expected)
    return stuck, adapted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(480, 640), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--seconds", type=float, default=0.02, help="for each mapping, overlapped and not")
    parser.add_argument("--csv", metavar="FILE", help="where to write every mapping's frame rates")
    parser.add_argument("--check", action="store_true", help="only compile and check the mappings")
    options = parser.parse_args()
    photograph = Image.open(EXAMPLES / "quickstart" / "coffee.jpg").convert("L")
    frame = np.asarray(photograph.resize(options.size[::-1]))
    reference = lamina.load(EXAMPLES / "edges.lam", target="reference")
    expected, nodes, start = reference(frame), [*reference.mapping], time.perf_counter()

    programs = {choice: load(nodes, choice) for choice in itertools.product(DEVICES, repeat=len(nodes))}
    if wrong := [choice for choice, program in programs.items() if not np.array_equal(program(frame), expected)]:
        raise SystemExit(f"{len(wrong)} mappings give another picture, such as {wrong[0]}")
    parts = {(part.digest, part.lane) for program in programs.values() for part in program.graph.parts}
    print(f"{len(programs)} mappings give one picture, from {len(parts)} parts, in {time.perf_counter() - start:.0f} s")
    auto = lamina.load(EXAMPLES / "edges.lam", mapping="auto", devices=DEVICES)
    start = time.perf_counter()
    next(auto.stream([frame]))
    print(f"auto chose {' '.join(auto.mapping.values())} in {time.perf_counter() - start:.2f} s")
    if options.check:
        return

    rates = {c: [rate(p, frame, options.seconds, overlap) for overlap in (False, True)] for c, p in programs.items()}
    ranking = sorted(rates, key=lambda choice: -max(rates[choice]))
    if options.csv:
        with open(options.csv, "w", newline="") as file:
            csv.writer(file).writerows(
                [[*nodes, "in turn", "overlapped"], *([*c, *map(round, rates[c])] for c in ranking)]
            )
    *finals, chosen = raced([*(programs[choice] for choice in ranking[:FINALISTS]), auto], frame)
    print(f"\n{'frames/s':>8}  {''.join(f'{node:12}' for node in nodes)}")
    others = [ranking[len(ranking) * quarter // 4 - 1] for quarter in (1, 2, 3, 4)] + [
        (d,) * len(nodes) for d in DEVICES
    ]
    for each, choice in sorted(
        [*zip(finals, ranking, strict=False), *((max(rates[c]), c) for c in {*others} - {*ranking[:FINALISTS]})],
        reverse=True,
    ):
        print(f"{each:8.0f}  {''.join(f'{device:12}' for device in choice)}")
    print(f"{chosen:8.0f}  auto: {chosen / max(finals):.0%} of the best\n")

    for slow, devices in [("cpu", DEVICES), ("opencl", ("cpu:scalar", "opencl"))]:
        left = [choice for choice in ranking if {*choice} <= {*devices} - {slow}][:3]
        best = max(raced([programs[choice] for choice in left], frame))
        program = lamina.load(EXAMPLES / "edges.lam", mapping={"*": slow}, devices=devices)
        stuck, adapted = under_a_slow_device(program, frame, expected, slow)
        print(f"{slow} {SLOWDOWN} times slower, among {', '.join(devices)}: {stuck:.0f} frames/s with no policy;")
        print(f"  {adapted:.0f} with, on {' '.join(program.mapping.values())}: {adapted / best:.0%} of the best left")


if __name__ == "__main__":
    main()
