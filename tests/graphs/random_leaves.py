"""Random leaves with divergent branches and loops, barriers and atomics, each written in MLIR and in Python.

In Python an instance is a generator, which yields at each barrier. To run many:

    python tests/graphs/random_leaves.py --count 200 --target cpu
"""

import argparse
import itertools
import random

import numpy as np

import lamina

OPERATORS = {"addi": "+", "subi": "-", "muli": "*", "xori": "^", "andi": "&"}
ATOMICS = {"add": "lambda a, b: wrap(a + b)", "min": "min", "max": "max", "xor": "int.__xor__"}
PROGRAM = """
func.func @f(%data: memref<?xi32>, %out: memref<?x?x?xi32>, %totals: memref<4x4xi32>, %width: index) {{
  hpvm.node "groups" grid [3] (in %data, out %out, inout %totals, %width) {{
    hpvm.node "leaf" grid [{width}, {height}] (in %data, out %out, inout %totals) {{
      %x, %y = hpvm.id x, y
      %w, %h = hpvm.count x, y
      %g = hpvm.id x of "groups"
      %shared = hpvm.alloc(%h, %w) : memref<?x?xi32>
      %own = memref.alloca() : memref<4xi32>
      %ix = arith.index_cast %x : index to i32
      %iy = arith.index_cast %y : index to i32
      %ig = arith.index_cast %g : index to i32
      affine.for %k = 0 to 4 {{
        affine.store %ix, %own[%k] : memref<4xi32>
      }}
      {body}
      memref.store %{result}, %out[%g, %y, %x] : memref<?x?x?xi32>
    }}
  }}
  return
}}
"""


def wrap(number):
    return (number + 2**31) % 2**32 - 2**31


class Leaf:
    """`common` has the names of the values that are the same in all instances."""

    def __init__(self, seed):
        self.random, self.mlir, self.python, self.depth = random.Random(seed), [], [], 1
        self.names, self.common = (f"v{k}" for k in itertools.count()), {"ig"}
        self.result = self.block(["ix", "iy", "ig"], together=True, length=7)

    def line(self, mlir, python=None):
        self.mlir.append(mlir)
        self.python += ["    " * self.depth + python] if python else []

    def value(self, mlir, python):
        self.line(f"%{(name := next(self.names))} = {mlir}", f"{name} = {python}")
        return name

    def constant(self, number):
        return self.value(f"arith.constant {number} : i32", number)

    def binary(self, name, a, b):
        return self.value(f"arith.{name} %{a}, %{b} : i32", f"wrap({a} {OPERATORS[name]} {b})")

    def low(self, value, mask):
        return self.binary("andi", value, self.constant(mask))

    def index(self, value, mask):
        low = self.low(value, mask)
        return self.value(f"arith.index_cast %{low} : i32 to index", low)

    def test(self, value, predicate="ne", symbol="!="):
        zero = self.constant(0)
        return self.value(f"arith.cmpi {predicate}, %{value}, %{zero} : i32", f"{value} {symbol} 0")

    def block(self, values, together, length=2):
        """Gives a value that depends on all that it computes. Barriers may stand in it if all come `together`."""
        values, total = [*values], values[-1]
        for _ in range(length):
            kinds = [self.arithmetic, self.gather, self.row, self.private, self.atomic, self.quotient]
            kinds += [self.branch, self.loop, self.countdown] * 2 * (self.depth < 4) + [self.exchange] * 3 * together
            values.append(self.random.choice(kinds)(values, together, *self.random.choices(values, k=2)))
            total = self.binary("addi", self.binary("muli", total, self.constant(3)), values[-1])
        return total

    def nested(self, values, together, result, end="scf.yield %{} : i32"):
        self.depth += 1
        value = self.block(values, together)
        self.line(end.format(value), f"{result} = {value}")
        self.depth -= 1

    def controls(self, values, together, *others):
        """Values to decide by, and whether the instances then stay together."""
        if together and self.random.random() < 0.6:
            place = self.index(self.random.choice([v for v in values if v in self.common]), 63)
            return self.value(f"memref.load %data[%{place}] : memref<?xi32>", f"data[{place}]"), "ig", True
        return *others, False

    def arithmetic(self, values, together, a, b):
        return self.binary(self.random.choice([*OPERATORS]), a, b)

    def gather(self, values, together, a, b):
        place = self.index(a, 63)
        return self.value(f"memref.load %data[%{place}] : memref<?xi32>", f"data[{place}]")

    def row(self, values, together, a, b):
        shift, stride = self.random.randrange(8), self.random.choice([1, 1, 2])
        return self.value(
            f"affine.load %data[%x * {stride} + {shift}] : memref<?xi32>", f"data[ix * {stride} + {shift}]"
        )

    def private(self, values, together, a, b):
        first, second = (self.index(self.random.choice([b, "ig"]), mask) for mask in (3, 2))
        self.line(f"memref.store %{a}, %own[%{first}] : memref<4xi32>", f"own[{first}] = {a}")
        return self.value(f"memref.load %own[%{second}] : memref<4xi32>", f"own[{second}]")

    def atomic(self, values, together, a, b):
        row, (kind, combine) = self.random.choice([*enumerate(ATOMICS.items())])
        i, j = self.index(self.constant(row), 3), self.index(self.random.choice([b, "ig"]), 3)
        self.line(
            f"hpvm.atomic {kind} %{a}, %totals[%{i}, %{j}]", f"totals[{i}][{j}] = ({combine})(totals[{i}][{j}], {a})"
        )
        return a

    def quotient(self, values, together, a, b):
        """By what is zero in some instances."""
        dividend, divisor, name = self.low(a, 1023), self.low(b, 3), next(self.names)
        self.line(
            f"%{name} = scf.if %{self.test(divisor)} -> i32 {{",
            f"{name} = {dividend} // {divisor} if {divisor} else {a}",
        )
        self.line(
            f"%q = arith.divsi %{dividend}, %{divisor} : i32\nscf.yield %q : i32\n}} else {{\nscf.yield %{a} : i32\n}}"
        )
        return name

    def exchange(self, values, together, a, b):
        self.line(f"memref.store %{a}, %shared[%y, %x] : memref<?x?xi32>", f"shared[iy, ix] = {a}")
        self.line("hpvm.barrier", "yield")
        mirrored = "symbol(%h) - 1 - %y, symbol(%w) - 1 - %x"
        name = self.value(f"affine.load %shared[{mirrored}] : memref<?x?xi32>", "shared[h - 1 - iy, w - 1 - ix]")
        self.line("hpvm.barrier", "yield")
        return name

    def branch(self, values, together, a, b):
        decider, _, together = self.controls(values, together, a, b)
        if not together and self.random.random() < 0.4:
            limit = self.index(self.constant(self.random.randrange(40)), 63)
            condition = self.value(f"arith.cmpi slt, %x, %{limit} : index", f"ix < {limit}")
        else:
            condition = self.test(self.low(decider, 2))
        self.line(f"%{(name := next(self.names))} = scf.if %{condition} -> i32 {{", f"if {condition}:")
        self.nested(values, together, name)
        self.line("} else {", "else:")
        self.nested(values, together, name)
        self.line("}")
        return name

    def loop(self, values, together, a, b):
        last, first, together = self.controls(values, together, a, self.random.choice([b, "ig"]))
        start, stop, step = self.low(first, 1), self.low(last, 3), self.constant(self.random.choice([1, 2]))
        name, counter, carried = itertools.islice(self.names, 3)
        self.line("", f"{carried} = {b}")
        bounds = f"%{counter} = %{start} to %{stop} step %{step} iter_args(%{carried} = %{b})"
        self.line(f"%{name} = scf.for {bounds} -> i32 : i32 {{", f"for {counter} in range({start}, {stop}, {step}):")
        self.common |= {counter} if together else set()
        self.nested([*values, counter, carried], together, carried)
        self.line("}", f"{name} = {carried}")
        return name

    def countdown(self, values, together, a, b):
        rounds, _, together = self.controls(values, together, a, b)
        rounds, one, zero = self.low(rounds, 3), self.constant(1), self.constant(0)
        name, left, carried, less = itertools.islice(self.names, 4)
        self.line(f"%{name}, %{name}_left = scf.while (%c = %{b}, %n = %{rounds}) : (i32, i32) -> (i32, i32) {{")
        self.line(
            f"%goes = arith.cmpi sgt, %n, %{zero} : i32\nscf.condition(%goes) %c, %n : i32, i32", f"{carried} = {b}"
        )
        self.line(f"}} do {{\n^round(%{carried}: i32, %{left}: i32):", f"for {left} in range({rounds}, 0, -1):")
        self.line(f"%{less} = arith.subi %{left}, %{one} : i32")
        self.nested([*values, left, carried], together, carried, f"scf.yield %{{}}, %{less} : i32, i32")
        self.line("}", f"{name} = {carried}")
        return name


def expected(leaf, data, width, height):
    lines = [
        "def instance(ix, iy, ig, shared, own):",
        *leaf.python,
        f"    out[ig, iy, ix] = {leaf.result}",
        "    yield",
    ]
    out, totals = np.zeros((3, height, width), np.int32), [[0] * 4 for _ in range(4)]
    scope = {"wrap": wrap, "data": data.tolist(), "out": out, "totals": totals, "w": width, "h": height}
    exec("\n".join(lines), scope)
    for group, shared in enumerate([{}, {}, {}]):
        instances = [scope["instance"](x, y, group, shared, [x] * 4) for y in range(height) for x in range(width)]
        for _ in zip(*instances, strict=True):
            pass
    return out, np.array(totals, np.int32)


def check(seed, target):
    leaf = Leaf(seed)
    width, height = leaf.random.choice([1, 5, 16, 21, 32]), leaf.random.choice([1, 3])
    written = leaf.random.choice([width, "%width"])
    text = PROGRAM.format(width=written, height=height, body="\n".join(leaf.mlir), result=leaf.result)
    data = np.random.default_rng(seed).integers(-1000, 1000, 80, np.int32)
    out, totals = np.zeros((3, height, width), np.int32), np.zeros((4, 4), np.int32)
    lamina.compile(text, target=target)(data, out, totals, width)
    for found, wanted in zip((out, totals), expected(leaf, data, width, height), strict=True):
        np.testing.assert_array_equal(found, wanted, f"seed {seed}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compares random leaves with Python's results.")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--target", default="cpu")
    options = parser.parse_args()
    for each in range(options.first, options.first + options.count):
        check(each, options.target)
    print(options.count, "agree")
