"""Times a plain matrix product on one core, as a share of that core's measured peak rate of fused multiply-adds."""

import ctypes
import os
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from llvmlite import binding

import lamina

SHAPES = [(256, 256, 256), (512, 512, 512), (1024, 1024, 1024), (2048, 2048, 2048), (1013, 777, 1531), (3136, 576, 64)]
CHAINS = 12  # of dependent operations: enough to hide the latency of two units
ROUNDS = 1 << 20


def peak_loop():
    """A function that does nothing but multiply-adds in the widest registers, and the operations that a call makes."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = binding.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx2") else 4
    v, fma, chains = f"<{lanes} x float>", f"@llvm.fma.v{lanes}f32", range(CHAINS)
    lines = [
        f"declare {v} {fma}({v}, {v}, {v})",
        'define void @peak(ptr %p) "prefer-vector-width"="512" "min-legal-vector-width"="512" {\nentry:',
        *(f"%s{i} = load volatile {v}, ptr %p, align 4" for i in range(CHAINS + 1)),
        "br label %loop\nloop:\n%n = phi i64 [0, %entry], [%m, %loop]",
        *(f"%a{i} = phi {v} [%s{i}, %entry], [%b{i}, %loop]" for i in chains),
        *(f"%b{i} = call {v} {fma}({v} %s{CHAINS}, {v} %s{CHAINS}, {v} %a{i})" for i in chains),
        f"%m = add i64 %n, 1\n%more = icmp ult i64 %m, {ROUNDS}\nbr i1 %more, label %loop, label %done\ndone:",
        *(f"store volatile {v} %b{i}, ptr %p, align 4" for i in chains),
        "ret void\n}",
    ]
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), features.flatten()
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly("\n".join(lines)), machine)
    function, zeros = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("peak")), np.zeros(16, "f4")
    return lambda keep=engine: function(zeros.ctypes.data), 2 * lanes * CHAINS * ROUNDS


def least_times(*runs, seconds=1.0):
    best, deadline, rounds = [float("inf")] * len(runs), time.thread_time() + seconds, 0
    while rounds < 3 or time.thread_time() < deadline:
        rounds += 1
        for number, run in enumerate(runs):
            start = time.thread_time()
            run()
            best[number] = min(best[number], time.thread_time() - start)
    return best


def main():
    matmul, (peak, peak_operations) = (
        lamina.load(Path(__file__).with_suffix(".lam"), threads=1),
        peak_loop(),
    )
    print(f"{'M x K x N':>20} {'peak GFLOP/s':>13} {'Lamina':>8} {'NumPy':>8}")
    for m, k, n in SHAPES:
        random = np.random.default_rng(0)
        a, b, out = random.random((m, k), "f4"), random.random((k, n), "f4"), np.empty((m, n), "f4")
        np.testing.assert_allclose(matmul(a, b), a.astype("f8") @ b, rtol=2e-6)
        limit, *times = least_times(
            peak, lambda a=a, b=b, out=out: matmul(a, b, out=out), lambda a=a, b=b, out=out: np.matmul(a, b, out=out)
        )
        rate = peak_operations / limit
        shares = (f"{2 * m * k * n / seconds / rate:8.0%}" for seconds in times)
        print(f"{f'{m} x {k} x {n}':>20} {rate / 1e9:13.1f}", *shares, flush=True)


if __name__ == "__main__":
    main()
