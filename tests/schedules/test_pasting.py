"""A printed schedule, pasted back, gives the same code."""

import pytest

from lamina import compiler
from lamina.dialects.directives import directives_of, printable, to_text
from lamina.frontends.lam import parse
from lamina.text import print_module
from tests.programs.support import EXAMPLES
from tests.schedules.programs import source


def scheduled(name, text):
    """The printed schedule, and all that the lowering is given: the function and each definition's directives."""
    module = parse(text, "<string>").build(None, {}, {})
    compiler.run_passes(module, compiler.passes_for(module, "affine", "cpu")[:-1])
    directives = sorted((each._replace(place=None) for each in directives_of(module)), key=lambda each: each[:2])
    return to_text(name, printable(module)), print_module(module).partition("func.func")[2], directives


def assert_pastes_back(name, text):
    first = scheduled(name, text)
    assert scheduled(name, text.partition(f"schedule {name} ")[0] + first[0]) == first


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_automatic_schedule(name):
    assert_pastes_back(name, EXAMPLES[name].read_text())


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
    assert_pastes_back(name, source(name, lines))
