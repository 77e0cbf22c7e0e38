"""The names of OpenCL targets."""

import re
from typing import NamedTuple

from lamina.errors import Error, diagnostic
from lamina.target import Device

DEFAULT = "opencl"
_NAME = re.compile(
    r"opencl(?::(\d{1,9}))?(?::(gpu|cpu))?((?::(?:work-items=[1-9]\d{0,8}|local-bytes=\d{1,9}|no-f64))*)", re.ASCII
)


def is_opencl(name: str) -> bool:
    return name.partition(":")[0] == DEFAULT


def or_default(name: str) -> str:
    """For code that was lowered for a device, which another kind of name leaves open."""
    return name if is_opencl(name) else DEFAULT


class Choice(NamedTuple):
    """What a name asks for: a device, a kind of schedule, and limits below the device's own."""

    number: int | None
    kind: str | None
    limits: list[str]

    @staticmethod
    def of(name: str) -> "Choice":
        if not (parts := _NAME.fullmatch(name)):
            way_out = (
                "use `opencl` or `opencl:N`, then any of `:gpu` or `:cpu`, `:work-items=N`, `:local-bytes=N`, `:no-f64`"
            )
            raise Error(diagnostic(f"unknown target `{name}`", help=way_out))
        return Choice(int(parts[1]) if parts[1] else None, parts[2], parts[3].split(":")[1:])

    def applied_to(self, device: Device) -> Device:
        for limit in self.limits:
            field, _, number = limit.replace("-", "_").partition("=")
            lowered = {field: min(int(number), getattr(device, field))} if number else {"has_f64": False}
            device = device._replace(**lowered)
        return device._replace(is_gpu=self.kind == "gpu") if self.kind else device
