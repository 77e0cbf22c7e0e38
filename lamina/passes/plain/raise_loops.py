"""Restates the `scf` loops and `memref` accesses that are affine in all but name."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form, Reader, Term, map_of
from lamina.dialects.upstream import affine
from lamina.dialects.upstream.affine_values import Role, Roles
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.loops.building import new_if, new_loop
from lamina.passes.plain.code import Code, replace
from lamina.passes.plain.extents import Extents
from lamina.passes.surgery import end_of
from lamina.signature import MAX_INDEX

# A comparison of `a` with `b` holds where `sign * (a - b) >= least`, for each of its pairs.
_GAPS = {"sge": [(1, 0)], "sgt": [(1, 1)], "sle": [(-1, 0)], "slt": [(-1, 1)], "eq": [(1, 0), (-1, 0)]}


class PlainRaisePass(ModulePass):
    """Turns `scf.for`, and the `scf.if`, `memref.load` and `memref.store` in loops, into `affine` ops where it can.

    It sees through sums and products of indices, and through a `min` or `max` that is a bound. A step must be constant.
    """

    name = "plain-raise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Outer loops go first, since their counters are dims only once they are affine.
        raising = _Raising()
        for inner in list(op.walk()):
            if isinstance(inner, scf.ForOp):
                raising.loop(inner)
            elif isinstance(inner, scf.IfOp):
                raising.branch(inner)
            elif inner.name in ("memref.load", "memref.store") and nests.loops_around(inner):
                raising.access(inner)


class _Raising:
    def __init__(self) -> None:
        self._reader, self._roles = Reader(arithmetic=True), Roles()

    def loop(self, old: scf.ForOp) -> None:
        if not nests.spans(old, Reader()) or (step := constant_of(old.step) or 0) <= 0:
            return
        if (lower := self._bounds(old.lb, "max")) and (upper := self._bounds(old.ub, "min")):
            new = new_loop(lower, upper, step, old, old.iter_args)
            _take_over(old, new)

    def branch(self, old: scf.IfOp) -> None:
        """Only for a test of the loops' own counters and bounds, and of extents, whose differences cannot overflow."""
        spans = [nests.span(loop) for loop in nests.loops_around(old)]
        sizes = {value for span in spans for value in (span.counter, *span.values)}
        forms = self._constraints(old.cond) if spans else None
        sizes.update(value for form in forms or () for value in form.values if Extents.is_extent(value))
        if forms and all(sizes.issuperset(form.values) and abs(form.offset) <= MAX_INDEX for form in forms):
            _take_over(old, new_if(forms, old, old.result_types))

    def _constraints(self, condition: SSAValue) -> list[Form] | None:
        """The forms that are all zero or above just where the condition holds."""
        found, pending = list[Form](), [condition]
        for value in pending:
            if not isinstance(op := value.owner, Operation):
                return None
            if op.name == "arith.andi":
                pending += (operand for operand in op.operands if operand not in pending)
                continue
            is_test = op.name == "arith.cmpi" and op.operands[0].type == ops.INDEX and ops.predicate_of(op) in _GAPS
            if not is_test or not (sides := self._forms(op.operands)):
                return None
            found += ((sides[0] - sides[1]) * sign - least for sign, least in _GAPS[ops.predicate_of(op)])
        return found

    def access(self, old: Operation) -> None:
        count = 1 if old.results else 2
        if (subscripts := self._forms(old.operands[count:])) is not None:
            map, operands = map_of(subscripts)
            name = old.name.replace("memref", "affine")
            new = ops.create(name, [*old.operands[:count], *operands], *old.result_types, map=map)
            replace(old, Code(old).add(new).results)

    def _bounds(self, bound: SSAValue, extreme: str) -> list[Form] | None:
        """The forms of which the bound is the `min` or the `max`."""
        if isinstance(op := bound.owner, affine.MapOp) and op.name == f"affine.{extreme}":
            forms = self._reader.results(op.map, op.args)
            return forms if all(map(self._role, forms)) else None
        is_extreme = isinstance(op, Operation) and op.name == f"arith.{extreme}si"
        return self._forms([bound]) or (self._forms(ops.owner(bound).operands) if is_extreme else None)

    def _forms(self, values: Sequence[SSAValue]) -> list[Form] | None:
        choices = [[*filter(self._role, (self._reader.value(value), Form.leaf(value)))] for value in values]
        return [forms[0] for forms in choices] if all(choices) else None

    def _role(self, form: Form) -> Role:
        roles = (self._term_role(atom) if isinstance(atom, Term) else self._roles.of(atom) for atom in form.terms)
        return min(roles, default=Role.SYMBOL)

    def _term_role(self, term: Term) -> Role:
        sides = self._role(term.lhs), self._role(term.rhs)
        is_affine = Role.SYMBOL in sides if term.kind is AffineBinaryOpKind.Mul else term.divisor
        return min(sides) if is_affine else Role.NONE


def _take_over(old: Operation, new: Operation) -> None:
    new.attributes = old.attributes
    for source, region in zip(old.regions, new.regions, strict=True):
        if source.blocks:
            region.detach_block(0).erase(safe_erase=False)
            region.add_block(body := source.detach_block(0))
            Rewriter.replace_op(end := end_of(body), ops.create("affine.yield", end.operands))
    replace(old, Code(old).add(new).results)
