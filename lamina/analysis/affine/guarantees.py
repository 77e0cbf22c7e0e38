"""What the loops and conditions around an op guarantee: that a loop runs, that a load is inside its memref."""

from collections.abc import Iterator
from typing import cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access
from lamina.analysis.affine.buffers import ALLOCATIONS
from lamina.analysis.affine.forms import Form, Term, form_of, forms_of
from lamina.analysis.affine.polyhedra import always_holds
from lamina.dialects.upstream.affine import ForOp
from lamina.dialects.upstream.defining import constant_of

_DIVISIONS = (
    *(f"arith.{name}{sign}i" for name in ("div", "rem", "ceildiv", "floordiv") for sign in "su"),
    *(f"llvm.{sign}{name}" for name in ("div", "rem") for sign in "su"),
)


def run_conditions(loop: ForOp) -> list[Form]:
    """The forms that are all zero or above just where the loop has a round."""
    return [end - start - 1 for start in nests.lower(loop) for end in nests.upper(loop)]


def always_runs(loop: ForOp) -> bool:
    return all(always_holds(form, loop) for form in run_conditions(loop))


def may_fault(op: Operation) -> bool:
    """Whether the op itself divides by something that may be zero, or so that the quotient may overflow."""
    if op.name in _DIVISIONS:
        return constant_of(op.operands[1]) in (None, 0, -1)
    if op.name == "affine.delinearize_index":
        return any(constant_of(radix) in (None, 0) for radix in op.operands[1:])
    if op.name == "scf.for":  # by its step, to count its rounds
        return (constant_of(op.operands[2]) or 0) < 1
    if isinstance(op, ForOp):
        return any(divisor for form in nests.lower(op) + nests.upper(op) for divisor in doubtful_divisors(form))
    if not isinstance(held := op.properties.get("map"), AffineMapAttr):
        return False
    operands = op.operands[len(op.operands) - held.data.num_dims - held.data.num_symbols :]
    return any(divisor for form in forms_of(held, operands) for divisor in doubtful_divisors(form))


def is_in_bounds(access: Access, place: Operation) -> bool:
    """Whether the access would be inside its memref if it were made where that op is."""
    if access.memref is None or access.subscripts is None:
        return False
    return all(
        always_holds(start, place)
        and any(always_holds(extent - start - width, place) for extent in _extents(access.memref, axis))
        for axis, (start, width) in enumerate(zip(access.subscripts, access.widths, strict=True))
    )


def _extents(memref: SSAValue, axis: int) -> list[Form]:
    """The names that the function has for an axis's length."""
    shape = cast(MemRefType, memref.type).get_shape()
    if shape[axis] != DYNAMIC_INDEX:
        return [Form.number(shape[axis])]
    users = (use.operation for use in memref.uses)
    values = [op.results[0] for op in users if op.name == "memref.dim" and form_of(op.operands[1]).constant == axis]
    if isinstance(op := memref.owner, Operation) and op.name in ALLOCATIONS:
        return [form_of(op.operands[shape[:axis].count(DYNAMIC_INDEX)]), *map(form_of, values)]
    return list(map(form_of, values))


def doubtful_divisors(form: Form) -> Iterator[Form]:
    """Those that are not known to be positive, inner ones first."""
    for term in (atom for atom in form.terms if isinstance(atom, Term)):
        yield from (*doubtful_divisors(term.lhs), *doubtful_divisors(term.rhs))
        if term.kind is not AffineBinaryOpKind.Mul and not term.divisor:
            yield term.rhs
