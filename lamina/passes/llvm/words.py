"""What any processor does with `packed` dot products: builds their words, chains their sums, or spells them out."""

from collections.abc import Callable
from functools import reduce

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Operation, SSAValue

from lamina.analysis.expr import Expr, terms_of
from lamina.dialects.packed import DotOp
from lamina.dialects.upstream.defining import constant_of
from lamina.passes import ops
from lamina.passes.cursor import Cursor
from lamina.passes.lifting import Lifter
from lamina.passes.ops import made_by
from lamina.scalars import DOT_PRODUCTS, WORD_BITS, Element
from lamina.target import Target

MultiplyAdd = Callable[[Cursor, str, SSAValue, SSAValue, SSAValue], SSAValue]
"""`multiply_add(at, name, total, a, b)` adds that dot product of the words to the total."""

_SUMS = ("arith.addi", "arith.addf")


def name_of(dot: Operation) -> str:
    return dot.name.removeprefix("packed.")


def accumulated(op: Operation, target: Target, multiply_add: MultiplyAdd) -> SSAValue | None:
    """t + dot(a, b) + dot(c, d) -> multiply_add(multiply_add(t, a, b), c, d), for a whole sum or a lone product."""
    result = op.results[0]
    if (user := result.get_user_of_unique_use()) and user.name in _SUMS and user.parent is op.parent:
        return None
    terms = _summands(result)
    dots = [
        dot
        for term in terms
        if isinstance(dot := term.owner, DotOp) and name_of(dot) in target.dot_products and _is_part(term, op)
    ]
    if not dots:
        return None
    at, others = Cursor(op), [term for term in terms if term.owner not in dots]
    total = reduce(lambda a, b: at.make(op.name, [a, b]), others or [at.splat(0, result)])
    return reduce(lambda sum, dot: multiply_add(at, name_of(dot), sum, *dot.operands), dots, total)


def _is_part(value: SSAValue, root: Operation) -> bool:
    return value.owner is root or (value.has_one_use() and ops.owner(value).parent is root.parent)


def _summands(sum: SSAValue) -> list[SSAValue]:
    found, pending = list[SSAValue](), [sum]
    while pending:
        value = pending.pop()
        if isinstance(op := value.owner, Operation) and op.name in _SUMS and _is_part(value, ops.owner(sum)):
            pending += op.operands
        else:
            found.append(value)
    return found


def interleaved(op: Operation, target: Target) -> SSAValue | None:
    """extui(a) + extui(b) * 256 + ... -> a shuffle of a, b, ..., where it is a word of a dot product."""
    word = op.results[0]
    if target.is_big_endian or not _is_word(word):
        return None
    fields: dict[int, SSAValue] = {}
    for term in _summands(word):
        is_scaled = isinstance(term.owner, Operation) and term.owner.name == "arith.muli"
        field, factor = ops.owner(term).operands if is_scaled else (term, None)
        weight = constant_of(factor) if factor else 1
        if not isinstance(field.owner, Operation) or field.owner.name != "arith.extui" or weight in (None, *fields):
            return None
        fields[weight] = field.owner.operands[0]
    (bits, *other_widths), lanes = {*map(ops.bits_of, fields.values())}, ops.lanes_of(word) or 0
    weights = [1 << shift for shift in range(0, WORD_BITS, bits)]
    if other_widths or bits < 8 or not set(fields) <= set(weights):
        return None
    at = Cursor(op)
    parts = [fields.get(weight) or at.constant(0, ops.integer(bits), lanes) for weight in weights]
    order = (part * lanes + lane for lane in range(lanes) for part in range(len(parts)))
    return at.bitcast(at.pick(at.concatenate(parts), order), i32)


def loaded_word(broadcast: Operation, target: Target) -> SSAValue | None:
    """broadcast(m[i] + m[i + 1] * 256 + ...) -> a broadcast of one load, which LLVM finds only at times."""
    result = broadcast.results[0]
    loads = neighbouring_loads(broadcast.operands[0], Lifter()) if _is_word(result) else None
    if target.is_big_endian or not loads or len(loads) == 1:
        return None
    at, (memref, index) = Cursor(loads[0]), loads[0].operands
    if any(not use.operation.results and use.operation.parent is loads[0].parent for use in memref.uses):
        return None
    word = at.bitcast(at.load(memref, index, len(loads)), i32)
    return Cursor(broadcast).pick(word, [0] * (ops.lanes_of(result) or 0))


def neighbouring_loads(scalar: SSAValue, lift: Lifter) -> list[Operation] | None:
    """Those of whose bits it is made, if they are in one block and read one element after another."""
    if not (loads := _fields(scalar, lift)):
        return None
    memref, start = loads[0].operands
    if any(load.parent is not loads[0].parent or load.operands[0] is not memref for load in loads):
        return None
    distances = [terms_of(lift(load.operands[1]) - lift(start)) for load in loads]
    return loads if distances == [({}, k) for k in range(len(loads))] else None


def _fields(scalar: SSAValue, lift: Lifter) -> list[Operation] | None:
    """The loads of whose bits it is made, from the lowest up."""
    if load := made_by(scalar, "memref.load"):
        return [load]
    if not ops.is_integer(scalar):
        return None
    (terms, constant), found = terms_of(lift(scalar)), list[Operation]()
    for term in sorted(terms, key=terms.__getitem__):
        leaf: Expr = term
        while leaf.op.startswith("wrap_") or leaf.op == "assume":
            leaf = leaf.args[0]
        load = made_by(lift.sources[leaf], "memref.load") if leaf in lift.sources else None
        if not load or terms[term] != 1 << (bits := ops.bits_of(load.results[0])) * len(found):
            return None
        is_whole = term.range.hi - term.range.lo == (1 << bits) - 1
        if term is not leaf and not (is_whole and (len(terms) == 1 or term.range.lo == 0)):
            return None
        found.append(load)
    return (
        found if not constant and sum(ops.bits_of(load.results[0]) for load in found) == ops.bits_of(scalar) else None
    )


def _is_word(value: SSAValue) -> bool:
    return any(isinstance(use.operation, DotOp) for use in value.uses)


def spelled_out(dot: Operation) -> SSAValue:
    """In shifts, products and sums, for scalars too."""
    at, is_float = Cursor(dot), not ops.is_integer(dot.results[0])

    def fields(word: SSAValue, element: Element) -> list[SSAValue]:
        bits, shift = 8 * element.dtype.itemsize, "arith.shrsi" if element.dtype.kind == "i" else "arith.shrui"
        tops = (at.make("arith.shli", [word, at.splat(count, word)]) for count in range(0, WORD_BITS, bits))
        if is_float:
            return [at.cast("arith.bitcast", at.make("arith.andi", [t, at.splat(-1 << bits, t)]), f32) for t in tops]
        return [at.make(shift, [top, at.splat(WORD_BITS - bits, top)]) for top in tops]

    pairs = zip(*map(fields, dot.operands, DOT_PRODUCTS[name_of(dot)]), strict=True)
    products = [at.make("arith.mulf" if is_float else "arith.muli", pair) for pair in pairs]
    return reduce(lambda a, b: at.make(_SUMS[is_float], [a, b]), products)
