"""Seeded random functions of affine loop nests, full of dependences, whose results are exact in any legal order.

Every access is inside its memref and reads what has been written, at each of `SIZES`.
"""

import random
import re
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

ENTRY = "nest"
SIZES = [(9, 7), (0, 3), (5, 0), (1, 1), (12, 12)]  # of the symbols %n and %m

_FILLS = "// fills"  # marks the lines that give a local buffer its first values
_MAX_SIZE = 12
_EXTENT = 32
_ARGUMENTS = {"%A": 2, "%B": 2, "%C": 2, "%x": 1, "%y": 1, "%z": 1, "%s": 0}  # with their ranks
_DTYPES = {"i16": np.int16, "i32": np.int32, "i64": np.int64, "f32": np.float32, "f64": np.float64}


@dataclass(frozen=True)
class Nest:
    seed: int
    element: str
    text: str

    def argument_lists(self):
        """Fresh arguments for a call at each size."""
        rng, shapes = np.random.default_rng(self.seed), [(_EXTENT,) * rank for rank in _ARGUMENTS.values()]
        return [[*(rng.integers(-50, 50, s).astype(_DTYPES[self.element]) for s in shapes), *sizes] for sizes in SIZES]


def generate(seed):
    writer = _Writer(random.Random(seed))
    writer.function()
    return Nest(seed, writer.element, "\n".join(writer.lines) + "\n")


def smaller_texts(text):
    """The text without a statement and what only that used, or with a constant for a value. Some are invalid."""
    statement = re.compile(r"^(?=(( +)\S.*\n(?:(?:\2 .*\n)*\2}.*\n)*))", re.MULTILINE)
    for found in sorted(statement.finditer(text), key=lambda found: -len(found[1])):
        head = found[1].partition("\n")[0]
        rest = text[: found.start()] + text[found.end(1) :]
        if defined := re.match(r" *(%\w+) = (?!memref.alloc)", head):
            if defined[1] != "%v1":
                yield _without_unused(re.sub(rf"{defined[1]}\b", "%v1", rest))
        elif (fills := _FILLS in head) or not head.lstrip().startswith("}"):
            filled = re.findall(rf"(%t\d+)\[.*{_FILLS}", found[1])[-1:] if fills else []
            if not any(f"{name}[" in rest for name in filled):
                yield _without_unused(rest)


def _without_unused(text):
    for line in reversed(text.splitlines(keepends=True)):
        if (defined := re.match(r" *(%[vt]\d+) = ", line)) and len(re.findall(rf"{defined[1]}\b", text)) == 1:
            text = text if defined[1] == "%v1" else text.replace(line, "")
    return text


@dataclass(frozen=True)
class _Index:
    """An affine expression, and the least and greatest value that it takes."""

    text: str
    lo: int
    hi: int


@dataclass(frozen=True)
class _Buffer:
    name: str
    shape: tuple[int, ...]
    type: str


class _Writer:
    def __init__(self, rng):
        self.rng, self.lines, self.indent, self.count = rng, [], 0, 0
        self.element = rng.choice(["i16", "i32", "i32", "i64", "f32", "f64"])
        self.is_float = self.element.startswith("f")
        # A tame function has like bounds and simple subscripts, so that most passes find something that they may do.
        self.wildness = rng.choice([0.0, 0.05, 0.15, 0.4])
        self.usual_bounds = [rng.choice(["%n", "%m", "8", "12", "7"]) for _ in range(3)]
        self.counters, self.values, self.buffers, self.positive_symbols = [], [], [], []
        self.last_written = None

    def function(self):
        rng, element = self.rng, self.element
        is_dynamic = rng.random() < 0.2
        self.buffers = [self.buffer(name, (_EXTENT,) * rank, is_dynamic) for name, rank in _ARGUMENTS.items()]
        parameters = ", ".join(f"{buffer.name}: {buffer.type}" for buffer in self.buffers)
        self.buffers = rng.sample(self.buffers, rng.randint(3, 7))
        with self.block(f"func.func @{ENTRY}({parameters}, %n: index, %m: index) -> {element}"):
            self.values.append(self.constant(rng.randint(2, 9)))
            if self.is_wild() and (whole := rng.choice(self.buffers)).shape and not is_dynamic:
                view = self.buffer(self.fresh("view"), whole.shape, True)
                self.line(f"{view.name} = memref.cast {whole.name} : {whole.type} to {view.type}")
                self.buffers.append(view)
            heap = []
            for _ in range(rng.choice([1, 2, 2, 3, 3, 4])):
                if rng.random() < 0.25:
                    heap.append(self.local("alloc", (rng.choice([16, _EXTENT]),) * rng.randint(1, 2)))
                if rng.random() < 0.15:
                    self.statement(0)
                self.loop(rng.choice([1, 2, 2, 2, 3]))
            for buffer in heap[: rng.randint(0, 2)]:
                self.line(f"memref.dealloc {buffer.name} : {buffer.type}")
            self.line(f"return {self.values[-1]} : {element}")

    # Text

    def line(self, text):
        self.lines.append("  " * self.indent + text)

    def fresh(self, stem):
        self.count += 1
        return f"%{stem}{self.count}"

    def define(self, text):
        self.line(f"{(name := self.fresh('v'))} = {text}")
        return name

    @contextmanager
    def block(self, head, remark=""):
        """What is defined inside goes out of scope at the end."""
        scopes = (self.counters, self.values, self.buffers, self.positive_symbols)
        lengths = [len(scope) for scope in scopes]
        self.line(f"{head} {{ {remark}".rstrip())
        self.indent += 1
        yield
        self.indent -= 1
        self.line("}")
        for scope, length in zip(scopes, lengths, strict=True):
            del scope[length:]

    def is_wild(self, factor=1):
        return self.rng.random() < self.wildness * factor

    def applied(self, template):
        """An affine map or set, written over `%names`, as the attribute's body and its operands."""
        dims = [counter.text for counter in self.counters]
        for position, name in reversed(list(enumerate(dims))):
            template = template.replace(name, f"d{position}")
        template = template.replace("symbol(%n)", "s0").replace("symbol(%m)", "s1")
        space = ", ".join(f"d{position}" for position in range(len(dims)))
        return f"<({space})[s0, s1] {template}>({', '.join(dims)})[%n, %m]"

    # Statements

    def statement(self, depth):
        """One statement, which holds at most `depth` more loops."""
        if depth and self.rng.random() < 0.8:
            self.loop(depth)
        elif self.counters and self.is_wild(0.6):
            self.branch(depth)
        elif self.counters and self.rng.random() < 0.1:
            self.store(self.local("alloca", self.rng.choice([(), (), (1,), (16,)])))
            self.statement(depth)
        else:
            self.store()

    def body(self, depth):
        before, after = (self.rng.random() < 0.15 + self.wildness for _ in range(2))
        for statement_depth in [0] * before + [depth] + [self.rng.choice([0, depth])] * after:
            self.statement(statement_depth)

    def loop(self, depth):
        head, counter, symbol = self.loop_head()
        carries = self.rng.random() < (0.25 if depth == 1 else 0.05)
        result, carried = self.fresh("r"), self.fresh("acc")
        if carries:
            head = f"{result} = {head} iter_args({carried} = {self.rng.choice(self.values)}) -> ({self.element})"
        with self.block(head):
            self.counters.append(counter)
            self.positive_symbols += symbol
            is_reduction = carries and self.rng.random() < 0.7
            self.values += [carried] * (carries and not is_reduction)
            if depth > 1 or not carries or self.rng.random() < 0.3:
                self.body(depth - 1)
            if carries:
                term = self.bounded(self.expression(1))
                total = self.combine(carried, term, self.reducers()) if is_reduction else term
                self.line(f"affine.yield {total} : {self.element}")
        if carries:
            self.values.append(self.bounded(result))
            self.store(value=self.values[-1])

    def loop_head(self):
        """The text, the counter, and any symbol that must be positive for the loop to run."""
        rng, name = self.rng, self.fresh("i") + "_"  # no counter's name starts with another's
        lower, lo, upper, step = "0", 0, self.usual_bounds[len(self.counters) % 3], 1
        if self.is_wild():
            upper = rng.choice(["%n", "%m", *map(str, [0, 1, 2, 3, 5, 10, 12])])
        symbol = [upper] * upper.startswith("%")
        hi = _MAX_SIZE if symbol else int(upper)
        bound = f"symbol({upper})" if symbol else upper
        if self.is_wild(1.5):
            lower = str(lo := rng.choice([1, 1, 2, 3, -2]))
            symbol = symbol * (lo >= 0)
        if self.counters and self.is_wild(1.5):
            outer, offset = rng.choice(self.counters), rng.randint(0, 3)
            kind = rng.choice(["from", "to", "max", "min"])
            if kind == "from":
                lower, lo, symbol = "affine_map" + self.applied(f"-> ({outer.text} + {offset})"), outer.lo, []
            elif kind == "max":
                lower = "max affine_map" + self.applied(f"-> ({outer.text} - {offset}, {lo})")
            elif kind == "to":
                upper, hi, symbol = "affine_map" + self.applied(f"-> ({outer.text} + 1)"), outer.hi + 1, []
            else:
                upper = "min affine_map" + self.applied(f"-> ({outer.text} + {offset}, {bound})")
        elif self.is_wild(0.5):
            upper = "min affine_map" + self.applied(f"-> (symbol(%m) + 2, {bound})")
        if self.is_wild(0.7):
            step = rng.choice([2, 2, 3, 4])
        head = f"affine.for {name} = {lower} to {upper}" + f" step {step}" * (step > 1)
        return head, _Index(name, lo, max(lo, hi - 1)), symbol

    def branch(self, depth):
        rng = self.rng
        a, b = (rng.choice(self.counters).text for _ in range(2))
        tests = [f"{a} - {rng.randint(1, 5)} >= 0", f"{a} - {b} - 1 >= 0", f"{a} mod 2 == 0", f"{a} - 3 == 0"]
        tests += [f"symbol(%m) - {a} - 1 >= 0", "symbol(%n) - 2 >= 0"]
        head = "affine.if affine_set" + self.applied(f": ({', '.join(rng.sample(tests, rng.randint(1, 2)))})")
        if rng.random() < 0.25:
            head = f"scf.if {self.comparison()}"
        has_result = rng.random() < 0.3
        result = self.fresh("r")
        for is_else in [False, True][: 1 + (has_result or rng.random() < 0.4)]:
            opening = f"{result} = {head} -> ({self.element})" if has_result else head
            with self.block(self.lines.pop().strip() + " else" if is_else else opening):
                if has_result:
                    self.line(f"{head.partition('.')[0]}.yield {self.bounded(self.expression(1))} : {self.element}")
                else:
                    self.statement(depth)
        if has_result:
            self.store(value=result)

    def buffer(self, name, shape, is_dynamic=False):
        extents = "".join("?x" if is_dynamic else f"{extent}x" for extent in shape)
        return _Buffer(name, shape, f"memref<{extents}{self.element}>")

    def local(self, kind, shape):
        """A new buffer, with every element written."""
        buffer = self.buffer(self.fresh("t"), shape)
        self.line(f"{buffer.name} = memref.{kind}() : {buffer.type}")
        self.fill(buffer, [])
        self.buffers += [buffer] * 2
        self.last_written = buffer
        return buffer

    def fill(self, buffer, subscripts):
        if len(subscripts) == len(buffer.shape):
            value = self.bounded(self.expression(1))
            self.line(f"affine.store {value}, {buffer.name}[{', '.join(subscripts)}] : {buffer.type} {_FILLS}")
            return
        name, extent = self.fresh("i") + "_", buffer.shape[len(subscripts)]
        with self.block(f"affine.for {name} = 0 to {extent}", _FILLS):
            self.counters.append(_Index(name, 0, extent - 1))
            self.fill(buffer, [*subscripts, name])

    def store(self, buffer=None, value=None):
        fitting = [buffer for buffer in self.buffers if len(buffer.shape) == min(len(self.counters), 2)]
        buffer = buffer or self.rng.choice(fitting if fitting and self.rng.random() < 0.8 else self.buffers)
        dialect, place = self.place(buffer)
        value = value or self.expression(2)
        if self.rng.random() < 0.35:
            value = self.combine(self.define(f"{dialect}.load {place}"), value)
        self.values.append(self.bounded(value))
        self.line(f"{dialect}.store {self.values[-1]}, {place}")
        self.last_written = buffer

    # Subscripts

    def place(self, buffer):
        """The dialect of an access, and its operands."""
        rng, rank = self.rng, len(buffer.shape)
        counters = self.counters[-rank:] if rng.random() < 0.5 else self.counters[:rank]
        if self.is_wild() or rng.random() < 0.1:
            counters = rng.sample(self.counters, min(rank, len(self.counters)))
        counters = [None] * (rank - len(counters)) + counters
        subscripts = [self.subscript(counter, extent) for counter, extent in zip(counters, buffer.shape, strict=False)]
        dialect = "memref" if rank and self.is_wild(0.3) else "affine"
        if dialect == "memref":
            subscripts = [self.define("affine.apply affine_map" + self.applied(f"-> ({text})")) for text in subscripts]
            if rng.random() < 0.5:
                subscripts[-1] = self.index_from_data(buffer.shape[-1])
        elif rank and self.is_wild(0.5):
            subscripts[0] = self.define("affine.apply affine_map" + self.applied(f"-> ({subscripts[0]})"))
        return dialect, f"{buffer.name}[{', '.join(subscripts)}] : {buffer.type}"

    def subscript(self, counter, extent):
        rng, index = self.rng, counter
        if self.positive_symbols and extent >= _MAX_SIZE and self.is_wild(0.5):
            return f"symbol({rng.choice(self.positive_symbols)}) - 1"  # outside, if it is hoisted too far
        if index is None or self.is_wild(0.3):
            return str(rng.randrange(min(extent, 3)))
        if self.is_wild(1.5):
            text, lo, hi, other, k = index.text, index.lo, index.hi, rng.choice(self.counters), rng.randint(2, 4)
            index = rng.choice(
                [
                    _Index(f"{text} * 2", lo * 2, hi * 2),
                    _Index(f"-{text}", -hi, -lo),
                    _Index(f"{text} + {other.text}", lo + other.lo, hi + other.hi),
                    _Index(f"{text} - {other.text}", lo - other.hi, hi - other.lo),
                    _Index(f"{text} + symbol(%m)", lo, hi + _MAX_SIZE),
                    _Index(f"symbol(%n) - {text}", -hi, _MAX_SIZE - lo),
                    _Index(f"({text} - 3) mod {k}", 0, k - 1),
                    _Index(f"({text} - 1) floordiv {k}", (lo - 1) // k, (hi - 1) // k),
                    _Index(f"{text} ceildiv {k}", -(-lo // k), -(-hi // k)),
                ]
            )
        offset = max(-index.lo, 0) + (rng.randint(1, 2) if rng.random() < 0.2 + self.wildness else 0)
        text = f"{index.text} + {offset}" if offset else index.text
        return text if index.hi + offset < extent else f"({text}) mod {extent}"

    def index_from_data(self, extent):
        value, type = self.rng.choice(self.values), "i32" if self.is_float else self.element
        if self.is_float:
            value = self.define(f"arith.fptosi {value} : {self.element} to i32")
        low = self.define(f"arith.andi {value}, {self.define(f'arith.constant {extent - 1} : {type}')} : {type}")
        return self.define(f"arith.index_cast {low} : {type} to index")

    # Values

    def constant(self, number):
        return self.define(f"arith.constant {float(number) if self.is_float else number} : {self.element}")

    def expression(self, depth):
        rng = self.rng
        if depth and rng.random() < 0.75:
            a, b = self.expression(depth - 1), self.expression(depth - 1)
            if rng.random() < 0.1:
                return self.define(f"arith.select {self.comparison()}, {a}, {b} : {self.element}")
            return self.combine(a, b)
        if (roll := rng.random()) < 0.7:
            follows = self.last_written in self.buffers and rng.random() < 0.35
            dialect, place = self.place(self.last_written if follows else rng.choice(self.buffers))
            return self.define(f"{dialect}.load {place}")
        if roll < 0.8 and self.counters:
            return self.number(rng.choice(self.counters).text)
        if roll < 0.9 and self.positive_symbols and not self.is_float:  # traps, if it is hoisted too far
            divisor = self.number(rng.choice(self.positive_symbols))
            return self.define(f"arith.{rng.choice(['divsi', 'remui'])} {self.values[0]}, {divisor} : {self.element}")
        return rng.choice(self.values)

    def number(self, index):
        if not self.is_float:
            return self.define(f"arith.index_cast {index} : index to {self.element}")
        return self.define(
            f"arith.sitofp {self.define(f'arith.index_cast {index} : index to i32')} : i32 to {self.element}"
        )

    def comparison(self):
        name = "cmpf olt" if self.is_float else "cmpi slt"
        return self.define(f"arith.{name}, {self.expression(0)}, {self.values[0]} : {self.element}")

    def reducers(self):
        return ["addf", "addf", "maximumf"] if self.is_float else ["addi", "addi", "muli", "maxsi", "xori", "minui"]

    def combine(self, a, b, names=None):
        if not names and self.rng.random() < 0.3:
            a = self.define(f"arith.mul{self.element[0]} {a}, {self.values[0]} : {self.element}")
        names = names or (["addf", "subf"] if self.is_float else ["addi", "subi", "subi", "xori"])
        return self.define(f"arith.{self.rng.choice(names)} {a}, {b} : {self.element}")

    def bounded(self, value):
        """Integers wrap. A float is cut to a small whole number, so that no operation ever rounds."""
        if not self.is_float:
            return value
        whole = self.define(f"arith.fptosi {value} : {self.element} to i32")
        low = self.define(f"arith.andi {whole}, {self.define('arith.constant 127 : i32')} : i32")
        return self.define(f"arith.sitofp {low} : i32 to {self.element}")
