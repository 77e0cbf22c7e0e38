"""The rules for AVX2 and AVX-512, in order."""

from functools import partial

from lamina.passes.llvm.rules import Rules
from lamina.passes.llvm.words import interleaved, loaded_word
from lamina.passes.llvm.x86.conversions import nearest_integer
from lamina.passes.llvm.x86.dot_products import dot_product
from lamina.passes.llvm.x86.high_products import high_product
from lamina.passes.llvm.x86.lane_order import in_unpacked_order
from lamina.passes.llvm.x86.lookups import table_lookup
from lamina.passes.llvm.x86.masks import all_or_any, wide_logic
from lamina.passes.llvm.x86.packs import pack, packed_channels
from lamina.passes.llvm.x86.partial_sums import partial_sum
from lamina.passes.llvm.x86.permutes import permuted_load, rearranged_load, widened_load
from lamina.passes.llvm.x86.roots import inverse_root
from lamina.passes.llvm.x86.updates import whole_store
from lamina.passes.llvm.x86.words import word_products

_SUMS, _ELEMENTWISE = ("arith.addi", "arith.subi"), ("arith.", "math.")
RULES: Rules = [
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
    (("arith.divf",), inverse_root),
    (("arith.andi", "arith.ori"), wide_logic),
    (("vector.reduction",), all_or_any),
    (("arith.select",), whole_store),
]
