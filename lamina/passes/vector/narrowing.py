"""Reads integer arithmetic back as expressions, chooses a width for each, and writes it anew."""

from collections import ChainMap
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.analysis.expr import Expr, const, postorder, terms_of, with_args
from lamina.analysis.ranges import FULL, Range, hull, narrowest
from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.lifting import Lifter, is_seen_through
from lamina.passes.scalar_code import INTEGER_OPS, INTEGER_TESTS
from lamina.passes.vector.carries import without_carry
from lamina.passes.vector.division import without_division
from lamina.scalars import BOOL, F64, I64, Element

_MODULAR = ("sum", "mul", "and", "or", "xor", "select", "assume")  # low bits depend on the operands' low bits alone
_FLOAT_OPS = {"add": "arith.addf", "mul": "arith.mulf", "div": "arith.divf", "floor": "math.floor"}


def _bits(*values: Range) -> int:
    return 8 * narrowest(hull(values)).dtype.itemsize


def fits(values: Range, bits: int) -> bool:
    """As signed numbers."""
    return values.within(FULL[Element[f"i{bits}"]])


def is_arithmetic(value: SSAValue) -> bool:
    if not isinstance(op := value.owner, Operation):
        return False
    return is_seen_through(op) or (op.name == "arith.fptosi" and ops.bits_of(value) == 64)


def is_indices(op: Operation, position: int) -> bool:
    return op.name in ("vector.gather", "vector.scatter") and position == 2


def _is_product(term: Expr, coefficient: int) -> bool:
    """Rather than a shift, or a choice between two constants."""
    return coefficient.bit_count() > 1 and term.op != "to_i64"


def _is_sum_of_bytes(expr: Expr) -> bool:
    return expr.op == "sum" and all(_bits(term.range) == 8 and abs(c) == 1 for term, c in terms_of(expr)[0].items())


def exact_ranges(expr: Expr) -> list[Range]:
    """Of the integers that an operation must see whole."""
    return [part.range for part in (expr, *expr.args) if part.type is I64]


def _converts_to_f64(root: Expr, operands: Sequence[Expr]) -> bool:
    return any(expr.type is F64 for expr in postorder([root], lambda expr: () if expr in operands else expr.args))


class Narrowing:
    """Of the vectors inside an op. A *root* is an operand of an op that stays, whose arithmetic is written anew."""

    def __init__(self, holder: Operation, least_bits: int = 8, avoids_f64: bool = False, doubles: bool = False) -> None:
        self.doubles = doubles
        self.holder, self.least_bits, self.avoids_f64 = holder, least_bits, avoids_f64
        self.lift, self.at = Lifter(shared_sums=True), Cursor(holder)
        self.values: ChainMap[tuple[Expr, int, int | None], SSAValue] = ChainMap()
        uses = {
            (op, position): self.root_of(op, position)
            for op in holder.walk()
            if not (op.results and self.is_rewritten(op.results[0]))
            for position in range(len(op.operands))
            if self.is_root(op, position)
        }
        reduced: dict[Expr, Expr] = {}
        for expr in postorder(uses.values()):
            reduced[expr] = self.cheapened(with_args(expr, [reduced[arg] for arg in expr.args]))
        self.roots: dict[Operation, dict[int, Expr]] = {}
        self.demands: dict[Expr, int] = {}
        for (op, position), expr in uses.items():
            self.roots.setdefault(op, {})[position] = root = reduced[expr]
            self.demand([root], self.root_bits(op, position, root))
        self.widths: dict[Expr, int] = {}
        for expr in reversed(list(postorder(self.demands))):
            self.choose_width(expr)

    def rewrite(self) -> None:
        self.rewrite_block(self.holder.regions[0].block)
        ops.erase_unused(self.holder)

    def is_rewritten(self, value: SSAValue) -> bool:
        return ops.lanes_of(value) is not None and is_arithmetic(value)

    def is_root(self, op: Operation, position: int) -> bool:
        operand = op.operands[position]
        is_converted = op.name == "arith.sitofp" and ops.lanes_of(operand) is not None and ops.bits_of(operand) <= 64
        return is_converted or self.is_rewritten(operand)

    def root_of(self, op: Operation, position: int) -> Expr:
        return self.lift(op.operands[position])

    def cheapened(self, expr: Expr) -> Expr:
        expr = without_carry(expr)
        cheaper = without_division(expr, self.is_uniform, self.doubles)
        is_out_of_reach = self.avoids_f64 and cheaper is not expr and _converts_to_f64(cheaper, expr.args)
        return expr if is_out_of_reach else cheaper

    def is_signed(self, expr: Expr) -> bool:
        """Whether to take the operands as signed."""
        return narrowest(hull(exact_ranges(expr))).dtype.kind == "i"

    def flags(self, expr: Expr) -> dict[str, Attribute]:
        """For the ops of a sum or a product."""
        return {}

    def terms(self, expr: Expr) -> tuple[dict[Expr, int], int]:
        """Those that a sum is computed from."""
        return terms_of(expr)

    def is_uniform(self, leaf: Expr) -> bool:
        owner = self.lift.sources[leaf].owner
        return isinstance(owner, Operation) and owner.name == "vector.broadcast"

    def root_bits(self, op: Operation, position: int, root: Expr) -> int:
        if is_indices(op, position):
            return max(next(bits for bits in (16, 32, 64) if fits(root.range, bits)), self.least_bits)
        if op.name == "arith.sitofp":
            return 32 if root.range.within(FULL[Element.i32]) else 64
        return ops.bits_of(op.operands[position])

    def demand(self, exprs: Iterable[Expr], bits: int) -> None:
        for expr in exprs:
            self.demands[expr] = max(self.demands.get(expr, 0), bits)

    def choose_width(self, expr: Expr) -> None:
        bits = min(self.demands[expr], _bits(expr.range)) if expr.type is I64 else 1
        if expr.op.startswith("wrap_"):
            bits = min(bits, 8 * Element[expr.op[5:]].dtype.itemsize)
        elif expr.op == "mul" or (expr.op == "sum" and any(map(_is_product, expr.args, expr.data[0]))):
            bits = max(bits, 16)  # few machines multiply bytes
        elif expr.op in ("to_f32", "to_f64", "truncate"):
            bits = 32 if all(r.within(FULL[Element.i32]) for r in exact_ranges(expr)) else 64
        elif expr.op not in (*_MODULAR, "to_i64") and expr.args and expr.args[0].type is I64:
            bits = _bits(*exact_ranges(expr))
            if expr.op in ("shl", "shr"):
                bits = max(bits, 8 << max(expr.args[1].range.hi.bit_length() - 3, 0))
            elif expr.op == "popcount" and expr.args[0].range.lo < 0:
                bits = 64
        elif expr.op == "assume" and expr.args[0].op == "truncate":
            bits = 32 if expr.range.within(FULL[Element.i32]) else 64
        elif expr.op == "assume" and not _is_sum_of_bytes(expr.args[0]):
            bits = max(bits, min(self.demands[expr], 16))  # a trip through bytes would only add conversions
        if not expr.op.startswith("wrap_") and I64 in (expr.type, *(arg.type for arg in expr.args[:1])):
            bits = max(bits, self.least_bits)
        self.widths[expr] = bits
        self.demand(expr.args, bits)

    def rewrite_block(self, block: Block) -> None:
        outer, self.values = self.values, self.values.new_child()
        for op in list(block.ops):
            self.at = Cursor(op)
            self.rewrite_op(op)
            for inner in (inner for region in op.regions for inner in region.blocks):
                self.rewrite_block(inner)
        self.values = outer

    def rewrite_op(self, op: Operation) -> None:
        for position, root in self.roots.get(op, {}).items():
            lanes = ops.lanes_of(op.operands[position])
            self.compute_all(root, lanes)
            op.operands[position] = value = self.value(root, self.root_bits(op, position, root), lanes)
            if is_indices(op, position) and isinstance(value.owner, Operation):
                facts.put(value.owner, facts.RANGE, root.range[:2])

    def compute_all(self, root: Expr, lanes: int | None) -> None:
        def is_done(expr: Expr) -> bool:
            return expr.is_constant or (expr, self.widths[expr], lanes) in self.values

        for expr in postorder([root], lambda e: () if is_done(e) else self.operands(e)):
            if not is_done(expr):
                self.values[expr, self.widths[expr], lanes] = self.compute(expr, lanes)

    def operands(self, expr: Expr) -> tuple[Expr, ...]:
        """A truncation's range is stated by the `assume` around it, so they are computed as one."""
        return expr.args[0].args if expr.op == "assume" and expr.args[0].op == "truncate" else expr.args

    def value(self, expr: Expr, bits: int, lanes: int | None) -> SSAValue:
        """The expression's low bits. They are all there if it was computed narrower, for then its range fits."""
        bits = bits if expr.type is I64 else self.widths.get(expr, 1)
        if (expr, bits, lanes) not in self.values:
            if expr.is_constant:
                type = ops.integer(bits) if expr.type is I64 else ops.TYPES[expr.type]
                made = self.at.constant(expr.data, type, lanes)
            else:
                made = self.resized(self.values[expr, self.widths[expr], lanes], expr.range, bits)
            self.values[expr, bits, lanes] = made
        return self.values[expr, bits, lanes]

    def resized(self, value: SSAValue, known: Range, bits: int) -> SSAValue:
        """States the value's range too, if it holds all its bits, for instruction selection."""
        old = ops.bits_of(value)
        if old not in (1, bits) and _bits(known) <= min(bits, old) and isinstance(value.owner, Operation):
            facts.put(value.owner, facts.RANGE, known[:2])
        return self.at.resize(value, bits, self.extends_sign(known, old))

    def extends_sign(self, known: Range, bits: int) -> bool:
        return known.lo < 0

    def compute(self, expr: Expr, lanes: int | None) -> SSAValue:
        at, name, bits = self.at, expr.op, self.widths[expr]
        if name == "variable":
            return self.leaf(expr, bits)
        flags = self.flags(expr) if name in ("sum", "mul") else {}
        if name == "sum":
            return ops.sum_of(
                *self.terms(expr),
                lambda term: self.value(term, bits, lanes),
                lambda number: self.value(const(number), bits, lanes),
                lambda op, a, b: at.make(INTEGER_OPS[op], [a, b], **flags),
            )
        args = [self.value(arg, bits, lanes) for arg in self.operands(expr)]
        if expr.type.is_float:
            return (
                at.make(_FLOAT_OPS[name], args)
                if name in _FLOAT_OPS
                else at.cast("arith.sitofp", args[0], ops.TYPES[expr.type])
            )
        if not ops.is_integer(args[0]):
            return at.cast("arith.fptosi", args[0], ops.integer(bits))
        if name == "assume" or name.startswith("wrap_") or (name == "abs" and expr.args[0].range.lo >= 0):
            return args[0]
        if name == "to_i64":
            return at.resize(args[0], bits)
        if name in (*_MODULAR, "shl", "abs", "popcount"):
            return at.make("arith.select" if name == "select" else INTEGER_OPS[name], args, **flags)
        signed = self.is_signed(expr)
        if expr.type is BOOL:
            return at.compare(INTEGER_TESTS[name] if signed else INTEGER_TESTS[name].replace("s", "u"), *args)
        if name == "floordiv":
            divisor = expr.args[1]
            if not (divisor.is_constant and divisor.data > 0 and divisor.data.bit_count() == 1):
                return at.make("arith.floordivsi" if min(r.lo for r in exact_ranges(expr)) < 0 else "arith.divui", args)
            name, args[1] = "shr", self.value(const(divisor.data.bit_length() - 1), bits, lanes)
        return at.make(f"arith.{name}{'s' if signed else 'u'}i", args)

    def leaf(self, expr: Expr, bits: int) -> SSAValue:
        source = self.lift.sources[expr]
        op = source.owner
        if isinstance(op, Operation) and op.name == "vector.broadcast" and ops.element_of(source) != i1:
            scalar = self.at.resize(op.operands[0], bits)
            return self.at.make("vector.broadcast", [scalar], ops.shaped(scalar.type, ops.lanes_of(source)))
        if isinstance(op, Operation) and op.name == "arith.fptosi" and expr.range.within(FULL[Element.i32]):
            source = self.at.cast("arith.fptosi", op.operands[0], ops.integer(32))
        return self.resized(source, expr.range, bits)
