"""Prints IR as upstream does, but keeps the names that values were given."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from io import StringIO
from itertools import accumulate, groupby
from operator import attrgetter, itemgetter

from xdsl.dialects.builtin import IndexType, IntegerAttr, LocationAttr, ModuleOp, UnregisteredOp, i1
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue, TypeAttribute
from xdsl.traits import IsolatedFromAbove

from lamina.dialects.upstream import ExactPrinter

_DEFAULT_DIALECTS = {"builtin.module": "builtin.", "func.func": "func."}  # whose ops drop their prefix directly inside
_SPACE_TYPE = re.compile(r"(?<=\d) : i64(?=>)")
_NESTED_LLVM = re.compile(r"(?<=[ (<])!llvm\.")
_PLAIN_HINT = re.compile(r"([A-Za-z_$.-][\w$.-]*?)(?:_\d+)*", re.ASCII)  # less the suffixes that tell names apart


def _as_upstream(type: str) -> str:
    """Upstream leaves out the prefix of an `llvm` type inside another, and the type of a memory space's number."""
    return (_NESTED_LLVM if type.startswith("!llvm.") else _SPACE_TYPE).sub("", type)


class _Printer(ExactPrinter):
    def __init__(self, generic: bool = False, debuginfo: bool = False, aliases: bool = False) -> None:
        self.text = StringIO()
        super().__init__(self.text, print_generic_format=generic, print_debuginfo=debuginfo)
        self.aliases: dict[str, dict[str, str]] | None = {"map": {}, "set": {}} if aliases else None
        self._types: dict[int, tuple[Attribute, str]] = {}
        self._arguments = 0

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            super().print_string(text, indent=indent)
        else:
            self.stream.write(text)

    def print_attribute(self, attribute: Attribute) -> None:
        if known := self._types.get(id(attribute)):
            self.stream.write(known[1])
        elif isinstance(attribute, TypeAttribute):
            stream, self.stream = self.stream, StringIO()
            super().print_attribute(attribute)
            text, self.stream = self.stream.getvalue(), stream
            self._types[id(attribute)] = attribute, _as_upstream(text)
            self.print_attribute(attribute)
        else:
            super().print_attribute(attribute)

    def print_affine(self, kind: str, text: str) -> None:
        if self.aliases is not None:
            names = self.aliases[kind]
            text = names.setdefault(text, f"#{kind}{len(names) or ''}")
        self.print_string(text)

    def print_op_attributes(
        self,
        attributes: Mapping[str, Attribute],
        *,
        reserved_attr_names: Iterable[str] = (),
        print_keyword: bool = False,
    ) -> bool:
        return bool(attributes) and super().print_op_attributes(
            dict(sorted(attributes.items())), reserved_attr_names=reserved_attr_names, print_keyword=print_keyword
        )

    def _print_op_properties(self, properties: dict[str, Attribute]) -> None:
        super()._print_op_properties(dict(sorted(properties.items())))

    def print_ssa_value(self, value: SSAValue) -> str:
        name = self._ssa_values.get(value) or self._name(value)
        self.stream.write(f"%{name}")
        return name

    def _name(self, value: SSAValue) -> str:
        """Names the value and its op's other results. Neighbours with one hint, or with none, make a group."""
        if type(value) is not OpResult or len(value.op.results) == 1:
            self._ssa_values[value] = self._fresh(value)
        else:
            for _, group in groupby(value.op.results, attrgetter("name_hint")):
                first, *others = group
                name = self._fresh(first)
                self._ssa_values[first] = f"{name}#0" if others else name
                self._ssa_values.update((result, f"{name}#{index}") for index, result in enumerate(others, 1))
        return self._ssa_values[value]

    def _fresh(self, value: SSAValue) -> str:
        plain = _PLAIN_HINT.fullmatch(value.name_hint) if value.name_hint else None
        if (hint := plain[1] if plain else self._default_hint(value)) is None:
            return self._get_new_valid_name_id()
        count = self.ssa_names[hint] = self.ssa_names.get(hint, -1) + 1
        return f"{hint}_{count}" if count else hint

    def _default_hint(self, value: SSAValue) -> str | None:
        if type(value) is BlockArgument and value.block.prev_block is None:
            while f"arg{self._arguments}" in self.ssa_names:
                self._arguments += 1
            return f"arg{self._arguments}"
        if type(value) is not OpResult or value.op.name != "arith.constant" or self.print_generic_format:
            return None
        if not isinstance(held := value.op.properties.get("value"), IntegerAttr):
            return "cst"
        if value.type == i1:
            return "true" if held.value.data else "false"
        return f"c{held.value.data}" if isinstance(value.type, IndexType) else f"c{held.value.data}_{value.type}"

    def _print_results(self, op: Operation) -> None:
        if op.results:
            names = [self._ssa_values.get(result) or self._name(result) for result in op.results]
            if len(names) > 1:
                sizes = Counter(name.partition("#")[0] for name in names)
                names = [name if size == 1 else f"{name}:{size}" for name, size in sizes.items()]
            self.stream.write(f"%{', %'.join(names)} = ")

    def print_operation_type(self, op: Operation) -> None:
        self.print_function_type(op.operand_types, op.result_types)

    def print_op(self, op: Operation) -> None:
        self._print_results(op)
        arguments, is_scope = self._arguments, op.regions and op.get_traits_of_type(IsolatedFromAbove)
        if is_scope:
            self.enter_scope()
        if op.name == UnregisteredOp.name:
            self._print_unregistered(op)
        elif self.print_generic_format or type(op).print is Operation.print:
            self.stream.write(f'"{op.name}"')
            self.print_op_with_default_format(op)
        else:
            parent = op.parent_op() if op.name.startswith(("func.", "builtin.")) else op
            self.stream.write(op.name.removeprefix(_DEFAULT_DIALECTS.get(parent.name if parent else ModuleOp.name, "")))
            op.print(self)
        if is_scope:
            self.exit_scope()
            self._arguments = arguments
        if self.print_debuginfo:
            self.stream.write(" ")
            self.print_attribute(op.location)

    def _print_unregistered(self, op: Operation) -> None:
        self.print_attribute(name := op.attributes.pop("op_name__"))
        self.print_op_with_default_format(op)
        op.attributes["op_name__"] = name


def print_module(op: Operation, generic: bool = False, debuginfo: bool = False, aliases: bool = False) -> str:
    """The text of a module or any other op. With `aliases`, its maps and sets are defined ahead of it."""
    printer = _Printer(generic, debuginfo, aliases)
    printer.print_op(op)
    definitions = (f"{name} = {text}\n" for names in (printer.aliases or {}).values() for text, name in names.items())
    return f"{''.join(definitions)}{printer.text.getvalue()}\n"


def located_lines(module: ModuleOp) -> list[tuple[str, LocationAttr]]:
    """What `print_module` prints, each line with the location of the innermost op that it is part of."""
    starts = [(0, module.location)]

    class Locator(_Printer):
        def print_op(self, op: Operation) -> None:
            starts.append((self.text.tell(), op.location))
            super().print_op(op)
            starts.append((self.text.tell() + 1, (op.parent_op() or op).location))

    (locator := Locator()).print_op(module)
    lines = locator.text.getvalue().split("\n")
    ends = accumulate(len(line) + 1 for line in lines)
    return [
        (line, starts[bisect_left(starts, end, key=itemgetter(0)) - 1][1])
        for line, end in zip(lines, ends, strict=True)
    ]
