"""The state of one function's conversion to the `llvm` dialect, and the convention by which functions are called.

A converted function takes its own arguments, an address for each of its results, and the number of threads (which the
entry function has already); or for a device, the runtime's state for this call, which the entry function takes too.
It returns a status: 0, or one plus the index of an error message.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import cast

from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import (
    BFloat16Type,
    Float16Type,
    Float32Type,
    Float64Type,
    IndexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    VectorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from lamina.dialects.facts import NOALIAS
from lamina.dialects.upstream.llvm import POINTER
from lamina.dialects.verify import InvalidOp
from lamina.errors import Error, diagnostic
from lamina.passes.llvm.addresses import Addresses
from lamina.passes.llvm.builder import FunctionBuilder, ModuleBuilder
from lamina.passes.llvm.pieces import Piece
from lamina.passes.ops import reachable_blocks
from lamina.target import Target

STATUS = i32

Rule = Callable[..., SSAValue | Sequence[SSAValue] | None]
"""`rule(function, op, *operands)` is given the converted operands, and gives the converted results."""


def symbol(name: str) -> str:
    """No C name has a dot, so a user's `gamma` or `malloc` clashes with nothing."""
    return f"lamina.{name}"


def unsupported(what: str) -> Error:
    way_out = "keep to the ops and types that `lamina compile --emit vector` prints"
    return Error(diagnostic(f"{what} cannot be converted to the `llvm` level", help=way_out))


@cache
def converted(type: Attribute) -> Attribute:
    """An index is an `i64`, and a memref a bare pointer."""
    match type:
        case IndexType():
            return i64
        case IntegerType() | BFloat16Type() | Float16Type() | Float32Type() | Float64Type():
            return cast(Attribute, type)
        case VectorType() if type.get_num_dims() == 1 and not type.get_num_scalable_dims():
            return VectorType(converted(type.element_type), type.shape)
        case MemRefType() if type.get_num_dims() == 1 and isinstance(type.layout, NoneAttr):
            return POINTER
        case _:
            raise unsupported(f"the type {type}")


@dataclass
class Program:
    """What the conversions of a module's functions share."""

    rules: Mapping[str, Rule]
    target: Target
    pieces: Mapping[Operation, Piece]
    arguments_overlap: bool
    is_plain: bool
    module: ModuleBuilder = field(default_factory=ModuleBuilder)
    errors: dict[str, int] = field(default_factory=dict[str, int])
    kernels: Mapping[str, int] = field(default_factory=dict[str, int])  # each one's place, by the reference to it


class Function(FunctionBuilder):
    def __init__(self, program: Program, source: func.FuncOp, is_entry: bool) -> None:
        name, type = source.sym_name.data, source.function_type
        if source.is_declaration:
            raise unsupported(f"@{name}, which has no body,")
        if any(isinstance(output, MemRefType) for output in type.outputs):
            raise unsupported(f"@{name}, which returns a memref,")
        inputs = [converted(input) for input in type.inputs]
        if is_entry:
            unaliased = [k for k, input in enumerate(inputs) if input == POINTER and not program.arguments_overlap]
        else:
            unaliased = [k for k, marks in enumerate(source.arg_attrs or ()) if NOALIAS in marks.data]
        extra = [] if is_entry and not program.target.device else [*(POINTER for _ in type.outputs), i64]
        unaliased = [] if program.target.device else unaliased  # they are only numbers
        # Inlining would have LLVM optimize the body twice, with a weaker form of `noalias`.
        super().__init__(program.module, symbol(name), [*inputs, *extra], STATUS, unaliased=unaliased, inlinable=False)

        self.program, self.source = program, source
        self.runner = self.arguments[-1]
        self.stack_bytes = 0
        self.blocks: dict[Block, Block] = {}  # what each block that a branch leads to has become
        self._allocations: SSAValue | None = None
        self._values: dict[SSAValue, SSAValue] = {}
        self._addresses, self._steps = Addresses(), dict[object, SSAValue]()
        self._exit = Block(arg_types=[STATUS])

    def convert_body(self) -> None:
        count = len(self.source.args)
        results = self.convert_region(self.source.body, self.arguments[:count], self.source.function_type.outputs.data)
        for result, address in zip(results, self.arguments[count:], strict=False):
            self.store(result, address)
        self.jump(self._exit, [self.constant(0, STATUS)])
        (status,) = self.start(self._exit)
        if self._allocations is not None:
            self.call_void("lamina_free_all", self._allocations)
        self.give(status)

    def convert_region(
        self, region: Region, arguments: Sequence[SSAValue], types: Sequence[Attribute]
    ) -> Sequence[SSAValue]:
        """Appends all its blocks, and gives the values, of these types, with which control leaves it."""
        first, *others = reachable_blocks(region)
        if not others and not _is_dead_end(first):
            return self.convert(first, arguments)
        after = Block(arg_types=[*map(converted, types)])
        self.blocks |= {block: Block(arg_types=[*map(converted, block.arg_types)]) for block in others}
        for block in (first, *others):
            operands = self.convert(block, arguments if block is first else self.start(self.blocks[block]))
            if block.last_op and (block.last_op.successors or _is_dead_end(block)):
                self._apply_rule(block.last_op, operands)
            else:
                self.jump(after, operands)
        if not after.uses:  # as after an endless loop
            self.start(Block())
            self.jump(after, [self.poison(type) for type in after.arg_types])
        return self.start(after)

    def convert(self, block: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        """Appends the block's ops, and gives the operands of its terminator."""
        values, terminator = self._values, block.last_op
        values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            operands = self.operands(op.operands)
            if op is terminator:
                return operands
            results = self._apply_rule(op, operands)
            if isinstance(results, SSAValue):
                values[op.results[0]] = results
            elif results:
                values.update(zip(op.results, results, strict=True))
        return []

    def _apply_rule(self, op: Operation, operands: Sequence[SSAValue]) -> SSAValue | Sequence[SSAValue] | None:
        if (rule := self.program.rules.get(op.name)) is None:
            raise InvalidOp(op, "cannot be converted to the `llvm` level")
        self.location = op.location
        return rule(self, op, *operands)

    def operands(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self._values[value] for value in values]

    def address(self, access: Operation, memref: SSAValue, index: SSAValue) -> SSAValue:
        """Of an element. The arguments are not yet converted."""
        element, (address,) = converted(cast(MemRefType, memref.type).element_type), self.operands([memref])
        terms, constant = self._addresses.terms(index)
        for value, is_negated in terms:
            key = (access.parent, address, value, is_negated)
            if key not in self._steps:
                (step,) = self.operands([value])
                self._steps[key] = self.offset(
                    address, self.binary("sub", self.value(0), step) if is_negated else step, element
                )
            address = self._steps[key]
        return self.offset(address, constant, element) if constant else address

    def settled(self, value: SSAValue) -> SSAValue:
        """Hand-written code can make an undefined value, which LLVM would let past a check and on to an address."""
        return self.emit("freeze", (value,), value.type) if self.program.is_plain else value

    def live_allocations(self) -> SSAValue:
        """The address of the list of heap blocks that this call of the function has yet to free."""
        if self._allocations is None:
            self._allocations = self.stack_slot(POINTER)
            self._prologue.insert_op_before(llvm.StoreOp(self.null(), self._allocations), self._start)
        return self._allocations

    def fail_unless(self, condition: SSAValue, message: str) -> None:
        self.leave_unless(condition, self._exit, [self._status(message)])

    def fail(self, message: str) -> None:
        self.jump(self._exit, [self._status(message)])

    def _status(self, message: str) -> SSAValue:
        return self.constant(1 + self.program.errors.setdefault(message, len(self.program.errors)), STATUS)

    def propagate(self, status: SSAValue) -> None:
        self.leave_unless(self.compare("eq", status, 0), self._exit, [status])


def _is_dead_end(block: Block) -> bool:
    return block.last_op is not None and block.last_op.name == "ub.unreachable"


def result_type(op: Operation) -> Attribute:
    return converted(op.results[0].type)
