"""What an op does besides giving its results."""

from collections.abc import Iterable
from enum import IntEnum
from functools import cache

from xdsl.ir import Operation
from xdsl.traits import (
    EffectInstance,
    IsolatedFromAbove,
    MemoryEffect,
    MemoryEffectKind,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
    Pure,
    RecursiveMemoryEffect,
    SymbolOpInterface,
    get_effects,
)

from lamina.dialects.regions import ops_directly_in
from lamina.dialects.traits import has_trait, may_have_trait


class Effect(IntEnum):
    """An op with any but the last may go when its results are unused."""

    NONE = 0
    READS = 1
    ALLOCATES = 2
    ANY = 3


_EFFECTS = {MemoryEffectKind.READ: Effect.READS, MemoryEffectKind.ALLOC: Effect.ALLOCATES}
_FIXED: dict[type[MemoryEffect], Effect] = {
    Pure: Effect.NONE,
    NoMemoryEffect: Effect.NONE,
    MemoryReadEffect: Effect.READS,
    MemoryWriteEffect: Effect.ANY,
}


def effect_of(op: Operation) -> Effect:
    if (effect := _effect_of_all(type(op))) is not None:
        return effect
    if not _has_only_inner_effects(type(op)):
        return _greatest(get_effects(op))
    effect = Effect.NONE
    for inner in ops_directly_in(op):
        if (effect := max(effect, effect_of(inner))) is Effect.ANY:
            break
    return effect


@cache
def is_closed(kind: type[Operation]) -> bool:
    """Whether the op's regions may be unable to use the values around it."""
    return may_have_trait(kind, IsolatedFromAbove) or has_trait(kind, SymbolOpInterface)


@cache
def _effect_of_all(kind: type[Operation]) -> Effect | None:
    traits = kind.get_traits_of_type(MemoryEffect)
    if not traits or has_trait(kind, SymbolOpInterface):
        return Effect.ANY
    effects = [_FIXED.get(type(trait)) for trait in traits]
    return None if None in effects else max(effect or Effect.NONE for effect in effects)


@cache
def _has_only_inner_effects(kind: type[Operation]) -> bool:
    return all(isinstance(trait, RecursiveMemoryEffect) for trait in kind.get_traits_of_type(MemoryEffect))


def _greatest(effects: Iterable[EffectInstance] | None) -> Effect:
    if effects is None:
        return Effect.ANY
    return max((_EFFECTS.get(effect.kind, Effect.ANY) for effect in effects), default=Effect.NONE)
