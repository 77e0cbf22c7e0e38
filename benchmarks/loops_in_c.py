"""Prints a function of affine loops as the same loops in C, and compiles that with gcc as a peer.

Arrays are `restrict` pointers to rows, and an extent is a constant wherever it is one in the IR.
"""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Block, Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form, Reader
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.text import Document

COMMAND = ("gcc", "-O3", "-march=native", "-ffast-math")

_TYPES = {"f64": "double", "f32": "float", "index": "long", "i64": "long", "i32": "int", "i16": "short", "i1": "_Bool"}
_TYPES["i8"] = "signed char"
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "divs": "/", "and": "&", "or": "|", "xor": "^", "shrs": ">>"}
_TESTS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_EXPRESSIONS = {
    **{f"arith.{name}{kind}": f"{{0}} {sign} {{1}}" for name, sign in _INFIX.items() for kind in "if"},
    **dict.fromkeys(("arith.maxsi", "arith.maximumf", "arith.maxnumf"), "{0} > {1} ? {0} : {1}"),
    **dict.fromkeys(("arith.minsi", "arith.minimumf", "arith.minnumf"), "{0} < {1} ? {0} : {1}"),
    **{f"arith.{name}": "{0}" for name in ("index_cast", "sitofp", "fptosi", "extsi", "trunci", "extf", "truncf")},
    **{f"math.{name}": f"{name}({{0}})" for name in ("sqrt", "exp", "log", "tanh")},
    "math.absf": "fabs({0})",
    "arith.negf": "-{0}",
    "arith.select": "{0} ? {1} : {2}",
}


class _Printer:
    def __init__(self) -> None:
        self._names: dict[SSAValue, str] = {}
        self._reader = Reader()

    def name(self, value: SSAValue) -> str:
        return self._names.setdefault(value, f"v{len(self._names)}")

    def variable(self, value: SSAValue) -> str:
        return f"{_TYPES[str(value.type)]} {self.name(value)}"

    def extents(self, memref: SSAValue) -> list[str]:
        shape = memref.type.get_shape()
        return [f"{self.name(memref)}_{axis}" if n == DYNAMIC_INDEX else str(n) for axis, n in enumerate(shape)]

    def pointer(self, memref: SSAValue) -> str:
        rows = "".join(f"[{extent}]" for extent in self.extents(memref)[1:])
        return f"{_TYPES[str(ops.element_of(memref))]} (*restrict {self.name(memref)}){rows}"

    def index(self, form: Form) -> str:
        return " + ".join([*(f"{factor} * {self.name(atom)}" for atom, factor in form.terms.items()), str(form.offset)])

    def element(self, access: Operation) -> str:
        subscripts = self._reader.results(access.map, access.indices) or [Form.number(0)]
        return self.name(access.memref) + "".join(f"[{self.index(form)}]" for form in subscripts)

    def function(self, body: Block) -> Iterator[str]:
        parameters: list[str] = []
        for argument in body.args:
            if isinstance(argument.type, MemRefType):
                parameters += [f"long {extent}" for extent in self.extents(argument) if not extent.isdigit()]
            parameters.append(
                self.pointer(argument) if isinstance(argument.type, MemRefType) else self.variable(argument)
            )
        yield from ("#include <stdlib.h>", "#include <tgmath.h>", f"void kernel({', '.join(parameters)}) {{")
        yield from self.block(body)
        yield "}"

    def block(self, block: Block) -> Iterator[str]:
        for op in list(block.ops)[:-1]:
            if op.name == "affine.for":
                yield from self.loop(op)
            elif op.name == "affine.if":
                test = " && ".join(f"{self.index(form)} >= 0" for form in nests.condition(op, self._reader))
                then, otherwise = ([line for b in region.blocks for line in self.block(b)] for region in op.regions)
                yield from (f"if ({test}) {{", *then, "} else {", *otherwise, "}")
            elif op.name == "affine.store":
                yield f"{self.element(op)} = {self.name(op.value)};"
            elif op.name in ("memref.alloc", "memref.alloca"):
                yield from self.allocation(op)
            elif op.name == "memref.dealloc":
                yield f"free({self.name(op.operands[0])});"
            else:
                yield f"const {self.variable(op.results[0])} = {self.expression(op)};"

    def loop(self, op: Operation) -> Iterator[str]:
        span, body = nests.span(op), op.body.block
        i, (start,), (stop,) = self.name(span.counter), span.lower, span.upper
        for result, carried, init in zip(op.results, body.args[1:], op.inits, strict=True):
            self._names[carried] = self.name(result)
            yield f"{self.variable(result)} = {self.name(init)};"
        yield f"for (long {i} = {self.index(start)}; {i} < {self.index(stop)}; {i} += {span.step}) {{"
        yield from self.block(body)
        pairs = list(zip(op.results, body.last_op.operands, strict=True))
        yield from (f"const {self.variable(result)}_next = {self.name(value)};" for result, value in pairs)
        yield from (f"{self.name(result)} = {self.name(result)}_next;" for result, _ in pairs)
        yield "}"

    def allocation(self, op: Operation) -> Iterator[str]:
        memref = op.results[0]
        extents, element = self.extents(memref), _TYPES[str(ops.element_of(memref))]
        dynamic = (extent for extent in extents if not extent.isdigit())
        yield from (
            f"const long {extent} = {self.name(size)};" for extent, size in zip(dynamic, op.operands, strict=True)
        )
        shape = "".join(f"[{extent}]" for extent in extents or ["1"])
        if op.name == "memref.alloca":
            yield f"{element} {self.name(memref)}{shape};"
        else:
            yield f"{self.pointer(memref)} = malloc(sizeof({element}{shape}));"

    def expression(self, op: Operation) -> str:
        if op.name == "affine.load":
            return self.element(op)
        if op.name == "affine.apply":
            return self.index(self._reader.value(op.results[0]))
        if op.name == "arith.constant":
            return repr(constant_of(op.results[0]))
        if op.name == "memref.dim":
            return self.extents(op.operands[0])[constant_of(op.operands[1])]
        operands = [self.name(operand) for operand in op.operands]
        if op.name in ("arith.cmpi", "arith.cmpf"):
            return f" {_TESTS[ops.predicate_of(op)[-2:]]} ".join(operands)
        return _EXPRESSIONS[op.name].format(*operands)


def _body(text: str) -> Block:
    return next(op for op in Document(text, "kernel.mlir").module.ops if op.name == "func.func").body.block


def source(text: str) -> str:
    return "\n".join(_Printer().function(_body(text)))


def compiled(text: str, arguments: tuple[Any, ...]) -> Callable[[], None]:
    """A call of the C function on these arguments."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernel.so"
        # Linking with -ffast-math would make the whole process flush tiny numbers to zero.
        subprocess.run(
            [*COMMAND, "-fPIC", "-c", "-xc", "-", "-o", f"{library}.o"], input=source(text), text=True, check=True
        )
        subprocess.run([COMMAND[0], "-shared", f"{library}.o", "-lm", "-o", library], check=True)
        kernel = ctypes.CDLL(str(library)).kernel
    scalars = {"f64": ctypes.c_double, "f32": ctypes.c_float, "i32": ctypes.c_int}
    passed: list[Any] = []
    for parameter, value in zip(_body(text).args, arguments, strict=True):
        if isinstance(value, np.ndarray):
            sizes = zip(value.shape, parameter.type.get_shape(), strict=True)
            passed += [
                *(ctypes.c_long(n) for n, static in sizes if static == DYNAMIC_INDEX),
                ctypes.c_void_p(value.ctypes.data),
            ]
        else:
            passed.append(scalars.get(str(parameter.type), ctypes.c_long)(value))
    return lambda: kernel(*passed)
