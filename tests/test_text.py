import random
import re
from pathlib import Path

import pytest

import lamina
from lamina.frontends import lam
from lamina.passes.hpvm.from_image import ImageToHpvmPass
from lamina.passes.hpvm.merge_nodes import MergeNodesPass
from lamina.scalars import Element
from lamina.text import MAX_NESTING, parse_module, print_module

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.lam"))
EVERY_OP = (Path(__file__).parent / "dialects/image/syntax.mlir").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_parse_back_exactly(path):
    source = lam.parse(path.read_text(), str(path))
    module = source.build(None, dict.fromkeys(source.type_variables(None), Element.u8), {})
    for step in (None, ImageToHpvmPass(), MergeNodesPass()):
        if step:
            step.apply(None, module)
        text = print_module(module)
        parsed = parse_module(text, "in.mlir")
        assert print_module(parsed) == text
        assert parsed.attributes == module.attributes


def test_an_error_shows_its_line():
    with pytest.raises(lamina.Error) as caught:
        parse_module("\ufefffunc.func @f(%n: i64) {\r\n\t%r = image.sqrt %n : i64\r\n\treturn\r\n}\r\n", "in.mlir")
    assert str(caught.value).splitlines() == [
        "'image.sqrt' op expected operands of type f32 or f64, found i64",
        " --> in.mlir:2:7",
        "2 |     %r = image.sqrt %n : i64",
        "  |          ^^^^^^^^^^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("}", "expected an operation"),
        ("\x00", "unexpected character"),
        ("func.func @f() {\n", "in.mlir:1:17"),
        ('"' + "never closed " * 100, "before closing string literal"),
        ("image.blur", "custom op 'image.blur' is unknown"),
        ("builtin.module {" * 10_000, f"at most {MAX_NESTING} deep"),
        ("builtin.module attributes {a = " + "[" * 10_000, f"at most {MAX_NESTING} deep"),
        ("builtin.module attributes {a = dense<" + "[" * 10_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_bad_text_gets_a_short_diagnostic(text, message):
    with pytest.raises(lamina.Error, match=message) as caught:
        parse_module(text, "in.mlir")
    assert len(str(caught.value)) < 3000


def test_the_deepest_nesting_parses_and_prints():
    text = "builtin.module {" * MAX_NESTING + "}" * MAX_NESTING
    assert print_module(parse_module(text, "in.mlir")).count("module") == MAX_NESTING


def test_names_that_would_collide_are_told_apart():
    module = parse_module("func.func @f(%x: i64, %x_1: i64, %x_1_2: i64, %y: i64) { return }", "in.mlir")
    module.body.block.first_op.args[3].name_hint = "größe"
    assert "(%x: i64, %x_1: i64, %x_2: i64, %arg0: i64)" in print_module(module)


def test_edited_text_is_refused_or_goes_through_the_passes():
    pieces = re.findall(r"[%!@]?[\w.]+|\s+|.", re.sub(r"//.*", "", EVERY_OP))
    spots = [spot for spot, piece in enumerate(pieces) if piece.strip()]
    choose, accepted = random.Random(0).choice, 0
    for _ in range(300):
        edited, spot = pieces.copy(), choose(spots)
        alike = [pieces[other] for other in spots if pieces[other][0] == pieces[spot][0]]
        edited[spot] = choose(["", pieces[choose(spots)], choose(alike)])
        try:
            module = parse_module("".join(edited), "in.mlir")
        except lamina.Error as error:
            assert "--> in.mlir:" in str(error)
            continue
        accepted += 1
        for step in (ImageToHpvmPass(), MergeNodesPass()):
            step.apply(None, module)
            parse_module(print_module(module), "out.mlir")
    assert 0 < accepted < 300


def test_a_line_that_looks_like_an_earlier_one_keeps_its_own_meaning():
    lines = [
        "affine.store %x, %m[%i, %i] : memref<4x4xf32>",
        "affine.store %x, %m[%j, %i] : memref<4x4xf32>",
        "affine.store %x, %m[%i, %j] : memref<4x4xf32>",
        'cf.assert %p, "%p"',
        'cf.assert %q, "%q"',
        "%a = affine.apply affine_map<(d0) -> (d0 * 2)>(%i)",
        "%b = affine.apply affine_map<(d0) -> (d0 * 2)>(%j)\n{mark}",
        "%c = affine.apply affine_map<(d0) -> (d0 * 2)>(%j)",
    ]
    head = "func.func @f(%x: f32, %m: memref<4x4xf32>, %i: index, %j: index, %p: i1, %q: i1) {"
    printed = print_module(parse_module("\n".join([head, *lines, "return\n}"]), "in.mlir"))
    assert [line.strip() for line in printed.splitlines()[2:-3]] == [line.replace("\n", " ") for line in lines]
    with pytest.raises(lamina.Error, match=r"(?s)expects different type.*in\.mlir:3"):
        parse_module("\n".join([head, lines[0], lines[0].replace("%x", "%p"), "return\n}"]), "in.mlir")


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_any_line_end_ends_a_comment(end):
    assert "@f" in print_module(parse_module(f"// a comment{end}func.func private @f(){end}", "in.mlir"))
