import pytest

import lamina
from lamina.frontends.lam import parse
from lamina.text import parse_module, print_module


@pytest.fixture
def build():
    """Text to a module, whose own text must parse back and verify."""

    def build(text, path="test.lam", entry=None, types=None, sizes=None):
        module = parse(text, str(path)).build(entry, types or {}, sizes or {})
        parse_module(print_module(module), "built.mlir")
        return module

    return build


@pytest.fixture
def program():
    return lambda text, **options: lamina.compile(text, target="reference", **options)


@pytest.fixture
def refusal():
    """The diagnostic that the front end gives for a text."""

    def refusal(text, path="test.lam", entry=None, sizes=None):
        with pytest.raises(lamina.Error) as caught:
            parse(text, str(path)).build(entry, {}, sizes or {})
        return str(caught.value)

    return refusal
