"""Checks that each symbol is defined once, and that what refers to one fits it."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import func, llvm, memref
from xdsl.dialects.builtin import FunctionType, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.traits import SymbolOpInterface, SymbolTable

from lamina.dialects.symbols import Symbols, symbol_name
from lamina.dialects.traits import has_trait, may_have_trait
from lamina.dialects.upstream import gpu, gpu_kernels
from lamina.dialects.upstream.llvm import signature_of
from lamina.dialects.verify.invalid import InvalidOp

_REFERENCES = {
    "func.call": "callee",
    "func.constant": "value",
    "memref.get_global": "name",
    "gpu.launch_func": "kernel",
    "llvm.call": "callee",
    "llvm.mlir.addressof": "global_name",
}


def check_symbol_uses(ops: Sequence[Operation]) -> None:
    symbols = Symbols()
    for op in ops:
        if (key := _REFERENCES.get(op.name)) in op.properties:
            reference = cast(SymbolRefAttr, op.properties[key])
            _check_use(op, reference.string_value(), symbols.find(op, reference))


def check_symbol_definitions(ops: Sequence[Operation]) -> None:
    symbols = Symbols()
    for op in ops:
        if has_trait(type(op), SymbolOpInterface) and (name := symbol_name(op)) and (parent := op.parent_op()):
            if not may_have_trait(type(parent), SymbolTable):
                raise InvalidOp(op, "symbol's parent must have the SymbolTable trait")
            if symbols.table(parent)[name] is not op:
                raise InvalidOp(op, f"redefinition of symbol named '{name}'")


def _check_use(op: Operation, name: str, found: Operation | None) -> None:
    match op.name, found:
        case "func.call", func.FuncOp(function_type=type):
            _check_call(op, type)
        case "llvm.call", llvm.FuncOp() as function:
            _check_call(op, signature_of(function), function.function_type.is_variadic)
        case "gpu.launch_func", gpu_kernels.FuncOp(is_kernel=True) as kernel:
            _check_launch(cast(gpu.LaunchFuncOp, op), kernel)
        case "func.constant", func.FuncOp(function_type=type):
            if op.result_types != (type,):
                raise InvalidOp(op, "reference to function with mismatched type")
        case "memref.get_global", memref.GlobalOp(type=type):
            if (result := op.results[0].type) != type:
                raise InvalidOp(op, f"result type '{result}' does not match type '{type}' of the global memref @{name}")
        case "llvm.mlir.addressof", llvm.GlobalOp() | llvm.FuncOp():
            pass
        case _:
            kinds = {"memref.get_global": "global memref", "llvm.mlir.addressof": "global or function"}
            raise InvalidOp(op, f"'{name}' does not reference a valid {kinds.get(op.name, 'function')}")


def _check_launch(launch: gpu.LaunchFuncOp, kernel: gpu_kernels.FuncOp) -> None:
    module = kernel.parent_op()
    if not (module and (host := module.parent_op()) and gpu.CONTAINER in host.attributes):
        raise InvalidOp(launch, f"expected the closest surrounding module to have the '{gpu.CONTAINER}' attribute")
    given, inputs = launch.arguments, kernel.function_type.inputs.data
    if len(given) != len(inputs):
        raise InvalidOp(launch, f"got {len(given)} kernel operands but expected {len(inputs)}")
    for position, (found, expected) in enumerate(zip(given, inputs, strict=True)):
        if found.type != expected:
            raise InvalidOp(launch, f"type of function argument {position} does not match")


def _check_call(op: Operation, type: FunctionType, is_variadic: bool = False) -> None:
    given, inputs = op.operand_types, type.inputs.data
    if len(given) < len(inputs) or (len(given) > len(inputs) and not is_variadic):
        raise InvalidOp(op, "incorrect number of operands for callee")
    for position, (found, expected) in enumerate(zip(given, inputs, strict=False)):
        if found != expected:
            types = f"expected operand type '{expected}', but provided '{found}'"
            raise InvalidOp(op, f"operand type mismatch: {types} for operand number {position}")
    if len(op.results) != len(type.outputs):
        raise InvalidOp(op, "incorrect number of results for callee")
    for position, (found, expected) in enumerate(zip(op.result_types, type.outputs, strict=True)):
        if found != expected:
            raise InvalidOp(op, f"result type mismatch at index {position}")
