"""Pipelines on Dask arrays give what they give on the whole image."""

from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import LocalCluster

import lamina
from lamina.chunks import tasks
from tests.test_manual import blocks, check_commands

EXAMPLES = Path(__file__).parents[2] / "examples"
WIDE = "out[y, x] = sum(img[y + i, x - j] * (i + 2 * j) for i in range(-3, 4) for j in range(-3, 4))"
CASES = {
    "shrunk": ("clamp", "i32[H // 2, W // 3]", "out[y, x] = img[2 * y + 1, 3 * x - 1] + img[2 * y - 1, 3 * x]"),
    "turned": ("mirror", "i32[W, H]", "out[x, y] = img[y - 2, x + 1]"),
    "rotated": ("constant(9)", "i32[H, W]", "out[y, x] = img[i32(0.8 * y + 0.6 * x), i32(0.8 * x - 0.6 * y)]"),
    "sized": (
        "clamp",
        "i32[H, W]",
        "f: i32[H, W] border reflect\nf[y, x] = img[y, x + 1]\nout[y, x] = f[y - 2, x + 3]",
    ),
    "rows": ("wrap", "i32[H, W]", "s[y] = sum(img[y, x] for x in range(W))\nout[y, x] = s[y + 1] - img[y, x - 1]"),
    "scan": ("clamp", "i32[H, W]", "out[y, x] = img[y, x]\nout[y, x] += out[y - 1, x] for y in range(1, H)"),
    "peak": ("clamp", "i32", "out = max(img[y, x] * y for y in range(H) for x in range(W))"),
}


def image(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def program(border, output, body, target="reference"):
    return lamina.compile(f"pipeline p(img: u8[H, W] border {border}) -> (out: {output}) {{\n{body}\n}}", target=target)


def check(program, whole, chunks):
    lazy, expected = program(da.from_array(whole, chunks)), program(whole)
    assert isinstance(lazy, da.Array) and (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(lazy.compute(), expected)
    return lazy


@pytest.mark.parametrize("name", CASES)
def test_chunks_change_nothing(name):
    assert check(program(*CASES[name], target="cpu"), image(23, 37), (7, 10)).npartitions > 1 or name == "peak"


@pytest.mark.parametrize("border", ["clamp", "mirror", "reflect", "wrap", "constant(7)"])
@pytest.mark.parametrize("shape", [(2, 5), (11, 9)])
def test_a_halo_may_be_wider_than_the_chunk_or_the_image(border, shape):
    assert check(program(border, "i32[H, W]", WIDE), image(*shape), (1, 2)).npartitions > 1


@pytest.mark.parametrize("name", ["histogram", "unsharp", "gray"])
def test_examples(name):
    check(lamina.load(EXAMPLES / f"{name}.lam", target="reference"), image(20, 30, 3), (8, 16, 3))


def test_a_chunk_reads_only_its_halo(monkeypatch):
    shapes, assembled = [], tasks.assembled
    monkeypatch.setattr(tasks, "assembled", lambda shape, *rest: shapes.append(tuple(shape)) or assembled(shape, *rest))
    program("mirror", "i32[H, W]", WIDE)(da.from_array(image(30, 30), 10)).compute()
    assert sorted(shapes) == sorted((rows, columns) for rows in (13, 16, 13) for columns in (13, 16, 13))


def test_a_read_outside_the_image_fails_as_it_does_whole():
    shifted = lamina.compile("pipeline p(a: u8[N], k: i32) -> (out: u8[N]) { out[x] = a[x + k] }", target="reference")
    np.testing.assert_array_equal(shifted(da.from_array(image(9), 4), 0).compute(), image(9))
    with pytest.raises(lamina.Error, match="`a` is read outside its extents"):
        shifted(da.from_array(image(9), 4), 1).compute()


def test_what_cannot_be_split_is_named():
    chunked = da.from_array(image(40, 40), 5)
    scans = CASES["scan"][2] + "\nout[y, x] += out[y, x - 1] for x in range(1, W)"
    with pytest.raises(lamina.Error, match="`out` has updates that must run in order"):
        program("clamp", "i32[H, W]", scans)(chunked)
    with dask.config.set({"array.chunk-size": 100}), pytest.raises(lamina.Error, match="`out` needs 40 x 40 elements"):
        program("clamp", "i32[H, W]", "out[y, x] = img[img[y, x], img[x, y]]")(chunked)


def test_the_manual_holds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)
    exec("\n".join(blocks("docs/large-images.md", "python")), {})
    check_commands("".join(blocks("docs/large-images.md", "console")), capsys)
    np.testing.assert_array_equal(zarr.open_array("out.zarr")[...], zarr.open_array("even.zarr")[...])


def test_the_command_runs_on_a_cluster_and_leaves_nothing_unfinished(command):
    whole, line = image(50, 60), f"run {EXAMPLES}/equalize.lam in.zarr -o"
    zarr.create_array("in.zarr", data=whole, chunks=(16, 16))
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        command(f"{line} out.zarr --scheduler {cluster.scheduler_address}")
    np.testing.assert_array_equal(zarr.open_array("out.zarr")[...], lamina.load(EXAMPLES / "equalize.lam")(whole))
    Path("in.zarr/c/1/1").write_bytes(b"damaged")
    command(f"{line} other.zarr --scheduler local", fails="a chunk of in.zarr could not be read")
    assert sorted(path.name for path in Path().iterdir()) == ["in.zarr", "out.zarr"]
