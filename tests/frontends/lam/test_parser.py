import contextlib
import random
import re
from pathlib import Path

import pytest
from lark import Lark
from lark.common import ParserConf
from lark.parsers.lalr_analysis import LALR_Analyzer

import lamina
from lamina.dialects import facts
from lamina.frontends.lam import parse
from lamina.frontends.lam.grammar import GRAMMAR, NETWORK_RULES
from lamina.text import print_module

EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("*.lam"))
COPY = "pipeline p(a: u8[N]) -> (out: u8[N]) {\n  out[x] = a[x]\n}\n"


@pytest.mark.parametrize("more", ["", NETWORK_RULES], ids=["pipelines", "networks"])
def test_grammar_has_no_conflicts(more):
    rules = Lark(GRAMMAR + more, parser="lalr", lexer="basic").rules
    analyzer = LALR_Analyzer(ParserConf(rules, {}, ["start"]), strict=True)
    analyzer.compute_lalr()
    assert analyzer.parse_table.states


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_build_the_same_every_time(build, path):
    first, second = (build(path.read_text()) for _ in range(2))
    assert facts.signature(first).name == path.stem
    assert print_module(first) == print_module(second)


@pytest.mark.parametrize(
    "text",
    [
        COPY.replace("\n", "\r\n"),
        COPY.replace("\n", "\r"),
        "\ufeff" + COPY,
        COPY.replace(" ", "\t"),
        COPY.replace(" ", "\u00a0"),
        COPY.replace("\n", " "),
        COPY.replace("\n", "  # π ≥ 0 } \n\n").rstrip(),
        COPY.replace(" {", "\n{").replace(" ->", "\n  ->"),
        COPY.replace("a[x]", "(\n a[\n x,\n ]\n)"),
        COPY.replace("= a", "= \\\n a"),
    ],
)
def test_layout_does_not_matter(build, text):
    assert build(text).body.is_structurally_equivalent(build(COPY).body)


@pytest.mark.parametrize("name", ["border", "pipeline", "const", "schedule", "network", "weights", "format", "inner"])
def test_keywords_of_the_file_level_are_names_elsewhere(build, name):
    text = f"pipeline {name}({name}: u8[N] border clamp) -> (out: u8[N]) {{\n g = {name}\n out[x] = g[x] }}"
    assert facts.signature(build(text)).parameters[0].name == name


@pytest.mark.parametrize(
    ("old", "new", "place", "words"),
    [
        ("a[x]", "a[x] +", "2:18", "expected an expression, found the end of the line.*parentheses"),
        ("a[x]", "a[x]\n + 1", "3:2", "expected a statement or `}`, found `\\+`.*parentheses"),
        ("a[x]", "a[x", "2:13", "`\\[` is never closed"),
        ("a[x]", "a[x]]", "1:38", "`{` is never closed"),
        ("a[x]", "a[x\n b[x] = 1", "3:2", "the `\\[` on line 2 is still open"),
        ("}", "", "1:38", "`{` is never closed"),
        ("}", "}}", "3:2", "closes nothing"),
        ("= a[x]", "/= 2", "2:10", "the update in full"),
        ("a[x]", "a[x];", "2:16", "needs no `;`"),
        ("a[x]", "a[x] && 1", "2:18", "write `and`"),
        ("a[x]", "a[1:]", "2:15", "no slices"),
        ("a[x]", "(1 if x)", "2:19", "`else`"),
        ("a[x]", "1.2.3", "2:12", "not a number"),
        ("a[x]", "3x", "2:12", "not a number"),
        ("a[x]", "π", "2:12", "ASCII"),
        ("a[x]", "\0", "2:12", r"unexpected character '\\x00'"),
        ("pipeline", "pipline", "1:1", "did you mean `pipeline`"),
        ("pipeline", "// note\npipeline", "1:1", "comment starts with `#`"),
        (" -> (out: u8[N])", "", "1:22", "expected `->`, found `{`"),
        ("pipeline p", "network p", "1:21", "does not declare its outputs"),
        (COPY, 'network n = lode "a.keras"', "1:13", "expected `load`"),
    ],
)
def test_syntax_errors(refusal, old, new, place, words):
    message = refusal(COPY.replace(old, new))
    assert f"test.lam:{place}\n" in message
    assert re.search(words, message, re.DOTALL)


def test_damaged_programs_build_or_get_a_diagnostic():
    generator, built = random.Random(1), 0
    texts = [path.read_text() for path in EXAMPLES if path.stat().st_size < 1500]
    for _ in range(1000):
        words = re.findall(r"\w+|\s+|.", re.sub("#.*", "", generator.choice(texts)))
        position = generator.choice([i for i, word in enumerate(words) if not word.isspace()])
        alike = [word for word in words if word.isalnum() == words[position].isalnum()]
        words[position] = generator.choice(alike)
        with contextlib.suppress(lamina.Error):
            parse("".join(words), "test.lam").build(None, {}, {}).verify()
            built += 1
    assert 50 < built < 950
