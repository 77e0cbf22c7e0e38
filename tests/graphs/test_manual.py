"""Runs the examples of docs/graphs.md."""

import re
from pathlib import Path

from tests.test_manual import blocks, check_commands


def test_the_page_holds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for text in blocks("docs/graphs.md", "mlir"):
        Path(re.search(r"@(\w+)", text)[1] + ".mlir").write_text(text)
    exec("\n".join(blocks("docs/graphs.md", "python")), {})
    check_commands("".join(blocks("docs/graphs.md", "console")), capsys)
