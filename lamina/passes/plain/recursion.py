"""Turns a recursion that would overflow the stack into an error."""

from xdsl.dialects import func
from xdsl.dialects.builtin import i8
from xdsl.ir import SSAValue

from lamina.dialects import facts
from lamina.passes import ops
from lamina.passes.plain import flow
from lamina.passes.plain.code import Code

_STACK_KIB = 1536  # a thread's whole stack may be as small as 2 MiB


def bound_recursion(functions: flow.Functions) -> None:
    """Each recursive function takes the address at which its recursion began, and keeps its buffers on the heap."""
    recursive = flow.recursive_functions(functions)
    for name, function in functions.items():
        calls = [call for call in flow.calls_in(function) if flow.callee_of(call) in recursive]
        if not calls:
            continue
        start = function.body.blocks[0]
        assert start.first_op
        code = Code(start.first_op)
        if name in recursive:
            for op in function.walk():
                if op.name in ("memref.alloc", "memref.alloca"):
                    facts.put(op, facts.HEAP, True)
        base = here = _stack_address(code)
        if name in recursive:
            base = _new_argument(function)
            cause = f"this function calls itself too deeply: a recursion may take {_STACK_KIB} KiB of the stack"
            code.require(code.test("slt", code.make("arith.subi", [base, here]), _STACK_KIB << 10), cause, function)
        for call in calls:
            call.operands = [*call.operands, base]


def _stack_address(code: Code) -> SSAValue:
    return code.make("memref.extract_aligned_pointer_as_index", [code.on_stack(i8)], ops.INDEX)


def _new_argument(function: func.FuncOp) -> SSAValue:
    start = function.body.blocks[0]
    argument = start.insert_arg(ops.INDEX, len(start.args))
    function.function_type = function.function_type.from_lists(start.arg_types, function.function_type.outputs.data)
    function.arg_attrs = None
    return argument
