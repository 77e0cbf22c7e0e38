"""From `schedule` blocks to the one list of directives that the passes see."""

import pytest

import lamina
from lamina.analysis.reader import Reader
from lamina.analysis.typical import Typical
from lamina.dialects.directives import printable, to_text
from lamina.frontends.lam import parse
from lamina.passes.hpvm.from_image import ImageToHpvmPass
from lamina.passes.hpvm.merge_nodes import MergeNodesPass
from lamina.text import parse_module, print_module

BLUR = """
const LANES = 8
pipeline blur(img: u8[R, C] border clamp) -> (out: u8[R, C]) {
  bx[y, x] = img[y, x - 1] + img[y, x + 1]
  out[y, x] = (bx[y - 1, x] + bx[y + 1, x]) // 4
}
"""
CALLER = """
pipeline main(photo: u8[H, W], radius: i32 = 1, gain: f32 = 1.0) -> (counts: i32[256], same: u8[H, W]) {
  smooth = blur(photo)
  g(0) = smooth
  for j in range(1, 3) { g(j)[y, x_1] = g(j - 1)[y, x_1] // 2 }
  twice = 2 * radius
  counts[level] = 0
  counts[g(2)[y, x]] += 1 for y in range(H) for x in range(W)
  same = photo
}
"""


def merged(text, path="test.lam", sizes=None):
    """The module passes through its text at each level."""
    module = parse(text, str(path)).build(None, {}, sizes or {})
    for step in (ImageToHpvmPass(), MergeNodesPass()):
        step.apply(None, module := parse_module(print_module(module), "level.mlir"))
    return module


def source(lines, callee=""):
    return f"{BLUR}{CALLER}schedule blur for cpu {{ {callee} }}\nschedule main for cpu {{\n{lines}\n}}"


def lines_of(module):
    return [line.strip() for line in to_text("main", printable(module)).splitlines()[1:-1]]


@pytest.mark.parametrize(
    ("written", "callee", "expected"),
    [
        ("smooth.bx.split(y, yo, yi, 2 * LANES)\n  .parallel(yo)", "", ["smooth.bx.split(y, yo, yi, 16).parallel(yo)"]),
        ("for j in range(1, 3) { g(j).unroll(y, j) }", "", ["g(1).unroll(y, 1)", "g(2).unroll(y, 2)"]),
        ("counts.unroll(level).update().reorder(x, y)", "", ["counts.unroll(level)", "counts.update(0).reorder(x, y)"]),
        ("g(0).compute_at(counts.private, y)", "", ["smooth.out.compute_at(counts.private, y)"]),
        ("estimate(H=1080, gain=0.5)\nestimate(W=LANES)", "", ["estimate(H=1080, gain=0.5, W=8)"]),
        ("twice.compute_root()", "", []),
        (
            "g(1).prefetch(photo, y, LANES).prefetch(photo, y, x)",
            "",
            ["g(1).prefetch(photo, y, 8).prefetch(photo, y, x)"],
        ),
        ("", "bx.compute_at(out, y).bound(x, 0, C)", ["smooth.bx.compute_at(smooth.out, y).bound(x, 0, W)"]),
        ("", "estimate(R=5)", []),
        (
            "smooth.parallel(y)",
            "out.unroll(x, 2)\nbx.compute_root()",
            ["smooth.out.parallel(y)", "smooth.bx.compute_root()"],
        ),
        (
            "photo.in(same).parallel(y)\ng(1).compute_at(photo.in(same), y)",
            "img.in().unroll(x, 2)",
            [
                "photo.in(same)",
                "photo.staged.parallel(y)",
                "g(1).compute_at(photo.staged, y)",
                "photo.in(smooth.bx)",
                "photo.staged_2.unroll(x, 2)",
            ],
        ),
        (
            "counts.update(0).rfactor(y, u).update(0).parallel(u)",
            "",
            ["counts.update(0).rfactor(y, u)", "counts.parts.update(0).parallel(u)"],
        ),
    ],
)
def test_printed_directives_read_back_the_same(written, callee, expected):
    assert lines_of(merged(source(written, callee))) == expected
    assert lines_of(merged(source("\n".join(expected), callee))) == expected


def test_a_long_chain_goes_on_over_lines():
    printed = lines_of(merged(source("same" + ".unroll(x, 2)" * 12)))
    assert len(printed) == 2
    assert lines_of(merged(source("\n".join(printed)))) == printed


def test_every_stage_and_loop_has_its_written_name():
    stages = Reader(merged(source(""))).pipeline.stages
    assert {stage.label: [axis.data.label for axis in stage.axes] for stage in stages} == {
        **{label: ["y", "x"] for label in ("smooth.bx", "smooth.out", "same")},
        **{label: ["y", "x_1"] for label in ("g(1)", "g(2)")},
        **{label: ["level"] for label in ("counts", "counts.narrowed")},
    }


def test_a_fixed_size_is_a_number():
    assert lines_of(merged(source("same.bound(x, 0, W)"), sizes={"W": 7})) == ["same.bound(x, 0, 7)"]


def test_estimates_are_the_typical_values():
    pipeline = Reader(merged(source("estimate(W=40, radius=-3, gain=2)"))).pipeline
    found = Typical(pipeline).values([*pipeline.sizes, *pipeline.typical])
    assert [value.data for value in found] == [1024, 40, -3, 2.0]


def test_a_file_of_a_schedule_replaces_the_imported_one(tmp_path):
    (tmp_path / "blur.lam").write_text(BLUR + "schedule blur for cpu { bx.compute_root() }")
    text = 'import "blur.lam"\nschedule blur for {} {{ out.gpu_blocks(y) }}'
    assert lines_of(merged(text.format("cpu"), tmp_path / "tuned.lam")) == ["out.gpu_blocks(y)"]
    assert lines_of(merged(text.format("gpu"), tmp_path / "tuned.lam")) == ["bx.compute_root()"]


@pytest.mark.parametrize(
    ("line", "marked", "words"),
    [
        ("smooth.bxx.compute_root()", "compute_root()", "did you mean `smooth.bx`"),
        ("same.compute_at(count, y)", "compute_at(count, y)", "did you mean `counts`"),
        ("g(3).compute_root()", "compute_root()", "there is no stage `g(3)`"),
        ("same.paralel(y).unroll(x)", "paralel", "did you mean `parallel`"),
        ("same.set_estimate(x, 0, 64)", "set_estimate", "the directives are `split`, "),
        ("same.compute_root.unroll(x)", "compute_root", "expected `(`"),
        ("same.split(x, xo, 4)", "split(x, xo, 4)", "write `split(loop, outer, inner, n)`"),
        ("same.split(x, xo, xi, 0)", "0", "an integer from 1"),
        ("same.split(x, xo, xi, 2.0)", "2.0", "an integer from 1"),
        ("same.split(x, xo, xi, W)", "W", "an integer from 1"),
        ("same.split(x, 3, xi, 4)", "3", "a name for the new loop"),
        ("same.unroll(loop=x)", "loop=x", "no arguments by name"),
        ("same.reorder()", "reorder()", "does not take 0 arguments"),
        ("same.store_in(cache)", "cache", "`stack`, `heap` or `register`"),
        ("same.bound(x, 0, N)", "N", "expected `H` or `W`"),
        ("same.compute_at(3, y)", "3", "the name of a stage"),
        ("same.compute_at(counts.update(0), y)", "update(0)", "found a directive"),
        ("counts.update(-1).unroll(x)", "update(-1)", "the first is `update(0)`"),
        ("estimate(1080)", "1080", "by name"),
        ("estimate(w=1)", "w", "did you mean `W`"),
        ("estimate(W=-1)", "-1", "from 0 to"),
        ("estimate(radius=0.5)", "0.5", "is an integer"),
        ("estimate(gain=inf - inf)", "inf - inf", "not a number"),
        ("for j in range(10 ** 9) { }", "j in range(10 ** 9)", "terms"),
        ("}\nschedule main for cpu {", "main", "already has a schedule"),
    ],
)
def test_refusals(line, marked, words):
    with pytest.raises(lamina.Error) as caught:
        merged(source(line))
    quoted, marks = str(caught.value).splitlines()[2:4]
    assert quoted[marks.index("^") : len(marks)] == marked
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ('["out", 0, "unroll"]', "[stage, definition, directive, arguments, place]"),
        ('["out", 0, "twist", [], []]', "the name of a directive"),
        ('["out", 0, "unroll", [4], []]', "arguments that `unroll` takes"),
        ('["out", 0, "unroll", [[]], []]', "names and integers"),
        ('["out", -1, "unroll", ["x"], []]', "a definition's number"),
        ('["", 0, "unroll", ["x"], []]', "a stage for any directive"),
        ('["", 0, "estimate", ["H", "big"], []]', "a number to estimate"),
    ],
)
def test_the_verifier_checks_the_attribute(item, words):
    with pytest.raises(lamina.Error) as caught:
        parse_module(f"module attributes {{lamina.schedule = [{item}]}} {{}}", "edited.mlir")
    assert words in str(caught.value)
