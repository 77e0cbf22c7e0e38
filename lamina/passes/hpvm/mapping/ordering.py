"""Orders the work of a block so that as much as possible runs on one lane before the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation

_NAMES_SHOWN = 8


@dataclass(eq=False)
class Run:
    """Ops that run together. One with no lane joins no other."""

    lane: str | None
    nodes: list[str]
    ops: list[Operation]
    after: set["Run"] = field(default_factory=set["Run"])

    @property
    def label(self) -> str:
        nodes = [*dict.fromkeys(self.nodes)]
        return "+".join(nodes) if len(nodes) <= _NAMES_SHOWN else f"{nodes[0]} .. {nodes[-1]}"


def joined(runs: Sequence[Run]) -> list[Run]:
    """Takes runs in an order in which they can go. The first that is left takes all that can follow it on its lane."""
    found, done, left = list[Run](), set[Run](), [*runs]
    while left:
        first, *others = left
        found.append(whole := Run(first.lane, [*first.nodes], [*first.ops]))
        done.add(first)
        for run in others if first.lane else ():
            if run.lane == first.lane and run.after <= done:
                whole.nodes += run.nodes
                whole.ops += run.ops
                done.add(run)
        left = [run for run in others if run not in done]
    return found
