"""Prints the tables of docs/tutorial.md: what its schedules cost, and what `lamina tune` gains on each example."""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from harness import SIZES, THREADS, Case, compile_lamina, race
from lamina import api
from lamina.tools.explaining import measuring
from lamina.tools.explaining.compilation import Compilation
from lamina.tools.explaining.report import Report, size_of
from lamina.tools.workload import Workload
from run import CASES

EXAMPLES = Path(__file__).parent.parent / "examples"
TUTORIAL = EXAMPLES.parent / "docs" / "tutorial.md"
STEPS = ("inline", "root", "compute_at", "sliding", "tiled")
PRODUCERS = {"blur": "bx", "waves": "wave"}


def show(rows: Iterable[list[str]], updates: bool) -> None:
    """Prints a table, and puts it in the place of the tutorial's one that starts with the same heading."""
    lines: list[str] = []
    for cells in rows:
        lines.append(f"| {' | '.join(cells)} |\n" + ("" if lines else f"|{' --- |' * len(cells)}\n"))
        print(lines[-1], end="", flush=True)
    print()
    if updates:
        old = rf"^{re.escape(lines[0])}(\|.*\n)*"
        TUTORIAL.write_text(re.sub(old, "".join(lines), TUTORIAL.read_text(), flags=re.MULTILINE))


def tutorial(case: Case) -> Iterator[list[str]]:
    (image,), out = case.arguments(*SIZES["hd"]), case.output(*SIZES["hd"])
    files = {step: EXAMPLES / "tutorial" / f"{step}.lam" for step in STEPS}
    files["automatic"] = EXAMPLES / f"{case.name}.lam"
    requests = {step: api.request_for_file(path, case.name, "cpu", False, None) for step, path in files.items()}
    programs = {step: api.program_for(request, THREADS) for step, request in requests.items()}
    seconds = race({step: lambda program=program: program(image, out=out) for step, program in programs.items()}, 7)
    yield [f"`{case.name}`", f"`{PRODUCERS[case.name]}` per point", "Peak storage", "ms"]
    for step, request in requests.items():
        compilation = Compilation(Workload(request, {programs[step].arrays[0]: image}, THREADS))
        counts = measuring.count(compilation)
        per_point = Report(compilation, counts).per_point(PRODUCERS[case.name])
        yield [step, f"{per_point:.2f}", size_of(counts.peak_bytes), f"{1e3 * seconds[step]:.3f}"]


def tune(case: Case, budget: float, folder: Path) -> list[str]:
    """The tuned file is timed afresh, so that the gain is not the one that the search chose it for."""
    program, tuned = EXAMPLES / f"{case.name}.lam", folder / f"{case.name}.tuned.lam"
    arguments, out = case.arguments(*SIZES["hd"]), case.output(*SIZES["hd"])
    words = [sys.executable, "-m", "lamina", "tune", program, "-o", tuned, "--seconds", str(budget)]
    for parameter, value in zip(api.load(program).signature.parameters, arguments, strict=True):
        if parameter.extents:
            np.save(path := folder / f"{parameter.name}.npy", value)
        words.append(path if parameter.extents else f"--set={parameter.name}={value}")
    tried = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\ntried ")[1].split()[0]
    seconds = race({path: compile_lamina(path, arguments, out) for path in (program, tuned)}, 7)
    if "times as fast" not in tuned.read_text():
        return [f"`{case.name}`", tried, f"{1e3 * min(seconds.values()):.3f}", "the same schedule", "1"]
    gain = f"{seconds[program] / seconds[tuned]:.2f}"
    return [f"`{case.name}`", tried, f"{1e3 * seconds[program]:.3f}", f"{1e3 * seconds[tuned]:.3f}", gain]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["tutorial", "tune"])
    parser.add_argument("names", nargs="*", help="the examples to measure (default: all)")
    parser.add_argument("--seconds", type=float, default=60, help="how long to tune each example (default: 60)")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="an existing folder in which to leave the schedules"
    )
    parser.add_argument("--update", action="store_true", help="also write the tables into the tutorial")
    given = parser.parse_intermixed_args()
    cases = [case for case in CASES if case.name in (given.names or [case.name])]
    if given.table == "tutorial":
        for case in (case for case in cases if case.name in PRODUCERS):
            show(tutorial(case), given.update)
        return
    with tempfile.TemporaryDirectory() as folder:
        rows = (tune(case, given.seconds, given.keep or Path(folder)) for case in cases)
        show(
            itertools.chain([["Example", "Schedules tried", "Automatic, ms", "Tuned, ms", "Gain"]], rows), given.update
        )


if __name__ == "__main__":
    main()
