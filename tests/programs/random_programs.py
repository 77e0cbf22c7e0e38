"""Compares a target with `reference` on random programs, bit for bit.

python tests/programs/random_programs.py --first 0 --count 1000    # prints each seed that fails
python tests/programs/random_programs.py --schedules --count 1000  # the same, each with a random schedule
python tests/programs/random_programs.py --target cpu+cpu#1        # the same, with each node on one at random
python tests/programs/random_programs.py --shrink 17               # prints a small program that fails as it does
"""

import argparse
import functools
import importlib
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import lamina
from lamina import compiler
from lamina.runtime.artifact import Request
from lamina.runtime.opencl.names import is_opencl
from tests.programs import random_stencils
from tests.programs.guard_pages import as_tuple, call_guarded
from tests.programs.random_pipelines import generate
from tests.programs.random_schedules import scheduled
from tests.programs.shrinking import shrink

SAME, BOTH_FAIL, REFUSED = "same results", "both fail at the largest size", "refused by the front end"


class Verdict(NamedTuple):
    kind: str
    detail: str = ""

    @property
    def is_agreement(self):
        return self.kind in (SAME, BOTH_FAIL, REFUSED)


def scheduled_case(seed, target):
    return scheduled((random_stencils.generate if seed % 5 else generate)(seed), target)


def directive_names(case):
    return re.findall(r"(\w+)\([^()]*\)$", case.text.partition("schedule main")[2], re.MULTILINE)


def _case(seed, options):
    return scheduled_case(seed, options.target) if options.schedules else generate(seed)


def _attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except lamina.Error as error:
        return error


def compare(case, target):
    """A target such as `cpu+opencl` puts each node on one of those at random."""
    reference = _attempt(lamina.compile, case.text, target="reference", strict_fp=True)
    if isinstance(reference, lamina.Error):
        return Verdict(REFUSED, str(reference))
    runs = [(size, case.arguments(*size)) for size in case.sizes]
    expected = [_attempt(reference, **arguments) for _, arguments in runs]
    for strict_fp in [True] if case.has_floats else case.modes:
        choose, (first, *others) = random.Random(case.text).choice, target.split("+")
        mapping = {node: choose([first, *others]) for node in reference.mapping} if others else None
        program = _attempt(lamina.compile, case.text, target=first, strict_fp=strict_fp, threads=3, mapping=mapping)
        for (size, arguments), wanted in zip(runs, expected, strict=True):
            if verdict := _difference(program, arguments, wanted, is_empty=0 in size):
                return Verdict(verdict.kind, f"H, W = {size}, strict_fp={strict_fp}: {verdict.detail}")
    return Verdict(BOTH_FAIL, str(expected[-1])) if isinstance(expected[-1], lamina.Error) else Verdict(SAME)


def _difference(program, arguments, expected, is_empty):
    should_fail = isinstance(expected, lamina.Error)
    if isinstance(program, lamina.Error):  # A certain fault may be reported early, though an empty image avoids it.
        return None if should_fail or is_empty else Verdict("does not compile", str(program))
    if should_fail:
        fails = isinstance(_attempt(program, **arguments), lamina.Error)
        return None if fails else Verdict("misses an error", str(expected))
    expected = as_tuple(expected)
    for flush in ("end", "start"):
        results = _attempt(call_guarded, program, arguments, expected, flush)
        if isinstance(results, lamina.Error):
            return Verdict("raises a false error", str(results))
        for n, (found, wanted) in enumerate(zip(results, expected, strict=True)):
            bits = f"u{wanted.itemsize}"
            wrong = (found.view(bits) != wanted.view(bits)) & ~(np.isnan(found) & np.isnan(wanted))
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                where = f"output {n} differs in {wrong.sum()} of {wrong.size} elements, first at {at}"
                return Verdict("wrong result", f"{where}: expected {wanted[at]!s}, found {found[at]!s}")
    return None


def compare_apart(make_case, target, seconds):
    """The case and its verdict, from a process of its own, so that a crash or a hang is one more verdict."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.alarm(10 * seconds)
        try:
            sender.send((case := make_case(), compare(case, target)))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            sender.send((None, Verdict(kind, traceback.format_exc(limit=-6)[-3000:])))

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    if worker.exitcode:
        is_late = -worker.exitcode in (signal.SIGALRM, signal.SIGPROF)
        return None, Verdict("takes too long" if is_late else f"dies with status {worker.exitcode}")
    return receiver.recv()


def _survey(options):
    tally, directives, refusals, failures = Counter(), Counter(), Counter(), 0
    for seed in range(options.first, options.first + options.count):
        case, verdict = compare_apart(functools.partial(_case, seed, options), options.target, options.seconds)
        tally[verdict.kind] += 1
        if case:
            directives.update(directive_names(case))
            refusals.update(re.sub(r"`[^`]*`|\d+", "_", cause) for cause in case.refusals)
        if not verdict.is_agreement:
            failures += 1
            lines = verdict.detail.splitlines() or [""]
            print(f"seed {seed}: {verdict.kind}: {lines[-1 if 'Traceback' in lines[0] else 0][:200]}", flush=True)
    for title, counts in {"programs": tally, "directives applied": directives, "refused": refusals}.items():
        if counts:
            print(f"{counts.total()} {title}", *(f"{n:6} {kind}" for kind, n in counts.most_common()), sep="\n")
    return failures


def _explain(seed, options):
    def verdict(case):
        return compare_apart(lambda: case, options.target, options.seconds)[1]

    case = _case(seed, options)
    first = verdict(case)
    if options.shrink is not None and not first.is_agreement:
        case = shrink(case, lambda smaller: verdict(smaller).kind == first.kind)
    last = verdict(case)
    print(case.text, re.sub("(?m)^", "# ", f"H, W in {case.sizes}\n{last.kind}\n{last.detail}".strip()), sep="")
    return not last.is_agreement


def _warm_up(target):
    """Loads the compiler once, rather than in every process; but no driver, which would not survive a fork."""
    text = "pipeline copy(a: u8[N]) -> (b: u8[N]) { b[x] = a[x] }"
    lamina.compile(text, target="cpu" if is_opencl(target) or "+" in target else target)
    if is_opencl(target):
        importlib.import_module("lamina.runtime.opencl.executable")
        compiler.emit(Request(text, "<string>", False, None, "cpu", False, {}, {}), "opencl")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--schedules", action="store_true", help="give each program a random schedule")
    parser.add_argument("--seconds", type=int, default=60, help="the CPU time that one program may take")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one program and its verdict")
    parser.add_argument("--shrink", type=int, metavar="SEED", help="the same, after cutting the program down")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LAMINA_CACHE_DIR"] = cache
        _warm_up(options.target)
        seed = options.show if options.shrink is None else options.shrink
        return int(bool(_survey(options) if seed is None else _explain(seed, options)))


if __name__ == "__main__":
    sys.exit(main())
