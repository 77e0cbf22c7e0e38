"""A printed schedule, pasted back, gives the same code."""

import pytest

from lamina import compiler
from lamina.dialects.directives import printable, to_text
from lamina.frontends.lam import parse
from lamina.text import print_module
from tests.programs.support import EXAMPLES
from tests.schedules.programs import PROGRAMS, source


@pytest.fixture(autouse=True)
def _without_verifying(monkeypatch):
    """Other tests verify these programs after each pass, which takes longer than the passes."""
    monkeypatch.delenv("LAMINA_VERIFY")


def compiled(text):
    """The schedule, and the function at the `affine` level."""
    module = parse(text, "<string>").build(None, {}, {})
    *scheduling, lowering = compiler.passes_for(module, "affine", "cpu")
    compiler.run_passes(module, scheduling)
    directives = printable(module)
    compiler.run_passes(module, [lowering])
    return directives, print_module(module).partition("func.func")[2]


def assert_pastes_back(name, text, first):
    directives, code = compiled(first)
    again, same_code = compiled(f"{text}\n{to_text(name, directives)}")
    assert to_text(name, again) == to_text(name, directives)
    assert same_code == code


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_automatic_schedule(name):
    assert_pastes_back(name, EXAMPLES[name].read_text(), EXAMPLES[name].read_text())


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("blur", "estimate(H=8)\nimg.in().compute_at(out, y)\nbx.compute_inline()"),
        ("chain", "first.compute_at(out, y)"),
        ("histogram", "counts.update(0).split(y, yo, yi, 4).rfactor(yo, u).update(0).parallel(u)"),
        ("product", "out.reorder(j, k, i).unroll(k, 2)"),
        ("lookup", "row.compute_at(out, y)"),
    ],
)
def test_a_written_schedule_with_what_the_compiler_adds(name, lines):
    assert_pastes_back(name, f"pipeline {name}{PROGRAMS[name]}", source(name, lines))
