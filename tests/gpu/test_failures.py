"""Whatever goes wrong with a device is one clear error, after which it still works."""

import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import lamina
from lamina.runtime.opencl import devices, programs, queues
from tests.programs.support import EXAMPLES

pytestmark = pytest.mark.opencl

SQUARES = "pipeline p(a: i32[N]) -> (b: i32[N]) { b[i] = a[i] * a[i] }"
ROUNDS = """
pipeline step(a: i32[N]) -> (b: i32[N]) { b[i] = a[N - 1 - i] + 1 }
pipeline rounds(a: i32[N], n: i64) -> (b: i32[N]) {
  assert a[0] >= 0 if N > 0 else True, "the first must not be negative"
  c = step(a)
  repeat n { c = step(c) }
  b[i] = c[i]
}
"""
A = np.arange(4, dtype=np.int32)


@pytest.fixture(scope="module")
def rounds():
    program = lamina.compile(ROUNDS, target="opencl")
    yield program
    assert program(A, 599).tolist() == [600, 601, 602, 603]


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_without_a_driver(tmp_path):
    code = f"""if True:
        import sys, lamina, numpy
        from lamina.tools.cli import main
        assert lamina.compile({SQUARES!r})(numpy.int32([3])) == 9 and "pyopencl" not in sys.modules
        open({str(tmp_path / "p.lam")!r}, "w").write({SQUARES!r})
        assert main(["compile", {str(tmp_path / "p.lam")!r}, "--emit", "opencl"]) == 0 and "pyopencl" not in sys.modules
        assert main(["devices"]) == 0
        sys.exit(main(["bench", {str(tmp_path / "p.lam")!r}, "--target", "opencl"]))
    """
    run = python(code, OCL_ICD_VENDORS=str(tmp_path), POCL_DEVICES="none")
    assert "__kernel" in run.stdout or "kernel void" in run.stdout
    assert "opencl      no driver" in run.stdout
    assert run.returncode == 1 and run.stderr.startswith("error: no OpenCL driver") and "pocl" in run.stderr


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("opencl:99", "no device opencl:99.*opencl:0"),
        ("opencl:-1", "unknown target"),
        ("opencl:gpu:0", "unknown target"),
    ],
)
def test_a_bad_name(target, message):
    with pytest.raises(lamina.Error, match=f"(?s){message}"):
        lamina.compile(SQUARES, target=target)


def test_a_driver_that_aborts_is_passed_over(monkeypatch, tmp_path, command):
    working = devices.chosen("opencl")
    broken, again = (devices.Found(number, working._place, working.handle) for number in (0, 1))
    (script := tmp_path / "abort").write_text("#!/bin/sh\necho 'ld: error: no linker' >&2\nkill -ABRT $$\n")
    script.chmod(0o755)
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(devices, "listed", lambda: [broken, again])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(script))
        with pytest.raises(lamina.Error, match=r"opencl:0 .* does not work: its driver aborted .* no linker"):
            lamina.compile(SQUARES, target="opencl:0")
        assert command("devices").count("does not work") == 2
    del again.fault
    assert devices.chosen("opencl") is again


def test_kernels_that_the_driver_cannot_build(monkeypatch):
    built = programs._built
    monkeypatch.setattr(programs, "_built", lambda source, queue: built(f"{source}\n#error too hard\n", queue))
    with pytest.raises(lamina.Error, match=r"cannot build the kernels: .*too hard"):
        lamina.compile(SQUARES, target="opencl")


def test_f64_on_a_device_without_it():
    with pytest.raises(lamina.Error, match="`f64`"):
        lamina.compile("pipeline p(a: f32[N]) -> (b: f32[N]) { b[i] = f32(f64(a[i]) * 0.1) }", target="opencl:no-f64")


def test_a_program_in_f32_needs_no_f64():
    text = """pipeline p(a: f32[N], n: i64[N]) -> (b: f32[N], c: i64[N], total: f32) {
      b[i] = a[i] ** 2.2 + sin(a[i] * 1000)
      c[i] = u32(n[i]) // (u8(n[0]) + 1)
      total = sum(a[i] for i in range(N))
    }"""
    arguments = np.linspace(0, 1, 5000, dtype=np.float32), np.arange(5000) * 77777 + 6
    found, wanted = (lamina.compile(text, target=target)(*arguments) for target in ("opencl:no-f64", "reference"))
    np.testing.assert_allclose(found[0], wanted[0], atol=1e-5)
    np.testing.assert_array_equal(found[1], wanted[1])
    np.testing.assert_allclose(found[2], wanted[2], rtol=1e-6)


def test_a_plain_function():
    with pytest.raises(lamina.Error, match="plain function runs only on the CPU"):
        lamina.compile("func.func @f(%a: memref<4xf32>) { return }", target="opencl")


@pytest.mark.parametrize(("limit", "message"), [("buffer_bytes", "at most 10000"), ("memory_bytes", "it has 10000")])
def test_too_little_memory(rounds, monkeypatch, limit, message):
    pool = queues.queue_on(device := devices.chosen("opencl")).pool
    monkeypatch.setattr(device, limit, 10_000)
    active = pool.active_bytes
    with pytest.raises(lamina.Error, match=f"too little memory: .* bytes, and .*{message}"):
        rounds(np.zeros(3000 if limit == "buffer_bytes" else 2000, np.int32), 1)
    assert pool.active_bytes == active


def test_an_assertion_on_data(rounds):
    with pytest.raises(lamina.Error, match="must not be negative"):
        rounds(A - 1, 1)


def test_an_exception_in_the_runtime_reaches_the_caller(rounds, monkeypatch):
    monkeypatch.setattr(programs.BuiltKernel, "launch", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rounds(A, 1)


@pytest.mark.filterwarnings("error")
def test_ctrl_c_stops_a_long_loop(rounds):
    rounds(A, 1)
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for moment in range(30):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.002 + moment / 30_000)
                rounds(A, 10**15)
    finally:
        signal.signal(signal.SIGALRM, usual)


def test_after_a_fork(rounds):
    def child():
        for attempt in (lambda: rounds(A, 1), lambda: lamina.compile(SQUARES, target="opencl")):
            with pytest.raises(lamina.Error, match="forked"):
                attempt()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_too_many_elements_for_a_gpu():
    program = lamina.compile(SQUARES, target="opencl:gpu")
    with pytest.raises(lamina.Error, match=r"2100000000 elements, but .* at most 2000000000"):
        program(np.broadcast_to(np.int32(0), 2_100_000_000))


TILED = """pipeline p(a: i32[H, W]) -> (b: i32[H, W]) { b[y, x] = a[y, x] + 1 }
schedule p for gpu { b.gpu_tile(x, y, xo, yo, xi, yi, 128, 128) }
"""


def test_a_tile_with_more_threads_than_the_device_allows():
    img = np.arange(150 * 130, dtype=np.int32).reshape(150, 130)
    np.testing.assert_array_equal(lamina.compile(TILED, target="opencl:gpu:work-items=256")(img), img + 1)


def test_text_for_a_larger_device(command):
    command(f"compile {EXAMPLES['gray']} --emit gpu -o gray.mlir")
    with pytest.raises(lamina.Error, match="256 work-items in a group, but the device allows 64"):
        lamina.load("gray.mlir", target="opencl:work-items=64")


def test_a_kernel_that_allows_smaller_groups_than_its_device(monkeypatch, command):
    def at_most_32(kernel, what, device, ask=programs.cl.Kernel.get_work_group_info):
        return 32 if what == programs.cl.kernel_work_group_info.WORK_GROUP_SIZE else ask(kernel, what, device)

    monkeypatch.setattr(programs.cl.Kernel, "get_work_group_info", at_most_32)
    assert lamina.compile(SQUARES, target="opencl:gpu")(A).tolist() == [0, 1, 4, 9]
    command(f"compile {EXAMPLES['gray']} --emit gpu -o gray.mlir")
    with pytest.raises(lamina.Error, match=r"256 work-items in a group, but .* 32"):
        lamina.load("gray.mlir")
