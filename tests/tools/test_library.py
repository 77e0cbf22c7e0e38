"""`lamina compile -o`, as far as it needs no C compiler."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from lamina.backends.llvm.c import names

COPY = "pipeline {}(a: {}[N]) -> (b: u8[N]) {{ b[x] = u8(a[x]) }}"


def test_the_header_and_the_report(command):
    assert command(f"compile {Path(__file__).parents[2]}/examples/blur.lam -o blur.O --target cpu:haswell").startswith(
        "Wrote blur.O and blur.h: blur() for haswell (x86_64"
    )
    assert "\nint blur(const uint16_t *img, uint16_t *out, int32_t H, int32_t W);\n" in Path("blur.h").read_text()


def test_a_depfile_lists_imports_and_weights(command):
    np.savez("w #1.npz", **{"dense/kernel": np.ones((2, 1), np.float32)})
    Path("net.lam").write_text('network net(x: f32[1, 2]) weights "w #1.npz" { Dense(1, use_bias=False) }')
    Path("p.lam").write_text('import "net.lam"\npipeline p(a: f32[1, 2]) -> (b: f32[1, 1]) { b = net(a) }')
    command("compile p.lam -o p.o --depfile p.d")
    target, *sources = shlex.split(Path("p.d").read_text().splitlines()[0])
    assert target == "p.o:" and {*map(Path, sources)} == {Path.cwd() / n for n in ("p.lam", "net.lam", "w #1.npz")}


def test_a_type_variable_and_a_name_of_the_c_library(command):
    Path("p.lam").write_text(COPY.format("index", "T"))
    command("compile p.lam -o p.a", fails="`T`")
    assert "run_index() for" in (said := command("compile p.lam -o p.a --type T=u16")) and "has a `index`" in said
    first = Path("p.a").read_bytes()
    command("compile p.lam -o p.a --type T=u16")
    assert Path("p.a").read_bytes() == first
    command("compile p.lam -o p.a --type T=f32 --name from_floats")
    assert "int from_floats(const float *a, uint8_t *b, int32_t N);" in Path("p.h").read_text()


@pytest.mark.parametrize(
    "name", ["gamma", "index", "int", "y0", "main", "class", "free", "aio", "NULL", "size_t", "std"]
)
def test_names_that_c_has_a_use_for(name):
    assert names.function_name(name, None)[0] == f"run_{name}"


def test_any_text_becomes_distinct_names():
    labels = ["input.1", "input_1", "int", "int_", "__x", "*/", "é", "3d", "EOF", "H", "gamma"]
    wanted = ["input_1", "input_1_2", "int_", "int_2", "x", "x_2", "x_3", "x3d", "EOF_", "H", "gamma"]
    assert names.argument_names(labels) == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o p.dll", "cannot tell what to write"),
        ("-o p.o --name gamma", "cannot be named `gamma`: the C library has"),
        ("-o p.o --name int", "cannot be named `int`"),
        ("-o p.o --name 'a b'", "not a plain C name"),
        ("-o p.o --name lamina_free", "Lamina's own"),
        ("--emit asm --name q", "--name"),
        ("--emit asm --depfile p.d", "--depfile"),
        ("-o p.o --depfile p.lam", "would replace"),
        ("-o p.o --weights-out w", "holds its weights"),
        ("-o p.o --target opencl", "only under Python"),
        ("-o p.o --target reference", "only under Python"),
        ("-o p.o --target nvptx64-nvidia-cuda", "unknown target"),
        ("-o p.o --target aarch64-linux-gnu:haswell", "unknown CPU `haswell`"),
        ("-o mine.o", "mine.h exists, and Lamina did not write it"),
        ("-o missing/p.o", "no folder"),
        ("-o p.so", "there is no `absent-cc`"),
    ],
)
def test_a_refusal_writes_nothing(command, monkeypatch, options, message):
    monkeypatch.setenv("CC", "absent-cc")
    Path("p.lam").write_text(COPY.format("p", "u8"))
    Path("mine.h").write_text("int mine;")
    command(f"compile p.lam {options}", fails=message)
    assert sorted(path.name for path in Path().iterdir()) == ["mine.h", "p.lam"]


def test_a_returned_memref_is_refused(command):
    Path("p.mlir").write_text("func.func @f(%a: memref<4xf32>) -> memref<4xf32> { return %a : memref<4xf32> }")
    command("compile p.mlir -o p.o", fails="returns the memref `a`")
