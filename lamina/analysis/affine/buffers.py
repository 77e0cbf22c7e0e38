"""Which memrefs may share memory. A function's arguments are distinct, unless a call in the module says otherwise."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, product
from typing import Any, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, SymbolRefAttr, UnrankedMemRefType
from xdsl.ir import BlockArgument, Operation, SSAValue

from lamina.dialects.upstream.layouts import known

ALLOCATIONS = ("memref.alloc", "memref.alloca")

# These keep every element at its subscripts.
CASTS = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
VIEWS = (
    *CASTS,
    "memref.subview",
    "memref.view",
    "memref.reinterpret_cast",
    "memref.expand_shape",
    "memref.collapse_shape",
    "memref.reshape",
    "memref.transpose",
    "memref.extract_strided_metadata",
    "vector.type_cast",
)

# An allocation's result, a function's argument, a global's name, or `None` for memory from anywhere.
Origin = SSAValue | str | None


def is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def identity(memref: SSAValue) -> SSAValue | str:
    """What is equal for two memrefs that are certainly the same: a global's name, or else the value."""
    if isinstance(op := memref.owner, Operation) and op.name == "memref.get_global":
        return cast(SymbolRefAttr, op.properties["name"]).string_value()
    return memref


def allocation(memref: SSAValue) -> Operation | None:
    """The op whose latest result the memref is, or is a view of."""
    while isinstance(op := memref.owner, Operation) and op.name in VIEWS:
        memref = op.operands[0]
    return op if isinstance(op, Operation) and op.name in ALLOCATIONS else None


def origins(memref: SSAValue) -> set[Origin]:
    """Everything that the memref may be a view of."""
    return {value and identity(value) for value in _lineage(memref) if value is None or _is_origin(value)}


def may_repeat_elements(memref: SSAValue) -> bool:
    """Whether two subscripts may name one element, as they do in a view with a stride of 0."""
    return any(value is None or _may_fold(value) for value in _lineage(memref))


def _may_fold(view: SSAValue) -> bool:
    if not isinstance(op := view.owner, Operation) or op.name not in ("memref.subview", "memref.reinterpret_cast"):
        return False
    sizes, strides = (known(cast(Any, op.properties[f"static_{name}"]).get_values()) for name in ("sizes", "strides"))
    axes = sorted(
        (abs(stride or 0), size or math.inf) for size, stride in zip(sizes, strides, strict=True) if size != 1
    )
    if op.name == "memref.subview":
        return any(stride == 0 for stride, _ in axes)
    spans = accumulate((stride * (size - 1) for stride, size in axes), initial=0)
    return any(stride <= span for (stride, _), span in zip(axes, spans, strict=False))


def _lineage(memref: SSAValue) -> Iterator[SSAValue | None]:
    """The memref and all that it may come from. `None` is what cannot be traced."""
    pending, seen = [memref], {memref}
    for value in pending:
        yield value
        if (sources := [] if _is_origin(value) else _sources(value)) is None:
            yield None
        else:
            pending += [source for source in sources if source not in seen]
            seen.update(sources)


def _is_origin(value: SSAValue) -> bool:
    op = value.owner
    return bool(_function_of(value)) or (isinstance(op, Operation) and op.name in (*ALLOCATIONS, "memref.get_global"))


def _function_of(origin: Origin) -> func.FuncOp | None:
    """The function whose argument this is."""
    if isinstance(origin, BlockArgument) and isinstance(holder := origin.block.parent_op(), func.FuncOp):
        return holder if origin.block is holder.body.first_block else None
    return None


def _sources(value: SSAValue) -> list[SSAValue] | None:
    """The values that flow into this one, if they are known."""
    if isinstance(value, BlockArgument):
        op, siblings = value.block.parent_op(), list[SSAValue](value.block.args)
    else:
        op = cast(Operation, value.owner)
        siblings = list[SSAValue](op.results)
    if op is None:
        return None
    if op.name in VIEWS:
        return [op.operands[0]]
    if op.name == "arith.select":
        return list(op.operands[1:])
    if op.name not in ("affine.for", "scf.for", "affine.if", "scf.if"):
        return None
    from_end = siblings.index(value) - len(siblings)
    givers = [cast(Operation, region.block.last_op) for region in op.regions] + ([op] if "for" in op.name else [])
    return [giver.operands[from_end] for giver in givers]


class Aliases:
    """Answers for one module. Its calls are read once, so rewrites may copy or move them but not add others."""

    def __init__(self, module: Operation) -> None:
        self._module = module
        self._overlaps: dict[tuple[Origin, Origin], bool] = {}

    def may_alias(self, first: SSAValue | None, second: SSAValue | None) -> bool:
        """`None` stands for any memory."""
        if first is None or second is None:
            return True
        return any(self._may_overlap(pair) for pair in product(origins(first), origins(second)))

    def _may_overlap(self, start: tuple[Origin, Origin]) -> bool:
        """Follows arguments back to the callers, two at a time, so that `f(a, b)` and `f(b, a)` overlap nothing."""
        if start not in self._overlaps:
            pending, seen = [start], {start}
            while pending and None not in pending[-1] and pending[-1][0] != pending[-1][1]:
                passed = self._passed(*pending.pop()) - seen
                pending += passed
                seen |= passed
            self._overlaps[start] = bool(pending)
        return self._overlaps[start]

    def _passed(self, first: Origin, second: Origin) -> set[tuple[Origin, Origin]]:
        """What callers pass for two arguments, or for an argument beside a global."""
        function = _function_of(first) or _function_of(second)
        if not function or not all(isinstance(each, str) or _function_of(each) for each in (first, second)):
            return set()
        pairs: set[tuple[Origin, Origin]] = set()
        for call in self._calls.get(function.sym_name.data, []):
            if call is None:
                return {(None, None)}
            a, b = (call[each.index] if isinstance(each, BlockArgument) else {each} for each in (first, second))
            pairs.update(product(a, b))
        return pairs

    @cached_property
    def _calls(self) -> dict[str, list[list[set[Origin]] | None]]:
        """By callee, the origins of each call's operands. `None` is any other mention, which may lead to any call."""
        calls: dict[str, list[list[set[Origin]] | None]] = defaultdict(list)
        for op in self._module.get_toplevel_object().walk():
            for held in (*op.properties.values(), *op.attributes.values()):
                if isinstance(held, SymbolRefAttr):
                    passed = [origins(operand) if is_memref(operand) else set[Origin]() for operand in op.operands]
                    name = (held.root_reference, *held.nested_references.data)[-1]
                    calls[name.data].append(passed if isinstance(op, func.CallOp) else None)
        return calls
