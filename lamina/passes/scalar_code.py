"""Writes expressions as scalar `arith` and `math` ops. Integers stay 64 bits wide; later passes narrow them."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import f16, i64
from xdsl.ir import Attribute, Block, SSAValue

from lamina.analysis.expr import Expr, const, operation, postorder, terms_of
from lamina.analysis.ranges import FULL, Range
from lamina.dialects import facts
from lamina.dialects.upstream import CONTRACT
from lamina.passes import ops
from lamina.passes.legalize import legalized
from lamina.passes.placement import Placer
from lamina.scalars import BOOL, DOT_PRODUCTS, F32, I64, MATH_FUNCTIONS, Element

INTEGER_OPS = {
    **{name: f"arith.{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{name: f"arith.{name}si" for name in ("min", "max", "shr")},
    "divide": "arith.floordivsi",
    "abs": "math.absi",
    "popcount": "math.ctpop",
}
MATH_OPS = {**{name: f"math.{name}" for name in MATH_FUNCTIONS}, "pow": "math.powf"}
FLOAT_OPS = {
    **{name: f"arith.{name}f" for name in ("add", "sub", "mul", "div", "neg")},
    **{name: f"math.{name}" for name in ("floor", "ceil", "sqrt", "fma", "copysign")},
    **MATH_OPS,
    "fmod": "arith.remf",
    "abs": "math.absf",
    "round": "math.roundeven",
}
INTEGER_TESTS = {"lt": "slt", "le": "sle", "eq": "eq", "ne": "ne"}
_FLOAT_TESTS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}


class ScalarCode(Placer):
    def __init__(self, block: Block, strict_fp: bool) -> None:
        super().__init__(block)
        self._float_flags = {} if strict_fp else {"fastmath": CONTRACT}
        self._in_extents: set[Expr] = set()

    def note_extents(self, extents: Iterable[Expr]) -> None:
        """Their math functions will be correctly rounded, as they are where the runtime allocates and checks arrays."""
        self._in_extents.update(e for e in postorder(extents) if e.op in MATH_FUNCTIONS and e.type is F32)

    def make(self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute) -> SSAValue:
        return self.add(ops.create(name, operands, type, **properties)).results[0]

    def narrow(self, value: SSAValue, element: Element) -> SSAValue:
        """A value as it is stored."""
        type = ops.stored_type(element)
        if type == value.type:
            return value
        return self.make(
            "arith.extui" if element is BOOL else "arith.truncf" if element.is_float else "arith.trunci", [value], type
        )

    def widen(self, stored: SSAValue, element: Element, known: Range) -> SSAValue:
        """The value of a stored element."""
        if element is BOOL:
            return self.add(ops.compare("ne", stored, self.add(ops.constant(0, stored.type)).results[0])).results[0]
        if element is not element.reads_as:
            name = "arith.extf" if element.is_float else "arith.extui" if element.dtype.kind == "u" else "arith.extsi"
            stored = self.make(name, [stored], ops.TYPES[element.reads_as])
        if element.is_integer and known != FULL[element] and not isinstance(stored.owner, Block):
            facts.put(stored.owner, facts.RANGE, known[:2])
        return stored

    def operands(self, expr: Expr) -> Sequence[Expr]:
        return expr.args[::2] if expr.op == "rarely" else super().operands(expr)

    def emit(self, expr: Expr) -> SSAValue:
        if simpler := legalized(expr):
            return self.value(simpler)
        if expr.op == "rarely":
            return self._rarely(expr)
        if expr in self._in_extents:
            return self.value(operation("to_f32", operation(expr.op, *(operation("to_f64", a) for a in expr.args))))
        name, args, type = expr.op, self.values(expr.args), ops.TYPES[expr.type]
        if name == "const":
            return self.add(ops.constant(expr.data, type)).results[0]
        if name == "sum":
            return ops.sum_of(*terms_of(expr), self.value, lambda n: self.value(const(n)), self._integer_op)
        if name == "assume":
            return self._assumed(expr, args[0])
        if name in DOT_PRODUCTS:
            words, element = [self.narrow(arg, Element.i32) for arg in args], Element.i32 if type == i64 else F32
            return self.widen(self.make(f"packed.{name}", words, ops.stored_type(element)), element, expr.range)
        if name == "select":
            return self.make("arith.select", args, type)
        if name == "not":
            return self.make("arith.xori", [args[0], self.value(expr.like(1))], type)
        if name in INTEGER_TESTS:
            tests = _FLOAT_TESTS if expr.args[0].type.is_float else INTEGER_TESTS
            return self.add(ops.compare(tests[name], *args)).results[0]
        if expr.type.is_float and name in FLOAT_OPS:
            result = self.make(
                FLOAT_OPS[name], args, type, **(self._float_flags if name in ("add", "sub", "mul") else {})
            )
            if name in MATH_OPS and any(arg.range != FULL[arg.type] for arg in expr.args):
                facts.put(ops.owner(result), facts.DOMAIN, [arg.range for arg in expr.args])
            return result
        return self.make(INTEGER_OPS[name], args, type) if name in INTEGER_OPS else self._convert(expr, args[0])

    def _integer_op(self, name: str, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.make(INTEGER_OPS[name], [a, b], i64)

    def _assumed(self, expr: Expr, value: SSAValue) -> SSAValue:
        if isinstance(value.owner, Block) or facts.RANGE in value.owner.attributes:
            return value
        facts.put(value.owner, facts.RANGE, expr.range[:2])
        return value

    def _convert(self, expr: Expr, value: SSAValue) -> SSAValue:
        source, type = expr.args[0].type, ops.TYPES[expr.type]
        match expr.op:
            case "to_i64":
                return self.make("arith.extui", [value], type)
            case "truncate":
                return self.make("arith.fptosi", [value], type)
            case "to_f32" | "to_f64":
                name = "arith.sitofp" if source is I64 else "arith.extf" if source is F32 else "arith.truncf"
                return self.make(name, [value], type)
            case "through_f16":
                return self.make("arith.extf", [self.make("arith.truncf", [value], f16)], type)
            case "to_bits":
                bits = Element.i32 if source is F32 else I64
                return self.widen(self.make("arith.bitcast", [value], ops.stored_type(bits)), bits, FULL[bits])
            case "from_bits":
                return self.make("arith.bitcast", [self.narrow(value, Element.i32 if expr.type is F32 else I64)], type)
            case _:
                element = Element[expr.op.removeprefix("wrap_")]
                return self.widen(self.narrow(value, element), element, FULL[element])

    def _rarely(self, expr: Expr) -> SSAValue:
        condition, slow, usual = expr.args
        with self.inside(taken := Block(), sealed=True):
            self.add(ops.create("scf.yield", [self.value(slow)]))
        skipped = Block([ops.create("scf.yield", [self.value(usual)])])
        return self.add(
            ops.with_blocks("scf.if", [self.value(condition)], [ops.TYPES[expr.type]], taken, skipped)
        ).results[0]
