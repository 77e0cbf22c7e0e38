"""Small random nests with awkward bounds, and an interpreter that lists their accesses one by one."""

import operator
import random
import re
from typing import NamedTuple

from xdsl.ir.affine import AffineConstraintKind

from lamina.dialects.upstream import affine
from lamina.text import Document

_MEMREF = "memref<?x?xi32>"
_ARITHMETIC = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}


def parse(text):
    return Document(text, "nest.mlir").module


def loops_of(root):
    return [op for op in root.walk() if isinstance(op, affine.ForOp)]


def generate(seed, has_symbol=False, is_perfect=False):
    """The text of `@nest(%A, %B, %n) -> i32`. Subscripts may be negative, which only the interpreter allows."""
    rng, names = random.Random(seed), (f"%v{number}" for number in range(10_000))
    is_rectangular = rng.random() < 0.4
    arrays = ["%A"] if rng.random() < 0.3 else ["%A", "%B"]

    def expression(depth, offsets):
        terms = [f"d{k}" for k in range(depth)] + ["s0"] * has_symbol
        picked = rng.sample(terms, min(len(terms), rng.choice([0, 1, 1, 1, 2])))
        text = " + ".join(
            [*(f"{term} * {rng.choice([1, 1, 1, 1, -1, 2])}" for term in picked), str(rng.choice(offsets))]
        )
        if picked and rng.random() < 0.15:
            return f"({text}) {rng.choice(['floordiv', 'ceildiv', 'mod'])} {rng.randint(2, 4)}"
        return text

    def applied(kind, depth, results):
        dims, counters = (", ".join(f"{stem}{k}" for k in range(depth)) for stem in ("d", "%i"))
        return f"affine_{kind}<({dims})[s0] {'->' if kind == 'map' else ':'} ({', '.join(results)})>({counters})[%n]"

    def element(depth, array):
        if rng.random() < 0.5:
            subscripts = [f"d{k} + {rng.randint(0, 1)}" for k in (max(depth - 2, 0), depth - 1)]
        else:
            subscripts = [expression(depth, [-1, 0, 1]) for _ in range(2)]
        text = re.sub(r"d(\d)", r"%i\1", ", ".join(subscripts)).replace("s0", "symbol(%n)")
        return f"{array}[{text}] : {_MEMREF}"

    def statement(depth):
        loaded, scaled, total = next(names), next(names), next(names)
        text = f"""{loaded} = affine.load {element(depth, rng.choice(arrays))}
            {scaled} = arith.muli {loaded}, %three : i32
            {total} = arith.addi {scaled}, %three : i32
            affine.store {total}, {element(depth, "%A")}\n"""
        if rng.random() < 0.85:
            return text
        test = applied("set", depth, [f"{expression(depth, [-2, -1, 0])} {rng.choice(['>=', '>=', '=='])} 0"])
        return f"affine.if {test} {{\n{text}}} else {{\n{statement(depth) if rng.random() < 0.5 else ''}}}\n"

    def bound(depth, offsets):
        count, depth = rng.choice([1, 1, 1, 2]), 0 if is_rectangular else depth
        results = [expression(depth, offsets) if rng.random() < 0.6 else str(rng.choice(offsets)) for _ in range(count)]
        return applied("map", depth, results)

    def loop(depth, deepest, start=None):
        """A loop that is given a `start` carries a value from it, and calls its result `%r{depth}`."""
        head = f"affine.for %i{depth} = max {bound(depth, [-2, 0, 0, 1])} to min {bound(depth, [3, 4, 5, 6, 8])}"
        head += f" step {rng.choice([1, 1, 1, 2, 3])}"
        inner_start = rng.choice([None, "%three", *[f"%c{depth}"] * 2 * bool(start)]) if not is_perfect else None
        before, after = (statement(depth + 1) if not is_perfect and rng.random() < 0.3 else "" for _ in range(2))
        if depth == deepest:
            inside, value = statement(depth + 1) + after, "%three"
        else:
            inside = before + loop(depth + 1, deepest, inner_start) + after
            value = f"%r{depth + 1}" if inner_start else "%three"
            inside += f"affine.store {value}, {element(depth + 1, arrays[-1])}\n" if inner_start and not start else ""
        if not start:
            return f"{head} {{\n{inside}}}\n"
        loaded, total = next(names), next(names)
        inside += f"{loaded} = affine.load {element(depth + 1, arrays[-1])}\n"
        previous = value if inner_start == f"%c{depth}" and depth < deepest else f"%c{depth}"
        inside += f"{total} = {rng.choice(list(_ARITHMETIC))} {loaded}, {previous} : i32\naffine.yield {total} : i32\n"
        return f"%r{depth} = {head} iter_args(%c{depth} = {start}) -> i32 {{\n{inside}}}\n"

    carries = not is_perfect and rng.random() < 0.3
    return f"""func.func @nest(%A: {_MEMREF}, %B: {_MEMREF}, %n: index) -> i32 {{
        %three = arith.constant 3 : i32
        {loop(0, rng.choice([1, 1, 2]), "%three" if carries else None)}return {"%r0" if carries else "%three"} : i32
    }}"""


class Event(NamedTuple):
    op: object
    element: tuple
    counters: dict


class Run:
    """Runs the module's function. Memory starts with a hash of each address, and parallel loops run backward."""

    def __init__(self, module, n=0):
        self.events, self.memory, self.counters = [], {}, {}
        block = module.body.block.first_op.body.block
        self.values = dict(zip(block.args, [0, 1, n], strict=True))
        self.outcome = self.block(block), self.memory

    def block(self, block):
        for op in block.ops:
            if op.next_op is None:
                return [self.values[operand] for operand in op.operands]
            self.values.update(zip(op.results, self.op(op), strict=True))
        raise AssertionError("a block ends in a terminator")

    def results(self, map, operands):
        numbers = [self.values[operand] for operand in operands]
        return map.eval(numbers[: map.num_dims], numbers[map.num_dims :])

    def rounds(self, op, step):
        lower, upper = (
            self.results(op.lower_map.data, op.lower_operands),
            self.results(op.upper_map.data, op.upper_operands),
        )
        return range(max(lower), min(upper), step)

    def round(self, loop, number, carried=()):
        block = loop.body.block
        self.values.update(zip(block.args, [number, *carried], strict=True))
        self.counters = self.counters | {block.args[0]: number}
        return self.block(block)

    def op(self, op):
        match op:
            case affine.ForOp():
                carried = [self.values[init] for init in op.inits]
                for number in self.rounds(op, op.step.value.data):
                    carried = self.round(op, number, carried)
                return carried
            case affine.ParallelOp():
                totals = [int(kind == "muli") for kind in op.reductions]
                for number in reversed(self.rounds(op, *op.steps)):
                    parts = zip(op.reductions, totals, self.round(op, number), strict=True)
                    totals = [_ARITHMETIC[f"arith.{kind}"](total, part) % 2**32 for kind, total, part in parts]
                return totals
            case affine.IfOp():
                held, numbers = op.condition.data, [self.values[operand] for operand in op.args]
                tests = [
                    (c.kind, c.lhs.eval(numbers[: held.num_dims], numbers[held.num_dims :])) for c in held.constraints
                ]
                holds = all(value == 0 if kind is AffineConstraintKind.eq else value >= 0 for kind, value in tests)
                region = op.then_region if holds else op.else_region
                return self.block(region.block) if region.blocks else []
            case affine.ApplyOp():
                return self.results(op.map.data, op.operands)
            case affine.AccessOp():
                element = (self.values[op.memref], *self.results(op.map.data, op.indices))
                self.events.append(Event(op, element, self.counters))
                if op.results:
                    return [self.memory.get(element, hash(element) % 2**32)]
                self.memory[element] = self.values[op.value]
                return []
        if op.name == "arith.constant":
            return [op.value.value.data]
        return [_ARITHMETIC[op.name](*(self.values[operand] for operand in op.operands)) % 2**32]
