"""Counts, in compiled code, the work and the storage that schedules claim to save."""

from collections import Counter

import numpy as np
import pytest

import lamina
from lamina.passes.image.instruments.accesses import MAX_ACCESSES
from lamina.tools.explaining import measuring
from lamina.tools.explaining.report import Report

H, W = 24, 32
COLUMN = """
pipeline p(img: f32[H, W] border clamp) -> (out: f32[H, W]) {
  f[y, x] = sin(img[y, x])
  out[y, x] = f[y - 1, x] + f[y, x] + f[y + 1, x]
}
schedule p for cpu {
%s
}
"""
ROW_BYTES = 4 * W
STRIPS = "out.split(y, yo, yi, 8).parallel(yo)\n"


def image(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def counted(compiled, schedule, height=H, width=W):
    return measuring.count(compiled(COLUMN % schedule, img=image(height, width)))


@pytest.mark.parametrize(
    ("schedule", "rows_computed", "rows_stored"),
    [
        ("f.compute_root()", H + 2, H + 2),
        ("out.compute_root()\nf.compute_at(out, y)", 3 * H, 3),
        ("out.compute_root()\nf.store_root().compute_at(out, y)", H + 2, 4),
        ("out.compute_root()\nf.store_root().compute_at(out, y).fold_storage(y, 3)", H + 2, 3),
        (STRIPS + "f.compute_at(out, yo)", H + 2 * 3, 10),
        (STRIPS + "f.store_at(out, yo).compute_at(out, yi).vectorize(x, 8)", H + 2 * 3, 4),
    ],
)
def test_sliding_saves_evaluations_and_folding_saves_storage(compiled, schedule, rows_computed, rows_stored):
    counts = counted(compiled, schedule)
    assert counts.evaluations == {("f", 0): rows_computed * W, ("out", 0): H * W}
    assert counts.math_calls == {"sin": rows_computed * W}
    padded = counted(compiled, "f.compute_root()").peak_bytes // (H + 2)
    assert ROW_BYTES <= padded <= 2 * ROW_BYTES
    assert counts.peak_bytes == counts.stored_bytes["f"] == rows_stored * padded


def test_an_inlined_stage_is_evaluated_at_each_read(compiled):
    compilation = compiled(COLUMN % "out.compute_root()\nf.compute_inline()", img=image(H, W))
    counts = measuring.count(compilation)
    assert (counts.math_calls["sin"], counts.peak_bytes) == (3 * H * W, 0)
    assert Report(compilation, counts).per_point("f") == 3 * H / (H + 2)


def test_the_automatic_schedule_holds_no_more_for_a_taller_image(compiled):
    short, tall = (counted(compiled, "", height, 256) for height in (100, 2000))
    assert 0 < short.peak_bytes == tall.peak_bytes <= 16 * 4 * 256
    assert 2002 * 256 <= tall.math_calls["sin"] < 1.05 * 2000 * 256


def test_a_last_vector_that_overlaps_counts_again(compiled):
    counts = counted(compiled, "out.vectorize(x, 8)\nf.compute_root()", 5, 20)
    assert counts.evaluations["out", 0] == 5 * 24


def test_a_chain_frees_each_buffer_after_its_last_reader(compiled):
    source = """pipeline p(a: f32[N]) -> (out: f32[N]) {
      g(0) = a
      for j in range(1, 6) { g(j)[i] = g(j - 1)[i] + 1 }
      out[i] = g(5)[i]
    }
    schedule p for cpu { for j in range(1, 6) { g(j).compute_root() } }"""
    assert measuring.count(compiled(source, a=image(1000))).peak_bytes == 2 * 4000


def test_updates_and_the_rounds_of_a_repeat_are_counted(compiled):
    source = """pipeline step(a: f32[N]) -> (sums: f32[N]) {
      sums[i] = a[i]
      sums[i] += sums[N - 1 - i] for i in range(1, N)
    }
    pipeline p(a: f32[N], n: i32) -> (out: f32[N]) {
      out = a
      repeat n { out = step(out) }
    }"""
    compilation = compiled(source, a=image(64), n=5)
    counts = measuring.count(compilation)
    assert (counts.evaluations["out.sums", 0], counts.evaluations["out.sums", 1]) == (5 * 64, 5 * 63)
    assert Report(compilation, counts).per_point("out.sums") == 1


def test_a_trace_holds_each_value_at_its_point(compiled):
    source = """pipeline p(img: u8[H, W, 3] border clamp) -> (out: f32[H, W, 3]) {
      half[y, x, c] = img[y, x + 1, c] / 2
      out[y, x, c] = half[y, x, c] - half[y - 1, x, c]
    }
    schedule p for cpu { half.compute_root().fuse(c, x, i).vectorize(i, 8) }"""
    img = np.random.default_rng(0).integers(0, 256, (3, 20, 3), np.uint8)
    accesses, count = measuring.trace(compiled(source, img=img))
    memory = {("img", point): value for point, value in np.ndenumerate(img)}
    for verb, array, point, value, _ in accesses:
        assert memory.setdefault((array, point), value) == value if verb == "store" else memory[array, point] == value
    wanted = lamina.compile(source, target="reference")(img)
    assert all(memory["out", point] == value for point, value in np.ndenumerate(wanted))
    assert count == len(accesses)
    assert Counter((a.array, a.stage) for a in accesses if a.verb == "load") == {
        ("img", "half"): 240,
        ("half", "out"): 360,
    }


def test_a_long_trace_is_cut_short(compiled):
    source = "pipeline p(a: f32[N]) -> (out: f32[N]) { out[i] = a[i] }\nschedule p for cpu { out.compute_root() }"
    accesses, count = measuring.trace(compiled(source, a=image(MAX_ACCESSES)))
    assert (len(accesses), count, accesses[-1].point) == (MAX_ACCESSES, 2 * MAX_ACCESSES, (MAX_ACCESSES // 2 - 1,))
