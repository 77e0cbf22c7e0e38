"""Random graphs of windows, resamplings, scans and scatters: the programs that schedules have the most to say about."""

import random

from tests.programs.random_expressions import Array, Axis
from tests.programs.random_pipelines import Case, X, Y

_BORDERS = ("clamp", "clamp", "clamp", "mirror", "wrap", "constant(7)")


def generate(seed):
    rng = random.Random(seed)
    axes = rng.choice([(Y, X)] * 5 + [(Y, X, Axis("c", rng.choice("34")))])
    graph = _Graph(rng, axes)
    for number in range(rng.choice([1, 1, 1, 2, 2, 3])):
        graph.add(f"f{number}", is_output=False)
    graph.add("out", is_output=True)
    head = f"pipeline main(\n  in0: u8[{graph.shape}] border {rng.choice(_BORDERS)},\n) -> (out: i32[{graph.shape}]) {{"
    text = "\n  ".join([head, *graph.lines]) + "\n}\n"
    sizes = ((1, 1), (rng.randint(1, 4), rng.randint(1, 9)), (rng.randint(5, 20), rng.randint(5, 40)), (67, 131))
    return Case(seed, text, (Array("in0", "u8", axes),), sizes, has_floats=False)


class _Graph:
    def __init__(self, rng, axes):
        self.rng, self.roles = rng, [axis.role for axis in axes]
        self.shape = ", ".join(axis.extent for axis in axes)
        self.names, self.lines = ["in0"], []

    def at(self, name, **indices):
        return f"{name}[{', '.join(indices.get(role, role) for role in self.roles)}]"

    def index(self, role):
        shift = self.rng.randint(-2, 2)
        usual = [role, role, *[f"{role} + {shift}"] * 4]
        return self.rng.choice([*usual * 4, f"2 * {role} + {shift}", f"({role} + {shift}) // 2", f"5 - {role}", "1"])

    def read(self, name=None, **indices):
        name = name or self.rng.choice([self.names[-1], *self.names])
        places = {role: self.index(role) for role in "yx"} | indices
        if self.rng.random() < 0.03:
            places["y"], places["x"] = places["x"], places["y"]
        return self.at(name, **places)

    def value(self):
        rng, last = self.rng, self.names[-1]
        if rng.random() < 0.7:
            return " + ".join([self.read(last), *(f"{n + 2} * {self.read()}" for n in range(rng.choice([0, 1, 1, 2])))])
        loops = rng.choice([["j"], ["k"], ["j", "k"]])
        places = {role: f"{role} + {loop}" for role, loop in zip("yx", "jk", strict=True) if loop in loops}
        bounds = ["-1, 2", "3", "-2, 3", "9", "W % 7 + 1", "H // 8 + 1"]
        clauses = [f"for {loop} in range({rng.choice(bounds)})" for loop in loops]
        if len(loops) == 2 and rng.random() < 0.2:
            clauses[1] = "for k in range(j % 3 + 1)"
        kind = rng.choice(["sum", "sum", "sum", "min", "max", *["argmax"] * (len(loops) == 1)])
        term = self.read(last, **places)
        term = self.rng.choice([term, term, f"f32({term} % 128)"])  # small whole floats add exactly, in any order
        return f"i64({kind}({term} * ({loops[0]} + 3) {' '.join(clauses)})) + {self.read()}"

    def update(self, name):
        here, term = self.at(name), self.read()
        return self.rng.choice(
            [
                f"{here} += {self.at(name, y='y - 1')} // 2 for y in range(1, H)",
                f"{here} = ({self.at(name, x='x + 1')} + {term}) % 256 for x in range(W - 2, -1, -1)",
                f"{here} += {term}",
                f"{here} += {self.read(x='x + k')} for k in range({self.rng.choice(['4', 'W % 5'])})",
                f"{here} = max({here}, {self.read(y='y + j')}) for j in range(3) if {term} % 3 > 0",
                f"{self.at(name, y=f'{term} % H')} += x + y for y in range(H) for x in range(W)",
            ]
        )

    def add(self, name, is_output):
        is_declared = is_output or self.rng.random() < 0.4
        if is_declared and not is_output:
            self.lines.append(f"{name}: i32[{self.shape}] border {self.rng.choice(_BORDERS)}")
        self.lines.append(f"{self.at(name)} = ({self.value()}) % 1024")
        self.lines += [self.update(name) for _ in range(self.rng.choice([0, 0, 0, 1, 2]) * is_declared)]
        self.names.append(name)
