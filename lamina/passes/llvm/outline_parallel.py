"""Moves the body of each parallel loop into a function, which the thread pool can then call."""

from collections.abc import Iterator, Sequence

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, MemRefType, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.dialects import facts
from lamina.dialects.facts import NOALIAS
from lamina.dialects.regions import ops_directly_in
from lamina.dialects.upstream.defining import constant_of

# Cheaper to compute again than to pass, and LLVM can only fold what it sees.
_REMATERIALIZED = ("arith.constant", "memref.get_global", "vector.step", "vector.broadcast")


class OutlineParallelPass(ModulePass):
    """Leaves each `scf.for` with `lamina.parallel` as one `func.call` of its index and of the values that it uses.

    The new function's buffers are `llvm.noalias` where no other of its arguments can be the same buffer.
    """

    name = "outline-parallel"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        taken = {name.data for each in op.ops if isinstance(name := each.properties.get("sym_name"), StringAttr)}
        is_aliased = facts.get(op, facts.ALIASED, False)
        for function in [each for each in op.ops if isinstance(each, func.FuncOp)]:
            names = (f"{function.sym_name.data}.task{k}" for k in range(1 << 62))
            for loop in list(_parallel_loops(function)):
                if task_call(loop) is None:
                    task = _outline(loop, next(name for name in names if name not in taken), is_aliased)
                    op.body.block.insert_op_before(task, function)


def task_call(loop: scf.ForOp) -> func.CallOp | None:
    """The call that is the whole body of a parallel loop in the form that this pass leaves."""
    call, index = loop.body.block.first_op, loop.body.block.args[0]
    if not (_is_parallel(loop) and isinstance(call, func.CallOp) and call.next_op is loop.body.block.last_op):
        return None
    return call if not call.results and call.operands[:1] == (index,) and index not in call.operands[1:] else None


def _is_parallel(loop: scf.ForOp) -> bool:
    counts_tasks = constant_of(loop.lb) == 0 and constant_of(loop.step) == 1 and not loop.results
    return counts_tasks and facts.get(loop, facts.PARALLEL, False)


def _parallel_loops(parent: Operation) -> Iterator[scf.ForOp]:
    for op in (op for op in ops_directly_in(parent) if op.regions):
        if isinstance(op, scf.ForOp) and _is_parallel(op):
            yield op
        else:
            yield from _parallel_loops(op)


def _outline(loop: scf.ForOp, name: str, is_aliased: bool) -> func.FuncOp:
    body = loop.body.detach_block(0)
    captured = _close_over(body)
    assert body.last_op
    Rewriter.replace_op(body.last_op, func.ReturnOp())

    caller = Block(arg_types=[loop.lb.type])
    caller.add_ops([func.CallOp(name, [caller.args[0], *captured], []), scf.YieldOp()])
    loop.body.add_block(caller)

    alone = _unaliased([value for value in captured if isinstance(value.type, MemRefType) and not is_aliased])
    marks = [DictionaryAttr({NOALIAS: UnitAttr()} if value in alone else {}) for value in (None, *captured)]
    arg_attrs = ArrayAttr(marks) if alone else None
    return func.FuncOp(name, (body.arg_types, ()), Region(body), "private", arg_attrs=arg_attrs)


def _close_over(body: Block) -> list[SSAValue]:
    """Makes `body` use nothing from outside, and gives the values that its new arguments stand for."""
    ops, first = list(body.walk()), body.first_op
    inside: set[Operation | Block] = {
        body,
        *ops,
        *(block for op in ops for each in op.regions for block in each.blocks),
    }
    captured: list[SSAValue] = []
    stand_ins: dict[SSAValue, SSAValue] = {}

    def stand_in(value: SSAValue) -> SSAValue:
        if value not in stand_ins:
            if isinstance(value, OpResult) and value.op.name in _REMATERIALIZED:
                assert first
                copy = value.op.clone({operand: stand_in(operand) for operand in value.op.operands})
                body.insert_op_before(copy, first)
                stand_ins[value] = copy.results[0]
            else:
                captured.append(value)
                stand_ins[value] = body.insert_arg(value.type, len(body.args))
                stand_ins[value].name_hint = value.name_hint
        return stand_ins[value]

    for op in ops:
        for position, operand in enumerate(op.operands):
            if operand.owner not in inside:
                op.operands[position] = stand_in(operand)
    return captured


def _unaliased(buffers: Sequence[SSAValue]) -> set[SSAValue]:
    """Those that cannot be the same buffer as another. The ones that a loop carries side by side never are."""
    origins = {buffer: _origins(buffer) for buffer in buffers}

    def may_alias(a: SSAValue, b: SSAValue) -> bool:
        carrier = a.owner.parent_op() if isinstance(a.owner, Block) else a.owner
        side_by_side = a.owner is b.owner and isinstance(carrier, scf.ForOp | scf.WhileOp)
        return a is not b and not side_by_side and not origins[a].isdisjoint(origins[b])

    return {a for a in buffers if not any(may_alias(a, b) for b in buffers)}


def _origins(buffer: SSAValue) -> set[object]:
    """The allocations and arguments that `buffer` can be. A private function's arguments count as one."""
    origins: set[object] = set()
    seen, pending = {buffer}, [buffer]
    while pending:
        value = pending.pop()
        if sources := _sources(value):
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        else:
            function = value.owner.parent_op() if isinstance(value.owner, Block) else None
            is_shared = isinstance(function, func.FuncOp) and function.sym_visibility == StringAttr("private")
            origins.add(function if is_shared and not _is_marked_alone(function, value) else value)
    return origins


def _is_marked_alone(function: Operation | None, argument: SSAValue) -> bool:
    assert isinstance(function, func.FuncOp) and isinstance(argument, BlockArgument)
    return bool(function.arg_attrs) and NOALIAS in function.arg_attrs.data[argument.index].data


def _sources(value: SSAValue) -> list[SSAValue]:
    """The values that flow into a selected or loop-carried one."""
    assert isinstance(value, OpResult | BlockArgument)
    op, k = value.op if isinstance(value, OpResult) else value.block.parent_op(), value.index

    def passed_on(region: Region) -> Sequence[SSAValue]:
        assert region.block.last_op
        return region.block.last_op.operands

    match op:
        case scf.ForOp():
            k -= isinstance(value, BlockArgument)
            return [op.iter_args[k], passed_on(op.body)[k]]
        case scf.WhileOp() if value.owner is op.before_region.block:
            return [op.arguments[k], passed_on(op.after_region)[k]]
        case scf.WhileOp():
            return [passed_on(op.before_region)[k + 1]]
        case scf.IfOp():
            return [passed_on(region)[k] for region in op.regions]
        case _:
            return list(op.operands[1:]) if op and op.name == "arith.select" else []
