"""Compiled math functions against a more precise library, over the whole domain."""

import math
import platform
from functools import cache

import mpmath
import numpy as np
import pytest

import lamina
from lamina.analysis.expr import const, postorder, symbol
from lamina.analysis.ranges import Range
from lamina.passes.affine.approximations import approximate
from lamina.scalars import F32, F64, MATH_FUNCTIONS, Element

COUNT = 4000
CONSTANT_POWERS = [0.0, 0.5, 1.0, 2.0, 3.0, 4.0, -1.0, -2.0, 2.25, -7.0, 40.0]
CALLS = {name: f"{name}(x[i])" for name in MATH_FUNCTIONS} | {"atan2": "atan2(x[i], y[i])", "pow": "x[i] ** y[i]"}
CALLS |= {f"pow{k}": f"x[i] ** {power}" for k, power in enumerate(CONSTANT_POWERS)}
OPTIONS = {"host": {}, "no-fma": {"target": "cpu:x86-64"}, "strict": {"strict_fp": True}}
if not platform.machine().startswith(("x86", "AMD64")):
    del OPTIONS["no-fma"]
ON_DEVICES = {"no-f64": {"target": "opencl:gpu:no-f64"}}


@cache
def arguments(type):
    dtype, random = Element[type].dtype, np.random.default_rng(0)
    info = np.finfo(dtype)

    def uniform(lo, hi):
        return random.uniform(lo, hi, COUNT)

    def anything():
        return np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype)

    def up_to_the_limits(base):
        return base, uniform(-1.2, 1.05) * np.log(info.max) / np.log(base)

    edges = [0, 0.5, 1, 1.5, 2, 3, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 1 + info.eps]
    edges += [2.0 ** (info.nmant + 1) - 1, 1 - info.epsneg]
    nearest_to_right_angles = [6381956970095103 * 2.0**797, 16367173 * 2.0**72, 29 * math.pi / 2, 161 * math.pi / 2]
    with np.errstate(all="ignore"):
        pairs = [
            [grid.ravel() for grid in np.meshgrid(*[np.r_[edges, np.negative(edges)]] * 2)],
            (anything(), anything()),
            (uniform(-1, 1) * info.tiny, uniform(-1.1, 1.1)),
            *((uniform(-size, size), uniform(-size, size)) for size in (1, 7, 110, 800, 1e5, 2e6)),
            (np.r_[nearest_to_right_angles, np.round(uniform(0, 3e4)) * math.pi / 2], np.ones(COUNT + 4)),
            (uniform(0, 3), uniform(-17, 17)),
            (uniform(-5, 0), np.round(uniform(-50, 50))),
            up_to_the_limits(uniform(0.6, 1.5)),
            up_to_the_limits(np.abs(anything())),
        ]
        return [np.concatenate([np.asarray(part, dtype) for part in parts]) for parts in zip(*pairs, strict=True)]


@cache
def results(type, options):
    outputs = ", ".join(f"of_{name}: {type}[N]" for name in CALLS)
    body = "\n".join(f"of_{name}[i] = {call}" for name, call in CALLS.items())
    program = lamina.compile(
        f"pipeline f(x: {type}[N], y: {type}[N]) -> ({outputs}) {{\n{body}\n}}", **(OPTIONS | ON_DEVICES)[options]
    )
    return dict(zip(CALLS, program(*arguments(type)), strict=True))


def precise_erf(x):
    if not 1e-300 < abs(x) < 7:
        return np.sign(x) if abs(x) > 1 else np.longdouble(x) * 2 / np.sqrt(4 * np.arctan(np.longdouble(1)))
    with mpmath.workprec(70):
        return np.longdouble(str(mpmath.erf(float(x))))


@cache
def truth(name, type):
    with np.errstate(all="ignore"):
        x, y = (values.astype(np.longdouble if type == "f64" else np.float64) for values in arguments(type))
        if name == "erf" and type == "f64":
            return np.array([precise_erf(value) for value in x])
        if name not in MATH_FUNCTIONS:
            return np.power(x, np.full_like(x, CONSTANT_POWERS[int(name[3:])]))
        return MATH_FUNCTIONS[name](*((x, y) if name in ("atan2", "pow") else (x,)))


BY_WORKER = [pytest.param(type, marks=pytest.mark.xdist_group(type)) for type in ("f32", "f64")]  # which keeps results


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("type", BY_WORKER)
def test_within_four_ulp(type, options, name):
    found, exact = results(type, options)[name], truth(name, type)
    with np.errstate(all="ignore"):
        rounded = exact.astype(found.dtype)
        ulp = np.spacing(np.nextafter(np.abs(rounded), found.dtype.type(0)))
        right = (np.abs(found - exact) <= 4 * ulp) & np.isfinite(rounded) | (found == rounded)
    right = np.where(np.isnan(exact), np.isnan(found), right & (np.signbit(found) == np.signbit(exact)))
    x, y = arguments(type)
    assert right.all(), [(x[i], y[i], found[i], rounded[i]) for i in np.flatnonzero(~right)[:5]]


@pytest.mark.opencl
@pytest.mark.xdist_group("f32")
@pytest.mark.parametrize("name", CALLS)
def test_within_four_ulp_on_a_device_without_f64(name):
    test_within_four_ulp("f32", "no-f64", name)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("type", BY_WORKER)
def test_landmarks_are_exact(type, options):
    found, (x, _) = results(type, options), arguments(type)
    for name, at, value in [("exp", 0, 1), ("cos", 0, 1), ("log", 1, 0), ("log2", 0.5, -1), ("tanh", np.inf, 1)]:
        assert set(found[name][x == at]) == {value}
    assert set(found["erf"][x == -np.inf]) == {-1}
    assert np.nanmax(np.abs([found["sin"], found["cos"]])) == 1


@pytest.mark.parametrize("name", ["exp", "log", "log2", "sin", "cos", "tan"])
@pytest.mark.parametrize("type", [F32, F64])
def test_a_known_range_leaves_no_slow_path(type, name):
    def has_slow_path(values):
        return any(expr.op == "rarely" for expr in postorder([approximate(name, [symbol("x", type, values)], True)]))

    assert has_slow_path(None)
    assert not has_slow_path(Range(1.0, 50.0))


@pytest.mark.parametrize("name", MATH_FUNCTIONS)
def test_the_usual_path_of_f32_stays_in_32_bit_lanes(name):
    operands = [symbol("x", F32), *([const(2.2, F32)] if name in ("atan2", "pow") else [])]
    for expr in postorder([approximate(name, operands, True)], lambda e: e.args[::2] if e.op == "rarely" else e.args):
        assert expr.type is not F64
        assert expr.type is F32 or expr.range.hi - expr.range.lo < 2**32
