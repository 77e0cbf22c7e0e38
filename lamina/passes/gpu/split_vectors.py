"""Cuts vectors into those that OpenCL has."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects.upstream.defining import constant_of, element_of, lanes_of
from lamina.dialects.upstream.gpu_kernels import FuncOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops
from lamina.passes.cleanup import surgery
from lamina.passes.vector.cursor import Cursor
from lamina.target import OPENCL_LANES

Lane = tuple[SSAValue, int]
_ADDRESSED = ("vector.store", "vector.maskedload", "vector.maskedstore")  # by their first lane
_BY_LANE = ("arith.", "math.", "vector.broadcast", "vector.gather", "vector.scatter", *_ADDRESSED)


class GpuSplitVectorsPass(ModulePass):
    """Leaves kernels with vectors of 1, 2, 3, 4, 8 or 16 lanes, and with reductions only of masks."""

    name = "gpu-split-vectors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in [each for each in op.walk() if isinstance(each, FuncOp)]:
            _Splitter().split(kernel)


def _spans(lanes: int) -> list[range]:
    """The lanes of each piece."""
    sizes: list[int] = []
    while left := lanes - sum(sizes):
        sizes.append(next(size for size in OPENCL_LANES if size <= left))
    return [range(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)]


def _is_split(value: SSAValue) -> bool:
    return (ops.lanes_of(value) or 1) not in OPENCL_LANES


def _piece_types(type: Attribute) -> list[Attribute]:
    lanes = lanes_of(type)
    return [ops.shaped(element_of(type), len(span)) for span in _spans(lanes)] if lanes else [type]


class _Splitter:
    """A split vector is known by where each of its lanes is. Its pieces are put together when something needs them."""

    def __init__(self) -> None:
        self._lanes: dict[SSAValue, list[Lane]] = {}
        self._pieces: dict[SSAValue, list[SSAValue]] = {}
        self._old: list[Operation] = []
        self._old_arguments: list[tuple[Block, SSAValue]] = []

    def split(self, kernel: FuncOp) -> None:
        for op in list(kernel.body.walk()):
            arguments = (value for region in op.regions for block in region.blocks for value in block.args)
            if op.name == "vector.reduction" or any(map(_is_split, (*op.operands, *op.results, *arguments))):
                self._rewrite(op, Cursor(op))
        for op in reversed(self._old):
            surgery.erase(op)
        for block, argument in self._old_arguments:
            block.erase_arg(cast(Any, argument))
        ops.erase_unused(kernel)

    def _rewrite(self, op: Operation, at: Cursor) -> None:
        if op.name in ("scf.yield", "scf.condition"):
            op.operands = [piece for operand in op.operands for piece in self.pieces(operand)]
            return
        if op.regions:
            self._carry(op, at)
        elif op.name == "vector.shuffle":
            lanes = [lane for operand in op.operands for lane in self.lanes(operand)]
            self._define(op.results[0], [lanes[max(pick, 0)] for pick in ops.mask_of(op)])
        elif op.name == "vector.load":
            self._load(op, at)
        elif op.name == "vector.reduction":
            surgery.redirect(op.results, [self._reduced(op, at)])
        elif op.name == "arith.constant":
            self._constant(op.results[0], at)
        elif op.name.startswith(_BY_LANE):
            self._by_lane(op, at)
        else:
            raise InvalidOp(op, "cannot be split into the vectors that OpenCL has")
        self._old.append(op)

    def lanes(self, value: SSAValue) -> list[Lane]:
        return self._lanes.get(value) or _lanes_of([value])

    def pieces(self, value: SSAValue) -> list[SSAValue]:
        if value in self._lanes and value not in self._pieces:
            lanes, at = self._lanes[value], Cursor(value.owner)
            self._pieces[value] = [_vector(at, lanes[span.start : span.stop]) for span in _spans(len(lanes))]
        return self._pieces.get(value, [value])

    def _define(self, value: SSAValue, lanes: list[Lane]) -> None:
        if _is_split(value):
            self._lanes[value] = lanes
        else:
            surgery.redirect([value], [_vector(Cursor(value.owner), lanes)])

    def _define_pieces(self, value: SSAValue, pieces: Sequence[SSAValue]) -> None:
        for piece in pieces:
            piece.name_hint = value.name_hint
        if _is_split(value):
            self._lanes[value], self._pieces[value] = _lanes_of(pieces), list(pieces)
        else:
            surgery.redirect([value], pieces)

    def _constant(self, value: SSAValue, at: Cursor) -> None:
        spans, element = _spans(ops.lanes_of(value) or 1), ops.element_of(value)
        if (number := constant_of(value)) is not None:
            splats = {size: at.constant(number, element, size) for size in dict.fromkeys(map(len, spans))}
            self._define_pieces(value, [splats[len(span)] for span in spans])
        else:
            numbers = cast(Any, ops.owner(value).properties["value"]).get_values()
            self._define_pieces(value, [at.constant(numbers[s.start : s.stop], element, len(s)) for s in spans])

    def _load(self, op: Operation, at: Cursor) -> None:
        """An odd end is loaded with some of the lanes before it."""
        (buffer, index), count, lanes = op.operands, ops.lanes_of(op.results[0]) or 1, list[Lane]()
        while left := count - len(lanes):
            sizes = [size for size in OPENCL_LANES if size <= count]
            size = min((size for size in sizes if size >= left), default=sizes[0])
            piece = at.load(buffer, at.offset(index, min(len(lanes), count - size)), size)
            lanes += _lanes_of([piece])[-left:]
        self._define(op.results[0], lanes)

    def _by_lane(self, op: Operation, at: Cursor) -> None:
        count = next(ops.lanes_of(value) or 1 for value in (*op.results, *op.operands) if _is_split(value))
        made: dict[tuple[object, ...], Operation] = {}
        results: list[SSAValue] = []
        for number, span in enumerate(_spans(count)):
            operands = [self.pieces(value)[number] if _is_split(value) else value for value in op.operands]
            if op.name in _ADDRESSED:
                index = 2 if op.name == "vector.store" else 1
                operands[index] = at.offset(operands[index], span.start)
            if (key := (len(span), *operands)) not in made:
                types = [ops.shaped(ops.element_of(result), len(span)) for result in op.results]
                made[key] = at.add(_like(op, operands, types))
            results += made[key].results
        if results:
            self._define_pieces(op.results[0], results)

    def _carry(self, op: Operation, at: Cursor) -> None:
        """A loop or a branch gets a value for each piece."""
        operands = [piece for operand in op.operands for piece in self.pieces(operand)]
        new = at.add(_like(op, operands, [piece for type in op.result_types for piece in _piece_types(type)]))
        results = iter(new.results)
        for old in op.results:
            self._define_pieces(old, [next(results) for _ in _piece_types(old.type)])
        for region in list(op.regions):
            new.add_region(op.detach_region(region))
            for block in region.blocks:
                for old in [argument for argument in block.args if _is_split(argument)]:
                    self._define_pieces(old, [block.insert_arg(type, old.index) for type in _piece_types(old.type)])
                    self._old_arguments.append((block, old))

    def _reduced(self, op: Operation, at: Cursor) -> SSAValue:
        """By halves, with the odd lanes last, as on a CPU."""
        vector, *rest = op.operands
        kind, lanes = cast(Any, op.properties["kind"]).data.value, self.lanes(vector)
        name = f"arith.{kind}" if kind.startswith(("min", "max")) else f"arith.{kind}{'fi'[ops.is_integer(vector)]}"
        is_test = ops.bits_of(vector) == 1 and kind in ("and", "or")
        while len(lanes) > 1 and not (is_test and len(lanes) in OPENCL_LANES):
            half = len(lanes) // 2
            rest += [_element(at, lanes[-1])] if len(lanes) % 2 else []
            pairs = ([lanes[first + span.start : first + span.stop] for first in (0, half)] for span in _spans(half))
            lanes = _lanes_of([at.make(name, [_vector(at, side) for side in pair]) for pair in pairs])
        if len(lanes) > 1:
            total = at.add(_like(op, [_vector(at, lanes)], op.result_types)).results[0]
        else:
            total = _element(at, lanes[0])
        return reduce(lambda a, b: at.make(name, [a, b]), rest, total)


def _like(op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]) -> Operation:
    return op.create(operands=operands, result_types=types, properties=op.properties, attributes=op.attributes)


def _lanes_of(pieces: Iterable[SSAValue]) -> list[Lane]:
    return [(piece, lane) for piece in pieces for lane in range(ops.lanes_of(piece) or 1)]


def _element(at: Cursor, lane: Lane) -> SSAValue:
    position = DenseArrayBase.from_list(i64, [lane[1]])
    return at.make("vector.extract", [lane[0]], ops.element_of(lane[0]), static_position=position)


def _vector(at: Cursor, lanes: Sequence[Lane]) -> SSAValue:
    sources = list(dict.fromkeys(piece for piece, _ in lanes))
    if len(sources) == 1:
        return at.pick(sources[0], [lane for _, lane in lanes])
    if len(sources) > 2:
        type = ops.shaped(ops.element_of(sources[0]), len(lanes))
        return at.make("vector.from_elements", [_element(at, lane) for lane in lanes], type)
    second = ops.lanes_of(sources[0]) or 1
    return at.shuffle(sources[0], sources[1], [lane if piece is sources[0] else second + lane for piece, lane in lanes])
