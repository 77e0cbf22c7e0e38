"""Any layout in memory gives the result that NumPy would."""

import functools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import lamina

SOURCE = """
pipeline copy(img: u16[H, W, 3]) -> (out: u16[H, W, 3]) { out[y, x, c] = img[y, x, c] }
pipeline flip(img: i32[W]) -> (out: i32[W]) { out[x] = img[W - 1 - x] }
pipeline both(img: i32[W]) -> (plus: i32[W], minus: i32[W]) {
  plus[x] = img[x] + 1
  minus[x] = -plus[x]
}
pipeline rows(img: i32[H, W] border clamp) -> (out: i32[H]) { out[y] = sum(img[y, x] for x in range(W)) }
pipeline down(img: i32[H, W]) -> (out: i32[H, W]) {
  out[y, x] = img[y, x]
  out[y, x] += out[y - 1, x] for y in range(1, H)
}
pipeline invert(img: u8[H, W]) -> (out: u8[H, W]) { out[y, x] = 255 - img[y, x] }
"""


def unaligned(a):
    return np.ndarray(a.shape, a.dtype, bytearray(b"\0" + a.tobytes()), 1)


VIEWS = {
    "dense": lambda a: a,
    "channels reversed": lambda a: a[..., ::-1],
    "columns reversed": lambda a: a[:, ::-1],
    "rows reversed": lambda a: a[::-1],
    "rows skipped": lambda a: a[::3],
    "cropped": lambda a: a[1:-1, 2:-3],
    "one column": lambda a: a[:, 4:5],
    "transposed": lambda a: a.transpose(1, 0, 2),
    "fortran": np.asfortranarray,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "no rows": lambda a: a[:0],
    "no columns": lambda a: a[:, :0],
}


@pytest.fixture(scope="module", params=["reference", "cpu"])
def program(request):
    return functools.cache(lambda entry: lamina.compile(SOURCE, entry=entry, target=request.param))


def picture():
    return np.arange(7 * 41 * 3, dtype=np.uint16).reshape(7, 41, 3)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_read(program, view):
    img = VIEWS[view](picture())
    img.flags.writeable = False
    result = program("copy")(img)
    assert np.array_equal(result, img)
    assert result.dtype == np.uint16 and result.flags.c_contiguous and result.flags.writeable
    assert not np.shares_memory(result, img)


@pytest.mark.parametrize("shape", [(1, 5, 3), (4, 1, 3), (4, 5, 1)])
def test_a_broadcast_input_is_read(program, shape):
    img = np.broadcast_to(np.arange(np.prod(shape), dtype=np.uint16).reshape(shape), (4, 5, 3))
    assert np.array_equal(program("copy")(img), img)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_written_and_nothing_around_it(program, view):
    whole, expected = picture(), picture()
    out = VIEWS[view](whole)
    img = np.random.default_rng(0).integers(0, 65536, out.shape, np.uint16)
    VIEWS[view](expected)[...] = img
    assert program("copy")(img, out=out) is out
    assert np.array_equal(out, img) and np.array_equal(whole, expected)


def test_in_place(program):
    a = np.array([1, 2, 3, 4], np.int32)
    program("flip")(a, out=a)
    assert a.tolist() == [4, 3, 2, 1]


def test_overlap_is_judged_at_each_call(program):
    """These calls have the same layouts, and differ only in their addresses."""
    for start in (200, 199, 150, 101, 100, 99, 1, 0):
        line = np.arange(300, dtype=np.int32)
        expected = line.copy()
        expected[start : start + 100] = line[100:200][::-1]
        program("flip")(line[100:200], out=line[start : start + 100])
        assert np.array_equal(line, expected), start


def test_an_output_may_be_its_input_upside_down(program):
    img = picture()
    program("copy")(img, out=img[::-1])
    assert np.array_equal(img, picture()[::-1])


def test_overlapping_outputs_are_written_in_order(program):
    line = np.zeros(4, np.int32)
    program("both")(np.array([1, 2, 3], np.int32), out=(line[:3], line[1:]))
    assert line.tolist() == [2, -2, -3, -4]


def test_an_output_that_overlaps_itself_is_written_as_numpy_would(program):
    img, line, expected = np.ones((3, 4), np.int32), np.zeros(6, np.int32), np.zeros(6, np.int32)
    as_strided(expected, (3, 4), (4, 4))[...] = img.cumsum(0)
    program("down")(img, out=as_strided(line, (3, 4), (4, 4)))
    assert np.array_equal(line, expected)


def test_an_empty_input_may_give_a_full_output(program):
    assert program("rows")(np.empty((3, 0), np.int32)).tolist() == [0, 0, 0]


def test_a_large_result_starts_on_a_cache_line():
    invert = lamina.compile(SOURCE, entry="invert")
    results = [invert(np.zeros((200, 100 + n), np.uint8)) for n in range(8)]
    assert [result.ctypes.data % 64 for result in results] == [0] * 8


def test_an_array_above_2_gib():
    img = np.zeros((33_000, 66_000), np.uint8)  # untouched pages cost no memory
    img[0, 1], img[-1, -1], img[32_600, 5] = 1, 2, 3
    out = lamina.compile(SOURCE, entry="invert")(img)
    assert out.nbytes > 2**31
    assert (out[0, 1], out[-1, -1], out[32_600, 5]) == (254, 253, 252)
    assert np.flatnonzero(out.min(axis=1) != 255).tolist() == [0, 32_600, 32_999]
