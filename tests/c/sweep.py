"""Compares libraries for another processor with `reference`, under QEMU. It prints each program that differs.

python tests/c/sweep.py arm                              # every example, at several sizes
python tests/c/sweep.py arm-dot --random 100             # random programs, bit for bit
python tests/c/sweep.py hexagon --model resnet18.onnx    # in `f32`, and quantized

Hexagon takes its C library from `pip install ziglang`, and the others need Debian's cross compiler for each.
"""

import argparse
import contextlib
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import lamina
from lamina.runtime.extents import shape_of
from tests.c.linked import ARM, ARM_WITH_DOT_PRODUCTS, Linked, Machine
from tests.programs.guard_pages import as_tuple
from tests.programs.random_pipelines import generate
from tests.programs.support import EXAMPLES, assert_matches_reference, example_arguments

SIZES = [(0, 5), (5, 0), (1, 1), (3, 3), (37, 1), (2, 15), (3, 33), (4, 129), (70, 263)]


def with_gcc(target, tools, emulator):
    return Machine(target, f"{tools}-gcc", emulator=f"{emulator} -L /usr/{tools}")


_ZIG = f"{sys.executable} -m ziglang cc -O1 -s -target hexagon-linux-musl"
MACHINES = {
    "arm": ARM,
    "arm-dot": ARM_WITH_DOT_PRODUCTS,
    "hexagon": Machine("hexagon-unknown-linux-musl", _ZIG, emulator="qemu-hexagon -cpu v67"),
    "armv7": with_gcc("armv7-linux-gnueabihf", "arm-linux-gnueabihf", "qemu-arm"),
    "riscv64": with_gcc("riscv64-linux-gnu", "riscv64-linux-gnu", "qemu-riscv64"),
    "s390x": with_gcc("s390x-linux-gnu", "s390x-linux-gnu", "qemu-s390x"),
}


def check_example(name, machine, folder, sizes=SIZES):
    linked = Linked(EXAMPLES[name], machine, folder, threads=3)
    for size in sizes:
        assert_matches_reference(name, size, linked(**example_arguments(name, *size)))


def check_random_program(seed, machine, folder):
    case, runs = generate(seed), []
    for size in case.sizes:
        with contextlib.suppress(lamina.Error):
            arguments = case.arguments(*size)
            runs.append((arguments, lamina.compile(case.text, target="reference", strict_fp=True)(**arguments)))
    linked = runs and Linked(case.text, machine, folder, threads=3, strict_fp=case.has_floats)
    for arguments, wanted in runs:
        for pair in zip(as_tuple(linked(**arguments)), as_tuple(wanted), strict=True):
            np.testing.assert_array_equal(*pair)


def check_model(path, quantization, machine, folder):
    """A quantized one gives the same bits, apart from any float layers at its end."""
    network = lamina.load(path)
    (given,) = network.signature.parameters
    shape = shape_of(given, dict.fromkeys(network.signature.sizes, np.int64(1)))
    images = np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32)
    if quantization is not None:
        lamina.quantize(network, images[1:], **quantization).save(path := Path(folder, "quantized.mlir"))
    wanted, found = lamina.load(path, target="reference")(images[0]), Linked(path, machine, folder)(images[0])
    print(f"  the largest difference is {np.abs(found - wanted).max():.2g}, of {np.abs(wanted).max():.2g}")
    np.testing.assert_allclose(
        found, wanted, rtol=0, atol=(1e-4 if quantization is None else 1e-6) * np.abs(wanted).max()
    )


QUANTIZATIONS = {"f32": None, "int8": {}, "int16": {"activations": "int16", "fixed_point": True}}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("machine", choices=MACHINES)
    parser.add_argument("examples", nargs="*", help="(default: all, unless there are other programs to run)")
    parser.add_argument("--random", type=int, default=0, metavar="COUNT")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--as", dest="kinds", nargs="+", choices=QUANTIZATIONS, default=["f32", "int8"])
    given = parser.parse_args()
    checks = {f"seed {n}": partial(check_random_program, n) for n in range(given.first, given.first + given.random)}
    checks |= {kind: partial(check_model, given.model, QUANTIZATIONS[kind]) for kind in given.kinds if given.model}
    checks |= {name: partial(check_example, name) for name in given.examples or (() if checks else EXAMPLES)}
    failures = 0
    for name, check in checks.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(MACHINES[given.machine], folder)
            except (AssertionError, lamina.Error) as fault:
                failures += 1
                print(f"{name}: {str(fault)[:500]}", flush=True)
    print(f"{len(checks) - failures} of {len(checks)} agree")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
