"""Affine expressions, maps and sets as text. xDSL's own parser refuses `d0 * s0`, and gets `5 - d0` wrong."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)
from xdsl.parser import AffineParser, BaseParser, Parser
from xdsl.utils.mlir_lexer import MLIRToken

ADD, MUL, MOD = AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul, AffineBinaryOpKind.Mod
FLOORDIV, CEILDIV = AffineBinaryOpKind.FloorDiv, AffineBinaryOpKind.CeilDiv
ZERO = AffineConstantExpr(0)
MAX_TERMS = 256  # in one expression, since whatever walks one recurses
_KINDS = {kind.get_token(): kind for kind in AffineBinaryOpKind}
_EVALUATE: dict[AffineBinaryOpKind, Callable[[int, int], int]] = {
    ADD: int.__add__,
    MUL: int.__mul__,
    MOD: int.__mod__,
    FLOORDIV: int.__floordiv__,
    CEILDIV: lambda a, b: -(-a // b),
}


def combine(kind: AffineBinaryOpKind, lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    """`lhs kind rhs`, with constants folded and on the right."""
    if isinstance(lhs, AffineConstantExpr) and kind in (ADD, MUL):
        lhs, rhs = rhs, lhs
    if isinstance(rhs, AffineConstantExpr) and (kind in (ADD, MUL) or rhs.value > 0):
        if isinstance(lhs, AffineConstantExpr):
            return AffineConstantExpr(_EVALUATE[kind](lhs.value, rhs.value))
        if (kind, rhs.value) in ((MUL, 0), (MOD, 1)):
            return ZERO
        if rhs.value == (0 if kind is ADD else 1):
            return lhs
        is_chain = isinstance(lhs, AffineBinaryOpExpr) and lhs.kind is kind and kind in (ADD, MUL)
        if is_chain and isinstance(lhs, AffineBinaryOpExpr) and isinstance(lhs.rhs, AffineConstantExpr):
            return combine(kind, lhs.lhs, combine(kind, lhs.rhs, rhs))
    return AffineBinaryOpExpr(kind, lhs, rhs)


def negated(expression: AffineExpr) -> AffineExpr:
    return combine(MUL, expression, AffineConstantExpr(-1))


def constraint(expression: AffineExpr, is_equality: bool = False) -> AffineConstraintExpr:
    """`expression >= 0` or `expression == 0`, which are the only forms in a parsed set."""
    kind = AffineConstraintKind.eq if is_equality else AffineConstraintKind.ge
    return AffineConstraintExpr(kind, expression, ZERO, canonicalize=False)


def spell(expression: AffineExpr, dims: Sequence[str], symbols: Sequence[str]) -> str:
    """The expression as upstream prints it, with the given names."""

    def bare(term: AffineExpr) -> str:
        match term:
            case AffineDimExpr(position):
                return dims[position]
            case AffineSymExpr(position):
                return symbols[position]
            case AffineBinaryOpExpr(AffineBinaryOpKind.Add, lhs, rhs):
                return f"{bare(lhs)} {addend(rhs)}"
            case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, lhs, AffineConstantExpr(-1)):
                return f"-{tight(lhs)}"
            case AffineBinaryOpExpr(kind, lhs, rhs):
                return f"{tight(lhs)} {kind.get_token()} {tight(rhs)}"
            case _:
                return str(term)

    def tight(term: AffineExpr) -> str:
        return f"({bare(term)})" if isinstance(term, AffineBinaryOpExpr) else bare(term)

    def grouped(term: AffineExpr) -> str:
        return tight(term) if isinstance(term, AffineBinaryOpExpr) and term.kind is ADD else bare(term)

    def addend(term: AffineExpr) -> str:
        match term:
            case AffineConstantExpr(number) if number < 0:
                return f"- {-number}"
            case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, factor, AffineConstantExpr(number)) if number < 0:
                return f"- {grouped(factor)}" if number == -1 else f"- {tight(factor)} * {-number}"
            case _:
                return f"+ {grouped(term)}"

    return bare(expression)


def _space(of: AffineMap | AffineSet) -> tuple[str, list[str], list[str]]:
    dims, symbols = [f"d{k}" for k in range(of.num_dims)], [f"s{k}" for k in range(of.num_symbols)]
    return f"({', '.join(dims)})" + (f"[{', '.join(symbols)}]" if symbols else ""), dims, symbols


def spell_map(map: AffineMap) -> str:
    space, dims, symbols = _space(map)
    return f"affine_map<{space} -> ({', '.join(spell(result, dims, symbols) for result in map.results)})>"


def spell_set(set: AffineSet) -> str:
    space, dims, symbols = _space(set)
    tests = (f"{spell(c.lhs, dims, symbols)} {c.kind.value} {spell(c.rhs, dims, symbols)}" for c in set.constraints)
    return f"affine_set<{space} : ({', '.join(tests)})>"


def _has_dims(expression: AffineExpr) -> bool:
    return any(isinstance(term, AffineDimExpr) for term in expression.dfs())


def check_index(parser: BaseParser, constant: int, start: int) -> None:
    if abs(constant) > 1 << 63:
        parser.raise_error("constant too large for index", start)


class SemiAffineParser(AffineParser):
    """Reads expressions in which a symbol may be a factor or a divisor."""

    _terms = 0

    @classmethod
    def within(cls, parser: Parser) -> "SemiAffineParser":
        return cls(parser._parser_state)  # pyright: ignore[reportPrivateUsage]

    def parse_expression(self, parse_optional_name: Callable[[], AffineExpr | None]) -> AffineExpr:
        return self._parse_affine_expr(parse_optional_name)

    def _parse_affine_expr(self, parse_optional_bare_id: Any) -> AffineExpr:
        outer, start = self._terms, self.pos
        expression = super()._parse_affine_expr(parse_optional_bare_id)
        if not outer:
            self._terms = 0
            self._check_constants(expression, start)
        return expression

    def _check_constants(self, expression: AffineExpr, start: int) -> None:
        """Once they are folded, so that what is printed can be read."""
        for part in expression.dfs():
            if isinstance(part, AffineConstantExpr):
                check_index(self, part.value, start)

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        if binop.text == "-":
            return combine(ADD, lhs, negated(rhs))
        kind = _KINDS[binop.text]
        if kind is not ADD and _has_dims(rhs):
            if kind is not MUL:
                cause = f"right operand of {binop.text} has to be either a constant or symbolic"
                self.raise_error(f"non-affine expression: {cause}", binop.span)
            if _has_dims(lhs):
                cause = "at least one of the multiply operands has to be either a constant or symbolic"
                self.raise_error(f"non-affine expression: {cause}", binop.span)
            lhs, rhs = rhs, lhs
        return combine(kind, lhs, rhs)

    def _parse_primary(self, parse_optional_bare_id: Any) -> AffineExpr:
        self._terms += 1
        if self._terms > MAX_TERMS:
            self.raise_error(f"an affine expression may have at most {MAX_TERMS} terms")
        if self.parse_optional_punctuation("-"):
            return negated(self._parse_primary(parse_optional_bare_id))
        return super()._parse_primary(parse_optional_bare_id)

    def _parse_affine_constraint(self, parse_optional_bare_id: Any) -> AffineConstraintExpr:
        start, lhs = self.pos, self._parse_affine_expr(parse_optional_bare_id)
        relation = self._current_token.text
        if relation not in ("<", ">", "="):
            self.raise_error("expected '== affine-expr', '>= affine-expr' or '<= affine-expr' in a constraint")
        self._consume_token()
        self.parse_punctuation("=")
        rhs = self._parse_affine_expr(parse_optional_bare_id)
        lhs, rhs = (rhs, lhs) if relation == "<" else (lhs, rhs)
        self._check_constants(difference := combine(ADD, lhs, negated(rhs)), start)
        return constraint(difference, relation == "=")

    def _parse_affine_space(self) -> tuple[list[str], list[str]]:
        start = self.pos
        dims, symbols = super()._parse_affine_space()
        if len({*dims, *symbols}) < len(dims) + len(symbols):
            self.raise_error("redefinition of identifier", start)
        return dims, symbols
