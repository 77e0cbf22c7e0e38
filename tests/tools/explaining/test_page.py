"""The page's links, in the listings and in a browser."""

import html
import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lamina import compiler
from lamina.tools.explaining.graph import lay_out

HOSTILE = "</pre></script><script>document.title = 'run'</script><img src=x> &amp;"
SOURCE = f"""import "roots.lam"  # {HOSTILE}
pipeline p(img: f32[H, W] border clamp) -> (out: f32[H, W]) {{
  assert H > 0, "{HOSTILE}"
  rooted: f32[H, W] border clamp
  rooted = roots(img)
  half[y, x] = rooted[y, x] * 0.5
  out[y, x] = (half[y - 1, x]
               / half[y + 1, x])
}}
schedule p for cpu {{
  half.compute_inline()
  rooted.out.compute_root().parallel(y).vectorize(x, 8)
}}
"""
ROOTS = "pipeline roots(img: f32[H, W]) -> (out: f32[H, W]) {\n  out[y, x] = sqrt(img[y, x])\n}\n"

ACTIONS = """<script>
const seen = {title: document.title, source: document.querySelector("#source").textContent};
const send = (type, target) => target.dispatchEvent(new MouseEvent(type, {bubbles: true}));
const all = (selector) => [...document.querySelectorAll(selector)];
const holding = (where, text) => all(`${where} [data-lines]`).find(e => e.textContent.includes(text));
const lit = (where) => all(`${where} .lit`).filter(e => e.checkVisibility());
const texts = (where) => lit(where).map(e => e.textContent.trim());
const show = (name) => send("click", document.querySelector(`[aria-controls="${name}"]`));

show("asm");
send("mouseover", holding("#source", "sqrt"));
seen.hovered = texts("#forms").join("\\n");
show("vector");
send("mouseover", holding("#vector", "arith.divf"));
seen.back = texts("#source");
send("click", holding("#source", "(half[y - 1"));
send("mouseover", holding("#source", "sqrt"));
show("graph");
seen.held = texts("#forms");
show("llvm");
seen.inView = lit("#forms").map(e => e.getBoundingClientRect()).some(r => r.bottom > 100 && r.top < innerHeight);
document.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
seen.released = texts("body");
seen.outside = all("[src], [href]").length;
document.body.replaceChildren(JSON.stringify(seen));
</script>"""


def test_each_form_is_the_real_one_and_is_linked_to_its_lines(compiled, tmp_path):
    (tmp_path / "roots.lam").write_text(ROOTS)
    compilation = compiled(SOURCE, img=np.ones((9, 9), np.float32))
    listings = compilation.listings()
    assert list(listings) == ["image", "hpvm", "affine", "vector", "llvm", "llvm-ir", "asm"]
    for form, listing in listings.items():
        for pattern, wanted in (
            (r"sqrt(?!\(img)", ("roots.lam", 2)),
            (r"image\.div|divf|fdiv|divps|divss", ("p.lam", 7)),
        ):
            found = [
                lines for text, lines in listing[1:] if re.search(pattern, text) and not text.startswith("declare")
            ]
            assert {(Path(lines[0].file).name, lines[0].number) for lines in found} == {wanted}, form

    def instructions(lines):
        return [line for line in lines if re.match(r"\t\w", line)]

    real = {form: compiler.emit(compilation.workload.request, form).splitlines() for form in ("vector", "asm")}
    assert [text for text, _ in listings["vector"]] == real["vector"]
    assert instructions(text for text, _ in listings["asm"]) == instructions(real["asm"])


@pytest.mark.browser
def test_the_page_links_lines_and_keeps_text_as_text(command):
    Path("p.lam").write_text(SOURCE)
    Path("roots.lam").write_text(ROOTS)
    command("explain p.lam --set H=9 --set W=9 --html p.html")
    Path("acted.html").write_text(Path("p.html").read_text() + ACTIONS)
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = [
        "--headless",
        "--no-first-run",
        *(f"--disable-{name}" for name in quiet),
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    words = [shutil.which("chromium"), *flags, f"--user-data-dir={Path('profile').resolve()}", "--dump-dom"]
    dumped = subprocess.run(
        [*words, Path("acted.html").resolve().as_uri()], capture_output=True, text=True, timeout=120
    )
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dumped.stdout, re.DOTALL)[1]))

    assert seen["title"] == "p - Lamina" and seen["source"].count(HOSTILE) == 2 and seen["outside"] == 0
    assert "sqrt" in seen["hovered"] and not re.search("fdiv|div[ps]s", seen["hovered"])
    assert seen["back"] == [line.strip() for line in SOURCE.splitlines()[5:8]]
    assert seen["held"] == ["outroot"]
    assert seen["inView"] and seen["released"] == []


def test_boxes_do_not_meet_and_edges_run_down_past_them():
    chance = np.random.default_rng(0)
    sources = {str(k): sorted({str(j) for j in chance.integers(0, k, 2)} if k else ()) for k in range(30)}
    drawing = lay_out(sources, {name: chance.uniform(40, 200) for name in sources})
    assert len(drawing.edges) == sum(map(len, sources.values()))
    for path in drawing.edges.values():
        assert all(lower.layer == upper.layer + 1 for upper, lower in itertools.pairwise(path))
    nodes = {node for path in drawing.edges.values() for node in path}
    assert all(0 < node.x - node.width / 2 <= node.x + node.width / 2 < drawing.width for node in nodes)
    for a, b in itertools.combinations(nodes, 2):
        assert a.layer != b.layer or abs(a.x - b.x) > (a.width + b.width) / 2
