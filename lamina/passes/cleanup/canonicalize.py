"""Applies the rules under `rules/` until none applies."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects.dominators import reverse_postorder, successors_of
from lamina.dialects.upstream import OPS
from lamina.dialects.verify import InvalidOp
from lamina.passes.cleanup.dce import remove_dead_code
from lamina.passes.cleanup.editor import CONSTANTS, Editor, Rule
from lamina.passes.cleanup.effects import is_closed
from lamina.passes.cleanup.plugin_patterns import apply_patterns, has_patterns
from lamina.passes.cleanup.rules import RULES
from lamina.passes.surgery import replace


@dataclass(frozen=True)
class CanonicalizePass(ModulePass):
    """Folds constants, applies identities, composes affine maps, simplifies control flow, and removes dead code.

    Constants move to the start of their function. A plugin's op is simplified by its own folder and patterns.
    """

    name = "canonicalize"

    max_iterations: int = 10
    """The most sweeps over the module, or -1 for no limit."""
    max_num_rewrites: int = -1
    """The most rewrites in one sweep, or -1 for no limit."""
    region_simplify: Literal["disabled", "normal", "aggressive"] = "normal"
    """`disabled` keeps unreachable blocks and unused block arguments. The other two are alike."""
    test_convergence: bool = False
    """Fails if the last sweep still changed something."""
    top_down: bool = True
    """Accepted as upstream's option. The order is always top-down."""
    disable_patterns: tuple[str, ...] = ()
    """Rules to leave out, by the names of their functions in `lamina.passes.cleanup.rules`."""
    enable_patterns: tuple[str, ...] = ()
    """The only rules to apply, if any are named."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = {name: [rule for rule in each if self._allows(rule.__name__)] for name, each in RULES.items()}
        settled: dict[Hashable, object] = {}
        for number in range(self.max_iterations) if self.max_iterations >= 0 else count():
            sweep = _Sweep(rules, self.max_num_rewrites, settled)
            sweep.enter(op, None)
            has_changed = (sweep.saw_patterns and apply_patterns(ctx, op)) or sweep.has_changed
            if has_changed or not number:
                has_changed |= remove_dead_code(op, keep_blocks=self.region_simplify == "disabled")
            if not has_changed:
                return
        if self.test_convergence:
            raise InvalidOp(op, f"did not converge within max-iterations={self.max_iterations}")

    def _allows(self, rule: str) -> bool:
        return rule not in self.disable_patterns and rule in (self.enable_patterns or (rule,))


class _Sweep:
    """Visits each op after those that define its operands, so that a chain of any length folds at once."""

    def __init__(self, rules: Mapping[str, Sequence[Rule]], limit: int, settled: dict[Hashable, object]) -> None:
        self._rules, self._limit, self._settled = rules, limit, settled
        self._rewrites = 0
        self.saw_patterns = self.has_changed = False

    def enter(self, holder: Operation, outer: Editor | None) -> None:
        for region in holder.regions:
            if entry := region.first_block:
                is_open = holder.name in OPS and not is_closed(type(holder))
                self._visit_region(region, entry, outer if outer and is_open else Editor(entry, self._settled))

    def _visit_region(self, region: Region, entry: Block, editor: Editor) -> None:
        """Leaves out the blocks that cannot be reached, where a value may be defined in terms of itself."""
        reached = {entry}
        for block in reverse_postorder(region):
            if block in reached and block.parent:
                self._visit_block(block, editor)
                reached.update(successors_of(block))

    def _visit_block(self, block: Block, editor: Editor) -> None:
        op = block.first_op
        while op is not None:
            previous, following = op.prev_op, op.next_op
            if op.name in CONSTANTS:
                self.has_changed |= editor.gather(op)
            elif self._visit(op, editor):
                following = previous.next_op if previous else block.first_op
            op = following

    def _visit(self, op: Operation, editor: Editor) -> bool:
        """Gives whether the op was rewritten, so that whatever now stands in its place needs a visit."""
        self.saw_patterns |= has_patterns(type(op))
        if self._rewrite(op, editor):
            return True
        if not op.regions or op.name == "vector.mask":  # under which an op means something else
            return False
        self.enter(op, editor)
        return self._rewrite(op, editor)

    def _rewrite(self, op: Operation, editor: Editor) -> bool:
        editor.op = op
        for rule in self._rules.get(op.name, ()) if self._rewrites != self._limit else ():
            if (outcome := rule(op, editor)) is None or outcome is False:
                continue
            if outcome is not True:
                replace(op, [outcome] if isinstance(outcome, SSAValue) else outcome)
            self._rewrites += 1
            self.has_changed = True
            return True
        return False
