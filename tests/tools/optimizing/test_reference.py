from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("page", ["passes", "dialects"])
def test_the_reference_is_current(opt, page):
    saved = (ROOT / f"docs/reference/{page}.md").read_text(encoding="utf-8")
    assert opt(f"--print-reference={page}") == (0, saved, ""), "run `make reference`"


def test_a_plugin_can_print_its_own(opt):
    load = f"--load '{ROOT}/examples/plugin/lamina_curves.py'"
    assert "### `lower-curves`\n\nReplaces the ops" in opt(f"{load} --print-reference=passes")[1]
    assert "### `curves.smoothstep`\n\nRises smoothly" in opt(f"{load} --print-reference=dialects")[1]
