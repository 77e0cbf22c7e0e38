"""The GPU schedule's results, written schedules `for gpu`, and Oclgrind's verdict on both."""

import re
import subprocess
import sys

import numpy as np
import pytest

import lamina
from lamina import api, compiler
from tests.gpu import algorithms, sweep
from tests.programs.random_programs import compare, scheduled_case
from tests.programs.support import EXAMPLES
from tests.test_manual import ROOT, blocks

pytestmark = pytest.mark.opencl

GPU = "opencl:gpu:work-items=256:local-bytes=16384"
BLUR, HISTOGRAM = (text.partition("schedule")[0] for text in blocks("docs/gpu-schedules.md", "lam"))
IMAGE = np.random.default_rng(0).integers(0, 256, (141, 263), np.uint8)


def emit(text, form):
    return compiler.emit(api._request(text, "<string>", False, None, GPU, False, None), form)


def scheduled(pipeline, lines):
    name = re.search(r"pipeline (\w+)", pipeline)[1]
    return f"{pipeline}schedule {name} for gpu {{\n{lines}\n}}\n"


@pytest.mark.parametrize("name", algorithms.CASES)
def test_algorithm(name):
    assert algorithms.CASES[name].stage in emit(algorithms.CASES[name].text, "schedule")
    algorithms.check(name, GPU)


@pytest.mark.parametrize("name", ["box", "harris"])
def test_example_matches_reference(name):
    sweep.check_example(name, GPU)


def test_a_convolution_is_tiled_in_registers():
    sweep.check_network("product pool", GPU, sweep.SMALL)
    text = 'network main(x: f32[1, 56, 56, 16]) weights random(0) { Conv2D(128, 3, padding="same") }'
    kernel = compiler.emit(api._request(text, "<string>", False, None, GPU, False, None), "opencl")
    assert len(re.findall(r"fma\(", kernel)) >= 8 and "vload4" in kernel


@pytest.mark.parametrize(
    ("pipeline", "lines", "code"),
    [
        (BLUR, "out.gpu_tile(x, y, xi, yi, 32, 4)", r"work_group_size\(32, 4, 1\)"),
        (BLUR, "out.gpu_tile(x, y, xi, yi, 128, 128)\nbx.compute_at(out, x).gpu_threads(x, y)", r"size\(256, 1, 1\)"),
        (BLUR, "out.gpu_blocks(y).gpu_threads(x)\nbx.compute_at(out, x)", r"(?<!__local )ushort bx\[3\]"),
        (
            BLUR,
            "out.gpu_tile(x, xi, 64).reorder(xi, y, x)\nbx.store_at(out, x).compute_at(out, y).gpu_threads(x)",
            "barrier",
        ),
        (HISTOGRAM, "counts.update(0).atomic().gpu_tile(x, y, xi, yi, 32, 8)", r"atom(ic)?_(add|inc)"),
    ],
    ids=["tile", "oversized", "private", "sliding", "atomic"],
)
def test_written_schedule(pipeline, lines, code):
    text = scheduled(pipeline, lines)
    assert re.search(code, emit(text, "opencl"))
    program, reference = (lamina.compile(text, target=target) for target in (GPU, "reference"))
    for image in (IMAGE, IMAGE[:1, :1]):
        np.testing.assert_array_equal(program(image), reference(image))


def test_each_kind_of_device_has_its_own_schedule():
    text = scheduled(BLUR, "out.gpu_tile(x, y, xi, yi, 8, 8)") + "schedule blur for cpu { out.unroll(x, 5) }"
    on_device = emit(text, "schedule")
    assert "gpu_tile" in on_device and "unroll(x, 5)" not in on_device


@pytest.mark.parametrize(
    ("pipeline", "lines", "message"),
    [
        (BLUR, "out.gpu_blocks(x).gpu_threads(y)", "threads run inside blocks"),
        (BLUR, "out.split(y, yo, yi, 4).gpu_blocks(yo, x)", "side by side, but `yi`"),
        (BLUR, "out.parallel(y).gpu_threads(x)", "both a parallel loop"),
        (BLUR, "out.gpu_blocks(y)\nbx.compute_at(out, y).gpu_blocks(x)", "computed by one block"),
        (BLUR, "out.gpu_threads(x)\nbx.compute_at(out, x).gpu_threads(y)", "computed by one thread"),
        (BLUR, "out.gpu_blocks(y)\nbx.compute_at(out, y).store_root()", "a race: the blocks of `y`"),
        (BLUR, "out.gpu_threads(x).vectorize(x)", "already in threads"),
        (BLUR, "out.gpu_stage(img)", "no blocks"),
        (BLUR, "out.gpu_blocks(y).gpu_stage(bx)\nbx.compute_at(out, y)", "no array `bx` from global memory"),
        (BLUR, "out.atomic()", "cannot be atomic"),
        (HISTOGRAM, "counts.update(0).atomic().vectorize(x, 4)", "cannot be vectorized"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_refusal(pipeline, lines, message):
    with pytest.raises(lamina.Error, match=f"(?s){message}.*--> <string>"):
        emit(scheduled(pipeline, lines), "affine")


@pytest.mark.parametrize("line", ["counts.update(0).atomic()", "counts.gpu_stage(img)"])
def test_a_cpu_refuses_the_directives_of_devices(line):
    with pytest.raises(lamina.Error, match="is for OpenCL devices"):
        lamina.compile(scheduled(HISTOGRAM, line).replace("for gpu", "for cpu"))


@pytest.mark.parametrize("name", ["blur", "equalize", "total", "float histogram"])
def test_a_printed_schedule_gives_the_same_code(name):
    text = EXAMPLES[name].read_text() if name in EXAMPLES else algorithms.CASES[name].text
    assert emit(text + emit(text, "schedule"), "opencl") == emit(text, "opencl")


@pytest.mark.parametrize("seed", [1])
def test_a_random_schedule_keeps_the_result(seed):
    verdict = compare(scheduled_case(seed, GPU), GPU)
    assert verdict.is_agreement, verdict.detail


def test_oclgrind_finds_nothing():
    limits = ["--data-races", "--max-wgsize", "256", "--local-mem-size", "16384"]
    checks = ["--small", "--only", "blur", "equalize", "total", "transpose"]
    run = subprocess.run(
        ["oclgrind", *limits, sys.executable, ROOT / "tests/gpu/sweep.py", *checks], capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "") and "4 of 4" in run.stdout


def test_the_manual_holds():
    right, wrong = blocks("docs/gpu-schedules.md", "lam")
    np.testing.assert_array_equal(lamina.compile(right, target=GPU)(IMAGE), lamina.compile(right)(IMAGE))
    with pytest.raises(lamina.Error) as caught:
        lamina.compile(wrong, target=GPU)
    assert [str(caught.value)] == [text.strip() for text in blocks("docs/gpu-schedules.md", "error")]
