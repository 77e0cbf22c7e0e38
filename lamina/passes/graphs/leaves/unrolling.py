"""Writes an instance's short loops out, so that its small buffers can live in registers and its tables in the code."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine.forms import Reader
from lamina.dialects.symbols import Symbols
from lamina.dialects.upstream.defining import constant_of
from lamina.dialects.upstream.memref import GlobalOp
from lamina.passes import ops, surgery
from lamina.passes.plain.code import Code, shape_of

_MAX_ROUNDS = 32
_MAX_OPS = 1500  # of one loop, once it is written out


def constant_rounds(loop: Operation) -> range | None:
    bounds: list[Any] = [constant_of(bound) for bound in loop.operands[:3]] if loop.name == "scf.for" else [None]
    return None if None in bounds or bounds[2] <= 0 or bounds[1] - bounds[0] > sys.maxsize else range(*bounds)


def fold_tables(leaf: Operation) -> None:
    """Makes constants of what short loops read from constant globals. Subscripts from those are then affine."""
    symbols = Symbols()

    def table_of(op: Operation) -> Any:
        getter: Any = op.operands[0].owner if op.name == "memref.load" else None
        if isinstance(getter, Operation) and getter.name == "memref.get_global":
            table = symbols.find(getter, cast(Any, getter).name_)
            if (
                isinstance(table, GlobalOp)
                and table.constant
                and isinstance(table.initial_value, DenseIntOrFPElementsAttr)
            ):
                return table.initial_value
        return None

    _unroll_short_loops(leaf, lambda op: table_of(op) is not None)
    reader, contents = Reader(arithmetic=True), dict[int, Sequence[float]]()
    for op, table in [(op, table) for op in leaf.walk() if (table := table_of(op)) is not None]:
        place, shape = [reader.value(index).constant for index in op.operands[1:]], shape_of(op.operands[0])
        if all(k is not None and 0 <= k < extent for k, extent in zip(place, shape, strict=True)):
            position = sum((k or 0) * math.prod(shape[axis + 1 :]) for axis, k in enumerate(place))
            numbers = contents.get(id(table)) or contents.setdefault(id(table), table.get_values())
            _fold(op, numbers[position % len(numbers)])


def _fold(op: Operation, number: float) -> None:
    casts = [use.operation for use in op.results[0].uses if use.operation.name in ("arith.index_cast", "arith.extsi")]
    for cast_op in (each for each in casts if 1 < ops.bits_of(each.operands[0]) <= ops.bits_of(each.results[0])):
        _fold(cast_op, number)
    surgery.replace(op, [Code(op).constant(number, op.results[0].type)])


def is_fixed_buffer(value: SSAValue) -> bool:
    """Whether it is a flat allocation of constant size."""
    source = value.owner
    return isinstance(source, Operation) and source.name == "memref.alloc" and all(map(constant_of, source.operands))


def unroll_over_buffers(instances: Operation) -> None:
    """The loops that pick elements of such buffers."""
    _unroll_short_loops(
        instances, lambda op: op.name in ("memref.load", "memref.store") and is_fixed_buffer(op.operands[-2])
    )


def _unroll_short_loops(root: Operation, gains: Callable[[Operation], bool]) -> None:
    """From the inside out."""
    for loop in list(root.regions[0].walk(region_first=True)):
        if (rounds := constant_rounds(loop)) is None or rounds[_MAX_ROUNDS:]:
            continue
        inner = list(loop.regions[0].walk())
        is_innermost = not any(op.name in ("scf.for", "scf.while") for op in inner)
        if is_innermost and len(rounds) * len(inner) <= _MAX_OPS and any(map(gains, inner)):
            _unroll(loop, rounds)


def _unroll(loop: Operation, rounds: range) -> None:
    code, body = Code(loop), loop.regions[0].block
    carried: list[SSAValue] = [*loop.operands[3:]]
    *copied, end = body.ops
    for round in rounds:
        values: dict[SSAValue, SSAValue] = dict(
            zip(body.args, [code.constant(round, body.args[0].type), *carried], strict=True)
        )
        for op in copied:
            code.add(op.clone(values))
        carried = [values.get(value, value) for value in end.operands]
    surgery.replace(loop, carried)
