"""The syntax tree. A long chain of operators is a deep tree, so walk its spine with a loop."""

from dataclasses import dataclass
from typing import dataclass_transform

from lamina.frontends.lam.spans import Span


@dataclass_transform(frozen_default=True, eq_default=False)
class _Tree:
    """Only the type checker keeps nodes frozen: having Python do so would double the time to make these classes."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)


class Node(_Tree):
    span: Span


class Name(Node):
    """A name or, inside the parser, any token."""

    text: str


class Number(Node):
    value: bool | int | float


class Unary(Node):
    operator: str
    operand: "Expression"


class Binary(Node):
    operator: str
    left: "Expression"
    right: "Expression"


class Comparison(Node):
    first: "Expression"
    links: list[tuple[str, "Expression"]]


class Conditional(Node):
    then: "Expression"
    condition: "Expression"
    otherwise: "Expression"


class Argument(Node):
    keyword: Name | None
    value: "Expression"


class Call(Node):
    callee: Name
    arguments: list[Argument]


class Loop(Node):
    """The clause `for name in over`."""

    name: Name
    over: "Expression"


class Filter(Node):
    condition: "Expression"


Clause = Loop | Filter


class Reduce(Node):
    callee: Name
    term: "Expression"
    clauses: list[Clause]


class Subscript(Node):
    array: "Expression"
    indices: list["Expression"]


class Rows(Node):
    """A table, or one row of one."""

    items: list["Expression"]


class Path(Node):
    """In a schedule, the parts of a stage's label and then its directives, with dots between."""

    parts: list["Reference"]


class Text(Node):
    value: str


class Items(Node):
    """A tuple, or an empty list."""

    items: list["Expression"]


class Applied(Node):
    """A call of what a call gives, as in `ReLU()(x)`."""

    layer: "Expression"
    arguments: list[Argument]


Expression = (
    Path | Name | Number | Unary | Binary | Comparison | Conditional | Call | Reduce | Subscript | Rows
    | Text | Items | Applied
)  # fmt: skip
Reference = Name | Call  # a name, or one member of a family


def name_of(reference: Reference) -> Name:
    return reference if isinstance(reference, Name) else reference.callee


class Type(Node):
    element: Name
    extents: list[Expression]
    border: Reference | None


class Declaration(Node):
    target: Reference
    type: Type


class Assignment(Node):
    target: Reference
    indices: list[Expression]
    operator: str  # "=", "+=", "-=" or "*="
    value: Expression
    clauses: list[Clause]


class Unpacking(Node):
    targets: list[Reference]
    value: Expression


class Assertion(Node):
    condition: Expression
    message: str | None


class For(Node):
    loop: Loop
    body: list["Statement"]


class Repeat(Node):
    counter: Name | None
    rounds: Expression  # a count or, with a counter, a range
    condition: Expression | None
    body: list["Statement"]


Statement = Declaration | Assignment | Unpacking | Assertion | For | Repeat


class Import(Node):
    path: str


class Const(Node):
    name: Name
    value: Expression


class Def(Node):
    name: Name
    parameters: list[Name]
    body: Expression


class Parameter(Node):
    name: Name
    type: Type
    default: Expression | None


class Pipeline(Node):
    name: Name
    parameters: list[Parameter]
    outputs: list[Parameter]
    body: list[Statement]


class ScheduleFor(Node):
    loop: Loop
    body: list["Scheduling"]


Scheduling = Reference | Path | ScheduleFor


class Schedule(Node):
    pipeline: Name
    device: Name
    body: list[Scheduling]


class Naming(Node):
    targets: list[Name]
    value: Expression


class Return(Node):
    value: Expression


class StepsFor(Node):
    loop: Loop
    body: list["Step"]


Step = Expression | Naming | Return | StepsFor


class Network(Node):
    name: Name
    parameters: list[Parameter]
    weights: Expression | None
    body: list[Step]


class Loaded(Node):
    """`network name = load "path"`."""

    name: Name
    path: Text


Item = Import | Const | Def | Pipeline | Schedule | Network | Loaded
