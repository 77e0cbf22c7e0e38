"""Turns lists of directives into files that import the program, and those into code."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lamina import compiler
from lamina.dialects.directives import Directive, directives_of, set_directives, to_text
from lamina.passes.image.autoschedule.automatic import AutoschedulePass
from lamina.passes.image.gpu.autoschedule import GpuAutoschedulePass
from lamina.runtime.artifact import Binary
from lamina.target import Device
from lamina.tools.workload import Workload


class Proposal(NamedTuple):
    """Part of a schedule. The autoscheduler does the rest, and stores the `released` stages however it likes."""

    directives: tuple[Directive, ...]
    released: tuple[str, ...] = ()


class Candidate(NamedTuple):
    """A whole schedule, and the code that its text compiles to."""

    directives: tuple[Directive, ...]
    binary: Binary


class ScheduleFile(NamedTuple):
    workload: Workload
    path: str

    def text(self, directives: Sequence[Directive]) -> str:
        folder = os.path.realpath(os.path.dirname(self.path))
        program = os.path.relpath(os.path.realpath(self.workload.request.path), folder)
        quoted = "./" * program.startswith("std/") + program.replace("\\", "\\\\").replace('"', '\\"')
        device = Device() if self.workload.is_on_device else None
        return f'import "{quoted}"\n\n{to_text(self.workload.signature.name, directives, device)}'

    def with_schedule(self, directives: Sequence[Directive]) -> Workload:
        return replace(
            self.workload, request=self.workload.request._replace(text=self.text(directives), path=self.path)
        )

    def compiled(self, proposal: Proposal) -> Candidate:
        """The released stages are mentioned only until it is too late to inline them."""
        target, stored = self.workload.request.target, [Directive(s, 0, "compute_root") for s in proposal.released]
        module = self.with_schedule([*proposal.directives, *stored]).module()
        steps = compiler.passes_for(module, "affine", target)
        position = next(k for k, step in enumerate(steps) if isinstance(step, AutoschedulePass | GpuAutoschedulePass))
        compiler.run_passes(module, steps[:position])
        set_directives(module, [each for each in directives_of(module) if each.stage not in proposal.released])
        compiler.run_passes(module, steps[position : position + 1])
        added = [each for each in directives_of(module) if each.place is None]
        if added or stored:  # what is timed must be what the file will give
            module = self.with_schedule([*proposal.directives, *added]).module()
        else:
            compiler.run_passes(module, steps[position + 1 :])
        return Candidate((*proposal.directives, *added), compiler.binary(module, target))
