"""Reads a graph of parts and copies as the runtime wants it."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from lamina import text
from lamina.dialects import facts, image, labels
from lamina.dialects.hpvm import CopyOp, NodeOp, RepeatOp
from lamina.passes.hpvm.mapping import explicit, names
from lamina.passes.hpvm.mapping.flows import source_of
from lamina.passes.hpvm.mapping.names import Node
from lamina.passes.hpvm.mapping.parts import formula, part_module
from lamina.passes.hpvm.mapping.place_copies import is_buffer, written_by
from lamina.passes.surgery import end_of
from lamina.runtime import cache
from lamina.runtime.graphs.description import WHOLE, Copy, Graph, Loop, Part, Step, Value
from lamina.runtime.graphs.mappings import HOST
from lamina.scalars import I64
from lamina.signature import Signature


def outline(signature: Signature, root: Node, target: str) -> Graph:
    """The graph with no steps yet."""
    nodes = {node.name: node.lane or target for node in root.descendants()}
    return Graph(signature, nodes, names.units(root) or [[*nodes]], [], [], [], [], {})


def in_one_piece(graph: Graph) -> Graph | None:
    """The graph with the program itself as its one part, if all its leaves are on one lane."""
    lane, *others = {graph.nodes[name] for unit in graph.units for name in unit}
    return None if others else graph._replace(steps=[Part(graph.signature.name, lane, WHOLE, [], [], [])])


def described(module: ModuleOp, graph: Graph) -> Graph:
    """Completes the outline. It takes the parts' ops out of the module."""
    entry = names.entry_of(module)
    assert entry
    end = end_of(entry.body.block)
    reader = _Reader(module, entry, graph)
    steps = reader.steps(entry.body.block)
    return graph._replace(
        steps=steps, results=[*map(reader.number, end.operands)], errors=facts.get(module, facts.ERRORS, [])
    )


class _Reader:
    def __init__(self, module: ModuleOp, entry: FuncOp, graph: Graph) -> None:
        self.module, self.graph, signature = module, graph, graph.signature
        self.numbers: dict[SSAValue, int] = {}
        self.names: dict[SSAValue, str] = {}
        declared = [*(parameter.name for parameter in signature.parameters), *signature.sizes]
        self.taken = set(declared)
        for argument, name in zip(entry.args, declared, strict=False):
            self.add(argument, name)

    def add(self, value: SSAValue, name: str | None = None) -> int:
        self.names[value] = name = name or labels.distinct(value.name_hint or "value", self.taken)
        self.taken.add(name)
        element = value.type.element if isinstance(value.type, image.ArrayType) else image.ELEMENTS.get(value.type, I64)
        self.graph.values.append(Value(name, element.name, is_buffer(value)))
        return self.numbers.setdefault(value, len(self.numbers))

    def number(self, value: SSAValue) -> int:
        return self.numbers[source_of(value)]

    def steps(self, block: Block) -> list[Step]:
        found: list[Step] = []
        for op in block.ops:
            if isinstance(op, NodeOp) or op.name in explicit.ALLOCATIONS:
                found.append(self.part(op))
            elif isinstance(op, CopyOp):
                found.append(Copy(self.number(op.buffer), op.device.data))
            elif isinstance(op, RepeatOp):
                found.append(self.loop(op))
        return found

    def part(self, op: Operation) -> Part:
        """A buffer that several parts use is made by a small one, on the host."""
        outputs = [*map(self.add, op.results)]
        if isinstance(op, NodeOp) and not self.graph.signature.is_plain:
            module, inputs = part_module(self.module, op, self.names)
            identity = text.print_module(module)
        else:
            module, inputs, identity = explicit.part_module(self.module, op)
        self.graph.modules[digest := cache.digest(identity)] = module
        part = Part("allocate", HOST, digest, [*map(self.number, inputs)], outputs, [])
        if not isinstance(op, NodeOp) or not op.device:
            return part
        return part._replace(name=op.label.data, lane=op.device.data, written=[*map(self.number, written_by(op))])

    def loop(self, op: RepeatOp) -> Loop:
        end = end_of(op.body.block)
        for before, current, final in zip(op.initial, op.body.block.args[1:], op.final, strict=True):
            current.name_hint = final.name_hint = source_of(before).name_hint
        (round, *current), initial = [*map(self.add, op.body.block.args)], [*map(self.number, op.initial)]
        steps, known = self.steps(op.body.block), {value: str(number) for value, number in self.numbers.items()}
        tests = (formula(value, known) for value in (op.count, op.condition, end.operands[0]))
        after = [*map(self.number, end.operands[1:])]
        return Loop(
            next(tests), next(tests), next(tests), round, initial, current, after, [*map(self.add, op.final)], steps
        )
