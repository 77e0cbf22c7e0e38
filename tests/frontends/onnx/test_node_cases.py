import re
from collections import defaultdict

import onnx

from tests.frontends.onnx import node_cases
from tests.test_manual import blocks


def test_node_tests_pass_as_the_manual_says(tmp_path, monkeypatch):
    monkeypatch.delenv("LAMINA_VERIFY")
    outcomes = defaultdict(list)
    for case in node_cases.all_cases():
        if "expanded" not in case.name:
            try:
                outcomes[case.model.graph.node[-1].op_type].append(node_cases.check(case, tmp_path, "reference"))
            except Exception as problem:
                raise AssertionError(case.name) from problem
    table, page = node_cases.table(outcomes), node_cases.PAGE.read_text()
    if f"onnx {onnx.__version__}:" not in page:  # another release has other tests
        table, page = (re.sub(r"\| \d+ of \d+ ", "", text) for text in (table, page))
    assert table in page


def test_the_manuals_example_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/onnx.md", "python")), {})
