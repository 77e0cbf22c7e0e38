"""`vector` ops of any rank mean what they do upstream."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina
from tests.programs.guard_pages import guarded

A = np.arange(1, 25, dtype=np.float32).reshape(4, 6)
V = A[:2, :3]
M, T = "memref<?x?xf32>", "vector<2x3xf32>"
PADDED = np.pad(A, (0, 8), constant_values=-1)


def result_of(lines, shape):
    """`%r`, from lines that have `%a`, its corner `%v`, `%pad` and some indices. What they write is returned too."""
    sizes = "".join(f"{size}x" for size in shape)
    constants = "\n".join(f"%c{k} = arith.constant {k} : index" for k in range(6))
    function = lamina.compile(f"""
    func.func @f(%a: {M}, %one: index, %out: memref<{sizes}f32>) {{
      {constants}
      %pad = arith.constant -1.0 : f32
      %v = vector.load %a[%c0, %c0] : {M}, {T}
      {lines}
      vector.transfer_write %r, %out[{", ".join(["%c0"] * len(shape))}] : vector<{sizes}f32>, memref<{sizes}f32>
      return
    }}""")
    function(a := guarded(A, "end"), 1, out := np.zeros(shape, np.float32))
    return out, a


def read(place, type, map, mask=""):
    order = f"{{permutation_map = affine_map<(y, x) -> {map}>}}"
    return f"%r = vector.transfer_read %a[{place}], %pad{mask} {order} : {M}, {type}"


MASK = "%m = vector.create_mask %c2 : vector<4xi1> %p = arith.constant dense<0.0> : vector<4xf32>\n"
ROWS = "affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (j, i)>"
READS = {
    "row": (read("%c3, %c3", "vector<8xf32>", "(x)"), PADDED[3, 3:11]),
    "column": (read("%c1, %c5", "vector<4xf32>", "(y)"), PADDED[1:5, 5]),
    "point": (read("%c1, %c2", "vector<4xf32>", "(0)"), [A[1, 2]] * 4),
    "transposed": (read("%c2, %c4", "vector<3x4xf32>", "(x, y)"), PADDED[2:6, 4:7].T),
    "repeated": (read("%c2, %c4", "vector<2x4xf32>", "(0, x)"), [PADDED[2, 4:8]] * 2),
    "masked row": (MASK + read("%c3, %c0", "vector<4xf32>", "(x)", ", %m"), [19, 20, -1, -1]),
    "masked and transposed": (
        "%m = vector.create_mask %one, %c2 : vector<2x3xi1>\n" + read("%c0, %c0", "vector<3x2xf32>", "(x, y)", ", %m"),
        [[1, -1], [2, -1], [-1, -1]],
    ),
    "masked load": (
        MASK + f"%r = vector.maskedload %a[%c3, %c4], %m, %p : {M}, vector<4xi1>, vector<4xf32> into vector<4xf32>",
        [23, 24, 0, 0],
    ),
    "gather": (
        MASK + "%k = arith.constant dense<[2, -1, 99, 0]> : vector<4xi32>\n"
        f"%r = vector.gather %a[%c1, %c1][%k], %m, %p : {M}, vector<4xi32>, vector<4xi1>, "
        "vector<4xf32> into vector<4xf32>",
        [10, 7, 0, 0],
    ),
    "transpose": (f"%r = vector.transpose %v, [1, 0] : {T} to vector<3x2xf32>", V.T),
    "broadcast": (f"%r = vector.broadcast %v : {T} to vector<2x2x3xf32>", [V, V]),
    "extract and insert": (
        f"%x = vector.extract %v[%one] : vector<3xf32> from {T} %y = vector.insert %x, %v[0] : vector<3xf32> into {T}\n"
        f"%r = vector.insert %pad, %y[1, %one] : f32 into {T}",
        [[7, 8, 9], [7, -1, 9]],
    ),
    "slices": (
        f"%x = vector.extract_strided_slice %v {{offsets = [1, 1], sizes = [1, 2], strides = [1, 1]}}"
        f" : {T} to vector<1x2xf32>\n"
        f"%r = vector.insert_strided_slice %x, %v {{offsets = [0, 0], strides = [1, 1]}} : vector<1x2xf32> into {T}",
        [[8, 9, 3], [7, 8, 9]],
    ),
    "shuffle": (f"%n = arith.negf %v : {T} %r = vector.shuffle %v, %n [3, 0] : {T}, {T}", [-V[1], V[0]]),
    "reduction of rows": (
        f"%x = vector.extract %v[0] : vector<3xf32> from {T}\n"
        f"%r = vector.multi_reduction <mul>, %v, %x [0] : {T} to vector<3xf32>",
        V[0] * V.prod(axis=0),
    ),
    "outer product": (
        "%x = arith.constant dense<[1.0, 2.0]> : vector<2xf32> %i = vector.step : vector<3xindex>\n"
        "%j = arith.index_cast %i : vector<3xindex> to vector<3xi8>\n"
        "%y = arith.sitofp %j : vector<3xi8> to vector<3xf32>\n"
        "%r = vector.outerproduct %x, %y, %v : vector<2xf32>, vector<3xf32>",
        V + np.outer([1, 2], [0, 1, 2]),
    ),
    "contraction": (
        f"%w = vector.load %a[%c2, %c2] : {M}, {T} %z = arith.constant dense<1.0> : vector<2x2xf32>\n"
        f'%r = vector.contract {{indexing_maps = [{ROWS}], iterator_types = ["parallel", "parallel", "reduction"]}}'
        f" %v, %w, %z : {T}, {T} into vector<2x2xf32>",
        1 + A[2:, 2:5] @ V.T,
    ),
}


@pytest.mark.parametrize("name", READS)
def test_reads_and_rearrangements(name):
    lines, expected = READS[name]
    assert_array_equal(result_of(lines, np.shape(expected))[0], expected)


def test_writes_leave_out_what_is_masked_or_outside():
    lines = f"""{MASK} %r = arith.negf %v : {T}
      vector.transfer_write %r, %a[%c2, %c5] {{permutation_map = affine_map<(y, x) -> (x, y)>}} : {T}, {M}
      vector.transfer_write %p, %a[%c0, %c0], %m : vector<4xf32>, {M}
      vector.transfer_write %p, %a[%c1, %c3] : vector<4xf32>, {M}"""
    expected = A.copy()
    expected[2:, 5], expected[0, :2], expected[1, 3:] = (-1, -2), 0, 0
    assert_array_equal(result_of(lines, (2, 3))[1], expected)


@pytest.mark.parametrize(
    "line",
    [
        read("%c4, %c0", "vector<4xf32>", "(x)"),
        f"%r = vector.transfer_read %a[%c3, %c3], %pad {{in_bounds = [true]}} : {M}, vector<4xf32>",
        MASK + f"%r = vector.maskedload %a[%c3, %c5], %m, %p : {M}, vector<4xi1>, vector<4xf32> into vector<4xf32>",
    ],
)
def test_a_lane_outside_is_an_error_unless_it_is_masked(line):
    with pytest.raises(lamina.Error, match="`%a` is read out of bounds"):
        result_of(line, (4,))
