"""Runs a plain `func.func` on NumPy arrays through upstream MLIR's own lowering, with no part of Lamina."""

import ctypes
import re
import subprocess
from functools import partial

import llvmlite.binding as llvm
import numpy as np

_SEPARATOR = "// -----"
_PARALLEL_HEAD = re.compile(r"scf.parallel \((.*?)\) = \((.*?)\) to \((.*?)\) step \((.*?)\).*")
_TO_SCF = ["--convert-vector-to-scf=full-unroll", "--lower-affine"]
_BOUNDS_CHECKS = ["--generate-runtime-verification=verbose-level=0"]
_TO_LLVM = [
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand",
    "--convert-scf-to-cf",
    "--convert-vector-to-llvm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
_SCALARS = {
    "i1": ctypes.c_bool,
    "i8": ctypes.c_int8,
    "i16": ctypes.c_int16,
    "i32": ctypes.c_int32,
    "i64": ctypes.c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "void": None,
}


class RejectedError(Exception):
    """One of upstream's tools refused the text."""


def upstream(text, *flags, tool="mlir-opt-22"):
    done = subprocess.run([tool, *flags], input=text, capture_output=True, text=True)
    if done.returncode:
        raise RejectedError(done.stderr)
    return done.stdout


def run(text, entry, *arguments):
    """Calls a function once. Arrays are written in place, and its scalar result, if any, is returned."""
    return compile_all([text])[0].call(entry, *arguments)


def compile_all(texts, check_bounds=False):
    """A `Module` for each text. Starting the tools is most of the cost, so many at once are much cheaper.

    With `check_bounds`, a scalar access outside its memref aborts the process.
    """
    joined = f"\n{_SEPARATOR}\n".join(texts)
    if "affine.parallel" in joined:
        joined = _PARALLEL_HEAD.sub(_backward, upstream(joined, "--split-input-file", "--lower-affine"))
    lowered = upstream(joined, "--split-input-file", *_TO_SCF, *_BOUNDS_CHECKS * check_bounds, *_TO_LLVM)
    translated = upstream(lowered, "--split-input-file", "--mlir-to-llvmir", tool="mlir-translate-22")
    modules = [Module(part) for part in re.split(r"^; ModuleID.*$", translated.replace(_SEPARATOR, ""), flags=re.M)[1:]]
    assert len(modules) == len(texts)
    return modules


def _backward(head):
    """Has a parallel loop run its last round first, so that a dependence between its rounds shows in the results."""
    counters, *bounds = (names.split(", ") for names in head.groups())
    lines = [head[0].replace(head[1], ", ".join(f"{counter}_forward" for counter in counters), 1)]
    for counter, start, end, step in zip(counters, *bounds, strict=True):
        lines += [
            f"{counter}_left = arith.subi {end}, {counter}_forward : index",
            f"{counter}_rounds = arith.ceildivsi {counter}_left, {step} : index",
            f"{counter}_span = arith.muli {counter}_rounds, {step} : index",
            f"{counter}_past = arith.addi {start}, {counter}_span : index",
            f"{counter} = arith.subi {counter}_past, {step} : index",
        ]
    return "\n".join(lines)


class Module:
    def __init__(self, assembly):
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._module = llvm.parse_assembly(assembly)
        self._engine = llvm.create_mcjit_compiler(
            self._module, llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
        )
        self._engine.finalize_object()

    def function(self, entry):
        return partial(self.call, entry)

    def call(self, entry, *arguments):
        function = self._module.get_function(entry)
        result, *parameters = (
            ctypes.c_void_p if str(type) == "ptr" else _SCALARS[str(type)]
            for type in function.global_value_type.elements
        )
        native = ctypes.CFUNCTYPE(result, *parameters)(self._engine.get_function_address(entry))
        flat = [part for argument in arguments for part in _expanded(argument)]
        assert len(flat) == len(parameters), f"the arguments do not fit `{entry}`"
        return native(*flat)


def _expanded(argument):
    """A memref is passed as two pointers, an offset, its sizes and its strides."""
    if not isinstance(argument, np.ndarray):
        return [argument]
    assert argument.flags.c_contiguous
    strides = [stride // argument.itemsize for stride in argument.strides]
    return [argument.ctypes.data, argument.ctypes.data, 0, *argument.shape, *strides]
