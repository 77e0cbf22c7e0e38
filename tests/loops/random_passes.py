"""Checks the loop passes, alone and in random orders, against upstream MLIR's lowering of the same text.

python tests/loops/random_passes.py --count 1000                    # random nests; prints each failure
python tests/loops/random_passes.py --count 20 --cases kernels      # the kernels in examples/loops/
python tests/loops/random_passes.py --only affine-loop-tile         # one pass, with several sets of options
python tests/loops/random_passes.py --shrink 17                     # prints a small function that fails as 17 does
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import random
import re
import shlex
import signal
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import lamina
from examples.loops.kernels import KERNELS
from lamina.tools import opt
from tests.loops import oracle, random_chains, random_nests
from tests.programs.guard_pages import guarded

# Each pass takes one choice from each of its lists.
OPTIONS = {
    "affine-loop-tile": [
        ["tile-size=2", "tile-size=3", "tile-size=8", "tile-sizes=4,2", "tile-sizes=3,5,2", "cache-size=1", ""],
        ["", "", "separate"],
    ],
    "affine-loop-interchange": [["", "", "permutation=1,0", "permutation=2,0,1"]],
    "affine-loop-distribute": [],
    "affine-loop-normalize": [["", "promote-single-iter"]],
    "affine-loop-fusion": [
        ["", "", "maximal", "compute-tolerance=0", "compute-tolerance=4"],
        ["", "", "mode=producer", "mode=sibling"],
    ],
    "affine-loop-unroll": [
        ["", "unroll-factor=2", "unroll-factor=3", "unroll-factor=-1", "unroll-factor=-1 unroll-full-threshold=7"],
        ["", "", "", "cleanup-unroll", "unroll-up-to-factor"],
    ],
    "affine-loop-unroll-jam": [["", "unroll-jam-factor=2", "unroll-jam-factor=3"]],
    "affine-loop-invariant-code-motion": [],
    "affine-scalrep": [],
    "affine-parallelize": [["", "", "max-nested=1"], ["", "parallel-reductions"]],
    "affine-super-vectorize": [
        [
            "",
            "vectorize-reductions",
            *(f"virtual-vector-size={sizes}" for sizes in ("8", "2,4", "3,2,4", "4 test-fastest-varying=1")),
            *(f"virtual-vector-size={size} vectorize-reductions" for size in (3, 4, 16)),
        ]
    ],
    "lower-affine": [],
    "canonicalize": [],
    "cse": [],
}
CHECKS = ("results", "exchange", "backend")
_ONLY_OURS = ("--affine-loop-interchange", "--affine-loop-distribute")
_COPYING_PASSES = ("affine-loop-unroll", "affine-loop-unroll-jam")


@dataclass(frozen=True)
class Case:
    """A module, and the lists of flags to try on it. Floats that round may differ by `tolerance`."""

    text: str
    calls: dict[str, Callable[[], list]]  # fresh lists of arguments, by function
    pipelines: tuple[tuple[str, ...], ...]
    tolerance: float = 0.0


class Failure(NamedTuple):
    kind: str
    pipeline: tuple[str, ...]
    detail: str


def nest_case(seed, passes=tuple(OPTIONS), orders=3):
    nest = random_nests.generate(seed)
    return Case(nest.text, {random_nests.ENTRY: nest.argument_lists}, _pipelines(seed, passes, orders))


def chain_case(seed, passes=tuple(OPTIONS), orders=3):
    chain = random_chains.Chain(seed)
    return Case(chain.text, {random_chains.ENTRY: chain.argument_lists}, _pipelines(seed, passes, orders))


def kernel_case(seed, passes=tuple(OPTIONS), orders=3):
    """All the kernels in one module."""
    texts, calls, first = [], {}, random.Random(seed).choice([3, 5, 8, 17])

    def argument_lists(kernel):
        return [kernel.arguments(*kernel.small(n)) for n in ([first] if kernel.fixed else [first, 1, 0])]

    for name, kernel in KERNELS.items():
        texts.append(kernel.text(kernel.small(first)).replace("#", f"#{name}_"))
        calls[name] = partial(argument_lists, kernel)
    return Case("".join(texts), calls, _pipelines(seed, passes, orders), 1e-9)


def hazard_case(seed, passes=tuple(OPTIONS), orders=3):
    return written_case(Path(__file__).with_name("hazards.mlir").read_text(), _pipelines(seed, passes, orders))


def written_case(text, pipelines):
    """Calls each public function on arrays of numbers from 0 to 15, with 0, 1 and 11 for every scalar."""

    def argument(type, number, rng):
        if not type.startswith("memref"):
            return number
        return rng.integers(0, 16, list(map(int, re.findall(r"(\d+)x", type))), np.int32 if "i32" in type else np.int64)

    def argument_lists(parameters):
        rng, types = np.random.default_rng(0), re.findall(r": ([^,]+)", parameters)
        return [[argument(type, number, rng) for type in types] for number in (0, 1, 11)]

    functions = re.findall(r"func.func @(\w+)\((.*?)\)", text)
    return Case(text, {name: partial(argument_lists, parameters) for name, parameters in functions}, pipelines)


CASES = {"nests": nest_case, "chains": chain_case, "kernels": kernel_case, "hazards": hazard_case}


def _pipelines(seed, passes, orders):
    """Each pass alone, and then random orders of them."""
    rng = random.Random(seed)

    def flag(name):
        options = " ".join(filter(None, map(rng.choice, OPTIONS[name])))
        return f"--{name}={options}" if options else f"--{name}"

    def order():
        names = rng.choices(passes, k=rng.randint(2, 6) if len(passes) > 1 else rng.randint(1, 2))
        for name in [name for name in names if name in _COPYING_PASSES][2:]:  # keeps the text small
            names.remove(name)
        return sorted(names, key=lambda name: name == "lower-affine" and rng.random() < 0.8)

    lists = [*([name] for name in passes), *(order() for _ in range(orders))]
    return tuple(dict.fromkeys(tuple(map(flag, names)) for names in lists))


def _nested(flags):
    """Upstream takes its unrolling passes in no other way."""
    passes = (f"{name[2:]}{{{options}}}" for name, _, options in (flag.partition("=") for flag in flags))
    return f"--pass-pipeline=builtin.module(func.func({','.join(passes)}))"


def lamina_opt(text, *flags):
    """What the command prints. It runs in this process, which is much quicker."""
    out, err = io.StringIO(), io.StringIO()
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        Path(file.name).write_text(text)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = opt.main([file.name, *flags])
    if status:
        raise lamina.Error(re.sub(r"(?s).*?error: ", "", err.getvalue(), count=1))
    return out.getvalue()


def load_passes():
    """Once, rather than in every process."""
    lamina_opt(KERNELS["gemm"].path.read_text(), *(f"--{name}" for name in OPTIONS))


def _compiled(text, entry):
    return lamina.compile(text, entry=entry, threads=3)


class _Checker:
    """Sends what it is about to do, so that a crash has a name, and then any failure and counts."""

    def __init__(self, case, send):
        self.case, self.send = case, send
        self.expected = {}

    @contextlib.contextmanager
    def step(self, kind, pipeline):
        self.send(("starts", Failure(kind, pipeline, "")))
        try:
            yield
        except (lamina.Error, oracle.RejectedError, _WrongResultError) as error:
            self.send(("fails", Failure(f"{kind}: {type(error).__name__}", pipeline, str(error))))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{kind}: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            self.send(("fails", Failure(kind, pipeline, f"{error}\n{traceback.format_exc(limit=-8)}")))

    def check(self, checks):
        case, outputs = self.case, {}
        with self.step("the original", ()):
            unchanged = lamina_opt(case.text)
            self.expected = self.results(oracle.compile_all([case.text], check_bounds=True)[0].function)
        if not self.expected:
            return
        for pipeline in ((), *case.pipelines):
            with self.step("running the passes", pipeline):
                output = lamina_opt(case.text, *pipeline)
                name = pipeline[0][2:].partition("=")[0] if len(pipeline) == 1 else "random orders"
                if pipeline:
                    self.send(("counts", [(name, "runs"), *[(name, "changes")] * (output != unchanged)]))
                outputs.setdefault(output, pipeline)
        for check in checks:
            getattr(self, f"check_{check}")(outputs)

    def check_results(self, outputs):
        modules = {}
        with contextlib.suppress(oracle.RejectedError):  # then each is compiled alone, to find which
            modules = dict(zip(outputs, oracle.compile_all(list(outputs), check_bounds=True), strict=True))
        for output, pipeline in outputs.items():
            with self.step("our output, run by upstream", pipeline):
                self.compare((modules.get(output) or oracle.compile_all([output], check_bounds=True)[0]).function)

    def check_exchange(self, outputs):
        for output, pipeline in outputs.items():
            with self.step("reading our own output", pipeline):
                lamina_opt(output)
        theirs = {}
        for pipeline in self.case.pipelines:
            if known := [flag for flag in pipeline if not flag.startswith(_ONLY_OURS)]:
                try:
                    theirs.setdefault(oracle.upstream(self.case.text, _nested(known)), pipeline)
                except oracle.RejectedError:
                    self.send(("counts", [("upstream's passes fail", "runs")]))
        for output, pipeline in theirs.items():
            with self.step("reading upstream's output", pipeline):
                oracle.upstream(lamina_opt(output))
                self.send(("counts", [("upstream's outputs read back", "runs")]))

    def check_backend(self, outputs):
        for output, pipeline in outputs.items():
            with self.step("run by Lamina", pipeline):
                self.compare(partial(_compiled, output))
                self.send(("counts", [("compiled by Lamina", "runs")]))

    def results(self, function_named):
        """For each call, its result and its arguments as it left them."""
        calls = {}
        for name, argument_lists in self.case.calls.items():
            function = function_named(name)
            for number, arguments in enumerate(argument_lists()):
                copies = [guarded(a, "end") if isinstance(a, np.ndarray) and a.size else a for a in arguments]
                calls[f"call {number} of @{name}"] = [function(*copies) or 0, *copies]
        return calls

    def compare(self, function_named):
        tolerance = self.case.tolerance
        for call, found_values in self.results(function_named).items():
            for position, (wanted, found) in enumerate(zip(self.expected[call], found_values, strict=True)):
                same = np.isclose(found, wanted, tolerance, tolerance, equal_nan=True) if tolerance else found == wanted
                if not np.all(same):
                    at = tuple(np.argwhere(np.logical_not(same))[0].tolist())
                    what = f"argument {position - 1} at {at}" if position else "the result"
                    values = f"expected {np.asarray(wanted)[at]}, found {np.asarray(found)[at]}"
                    raise _WrongResultError(f"{call}, {what}: {values}")


class _WrongResultError(Exception):
    pass


def check(case, checks=CHECKS, seconds=300):
    """The failures and the counts, from a process of its own, so that a crash or a hang is one more failure."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        signal.setitimer(signal.ITIMER_PROF, seconds)
        _Checker(case, sender.send).check(checks)

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    sender.close()
    failures, counts, last_step = [], Counter(), None
    with contextlib.suppress(EOFError):
        while True:
            match receiver.recv():
                case "starts", step:
                    last_step = step
                case "fails", failure:
                    failures.append(failure)
                case "counts", keys:
                    counts.update(keys)
    worker.join()
    if worker.exitcode:
        how = "takes too long" if worker.exitcode == -signal.SIGPROF else f"dies with status {worker.exitcode}"
        failures.append(last_step._replace(kind=f"{last_step.kind}: {how}"))
    return failures, counts


def shrink(case, failure, checks):
    """A case that fails in the same way, and from which no pass or statement can go."""

    def still_fails(smaller):
        try:
            oracle.upstream(smaller.text)
        except oracle.RejectedError:
            return False
        return failure.kind in [found.kind for found in check(smaller, checks)[0]]

    case, before = replace(case, pipelines=(failure.pipeline,)), None
    while case != before:
        before, tried = case, 0
        while tried < len(candidates := list(_cuts(case))):
            if still_fails(candidates[tried]):
                case = candidates[tried]
            else:
                tried += 1
    return case


def _cuts(case):
    (pipeline,) = case.pipelines
    yield from (replace(case, pipelines=(pipeline[:n] + pipeline[n + 1 :],)) for n in range(len(pipeline)))
    for text in random_nests.smaller_texts(case.text):
        yield replace(case, text=text)


def _survey(make_case, options):
    counts, failed = Counter(), 0
    for seed in range(options.first, options.first + options.count):
        failures, found = check(make_case(seed), options.checks)
        counts += found
        failed += bool(failures)
        for kind, pipeline, detail in {failure.kind: failure for failure in reversed(failures)}.values():
            print(f"seed {seed}: {shlex.join(pipeline)}: {kind}: {detail.partition(chr(10))[0][:200]}", flush=True)
    print(f"{options.count} cases, {failed} with a failure\n  runs changes")
    for name in dict.fromkeys(name for name, _ in counts):
        print(f"{counts[name, 'runs']:6} {counts.get((name, 'changes'), ''):7} {name}")
    return failed


def _explain(case, options):
    failures, _ = check(case, options.checks)
    if failures and options.shrink is not None:
        case = shrink(case, failures[0], options.checks)
        failures, _ = check(case, options.checks)
    print(case.text, end="")
    for kind, pipeline, detail in failures:
        print(re.sub("(?m)^", "// ", f"{shlex.join(pipeline)}\n{kind}\n{detail}".strip()))
    return len(failures)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--cases", choices=CASES, default="nests", help="where the functions come from")
    parser.add_argument("--only", nargs="+", choices=OPTIONS, default=list(OPTIONS), metavar="PASS")
    parser.add_argument("--orders", type=int, default=3, help="how many random orders of passes for each function")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--show", type=int, metavar="SEED", help="print one function and its failures")
    parser.add_argument("--shrink", type=int, metavar="SEED", help="the same, after cutting it down")
    options = parser.parse_args()

    def make_case(seed):
        return CASES[options.cases](seed, options.only, options.orders)

    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(LAMINA_CACHE_DIR=cache, LAMINA_VERIFY="1")
        load_passes()
        seed = options.show if options.shrink is None else options.shrink
        return int(bool(_survey(make_case, options) if seed is None else _explain(make_case(seed), options)))


if __name__ == "__main__":
    sys.exit(main())
