"""Converts gathers and scatters: lane by lane, a piece of neighbours at a time, with transposes in registers.

That beats the instructions for them on most processors, even for single elements.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Operation, SSAValue

from lamina.dialects.upstream.defining import bits_of, element_of, lanes_of, with_element
from lamina.passes import ops
from lamina.passes.llvm.function import Function, Rule
from lamina.passes.llvm.index_sums import Term, index_sum, signed_term
from lamina.passes.llvm.pieces import dealt, transposed_in, transposed_out

_WORD_BITS = 64


def _gather(
    function: Function, op: Operation, base: SSAValue, start: SSAValue, indices: SSAValue, mask: SSAValue, old: SSAValue
) -> SSAValue:
    element, piece = element_of(old.type), function.program.pieces.get(op)
    origin = function.offset(base, start, element)
    if not piece and _branches_by_lane(function):
        addresses, every = _or_spare(function, function.offset(origin, indices, element), mask, element)
        return function.select(mask, function.call("llvm.masked.gather", [addresses, every, old], old.type), old)
    if not piece or (piece.length == 1 and bits_of(element) >= 32 and function.program.target.gathers_quickly):
        return function.call("llvm.masked.gather", [function.offset(origin, indices, element), mask, old], old.type)
    position = piece.positions[op]
    if not piece.values:
        addresses = _addresses(function, function.offset(origin, -position, element), op, element)
        piece.values.update(enumerate(_load_pieces(function, addresses, element, piece.length)))
    return piece.values[position]


def _scatter(
    function: Function, op: Operation, base: SSAValue, start: SSAValue, indices: SSAValue, mask: SSAValue, new: SSAValue
) -> None:
    element, piece = element_of(new.type), function.program.pieces.get(op)
    origin = function.offset(base, start, element)
    if not piece:
        addresses = function.offset(origin, indices, element)
        if _branches_by_lane(function):
            addresses, mask = _or_spare(function, addresses, mask, element)
        function.call_void("llvm.masked.scatter", new, addresses, mask)
        return
    piece.values[piece.positions[op]] = new
    if op is next(reversed(piece.positions)):
        addresses = _addresses(function, function.offset(origin, -piece.positions[op], element), op, element)
        _store_pieces(function, addresses, [piece.values[position] for position in range(piece.length)])


def _branches_by_lane(function: Function) -> bool:
    """With a mask, as LLVM does for want of an instruction. Data decides those branches, so they are mispredicted."""
    return not function.program.target.has("avx512f")


def _or_spare(function: Function, addresses: SSAValue, mask: SSAValue, element: Attribute) -> tuple[SSAValue, SSAValue]:
    """The lanes that are off get an address on the stack. With a mask that has all on."""
    spare = function.offset(function.stack_slot(element), function.constant(0, with_element(mask.type, i64)), element)
    return function.select(mask, addresses, spare), function.constant(1, mask.type)


def _addresses(function: Function, origin: SSAValue, op: Operation, element: Attribute) -> list[SSAValue]:
    indices = op.operands[2]
    if not (parts := index_sum(indices)):
        return [function.offset(origin, i, element) for i in _scalars(function, signed_term(indices))]
    totals = [function.constant(0)] * len(parts.constants)
    for term, factor in parts.factors.items():
        scaled = (function.binary("mul", scalar, factor) for scalar in _scalars(function, term))
        totals = [function.binary("add", *pair) for pair in zip(totals, scaled, strict=True)]
    if parts.fits(bits := ops.bits_of(indices)) or bits == _WORD_BITS:
        starts = (function.offset(origin, total, element) for total in totals)
        return [function.offset(start, k, element) for start, k in zip(starts, parts.constants, strict=True)]
    totals = (function.binary("add", *pair) for pair in zip(totals, parts.constants, strict=True))
    return [function.offset(origin, function.cast("trunc", total, ops.integer(bits)), element) for total in totals]


def _scalars(function: Function, term: Term) -> list[SSAValue]:
    """The lanes as `i64`s. Narrow ones leave their register a word at a time, which is quicker than singly."""
    bits, lanes = ops.bits_of(term.vector), ops.lanes_of(term.vector) or 0
    together = _WORD_BITS // bits if not term.load and lanes * bits % _WORD_BITS == 0 else 1
    if term.load:
        base, start = function.operands(term.load.operands)
        first = function.offset(base, start, ops.integer(bits))
        words = [function.load(function.offset(first, k, ops.integer(bits)), ops.integer(bits)) for k in range(lanes)]
    else:
        packed = _as(function, function.operands([term.vector])[0], ops.integer(bits * together))
        words = [function.lane(packed, lane) for lane in range(lanes // together)]
    if bits * together < _WORD_BITS:
        return [function.cast("sext" if term.is_signed else "zext", word, i64) for word in words]
    raised = (function.binary("shl", word, _WORD_BITS - bits * (k + 1)) for word in words for k in range(together))
    return [function.binary("ashr" if term.is_signed else "lshr", high, _WORD_BITS - bits) for high in raised]


def _load_pieces(function: Function, addresses: Sequence[SSAValue], element: Attribute, length: int) -> list[SSAValue]:
    """A vector for each element of the pieces.

    Elements that would not fill a register are about to be widened, so they are moved as words and then shifted out.
    """
    bits, lanes = bits_of(element), len(addresses)
    is_widened = lanes * bits < 8 * function.program.target.vector_bytes
    together = min(length, max(32 // bits, 1)) if is_widened else 1
    unit, count = ops.integer(bits * together) if together > 1 else element, length // together
    registers = [
        _loaded(function, [addresses[k] for k in some], unit, count, element) for some in dealt(lanes, count, unit)
    ]
    registers = transposed_in(function.shuffle, registers)
    if together == 1:
        return registers
    shifted = (function.binary("lshr", words, bits * k) for words in registers for k in range(together))
    narrowed = (function.cast("trunc", words, ops.shaped(ops.integer(bits), lanes)) for words in shifted)
    return [_as(function, vector, element) for vector in narrowed]


def _store_pieces(function: Function, addresses: Sequence[SSAValue], registers: list[SSAValue]) -> None:
    element, length = element_of(registers[0].type), len(registers)
    for address, (register, place) in zip(addresses, transposed_out(function.shuffle, registers), strict=True):
        if length * bits_of(element) > _WORD_BITS:
            function.store(function.shuffle(register, register, range(place * length, (place + 1) * length)), address)
        else:
            function.store(function.lane(_as(function, register, _word(element, length)), place), address, element)


def _loaded(
    function: Function, addresses: Sequence[SSAValue], unit: Attribute, count: int, held: Attribute
) -> SSAValue:
    """So many units from each address, end to end."""
    if count * bits_of(unit) > _WORD_BITS:
        parts = [function.load(address, ops.shaped(unit, count), held) for address in addresses]
        while len(parts) > 1:
            both = range(2 * (lanes_of(parts[0].type) or 0))
            parts = [function.shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]
    word = _word(unit, count)
    words = function.poison(ops.shaped(word, len(addresses)))
    for lane, address in enumerate(addresses):
        operands = (words, function.load(address, word, held), function.constant(lane))
        words = function.emit("insertelement", operands, words.type)
    return _as(function, words, unit)


def _word(unit: Attribute, count: int) -> Attribute:
    return unit if count == 1 else ops.integer(count * bits_of(unit))


def _as(function: Function, vector: SSAValue, element: Attribute) -> SSAValue:
    type = ops.shaped(element, (lanes_of(vector.type) or 0) * bits_of(vector.type) // bits_of(element))
    return vector if type == vector.type else function.cast("bitcast", vector, type)


RULES: dict[str, Rule] = {"vector.gather": _gather, "vector.scatter": _scatter}
