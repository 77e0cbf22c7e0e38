"""Turns expressions into ops, each made once and placed in the outermost block where its operands exist."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from lamina.analysis.expr import Array, Expr, postorder


@dataclass
class _Scope:
    block: Block
    floor: int  # nothing made inside goes further out than this depth
    held: list[Expr] = field(default_factory=list[Expr])


class Placer:
    """A stack of open blocks. An op with a region is added only when its block is closed, after all it hoisted."""

    def __init__(self, block: Block) -> None:
        self._scopes = [_Scope(block, 0)]
        self._values: dict[Expr, SSAValue] = {}
        self._depths: dict[Expr | Array, int] = {}

    def emit(self, expr: Expr) -> SSAValue:
        """Adds the ops for one expression, whose `operands` already have values."""
        raise NotImplementedError

    def operands(self, expr: Expr) -> Sequence[Expr]:
        return () if expr.op == "reduce" else expr.args

    def add(self, op: Operation) -> Operation:
        self._scopes[-1].block.add_op(op)
        return op

    def bind(self, expr: Expr, value: SSAValue) -> None:
        """Gives a leaf its value, in the innermost block."""
        self._values[expr], self._depths[expr] = value, len(self._scopes) - 1
        self._scopes[-1].held.append(expr)

    def written(self, array: Array) -> None:
        """Notes that the array changes here: later loads from it are made anew, and no further out."""
        self._depths[array] = len(self._scopes) - 1
        for expr in [expr for expr in self._values if array in expr.arrays and expr.op != "index"]:
            del self._values[expr]

    def depth(self, expr: Expr) -> int:
        deepest = max((self._depths.get(leaf, 0) for leaves in (expr.free, expr.arrays) for leaf in leaves), default=0)
        return min(max(deepest, self._scopes[-1].floor), len(self._scopes) - 1)

    @contextmanager
    def inside(self, block: Block, sealed: bool = False) -> Generator[None]:
        """Opens a block. Nothing is hoisted out of a sealed one."""
        self._scopes.append(_Scope(block, len(self._scopes) if sealed else self._scopes[-1].floor))
        yield
        for expr in self._scopes.pop().held:
            self._values.pop(expr, None)

    @contextmanager
    def at_depth(self, depth: int) -> Generator[None]:
        """Goes back out to an enclosing block for a while."""
        scopes, self._scopes = self._scopes, self._scopes[: depth + 1]
        yield
        self._scopes = scopes

    def value(self, root: Expr) -> SSAValue:
        if root not in self._values:
            for expr in postorder([root], lambda e: () if e in self._values else self.operands(e)):
                if expr not in self._values:
                    with self.at_depth(self.depth(expr)):
                        self._values[expr] = self.emit(expr)
                        self._scopes[-1].held.append(expr)
        return self._values[root]

    def values(self, exprs: Sequence[Expr]) -> list[SSAValue]:
        return [self.value(expr) for expr in exprs]
