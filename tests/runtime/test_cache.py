import os
import subprocess
import sys

import numpy as np
import pytest

import lamina
from lamina import compiler
from lamina.runtime import cache

A = np.array([1, 2], np.int32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "k.lam").write_bytes(b"\xef\xbb\xbfconst K = 1\r\n")
    path = tmp_path / "add.lam"
    path.write_text('import "k.lam"\npipeline add(a: i32[N]) -> (out: i32[N]) { out[i] = a[i] + K }')
    return path


@pytest.fixture
def compiles(monkeypatch):
    requests, build = [], compiler.build
    monkeypatch.setattr(compiler, "build", lambda request: requests.append(request) or build(request))
    return requests


def test_one_compile_serves_500_sizes_any_thread_count_and_later_loads(source, compiles):
    add = lamina.load(source)
    for size in range(500):
        assert add(np.zeros(size, np.int32)).sum() == size
    assert lamina.load(source, threads=3)(A).tolist() == [2, 3]
    assert len(compiles) == 1


def test_a_change_to_the_source_or_an_import_is_seen(source):
    assert lamina.load(source)(A).tolist() == [2, 3]
    source.with_name("k.lam").write_text("const K = 5\n")
    assert lamina.load(source)(A).tolist() == [6, 7]
    source.write_text(source.read_text().replace("+", "*"))
    assert lamina.load(source)(A).tolist() == [5, 10]
    source.with_name("k.lam").unlink()
    with pytest.raises(lamina.Error, match="cannot import"):
        lamina.load(source)


@pytest.mark.parametrize("option", [{"strict_fp": True}, {"sizes": {"N": 2}}, {"target": "cpu:scalar"}], ids=str)
def test_options_are_part_of_the_key(source, compiles, option):
    lamina.load(source)
    lamina.load(source, **option)
    assert len(compiles) == 2


@pytest.mark.parametrize("part", ["_compiler", "_processor"])
def test_the_compiler_and_the_processor_are_part_of_the_key(monkeypatch, part):
    before = cache.key_for("x")
    assert getattr(cache, part)()
    monkeypatch.setattr(cache, part, lambda: "another")
    assert cache.key_for("x") != before


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-200] + bytes([b[-200] ^ 1]) + b[-199:]]
)
def test_a_damaged_entry_is_rebuilt(source, folder, compiles, damage):
    lamina.load(source)
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert lamina.load(source)(A).tolist() == [2, 3]
    lamina.load(source)
    assert len(compiles) == 2


def test_a_folder_that_cannot_be_written_only_costs_time(source, folder):
    folder.write_text("a file in the way, which stops even root")
    assert lamina.load(source)(A).tolist() == [2, 3]


def test_the_least_recently_used_entries_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    keys = [cache.digest(name) for name in "abcd"]
    for age, key in enumerate(keys[:3]):
        cache.write(key, [np.zeros(1000, np.uint8)])
        os.utime(folder / f"{key}.lamina", (age, age))
    (folder / "notes.lamina").write_bytes(bytes(5000))
    os.utime(folder / "notes.lamina", (0, 0))
    cache.read(keys[0])
    cache.write(keys[3], [np.zeros(1000, np.uint8)])
    assert [cache.read(key) is not None for key in keys] == [True, False, True, True]
    assert (folder / "notes.lamina").exists()


def test_a_cached_program_runs_without_the_compiler():
    script = """
import sys, numpy, lamina
double = lamina.compile("pipeline double(a: T[N]) -> (out: T[N]) { out[i] = 2 * a[i] }")
print(double(numpy.arange(3)), sorted({"xdsl", "lark"} & set(sys.modules)))
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert outputs == ["[0 2 4] ['lark', 'xdsl']\n", "[0 2 4] []\n"]
