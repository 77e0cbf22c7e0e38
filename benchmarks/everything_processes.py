"""Rows for whole processes: the commands, cold and warm, beside a script for the peer; and calls from C."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

import from_c
import networks
from harness import Row, Timer, compile_halide, photo, race
from run import CASES

EXAMPLES = Path(__file__).parent.parent / "examples"
LAMINA = Path(sys.executable).with_name("lamina")
BOX = EXAMPLES / "box.lam"
SHAPES = ((61, 83), (3001, 4003))

# Each takes the input's name and the output's. Lamina writes JPEG at this quality.
OPENCV = "cv2.imwrite({1}, cv2.blur(cv2.imread({0}), (3, 3), borderType=0), [cv2.IMWRITE_JPEG_QUALITY, 95])"
HALIDE = """
import cv2, halide as hl, numpy
img, (c, x, y), out = hl.Buffer(cv2.imread({0})), map(hl.Var, "cxy"), hl.Func()
edged = hl.BoundaryConditions.constant_exterior(img, hl.u8(0))
out[c, x, y] = hl.u8(sum(hl.u16(edged[c, x + j, y + i]) for i in (-1, 0, 1) for j in (-1, 0, 1)) / 9)
out.bound(c, 0, 3).unroll(c).vectorize(x, 32).parallel(y, 8)
cv2.imwrite({1}, numpy.asarray(out.realize([3, img.height(), img.channels()])))
"""
ONNX_RUNTIME = (
    "import numpy, onnxruntime; "
    "numpy.save('theirs.npy', onnxruntime.InferenceSession({0}).run(None, dict(x=numpy.load('x.npy')))[0])"
)

Command = Sequence[str | Path]


def _script(text: str, *names: str) -> Command:
    return [sys.executable, "-c", text.format(*map(repr, names))]


def _timer(write_inputs: Callable[[Path], object], commands: dict[str, Command], is_cold: bool = False) -> Timer:
    temporary = tempfile.TemporaryDirectory()
    write_inputs(folder := Path(temporary.name))

    def run(command: Command) -> None:
        if is_cold:
            shutil.rmtree(folder / "cache", ignore_errors=True)
        cache = {"LAMINA_CACHE_DIR": str(folder / "cache")} if is_cold else {}
        subprocess.run(command, cwd=temporary.name, env=os.environ | cache, check=True, capture_output=True)

    runs = {name: functools.partial(run, command) for name, command in commands.items()}
    for first in () if is_cold else runs.values():
        first()
    return lambda: race(runs, rounds=1)


def _picture(name: str, shape: tuple[int, int]) -> Callable[[Path], object]:
    return lambda folder: cv2.imwrite(folder / name, photo(*shape))


def _pictures(folder: Path) -> None:
    for name in ("photos", "theirs"):
        (folder / name).mkdir()
    for seed in range(24):
        cv2.imwrite(folder / "photos" / f"{seed}.jpg", photo(1171, 1723, seed))


def _model(name: str, folder: Path) -> None:
    networks.saved(name, folder)
    np.save(folder / "x.npy", networks.picture(networks.NETWORKS[name][1], 0))


def _commands() -> Iterator[Row]:
    for shape in SHAPES:
        for suffix in ("png", "jpg", "tiff"):
            names = f"in.{suffix}", f"out.{suffix}"
            ours = {"lamina": [LAMINA, "run", BOX, names[0], "-o", names[1]]}
            timer, label = functools.partial(_timer, _picture(names[0], shape)), f"box, {shape[0]}x{shape[1]} {suffix}"
            peer = {"opencv": _script(f"import cv2; {OPENCV}", *names)}
            yield Row(f"command: {label}", functools.partial(timer, ours | peer))
            if suffix == "jpg":
                yield Row(f"cold: {label}", functools.partial(timer, ours | {"halide": _script(HALIDE, *names)}, True))
    loop = "import cv2, os\nfor n in os.listdir('photos'): " + OPENCV.format("'photos/' + n", "'theirs/' + n")
    commands = {"lamina": [LAMINA, "run", BOX, "photos", "-o", "ours/"], "opencv": _script(loop)}
    yield Row("command: box, a folder of 24 jpg", functools.partial(_timer, _pictures, commands))
    for name in ("lenet", "resnet18"):
        commands = {
            "lamina": [LAMINA, "run", f"{name}.onnx", "x.npy", "-o", "ours.npy"],
            "onnxruntime": _script(ONNX_RUNTIME, f"{name}.onnx"),
        }
        timer = functools.partial(_timer, functools.partial(_model, name), commands)
        yield Row(f"command: {name}", timer)
        yield Row(f"cold: {name}", functools.partial(timer, True))


def _from_c(name: str, shape: tuple[int, int]) -> Timer:
    """The peers are called from Python, which costs them a microsecond or two."""
    (case,) = (case for case in CASES if case.name == name)
    arguments, out, temporary = case.arguments(*shape), case.output(*shape), tempfile.TemporaryDirectory()
    linked = from_c.Linked(EXAMPLES / f"{name}.lam", None, arguments, 1, Path(temporary.name))
    peers = {"halide": compile_halide(case, "hand", arguments, out), "opencv": lambda: case.opencv(*arguments, out)}

    def measure() -> dict[str, float]:
        with temporary:
            return race(peers) | {"lamina": linked.seconds_in_c()}

    return measure


def rows() -> Iterator[Row]:
    yield from _commands()
    for shape in ((131, 277), SHAPES[-1]):  # Halide's schedules need a whole tile
        for name in ("gray", "blur", "harris"):
            yield Row(f"C: {name}, {shape[0]}x{shape[1]}", functools.partial(_from_c, name, shape))
