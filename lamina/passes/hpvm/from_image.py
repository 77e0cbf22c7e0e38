"""Turns functions and calls into a dataflow graph."""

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
from lamina.dialects.labels import distinct
from lamina.errors import Error, diagnostic

MAX_OPERATIONS = 200_000
MAX_DEPTH = 32


class ImageToHpvmPass(ModulePass):
    """Makes each call a node that holds a copy of its callee, and each run of stages between calls a leaf.

    Only the entry function is left, or every public function if the module has no signature.
    """

    name = "image-to-hpvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (level := facts.get(op, facts.LEVEL, "image")) != "image":
            raise Error(f"`{self.name}` expected a module at level `image`, found level `{level}`")
        functions = {function.sym_name.data: function for function in op.ops if isinstance(function, FuncOp)}
        entries = _entries(op, functions)
        _check_expansion(functions, entries)
        for name, function in functions.items():
            _name_calls(function)
            # A callee that is nothing but stages needs no child graph: the call's node is its leaf.
            if name in entries or any(map(_ends_run, list(function.body.ops)[:-1])):
                _gather_leaves(function)
        for name in entries:
            _expand_calls(functions[name], functions)
        for name, function in functions.items():
            if name not in entries:
                Rewriter.erase_op(function)
        facts.put(op, facts.LEVEL, "hpvm")


def _entries(module: ModuleOp, functions: dict[str, FuncOp]) -> list[str]:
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


def _callee(call: CallOp) -> str:
    return call.callee.root_reference.data


def _check_expansion(functions: dict[str, FuncOp], entries: list[str]) -> None:
    """Works out what each function would grow to, before anything is copied."""
    callees = {name: [_callee(call) for call in _calls(function.body.block)] for name, function in functions.items()}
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
            depth + (1 + depths[_callee(op)] if isinstance(op, CallOp) else 0)
            for op, depth in _graph_ops(functions[name].body.block)
        )
        if name in entries and copied > MAX_OPERATIONS:
            cause = f"the calls in `{name}` expand to more than {MAX_OPERATIONS:,} operations, which is the limit"
            raise Error(diagnostic(cause, help="each call copies its pipeline; use `repeat` to run one many times"))
        if name in entries and depths[name] > MAX_DEPTH:
            cause = f"calls and `repeat`s nest {depths[name]} deep in `{name}`, and the limit is {MAX_DEPTH}"
            raise Error(diagnostic(cause, help="call the pipelines one after another from a single pipeline"))


def _name_calls(function: FuncOp) -> None:
    """Gives the calls distinct names: `a`, `a_2`, and so on."""
    seen = set[str]()
    for call in _calls(function.body.block):
        facts.put(call, facts.NODE, _distinct(str(facts.get(call, facts.NODE, _callee(call))), seen))


def _distinct(name: str, seen: set[str]) -> str:
    seen.add(name := distinct(name, seen))
    return name


def _ends_run(op: Operation) -> bool:
    return isinstance(op, CallOp | RepeatOp) or op.has_trait(IsTerminator)


def _gather_leaves(function: FuncOp) -> None:
    """Moves each run of ops that computes something into a leaf, named after its last stage."""
    top = function.body.block
    calls = _calls(top)
    seen = {facts.get(call, facts.NODE) for call in calls}
    for block in [top, *(op.body.block for op, _ in _graph_ops(top) if isinstance(op, RepeatOp))]:
        runs = [list(run) for ends, run in groupby(block.ops, _ends_run) if not ends]
        for run in runs:
            if any(op.regions for op in run) or (block is top and not calls and len(runs) == 1):
                labels = [function.sym_name, *(op.label for op in run if isinstance(op, StageOp))]
                _outline(run, _distinct(labels[-1].data, seen))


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
    for op in members:
        op.detach()
    body.add_ops([*members, OutputOp(list(escaping))])
    node = NodeOp(label, inputs, body, device="cpu")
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
        body = functions[_callee(call)].body.clone().detach_block(0)
        assert body.last_op is not None
        Rewriter.replace_op(body.last_op, OutputOp(body.last_op.operands))
        pending += _calls(body)
        node = NodeOp(facts.get(call, facts.NODE), call.arguments, body, _callee(call), "cpu")
        for attribute in facts.SCHEDULES.values():
            set_directives(node, directives_of(functions[_callee(call)], attribute), attribute)
        Rewriter.replace_op(call, node)
