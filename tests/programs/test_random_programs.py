"""A quick share of the comparison that `random_programs.py` runs at length, and tests of its parts."""

import ctypes
import multiprocessing
import signal

import numpy as np
import pytest

import lamina
from tests.programs.guard_pages import guarded
from tests.programs.random_expressions import Array
from tests.programs.random_pipelines import Case, X, Y, generate
from tests.programs.random_programs import REFUSED, SAME, compare
from tests.programs.shrinking import shrink
from tests.programs.support import COMPILED_TARGETS

_ROTA = ["cpu", "cpu", *COMPILED_TARGETS]


@pytest.mark.parametrize(("seed", "target"), [(seed, _ROTA[seed % len(_ROTA)]) for seed in range(16)])
def test_random_program_matches_reference(seed, target):
    verdict = compare(generate(seed), target)
    assert verdict.is_agreement, f"{verdict.detail}\nTry: random_programs.py --shrink {seed} --target {target}"


def test_most_random_programs_run():
    assert [compare(generate(seed), "reference").kind for seed in range(12)].count(SAME) >= 10


@pytest.mark.parametrize(
    ("value", "kind"),
    [("in0[y, x] + (x == 100)", "wrong result"), ("in0[y, x + x // 100]", "raises a false error"), ("in0[y, x]", SAME)],
)
def test_the_comparison_notices_a_faulty_compiler(value, kind, monkeypatch):
    text, compile = "pipeline p( in0: u8[H, W]) -> (out: i32[H, W]) { out[y, x] = in0[y, x] }", lamina.compile

    def faulty(text, target, **options):
        return compile(text if target == "reference" else text.replace("in0[y, x]", value), target="reference")

    monkeypatch.setattr(lamina, "compile", faulty)
    assert compare(Case(0, text, (Array("in0", "u8", (Y, X)),), ((2, 130),), False), "cpu").kind == kind


def test_shrinking_leaves_a_small_valid_program_with_the_trait():
    def has_trait(case):
        return ">>" in case.text and compare(case, "reference").kind != REFUSED

    case = next(case for case in map(generate, range(100)) if len(case.text) < 700 and has_trait(case))
    small = shrink(case, has_trait)
    assert has_trait(small)
    assert small.sizes in [((1, 1),), case.sizes[:1]]
    assert len(small.text.splitlines()[-2]) < 50


def _peek(address):
    signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # no report from `faulthandler`
    ctypes.string_at(address, 1)


@pytest.mark.parametrize(
    ("flush", "offset", "crashes"), [("end", 9, 0), ("end", 10, 1), ("start", 0, 0), ("start", -1, 1)]
)
def test_a_guard_page_stops_a_read_one_byte_out(flush, offset, crashes):
    array = guarded(np.arange(10, dtype=np.uint8), flush)
    reader = multiprocessing.get_context("fork").Process(target=_peek, args=[array.ctypes.data + offset])
    reader.start()
    reader.join()
    assert reader.exitcode == (-signal.SIGSEGV if crashes else 0)
