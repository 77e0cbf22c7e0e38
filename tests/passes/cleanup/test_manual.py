from lamina.text import parse_module, print_module
from tests.passes.cleanup.random_programs import transformed
from tests.test_manual import blocks


def test_the_example_becomes_what_is_shown():
    before, after = blocks("docs/dialects.md", "mlir")
    assert transformed(before, ["canonicalize"]) == print_module(parse_module(after, "after.mlir"))
