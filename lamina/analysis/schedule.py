"""A schedule: how one definition's loops are to run. It is data on the op, which only the lowering to loops acts on."""

from dataclasses import asdict, dataclass, field

from lamina.analysis.stages import Definition
from lamina.dialects import facts

ATTRIBUTE = "lamina.schedule"


@dataclass
class Schedule:
    """Loops go by their position in the definition."""

    order: list[int]  # outermost first, less the unrolled ones
    unroll: list[int] = field(default_factory=list[int])  # inside all the others
    lanes: int | None = None  # of the last in `order`, whose rounds may then run in any order; 1 is scalar
    reduction_lanes: int | None = None  # of the innermost loops of the reductions in the value
    jam: bool | None = None  # a few rounds of the last but one in `order` run together, inside the last
    parallel: int | None = None  # the loop that is split into tasks
    tile: int | None = None  # the last in `order` is split into pieces of about this size, outside the other loops
    rows: int | None = None  # the loop in which other stages are computed
    host: str | None = None  # the stage in whose `rows` loop this one is computed; None: before its consumers, whole
    host_definition: int | None = None
    row_axis: int | None = None  # with a host: the axis along which this stage's window slides


def schedule_of(definition: Definition) -> Schedule:
    data = definition.op and facts.get(definition.op, ATTRIBUTE)
    return Schedule(**data) if data else Schedule(list(range(len(definition.loops))))


def set_schedule(definition: Definition, schedule: Schedule) -> None:
    if definition.op:
        facts.put(
            definition.op, ATTRIBUTE, {key: value for key, value in asdict(schedule).items() if value is not None}
        )
