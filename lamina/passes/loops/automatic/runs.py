"""Finds the runs of loops in a function that can be optimized, and replaces them."""

from collections.abc import Iterator, Sequence
from itertools import product

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from lamina.analysis.affine.accesses import accesses, is_pure
from lamina.analysis.affine.buffers import ALLOCATIONS, Aliases, may_repeat_elements
from lamina.analysis.affine.nests import ancestors, is_inside
from lamina.dialects import facts
from lamina.dialects.regions import blocks_of
from lamina.passes.loops.automatic.bodies import may_fault
from lamina.passes.loops.automatic.code import Code
from lamina.passes.loops.automatic.context import Context
from lamina.passes.loops.automatic.dependences import Dependences
from lamina.passes.loops.automatic.effort import Effort
from lamina.passes.loops.automatic.normalizing import normalized
from lamina.passes.loops.automatic.planning import write_statements
from lamina.passes.loops.automatic.polyhedra import Polyhedra
from lamina.passes.loops.automatic.reading import LOADS, LOOPS, STORES, Reading
from lamina.passes.loops.automatic.statements import Array, Statement, UnsupportedError
from lamina.passes.loops.automatic.storage import Storage
from lamina.passes.plain.code import replace
from lamina.passes.remarks import remark

_NOT_READING = (*STORES, "memref.dim", "memref.dealloc")
_MAX_RUN = 8  # nests that are considered together


def optimize_loops(module: ModuleOp, function: func.FuncOp) -> None:
    """The deepest nests go first, in case the effort does not suffice for all. A run that fails is tried in parts."""
    aliases, effort = Aliases(module), Effort()
    pending = sorted(_runs(function), key=lambda loops: -max(map(_depth, loops)))[::-1]
    while pending:
        loops = pending.pop()
        try:
            with effort.attempt():
                _optimize(loops, module, aliases, effort)
        except UnsupportedError as reason:
            if len(loops) > 1:
                pending += ([loop] for loop in reversed(loops))
            else:
                remark(loops[0], f"not optimized: {reason}")
                pending += reversed(list(_runs(loops[0]))) if effort.remains else ()


def _depth(root: Operation) -> int:
    loops = (op for op in root.walk() if op.name in LOOPS)
    return max(sum(holder.name in LOOPS for holder, _ in ancestors(loop)) for loop in loops)


def _runs(parent: Operation) -> Iterator[list[Operation]]:
    """Outermost loops, together where nothing between them needs the earlier ones to have run."""
    for block in blocks_of(parent):
        run: list[Operation] = []
        for op in block.ops:
            is_marked = facts.PARALLEL in op.attributes or facts.VECTORIZE in op.attributes or _is_grid(op)
            is_loop = op.name in LOOPS and not is_marked and not any(map(_is_grid, op.walk()))
            if run and (run[-1].results or len(run) == _MAX_RUN or not (is_loop or _may_pass(op))):
                yield run
                run = []
            if is_loop:
                run.append(op)
            elif not is_marked:
                yield from _runs(op)
        yield from [run] if run else []


def _is_grid(op: Operation) -> bool:
    return facts.GPU in op.attributes


def _may_pass(op: Operation) -> bool:
    return op.name in (*ALLOCATIONS, "cf.assert") or (not op.regions and bool(op.results) and not accesses(op))


def _hoist_invariants(loop: Operation) -> None:
    """Scratch arrays go too: it is for the optimizer to say which rounds share one."""
    assert loop.parent
    for op in list(loop.regions[0].walk()):
        is_fixed = op.name in ALLOCATIONS and not op.operands
        is_scratch = is_fixed and all(use.operation.name in (*LOADS, *STORES) for use in op.results[0].uses)
        is_safe = is_scratch or (op.results and is_pure(op) and not may_fault(op.name))
        if is_safe and not any(is_inside(operand, loop) for operand in op.operands):
            op.detach()
            loop.parent.insert_op_before(op, loop)


def _optimize(loops: Sequence[Operation], module: ModuleOp, aliases: Aliases, effort: Effort) -> None:
    for loop in loops:
        _hoist_invariants(loop)
    reading = Reading(loops, polyhedra := Polyhedra())
    _check_aliases(reading.statements, aliases)
    effort.spend_on_pairs(len(reading.statements))

    def is_needed_later(array: Array) -> bool:
        if not array.memref:
            return any(result.array is array for result in reading.results)
        readers = (use.operation for use in array.memref.uses if use.operation.name not in _NOT_READING)
        is_own = isinstance(array.memref.owner, Operation) and array.memref.owner.name in ALLOCATIONS
        return not is_own or not all(any(loop.is_ancestor(reader) for loop in loops) for reader in readers)

    strict_fp = facts.get(module, facts.STRICT_FP, False)
    statements = normalized(reading.statements, polyhedra, is_needed_later, strict_fp)
    code, decisions = Code(block := Block(), polyhedra, loops[-1], effort), list[tuple[Statement, str]]()
    dependences = Dependences(statements, polyhedra, strict_fp)
    private = frozenset(a for s in statements for a in s.arrays if not a.memref and not is_needed_later(a))

    storage = Storage(code, statements)
    with code.draft():
        Context(code, storage, dependences, facts.target(module), write_statements, decisions, private).write(
            statements
        )
        results = [storage.load(result) for result in reading.results]

    _report(decisions, statements)
    assert loops[-1].parent
    loops[-1].parent.insert_ops_before([block.detach_op(op) for op in list(block.ops)], loops[-1])
    for loop in loops:
        replace(loop, results if loop is loops[-1] else ())


def _report(decisions: Sequence[tuple[Statement, str]], statements: Sequence[Statement]) -> None:
    """An op that gave several statements, as a loop does that carries a sum, is told of its deepest."""
    depths = {each.source: len(each.counters) for each in sorted(statements, key=lambda each: len(each.counters))}
    deepest = ((each.source, decision) for each, decision in decisions if len(each.counters) == depths[each.source])
    for source, decision in dict.fromkeys(deepest):
        remark(source, decision)


def _check_aliases(statements: Sequence[Statement], aliases: Aliases) -> None:
    written = {statement.target.array for statement in statements}
    if any(array.memref and may_repeat_elements(array.memref) for array in written):
        raise UnsupportedError("it writes to a view that may show one element twice")
    for a, b in product(written, {array for statement in statements for array in statement.arrays}):
        if a is not b and a.memref and b.memref and aliases.may_alias(a.memref, b.memref):
            raise UnsupportedError("two of its memrefs may overlap")
