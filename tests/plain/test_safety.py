"""Whatever the arguments, a call gives the sequential program's result or an error, and never touches other memory."""

import contextlib
import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina
from tests.programs.guard_pages import guarded

ADD = """
func.func @add(%a: memref<?x4xi32>, %k: i32, %out: memref<?x4xi32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %out, %c0 : memref<?x4xi32>
  affine.for %i = 0 to %n {
    affine.for %j = 0 to 4 {
      %v = affine.load %a[%i, %j] : memref<?x4xi32>
      %s = arith.addi %v, %k : i32
      affine.store %s, %out[%i, %j] : memref<?x4xi32>
    }
  }
  return
}"""


@pytest.fixture(scope="module")
def add():
    return lamina.compile(ADD)


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((numbers(2, 4).astype(float), 1, numbers(2, 4)), r"`a` must be i32\[a_0, 4\], found float64\[2, 4\]"),
        ((numbers(8), 1, numbers(2, 4)), r"found int32\[8\]"),
        ((numbers(2, 4), 1, numbers(2, 5)), r"`out` must be i32\[out_0, 4\], found int32\[2, 5\]"),
        ((numbers(2, 4), 1, np.broadcast_to(numbers(4), (2, 4))), "`out` is read-only"),
        ((numbers(2, 4), 1, [[0] * 4] * 2), "`out` must be an array"),
        ((numbers(2, 4), 1.0, numbers(2, 4)), "`k` is i32 and must be an integer"),
        ((numbers(2, 4), 2**32, numbers(2, 4)), "from -2147483648 to 4294967295"),
        ((numbers(2, 4), 1), "needs a value for `out`"),
        ((numbers(1, 4), 1, numbers(2, 4)), r"(?s)`%a` is read out of bounds, on axis 0.*:7:12.*%v = affine.load"),
    ],
)
def test_wrong_arguments(add, arguments, message):
    with pytest.raises(lamina.Error, match=message):
        add(*arguments)


def test_arguments_by_name_unsigned_read_only_and_empty(add):
    a, out = np.broadcast_to(np.uint32(5), (2, 4)), np.zeros((2, 4), np.uint32)
    assert add(a, out=out, k=2**32 - 1) is None
    assert_array_equal(out, 4)
    add(numbers(0, 4), 1, numbers(0, 4))


LAYOUTS = {
    "strided": lambda: np.zeros((6, 12), np.int32)[::-2, 1::3],
    "fortran": lambda: np.zeros((3, 4), np.int32, order="F"),
    "misaligned": lambda: np.ndarray((3, 4), np.int32, bytearray(49), 1),
    "swapped": lambda: np.zeros((3, 4), ">i4"),
    "buffer": lambda: memoryview(bytearray(48)).cast("i", (3, 4)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_written_in_place(add, layout):
    add(numbers(3, 4), 1, middle := LAYOUTS[layout]())
    add(middle, 1, out := numbers(3, 4))
    assert_array_equal(out, numbers(3, 4) + 2)


@pytest.mark.parametrize(
    "views",
    [
        lambda m: (m, m),
        lambda m: (m[:-1], m[1:]),
        lambda m: (m[1:], m[:-1]),
        lambda m: (m[::-1, ::-1], m),
        lambda m: (m[:4].T, m[:4]),
        lambda m: (m[::2], m[1::2]),
        lambda m: (m, np.lib.stride_tricks.as_strided(m, (8, 4), (4, 4))),
    ],
)
def test_overlapping_arguments_give_the_sequential_result(add, views):
    memory, expected = numbers(8, 4), numbers(8, 4)
    a, out = views(expected)
    for point in np.ndindex(out.shape):
        out[point] = a[point] + 100
    a, out = views(memory)
    add(a, 100, out)
    assert_array_equal(memory, expected)


@pytest.mark.parametrize(
    ("view", "strides"),
    [
        ("subview %a[0, 0] [16, 16] [1, %n]", (16, 0)),
        ("reinterpret_cast %a to offset: [0], sizes: [16, 16], strides: [1, %n]", (1, 1)),
    ],
)
def test_a_view_that_shows_an_element_twice_gives_the_sequential_result(view, strides):
    type = f"memref<16x16xi32, strided<[{strides[0]}, ?]>>"
    function = lamina.compile(f"""func.func @f(%a: memref<16x16xi32>, %n: index, %k: i32) {{
      %view = memref.{view} : memref<16x16xi32> to {type}
      affine.parallel (%i, %j) = (0, 0) to (16, 16) {{
        %v = affine.load %view[%i, %j] : {type}
        %s = arith.addi %v, %k : i32
        affine.store %s, %view[%i, %j] : {type}
      }}
      return
    }}""")
    function(a := np.zeros((16, 16), np.int32), strides[1], 1)
    assert_array_equal(a.ravel(), np.bincount(np.tensordot(strides, np.indices(a.shape), 1).ravel(), minlength=256))


def test_the_check_before_a_nest_fails_just_when_an_access_would():
    function = lamina.compile("""
    func.func @f(%a: memref<?xi8>, %n: index, %m: index) {
      %one = arith.constant 1 : i8
      affine.for %i = 1 to %n step 3 {
        affine.for %j = affine_map<(i) -> (i floordiv 2)>(%i) to min affine_map<(i)[m] -> (m, i + 2)>(%i)[%m] {
          affine.if affine_set<(i, j) : ((i + j) mod 4 - 1 >= 0)>(%i, %j) {
            affine.store %one, %a[%i + %j * 2 - symbol(%m) + 3] : memref<?xi8>
          }
        }
      }
      return
    }""")
    for size, n, m in itertools.product(range(16), range(-1, 10), range(-1, 8)):
        touched = [i + 2 * j - m + 3 for i in range(1, n, 3) for j in range(i // 2, min(m, i + 2)) if (i + j) % 4]
        a = np.zeros(size, np.int8)
        if all(0 <= index < size for index in touched):
            function(a, n, m)
            assert set(np.flatnonzero(a)) == set(touched)
        else:
            with pytest.raises(lamina.Error, match="written out of bounds"):
                function(a, n, m)
            assert not a.any()
    with pytest.raises(lamina.Error, match="beyond"):
        function(np.zeros(4, np.int8), 2**63 - 1, 2**62)


def test_an_access_that_depends_on_data_is_checked_only_where_it_runs():
    function = lamina.compile("""
    func.func @f(%keys: memref<?xi32>, %table: memref<?xf32>, %out: memref<?xf32>) {
      %c0 = arith.constant 0 : index
      %skip = arith.constant -1 : i32
      %n = memref.dim %keys, %c0 : memref<?xi32>
      affine.for %i = 0 to %n {
        %key = affine.load %keys[%i] : memref<?xi32>
        %wanted = arith.cmpi ne, %key, %skip : i32
        scf.if %wanted {
          %k = arith.index_cast %key : i32 to index
          %v = memref.load %table[%k] : memref<?xf32>
          affine.store %v, %out[%i] : memref<?xf32>
        }
      }
      return
    }""")
    table, out = guarded(np.float32([5, 6]), "start"), guarded(np.float32([0, 0, 0]), "end")
    function(np.int32([1, -1, 0, -1]), table, out)
    assert out.tolist() == [6, 0, 5]
    for keys, culprit in ([2], "table"), ([-2], "table"), ([0, 0, 0, 0], "out"):
        with pytest.raises(lamina.Error, match=f"`%{culprit}` is .* out of bounds"):
            function(np.int32(keys), table, out)


@pytest.mark.parametrize(
    ("line", "good", "bad", "message"),
    [
        ("%r = arith.remui %n, %n : index", 1, 0, "division by zero"),
        ("%r = arith.floordivsi %least, %n : index", 1, -1, "division overflows"),
        ("%r = affine.apply affine_map<()[n] -> (7 mod n)>()[%n]", 1, 0, "not positive"),
        ("scf.for %i = %least to %n step %n {}", -(2**63), 0, "step of a loop"),
        ("%r = memref.alloc(%n, %n) : memref<?x?xf32>", 0, -1, "negative"),
        ("%r = memref.alloc(%n, %n) : memref<?x?xf32>", 9, 2**32, "too many"),
        ("%r = memref.subview %a[1] [%n] [2] : memref<?xf32> to memref<?xf32, strided<[2], offset: 1>>", 2, 3, "view"),
        ("%r = memref.subview %a[0] [5] [%n] : memref<?xf32> to memref<5xf32, strided<[?]>>", 0, 2**62, "view"),
        ("%r = memref.dim %a, %n : memref<?xf32>", 0, 1, "no such axis"),
        ("%r = memref.alloc(%n) : memref<?xf32> memref.copy %a, %r : memref<?xf32> to memref<?xf32>", 4, 5, "differ"),
        ("%r = memref.alloc(%n) : memref<?xf32> %s = memref.cast %r : memref<?xf32> to memref<2xf32>", 2, 1, "extents"),
        ("%r = vector.load %a[%n] : memref<?xf32>, vector<3xf32>", 1, 2, "out of bounds"),
        ('%r = arith.cmpi ne, %n, %least : index cf.assert %r, "not that"', 0, -(2**63), "not that"),
    ],
)
def test_undefined_behaviour_is_an_error_at_its_line(line, good, bad, message):
    least = f"%least = arith.constant {-(2**63)} : index"
    function = lamina.compile(f"func.func @f(%a: memref<?xf32>, %n: index) {{\n{least}\n{line}\nreturn\n}}")
    function(np.zeros(4, np.float32), good)
    with pytest.raises(lamina.Error, match=rf"(?s){message}.*<string>:3:"):
        function(np.zeros(4, np.float32), bad)


def test_an_allocation_that_fails_is_an_error_at_its_line():
    function = lamina.compile("""func.func @f(%n: index) -> memref<?xf64> {
      %huge = memref.alloc(%n) : memref<?xf64>
      return %huge : memref<?xf64>
    }""")
    with pytest.raises(lamina.Error, match=r"(?s)out of memory.*<string>:2:"):
        function(2**47)


def test_a_result_that_no_array_can_hold():
    type = "memref<?x?x0xf32>"
    text = f"func.func @f(%n: index) -> {type} {{ %m = memref.alloc(%n, %n) : {type} return %m : {type} }}"
    with pytest.raises(lamina.Error, match="NumPy cannot hold"):
        lamina.compile(text)(2**46)


@pytest.mark.parametrize(
    "line",
    [
        "%f = arith.constant 1.0e30 : f32 %n = arith.fptosi %f : f32 to i64",
        "%m = memref.alloca() : memref<i64> %n = memref.load %m[] : memref<i64>",
    ],
)
def test_an_undefined_subscript_cannot_pass_its_check(line):
    function = lamina.compile(f"""func.func @f(%a: memref<?xi32>) -> i32 {{
      {line}
      %i = arith.index_cast %n : i64 to index
      %v = memref.load %a[%i] : memref<?xi32>
      return %v : i32
    }}""")
    with pytest.raises(lamina.Error, match="out of bounds"):
        function(numbers(0))
    with contextlib.suppress(lamina.Error):
        assert function(np.full(4, 77, np.int32)) == 77


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @f(%a: tensor<4xf32>) {\nreturn }", r"tensor<4xf32>`, which cannot be run.*:1:"),
        ("func.func @f() {\n%x = arith.constant 1.0 : bf16 return }", r"`bf16`, which cannot be run.*:2:"),
        ("func.func @f(%a: vector<4xf32>) {\nreturn }", r"cannot take or give `vector<4xf32>`.*:1:"),
        ("func.func @f(%a: f32) {\nvector.print %a : f32\nreturn }", r"vector.print.*:2:"),
        ("module{\nllvm.func @f() { llvm.return } }", r"llvm.func.*expected one module, with a `func.func`.*:2:"),
        ("func.func private @f()", "no `func.func` with a body"),
        (
            "memref.global constant @g : memref<f32> = dense<1.0>\nfunc.func @f(%v: f32) {\n"
            "%g = memref.get_global @g : memref<f32>\nmemref.store %v, %g[] : memref<f32>\nreturn }",
            r"@g, which is constant.*:4:",
        ),
    ],
)
def test_what_cannot_run_is_refused_at_its_line(text, message):
    with pytest.raises(lamina.Error, match=f"(?s){message}"):
        lamina.compile(text)


def test_a_cached_function_runs_without_the_compiler(add):
    script = f"""
import sys, numpy, lamina
lamina.compile({ADD!r})(a := numpy.zeros((1, 4), "i4"), 1, a.copy())
assert not {{"xdsl", "islpy", "lark"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
