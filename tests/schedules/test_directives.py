"""Each directive, where it is legal: the result stays the same, and the loops are as it says."""

import re

import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import as_tuple, call_guarded
from tests.schedules.programs import emitted, image, source

ROWS = "out.split(y, yo, yi, 8)\nbx.store_at(out, yo).compute_at(out, yi)"
TILED = "out.tile(j, i, jo, io, ji, ii, 8, 2)"

# A program, its schedule, and a pattern for the `affine` level.
CASES = [
    ("blur", "out.split(x, xo, xi, 5).reorder(xo, y, xi)", ""),
    ("blur", "out.split_evenly(y, yo, yi, 6).distribute(yo, task, part)", "lamina.parallel"),
    ("blur", "out.tile(x, y, xi, yi, 8, 3).fuse(x, y, t).parallel(t).vectorize(xi)", r"lamina.vectorize = 8\b"),
    ("blur", "out.unroll(y, 2).vectorize(x, 4).prefetch(img, y, 2)", "memref.prefetch"),
    (
        "blur",
        "out.gpu_tile(x, y, xo, yo, xi, yi, 4, 4)\nbx.compute_at(out, xo).store_in(stack)",
        r"memref.alloc\(\) .*memref<\d+x",
    ),
    (
        "blur",
        "out.gpu_blocks(y).gpu_threads(x)\nbx.compute_root().reorder_storage(y, x).bound(x, 0, W)",
        "memref.alloc",
    ),
    ("blur", f"{ROWS}.fold_storage(y, 3)", ""),
    ("blur", "bx.store_root().compute_at(out, x)", ""),
    ("blur", "img.in(bx).compute_at(out, y).vectorize(x, 16)\nbx.compute_inline()", "img_staged"),
    ("blur", "bx.in().compute_at(out, y)\nbx.compute_at(bx.in(), x).store_in(register)", "bx_staged"),
    ("chain", "first.compute_at(out, y)\nunused.parallel(y)\nunused.table.unroll(x)", "%first"),
    ("histogram", "counts.vectorize(level, 8).update(0).reorder(y, x)\nkey.compute_at(counts, x)", "%key"),
    ("histogram", "counts.update(0).split(y, yo, yi, 4).rfactor(yo, u).update(0).parallel(u)", "counts_parts"),
    ("histogram", "counts.update(0).split(x, xo, xi, 4).rfactor(xi, u).update(0).vectorize(u)", "counts_parts"),
    ("histogram", "counts.update(0).unroll(x, 2)", r"\A(?!.*counts_private)"),
    ("scan", "down.compute_at(out, x)\nout.reorder(y, x).parallel(x, 4)", "lamina.parallel"),
    ("scan", "down.update(0).reorder(x, y).vectorize(x, 8).unroll(y, 2)", ""),
    ("product", "out.unroll(k, 4).vectorize(j, 8)", ""),
    ("product", "out.split(k, ko, ki, 8).vectorize(ki)", "lamina.reduction"),
    ("product", f"{TILED}.reorder(ji, ii, k).vectorize(ji).unroll(ii)", r"\A(?!.*out_sum)"),
    ("product", "out.reorder(j, k, i).vectorize(j, 8).parallel(i)\nturned.compute_at(out, k)", "out_sum"),
    ("product", f"{TILED}.split(k, ko, ki, 4).reorder(ji, ii, ki, jo, io, ko).vectorize(ji).unroll(ii)", "for %ko"),
    ("product", "out.split(k, ko, ki, 4).rfactor(ko, u).compute_at(out, i)", "out_parts"),
    ("product", "out.distribute(i, task, i, 1).read_ahead(img, i)", r"for %k.*memref.prefetch %img"),
    ("window", "most.reorder(j, x, k).unroll(j)\nbest.unroll(y, 2)", "most_max"),
    ("window", "most.split(k, ko, ki, 2).reorder(ko, j, ki).unroll(ki)", r"\A(?!.*most_across)"),
    ("window", "most.vectorize(k)", "lamina.reduction"),
    ("floats", "total.vectorize(x, 8).rfactor(y, u).parallel(u)\ncolumns.reorder(x, y).vectorize(x, 8)", "total_parts"),
    ("floats", "bins.update(0).rfactor(y).update(0).parallel(y)", "bins_parts"),
    ("rounds", "state.b.parallel(y)", "state_staged"),
    ("lookup", "row.compute_at(out, y)", "%row"),
]


@pytest.mark.parametrize(("program", "lines", "pattern"), CASES)
def test_a_legal_schedule_keeps_the_result(program, lines, pattern):
    text = source(program, lines)
    reference, compiled = lamina.compile(text, target="reference"), lamina.compile(text, threads=3)
    for size in [(1, 1), (2, 9), (19, 37)]:
        expected = as_tuple(reference(image(*size)))
        for found, wanted in zip(call_guarded(compiled, {"img": image(*size)}, expected, "end"), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-6 * (wanted.dtype.kind == "f"))
    assert not pattern or re.search(pattern, emitted(text, "affine"), re.DOTALL)


def test_a_placed_stage_still_reports_a_bad_read():
    compiled = lamina.compile(source("lookup", "row.compute_at(out, y)").replace("(H > 4)", "2"))
    with pytest.raises(lamina.Error, match="`img` is read outside its extents"):
        compiled(image(5, 40))


@pytest.mark.parametrize("lines", ["out.reorder(x, i)", "out.unroll(i, 4)", "out.split(i, io, ii, 4).rfactor(ii)"])
def test_a_long_float_sum_stays_accurate(lines):
    text = "pipeline p(v: f32[N]) -> (out: f32[2]) { out[x] = sum(v[i] * (x + 1) for i in range(N)) }"
    found = lamina.compile(f"{text}\nschedule p for cpu {{ {lines} }}")(np.full(1 << 21, 0.1, np.float32))
    np.testing.assert_allclose(found, np.float64(np.float32(0.1)) * (1 << 21) * np.array([1, 2]), rtol=5e-6)  # not 1e-2


def test_strict_floats_keep_their_order_in_any_legal_schedule():
    text = source("floats", "columns.split(y, yo, yi, 4).reorder(yi, x, yo).unroll(yi)\ntotal.unroll(x, 3)")
    found, wanted = (lamina.compile(text, target=t, strict_fp=True)(image(150, 7)) for t in ("cpu", "reference"))
    assert [each.tobytes() for each in found] == [each.tobytes() for each in wanted]
