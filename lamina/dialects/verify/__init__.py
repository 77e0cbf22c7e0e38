"""Verifies a whole module: each op, then the rules that span several, which an op's own verifier cannot see."""

from xdsl.dialects.builtin import ModuleOp

from lamina.dialects.verify.dominance import check_dominance
from lamina.dialects.verify.invalid import InvalidOp, blaming
from lamina.dialects.verify.module_facts import check_facts
from lamina.dialects.verify.pipelines import check_pipelines

__all__ = ["InvalidOp", "verify"]


def verify(module: ModuleOp) -> None:
    """Raises `InvalidOp` for the first fault."""
    check_dominance(module)
    for op in module.walk(region_first=True):  # an op's verifier may rely on the ops inside it
        with blaming(op):
            op.verify(verify_nested_ops=False)
    with blaming(module):
        check_facts(module)
    check_pipelines(module)
