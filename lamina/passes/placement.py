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
    values: dict[Expr, SSAValue] = field(default_factory=dict[Expr, SSAValue])


class Placer:
    """A stack of open blocks. An op with a region is added only when its block is closed, after all it hoisted."""

    def __init__(self, block: Block) -> None:
        self._scopes = [_Scope(block, 0)]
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
        self._scopes[-1].values[expr], self._depths[expr] = value, self.innermost

    def remember(self, expr: Expr, value: SSAValue) -> None:
        """Records a value that was made out of turn, in the innermost block."""
        self._scopes[-1].values[expr] = value

    def written(self, array: Array) -> None:
        """Notes that the array changes here: later loads from it are made anew, and no further out."""
        self._depths[array] = self.innermost
        for scope in self._scopes:
            for expr in [expr for expr in scope.values if array in expr.arrays and expr not in expr.free]:
                del scope.values[expr]

    @property
    def innermost(self) -> int:
        return len(self._scopes) - 1

    def depth(self, expr: Expr) -> int:
        deepest = max((self._depths.get(leaf, 0) for leaves in (expr.free, expr.arrays) for leaf in leaves), default=0)
        return min(max(deepest, self._scopes[-1].floor), self.innermost)

    @contextmanager
    def inside(self, block: Block, sealed: bool = False) -> Generator[None]:
        """Opens a block. Nothing is hoisted out of a sealed one."""
        self._scopes.append(_Scope(block, len(self._scopes) if sealed else self._scopes[-1].floor))
        yield
        self._scopes.pop()

    @contextmanager
    def at_depth(self, depth: int) -> Generator[None]:
        """Goes back out to an enclosing block for a while."""
        scopes, self._scopes = self._scopes, self._scopes[: depth + 1]
        yield
        self._scopes = scopes

    def find(self, expr: Expr) -> SSAValue | None:
        for scope in reversed(self._scopes):
            if expr in scope.values:
                return scope.values[expr]
        return None

    def value(self, root: Expr) -> SSAValue:
        value = self.find(root)
        for expr in () if value else postorder([root], lambda e: () if self.find(e) else self.operands(e)):
            if not (value := self.find(expr)):
                with self.at_depth(self.depth(expr)):
                    value = self._scopes[-1].values[expr] = self.emit(expr)
        assert value
        return value

    def values(self, exprs: Sequence[Expr]) -> list[SSAValue]:
        return [self.value(expr) for expr in exprs]
