"""Times Lamina beside Halide and OpenCV on the same image programs, in one process, after checking its results."""

import argparse
import ctypes
import math
import os
import platform
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import halide as hl
import numpy as np
import skimage.data

import lamina

THREADS = len(os.sched_getaffinity(0))
AUTOSCHEDULERS = ("Mullapudi2016", "Adams2019")
SIZES = {"small": (240, 320), "hd": (1280, 1920), "large": (3000, 4000), "odd": (1013, 1531)}
AVX2_ONLY = bool(os.environ.get("YARDSTICK_AVX2"))  # holds Lamina and Halide, but not OpenCV, to AVX2
HALIDE_TARGET = hl.Target("x86-64-linux-sse41-avx-avx2-fma-f16c") if AVX2_ONLY else hl.get_host_target()

Run = Callable[[], Any]
Timer = Callable[[], dict[str, float]]
"""Gives the seconds of `lamina`, of each peer, and perhaps of a `copy` of as many bytes."""


class Row(NamedTuple):
    """A line of the table of everything. `prepare` compiles and checks."""

    name: str
    prepare: Callable[[], Timer]


class HalideProgram(NamedTuple):
    """An algorithm, its parameters in the order of the .lam signature, and a function that schedules it by hand."""

    params: list[Any]
    output: hl.Func
    schedule: Callable[[], None]
    stages: Mapping[str, Any] = {}  # what other schedules need of it


@dataclass(frozen=True)
class Case:
    """One program. Two results agree within `atol`, but for a share `outliers` that rounded to the next integer."""

    name: str
    arguments: Callable[[int, int], tuple[Any, ...]]
    output: Callable[[int, int], np.ndarray]
    halide: Callable[[], HalideProgram]
    opencv: Callable[..., Any] | None = None  # (*arguments, out); the nearest equivalent, timed but not compared
    atol: float = 0
    outliers: float = 0
    drive: Callable[..., Any] | None = None  # (compiled, *arguments, out), where Halide needs a host loop
    skip: tuple[str, ...] = ()  # autoschedulers that did not finish this program in about a minute

    def agree(self, got: np.ndarray, want: np.ndarray) -> bool:
        if np.shape(got) != want.shape:
            return False
        error = np.abs(np.asarray(got, np.float64) - want)
        return bool(np.max(error) <= self.atol + 1 and np.mean(error > self.atol) <= self.outliers)


def photo(height: int, width: int, seed: int = 0) -> np.ndarray:
    """A real RGB photograph at the given size, with a little sensor noise."""
    source = (skimage.data.astronaut, skimage.data.coffee, skimage.data.chelsea)[seed % 3]()
    noise = np.random.default_rng(seed).normal(0, 2, (height, width, 3))
    return np.clip(cv2.resize(source, (width, height), interpolation=cv2.INTER_CUBIC) + noise, 0, 255).astype(np.uint8)


def gray_photo(height: int, width: int, seed: int = 0) -> np.ndarray:
    return cv2.cvtColor(photo(height, width, seed), cv2.COLOR_RGB2GRAY)


def _as_declared(buffer: Any, value: Any) -> Any:
    """A view with the last axes merged, for a Halide program that takes interleaved rows or all pixels as one axis."""
    if isinstance(value, np.ndarray) and value.ndim > buffer.dimensions():
        return value.reshape(*value.shape[: buffer.dimensions() - 1], -1)
    return value


def _describe(buffer: Any, array: np.ndarray) -> None:
    """Tells Halide what the .lam signature tells Lamina (origin 0, dense channels) and the size to tune for."""
    for axis, extent in enumerate(reversed(array.shape)):
        buffer.dim(axis).set_min(0).set_estimate(0, extent)
        if extent <= 4:
            buffer.dim(axis).set_bounds(0, extent)
    if array.ndim > 1 and array.shape[-1] <= 4:
        buffer.dim(1).set_stride(array.shape[-1])


def described(program: HalideProgram, arguments: Sequence[Any], out: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The arguments and the output as the program takes them, once it has been told about them."""
    arguments = [_as_declared(param, value) for param, value in zip(program.params, arguments, strict=True)]
    out = _as_declared(program.output, out)
    for param, value in zip(program.params, arguments, strict=True):
        if isinstance(value, np.ndarray):
            _describe(param, value)
        else:
            param.set_estimate(value)
    _describe(program.output.output_buffer(), out)
    return arguments, out


def compile_halide(case: Case, scheduler: str, arguments: Sequence[Any], out: np.ndarray) -> Run:
    program, target = case.halide(), HALIDE_TARGET
    arguments, out = described(program, arguments, out)
    pipeline = hl.Pipeline(program.output)
    if scheduler == "hand":
        program.schedule()
    else:
        hl.load_plugin(str(next(Path(hl.__file__).parent.rglob(f"*autoschedule_{scheduler.lower()}*"))))
        program.output.set_estimates([(0, extent) for extent in reversed(out.shape)])
        pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(scheduler, {"parallelism": str(THREADS)}))
    compiled = pipeline.compile_to_callable(program.params, target)
    drive = case.drive
    if drive:
        return lambda: drive(compiled, *arguments, out)
    buffers = [hl.Buffer(value) if isinstance(value, np.ndarray) else value for value in (*arguments, out)]
    return lambda: compiled(*buffers)


def compile_lamina(source: Path, arguments: Sequence[Any], out: np.ndarray) -> Run:
    program = lamina.load(source, threads=THREADS, target="cpu:haswell" if AVX2_ONLY else "cpu")
    if out.ndim == 0:
        return lambda: out.fill(program(*arguments))
    return lambda: program(*arguments, out=out)


def traffic_floor(arguments: Sequence[Any], out: np.ndarray) -> float:
    """Seconds to move the program's input and output bytes at memcpy speed, if every thread kept that speed."""
    size = sum(value.nbytes for value in (*arguments, out) if isinstance(value, np.ndarray)) // 2
    source, copy = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return race({"copy": lambda: np.copyto(copy, source)}, seconds=0.01, rest=0)["copy"] / THREADS


def race(
    runs: dict[str, Run], rounds: int = 3, seconds: float = 0.06, reset: Run = tuple, rest: float = 0.01
) -> dict[str, float]:
    """Each entrant's best round, where a round is the median of a burst of calls. Entrants take turns.

    `reset` runs before each call, and is not timed. `rest` seconds let the previous entrant's workers stop spinning.
    """
    best = dict.fromkeys(runs, math.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(rest)
            times, deadline = [], time.perf_counter() + seconds
            while len(times) < 3 or time.perf_counter() < deadline:
                reset()
                start = time.perf_counter()
                run()
                times.append(time.perf_counter() - start)
            best[name] = min(best[name], float(np.median(times)))
    return best


def measure(case: Case, programs: Path, size: tuple[int, int], schedulers: Sequence[str]) -> dict[str, float]:
    """Seconds per call for each entrant, and under 'NAME compile' its seconds up to the first result."""
    arguments, runs, outs, figures = case.arguments(*size), {}, {}, {}
    schedulers = [name for name in schedulers if name not in case.skip]
    for name in (*schedulers, "lamina"):
        outs[name], start = case.output(*size), time.perf_counter()
        try:
            run = (
                compile_lamina(programs / f"{case.name}.lam", arguments, outs[name])
                if name == "lamina"
                else compile_halide(case, name, arguments, outs[name])
            )
            run()
        except hl.HalideError:
            if name not in AUTOSCHEDULERS:
                raise
            continue
        runs[name], figures[f"{name} compile"] = run, time.perf_counter() - start
        if not case.agree(outs[name], outs["hand"]):
            raise SystemExit(f"{case.name}: {name} disagrees with hand-scheduled Halide")
    opencv, scratch = case.opencv, case.output(*size)
    if opencv:
        runs["opencv"] = lambda: opencv(*arguments, scratch)
    return figures | race(runs) | {"floor": traffic_floor(arguments, scratch)}


def keep_freed_memory() -> None:
    """Makes glibc reuse large blocks, so that no entrant pays for fresh pages under its intermediates at each call."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def geomean(values: Sequence[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values)) if values else math.nan


def main(cases: Sequence[Case], programs: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="programs to run (default: all)")
    parser.add_argument("--size", choices=SIZES, default="hd")
    parser.add_argument("--quick", action="store_true", help="leave out Halide's autoschedulers")
    options = parser.parse_args()
    os.environ["HL_NUM_THREADS"] = str(THREADS)
    cv2.setNumThreads(THREADS)
    keep_freed_memory()
    cache = tempfile.TemporaryDirectory()  # so that Lamina's compile times are cold
    os.environ["LAMINA_CACHE_DIR"] = cache.name

    schedulers = ("hand", *(() if options.quick else AUTOSCHEDULERS))
    columns = ("floor", "opencv", *schedulers, "lamina", *(f"{name} compile" for name in (schedulers[-1], "lamina")))
    peers = {
        "hand Halide": ("hand",),
        "auto Halide": AUTOSCHEDULERS,
        "OpenCV": ("opencv",),
        "best peer": ("opencv", *schedulers),
    }
    speedups: dict[str, list[float]] = {label: [] for label in peers}
    compiles: list[float] = []
    print(f"{'ms':20}", *(f"{column:>{max(9, len(column))}}" for column in columns))
    for case in cases:
        if options.names and case.name not in options.names:
            continue
        row = measure(case, programs, SIZES[options.size], schedulers)
        cells = (f"{1e3 * row.get(column, math.nan):{max(9, len(column))}.3f}" for column in columns)
        print(f"{case.name:20}", *cells, flush=True)
        for label, names in peers.items():
            if times := [row[name] for name in names if name in row]:
                speedups[label].append(min(times) / row["lamina"])
        if "Adams2019" in row:
            compiles.append(row["lamina compile"] / row["Adams2019 compile"])
    if compiles:
        print(f"compile time as a share of Adams2019's, geomean: {geomean(compiles):.2f}")
    if speedups["best peer"]:
        summary = (f"{label} {geomean(found):.2f} ({min(found):.2f})" for label, found in speedups.items() if found)
        print("speed-up, geomean (worst):", ", ".join(summary))
