"""Affine expressions over SSA values in a normal form, to and from the maps that ops hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import gcd
from typing import cast

from xdsl.dialects.builtin import AffineMapAttr, IndexType, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from lamina.dialects.upstream.affine_values import Role, Roles
from lamina.dialects.upstream.defining import constant_of

_MAX_SIZE = 64  # a value whose form would have more atoms stays a leaf, so that shared operands cannot blow it up
_MAX_FACTOR = 1 << 31  # `arith.muli` by more may be meant to wrap
_ARITHMETIC = {"arith.addi", "arith.subi", "arith.muli", "arith.index_cast"}


@dataclass(frozen=True)
class Term:
    """A quotient, a remainder, or a product of two unknowns."""

    kind: Kind
    lhs: "Form"
    rhs: "Form"

    @property
    def divisor(self) -> int | None:
        """The positive number that this divides by. A term without one is only semi-affine."""
        number = self.rhs.constant
        return number if self.kind is not Kind.Mul and number is not None and number > 0 else None


Atom = SSAValue | Term


class Form:
    """A sum of multiples of atoms, and an offset. Forms are immutable, and equal whatever the order of their terms."""

    def __init__(self, terms: Mapping[Atom, int], offset: int = 0) -> None:
        self.terms = {atom: factor for atom, factor in terms.items() if factor}
        self.offset = offset
        self._hash = hash((frozenset(self.terms.items()), offset))

    @staticmethod
    def number(value: int) -> "Form":
        return Form({}, value)

    @staticmethod
    def leaf(atom: Atom) -> "Form":
        return Form({atom: 1})

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and self.offset == other.offset and self.terms == other.terms

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @cached_property
    def values(self) -> tuple[SSAValue, ...]:
        """The leaves, those inside terms included."""
        found = ((*atom.lhs.values, *atom.rhs.values) if isinstance(atom, Term) else (atom,) for atom in self.terms)
        return tuple(dict.fromkeys(value for values in found for value in values))

    @cached_property
    def size(self) -> int:
        return sum(1 + atom.lhs.size + atom.rhs.size if isinstance(atom, Term) else 1 for atom in self.terms)

    def coefficient(self, atom: Atom) -> int:
        return self.terms.get(atom, 0)

    def is_linear_in(self, value: SSAValue) -> bool:
        return not any(isinstance(atom, Term) and value in Form.leaf(atom).values for atom in self.terms)

    def substitute(self, forms: Mapping[SSAValue, "Form"]) -> "Form":
        total = Form.number(self.offset)
        for atom, factor in self.terms.items():
            if isinstance(atom, Term):
                total += atom.lhs.substitute(forms).combine(atom.kind, atom.rhs.substitute(forms)) * factor
            else:
                total += forms.get(atom, Form.leaf(atom)) * factor
        return total

    def __add__(self, other: "Form | int") -> "Form":
        if isinstance(other, int):
            return Form(self.terms, self.offset + other)
        sums = {atom: self.coefficient(atom) + factor for atom, factor in other.terms.items()}
        return Form(self.terms | sums, self.offset + other.offset)

    def __neg__(self) -> "Form":
        return self * -1

    def __sub__(self, other: "Form | int") -> "Form":
        return self + -other

    def __mul__(self, factor: int) -> "Form":
        return Form({atom: own * factor for atom, own in self.terms.items()}, self.offset * factor)

    def __floordiv__(self, divisor: int) -> "Form":
        return self.combine(Kind.FloorDiv, Form.number(divisor))

    def ceildiv(self, divisor: int) -> "Form":
        return self.combine(Kind.CeilDiv, Form.number(divisor))

    def __mod__(self, divisor: int) -> "Form":
        return self.combine(Kind.Mod, Form.number(divisor))

    def combine(self, kind: Kind, other: "Form") -> "Form":
        if kind is Kind.Add:
            return self + other
        if kind is Kind.Mul and other.constant is not None:
            return self * other.constant
        if kind is Kind.Mul and self.constant is not None:
            return other * self.constant
        term = Term(kind, self, other)
        return Form.leaf(term) if term.divisor is None else self._divided(kind, term.divisor)

    def _divided(self, kind: Kind, divisor: int) -> "Form":
        """Takes whole multiples of the divisor out of the dividend, and then any common factor out of both."""
        multiples = {atom: factor // divisor for atom, factor in self.terms.items() if factor % divisor == 0}
        whole = Form(multiples, 0 if self.offset % divisor else self.offset // divisor)
        rest = self - whole * divisor
        common = gcd(divisor, *rest.terms.values())
        offset = -(-rest.offset // common) if kind is Kind.CeilDiv else rest.offset // common
        reduced = Form({atom: factor // common for atom, factor in rest.terms.items()}, offset)
        term = Form.leaf(Term(kind, reduced, Form.number(divisor // common)))
        if kind is Kind.Mod:
            return (term * common if rest.terms else Form.number(0)) + rest.offset % common
        return whole + (term if rest.terms else offset)


class Reader:
    """Reads values as forms, through `affine.apply` and constants. It must not outlive changes to those ops.

    With `arithmetic` it sees through 64-bit `arith` sums and products too. Those forms are for analysis alone, since
    their leaves need not be valid dims or symbols.
    """

    def __init__(self, arithmetic: bool = False) -> None:
        self._arithmetic = arithmetic
        self._forms: dict[SSAValue, Form] = {}

    def value(self, root: SSAValue) -> Form:
        pending = [root]
        while pending:
            value = pending.pop()
            if value in self._forms:
                continue
            op = self._seen_through(value)
            if missing := [operand for operand in (op.operands if op else ()) if operand not in self._forms]:
                pending += [value, *missing]
            elif op and (form := self._computed(op)) is not None and form.size <= _MAX_SIZE:
                self._forms[value] = form
            else:
                number = constant_of(value)
                self._forms[value] = Form.number(number) if isinstance(number, int) else Form.leaf(value)
        return self._forms[root]

    def form(self, form: Form) -> Form:
        """With its leaves read further, if they can be."""
        return form.substitute({value: self.value(value) for value in form.values})

    def results(self, map: AffineMap | AffineMapAttr, operands: Sequence[SSAValue]) -> list[Form]:
        data = map.data if isinstance(map, AffineMapAttr) else map
        forms = [self.value(operand) for operand in operands]
        return [evaluated(result, forms[: data.num_dims], forms[data.num_dims :]) for result in data.results]

    def _seen_through(self, value: SSAValue) -> Operation | None:
        if isinstance(op := value.owner, Block):
            return None
        if self._arithmetic and op.name in _ARITHMETIC:
            return op if all(isinstance(v.type, IndexType) or v.type == i64 for v in (value, *op.operands)) else None
        return op if op.name == "affine.apply" else None

    def _computed(self, op: Operation) -> Form | None:
        if op.name == "affine.apply":
            return self.results(cast(AffineMapAttr, op.properties["map"]), op.operands)[0]
        forms = [self._forms[operand] for operand in op.operands]
        if op.name == "arith.index_cast":
            return forms[0]
        if op.name == "arith.muli":
            product = forms[0].combine(Kind.Mul, forms[1])
            return product if all(abs(factor) < _MAX_FACTOR for factor in product.terms.values()) else None
        return forms[0] + forms[1] if op.name == "arith.addi" else forms[0] - forms[1]


def evaluated(expression: AffineExpr, dims: Sequence[Form], symbols: Sequence[Form]) -> Form:
    match expression:
        case AffineConstantExpr(number):
            return Form.number(number)
        case AffineDimExpr(position):
            return dims[position]
        case AffineSymExpr(position):
            return symbols[position]
        case _:
            assert isinstance(expression, AffineBinaryOpExpr)
            lhs, rhs = evaluated(expression.lhs, dims, symbols), evaluated(expression.rhs, dims, symbols)
            return lhs.combine(expression.kind, rhs)


def form_of(value: SSAValue) -> Form:
    return Reader().value(value)


def forms_of(map: AffineMap | AffineMapAttr, operands: Sequence[SSAValue]) -> list[Form]:
    return Reader().results(map, operands)


def map_of(forms: Iterable[Form]) -> tuple[AffineMapAttr, list[SSAValue]]:
    """A map with these results, and its operands. Whatever is not a valid symbol is a dim."""
    forms, roles = list(forms), Roles()
    values = dict.fromkeys(value for form in forms for value in form.values)
    dims = [value for value in values if roles.of(value) is not Role.SYMBOL]
    symbols = [value for value in values if value not in dims]
    return AffineMapAttr(map_over(forms, dims, symbols)), dims + symbols


def map_over(forms: Iterable[Form], dims: Sequence[SSAValue], symbols: Sequence[SSAValue]) -> AffineMap:
    names: dict[SSAValue, AffineExpr] = {value: AffineDimExpr(k) for k, value in enumerate(dims)}
    names |= {value: AffineSymExpr(k) for k, value in enumerate(symbols)}
    return AffineMap(len(dims), len(symbols), tuple(_expression(form, names) for form in forms))


def _expression(form: Form, names: Mapping[SSAValue, AffineExpr]) -> AffineExpr:
    parts: list[AffineExpr] = []
    for atom, factor in sorted(form.terms.items(), key=lambda term: term[1] < 0):
        if isinstance(atom, Term):
            part = AffineBinaryOpExpr(atom.kind, _expression(atom.lhs, names), _expression(atom.rhs, names))
        else:
            part = names[atom]
        parts.append(part if factor == 1 else AffineBinaryOpExpr(Kind.Mul, part, AffineConstantExpr(factor)))
    if form.offset or not parts:
        parts.append(AffineConstantExpr(form.offset))
    return reduce(lambda a, b: AffineBinaryOpExpr(Kind.Add, a, b), parts)
