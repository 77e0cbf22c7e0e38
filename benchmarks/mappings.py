"""Runs all 729 mappings of the six nodes of edges.lam onto three devices, and compares `auto` and the policy with them.

Every mapping must give the picture that `reference` gives. Each is streamed briefly; then the fastest are streamed
again, taking turns with `auto`'s choice. Then the best device is made slow, under `policy="auto"`. Both are done again
without `cpu`, where the choice is closer.
"""

import argparse
import collections
import csv
import itertools
import random
import statistics
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import lamina

EXAMPLES = Path(__file__).parent.parent / "examples"
DEVICES = ("cpu", "cpu:scalar", "opencl")
EDGES = EXAMPLES / "edges.lam"
FINALISTS, SLOWDOWN = 4, 20
Choice = tuple[str, ...]


def for_a_while(frame: np.ndarray, seconds: float, least: int = 4) -> Iterator[np.ndarray]:
    deadline = time.perf_counter() + seconds
    return (
        frame for _ in itertools.takewhile(lambda n: n < least or time.perf_counter() < deadline, itertools.count())
    )


def rate(program: lamina.Program, frame: np.ndarray, seconds: float, overlap: bool | None = None) -> float:
    """After two frames that warm it up."""
    in_flight = max(len({*program.mapping.values()}), 2)
    collections.deque(program.stream([frame] * 2, overlap=overlap), 0)
    start, results = (
        time.perf_counter(),
        program.stream(for_a_while(frame, seconds), in_flight=in_flight, overlap=overlap),
    )
    return sum(1 for _ in results) / (time.perf_counter() - start)


def finalists(programs: Iterable[Choice], devices: Sequence[str], count: int) -> list[Choice]:
    """The first so many on these devices, and each device alone, lest one short run has misjudged it."""
    choices = [choice for choice in programs if {*choice} <= {*devices}]
    return [choice for place, choice in enumerate(choices) if place < count or len({*choice}) == 1]


def raced(programs: Sequence[lamina.Program], frame: np.ndarray, rounds: int = 5) -> list[float]:
    """A program is slow for a while after another device's threads have run, so each warms up, in a random order."""
    rates: list[list[float]] = [[] for _ in programs]
    for round in range(rounds):
        for number in random.Random(round).sample(range(len(programs)), len(programs)):
            rate(programs[number], frame, 0.05)
            rates[number].append(rate(programs[number], frame, 0.1))
    return [*map(statistics.median, rates)]


def row(frames_a_second: float, devices: Iterable[str]) -> str:
    return f"{frames_a_second:8.0f}  {''.join(f'{device:12}' for device in devices)}"


def compare_auto(programs: Mapping[Choice, lamina.Program], frame: np.ndarray, devices: Sequence[str]) -> None:
    """`programs` has the fastest first."""
    auto, start = lamina.load(EDGES, mapping="auto", devices=devices), time.perf_counter()
    next(auto.stream([frame]))
    print(f"\namong {', '.join(devices)}, where auto takes {time.perf_counter() - start:.2f} s to choose")
    choices = finalists(programs, devices, FINALISTS)
    chosen, *finals = raced([auto, *map(programs.__getitem__, choices)], frame)
    for each in sorted(zip(finals, choices, strict=True), reverse=True):
        print(row(*each))
    print(f"{row(chosen, auto.mapping.values())}auto: {chosen / max(finals):.0%} of the best")


def compare_policy(programs: Mapping[Choice, lamina.Program], frame: np.ndarray, devices: Sequence[str]) -> None:
    """The first device turns slow. From that moment, the stream takes turns with the best mapping that is left."""
    slow, *others = devices
    left = [programs[choice] for choice in finalists(programs, others, 2)]
    best = max(zip(raced(left, frame, 3), left, strict=True), key=lambda each: each[0])[1]
    program, expected = lamina.load(EDGES, mapping={"*": slow}, devices=devices), best(frame)
    with lamina.simulate(slow, slowdown=SLOWDOWN):
        stuck = rate(program, frame, 0.3)
    results = program.stream(itertools.repeat(frame), policy="auto")
    assert all(np.array_equal(result, expected) for result in itertools.islice(results, 100))
    assert slow in program.mapping.values()
    turns: list[tuple[float, float]] = []
    with lamina.simulate(slow, slowdown=SLOWDOWN):
        for _ in range(12):
            start, count = time.perf_counter(), 0
            for _, result in zip(for_a_while(frame, 0.25), results, strict=False):  # noqa: B007
                count += 1
            turns.append((count / (time.perf_counter() - start), rate(best, frame, 0.15)))
            assert np.array_equal(result, expected)
    adapted, limit = map(statistics.fmean, zip(*turns, strict=True))
    print(f"\namong {', '.join(devices)}, with {slow} {SLOWDOWN} times slower")
    print(f"{row(limit, best.mapping.values())}the best left")
    print(f"{row(stuck, [slow] * len(program.mapping))}no policy")
    print(f"{row(adapted, program.mapping.values())}policy: {adapted / limit:.0%} of the best left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(480, 640), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--seconds", type=float, default=0.01, help="for each mapping, overlapped and not")
    parser.add_argument("--csv", metavar="FILE", help="where to write every mapping's frame rates")
    parser.add_argument("--check", action="store_true", help="only compile the mappings, and check their pictures")
    options = parser.parse_args()
    photograph = Image.open(EXAMPLES / "quickstart" / "coffee.jpg").convert("L")
    frame, reference = np.asarray(photograph.resize(options.size[::-1])), lamina.load(EDGES, target="reference")
    expected, nodes, start = reference(frame), [*reference.mapping], time.process_time()

    choices = itertools.product(DEVICES, repeat=len(nodes))
    programs = {choice: lamina.load(EDGES, mapping=dict(zip(nodes, choice, strict=True))) for choice in choices}
    if wrong := [choice for choice, program in programs.items() if not np.array_equal(program(frame), expected)]:
        raise SystemExit(f"{len(wrong)} mappings give another picture, such as {wrong[0]}")
    parts = {(part.digest, part.lane) for program in programs.values() for part in program.graph.parts}
    seconds = time.process_time() - start
    print(f"{len(programs)} mappings give one picture, from {len(parts)} parts, in {seconds:.0f} s of CPU time")
    if options.check:
        return

    rates = {c: [rate(p, frame, options.seconds, overlap) for overlap in (False, True)] for c, p in programs.items()}
    ranking = sorted(rates, key=lambda choice: -max(rates[choice]))
    if options.csv:
        rows = [[*nodes, "in turn", "overlapped"], *([*choice, *map(round, rates[choice])] for choice in ranking)]
        with open(options.csv, "w", newline="") as file:
            csv.writer(file).writerows(rows)
    print(f"\nframes/s  {''.join(f'{node:12}' for node in nodes)}")
    for place, choice in enumerate(ranking):
        if place % (len(ranking) // 4) == 0 or len({*choice}) == 1:
            print(f"{row(max(rates[choice]), choice)}number {place + 1}")
    for devices in (DEVICES, ("opencl", "cpu:scalar")):
        compare_auto({choice: programs[choice] for choice in ranking}, frame, devices)
        compare_policy({choice: programs[choice] for choice in ranking}, frame, devices)


if __name__ == "__main__":
    main()
