"""Picks the instructions that LLVM would not find by itself."""

from collections.abc import Callable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.llvm.x86.dot_products import dot_product
from lamina.passes.llvm.x86.high_products import high_product
from lamina.passes.llvm.x86.lookups import table_lookup
from lamina.passes.llvm.x86.packs import pack
from lamina.passes.llvm.x86.permutes import permuted_load
from lamina.target import Target

Rule = Callable[[Operation, Target], SSAValue | None]
"""Adds the ops that replace an op's result and gives their value, or changes nothing and gives None."""

_X86: Sequence[tuple[tuple[str, ...], Rule]] = [
    (("arith.addi", "arith.subi"), dot_product),
    (("vector.gather",), table_lookup),
    (("vector.shuffle",), permuted_load),  # after dot products, which leave shuffles
    (("arith.trunci",), high_product),
    (("arith.trunci",), pack),
]


class SelectInstructionsPass(ModulePass):
    """Takes narrowed vector code, and leaves `llvm.call_intrinsic` where a rule for AVX2 or AVX-512 applies.

    Any other processor keeps the generic vectors.
    """

    name = "select-instructions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = facts.target(op)
        for names, rule in _X86 if target.has("avx2") else ():
            found = [inner for inner in op.walk() if inner.name in names and ops.lanes_of(inner.results[0])]
            replaced = [(inner, value) for inner in found if (value := rule(inner, target))]
            for inner, value in replaced:
                inner.results[0].replace_all_uses_with(value)
            if replaced:
                ops.erase_unused(op)
