"""Random kernels in the style of linear algebra and stencils, optimized and as written, at sizes around the tiles'.

Their arithmetic is on integers, or on floats under `strict_fp`, so the two must agree bit for bit.
"""

import argparse
import random
import sys
from collections import Counter
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[4]))

import lamina
from examples.loops.kernels import FURTHER_KERNELS, KERNELS
from lamina.passes.affine.lower import LowerAffinePass
from lamina.passes.loops.automatic.optimize import OptimizeLoopsPass
from lamina.passes.remarks import heard_by
from lamina.text import Document, print_module
from tests.programs.guard_pages import guarded

SIZES = [(0, 5), (5, 0), (1, 1), (2, 3), (7, 9), (17, 15), (24, 33), (50, 47), (131, 140)]  # of %n and %m
_MARGIN = 2  # around the elements that a counter names
_DTYPES = {"i16": np.int16, "i32": np.int32, "i64": np.int64, "f32": np.float32, "f64": np.float64}
_TOLERANCES = {"float64": 1e-9, "float32": 1e-4}  # of an array's largest magnitude
_RANKS = {"%A": 2, "%B": 2, "%C": 2, "%x": 1, "%y": 1}


class Kernel:
    def __init__(self, seed):
        self.rng, self.lines, self.count = random.Random(seed), [], 0
        self.type = self.rng.choice(["i16", "i32", "i32", "i64", "i64", "f32", "f64"])
        self.is_float = self.type[0] == "f"
        self.matrices = ["%A", "%B", "%C"][: self.rng.choice([1, 2, 3, 3])]
        self.fixed = self.rng.choice(SIZES[3:]) if self.chance(0.25) else None
        parameters = ", ".join(f"{name}: {self.memref(name)}" for name in _RANKS)
        sizes = "%p: index, %q: index" if self.fixed else "%n: index, %m: index"
        self.lines.append(f"func.func @kernel({parameters}, {sizes}) {{")
        for name, size in zip("nm", self.fixed or (), strict=False):
            self.lines.append(f"%{name} = arith.constant {size} : index")
        self.half = self.value(f"arith.constant {'0.5' if self.is_float else 3} : {self.type}")
        self.zero = self.value(f"arith.constant {'0.0' if self.is_float else 0} : {self.type}")
        self.lines.append(f"%scalar = memref.alloca() : memref<{self.type}>")
        for _ in range(self.rng.choice([1, 1, 2])):
            self.rng.choice([self.product, self.product, self.rows, self.sweeps])()
        self.text = "\n".join([*self.lines, "return", "}", ""])

    def arguments(self, n, m):
        rng, extent = np.random.default_rng(n), max(n, m) + 2 * _MARGIN
        values = (rng.integers(-9, 10, (extent,) * rank) / (64 if self.is_float else 1) for rank in _RANKS.values())
        return [*(each.astype(_DTYPES[self.type]) for each in values), n, m]

    def memref(self, name):
        extent = max(self.fixed) + 2 * _MARGIN if self.fixed else "?"
        return f"memref<{f'{extent}x' * _RANKS.get(name, 0)}{self.type}>"

    def value(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def chance(self, probability):
        return self.rng.random() < probability

    def element(self, counters, name=None, reach=0):
        """With a subscript for each counter, each moved by up to `reach`."""
        name = name or self.rng.choice(self.matrices if len(counters) == 2 else ["%x", "%y"])
        subscripts = (f"{counter} + {_MARGIN + self.rng.randint(-reach, reach)}" for counter in counters)
        return f"{name}[{', '.join(subscripts)}] : {self.memref(name)}"

    def load(self, element):
        return self.value(f"affine.load {element}")

    def store(self, value, element):
        is_guarded = self.chance(0.07)
        if is_guarded:
            self.lines.append(f"scf.if {self.less(value, self.load(element))} {{")
        self.lines.append(f"affine.store {value}, {element}")
        self.close(is_guarded)

    def less(self, a, b):
        return self.value(f"arith.{'cmpf olt' if self.is_float else 'cmpi slt'}, {a}, {b} : {self.type}")

    def either(self, counters, first, second):
        """One of two values, as the counters or the data decide."""
        if self.chance(0.5):
            test = self.rng.choice(["a - b >= 0", "a - 3 >= 0", "a - b == 0", "a + b - 4 >= 0, 20 - b >= 0"])
            head = f"affine.if affine_set<(a, b) : ({test})>({counters[0]}, {counters[-1]})"
        else:
            head = f"scf.if {self.less(first(), self.half)}"
        result = self.value(f"{head} -> {self.type} {{")
        for make, end in ((first, "} else {"), (second, "}")):
            self.lines += f"{head.split('.')[0]}.yield {make()} : {self.type}", end
        return result

    def op(self, name, a, b):
        if name == "greater":
            return self.value(f"arith.select {self.less(a, b)}, {b}, {a} : {self.type}")
        name = {"max": "maximumf" if self.is_float else "maxsi"}.get(name, name + self.type[0])
        return self.value(f"arith.{name} {a}, {b} : {self.type}")

    def bounds(self, outer):
        size = self.rng.choice(["%n", "%m"])
        if not outer or self.chance(0.5):
            stop = size if self.chance(0.9) else f"min affine_map<()[s] -> (s, 11)>()[{size}]"
            return f"{self.rng.choice([0, 0, 1])} to {stop}{'' if self.chance(0.95) else ' step 2'}"
        edge = f"affine_map<(d) -> (d + {self.rng.choice([0, 1])})>({self.rng.choice(outer)})"
        return self.rng.choice([f"0 to {edge}", f"{edge} to {size}"])

    def open(self, counter, outer=(), bounds=None):
        self.lines.append(f"affine.for {counter} = {bounds or self.bounds(outer)} {{")

    def close(self, count=1):
        self.lines += "}" * count

    def shuffled(self, *counters):
        return self.rng.sample(counters, len(counters))

    def accumulate(self, target, counter, outer, term):
        """Through memory, a carried value or a scratch scalar."""
        kind = self.rng.choice(["add", "add", "add", "sub", "sub", "max", "greater"])
        way = self.rng.choice(["memory", "carried", "scratch"])
        join = self.rng.choice(["add", "sub"]) if way != "memory" and self.chance(0.4) else None
        initial = self.zero if join else self.load(target)
        if way == "carried":
            head = f"affine.for {counter} = {self.bounds(outer)} iter_args(%sum = {initial}) -> {self.type} {{"
            total = self.value(head)
            self.lines.append(f"affine.yield {self.op(kind, '%sum', term())} : {self.type}")
            self.close()
        else:
            place = target if way == "memory" else self.element([], "%scalar")
            if place != target:
                self.lines.append(f"affine.store {initial}, {place}")
            self.open(counter, outer)
            self.store(self.op(kind, self.load(place), term()), place)
            self.close()
            total = self.load(place)
        if way != "memory":
            self.store(self.op(join, self.load(target), total) if join else total, target)

    def perhaps_update(self, target, counters):
        if self.chance(0.4):
            other = self.load(self.element([self.rng.choice(counters) for _ in range(self.rng.choice([1, 2]))]))
            self.store(self.op(self.rng.choice(["add", "mul"]), self.load(target), other), target)

    def product(self):
        def term():
            left, right = (self.load(self.element(self.shuffled(own, "%k"))) for own in ("%i", "%j"))
            return self.op("mul", self.op("mul", left, self.half) if self.chance(0.3) else left, right)

        target = self.element(["%i", "%j"])
        if self.chance(0.3):
            order = self.shuffled("%i", "%j", "%k")
            for depth, counter in enumerate(order):
                self.open(counter, order[:depth])
            self.store(self.op("add", self.load(target), term()), target)
            self.close(3)
            return
        outer, inner = self.shuffled("%i", "%j")
        self.open(outer)
        for _ in range(self.rng.choice([1, 1, 2])):
            self.open(inner, [outer])
            self.perhaps_update(target, ["%i", "%j"])
            self.accumulate(target, "%k", ["%i", "%j"], term)
            self.perhaps_update(target, ["%i", "%j"])
            self.close()
        self.close()

    def rows(self):
        def term():
            return self.op("mul", self.load(self.element(self.shuffled("%i", "%j"))), self.load(self.element(["%j"])))

        self.open("%i")
        for _ in range(self.rng.randint(1, 3)):
            if self.chance(0.4):
                self.accumulate(target := self.element(["%i"]), "%j", ["%i"], term)
                self.perhaps_update(target, ["%i"])
                continue
            self.open("%j", ["%i"])
            for _ in range(self.rng.choice([1, 1, 2])):
                target = self.element(self.rng.choice([["%i"], ["%j"], ["%i", "%j"], ["%j", "%i"]]))
                value = term() if self.chance(0.6) else self.window(["%i", "%j"])
                self.store(self.op("add", self.load(target), value) if self.chance(0.8) else value, target)
            self.close()
        self.close()

    def window(self, counters, name=None):
        if self.chance(0.1):
            return self.either(counters, *[lambda: self.load(self.element(counters, name, 1))] * 2)
        reach = self.rng.choice([1, 1, 2])
        total = self.load(self.element(counters, name, reach))
        for _ in range(self.rng.randint(1, 3)):
            total = self.op(self.rng.choice(["add", "sub"]), total, self.load(self.element(counters, name, reach)))
        return self.op("mul", total, self.half)

    def sweeps(self):
        counters = self.rng.choice([["%i"], ["%i", "%j"], ["%i", "%j"], ["%i", "%j"]])
        names = self.matrices if len(counters) == 2 else ["%x", "%y"]
        self.open("%t", bounds=self.rng.choice(["0 to %m", "0 to 19"]))
        for sweep in range(self.rng.randint(1, 3)):
            for depth, counter in enumerate(counters):
                self.open(counter, counters[:depth] if self.chance(0.1) else ())
            source = names[sweep % len(names)] if self.chance(0.8) else None
            self.store(self.window(counters, source), self.element(counters, names[(sweep + 1) % len(names)]))
            self.close(len(counters))
        self.close()


def lowered(text):
    module = Document(text, "kernel.mlir").module
    LowerAffinePass().apply(None, module)
    return print_module(module)


def unoptimized(text):
    with mock.patch.object(OptimizeLoopsPass, "apply"):
        return lamina.compile(f"{text}// The cache must not take this for the optimized code.", strict_fp=True)


def run(program, arguments, flush="end"):
    """The arrays afterwards. Each lies beside a guard page."""
    copies = [guarded(each, flush) if isinstance(each, np.ndarray) else each for each in arguments]
    program(*copies)
    return [each for each in copies if isinstance(each, np.ndarray)]


def check(seed, target="cpu"):
    """Gives the optimizer's remarks."""
    kernel, remarks = Kernel(seed), []
    with heard_by(lambda severity, op, text: remarks.append(text)):
        text = lowered(kernel.text) if kernel.chance(0.2) else kernel.text
        optimized = lamina.compile(text, strict_fp=kernel.is_float, threads=3, target=target)
    written = unoptimized(kernel.text)
    for sizes in [kernel.fixed] if kernel.fixed else SIZES:
        arguments, flush = kernel.arguments(*sizes), kernel.rng.choice(["start", "end"])
        for name, a, b in zip(_RANKS, run(optimized, arguments, flush), run(written, arguments), strict=True):
            assert np.array_equal(a, b, equal_nan=True), f"seed {seed}: {name} differs at sizes {sizes}"
    return remarks


def check_example(kernel, strict_fp, all_sizes, target="cpu"):
    """Also that the number of threads changes no bit."""
    for sizes in all_sizes:
        text, arguments = kernel.text(sizes), kernel.arguments(*sizes)
        one, three = (lamina.compile(text, strict_fp=strict_fp, threads=n, target=target) for n in (1, 3))
        results = run(one, arguments, "start"), run(three, arguments), run(unoptimized(text), arguments)
        for alone, shared, wanted in zip(*results, strict=True):
            place = f"{kernel.name} at sizes {sizes}"
            np.testing.assert_array_equal(alone, shared, place)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            tolerance = 0 if strict_fp else _TOLERANCES.get(wanted.dtype.name, 0) * scale
            np.testing.assert_allclose(alone, wanted, rtol=0, atol=tolerance, err_msg=place)


def check_examples(target):
    for kernel in (KERNELS | FURTHER_KERNELS).values():
        rng, count = random.Random(kernel.name), len(kernel.medium)
        odd = [
            tuple(rng.choices([0, 1, 2, 3, 5, 8, 13, 24, 33, 49], k=count)) for _ in range(3 if kernel.fixed else 40)
        ]
        for strict_fp, sizes in product((False, True), [*odd, kernel.medium]):
            try:
                check_example(kernel, strict_fp, [sizes], target)
            except (AssertionError, lamina.Error) as error:
                if not (0 in sizes and "out of bounds" in str(error)):  # some kernels need a first row
                    print(f"{kernel.name} at sizes {sizes}: {error}"[:600], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--examples", action="store_true", help="first check the kernels of examples/loops")
    options, decisions = parser.parse_args(), Counter()
    if options.examples:
        check_examples(options.target)
    for seed in range(options.first, options.first + options.count):
        try:
            decisions.update(check(seed, options.target))
        except Exception as error:
            print(f"seed {seed}: {error!r}"[:300], flush=True)
    print(*(f"{count:5} {decision}" for decision, count in decisions.most_common()), sep="\n")
