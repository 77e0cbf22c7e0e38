"""The commands on networks."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lamina
from lamina.tools.cli import main

ROOT = Path(__file__).parents[2]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
SOURCE = """
network tiny(x: f32[N, H, W, 2]) weights random(0) {
  ZeroPadding2D(1, name="pad")
  Conv2D(4, 3, strides=2, name="conv")
  ReLU(name="relu")
  GlobalAveragePooling2D(name="mean")
  Dense(3, name="dense")
}
network sharpen(x: f32[1, W, 2]) weights random(0) { Conv1DTranspose(3, 2, strides=2, name="up") }
pipeline halve(a: f32[W]) -> (first: f32) {
  x: f32[1, W // 2, 2]
  x[n, i, c] = a[2 * i + c]
  y = sharpen(x)
  first = y[0, 0, 0]
}
"""


@pytest.fixture(autouse=True)
def _files(command):
    Path("p.lam").write_text(SOURCE)
    Image.fromarray(PIXELS).save("colour.png")
    Image.fromarray(PIXELS[..., 0]).save("gray.png")


def write_identity(type):
    Path("n.lam").write_text(f"network n(x: {type}) {{ Identity(name='y') }}".replace("'", '"'))


@pytest.fixture
def received(command):
    """What a network with that input gets of a picture."""

    def run(type, words, fails=None):
        write_identity(type)
        command(f"run n.lam {words} -o y.npy --target reference", fails)
        return fails or np.load("y.npy")

    return run


@pytest.mark.parametrize(
    ("type", "words", "expected"),
    [
        ("f32[N, H, W, 3]", "colour.png --pixels raw", PIXELS),
        ("u8[1, 3, 6, 8]", "colour.png", PIXELS.transpose(2, 0, 1)),
        ("f32[1, 3, H, W]", "gray.png --pixels unit", np.stack([PIXELS[..., 0] / 255] * 3)),
        ("f32[N, 6, 8]", "gray.png --pixels signed", PIXELS[..., 0] / 127.5 - 1),
        ("f32[1, 6, 8, 3]", "colour.png --pixels caffe", PIXELS[..., ::-1] - [103.939, 116.779, 123.68]),
        (
            "f32[1, 6, 8, 3]",
            "colour.png --pixels imagenet",
            (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
        ("f32[1, 6, 6, 3]", "colour.png --pixels raw --fit crop", PIXELS[:, 1:7]),
    ],
)
def test_a_picture_becomes_a_batch_of_one(type, words, expected, received):
    np.testing.assert_allclose(received(type, words), expected[np.newaxis], atol=1e-5)


@pytest.mark.parametrize("size", [(24, 20), (150, 111), (30, 200)])
def test_a_picture_is_resized_as_pillow_would(size, received):
    photo = Image.open(ROOT / "examples/quickstart/coffee.jpg").resize((90, 60))
    photo.save("photo.png")
    found = received(f"u8[1, {size[0]}, {size[1]}, 3]", "photo.png --fit stretch")[0]
    assert np.abs(found - np.asarray(photo.resize(size[::-1], Image.BICUBIC), int)).mean() < 1


def test_each_default_that_may_be_wrong_gives_a_warning(capfd):
    write_identity("f32[1, 12, W, 3]")
    assert main(["run", "n.lam", "colour.png", "-o", "y.npy", "--target", "reference"]) == 0
    assert re.fullmatch(
        r"warning: .*resized to 12 rows of 16.*--fit.*\nwarning: .*0 to 255.*--pixels.*\n", capfd.readouterr().err
    )


@pytest.mark.parametrize(
    ("type", "words", "cause"),
    [
        ("f32[N, C, H, W]", "colour.png", "cannot tell how"),
        ("f32[N, 3, H, 3]", "colour.png", "cannot tell how"),
        ("f32[2, 6, 8, 3]", "colour.png", "cannot tell how"),
        ("f32[N, 48]", "gray.png", "cannot tell how"),
        ("f32[1, H, W, 1]", "colour.png", "is in colour"),
        ("f32[1, H, W, 1]", "gray.png --pixels imagenet", "needs an input with 3 channels"),
        ("u8[1, H, W, 3]", "colour.png --pixels unit", "takes only raw pixels"),
        ("f32[1, H, W, 3]", "x.npy --pixels unit", "nothing else is converted"),
    ],
)
def test_what_would_be_a_guess_is_refused(type, words, cause, received):
    np.save("x.npy", PIXELS[np.newaxis].astype(np.float32))
    received(type, words, fails=cause)


def test_a_classifiers_best_scores_are_printed(command):
    write_identity("f32[N, 6]")
    np.save("x.npy", np.float32([[1, 6, 2, 5, 3, 4], [0, 0, np.nan, 0, 0, 0.5]]))
    Path("names.txt").write_bytes(b"a\r\nb\r\nc\r\nd\r\ne\r\nf f\r\n")
    lines = command("run n.lam x.npy --target reference --labels names.txt").splitlines()
    assert lines[:3] == ["y[0, 1] = 6  b", "y[0, 3] = 5  d", "y[0, 5] = 4  f f"]
    assert lines[5:7] == ["y[1, 2] = nan  c", "y[1, 5] = 0.5  f f"] and len(lines) == 10
    command("run n.lam x.npy --target reference --labels n.lam", fails="6 classes, but --labels names 1")
    command("run n.lam x.npy --target reference --labels names.txt -o y.npy", fails="and no -o")
    write_identity("u8[N, H, W, 3]")
    command("run n.lam colour.png --target reference", fails="give one -o")


def test_bench_takes_a_batch_of_one(command):
    assert command("bench p.lam --entry tiny --set W=8 --seconds 0 --target reference").startswith(
        "tiny(x: f32[1, 256, 8, 2])"
    )


def rows(printed):
    return {line.split()[0]: re.split(r"  +", line)[1:] for line in printed.splitlines() if line}


def test_explain_follows_each_layer_into_its_kernel(command):
    printed = command("explain p.lam --entry tiny --set H=10 --set W=6")
    assert rows(printed)["pad"] == ["extend", "f32[1, 12, 8, 2]", "(none)"]
    assert rows(printed)["conv"] == [
        "conv 3x3/2, add",
        "f32[1, 5, 3, 4]",
        f"{5 * 3 * 4 * 3 * 3 * 2:,}",
        "conv",
        "product",
    ]
    assert rows(printed)["relu"] == ["relu", "f32[1, 5, 3, 4]", "conv"]
    assert "`tiny` has 5 layers and 1,092 MACs." in printed


def test_explain_finds_the_sizes_and_times_of_a_network_in_a_pipeline(command):
    printed = command("explain p.lam --set W=4000 --threads 1 --profile --html p.html")
    _, shape, macs, _, _, _, share, _ = rows(printed)["up"]
    assert (shape, macs) == ("f32[1, 4000, 3]", f"{2000 * 2 * 2 * 3:,}") and share == rows(printed)["(kernels)"][
        1
    ] != "0%"
    assert macs in Path("p.html").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("explain p.lam --trace", "cannot see into a network"),
        ("explain p.lam --entry tiny --html p.html", "a network has layers"),
        ("compile p.lam --entry tiny --emit schedule", "scheduled automatically"),
        ("tune p.lam", "runs a network"),
        ("tune p.lam --entry tiny", "runs a network"),
    ],
)
def test_what_does_not_apply_says_so(line, cause, command):
    command(line, fails=cause)


@pytest.mark.peers
def test_the_example_sees_an_espresso():
    shutil.copytree(ROOT / "examples/networks", "example", ignore=shutil.ignore_patterns("*.safetensors"))
    runpy.run_path("example/fetch_weights.py", run_name="__main__")
    photo = np.asarray(Image.open(ROOT / "examples/quickstart/coffee.jpg"))
    label, probability = lamina.load("example/classify.lam")(photo)
    assert label == 967 and probability > 0.99
