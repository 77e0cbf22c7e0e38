"""Writes functions in the `llvm` dialect, for the conversion to it and for the support code."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

from xdsl.dialects import llvm
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from lamina.dialects import blobs
from lamina.dialects.facts import NOALIAS
from lamina.dialects.upstream import FLOAT_PREDICATES, INTEGER_PREDICATES, OPS
from lamina.dialects.upstream.defining import (
    SEGMENT_SIZES,
    bits_of,
    element_of,
    kind_of,
    lanes_of,
    segment_sizes,
    with_element,
)
from lamina.dialects.upstream.llvm import POINTER
from lamina.dialects.upstream.llvm_memory import ATOMIC_OPERATIONS, ORDERINGS
from lamina.dialects.upstream.llvm_values import overflow_flags
from lamina.target import CACHE_LINE_BYTES

Operand = SSAValue | int | float
"""A plain number takes the type of the value beside it, or else is an `i64`."""

WORD_BYTES = 8
_NO_SIGNED_WRAP = overflow_flags("nsw")


@cache
def _i64(number: int) -> Attribute:
    return IntegerAttr(number, i64)


class ModuleBuilder:
    """The functions and globals of a module, with a declaration for each function that it calls elsewhere."""

    def __init__(self) -> None:
        self._definitions: dict[str, Operation] = {}
        self._declarations: dict[str, Operation] = {}

    def add_global(self, name: str, value: DenseIntOrFPElementsAttr, is_constant: bool) -> None:
        type = llvm.LLVMArrayType(len(value), value.get_element_type())
        self._definitions[name] = llvm.GlobalOp(
            type, name, "internal", constant=is_constant, value=value, alignment=2 * CACHE_LINE_BYTES
        )

    def add_weights(self, name: str, blob: str, type: MemRefType) -> None:
        """The runtime links them in."""
        array = llvm.LLVMArrayType(type.element_count(), type.element_type)
        self._definitions[name] = llvm.GlobalOp(array, name, "external", constant=True, alignment=CACHE_LINE_BYTES)
        self._definitions[name].attributes[blobs.BLOB] = StringAttr(blob)

    def define(self, function: llvm.FuncOp) -> None:
        self._definitions[function.sym_name.data] = function

    def declare(self, name: str, inputs: Sequence[Attribute], output: Attribute | None, allocates: bool) -> None:
        if name not in self._declarations:
            fresh = ArrayAttr([DictionaryAttr({NOALIAS: UnitAttr()})]) if allocates else None
            type, linkage = llvm.LLVMFunctionType(inputs, output), llvm.LinkageAttr("external")
            self._declarations[name] = llvm.FuncOp(name, type, linkage, other_props={"res_attrs": fresh})

    def ops(self) -> list[Operation]:
        elsewhere = [op for name, op in self._declarations.items() if name not in self._definitions]
        return [*elsewhere, *self._definitions.values()]


class FunctionBuilder:
    """Appends ops to one function. Constants and stack slots gather in its first block."""

    def __init__(
        self,
        module: ModuleBuilder,
        name: str,
        inputs: Sequence[Attribute],
        output: Attribute | None,
        *,
        exported: bool = False,
        unaliased: Sequence[int] = (),
        inlinable: bool = True,
    ) -> None:
        self.module = module
        self.location: LocationAttr | None = None  # of the ops that are appended
        self._prologue, self.block = Block(arg_types=inputs), Block()
        self._start = llvm.BrOp.create(successors=[self.block])
        self._prologue.add_op(self._start)
        self._region = Region([self._prologue, self.block])
        self._constants: dict[object, SSAValue] = {}
        self.arguments: Sequence[SSAValue] = self._prologue.args
        marks = [DictionaryAttr({NOALIAS: UnitAttr()} if k in unaliased else {}) for k in range(len(inputs))]
        properties: dict[str, Attribute | None] = {
            "arg_attrs": ArrayAttr(marks) if unaliased else None,
            "no_inline": None if inlinable else UnitAttr(),
        }
        type, linkage = llvm.LLVMFunctionType(inputs, output), llvm.LinkageAttr("external" if exported else "internal")
        module.define(llvm.FuncOp(name, type, linkage, body=self._region, other_props=properties))

    # Values

    def emit(self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute) -> SSAValue:
        op = OPS["llvm." + name].create(
            operands=operands, result_types=(type,), properties=properties, location=self.location
        )
        self.block.add_op(op)
        return op.results[0]

    def _hoisted(self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute) -> SSAValue:
        op = OPS["llvm." + name].create(operands=operands, result_types=(type,), properties=properties)
        self._prologue.insert_op_before(op, self._start)
        return op.results[0]

    def _shared(self, name: str, type: Attribute, **properties: Attribute) -> SSAValue:
        key = (name, type, *properties.values())
        if (value := self._constants.get(key)) is None:
            value = self._constants[key] = self._hoisted(name, (), type, **properties)
        return value

    def literal(self, value: Attribute, type: Attribute) -> SSAValue:
        return self._shared("mlir.constant", type, value=value)

    def constant(self, number: int | float, type: Attribute = i64) -> SSAValue:
        """`number` in every lane."""
        if (lanes := lanes_of(type)) and bits_of(type) > 64:  # which no dense constant holds
            first = self.emit(
                "insertelement", (self.poison(type), self.constant(number, element_of(type)), self.constant(0)), type
            )
            return self.shuffle(first, first, [0] * lanes)
        if isinstance(type, VectorType):
            return self.literal(
                DenseIntOrFPElementsAttr.from_list(cast(Any, type), cast(Any, [number])), cast(Any, type)
            )
        if isinstance(type, AnyFloat):
            return self.literal(FloatAttr(number, type), type)
        return self.literal(IntegerAttr(int(number), cast(IntegerType, type), truncate_bits=True), type)

    def poison(self, type: Attribute) -> SSAValue:
        return self._shared("mlir.poison", type)

    def null(self) -> SSAValue:
        return self._shared("mlir.zero", POINTER)

    def address_of(self, symbol: str) -> SSAValue:
        return self._shared("mlir.addressof", POINTER, global_name=SymbolRefAttr(symbol))

    def value(self, operand: Operand, type: Attribute = i64) -> SSAValue:
        return operand if isinstance(operand, SSAValue) else self.constant(operand, type)

    def binary(self, name: str, a: SSAValue, b: Operand) -> SSAValue:
        return self.emit(name, (a, self.value(b, a.type)), a.type)

    def compare(self, predicate: str, a: SSAValue, b: Operand) -> SSAValue:
        name, known = ("fcmp", FLOAT_PREDICATES) if kind_of(a.type) == "float" else ("icmp", INTEGER_PREDICATES)
        operands = (a, self.value(b, a.type))
        return self.emit(name, operands, with_element(a.type, i1), predicate=_i64(known.index(predicate)))

    def select(self, condition: SSAValue, a: SSAValue, b: Operand) -> SSAValue:
        return self.emit("select", (condition, a, self.value(b, a.type)), a.type)

    def cast(self, name: str, value: SSAValue, type: Attribute) -> SSAValue:
        return self.emit(name, (value,), type)

    def shuffle(self, a: SSAValue, b: SSAValue, mask: Sequence[int]) -> SSAValue:
        type = VectorType(element_of(a.type), [len(mask)])
        return self.emit("shufflevector", (a, b), type, mask=DenseArrayBase.from_list(i32, mask))

    def lane(self, vector: SSAValue, position: Operand) -> SSAValue:
        return self.emit("extractelement", (vector, self.value(position)), element_of(vector.type))

    # Memory

    def stack_slot(self, type: Attribute, count: int = 1, alignment: int = WORD_BYTES) -> SSAValue:
        return self._hoisted("alloca", (self.constant(count),), POINTER, elem_type=type, alignment=_i64(alignment))

    def variable(self, initial: SSAValue) -> SSAValue:
        """The address of a local variable, which LLVM will keep in a register."""
        address = self.stack_slot(initial.type)
        self.store(initial, address)
        return address

    def offset(self, base: SSAValue, index: Operand, element: Attribute = i64) -> SSAValue:
        index = self.value(index)
        return self.emit("getelementptr", (base, index), with_element(index.type, POINTER), elem_type=element)

    def load(self, address: SSAValue, type: Attribute = i64, held: Attribute | None = None) -> SSAValue:
        """Memory is aligned to an element, not to a whole vector; or to the type that it `held` before a cast."""
        return self.emit("load", (address,), type, alignment=_alignment(held or type))

    def store(self, value: Operand, address: SSAValue, held: Attribute | None = None) -> None:
        value = self.value(value)
        self._effect("store", (value, address), alignment=_alignment(held or value.type))

    def peek(self, address: SSAValue) -> SSAValue:
        """A word that other threads may be changing. This orders nothing else."""
        return self.emit("load", (address,), i64, alignment=_i64(WORD_BYTES), ordering=_i64(ORDERINGS["monotonic"]))

    def atomic(self, operation: str, address: SSAValue, value: Operand, order: str = "acq_rel") -> SSAValue:
        """Updates an integer, and gives what it was before."""
        bin_op, ordering = _i64(ATOMIC_OPERATIONS.index(operation)), _i64(ORDERINGS[order])
        value = self.value(value)
        return self.emit("atomicrmw", (address, value), value.type, bin_op=bin_op, ordering=ordering)

    # Calls

    def _effect(self, name: str, operands: Sequence[SSAValue], **properties: Attribute) -> None:
        self.block.add_op(OPS["llvm." + name].create(operands=operands, properties=properties, location=self.location))

    def call(self, name: str, arguments: Sequence[Operand], type: Attribute, allocates: bool = False) -> SSAValue:
        """Calls a function or, if `name` starts with `llvm.`, an intrinsic."""
        op, values, properties = self._callee(name, arguments, type, allocates)
        return self.emit(op, values, type, **properties)

    def call_void(self, name: str, *arguments: Operand) -> None:
        op, values, properties = self._callee(name, arguments, None, False)
        self._effect(op, values, **properties)

    def _callee(
        self, name: str, arguments: Sequence[Operand], type: Attribute | None, allocates: bool
    ) -> tuple[str, list[SSAValue], dict[str, Attribute]]:
        values = [self.value(argument) for argument in arguments]
        if name.startswith("llvm."):
            return "call_intrinsic", values, {"intrin": StringAttr(name)}
        self.module.declare(name, [value.type for value in values], type, allocates)
        return "call", values, {"callee": SymbolRefAttr(name)}

    # Control flow

    def start(self, block: Block) -> Sequence[SSAValue]:
        """Goes on in a new block, and gives its arguments."""
        self._region.add_block(block)
        self.block = block
        return block.args

    def jump(self, block: Block, arguments: Sequence[SSAValue] = ()) -> None:
        """Does nothing in a block that has already returned or jumped."""
        last = self.block.last_op
        if not (last and last.name in ("llvm.return", "llvm.br")):
            self.block.add_op(llvm.BrOp.create(operands=arguments, successors=[block]))

    def branch(
        self,
        condition: SSAValue,
        then: Block,
        otherwise: Block,
        then_arguments: Sequence[SSAValue] = (),
        other_arguments: Sequence[SSAValue] = (),
    ) -> None:
        self.block.add_op(
            llvm.CondBrOp.create(
                operands=[condition, *then_arguments, *other_arguments],
                successors=[then, otherwise],
                properties={SEGMENT_SIZES: segment_sizes(1, len(then_arguments), len(other_arguments))},
            )
        )

    def leave_unless(self, condition: SSAValue, exit: Block, arguments: Sequence[SSAValue] = ()) -> None:
        self.branch(condition, rest := Block(), exit, (), arguments)
        self.start(rest)

    def give(self, *result: SSAValue) -> None:
        """Returns from the function."""
        self._effect("return", result)

    def stepped(self, index: SSAValue, step: Operand) -> SSAValue:
        return self.emit("add", (index, self.value(step, index.type)), index.type, overflowFlags=_NO_SIGNED_WRAP)

    @contextmanager
    def when(self, condition: SSAValue) -> Generator[None]:
        self.leave_unless(condition, after := Block())
        yield
        self.jump(after)
        self.start(after)

    @contextmanager
    def forever(self) -> Generator[Block]:
        """A loop. Gives the block after it, to leave by."""
        self.jump(top := Block())
        self.start(top)
        yield (after := Block())
        self.jump(top)
        self.start(after)

    @contextmanager
    def count(self, start: Operand, stop: Operand) -> Generator[SSAValue]:
        """A loop over a range. Gives the index."""
        self.jump(top := Block(arg_types=[i64]), [self.value(start)])
        (index,) = self.start(top)
        self.leave_unless(self.compare("slt", index, stop), after := Block())
        yield index
        self.jump(top, [self.stepped(index, 1)])
        self.start(after)


def _alignment(type: Attribute) -> Attribute:
    return _i64(max(bits_of(type) // 8, 1))
