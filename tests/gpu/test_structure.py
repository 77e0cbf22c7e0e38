"""What the automatic GPU schedule asks of memory, read from the IR. None of this needs a driver."""

import pytest

from lamina import api, compiler
from lamina.text import Document
from tests.gpu.traffic import traffic_of
from tests.programs.support import EXAMPLES

H, W = 600, 1000
PIXELS = H * W

TRANSPOSE = "pipeline main(img: {0}[H, W]) -> (out: {0}[W, H]) {{ out[x, y] = img[y, x] }}"
TOTAL = "pipeline main(img: f32[H, W]) -> (out: f32) { out = sum(img[y, x] for y in range(H) for x in range(W)) }"
ROW_SUMS = "pipeline main(img: f32[H, W]) -> (out: f32[H]) { out[y] = sum(img[y, x] for x in range(W)) }"
COLUMN_SUMS = "pipeline main(img: f32[H, W]) -> (out: f32[W]) { out[x] = sum(img[y, x] for y in range(H)) }"
PREFIX = """pipeline main(img: i32[N]) -> (out: i64[N]) {
  out[i] = img[i]
  out[i] += out[i - 1] for i in range(1, N)
}"""
PRODUCT = """pipeline main(a: f32[H, K], b: f32[K, W]) -> (out: f32[H, W]) {
  out[i, j] = sum(a[i, k] * b[k, j] for k in range(K))
}"""
CONVOLUTION = """network main(x: f32[1, 56, 56, 16]) weights random(0) { Conv2D(128, 3, padding="same") }"""


def traffic(text, row=W, out_row=None, **numbers):
    text = EXAMPLES[text].read_text() if text in EXAMPLES else text
    request = api._request(text, "main.lam", False, None, "cpu", False, None)
    module = Document(compiler.emit(request, "gpu"), "main.mlir").module
    return traffic_of(module, H=H, W=W, img_stride=row, out_stride=out_row or row, **numbers)


@pytest.mark.parametrize(
    ("program", "least", "strides"),
    [
        ("blur", 4 * PIXELS, {}),
        ("harris", 8 * PIXELS, {}),
        ("histogram", 3 * PIXELS + 3 * 256 * 4, {"row": 3 * W, "counts_stride": 256}),
        (TRANSPOSE.format("f32"), 8 * PIXELS, {"out_row": H}),
        (TRANSPOSE.format("u8"), 2 * PIXELS, {"out_row": H}),
        ("gray", 4 * PIXELS, {"row": 3 * W, "out_row": W}),
        (TOTAL, 4 * PIXELS, {}),
        (ROW_SUMS, 4 * PIXELS, {}),
        (COLUMN_SUMS, 4 * PIXELS, {}),
    ],
    ids=["blur", "harris", "histogram", "transpose-f32", "transpose-u8", "gray", "total", "row-sums", "column-sums"],
)
def test_global_memory_is_passed_over_about_once_by_neighbouring_threads(program, least, strides):
    found = traffic(program, **strides)
    assert least <= found.global_bytes <= 1.5 * least
    assert found.coalescing > 0.9


def test_plain_schedules_fail_those_measures():
    blur, tile = EXAMPLES["blur"].read_text(), "gpu_tile(x, y, xi, yi, 32, 8)"
    apart = traffic(f"{blur}\nschedule blur for gpu {{\n out.{tile}\n bx.compute_root().{tile}\n}}")
    assert apart.global_bytes > 3 * 4 * PIXELS and apart.coalescing > 0.9
    direct = f"{TRANSPOSE.format('f32')}\nschedule main for gpu {{ out.gpu_tile(y, x, yi, xi, 32, 8) }}"
    assert traffic(direct, out_row=H).coalescing < 0.6


def test_a_transposed_tile_is_padded_against_bank_conflicts():
    assert traffic(TRANSPOSE.format("f32"), out_row=H).bank_conflicts == 1


def test_a_pointwise_thread_loads_a_vector():
    found = traffic("pipeline main(img: f32[H, W]) -> (out: f32[H, W]) { out[y, x] = 2 * img[y, x] }")
    assert found.widest_load == 16 and len(found.launches) == 1


def test_a_histogram_counts_in_local_memory():
    assert traffic("histogram", row=3 * W, counts_stride=256).global_atomics < 3 * PIXELS / 32


def test_no_thread_takes_much_of_a_long_reduction_or_scan():
    assert traffic(TOTAL).longest_loop <= 32
    found = traffic(PREFIX, N=PIXELS)
    assert found.longest_loop <= 32 and max(found.launches) >= PIXELS and found.coalescing > 0.9


def test_scans_along_rows_are_coalesced_too():
    assert traffic("iir_blur").coalescing > 0.9


def test_products_keep_a_block_of_results_in_registers():
    terms = 40
    found = traffic(PRODUCT, K=terms, a_stride=terms, b_stride=W)
    assert found.global_bytes < 8 * PIXELS * terms / 4 and found.coalescing > 0.9
