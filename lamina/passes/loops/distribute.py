"""Splits a loop into several, each with some of its statements."""

from collections.abc import Iterable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import is_pure
from lamina.analysis.affine.dependences import Analysis
from lamina.dialects import facts
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops import building

_MAX_OPS = 2_000  # in a loop, whose dependences grow as the square of that


class DistributePass(ModulePass):
    """Splits each loop, from the inside out, into as many as its dependences allow."""

    name = "affine-loop-distribute"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        analysis = Analysis(op)
        for loop in [inner for inner in op.walk(region_first=True) if isinstance(inner, ForOp)]:
            with building.attempt(loop, "distributed"):
                distribute(analysis, loop)


def distribute(analysis: Analysis, loop: ForOp) -> list[ForOp]:
    """The loops that replace it, which are just itself if it has one statement.

    Ops stay together if one uses the other's result, or dependences lead from each to the other. Pure ops are copied.
    """
    body = nests.body_ops(loop)
    statements = [op for op in body if not is_pure(op)]
    holders = {inner: op for op in body for inner in op.walk()}
    if loop.inits or len(statements) < 2 or len(holders) > _MAX_OPS or facts.VECTORIZE in loop.attributes:
        return [loop]
    needs = {op: _needed(op, holders) for op in statements}
    ties = {edge for op in statements for other in needs[op] if other in needs for edge in ((op, other), (other, op))}
    parts = {op: number for number, part in enumerate(_components(statements, ties)) for op in part}
    if not any(parts.values()):
        return [loop]
    edges = {(holders[each.source.op], holders[each.sink.op]): each for each in analysis.dependences(loop)}
    components = _components(statements, [*ties, *edges])
    if len(components) == 1:
        backward = next(each for (source, sink), each in edges.items() if parts[source] > parts[sink])
        raise building.Declined(f"its statements depend on each other: {backward}")
    pieces: list[ForOp] = []
    for component in components:
        piece = building.new_loop(nests.lower(loop), nests.upper(loop), nests.step(loop), loop)
        piece.attributes = dict(loop.attributes)
        nests.counter(piece).name_hint = nests.counter(loop).name_hint
        kept = set(component).union(*(needs[op] for op in component))
        copy: dict[SSAValue, SSAValue] = {nests.counter(loop): nests.counter(piece)}
        for op in filter(kept.__contains__, body):
            building.append(op.clone(copy), piece.body.block)
        pieces.append(piece)
    Rewriter.replace_op(loop, pieces, [])
    return pieces


def _needed(statement: Operation, holders: dict[Operation, Operation]) -> set[Operation]:
    """The ops of the body whose results it uses, directly or through pure ones."""
    found, pending = set[Operation](), [statement]
    while pending:
        owners = (operand.owner for op in pending.pop().walk() for operand in op.operands)
        new = {holders[owner] for owner in owners if isinstance(owner, Operation) and owner in holders} - found
        found |= new
        pending += filter(is_pure, new)
    return found


def _components(nodes: list[Operation], edges: Iterable[tuple[Operation, Operation]]) -> list[list[Operation]]:
    """The strongly connected components, in an order that follows the edges, and failing those the text."""
    numbers = {node: number for number, node in enumerate(nodes)}
    before = [1 << number for number in range(len(nodes))]  # as sets of bits
    for source, sink in edges:
        before[numbers[sink]] |= 1 << numbers[source]
    for middle in range(len(nodes)):
        before = [bits | before[middle] if bits >> middle & 1 else bits for bits in before]
    components: dict[int, list[Operation]] = {}
    for node, bits in zip(nodes, before, strict=True):
        components.setdefault(bits, []).append(node)
    return [components[bits] for bits in sorted(components)]  # a superset is a greater number
