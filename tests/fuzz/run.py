"""Fuzzes one of Lamina's readers with atheris: `python -m tests.fuzz.run lam FOLDER --minutes 30`.

Anything but a result or a clear `lamina.Error` is a finding. The run goes on, and keeps the shortest input for each
kind in FOLDER/lam/findings, beside its traceback. `--replay` tries those again, and deletes the ones that are mended.
"""

import argparse
import contextlib
import importlib
import os
import pkgutil
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import atheris

INSTRUMENTED = {
    "lam": ["lamina.frontends.lam", "lamina.frontends.keras", "lamina.dialects.tensor", "lamina.analysis.schedule"],
    "mlir": ["lamina.text", "lamina.dialects"],
    "onnx": ["lamina.frontends.onnx", "lamina.dialects.tensor"],
    "keras": ["lamina.frontends.keras", "lamina.dialects.tensor"],
    "saved": ["lamina.text", "lamina.dialects.tensor", "lamina.dialects.image", "lamina.dialects.verify"],
    "cache": ["lamina.runtime.cache", "lamina.runtime.artifact"],
}
MOST_BYTES = 4 << 30
SECONDS = 5  # of CPU time, for one step on one input
SHARE_OF_LATER_STEPS = 0.4


class TooSlow(BaseException):
    """No `except Exception` stops it."""


@contextlib.contextmanager
def cpu_limit(seconds):
    def stop(*_):
        raise TooSlow

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def kind_of(fault):
    """The exception, and the last of Lamina's functions that it came through."""
    frames = traceback.extract_tb(fault.__traceback__)
    last = ([frame for frame in frames if "/lamina/" in frame.filename] or frames)[-1]
    return re.sub(r"[^\w-]", "", f"{type(fault).__name__}-{Path(last.filename).stem}-{last.name}")


class Run:
    def __init__(self, target, findings):
        self.target, self.findings = target, findings
        self.inputs = self.accepted = self.found = self.inputs_at_finding = 0
        self.start = self.time_at_finding = time.process_time()
        self.later_seconds = 0

    def attempt(self, step, *arguments):
        """The step's result, or None if it has none."""
        from lamina import Error

        try:
            with cpu_limit(SECONDS):
                try:
                    return step(*arguments)
                except Error as refusal:
                    assert not re.search(r"\w(Error|Exception)\(| at 0x[0-9a-f]{8}", str(refusal)), "unclear"
        except (Exception, TooSlow) as fault:
            self.record(fault)
        return None

    def record(self, fault):
        self.found, self.inputs_at_finding, self.time_at_finding = self.found + 1, self.inputs, time.process_time()
        path = self.findings / kind_of(fault)
        if not path.exists() or len(self.data) <= path.stat().st_size:
            path.write_bytes(self.data)
            path.with_suffix(".txt").write_text("".join(traceback.format_exception(fault)), errors="replace")

    def check(self, data, goes_on):
        self.inputs, self.data = self.inputs + 1, data
        if (read := self.attempt(self.target.read, data)) is not None:
            self.accepted, before = self.accepted + 1, time.process_time()
            for step in self.target.later_steps * goes_on:
                self.attempt(step, read)
            self.later_seconds += time.process_time() - before

    def summary(self):
        minutes, clean = ((time.process_time() - since) / 60 for since in (self.start, self.time_at_finding))
        return (
            f"{self.inputs} inputs in {minutes:.1f} CPU minutes: {self.accepted} accepted, {self.found} findings; "
            f"none in the last {self.inputs - self.inputs_at_finding} inputs and {clean:.1f} minutes"
        )


def fuzz(run, corpus, minutes):
    mutating_since = None

    def mutate(data, most_bytes, seed):
        nonlocal mutating_since
        mutating_since = mutating_since or time.process_time()
        return run.target.mutate(data, random.Random(seed))[:most_bytes]

    def check(data):
        now = time.process_time()
        run.check(data, run.later_seconds < SHARE_OF_LATER_STEPS * (now - (mutating_since or now)))
        if now - run.start > 60 * minutes:
            print(run.summary(), flush=True)
            os._exit(run.found > 0)

    if not any(corpus.iterdir()):
        for number, seed in enumerate(run.target.seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
    # libFuzzer's own limit on time goes by the clock. It keeps the input of a crash, or of a hang in a library.
    flags = ["-timeout=600", "-report_slow_units=600", "-rss_limit_mb=0", "-verbosity=0", "-reload=0"]
    flags += ["-max_len=500000", "-mutate_depth=2", "-entropic_scale_per_exec_time=1"]
    atheris.Setup(["fuzz", *flags, f"-artifact_prefix={run.findings}/", str(corpus)], check, custom_mutator=mutate)
    atheris.Fuzz()


def replay(run):
    for path in sorted(path for path in run.findings.iterdir() if not path.suffix):
        data = path.read_bytes()
        path.unlink()
        path.with_suffix(".txt").unlink(missing_ok=True)
        run.check(data, goes_on=True)
    print(*sorted(path.stem for path in run.findings.glob("*.txt")), run.summary(), sep="\n")
    return run.found > 0


def import_everything(instrumented):
    """Beforehand, so that no input is charged for it."""
    import lamina

    names = [each.name for each in pkgutil.walk_packages(lamina.__path__, "lamina.")]
    for name in names:
        if name.split(".")[1] in ("compiler", "frontends", "backends", "passes", "text"):
            importlib.import_module(name)
    for name in filter(sys.modules.__contains__, names):
        if name.startswith(tuple(instrumented)):
            instrument(sys.modules[name])


def instrument(owner):
    """The functions that a module or a class defines."""
    for member in vars(owner).values():
        member = getattr(member, "__wrapped__", member)
        if getattr(member, "__module__", None) == getattr(owner, "__module__", owner.__name__):
            if isinstance(member, type) and not isinstance(owner, type):
                instrument(member)
            elif hasattr(member, "__code__"):
                atheris.instrument_func(member)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=INSTRUMENTED)
    parser.add_argument("folder", type=Path, help="for the corpus and the findings; a later run goes on from it")
    parser.add_argument("--minutes", type=float, default=30, help="of CPU time")
    parser.add_argument("--replay", action="store_true")
    options = parser.parse_args()

    folder = options.folder.resolve() / options.target
    for name in ("corpus", "findings", "scratch"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    os.environ.update(LAMINA_CACHE_DIR=str(folder / "scratch/cache"), OPENBLAS_NUM_THREADS="1")
    import_everything([] if options.replay else INSTRUMENTED[options.target])
    from tests.fuzz.targets import TARGETS

    os.chdir(folder / "scratch")
    run = Run(TARGETS[options.target](), folder / "findings")
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's, about an overflow, would reach the user
    return replay(run) if options.replay else fuzz(run, folder / "corpus", options.minutes)


if __name__ == "__main__":
    sys.exit(main())
