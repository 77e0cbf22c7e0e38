"""Reads a subscript such as `i * n + j` as the two that it stands for, since isl has no products of unknowns."""

from dataclasses import replace

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from lamina.analysis.affine.accesses import Access
from lamina.analysis.affine.forms import Atom, Form, Term
from lamina.analysis.affine.polyhedra import always_holds
from lamina.analysis.affine.relations import Scope


def unflattened(access: Access, scope: Scope) -> Access:
    """Splits the last subscript into a row and a column, for as long as the column is known to stay in its row."""
    if not access.subscripts or access.widths[-1] > 1:
        return access
    axis, subscripts, pitches = len(access.subscripts) - 1, list(access.subscripts), list[SSAValue]()
    while split := _row_and_column(subscripts[axis], access, scope):
        pitches.append(split[0])
        subscripts[axis : axis + 1] = split[1:]
    widths = access.widths + (1,) * len(pitches)
    return replace(access, subscripts=tuple(subscripts), widths=widths, pitches=tuple(pitches)) if pitches else access


def _row_and_column(flat: Form, access: Access, scope: Scope) -> tuple[SSAValue, Form, Form] | None:
    products = [atom for atom in flat.terms if _factors(atom) and not scope.is_fixed(atom)]
    symbols = (value for atom in products for value in Form.leaf(atom).values if scope.is_fixed(value))
    for pitch in dict.fromkeys(symbols):
        row, column = Form.number(0), flat
        for atom, coefficient in flat.terms.items():
            if (quotient := _quotient(atom, pitch)) is not None:
                row, column = row + quotient * coefficient, column - Form.leaf(atom) * coefficient
        stays = (column, Form.leaf(pitch) - 1 - column)
        if row.terms and all(always_holds(constraint, access.op) for constraint in stays):
            return pitch, row, column
    return None


def _factors(atom: Atom) -> list[tuple[Form, Form]]:
    if isinstance(atom, Term) and atom.kind is AffineBinaryOpKind.Mul:
        return [(atom.lhs, atom.rhs), (atom.rhs, atom.lhs)]
    return []


def _quotient(atom: Atom, pitch: SSAValue) -> Form | None:
    if atom is pitch:
        return Form.number(1)
    return next((other for factor, other in _factors(atom) if factor == Form.leaf(pitch)), None)
