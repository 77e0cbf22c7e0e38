"""Runs a kernel that is written as IR, with no host code."""

import re

import numpy as np
import pyopencl as cl
import pyopencl.array

import lamina
from lamina.backends import opencl
from lamina.dialects import facts
from lamina.dialects.registry import context
from lamina.dialects.verify import verify
from lamina.passes.gpu.split_vectors import GpuSplitVectorsPass
from lamina.runtime.opencl.devices import limits_for
from lamina.target import Target
from lamina.text import Document


def source(kernel, features=("avx2", "avx512bw"), **limits):
    module = Document(f"gpu.module @kernels {{\n{kernel}\n}}", "in.mlir").module
    facts.set_target(module, Target("", "", features, device=limits_for("opencl")._replace(**limits)))
    GpuSplitVectorsPass().apply(context(), module)
    verify(module)
    return opencl.source(module)


def run(kernel, threads, *arrays, **limits):
    """The arrays as the kernel `@k` leaves them."""
    queue = lamina.opencl_queue("opencl")
    rounds = limits.get("rounds_division", limits_for("opencl").rounds_division)
    options = ["-cl-std=CL1.2", "-Werror", *["-cl-fp32-correctly-rounded-divide-sqrt"] * rounds]
    program = cl.Program(queue.context, _without_abi_warnings(source(kernel, **limits))).build(options)
    there = [cl.array.to_device(queue, array) for array in arrays]
    cl.Kernel(program, "kernel1_k")(queue, (threads,), (1,), *(array.data for array in there))
    return [array.get() for array in there]


def _without_abi_warnings(text):
    return f'#pragma clang diagnostic ignored "-Wpsabi"\n{text}'


def table_of(formulas, type, a, b, lanes, **limits):
    """Each formula's `%r` for each pair of `%a` and `%b`. In a formula `T` is their type, `[i1]` another of
    that shape, and `K(1)` a constant.
    """

    def shaped(element):
        return f"vector<{lanes}x{element}>" if lanes else element

    access, step = "vector" if lanes else "memref", lanes or 1
    count, types = -(-len(a) // step) * step, f"memref<?x{type}>" + (f", {shaped(type)}" if lanes else "")
    lines = [f"%id = gpu.global_id x\n%step = arith.constant {step} : index\n%i = arith.muli %id, %step : index"]
    lines += [f"%{name} = {access}.load %all_{name}[%i] : {types}" for name in "ab"]
    for row, formula in enumerate(formulas):
        text = re.sub(r"%(?![ab]\b)(\w+)", rf"%\1.{row}", formula).replace(";", "\n")
        text = re.sub(r"\bK\((.*?)\)", r"dense<\1>" if lanes else r"\1", text)
        lines.append(re.sub(r"\bT\b", shaped(type), re.sub(r"\[(\w+)\]", lambda found: shaped(found[1]), text)))
        lines.append(
            f"%row.{row} = arith.constant {row * count} : index\n%at.{row} = arith.addi %i, %row.{row} : index"
        )
        lines.append(f"{access}.store %r.{row}, %out[%at.{row}] : {types}")
    parameters = ", ".join(f"%{name}: memref<?x{type}>" for name in ("all_a", "all_b", "out"))
    kernel = "\n".join([f"gpu.func @k({parameters}) kernel {{", *lines, "gpu.return\n}"])
    out = np.zeros((len(formulas), count), a.dtype)
    return run(kernel, count // step, np.resize(a, count), np.resize(b, count), out, **limits)[2][:, : len(a)]
