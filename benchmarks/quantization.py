"""What quantizing costs trained ImageNet models, beside ONNX Runtime's quantizer; and what the tuner gains.

  python tests/frontends/onnx/export_models.py models --fixed-image \\
      resnet18.a1_in1k resnet50.a1_in1k mobilenetv2_100.ra_in1k efficientnet_b0.ra_in1k
  python benchmarks/quantization.py accuracy models/*.onnx [--options]
  python benchmarks/digits.py digits.keras
  python benchmarks/quantization.py tune digits.keras models/resnet18.onnx [--plots FOLDER]
"""

import argparse
import logging
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true")  # or ONNX Runtime sends usage reports

import numpy as np
import onnxruntime as ort
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

import digits
import lamina
import photographs
from lamina.tools.quantization import plot, report

OPTIONS = {
    "percentile": {"calibration": "percentile"},
    "min-max": {"calibration": "min-max"},
    "equalized": {"equalize": True},
    "no bias correction": {"correct_bias": False},
    "fixed point": {"fixed_point": True},
    "per tensor": {"per_channel": False},
    "int16": {"activations": "int16"},
}


def onnxruntime_outputs(path, pictures):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: x[np.newaxis]})[0] for x in pictures])


def onnxruntime_quantized(path, name, pictures, folder):
    reader = SimpleNamespace(get_next=partial(next, ({name: x[np.newaxis]} for x in pictures), None))
    result = Path(folder, "quantized.onnx")
    quantize_static(path, result, reader, QuantFormat.QDQ, per_channel=True, activation_type=QuantType.QUInt8)
    return result


def accuracy(path, calibration, measured, variants):
    """Prints a row for each quantizer, and gives how many dB better than ONNX Runtime's the default is."""
    exact, network = onnxruntime_outputs(path, measured), lamina.load(path)

    def row(name, found, seconds):
        decibels = 10 * np.log10(np.sum(exact**2) / np.sum((found - exact) ** 2))
        agreement = np.mean(found.argmax(1) == exact.argmax(1))
        print(f"{path.stem:18} {name:20} {decibels:7.1f} {agreement:10.0%} {seconds:8.1f}", flush=True)
        return decibels

    def ours(name, options):
        start, program = time.process_time(), lamina.quantize(network, calibration, **options)
        seconds = time.process_time() - start
        return row(name, np.concatenate([program(x[np.newaxis]) for x in measured]), seconds)

    with tempfile.TemporaryDirectory() as folder:
        start, theirs = time.process_time(), onnxruntime_quantized(path, network.arrays[0], calibration, folder)
        seconds = time.process_time() - start
        peer = row("ONNX Runtime", onnxruntime_outputs(theirs, measured), seconds)
    gain = ours("Lamina", {}) - peer
    for name in variants:
        ours(name, OPTIONS[name])
    return gain


def tune(path, sets, count, budget, plots):
    """The search verifies on every third input, which here is from the photographs that it does not otherwise see."""
    if path.suffix == ".keras":
        (inputs, labels), network = digits.digits()[1], lamina.load(path)
    else:
        seen, unseen = (photographs.crops(files, n * count // 3) for files, n in zip(sets, (2, 1), strict=True))
        inputs = np.stack([*np.split(seen, 2), unseen], 1).reshape(-1, *seen.shape[1:])
        labels, network = None, lamina.load(path)
    start = time.perf_counter()
    outcome = lamina.approximate(network, inputs, budget, metric="accuracy", labels=labels).search
    print(
        f"{path.stem}, in {time.perf_counter() - start:.0f} s",
        *report.search_lines(outcome, "points lost"),
        "",
        sep="\n",
    )
    if plots:
        (plots / f"{path.stem}.svg").write_text(plot.svg(outcome, f"{path.stem}: {report.caption('accuracy')}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["accuracy", "tune"])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--options", nargs="*", choices=OPTIONS, help="other settings to measure, or all of them")
    parser.add_argument("--photographs", type=Path, help="a folder of others, of which every second calibrates")
    parser.add_argument("--crops", type=int, help="to measure on (default: 64), or in all for a search (default: 600)")
    parser.add_argument("--budget", type=float, default=1, help="in points (default: 1)")
    parser.add_argument("--plots", type=Path, help="a folder for the curves")
    given = parser.parse_args()
    logging.getLogger().setLevel(logging.ERROR)  # ONNX Runtime's quantizer gives advice
    own = sorted(given.photographs.iterdir()) if given.photographs else None
    sets = (
        (own[::2], own[1::2])
        if own
        else [*map(photographs.files, (photographs.FOR_CALIBRATION, photographs.FOR_MEASURING))]
    )
    if given.task == "tune":
        for path in given.models:
            tune(path, sets, given.crops or 600, given.budget, given.plots)
        return
    calibration, measured = photographs.crops(sets[0], 36), photographs.crops(sets[1], given.crops or 64)
    print(f"{'model':18} {'quantizer':20} {'SNR dB':>7} {'same top-1':>10} {'CPU s':>8}")
    variants = [] if given.options is None else given.options or OPTIONS
    gains = [accuracy(path, calibration, measured, variants) for path in given.models]
    print(f"over ONNX Runtime, mean (least): {np.mean(gains):+.1f} dB ({min(gains):+.1f})")


if __name__ == "__main__":
    main()
