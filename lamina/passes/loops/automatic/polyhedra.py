"""Statements as isl's sets and maps, and isl's answers as forms."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import islpy as isl
from xdsl.ir import SSAValue

from lamina.analysis.affine.forms import Atom, Form, Term
from lamina.analysis.affine.relations import DIVISIONS
from lamina.passes.loops.automatic.statements import Element, Statement, UnsupportedError, shared_depth

_Names = Mapping[SSAValue, str]


class Moment(NamedTuple):
    """A place in the text, inside the loops of these counters."""

    counters: tuple[SSAValue, ...]
    position: float


class Polyhedra:
    """Whatever is not one of a statement's own counters is a parameter, the counters of the new loops included."""

    def __init__(self) -> None:
        self._names: dict[Atom, str] = {}
        self._atoms: dict[str, Atom] = {}
        self._used: dict[str, None] = {}
        self._domains: dict[Statement, isl.Set] = {}
        self._times: dict[tuple[tuple[SSAValue, ...], tuple[Form, ...]], isl.Map] = {}

    def facts(self, constraints: Iterable[Form]) -> isl.Set:
        """A set of values of the parameters."""
        return isl.Set(self._declared(f": {self._all_hold(constraints, {})}"))

    def domain(self, statement: Statement) -> isl.Set:
        if statement not in self._domains:
            names = _named(statement.counters, "x")
            self._domains[statement] = isl.Set(self._declared(f"{_tuple(names)} : {self._runs(statement, names)}"))
        return self._domains[statement]

    def values(self, statement: Statement, forms: Sequence[Form]) -> isl.Map:
        """From the statement's counters to the values of some forms."""
        if (key := (statement.counters, tuple(forms))) not in self._times:
            names = _named(statement.counters, "x")
            results = ", ".join(f"({self._text(form, names)})" for form in forms)
            self._times[key] = isl.Map(self._declared(f"{_tuple(names)} -> [{results}]"))
        return self._times[key]

    def conflicts(
        self,
        first: Statement,
        second: Statement,
        pairs: Iterable[tuple[Element, Element]],
        since: Moment | None = None,
    ) -> isl.Map:
        """From runs of one statement to later runs of another in which the two of some pair are one element.

        `since` is a moment on the way to the second, before which the first does not count.
        """
        x, y = _named(first.counters, "x"), _named(second.counters, "y")
        early, late = Moment(first.counters, first.position), Moment(second.counters, second.position)
        meetings = (
            _all(f"{self._text(p, x)} = {self._text(q, y)}" for p, q in zip(a.subscripts, b.subscripts, strict=True))
            for a, b in pairs
        )
        parts = [self._runs(first, x), self._runs(second, y), _any(meetings), _before(early, x, late, y)]
        parts += [_before(since, y, early, x)] if since else []
        return isl.Map(self._declared(f"{_tuple(x)} -> {_tuple(y)} : {_all(parts)}")).coalesce()

    def hulls(self, images: Sequence[tuple[Statement, Form]], value: SSAValue, known: isl.Set) -> list[list[Form]]:
        """Constraints on `value` that each form meets wherever its statement runs: one list, or one of several."""
        sets = [self.values(each, [form]).intersect_domain(self.domain(each)).range() for each, form in images]
        pieces = [piece for each in sets for piece in each.remove_divs().get_basic_sets()]
        pieces = [piece for piece in pieces if not piece.to_set().intersect_params(known).is_empty()]
        if len(pieces) > 1:
            hull = reduce(isl.Set.union, (piece.to_set() for piece in pieces)).coalesce().remove_divs().simple_hull()
            pieces = [hull] if hull.is_bounded() else pieces
        simplified = (piece.to_set().gist_params(known).remove_divs().simple_hull() for piece in pieces)
        return [self.constraints(piece, [value]) for piece in simplified]

    def constraints(self, piece: isl.BasicSet, counters: Sequence[SSAValue]) -> list[Form]:
        if piece.dim(isl.dim_type.div):
            raise UnsupportedError("a set of its points has holes")
        atoms = [self._atoms[name] for name in piece.get_var_names(isl.dim_type.param) if name]
        axes = [(isl.dim_type.set, *each) for each in enumerate(counters)]
        axes += [(isl.dim_type.param, *each) for each in enumerate(atoms)]
        found: list[Form] = []
        for each in piece.get_constraints():
            terms: dict[Atom, int] = {atom: each.get_coefficient_val(kind, k).to_python() for kind, k, atom in axes}
            form = Form(terms, each.get_constant_val().to_python())
            found += [form, -form] if each.is_equality() else [form]
        return found

    def _runs(self, statement: Statement, names: _Names) -> str:
        ties = (f"{names[counter]} = {self._text(form, names)}" for counter, form in statement.bound.items())
        return _all([self._all_hold(statement.constraints, names), *ties])

    def _all_hold(self, constraints: Iterable[Form], names: _Names) -> str:
        return _all(f"{self._text(form, names)} >= 0" for form in constraints)

    def _text(self, form: Form, names: _Names) -> str:
        terms = (f"{factor}*{self._atom(atom, names)}" for atom, factor in form.terms.items())
        return " + ".join([*terms, str(form.offset)])

    def _atom(self, atom: Atom, names: _Names) -> str:
        if not isinstance(atom, Term):
            if atom in names:
                return names[atom]
        elif any(value in names for value in Form.leaf(atom).values):
            if not atom.divisor:
                raise UnsupportedError("a bound or a subscript is not affine")
            return DIVISIONS[atom.kind].format(self._text(atom.lhs, names), atom.divisor)
        name = self._names.setdefault(atom, f"p{len(self._names)}")
        self._atoms[name], self._used[name] = atom, None
        return name

    def _declared(self, body: str) -> str:
        used, self._used = self._used, {}
        return f"[{', '.join(used)}] -> {{ {body} }}"


def _named(counters: Sequence[SSAValue], prefix: str) -> _Names:
    return {counter: f"{prefix}{depth}" for depth, counter in enumerate(counters)}


def _tuple(names: _Names) -> str:
    return f"[{', '.join(names.values())}]"


def _all(formulas: Iterable[str]) -> str:
    return " and ".join(f"({formula})" for formula in formulas) or "0 = 0"


def _any(formulas: Iterable[str]) -> str:
    return " or ".join(f"({formula})" for formula in formulas) or "0 = 1"


def _before(early: Moment, x: _Names, late: Moment, y: _Names) -> str:
    shared = early.counters[: shared_depth(early.counters, late.counters)]
    same = [f"{x[counter]} = {y[counter]}" for counter in shared]
    ways = [_all([*same[:depth], f"{x[counter]} < {y[counter]}"]) for depth, counter in enumerate(shared)]
    return _any([*ways, _all(same)] if early.position < late.position else ways)
