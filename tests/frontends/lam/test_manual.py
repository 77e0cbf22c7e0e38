"""Runs the examples in docs/language.md."""

import ast
import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina.frontends.lam import limits

MANUAL = (Path(__file__).parents[3] / "docs" / "language.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```lam\n(.*?)```\n(?:\n```(pycon|error)\n(.*?)```)?", MANUAL, re.DOTALL)
VALUES = re.findall(r"^\| `([^`]+)` \| `(-?[\d.]+|True|False)` \|", MANUAL, re.MULTILINE)
TYPES = {bool: "bool", int: "i64", float: "f32"}


def entry(text):
    return re.findall(r"^pipeline (\w+)", text, re.MULTILINE)[-1]


@pytest.mark.parametrize(("text", "kind", "shown"), EXAMPLES, ids=[entry(example[0]) for example in EXAMPLES])
def test_example(program, text, kind, shown):
    if kind == "pycon":
        session = doctest.DocTestParser().get_doctest(shown, {"np": np, entry(text): program(text)}, "", None, 0)
        failed, attempted = doctest.DocTestRunner().run(session)
        assert attempted and not failed
    elif kind == "error":
        with pytest.raises(lamina.Error) as caught:
            program(text)
        assert str(caught.value) == shown.rstrip()
    else:
        program(text)


@pytest.mark.parametrize(("expression", "shown"), VALUES)
@pytest.mark.parametrize("folded", [False, True])
def test_value(program, expression, shown, folded):
    expected = ast.literal_eval(shown)
    const, value = (f"const V = {expression}", "V") if folded else ("", expression)
    result = program(f"{const}\npipeline p() -> (out: {TYPES[type(expected)]}) {{ out = {value} }}")()
    assert result == expected


def test_every_limit_is_stated():
    stated = re.findall(r"\| ([\d,]+) \|$", MANUAL, re.MULTILINE)
    assert sorted(stated) == sorted(f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_"))
