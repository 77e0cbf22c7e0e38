"""Schedules that random programs found to be hard, cut down."""

import numpy as np

import lamina
from tests.schedules.programs import image


def check(body, lines, *sizes):
    text = f"pipeline p(img: u8[H, W] border clamp) -> (out: i32[H, W]) {{{body}}}\nschedule p for cpu {{{lines}}}"
    compiled, reference = lamina.compile(text), lamina.compile(text, target="reference")
    for size in sizes:
        np.testing.assert_array_equal(compiled(image(*size)), reference(image(*size)))


def test_a_stage_read_through_a_wrapped_border_does_not_slide_in_an_outer_loop():
    body = """
    f: i32[H, W] border wrap
    f[y, x] = 3 * img[y, x] + 1
    out[y, x] = f[y + 2, x]
    """
    check(body, "f.store_root().compute_at(out, x)", (7, 3))


def test_the_last_unrolled_vectors_of_a_fused_loop_leave_no_point_out():
    body = "out[y, x] = sum(img[y + j, x] for j in range(W % 7 + 1))"
    check(body, "out.fuse(x, y, t).vectorize(t, 16).unroll(t, 3)", (19, 11))
