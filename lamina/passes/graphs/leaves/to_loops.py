"""Replaces the nodes of an explicit graph by loops over their instances."""

import math
from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.hpvm import (
    AXES,
    AllocOp,
    AtomicOp,
    BarrierOp,
    CountOp,
    IdOp,
    NodeOp,
    QueryOp,
    across_port,
    nodes_around,
    nodes_in,
)
from lamina.dialects.hpvm.instances import ATOMICS
from lamina.dialects.hpvm.leaves import own_values
from lamina.dialects.upstream.defining import ATOMIC_KINDS, SEGMENT_SIZES, segment_sizes
from lamina.dialects.verify import InvalidOp, verify
from lamina.errors import Error, diagnostic
from lamina.passes import ops, surgery
from lamina.passes.affine.lower import lower_inside
from lamina.passes.cleanup.dce import remove_dead_code
from lamina.passes.graphs.leaves.edges import store_instance_values
from lamina.passes.graphs.leaves.fission import Fission
from lamina.passes.graphs.leaves.grids import body_end, counter_of, counts_of, nest_over
from lamina.passes.graphs.leaves.groups import work_group
from lamina.passes.graphs.leaves.unrolling import fold_tables
from lamina.passes.ops import Index, number_or_value
from lamina.passes.plain.code import Code, replace
from lamina.passes.surgery import start_of
from lamina.signature import MAX_INDEX
from lamina.target import Device


class HpvmToLoopsPass(ModulePass):
    """Replaces an explicit graph's nodes by loops over their instances, which `lamina.gpu` marks.

    The outermost replicated parent gives loops over blocks, and a leaf loops over threads: one nest for each stretch
    between its barriers. What an instance keeps across a barrier is computed again, or gets a place in memory.
    """

    name = "hpvm-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = facts.target(op) if facts.TARGET in op.attributes else None
        if target and target.device and not facts.get(op, facts.GRAPH):
            cause = "a plain function runs only on the CPU"
            raise Error(diagnostic(cause, help="use the target `cpu`, or write it as a pipeline or a graph"))
        if not (outermost := list(nodes_in(op))):
            return
        verify(op)  # inlining may have brought nodes together
        for node in outermost:
            lower_inside(node)
        for node in [each for each in op.walk() if isinstance(each, NodeOp)]:
            if node.grid and node.is_leaf:
                fold_tables(node)
            elif node.is_leaf and any(parent.grid for parent in nodes_around(node)):
                node.replicate([1])  # so that one thread runs it
        store_instance_values(op)
        for atomic in [each for each in op.walk() if isinstance(each, AtomicOp)]:
            kind = IntegerAttr(ATOMIC_KINDS.index(ATOMICS[atomic.kind.data]), i64)
            replace(atomic, [Code(atomic).make("memref.atomic_rmw", atomic.operands, atomic.before.type, kind=kind)])
        lowering = _Lowering(op, target and target.gpu)
        for node in list(nodes_in(op)):
            lowering.lower(node, None)
        remove_dead_code(op)


def _source(value: SSAValue) -> SSAValue:
    node = value.owner
    while (passed := across_port(value)) and node.is_ancestor(value.owner):
        value = passed
    return value


def _grid(node: NodeOp) -> list[Index]:
    return [number_or_value(size) for size in node.grid]


class _Lowering:
    def __init__(self, module: ModuleOp, gpu: Device | None) -> None:
        self._gpu, nodes = gpu, [op for op in module.walk() if isinstance(op, NodeOp)]
        self._own = {node: own_values(node) for node in nodes if node.is_leaf}
        self._titles = {node: ".".join(n.label.data for n in [node, *nodes_around(node)][::-1]) for node in nodes}
        self._queries: dict[NodeOp, list[QueryOp]] = {node: [] for node in nodes}
        for query in (op for op in module.walk() if isinstance(op, QueryOp)):
            self._queries[query.node].append(query)
        for node in nodes:
            surgery.redirect(node.body.block.args, node.inputs)
        for node in reversed(nodes):
            if node.grid and not node.is_leaf:  # it can only pass on what it was given
                surgery.redirect(node.results, map(_source, node.results))

    def lower(self, node: NodeOp, group: Sequence[int] | None) -> None:
        """`group` has the threads of each block, if the node is inside one."""
        code, grid, children = Code(node), _grid(node), list(nodes_in(node))
        _check_size(code, grid)
        self._answer(node, CountOp, counts_of(code, grid))
        end: Operation = node
        if grid and children:
            loops = nest_over(code, grid, "block")
            self._answer(node, IdOp, [*map(counter_of, loops)])
            if group is None:
                leaves = [_grid(each) for each in node.walk() if isinstance(each, NodeOp) and each.is_leaf]
                facts.put(loops[-1], facts.KERNEL, self._titles[node])
                if group := work_group(leaves, self._gpu) if self._gpu else ():
                    facts.put(loops[-1], facts.WORK_GROUP, group)
            else:
                for loop in loops:
                    del loop.attributes[facts.GPU]
            end = body_end(loops[0])
        elif grid:
            self._split(node, grid, group)
        for op in [] if children else list(node.walk()):
            if isinstance(op, AllocOp):
                segments = {SEGMENT_SIZES: segment_sizes(len(op.sizes), 0)}
                replace(op, [Code(op).make("memref.alloc", op.sizes, op.buffer.type, **segments)])
            elif isinstance(op, BarrierOp):
                surgery.erase(op)
        self._dissolve(node, end)
        for child in children:
            self.lower(child, group)

    def _answer(self, node: NodeOp, kind: type[QueryOp], answers: Sequence[Index]) -> None:
        for query in (query for query in self._queries[node] if isinstance(query, kind)):
            surgery.replace(query, [Code(query).index(answers[axis]) for axis in query.positions])

    def _split(self, leaf: NodeOp, grid: Sequence[Index], group: Sequence[int] | None) -> None:
        Code(start_of(leaf.body.block)).add(ids := IdOp(AXES[: len(grid)]))
        self._answer(leaf, IdOp, ids.results)
        fits = all(isinstance(size, int) and size <= most for size, most in zip(grid, group or (), strict=False))
        for loop in Fission(leaf, grid, ids, self._own[leaf], has_thread=bool(group) and fits).run():
            if group is None:
                facts.put(loop, facts.KERNEL, self._titles[leaf])
        surgery.erase(ids)

    def _dissolve(self, node: NodeOp, before: Operation) -> None:
        results = surgery.inline(node.body.block, node.inputs, before)
        surgery.erase(node.output)
        surgery.replace(node, results)


def _check_size(code: Code, grid: Sequence[Index]) -> None:
    cause = f"a grid has at most {MAX_INDEX} instances"
    if math.prod(max(size, 1) for size in grid if isinstance(size, int)) > MAX_INDEX:
        raise InvalidOp(code.origin, f"is too large: {cause}")
    if not all(isinstance(size, int) for size in grid):
        sizes = (code.make("arith.maxsi", [code.index(size), code.index(1)]) for size in grid)
        fits = code.compare("ole", code.real(*sizes), code.real(MAX_INDEX))
        code.add(ops.create("cf.assert", [fits], msg=StringAttr(cause)))
