"""Turns functions and calls into a dataflow graph."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import ConstantLike, IsTerminator

from lamina.dialects import facts
from lamina.dialects.directives import directives_of, set_directives
from lamina.dialects.hpvm import NodeOp, OutputOp, RepeatOp
from lamina.dialects.image import StageOp
from lamina.dialects.labels import Names
from lamina.dialects.symbols import functions_of
from lamina.dialects.tensor.ops import RunOp
from lamina.errors import Error, diagnostic

MAX_OPERATIONS = 200_000
MAX_DEPTH = 32


class ImageToHpvmPass(ModulePass):
    """Makes each call a node that holds a copy of its callee, and each run of stages between calls a leaf.

    Only the entry function is left, or every public function if the module has no signature. A node is `on` the
    `lamina.device` of its call, stages or launches, if they have one.
    """

    name = "image-to-hpvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (level := facts.get(op, facts.LEVEL, "image")) != "image":
            raise Error(f"`{self.name}` expected a module at level `image`, found level `{level}`")
        functions = functions_of(op)
        entries = entries_of(op, functions)
        _check_expansion(functions, entries)
        for name, function in functions.items():
            leaves = leaf_runs(function, name in entries)
            for call, label in call_names(function):
                facts.put(call, facts.NODE, label)
            for run, label in leaves:
                _outline(run, label)
        for name in entries:
            _expand_calls(functions[name], functions)
        for name, function in functions.items():
            if name not in entries:
                Rewriter.erase_op(function)
        facts.put(op, facts.LEVEL, "hpvm")


def entries_of(module: ModuleOp, functions: dict[str, FuncOp]) -> list[str]:
    if facts.SIGNATURE in module.attributes:
        return [facts.signature(module).name]
    return [name for name, f in functions.items() if not f.sym_visibility or f.sym_visibility.data != "private"]


def _graph_ops(block: Block, depth: int = 0) -> list[tuple[Operation, int]]:
    """The ops of a block and of its `repeat`s, each with the number of `repeat`s around it."""
    found: list[tuple[Operation, int]] = []
    for op in block.ops:
        found.append((op, depth))
        if isinstance(op, RepeatOp):
            found += _graph_ops(op.body.block, depth + 1)
    return found


def _calls(block: Block) -> list[CallOp]:
    return [op for op, _ in _graph_ops(block) if isinstance(op, CallOp)]


def callee_of(call: Operation) -> str:
    assert isinstance(call, CallOp | RunOp)
    return call.callee.root_reference.data


def _check_expansion(functions: dict[str, FuncOp], entries: list[str]) -> None:
    """Works out what each function would grow to, before anything is copied."""
    callees = {name: [callee_of(call) for call in _calls(function.body.block)] for name, function in functions.items()}
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as cycle:
        chain = " calls ".join(f"`{name}`" for name in reversed(cycle.args[1]))
        raise Error(diagnostic(f"pipelines cannot be recursive, but {chain}", help="use `repeat`")) from None
    sizes: dict[str, int] = {}
    depths: dict[str, int] = {}
    for name in order:
        copied = sum(sizes[callee] for callee in callees[name])
        sizes[name] = min(copied + sum(1 for _ in functions[name].walk()), MAX_OPERATIONS + 1)
        depths[name] = max(
            depth + (1 + depths[callee_of(op)] if isinstance(op, CallOp) else 0)
            for op, depth in _graph_ops(functions[name].body.block)
        )
        if name in entries and copied > MAX_OPERATIONS:
            cause = f"the calls in `{name}` expand to more than {MAX_OPERATIONS:,} operations, which is the limit"
            raise Error(diagnostic(cause, help="each call copies its pipeline; use `repeat` to run one many times"))
        if name in entries and depths[name] > MAX_DEPTH:
            cause = f"calls and `repeat`s nest {depths[name]} deep in `{name}`, and the limit is {MAX_DEPTH}"
            raise Error(diagnostic(cause, help="call the pipelines one after another from a single pipeline"))


def call_names(function: FuncOp) -> list[tuple[Operation, str]]:
    """Each call with a distinct name: `a`, `a_2`, and so on."""
    names, calls = Names(), (op for op, _ in _graph_ops(function.body.block) if isinstance(op, CallOp | RunOp))
    return [(call, names.new(str(facts.get(call, facts.NODE, callee_of(call))))) for call in calls]


def _ends_run(op: Operation) -> bool:
    return isinstance(op, CallOp | RunOp | RepeatOp) or op.has_trait(IsTerminator)


def leaf_runs(function: FuncOp, is_entry: bool) -> list[tuple[list[Operation], str]]:
    """Each run of ops that computes something, with a name: that of its last stage, or of its first and last layers."""
    top, found = function.body.block, list[tuple[list[Operation], str]]()
    # A callee that is nothing but stages needs no child graph: the call's node is its leaf.
    if not (is_entry or any(map(_ends_run, list(top.ops)[:-1])) or device_of(top.ops)):
        return []
    calls = call_names(function)
    names, is_alone = Names(label for _, label in calls), not calls
    for block in [top, *(op.body.block for op, _ in _graph_ops(top) if isinstance(op, RepeatOp))]:
        runs = [part for ends, run in groupby(block.ops, _ends_run) if not ends for part in _by_device(run)]
        for run in runs:
            if device_of(run) and (layers := [name for op in run for name in facts.get(op, facts.LAYERS, [])]):
                found.append((run, names.new(" .. ".join(dict.fromkeys([layers[0], layers[-1]])))))
            elif any(op.regions for op in run) or device_of(run) or (block is top and is_alone and len(runs) == 1):
                labels = [function.sym_name, *(op.label for op in run if isinstance(op, StageOp))]
                found.append((run, names.new(labels[-1].data)))
    return found


def device_of(run: Iterable[Operation]) -> str | None:
    return next((facts.get(op, facts.DEVICE) for op in run if facts.DEVICE in op.attributes), None)


def _by_device(ops: Iterable[Operation]) -> list[list[Operation]]:
    runs: list[list[Operation]] = [[]]
    current = None
    for op in ops:
        if (device := facts.get(op, facts.DEVICE)) and current not in (None, device):
            runs.append([])
        runs[-1].append(op)
        current = device or current
    return runs


def _outline(run: list[Operation], label: str) -> None:
    """Replaces consecutive ops with a leaf that holds them. Constants are copied rather than passed through ports."""
    end = run[-1].next_op
    assert end is not None
    members = [op for op in run if not op.has_trait(ConstantLike)]
    inside = dict.fromkeys(nested for op in members for nested in op.walk())
    body = Block()
    inputs: list[SSAValue] = []
    imported: dict[SSAValue, SSAValue] = {}

    def bring_in(value: SSAValue) -> SSAValue:
        if isinstance(value.owner, Operation) and value.owner.has_trait(ConstantLike):
            body.add_op(copy := value.owner.clone())
            return copy.results[0]
        inputs.append(value)
        port = body.insert_arg(value.type, len(body.args))
        port.name_hint = value.name_hint
        return port

    for op in inside:
        for index, value in enumerate(op.operands):
            if (value.owner.parent_op() if isinstance(value.owner, Block) else value.owner) not in inside:
                if value not in imported:
                    imported[value] = bring_in(value)
                op.operands[index] = imported[value]

    escaping = {
        r: uses for op in members for r in op.results if (uses := [u for u in r.uses if u.operation not in inside])
    }
    device = device_of(members)
    for op in members:
        op.detach()
        op.attributes.pop(facts.DEVICE, None)
    body.add_ops([*members, OutputOp(list(escaping))])
    node = NodeOp(label, inputs, body, device=device)
    Rewriter.insert_op(node, InsertPoint.before(end))
    for output, (value, uses) in zip(node.outputs, escaping.items(), strict=True):
        output.name_hint = value.name_hint
        for use in uses:
            use.operation.operands[use.index] = output
    for value in imported:
        if isinstance(value.owner, Operation) and value.owner.has_trait(ConstantLike) and not value.first_use:
            Rewriter.erase_op(value.owner)


def _expand_calls(entry: FuncOp, functions: dict[str, FuncOp]) -> None:
    pending = _calls(entry.body.block)
    while pending:
        call = pending.pop()
        body = functions[callee_of(call)].body.clone().detach_block(0)
        assert body.last_op is not None
        Rewriter.replace_op(body.last_op, OutputOp(body.last_op.operands))
        pending += _calls(body)
        node = NodeOp(facts.get(call, facts.NODE), call.arguments, body, callee_of(call), device_of([call]))
        for attribute in facts.SCHEDULES.values():
            set_directives(node, directives_of(functions[callee_of(call)], attribute), attribute)
        Rewriter.replace_op(call, node)
