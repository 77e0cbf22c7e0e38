"""Makes a network smaller and faster with integers, and reports what that costs in accuracy.

The samples are pictures, folders of them, or a .npy file for each input with the samples along its first axis. The
program may be a pipeline that runs a network: its own stages then prepare the samples, and it is saved whole. With
--budget, it searches each layer's precisions and approximations for the fastest program within it.

examples:
  lamina quantize resnet18.onnx photos/ --pixels imagenet -o resnet18-int8.mlir
  lamina quantize classify.lam photos/
  lamina quantize digits.keras scans/ --preprocess prepare.lam
  lamina quantize digits.keras digits.npy --budget 1 --metric accuracy --labels classes.npy
"""

import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import get_args

from tqdm import tqdm

from lamina import api
from lamina.errors import Error
from lamina.quantizing.settings import TRIALS, Activations, Method, Settings
from lamina.staging import staged_outputs
from lamina.tools import options

_BAR = "{elapsed} {desc}"
_FOR_SEARCH = ("metric", "trials", "plot")


def configure(parser: ArgumentParser) -> None:
    options.add_compile_options(parser, "cpu:NAME or reference")
    parser.add_argument("samples", nargs="*", help="pictures, folders of them, or .npy files")
    parser.add_argument("-o", "--output", metavar="FILE", help="(default: NAME.quantized.mlir, beside the model)")
    parser.add_argument("--threads", type=int, metavar="N", help="(default: one for each usable processor)")
    parser.add_argument("--preprocess", metavar="PIPELINE", help="a program that makes each sample an input")
    options.add_assignments(parser, "--set", "sets a scalar parameter of the pipeline, as in gain=1.5")
    options.add_picture_options(parser)
    parser.add_argument("--labels", metavar="FILE", help="each sample's class, as a .npy file or a number on each line")

    rounding = parser.add_argument_group("rounding")
    rounding.add_argument("--activations", choices=get_args(Activations), help="(default: int8)")
    rounding.add_argument("--per-tensor", action="store_true", help="one scale for all channels")
    rounding.add_argument(
        "--calibration", choices=get_args(Method), help="(default: least-error; min-max for int16 or a search)"
    )
    rounding.add_argument("--percentile", type=float, default=Settings.percentile, help="(default: %(default)s)")
    rounding.add_argument("--equalize", action=BooleanOptionalAction, help="(default: with --per-tensor)")
    rounding.add_argument("--no-bias-correction", action="store_true", help="leave the biases as they are")
    rounding.add_argument("--fixed-point", action="store_true", help="requantize with integers alone")

    search = parser.add_argument_group("searching")
    search.add_argument("--budget", type=float, help="the most that may be lost")
    search.add_argument(
        "--metric", help="l2 (the default) or l1, a relative error; accuracy, in points; or FILE.py:NAME"
    )
    search.add_argument(
        "--trials", type=int, metavar="N", help=f"mixed programs to compile at most (default: {TRIALS})"
    )
    search.add_argument("--plot", metavar="FILE", help="of speed against error (default: the output's name, with .svg)")


def main(given: Namespace) -> None:
    from lamina.quantizing import programs
    from lamina.quantizing.recipe import Subject
    from lamina.quantizing.search import Goal, Search
    from lamina.tools.quantization import plot, report
    from lamina.tools.quantization.inputs import Inputs, metric_named

    path = given.output or str(Path(given.program).with_suffix(".quantized.mlir"))
    plot_path = given.plot or str(Path(path).with_suffix(".svg"))
    _check(given, path, plot_path)
    goal = Goal(given.budget or 0, metric_named(given.metric or "l2"), TRIALS if given.trials is None else given.trials)
    chosen = {name: getattr(given, name) for name in ("calibration", "percentile", "equalize", "fixed_point")}
    chosen |= {"per_channel": not given.per_tensor, "correct_bias": not given.no_bias_correction}
    activations = given.activations or Settings.activations
    settings = Settings(activations, **chosen) if given.budget is None else Settings.for_search(chosen)
    with tqdm(bar_format=_BAR, leave=False, disable=None) as bar, warnings.catch_warnings():
        warnings.simplefilter("once")  # and not for each picture
        bar.set_description_str(f"reading {given.program}")
        subject = Subject.read(options.request(given), api.thread_count(given.threads), settings)
        inputs = Inputs(given, subject, bar.set_description_str)
        if given.budget is None:
            trial = report.quantized(subject, inputs.calls(), inputs.labels, bar.set_description_str)
        else:
            trial = report.searched(Search(subject, inputs.calls(), inputs.labels, goal, bar.set_description_str))
        lines = report.lines(subject, trial, bar.set_description_str)
    programs.save(subject.whole(trial.program.module), path)
    written = [path]
    if outcome := trial.program.search:
        with staged_outputs() as write:
            write(plot_path, lambda draft: draft.write_text(plot.svg(outcome, report.caption(goal.metric)), "utf-8"))
        written.append(plot_path)
        lines += report.search_lines(outcome, report.caption(goal.metric))
    print(*lines, f"wrote {' and '.join(written)}", sep="\n")


def _check(given: Namespace, path: str, plot_path: str) -> None:
    if given.budget is None and (asked := [name for name in _FOR_SEARCH if getattr(given, name) is not None]):
        raise Error(f"--{asked[0]} is for a search, which --budget asks for")
    if given.budget is not None and given.activations:
        raise Error("a search chooses each layer's precision, so it takes no --activations")
    for name, suffix in ((path, ".mlir"), *[(plot_path, ".svg")] * (given.budget is not None)):
        if not name.lower().endswith(suffix):
            raise Error(f"cannot write {name}: its name must end with `{suffix}`")
        options.check_apart(name, filter(None, (given.program, given.preprocess, *given.samples)))
