"""Compiles and calls hand-written `affine`- or `vector`-level functions."""

import ctypes

import numpy as np
from xdsl.context import Context

from lamina.backends import llvm
from lamina.backends.llvm.targets import resolve
from lamina.dialects import facts
from lamina.passes.affine.lower import LowerAffinePass
from lamina.passes.llvm.convert_to_llvm import ConvertToLlvmPass
from lamina.passes.llvm.outline_parallel import OutlineParallelPass
from lamina.runtime.native import NativeCode
from lamina.scalars import Element
from lamina.signature import Parameter, Signature
from lamina.text import parse_module


def lowered(body, target="cpu", beside="", name="f", **arrays):
    """The `llvm` level of a function of `arrays` (name=element type) and `%n`, which may use `%c0` and `%c1`."""
    arguments = "".join(f"%{array}: memref<?x{type}>, " for array, type in arrays.items())
    text = f"""{beside}
        func.func @{name}({arguments}%size: i64, %threads: i64) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %n = arith.index_cast %size : i64 to index
          {body}
          func.return
        }}"""
    module = parse_module(text, "handwritten.mlir")
    parameters = tuple(Parameter(array, Element[type], ("N",)) for array, type in arrays.items())
    facts.put(module, facts.SIGNATURE, Signature(name, parameters, (), ("N",)).to_data())
    facts.set_target(module, resolve(target))
    for step in (LowerAffinePass(), OutlineParallelPass(), ConvertToLlvmPass()):
        step.apply(Context(), module)
        module.verify()
    return module


class Compiled:
    def __init__(self, *args, **options):
        module = lowered(*args, **options)
        self.errors = facts.get(module, facts.ERRORS)
        self.object_code = llvm.object_code(module)
        self._code = NativeCode(self.object_code, llvm.support_object())
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(self._code.address)

    def __call__(self, *arrays, n=0, threads=1):
        """Gives the error message, if there is one."""
        slots = np.array([*(array.ctypes.data for array in arrays), n, threads], np.int64)
        status = self._entry(slots.ctypes.data)
        return self.errors[status - 1] if status else None
