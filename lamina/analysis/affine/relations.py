"""Iteration domains and access relations as isl objects. Every name that isl sees is made up here."""

import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import islpy as isl
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.traits import IsolatedFromAbove

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access, is_pure
from lamina.analysis.affine.forms import Atom, Form, Reader, Term
from lamina.dialects.regions import blocks_of
from lamina.dialects.upstream.affine import IfOp

_MAX_OPERATIONS = 200_000  # of isl's, for one question: about a tenth of a second
DIVISIONS = {Kind.FloorDiv: "floor(({})/{})", Kind.CeilDiv: "ceil(({})/{})", Kind.Mod: "(({}) mod {})"}
_lock = threading.RLock()


@contextmanager
def budget(operations: int | None = None) -> Generator[None]:
    """Makes isl raise `isl.Error` rather than work for long. The caller must then assume the worst."""
    context = isl.DEFAULT_CONTEXT
    with _lock:
        before = context.get_max_operations()
        context.reset_operations()
        context.set_max_operations(operations or _MAX_OPERATIONS)
        try:
            yield
        finally:
            context.set_max_operations(before)


class Scope:
    """One execution of some ops. Whatever stays the same throughout it is a parameter of isl's."""

    def __init__(self, *roots: Operation) -> None:
        self.roots = roots
        self.reader = Reader(arithmetic=True)
        self.parameters: dict[Atom, str] = {}
        self._varying: set[SSAValue] = set()
        for op in (op for root in roots for op in root.walk()):
            if not (op.results and self._varying.isdisjoint(op.operands) and is_pure(op)):
                self._varying.update(op.results)
                self._varying.update(arg for block in blocks_of(op) for arg in block.args)

    def is_fixed(self, atom: Atom) -> bool:
        return self._varying.isdisjoint(Form.leaf(atom).values)

    def access_map(self, access: Access, counters: Sequence[SSAValue]) -> tuple[isl.Map, bool]:
        """From the counters to the elements that an access with subscripts may touch, and whether it surely does."""
        assert access.subscripts is not None
        instance = Instance(self, access.op, "x")
        elements = [f"e{axis}" for axis in range(len(access.subscripts))]
        touched = [
            f"0 <= {element} - ({instance.text(form)}) < {width}"
            for element, form, width in zip(elements, access.subscripts, access.widths, strict=True)
        ]
        map = relation([instance], instance.names(counters), elements, touched).map()
        return map, instance.is_exact and access.op.name.startswith("affine.")


class Instance:
    """One execution of one op in a scope, as isl text. What cannot be seen becomes a variable with no constraints."""

    def __init__(self, scope: Scope, op: Operation, prefix: str) -> None:
        self._scope, self._prefix = scope, prefix
        self._counters: set[SSAValue] = set()
        self._is_under_unknown_control = False
        self.variables: dict[Atom, str] = {}
        self.parameters: dict[str, None] = {}
        self.domain: list[str] = []
        is_in_scope = op not in scope.roots
        for holder, block in nests.ancestors(op):
            if holder.has_trait(IsolatedFromAbove):
                break
            self.domain += self._constraints(holder, block)
            self._is_under_unknown_control |= is_in_scope and not holder.name.startswith("affine.")
            is_in_scope &= holder not in scope.roots

    @property
    def is_exact(self) -> bool:
        """Whether the text so far says just when the op runs, and in terms of counters and parameters alone."""
        return not self._is_under_unknown_control and self._counters.issuperset(self.variables)

    def names(self, counters: Iterable[SSAValue]) -> list[str]:
        return [self._atom(counter) for counter in counters]

    def text(self, form: Form) -> str:
        return " + ".join([*(f"{factor}*{self._atom(atom)}" for atom, factor in form.terms.items()), str(form.offset)])

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Term) and atom.divisor:
            return DIVISIONS[atom.kind].format(self.text(atom.lhs), atom.divisor)
        if not self._scope.is_fixed(atom):
            return self.variables.setdefault(atom, f"{self._prefix}{len(self.variables)}")
        name = self._scope.parameters.setdefault(atom, f"p{len(self._scope.parameters)}")
        self.parameters[name] = None
        return name

    def _constraints(self, holder: Operation, block: Block) -> list[str]:
        if isinstance(holder, IfOp):
            holds = self._all_hold(nests.condition(holder, self._scope.reader))
            return [holds if block.parent is holder.regions[0] else f"not ({holds})"]
        constraints: list[str] = []
        for span in nests.spans(holder, self._scope.reader):
            self._counters.add(span.counter)
            constraints.append(self._all_hold(span.constraints))
            if span.step > 1:
                starts = (
                    f"{self.text((Form.leaf(span.counter) - start) % span.step)} = 0 and "
                    + self._all_hold([start - other for other in span.lower])
                    for start in span.lower
                )
                constraints.append(" or ".join(f"({start})" for start in starts))
        return constraints

    def _all_hold(self, forms: Sequence[Form]) -> str:
        return " and ".join(f"{self.text(form)} >= 0" for form in forms) or "0 = 0"


@dataclass(frozen=True)
class Relation:
    """A map as text, whose first parameters stand for `shifts`. Parsing is most of isl's work, so shifts share it."""

    text: str
    shifts: tuple[int, ...] = ()

    @property
    def is_too_hard(self) -> bool:
        return _parsed(self.text) is None

    def map(self) -> isl.Map:
        """This raises `isl.Error` if it is over the budget."""
        if (map := _parsed(self.text)) is None:
            raise isl.Error("over the budget")
        for position, shift in enumerate(self.shifts):
            map = map.fix_val(isl.dim_type.param, position, isl.Val(str(shift)))
        return map.project_out(isl.dim_type.param, 0, len(self.shifts))


@lru_cache(maxsize=1 << 12)
def _parsed(text: str) -> isl.Map | None:
    try:
        with budget():
            return isl.Map(text)
    except isl.Error:
        return None


def relation(
    instances: Sequence[Instance], inputs: Sequence[str], outputs: Sequence[str], more: Sequence[str], shifts: int = 0
) -> Relation:
    """Between some variables, where the instances run and `more` holds. That may mention shifts `s0`, `s1`..."""
    parameters = dict.fromkeys(f"s{k}" for k in range(shifts))
    parameters |= {name: None for instance in instances for name in instance.parameters}
    hidden = [name for each in instances for name in each.variables.values() if name not in (*inputs, *outputs)]
    constraints = [*(constraint for instance in instances for constraint in instance.domain), *more]
    formula = " and ".join(f"({constraint})" for constraint in constraints) or "0 = 0"
    if hidden:
        formula = f"exists ({', '.join(hidden)} : {formula})"
    return Relation(f"[{', '.join(parameters)}] -> {{ [{', '.join(inputs)}] -> [{', '.join(outputs)}] : {formula} }}")
