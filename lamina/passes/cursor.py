"""A place in a block at which ops are added."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.dialects.upstream.defining import bits_of
from lamina.integers import power_of_two_below
from lamina.passes import ops


class Cursor:
    """Adds ops before an op, or at the end of a block. They take `location`, which starts as that op's."""

    def __init__(self, place: Operation | Block) -> None:
        self._place = place
        self.location = place.location if isinstance(place, Operation) else None

    def add(self, op: Operation) -> Operation:
        if self.location is not None:
            op.location = self.location
        if isinstance(self._place, Block):
            self._place.add_op(op)
        else:
            assert self._place.parent
            self._place.parent.insert_op_before(op, self._place)
        return op

    def make(
        self, name: str, operands: Sequence[SSAValue], type: Attribute | None = None, **properties: Attribute
    ) -> SSAValue:
        """An op's result, whose type is its last operand's unless another is given."""
        return self.add(ops.create(name, operands, type or operands[-1].type, **properties)).results[0]

    def constant(self, value: float | Sequence[float], element: Attribute, lanes: int | None = None) -> SSAValue:
        return self.add(ops.constant(value, element, lanes)).results[0]

    def splat(self, value: float, like: SSAValue) -> SSAValue:
        return self.constant(value, ops.element_of(like), ops.lanes_of(like))

    def compare(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.add(ops.compare(predicate, a, b)).results[0]

    def cast(self, name: str, value: SSAValue, element: Attribute) -> SSAValue:
        return self.make(name, [value], ops.shaped(element, ops.lanes_of(value)))

    def resize(self, value: SSAValue, bits: int, signed: bool = False) -> SSAValue:
        """An integer truncated or extended."""
        if bits == (old := ops.bits_of(value)):
            return value
        op = value.owner
        if isinstance(op, Operation) and op.name.startswith("arith.ext") and ops.bits_of(op.operands[0]) == bits:
            return op.operands[0]
        return self.cast(
            "arith.trunci" if bits < old else "arith.extsi" if signed else "arith.extui", value, ops.integer(bits)
        )

    def bitcast(self, vector: SSAValue, element: Attribute) -> SSAValue:
        lanes = (ops.lanes_of(vector) or 1) * ops.bits_of(vector) // bits_of(element)
        return (
            vector
            if element == ops.element_of(vector)
            else self.make("vector.bitcast", [vector], ops.shaped(element, lanes))
        )

    def offset(self, index: SSAValue, distance: int) -> SSAValue:
        return self.make("arith.addi", [index, self.constant(distance, ops.INDEX)]) if distance else index

    def load(self, memref: SSAValue, index: SSAValue, lanes: int) -> SSAValue:
        return self.make("vector.load", [memref, index], ops.shaped(ops.element_of(memref), lanes))

    def shuffle(self, a: SSAValue, b: SSAValue, mask: Iterable[int]) -> SSAValue:
        return self.add(ops.shuffle(a, b, mask)).results[0]

    def pick(self, vector: SSAValue, lanes: Iterable[int]) -> SSAValue:
        mask = list(lanes)
        return vector if mask == list(range(ops.lanes_of(vector) or 0)) else self.shuffle(vector, vector, mask)

    def concatenate(self, vectors: Sequence[SSAValue]) -> SSAValue:
        if len(vectors) == 1:
            return vectors[0]
        half = power_of_two_below(len(vectors) - 1)
        a, b = self.concatenate(vectors[:half]), self.concatenate(vectors[half:])
        return self.shuffle(a, b, range((ops.lanes_of(a) or 0) + (ops.lanes_of(b) or 0)))

    def split(self, vector: SSAValue, lanes: int) -> list[SSAValue]:
        return [self.pick(vector, range(start, start + lanes)) for start in range(0, ops.lanes_of(vector) or 0, lanes)]

    def intrinsic(self, name: str, operands: Sequence[SSAValue], type: Attribute | None = None) -> SSAValue:
        return self.make("llvm.call_intrinsic", operands, type or operands[0].type, intrin=StringAttr(name))
