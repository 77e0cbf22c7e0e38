"""Compares Lamina with ONNX Runtime on models that take one image."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import onnx

import lamina
from tests.frontends.onnx.random_graphs import DECIBELS, decibels, oracle


def compare(path, shapes, target):
    """The worst output's decibels for each shape. An extent that the model fixes is left as it is."""
    start, program = time.process_time(), lamina.load(path, target=target)
    print(f"{path.name:36} loads in {time.process_time() - start:4.1f} s of CPU", end="")
    declared = onnx.load(path, load_external_data=False).graph.input[0].type.tensor_type.shape.dim
    for shape in shapes:
        shape = [dim.dim_value or int(extent) for dim, extent in zip(declared, shape.split("x"), strict=True)]
        image = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        results = program(image)
        found = min(map(decibels, results if isinstance(results, tuple) else [results], oracle(path, [image])))
        print(f"  {found:4.0f} dB for {'x'.join(map(str, shape))}", end="", flush=True)
        yield found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--shapes", nargs="+", default=["1x3x224x224", "2x3x97x130"])
    options, failures = parser.parse_args(), 0
    for path in options.files:
        try:
            failures += not all([found >= DECIBELS for found in compare(path, options.shapes, options.target)])  # noqa: C419
            print()
        except lamina.Error as problem:
            failures += 1
            print(f"\n{problem}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
