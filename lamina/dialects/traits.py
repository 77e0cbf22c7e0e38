"""Questions about an op's traits, asked once for each class. xDSL searches them anew at every call."""

from functools import cache

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Operation, OpTrait


@cache
def has_trait(kind: type[Operation], trait: type[OpTrait]) -> bool:
    """An unregistered op has none."""
    return kind.has_trait(trait, value_if_unregistered=False)


@cache
def may_have_trait(kind: type[Operation], trait: type[OpTrait]) -> bool:
    return issubclass(kind, UnregisteredOp) or kind.has_trait(trait)
