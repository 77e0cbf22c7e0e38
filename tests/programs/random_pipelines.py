"""Random valid programs, with arguments for them. Each is a function of its seed."""

import itertools
import random
import re
from dataclasses import dataclass, replace

import numpy as np

from lamina.scalars import Element
from tests.programs.random_expressions import PRELUDE, Array, Axis, Expressions, kind_of

Y, X = Axis("y", "H"), Axis("x", "W")
_WIDTHS = (3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 66)


@dataclass(frozen=True)
class Case:
    """A program, and the values of `H` and `W` to run it at."""

    seed: int
    text: str
    parameters: tuple[Array, ...]
    sizes: tuple[tuple[int, int], ...]
    has_floats: bool
    modes: tuple[bool, ...] = (True, False)  # of `strict_fp`; floats are compared only in the first
    refusals: tuple[str, ...] = ()  # why directives were left out of its schedule

    def arguments(self, height, width):
        """By name, for the parameters that the text still has."""
        return {
            parameter.name: _argument(np.random.default_rng([self.seed, n]), parameter, {"H": height, "W": width})
            for n, parameter in enumerate(self.parameters)
            if f" {parameter.name}:" in self.text
        }


def generate(seed):
    rng = random.Random(seed)
    values = Expressions(rng, has_floats=rng.random() < 0.55, recklessness=rng.choice([0] * 7 + [0.1]))
    main = _Pipeline(values, itertools.count())
    parameters = [values.bordered(Array("in0", values.any_element(), main.image_axes()), 0.75)]
    for n in range(1, rng.choice([1, 2, 2, 3])):
        axes = values.pick(parameters[0].axes, main.image_axes, main.other_axes)
        parameters.append(values.bordered(Array(f"in{n}", values.any_element(), axes), 0.6))
    parameters += [Array(f"p{n}", values.any_element().replace("f16", "f32")) for n in range(rng.choice([0, 0, 1, 2]))]
    text = main.write("main", parameters, statements=rng.choice([0, 1, 1, 2, 2, 3, 4, 6]))
    sizes = (
        (rng.choice([0, 1, 1, 1, 2, 3]), rng.choice([0, 1, 1, 1, 2, 3])),
        (rng.randint(1, 12), rng.choice(_WIDTHS)),
        (rng.randint(4, 9) if values.has_long_loop else rng.randint(33, 80), rng.randint(127, 170)),
    )
    return Case(seed, PRELUDE + text, tuple(parameters), sizes, values.has_floats)


def _argument(rng, parameter, sizes):
    dtype = Element[parameter.element].dtype
    shape = tuple(eval(axis.extent, {}, sizes) for axis in parameter.axes)
    if dtype.kind == "b":
        usual, extreme = rng.random(shape) < 0.5, [False, True]
    elif dtype.kind == "f":
        info = np.finfo(dtype)
        usual = np.round(rng.normal(0, rng.choice([1, 100]), shape), rng.choice([0, 1, 9]))
        extreme = [np.nan, np.inf, -np.inf, -0.0, 0.0, 0.5, 254.5, info.max, info.min, info.smallest_subnormal]
    else:
        lo, hi = Element[parameter.element].limits
        reach = [4, 300, hi, hi][rng.integers(4)]
        usual = rng.integers(max(lo, -reach), min(hi, reach), shape, endpoint=True)
        extreme = [lo, lo + 1, hi - 1, hi, 0, max(lo, -1), 64]
    is_extreme = rng.random(shape) < rng.choice([0, 0.01, 0.3])
    data = np.where(is_extreme, rng.choice(np.array(extreme, dtype), shape), np.asarray(usual).astype(dtype))
    return data if shape else data.item()


class _Pipeline:
    """Writes one pipeline, a statement to a line, after those that it calls."""

    def __init__(self, values, serials, may_call=True):
        self.values, self.pick, self.chance = values, values.pick, values.chance
        self.outputs = []
        self._serials, self._may_call = serials, may_call
        self._lines, self._callees = [], []

    def write(self, name, parameters, statements, results=()):
        """`results` are outputs that it must have. Without them, it chooses its own."""
        for parameter in parameters:
            self.values.add(parameter)
        for _ in range(statements):
            self.pick(
                *[self._undeclared] * 5,
                *[lambda: self._declared(self._new(self._any_axes()), not results and self.chance(0.2))] * 4,
                self._scalar,
                *[self._call, self._repeat] * self._may_call,
            )
        for result in results or [self._new(self._any_axes() if self.chance(0.96) else ())]:
            self._declared(replace(result, border=""), is_output=True, is_last=True)
        lines = [
            f"pipeline {name}(",
            *(f"  {parameter.declaration}," for parameter in parameters),
            ") -> (",
            *(f"  {output.declaration}," for output in self.outputs),
            ") {",
            *(f"  {line}" for line in self._lines),
            "}\n",
        ]
        return "".join(self._callees) + "\n".join(lines)

    def image_axes(self):
        channels = Axis("c", str(self.pick(1, 2, 3, 3, 3, 4, 6, "(H % 4 + 1)")))
        return self.pick(*[(Y, X)] * 5, (Y, X, channels), (Y, X, channels), (channels, Y, X))

    def other_axes(self):
        table = Axis("c", str(self.pick(5, 16, 17, 64, 256)))
        return self.pick((X,), (Y,), (table,), (table,), (Axis("c", "3"), table), (X, Y))

    def _any_axes(self):
        def resized():
            rule = self.pick("({} + 1) // 2", "{} // 3 + 1", "2 * {}", "{} + 2", "max({} - 2, 0)")
            return tuple(a if a.role == "c" else Axis(a.role, rule.format(a.extent)) for a in self.image_axes())

        return self.pick(*[self.values.arrays[0].axes] * 3, self.image_axes, self.image_axes, self.other_axes, resized)

    def _name(self, stem):
        return f"{stem}{next(self._serials)}"

    def _new(self, axes):
        return Array(self._name("f"), self.values.any_element(), axes)

    def _depth(self):
        return self.pick(1, 2, 2, 3, 3, 4)

    def _undeclared(self):
        axes = tuple(Axis(axis.role) for axis in self._any_axes())
        element = self.pick("bool", *["i64"] * 5, *["f32"] * 6 * self.values.has_floats)
        self._define(Array(self._name("g"), element, axes))

    def _scalar(self):
        self._define(Array(self._name("s"), self.pick("bool", "i64", "i64", *["f32"] * self.values.has_floats)))

    def _define(self, array):
        scope = _scope(array)
        self._lines.append(f"{_at(array, scope)} = {self.values.of_kind(kind_of(array.element), scope, self._depth())}")
        self.values.add(array)

    def _declared(self, array, is_output, is_last=False):
        if is_output:
            self.outputs.append(array)
        else:
            array = self.values.bordered(array, 0.6)
            self._lines.append(array.declaration)
        scope, updates = _scope(array), self.pick(0, 0, 0, 0, 0, 1, 1, 2)
        is_blank = updates and self.chance(0.4)
        first = self.pick(0, 0, 1) if is_blank else self.values.stored(array.element, scope, self._depth(), is_last)
        self._lines.append(f"{_at(array, scope)} = {first}")
        for _ in range(updates):
            update = self.values.rng.choice([self._scatter, self._scan, self._sweep]) if scope else self._scatter
            self._lines.append(update(array))
        self.values.add(array)

    def _term(self, array, scope):
        """A value of the stage's own working type."""
        term = self.values.of_kind(kind_of(array.element), scope, self.pick(0, 1, 2))
        return f"f32({term})" if array.element in ("f16", "f32") else term

    def _assign(self, array):
        return "=" if array.element == "bool" else self.pick("+=", "+=", "+=", "+=", "-=", "*=", "=")

    def _filter(self, scope):
        return f" if {self.values.condition(scope, 1)}" if self.chance(0.3) else ""

    def _scatter(self, array):
        """Stores at places that depend on data. One that reads the stage elsewhere is slow to check, so it is short."""
        looks_back = self.chance(0.2)
        whole = {v: axis for v, axis in _scope(array).items() if axis.role == "c" and self.chance(0.25)}
        loops = self.pick({"j": X}, {"i": Y}, *[{"i": Y, "j": X}] * 6 * (not looks_back))
        scope = loops | whole

        def place():
            return [
                v if v in whole else self.values.inside(self._target(axis, scope), axis)
                for v, axis in _scope(array).items()
            ]

        target, term = _at(array, place()), self._term(array, scope)
        if looks_back:
            term = self._combined(array, self.pick(target, _at(array, place())), term)
        clauses = " ".join(f"for {v} in range({axis.extent})" for v, axis in loops.items())
        return f"{target} {self._assign(array)} {term} {clauses}{self._filter(scope)}"

    def _target(self, axis, scope):
        index = (
            self.values.integer(scope, self.pick(0, 0, 1)) if axis.role == "c" else self.values.index(axis, scope, 1)
        )
        return f"({index} + 0)"  # a bare name that no `for` binds would cover the axis

    def _combined(self, array, old, term):
        return self.pick(
            *{
                "bool": [f"({old} ^ {term})", f"({old} or {term})"],
                "int": [
                    f"({old} + {term})",
                    f"max({old}, {term})",
                    f"(({old} * 3 + {term}) >> 2)",
                    f"({old} ^ {term})",
                ],
                "float": [f"({old} + {term})", f"({old} * 0.75 + {term} * 0.25)", f"max(tame({old}), tame({term}))"],
            }[kind_of(array.element)]
        )

    def _scan(self, array):
        """Runs along one axis, forward or backward, reading an earlier or a later element."""
        scope = _scope(array)
        v, reach = self.pick(*scope), self.pick(1, 1, 1, 2, 5)
        extent = scope[v].extent
        other, bounds = self.pick(
            *[(f"{v} - {reach}", f"{reach}, {extent}")] * 2,
            (f"{v} + {reach}", f"{extent} - {reach + 1}, -1, -1"),
            (f"{v} + {reach}", f"{extent} - {reach}"),
            (f"{extent} - 1 - {v}", f"0, {extent}, {reach}"),
            *[(f"{v} - {reach}", extent)] * bool(array.border),
        )
        value = self._combined(array, _at(array, [other if u == v else u for u in scope]), self._term(array, scope))
        assign = self.pick("=", "=", self._assign(array))
        return f"{_at(array, scope)} {assign} {value} for {v} in range({bounds}){self._filter(scope)}"

    def _sweep(self, array):
        """Updates every element, or those of one slice, perhaps in a loop."""
        scope = _scope(array)
        indices = list(scope)
        if self.chance(0.3):
            n = self.values.rng.randrange(len(indices))
            indices[n] = self.values.inside(self.pick("0", "2"), scope.pop(indices[n]))
        clauses, inner = self.values.loop(scope, may_be_empty=True)
        clauses, scope = (f" {clauses}{self._filter(inner)}", inner) if self.chance(0.6) else ("", scope)
        return f"{_at(array, indices)} {self._assign(array)} {self._term(array, scope)}{clauses}"

    def _callee(self, arguments, parameters, results=()):
        """Writes a pipeline, and gives the text of a call and its outputs."""
        values = Expressions(self.values.rng, self.values.has_floats, self.values.recklessness)
        callee, name = _Pipeline(values, self._serials, may_call=self.chance(0.15)), self._name("node")
        parameters = [values.bordered(replace(p, name=self._name("a"), border=""), 0.7) for p in parameters]
        self._callees.append(callee.write(name, parameters, self.pick(0, 0, 1, 2), results))
        self.values.has_long_loop |= values.has_long_loop
        return f"{name}({', '.join(arguments)})", callee.outputs

    def _call(self):
        """Passes a plane of any size, which is `H` by `W` to the callee; or the first input and some other value."""
        bounded = [array for array in self.values.arrays if array.is_bounded]
        planes = [array for array in bounded if len(array.axes) == 2]
        if planes and self.chance(0.5):
            plane = self.pick(*planes)
            call, outputs = self._callee([plane.name], [replace(plane, axes=(Y, X))])
            sizes = {"H": f"({plane.axes[0].extent})", "W": f"({plane.axes[1].extent})"}
        else:
            passed = [bounded[0], self.pick(*(a for a in bounded if a.axes or not a.name.startswith("s")))]
            call, outputs = self._callee([array.name for array in passed], passed)
            sizes = {"H": "H", "W": "W"}

        def here(axis):
            return Axis(axis.role, re.sub("[HW]", lambda size: sizes[size[0]], axis.extent))

        results = [Array(self._name("r"), output.element, tuple(map(here, output.axes))) for output in outputs]
        self._lines.append(f"{', '.join(result.name for result in results)} = {call}")
        for result in results:
            self.values.add(result)

    def _repeat(self):
        carried = [self._new(self._any_axes()), *[Array(self._name("go"), "bool")] * self.chance(0.4)]
        for array in carried:
            self._declared(array, is_output=False)
        first, round = self.values.arrays[0], Array(self._name("n"), "i64")
        passed = [first, carried[0], round]
        results = [replace(array, name=self._name("f")) for array in carried]
        call, _ = self._callee([array.name for array in passed], passed, results)
        count = self.pick(0, 1, 2, 3, "W % 4", lambda: f"({self.values.integer({}, 0)} % 3)")
        condition = "".join(f" while {array.name}" for array in carried[1:])
        names = ", ".join(array.name for array in carried)
        self._lines.append(f"repeat {round.name} in range({count}){condition} {{ {names} = {call} }}")
        self.values.unread.append(self.values.arrays[-len(carried)])


def _scope(array):
    """A name for each axis: its role, numbered if an earlier axis has it too."""
    roles = [axis.role for axis in array.axes]
    return {axis.role + str(n) * (axis.role in roles[:n]): axis for n, axis in enumerate(array.axes)}


def _at(array, indices):
    return f"{array.name}[{', '.join(indices)}]" if array.axes else array.name
