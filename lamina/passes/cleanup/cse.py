"""Finds ops that repeat an earlier one."""

from collections.abc import Hashable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.traits import Commutative, IsTerminator

from lamina.dialects.dominators import dominator_tree
from lamina.dialects.traits import has_trait
from lamina.passes.cleanup.effects import Effect, effect_of, is_closed
from lamina.passes.surgery import erase, replace

_Known = dict[Hashable, Operation]


class CsePass(ModulePass):
    """Computes equal ops once, and removes unused ones that have no effect.

    An op without effects takes the results of an equal one that dominates it. A read takes those of an equal read in
    its block, if nothing between them may write.
    """

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _Merger().merge_in(op.body, {})


class _Merger:
    def __init__(self) -> None:
        self._numbers: dict[Attribute, int] = {}
        self._numbers_by_id: dict[int, int] = {}
        self._numbered: list[Attribute] = []  # so that no id is used again

    def merge_in(self, region: Region, known: _Known) -> None:
        """Walks the dominator tree. A number among the pending steps is the size to which `known` goes back."""
        if (entry := region.first_block) is None:
            return
        children = dominator_tree(region)
        pending: list[Block | int] = [entry]
        while pending:
            if isinstance(step := pending.pop(), int):
                while len(known) > step:
                    known.popitem()
            else:
                pending += [len(known), *reversed(children[step])]
                self._merge_in_block(step, known)

    def _merge_in_block(self, block: Block, known: _Known) -> None:
        reads: _Known = {}
        for op in list(block.ops):
            if op.regions and op.name != "vector.mask":  # under which an op means something else
                for region in op.regions:
                    self.merge_in(region, {} if is_closed(type(op)) else known)
            if (effect := effect_of(op)) is Effect.ANY:
                reads.clear()
            elif has_trait(type(op), IsTerminator):
                break
            elif all(result.first_use is None for result in op.results):
                erase(op)
            elif effect is not Effect.ALLOCATES and op.name != "image.stage":  # an update may change either stage
                first = (known if effect is Effect.NONE else reads).setdefault(self._form(op, {}), op)
                if first is not op:
                    replace(op, first.results)

    def _form(self, op: Operation, local: dict[int, int]) -> Hashable:
        """Equal for ops that compute the same. `local` gives the values inside regions numbers below zero."""
        operands = [local.get(id(value)) or id(value) for value in op.operands]
        if has_trait(type(op), Commutative):
            operands.sort()
        number = self._number
        return (
            type(op),
            *operands,
            tuple([number(result.type) for result in op.results]),
            frozenset([(key, number(value)) for key, value in op.properties.items()]),
            frozenset([(key, number(value)) for key, value in op.attributes.items()]),
            *[self._region_form(region, local) for region in op.regions],
        )

    def _region_form(self, region: Region, local: dict[int, int]) -> Hashable:
        if (block := region.first_block) is None or block is not region.last_block:
            return block
        forms: list[Hashable] = [tuple(map(self._number, block.arg_types))]
        for value in (*block.args, *(result for op in block.ops for result in op.results)):
            local[id(value)] = -1 - len(local)
        return (*forms, *(self._form(op, local) for op in block.ops))

    def _number(self, attribute: Attribute) -> int:
        """One number for equal attributes, which are slow to hash."""
        if (number := self._numbers_by_id.get(id(attribute))) is None:
            number = self._numbers_by_id[id(attribute)] = self._numbers.setdefault(attribute, len(self._numbers))
            self._numbered.append(attribute)
        return number
