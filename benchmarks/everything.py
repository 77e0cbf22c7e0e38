"""Times every feature beside its best peer, on inputs that nothing was tuned for, and ranks the gaps."""

import argparse
import fnmatch
import itertools
import math
from typing import NamedTuple

import cv2

import everything_features
import everything_filters
import everything_processes
from harness import THREADS, Row, geomean, keep_freed_memory

SLOWER = 1 / 1.2  # a speed-up below this is a gap


class Result(NamedTuple):
    speedup: float
    line: str


def result(row: Row) -> Result:
    times = row.prepare()()
    ours, copy = times.pop("lamina"), times.pop("copy", math.nan)
    peer = min(times, key=times.__getitem__)
    cells = f"{1e3 * ours:11.4f}{1e3 * times[peer]:11.4f} {peer:12}{times[peer] / ours:9.2f}{ours / copy:9.1f}"
    return Result(times[peer] / ours, f"{row.name:60}{cells.replace('nan', '')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run the rows that match, such as 'views:*' (default: all)")
    parser.add_argument("--check", action="store_true", help="only compile them, and compare the results")
    options = parser.parse_args()
    cv2.setNumThreads(THREADS)
    keep_freed_memory()
    every = itertools.chain(everything_filters.rows(), everything_processes.rows(), everything_features.rows())
    rows = [row for row in every if any(fnmatch.fnmatch(row.name, each) for each in options.patterns or "*")]
    if not rows:
        parser.error("no row has such a name")
    if options.check:
        for row in rows:
            row.prepare()
        return
    print(f"{'ms':60}{'lamina':>11}{'best peer':>11}{'':13}{'speed-up':>9}{'copies':>9}")
    groups: dict[str, list[Result]] = {}
    for row in rows:
        groups.setdefault(row.name.partition(":")[0], []).append(found := result(row))
        print(found.line, flush=True)
    print(f"\n{'':12}{'rows':>6}{'geomean':>9}{'least':>7}")
    for group, results in groups.items():
        speedups = [each.speedup for each in results]
        print(f"{group:12}{len(results):6}{geomean(speedups):9.2f}{min(speedups):7.2f}")
    gaps = sorted(each for results in groups.values() for each in results if each.speedup < SLOWER)
    print(f"\n{len(gaps)} rows take over a fifth longer than their best peer", *(gap.line for gap in gaps), sep="\n")


if __name__ == "__main__":
    main()
