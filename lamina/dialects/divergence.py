"""Which values may differ between instances that run the same block."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects.regions import blocks_of

_LOOPS = ("scf.for", "affine.for")


def divergent_values(seeds: Iterable[SSAValue], block: Block, is_source: Callable[[Operation], bool]) -> set[SSAValue]:
    """Those that follow from the seeds, or from the results of sources, through data or control.

    A load from one place is the same for all, since nothing else is promised of instances that race.
    """
    found, inner = set(seeds), list(block.walk())
    found.update(result for op in inner if is_source(op) for result in op.results)
    count = 0
    while count < len(found):
        count = len(found)
        for op in inner:
            if op.regions:
                for sources, targets in _flows(op):
                    found.update(() if found.isdisjoint(sources) else targets)
            elif not found.isdisjoint(op.operands):
                found.update(op.results)
    return found


def controls(op: Operation) -> Sequence[SSAValue]:
    """The values that decide how often its regions run."""
    if op.name == "scf.while":
        return _passed_on(op)[0][:1]
    return op.operands[: len(op.operands) - len(op.results)] if op.name in _LOOPS else op.operands


def _passed_on(op: Operation) -> list[Sequence[SSAValue]]:
    return [block.last_op.operands for block in blocks_of(op) if block.last_op]


def _flows(op: Operation) -> Iterator[tuple[Sequence[SSAValue], Sequence[SSAValue]]]:
    """Values of an op with regions, and those that differ if any of them does."""
    arguments = [block.args for block in blocks_of(op)]
    everything, passed = [*op.results, *(value for values in arguments for value in values)], _passed_on(op)
    if op.name in _LOOPS:
        initial, (counter, *carried) = op.operands[len(controls(op)) :], arguments[0]
        yield controls(op), [*op.results, *carried]
        yield (op.operands[0:3:2] if op.name == "scf.for" else controls(op)), [counter]
        yield from zip(zip(initial, passed[0], strict=True), zip(op.results, carried, strict=True), strict=True)
    elif op.name == "scf.while":
        yield controls(op), everything
        yield from zip(zip(op.operands, passed[1], strict=True), zip(arguments[0]), strict=True)
        yield from zip(zip(passed[0][1:]), zip(op.results, arguments[1], strict=True), strict=True)
    elif op.name in ("scf.if", "affine.if"):
        yield op.operands, op.results
        yield from zip(zip(*passed, strict=True), zip(op.results), strict=True)
    else:
        yield [*op.operands, *(value for values in passed for value in values)], everything
