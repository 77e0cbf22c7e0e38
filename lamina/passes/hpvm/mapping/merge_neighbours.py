"""Makes one node of the neighbours that share a device."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts, image
from lamina.dialects.directives import directives_of, set_directives
from lamina.dialects.hpvm import NodeOp, OutputOp, RepeatOp
from lamina.dialects.image import ArrayType, AssertOp, ShapedOp, StageOp
from lamina.dialects.verify.graphs import is_explicit
from lamina.errors import Error
from lamina.passes import ops
from lamina.passes.hpvm.mapping import names
from lamina.passes.hpvm.mapping.explicit import merge_explicit
from lamina.passes.hpvm.mapping.flows import Flows, Home, Reach, extents_of, homes_in
from lamina.passes.hpvm.mapping.ordering import Run, joined
from lamina.passes.hpvm.merge_nodes import dissolve
from lamina.passes.surgery import end_of


@dataclass(frozen=True)
class MergeNeighboursPass(ModulePass):
    """Leaves a flat graph of *parts*: one leaf for each run of nodes that can go together on a device, and so fuse.

    Only arrays with extents pass between parts. Arithmetic on sizes, and a stage that exists at every point, are
    repeated in each part that needs them. A `repeat` with nodes on several devices stays, around their parts.

    In an explicit graph a part's node calls a new function. A loop or a replicated node is never cut.
    """

    name = "hpvm-merge-neighbours"
    LEVELS = ("hpvm", "affine")
    target: str = "cpu"
    """The device of the nodes that name none."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (entry := names.entry_of(op)):
            raise Error(f"`{self.name}` expected a module with an entry point")
        if is_explicit(op):
            merge_explicit(op, entry, self.target)
            return
        default = Home(entry.sym_name.data, self.target)
        homes = homes_in(entry.body.block, default)
        own = {attribute: directives_of(op, attribute) for attribute in facts.SCHEDULES.values()}
        for attribute, directives in dissolve(entry, own).items():
            set_directives(op, directives, attribute)
        _Merger(Flows(entry, homes, default), default).rebuild(entry)


class _Merger:
    def __init__(self, flows: Flows, default: Home) -> None:
        self.flows, self.default = flows, default
        self.live = _live(flows)
        self.runs: dict[Block, list[Run]] = {}
        self.reaches: dict[Run, Reach] = {}
        self.shared: set[SSAValue] = set()  # what leaves its part
        self.outside: dict[SSAValue, SSAValue] = {}  # each of those, and each argument, in the new graph

    def rebuild(self, function: FuncOp) -> None:
        self.plan(old := function.body.block, [])
        new = self.graph(old)
        function.body.detach_block(old).erase(safe_erase=False)
        function.body.add_block(new)

    def plan(self, block: Block, outer_checks: Sequence[Operation]) -> None:
        """Every part repeats the assertions about arguments, on which its code may rely."""
        flows, checks = self.flows, [*outer_checks, *self.flows.checks[block]]
        runs = self.runs[block] = joined(self.runs_in(block))
        if flows.checks[block] and not any(run.lane for run in runs):
            runs.insert(0, Run(self.default.lane, [self.default.node], []))
        for run in runs:
            if run.lane:
                self.reaches[run] = flows.reach([*run.ops, *checks])
                self.shared.update(self.reaches[run].ports)
            else:
                self.plan(run.ops[0].regions[0].block, checks)
                self.shared.update(flows.reach([], run.ops[0].operands).ports)
        self.shared.update(flows.reach([], end_of(block).operands).ports)

    def runs_in(self, block: Block) -> list[Run]:
        """One for each node. Nothing moves ahead of an assertion about data, which may be what makes it safe."""
        runs, holders, guard = list[Run](), dict[Operation, Run](), None
        for op in (op for op in block.ops if op in self.live):
            homes = self.flows.homes[op]
            lane, nodes = homes[0].lane if homes else None, [home.node for home in homes]
            if not (runs and lane and (runs[-1].lane, runs[-1].nodes) == (lane, nodes)):
                runs.append(Run(lane, nodes, []))
            (run := runs[-1]).ops.append(op)
            holders[op] = run
            run.after |= {holders[each] for each in (*self.flows.needs[op], guard) if each and each in holders} - {run}
            guard = op if isinstance(op, AssertOp) else guard
        return runs

    def graph(self, old: Block) -> Block:
        block = Block(arg_types=old.arg_types)
        for before, after in zip(old.args, block.args, strict=True):
            self.outside[before], after.name_hint = after, before.name_hint
        for run in self.runs[old]:
            if run.lane:
                block.add_op(self.part(run, run.lane))
                continue
            count, condition, *initial = map(self.wired(block, (loop := run.ops[0]).operands).get, loop.operands)
            block.add_op(new := RepeatOp(count, condition, initial, self.graph(loop.regions[0].block)))  # type: ignore
            self.outside.update(zip(loop.results, new.results, strict=True))
        block.add_op(end_of(old).clone(self.wired(block, end_of(old).operands)))
        return block

    def wired(self, block: Block, values: Sequence[SSAValue]) -> dict[SSAValue, SSAValue]:
        """Computes the values between the parts."""
        reach = self.flows.reach([], values)
        copies = {port: self.outside[port] for port in reach.ports}
        block.add_ops(op.clone(copies) for op in reach.ops)
        return copies

    def part(self, run: Run, lane: str) -> NodeOp:
        flows, (members, ports) = self.flows, self.reaches[run]
        body = Block(arg_types=[port.type for port in ports])
        copies = dict[SSAValue, SSAValue](zip(ports, body.args, strict=True))
        for port in ports:
            copies[port].name_hint = self.outside[port].name_hint
        arrays = [port for port in ports if isinstance(port.type, ArrayType) and not flows.is_argument(port)]
        steps = [*((flows.place_of(a), a) for a in arrays), *(((flows.order[op], 0), op) for op in members)]
        for _, step in sorted(steps, key=lambda each: each[0]):
            if isinstance(step, Operation):
                body.add_op(step.clone(copies))
                continue
            extents = [_constant(n, body) if isinstance(n, int) else copies[n] for n in extents_of(step)]
            body.add_op(shaped := ShapedOp(_name(step), copies[step], extents))
            copies[step] = shaped.result
        results = [result for op in sorted(run.ops, key=flows.order.__getitem__) for result in op.results]
        results = [result for result in results if result in self.shared]
        body.add_op(OutputOp([copies[result] for result in results]))
        node = NodeOp(run.label, [self.outside[port] for port in ports], body, device=lane)
        for result, output in zip(results, node.results, strict=True):
            self.outside[result] = output
            ops.name_after(output, _name(result))
        return node


def _constant(number: int, block: Block) -> SSAValue:
    block.add_op(constant := ops.constant(number, i64))
    return constant.results[0]


def _name(array: SSAValue) -> str:
    """What the outermost pipeline calls it."""
    owner, pending = image.origin(array).owner, [array]
    found = [owner.label.data] if isinstance(owner, StageOp | image.LaunchOp | image.TableOp) else []
    while pending:
        named = [use.operation for use in pending.pop().uses if isinstance(use.operation, ShapedOp)]
        found += (op.label.data for op in named)
        pending += (op.result for op in named)
    return min(found, key=lambda label: (label.count("."), label), default="carried")


def _live(flows: Flows) -> set[Operation]:
    """The placed statements that an output needs, or that can fail whether one does or not."""
    live: set[Operation] = set()
    for op in reversed(flows.order):
        if op in live or op.next_op is None or (op in flows.homes and not isinstance(op, StageOp | image.TableOp)):
            live.update(flows.needs[op], [op] * (op in flows.homes))
    return live
