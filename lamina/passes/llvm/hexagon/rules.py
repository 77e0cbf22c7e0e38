"""The rules for HVX, in order."""

from lamina.passes.llvm.hexagon.lookups import table_lookup
from lamina.passes.llvm.hexagon.masks import chosen_mask
from lamina.passes.llvm.hexagon.products import word_products
from lamina.passes.llvm.hexagon.scalar_loops import moved_as_integers
from lamina.passes.llvm.hexagon.word_pairs import in_word_pairs
from lamina.passes.llvm.rules import Rules
from lamina.passes.llvm.words import interleaved

RULES: Rules = [
    (("arith.addi",), interleaved),
    (("arith.addi", "packed."), word_products),
    (("vector.gather",), table_lookup),
    (("arith.",), in_word_pairs),
    (("arith.select",), chosen_mask),
    (("vector.shuffle",), moved_as_integers),
]
