"""Cuts an explicit graph, whose nodes work on buffers in place, into parts. Each part is a function of its own."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lamina import text
from lamina.analysis.affine.accesses import is_pure
from lamina.dialects import aliases, facts, labels
from lamina.dialects.hpvm import CopyOp, NodeOp, OutputOp, Port, nodes_in
from lamina.dialects.symbols import functions_of
from lamina.dialects.verify import InvalidOp
from lamina.passes.graphs.flatten import flatten
from lamina.passes.graphs.leaves.edges import store_instance_values
from lamina.passes.hpvm.mapping.ordering import Run, joined
from lamina.passes.ops import is_buffer
from lamina.passes.plain import flow
from lamina.passes.surgery import end_of
from lamina.runtime.graphs.mappings import HOST, memory_of

ALLOCATIONS = ("memref.alloc", "memref.alloca")
_PRIVATE = StringAttr("private")


def merge_explicit(module: ModuleOp, entry: FuncOp, target: str) -> None:
    """Leaves a node for each part, which calls its function, and between them the buffers that several parts use."""
    if len(entry.body.blocks) > 1:
        raise InvalidOp(entry, "cannot be mapped to several devices, since it has several blocks")
    for op in [op for op in entry.body.ops if isinstance(op, CopyOp) or op.name == "memref.dealloc"]:
        Rewriter.erase_op(op)
    flatten(entry)
    store_instance_values(entry)
    cutter = _Cutter(module, entry, target)
    cutter.rebuild(joined(cutter.runs()))


def _lanes(op: Operation, lane: str) -> set[str]:
    """Those of the leaves in it."""
    if isinstance(op, NodeOp):
        lane = op.device.data if op.device else lane
    found = {each for child in nodes_in(op) for each in _lanes(child, lane)}
    return found or ({lane} if isinstance(op, NodeOp) else found)


def closure(
    members: Iterable[Operation], block: Block, is_repeated: Collection[Operation]
) -> tuple[list[Operation], list[SSAValue]]:
    """The members with what they need of the block's repeated ops, in order; and the other values that they need."""
    ops, ports = set(members), set[SSAValue]()
    pending = [*ops]
    while pending:
        for value in (value for inner in pending.pop().walk() for value in inner.operands):
            if isinstance(owner := value.owner, Operation) and owner in is_repeated and owner not in ops:
                ops.add(owner)
                pending.append(owner)
            elif owner is block or (isinstance(owner, Operation) and owner.parent is block and owner not in ops):
                ports.add(value)
    values = (*block.args, *(result for op in block.ops for result in op.results))
    return [op for op in block.ops if op in ops], [value for value in values if value in ports]


def _function(name: str, ops: Sequence[Operation], ports: Sequence[SSAValue], results: Sequence[SSAValue]) -> FuncOp:
    block = Block(arg_types=[port.type for port in ports])
    copies = dict[SSAValue, SSAValue](zip(ports, block.args, strict=True))
    for port in ports:
        copies[port].name_hint = port.name_hint
    block.add_ops(op.clone(copies) for op in ops)
    block.add_op(ReturnOp(*(copies[result] for result in results)))
    return FuncOp(name, (block.arg_types, [result.type for result in results]), Region(block), _PRIVATE)


class _Cutter:
    """Pure ops are repeated wherever they are needed, and an allocation goes into the part that alone uses it."""

    def __init__(self, module: ModuleOp, entry: FuncOp, target: str) -> None:
        self.module, self.entry, self.block, self.target = module, entry, entry.body.block, target
        self.functions, self.end = functions_of(module), end_of(entry.body.block)
        self.allocations = {op for op in self.block.ops if op.name in ALLOCATIONS}
        self.pure = {op for op in self.block.ops if op.results and is_pure(op)} - self.allocations
        self.pure -= {value.owner for value in self.end.operands}

    def runs(self) -> list[Run]:
        """One for each op with an effect. It follows those that write what it uses, or read what it writes."""
        runs, holders, readers = list[Run](), dict[Operation, Run](), dict[SSAValue, set[Run]]()
        writers, repeated = dict[SSAValue, Run](), self.pure | self.allocations
        for op in (op for op in self.block.ops if op not in repeated and op is not self.end):
            lane, *others = sorted(_lanes(op, self.target)) or [self.target]
            if others:
                raise InvalidOp(op, f"runs as a whole, so its nodes cannot be on both `{lane}` and `{others[0]}`")
            nodes = [op.label.data] if isinstance(op, NodeOp) else [node.label.data for node in nodes_in(op)]
            runs.append(run := holders.setdefault(op, Run(lane, nodes, [op])))
            needed, ports = closure([op], self.block, repeated)
            run.after |= {holders[port.owner] for port in ports if isinstance(port.owner, Operation)}
            if not isinstance(op, NodeOp) or any(is_buffer(p) and p not in self.block.args for p in ports):
                run.after.update(runs[:-1])  # it may be an assertion, or use a buffer by another name
                writers = dict.fromkeys(self.buffers(), run)
            for buffer in (
                *filter(is_buffer, ports),
                *(r for each in needed if each in self.allocations for r in each.results),
            ):
                run.after.update([writers[buffer]] if buffer in writers else [])
                readers.setdefault(buffer, set()).add(run)
                if self.writes([op], buffer):
                    run.after |= readers.pop(buffer)
                    writers[buffer] = run
            run.after.discard(run)
        return runs

    def buffers(self) -> list[SSAValue]:
        return [*filter(is_buffer, self.block.args), *(op.results[0] for op in self.allocations)]

    def writes(self, ops: Sequence[Operation], buffer: SSAValue) -> bool:
        def is_inside(writer: Operation) -> bool:
            return any(op.is_ancestor(writer) for op in ops) or (not self.entry.is_ancestor(writer) and has_calls)

        has_calls = any(isinstance(inner, CallOp) for op in ops for inner in op.walk())
        return any(map(is_inside, aliases.writers(buffer, self.functions)))

    def rebuild(self, runs: Sequence[Run]) -> None:
        needs = [{*closure(run.ops, self.block, self.pure | self.allocations)[0]} for run in runs]
        returned = {value.owner for value in self.end.operands}
        shared = {op for op in self.allocations if op in returned or sum(op in each for each in needs) > 1}
        self.check_globals()
        parts = [closure(run.ops, self.block, self.pure | self.allocations - shared) for run in runs]
        kept, ports = closure([*shared, self.end], self.block, self.pure)
        crossing = {*ports, *(port for _, own in parts for port in own)}

        new = Block(arg_types=self.block.arg_types)
        outside = dict[SSAValue, SSAValue](zip(self.block.args, new.args, strict=True))
        for argument in self.block.args:
            outside[argument].name_hint = argument.name_hint
        taken = set[str]()
        for run, (ops, own) in zip(runs, parts, strict=True):
            wanted = closure((op for op in shared if op.results[0] in own), self.block, self.pure | shared)[0]
            new.add_ops(op.clone(outside) for op in wanted if op.results[0] not in outside)
            results = [result for op in run.ops for result in op.results if result in crossing]
            taken.add(label := labels.distinct(run.label or "host", taken))
            new.add_op(node := self.part(run, label, _function(label, ops, own, results), own, outside))
            for result, output in zip(results, node.results, strict=True):
                if is_buffer(result):
                    raise InvalidOp(run.ops[0], "gives a buffer to another device, which must be allocated outside it")
                outside[result], output.name_hint = output, result.name_hint
        new.add_ops(op.clone(outside) for op in kept if not op.results or op.results[0] not in outside)
        self.entry.body.detach_block(self.block).erase(safe_erase=False)
        self.entry.body.add_block(new)

    def check_globals(self) -> None:
        for op in self.module.ops:
            if op.name == "memref.global" and "constant" not in op.properties:
                raise InvalidOp(op, "can change, so the graph cannot be mapped to several devices; pass it as a buffer")

    def part(
        self, run: Run, label: str, function: FuncOp, ports: Sequence[SSAValue], outside: dict[SSAValue, SSAValue]
    ) -> NodeOp:
        name = labels.distinct(f"{self.entry.sym_name.data}.part", self.functions)
        function.sym_name, self.functions[name] = StringAttr(name), function
        Rewriter.insert_op(function, InsertPoint.before(self.entry))
        body = Block(arg_types=[port.type for port in ports])
        body.add_op(call := CallOp(name, body.args, function.function_type.outputs.data))
        body.add_op(OutputOp(call.results))
        writes = (any(aliases.writers(argument, self.functions)) for argument in function.args)
        marks = [Port(("inout" if w else "in") if is_buffer(p) else None) for p, w in zip(ports, writes, strict=True)]
        lane = run.lane if run.lane and (run.nodes or memory_of(run.lane) == HOST) else HOST
        return NodeOp(label, [outside[port] for port in ports], body, device=lane, ports=marks)


def part_module(whole: ModuleOp, op: Operation) -> tuple[ModuleOp, list[SSAValue], str]:
    """A hand-written module for a part, or for an allocation, which it returns; its arguments; and its identity."""
    entry, block = op.parent_op(), op.parent
    assert isinstance(entry, FuncOp) and block
    if isinstance(op, NodeOp) and isinstance(call := op.body.block.first_op, CallOp):
        function, inputs = functions_of(whole)[call.callee.string_value()].clone(), [*op.inputs]
    else:
        ops, inputs = closure([op], block, {each for each in block.ops if each.results and is_pure(each)})
        function = _function("", ops, inputs, op.results)
    function.sym_name, function.sym_visibility = entry.sym_name, None
    module = ModuleOp([*(each.clone() for each in whole.ops if each is not entry), function])
    flow.drop_uncalled(module, function)
    for node in (each for each in module.walk() if isinstance(each, NodeOp)):
        node.device = None
    facts.put(module, facts.STRICT_FP, facts.get(whole, facts.STRICT_FP, False))
    return module, inputs, "".join(f"{line}{location}" for line, location in text.located_lines(module))
