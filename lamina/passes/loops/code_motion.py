"""Moves what is the same in every round out of its loop."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access, accesses, is_pure
from lamina.analysis.affine.dependences import Analysis, Conflict
from lamina.analysis.affine.guarantees import always_runs, is_in_bounds, may_fault, run_conditions
from lamina.analysis.affine.overlaps import overlap
from lamina.dialects import facts
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.cursor import Cursor
from lamina.passes.loops.building import is_scalar
from lamina.passes.loops.guards import guard
from lamina.passes.remarks import remark
from lamina.passes.surgery import move

_ACCESSES = ("affine.load", "affine.store", "affine.vector_load", "affine.vector_store")
_STRUCTURES = ("affine.for", "affine.if", "affine.parallel", "scf.if", "scf.for")


class AffineLoopInvariantCodeMotionPass(ModulePass):
    """Hoists ops that do the same in every round out of `affine.for` loops: loads, stores and whole loops too.

    Out of a loop that may not run it takes no store, and no division but by a safe constant. A load that is not
    provably inside its memref goes under an `affine.if` on whether the loop runs.
    """

    name = "affine-loop-invariant-code-motion"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        hoist_invariants(Analysis(op), op)


def hoist_invariants(analysis: Analysis, root: Operation) -> None:
    """From the innermost loops outward, so that each op goes as far as it can."""
    for loop in [op for op in root.walk(region_first=True) if isinstance(op, ForOp)]:
        if any(facts.VECTORIZE in op.attributes for op in nests.loops_around(loop)):
            continue  # its vectorizer would not take a guard
        runs, earlier, later = always_runs(loop), list[Access](), deque(accesses(loop))
        for op in nests.body_ops(loop):
            own: list[Access] = []
            while later and op.is_ancestor(later[0].op):
                own.append(later.popleft())
            if _is_invariant(op, loop) and _is_movable(op):
                reason = _dependence(analysis, op, own, earlier, later) or _hazard(op, own, earlier, loop, runs)
                if not reason:
                    _hoist(op, loop, needs_guard=not (runs or all(is_in_bounds(access, loop) for access in own)))
                    continue
                remark(op, f"not hoisted: {reason}")
            earlier += own


def _hoist(op: Operation, loop: ForOp, needs_guard: bool) -> None:
    move([op], loop)
    if needs_guard:
        guard([op], run_conditions(loop), [Cursor(op).constant(0, result.type) for result in op.results])


def _is_movable(op: Operation) -> bool:
    return all(is_pure(inner) or inner.name in (*_ACCESSES, *_STRUCTURES, "scf.yield") for inner in op.walk())


def _is_invariant(op: Operation, loop: ForOp) -> bool:
    operands = (operand for inner in op.walk() for operand in inner.operands)
    return all(nests.is_inside(operand, op) or not nests.is_inside(operand, loop) for operand in operands)


def _hazard(op: Operation, own: Sequence[Access], earlier: Sequence[Access], loop: ForOp, runs: bool) -> str | None:
    """Why it is not safe to run the op where it might not have been reached."""
    divides = any(map(may_fault, op.walk()))
    if any(access.memref is None and access.op.name != "vector.print" for access in earlier):
        if divides:
            return "an op before it may end the program, and a divisor may be zero"
        if not all(is_in_bounds(access, loop) for access in own):
            return "an op before it may end the program, and an access may be out of bounds"
    if runs:
        return None
    if divides:
        return "the loop may not run, and a divisor may be zero"
    if any(access.writes for access in own):
        return "the loop may not run, and then nothing is to be stored"
    can_guard = nests.trip_count(loop) != 0 and all(is_scalar(type, "integer", "float") for type in op.result_types)
    if not ((can_guard and op.results) or all(is_in_bounds(access, loop) for access in own)):
        return "the loop may not run, and a load may be out of bounds"
    return None


def _dependence(
    analysis: Analysis, op: Operation, own: Sequence[Access], earlier: Sequence[Access], later: Iterable[Access]
) -> Conflict | None:
    """Later ops may read what the op stores, since they find the same there in every round."""
    if len({access.writes for access in own}) == 2:
        for found in analysis.conflicts(op, op, (), ()):
            if found.source.writes and not found.sink.writes:
                return found
    for access in own:
        for other in chain(earlier, (other for other in later if other.writes)):
            if found := overlap(analysis, *((access, other) if access.writes else (other, access))):
                return found
    return None
