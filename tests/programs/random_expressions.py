"""Random expressions, as text. They keep clear of what the language leaves open, and of math functions."""

from dataclasses import dataclass, replace

INTEGERS = ("u8", "i8", "u16", "i16", "u32", "i32", "i64")
FLOATS = ("f16", "f32", "f64")
PRELUDE = """const TAPS = [1, -4, 6, 0, 300]
def tame(v) = 0.0 if isnan(v) else v + 0.0
"""
"""`tame` removes NaN and -0.0, whose place in an order is unspecified."""

_SMALL = (0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 29, 77, 100, 150, -1, -2, -3, -7)
_EDGES = (63, 64, 127, 128, 255, 256, -128, -129, 32767, 32768, -32768, 65535, 65536, 2**31 - 1, 2**31, -(2**31))
_HUGE = (2**32 - 1, 2**32, 2**40 + 1, 2**62, 2**63 - 1, "-9223372036854775807 - 1")
_REALS = ("0.0", "1.0", "0.5", "2.0", "0.1", "3.0", "255.0", "-1.5", "0.299", "-0.25")
_WILD_REALS = ("-0.0", "inf", "-inf", "inf - inf", "3e9", "1e30", "1e-40", "65520.0", "9.3e18", "2147483648.0")


def kind_of(element):
    return "bool" if element == "bool" else "float" if element in FLOATS else "int"


@dataclass(frozen=True)
class Axis:
    """`role` is "y", "x", "c" for a short axis, or "d" for a loop. An undeclared stage's axes have no extent."""

    role: str
    extent: str | None = None


@dataclass(frozen=True)
class Array:
    """Something to read. A scalar has no axes."""

    name: str
    element: str
    axes: tuple[Axis, ...] = ()
    border: str = ""

    @property
    def is_bounded(self):
        return all(axis.extent for axis in self.axes)

    @property
    def declaration(self):
        extents = f"[{', '.join(axis.extent for axis in self.axes)}]" if self.axes else ""
        return f"{self.name}: {self.element}{extents}" + (f" border {self.border}" if self.border else "")


class Expressions:
    """`scope` maps each index or loop variable to its axis, and `depth` is how many operators may yet nest."""

    def __init__(self, rng, has_floats, recklessness):
        self.rng, self.has_floats = rng, has_floats
        self.recklessness = recklessness  # the chance that an index which could be outside is left so
        self.arrays, self.unread = [], []
        self._loops = 0
        self.has_long_loop = False  # one that runs over a whole axis at every point of a stage

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        """One of the options, called if it is a function."""
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def add(self, array):
        self.arrays.append(array)
        self.unread.append(array)

    def of_kind(self, kind, scope, depth):
        return {"bool": self.condition, "int": self.integer, "float": self.real}[kind](scope, depth)

    def literal(self, kind):
        if kind == "bool":
            return self.pick("True", "False")
        usual, rare = (_SMALL, _EDGES * 2 + _HUGE) if kind == "int" else (_REALS, _WILD_REALS)
        text = str(self.rng.choice(rare if self.chance(0.15) else usual))
        return f"({text})" if "-" in text else text

    def integer(self, scope, depth):
        if depth <= 0:
            return self._leaf("int", scope)

        def a():
            return self.integer(scope, depth - self.pick(1, 1, 2))

        def k():
            return self.literal("int") if self.chance(0.75) else a()

        return self.pick(
            *[lambda: f"({a()} {self.pick('+', '+', '-')} {a()})"] * 5,
            *[lambda: f"({a()} * {k()})"] * 2,
            *[lambda: f"({a()} {self.pick('//', '//', '%')} {k()})"] * 2,
            *[lambda: f"({a()} {self.pick('>>', '>>', '<<')} {self.pick(1, 2, 4, 8, 15, 16, k, k)})"] * 2,
            lambda: f"({a()} {self.pick('&', '|', '^')} {self.pick(a, k)})",
            lambda: self.pick(f"(-{(v := a())})", f"(~i64({v}))", f"abs({v})", f"popcount({v})", f"({v} ** 2)"),
            lambda: f"{self.pick('min', 'max')}({a()}, {self.pick(a, k)})",
            lambda: f"clamp({a()}, {self.pick(0, -128, k)}, {self.pick(255, 1023, k)})",
            lambda: f"{self.pick('', 'wrap_')}{self.pick(*INTEGERS)}({a()})",
            lambda: f"{self.pick(*INTEGERS)}({self._number(scope, depth - 1)})",
            lambda: f"({a()} if {self.condition(scope, depth - 1)} else {a()})",
            lambda: f"({a()} + {self.condition(scope, depth - 1)})",
            lambda: self.pick(f"(({(u := a())} + {(v := a())} + 1) >> 1)", f"abs({u} - {v})", f"u8({u} - {v})"),
            lambda: f"TAPS[({a()} % 5)]",
            *[lambda: self.reduction("int", scope, depth)] * 2,
            *[lambda: self.stencil("int", scope)] * 2,
            lambda: self.read("int", scope, depth),
        )

    def real(self, scope, depth):
        if depth <= 0:
            return self._leaf("float", scope)

        def a():
            return self.real(scope, depth - self.pick(1, 1, 2))

        def b():
            return self.pick(a, a, self.literal("float"), lambda: self.integer(scope, depth - 2))

        return self.pick(
            *[lambda: f"({a()} {self.pick('+', '-', '*')} {b()})"] * 6,
            lambda: f"({b()} / {b()})",
            lambda: f"({a()} {self.pick('/', '/', '//', '%')} {b()})",
            lambda: self.pick(f"(-{(v := a())})", f"abs({v})", f"sqrt({v})", f"sqrt(abs({v}))"),
            lambda: f"{self.pick('floor', 'ceil', 'round')}({a()})",
            lambda: f"{self.pick('min', 'max')}(tame({a()}), tame({a()}))",
            lambda: f"clamp({a()}, {self.pick('-1.0', '0.25', '-inf')}, {self.pick('1.0', '255.0', 'inf')})",
            lambda: f"{self.pick(*FLOATS)}({b()})",
            lambda: f"({a()} if {self.condition(scope, depth - 1)} else {b()})",
            *[lambda: self.reduction("float", scope, depth)] * 2,
            lambda: self.stencil("float", scope),
            lambda: self.read("float", scope, depth),
        )

    def condition(self, scope, depth):
        def a():
            return self.condition(scope, depth - 1)

        def n():
            return self._number(scope, depth - 1)

        def comparison():
            return f"({n()} {self.pick('<', '<=', '>', '>=', '==', '!=')} {self.pick(n, n, self.literal('int'))})"

        if depth <= 0:
            return self.pick(comparison, lambda: self.read("bool", scope, 0))
        return self.pick(
            *[comparison] * 5,
            lambda: f"({n()} <= {n()} < {n()})",
            lambda: f"(({self.integer(scope, depth - 1)} % {self.pick(2, 3)}) == 0)",
            *[lambda: f"({a()} {self.pick('and', 'or', 'and', 'or', '&', '|', '^', '==')} {a()})"] * 2,
            lambda: f"(not {a()})",
            lambda: f"{self.pick('isnan', 'bool') if self.has_floats else 'bool'}({n()})",
            lambda: f"({a()} if {a()} else {a()})",
            lambda: self.reduction("bool", scope, depth),
        )

    def _number(self, scope, depth):
        return self.of_kind("float" if self.has_floats and self.chance(0.5) else "int", scope, depth)

    def _leaf(self, kind, scope):
        if self.chance(0.8):
            return self.read(kind, scope, 0)
        return self.pick(self.literal(kind), *scope, self.pick("H", "W")) if kind == "int" else self.literal(kind)

    def _source(self, kind):
        """An array that nothing has read yet, for choice, so that little of a program is dead."""
        if self.unread and self.chance(0.7):
            return self.unread.pop()
        return self.rng.choice(
            [a for a in self.arrays if kind_of(a.element) == kind or self.chance(0.2)] or self.arrays
        )

    def _converted(self, text, array, kind):
        if kind_of(array.element) == kind:
            return text
        return f"{self.pick(*INTEGERS) if kind == 'int' else 'f32' if kind == 'float' else 'bool'}({text})"

    def read(self, kind, scope, depth):
        array = self._source(kind)
        return self._converted(
            self.element(array, [self.index(a, scope, depth) for a in array.axes], scope), array, kind
        )

    def stencil(self, kind, scope):
        """A weighted sum of neighbours, or of channels."""
        array = self._source(kind)
        centre, terms = [self._variable(axis, scope) for axis in array.axes], []
        for _ in range(self.pick(2, 3, 3, 4)):
            point = [
                self.pick(v, 0, 1, 2) if axis.role == "c" else self.pick(v, f"({v} - 1)", f"({v} + 1)")
                for v, axis in zip(centre, array.axes, strict=True)
            ]
            term = self._converted(self.element(array, point, scope), array, kind)
            terms.append(self.pick(term, f"({self.literal(kind)} * {term})"))
        return f"({' + '.join(terms)})"

    def element(self, array, indices, scope):
        """`array[indices]`, kept inside the extents by one means or another."""
        if not array.axes:
            return array.name
        indices, guards = list(map(str, indices)), []
        for n, (index, axis) in enumerate(zip(indices, array.axes, strict=True)):
            if array.border or self._is_inside(index, axis, scope):
                continue
            if self.chance(0.25):
                guards.append(f"(0 <= {index} < {axis.extent})")
            else:
                indices[n] = self.inside(index, axis)
        text = f"{array.name}[{', '.join(indices)}]"
        return f"({text} if {' and '.join(guards)} else {self.literal(kind_of(array.element))})" if guards else text

    def _is_inside(self, index, axis, scope):
        if not axis.extent or (index.isdigit() and axis.extent.isdigit() and int(index) < int(axis.extent)):
            return True
        return any(index in (v, f"({axis.extent} - 1 - {v})") and own.extent == axis.extent for v, own in scope.items())

    def inside(self, index, axis):
        if self.chance(self.recklessness):
            return index
        return self.pick(f"clamp({index}, 0, {axis.extent} - 1)", f"({index} % ({axis.extent}))")

    def _variable(self, axis, scope):
        alike = [name for name, own in scope.items() if own.role == axis.role]
        return self.pick(*(alike if alike and self.chance(0.92) else [*scope, 0, 1]))

    def index(self, axis, scope, depth):
        v = self._variable(axis, scope)
        offsets = [name for name, own in scope.items() if own.role == "d"]
        if offsets and axis.role != "c" and self.chance(0.6):
            return f"({v} {self.pick('+', '+', '-')} {self.pick(*offsets)})"
        if self.chance(0.3 if depth > 0 else 0.03):
            data = self.integer(scope, depth - 2)
            return self.pick(data, f"({data} & 15)", f"({v} + ({data} % 3))", f"u8({data})")
        if self.chance(0.55):
            return v
        return self.pick(
            *[f"({v} {self.pick('+', '-')} {self.pick(1, 1, 1, 2, 2, 3, 5, 17, 70)})"] * 7,
            f"({self.pick(2, 2, 3, 4)} * {v} + {self.pick(0, 1, -1)})",
            f"(({v} + {self.pick(0, 0, 1, -1)}) // {self.pick(2, 2, 3, 8)})",
            f"({axis.extent or 'W'} - 1 - {v})",
            self.pick(
                0, 1, f"({v} % 4)", f"({v} ^ 1)", f"({v} + {self.pick(*scope, 'H')})", f"({axis.extent or 9} - 1)"
            ),
        )

    def loop(self, scope, may_be_empty, is_constant=False):
        """A `for` clause, and the scope inside it."""
        self._loops += 1
        name, axis = f"d{self._loops}", Axis("d")
        bounds = self.pick("-1, 2", "-1, 2", "-2, 3", "2", "3", "4", "1", "2, -2, -1", "-3, 4, 3", "0, 9")
        if is_constant or self.chance(0.6):
            bounds = self.pick(bounds, "0", "3, 1") if may_be_empty and self.chance(0.05) else bounds
        elif not (self.has_long_loop and scope) and self.chance(0.5):
            self.has_long_loop |= bool(scope)
            axis = self.pick(Axis("y", "H"), Axis("x", "W"))
            triangles = [f"{v} + 1" for v, own in scope.items() if own == axis]
            bounds = self.pick(axis.extent, axis.extent, f"{axis.extent} - 1, -1, -2", *triangles)
        else:
            n = f"({self.integer(scope, 0)} % 4)"
            bounds = self.pick(f"{n} + 1", f"-{n}, 2", f"0, 5, {n} + 1", *[n] * may_be_empty)
        return f"for {name} in range({bounds})", scope | {name: axis}

    def reduction(self, kind, scope, depth):
        if sum(name.startswith("d") for name in scope) >= 2:
            return self.read(kind, scope, 0)
        orderings = ("min", "max", "median", *(("argmin", "argmax") if kind == "int" else ()))
        name = self.pick("any", "all") if kind == "bool" else self.pick("sum", "sum", "sum", "sum", "prod", *orderings)
        may_be_empty = name not in orderings or self.chance(self.recklessness)
        clauses = []
        for _ in range(1 if name.startswith("arg") or any(v.startswith("d") for v in scope) else self.pick(1, 1, 2)):
            clause, scope = self.loop(scope, may_be_empty, is_constant=name == "median")
            clauses.append(clause)
        if name != "median" and self.chance(0.25):
            keep = self.condition(scope, depth - 2)
            clauses.append(f"if {keep}" if may_be_empty else f"if ({keep} or ({list(scope)[-1]} % 3) == 0)")
        term_kind = "float" if name.startswith("arg") and self.has_floats and self.chance(0.5) else kind
        term = self.of_kind(term_kind, scope, depth - 2)
        return f"{name}({f'tame({term})' if term_kind == 'float' and name in orderings else term} {' '.join(clauses)})"

    def stored(self, element, scope, depth, is_last):
        """A value for a stage of that type. Integers often wrap, since saturating would hide most of their bits."""
        kind = kind_of(element)
        value = self.of_kind(kind, scope, depth)
        while is_last and self.unread:
            value = f"({value} {'^' if kind == 'bool' else self.pick('+', '-')} {self.read(kind, scope, 0)})"
        return f"wrap_{element}({value})" if element in INTEGERS and self.chance(0.5) else value

    def any_element(self):
        return self.pick("bool", "u8", "u8", "u8", "u16", "i16", *INTEGERS, *(FLOATS + ("f32",) * 5) * self.has_floats)

    def bordered(self, array, probability):
        if not array.axes or not self.chance(probability):
            return array
        fill = {"bool": "True", "int": self.pick(0, 0, 7, 127), "float": self.pick("0.0", "-1.5", "inf")}
        constant = f"constant({fill[kind_of(array.element)]})"
        return replace(array, border=self.pick("clamp", "clamp", "mirror", "reflect", "wrap", constant))
