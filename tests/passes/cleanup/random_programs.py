"""Random functions that are full of things to simplify, run through upstream before and after Lamina's passes.

`python tests/passes/cleanup/random_programs.py FIRST COUNT` tries more seeds than the tests do.
"""

import random
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[3]))

from lamina.dialects.registry import context
from lamina.dialects.upstream import FLOAT_PREDICATES, INTEGER_PREDICATES
from lamina.passes import registry
from lamina.text import Document, print_module
from tests.loops import oracle

BITS = {"i1": 1, "i8": 8, "i32": 32, "i64": 64, "index": 64, "f32": 32, "f64": 64}
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -3.5, 1e30, 1e-42, np.inf, -np.inf, np.nan]
PIPELINES = [["canonicalize"], ["cse"], ["dce"], ["cse", "canonicalize"], ["lower-affine", "canonicalize", "cse"]]
SIZE = 8
ROW, VECTOR = f"memref<{SIZE}xi32>", "vector<4xi32>"


class Program:
    """No operation is undefined: divisors, shifts and subscripts are brought into range first."""

    def __init__(self, seed):
        self.rng, self.lines, self.count, self.depth = random.Random(seed), [], 0, 0
        self.values = [("%n", "index"), ("%a", "i32"), ("%b", "i8"), ("%x", "f32"), ("%y", "f64")]
        self.dims, self.rows = ["%n"], [("%row", ROW)]
        self.statements(12)
        for _ in range(self.rng.randrange(4)):
            self.blocks()
        body = re.sub(r"(\^b\d+)\( *\)", r"\1", "\n".join(self.lines))
        self.text = (
            f"func.func @f(%n: index, %a: i32, %b: i8, %x: f32, %y: f64, %row: {ROW}, %whole: memref<?xi64>,"
            f" %real: memref<?xf64>) {{\n{body}\nreturn\n}}"
        )

    def name(self, sigil="%v"):
        self.count += 1
        return f"{sigil}{self.count}"

    def emit(self, text, type=None):
        self.lines.append(f"{(name := self.name())} = {text}")
        if type:
            self.values.append((name, type))
        return name

    def chance(self, probability):
        return self.rng.random() < probability

    def number(self, number, type="index"):
        return self.emit(f"arith.constant {number} : {type}")

    def constant(self, type):
        if type == VECTOR:
            return self.number(f"dense<{self.rng.choice([0, 1, -1, [1, 2, -3, 0]])}>", type)
        if type[0] == "f":
            bits = np.array(self.rng.choice(FLOATS), f"f{BITS[type] // 8}").view(f"u{BITS[type] // 8}")
            return self.number(f"0x{int(bits):X}", type)
        half = 1 << BITS[type] - 1
        number = self.rng.choice([0, 0, 1, 1, -1, 2, 3, -7, half - 1, -half, self.rng.randrange(-half, half)])
        return self.number((number + half) % (2 * half) - half, type)

    def value(self, type):
        known = [name for name, own in self.values if own == type][-4:]
        return self.rng.choice(known) if known and self.chance(0.7) else self.constant(type)

    def type(self):
        return self.rng.choice([*BITS, "i32", self.values[-1][1].replace(VECTOR, "i32")])

    def statements(self, count):
        simple = [self.arithmetic] * 5 + [self.comparison, self.cast, self.access, self.lanes, self.apply]
        nested = [self.branch, self.loop, self.affine_loop, self.affine_branch, self.view, self.switch]
        for _ in range(count):
            self.rng.choice(simple + nested * (self.depth < 2 and self.chance(0.6)))()
            if self.chance(0.45):
                self.observe(*self.rng.choice(self.values[-2:]))

    def observe(self, value, type):
        if type == VECTOR:
            value, type = self.emit(f"vector.extract {value}[{self.rng.randrange(4)}] : i32 from {type}"), "i32"
        target, wide = ("%real", "f64") if type[0] == "f" else ("%whole", "i64")
        if type != wide:
            cast = "extf" if wide == "f64" else "index_cast" if type == "index" else "extsi"
            value = self.emit(f"arith.{cast} {value} : {type} to {wide}")
        self.lines.append(f"memref.store {value}, {target}[{self.number(self.count)}] : memref<?x{wide}>")

    def arithmetic(self):
        type = self.type()
        for _ in range(self.rng.choice([1, 2, 3])):
            a, b = self.value(type), self.value(type)
            (self.float_arithmetic if type[0] == "f" else self.integer_arithmetic)(a, b, type)

    def float_arithmetic(self, a, b, type):
        name = self.rng.choice(["addf", "subf", "mulf", "divf", "remf", "minimumf", "maximumf", "minnumf", "maxnumf"])
        if self.chance(0.3):
            unary = ["arith.negf"] * 4 + [
                f"math.{each}" for each in ["absf", "ceil", "floor", "round", "roundeven", "trunc", "sqrt"]
            ]
            self.emit(f"{self.rng.choice(unary)} {a} : {type}", type)
        elif self.chance(0.1):
            self.emit(f"math.fma {a}, {b}, {self.value(type)} : {type}", type)
        elif "num" in name:  # which may give either of two zeros
            extreme = self.emit(f"arith.{name} {a}, {b} : {type}")
            self.emit(f"arith.addf {extreme}, {self.number(0.0, type)} : {type}", type)
        else:
            self.emit(f"arith.{name} {a}, {b} : {type}", type)

    def integer_arithmetic(self, a, b, type):
        names = "addi subi " * 4 + "muli andi ori xori " * 2 + "minsi maxsi minui maxui"
        if type != "i1" and self.chance(0.25):
            names = "divsi divui floordivsi ceildivsi ceildivui remsi remui shli shrsi shrui"
            b = self.number(self.rng.choice([1, 1, 2, 3, 7]), type)
        if type != "index" and self.chance(0.1):
            self.emit(f"math.{self.rng.choice(['ctlz', 'cttz', 'ctpop', 'absi'])} {a} : {type}", type)
        elif type != "index" and self.chance(0.05):
            low, high = self.name(), self.name()
            self.lines.append(f"{low}, {high} = arith.mul{self.rng.choice('su')}i_extended {a}, {b} : {type}")
            self.values += [(high, type), (low, type)]
        else:
            self.emit(f"arith.{self.rng.choice(names.split())} {a}, {b} : {type}", type)

    def comparison(self):
        type = self.type()
        name, predicates = ("cmpf", FLOAT_PREDICATES) if type[0] == "f" else ("cmpi", INTEGER_PREDICATES)
        a, b = self.value(type), self.value(type)
        test = self.emit(f"arith.{name} {self.rng.choice(predicates)}, {a}, {b} : {type}", "i1")
        if self.chance(0.4):
            self.emit(f"arith.xori {test}, {self.number(1, 'i1')} : i1", "i1")
        for _ in range(self.rng.randrange(3)):
            arms = self.rng.sample([a, b, self.value(type)], 2)
            self.emit(f"arith.select {self.value('i1')}, {', '.join(arms)} : {type}", type)

    def cast(self):
        value = self.value(source := self.type())
        for _ in range(self.rng.choice([1, 2, 3])):
            target = self.rng.choice([each for each in BITS if each != source])
            wider = BITS[target] > BITS[source]
            if "index" in (source, target):
                names = [] if "f" in source + target else ["index_cast", "index_castui"]
            elif source[0] == "f":
                names = [] if target[0] == "i" else ["extf" if wider else "truncf"]
            else:
                names = ["sitofp", "uitofp"] if target[0] == "f" else ["extsi", "extui"] if wider else ["trunci"]
            if names:
                value, source = (
                    self.emit(f"arith.{self.rng.choice(names)} {value} : {source} to {target}", target),
                    target,
                )

    def access(self):
        for _ in range(3):
            (row, type), index = self.rng.choice(self.rows), f"({self.expression(self.dims)}) mod 4"
            dialect, index = ("affine", index) if self.chance(0.5) else ("memref", self.number(self.rng.randrange(2)))
            if self.chance(0.6):
                self.emit(f"{dialect}.load {row}[{index}] : {type}", "i32")
            else:
                self.lines.append(f"{dialect}.store {self.value('i32')}, {row}[{index}] : {type}")

    def view(self):
        loose = "memref<?xi32, strided<[?], offset: ?>>"
        box = " ".join(f"[{self.number(self.rng.choice(each))}]" for each in ([0, 1], [4], [1, 2]))
        if self.chance(0.5):
            row, type = self.emit(f"memref.subview %row{box} : {ROW} to {loose}"), loose
        else:
            row, type = self.emit(f"memref.alloca({self.number(SIZE)}) : memref<?xi32>"), "memref<?xi32>"
            for index in range(4):
                self.lines.append(f"memref.store {self.value('i32')}, {row}[{self.number(index)}] : {type}")
        self.rows.append((row, type))
        self.emit(f"memref.dim {row}, {self.number(0)} : {type}", "index")

    def lanes(self):
        for _ in range(3):
            a, b, scalar, lane = self.value(VECTOR), self.value(VECTOR), self.value("i32"), self.rng.randrange(4)
            position = self.number(lane) if self.chance(0.3) else lane
            mask = self.rng.choice([[0, 1, 2, 3], [4, 5, 6, 7], [3, 5, 0, 0]])
            choices = [
                f"vector.broadcast {scalar} : i32 to {VECTOR}",
                f"vector.insert {scalar}, {a}[{position}] : i32 into {VECTOR}",
                f"vector.from_elements {', '.join(self.value('i32') for _ in range(4))} : {VECTOR}",
                f"vector.shuffle {a}, {b} {mask} : {VECTOR}, {VECTOR}",
                f"arith.{self.rng.choice(['addi', 'subi', 'muli', 'maxui'])} {a}, {b} : {VECTOR}",
                f"vector.transfer_read %row[{self.number(self.rng.choice([0, 4, 5]))}], {scalar} : {ROW}, {VECTOR}",
            ]
            self.emit(self.rng.choice(choices), VECTOR)

    def expression(self, names, depth=2):
        if not depth or self.chance(0.2):
            return self.rng.choice([*names, *names, str(self.rng.randrange(-4, 9))])
        a, kind = self.expression(names, depth - 1), self.rng.choice(["+", "+", "-", "*", "mod", "floordiv", "ceildiv"])
        return f"({a} {kind} {self.expression(names, depth - 1) if kind in '+-' else self.rng.choice([2, 3, 4, 8])})"

    def applied(self, kind, template, count):
        operands = [self.rng.choice(self.dims[-3:]), self.rng.choice(self.dims)]
        results = ", ".join(template().format(self.expression(["d0", "d1", "s0"])) for _ in range(count))
        symbol = "%n" if self.chance(0.5) else self.number(self.rng.randrange(-2, 6))
        joint = "->" if kind == "map" else ":"
        return f"affine_{kind}<(d0, d1)[s0] {joint} ({results})>({', '.join(operands)})[{symbol}]"

    def apply(self):
        name = self.rng.choice(["apply", "apply", "min", "max"])
        map = self.applied("map", lambda: "{}", 1 if name == "apply" else 2)
        value = self.emit(f"affine.{name} {map}", "index")
        if name == "apply":
            self.dims.append(value)
        else:
            self.emit(f"affine.{name} affine_map<(a, b) -> (a, b, 5)>({value}, {self.value('index')})", "index")

    @contextmanager
    def scope(self, values=(), dims=()):
        outer = self.values, self.dims, self.rows
        self.values, self.dims, self.rows = [*self.values, *values], [*self.dims, *dims], list(self.rows)
        self.depth += 1
        self.statements(self.rng.randrange(4))
        yield
        self.depth -= 1
        self.values, self.dims, self.rows = outer

    def typed(self, types):
        return f"{', '.join(map(self.value, types))} : {', '.join(types)}" if types else ""

    def holder(self, types, openings, dialect, values=(), dims=()):
        """An op with a region after each of the openings."""
        results = [self.name() for _ in types]
        for position, opening in enumerate(openings):
            self.lines.append(f"{', '.join(results)} = {opening} {{" if results and not position else f"{opening} {{")
            with self.scope(values, dims):
                self.lines.append(f"{dialect}.yield {self.typed(types)}\n}}")
        self.values += zip(results, types, strict=True)

    def types(self):
        return [self.type() for _ in range(self.rng.randrange(3))]

    def branch(self):
        condition = self.value("i1")
        for _ in range(self.rng.choice([1, 2])):
            types = self.types()
            others = ["else"] if types or self.chance(0.5) else []
            self.holder(types, [f"scf.if {condition} -> ({', '.join(types)})", *others], "scf")

    def affine_branch(self):
        types = self.types()
        test = self.applied("set", lambda: self.rng.choice(["{} >= 0", "{} >= 0", "{} == 0"]), self.rng.choice([1, 2]))
        self.holder(types, [f"affine.if {test} -> ({', '.join(types)})", "else"], "affine")

    def switch(self):
        type, index = self.type(), "%n" if self.chance(0.5) else self.number(self.rng.randrange(3))
        self.holder([type], [f"scf.index_switch {index} -> {type} case 0", "case 2", "default"], "scf")

    def counted(self, dialect, counter, range):
        carried = [(self.name(), type) for type in self.types()]
        types, inits = [type for _, type in carried], ", ".join(f"{a} = {self.value(type)}" for a, type in carried)
        opening = f"{dialect}.for {counter} = {range}" + f" iter_args({inits}) -> ({', '.join(types)})" * bool(types)
        self.holder(types, [opening], dialect, [(counter, "index"), *carried], [counter] * (dialect == "affine"))

    def loop(self):
        start, end = ("%n" if self.chance(0.3) else self.number(self.rng.randrange(-1, 4)) for _ in range(2))
        self.counted("scf", self.name(), f"{start} to {end} step {self.number(self.rng.choice([1, 2]))}")

    def affine_loop(self):
        start = self.rng.randrange(-2, 3) if self.chance(0.7) else f"max {self.applied('map', lambda: '{}, -3', 1)}"
        end = self.rng.randrange(9) if self.chance(0.6) else f"min {self.applied('map', lambda: '{}, 9', 1)}"
        self.counted("affine", self.name(), f"{start} to {end} step {self.rng.choice([1, 2, 4])}")

    def blocks(self):
        """Blocks that go forward at random, between the head and the end of a loop of one or two rounds."""
        labels, types = [self.name("^b") for _ in range(self.rng.randrange(2, 7))], self.types()
        head, count, after = self.name("^b"), self.name(), self.name("^b")

        def edge(position):
            return f"{self.rng.choice(labels[position:])}({self.typed(types)})"

        def leave(position):
            if self.chance(0.4):
                return f"cf.br {edge(position)}"
            if self.chance(0.7):
                return f"cf.cond_br {self.value('i1')}, {edge(position)}, {edge(position)}"
            cases = ", ".join(f"{case}: {edge(position)}" for case in ("default", 0, 1))
            return f"cf.switch {self.value('i8')} : i8, [{cases}]"

        def enter(label, types):
            arguments = [(self.name(), type) for type in types]
            self.lines.append(f"{label}({', '.join(f'{name}: {type}' for name, type in arguments)}):")
            return arguments

        self.lines.append(f"cf.br {head}({self.number(0)} : index)\n{head}({count}: index):")
        self.lines.append(leave(0))
        for position, label in enumerate(labels[:-1], 1):
            arguments = enter(label, types)
            if self.chance(0.4):
                names = ", ".join(name for name, _ in arguments)
                self.lines.append(f"cf.br {labels[position]}({names} {':' * bool(types)} {', '.join(types)})")
            else:
                with self.scope(arguments):
                    self.lines.append(leave(position))
        self.values += enter(labels[-1], types)
        more = self.emit(f"arith.addi {count}, {self.number(1)} : index", "index")
        again = (
            self.emit(f"arith.cmpi slt, {more}, {self.number(2)} : index") if self.chance(0.7) else self.number(0, "i1")
        )
        self.lines.append(f"cf.cond_br {again}, {head}({more} : index), {after}\n{after}:")
        self.statements(3)


def transformed(text, pipeline):
    document = Document(text, "random.mlir")
    for name in pipeline:
        kind = registry.kind_of(name)
        (kind(test_convergence=True) if name == "canonicalize" else kind()).apply(context(), document.module)
        document.verify()
    return print_module(document.module)


def outcome(module, count):
    """The bytes that the function writes for several arguments, with all NaNs alike."""
    written = []
    for scalars in [
        (0, 0, 0, 0.0, -0.0),
        (2, -1, 1, -0.0, np.nan),
        (3, 77, -128, np.inf, 1.5),
        (5, 1, 9, np.nan, -2.0),
    ]:
        row, whole, real = np.arange(SIZE, dtype=np.int32), np.zeros(count + 2, np.int64), np.zeros(count + 2)
        module.call("f", *scalars, row, whole, real)
        written.append(row.tobytes() + whole.tobytes() + np.where(np.isnan(real), np.nan, real).tobytes())
    return written


def faults(seeds):
    """The seeds and pipelines that change a result."""
    programs = [Program(seed) for seed in seeds]
    texts = [text for p in programs for text in (p.text, *(transformed(p.text, each) for each in PIPELINES))]
    modules = iter(oracle.compile_all(texts))
    found = []
    for seed, program in zip(seeds, programs, strict=True):
        expected = outcome(next(modules), program.count)
        found += [(seed, each) for each in PIPELINES if outcome(next(modules), program.count) != expected]
    return found


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for start in range(first, first + count, 10):
        print(start, faults(range(start, start + 10)), flush=True)
