"""What a call accepts and returns, on every target."""

import array
import functools

import numpy as np
import pytest

import lamina

SOURCE = """
pipeline add(img: u8[H, W], k: i8 = 1) -> (out: i16[H, W]) { out[y, x] = img[y, x] + k }
pipeline pair(a: i32[N], b: i32[N + 1]) -> (out: i32[N], total: i64) {
  out[i] = a[i] + b[i + 1]
  total = sum(a[i] for i in range(N))
}
pipeline scalars(flag: bool, half: f16, single: f32, double: f64, big: i64) -> (out: f64[5]) {
  out[i] = 0.0
  out[0] = f64(flag)
  out[1] = f64(half)
  out[2] = f64(single)
  out[3] = double
  out[4] = f64(big >> 40)
}
pipeline grid(rows: i64, scale: f32 = 1.0) -> (out: f64[rows, i32(rows * scale)]) { out[y, x] = f64(10 * y + x) }
pipeline root(v: f32) -> (out: f32) {
  assert v >= 0, "v must not be negative"
  out = sqrt(v)
}
"""
IMG = np.arange(6, dtype=np.uint8).reshape(2, 3)
SCALARS = {"flag": True, "half": 0, "single": 0, "double": 0, "big": 0}


@pytest.fixture(scope="module", params=["reference", "cpu"])
def program(request):
    return functools.cache(lambda entry: lamina.compile(SOURCE, entry=entry, target=request.param))


def test_arguments_go_by_position_by_name_or_by_default(program):
    add = program("add")
    assert np.array_equal(add(IMG), IMG + 1)
    for result in (add(IMG, -2), add(IMG, k=-2), add(k=np.int64(-2), img=IMG), add(IMG, np.array(-2))):
        assert result.dtype == np.int16 and np.array_equal(result, IMG.astype(int) - 2)


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ((), {}, r"needs a value for `img`\n.*add\(img: u8\[H, W\], k: i8 = 1\)"),
        ((IMG, 1, 2), {}, "has 2 parameters, but got 3 arguments"),
        ((IMG,), {"j": 1}, "has no parameter `j`"),
        ((IMG, 1), {"k": 1}, "`k` is given twice"),
        ((IMG.astype(np.int8),), {}, r"`img` must be u8\[H, W\], found i8\[2, 3\]"),
        ((IMG[0],), {}, r"must be u8\[H, W\], found u8\[3\]"),
        ((IMG.astype(np.complex64),), {}, "complex64, which Lamina does not have"),
        ((IMG.astype(object),), {}, "object, which Lamina does not have"),
        ((IMG.tolist(),), {}, "must be an array in CPU memory, found list"),
        ((None,), {}, "must be an array in CPU memory, found NoneType"),
        ((np.ma.masked_equal(IMG, 2),), {}, "masked array"),
        ((np.broadcast_to(np.uint8(0), (1, 2**31)),), {}, "an extent is at most 2147483647"),
        ((IMG, 128), {}, "an integer from -128 to 127, found 128"),
        ((IMG, 2.0), {}, "an integer from -128 to 127, found 2.0"),
        ((IMG, "2"), {}, "found '2'"),
        ((IMG, 10**5000), {}, "an integer from -128 to 127"),
        ((IMG, IMG), {}, "found a value of type ndarray"),
        ((IMG,), {"out": IMG}, r"`out` must be i16\[H, W\], found u8\[2, 3\]"),
        ((IMG,), {"out": np.empty((3, 2), np.int16)}, r"must be \[2, 3\], since H = 2 and W = 3"),
        ((IMG,), {"out": np.broadcast_to(np.int16(0), (2, 3))}, "`out` is read-only"),
        ((IMG,), {"out": ()}, "has 1 output, but `out` holds 0 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_is_explained(program, positional, named, message):
    with pytest.raises(lamina.Error, match=message):
        program("add")(*positional, **named)


def test_an_output_made_read_only_after_a_call_is_refused(program):
    out = np.empty((2, 3), np.int16)
    assert program("add")(IMG, out=out) is out
    out.flags.writeable = False
    with pytest.raises(lamina.Error, match="read-only"):
        program("add")(IMG, out=out)


def test_buffers_and_dlpack_are_read_and_written(program):
    class Tensor:
        def __init__(self, values):
            self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    out, total = array.array("i", [0, 0]), np.zeros((), np.int64)
    results = program("pair")(array.array("i", [1, 2]), Tensor(np.array([0, 10, 20], np.int32)), out=(out, total))
    assert list(out) == [11, 22] and total == 3
    assert type(results[1]) is np.int64


def test_extents_are_checked_against_each_other(program):
    with pytest.raises(lamina.Error, match=r"`b` must be .*\n.*must be \[3\], since N = 2"):
        program("pair")(np.zeros(2, np.int32), np.zeros(2, np.int32))


def test_every_kind_of_scalar_reaches_the_code(program):
    result = program("scalars")(np.True_, 0.1, 0.1, 0.1, -(2**63))
    assert result.tolist() == [1, float(np.float16(0.1)), float(np.float32(0.1)), 0.1, -(2**23)]
    assert program("scalars")(False, -np.inf, 3, np.float32(0.5), 0).tolist() == [0, -np.inf, 3, 0.5, 0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("flag", 2), ("half", 7e4), ("single", 1e39), ("double", 10**400), ("big", 2**63)],
    ids=lambda v: str(v)[:6],
)
def test_a_scalar_must_fit_its_type(program, name, value):
    with pytest.raises(lamina.Error, match=f"`{name}` is"):
        program("scalars")(**SCALARS | {name: value})


def test_output_extents_follow_scalar_arguments(program):
    grid = program("grid")
    assert grid(2).tolist() == [[0, 1], [10, 11]]
    assert [grid(2, scale).shape for scale in (1.5, 0.5, 0)] == [(2, 3), (2, 1), (2, 0)]


@pytest.mark.parametrize(
    ("rows", "message"), [(-1, "cannot be negative"), (2**31, "above"), (2**31 - 1, "memory"), (2**26, "memory")]
)
def test_impossible_outputs_are_errors(program, rows, message):
    with pytest.raises(lamina.Error, match=message):
        program("grid")(rows)


def test_a_failed_assertion_is_an_error_and_the_next_call_works(program):
    with pytest.raises(lamina.Error, match="v must not be negative"):
        program("root")(-1)
    result = program("root")(9)
    assert type(result) is np.float32 and result == 3
