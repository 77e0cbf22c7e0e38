"""Explicit graphs: what their instances compute, and how they fail."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import lamina
from tests.graphs import random_leaves

ON_GPU = pytest.param("opencl:gpu", marks=pytest.mark.opencl)
TARGETS = ["cpu", ON_GPU]


def graph(parameters, body, results=""):
    return f"func.func @f({parameters}) {results} {{\n{body}\n}}"


@pytest.mark.parametrize(
    ("seed", "target"),
    [(2, "cpu"), (3, "cpu"), pytest.param(2, "opencl:gpu", marks=pytest.mark.opencl)],
)
def test_random_leaves(seed, target):
    random_leaves.check(seed, target)


EDGES = graph(
    "%out: memref<2x?x3x5xi64>, %n: index",
    """
    %ids = hpvm.node "outer" grid [2] (%n) {
      %id = hpvm.id x
      %own = hpvm.node "single" (%id) {
        hpvm.output (%id)
      }
      hpvm.output (%own)
    }
    hpvm.node "sink" grid [2] (each %ids, out %out, %n) {
      hpvm.node "middle" grid [%n] (%ids, out %out) {
        %first = hpvm.node "first" grid [5, 3] (%ids) {
          %x, %y = hpvm.id x, y
          %m = hpvm.id x of "middle"
          %n = hpvm.count x of "middle"
          %all = affine.linearize_index [%n, %ids, %m, %y, %x] by (10, 10, 10, 10) : index
          hpvm.output (%all)
        }
        hpvm.node "second" grid [5, 3] (each %first, out %out) {
          %x, %y = hpvm.id x, y
          %m = hpvm.id x of "middle"
          %s = hpvm.id x of "sink"
          %wide = arith.index_cast %first : index to i64
          memref.store %wide, %out[%s, %m, %y, %x] : memref<2x?x3x5xi64>
        }
      }
    }
    return""",
)


@pytest.mark.parametrize("target", TARGETS)
def test_ids_and_one_to_one_edges_at_three_levels(target):
    program, out = lamina.compile(EDGES, target=target), np.zeros((2, 4, 3, 5), np.int64)
    program(out, -1)
    assert not out.any()
    program(out, 4)
    assert np.array_equal(out, 40_000 + np.tensordot([1000, 100, 10, 1], np.indices(out.shape), 1))
    with pytest.raises(lamina.Error, match="`%out` is written out of bounds, on axis 1"):
        program(out, 5)


# With no parent, all the instances meet at the barriers.
SCAN = """
    %c0 = arith.constant 0 : index
    %n = memref.dim %a, %c0 : memref<?xi32>
    {opening}
    hpvm.node "scan" grid [{size}] (inout %a) {{
      %x = hpvm.id x
      %n = hpvm.count x
      %one = arith.constant 1 : index
      %zero = arith.constant 0 : i32
      %first = memref.load %a[%x] : memref<?xi32>
      %last:2 = scf.while (%gap = %one, %sum = %first) : (index, i32) -> (index, i32) {{
        %goes = arith.cmpi slt, %gap, %n : index
        scf.condition(%goes) %gap, %sum : index, i32
      }} do {{
      ^round(%gap: index, %sum: i32):
        %has_term = arith.cmpi sge, %x, %gap : index
        %term = scf.if %has_term -> i32 {{
          %before = arith.subi %x, %gap : index
          %found = memref.load %a[%before] : memref<?xi32>
          scf.yield %found : i32
        }} else {{
          scf.yield %zero : i32
        }}
        hpvm.barrier
        %next = arith.addi %sum, %term : i32
        memref.store %next, %a[%x] : memref<?xi32>
        hpvm.barrier
        %wider = arith.addi %gap, %gap : index
        scf.yield %wider, %next : index, i32
      }}
    }}
    {closing}
    return"""


@pytest.mark.parametrize("target", ["cpu", pytest.param("opencl:gpu:work-items=64", marks=pytest.mark.opencl)])
@pytest.mark.parametrize("has_parent", [False, True])
def test_barriers_hold_across_more_instances_than_a_group_or_a_task_has(target, has_parent):
    around = ('hpvm.node "all" grid [1] (inout %a) {', "}", 9001) if has_parent else ("", "", "%n")
    body = SCAN.format(opening=around[0], closing=around[1], size=around[2])
    a = np.random.default_rng(0).integers(0, 99, 9001, np.int32)
    expected = a.cumsum()
    lamina.compile(graph("%a: memref<?xi32>", body), target=target)(a)
    assert np.array_equal(a, expected)


TICKETS = graph(
    "%keys: memref<?xi32>, %counts: memref<?xi32>, %tickets: memref<?xi32>",
    """
    %c0 = arith.constant 0 : index
    %n = memref.dim %keys, %c0 : memref<?xi32>
    hpvm.node "draw" grid [%n] (in %keys, inout %counts, out %tickets) {
      %x = hpvm.id x
      %one = arith.constant 1 : i32
      %key = memref.load %keys[%x] : memref<?xi32>
      %bin = arith.index_cast %key : i32 to index
      %ticket = hpvm.atomic add %one, %counts[%bin]
      memref.store %ticket, %tickets[%x] : memref<?xi32>
    }
    %first = memref.load %counts[%c0] : memref<?xi32>
    return %first : i32""",
    "-> i32",
)


@pytest.mark.parametrize("target", [*TARGETS, pytest.param("opencl", marks=pytest.mark.opencl)])
def test_atomics_give_each_instance_its_own_ticket_and_a_bad_index_touches_nothing(target):
    program, keys = lamina.compile(TICKETS, target=target), np.random.default_rng(0).integers(0, 3, 100_003, np.int32)
    memory, tickets = np.zeros(40, np.int32), np.zeros_like(keys)
    assert program(keys, memory[16:19], tickets) == np.sum(keys == 0)
    for key in range(3):
        assert np.array_equal(np.sort(tickets[keys == key]), np.arange(memory[16 + key]))
    for place, key in [(0, 3), (50_001, -1), (-1, 2**31 - 1)]:
        (bad := keys.copy())[place] = key
        with pytest.raises(lamina.Error, match=r"(?s)`%counts` is written out of bounds.*hpvm.atomic add"):
            program(bad, memory[16:19], tickets)
    assert not np.delete(memory, [16, 17, 18]).any()
    with pytest.raises(lamina.Error, match="`%tickets` is written out of bounds"):
        program(keys, memory[16:19], tickets[:-1])


CHASE = graph(
    "%next: memref<?xi32>",
    """
    hpvm.node "groups" grid [2] (in %next) {
      hpvm.node "chase" grid [4] (in %next) {
        %x = hpvm.id x
        %shared = hpvm.alloc : memref<4xindex>
        %end = arith.constant 7 : index
        %last = scf.while (%at = %x) : (index) -> index {
          %goes = arith.cmpi ne, %at, %end : index
          scf.condition(%goes) %at : index
        } do {
        ^step(%at: index):
          %found = memref.load %next[%at] : memref<?xi32>
          %following = arith.index_cast %found : i32 to index
          scf.yield %following : index
        }
        memref.store %last, %shared[%x] : memref<4xindex>
        hpvm.barrier
        %is_seven = arith.cmpi eq, %last, %end : index
        cf.assert %is_seven, "not seven"
      }
    }
    return""",
)


@pytest.mark.parametrize("target", TARGETS)
def test_an_instance_that_fails_leaves_its_loop_and_holds_up_no_barrier(target):
    program = lamina.compile(CHASE, target=target)
    program(np.int32([1, 2, 3, 7]))
    with pytest.raises(lamina.Error, match="`%next` is read out of bounds"):
        program(np.int32([1, 2, 99, 7]))


ROOTS = graph(
    "%a: memref<64xf32>, %b: memref<64xf32>",
    """
    hpvm.node "roots" grid [64] (in %a, out %b) {
      %x = hpvm.id x
      %v = memref.load %a[%x] : memref<64xf32>
      %w = math.rsqrt %v : f32
      memref.store %w, %b[%x] : memref<64xf32>
    }
    return""",
)


def test_inverse_roots_are_within_two_ulp_and_exact_where_floats_are_strict():
    a, b = np.float32([0, -0.0, np.inf, -1, np.nan, 1e-45, 3e38, *np.geomspace(1e-30, 1e30, 57)]), np.zeros(64, "f")
    with np.errstate(all="ignore"):
        lamina.compile(ROOTS)(a, b)
        np.testing.assert_allclose(b, 1 / np.sqrt(a.astype(float)), rtol=2**-22)
        lamina.compile(ROOTS, strict_fp=True)(a, b)
        np.testing.assert_array_equal(b, 1 / np.sqrt(a))


def test_arguments_that_overlap_run_in_order():
    a = np.full(65, 16, np.float32)
    lamina.compile(ROOTS)(a[:-1], a[1:])
    assert a[:3].tolist() == [16, 0.25, 2]


@pytest.mark.opencl
def test_a_device_takes_any_layout_and_its_own_arrays_but_no_overlap():
    from pyopencl.array import to_device

    program, a = lamina.compile(ROOTS, target="opencl"), np.full(128, 4, np.float32)
    program(a[:64].copy(), a[::2])
    assert a[:4].tolist() == [0.5, 4, 0.5, 4]
    there = to_device(lamina.opencl_queue(), a)
    program(np.full(64, 16, np.float32), there[64:])
    assert there.get()[62:66].tolist() == [0.5, 4, 0.25, 0.25]
    with pytest.raises(lamina.Error, match="`a` and `b` may share memory"):
        program(a[:64], a[1:65])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%own = memref.alloc(%n) : memref<?xi32>\nhpvm.barrier\n%w = memref.load %own[%n] : memref<?xi32>",
            "cannot keep `%own` across a barrier",
        ),
        ("%w = memref.atomic_rmw addi %v, %a[%n] : (i32, memref<?xi32>) -> i32", "written `hpvm.atomic`"),
        ("%w = arith.addi %v, %v : i32", "a grid has at most 140737488355328 instances"),
    ],
)
def test_refusals(body, message):
    body += "\nmemref.store %w, %a[%n] : memref<?xi32>"
    node = f'hpvm.node "a" grid [%n, %n] (inout %a, %n, %v) {{\n{body}\n}}\nreturn'
    with pytest.raises(lamina.Error, match=f"(?s){message}.*<string>:"):
        lamina.compile(graph("%a: memref<?xi32>, %n: index, %v: i32", node))(np.zeros(1, np.int32), 2**32, 1)


def sums(term):
    """Each instance has sixteen, which are more than AVX2's registers hold."""
    return graph(
        "%a: memref<40x16xi32>, %out: memref<16x16xi32>",
        f"""
        hpvm.node "sums" grid [16] (in %a, out %out) {{
          %x = hpvm.id x
          %sums = memref.alloca() : memref<16xi32>
          affine.for %j = 0 to 16 {{
            %first = affine.load %a[%j, %x] : memref<40x16xi32>
            affine.store %first, %sums[%j] : memref<16xi32>
          }}
          affine.for %k = 0 to 40 {{
            affine.for %j = 0 to 16 {{
              %term = affine.load {term}
              %sum = affine.load %sums[%j] : memref<16xi32>
              %next = arith.addi %sum, %term : i32
              affine.store %next, %sums[%j] : memref<16xi32>
            }}
          }}
          affine.for %j = 0 to 16 {{
            %sum = affine.load %sums[%j] : memref<16xi32>
            affine.store %sum, %out[%j, %x] : memref<16x16xi32>
          }}
        }}
        return""",
    )


@pytest.mark.parametrize(
    ("term", "find", "loops"),
    [
        ("%a[%k, %j] : memref<40x16xi32>", lambda a, sums, k, j: a[k, j], 3),
        ("%sums[15 - %j] : memref<16xi32>", lambda a, sums, k, j: sums[15 - j], 1),
    ],
    ids=["independent", "entangled"],
)
def test_a_loop_with_too_many_sums_runs_in_parts_if_it_can(term, find, loops, command):
    a = np.random.default_rng(0).integers(-99, 99, (40, 16), np.int32)
    out, expected = np.zeros((16, 16), np.int32), a[:16].copy()
    for k, j in np.ndindex(40, 16):
        expected[j] += find(a, expected, k, j)
    lamina.compile(sums(term))(a, out)
    np.testing.assert_array_equal(out, expected)
    Path("sums.mlir").write_text(sums(term))
    code = command("compile sums.mlir --target x86_64-linux-gnu:haswell --emit vector")
    assert len(re.findall(r"scf.for .* -> \(vector<16xi32>", code)) == loops


@pytest.mark.parametrize("predicate", ["slt", "ult"])
def test_lanes_that_count_up_are_compared_with_any_end(predicate):
    program = lamina.compile(
        graph(
            "%start: i32, %end: memref<?xi8>, %out: memref<16xi8>",
            f"""
            hpvm.node "compare" grid [16] (%start, in %end, out %out) {{
              %x = hpvm.id x
              %c0 = arith.constant 0 : index
              %first = arith.index_cast %start : i32 to index
              %place = arith.addi %first, %x : index
              %size = memref.dim %end, %c0 : memref<?xi8>
              %is_below = arith.cmpi {predicate}, %place, %size : index
              %flag = arith.extui %is_below : i1 to i8
              memref.store %flag, %out[%x] : memref<16xi8>
            }}
            return""",
        )
    )
    for start, size in itertools.product([-(2**31), -17, -16, -3, 0, 4, 19, 20, 2**31 - 1], [0, 1, 20]):
        program(start, np.zeros(size, np.int8), out := np.zeros(16, np.int8))
        assert out.tolist() == [x < size and (x >= 0 or predicate == "slt") for x in range(start, start + 16)]
