import functools

import numpy as np
import pytest

import lamina
from lamina.runtime import views

VIEWS = {
    "BGR": lambda a: a[..., ::-1],
    "one channel, mirrored": lambda a: a[:, ::-1, 1],
    "turned, with gaps": lambda a: np.rot90(a)[::2, :, :2],
    "Fortran": np.asfortranarray,
    "broadcast": lambda a: np.broadcast_to(a[..., :1], a.shape),
    "far apart": lambda a: a[::-3, ::-5, 0],
}


@pytest.mark.parametrize(("name", "dtype"), list(zip(VIEWS, ["u1", "f2", "?", "f8", "i1", "f4"], strict=True)))
def test_a_pipeline_copies_what_numpy_does(name, dtype, monkeypatch):
    monkeypatch.setattr(views, "_PATIENCE", 0)
    monkeypatch.setattr(views, "_LEAST_ELEMENTS", 1)
    compile, random = functools.cache(lamina.compile), np.random.default_rng(0)
    copier = views.Copier(compile)
    for shape in ((37, 131, 3), (41, 70, 3)):
        view = VIEWS[name](random.integers(0, 2 if dtype == "?" else 99, shape).astype(dtype))
        dense = copier.dense(view)
        assert dense.flags.c_contiguous and dense.dtype == view.dtype and np.array_equal(dense, view)
    assert compile.cache_info().misses == 1


def test_only_a_view_that_recurs_is_compiled_for(monkeypatch):
    monkeypatch.setattr(views, "_PATIENCE", 50_000)
    compile, view = functools.cache(lamina.compile), np.arange(20_000).astype(np.uint8)[::-1]
    copier = views.Copier(compile)
    for compiles in (0, 0, 1, 1):
        assert np.array_equal(copier.dense(view), view) and compile.cache_info().misses == compiles
