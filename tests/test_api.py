import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina import api, compiler

BLUR = Path(__file__).parent.parent / "examples" / "blur.lam"
ROW = np.array([[0, 30, 60]], np.uint16)
both_targets = pytest.mark.parametrize("target", ["reference", "cpu"])


def emitted(level, target="cpu"):
    return compiler.emit(api.request_for_file(BLUR, None, target, False, None), level)


def python(script, **environment):
    """What a script prints in a process of its own."""
    command = [sys.executable, "-W", "ignore", "-c", script, str(BLUR)]
    return subprocess.check_output(command, text=True, timeout=600, env=os.environ | environment)


@pytest.mark.parametrize("target", ["reference", "cpu", "cpu:scalar"])
def test_a_windows_file_loads(tmp_path, target):
    (tmp_path / "BLUR.LAM").write_bytes(BLUR.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    blur = lamina.load(tmp_path / "BLUR.LAM", target=target)
    assert blur(ROW).tolist() == [[10, 30, 50]]
    assert repr(blur) == "<lamina.Program blur(img: u16[H, W]) -> (out: u16[H, W])>"
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entry": "blurr"}, "no pipeline `blurr`"),
        ({"entry": 3}, "`entry` must be"),
        ({"target": "gpu"}, "gpu"),
        ({"target": None}, "`target` must be"),
        ({"target": "riscv64-linux-gnu"}, "cannot run on this"),
        ({"threads": 0}, "`threads` must be an integer from 1"),
        ({"threads": 1.5}, "`threads` must be"),
        ({"sizes": {"H": -1}}, "the size `H` must be"),
        ({"sizes": {"Q": 1}}, "no size `Q`"),
        ({"sizes": [1]}, "`sizes` must be"),
    ],
    ids=str,
)
def test_a_bad_option_is_explained(options, message):
    with pytest.raises(lamina.Error, match=message):
        lamina.load(BLUR, **options)


def test_a_file_that_is_no_program_is_explained(tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    for path, message in [
        (tmp_path / "none.lam", "No such file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "photo.png", "not UTF-8"),
        (BLUR.read_text(), "`lamina.compile` takes a program's text"),
        (0, "must be a string or a path"),
    ]:
        with pytest.raises(lamina.Error, match=message):
            lamina.load(path)


@both_targets
def test_a_fixed_size_is_enforced(target):
    blur = lamina.load(BLUR, sizes={"W": np.int64(3)}, target=target)
    assert blur(ROW).tolist() == [[10, 30, 50]]
    with pytest.raises(lamina.Error, match=r"must be u16\[H, 3\], found u16\[3, 1\]"):
        blur(ROW.T)


@both_targets
def test_type_variables_follow_each_call_even_from_another_folder(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    Path("k.lam").write_text("const K = 100")
    text = 'import "k.lam"\npipeline add(n: i32, a: T[N], b: T[N]) -> (out: T[N]) { out[i] = T(a[i] + b[i] + n * K) }'
    add = lamina.compile(text, target=target)
    monkeypatch.chdir("/")
    small, real = np.array([100], np.uint8), np.array([100.25])
    assert add(1, small, small).tolist() == [255]
    assert add(b=real, a=real, n=1).tolist() == [300.5]
    with pytest.raises(lamina.Error, match=r"`b` must be u8\[N\], found f64"):
        add(1, small, real)
    with pytest.raises(lamina.Error, match="needs a value for `a`"):
        add(1)


@pytest.mark.parametrize("level", ["image", "hpvm", "affine", "vector", "llvm"])
def test_every_level_loads(tmp_path, level):
    text = emitted(level)
    (tmp_path / "blur.MLIR").write_text(text)
    assert lamina.load(tmp_path / "blur.MLIR")(ROW).tolist() == [[10, 30, 50]]
    if level in ("image", "hpvm"):
        assert lamina.compile(text, target="reference")(ROW).tolist() == [[10, 30, 50]]
    else:
        with pytest.raises(lamina.Error, match="runs only those above `affine`"):
            lamina.compile(text, target="reference")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entry": "other"}, "for the entry point `blur`"),
        ({"sizes": {"H": 1}}, "cannot be fixed"),
        ({"strict_fp": True}, "lowered without strict"),
        ({"target": "cpu:scalar"}, "was lowered for"),
    ],
    ids=str,
)
def test_options_that_come_too_late_for_lowered_text_are_refused(options, message):
    with pytest.raises(lamina.Error, match=message):
        lamina.compile(emitted("vector"), **options)


def test_text_for_another_machine_is_refused():
    with pytest.raises(lamina.Error, match="cannot run on this"):
        lamina.compile(emitted("llvm", "riscv64-linux-gnu"))


def test_eight_threads_share_one_program():
    blur, serial = lamina.load(BLUR, threads=4), lamina.load(BLUR, threads=1)
    images = [np.random.default_rng(n).integers(0, 65536, (300 + n % 2, 900), np.uint16) for n in range(8)]

    def always_right(img):
        expected = serial(img)
        return all(np.array_equal(blur(img), expected) for _ in range(30))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(always_right, images))


def test_threads_compile_at_once():
    def add(k):
        return lamina.compile(f"pipeline add(v: i32) -> (out: i32) {{ out = v + {k} }}")(10)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add, range(4))) == [10, 11, 12, 13]


def test_parent_and_child_call_and_compile_after_a_fork():
    script = """
import os, sys, threading, numpy as np, lamina
blur = lamina.load(sys.argv[1], threads=4)
img = np.random.default_rng(0).integers(0, 65536, (1000, 1000), np.uint16)
expected = blur(img)
constant = lambda k: lamina.compile(f"pipeline f(v: i32) -> (out: i32) {{ out = v * {k} }}")(1)
threading.Thread(target=constant, args=[6]).start()
child = os.fork()
right = all(np.array_equal(blur(img), expected) for _ in range(5)) and constant(7) == 7
if not child:
    os._exit(not right)
print(right, os.waitpid(child, 0)[1])
"""
    assert python(script) == "True 0\n"


def test_memory_levels_off_over_500_programs(tmp_path):
    script = """
import gc, resource, numpy as np, lamina
for k in range(500):
    assert lamina.compile(f"pipeline f(v: i32) -> (out: i32) {{ out = v + {k} }}")(1) == k + 1
    if k in (249, 499):
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    halfway, end = map(int, python(script, LAMINA_VERIFY="0", LAMINA_CACHE_DIR=str(tmp_path)).split())
    assert end - halfway < 8 << 10  # KiB
