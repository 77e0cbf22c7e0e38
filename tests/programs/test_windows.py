"""The rewrites of windows keep the results, with each border and at lengths either side of every block size."""

import numpy as np
import pytest

import lamina
from lamina.analysis.expr import symbol
from lamina.passes.image.windows.medians import median_of_lines
from lamina.scalars import I64, Element
from tests.analysis.trees import evaluate

SIZES = [(0, 0), (1, 1), (2, 5), (13, 3), (19, 83)]


def assert_matches_reference(text, dtype, *argument_lists, poison=()):
    compiled, reference = lamina.compile(text), lamina.compile(text, target="reference")
    for size in SIZES:
        img = np.random.default_rng(size).integers(0, 256, size).astype(dtype)
        img[: size[0] // 2, : size[1] // 2] = 255  # where narrow lanes would overflow
        for position, value in enumerate(poison if img.size > 100 else ()):
            img[5, 40 * position + 7] = value
        for arguments in argument_lists:
            found, wanted = compiled(img, *arguments), reference(img, *arguments)
            tolerance = {"rtol": 1e-5, "atol": 1e-2} if wanted.dtype.kind == "f" else {"rtol": 0}
            np.testing.assert_allclose(found, wanted, **tolerance, err_msg=f"{size} {arguments}")


@pytest.mark.parametrize(
    ("kind", "element", "border"), [("sum", "u8", "mirror"), ("sum", "f32", "wrap"), ("min", "u8", "constant(90)")]
)
def test_window_of_any_length(kind, element, border):
    is_float = element == "f32"
    total = element if is_float else "i32"
    text = f"""pipeline p(img: {element}[H, W] border {border}, n: i8) -> (out: {total}[H, W]) {{
      out[y, x] = {kind}(img[y - i, x + j - n] for i in range(-1, n) for j in range(n + 1))
    }}"""
    lengths = [(n,) for n in (0, 1, 3, 8, 14, 24, *([-3] if kind == "sum" else []))]
    assert_matches_reference(text, "f4" if is_float else "u1", *lengths, poison=[np.nan, np.inf] if is_float else ())


@pytest.mark.parametrize("border", ["clamp", "constant(7)", "mirror"])
def test_resampling_far_beyond_the_image(border):
    text = f"""pipeline p(img: u8[H, W] border {border}, scale: f32, shift: f32) -> (out: f32[2 * H, 2 * W]) {{
      out[y, x] = sum((i + 0.5) * (1.5 - j) * img[i32(scale * y) + i, i32(floor(scale * x + shift)) - j]
                      for i in range(2) for j in range(-1, 3))
    }}"""
    assert_matches_reference(text, "u1", (0.5, -9.0), (-2.0, 100.0), (0.25, 1e30), (1.0, np.nan))


@pytest.mark.parametrize(("rows", "columns"), [(2, 2), (3, 3), (2, 5), (4, 3), (5, 5), (7, 7), (2, 9)])
def test_median_network_is_right_for_zeros_and_ones(rows, columns):
    """Which proves it right for any values. Its lines come sorted, so each is a count of ones."""
    ones = np.random.default_rng(0).integers(0, columns + 1, (rows, 20_000))
    leaves = {symbol("v", I64): np.int64(j >= columns - ones[i]) for i in range(rows) for j in range(columns)}
    lines = [list(leaves)[at : at + columns] for at in range(0, len(leaves), columns)]
    wanted = np.sort(list(leaves.values()), axis=0)[len(leaves) // 2]
    assert np.array_equal(evaluate(median_of_lines(lines), leaves), wanted)


def test_a_stage_read_through_a_table_of_indices_keeps_its_bounds():
    text = """pipeline p(img: u8[H, W] border clamp, width: u8) -> (out: f32[H, 3 * W]) {
      root[y, x] = exp(sqrt(img[y, x]) / 16) + x
      out[y, x] = root[y, x * W // max(3 * W, width)] + root[y, x * W // max(3 * W, width) + 1]
    }"""
    assert_matches_reference(text, "u1", (0,), (255,))


@pytest.mark.parametrize(
    "schedule",
    [
        "",
        "total.compute_root().split(y, yo, yi, 4).parallel(yo).vectorize(x, 8)",
        "out.split(y, yo, yi, 3)\n total.store_root().compute_at(out, yo)\n cubes.store_root().compute_at(out, yo)",
        "total.store_root().compute_at(out, y)\n cubes.compute_at(out, y)",
        "total.store_root().compute_at(out, y).fold_storage(y, 2)\n"
        "cubes.store_root().compute_at(out, y).fold_storage(y, 9)",
    ],
)
def test_running_sum_finds_the_row_before_it(schedule):
    text = f"""pipeline p(img: u8[H, W] border mirror) -> (out: i64[H, W]) {{
      cubes[y, x] = img[y, x] ** 3 // 7 + y
      total[y, x] = sum(cubes[y - i, x] for i in range(-3, 6))
      out[y, x] = total[y, x - 1] - total[y + 1, x]
    }}
    schedule p for cpu {{ {schedule} }}"""
    assert_matches_reference(text, "u1", ())


def test_an_assertion_narrows_a_parameter_only_where_it_has_held():
    text = """pipeline p(img: u8[H, W] border clamp, n: i32, rounds: i32) -> (out: i64[H, W]) {
      repeat rounds { assert n < 2, "in a round" }
      assert -2 < n <= 9, "too long"
      out[y, x] = (sum(img[y + i, x] for i in range(n)) << 6 * n) // n
    }"""
    assert_matches_reference(text, "u1", (-1, 1), (0, 0), (1, 1), (3, 0), (9, 0))
    with pytest.raises(lamina.Error, match="too long"):
        lamina.compile(text)(np.zeros((1, 1), np.uint8), 10, 0)


def test_rows_that_run_together_keep_their_parity():
    text = """pipeline p(img: u8[H, W] border clamp) -> (out: u8[2 * H, W]) {
      odd[y, x] = img[y // 2, x] + y % 4 * img[(y + 1) // 2, x]
      out[y, x] = odd[y - 1, x] // 4
    }
    schedule p for cpu {
      odd.compute_root().split(y, t, y, ROWS).split(y, y, j, 4).reorder(j, x, y, t).vectorize(x, 8).unroll(j)
    }"""
    for rows in (8, 5):
        assert_matches_reference(text.replace("ROWS", str(rows)), "u1", ())


@pytest.mark.parametrize(("element", "border"), [("u8", "mirror"), ("f32", "clamp"), ("f32", "constant(9)")])
def test_weights_that_neighbours_give_each_other(element, border):
    text = f"""pipeline p(img: {element}[H, W] border {border}, k: f32) -> (out: f32[H, W]) {{
        out[y, x] = sum(exp(k * abs(img[y + i, x + j] - img[y, x])) * (img[y + i, x + j] + 3 * i - j)
                        for i in range(-1, 2) for j in range(-2, 3))
    }}"""
    assert_matches_reference(text, Element[element].dtype, [-0.01])
