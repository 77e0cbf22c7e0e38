"""Straight code for runs of statements, which loads no element that it knows and keeps no store that it overwrites."""

from collections.abc import Collection, Mapping

from xdsl.ir import Operation, SSAValue

from lamina.analysis.affine.forms import Form
from lamina.passes.loops.automatic.code import Code
from lamina.passes.loops.automatic.statements import Array, Bindings, Compute, Element, Node, Statement
from lamina.passes.loops.automatic.storage import Storage

_MAY_FAULT = ("arith.divsi", "arith.divui", "arith.rem", "arith.floordiv", "arith.ceildiv")


def may_fault(name: str) -> bool:
    return name.startswith(_MAY_FAULT)


class Body:
    """`fleeting` temporaries are stored and read within it, and need no memory."""

    def __init__(self, code: Code, storage: Storage, fleeting: Collection[Array] = ()) -> None:
        self._code, self._storage, self._fleeting = code, storage, fleeting
        self.known: dict[Element, SSAValue] = {}
        self._unread: dict[Element, Operation] = {}

    def run(self, statement: Statement, bindings: Bindings, given: Mapping[Node, SSAValue] | None = None) -> None:
        self._code.source = statement.source
        self.store(statement.target.substitute(bindings), self.value(statement.value, bindings, given))

    def value(self, root: Node, bindings: Bindings, given: Mapping[Node, SSAValue] | None = None) -> SSAValue:
        code, values = self._code, dict(given or {})

        def visit(node: Node) -> SSAValue:
            if node not in values:
                match node:
                    case Compute():
                        values[node] = self._computed(node, [visit(operand) for operand in node.operands])
                    case Element():
                        values[node] = self.load(node.substitute(bindings))
                    case Form():
                        values[node] = code.index(node.substitute(bindings))
                    case _:
                        values[node] = node
            return values[node]

        return visit(root)

    def _computed(self, node: Compute, operands: list[SSAValue]) -> SSAValue:
        return self._code.pure(node.name, operands, node.type, node.properties, hoisted=not may_fault(node.name))

    def load(self, element: Element) -> SSAValue:
        if element not in self.known:
            self.known[element] = self._storage.load(element)
            self._unread = {other: op for other, op in self._unread.items() if other.is_apart_from(element)}
        return self.known[element]

    def store(self, element: Element, value: SSAValue) -> None:
        if element.array not in self._fleeting:
            if overwritten := self._unread.get(element):
                overwritten.detach()
                overwritten.erase()
            self._unread[element] = self._storage.store(value, element)
            self.known = {other: held for other, held in self.known.items() if other.is_apart_from(element)}
        self.known[element] = value
