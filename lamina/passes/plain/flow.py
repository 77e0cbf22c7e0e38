"""Where control and memrefs can go in a plain module."""

from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation

from lamina.dialects.aliases import WRITTEN, Functions, aliases, writers
from lamina.dialects.symbols import functions_of

__all__ = ["WRITTEN", "Functions", "aliases", "writers"]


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
