"""Control flow in masked lanes."""

from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.analysis.affine.guarantees import may_fault
from lamina.dialects import facts
from lamina.dialects.divergence import controls, divergent_values
from lamina.dialects.hpvm.leaves import gives_own_value
from lamina.dialects.upstream.defining import constant_of, element_of
from lamina.passes import ops, surgery
from lamina.passes.gpu.launches import Indices, accesses
from lamina.passes.lifting import Lifter
from lamina.passes.ops import is_buffer
from lamina.passes.plain.code import Code
from lamina.passes.plain.serialize import serialize_update
from lamina.passes.surgery import move, start_of
from lamina.passes.vector.masked.memory import MaskedMemory

_EFFECTS = (
    "cf.assert",
    *(f"memref.{name}" for name in ("load", "store", "prefetch", "atomic_rmw", "alloc", "dealloc")),
)
_STRUCTURES = ("scf.for", "scf.if", "scf.while", "scf.yield", "scf.condition")
_COSTLY = ("math.sqrt", "arith.divf", "arith.remf")
_MAX_SPECULATED = 16  # ops in a branch that runs without asking whether any lane takes it


def vectorize_masked(loop: Operation, lift: Lifter) -> None:
    """Leaves the loop scalar if it holds calls, vectors, or buffers that differ between its rounds but for new ones."""
    varying, inner = _varying(loop), list(loop.regions[0].walk())
    if all(_can_widen(op, varying) for op in inner):
        for op in inner:
            if op.name == "scf.for" and not varying.isdisjoint(controls(op)):
                _test_each_round(op, varying)
        _Vectorizer(loop, lift, _varying(loop)).replace_loop()
        return
    del loop.attributes[facts.VECTORIZE], loop.attributes[facts.MASKED]
    for op in (op for op in inner if facts.get(op, facts.EXCLUSIVE)):
        serialize_update(Code(op), op)


def _varying(loop: Operation) -> set[SSAValue]:
    return divergent_values(loop.regions[0].block.args, loop.regions[0].block, gives_own_value)


def _can_widen(op: Operation, varying: set[SSAValue]) -> bool:
    values = (*op.operands, *op.results)
    if any(ops.lanes_of(value) or (ops.is_integer(value) and ops.bits_of(value) > 64) for value in values):
        return False
    if op.name in _EFFECTS:
        return op.name != "memref.alloc" or (constant_of(op.operands[0]) or 0) > 0
    if any(is_buffer(value) and value in varying for value in values):
        return False
    return op.name in _STRUCTURES or (op.name.startswith(("arith.", "math.")) and len(op.results) == 1)


def _test_each_round(loop: Operation, varying: set[SSAValue]) -> None:
    """Gives all lanes one counter, and makes the rounds after a lane's own last one do nothing."""
    (start, stop), body = loop.operands[:2], loop.regions[0].block
    counter, users = body.args[0], list(body.args[0].uses)
    if start in varying:
        code = Indices(loop)
        stop = loop.operands[1] = code.make("arith.subi", [code.make("arith.maxsi", [stop, start]), start])
        loop.operands[0], own = code.value(0), Indices(start_of(body)).make("arith.addi", [start, counter])
        for use in users:
            use.operation.operands[use.index] = own
    *rounds, end = body.ops
    blocks = Block([ops.create("scf.yield", end.operands)]), Block([ops.create("scf.yield", body.args[1:])])
    move(rounds, surgery.end_of(blocks[0]))
    code = Indices(end)
    runs = code.compare("slt", counter, stop)
    end.operands = code.add(ops.with_blocks("scf.if", [runs], loop.result_types, *blocks)).results


def _may_repeat(loop: Operation) -> bool:
    """Whether a round would do no harm if it ran twice."""
    inner = list(loop.regions[0].walk())
    shared = [access for access in accesses(loop) if not loop.is_ancestor(access.buffer.owner)]
    read, written = ({each.buffer for each in shared if (each.kind == "read") is reads} for reads in (True, False))
    is_aliased = facts.get(cast(Operation, loop.get_toplevel_object()), facts.ALIASED)
    return read.isdisjoint(written) and not is_aliased and not any(op.name == "memref.atomic_rmw" for op in inner)


def _is_cheap(block: Block) -> bool:
    """And harmless in lanes that are off."""
    body = list(block.ops)[:-1]
    is_plain = not any(op.regions or op.name in (*_EFFECTS, *_COSTLY) or may_fault(op) for op in body)
    return is_plain and len(body) <= _MAX_SPECULATED


class _Vectorizer(MaskedMemory):
    def replace_loop(self) -> None:
        """By one over whole vectors, and a masked one for what is left.

        If rounds may be repeated, the last vector goes back over the one before instead, where there is one.
        """
        loop, code = self.loop, Indices(self.loop)
        start, stop = loop.operands[:2]
        count = code.greatest(code.minus(stop, start), 0)
        whole = code.times(code.over(count, self.lanes), self.lanes)
        rest, middle = code.minus(count, whole), code.value(code.plus(start, whole))
        last = code.value(code.minus(stop, self.lanes)) if rest != 0 and whole != 0 and _may_repeat(loop) else None
        if last:
            middle = code.make("arith.select", [code.compare("sle", start, last), stop, start])

        def whole_round(first: SSAValue) -> Sequence[SSAValue]:
            return self._round(self.at.make("arith.minsi", [first, last]) if last else first)

        if whole == self.lanes and not last:
            self._round(start)
        elif whole != 0:
            body = self.block([ops.INDEX], whole_round)
            made = code.add(ops.with_blocks("scf.for", [start, middle, code.value(self.lanes)], [], body))
            facts.put(made, facts.COUNTER, self.lift(self.body.args[0]).range[:2])

        def last_round() -> Sequence[SSAValue]:
            left = self.at.constant(rest, i32) if isinstance(rest, int) else self.at.resize(self.wide_scalar(rest), 32)
            steps = self.at.constant(range(self.lanes), left.type, self.lanes)
            self.mask = self.at.compare("slt", steps, self.at.make("vector.broadcast", [left], steps.type))
            self.has_all_lanes = False
            return self._round(middle)

        if rest != 0 and not (last and isinstance(count, int)):
            self.either(code.compare("slt", middle, stop), last_round, list)
        surgery.erase(loop)

    def _round(self, first: SSAValue) -> Sequence[SSAValue]:
        counter = self.body.args[0]
        self.scalars[counter] = first
        self.vectors[counter], known = self.counted(counter, self.steps), self.lift(counter).range
        facts.put(ops.owner(self.vectors[counter]), facts.RANGE, (known.lo, min(known.hi + self.lanes, 2**63 - 1)))
        self.widen_block(self.body)
        return ()

    def widen_block(self, block: Block) -> None:
        """All but its terminator."""
        for op in list(block.ops)[:-1]:
            self.at.location = op.location
            match op.name:
                case "scf.if":
                    self._bind(op.results, self._branch(op))
                case "scf.for":
                    self._bind(op.results, self._for(op))
                case "scf.while":
                    parts_ways = not self.varying.isdisjoint(controls(op))
                    self._bind(op.results, self._parting_while(op) if parts_ways else self._while(op))
                case "cf.assert":
                    self.at.add(op.create(operands=[self._holds(op.operands[0])], properties=op.properties))
                case "memref.alloc":
                    self.allocate(op)
                case "memref.dealloc":
                    self.at.add(ops.create(op.name, [self.scalar(op.operands[0])]))
                case "memref.store":
                    self.store(*op.operands)
                case "memref.prefetch":
                    self.prefetch(op)
                case "memref.atomic_rmw":
                    self.update(op)
                case "memref.load" if op.results[0] in self.varying:
                    self.vectors[op.results[0]] = self.load(*op.operands)
                case _:
                    self.compute(op)

    def _holds(self, condition: SSAValue) -> SSAValue:
        if (self.mask is None or condition not in self.varying) and (throughout := self.in_all_lanes(condition)):
            return throughout
        return self.negated(self.reduced("or", self.where(self.negated(self.vector(condition)))))

    def _types(self, values: Iterable[SSAValue]) -> list[Attribute]:
        return [self.vector_type(value) if value in self.varying else value.type for value in values]

    def _for_targets(self, values: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[SSAValue]:
        pairs = zip(values, targets, strict=True)
        return [self.vector(value) if target in self.varying else self.scalar(value) for value, target in pairs]

    def _bind(self, old: Sequence[SSAValue], new: Sequence[SSAValue]) -> None:
        for before, after in zip(old, new, strict=True):
            (self.vectors if before in self.varying else self.scalars)[before] = after

    def _run(self, block: Block, arguments: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[SSAValue]:
        """Gives what the block passes on, in the form that the targets have."""
        self._bind(block.args, arguments)
        self.widen_block(block)
        return self._for_targets(surgery.end_of(block).operands, targets)

    def _branch(self, op: Operation) -> Sequence[SSAValue]:
        def arm(number: int) -> Sequence[SSAValue]:
            block = op.regions[number].first_block
            return self._run(block, (), op.results) if block else ()

        if (condition := op.operands[0]) not in self.varying:
            return self.either(self.scalar(condition), lambda: arm(0), lambda: arm(1))
        if self.mask is None and not _is_cheap(op.regions[0].block) and (throughout := self.in_all_lanes(condition)):
            return self.either(throughout, lambda: arm(0), lambda: self._both_ways(op))
        return self._both_ways(op)

    def _both_ways(self, op: Operation) -> Sequence[SSAValue]:
        condition = self.vector(op.operands[0])
        first = self._one_way(op.regions[0].block, condition, op.results)
        if not (other := op.regions[1].first_block):
            return ()
        second = self._one_way(other, self.negated(condition), op.results)
        return [self.at.make("arith.select", [condition, *pair]) for pair in zip(first, second, strict=True)]

    def _one_way(self, block: Block, condition: SSAValue, targets: Sequence[SSAValue]) -> Sequence[SSAValue]:
        if _is_cheap(block):
            return self._run(block, (), targets)
        mask = self.where(condition)

        def taken() -> Sequence[SSAValue]:
            self.mask = mask
            return self._run(block, (), targets)

        return self.either(self.reduced("or", mask), taken, lambda: self._zeros(targets))

    def _zeros(self, like: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.at.constant(0, element_of(self.vector_type(value)), self.lanes) for value in like]

    def _for(self, op: Operation) -> Sequence[SSAValue]:
        (start, stop, step), body = op.operands[:3], op.regions[0].block
        last = self.scalar(stop)
        if stop in self.varying:
            furthest = self.reduced("maxsi", self.blended(self.vector(stop), self.vector(start)))
            last = self.at.cast("arith.index_cast", furthest, ops.INDEX)
        operands = [self.scalar(start), last, self.scalar(step), *self._for_targets(op.operands[3:], op.results)]
        block = self.block(self._types(body.args), lambda *arguments: self._run(body, arguments, op.results))
        return self.at.add(ops.with_blocks(op.name, operands, self._types(op.results), block)).results

    def _while(self, op: Operation) -> Sequence[SSAValue]:
        before, after = (region.block for region in op.regions)
        decided = [*controls(op), *op.results]
        blocks = (
            self.block(self._types(before.args), lambda *now: self._run(before, now, decided), "scf.condition"),
            self.block(self._types(after.args), lambda *now: self._run(after, now, before.args)),
        )
        initial = self._for_targets(op.operands, before.args)
        return self.at.add(ops.with_blocks(op.name, initial, self._types(op.results), *blocks)).results

    def _parting_while(self, op: Operation) -> Sequence[SSAValue]:
        """It carries the lanes that are still in it, and the results of those that have left."""
        before, after = (region.block for region in op.regions)
        count, flags = len(op.results), ops.shaped(i1, self.lanes)

        def test(mask: SSAValue, *carried: SSAValue) -> Sequence[SSAValue]:
            self.mask = mask
            goes_on, *passed = self._run(before, carried[count:], [*controls(op), *op.results])
            staying = self.where(goes_on)
            return self.reduced("or", staying), staying, *map(self.blended, passed, carried)

        def step(mask: SSAValue, *results: SSAValue) -> Sequence[SSAValue]:
            self.mask = mask
            return mask, *results, *self._run(after, results, before.args)

        types = [flags, *self._types(op.results)]
        blocks = self.block([*types, *self._types(before.args)], test, "scf.condition"), self.block(types, step)
        initial = [self.lanes_on(), *self._zeros(op.results), *map(self.vector, op.operands)]
        return self.at.add(ops.with_blocks(op.name, initial, types, *blocks)).results[1:]
