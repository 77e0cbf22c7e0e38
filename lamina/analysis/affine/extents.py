"""The least and greatest values of a form, from the constant bounds of the loops around it, and without isl."""

from typing import NamedTuple

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import BlockArgument
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.ir.affine import AffineConstantExpr

from lamina.analysis.affine.forms import Atom, Form, Term
from lamina.dialects.upstream.affine import ForOp


class Extent(NamedTuple):
    least: int
    greatest: int


_ANY = Extent(-(1 << 63), (1 << 63) - 1)


def loop_of(atom: Atom) -> ForOp | None:
    """The loop whose counter this is."""
    loop = atom.block.parent_op() if type(atom) is BlockArgument and atom.index == 0 else None
    return loop if isinstance(loop, ForOp) else None


def _constants(bound: AffineMapAttr) -> list[int]:
    return [result.value for result in bound.data.results if isinstance(result, AffineConstantExpr)]


def _start(loop: ForOp) -> int | None:
    starts = _constants(loop.lower_map)
    return max(starts) if len(starts) == len(loop.lower_map.data.results) else None


def extent_of(form: Form) -> Extent:
    least = greatest = form.offset
    for atom, factor in form.terms.items():
        low, high = sorted(end * factor for end in _extent_of_atom(atom))
        least, greatest = least + low, greatest + high
    return Extent(least, greatest)


def _extent_of_atom(atom: Atom) -> Extent:
    if isinstance(atom, Term) and (divisor := atom.divisor):
        if atom.kind is Kind.Mod:
            return Extent(0, divisor - 1)
        shift = divisor - 1 if atom.kind is Kind.CeilDiv else 0
        return Extent(*((end + shift) // divisor for end in extent_of(atom.lhs)))
    if (loop := loop_of(atom)) is None:
        return _ANY
    least = max(_constants(loop.lower_map), default=_ANY.least)
    greatest = max(min(_constants(loop.upper_map), default=_ANY.greatest) - 1, least)
    return Extent(least, greatest if _start(loop) is None else greatest - (greatest - least) % loop.step.value.data)


def simplified(form: Form) -> Form:
    """Without the quotients and remainders that the loops decide."""
    if not any(isinstance(atom, Term) for atom in form.terms):
        return form
    parts = ((_decided(atom) if isinstance(atom, Term) else Form.leaf(atom)) * n for atom, n in form.terms.items())
    return sum(parts, Form.number(form.offset))


def _decided(term: Term) -> Form:
    dividend = simplified(term.lhs)
    if (divisor := term.divisor) is None:
        return dividend.combine(term.kind, term.rhs)
    shift = divisor - 1 if term.kind is Kind.CeilDiv else 0
    least, greatest = ((end + shift) // divisor for end in extent_of(dividend))
    if least == greatest:
        return dividend - least * divisor if term.kind is Kind.Mod else Form.number(least)
    if term.kind is Kind.Mod:
        for atom, factor in dividend.terms.items():
            loop = loop_of(atom)
            if loop and (start := _start(loop)) is not None and loop.step.value.data * factor % divisor == 0:
                dividend -= (Form.leaf(atom) - start) * factor
    return dividend.combine(term.kind, term.rhs)
