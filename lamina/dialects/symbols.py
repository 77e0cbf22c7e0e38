"""Finds what a symbol names in constant time. xDSL searches the module at each look-up."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from lamina.dialects.regions import ops_directly_in
from lamina.dialects.traits import has_trait


def symbol_name(op: Operation) -> str | None:
    name = op.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, StringAttr) else None


class Symbols:
    """Each table is read when it is first needed, so it must not gain symbols after that."""

    def __init__(self) -> None:
        self._tables: dict[Operation, dict[str | None, Operation]] = {}

    def table(self, holder: Operation) -> dict[str | None, Operation]:
        """The first op of each name directly inside the holder."""
        if holder not in self._tables:
            ops = [*ops_directly_in(holder)]
            self._tables[holder] = {symbol_name(op): op for op in reversed(ops)}
        return self._tables[holder]

    def find(self, user: Operation, reference: SymbolRefAttr) -> Operation | None:
        found = user.parent_op()
        while found and not has_trait(type(found), SymbolTable):
            found = found.parent_op()
        for name in (reference.root_reference, *reference.nested_references):
            found = found and self.table(found).get(name.data)
        return found


def functions_of(module: ModuleOp) -> dict[str, func.FuncOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
