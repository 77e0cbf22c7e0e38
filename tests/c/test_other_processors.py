"""Hexagon's objects have HVX vectors and fixed-point networks, and any other triple gets an object of its own kind."""

import re

import numpy as np
import pytest

import lamina
from tests.c.linked import shell
from tests.programs.support import EXAMPLES

pytestmark = pytest.mark.c
FLOAT = re.compile(r"\b(sf|df)[a-z]+\(|convert_\w*[sd]f|\.(sf|hf|qf\d+)\b|__hexagon_\w*[sd]f|rintf")


def disassembled(command, folder, program):
    """The text of each function."""
    command(f"compile {program} -o dsp.o --target hexagon-unknown-linux-musl")
    text = shell("llvm-objdump-22 -dr --mattr=+hvxv65 dsp.o", folder)
    assert "elf32-hexagon" in text and "<unknown>" not in text
    return dict(re.findall(r"^\w+ <(\S+)>:\n(.*?)(?=^$|\Z)", text, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize(("name", "instruction"), [("gray", "vmpy"), ("box", "vadd")])
def test_a_pipeline_of_bytes_has_vectors_and_no_floats(command, tmp_path, name, instruction):
    text = "".join(disassembled(command, tmp_path, EXAMPLES[name]).values())
    assert re.search(rf"v[\d:]+\.u?h \+?= {instruction}", text) and "vmemu" in text and not FLOAT.search(text)
    assert "pthread" not in shell("llvm-nm-22 dsp.o", tmp_path)


NETWORK = """
network net(image: f32[1, 4, 4, 32]) weights random(0) {
  Conv2D(32, 1, activation="relu")
  Conv2D(64, 1, activation="relu")
  Conv2D(32, 1)
}
"""


def test_a_fixed_point_network_has_floats_only_at_its_ends(command, tmp_path):
    images = np.random.default_rng(0).normal(size=(2, 1, 4, 4, 32)).astype(np.float32)
    lamina.quantize(lamina.compile(NETWORK), images, activations="int16", fixed_point=True).save(tmp_path / "net.mlir")
    kernels = {}
    for name, text in disassembled(command, tmp_path, "net.mlir").items():
        kernel = re.sub(r"\.task\d+$", "", name.removeprefix("unpack."))
        kernels[kernel] = kernels.get(kernel, "") + text
    first, middle, last = (text for text in kernels.values() if re.search(r"\.w = vmpy\(v\d+\.h,v\d+\.h\)", text))
    assert [text for text in kernels.values() if FLOAT.search(text)] == [first, last]
    assert "vmpye(" in middle  # the 64-bit product that rescales its sums


def test_neighbours_that_are_loaded_as_a_word_claim_no_alignment(command, tmp_path):
    """32-bit Arm and Hexagon trap where such a claim is false."""
    text = "pipeline p(i: u16[N], t: u8[65537]) -> (b: u8[N]) { b[x] = t[i[x]] ^ t[i[x] + 1] }"
    (tmp_path / "p.lam").write_text(text)
    code = command("compile p.lam --emit llvm-ir --target armv7-linux-gnueabihf")
    assert re.search(r"load i16, .* align 1\b", code)


@pytest.mark.parametrize(
    ("triple", "kind"),
    [
        ("armv7-linux-gnueabihf", "elf32-littlearm"),
        ("riscv64-linux-gnu", "elf64-littleriscv"),
        ("s390x-linux-gnu", "elf64-s390"),
        ("wasm32-wasi", "WASM"),
        ("arm64-apple-macosx", "Mach-O arm64"),
        ("x86_64-pc-windows-msvc", "COFF-x86-64"),
    ],
)
def test_any_other_triple_gets_an_object(command, tmp_path, triple, kind):
    (tmp_path / "p.lam").write_text("pipeline p(a: u8[N]) -> (b: u8[N]) { b[x] = u8(a[x] * 1.5) }")
    command(f"compile p.lam -o p.a --target {triple}")
    assert f"Format: {kind}\n" in shell("llvm-readobj-22 p.a", tmp_path)
    assert re.search(r" T _?p_error\n", symbols := shell("llvm-nm-22 p.a", tmp_path))
    assert ("pthread_create" in symbols) == triple.startswith(("riscv64", "s390x"))
