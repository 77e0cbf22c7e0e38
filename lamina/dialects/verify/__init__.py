"""Verifies a whole module: each op, then the rules that span several, which an op's own verifier cannot see."""

from xdsl.dialects.builtin import ModuleOp

from lamina.dialects.verify.affine_operands import check_affine_operands
from lamina.dialects.verify.dominance import check_dominance
from lamina.dialects.verify.invalid import InvalidOp, blaming
from lamina.dialects.verify.marks import check_marks
from lamina.dialects.verify.module_facts import check_facts
from lamina.dialects.verify.operations import Passed, check_operations
from lamina.dialects.verify.pipelines import check_pipelines
from lamina.dialects.verify.symbols import check_symbol_definitions, check_symbol_uses

__all__ = ["InvalidOp", "Passed", "verify"]


def verify(module: ModuleOp, passed: Passed | None = None) -> None:
    """Raises `InvalidOp` for the first fault. Calls that share `passed` save checking the same ops again."""
    in_order = check_dominance(module)
    check_symbol_definitions(in_order)
    check_operations(module, {} if passed is None else passed)
    check_symbol_uses(in_order)
    check_affine_operands(in_order)
    check_marks(in_order)
    with blaming(module):
        check_facts(module)
    check_pipelines(module, {op.name for op in in_order})
