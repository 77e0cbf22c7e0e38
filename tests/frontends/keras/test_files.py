"""Files that Keras saved. Those in saved/ come from `save_models.py`, with Keras 2.13, 2.15 and 3.16."""

import contextlib
import json
import random
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import lamina
from tests.frontends.keras import cases, check_models

HERE = Path(__file__).parent
SAVED = HERE / "saved"
MODELS = [path for folder in sorted(SAVED.iterdir()) for path in check_models.models_in(folder)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(path):
    with pytest.raises(lamina.Error) as caught:
        lamina.load(path, target="reference")
    assert str(path) in str(caught.value)
    return str(caught.value)


@contextlib.contextmanager
def edited(source="keras3/nested.h5"):
    """A copy as `model.h5`: the file, and its description."""
    shutil.copy(SAVED / source, "model.h5")
    with h5py.File("model.h5", "r+") as file:
        description = json.loads(file.attrs["model_config"])
        yield file, description
        file.attrs["model_config"] = json.dumps(description)


def entry(description, name):
    return next(layer for layer in description["config"]["layers"] if layer["name"] == name)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_results_are_kerass(path):
    assert check_models.decibels(path, "reference") > 120


def test_results_are_kerass_when_compiled():
    assert check_models.decibels(SAVED / "keras3" / "sequential.keras", "cpu") > check_models.LEAST_DECIBELS


@pytest.mark.peers
def test_every_layer_and_a_random_model_agree_with_keras(tmp_path):
    # In a process of its own, since JAX's threads would make the forks of later tests unsafe.
    saving = "main(sys.argv[1], 'layers'); main(sys.argv[1], 'random', 0, 1)"
    script = f"import sys; from tests.frontends.keras.save_models import main; {saving}"
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[3], check=True)
    paths = [path for path in check_models.models_in(tmp_path) if path.suffix == ".keras" or "random" in path.name]
    assert len(paths) > len(cases.KERAS_3)
    assert [path.name for path in paths if not check_models.decibels(path, "reference") > 110] == []


def test_keras_is_not_imported():
    script = f"import sys, lamina; lamina.load({str(MODELS[0])!r}, target='reference'); "
    script += "assert not {'keras', 'tensorflow', 'jax', 'onnx'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=HERE.parents[2])


def test_inputs_and_sizes_have_names():
    net = lamina.load(SAVED / "keras3" / "nested.keras", target="reference", sizes={"H": 3})
    assert net(x=np.zeros((1, 3, 2, 3), np.float32))[0].shape == (1, 3, 2, 3)
    with pytest.raises(lamina.Error, match="`x`"):
        net(np.zeros((1, 4, 2, 3), np.float32))


@pytest.mark.parametrize("name", ["MODEL.H5", "model.hdf5", "model.keras"])
def test_the_content_decides_the_format(name):
    shutil.copy(SAVED / "keras2" / "nested.h5", name)
    shutil.copy(SAVED / "keras2" / "nested.npz", Path(name).with_suffix(".npz"))
    assert check_models.decibels(Path(name), "reference") > 120


def test_weights_alone_are_no_program():
    message = refusal(SAVED / "keras3" / "nested.weights.h5")
    assert re.search(r'holds weights, but no layers.*weights "nested.weights.h5".*model.save', message, re.DOTALL)


def test_one_error_lists_all_that_is_unsupported():
    with edited() as (_, description):
        entry(description, "late")["class_name"] = "LSTM"
        entry(description, "add").update(class_name="Lambda", config={"name": "add", "trainable": True, "function": ""})
        inner = entry(description, "pair")["config"]["layers"]
        next(layer for layer in inner if layer["class_name"] == "Conv2D")["config"]["activation"] = "mine"
        next(layer for layer in inner if layer["class_name"] == "BatchNormalization")["module"] = "my.layers"
        next(e for e in description["config"]["layers"] if e["class_name"] == "Conv2D")["config"]["warp"] = 1
    message = refusal("model.h5")
    for words in ("`LSTM` (`late`)", "`Lambda`, whose code is never run", "the activation `mine`", "no option `warp`"):
        assert words in message
    assert "the class `BatchNormalization`, which is not Keras's" in message


@pytest.mark.parametrize("name", ["nested.keras", "nested.h5"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_cut_off_file(name, share):
    content = (SAVED / "keras3" / name).read_bytes()
    Path(name).write_bytes(content[: int(len(content) * share)])
    assert "cut off or damaged" in refusal(name)


def test_an_archive_without_weights():
    with zipfile.ZipFile(SAVED / "keras3" / "nested.keras") as whole, zipfile.ZipFile("part.keras", "w") as part:
        for name in ("config.json", "metadata.json"):
            part.writestr(name, whole.read(name))
    assert "has no `model.weights.h5`" in refusal("part.keras")


@pytest.mark.parametrize("fault", ["missing", "misshapen", "unwritten", "elsewhere"])
def test_bad_weights(fault):
    with edited() as (file, _):
        group = file["model_weights/late/late"]
        del group["bias"]
        if fault == "misshapen":
            group["bias"] = np.zeros(4)
        elif fault == "unwritten":
            group.create_dataset("bias", (10**12,), "f", chunks=(8,))
        elif fault == "elsewhere":
            with h5py.File("other.h5", "w") as other:
                other["bias"] = np.zeros(3)
            group["bias"] = h5py.ExternalLink("other.h5", "bias")
    expected = (
        r"`bias` of the layer `late` must have the shape \(3,\)" if fault == "misshapen" else "no values.*late/bias"
    )
    assert re.search(expected, refusal("model.h5"))


def test_a_cycle():
    with edited("keras2/nested.h5") as (_, description):
        entry(description, "late")["inbound_nodes"] = [[["add", 0, 0, {}]]]
    assert "takes its own result" in refusal("model.h5")


def test_a_spec_does_not_take_legacy_weights_in_another_order():
    shutil.copy(SAVED / "keras3" / "nested.h5", "nested.h5")
    spec = (SAVED / "keras3" / "nested.lam").read_text().replace("nested.weights.h5", "nested.h5")
    with pytest.raises(lamina.Error, match="trainable=False"):
        lamina.compile(spec, target="reference")
    Path("nested.lam").write_text(spec.replace('name="frozen"', "trainable=False"))
    shutil.copy(SAVED / "keras3" / "nested.npz", "nested.npz")
    assert check_models.decibels(Path("nested.lam"), "reference") > 120


def damage(description, generator):
    """Replaces or removes one value, anywhere."""
    places, pending = [], [description]
    while pending:
        parent = pending.pop()
        keys = [key for key in parent if "izer" not in key] if isinstance(parent, dict) else range(len(parent))
        places += [(parent, key) for key in keys]
        pending += [parent[key] for key in keys if isinstance(parent[key], dict | list)]
    (parent, key), (other, other_key) = generator.choices(places, k=2)
    parent[key] = generator.choice(
        [None, -1, 0, 7, 2**70, 0.5, "x", [], {}, [[]], json.loads(json.dumps(other[other_key]))]
    )
    if generator.random() < 0.1:
        del parent[key]


@pytest.mark.parametrize("source", ["keras3/nested.h5", "keras2/tensorflow.h5"])
def test_damaged_descriptions_load_or_get_a_diagnostic(source, count=12):
    for seed in range(count):
        with edited(source) as (_, description):
            damage(description, random.Random(seed))
        try:
            lamina.load("model.h5", target="reference")
        except lamina.Error as error:
            assert "model.h5" in str(error)
