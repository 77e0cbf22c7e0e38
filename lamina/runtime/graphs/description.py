"""A mapped program as the runtime sees it: parts, each compiled for one device, and the values between them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lamina.signature import Extent, Signature

WHOLE = ""  # in the place of a digest


class Part(NamedTuple):
    """Neighbouring nodes on one lane. Values go by their numbers, and `written` are inputs that it changes."""

    name: str
    lane: str
    digest: str  # of its module; or WHOLE, if it is the program as it was written
    inputs: list[int]
    outputs: list[int]
    written: list[int]


class Copy(NamedTuple):
    """Brings an array to a device's memory, unless it is there."""

    value: int
    device: str


class Loop(NamedTuple):
    """A `repeat` whose nodes are on several lanes. The names in its formulas are the numbers of values."""

    rounds: Extent
    condition: Extent
    next_condition: Extent
    round: int
    initial: list[int]
    current: list[int]
    next: list[int]
    final: list[int]
    steps: "list[Step]"


Step = Part | Copy | Loop


class Value(NamedTuple):
    name: str
    element: str
    is_array: bool


class Graph(NamedTuple):
    """Its first values are the parameters, and then the sizes."""

    signature: Signature
    nodes: dict[str, str]  # the lane of each
    units: list[list[str]]  # the leaves in order, with those of one loop together
    values: list[Value]
    steps: list[Step]
    results: list[int]
    errors: list[str]
    modules: dict[str, Any]  # those of its parts by digest, while the compiler has them at hand
    names_devices: bool = False  # whether its text does

    @property
    def parts(self) -> list[Part]:
        return [step for step in walk(self.steps) if isinstance(step, Part)]

    def to_data(self) -> dict[str, Any]:
        return self._replace(modules={})._asdict() | {"signature": self.signature.to_data()}

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Graph":
        values, steps = [Value(*value) for value in data["values"]], _steps(data["steps"])
        return Graph(**data)._replace(signature=Signature.from_data(data["signature"]), values=values, steps=steps)


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from walk(step.steps)


def _steps(data: list[list[Any]]) -> list[Step]:
    kinds: dict[int, Any] = {len(kind._fields): kind for kind in (Part, Copy, Loop)}
    steps: list[Step] = [kinds[len(fields)](*fields) for fields in data]
    return [
        step._replace(steps=_steps(data[k][-1])) if isinstance(step, Loop) else step for k, step in enumerate(steps)
    ]
