"""Quantizes small random ONNX graphs: `python -m tests.quantizing.random_networks --count 100 --target cpu`.

With each, the integers must agree with the float layers that they replace, 16 bits must be near the float network, any
plan of the tuner's must run, and compiled code must agree with `reference`.
"""

import argparse
import random
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import lamina
from lamina import compiler
from lamina.passes.quantization import roles
from lamina.passes.quantization.approximate import approximations_for
from lamina.passes.quantization.marks import PRECISIONS
from lamina.quantizing import choices, modules
from lamina.quantizing.modules import Machine
from lamina.quantizing.recipe import Subject
from lamina.quantizing.settings import Settings
from tests.frontends.onnx.random_graphs import decibels, generate

LEAST_DECIBELS = 25


def check(seed, folder, target="reference"):
    """Whether the graph had anything to quantize."""
    (model, trials), draw = generate(seed, most_steps=8), random.Random(seed)
    onnx.save(model, path := Path(folder, "random.onnx"))
    network, calls = lamina.load(path, target="reference"), [tuple(inputs) for inputs in trials]
    settings = Settings(
        per_channel=draw.random() < 0.7,
        calibration=draw.choice(["min-max", "min-max", "percentile", "least-error"]),
        equalize=draw.random() < 0.5,
        fixed_point=draw.random() < 0.3,
    )
    try:
        subject = Subject.of(network, settings)
    except lamina.Error as problem:
        assert "nothing to quantize" in str(problem)
        return False
    subject.calibrate(calls, every_sum=True)
    ops = choices.tunable_layers(subject.module)
    mixed = tuple(
        choices.Choice(
            draw.choice(PRECISIONS) if roles.is_product(op) else None, draw.choice([None, *approximations_for(op)])
        )
        for op in ops
    )

    def agreement(one, other):
        pairs = (pair for call in calls for pair in zip(modules.run(one, call), modules.run(other, call), strict=True))
        return min(decibels(*pair) for pair in pairs if pair[0].dtype == np.float32)

    for plan in choices.uniform(ops, "int8"), mixed, choices.uniform(ops, "int16"):
        compiler.run_passes(rounded := choices.marked(subject.module, plan), subject.rounding())
        program = subject.finished(module := choices.marked(subject.module, plan)).kernel_for((), {})
        assert (found := agreement(program, Machine("reference", 1).kernel(rounded))) > LEAST_DECIBELS, (found, plan)
        if target != "reference":
            assert (found := agreement(Machine(target, 1).kernel(module), program)) > LEAST_DECIBELS, (found, plan)
    if settings.calibration == "min-max" and settings.per_channel:
        assert (found := agreement(program, network.kernel_for((), {}))) > LEAST_DECIBELS, found
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--target", default="reference")
    options, counts = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            try:
                counts["pass" if check(seed, folder, options.target) else "have no products"] += 1
            except Exception:
                counts["fail"] += 1
                print(f"seed {seed}:", *traceback.format_exc().splitlines()[-4:], sep="\n  ", flush=True)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    return bool(counts["fail"])


if __name__ == "__main__":
    sys.exit(main())
