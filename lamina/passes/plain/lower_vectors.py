"""Leaves a plain module with vectors of one axis, and with the `vector` ops that LLVM has."""

from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.passes.plain import lanes, transfers
from lamina.passes.plain.code import Code, change_types, replace


class PlainLowerVectorsPass(ModulePass):
    """Lays each vector out in one row. Its rearrangements become shuffles, and its transfers loads and stores.

    A transfer that is not along a dense last axis goes lane by lane, through a small buffer.
    """

    name = "plain-lower-vectors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = lanes.RULES | transfers.rules(has_dense_rows=not facts.get(op, facts.OVERLAPPING))
        rules |= lanes.STRICT_RULES if facts.get(op, facts.STRICT_FP) else {}
        written = list(op.walk())
        shapes = {inner: lanes.Shapes.of(inner) for inner in written if inner.name in rules}
        for inner in written:
            _lay_out(inner)
        for inner, shape in shapes.items():
            if (results := rules[inner.name](Code(inner), inner, shape)) is not None:
                replace(inner, [results] if isinstance(results, SSAValue) else results)


def _in_one_row(type: Attribute) -> Attribute:
    if not isinstance(type, VectorType):
        return type
    vector = cast(VectorType, type)
    return VectorType(vector.element_type, [vector.element_count()])


def _lay_out(op: Operation) -> None:
    change_types(op, _in_one_row)
    if op.name == "arith.constant" and isinstance(value := op.properties["value"], DenseIntOrFPElementsAttr):
        op.properties["value"] = DenseIntOrFPElementsAttr(cast(Any, op.results[0].type), value.data)
