"""Computes the extents that a signature gives as formulas, with the code generator that programs use."""

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Region, SSAValue

from lamina.analysis.algebra import apply
from lamina.analysis.expr import Expr, const, symbol
from lamina.analysis.ranges import FULL
from lamina.passes.llvm.builder import FunctionBuilder
from lamina.passes.llvm.convert_to_llvm import RULES
from lamina.passes.llvm.function import STATUS, Function, Program
from lamina.passes.llvm.function import symbol as function_symbol
from lamina.passes.scalar_code import ScalarCode
from lamina.scalars import BOOL, F64, I64, Element
from lamina.signature import Extent
from lamina.target import Target

Scalars = Mapping[str, tuple[Element, SSAValue]]
"""Each size and scalar parameter's type, and its value as the entry point takes it."""


def computed(b: FunctionBuilder, target: Target, extents: Sequence[Extent], scalars: Scalars) -> list[SSAValue]:
    block = Block(arg_types=[value.type for _, value in scalars.values()])
    code, leaves = ScalarCode(block, strict_fp=True), dict[str, Expr]()
    for (label, (element, _)), argument in zip(scalars.items(), block.args, strict=True):
        leaves[label] = leaf = symbol(label, element.reads_as, FULL[element])
        code.bind(leaf, code.widen(argument, BOOL, leaf.range) if element is BOOL else argument)
    code.note_extents(exprs := [_expression(extent, leaves) for extent in extents])
    code.add(func.ReturnOp(*code.values(exprs)))
    source = func.FuncOp("extents", (block.arg_types, [i64] * len(extents)), Region(block))
    Function(Program(RULES, target, {}, False, False, module=b.module), source, is_entry=False).convert_body()

    results = [b.stack_slot(i64) for _ in extents]
    b.call(function_symbol("extents"), [*(value for _, value in scalars.values()), *results, 1], STATUS)
    return [b.load(result) for result in results]


def _expression(extent: Extent, leaves: Mapping[str, Expr]) -> Expr:
    if isinstance(extent, list):
        return apply(cast(str, extent[0]), *(_expression(operand, leaves) for operand in extent[1:]))
    return leaves[extent] if isinstance(extent, str) else const(extent, I64 if isinstance(extent, int) else F64)
