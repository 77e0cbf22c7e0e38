"""Random graphs of integer ops at every width, against Python's own arithmetic.

Each runs in a scalar loop, in a loop marked for vectorization, or on vectors as written. For a longer sweep:

    python tests/plain/random_integers.py FIRST_SEED COUNT [TARGET]
"""

import random
import sys

import numpy as np

import lamina

WIDTHS = {"i1": 1, "i5": 5, "i8": 8, "i16": 16, "i24": 24, "i32": 32, "i64": 64, "index": 64, "i128": 128}
FORMS = ("scalar", "marked", "vector")
COUNT = 96


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Each takes its operands as signed numbers, or as unsigned ones if its name says so.
BINARY = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "andi": lambda a, b: a & b,
    "ori": lambda a, b: a | b,
    "xori": lambda a, b: a ^ b,
    **dict.fromkeys(("minsi", "minui"), min),
    **dict.fromkeys(("maxsi", "maxui"), max),
}
DIVISIONS = {
    **dict.fromkeys(("divsi", "divui"), toward_zero),
    **dict.fromkeys(("remsi", "remui"), lambda a, b: a - b * toward_zero(a, b)),
    **dict.fromkeys(("ceildivsi", "ceildivui"), lambda a, b: -(-a // b)),
    "floordivsi": lambda a, b: a // b,
}
SHIFTS = {"shli": lambda a, b: a << b, **dict.fromkeys(("shrsi", "shrui"), lambda a, b: a >> b)}
UNARY = {
    "absi": lambda a, bits: abs(signed(a, bits)),
    "ctpop": lambda a, bits: a.bit_count(),
    "ctlz": lambda a, bits: bits - a.bit_length(),
    "cttz": lambda a, bits: (a & -a).bit_length() - 1 if a else bits,
}
TESTS = {"eq": int.__eq__, "ne": int.__ne__, "lt": int.__lt__, "le": int.__le__, "gt": int.__gt__, "ge": int.__ge__}


class Graph:
    """A value is its name, its type and its unsigned number at each point."""

    def __init__(self, seed):
        self.random, self.form = random.Random(seed), FORMS[seed % len(FORMS)]
        self.lanes = self.random.choice([4, 8, 16, 32] if self.form == "marked" else [3, 4, 8, 16, 32])
        self.lines, self.values = [], []

    def shaped(self, type):
        return f"vector<{self.lanes}x{type}>" if self.form == "vector" else type

    def number(self, bits):
        edge = self.random.choice([0, 1 << bits - 1, 1 << self.random.randrange(bits)]) + self.random.randint(-2, 2)
        return self.random.choice([edge, self.random.getrandbits(bits)]) % (1 << bits)

    def add(self, text, type, numbers):
        self.lines.append(f"%v{len(self.values)} = {text}")
        self.values.append((f"%v{len(self.values)}", type, [number % (1 << WIDTHS[type]) for number in numbers]))
        return self.values[-1]

    def constant(self, number, type):
        scalar = f"%s{len(self.values)}"
        text = f"arith.constant {signed(number, WIDTHS[type])} : {type}"
        if self.form == "vector" and WIDTHS[type] in (8, 16, 32, 64):
            text = f"arith.constant dense<{signed(number, WIDTHS[type])}> : {self.shaped(type)}"
        elif self.form == "vector":
            self.lines.append(f"{scalar} = {text}")
            text = f"vector.broadcast {scalar} : {type} to {self.shaped(type)}"
        return self.add(text, type, [number] * COUNT)

    def cast(self, value, type):
        name, source, numbers = value
        if source == type:
            return value
        is_signed = self.random.random() < 0.5
        if "index" in (source, type):
            op = "index_cast" if is_signed else "index_castui"
        else:
            op = "trunci" if WIDTHS[type] < WIDTHS[source] else "extsi" if is_signed else "extui"
        numbers = [signed(n, WIDTHS[source]) for n in numbers] if is_signed else numbers
        return self.add(f"arith.{op} {name} : {self.shaped(source)} to {self.shaped(type)}", type, numbers)

    def operand(self, type):
        if self.random.random() < 0.2:
            return self.constant(self.number(WIDTHS[type]), type)
        return self.cast(self.random.choice(self.values[-8:] + self.values[:4]), type)

    def binary(self, op, function, a, b):
        type, read = a[1], (lambda n: n) if op.endswith("ui") else (lambda n: signed(n, WIDTHS[a[1]]))
        numbers = [function(read(x), y if op in SHIFTS else read(y)) for x, y in zip(a[2], b[2], strict=True)]
        return self.add(f"arith.{op} {a[0]}, {b[0]} : {self.shaped(type)}", type, numbers)

    def grow(self):
        choose = self.random.choice
        type = choose([*WIDTHS, "i64", "i64", "i32", "index"])
        kind = choose(["binary", "binary", "division", "shift", "unary", "select", "extended", "float", "power"])
        a, b, bits, shaped = self.operand(type), self.operand(type), WIDTHS[type], self.shaped(type)
        if kind == "division" and bits > 1:
            op = choose([*DIVISIONS])
            is_safe = not {0, (1 << bits) - 1} & set(b[2]) and self.form != "marked"
            divisor = b if is_safe else self.constant(choose([1, 2, 3, 7, 8, -2, -3, self.number(bits) & ~3 | 2]), type)
            self.binary(op, DIVISIONS[op], a, divisor)
        elif kind == "shift":
            op, most = choose([*SHIFTS]), self.constant(self.random.randrange(bits), type)
            self.binary(op, SHIFTS[op], a, choose([most, self.binary("minui", min, b, most)]))
        elif kind == "unary":
            op = choose([*UNARY])
            self.add(f"math.{op} {a[0]} : {shaped}", type, [UNARY[op](n, bits) for n in a[2]])
        elif kind == "select":
            test, letter = choose([*TESTS]), choose("su")
            read = (lambda n: signed(n, bits)) if letter == "s" else int
            holds = [TESTS[test](read(x), read(y)) for x, y in zip(a[2], b[2], strict=True)]
            mask = self.add(
                f"arith.cmpi {letter * (test not in ('eq', 'ne'))}{test}, {a[0]}, {b[0]} : {shaped}", "i1", holds
            )
            other, types = self.operand(type), f"{self.shaped('i1')}, {shaped}" if self.form == "vector" else type
            numbers = [x if m else y for m, x, y in zip(holds, a[2], other[2], strict=True)]
            self.add(f"arith.select {mask[0]}, {a[0]}, {other[0]} : {types}", type, numbers)
        elif kind == "extended":
            letter = choose("su")
            read = (lambda n: signed(n, bits)) if letter == "s" else int
            high = [read(x) * read(y) >> bits for x, y in zip(a[2], b[2], strict=True)]
            self.add(f"arith.mul{letter}i_extended {a[0]}, {b[0]} : {shaped}", type, high)
            self.lines[-1] = f"%low{len(self.values)}, {self.lines[-1]}"
        elif kind == "float" and bits <= 32:
            letter, real, result = choose("su"), self.shaped("f64"), choose(["i64", "i128"])
            self.lines.append(f"%f{len(self.values)} = arith.{letter}itofp {a[0]} : {shaped} to {real}")
            numbers = [signed(n, bits) for n in a[2]] if letter == "s" else a[2]
            self.add(f"arith.fpto{letter}i %f{len(self.values)} : {real} to {self.shaped(result)}", result, numbers)
        elif kind == "power" and type in ("i8", "i32"):
            pairs = [(signed(x, bits), signed(y, bits)) for x, y in zip(a[2], b[2], strict=True)]
            numbers = [pow(x, abs(y), 1 << bits) if y >= 0 or abs(x) == 1 else 0 for x, y in pairs]
            self.add(f"math.ipowi {a[0]}, {b[0]} : {shaped}", type, numbers)
        else:
            op = choose([*BINARY])
            self.binary(op, BINARY[op], a, b)


def check(seed, target="cpu", steps=12):
    graph, arrays, declared = Graph(seed), [], []
    stored = {"i1": bool, "i8": np.uint8, "i16": np.uint16, "i32": np.uint32, "i64": np.uint64, "index": np.uint64}

    def access(type, numbers):
        arrays.append(np.array(numbers, stored[type]))
        declared.append(f"%m{len(arrays)}: memref<{COUNT}x{type}>")
        return f"%m{len(arrays)}[%i] : memref<{COUNT}x{type}>" + f", {graph.shaped(type)}" * (graph.form == "vector")

    dialect = "affine.vector_" if graph.form == "vector" else "affine."
    for type in graph.random.choices([*stored], k=4):
        numbers = [graph.number(WIDTHS[type]) for _ in range(COUNT)]
        graph.add(f"{dialect}load {access(type, numbers)}", type, numbers)
    expected = list(arrays)
    for step in range(steps):
        graph.grow()
        if step % 3 == 2:
            name, type, numbers = graph.cast(graph.values[-1], graph.random.choice([*stored, "i64"]))
            graph.lines.append(f"{dialect}store {name}, {access(type, [0] * COUNT)}")
            expected.append(np.array(numbers, stored[type]))

    step = graph.lanes if graph.form == "vector" else 1
    marks = f" {{lamina.vectorize = {graph.lanes}}}" * (graph.form == "marked")
    body = "\n    ".join([f"affine.for %i = 0 to {COUNT} step {step} {{", *graph.lines])
    text = f"func.func @f({', '.join(declared)}) {{\n  {body}\n  }}{marks}\n  return\n}}"
    try:
        lamina.compile(text, target=target)(*arrays)
        for position, (found, wanted) in enumerate(zip(arrays, expected, strict=True), 1):
            assert np.array_equal(found, wanted), f"%m{position} differs"
    except Exception as failure:
        failure.add_note(f"seed {seed}:\n{text}")
        raise


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for seed in range(first, first + count):
        check(seed, *sys.argv[3:])
