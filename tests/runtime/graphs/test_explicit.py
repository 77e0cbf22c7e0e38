"""Explicit graphs on several devices."""

from pathlib import Path

import numpy as np
import pytest

import lamina

pytestmark = pytest.mark.xdist_group("explicit")
TEXT = """
func.func @graph(%a: memref<?xi32>, %gain: i32, %b: memref<?xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xi32>
  %sum = memref.alloc() : memref<i32>
  hpvm.node "clear" (out %sum) {
    %zero = arith.constant 0 : i32
    affine.store %zero, %sum[] : memref<i32>
  }
  hpvm.node "both" (in %a, %gain, out %b, inout %sum, %n) {
    %scaled = hpvm.node "scale" grid [%n] (in %a, %gain) {
      %x = hpvm.id x
      %v = memref.load %a[%x] : memref<?xi32>
      %w = arith.muli %v, %gain : i32
      hpvm.output (%w)
    }
    hpvm.node "add" grid [%n] (each %scaled, out %b, inout %sum) {
      %x = hpvm.id x
      memref.store %scaled, %b[%x] : memref<?xi32>
      hpvm.atomic add %scaled, %sum[]
    }
  }
  %total = memref.load %sum[] : memref<i32>
  hpvm.node "shift" grid [%n] (inout %a, in %b, %total) {
    %x = hpvm.id x
    %u = memref.load %a[%x] : memref<?xi32>
    %v = memref.load %b[%x] : memref<?xi32>
    %w = arith.addi %u, %v : i32
    %z = arith.addi %w, %total : i32
    memref.store %z, %a[%x] : memref<?xi32>
  }
  return %total : i32
}"""


def check(program):
    a, b = np.arange(10, dtype=np.int32)[::2], np.zeros(5, np.int32)
    assert program(a, 3, b) == 60
    assert b.tolist() == [0, 6, 12, 18, 24] and a.tolist() == [60, 68, 76, 84, 92]


def test_nodes_share_buffers_and_scalars_across_devices():
    program = lamina.compile(TEXT, mapping={"both.add": "cpu:scalar"})
    assert [part.name for part in program.graph.parts if part.name != "allocate"] == [
        "clear+both.scale",
        "both.add",
        "shift",
    ]
    check(program)
    a = np.int32([1, 2])
    assert program(a, 3, a) == 9 and a.tolist() == [15, 21]
    with pytest.raises(lamina.Error, match=r"(?s)out of bounds.*<string>:19:.*memref.store %scaled"):
        program(a, 3, np.zeros(1, np.int32))


@pytest.mark.opencl
def test_what_a_device_writes_comes_back(monkeypatch):
    from lamina.runtime.opencl import devices

    monkeypatch.setattr(devices.chosen("opencl"), "shares_memory", False)
    check(
        lamina.compile(
            TEXT.replace('"both" (', '"both" on "opencl" (').replace('"shift" grid', '"shift" on "opencl" grid')
        )
    )


@pytest.mark.opencl
def test_a_scalar_that_stays_on_the_device_lasts_until_it_is_returned():
    check(lamina.compile(TEXT, mapping={"*": "opencl"}))


def test_merged_text_runs(opt):
    Path("g.mlir").write_text(TEXT)
    assert opt("g.mlir -o m.mlir -p hpvm-map{nodes=shift=cpu#1},hpvm-merge-neighbours,hpvm-place-copies")[0] == 0
    program = lamina.load("m.mlir")
    assert [part.lane for part in program.graph.parts] == ["cpu", "cpu#1"]
    check(program)


def test_a_loop_is_not_cut():
    path = Path(__file__).parents[3] / "examples" / "parboil" / "lbm.mlir"
    with pytest.raises(lamina.Error, match=r"runs as a whole, so its nodes cannot be on both `cpu` and `cpu#1`\n.*lbm"):
        lamina.load(path, mapping={"cells": "cpu#1"})
