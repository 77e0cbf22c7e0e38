"""Times each filter of the standard library beside OpenCV, in one process, after checking its result."""

import argparse

import cv2
import numpy as np

from harness import AVX2_ONLY, SIZES, THREADS, Run, geomean, keep_freed_memory, photo, race
from library_cases import FILTERS, Filter


def entrants(case: Filter, image: np.ndarray, threads: int) -> dict[str, Run]:
    """Both write into the arrays that their first call made."""
    arguments = case.arguments(image)
    program = case.compile(arguments, threads=threads, target="cpu:haswell" if AVX2_ONLY else "cpu")
    ours, theirs = program(*arguments), case.opencv(*arguments, None)
    if not case.agree(ours, theirs):
        raise SystemExit(f"{case.name}: Lamina disagrees with OpenCV")
    out = tuple(map(np.asarray, ours)) if isinstance(ours, tuple) else np.asarray(ours)
    return {"opencv": lambda: case.opencv(*arguments, theirs), "lamina": lambda: program(*arguments, out=out)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the filters whose names start with one of these (default: all)")
    parser.add_argument("--size", choices=SIZES, default="hd")
    parser.add_argument("--threads", type=int, default=THREADS)
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)
    keep_freed_memory()
    image, speedups = photo(*SIZES[options.size]), {}
    print(f"{'ms':44} {'opencv':>8} {'lamina':>8} {'speed-up':>8}")
    for case in FILTERS:
        if case.name.startswith(tuple(options.names) or ""):
            times = race(entrants(case, image, options.threads))
            speedups[case.name] = times["opencv"] / times["lamina"]
            cells = (f"{1e3 * seconds:8.3f}" for seconds in times.values())
            print(f"{case.name:44}", *cells, f"{speedups[case.name]:8.2f}", flush=True)
    if not speedups:
        parser.error("no filter has such a name")
    worst = min(speedups, key=speedups.__getitem__)
    print(f"speed-up: geomean {geomean(list(speedups.values())):.2f}, worst {speedups[worst]:.2f} ({worst})")


if __name__ == "__main__":
    main()
