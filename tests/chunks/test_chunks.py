"""Pipelines on Dask arrays give what they give on the whole image."""

import os
import signal
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import lamina
from lamina.chunks import layers
from tests.test_manual import blocks, check_commands

EXAMPLES = Path(__file__).parents[2] / "examples"
WIDE = "out[y, x] = sum(img[y + i, x - j] * (i + 2 * j) for i in range(-3, 4) for j in range(-3, 4))"
TWO_PASSES = "g[y, x] = sum(d * img[y + d, x] for d in range(-3, 3))\nout[y, x] = g[y, x - 2] - g[y, x + 3]"
WRAPPED_STAGE = "f: i32[H, W] border wrap\nf[y, x] = img[y + 1, x - 1]\nout[y, x] = f[y - 2, x - 2] - f[y + 2, x]"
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
    "rolled": ("clamp", "i32[H, W]", "out[y, x] = img[(y + H // 2) % H, (x - 3) % W] - img[y, (x + W - 1) % W]"),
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


def test_several_outputs_of_an_empty_or_a_full_image():
    both = lamina.compile(
        """pipeline p(img: u8[H, W] border mirror) -> (dx: i32[H, W], rows: i32[H], total: i64) {
          dx[y, x] = img[y, x + 1] - img[y, x - 1]
          rows[y] = 7
          rows[y] += dx[y, x] for x in range(W)
          total = sum(rows[y] * y for y in range(H))
        }""",
        target="reference",
    )
    for whole in image(19, 21), image(0, 21):
        np.testing.assert_equal(dask.compute(*both(da.from_array(whole, (5, 8)))), both(whole))


def test_empty_chunks_add_nothing_to_a_reduction():
    least = program("clamp", "i32", "out = min(img[y, x] for y in range(H) for x in range(W))")
    check(least, image(23, 37) | 8, ((0, 9, 0, 14), (30, 7, 0)))


def test_a_store_is_not_read_past_its_own_getitem():
    blur, stored = program("clamp", "i32[H, W]", WIDE), zarr.create_array({}, data=image(9, 9))
    halved = da.from_array(stored, 5, getitem=lambda array, region, **_: array[region] // 2)
    np.testing.assert_array_equal(blur(halved).compute(), blur(image(9, 9) // 2))


def test_a_masked_array_is_refused_as_it_is_whole():
    with pytest.raises(lamina.Error, match="its mask would be lost"):
        program("clamp", "i32[H, W]", WIDE)(da.ma.masked_less(da.from_array(image(9, 9), 5), 9))


def regions_read(monkeypatch):
    """The shape of each region that is read of a store."""
    shapes = []
    monkeypatch.setattr(layers, "_read", lambda store, region: shapes.append(store[region].shape) or store[region])
    return shapes


@pytest.mark.parametrize(("body", "target"), [(TWO_PASSES, "reference"), (WRAPPED_STAGE, "cpu")])
def test_a_wrapped_corner_reads_only_the_other_corners(body, target):
    with dask.config.set({"array.chunk-size": 100}):  # or it would be allowed the whole image
        check(program("wrap", "i32[H, W]", body, target), image(50, 47), (10, 9))


def test_a_warp_reads_only_the_box_that_it_lands_in(monkeypatch):
    warp = lamina.load(EXAMPLES.parent / "lamina/library/geometry.lam", entry="warp_affine_linear", target="reference")
    whole, turn, shapes = image(60, 60), np.float32([[0.8, 0.6, -9], [-0.6, 0.8, 20]]), regions_read(monkeypatch)
    lazy = warp(da.from_zarr(zarr.create_array({}, data=whole, chunks=(5, 5)), chunks=20), turn, 50, 55)
    np.testing.assert_array_equal(lazy.compute(), warp(whole, turn, 50, 55))
    assert max(map(max, shapes)) <= 20 * 1.4 + 3


def test_blocks_are_read_again_after_a_reduction_and_not_kept(monkeypatch):
    body = "g[y, x] = img[y - 1, x + 1] + img[y + 1, x - 1]\nm = max(g[y, x] for y in range(H) for x in range(W))"
    level, shapes = program("clamp", "i32[H, W]", f"{body}\nout[y, x] = m - g[y, x]"), regions_read(monkeypatch)
    lazy = level(da.from_zarr(zarr.create_array({}, data=image(30, 30), chunks=(10, 10))))
    np.testing.assert_array_equal(lazy.compute(), level(image(30, 30)))
    assert shapes == [(10, 10)] * 18


def test_a_chunk_reads_only_its_halo(monkeypatch):
    shapes, assembled = [], layers.assembled
    monkeypatch.setattr(
        layers, "assembled", lambda shape, *rest: shapes.append(tuple(shape)) or assembled(shape, *rest)
    )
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


def test_the_command_leaves_nothing_unfinished(command):
    zarr.create_array("in.zarr", data=image(50, 60), chunks=(16, 16))
    line = f"run {EXAMPLES}/kmeans.lam in.zarr -o out.zarr --target reference --scheduler"
    command(f"{line} local", fails="is carried by a `repeat`.*give --scheduler none")
    command(f"{line} none")
    before = zarr.open_array("out.zarr")[...]
    Path("in.zarr/c/1/1").write_bytes(b"damaged")
    command(f"{line} local".replace("kmeans", "equalize"), fails="a chunk of in.zarr could not be read")
    assert sorted(path.name for path in Path().iterdir()) == ["in.zarr", "out.zarr"]
    np.testing.assert_array_equal(zarr.open_array("out.zarr")[...], before)


def test_two_worker_processes_give_the_same_though_one_is_killed(command, tmp_path):
    whole, equalize, marker = image(50, 60), lamina.load(EXAMPLES / "equalize.lam"), tmp_path / "killed"
    zarr.create_array("in.zarr", data=whole, chunks=(16, 16))

    def fatal_once(block, block_id):
        if block_id == (2, 1) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with LocalCluster(n_workers=2, **settings) as cluster:
        command(f"run {EXAMPLES}/equalize.lam in.zarr -o out.zarr --scheduler {cluster.scheduler_address}")
        with Client(cluster):
            found = equalize(da.from_zarr("in.zarr").map_blocks(fatal_once, meta=whole[:0])).compute()
    assert marker.exists()
    np.testing.assert_array_equal([found, zarr.open_array("out.zarr")[...]], [equalize(whole)] * 2)
