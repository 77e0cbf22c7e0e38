"""Rules for `affine`. A map takes in the constants and the `affine.apply` ops among its operands."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, wraps
from math import prod
from typing import cast

from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstraintKind, AffineExpr, AffineMap, AffineSet

from lamina.analysis.affine.extents import extent_of, loop_of, simplified
from lamina.analysis.affine.forms import Form, Term, evaluated, map_over
from lamina.dialects.upstream import affine
from lamina.dialects.upstream.affine_expressions import ADD, combine, constraint, negated
from lamina.dialects.upstream.affine_values import Role
from lamina.dialects.upstream.clauses import INDEX
from lamina.dialects.upstream.defining import SEGMENT_SIZES, constant_of, segment_sizes
from lamina.passes.affine.lower import lower_one
from lamina.passes.cleanup.editor import Editor, Outcome, Rule, rule
from lamina.passes.cleanup.rules.scf import forward_carried, take
from lamina.passes.ops import made_by

# Where a map stops taking in others, so that it does not grow all along a chain.
_MAX_ATOMS, _MAX_ALTERNATIVES = 12, 6
_INDICES = ("affine.apply", "affine.min", "affine.max")
_ACCESSES = [op.name for op in affine.Affine.operations if issubclass(op, affine.AccessOp)]


def _fits(form: Form) -> bool:
    """Whether upstream, whose numbers have 64 bits, can read it."""
    terms = [atom for atom in form.terms if isinstance(atom, Term)]
    is_narrow = all(abs(number) < 1 << 63 for number in (form.offset, *form.terms.values()))
    return is_narrow and all(_fits(term.lhs) and _fits(term.rhs) for term in terms)


class _Composer:
    """Reads the expressions of one map or set as forms, and makes a map of forms."""

    def __init__(self, edit: Editor) -> None:
        self._roles = edit.roles
        self._is_symbol: dict[SSAValue, bool] = {}

    def read(self, expressions: Sequence[AffineExpr], dims: int, operands: Sequence[SSAValue]) -> list[Form]:
        forms = self._read(expressions, dims, operands, composing=True)
        if not all(form.size <= _MAX_ATOMS and _fits(form) for form in forms):
            forms = self._read(expressions, dims, operands, composing=False)
        return [simplified(form) for form in forms]

    def results(self, map: AffineMapAttr, operands: Sequence[SSAValue]) -> list[Form]:
        return self.read(map.data.results, map.data.num_dims, operands)

    def _read(
        self, expressions: Sequence[AffineExpr], dims: int, operands: Sequence[SSAValue], composing: bool
    ) -> list[Form]:
        forms = [self._operand(value, position >= dims, composing) for position, value in enumerate(operands)]
        return [evaluated(expression, forms[:dims], forms[dims:]) for expression in expressions]

    def _operand(self, value: SSAValue, is_symbol: bool, composing: bool) -> Form:
        """An `affine.apply` has taken in its own operands by now, so one level is enough."""
        if (number := constant_of(value)) is not None:
            return Form.number(number)
        role = self._roles.of(value)
        composing &= role is Role.SYMBOL or not is_symbol
        if composing and isinstance(inner := made_by(value, "affine.apply"), affine.ApplyOp):
            return self._read(inner.map.data.results, inner.map.data.num_dims, inner.args, composing=False)[0]
        self._is_symbol[value] = is_symbol or self._is_symbol.get(value) or role is Role.SYMBOL
        return Form.leaf(value)

    def map_of(self, forms: Sequence[Form]) -> tuple[AffineMap, list[SSAValue]]:
        used = {value for form in forms for value in form.values}
        dims = [value for value, is_symbol in self._is_symbol.items() if value in used and not is_symbol]
        symbols = [value for value, is_symbol in self._is_symbol.items() if value in used and is_symbol]
        return map_over(forms, dims, symbols), dims + symbols


def _deciding(forms: Iterable[Form], sign: int) -> list[Form]:
    """Those that can be the least, or with a sign of -1 the greatest."""
    kept: list[Form] = []
    for form in forms:
        if not any(extent_of((form - other) * sign).least >= 0 for other in kept):
            kept = [*(other for other in kept if extent_of((other - form) * sign).least < 0), form]
    return kept


_attribute = lru_cache(4096)(AffineMapAttr)  # equal maps that are one object are quicker to verify and to compare


def _set_map(
    op: Operation, key: str, old: Sequence[SSAValue], start: int, composer: _Composer, forms: list[Form]
) -> bool:
    """Gives whether the map or its operands, which begin at `start`, differ from those that the op had."""
    map, operands = composer.map_of(forms)
    held = cast(AffineMapAttr, op.properties[key])
    if not all(_fits(form) for form in forms) or (operands == list(old) and held.data == map):
        return False
    op.properties[key] = _attribute(map)
    op.operands = [*op.operands[:start], *operands, *op.operands[start + len(old) :]]
    return True


def _remembering(compose: Rule) -> Rule:
    """Composing is slow, and most ops are just like one that it has already left as it was."""

    @wraps(compose)
    def remembering(op: Operation, edit: Editor) -> Outcome:
        if any(constant_of(value) is not None or made_by(value, *_INDICES) for value in op.operands):
            return compose(op, edit)
        held, firsts, form = list(op.properties.values()), dict[int, int](), list[object]([compose])
        for position, value in enumerate(op.operands):
            held += loop.properties.values() if (loop := loop_of(value)) else ()
            form += firsts.setdefault(id(value), position), edit.roles.of(value), len(held)
        if (key := (*form, *map(id, held))) in edit.settled:
            return None
        if (outcome := compose(op, edit)) is None or outcome is False:
            edit.settled[key] = held
        return outcome

    return remembering


@rule(*_ACCESSES)
@_remembering
def compose_subscripts(op: affine.AccessOp, edit: Editor) -> Outcome:
    composer, operands = _Composer(edit), op.operands[op.STORES + 1 :]
    return _set_map(op, "map", operands, op.STORES + 1, composer, composer.results(op.map, operands))


@rule("affine.apply")
def lower_misplaced_dim(op: affine.ApplyOp, edit: Editor) -> Outcome:
    """A symbol that has been folded to a loop's counter may no longer be one."""
    if not any(edit.roles.of(symbol) is Role.DIM for symbol in op.operands[op.map.data.num_dims :]):
        return None
    lower_one(op)
    return True


@rule(*_INDICES)
def compose_index(op: affine.MapOp, edit: Editor) -> Outcome:
    composer = _Composer(edit)
    forms = composer.results(op.map, op.args)
    if not isinstance(op, affine.ApplyOp):
        merged = [part for form in forms for part in _alternatives(form, op.name, composer)]
        is_small = len(merged) <= _MAX_ALTERNATIVES
        forms = _deciding(merged if is_small else forms, 1 if isinstance(op, affine.MinOp) else -1)
    if len(forms) == 1 and forms[0].constant is not None:
        return edit.constant(forms[0].constant)
    if len(forms) == 1 and (value := _bare(forms[0])):
        return value
    return _set_map(op, "map", op.args, 0, composer, forms)


def _bare(form: Form) -> SSAValue | None:
    return form.values[0] if len(form.values) == 1 and form == Form.leaf(form.values[0]) else None


def _alternatives(form: Form, name: str, composer: _Composer) -> list[Form]:
    """A minimum of minima is one minimum."""
    if (value := _bare(form)) and isinstance(inner := made_by(value, name), affine.MapOp):
        return composer.results(inner.map, inner.args)
    return [form]


def _bounds(loop: affine.ForOp, first: _Composer, second: _Composer) -> tuple[list[Form], list[Form]]:
    lower = _deciding(first.results(loop.lower_map, loop.lower_operands), -1)
    return lower, _deciding(second.results(loop.upper_map, loop.upper_operands), 1)


@rule("affine.for")
@_remembering
def compose_bounds(op: affine.ForOp, edit: Editor) -> Outcome:
    (first, second), (starts, ends) = (_Composer(edit), _Composer(edit)), (op.lower_operands, op.upper_operands)
    lower, upper = _bounds(op, first, second)
    if any(extent_of(end - start).greatest <= 0 for start in lower for end in upper):
        return op.inits
    inits = op.inits
    if _set_map(op, "upperBoundMap", ends, len(starts), second, upper) | _set_map(
        op, "lowerBoundMap", starts, 0, first, lower
    ):
        sizes = (map.data.num_dims + map.data.num_symbols for map in (op.lower_map, op.upper_map))
        op.properties[SEGMENT_SIZES] = segment_sizes(*sizes, len(inits))
        return True
    return None


@rule("affine.for")
def forward_carried_values(op: affine.ForOp, edit: Editor) -> Outcome:
    if not op.results:
        return None
    lower, upper = _bounds(op, _Composer(edit), _Composer(edit))
    runs = all(extent_of(end - start).least > 0 for start in lower for end in upper)
    return forward_carried(op, op.inits, runs)


@rule("affine.parallel")
def compose_parallel_bounds(op: affine.ParallelOp, edit: Editor) -> Outcome:
    sides = ("lower", op.lower_map, op.lower_operands), ("upper", op.upper_map, op.upper_operands)
    for (side, map, operands), start in zip(sides, (0, len(op.lower_operands)), strict=True):
        composer = _Composer(edit)
        if _set_map(op, f"{side}BoundsMap", operands, start, composer, composer.results(map, operands)):
            return True
    return None


@rule("affine.if")
def compose_condition(op: affine.IfOp, edit: Editor) -> Outcome:
    """Leaves out the constraints that always hold. If none is left, or one never holds, the branch is known."""
    composer, old = _Composer(edit), op.condition.data
    differences = [combine(ADD, each.lhs, negated(each.rhs)) for each in old.constraints]
    tests: dict[tuple[Form, bool], None] = {}
    for each, form in zip(old.constraints, composer.read(differences, old.num_dims, op.args), strict=True):
        form, is_equality = (
            -form if each.kind is AffineConstraintKind.le else form,
            each.kind is AffineConstraintKind.eq,
        )
        least, greatest = extent_of(form)
        if greatest < 0 or (is_equality and least > 0):
            return take(op, op.else_region)
        if least < 0 or (is_equality and greatest > 0):
            tests[form, is_equality] = None
    if not tests:
        return take(op, op.then_region)
    map, operands = composer.map_of([form for form, _ in tests])
    constraints = tuple(constraint(result, test[1]) for result, test in zip(map.results, tests, strict=True))
    new = AffineSet(map.num_dims, map.num_symbols, constraints)
    if not all(_fits(form) for form, _ in tests) or (new == old and operands == list(op.args)):
        return None
    op.condition, op.operands = AffineSetAttr(new), operands
    return True


def _strides(basis: Sequence[SSAValue | int], digits: int) -> list[int] | None:
    sizes = [size if isinstance(size, int) else constant_of(size) for size in basis[len(basis) - digits + 1 :]]
    return [prod(sizes[k:]) for k in range(digits)] if all(size and size > 0 for size in sizes) else None


@rule("affine.delinearize_index")
def known_digits(op: affine.DelinearizeIndexOp, edit: Editor) -> Outcome:
    if len(op.results) == 1:
        return op.linear_index
    if (number := constant_of(op.linear_index)) is None or not (strides := _strides(op.basis, len(op.results))):
        return None
    rests = [number, *(number % stride for stride in strides[:-1])]
    return [edit.constant(rest // stride, type=INDEX) for rest, stride in zip(rests, strides, strict=True)]


@rule("affine.linearize_index")
def known_index(op: affine.LinearizeIndexOp, edit: Editor) -> Outcome:
    if len(op.multi_index) == 1:
        return op.multi_index[0]
    digits = [constant_of(digit) for digit in op.multi_index]
    if None in digits or not (strides := _strides(op.basis, len(digits))):
        return None
    return edit.constant(sum(digit * stride for digit, stride in zip(digits, strides, strict=True)))
