import functools

import pytest

import lamina
from tests.programs.support import COMPILED_TARGETS


@pytest.fixture(params=["reference", *COMPILED_TARGETS])
def build(request):
    """`lamina.compile`, for each target in turn."""
    return functools.partial(lamina.compile, target=request.param)
