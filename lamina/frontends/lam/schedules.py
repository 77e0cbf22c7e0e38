"""Checks the names in a `schedule` block. Schedules are not applied."""

from lamina.frontends.lam import syntax
from lamina.frontends.lam.spans import one_of

_DEVICES = ("cpu", "gpu")
_DIRECTIVES = (
    *("split", "tile", "fuse", "reorder", "unroll", "vectorize", "parallel"),
    *("compute_inline", "compute_root", "compute_at", "store_root", "store_at", "fold_storage", "reorder_storage"),
    *("bound", "prefetch", "rfactor", "update", "gpu_blocks", "gpu_threads", "gpu_tile"),
)


def check(schedule: syntax.Schedule) -> None:
    device = schedule.device
    if device.text not in _DEVICES:
        raise device.span.error(f"`{device.text}` is not a kind of device", one_of(device.text, _DEVICES))
    pending = list(reversed(schedule.body))
    while pending:
        line = pending.pop()
        if isinstance(line, syntax.ScheduleFor):
            pending += reversed(line.body)
            continue
        if not line.calls and not (isinstance(line.subject, syntax.Call) and line.subject.callee.text == "estimate"):
            raise line.span.error("expected a stage and its directives, or `estimate(...)`", "as in `out.parallel(y)`")
        for name in (call.callee for call in line.calls):
            if name.text not in _DIRECTIVES:
                raise name.span.error(f"`{name.text}` is not a directive", one_of(name.text, _DIRECTIVES))
