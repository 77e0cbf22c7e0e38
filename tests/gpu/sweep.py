"""Compares a device with `reference` on the examples, the standard library and networks, at sizes from nothing up.

python tests/gpu/sweep.py --target opencl:gpu                  # everything; the library needs the `peers` extra
python tests/gpu/sweep.py --only blur harris networks
oclgrind --data-races python tests/gpu/sweep.py --small --only examples
"""

import argparse
import functools
import sys
import traceback
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

import lamina
from tests.gpu import algorithms
from tests.passes.tensor.test_kernels import NETWORKS, assert_agrees, source
from tests.programs.guard_pages import as_tuple, call_guarded
from tests.programs.support import EXAMPLES, assert_matches_reference, example_arguments, reference_outputs

SMALL = [(0, 0), (0, 5), (5, 0), (1, 1), (1, 2), (2, 1), (3, 3), (19, 35)]
SIZES = [*SMALL, (37, 1), (1, 70), (4, 15), (3, 16), (4, 17), (5, 63), (6, 64), (2, 65), (70, 130), (259, 301)]


def check_example(name, target, sizes=SIZES):
    program = lamina.load(EXAMPLES[name], target=target)
    for size in sizes:
        arguments, expected = example_arguments(name, *size), reference_outputs(name, *size)
        for flush in ("end", "start"):  # guard pages protect a device that shares the host's memory
            assert_matches_reference(name, size, call_guarded(program, arguments, expected, flush))


def check_network(name, target, sizes=SIZES):
    program = lamina.compile(source(name), target=target)
    for shape in [(1, 5, 9), (0, 9, 9), (3, 6, 10), (2, 50, 37)][: 2 if sizes is SMALL else None]:
        assert_agrees(program, name, shape)


def check_algorithm(name, target, sizes=SIZES):
    algorithms.check(name, target, 20_000 if sizes is SMALL else np.inf)


def check_filter(case, target, sizes=SIZES):
    def arguments(*size):
        return case.arguments(np.random.default_rng(size).integers(0, 256, (*size, 3), np.uint8))

    program, reference = (case.compile(arguments(4, 4), target=name) for name in (target, "reference"))
    for size in [(1, 1), (1, 7), (2, 3), (9, 1), (21, 75)][: 3 if sizes is SMALL else None]:
        for found, wanted in zip(*(as_tuple(each(*arguments(*size))) for each in (program, reference)), strict=True):
            # Where floats round differently, as for the examples, an integer may tip over by one.
            scale = np.abs(wanted).max(initial=1)
            tolerance = 1e-5 * scale if wanted.dtype.kind == "f" else min(case.atol, 1)
            np.testing.assert_allclose(found.astype(float), wanted, rtol=0, atol=tolerance, err_msg=str(size))


def _checks(only):
    """Each one's group, name and function."""
    yield from (("examples", name, functools.partial(check_example, name)) for name in EXAMPLES)
    yield from (("networks", name, functools.partial(check_network, name)) for name in NETWORKS)
    yield from (("algorithms", name, functools.partial(check_algorithm, name)) for name in algorithms.CASES)
    if not only or set(only) - {"examples", "networks", "algorithms", *EXAMPLES, *NETWORKS, *algorithms.CASES}:
        from library_cases import FILTERS

        yield from (("library", case.name, functools.partial(check_filter, case)) for case in FILTERS)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", default="opencl")
    parser.add_argument(
        "--only", nargs="+", default=[], help="examples, networks, algorithms, library, or names in those"
    )
    parser.add_argument("--small", action="store_true", help="only sizes that a simulator gets through")
    options, failures = parser.parse_args(), 0
    checks = [
        (name, check)
        for group, name, check in _checks(options.only)
        if not options.only or {group, name} & {*options.only}
    ]
    for name, check in checks:
        try:
            check(options.target, SMALL if options.small else SIZES)
            print(f"ok      {name}", flush=True)
        except Exception:
            failures += 1
            print(f"FAILED  {name}\n{traceback.format_exc(limit=-3)[-2000:]}", flush=True)
    print(f"{len(checks) - failures} of {len(checks)} agree with `reference` on {options.target}")
    return int(failures or not checks)


if __name__ == "__main__":
    sys.exit(main())
