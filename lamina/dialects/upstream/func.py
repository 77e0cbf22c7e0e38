"""`func`: functions and calls. `verify/symbols.py` checks each call against its callee."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FlatSymbolRefAttrConstr, FunctionType, StringAttr
from xdsl.ir import Attribute, Dialect, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, SymbolOpInterface

from lamina.dialects.syntax import write
from lamina.dialects.upstream.clauses import PAREN
from lamina.dialects.upstream.defining import Isolated, check, operation, require


@dataclass
class Heading:
    """`@name(%argument: type {...}, ...) -> (type {...})`, which `llvm.func` has too."""

    name: StringAttr
    arguments: list[Parser.Argument]
    inputs: list[Attribute]
    outputs: list[Attribute]
    is_variadic: bool
    marks: dict[str, Attribute]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        self = cls(parser.parse_symbol_name(), [], [], [], False, {})

        def parse_input() -> dict[str, Attribute] | None:
            if self.is_variadic:
                parser.raise_error("variadic arguments must be in the end of the argument list")
            if parser.parse_optional_punctuation("..."):
                self.is_variadic = True
                return None
            start, argument = parser.pos, parser.parse_optional_argument()
            if self.inputs and (argument is None) == bool(self.arguments):
                parser.raise_error(
                    f"expected {'SSA identifier' if self.arguments else 'type instead of SSA identifier'}", start
                )
            self.inputs.append(argument.type if argument else parser.parse_type())
            marks, location = parser.parse_optional_attr_dict(), parser.parse_optional_location()
            if argument:
                self.arguments.append(Parser.Argument(argument.name, argument.type, location))
            return marks

        def parse_output() -> dict[str, Attribute]:
            self.outputs.append(parser.parse_type())
            return parser.parse_optional_attr_dict()

        self._keep("arg_attrs", parser.parse_comma_separated_list(PAREN, parse_input))
        if parser.parse_optional_punctuation("->"):
            if (marks := parser.parse_optional_comma_separated_list(PAREN, parse_output)) is None:
                self.outputs.append(parser.parse_type())
            self._keep("res_attrs", marks or [])
        return self

    def _keep(self, key: str, marks: Sequence[dict[str, Attribute] | None]) -> None:
        if any(marks):
            self.marks[key] = ArrayAttr(DictionaryAttr(each) for each in marks if each is not None)

    def parse_rest(self, parser: Parser, kind: type[IRDLOperation], properties: Mapping[str, Attribute]) -> Operation:
        """Reads `attributes {...} {...}`, and makes the function."""
        written = parser.parse_optional_attr_dict_with_keyword(("sym_name", "function_type"))
        attributes = dict(written.data) if written else {}
        inherent = {key: attributes.pop(key) for key in kind.get_irdl_definition().properties if key in attributes}
        start, body = parser.pos, parser.parse_optional_region(self.arguments or None)
        if body is not None and not body.first_block:
            parser.raise_error("expected non-empty function body", start)
        properties = {"sym_name": self.name, **self.marks, **properties, **inherent}
        return kind.create(properties=properties, attributes=attributes, regions=[body or Region()])


def write_function(
    printer: Printer, op: Operation, type: FunctionType, attributes: Mapping[str, Attribute], is_variadic: bool = False
) -> None:
    """Prints what `Heading` reads."""
    write_heading(printer, op, type, is_variadic)
    printer.print_op_attributes(attributes, print_keyword=True)
    if op.regions[0].first_block:
        printer.print_string(" ")
        printer.print_region(op.regions[0], False, False)


def write_heading(printer: Printer, op: Operation, type: FunctionType, is_variadic: bool = False) -> None:
    entry = op.regions[0].first_block

    def marks(key: str, position: int) -> Mapping[str, Attribute]:
        listed = op.properties.get(key)
        return listed.data[position].data if isinstance(listed, ArrayAttr) else {}  # pyright: ignore

    def write_input(position: int) -> None:
        if entry:
            write(printer, entry.args[position], ": ")
        write(printer, type.inputs.data[position], marks("arg_attrs", position))
        if entry and printer.print_debuginfo:
            write(printer, " ", entry.args[position].location)

    name, outputs = op.get_attr_or_prop("sym_name"), type.outputs.data
    assert isinstance(name, StringAttr)
    printer.print_string(" ")
    printer.print_symbol_name(name)
    with printer.in_parens():
        printer.print_list(range(len(type.inputs)), write_input)
        printer.print_string((", ..." if type.inputs else "...") if is_variadic else "")
    if outputs:
        is_enclosed = (
            len(outputs) > 1 or any(isinstance(each, FunctionType) for each in outputs) or marks("res_attrs", 0)
        )
        with printer.delimited(*((" -> (", ")") if is_enclosed else (" -> ", ""))):
            printer.print_list(enumerate(outputs), lambda pair: write(printer, pair[1], marks("res_attrs", pair[0])))


def verify_function(op: Operation, type: FunctionType) -> None:
    for key, types in (("arg_attrs", type.inputs), ("res_attrs", type.outputs)):
        if isinstance(marks := op.properties.get(key), ArrayAttr):
            require(len(marks) == len(types), f"{len(types)} entries in {key}", len(marks))  # pyright: ignore
    if entry := op.regions[0].first_block:
        count = len(type.inputs)
        check(len(entry.args) == count, f"entry block must have {count} arguments to match function signature")
        for position, (found, expected) in enumerate(zip(entry.arg_types, type.inputs, strict=True)):
            rule = "must match the type of the corresponding argument in function signature"
            if found != expected:
                check(False, f"type of entry block argument #{position}('{found}') {rule}('{expected}')")


def verify_return(op: Operation, name: str, outputs: Sequence[Attribute]) -> None:
    count = len(op.operands)
    check(count == len(outputs), f"has {count} operands, but enclosing function (@{name}) returns {len(outputs)}")
    for position, (found, expected) in enumerate(zip(op.operand_types, outputs, strict=True)):
        if found != expected:
            cause = f"type of return operand {position} ('{found}') doesn't match function result type ('{expected}')"
            check(False, f"{cause} in function @{name}")


@operation
class FuncOp(func.FuncOp):
    """A function, or without a body the declaration of one."""

    traits = traits_def(Isolated(), SymbolOpInterface(), func.FuncOpCallableInterface())

    def verify_(self) -> None:
        verify_function(self, self.function_type)
        visibility = self.sym_visibility.data if self.sym_visibility else "public"
        require(visibility in ("public", "private", "nested"), "a visibility of public, private or nested", visibility)
        check(visibility != "public" or bool(self.body.first_block), "symbol declaration cannot have public visibility")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sym_visibility.data}" if self.sym_visibility else "")
        write_function(printer, self, self.function_type, self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parser.parse_optional_visibility_keyword()
        heading = Heading.parse(parser)
        if heading.is_variadic:
            parser.raise_error("a `func.func` cannot be variadic", parser.pos - 1)
        properties: dict[str, Attribute] = {"function_type": FunctionType.from_lists(heading.inputs, heading.outputs)}
        function = heading.parse_rest(parser, cls, properties | ({"sym_visibility": visibility} if visibility else {}))
        assert isinstance(function, cls)
        return function


@operation
class CallOp(func.CallOp):
    """Calls a function of the module by its name."""

    traits = traits_def()


@operation
class ReturnOp(func.ReturnOp):
    """Ends a function, and gives its results."""

    def verify_(self) -> None:
        if isinstance(function := self.parent_op(), func.FuncOp):
            verify_return(self, function.sym_name.data, function.function_type.outputs.data)


@operation
class ConstantOp(IRDLOperation):
    """A function as a value."""

    name = "func.constant"
    value = prop_def(FlatSymbolRefAttrConstr)
    result = result_def(FunctionType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict $value `:` type($result)"


@operation
class CallIndirectOp(IRDLOperation):
    """Calls a function that is a value."""

    name = "func.call_indirect"
    callee = operand_def(FunctionType)
    arguments = var_operand_def()
    res = var_result_def()

    def verify_(self) -> None:
        type = FunctionType.from_lists(self.arguments.types, self.res.types)
        require(self.callee.type == type, f"a callee of type {type}", self.callee.type)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.callee, "(", self.arguments, ")", self.attributes, " : ", self.callee.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = [parser.parse_unresolved_operand(), *parser.parse_op_args_list()]
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        resolved = parser.resolve_operands(operands, [type, *type.inputs], parser.pos - 1)
        return cls.create(operands=resolved, result_types=type.outputs.data, attributes=attributes)


Func = Dialect("func", [FuncOp, CallOp, ReturnOp, ConstantOp, CallIndirectOp])
