"""The rules for NEON, in order."""

from lamina.passes.llvm.arm.conversions import clamped_conversion
from lamina.passes.llvm.arm.high_products import high_product
from lamina.passes.llvm.arm.lookups import table_lookup
from lamina.passes.llvm.arm.multiply_adds import widening_product, word_product
from lamina.passes.llvm.arm.narrows import narrow
from lamina.passes.llvm.arm.partial_sums import partial_sum
from lamina.passes.llvm.rules import Rules
from lamina.passes.llvm.words import interleaved

RULES: Rules = [
    (("arith.addi",), interleaved),
    (("arith.addi",), word_product),
    (("packed.",), word_product),
    (("vector.gather",), table_lookup),
    (("arith.extsi", "arith.muli"), widening_product),
    (("arith.extui", "arith.extsi"), partial_sum),
    (("arith.shr",), high_product),
    (("arith.fptosi",), clamped_conversion),
    (("arith.trunci",), narrow),
]
