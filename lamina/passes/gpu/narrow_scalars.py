"""Gives a kernel's scalar integers the types that its author would have."""

from collections import defaultdict
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, i32
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.expr import Expr, terms_of
from lamina.analysis.ranges import FULL, Range, hull
from lamina.dialects import facts
from lamina.dialects.symbols import Symbols
from lamina.dialects.upstream.gpu import LaunchFuncOp
from lamina.dialects.upstream.gpu_kernels import FuncOp, PlaceOp
from lamina.passes import ops, surgery
from lamina.passes.cursor import Cursor
from lamina.passes.gpu.launches import device_target
from lamina.passes.lifting import Lifter
from lamina.passes.vector.narrowing import fits, is_arithmetic
from lamina.passes.vector.words import Words, as_address
from lamina.scalars import I64

_ACCESSES = ("memref.load", "memref.store", "memref.atomic_rmw", "vector.load", "vector.store")
_RECENT_SUMS = 32
_COUNTS = {"gpu.block_id": 0, "gpu.thread_id": 3}  # where a launch has how many there are


class GpuNarrowScalarsPass(ModulePass):
    """Takes kernels whose scalars have 64 bits, and on a GPU leaves them with 32 where ranges or users allow.

    That goes for counters and parameters too, and for every index of an element, since a GPU's buffers are limited. On
    any device equal values are computed once, and what cannot overflow is marked `nsw`.
    """

    name = "gpu-narrow-scalars"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        bits, lift = 32 if device_target(op).gpu else 64, Lifter()
        symbols, launches = Symbols(), defaultdict[Operation | None, list[LaunchFuncOp]](list)
        for launch in (each for each in op.walk() if isinstance(each, LaunchFuncOp)):
            launches[symbols.find(launch, launch.kernel)].append(launch)
        for kernel in [each for each in op.walk() if isinstance(each, FuncOp) and len(each.body.blocks) == 1]:
            if launches[kernel]:
                _state_ranges(kernel, launches[kernel], lift)
            _ScalarWords(kernel, bits).rewrite()
            _narrow_parameters(kernel, launches[kernel])
            _drop_unused_parameters(kernel, launches[kernel])


def _state_ranges(kernel: FuncOp, launches: list[LaunchFuncOp], lift: Lifter) -> None:
    """Of its parameters and of a thread's place, from all its launches."""

    def given(position: int) -> Range:
        return hull(lift(launch.operands[position]).range for launch in launches)

    def marks(position: int, parameter: SSAValue) -> DictionaryAttr:
        known = given(6 + position) if _is_scalar(parameter) and ops.bits_of(parameter) == 64 else FULL[I64]
        return DictionaryAttr({} if known == FULL[I64] else {facts.RANGE: facts.to_attribute(known[:2])})

    kernel.arg_attrs = ArrayAttr(marks(*pair) for pair in enumerate(kernel.parameters))
    for op in kernel.walk():
        if isinstance(op, PlaceOp) and op.name in _COUNTS:
            facts.put(op, facts.RANGE, (0, max(given(_COUNTS[op.name] + op.axis).hi - 1, 0)))


def _narrow_parameters(kernel: FuncOp, launches: list[LaunchFuncOp]) -> None:
    """The host drops the high bits of those that the kernel only drops them from."""
    for position, parameter in enumerate(kernel.parameters):
        users = [use.operation for use in parameter.uses]
        if users and all(op.name in ("arith.trunci", "arith.index_cast") and op.result_types == (i32,) for op in users):
            name = parameter.name_hint or users[0].results[0].name_hint
            narrow = Rewriter.replace_value_with_new_type(parameter, i32)
            narrow.name_hint = name
            for op in users:
                surgery.replace(op, [narrow])
            for launch in launches:
                place = len(launch.operands) - len(launch.arguments) + position
                launch.operands[place] = Cursor(launch).cast(users[0].name, launch.operands[place], i32)


def _drop_unused_parameters(kernel: FuncOp, launches: list[LaunchFuncOp]) -> None:
    parameters = [*kernel.parameters]
    kept = [position for position, value in enumerate(parameters) if value.first_use or not _is_scalar(value)]
    for launch in launches:
        new = LaunchFuncOp.of(launch.kernel, launch.grid, launch.block_size, [launch.arguments[k] for k in kept])
        Cursor(launch).add(new).attributes.update(launch.attributes)
        surgery.erase(launch)
    for value in set(parameters).difference(parameters[k] for k in kept):
        kernel.body.block.erase_arg(cast(BlockArgument, value))
    if marks := cast(ArrayAttr[DictionaryAttr] | None, kernel.arg_attrs):
        kernel.arg_attrs = ArrayAttr(marks.data[k] for k in kept)
    kernel.function_type = FunctionType.from_lists([parameters[k].type for k in kept], [])


def _is_scalar(value: SSAValue) -> bool:
    return value.type.name in ("index", "integer_type")


class _ScalarWords(Words):
    """Each value is computed where it was, under its old name."""

    def __init__(self, kernel: FuncOp, bits: int) -> None:
        super().__init__(kernel, bits)
        self.sums: list[Expr] = []
        self.defined_before: dict[Operation, dict[SSAValue, Expr]] = {}
        for op in kernel.body.walk():
            defined = op.prev_op.results if op.prev_op else cast(Block, op.parent).args
            self.defined_before[op] = {value: self.lift(value) for value in defined if _is_scalar(value)}

    def is_rewritten(self, value: SSAValue) -> bool:
        return _is_scalar(value) and is_arithmetic(value)

    def is_root(self, op: Operation, position: int) -> bool:
        operand = op.operands[position]
        return self.is_rewritten(operand) or (_is_scalar(operand) and ops.bits_of(operand) == 64)

    def root_of(self, op: Operation, position: int) -> Expr:
        root = super().root_of(op, position)
        is_address = op.name in _ACCESSES and position == len(op.operands) - 1
        return as_address(root) if is_address and self.least_bits == 32 else root

    def root_bits(self, op: Operation, position: int, root: Expr) -> int:
        operand = op.operands[position]
        if op.name == "scf.for" and position < 3 and ops.bits_of(operand) == 64:
            start, stop, step = (self.roots.get(op, {}).get(k) or self.lift(op.operands[k]) for k in range(3))
            reach = Range(min(start.range.lo, stop.range.lo), max(start.range.hi, stop.range.hi) + step.range.hi)
            return self.least_bits if fits(reach, 32) and step.range.lo > 0 else 64
        return (
            self.least_bits
            if operand.type == ops.INDEX and fits(root.range, 32)
            else super().root_bits(op, position, root)
        )

    def rewrite_op(self, op: Operation) -> None:
        for value, expr in self.defined_before.get(op, {}).items():
            self._compute_here(value, expr)
        types = op.operand_types
        widths = {position: self.root_bits(op, position, root) for position, root in self.roots.get(op, {}).items()}
        for position, root in self.roots.get(op, {}).items():
            self.compute_all(root, None)
            op.operands[position] = self.value(root, widths[position], None)
        if op.name == "scf.for" and 0 in widths:
            self._retype_counter(op.regions[0].block.args[0], op.operands[0])
        for position in widths:
            if types[position] == ops.INDEX and not (op.name == "scf.for" and position < 3):
                op.operands[position] = self._as_index(self.roots[op][position], op.operands[position])

    def terms(self, expr: Expr) -> tuple[dict[Expr, int], int]:
        """With the longest of the recent sums that is a part of this one in the place of its terms."""
        (terms, constant), bits = terms_of(expr), self.widths[expr]
        for part in sorted(self.sums[-_RECENT_SUMS:], key=lambda part: -len(part.args)):
            inner, offset = terms_of(part)
            sign = 1 if terms.get(part.args[0]) == inner[part.args[0]] else -1
            is_there = self.widths[part] == bits and (part, bits, None) in self.values and fits(part.range, bits)
            if is_there and all(terms.get(term) == sign * c for term, c in inner.items()):
                return {part: sign} | {t: c for t, c in terms.items() if t not in inner}, constant - sign * offset
        return terms, constant

    def compute(self, expr: Expr, lanes: int | None) -> SSAValue:
        value = super().compute(expr, lanes)
        if expr.op == "sum" and len(expr.args) > 1:
            self.sums.append(expr)
        return value

    def _compute_here(self, old: SSAValue, expr: Expr) -> None:
        if expr in self.widths and not expr.is_constant:
            self.compute_all(expr, None)
            new = self.values[expr, self.widths[expr], None]
            if new.name_hint is None and old.name_hint and not isinstance(old, BlockArgument):
                new.name_hint, old.name_hint = old.name_hint, None

    def _retype_counter(self, counter: BlockArgument, like: SSAValue) -> None:
        """Its old users will be gone."""
        leaf, block = self.lift(counter), counter.block
        new = block.insert_arg(like.type, 0)
        new.name_hint, self.lift.sources[leaf] = counter.name_hint, new
        stand_in = Cursor(cast(Operation, block.first_op)).constant(0, counter.type)
        surgery.redirect([counter], [stand_in])
        block.erase_arg(counter)

    def _as_index(self, root: Expr, value: SSAValue) -> SSAValue:
        return (
            self.at.constant(root.data, ops.INDEX)
            if root.is_constant
            else self.at.cast("arith.index_cast", value, ops.INDEX)
        )

    def leaf(self, expr: Expr, bits: int) -> SSAValue:
        source = self.lift.sources[expr]
        if source.type == ops.INDEX:
            return self.at.cast("arith.index_cast", source, ops.integer(bits))
        return super().leaf(expr, bits)
