"""A quick share of what `sweep.py` and the random-program tester check at length; and the commands and the manual."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import lamina
from lamina import api
from lamina.passes.gpu.order import TO_GPU
from lamina.runtime.opencl import programs
from lamina.tools.explaining.compilation import Compilation
from lamina.tools.tuning.candidates import Proposal, ScheduleFile
from lamina.tools.tuning.mutations import Site, mutations
from lamina.tools.workload import Workload
from tests.gpu import sweep
from tests.programs.random_pipelines import generate
from tests.programs.random_programs import compare
from tests.programs.support import EXAMPLES, assert_matches_reference, example_arguments
from tests.test_manual import ROOT, blocks, check_commands

pytestmark = pytest.mark.opencl


@pytest.mark.parametrize("name", ["blur", "gamma", "iir_blur", "kmeans"])
def test_example_matches_reference(name):
    sweep.check_example(name, "opencl")


def test_a_network_uploads_its_weights_once(monkeypatch):
    program = lamina.compile(sweep.source("product pool"), target="opencl")
    sweep.assert_agrees(program, "product pool", (1, 5, 9))
    make = programs.cl.Buffer

    def without_copy(context, flags, **options):
        assert not flags & programs.cl.mem_flags.COPY_HOST_PTR
        return make(context, flags, **options)

    monkeypatch.setattr(programs.cl, "Buffer", without_copy)
    sweep.assert_agrees(program, "product pool", (2, 13, 31))


@pytest.mark.parametrize("seed", [100, 103])
def test_random_program_matches_reference(seed):
    verdict = compare(generate(seed), "opencl")
    assert verdict.is_agreement, verdict.detail


@pytest.mark.mlir_opt
def test_emitted_text_is_upstream_mlir_and_runs(command):
    command(f"compile {EXAMPLES['equalize']} --emit gpu -o gpu.mlir")
    assert subprocess.run(["mlir-opt-22", "gpu.mlir", "-o", "again.mlir"]).returncode == 0
    command("compile again.mlir --emit llvm -o llvm.mlir")
    assert subprocess.run(["mlir-opt-22", "llvm.mlir", "-o", "/dev/null"]).returncode == 0
    for path, target in [("gpu.mlir", "opencl:0"), ("llvm.mlir", "cpu")]:
        found = lamina.load(path, target=target)(**example_arguments("equalize", 19, 35))
        assert_matches_reference("equalize", (19, 35), found)
    command("compile gpu.mlir --emit asm --target cpu:scalar", fails="lowered for an OpenCL device")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("work_items = 256", "work_items = 0", "at least 1 as `work_items`"),
        ("work_items = 256", 'work_items = "many"', "an integer as `lamina.target.device.work_items`"),
        ("work_items = 256", "work_items = 256 : i64, warps = 2", "only a device's limits"),
        ("is_gpu = true, ", "", "`is_gpu` in `lamina.target.device`"),
    ],
)
def test_an_edited_device_is_checked(command, old, new, message):
    text = command(f"compile {EXAMPLES['gray']} --emit gpu").replace("256 : i64, local", "256, local")
    with pytest.raises(lamina.Error, match=message):
        lamina.compile(text.replace(old, new))


def test_bench_and_explain(command):
    assert "on opencl" in command(f"bench {EXAMPLES['blur']} --target opencl --seconds 0 --set H=9 --set W=9")
    assert re.search(r"(?m)^out .*\b81\b", command(f"explain {EXAMPLES['blur']} --target opencl --set H=9 --set W=9"))
    atomics = command(f"explain {EXAMPLES['histogram']} --target opencl:gpu --set H=9 --set W=9")
    assert re.search(r"(?m)^counts.private.update\(0\) .*\b243\b", atomics)
    command(f"explain {EXAMPLES['blur']} --target opencl --profile", fails="cannot see into a device")


def test_tune(tmp_path):
    words = ["tune", EXAMPLES["gray"], "--target", "opencl:gpu", "--seconds", "3", "-o", tuned := tmp_path / "fast.lam"]
    main = "import sys; from lamina.tools.cli import main; sys.exit(main())"
    run = subprocess.run([sys.executable, "-c", main, *words, "--set", "H=64"], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert "for gpu" in tuned.read_text() and "gpu_blocks" in tuned.read_text()
    found = lamina.load(tuned, target="opencl:gpu")(**example_arguments("gray", 19, 35))
    assert_matches_reference("gray", (19, 35), found)


def test_tune_tries_other_blocks(tmp_path):
    request = api.request_for_file(EXAMPLES["gray"], None, "opencl:gpu", False, None)
    file = ScheduleFile(Workload(request, example_arguments("gray", 8, 8), 1), str(tmp_path / "fast.lam"))
    first = file.compiled(Proposal(()))
    compilation = Compilation(file.with_schedule(first.directives))
    site = Site(compilation, first.directives, [*compilation.schedule.nests.values()][-1][0])
    others = [file.compiled(variants[-1]).binary.device_code for variants in mutations(site) if variants]
    assert len({code.source for code in [first.binary.device_code, *others]}) >= 3


def test_the_manual_holds(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/opencl.md", "python")), {})
    check_commands("".join(blocks("docs/opencl.md", "console")), capsys)
    listed = re.findall(r"(?m)^\| `(gpu-[\w-]+)` \|", (ROOT / "docs/opencl.md").read_text())
    assert listed == [make().name for make in TO_GPU]


@pytest.mark.parametrize("target", ["opencl", "opencl:gpu"])
def test_vectors_of_f16_need_no_alignment(target):
    text = "pipeline p(a: f16[H, W], k: f32) -> (b: f16[H, W], c: f16[H, W]) {\nb[y, x] = k\nc[y, x] = a[y, x] + k\n}"
    b, c = lamina.compile(text, target=target)(a := np.arange(5 * 143, dtype=np.float16).reshape(5, 143), 0.5)
    assert (b == 0.5).all() and (c == a + 0.5).all()
