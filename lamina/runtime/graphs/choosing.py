"""`mapping="auto"`: the mappings that measured costs favour are run, and the fastest is kept."""

import contextlib
import math
import time

from lamina.errors import Error
from lamina.runtime.graphs.costs import Costs
from lamina.runtime.graphs.frames import Arguments, copied
from lamina.runtime.program import Program

_FINALISTS = 3  # that use several devices, beside each device alone
_IN_REACH = 1.5  # times the shortest period that is predicted
_ROUNDS, _FRAMES, _SECONDS = 3, 6, 0.03  # each round runs each finalist for at least both


def best_mapping(program: Program, given: Arguments, is_streamed: bool) -> dict[str, str]:
    costs = Costs(program, given)
    ranked = costs.ranked(is_streamed, {})
    near = [choice for period, choice in ranked if period <= _IN_REACH * ranked[0][0]]
    choices = [*(c for c in near if len(set(c)) == 1), *[c for c in near if len(set(c)) > 1][:_FINALISTS]]
    finalists = {choice: program.variant(costs.mapping(choice)) for choice in choices[: None if choices[1:] else 0]}
    periods = dict.fromkeys(choices, math.inf)
    for _ in range(_ROUNDS):
        for choice, finalist in finalists.items():
            for in_flight in {1, len(set(choice)) if is_streamed else 1}:
                with contextlib.suppress(Error):
                    periods[choice] = min(periods[choice], _period(finalist, given, in_flight))
    return costs.mapping(min(periods, key=periods.__getitem__))


def _period(program: Program, given: Arguments, in_flight: int) -> float:
    signature = program.kernel_for(*given).signature
    named = {p.name: value for p, value in zip(signature.parameters, given[0], strict=False)} | {**given[1]}
    writes, start, count = any(parameter.written for parameter in signature.parameters), time.perf_counter(), 0

    def frames():
        nonlocal count
        while count < _FRAMES or time.perf_counter() < start + _SECONDS:
            count += 1
            yield (copied(((), named), {}) or given)[1] if writes else named

    for _ in program.stream(frames(), in_flight=in_flight, overlap=in_flight > 1):
        pass
    return (time.perf_counter() - start) / count
