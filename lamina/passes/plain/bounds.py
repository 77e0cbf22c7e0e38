"""Checks a plain function's accesses: before their loops where isl can say when one would fail, else in place."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import islpy as isl
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from lamina.analysis.affine import nests, relations
from lamina.analysis.affine.forms import Atom, Form, Reader, Term
from lamina.dialects.upstream import affine
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.ops import Index, is_buffer
from lamina.passes.plain import flow
from lamina.passes.plain.code import Code, name_of, shape_of
from lamina.passes.plain.extents import Extents
from lamina.passes.plain.lanes import below
from lamina.signature import MAX_INDEX

_SCALAR = ("affine.load", "affine.store", "memref.load", "memref.store", "memref.atomic_rmw")
_WHOLE = ("affine.vector_load", "affine.vector_store", "vector.load", "vector.store")
_MASKED = ("vector.maskedload", "vector.maskedstore")
_MAX_KNOWN = 16  # parameters in what earlier checks have shown: isl slows down with each
_CANNOT_FAULT = (
    *("arith.constant", "arith.addi", "arith.subi", "arith.muli", "arith.index_cast", "arith.index_castui"),
    *("arith.extsi", "arith.extui", "arith.trunci", "arith.minsi", "arith.maxsi", "arith.cmpi", "arith.select"),
)


class _Subscript(NamedTuple):
    """An access to `width` elements along one axis."""

    op: Operation
    form: Form
    width: int
    extent: Index
    complaint: str


def check_accesses(written: Sequence[Operation], extents: Extents) -> None:
    reader, hoists = Reader(arithmetic=True), dict[Operation, _Hoist]()

    def hoist_to(root: Operation) -> _Hoist:
        return hoists.get(root) or hoists.setdefault(root, _Hoist(root))

    for op in written:
        if op.name in _MASKED:
            _check_lanes(Code(op), op, list(_subscripts(op, reader, extents)))
        for subscript in _subscripts(op, reader, extents) if op.name in (*_SCALAR, *_WHOLE) else ():
            start, extent = subscript.form.constant, subscript.extent
            if start is not None and isinstance(extent, int) and 0 <= start <= extent - subscript.width:
                continue
            roots = [holder for holder, _ in nests.ancestors(op) if holder.name.startswith(("affine.", "scf."))]
            if not any(hoist_to(root).settles(subscript) for root in reversed(roots)):
                code = Code(op)
                code.require(_is_inside(code, subscript), subscript.complaint)


def _subscripts(op: Operation, reader: Reader, extents: Extents) -> Iterator[_Subscript]:
    position, memref = next(pair for pair in enumerate(op.operands) if is_buffer(pair[1]))
    rank, verb = len(shape_of(memref)), "written" if op.name in flow.WRITTEN else "read"
    if isinstance(op, affine.AccessOp):
        forms = reader.results(op.map, op.operands[position + 1 :])
    else:
        forms = [reader.value(index) for index in op.operands[position + 1 :][:rank]]
    lanes = max(ops.lanes_of(value) or 1 for value in (*op.operands, *op.results))
    for axis, form in enumerate(forms):
        complaint = f"{name_of(memref)} is {verb} out of bounds, on axis {axis}"
        yield _Subscript(op, form, lanes if axis == rank - 1 else 1, extents.of(memref, axis), complaint)


def _is_inside(code: Code, subscript: _Subscript) -> SSAValue:
    first = code.evaluate(subscript.form)
    ends = dict.fromkeys((first, code.sum(first, subscript.width - 1)))
    return code.chain("arith.andi", (code.test("ult", end, subscript.extent) for end in ends))


def _check_lanes(code: Code, op: Operation, subscripts: Sequence[_Subscript]) -> None:
    mask = op.operands[-2]
    for subscript in subscripts:
        steps = [lane % subscript.width for lane in range(ops.lanes_of(mask) or 1)]
        is_inside = below(code, steps, code.evaluate(subscript.form), subscript.extent, "ult")
        code.require(code.in_all_lanes(code.make("arith.ori", [is_inside, code.negated(mask)])), subscript.complaint)


class _Hoist:
    """The checks before one op, for the accesses inside it."""

    def __init__(self, root: Operation) -> None:
        self._root, self._scope, self._code = root, relations.Scope(root), Code(root)
        self._known = isl.Set("{ : }")  # of the parameters, after the checks so far
        self._settled: set[relations.Relation] = set()
        self._values: dict[str, SSAValue] = {}
        self._copies: dict[SSAValue, SSAValue] = {}

    def settles(self, subscript: _Subscript) -> bool:
        """Proves the subscript safe, or checks it before the root, if either can be done."""
        instance = relations.Instance(self._scope, subscript.op, "x")
        extent = subscript.extent
        extent = Form.number(extent) if isinstance(extent, int) else self._scope.reader.value(extent)
        start, room = instance.text(subscript.form), instance.text(extent - subscript.form - subscript.width)
        text = relations.relation([instance], [], [], [f"{start} < 0 or {room} < 0"])
        if text in self._settled:
            return True
        atoms = {name: atom for atom, name in self._scope.parameters.items() if name in instance.parameters}
        try:
            with relations.budget():
                for name, atom in atoms.items():
                    if isinstance(atom, SSAValue) and Extents.is_extent(atom):
                        self._known &= isl.Set(f"[{name}] -> {{ : {name} >= 0 }}")
                failing = text.map().params().compute_divs().coalesce()
                if not (failing & self._known).is_empty():
                    if not self._runs_as_stated(subscript.op, instance) or not all(map(self._is_ready, atoms.values())):
                        return False
                    test = isl.AstBuild.from_context(isl.Set.universe(failing.space)).expr_from_set(
                        failing.gist(self._known).compute_divs().coalesce()
                    )
                    if _magnitude(test) >= 2**63:
                        return False
                    if self._known.dim(isl.dim_type.param) < _MAX_KNOWN:
                        self._known = (self._known - failing).coalesce()
                    self._check(test, atoms, subscript)
        except isl.Error:
            return False
        self._settled.add(text)
        return True

    def _runs_as_stated(self, op: Operation, instance: relations.Instance) -> bool:
        """Whether it runs at every point of its domain, and its counters alone decide its subscripts."""
        counters: set[Atom] = set()
        for holder, _ in nests.ancestors(op):
            spans = nests.spans(holder, self._scope.reader)
            has_known_step = holder.name != "scf.for" or (constant_of(holder.operands[2]) or 0) > 0
            if holder.name != "affine.if" and not (spans and has_known_step):
                return False
            counters.update(span.counter for span in spans)
            if holder is self._root:
                break
        return counters.issuperset(instance.variables)

    def _is_ready(self, atom: Atom) -> bool:
        """Whether a parameter can be computed before the root, where it may not have been meant to be."""
        if isinstance(atom, Term):
            is_safe = atom.kind is AffineBinaryOpKind.Mul or bool(atom.divisor)
            return is_safe and all(map(self._is_ready, (*atom.lhs.terms, *atom.rhs.terms)))
        pending, seen = [atom], {atom}
        for value in pending:
            if nests.is_inside(value, self._root):
                if not isinstance(op := value.owner, Operation) or op.name not in _CANNOT_FAULT:
                    return False
                pending += (operand for operand in op.operands if operand not in seen)
                seen.update(op.operands)
        return True

    def _before_root(self, root: SSAValue) -> SSAValue:
        pending = [root]
        while pending:
            value = pending.pop()
            if value in self._copies or not nests.is_inside(value, self._root):
                continue
            op = ops.owner(value)
            if missing := [v for v in op.operands if v not in self._copies and nests.is_inside(v, self._root)]:
                pending += [value, *missing]
            else:
                self._code.add(op.clone(self._copies))
        return self._copies.get(root, root)

    def _check(self, failure: isl.AstExpr, atoms: dict[str, Atom], subscript: _Subscript) -> None:
        code = self._code
        for name in (name for name in atoms if name not in self._values):
            form = Form.leaf(atoms[name])
            form = form.substitute({value: Form.leaf(self._before_root(value)) for value in form.values})
            value = self._values[name] = code.index(code.evaluate(form))
            if not Extents.is_extent(value):
                cause = f"a value in the bounds or subscripts of a loop is beyond {MAX_INDEX}, or its negative"
                code.require(code.test("ule", code.sum(value, MAX_INDEX), 2 * MAX_INDEX), cause, subscript.op)
        code.require(code.negated(self._truth(failure)), subscript.complaint, subscript.op)

    def _truth(self, expr: isl.AstExpr) -> SSAValue:
        value = self._number(expr)
        return self._code.test("ne", value, 0) if isinstance(value, int) or value.type == ops.INDEX else value

    def _number(self, expr: isl.AstExpr) -> Index:
        code, (kind, parts) = self._code, _parts(expr)
        match kind:
            case int():
                return kind
            case "and_" | "and_then" | "or_" | "or_else":
                return code.chain("arith.andi" if kind.startswith("and") else "arith.ori", map(self._truth, parts))
            case "cond" | "select":
                return code.make(
                    "arith.select", [self._truth(parts[0]), *(code.index(self._number(p)) for p in parts[1:])]
                )
            case _ if not parts:
                return self._values[kind]
            case "minus":
                return code.product(self._number(parts[0]), -1)
            case _:
                operands = [code.index(self._number(part)) for part in parts]
                return code.compare(_TESTS[kind], *operands) if kind in _TESTS else code.chain(_OPS[kind], operands)


_TESTS = {"eq": "eq", "le": "sle", "lt": "slt", "ge": "sge", "gt": "sgt"}
_OPS = {
    **{name: f"arith.{name}i" for name in ("add", "sub", "mul")},
    **{name: f"arith.{name}si" for name in ("min", "max")},
    **dict.fromkeys(("div", "fdiv_q", "pdiv_q"), "arith.floordivsi"),
    **dict.fromkeys(("pdiv_r", "zdiv_r"), "arith.remsi"),
}
_KINDS = {
    getattr(isl.ast_expr_op_type, name): name
    for name in (*_TESTS, *_OPS, "and_", "and_then", "or_", "or_else", "cond", "select", "minus")
}


def _parts(expr: Any) -> tuple[int | str, list[isl.AstExpr]]:
    """A number, a parameter's name, or an operation's name and its operands."""
    if expr.get_type() == isl.ast_expr_type.int:
        return expr.get_val().to_python(), []
    if expr.get_type() == isl.ast_expr_type.id:
        return expr.get_id().get_name(), []
    return _KINDS[expr.get_op_type()], [expr.get_op_arg(k) for k in range(expr.get_op_n_arg())]


def _magnitude(expr: isl.AstExpr) -> int:
    """A bound on every number in the expression's evaluation."""
    kind, parts = _parts(expr)
    if not parts:
        return abs(kind) if isinstance(kind, int) else MAX_INDEX
    sizes = [max(_magnitude(part), 1) for part in parts]
    return sizes[0] * sizes[1] if kind == "mul" else sum(sizes) if kind in ("add", "sub") else max(sizes)
