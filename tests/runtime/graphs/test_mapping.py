"""A mapping changes neither a result nor an error."""

import itertools
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina import api, compiler
from lamina.runtime.graphs import mappings

EXAMPLES = Path(__file__).parents[3] / "examples"
EDGES = EXAMPLES / "edges.lam"
FRAME = np.random.default_rng(0).integers(0, 256, (37, 83), np.uint8)
ROW = np.arange(1, 12, dtype=np.int32)
pytestmark = pytest.mark.xdist_group("mapping")

PARTS = """
pipeline shift(a: i32[N] border mirror, by: i32 = 1) -> (out: i32[N]) { out[x] = a[x + by] }
pipeline half(a: i32[N]) -> (out: i32[N // 2]) { out[x] = a[2 * x] + a[2 * x + 1] }
pipeline total(a: i32[N]) -> (out: i64, largest: f16) {
  out = sum(a[x] for x in range(N))
  largest = f32(max(a[x] for x in range(N))) / 4
}
pipeline look(a: i32[N], places: i32[M]) -> (out: i32[M]) { out[x] = a[places[x]] }
pipeline twice(a: i32[N]) -> (out: i32[N]) {
  first = shift(a)
  out = shift(first, by=-3)
}
"""
PROGRAMS = {
    "borders": """(a: i32[N]) -> (out: i32[N]) {
      b: i32[N] border wrap
      b = twice(a)
      c = twice(b)
      out[x] = b[x - 4] + c[x] }""",
    "sizes": """(a: i32[N], k: i32 = 2) -> (out: i32[N // 2 // 2 + k]) {
      b = half(a)
      c = half(b)
      out[x] = c[x] + N if x < N // 4 else k }""",
    "scalars": """(a: i32[N]) -> (out: f32[N], whole: i64) {
      whole, top = total(a)
      b = shift(a, by=i32(whole % 5))
      assert whole < 100, "too much"
      out[x] = b[x] * top }""",
    "a stage with no extents": """(a: i32[N] border clamp) -> (out: i32[N]) {
      wide[x] = a[x] * x
      b = shift(a)
      out[x] = wide[x + 100] + wide[-x] + b[x] }""",
    "an update after a call": """(a: i32[N]) -> (counts: i32[4]) {
      counts[k] = 0
      b = shift(a)
      counts[b[x] % 4] += x for x in range(N) }""",
    "reads that no output needs": """(a: i32[N]) -> (out: i32[min(N, 3)]) {
      b = look(a, a)
      out[x] = b[x] }""",
    "two faults": """(a: i32[N]) -> (out: i32[N]) {
      b = look(a, a)
      c = shift(a)
      out[x] = b[x] + c[2 * a[x]] }""",
    "a node that nothing reads": """(a: i32[N]) -> (out: i32[N]) {
      unused = look(a, a)
      out = shift(a) }""",
    "an input and one array twice": """(a: i32[N]) -> (same: i32[N], b: i32[N], c: i32[N], d: i32[N]) {
      same = a
      b = shift(a)
      c = b
      d = shift(b) }""",
    "repeat": """(a: i32[N], most: i32 = 6) -> (b: i32[N]) {
      b = shift(a)
      s, top = total(b)
      repeat i in range(1, most) while s % 7 != 0 {
        c = shift(b, by=i32(i))
        repeat 2 { c = twice(c) }
        d: i32[N]
        d[x] = c[x] + a[x] + i
        b = shift(d)
        s, top = total(b)
      } }""",
}


def outcome(program, *arguments):
    try:
        results = program(*arguments)
    except lamina.Error as error:
        return str(error)
    return [(each.dtype, each.tolist()) for each in (results if isinstance(results, tuple) else [results])]


def leaves(program):
    return [name for unit in program.graph.units for name in unit]


@pytest.mark.parametrize("name", PROGRAMS)
def test_any_cut_keeps_results_and_errors(name):
    """`reference` is the quickest device to make code for."""
    text = f"{PARTS}pipeline main{PROGRAMS[name]}"
    whole, choose = lamina.compile(text, target="reference"), random.Random(name).choice
    nodes, inputs = leaves(whole), [ROW, ROW[::-1] - 1, ROW * 3, ROW[:1], ROW[:0]]
    apart = {node: f"reference#{number}" for number, node in enumerate(nodes)}
    for mapping in [apart, {node: choose(["reference", "reference#1"]) for node in nodes}]:
        mapped = lamina.compile(text, target="reference", mapping=mapping)
        assert [outcome(mapped, a) for a in inputs] == [outcome(whole, a) for a in inputs]


@pytest.mark.parametrize("name", ["sizes", "scalars"])
def test_compiled_parts_take_sizes_and_scalars(name):
    text = f"{PARTS}pipeline main{PROGRAMS[name]}"
    whole, mapped = lamina.compile(text, target="reference"), lamina.compile(text, mapping={"b": "cpu:scalar"})
    assert len(mapped.graph.parts) > 1
    for a in (ROW, ROW[::-1], ROW * 3, ROW[:0]):
        assert outcome(mapped, a) == outcome(whole, a)


@pytest.mark.opencl
def test_a_sample_of_the_mappings_of_edges_gives_one_picture():
    expected, program = lamina.load(EDGES, target="reference")(FRAME), lamina.load(EDGES, mapping={})
    everything = [*itertools.product(["cpu", "cpu:scalar", "opencl"], repeat=6)]
    for devices in random.Random(1).sample(everything, 3):
        program.remap(mapping := dict(zip(program.mapping, devices, strict=True)))
        assert program.mapping == mapping
        np.testing.assert_array_equal(program(FRAME), expected)


@pytest.mark.opencl
def test_arrays_move_to_a_device_with_its_own_memory_once(monkeypatch):
    from lamina.runtime.graphs.frames import Frame
    from lamina.runtime.opencl import devices

    monkeypatch.setattr(devices.chosen("opencl"), "shares_memory", False)
    text = f"{PARTS}pipeline main(a: i32[N]) -> (c: i32[N]) {{ b = shift(a) \n"
    text += "repeat 3 { b = look(a, b) } \n c = shift(b) }"
    program = lamina.compile(text, target="opencl", mapping={"b": "opencl#1", "c": "cpu"})
    (frame := Frame(0, [a := ROW[::-1] - 1], {})).run(program.only.call)
    assert frame.outcome().tolist() == lamina.compile(text, target="reference")(a).tolist()
    assert [span.name for span in frame.spans if span.is_copy] == ["a to opencl", "b_2 to cpu"]
    assert program(a[:0]).tolist() == []


def test_neighbours_merge_and_equal_parts_are_compiled_once(monkeypatch, tmp_path):
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path))
    api._support_object.cache_clear()
    compiled, binary = [], compiler.binary
    monkeypatch.setattr(
        compiler.building, "binary", lambda module, target: compiled.append(target) or binary(module, target)
    )
    (path := tmp_path / "twice.lam").write_text(f"{PARTS}pipeline main{PROGRAMS['borders']}")
    program = lamina.load(path, mapping={"b": "cpu:scalar"})
    assert [(part.name, part.lane) for part in program.graph.parts] == [
        ("b.first+b.out", "cpu:scalar"),
        ("c.first+c.out+out", "cpu"),
    ]
    expected = program(ROW)
    assert lamina.load(path, mapping={"b": "cpu#1"})(ROW).tolist() == expected.tolist()
    assert compiled == ["cpu:scalar", "cpu", "cpu"]
    script = f"""import lamina, numpy, sys
program = lamina.load({str(path)!r}, mapping={{"b": "cpu:scalar"}})
print(program(numpy.int32({ROW.tolist()})).tolist(), "xdsl" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{expected.tolist()} False\n"


def on_reference(text, mapping):
    return lamina.compile(text, target="reference", mapping=mapping)


def test_out_may_overlap_an_input_that_a_later_part_reads():
    text = PARTS + "pipeline main(a: i32[N]) -> (b: i32[N], c: i32[N]) { b = shift(a) \n c[x] = a[x] + b[x] }"
    expected, a, c = lamina.compile(text, target="reference")(ROW), ROW.copy(), np.zeros(22, np.int32)[::2]
    results = on_reference(text, {"b": "reference#1"})(a, out=(a, c))
    assert results[0] is a and results[1] is c
    assert (a.tolist(), c.tolist()) == (expected[0].tolist(), expected[1].tolist())


def test_type_variables():
    text = """pipeline flip(a: T[N]) -> (out: T[N]) { out[x] = a[N - 1 - x] }
    pipeline main(a: T[N]) -> (out: T[N]) { b = flip(a) \n out[x] = T(b[x] + 250) }"""
    program = on_reference(text, {"b": "reference#1"})
    assert program(np.uint8([1, 9])).tolist() == [255, 251] and program(np.float32([1, 9])).tolist() == [259, 251]
    program.remap({"b": "reference"})
    assert program.mapping == {"b": "reference", "out": "reference"} and program(np.uint8([2])) == [252]


def test_an_array_that_cannot_be_computed_whole_keeps_the_program_in_one_piece():
    text = """pipeline steps(a: i32[N]) -> (out: i32[N]) { out[x] = a[x + 1] - a[x] }
    pipeline main(a: i32[N]) -> (out: i32[N]) { d = steps(a) \n out[x] = d[x] if x < N - 1 else 0 }"""
    with pytest.warns(UserWarning, match="runs in one piece on cpu: an array that would leave its device"):
        program = lamina.compile(text, mapping={"d": "cpu:scalar"})
    assert program(ROW[:4] ** 2).tolist() == [3, 5, 7, 0]
    with pytest.raises(lamina.Error, match="`a` is read outside"):
        lamina.compile(text.replace(" if x < N - 1 else 0", ""), mapping={"d": "cpu:scalar"})


def test_a_part_keeps_the_directives_that_the_cut_leaves_whole(command):
    Path("p.lam").write_text(f"""{PARTS}pipeline main{PROGRAMS["borders"]}
    schedule main for cpu {{
      b.first.out.compute_at(b.out.out, x)
      b.out.out.compute_root()
      c.first.out.compute_at(out, x)
    }}""")
    printed = command("compile p.lam --emit schedule --map b=cpu#1 --map out=cpu#2")
    assert "b.first.out.compute_at(b.out.out, x)" in printed and "compute_at(out" not in printed
    Path("p.lam").write_text(Path("p.lam").read_text().replace("(out, x)", "(b.first.out, x)"))
    with pytest.raises(lamina.Error) as unmapped:
        lamina.load("p.lam")
    with pytest.raises(lamina.Error) as mapped:
        lamina.load("p.lam", mapping={"b": "cpu#1"})
    assert str(mapped.value) == str(unmapped.value)


NETWORK = """
network net(image: f32[N, H, 6, 2]) weights random(0) {
  x = Conv2D(4, 3, strides=2, name="conv")(image)
  x = ReLU(name="relu")(BatchNormalization(name="norm")(x))
  return Dense(3, name="head")(GlobalAveragePooling2D(name="pool")(x))
}
pipeline main(image: f32[N, H, 6, 2]) -> (out: f32[N, 3]) {
  a = net(image)
  b = net(image)
  out[n, k] = a[n, k] + 2 * b[n, k]
}"""
IMAGE = np.random.default_rng(0).random((2, 7, 6, 2), np.float32)


@pytest.mark.parametrize("device", ["cpu:scalar", pytest.param("opencl:gpu", marks=pytest.mark.opencl)])
def test_layers_are_nodes(device):
    program = lamina.compile(NETWORK, entry="net", mapping={"pool": device, "h*": device})
    assert program.mapping == {"conv": "cpu", "norm": "cpu", "relu": "cpu", "pool": device, "head": device}
    assert [(part.name, part.lane) for part in program.graph.parts] == [
        ("conv .. relu", "cpu"),
        ("pool .. head", device),
    ]
    np.testing.assert_allclose(program(IMAGE), lamina.compile(NETWORK, entry="net", target="reference")(IMAGE), 1e-4)


@pytest.mark.parametrize("level", ["tensor", "image", "hpvm"])
def test_text_runs_with_its_mapping(level, command):
    Path("p.lam").write_text(NETWORK)
    command(f"compile p.lam --emit {level} -o p.mlir --map a.head=reference#1 --map out=reference#2 --map *=reference")
    program = lamina.load("p.mlir")
    assert [part.lane for part in program.graph.parts] == ["reference", "reference#1", "reference#2"]
    np.testing.assert_allclose(program(IMAGE), lamina.load("p.lam", target="reference")(IMAGE), 1e-4)
    command("compile p.mlir -o p.o", fails="nodes on other devices")


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"smoth": "cpu"}, r"`edges` has no node `smoth`\n = help: did you mean `smooth`"),
        ({"x*": "cpu"}, r"no node `x\*`\n = help: expected `smooth`, `lap`"),
        ({"lap": "tpu"}, "cannot put `lap` on `tpu`: unknown target `tpu`"),
        ({"lap": "opencl:one"}, "unknown target `opencl:one`"),
        ({"lap": "s390x-linux-gnu"}, "cannot put `lap` on `s390x-linux-gnu`: .* cannot run"),
        ({"lap": 1}, "takes a node's name to a device's"),
        ("fastest", "must be 'auto' or a mapping"),
    ],
)
def test_bad_mappings(mapping, message):
    with pytest.raises(lamina.Error, match=message):
        lamina.load(EDGES, mapping=mapping)


def test_text_whose_kernels_are_made_keeps_its_errors_and_its_devices(command):
    Path("p.lam").write_text(NETWORK.replace("2 * b[n, k]", "b[n, i32(image[n, 0, 0, 0])]"))
    command("compile p.lam --emit hpvm -o p.mlir --map out=reference#1 --map *=reference")
    with pytest.raises(lamina.Error, match="`b` is read outside"):
        lamina.load("p.mlir")(IMAGE + 5)
    with pytest.raises(lamina.Error, match="cannot be mapped any more"):
        lamina.load("p.mlir", mapping={"out": "cpu"})


def test_the_nearest_name_decides_and_then_the_last_pattern():
    mapping = {"*": "any", "a*": "pattern", "a": "parent", "a.b.c": "own"}
    paths = [["z"], ["ab", "ab.c"], ["a", "a.b"], ["a", "a.b", "a.b.c"]]
    assert [mappings.lane_for(path, mapping) for path in paths] == ["any", "pattern", "parent", "own"]
    assert mappings.updated(mapping, {"a": "new"}) == {"*": "any", "a*": "pattern", "a": "new"}
    assert mappings.lane_for(["a" * 200], {"*a" * 50 + "b": "slow to refuse"}) is None
