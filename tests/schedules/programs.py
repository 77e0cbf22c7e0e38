"""Small programs for schedules to be tried on."""

import numpy as np

from lamina import compiler
from lamina.runtime.artifact import Request

CALLEE = """pipeline shifted(a: u8[H, W] border wrap) -> (b: u8[H, W]) { b[y, x] = a[y - 1, x] // 2 + a[y, x + 1] // 2 }
schedule shifted for cpu { a.in().compute_at(b, y) }
"""
PROGRAMS = {
    "blur": """(img: u8[H, W] border clamp) -> (out: u8[H, W]) {
      bx[y, x] = img[y, x - 1] + img[y, x] + img[y, x + 1]
      out[y, x] = (bx[y - 1, x] + bx[y, x] + bx[y + 1, x]) // 9
    }""",
    "chain": """(img: u8[H, W] border clamp) -> (out: u8[H, W], other: i32[H, W]) {
      shared[y, x] = img[y, x] * 3
      first[y, x] = shared[y, x - 1] + shared[y, x + 1]
      unused[y, x] = first[y, x] + 1
      between[y, x] = sum(first[y + d, x] for d in range(W % 3 + 2))
      out[y, x] = between[y, x] % 251
      other[y, x] = shared[y, x]
    }""",
    "histogram": """(img: u8[H, W]) -> (counts: i32[256]) {
      key[y, x] = img[y, x] // 2 + 3
      counts[level] = 0
      counts[key[y, x]] += 1 for y in range(H) for x in range(W) if img[y, x] != 7
    }""",
    "scan": """(img: u8[H, W]) -> (out: i32[H, W]) {
      down: i32[H, W]
      down[y, x] = img[y, x]
      down[y, x] += down[y - 1, x] // 2 for y in range(1, H)
      out[y, x] = down[y, x] + 1
    }""",
    "product": """(img: u8[H, W]) -> (out: i64[H, H]) {
      turned[k, j] = img[j, k] - 9
      out[i, j] = sum(img[i, k] * turned[k, j] for k in range(W))
    }""",
    "window": """(img: u8[H, W] border clamp) -> (out: i32[H, W], best: i32[H]) {
      most[y, x] = max(img[y + j, x + k] for j in range(-1, 2) for k in range(-2, 3))
      out[y, x] = most[y, x - 1] + most[y, x + 1]
      best[y] = argmax(img[y, x] for x in range(W))
    }""",
    "floats": """(img: u8[H, W]) -> (total: f32, wide: f64[W], columns: f32[W], bins: f32[4]) {
      total = sum(img[y, x] / 3 for y in range(H) for x in range(W))
      wide[x] = sum(f64(img[y, x]) for y in range(H))
      columns[x] = sum(img[y, x] / 3 for y in range(H))
      bins[b] = 0.0
      bins[img[y, x] % 4] += img[y, x] / 4 for y in range(H) for x in range(W)
    }""",
    "rounds": """(img: u8[H, W]) -> (out: u8[H, W]) {
      state = img
      repeat 3 { state = shifted(state) }
      out[y, x] = state[y, x] // 2
    }""",
    "lookup": """(img: u8[H, W]) -> (out: i64[H, W]) {
      row[y, x] = (img[y, x] + img[0, x]) % 5
      far[i] = i % 7
      out[y, x] = img[row[y, x] * (H > 4), x] + far[img[y, x] ** 8]
    }""",
}


def source(program, lines):
    return f"{CALLEE}pipeline {program}{PROGRAMS[program]}\nschedule {program} for cpu {{\n{lines}\n}}\n"


def emitted(text, form, path="<string>", strict_fp=False):
    return compiler.emit(Request(text, path, False, None, "cpu", strict_fp, {}, {}), form)


def image(height, width):
    return np.random.default_rng([height, width]).integers(0, 256, (height, width), np.uint8)
