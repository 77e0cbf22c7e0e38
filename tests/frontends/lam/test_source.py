"""Imports and signatures."""

import os

import pytest

from lamina.dialects import facts
from lamina.frontends.lam import parse
from lamina.scalars import Element
from lamina.signature import Parameter, Signature

USES_K = "pipeline p() -> (out: u8[K]) { out[x] = 0 }"


def write(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.lam").write_bytes(text.encode())


def extent(module):
    return facts.signature(module).outputs[0].extents[0]


def test_imports_are_relative_and_transitive(build, tmp_path):
    write(tmp_path / "lib", a='import "b.lam"\nconst K = B + 1', b="\ufeffconst B = 4\r\n")
    text = f'import "lib/a.lam"\nimport "lib/b.lam"\n{USES_K.replace("K", "K + B")}'
    assert extent(build(text, tmp_path / "main.lam")) == 9
    assert sorted(parse(text, str(tmp_path / "main.lam")).imports) == [str(tmp_path / f"lib/{n}.lam") for n in "ab"]


def test_own_names_hide_imported_ones_but_not_inside_the_import(build, tmp_path):
    write(tmp_path, a="const K = 1\ndef their() = K")
    text = f'import "a.lam"\nconst K = K + 10\n{USES_K.replace("K", "K + their()")}'
    assert extent(build(text, tmp_path / "main.lam")) == 12


def test_a_name_from_two_imports_is_an_error_only_if_used(build, refusal, tmp_path):
    write(tmp_path, a="const K = 1", b="const K = 2")
    imports, path = 'import "a.lam"\nimport "b.lam"\n', tmp_path / "main.lam"
    assert "defined in both a.lam and b.lam" in refusal(imports + USES_K, path)
    assert extent(build(f"{imports}const K = 3\n{USES_K}", path)) == 3


def test_an_imported_pipeline_is_the_entry_only_by_name(build, refusal, tmp_path):
    write(tmp_path, a=f"const K = 2\n{USES_K}")
    assert "defines no pipeline" in refusal('import "a.lam"', tmp_path / "main.lam")
    assert extent(build('import "a.lam"', tmp_path / "main.lam", entry="p")) == 2


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("missing.lam", "no such file"),
        (".", "no such file"),
        ("pipe.lam", "no such file"),
        ("x" * 5000, "cannot import"),
        ("a\0", "control characters"),
        ("binary.lam", "not UTF-8"),
        ("main.lam", "import each other"),
        ("a.lam", "import each other"),
        ("deep0.lam", "at most 32 deep"),
        ("broken.lam", "broken.lam:2:11"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_imports(refusal, tmp_path, target, words):
    write(tmp_path, a='import "b.lam"', b='import "./a.lam"', broken="\nconst K = Q")
    write(tmp_path, **{f"deep{i}": f'import "deep{i + 1}.lam"' for i in range(40)})
    (tmp_path / "binary.lam").write_bytes(b"\x89PNG\xff")
    os.mkfifo(tmp_path / "pipe.lam")
    assert words in refusal(f'import "{target}"', tmp_path / "main.lam")


GENERIC = """
const C = 3
pipeline p(fill: T, taps: f32[2 * r + 1], img: T[H, W, C], r: u8 = C - 1) -> (out: T[H // 2, W], n: i64) {
  out[y, x] = fill
  n = H
}
"""


def test_signature(build):
    assert parse(GENERIC, "test.lam").type_variables(None) == {"T": (2, "img")}
    assert facts.signature(build(GENERIC, types={"T": Element.u16})) == Signature(
        "p",
        (
            Parameter("fill", Element.u16),
            Parameter("taps", Element.f32, (["add", ["mul", 2, "r"], 1],)),
            Parameter("img", Element.u16, ("H", "W", 3)),
            Parameter("r", Element.u8, (), 2),
        ),
        (Parameter("out", Element.u16, (["floordiv", "H", 2], "W")), Parameter("n", Element.i64)),
        ("H", "W"),
    )


def test_a_fixed_size_is_a_constant(build):
    signature = facts.signature(build(GENERIC, types={"T": Element.u8}, sizes={"H": 9}))
    assert (signature.sizes, signature.outputs[0].extents) == (("W",), (4, "W"))
