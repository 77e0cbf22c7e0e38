"""Turns a `schedule` block into directives. Whether its stages and loops exist is for the passes to say."""

from collections.abc import Sequence

from lamina.dialects.directives import FORMS, MAKES, Directive, Kind, kinds_of, made_label
from lamina.dialects.facts import SCHEDULES
from lamina.frontends.lam import interface, syntax
from lamina.frontends.lam.arguments import positional
from lamina.frontends.lam.constants import ConstantEvaluator
from lamina.frontends.lam.expressions import length
from lamina.frontends.lam.limits import Budget
from lamina.frontends.lam.scopes import Pipeline, Scope
from lamina.frontends.lam.values import Constant
from lamina.scalars import MAX_EXTENT, Element
from lamina.wording import counted, did_you_mean, each_of, either, one_of

_STEPS = [*(name for name in FORMS if name != "estimate"), "update"]


def read(schedule: syntax.Schedule, pipeline: Pipeline, scope: Scope, budget: Budget) -> list[Directive]:
    device = schedule.device
    if device.text not in SCHEDULES:
        raise device.span.error(f"`{device.text}` is not a kind of device", one_of(device.text, SCHEDULES))
    block = _Block(pipeline, ConstantEvaluator(budget))
    block.run(schedule.body, scope)
    return block.directives


class _Block:
    def __init__(self, pipeline: Pipeline, evaluate: ConstantEvaluator) -> None:
        self.pipeline, self.evaluate = pipeline, evaluate
        self.directives: list[Directive] = []

    def run(self, lines: Sequence[syntax.Scheduling], scope: Scope) -> None:
        for line in lines:
            with self.evaluate.budget.nested(line.span):
                if isinstance(line, syntax.ScheduleFor):
                    values = self.evaluate.unrolled(line.loop, scope)
                    self.evaluate.budget.spend(line.span, length(values))
                    for value in values:
                        self.run(line.body, Scope(scope, [(line.loop.name.text, Constant.of(value))]))
                elif isinstance(line, syntax.Call) and line.callee.text == "estimate":
                    self.directives += [self.estimate(argument, scope) for argument in line.arguments]
                elif isinstance(line, syntax.Path) and isinstance(line.parts[-1], syntax.Call):
                    self.chain(line, scope, ends_with_directive=True)
                else:
                    cause = "expected a stage and its directives, or `estimate(...)`"
                    raise line.span.error(cause, "as in `out.parallel(y)`")

    def chain(self, path: syntax.Path, scope: Scope, ends_with_directive: bool) -> str:
        """Notes the directives along a dotted path, and gives the stage that is their subject in the end."""
        stage, definition = self.evaluate.label(path.parts[0], scope), 0
        is_whole = False  # whether the label is complete
        for part in path.parts[1:]:
            self.evaluate.budget.spend(part.span)
            is_last = ends_with_directive and part is path.parts[-1]
            if isinstance(part, syntax.Name) and (is_whole or part.text in _STEPS):
                raise part.span.error(f"expected `(` after `{part.text}`", one_of(part.text, _STEPS))
            if isinstance(part, syntax.Name) or not (is_whole or is_last or _is_directive(part, scope)):
                stage += f".{self.evaluate.label(part, scope)}"
            elif not ends_with_directive and part.callee.text != "in":
                raise part.span.error(f"expected {Kind.stage.value}, found a directive", "give it a line of its own")
            elif part.callee.text == "update":
                definition, is_whole = self.update(part, scope), True
            else:
                directive, is_whole = self.directive(stage, definition, part, scope), True
                if directive.name in MAKES:
                    stage, definition, is_whole = made_label(directive, self.directives), 0, False
                self.directives.append(directive)
        return stage

    def update(self, call: syntax.Call, scope: Scope) -> int:
        numbers = [self.integer(node, scope) for node in positional(call)] or [0]
        if len(numbers) > 1 or numbers[0] is None or not 0 <= numbers[0] <= MAX_EXTENT:
            raise call.span.error("`update` takes the number of one update", "the first is `update(0)`")
        return numbers[0] + 1

    def directive(self, stage: str, definition: int, call: syntax.Call, scope: Scope) -> Directive:
        name = call.callee.text
        if name not in _STEPS:
            way_out = did_you_mean(name, _STEPS) or f"the directives are {each_of(_STEPS)}"
            raise call.callee.span.error(f"`{name}` is not a directive", way_out)
        nodes = positional(call)
        usage = "write " + either(f"`{name}({', '.join(form.split())})`" for form in FORMS[name])
        if not (forms := kinds_of(name, len(nodes))):
            raise call.span.error(f"`{name}` does not take {counted(len(nodes), 'argument')}", usage)
        tried = [[self.argument(*pair, scope) for pair in zip(nodes, kinds, strict=True)] for kinds in forms]
        values, kinds = min(zip(tried, forms, strict=True), key=lambda pair: pair[0].count(None))
        if None in values:
            node, kind = nodes[wrong := values.index(None)], kinds[wrong]
            if kind is Kind.size and isinstance(node, syntax.Name):
                usage = one_of(node.text, interface.sizes(self.pipeline))
            raise node.span.error(f"expected {kind.value}", usage)
        return Directive(stage, definition, name, tuple(v for v in values if v is not None), call.span.place)

    def argument(self, node: syntax.Expression, kind: Kind, scope: Scope) -> str | int | None:
        """Its value, or None if it is not of that kind."""
        name = node.text if isinstance(node, syntax.Name) else None
        if kind is Kind.stage:
            if isinstance(node, syntax.Path):
                return self.chain(node, scope, ends_with_directive=False)
            return self.evaluate.label(node, scope) if isinstance(node, syntax.Reference) else None
        is_size = kind is Kind.size and name in interface.sizes(self.pipeline)
        value = self.integer(node, scope) if kind in (Kind.count, Kind.size) and not is_size else name
        return value if value is not None and kind.admits(value) else None

    def integer(self, node: syntax.Expression, scope: Scope) -> int | None:
        if _is_unbound(node, scope):
            return None
        number = self.evaluate.constant(node, scope).number
        return number if type(number) is int else None

    def estimate(self, argument: syntax.Argument, scope: Scope) -> Directive:
        definition = self.pipeline.definition
        types = dict.fromkeys(interface.sizes(self.pipeline), "size")
        types |= {p.name.text: p.type.element.text for p in definition.parameters if not p.type.extents}
        if argument.keyword is None:
            raise argument.span.error("`estimate` takes its arguments by name", "as in `estimate(H=1080, W=1920)`")
        if (name := argument.keyword.text) not in types:
            cause = f"`{definition.name.text}` has no size or scalar parameter `{name}`"
            raise argument.keyword.span.error(cause, one_of(name, types))
        number, element = self.evaluate.constant(argument.value, scope).number, Element.__members__.get(types[name])
        if types[name] == "size" or (element and element.is_integer):
            least, greatest = element.limits if element else (0, MAX_EXTENT)
            if isinstance(number, float) or not least <= number <= greatest:
                raise argument.value.span.error(f"`{name}` is an integer from {least} to {greatest}, found {number}")
        elif number != number:
            raise argument.value.span.error(f"the estimate for `{name}` is not a number")
        return Directive("", 0, "estimate", (name, repr(number + 0)), argument.span.place)


def _is_unbound(node: syntax.Expression, scope: Scope) -> bool:
    return isinstance(node, syntax.Name) and scope.find(node.text) is None


def _is_directive(call: syntax.Call, scope: Scope) -> bool:
    """Whether it is meant for one, rather than for a member of a family in a called pipeline."""
    arguments = [argument.value for argument in call.arguments]
    return call.callee.text in _STEPS or not arguments or any(_is_unbound(node, scope) for node in arguments)
