"""Decides which float multiplications fuse with an addition.

It is decided once for a definition. Its vector, scalar and unrolled copies then round alike, so no result depends on
where a task's piece begins.
"""

from collections import Counter
from collections.abc import Sequence

from lamina.analysis.algebra import rebuilt
from lamina.analysis.expr import Expr, operation, postorder
from lamina.analysis.stages import Definition


def contracted(definition: Definition) -> Definition:
    """A product that is used twice is left alone, so that `a * b - a * b` stays zero. So is a sum of sizes and
    parameters alone, which must have the value that it has in an extent or a bound.
    """
    exprs = list(postorder(definition.exprs))
    uses, new = Counter(arg for expr in exprs for arg in expr.args), dict[Expr, Expr]()
    for expr in exprs:
        args = [new[arg] for arg in expr.args]
        is_sum = expr.op in ("add", "sub") and expr.type.is_float and bool(expr.free or expr.arrays)
        sides = [side for side, arg in enumerate(expr.args) if is_sum and args[side].op == "mul" and uses[arg] == 1]
        # Of two products, the one that does not change in the inner loop is better hoisted.
        side = max(sides, key=lambda side: _depth(args[side], definition.loops), default=None)
        new[expr] = rebuilt(expr, args) if side is None else _fused(expr.op, args, side)
    return definition.with_exprs([new[expr] for expr in definition.exprs])


def _depth(product: Expr, loops: Sequence[Expr]) -> tuple[list[bool], int]:
    return [loop in product.free for loop in reversed(loops)], -product.height


def _fused(name: str, operands: Sequence[Expr], side: int) -> Expr:
    (a, b), other = operands[side].args, operands[1 - side]
    if name == "sub":
        a, other = (-a, other) if side else (a, -other)
    return operation("fma", a, b, other)
