"""`arith` and `math` ops mean what they do upstream."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina
from tests.plain import random_integers

FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 0.3, -7.25, 9.0, 1e-3, math.inf, -math.inf, math.nan]
SAME_NAME = "exp exp2 expm1 log log2 log10 log1p cbrt sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
UNARY = {
    **{f"math.{name}": getattr(np, name) for name in f"{SAME_NAME} floor ceil trunc".split()},
    "math.absf": np.abs,
    "math.erf": np.vectorize(math.erf),
    "math.erfc": np.vectorize(math.erfc),
    "math.round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "arith.negf": np.negative,
}
BINARY = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.minimumf": np.minimum,
    "arith.maximumf": np.maximum,
    "arith.minnumf": np.fmin,
    "arith.maxnumf": np.fmax,
    "math.atan2": np.atan2,
    "math.copysign": np.copysign,
    "math.powf": np.power,
}
TESTS = {
    "math.isnan %x": np.isnan,
    "math.isinf %x": np.isinf,
    "math.isfinite %x": np.isfinite,
    "math.isnormal %x": lambda x: np.isfinite(x) & (x != 0),
    "arith.cmpf une, %x, %x": np.isnan,
}


@pytest.mark.parametrize("seed", range(11))
def test_integer_ops_at_every_width(seed):
    random_integers.check(seed)


def for_each(lines, type, result, form):
    """A function that stores what each line makes of `%x` and `%y` in a row of its last argument."""
    load, store, value, stored, step = "affine.load", "affine.store", "", "", 1
    if form == "vector":
        load, store, value, stored, step = "affine.vector_load", "affine.vector_store", type, result, 8
        value, stored = f", vector<8x{value}>", f", vector<8x{stored}>"
    rows = "\n".join(
        f"%r{k} = {line} : {value[2:] or type}\n{store} %r{k}, %out[{k}, %i] : memref<?x256x{result}>{stored}"
        for k, line in enumerate(lines)
    )
    if form == "scalar":  # which the optimizer then leaves alone
        rows = f"scf.execute_region {{ {rows}\nscf.yield }}"
    return lamina.compile(f"""
    func.func @f(%a: memref<256x{type}>, %b: memref<256x{type}>, %out: memref<?x256x{result}>) {{
      affine.for %i = 0 to 256 step {step} {{
        %x = {load} %a[%i] : memref<256x{type}>{value}
        %y = {load} %b[%i] : memref<256x{type}>{value}
        {rows}
      }} {"{lamina.vectorize = 8}" * (form == "marked")}
      return
    }}""")


@pytest.mark.parametrize(("type", "form"), [("f16", "scalar"), ("f32", "marked"), ("f32", "vector"), ("f64", "scalar")])
def test_float_ops(type, form):
    a, b = (grid.ravel().astype(FLOATS[type]) for grid in np.meshgrid(SPECIAL, SPECIAL))
    lines = [*(f"{name} %x" for name in UNARY), *(f"{name} %x, %y" for name in BINARY)]
    for_each(lines, type, type, form)(a, b, out := np.empty((len(lines), 256), a.dtype))
    with np.errstate(all="ignore"):
        x, y = a.astype(float), b.astype(float)
        expected = np.array([*(f(x) for f in UNARY.values()), *(f(x, y) for f in BINARY.values())]).astype(a.dtype)
    for line, found, wanted in zip(lines, out, expected, strict=True):
        assert_allclose(found, wanted, rtol=4 * np.finfo(a.dtype).eps, err_msg=line)

    for_each(TESTS, type, "i1", form)(a, b, masks := np.empty((len(TESTS), 256), bool))
    assert_array_equal(masks, [test(a) for test in TESTS.values()])


def test_ops_with_mixed_types_or_two_results():
    function = lamina.compile("""
    func.func @f(%x: f32, %n: i32, %a: i8, %h: f16) -> (f32, f32, f32, f32, i8, i1, i32, f64, i8) {
      %one = arith.constant 1.0 : f32
      %zero = arith.constant 0.0 : f32
      %power = math.fpowi %x, %n : f32, i32
      %sin, %cos = math.sincos %x : f32
      %clamped = math.clampf %x to [%zero, %one] : f32
      %sum, %carry = arith.addui_extended %a, %a : i8, i1
      %bits = arith.bitcast %x : f32 to i32
      %wide = arith.extf %h : f16 to f64
      %minus = arith.constant -1 : i8
      %rest = arith.remsi %a, %minus : i8
      return %power, %sin, %cos, %clamped, %sum, %carry, %bits, %wide, %rest : f32, f32, f32, f32, i8, i1, i32, f64, i8
    }""")
    expected = (-0.125, math.sin(-2), math.cos(-2), 0, 0, True, -(2**30), 0.25, 0)
    assert function(-2.0, -3, 128, 0.25) == pytest.approx(expected)


def test_only_strict_arithmetic_keeps_a_product_apart_from_its_sum():
    text = """
    func.func @f(%a: f64, %b: f64, %c: f64) -> f64 {
      %product = arith.mulf %a, %b fastmath<fast> : f64
      %sum = arith.addf %product, %c fastmath<fast> : f64
      return %sum : f64
    }"""
    a, b = 1 + 2**-30, 1 - 2**-30
    assert lamina.compile(text, strict_fp=True)(a, b, -1) == 0
    assert lamina.compile(text)(a, b, -1) in (0, -(2**-60))
