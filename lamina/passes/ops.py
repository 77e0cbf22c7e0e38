"""Makes and inspects ops of the lower levels, by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, cast

from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    VectorType,
    f16,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from lamina.analysis.expr import Expr
from lamina.dialects import upstream
from lamina.dialects.packed import Packed
from lamina.dialects.upstream import FLOAT_PREDICATES, INTEGER_PREDICATES, defining
from lamina.integers import wrapped
from lamina.scalars import BOOL, F32, F64, I64, Element

OPS = upstream.OPS | {op.name: op for op in Packed.operations}
INDEX = IndexType()
Index = int | SSAValue
TYPES: dict[Element, Attribute] = {BOOL: i1, I64: i64, Element.f16: f16, F32: f32, F64: f64}


@cache
def integer(bits: int) -> IntegerType:
    return IntegerType(bits)


@cache
def shaped(element: Attribute, lanes: int | None) -> Attribute:
    """A vector type, or with no lanes the element type itself."""
    return element if lanes is None else VectorType(element, [lanes])


def stored_type(element: Element) -> Attribute:
    return TYPES[element] if element.is_float else integer(8 * element.dtype.itemsize)


def lanes_of(value: SSAValue) -> int | None:
    return defining.lanes_of(value.type)


def element_of(value: SSAValue) -> Attribute:
    """The type of a scalar, a lane or a memref's element."""
    held = value.type
    return held.element_type if type(held) is MemRefType else defining.element_of(held)


def bits_of(value: SSAValue) -> int:
    return defining.bits_of(element_of(value))


def is_integer(value: SSAValue) -> bool:
    return type(element_of(value)) in (IntegerType, IndexType)


def owner(value: SSAValue) -> Operation:
    assert isinstance(value.owner, Operation)
    return value.owner


def name_after(value: SSAValue, label: str) -> None:
    hint = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")
    value.name_hint = hint if hint[:1].isalpha() else None


def create(name: str, operands: Sequence[SSAValue], /, *results: Attribute, **properties: Attribute) -> Operation:
    return OPS[name].create(operands=operands, result_types=results, properties=properties)


def with_blocks(
    name: str, operands: Sequence[SSAValue], results: Sequence[Attribute], *blocks: Block, **properties: Attribute
) -> Operation:
    regions = [Region(block) for block in blocks]
    return OPS[name].create(operands=operands, result_types=results, properties=properties, regions=regions)


def constant(value: float | Sequence[float], element: Attribute, lanes: int | None = None) -> Operation:
    """A scalar, a splat or a vector. Integers keep their low bits."""
    values = list(value) if isinstance(value, Sequence) else [value]
    scalar: Any = element
    if type(element) is IntegerType:
        values = [wrapped(int(number), element.bitwidth) for number in values]
    if lanes is None:
        is_whole = type(element) in (IntegerType, IndexType)
        attribute = IntegerAttr(int(values[0]), scalar) if is_whole else FloatAttr(values[0], scalar)
    else:
        attribute = DenseIntOrFPElementsAttr.from_list(cast(Any, shaped(element, lanes)), cast(Any, values))
    return create("arith.constant", [], shaped(element, lanes), value=attribute)


def compare(predicate: str, a: SSAValue, b: SSAValue) -> Operation:
    name, predicates = ("arith.cmpi", INTEGER_PREDICATES) if is_integer(a) else ("arith.cmpf", FLOAT_PREDICATES)
    return create(name, [a, b], shaped(i1, lanes_of(a)), predicate=IntegerAttr(predicates.index(predicate), i64))


def predicate_of(comparison: Operation) -> str:
    predicates = INTEGER_PREDICATES if comparison.name == "arith.cmpi" else FLOAT_PREDICATES
    return predicates[cast(IntegerAttr, comparison.properties["predicate"]).value.data]


def mask_of(shuffle: Operation) -> tuple[int, ...]:
    return cast(Any, shuffle.properties["mask"]).get_values()


def shuffle(a: SSAValue, b: SSAValue, mask: Iterable[int]) -> Operation:
    picks = list(mask)
    return create(
        "vector.shuffle", [a, b], shaped(element_of(a), len(picks)), mask=DenseArrayBase.from_list(i64, picks)
    )


def sum_of(
    terms: Mapping[Expr, int],
    offset: int,
    value: Callable[[Expr], SSAValue],
    number: Callable[[int], SSAValue],
    combine: Callable[[str, SSAValue, SSAValue], SSAValue],
) -> SSAValue:
    """A linear combination from `add`, `sub` and `mul`, with one product for all the terms that share a factor."""
    groups: dict[int, list[tuple[bool, SSAValue]]] = defaultdict(list)
    for term, coefficient in terms.items():
        groups[abs(coefficient)].append((coefficient < 0, value(term)))

    def total(parts: list[tuple[bool, SSAValue]]) -> tuple[bool, SSAValue]:
        (negative, first), *rest = sorted(parts, key=lambda part: part[0])
        return negative, reduce(lambda a, b: combine("add" if b[0] == negative else "sub", a, b[1]), rest, first)

    parts: list[tuple[bool, SSAValue]] = []
    for factor, group in groups.items():
        negative, subtotal = total(group)
        parts.append((negative, subtotal if factor == 1 else combine("mul", subtotal, number(factor))))
    if offset or all(negative for negative, _ in parts):
        parts.append((False, number(offset)))
    return total(parts)[1]


def reachable_blocks(region: Region) -> list[Block]:
    """Those that control can reach, each after all that dominate it."""
    found = [region.first_block] if region.first_block else []
    seen = set(found)
    for block in found:
        for successor in block.last_op.successors if block.last_op else ():
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


_HAS_EFFECTS = ("store", "rmw", "yield", "return", "condition", "assert", "alloc", "call", ".global")


def erase_unused(root: Operation | Block) -> None:
    """Erases the ops without regions or effects whose results nothing uses."""
    for op in list(root.walk(reverse=True, region_first=True)):
        unused = op.results and not op.regions and all(result.first_use is None for result in op.results)
        if unused and not op.name.endswith(_HAS_EFFECTS):
            op.detach()
            op.erase()


def made_by(value: SSAValue, *names: str) -> Operation | None:
    return value.op if type(value) is OpResult and value.op.name in names else None


def is_buffer(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType)


def number_or_value(index: Index) -> Index:
    return index if isinstance(index, int) or (number := defining.constant_of(index)) is None else int(number)
