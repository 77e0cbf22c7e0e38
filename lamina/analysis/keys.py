"""Finds the small integers that alone decide an expression's value."""

from collections.abc import Sequence

from lamina.analysis.expr import Expr, postorder
from lamina.scalars import I64

_MAX_ENTRIES = 4096


def entries(key: Expr) -> int:
    return key.range.hi - key.range.lo + 1


def deciding_keys(roots: Sequence[Expr], fixed: frozenset[Expr], updated: object) -> dict[Expr, frozenset[Expr]]:
    """For each expression that varies, the loaded integers of small range through which all its variation passes.

    What depends only on `fixed` indices does not vary, unless it reads the array that is being `updated`.
    """
    keys: dict[Expr, frozenset[Expr]] = {}
    for expr in postorder(roots):
        if not expr.free <= fixed or updated in expr.arrays:
            inner = [keys[arg] for arg in expr.args if arg in keys]
            opaque = not inner or expr.op in ("index", "reduce") or updated in expr.arrays
            keys[expr] = frozenset() if opaque else frozenset[Expr].intersection(*inner)
            if expr.type is I64 and expr.arrays and entries(expr) <= _MAX_ENTRIES:
                keys[expr] |= {expr}
    return keys
