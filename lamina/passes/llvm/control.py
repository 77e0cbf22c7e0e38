"""Converts loops, conditionals, calls and assertions to branches between blocks."""

from collections.abc import Sequence

from xdsl.dialects import cf, func, scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects.upstream.llvm import POINTER
from lamina.dialects.verify.invalid import message_at
from lamina.passes.llvm import slots
from lamina.passes.llvm.builder import FunctionBuilder
from lamina.passes.llvm.function import STATUS, Function, Rule, converted, symbol
from lamina.passes.llvm.outline_parallel import task_call


def _block_of_results(op: Operation) -> Block:
    return Block(arg_types=[converted(type) for type in op.result_types])


def _for(
    function: Function, op: scf.ForOp, start: SSAValue, stop: SSAValue, step: SSAValue, *initial: SSAValue
) -> Sequence[SSAValue]:
    if stop.type == i64 and (call := task_call(op)):
        _run_tasks(function, call, stop)
        return ()
    top, after = Block(arg_types=[value.type for value in (start, *initial)]), Block()
    function.jump(top, [start, *initial])
    index, *carried = function.start(top)
    function.leave_unless(function.compare("slt", index, stop), after)
    updated = function.convert(op.body.block, top.args)
    function.jump(top, [function.stepped(index, step), *updated])
    function.start(after)
    return carried


def _run_tasks(function: Function, call: func.CallOp, count: SSAValue) -> None:
    """Hands the pool a function `(slots, index) -> status`, which unpacks the other arguments and calls the task."""
    task, captured = symbol(call.callee.string_value()), function.operands(call.operands[1:])
    unpacker = FunctionBuilder(function.module, f"unpack.{task}", [POINTER, i64], STATUS)
    context, index = unpacker.arguments
    arguments = slots.unpack(unpacker, context, [value.type for value in captured])
    unpacker.give(unpacker.call(task, [index, *arguments, 1], STATUS))

    job = [function.address_of(f"unpack.{task}"), slots.pack(function, captured), count, function.runner]
    function.propagate(function.call("lamina_parallel_for", job, STATUS))


def _while(function: Function, op: scf.WhileOp, *initial: SSAValue) -> Sequence[SSAValue]:
    function.jump(top := Block(arg_types=[value.type for value in initial]), initial)
    go_on, *carried = function.convert(op.before_region.block, function.start(top))
    function.leave_unless(go_on, after := Block())
    function.jump(top, function.convert(op.after_region.block, carried))
    function.start(after)
    return carried


def _if(function: Function, op: scf.IfOp, condition: SSAValue) -> Sequence[SSAValue]:
    arms, after = (Block(), Block()), _block_of_results(op)
    function.branch(condition, *arms)
    for arm, region in zip(arms, op.regions, strict=True):
        function.start(arm)
        function.jump(after, function.convert(region.block, ()) if region.blocks else ())
    return function.start(after)


def _call(function: Function, op: func.CallOp, *arguments: SSAValue) -> Sequence[SSAValue]:
    types = [converted(type) for type in op.result_types]
    addresses = [function.stack_slot(type) for type in types]
    callee = symbol(op.callee.string_value())
    function.propagate(function.call(callee, [*arguments, *addresses, function.runner], STATUS))
    return [function.load(address, type) for address, type in zip(addresses, types, strict=True)]


def _assert(function: Function, op: cf.AssertOp, condition: SSAValue) -> None:
    function.fail_unless(condition, op.msg.data)


def _once(function: Function, op: Operation) -> Sequence[SSAValue]:
    return function.convert_region(op.regions[0], (), op.result_types)


def _index_switch(function: Function, op: scf.IndexSwitchOp, index: SSAValue) -> Sequence[SSAValue]:
    after = _block_of_results(op)
    for number, region in zip(op.cases.get_values(), op.case_regions, strict=True):
        with function.when(function.compare("eq", index, number)):
            function.jump(after, function.convert(region.block, ()))
    function.jump(after, function.convert(op.default_region.block, ()))
    return function.start(after)


def _go_to(function: Function, block: Block, arguments: Sequence[SSAValue]) -> None:
    function.jump(function.blocks[block], function.operands(arguments))


def _branch(function: Function, op: cf.BranchOp, *_: SSAValue) -> None:
    _go_to(function, op.successor, op.arguments)


def _conditional_branch(function: Function, op: cf.ConditionalBranchOp, condition: SSAValue, *_: SSAValue) -> None:
    with function.when(condition):
        _go_to(function, op.then_block, op.then_arguments)
    _go_to(function, op.else_block, op.else_arguments)


def _switch(function: Function, op: cf.SwitchOp, flag: SSAValue, *_: SSAValue) -> None:
    numbers = op.case_values.get_values() if op.case_values else ()
    for number, block, arguments in zip(numbers, op.case_blocks, op.case_operand, strict=True):
        with function.when(function.compare("eq", flag, number)):
            _go_to(function, block, arguments)
    _go_to(function, op.default_block, op.default_operands)


def _unreachable(function: Function, op: Operation) -> None:
    function.fail(message_at(op, "control has reached `ub.unreachable`"))


RULES: dict[str, Rule] = {
    "scf.for": _for,
    "scf.while": _while,
    "scf.if": _if,
    "scf.index_switch": _index_switch,
    "scf.execute_region": _once,
    "memref.alloca_scope": _once,
    "func.call": _call,
    "cf.assert": _assert,
    "cf.br": _branch,
    "cf.cond_br": _conditional_branch,
    "cf.switch": _switch,
    "ub.unreachable": _unreachable,
}
