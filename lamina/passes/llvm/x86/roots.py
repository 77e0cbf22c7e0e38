"""Inverse square roots without the divider."""

from xdsl.dialects.builtin import f32, i16
from xdsl.ir import Operation, SSAValue

from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.target import Target


def inverse_root(division: Operation, target: Target) -> SSAValue | None:
    """1 / sqrt(x) -> vrsqrt14ps and a step of Newton's method, where that is allowed. It is within 2 ulp."""
    root = division.operands[1].owner
    is_root = isinstance(root, Operation) and root.name == "math.sqrt" and facts.get(division, facts.INVERSE_ROOT)
    if not is_root or division.results[0].type != ops.shaped(f32, 16) or target.vector_bytes < 64:
        return None
    at, (x,) = Cursor(division), ops.owner(division.operands[1]).operands
    guess = at.intrinsic("llvm.x86.avx512.rsqrt14.ps.512", [x, x, at.constant(-1, i16)])
    excess = at.make("math.fma", [at.make("arith.mulf", [x, guess]), guess, at.splat(-1.0, x)])
    better = at.make("math.fma", [at.make("arith.mulf", [guess, at.splat(-0.5, x)]), excess, guess])
    # For zero and infinity the guess is exact, and the step gives NaN.
    return at.make("arith.select", [at.compare("ord", excess, excess), better, guess])
