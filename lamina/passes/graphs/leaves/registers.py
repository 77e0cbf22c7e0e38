"""Keeps the elements that every round of an instance's loop uses in registers while it runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine.accesses import is_pure
from lamina.analysis.affine.guarantees import may_fault
from lamina.analysis.expr import Expr, terms_of
from lamina.passes import ops, surgery
from lamina.passes.gpu.launches import Indices, origin, written_by
from lamina.passes.graphs.leaves.unrolling import constant_rounds, is_fixed_buffer
from lamina.passes.lifting import Lifter
from lamina.passes.surgery import move

Element = list[Operation]
"""The loads and stores of one."""


def keep_in_registers(instances: Operation, most: int | None) -> None:
    """For each loop that is sure to run, and has no checks that its first access might still fail.

    A loop with more than `most` such elements runs once for each share of them, if they are independent.
    """
    for loop in list(instances.regions[0].walk(region_first=True)):
        if constant_rounds(loop) and not any(op.name in ("cf.assert", "func.call") for op in loop.walk()):
            _hoist_invariants(loop)
            elements = list(_accumulators(loop))
            if most and len(elements) > most and (parts := _in_parts(loop, elements, most)):
                for part in parts:
                    _carry(part, list(_accumulators(part)))
            elif elements:
                _carry(loop, elements)


def _in_parts(loop: Operation, elements: Sequence[Element], most: int) -> list[Operation] | None:
    """The loops that have replaced it, unless it must stay whole."""
    body = list(loop.regions[0].ops)[:-1]
    accesses = {op for element in elements for op in element}
    if loop.results:
        return None
    if not all(op in accesses or op.name == "memref.load" or (is_pure(op) and not op.regions) for op in body):
        return None
    slices = [_needed_by(element) for element in elements]
    if any(len(own & accesses) > len(element) for own, element in zip(slices, elements, strict=True)):
        return None
    count = -(-len(slices) // most)
    size = -(-len(slices) // count)
    in_runs, in_turns = (
        [slices[k : k + size] for k in range(0, len(slices), size)],
        [slices[k::count] for k in range(count)],
    )
    choices = [[set[Operation]().union(*share) for share in shares] for shares in (in_runs, in_turns)]
    parts: list[Operation] = []
    for kept in min(choices, key=lambda shares: max(_most_alive(body, share - accesses) for share in shares)):
        parts.append(Indices(loop).add(loop.clone()))
        for op, copy in reversed([*zip(body, parts[-1].regions[0].ops, strict=False)]):
            if op not in kept:
                surgery.erase(copy)
    surgery.erase(loop)
    return parts


def _needed_by(element: Element) -> set[Operation]:
    found, pending = set[Operation](), [*element]
    while pending:
        if (op := pending.pop()) not in found and op.parent is element[0].parent:
            found.add(op)
            pending += (value.owner for value in op.operands if isinstance(value.owner, Operation))
    return found


def _most_alive(body: Sequence[Operation], kept: set[Operation]) -> int:
    """Of the values that those ops of the body load."""
    place, lift = {op: number for number, op in enumerate(body) if op in kept}, Lifter()
    times = defaultdict[tuple[SSAValue, Expr], list[int]](list)
    for op in (op for op in place if op.name == "memref.load"):
        users = (use.operation for use in op.results[0].uses)
        times[op.operands[0], lift(op.operands[1])] += (place[each] for each in (op, *users) if each in place)
    spans = [(min(own), max(own)) for own in times.values()]
    return max((sum(first <= now <= last for first, last in spans) for now, _ in spans), default=0)


def _hoist_invariants(loop: Operation) -> None:
    """Arithmetic from anywhere in it, and the loads that every round makes from buffers that it does not write."""
    body, written = loop.regions[0].block, set(written_by(loop))
    for op in list(body.walk()):
        is_load = op.name == "memref.load" and op.parent is body and origin(op.operands[0]) not in written
        is_free = is_load or (bool(op.results) and is_pure(op) and not may_fault(op))
        if is_free and not any(loop.is_ancestor(value.owner) for value in op.operands):
            move([op], loop)


def _accumulators(loop: Operation) -> Iterator[Element]:
    """The accesses of each element that every round updates, in a buffer whose subscripts all differ by constants."""
    body, lift, users = loop.regions[0].block, Lifter(), defaultdict[SSAValue, list[Operation]](list)
    for op in body.walk():
        for buffer in filter(is_fixed_buffer, op.operands):
            users[buffer].append(op)

    def is_fixed(op: Operation) -> bool:
        is_access = op.name in ("memref.load", "memref.store")
        return is_access and not any(loop.is_ancestor(value.owner) for value in op.operands[-2:])

    for accesses in (accesses for accesses in users.values() if all(map(is_fixed, accesses))):
        places = [terms_of(lift(op.operands[-1])) for op in accesses]
        elements = defaultdict[int, list[Operation]](list)
        for op, (_, offset) in zip(accesses, places, strict=True):
            elements[offset].append(op)
        if all(terms == places[0][0] for terms, _ in places):
            stored = (element for element in elements.values() if any(map(written_by, element)))
            yield from (element for element in stored if all(op.parent is body for op in element))


def _carry(loop: Operation, elements: Sequence[Element]) -> None:
    body, before = loop.regions[0].block, Indices(loop)
    places = [first.operands[-2:] for first, *_ in elements]
    initial = [before.make("memref.load", place, ops.element_of(place[0])) for place in places]
    end = surgery.end_of(body)
    for accesses, first in zip(elements, initial, strict=True):
        held: SSAValue = body.insert_arg(first.type, len(body.args))
        for op in accesses:
            held = held if op.results else op.operands[0]
            surgery.replace(op, [held] * len(op.results))
        end.operands = [*end.operands, held]
    types = [*loop.result_types, *(value.type for value in initial)]
    made = before.add(ops.with_blocks("scf.for", [*loop.operands, *initial], types, loop.regions[0].detach_block(0)))
    made.attributes = loop.attributes
    for final, place in zip(made.results[len(loop.results) :], places, strict=True):
        before.add(ops.create("memref.store", [final, *place]))
    surgery.replace(loop, made.results[: len(loop.results)])
