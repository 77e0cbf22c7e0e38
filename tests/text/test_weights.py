"""Saved programs, and the file of weights beside any level's text."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import lamina
from lamina import compiler
from lamina.tools import cli

CORPUS = Path(__file__).parent / "corpus"
NETWORK = 'network net(x: f32[N, 4]) weights "net.safetensors" { Dense(3, activation="relu", name="d") }'
KERNEL, BIAS = np.arange(12, dtype=np.float32).reshape(4, 3) - 5, np.float32([1, 2, 3])
X = np.arange(8, dtype=np.float32).reshape(2, 4)
Y = np.maximum(X @ KERNEL + BIAS, 0)
LEVELS = ["tensor", "image", "hpvm", "affine", "vector", "llvm"]


def load(path, **options):
    return lamina.load(path, target="reference", **options)


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_source(folder=Path()):
    (folder / "net.lam").write_text(NETWORK)
    save_file({"d/kernel": KERNEL, "d/bias": BIAS}, folder / "net.safetensors")


@pytest.fixture(autouse=True)
def _saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_source()
    load("net.lam").save("saved.mlir")


def test_version_1_opens():
    """The files are as that version wrote them, and so are the scores. Neither may be made again."""
    scores = load(CORPUS / "version1.mlir")(np.arange(12, dtype=np.uint8).reshape(3, 4) * 7 % 11)
    np.testing.assert_allclose(scores, [0.33609182, 0.36259893, 0.3013093], rtol=1e-5)


def test_a_cached_program_is_saved_with_its_options_and_no_target(monkeypatch):
    lamina.load("net.lam", sizes={"N": 2}, strict_fp=True)
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "build")
        program = lamina.load("net.lam", sizes={"N": 2}, strict_fp=True)
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    program.save(Path("fixed.MLIR"))
    text = Path("fixed.MLIR").read_text()
    assert 'level = "tensor"' in text and "strict_fp = true" in text and "lamina.target" not in text
    assert sorted(files()) == ["fixed.MLIR", "fixed.safetensors"]
    assert load("fixed.MLIR").signature == program.signature
    np.testing.assert_array_equal(load("fixed.MLIR")(X), Y)


def test_a_pipeline_is_saved_at_the_image_level_even_if_its_file_has_gone():
    Path("p.lam").write_text("pipeline p(a: i32[N]) -> (b: i32[N]) { b[i] = 3 * a[i] }")
    program, before = load("p.lam"), files()
    os.remove("p.lam")
    program.save("p.mlir")
    assert files().keys() - before.keys() == {"p.mlir"} and 'level = "image"' in Path("p.mlir").read_text()
    assert load("p.mlir")(np.int32([1, 2])).tolist() == [3, 6]


def test_saving_is_repeatable_and_spares_the_users_own_weights():
    before = files()
    load("saved.mlir").save("saved.mlir")
    assert files() == before
    load("net.lam").save("net.mlir")
    assert files().items() > before.items() and "net.mlir.safetensors" in files()
    np.testing.assert_array_equal(load("net.mlir")(X), Y)


@pytest.mark.parametrize("change", [os.remove, lambda path: save_file({"d/kernel": -KERNEL, "d/bias": BIAS}, path)])
def test_a_program_whose_weights_have_changed_is_not_saved(change):
    program = load("net.lam")
    change("net.safetensors")
    with pytest.raises(lamina.Error, match=r"net\.safetensors has changed or gone since the program was loaded"):
        program.save("again.mlir")
    assert not list(Path().glob("again*"))


def test_what_cannot_be_saved_writes_nothing():
    os.mkdir("folder.mlir")
    program, before = load("net.lam"), files()
    generic = lamina.compile("pipeline p(a: T[N]) -> (b: T[N]) { b[i] = a[i] }", target="reference")
    for subject, path, cause in [
        (program, "net.onnx", "end its name with `.mlir`"),
        (program, "no/net.mlir", "there is no folder"),
        (program, "folder.mlir", "is not a regular file"),
        (program, 3, "must be a string or a path"),
        (generic, "p.mlir", "type variables"),
    ]:
        with pytest.raises(lamina.Error, match=cause):
            subject.save(path)
    assert files() == before


def edit(path, old, new):
    content = Path(path).read_bytes()
    assert old in content
    Path(path).write_bytes(content.replace(old, new))


def rewrite(change, version="1"):
    arrays = {name: change(values) for name, values in load_file("saved.safetensors").items()}
    save_file({name: a for name, a in arrays.items() if a.size}, "saved.safetensors", {"lamina.format": version})


FAULTS = {
    "there is no such file": lambda: os.remove("saved.safetensors"),
    "cut off or damaged": lambda: os.truncate("saved.safetensors", os.path.getsize("saved.safetensors") - 1),
    "is cut off": lambda: os.truncate("saved.safetensors", 0),
    "not a weights file of Lamina's": lambda: shutil.copy("net.safetensors", "saved.safetensors"),
    "safetensors has version 2 ": lambda: rewrite(lambda values: values, "2"),
    "mlir has version 2 ": lambda: edit("saved.mlir", b"format = 1 : i64", b"format = 2, #new syntax"),
    "lacks 1 of the 1 weights": lambda: rewrite(lambda values: values[:0]),
    "have been altered": lambda: rewrite(lambda values: values + 1),
    "been altered": lambda: rewrite(lambda values: values.view(np.int32)),
    "altered": lambda: rewrite(lambda values: values.reshape(3, 4)),
    r"expected 12 weights of type float32, found 15.*saved\.mlir:\d": lambda: (
        edit("saved.mlir", b"<4x3xf32", b"<5x3xf32"),
        edit("saved.mlir", b"?x4xf32", b"?x5xf32"),
        edit("saved.mlir", b'"N", 4]', b'"N", 5]'),
    ),
    "names no file for its weights": lambda: edit("saved.mlir", b', lamina.weights = "saved.safetensors"', b""),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_in_either_file_is_one_error_even_when_the_code_is_cached(cause, command):
    lamina.load("saved.mlir")
    FAULTS[cause]()
    np.save("x.npy", X)
    command("run saved.mlir x.npy -o y.npy", fails=cause)


def test_the_two_files_may_be_renamed_together_or_kept_apart(command):
    os.rename("saved.mlir", "new.mlir")
    os.rename("saved.safetensors", "new.safetensors")
    np.testing.assert_array_equal(load("new.mlir")(X), Y)
    os.rename("new.safetensors", "apart")
    os.mkdir("texts")
    command("compile new.mlir --weights apart --emit tensor -o texts/a.mlir --weights-out w")
    assert '"../w"' in Path("texts/a.mlir").read_text() and os.listdir("texts") == ["a.mlir"]
    np.testing.assert_array_equal(load("texts/a.mlir")(X), Y)


def test_weights_replace_nothing_that_is_needed(command):
    before = files()
    command("compile saved.mlir --emit image -o b.mlir --weights-out saved.safetensors", fails="needs it as it is")
    command("compile saved.mlir --emit image -o b.mlir --weights-out net.lam", fails="is not a weights file")
    command("compile saved.mlir --emit image -o b.mlir --weights-out b.mlir", fails="the text goes there")
    command("compile saved.mlir --emit asm --weights-out w", fails="goes with a level of MLIR")
    command("compile net.lam --emit image --weights w", fails="--weights names the weights of an `.mlir` file")
    assert files() == before


def test_text_with_no_file_keeps_its_weights_in_the_cache(command, opt, monkeypatch):
    status, text, _ = opt("-p lower-to-image", stdin=command("compile net.lam --emit tensor"))
    assert status == 0
    np.testing.assert_array_equal(lamina.compile(text, target="reference")(X), Y)
    monkeypatch.setenv("LAMINA_CACHE_DIR", "another")
    with pytest.raises(lamina.Error, match="the cache no longer has them"):
        lamina.compile(text, target="reference")


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    """A folder with each level's text, made from that of the level before."""
    write_source(folder := tmp_path_factory.mktemp("levels"))
    for source, level in zip(["net.lam", *(f"{level}.mlir" for level in LEVELS)], LEVELS, strict=False):
        assert cli.main(["compile", str(folder / source), "--emit", level, "-o", str(folder / f"{level}.mlir")]) == 0
    return folder


@pytest.mark.parametrize("level", LEVELS)
def test_each_level_runs_after_lamina_opt(level, levels, opt):
    assert opt(f"{levels}/{level}.mlir -o again.mlir") == (0, "", "")
    np.testing.assert_array_equal(lamina.load("again.mlir")(X), Y)


@pytest.mark.parametrize("level", ["affine", "llvm"])
def test_a_global_may_not_be_larger_than_its_weights(level, levels):
    text = (levels / f"{level}.mlir").read_text()
    Path(f"{level}.mlir").write_text(re.sub(r"(memref|array)<(?=\d)", r"\g<0>9", text))
    shutil.copy(levels / f"{level}.safetensors", ".")
    with pytest.raises(lamina.Error, match=r"have \d+ bytes, but \w+\.mlir declares"):
        lamina.load(f"{level}.mlir")


@pytest.mark.mlir_opt
@pytest.mark.parametrize("level", ["affine", "vector", "llvm"])
def test_what_mlir_opt_prints_still_runs(level, levels):
    subprocess.run(["mlir-opt-22", levels / f"{level}.mlir", "-o", levels / f"{level}.upstream.mlir"], check=True)
    np.testing.assert_array_equal(lamina.load(levels / f"{level}.upstream.mlir")(X), Y)
