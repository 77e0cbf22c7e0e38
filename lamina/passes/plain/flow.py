"""Where control and memrefs can go in a plain module."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from lamina.dialects.upstream import OPS
from lamina.passes import ops
from lamina.passes.plain.code import is_memref

Functions = Mapping[str, func.FuncOp]

# The position of the memref that each op writes.
WRITTEN = {
    **dict.fromkeys(("memref.store", "affine.store", "vector.store", "affine.vector_store"), 1),
    **dict.fromkeys(("memref.copy", "memref.atomic_rmw", "vector.transfer_write"), 1),
    **dict.fromkeys(("vector.maskedstore", "vector.scatter", "vector.compressstore", "memref.generic_atomic_rmw"), 0),
}


def functions_of(module: ModuleOp) -> dict[str, func.FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}


def calls_in(root: Operation) -> list[func.CallOp]:
    return [op for op in root.walk() if isinstance(op, func.CallOp)]


def callee_of(call: func.CallOp) -> str:
    return call.callee.string_value()


def called_from(function: func.FuncOp, functions: Functions) -> dict[str, func.FuncOp]:
    """The functions that it can reach by calls, which include itself only if it is recursive."""
    found, pending = dict[str, func.FuncOp](), [function]
    while pending:
        for name in map(callee_of, calls_in(pending.pop())):
            if name not in found:
                pending.append(found.setdefault(name, functions[name]))
    return found


def recursive_functions(functions: Functions) -> list[str]:
    """Those on a cycle of calls, or on the way from one cycle to another."""
    calls = {(name, callee_of(call)) for name, function in functions.items() for call in calls_in(function)}
    while True:
        inner = {caller for caller, _ in calls} & {callee for _, callee in calls}
        if calls == (calls := {call for call in calls if inner.issuperset(call)}):
            return [name for name in functions if name in inner]


def drop_uncalled(module: ModuleOp, entry: func.FuncOp) -> None:
    functions = functions_of(module)
    called = called_from(entry, functions)
    for name, function in functions.items():
        if function is not entry and name not in called:
            module.body.block.erase_op(function)


def symbol_of(get_global: Operation) -> str:
    return cast(SymbolRefAttr, get_global.properties["name"]).string_value()


def returns_of(function: func.FuncOp) -> list[func.ReturnOp]:
    return [block.last_op for block in function.body.blocks if isinstance(block.last_op, func.ReturnOp)]


def aliases(memref: SSAValue, functions: Functions, short_of: Operation | None = None) -> list[SSAValue]:
    """The memref, and every value that may be it or a view of it without passing through the op `short_of`."""
    found, seen = [memref], {memref}
    for value in found:
        for use in (use for use in value.uses if use.operation is not short_of):
            for other in _successors(use.operation, use.index, functions):
                if other not in seen and is_memref(other) and ops.element_of(other) == ops.element_of(memref):
                    seen.add(other)
                    found.append(other)
    return found


def _successors(op: Operation, position: int, functions: Functions) -> Sequence[SSAValue]:
    """The values that an operand may become."""
    parent = op.parent_op()
    if isinstance(op, func.CallOp):
        return [functions[callee_of(op)].args[position], *op.results]
    if op.successors:
        return [argument for block in op.successors for argument in block.args]
    if op.name in ("affine.yield", "scf.yield") and parent and parent.name != "scf.while":
        return [parent.results[position], *_carried(parent, position)]
    if op.name in ("affine.for", "scf.for"):
        position -= len(op.operands) - len(op.results)
        return [op.results[position], *_carried(op, position)]
    if op.has_trait(IsTerminator) and parent:
        return [] if isinstance(parent, func.FuncOp) else _passed(parent)
    return _passed(op)


def _carried(op: Operation, position: int) -> list[SSAValue]:
    return [op.regions[0].block.args[position + 1]] if op.name.endswith(".for") else []


def _passed(op: Operation) -> list[SSAValue]:
    return [*op.results, *(argument for region in op.regions for block in region.blocks for argument in block.args)]


def writers(memref: SSAValue, functions: Functions) -> Iterator[Operation]:
    """The ops that may write to it, as any of a plugin's may."""
    uses = (use for alias in aliases(memref, functions) for use in alias.uses)
    return (use.operation for use in uses if WRITTEN.get(name := use.operation.name) == use.index or name not in OPS)
