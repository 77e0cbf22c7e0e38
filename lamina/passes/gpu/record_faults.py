"""Has a kernel report a failed assertion to the host, since it cannot return an error."""

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine.guarantees import may_fault
from lamina.dialects import facts
from lamina.dialects.upstream.defining import ATOMIC_KINDS, SEGMENT_SIZES, segment_sizes
from lamina.passes import ops, surgery
from lamina.passes.gpu.launches import Indices, accesses, state_range
from lamina.passes.gpu.map_loops import kernel_loops
from lamina.passes.lifting import Lifter
from lamina.passes.ops import is_buffer
from lamina.passes.surgery import start_of

_NONE = -1  # the greatest of all as an unsigned number, so that the least is the first that failed


class GpuRecordFaultsPass(ModulePass):
    """Replaces each `cf.assert` in a kernel's loops by one on the host, after the kernel.

    A round of a marked loop that fails leaves the assertion's number in a buffer, and from there on touches no memory.
    """

    name = "gpu-record-faults"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in (each for each in op.ops if isinstance(each, func.FuncOp)):
            if kernels := [*filter(_asserts, kernel_loops(function))]:
                status = _cell(Indices(start_of(function.body.blocks[0])), _NONE, "status")
                for kernel in kernels:
                    _Recording(status).report(kernel)


def _asserts(op: Operation) -> bool:
    return any(inner.name == "cf.assert" for inner in op.walk())


def _is_marked(op: Operation) -> bool:
    return facts.GPU in op.attributes or facts.PARALLEL in op.attributes


def _cell(code: Indices, initial: int, name: str) -> SSAValue:
    cell = code.make("memref.alloc", [], MemRefType(i32, [1]), **{SEGMENT_SIZES: segment_sizes(0, 0)})
    code.add(ops.create("memref.store", [code.constant(initial, i32), cell, code.value(0)]))
    cell.name_hint = name
    return cell


def _is_clear(code: Indices, flag: SSAValue) -> SSAValue:
    return code.compare("eq", code.make("memref.load", [flag, code.value(0)], i32), code.constant(0, i32))


class _Recording:
    def __init__(self, status: SSAValue) -> None:
        self._status, self._messages = status, dict[Attribute, int]()

    def report(self, kernel: Operation) -> None:
        self._round(kernel.regions[0].block)
        assert kernel.next_op
        host = Indices(kernel.next_op)
        found = host.make("memref.load", [self._status, host.value(0)], i32)
        for message, number in self._messages.items():
            host.add(ops.create("cf.assert", [host.compare("ne", found, host.constant(number, i32))], msg=message))

    def _round(self, body: Block) -> None:
        flag = _cell(Indices(start_of(body)), 0, "has_failed")
        self._guard(body, flag, may_have_failed=False)
        if flag.has_one_use():  # the assertions are all in marked loops further in
            surgery.erase(next(iter(flag.uses)).operation)
            surgery.erase(ops.owner(flag))

    def _guard(self, block: Block, flag: SSAValue, may_have_failed: bool) -> bool:
        """Gives whether the flag may be set at the end of the block."""
        for op in list(block.ops)[:-1]:
            if op.name == "cf.assert":
                self._record(op, flag)
                may_have_failed = True
                continue
            may_fail = False
            if _is_marked(op):
                if _asserts(op):
                    self._round(op.regions[0].block)
            elif _asserts(op) or (op.regions and any(map(is_buffer, op.results))):
                is_skipped = may_have_failed and not any(map(is_buffer, op.results))
                blocks = [inner for region in op.regions for inner in region.blocks]
                fails = [self._guard(inner, flag, may_have_failed and not is_skipped) for inner in blocks]
                if (may_fail := any(fails)) and op.name != "scf.if":
                    op = _leave_on_failure(op, flag)
            if may_have_failed and _needs_guard(op):
                _skip_on_failure(op, flag)
            may_have_failed |= may_fail
        return may_have_failed

    def _record(self, check: Operation, flag: SSAValue) -> None:
        number = self._messages.setdefault(check.properties["msg"], len(self._messages))
        code = Indices(check)
        fails = code.make("arith.xori", [check.operands[0], code.splat(1, check.operands[0])])
        code = Indices(code.when(code.make("arith.andi", [fails, _is_clear(code, flag)])))
        code.add(ops.create("memref.store", [code.constant(1, i32), flag, code.value(0)]))
        least = IntegerAttr(ATOMIC_KINDS.index("minu"), i64)
        code.make("memref.atomic_rmw", [code.constant(number, i32), self._status, code.value(0)], i32, kind=least)
        surgery.erase(check)


def _needs_guard(op: Operation) -> bool:
    if any(map(is_buffer, op.results)):
        return False
    return any(accesses(op)) or any(may_fault(inner) or inner.name in ("scf.for", "scf.while") for inner in op.walk())


def _skip_on_failure(op: Operation, flag: SSAValue) -> None:
    """Its results are then zeros."""
    code, blocks = Indices(op), (Block(), Block())
    branch = code.add(ops.with_blocks("scf.if", [_is_clear(code, flag)], op.result_types, *blocks))
    surgery.redirect(op.results, branch.results)
    op.detach()
    blocks[0].add_ops([op, ops.create("scf.yield", op.results)])
    other = Indices(blocks[1])
    other.add(ops.create("scf.yield", [other.splat(0, result) for result in op.results]))


def _leave_on_failure(loop: Operation, flag: SSAValue) -> Operation:
    if loop.name == "scf.for":
        loop = _as_while(loop)
    code = Indices(end := surgery.end_of(loop.regions[0].block))
    end.operands[0] = code.make("arith.andi", [end.operands[0], _is_clear(code, flag)])
    return loop


def _as_while(loop: Operation) -> Operation:
    (start, stop, step, *initial), body = loop.operands, loop.regions[0].block
    known, types = Lifter()(body.args[0]).range, body.arg_types
    test = Indices(before := Block(arg_types=types))
    test.add(ops.create("scf.condition", [test.compare("slt", before.args[0], stop), *before.args]))
    code = Indices(after := Block(arg_types=types))
    state_range(counter := code.make("arith.maxsi", [after.args[0], start]), known)
    end = code.add(ops.create("scf.yield", [code.make("arith.addi", [counter, step])]))
    end.operands = [*end.operands, *surgery.inline(body, [counter, *after.args[1:]], end)]
    made = Indices(loop).add(ops.with_blocks("scf.while", [start, *initial], types, before, after))
    surgery.replace(loop, made.results[1:])
    return made
