"""On a small CNN that Keras trains on real MNIST digits."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lamina

pytestmark = [pytest.mark.peers, pytest.mark.xdist_group("fine_tuning")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("trained")
    subprocess.run([sys.executable, Path(__file__).with_name("fine_tuning.py"), made], check=True)
    return made


def accuracy(network, folder):
    digits = np.load(folder / "digits.npz")
    return 100 * np.mean(network(digits["unseen"][:2000]).argmax(1) == digits["classes"][:2000])


def quantized(network, folder):
    return lamina.quantize(network, np.load(folder / "digits.npz")["seen"])


def test_digits_lose_under_half_a_point(folder):
    before = accuracy(net := lamina.load(folder / "digits.keras"), folder)
    assert before > 90 and before - accuracy(quantized(net, folder), folder) < 0.5


def test_fine_tuning_beats_quantizing_after_training(folder):
    before = accuracy(net := lamina.load(folder / "outliers.keras"), folder)
    after, tuned = (accuracy(each, folder) for each in (quantized(net, folder), lamina.load(folder / "tuned.keras")))
    assert after < before - 20 and tuned > before - 6


@pytest.mark.parametrize("name", ["tuned", "varied"])
def test_the_import_computes_in_integers_what_keras_does(name, folder, opt, decibels):
    saved = np.load(folder / f"{name}.npz")
    lamina.load(folder / f"{name}.keras", target="reference").save("rounded.mlir")
    passes = "--tensor-fold-constants --tensor-fold-scales --tensor-simplify --tensor-to-integers"
    assert opt(f"rounded.mlir {passes} -o integers.mlir")[0] == 0
    assert Path("integers.mlir").read_text().count("tensor.dequantize ") == 1
    assert decibels(lamina.load("integers.mlir", target="reference")(saved["x"]), saved["y"]) > 45


def test_ranges_are_learned_and_the_copy_starts_as_the_model(folder, decibels):
    before, after = np.load(folder / "tuned.npz")["ranges"]
    assert (before != after)[:, 1].all()
    saved = np.load(folder / "varied.npz")
    assert 30 < decibels(saved["y"], saved["exact"]) < 70 and np.array_equal(saved["y"], saved["again"])


def test_bad_models_and_samples_are_refused(folder):
    expected = ["no sample inputs", "holds NaN", "cannot take batch 0", "found str"]
    found = (folder / "refusals.txt").read_text().splitlines()
    assert all(words in line for words, line in zip(expected, found, strict=True))
