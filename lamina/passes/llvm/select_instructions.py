"""Picks the instructions that LLVM would not find by itself."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.scf import ForOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.dialects import facts
from lamina.dialects.packed import DotOp
from lamina.passes import ops
from lamina.passes.llvm.arm import conversions, high_products, lookups, multiply_adds, narrows, partial_sums
from lamina.passes.llvm.arm.lane_operands import take_from_lanes
from lamina.passes.llvm.words import interleaved, loaded_word, spelled_out
from lamina.passes.llvm.x86.conversions import nearest_integer
from lamina.passes.llvm.x86.dot_products import dot_product
from lamina.passes.llvm.x86.high_products import high_product
from lamina.passes.llvm.x86.lane_order import in_unpacked_order
from lamina.passes.llvm.x86.lookups import table_lookup
from lamina.passes.llvm.x86.masks import all_or_any, wide_logic
from lamina.passes.llvm.x86.packs import pack, packed_channels
from lamina.passes.llvm.x86.partial_sums import partial_sum
from lamina.passes.llvm.x86.permutes import permuted_load, rearranged_load, widened_load
from lamina.passes.llvm.x86.updates import whole_store
from lamina.passes.llvm.x86.words import word_products
from lamina.target import Target

Rule = Callable[[Operation, Target], SSAValue | None]
"""Adds the ops that replace an op's result and gives their value, or changes nothing and gives None."""

_SUMS, _ELEMENTWISE = ("arith.addi", "arith.subi"), ("arith.", "math.")
_X86: Sequence[tuple[tuple[str, ...], Rule]] = [  # each for the ops whose names start so
    (("arith.addi",), interleaved),
    (("vector.broadcast",), loaded_word),
    (("arith.add", "packed."), word_products),
    (("vector.gather",), table_lookup),
    (("arith.ext", "arith.muli"), partial_sum),
    (_SUMS, partial(dot_product, bits=16)),
    (_ELEMENTWISE, partial(in_unpacked_order, bits=8)),
    (("arith.trunci",), high_product),
    (_SUMS, partial(dot_product, bits=32)),
    (_ELEMENTWISE, partial(in_unpacked_order, bits=16)),
    (("arith.extui",), widened_load),
    (("vector.shuffle",), rearranged_load),
    (("vector.shuffle",), permuted_load),  # after dot products, which leave shuffles
    (("vector.shuffle",), packed_channels),
    (("arith.trunci",), pack),
    (("arith.fptosi",), nearest_integer),
    (("arith.andi", "arith.ori"), wide_logic),
    (("vector.reduction",), all_or_any),
    (("arith.select",), whole_store),
]
_NEON: Sequence[tuple[tuple[str, ...], Rule]] = [
    (("arith.addi",), interleaved),
    (("arith.addi", "packed."), multiply_adds.word_products),
    (("vector.gather",), lookups.table_lookup),
    (("arith.extsi", "arith.muli"), multiply_adds.widening_product),
    (("arith.extui", "arith.extsi"), partial_sums.partial_sum),
    (("arith.shr",), high_products.high_product),
    (("arith.fptosi",), conversions.clamped_conversion),
    (("arith.trunci",), narrows.narrow),
]
_RULES = {"avx2": _X86, "neon": _NEON}  # by the feature that they need


class SelectInstructionsPass(ModulePass):
    """Takes narrowed vector code, and leaves `llvm.call_intrinsic` where a rule for AVX2, AVX-512 or NEON applies.

    Any other processor keeps the generic vectors.
    """

    name = "select-instructions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = facts.target(op)
        for loop in [inner for inner in op.walk() if isinstance(inner, ForOp)] if target.multiplies_by_lanes else ():
            take_from_lanes(loop, target)
        blocks = dict.fromkeys(inner.parent for inner in op.walk() if _has_lanes(inner))
        rules = [rule for feature, some in _RULES.items() if target.has(feature) for rule in some]
        for block in filter(None, blocks):
            for names, rule in rules:
                _apply(rule, names, block, target)
        for dot in [inner for inner in op.walk() if isinstance(inner, DotOp)]:
            Rewriter.replace_op(dot, [], [spelled_out(dot)])


def _has_lanes(op: Operation) -> bool:
    return op.name == "vector.reduction" or any(map(ops.lanes_of, op.results))


def _apply(rule: Rule, names: tuple[str, ...], block: Block, target: Target) -> None:
    changed = False
    for op in [op for op in block.ops if op.name.startswith(names) and _has_lanes(op)]:
        if value := rule(op, target):
            if facts.RANGE in op.attributes and isinstance(value.owner, Operation):
                value.owner.attributes[facts.RANGE] = op.attributes[facts.RANGE]
            op.results[0].replace_all_uses_with(value)
            changed = True
    if changed:
        ops.erase_unused(block)
