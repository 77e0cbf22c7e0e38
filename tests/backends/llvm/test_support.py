"""The thread pool, the allocator and the linker. What is measured of a whole process is measured in a new one."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.backends.llvm.handwritten import Compiled


@cache
def counter():
    """Task `i` adds one to `out[i]`, through `scratch[0]` bytes of scratch, or fails where `out[i]` is -1 or -2."""
    body = """%bytes = memref.load %scratch[%c0] : memref<?xi64>
        %count = arith.index_cast %bytes : i64 to index
        %outer = memref.alloc(%count) : memref<?xi8>
        scf.for %i = %c0 to %n step %c1 {
          %inner = memref.alloc(%count) : memref<?xi8>
          %one = arith.constant 1 : i8
          %page = arith.constant 4096 : index
          scf.for %j = %c0 to %count step %page {
            memref.store %one, %inner[%j] : memref<?xi8>
          }
          %old = memref.load %out[%i] : memref<?xi8>
          %minus_one = arith.constant -1 : i8
          %minus_two = arith.constant -2 : i8
          %not_one = arith.cmpi ne, %old, %minus_one : i8
          cf.assert %not_one, "one"
          %not_two = arith.cmpi ne, %old, %minus_two : i8
          cf.assert %not_two, "two"
          %step = memref.load %inner[%c0] : memref<?xi8>
          %new = arith.addi %old, %step : i8
          memref.store %new, %out[%i] : memref<?xi8>
          memref.dealloc %inner : memref<?xi8>
        } {lamina.parallel = true}
        memref.dealloc %outer : memref<?xi8>"""
    return Compiled(body, out="i8", scratch="i64")


def count(out, threads, scratch=1):
    return counter()(out, np.array([scratch]), n=len(out), threads=threads)


def counts_once(tasks=100, threads=4, scratch=1):
    out = np.zeros(tasks + 1, np.int8)
    return count(out[:-1], threads, scratch) is None and out.tolist() == [1] * tasks + [0]


def status(field, task=""):
    lines = Path(f"/proc/self/{task}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))


def in_new_process(script):
    prelude = "import os, resource, signal, threading\nfrom tests.backends.llvm.test_support import *\ncounts_once(1)\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parents[3])
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("threads", [0, 1, 2, 3, 16])
def test_each_task_runs_once(threads):
    for tasks in [0, 1, 2, 3, 17, 1000] * 20:
        assert counts_once(tasks, threads)


def test_the_first_failure_wins_with_any_threads():
    for threads in [1, 2, 5] * 50:
        out = np.zeros(200, np.int8)
        out[95], out[100:] = -2, -1
        assert count(out, threads) == "two"


def test_calls_from_several_threads_at_once():
    counter()
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda k: counts_once(k % 300, 3, scratch=1 + k % 3 * 50_000), range(2000)))


@pytest.mark.parametrize("size", [-1, 1 << 55, 1 << 62])
def test_too_large_an_allocation_is_an_error(size):
    assert count(np.zeros(4, np.int8), 2, size).startswith("out of memory")


def test_swapped_buffers_are_aligned_and_distinct():
    body = """%a = memref.alloc() : memref<3xi64>
        %b = memref.alloc() : memref<3xi64>
        %small = memref.alloc() : memref<3xi64>
        memref.store %size, %a[%c0] : memref<3xi64>
        %r:3 = scf.while (%k = %c0, %x = %a, %y = %b) : (index, memref<3xi64>, memref<3xi64>)
            -> (index, memref<3xi64>, memref<3xi64>) {
          %more = arith.cmpi slt, %k, %n : index
          scf.condition(%more) %k, %x, %y : index, memref<3xi64>, memref<3xi64>
        } do {
        ^bb0(%k: index, %x: memref<3xi64>, %y: memref<3xi64>):
          scf.for %i = %c0 to %c1 step %c1 {
            %v = memref.load %x[%i] : memref<3xi64>
            %w = arith.addi %v, %v : i64
            memref.store %w, %y[%i] : memref<3xi64>
          } {lamina.parallel = true}
          %next = arith.addi %k, %c1 : index
          scf.yield %next, %y, %x : index, memref<3xi64>, memref<3xi64>
        }
        %last = memref.load %r#1[%c0] : memref<3xi64>
        memref.store %last, %out[%c0] : memref<?xi64>
        %p = memref.extract_aligned_pointer_as_index %r#1 : memref<3xi64> -> index
        %q = memref.extract_aligned_pointer_as_index %small : memref<3xi64> -> index
        %both = arith.ori %p, %q : index
        %bits = arith.index_cast %both : index to i64
        memref.store %bits, %out[%c1] : memref<?xi64>
        memref.dealloc %r#1 : memref<3xi64>
        memref.dealloc %r#2 : memref<3xi64>
        memref.dealloc %small : memref<3xi64>"""
    out = np.zeros(2, np.int64)
    assert Compiled(body, out="i64")(out, n=5) is None
    assert (out[0], out[1] % 64) == (5 << 5, 0)


def test_workers_block_signals_survive_fork_and_let_the_process_end():
    in_new_process("""
        before = set(os.listdir("/proc/self/task"))
        assert counts_once(100, threads=1) and counts_once(1, threads=8)
        assert set(os.listdir("/proc/self/task")) == before
        assert counts_once(100, threads=4)
        workers = set(os.listdir("/proc/self/task")) - before
        assert len(workers) == 3
        assert all(int(status("SigBlk", f"task/{worker}"), 16) >> signal.SIGINT - 1 & 1 for worker in workers)
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])

        def keep_busy():
            while counts_once(1000, scratch=100_000):
                pass
            os._exit(1)

        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(20):
            if not (child := os.fork()):
                os._exit(0 if counts_once(scratch=100_000) and status("Threads") == "4" else 1)
            assert os.waitpid(child, 0)[1] == 0 and counts_once()
        assert counts_once(1000, threads=10**6)
    """)


def test_running_out_of_address_space():
    in_new_process("""
        threads = status("Threads")
        resource.setrlimit(resource.RLIMIT_AS, (int(status("VmSize")) * 1024 + (1 << 20), -1))
        assert counts_once(threads=4) and status("Threads") == threads, "there is no room for a worker's stack"

        resource.setrlimit(resource.RLIMIT_AS, (int(status("VmSize")) * 1024 + (500 << 20), -1))
        assert count(np.zeros(2, np.int8), 2, 300 << 20).startswith("out of memory"), "in a task"
        assert counts_once(1, scratch=100 << 20) and counts_once(1, scratch=160 << 20), "kept blocks give way"
    """)


def test_memory_levels_off():
    in_new_process("""
        from lamina.backends.llvm import support_object
        from lamina.runtime.native import NativeCode

        def growth(repeat, action):
            for _ in range(2):
                before = int(status("VmSize"))
                for k in range(repeat):
                    action(k)
            return (int(status("VmSize")) - before) * 1024

        assert growth(500, lambda _: NativeCode(counter().object_code, support_object())) < 1 << 20
        for size in (20_000, 1 << 20):
            assert growth(500, lambda _: count(np.full(4, -1, np.int8), 1, size)) < 1 << 20, "failed calls leak"

        before = int(status("VmSize"))
        for k in range(12):
            assert counts_once(0, scratch=int(1.3**k * 2**24))
        assert int(status("VmSize")) - before <= 260 << 10

        counts_once(1, scratch=50 << 20)
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert all(counts_once(1, scratch=50 << 20) for _ in range(10))
        assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 100, "a warm call faults its pages in"
    """)
