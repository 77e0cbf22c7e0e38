"""Lets a fused group advance a few rows at a time, where its stages then share loads between rows."""

from lamina.analysis.cost import STORING, arithmetic
from lamina.analysis.expr import postorder, reductions_in, terms_of
from lamina.analysis.jamming import jammed
from lamina.analysis.stages import Definition, Stage
from lamina.passes.image.autoschedule.choices import Choice, Plan

BAND_ROWS = 4
_GROUP_GAIN = 0.88  # bands must leave no more than this share of the group's instructions
_STAGE_GAIN = 0.92
_MAX_COST = 120
_MAX_POINTERS = 14  # one for each row that is loaded or stored; more would not fit the registers
_MAX_STAGES = 48  # bands triple a stage's code, so a longer pipeline would take too long to compile


def choose_bands(plan: Plan) -> None:
    if len(plan.hosts) > _MAX_STAGES:
        return
    for host, members in plan.groups().items():
        definitions = [stage.definitions[0] for stage in (host, *members)]
        if not all(moves_in_step(each, plan.choices[each]) for each in definitions):
            continue
        costs = [_costs(each, plan.choices[each]) for each in definitions]
        if sum(map(min, costs)) < _GROUP_GAIN * sum(alone for alone, _ in costs):
            for definition, (alone, together) in zip(definitions, costs, strict=True):
                if together < _STAGE_GAIN * alone or (definition is definitions[0] and together <= _MAX_COST):
                    plan.choices[definition].jam = BAND_ROWS
                elif definition is definitions[0]:
                    plan.choices[definition].band = BAND_ROWS


def moves_in_step(definition: Definition, choice: Choice) -> bool:
    """Whether it is a plain vector loop, and each of its rows needs one more row of the stages that it reads."""
    has_loops = reductions_in([definition.value])
    if len(choice.order) != 2 or (choice.lanes or 1) == 1 or has_loops or choice.has_records:
        return False
    y = definition.loops[choice.order[0]]
    parts = postorder(i for read in definition.loads if isinstance(read.data, Stage) for i in read.args if y in i.free)
    return all(e.op not in ("floordiv", "mul") and terms_of(e)[0].get(y, 1) == 1 for e in parts if y in e.free)


def _costs(definition: Definition, choice: Choice) -> tuple[float, float]:
    """Of a band's points in one column: row by row, and together."""
    y, x = (definition.loops[axis] for axis in choice.order)
    varying, (_, values) = frozenset([x]), jammed([definition.value], y, BAND_ROWS)
    reads = [e for e in postorder(values) if e.op == "load" and x in e.free]
    rows = {(read.data, *(i for i in read.args if x not in i.free)) for read in reads}
    alone = BAND_ROWS * (arithmetic([definition.value], varying) + STORING)
    together = arithmetic(values, varying) + BAND_ROWS + STORING + max(len(rows) + BAND_ROWS - _MAX_POINTERS, 0)
    return alone, together if together <= _MAX_COST else float("inf")
