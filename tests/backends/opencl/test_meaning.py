"""Each op means in OpenCL C what it means in the IR, where C's own rules differ."""

import itertools

import numpy as np
import pytest

from tests.backends.opencl.kernels import run, table_of

pytestmark = pytest.mark.opencl
SHAPES = [pytest.param(None, True, id="scalar"), pytest.param(35, True, id="gpu"), pytest.param(101, False, id="cpu")]


def binary(name, b="%b"):
    return f"%r = arith.{name} %a, {b} : T"


def chosen(test):
    return f"%c = arith.{test}, %a, %b : T; %r = arith.select %c, %a, %b : [i1], T"


def integer_cases(bits):
    """Formulas, and what they give for Python's integers: `a` and `b` are signed, and `u` and `v` unsigned."""
    count = f"%m = arith.constant K({bits - 1}) : T; %n = arith.andi %b, %m : T;"
    odd = "%m = arith.constant K(-4) : T; %e = arith.andi %b, %m : T;"
    odd += "%o = arith.constant K(1) : T; %n = arith.ori %e, %o : T;"
    less = "%c = arith.cmpi slt, %a, %b : T;"
    cases = {
        binary("addi"): lambda a, b, u, v: a + b,
        binary("subi"): lambda a, b, u, v: a - b,
        binary("muli"): lambda a, b, u, v: a * b,
        binary("minui"): lambda a, b, u, v: min(u, v),
        binary("maxsi"): lambda a, b, u, v: max(a, b),
        count + binary("shli", "%n"): lambda a, b, u, v: a << b % bits,
        count + binary("shrsi", "%n"): lambda a, b, u, v: a >> b % bits,
        count + binary("shrui", "%n"): lambda a, b, u, v: u >> b % bits,
        odd + binary("floordivsi", "%n"): lambda a, b, u, v: a // (b & -4 | 1),
        odd + binary("divui", "%n"): lambda a, b, u, v: u // (v & -4 | 1),
        "%n = arith.constant K(8) : T;" + binary("floordivsi", "%n"): lambda a, b, u, v: a // 8,
        "%s = arith.addi %a, %b : T; %r = arith.minsi %s, %a : T": lambda a, b, u, v: min(signed(a + b, bits), a),
        "%s = arith.subi %a, %b : T; %r = arith.subi %a, %s : T": lambda a, b, u, v: b,
        "%r = math.absi %a : T": lambda a, b, u, v: abs(a),
        "%r = math.ctpop %a : T": lambda a, b, u, v: u.bit_count(),
        "%l, %r = arith.mului_extended %a, %b : T": lambda a, b, u, v: u * v >> bits,
        chosen("cmpi ult"): lambda a, b, u, v: a if u < v else b,
        less + "%r = arith.extui %c : [i1] to T": lambda a, b, u, v: int(a < b),
        less + "%r = arith.extsi %c : [i1] to T": lambda a, b, u, v: -(a < b),
        "%l = arith.constant K(-5) : T; %h = arith.constant K(9) : T; %m = arith.maxsi %a, %l : T;"
        "%r = arith.minsi %m, %h : T": lambda a, b, u, v: min(max(a, -5), 9),
        "%l = arith.constant K(9) : T; %h = arith.constant K(5) : T; %m = arith.maxsi %a, %l : T;"
        "%r = arith.minsi %m, %h : T": lambda a, b, u, v: 5,
    }
    if bits > 8:
        cases["%n = arith.trunci %a : T to [i8]; %r = arith.extsi %n : [i8] to T"] = lambda a, b, u, v: signed(a, 8)
        cases[
            "%l = arith.constant K(0) : T; %h = arith.constant K(255) : T; %m = arith.maxsi %a, %l : T;"
            "%c = arith.minsi %m, %h : T; %n = arith.trunci %c : T to [i8]; %r = arith.extui %n : [i8] to T"
        ] = lambda a, b, u, v: min(max(a, 0), 255)
    return cases


def signed(number, bits):
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@pytest.mark.parametrize(("lanes", "is_gpu"), SHAPES)
@pytest.mark.parametrize("bits", [8, 16, 64])
def test_integers(bits, lanes, is_gpu):
    top, cases = 1 << bits - 1, integer_cases(bits)
    pairs = list(itertools.product([-top, 1 - top, -100, -3, -1, 0, 1, 7, 100, top // 2 + 1, top - 1], repeat=2))
    found = table_of(list(cases), f"i{bits}", *np.array(pairs, f"i{bits // 8}").T, lanes, is_gpu=is_gpu)
    for row, (formula, meaning) in zip(found, cases.items(), strict=True):
        assert row.tolist() == [signed(meaning(a, b, a % (2 * top), b % (2 * top)), bits) for a, b in pairs], formula


def assert_same_floats(found, wanted, what=""):
    bits = f"u{found.itemsize}"
    assert ((found.view(bits) == wanted.view(bits)) | np.isnan(found) & np.isnan(wanted)).all(), what


def as_byte(rounding):
    limited = (
        "%l = arith.constant K(-0.25) : T; %h = arith.constant K(255.0) : T; %c = arith.cmpf olt, %l, %a : T;"
        "%m = arith.select %c, %a, %l : [i1], T;"
        "%d = arith.cmpf olt, %m, %h : T; %s = arith.select %d, %m, %h : [i1], T;"
    )
    whole = "%e = math.roundeven %s : T; %i = arith.fptosi %e" if rounding else "%i = arith.fptosi %s"
    return f"{limited}{whole} : T to [i32]; %n = arith.trunci %i : [i32] to [i8]; %r = arith.uitofp %n : [i8] to T"


FLOAT_CASES = {
    "%p = arith.mulf %a, %a : T; %r = arith.subf %p, %b : T": lambda a, b: a * a - b,
    "%s = arith.addf %b, %b : T; %t = arith.subf %a, %s : T; %r = arith.addf %b, %t : T": lambda a, b: (
        b + (a - (b + b))
    ),
    "%n = arith.negf %a : T; %r = arith.negf %n : T": lambda a, b: a,
    "%z = arith.constant K(-0.0) : T; %r = arith.addf %a, %z : T": lambda a, b: a,
    binary("divf"): np.divide,
    binary("remf"): np.fmod,
    "%r = math.roundeven %a : T": lambda a, b: np.rint(a),
    "%r = math.floor %a : T": lambda a, b: np.floor(a),
    chosen("cmpf olt"): lambda a, b: np.where(a < b, a, b),
    chosen("cmpf une"): lambda a, b: np.where(a != b, a, b),
    chosen("cmpf uge"): lambda a, b: np.where(a < b, b, a),
    as_byte(False): lambda a, b: np.trunc(np.clip(np.nan_to_num(a), 0, 255)) + 0,
    as_byte(True): lambda a, b: np.rint(np.clip(np.nan_to_num(a), 0, 255)) + 0,
    "%h = arith.truncf %a : T to [f16]; %r = arith.extf %h : [f16] to T": lambda a, b: np.float32(np.float16(a)),
}


@pytest.mark.parametrize(("lanes", "is_gpu"), SHAPES)
def test_floats(lanes, is_gpu):
    near = 1 + 2.0**-12  # whose square would lose no bits in a fused multiply-add
    numbers = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 2.5, 254.5, 255.7, -3.3, 1e-7, 7e4, 3e38, near, 1]
    a, b = np.array(list(itertools.product(numbers, repeat=2)), np.float32).T
    found = table_of(list(FLOAT_CASES), "f32", a, b, lanes, is_gpu=is_gpu)
    for row, (formula, meaning) in zip(found, FLOAT_CASES.items(), strict=True):
        with np.errstate(all="ignore"):
            assert_same_floats(row, np.array(meaning(a, b), np.float32), formula)


def test_division_and_roots_are_rounded_where_the_device_would_not():
    random, ends = (
        np.random.default_rng(0),
        [0, -0.0, np.inf, np.nan, 1, 3, 2.0**-149, 2.0**-126, 3.4e38, 2, 1.5 * 2.0**-148],
    )
    pairs = np.r_[list(itertools.product(ends, repeat=2)), random.uniform(0, 4, (9999, 2))].astype(np.float32)
    a, b = np.r_[pairs, np.frombuffer(random.bytes(8 * 99999), np.float32).reshape(-1, 2)].T
    found = table_of([binary("divf"), "%r = math.sqrt %a : T"], "f32", a, b, 2, rounds_division=False)
    with np.errstate(all="ignore"):
        assert_same_floats(found, np.array([a / b, np.sqrt(a)]))


@pytest.mark.parametrize("has_wide_atomics", [False, True])
def test_a_wide_atomic_sum_carries(has_wide_atomics):
    kernel = """gpu.func @k(%terms: memref<?xi64>, %total: memref<?xi64>) kernel {
      %i = gpu.global_id x
      %c0 = arith.constant 0 : index
      %term = memref.load %terms[%i] : memref<?xi64>
      %old = memref.atomic_rmw addi %term, %total[%c0] : (i64, memref<?xi64>) -> i64
      gpu.return
    }"""
    terms = np.random.default_rng(0).integers(-(2**40), 2**40, 5000)
    assert run(kernel, len(terms), terms, np.array([7]), has_wide_atomics=has_wide_atomics)[1] == terms.sum() + 7


def test_values_keep_their_order():
    """A load comes before a later store, and a loop's values all change at once."""
    kernel = """gpu.func @k(%m: memref<?xi32>) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c9 = arith.constant 9 : index
      %one = arith.constant 1 : i32
      %0 = memref.load %m[%c0] : memref<?xi32>
      %1 = arith.addi %0, %one : i32
      memref.store %one, %m[%c0] : memref<?xi32>
      %r:2 = scf.for %i = %c0 to %c9 step %c1 iter_args(%a = %1, %b = %one) -> (i32, i32) {
        %2 = arith.addi %a, %b : i32
        scf.yield %b, %2 : i32, i32
      }
      memref.store %r#1, %m[%c1] : memref<?xi32>
      gpu.return
    }"""
    assert run(kernel, 1, np.array([2, 0], np.int32))[0].tolist() == [1, 157]  # 3, 1, 4, 5, 9, ...


@pytest.mark.parametrize("features", [("avx2",), ("avx2", "avx512bw")], ids=["32 lanes", "64 lanes"])
def test_long_vectors_are_shuffled_and_looked_up(features):
    kernel = f"""gpu.func @k(%pixels: memref<?xi8>, %table: memref<256xi8>, %out: memref<?xi8>) kernel {{
      %c0 = arith.constant 0 : index
      %c3 = arith.constant 3 : index
      %c64 = arith.constant 64 : index
      %c256 = arith.constant 256 : index
      %all = arith.constant dense<true> : vector<64xi1>
      %zero = arith.constant dense<0> : vector<64xi8>
      scf.for %i = %c0 to %c256 step %c64 {{
        %at = arith.muli %i, %c3 : index
        %run = vector.load %pixels[%at] : memref<?xi8>, vector<192xi8>
        %green = vector.shuffle %run, %run {list(range(1, 192, 3))} : vector<192xi8>, vector<192xi8>
        %keys = arith.extui %green : vector<64xi8> to vector<64xi16>
        %found = vector.gather %table[%c0] [%keys], %all, %zero
          : memref<256xi8>, vector<64xi16>, vector<64xi1>, vector<64xi8> into vector<64xi8>
        vector.store %found, %out[%i] : memref<?xi8>, vector<64xi8>
      }}
      gpu.return
    }}"""
    random = np.random.default_rng(0)
    *channels, table = (random.permutation(256).astype(np.uint8) for _ in range(4))
    out = run(kernel, 1, np.stack(channels, 1).ravel(), table, np.zeros_like(table), features=features, is_gpu=False)[2]
    assert out.tolist() == table[channels[1]].tolist()
