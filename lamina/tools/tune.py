"""Searches for a faster schedule by timing candidates, and writes the best as a file that runs like the program.

It runs on the given files, or else on random data, whose sizes --set chooses. Ctrl-C keeps the best so far.

examples:
  lamina tune unsharp.lam photo.png -o fast.lam --seconds 300
  lamina run fast.lam photo.png -o sharp.png
"""

import contextlib
import math
import time
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tqdm import tqdm

from lamina.errors import Error, diagnostic
from lamina.runtime.arguments import count
from lamina.staging import staged_outputs
from lamina.tools import options

_BAR = "{n:.0f}/{total:.0f} s |{bar:20}| {desc}"


def configure(parser: ArgumentParser) -> None:
    options.add_call_options(parser, "cpu:NAME, opencl or opencl:N")
    parser.add_argument("inputs", nargs="*", metavar="input", help="a file for each array parameter")
    parser.add_argument("-o", "--output", metavar="FILE", help="(default: NAME.tuned.lam, beside NAME.lam)")
    parser.add_argument("--seconds", type=float, default=60.0, help="how long to search at most (default: 60)")


def main(given: Namespace) -> None:
    from lamina.tools.tuning.candidates import ScheduleFile
    from lamina.tools.tuning.isolation import noting_interrupts
    from lamina.tools.tuning.search import Search, Verdict
    from lamina.tools.workload import Workload

    if not 0 <= given.seconds < math.inf:
        raise Error(f"--seconds must be a number from 0 up, found {given.seconds}")
    start, workload = time.perf_counter(), Workload.from_options(given)
    if workload.has_networks:
        cause = f"`{workload.signature.name}` runs a network, whose kernels have no schedule to tune"
        raise Error(diagnostic(cause, help="tune the pipelines that call no network, each with --entry"))
    path = given.output or str(Path(given.program).with_suffix(".tuned.lam"))
    if workload.request.is_mlir or path.lower().endswith(".mlir"):
        way_out = "tune the program's `.lam` file, and end the name after -o with `.lam`"
        raise Error(diagnostic("a schedule is a `.lam` file that imports another", help=way_out))
    options.check_apart(path, [*workload.files(), *given.inputs])
    file = ScheduleFile(workload, path)

    def summary() -> str:
        _, seconds, automatic = search.best
        if seconds == automatic:
            return f"{1e3 * seconds:#.4g} ms with the automatic schedule"
        return f"{1e3 * seconds:#.4g} ms, {automatic / seconds:.2f} times as fast as the automatic schedule"

    def save() -> None:
        text = f"# Tuned for {workload}:\n# {summary()}.\n{file.text(search.best.candidate.directives)}"
        with staged_outputs() as write:
            write(path, lambda draft: draft.write_text(text, encoding="utf-8"))

    def waiting() -> None:
        if interrupts:
            raise KeyboardInterrupt
        bar.n = min(time.perf_counter() - start, given.seconds)
        bar.set_description_str(f"{search.verdicts.total()} tried; {summary()}")

    with tqdm(total=given.seconds, bar_format=_BAR, leave=False, disable=None) as bar:
        search = Search(file)
        with noting_interrupts() as interrupts, contextlib.suppress(KeyboardInterrupt):
            for _ in search.improvements(start + given.seconds, waiting):
                save()
    save()
    verdicts = ", ".join(f"{search.verdicts[each]} {each.value}" for each in Verdict if search.verdicts[each])
    print(f"{workload}\ntried {count(search.verdicts.total(), 'schedule')}{verdicts and ': '}{verdicts}")
    print(f"wrote {path}: {summary()}")
    if search.verdicts[Verdict.crashed]:
        warnings.warn("a crash is a fault in Lamina: please report what LAMINA_TRACEBACK=1 shows", stacklevel=1)
