"""`llvm`: functions, calls and branches, and the ops of the other `llvm_*.py` files. The emitter knows only some."""

from functools import cache
from typing import Any, Self, cast

from xdsl.dialects import llvm
from xdsl.dialects.builtin import I32, DenseArrayBase, FunctionType, IntegerAttr, StringAttr, SymbolRefAttr, i64
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_successor_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, SymbolOpInterface
from xdsl.utils.hints import isa

from lamina.dialects.syntax import write
from lamina.dialects.upstream.cf import Branch, ConditionalBranch, Switch
from lamina.dialects.upstream.defining import SEGMENT_SIZES, Isolated, operation, require, segment_sizes
from lamina.dialects.upstream.func import Heading, verify_function, verify_return, write_function
from lamina.dialects.upstream.llvm_intrinsics import INTRINSICS
from lamina.dialects.upstream.llvm_memory import (
    MEMORY,
)
from lamina.dialects.upstream.llvm_values import NO_FASTMATH, VALUES

POINTER = llvm.LLVMPointerType()
_LINKAGES = (
    *("external", "private", "internal", "available_externally", "linkonce", "weak", "common", "appending"),
    *("extern_weak", "linkonce_odr", "weak_odr"),
)
_NUMBERED_WORDS = {
    "visibility_": ("", "hidden", "protected"),
    "unnamed_addr": ("", "local_unnamed_addr", "unnamed_addr"),
}
_HEADING = ("sym_name", "function_type", "arg_attrs", "res_attrs", "linkage", "CConv", *_NUMBERED_WORDS)
_C_CONVENTION = llvm.CallingConventionAttr("ccc")
_CALL_DEFAULTS = {
    "CConv": _C_CONVENTION,
    "TailCallKind": llvm.TailCallKindAttr(llvm.TailCallKind.NONE),
    "fastmathFlags": NO_FASTMATH,
}


def signature_of(function: llvm.FuncOp) -> FunctionType:
    type = function.function_type
    return FunctionType.from_lists(
        type.inputs.data, [] if isinstance(type.output, llvm.LLVMVoidType) else [type.output]
    )


@operation
class FuncOp(llvm.FuncOp):
    """A function, or without a body the declaration of one."""

    traits = traits_def(SymbolOpInterface(), Isolated())

    def verify_(self) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        verify_function(self, signature_of(self))
        for key, choices in _NUMBERED_WORDS.items():
            number = self.properties.get(key)
            fits = number is None or (isa(number, IntegerAttr) and 0 <= number.value.data < len(choices))
            require(fits, f"0 to {len(choices) - 1} as {key}", number)

    def print(self, printer: Printer) -> None:
        words = [self.linkage.linkage.data]
        for key, choices in _NUMBERED_WORDS.items():
            words.append(choices[int(cast(Any, self.properties[key]).value.data)] if key in self.properties else "")
        words.append(self.CConv.convention.data)
        printer.print_string("".join(f" {word}" for word in words if word not in ("", "external", "ccc")))
        shown = {key: value for key, value in self.properties.items() if key not in _HEADING}
        write_function(printer, self, signature_of(self), self.attributes | shown, self.function_type.is_variadic)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {
            "linkage": llvm.LinkageAttr(parser.parse_optional_keyword_in(_LINKAGES) or "external"),
        }
        for key, choices in _NUMBERED_WORDS.items():
            properties[key] = IntegerAttr(choices.index(parser.parse_optional_keyword_in(choices[1:]) or ""), i64)
        convention = parser.parse_optional_keyword_in(llvm.LLVM_CALLING_CONVS)
        properties["CConv"] = llvm.CallingConventionAttr(convention) if convention else _C_CONVENTION
        heading = Heading.parse(parser)
        if len(heading.outputs) > 1:
            parser.raise_error("expected zero or one function result", parser.pos - 1)
        output = heading.outputs[0] if heading.outputs else None
        properties["function_type"] = llvm.LLVMFunctionType(heading.inputs, output, heading.is_variadic)
        return cast(Self, heading.parse_rest(parser, cls, properties))


@operation
class ReturnOp(llvm.ReturnOp):
    """Ends a function, and gives its result if it has one."""

    assembly_format = "attr-dict ($arg^ `:` type($arg))?"

    def verify_(self) -> None:
        if isinstance(function := self.parent_op(), llvm.FuncOp):
            verify_return(self, function.sym_name.data, signature_of(function).outputs.data)


@operation
class BrOp(Branch, llvm.BrOp):
    """Goes to a block, with values for its arguments."""


@operation
class CondBrOp(ConditionalBranch, llvm.CondBrOp):
    """Goes to one of two blocks."""


@operation
class SwitchOp(Switch):
    """Goes to the block of the case that equals an integer, or to the default."""

    name = "llvm.switch"
    flag = operand_def()
    default_operands = var_operand_def()
    case_operands = var_operand_def()
    default_block = successor_def()
    case_blocks = var_successor_def()
    case_values = opt_prop_def()
    case_operand_segments = prop_def(DenseArrayBase[I32])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)


@operation
class UnreachableOp(IRDLOperation):
    """Ends a block that the program never gets to the end of."""

    name = "llvm.unreachable"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


@cache
def _without_bundles(count: int) -> dict[str, Attribute]:
    return {SEGMENT_SIZES: segment_sizes(count, 0), "op_bundle_sizes": segment_sizes()}


class _CallOp(IRDLOperation):
    arguments = var_operand_def()
    result = opt_result_def()
    segment_sizes = prop_def(prop_name=SEGMENT_SIZES)
    op_bundle_sizes = prop_def()

    def __post_init__(self) -> None:
        for key, default in _CALL_DEFAULTS.items():
            if self.attributes.get(key) == default:
                del self.attributes[key]
        self.properties.update(_without_bundles(len(self.operands)))
        super().__post_init__()


@operation
class CallIntrinsicOp(_CallOp):
    """Calls an LLVM intrinsic. An overloaded one's name may lack its types."""

    name = "llvm.call_intrinsic"
    intrin = prop_def(StringAttr)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.intrin, "(", self.arguments, ")", self.attributes, " : ")
        printer.print_function_type(self.operand_types, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, operands = StringAttr(parser.parse_str_literal()), parser.parse_op_args_list()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        resolved = parser.resolve_operands(operands, type.inputs.data, parser.pos - 1)
        return cls.create(
            operands=resolved, result_types=type.outputs.data, properties={"intrin": name}, attributes=attributes
        )


@operation
class CallOp(_CallOp):
    """Calls `callee`, or without one the function that the first argument points to."""

    name = "llvm.call"
    callee = opt_prop_def(SymbolRefAttr)
    var_callee_type = opt_prop_def(llvm.LLVMFunctionType)

    def verify_(self) -> None:
        require(self.callee is not None or self.operand_types[:1] == (POINTER,), "something to call", "nothing")

    def print(self, printer: Printer) -> None:
        arguments = self.arguments if self.callee else self.arguments[1:]
        write(printer, " ", self.callee or self.arguments[0], "(", arguments, ")")
        if self.var_callee_type:
            write(printer, " vararg(", self.var_callee_type, ")")
        write(printer, self.attributes, " : " if self.callee else f" : {POINTER}, ")
        printer.print_function_type([argument.type for argument in arguments], self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_optional_symbol_name()
        properties: dict[str, Attribute] = {"callee": SymbolRefAttr(callee)} if callee else {}
        pointer = [] if callee else [parser.parse_unresolved_operand()]
        operands = [*pointer, *parser.parse_op_args_list()]
        if parser.parse_optional_keyword("vararg"):
            with parser.in_parens():
                properties["var_callee_type"] = parser.parse_type()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        pointer_type = [parser.parse_type() for _ in pointer]
        if pointer:
            parser.parse_punctuation(",")
        type = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands, [*pointer_type, *type.inputs], parser.pos - 1),
            result_types=type.outputs.data,
            properties=properties,
            attributes=attributes,
        )


LLVM = Dialect(
    "llvm",
    [FuncOp, ReturnOp, CallOp, CallIntrinsicOp, BrOp, CondBrOp, SwitchOp, UnreachableOp, *VALUES, *MEMORY, *INTRINSICS],
    list(llvm.LLVM.attributes),
)
