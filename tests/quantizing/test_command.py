import re
import shlex
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lamina
from tests.test_manual import blocks, check_commands

QUANTIZE = "quantize net.mlir --target reference"
PREPARE = "pipeline prepare(img: u8[H, W, 3]) -> (out: f32[8, 8, 3]) { out[y, x, c] = img[y, x, c] / 128 - 1 }"


@pytest.fixture
def files(command, network, images):
    network('Conv2D(8, 3, name="conv")\nPReLU(name="prelu")\nFlatten()\nDense(5, name="scores")').save("net.mlir")
    np.save("images.npy", images)
    Path("photos/more").mkdir(parents=True)
    Path("photos/notes.txt").touch()
    Path("photos/.hidden.png").touch()
    for number, name in enumerate(["a.png", "b.PNG", "c.jpg", "more/d.png"]):
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)).save(f"photos/{name}")


def test_the_manual_holds(tmp_path, monkeypatch, capsys):
    from lamina.tools.opt import main

    monkeypatch.chdir(tmp_path)
    page, compile = "docs/quantization.md", lamina.compile
    monkeypatch.setattr(lamina, "compile", lambda text: compile(text, target="reference"))
    monkeypatch.setattr("lamina.quantizing.search.race", lambda programs, _: [*range(len(programs), 0, -1)])
    exec("\n".join(code for code in blocks(page, "python") if not code.startswith("# Needs Keras")), names := {})
    capsys.readouterr()
    check_commands("".join(blocks(page, "console")), capsys)
    for line in blocks(page, "sh")[0].replace("\\\n", "").splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert "lamina.high = array<f32" in Path("calibrated.mlir").read_text()
    found = lamina.load("integers.mlir", target="reference")(names["images"])
    assert 0 < np.abs(found - names["net"](names["images"])).max() < 0.05


def test_pictures_go_through_a_pipeline_or_are_scaled(files, command, images, decibels):
    Path("prepare.lam").write_text(PREPARE)
    report = command(f"{QUANTIZE} photos --preprocess prepare.lam -o piped.mlir")
    assert "measured on 1 sample held out" in report and "for want of an integer form: prelu" in report
    assert "the 1 sample that calibrated it" in command(f"{QUANTIZE} photos/a.png --pixels signed -o scaled.mlir")
    exact, piped, scaled = (
        lamina.load(f"{name}.mlir", target="reference")(np.tanh(images)) for name in ("net", "piped", "scaled")
    )
    assert min(decibels(piped, exact), decibels(scaled, exact)) > 20  # ranges from raw pixels would leave none


def test_a_pipeline_of_two_arrays_is_searched_and_saved_whole(files, command, images, decibels):
    Path("whole.lam").write_text("""
        network net = load "net.mlir"
        pipeline whole(a: f32[8, 8, 3], b: f32[3], gain: f32) -> (scores: f32[1, 5]) {
          image: f32[1, 8, 8, 3]
          image[n, y, x, c] = gain * a[y, x, c] + b[c]
          scores = net(image)
        }""")
    np.save("b.npy", shifts := images[:, 0, 0])
    np.save("few.npy", shifts[:5])
    line = "quantize whole.lam --target reference --set gain=50 images.npy"
    command(line, fails="a .npy file of samples for each of its inputs: a, b")
    command(f"{line} few.npy", fails="different numbers of samples: 5 and 48")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lamina.quantizing.search.race", lambda programs, _: [*range(len(programs), 0, -1)])
        assert "int8 meets the budget" in command(f"{line} b.npy --budget 0.1 --trials 0")
    exact, found = (lamina.load(name, target="reference") for name in ("whole.lam", "whole.quantized.mlir"))
    assert 25 < decibels(found(images[2], shifts[2], 50), exact(images[2], shifts[2], 50)) < 70


def test_a_search_reports_and_plots(files, command, images):
    classes = lamina.load("net.mlir", target="reference")(images).argmax(1)
    Path("classes.txt").write_text("\ufeff" + "".join(f"{each}\r\n" for each in classes), newline="")
    Path("own.py").write_text("def worst(exact, found, labels):\n    return float(abs(exact - found).max())")
    line = f"{QUANTIZE} images.npy --labels classes.txt --budget 100 --metric own.py:worst --trials 0"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lamina.quantizing.search.race", lambda programs, _: [3, 2, 1])
        report = command(line)
    assert re.search(r"accuracy +100.0%", report) and "int8 meets the budget of 100" in report
    assert len(ElementTree.parse("net.quantized.svg").findall("{*}circle")) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "there are no sample inputs"),
        ("empty", "there are no sample inputs in empty"),
        ("none.npy", "there are no sample inputs"),
        ("missing.npy", "cannot read missing.npy"),
        ("cut.npy", "cannot read cut.npy as a .npy file"),
        ("nan.npy", "in nan.npy, `x` holds NaN"),
        ("wide.npy", r"in wide.npy, .*its extents must be"),
        ("images.npy --pixels unit", "prepare pictures"),
        ("images.npy --preprocess prepare.lam", "in preprocessing images.npy"),
        ("images.npy --labels prepare.lam", "the number of a class on each line"),
        ("images.npy --metric l1", "--metric is for a search"),
        ("images.npy --budget 1 --metric no.py:f", "cannot run no.py"),
        ("images.npy --budget 1 --activations int16", "takes no --activations"),
        ("images.npy -o out.onnx", "must end with `.mlir`"),
        ("images.npy -o net.mlir", "would replace the program"),
    ],
)
def test_bad_inputs_are_one_error(words, message, files, command, images):
    Path("empty").mkdir()
    Path("prepare.lam").write_text(PREPARE)
    Path("cut.npy").write_bytes(Path("images.npy").read_bytes()[:300])
    for name, array in {"none": images[:0], "nan": images * np.nan, "wide": images[..., :2]}.items():
        np.save(name, array)
    command(f"{QUANTIZE} {words}", fails=message)
    assert not [*Path().glob("*quantized*")]
