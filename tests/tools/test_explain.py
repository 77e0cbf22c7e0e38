import re
from pathlib import Path

import numpy as np
import pytest

from lamina.tools.cli import main

SOURCE = """
pipeline tally(img: u8[H, W], gamma: f32 = 2.2) -> (counts: i64[256], out: u8[H, W]) {
  counts[level] = 0
  counts[img[y, x]] += 1 for y in range(H) for x in range(W)
  out[y, x] = u8(255 * (img[y, x] / 255) ** gamma)
}
pipeline picky(a: T[N], at: i32[N]) -> (out: T[N]) { out[i] = a[at[i]] }
pipeline smooth(img: u8[H, W] border clamp) -> (out: u8[H, W]) {
  wide[y, x] = img[y, x] + 1
  across[y, x] = wide[y, x - 1] + wide[y, x + 1]
  out[y, x] = (across[y - 1, x] + across[y + 1, x]) // 4
}
"""
SCHEDULE = """schedule smooth for cpu {
  estimate(H=16, W=32)
  out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 16)
  across.store_at(out, yo).compute_at(out, yi)
  wide.compute_inline()
}
"""


@pytest.fixture(autouse=True)
def _files(command):
    Path("p.lam").write_text(SOURCE)
    Path("s.lam").write_text(f'import "p.lam"\n{SCHEDULE}')
    np.save("img.npy", np.arange(6, dtype=np.uint8).reshape(2, 3))


def table(printed):
    """The cells of each row that are not empty, by its first."""
    lines = printed[printed.index("\nstage ") :].strip().partition("\n\n")[0].splitlines()
    return {cells[0]: cells[1:] for cells in (re.split(r"  +", line) for line in lines)}


def test_it_shows_the_loops_the_schedule_and_each_stage_at_the_estimated_size(command):
    printed = command("explain s.lam --threads 2")
    assert printed.startswith(f"""smooth(img: u8[16, 32]) on cpu, 2 threads

parallel for yo.task in tasks:
  for yo in the task:
    allocate across
    for yi < 8:
      for y:
        for x:
          across[y, x] = ...
      for x, 16 lanes at a time:
        out[y, x] = ...

{SCHEDULE}
""")
    rows = table(printed)
    assert rows["wide"] == ["inlined in across", "~1,280", "~2.09"]
    assert rows["across"] == ["scalar", "at (out, yi)", "u16, 256 B, y folded to 4, at (out, yo)", "640", "1.11"]
    assert rows["out"] == ["16 x i16, i8", "root", "u8 output", "512", "1.00"]
    assert "Peak storage is 256 B" in printed


def test_it_shows_tables_updates_and_times(command):
    printed = command("explain p.lam --entry tally --set H=300 --set W=512 --profile")
    rows = table(printed)
    assert rows["out.table"][2:4] == ["u8 table, 256 B", "256"] and "pow 256 times" in printed
    assert command("compile p.lam --entry tally --emit schedule") in printed
    assert rows["counts.private.update(0)"][1] == "153,600"
    assert sum(int(cells[-1][:-1]) for name, cells in rows.items() if name != "stage") == pytest.approx(100, abs=4)


def test_it_traces_a_call_on_a_file(command):
    lines = command("explain s.lam img.npy --trace").splitlines()
    assert lines[-3:] == [
        "load  across[0, 2] = 5  (for out)",
        "load  across[2, 2] = 11  (for out)",
        "store out[1, 2] = 4",
    ]


def test_what_needs_no_call_is_shown_when_the_call_fails(capfd):
    assert main(["explain", "p.lam", "--entry", "picky", "--type", "T=f32"]) == 0
    printed, warned = capfd.readouterr()
    assert table(printed)["stage"] == ["lanes", "computed", "storage"]
    assert re.fullmatch("warning: nothing is counted, since the call fails: .*`a`.*\n", warned)


def test_it_takes_the_image_level_and_no_lower_one(command):
    command("compile s.lam --emit image -o image.mlir")
    command("compile s.lam --emit affine -o affine.mlir")
    assert command("explain image.mlir --html image.html") == command("explain s.lam")
    command("explain affine.mlir", fails="at the `affine` level, where stages")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target reference", "has no loops"),
        ("--entry picky", "--type T=u8"),
        ("img.npy img.npy", "takes 1 input file"),
        ("--set depth=3", "no parameter `depth`"),
        ("--trace --profile", "cannot go with"),
        ("--html p.lam", "would replace"),
        ("img.npy --html img.npy", "would replace"),
        ("--html nowhere/p.html", "no folder"),
    ],
)
def test_mistakes_are_refused(command, options, message):
    command(f"explain s.lam {options}", fails=message)
