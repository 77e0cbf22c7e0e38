"""Runs a plain `func.func` on NumPy arrays through upstream MLIR's own lowering, with no part of Lamina."""

import ctypes
import re
import subprocess

import llvmlite.binding as llvm
import numpy as np

_SEPARATOR = "// -----"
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
    flags = [*_TO_SCF, *_BOUNDS_CHECKS * check_bounds, *_TO_LLVM]
    lowered = upstream(f"\n{_SEPARATOR}\n".join(texts), "--split-input-file", *flags)
    translated = upstream(lowered, "--split-input-file", "--mlir-to-llvmir", tool="mlir-translate-22")
    modules = [Module(part) for part in re.split(r"^; ModuleID.*$", translated.replace(_SEPARATOR, ""), flags=re.M)[1:]]
    assert len(modules) == len(texts)
    return modules


class Module:
    def __init__(self, assembly):
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._module = llvm.parse_assembly(assembly)
        self._engine = llvm.create_mcjit_compiler(
            self._module, llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
        )
        self._engine.finalize_object()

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
