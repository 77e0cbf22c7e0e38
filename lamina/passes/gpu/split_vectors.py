"""Cuts vectors into those that OpenCL has."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.ranges import FULL, Range
from lamina.dialects.regions import values_of
from lamina.dialects.upstream.defining import constant_of
from lamina.dialects.upstream.gpu_kernels import kernels_of
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops, surgery
from lamina.passes.cursor import Cursor
from lamina.passes.gpu.gathers import as_lookup, join_neighbours
from lamina.passes.gpu.launches import device_target
from lamina.passes.gpu.pieces import Lane, Pieces, element, lanes_in, spans, vector
from lamina.passes.llvm.matching import as_short, range_of, scaled_product
from lamina.scalars import Element
from lamina.target import OPENCL_LANES, Target

_ADDRESSED = ("vector.store", "vector.maskedload", "vector.maskedstore")  # by their first lane
_ONE_BY_ONE = ("vector.gather", "vector.scatter", "vector.masked", "math.ct")
_BY_LANE = ("arith.", "math.", "vector.broadcast", *_ONE_BY_ONE, *_ADDRESSED)


class GpuSplitVectorsPass(ModulePass):
    """Leaves kernels with vectors of 1, 2, 3, 4, 8 or 16 lanes, and with reductions only of masks.

    On a CPU device, neighbouring gathers become one access a lane. If it has longer vectors, narrow integers and
    lookups in tables of 256 bytes keep enough lanes to fill a register.
    """

    name = "gpu-split-vectors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = device_target(op)
        for kernel in kernels_of(op):
            for truncation in [each for each in kernel.walk() if each.name == "arith.trunci" and not target.gpu]:
                _keep_high_product(truncation)
            gathers = [each for each in kernel.walk() if each.name == "vector.gather"]
            _Splitter(target, {gather for gather in gathers if as_lookup(gather, target)}).split(kernel)
            if not target.gpu:
                join_neighbours(kernel)


def _keep_high_product(truncation: Operation) -> None:
    """trunci(a * b >> 16) becomes one op on 16 bits, before its wide lanes are cut apart."""
    (source,), result = truncation.operands, truncation.results[0]
    product = scaled_product(source) if (ops.lanes_of(source) or 0) >= 16 and ops.bits_of(source) == 32 else None
    if not product or product.rounds or product.shift != 16:
        return
    number = constant_of(product.b)
    factors = range_of(product.a), range_of(product.b) if number is None else Range(number, number)
    if all(known.within(FULL[Element.u16]) for known in factors):
        at = Cursor(truncation)
        a = as_short(at, product.a)
        b = as_short(at, product.b) if number is None else at.splat(number, a)
        high = at.add(ops.create("arith.mului_extended", [a, b], a.type, a.type)).results[1]
        surgery.replace(truncation, [at.resize(high, ops.bits_of(result))])


def _stays_short(op: Operation) -> bool:
    """Whether the op has no form for a long vector. Only within 16 lanes is a shuffle sure to be quick."""
    if op.name == "vector.load":
        return any(use.operation.name == "vector.shuffle" for use in op.results[0].uses)
    is_product_of_bytes = op.name == "arith.mului_extended" and ops.bits_of(op.operands[0]) == 8
    return is_product_of_bytes or op.name.startswith((*_ONE_BY_ONE, "vector.shuffle"))


class _Splitter(Pieces):
    def __init__(self, target: Target, lookups: set[Operation]) -> None:
        super().__init__()
        self._lookups = lookups
        self._target, self._old, self._old_arguments = target, list[Operation](), list[BlockArgument]()

    def split(self, kernel: Operation) -> None:
        ops.erase_unused(kernel)
        for op in list(kernel.regions[0].walk()):
            vectors = [value for value in (*op.operands, *values_of(op)) if ops.lanes_of(value)]
            is_whole = all(value not in self.cut and ops.lanes_of(value) in self._sizes(op, value) for value in vectors)
            if op.name == "vector.reduction" or (not is_whole and op.name != "arith.constant"):
                self._rewrite(op, Cursor(op), vectors)
        for op in reversed(self._old):
            surgery.erase(op)
        for argument in self._old_arguments:
            argument.block.erase_arg(argument)
        ops.erase_unused(kernel)

    def _sizes(self, op: Operation | None, *values: SSAValue) -> Sequence[int]:
        """Of the pieces in which the op takes the values."""
        if op and op not in self._lookups and _stays_short(op):
            return OPENCL_LANES
        return self._target.opencl_lanes(max(max(ops.bits_of(v), 8) if ops.is_integer(v) else 64 for v in values))

    def _spans(self, value: SSAValue) -> list[range]:
        return spans(ops.lanes_of(value) or 1, self._sizes(None, value))

    def _pieces(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.part(v, span) if ops.lanes_of(v) else v for v in values for span in self._spans(v)]

    def _rewrite(self, op: Operation, at: Cursor, vectors: list[SSAValue]) -> None:
        if op.name in ("scf.yield", "scf.condition"):
            op.operands = self._pieces(op.operands)
            return
        if op.regions:
            self._carry(op, at)
        elif op.name == "vector.shuffle":
            lanes = [lane for operand in op.operands for lane in self._lanes(operand)]
            self.cut[op.results[0]] = [lanes[max(pick, 0)] for pick in ops.mask_of(op)]
        elif op.name == "vector.load":
            self._load(op, at)
        elif op.name == "vector.reduction":
            surgery.redirect(op.results, [self._reduced(op, at)])
        elif op.name.startswith(_BY_LANE):
            self._by_lane(op, at, spans(ops.lanes_of(vectors[0]) or 1, self._sizes(op, *vectors)))
        elif op.name == "vector.extract" and len(op.operands) == 1:
            position: int = cast(Any, op.properties["static_position"]).get_values()[0]
            surgery.redirect(op.results, [element(at, self._lanes(op.operands[0])[position])])
        else:
            raise InvalidOp(op, "cannot be split into the vectors that OpenCL has")
        self._old.append(op)

    def _lanes(self, value: SSAValue) -> list[Lane]:
        """A constant is cut only as it is needed."""
        return self.cut.get(value) or lanes_in(self._pieces([value]))

    def _define(self, value: SSAValue, pieces: Sequence[SSAValue]) -> None:
        for piece in pieces:
            piece.name_hint = value.name_hint
        if len(pieces) == 1:
            surgery.redirect([value], pieces)
        else:
            self.cut[value] = lanes_in(pieces)

    def _load(self, op: Operation, at: Cursor) -> None:
        """An odd end is loaded with some of the lanes before it."""
        (buffer, index), result, lanes = op.operands, op.results[0], list[Lane]()
        count = ops.lanes_of(result) or 1
        sizes = [size for size in self._sizes(op, result) if size <= count]
        while left := count - len(lanes):
            size = min((size for size in sizes if size >= left), default=sizes[0])
            lanes += lanes_in([at.load(buffer, at.offset(index, min(len(lanes), count - size)), size)])[-left:]
        self.cut[result] = lanes

    def _by_lane(self, op: Operation, at: Cursor, parts: list[range]) -> None:
        made: dict[tuple[object, ...], Operation] = {}
        pieces: list[Operation] = []
        for span in parts:
            operands = [self.part(value, span) if ops.lanes_of(value) else value for value in op.operands]
            if op.name in _ADDRESSED:
                index = 2 if op.name == "vector.store" else 1
                operands[index] = at.offset(operands[index], span.start)
            if (key := (len(span), *operands)) not in made:
                types = [ops.shaped(ops.element_of(result), len(span)) for result in op.results]
                made[key] = at.add(_like(op, operands, types))
            pieces.append(made[key])
        for result in op.results:
            self._define(result, [piece.results[result.index] for piece in pieces])

    def _types(self, value: SSAValue) -> list[Any]:
        is_vector = ops.lanes_of(value)
        return [ops.shaped(ops.element_of(value), len(s)) for s in self._spans(value)] if is_vector else [value.type]

    def _carry(self, op: Operation, at: Cursor) -> None:
        """A loop or a branch gets a value for each piece."""
        new = at.add(_like(op, self._pieces(op.operands), [type for old in op.results for type in self._types(old)]))
        results = iter(new.results)
        for old in op.results:
            self._define(old, [next(results) for _ in self._types(old)])
        for region in list(op.regions):
            new.add_region(op.detach_region(region))
            for old in [value for block in region.blocks for value in block.args if len(self._types(value)) > 1]:
                self._define(old, [old.block.insert_arg(type, old.index) for type in self._types(old)])
                self._old_arguments.append(old)

    def _reduced(self, op: Operation, at: Cursor) -> SSAValue:
        """By halves, with the odd lanes last, as on a CPU."""
        whole, *rest = op.operands
        kind, lanes = cast(Any, op.properties["kind"]).data.value, self._lanes(whole)
        name = f"arith.{kind}" if kind.startswith(("min", "max")) else f"arith.{kind}{'fi'[ops.is_integer(whole)]}"
        is_test = ops.bits_of(whole) == 1 and kind in ("and", "or")
        while len(lanes) > 1 and not (is_test and len(lanes) in OPENCL_LANES):
            half = len(lanes) // 2
            rest += [element(at, lanes[-1])] if len(lanes) % 2 else []
            pairs = ([lanes[k + span.start : k + span.stop] for k in (0, half)] for span in spans(half, OPENCL_LANES))
            lanes = lanes_in([at.make(name, [vector(at, side) for side in pair]) for pair in pairs])
        if len(lanes) > 1:
            total = at.add(_like(op, [vector(at, lanes)], op.result_types)).results[0]
        else:
            total = element(at, lanes[0])
        return reduce(lambda a, b: at.make(name, [a, b]), rest, total)


def _like(op: Operation, operands: Sequence[SSAValue], types: Sequence[Any]) -> Operation:
    return op.create(operands=operands, result_types=types, properties=op.properties, attributes=op.attributes)
