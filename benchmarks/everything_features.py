"""Rows for the other features through Python: pipelines, networks, explicit graphs and registration."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import networks
import parboil
import registration
from harness import Case, Row, Timer, compile_halide, compile_lamina, race, traffic_floor
from run import CASES

EXAMPLES = Path(__file__).parent.parent / "examples"
SHAPES = ((271, 349), (2503, 1877))  # Halide's schedules need a whole tile
INPUTS = (
    ("resnet18", (1, 3, 96, 160)),
    ("mobilenet_v2", (3, 3, 160, 128)),
    ("unet", (1, 3, 40, 72)),
    ("unet", (1, 3, 600, 808)),
    ("lenet", (301, 1, 28, 28)),
)


def _pipeline(case: Case, shape: tuple[int, int]) -> Timer:
    arguments, ours, theirs = case.arguments(*shape), case.output(*shape), case.output(*shape)
    runs = {
        "lamina": compile_lamina(EXAMPLES / f"{case.name}.lam", arguments, ours),
        "halide": compile_halide(case, "hand", arguments, theirs),
    }
    for run in runs.values():
        run()
    if not case.agree(ours, theirs):
        raise SystemExit(f"{case.name}: Lamina disagrees with Halide")
    if case.opencv:
        runs["opencv"] = functools.partial(case.opencv, *arguments, theirs)
    return lambda: race(runs, seconds=0.02) | {"copy": traffic_floor(arguments, ours)}


def _network(name: str, shape: tuple[int, ...], is_int8: bool) -> Timer:
    x = networks.picture(shape, 0)
    with tempfile.TemporaryDirectory() as folder:
        path = networks.saved(name, Path(folder), shape)[0]
        models = networks.checked_models(path, shape, is_int8, "cpu")[0]
    return lambda: networks.race({entrant: functools.partial(model, x) for entrant, model in models.items()}, 2, 0.05)


def _registration(name: str) -> Timer:
    """elastix is slower than SimpleITK on each of these."""
    fixed, moving, truth = registration.make_case(name, 31)
    methods = {"lamina": registration.ours, "simpleitk": registration.simpleitk}
    runs = {
        entrant: functools.partial(method, fixed, moving, name.split("-")[1]) for entrant, method in methods.items()
    }
    if not registration.mean_error(runs["lamina"](), truth, fixed.shape) < registration.GOOD:
        raise SystemExit(f"{name}: Lamina misses the true transform")
    return lambda: race(runs, rounds=1)


def rows() -> Iterator[Row]:
    for shape in SHAPES:
        for case in CASES:
            yield Row(f"pipelines: {case.name}, {shape[0]}x{shape[1]}", functools.partial(_pipeline, case, shape))
    for name, shape in INPUTS:
        for kind in ("f32", "int8"):
            label = f"networks: {name}, {'x'.join(map(str, shape))} {kind}"
            yield Row(label, functools.partial(_network, name, shape, kind == "int8"))
    for name in parboil.PEERS:
        yield Row(f"graphs: {name}", functools.partial(parboil.timer, name, "other", 2))
    for name in ("cell-rigid", "brain2mm-affine"):
        yield Row(f"registration: {name}", functools.partial(_registration, name))
