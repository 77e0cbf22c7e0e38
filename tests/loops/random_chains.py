"""Seeded random chains of producers and consumers, which go through their buffers in different shapes and orders."""

import random
from math import prod

import numpy as np

ENTRY = "chain"

_SIZE = 24
_SHAPES = [(24,), (24,), (4, 6), (4, 6), (6, 4), (2, 3, 4)]
_ARGUMENTS = 3


class Chain:
    """Each nest writes all of a new temporary, or all or part of an old buffer, from buffers that have been written."""

    def __init__(self, seed):
        self.seed, self.rng, self.count = seed, random.Random(seed), 0
        self.shapes = {f"%A{number}": self.rng.choice(_SHAPES) for number in range(_ARGUMENTS)}
        parameters = ", ".join(f"{name}: {self.type(name)}" for name in self.shapes)
        self.latest, self.allocations = "%A0", []
        stages = self.rng.randint(2, 4)
        nests = [line for stage in range(stages) for line in self.nest(is_last=stage == stages - 1)]
        if self.rng.random() < 0.25:
            nests = ["affine.for %t = 0 to 2 {", *_indented(nests), "}"]
        body = ["%three = arith.constant 3 : i32", *self.allocations, *nests, "return"]
        self.text = "\n".join([f"func.func @{ENTRY}({parameters}) {{", *_indented(body), "}\n"])

    def argument_lists(self):
        rng = np.random.default_rng(self.seed)
        return [[rng.integers(-50, 50, shape, np.int32) for shape in list(self.shapes.values())[:_ARGUMENTS]]]

    def type(self, name):
        return f"memref<{'x'.join(map(str, self.shapes[name]))}xi32>"

    def fresh(self, stem):
        self.count += 1
        return f"%{stem}{self.count}"

    def nest(self, is_last):
        rng, written = self.rng, list(self.shapes)
        sources = [self.latest, *rng.choices(written, k=rng.randint(0, 1))]
        targets = [self.target(written, is_last) for _ in range(rng.choice([1, 1, 1, 2]))]
        extents = rng.choice([*_SHAPES, *[self.shapes[self.latest]] * 3])
        loops = {self.fresh("i"): extent for extent in extents}
        value, lines = "%three", []
        for source in sources:
            loaded, scaled, total = (self.fresh("v") for _ in range(3))
            lines += [
                f"{loaded} = affine.load {self.element(source, loops, may_move=True)}",
                f"{scaled} = arith.muli {value}, %three : i32",
                f"{total} = arith.subi {scaled}, {loaded} : i32",
            ]
            value = total
        lines += [f"affine.store {value}, {self.element(target, loops)}" for target in targets]
        if set(targets) <= set(written) and rng.random() < 0.3:
            counter = rng.choice(list(loops))
            loops[counter] = rng.randint(1, loops[counter])
        if rng.random() < 0.15:
            loops[self.fresh("again")] = 2
        order = rng.sample(list(loops), len(loops)) if rng.random() < 0.3 else list(loops)
        for counter in reversed(order):
            lines = [f"affine.for {counter} = 0 to {loops[counter]} {{", *_indented(lines), "}"]
        self.latest = targets[0]
        return lines

    def target(self, written, is_last):
        if is_last or self.rng.random() < 0.4:
            return self.rng.choice(written[:_ARGUMENTS] if is_last else [*written, self.latest])
        name = self.fresh("T")
        self.shapes[name] = self.rng.choice(_SHAPES)
        self.allocations.append(f"{name} = memref.alloca() : {self.type(name)}")
        return name

    def element(self, name, loops, may_move=False):
        """The loops visit each element once, unless it `may_move` to a neighbour or to one that rounds share."""
        rng, shape, extents = self.rng, self.shapes[name], tuple(loops.values())
        flat = " + ".join(f"{counter} * {prod(extents[k + 1 :])}" for k, counter in enumerate(loops))
        moves = [f"({flat}) floordiv 2", f"({flat} + 1) mod {_SIZE}", next(iter(loops))] * may_move
        place = rng.choice([*[flat] * 6, f"{_SIZE - 1} - ({flat})", *moves])
        subscripts = [f"(({place}) floordiv {prod(shape[k + 1 :])}) mod {extent}" for k, extent in enumerate(shape)]
        if place == flat and shape == extents:
            subscripts = list(loops)
        return f"{name}[{', '.join(subscripts) if len(shape) > 1 else place}] : {self.type(name)}"


def _indented(lines):
    return [f"  {line}" for line in lines]
