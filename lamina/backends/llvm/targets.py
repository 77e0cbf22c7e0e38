"""Turns a target's name into a triple, a CPU and that CPU's features."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from lamina.backends.llvm.architectures import GENERIC_CPU, describe, in_full, runs_c
from lamina.errors import Error, diagnostic
from lamina.extensions import added
from lamina.runtime.native import host
from lamina.runtime.opencl.names import is_opencl
from lamina.target import Target

_NAME = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)


def resolve(name: str) -> Target:
    """The target for `cpu`, `cpu:scalar`, `cpu:NAME` with one of LLVM's names for a CPU, `TRIPLE` or `TRIPLE:NAME`.

    That of an OpenCL device is the host with the device's limits.
    """
    if is_opencl(name):
        from lamina.runtime.opencl import devices

        return resolve("cpu")._replace(device=devices.limits_for(name))
    if name in ("cpu", "cpu:scalar"):
        here = host()
        features = tuple(filter(here.has, _feature_names(here.triple)))
        return Target(here.triple, here.cpu, features, scalar=name == "cpu:scalar")
    if name.startswith("cpu:"):
        return _named(host().triple, name.removeprefix("cpu:"))
    triple, colon, cpu = name.partition(":")
    return _named(triple, cpu if colon else None)


def check_known(target: Target) -> None:
    """Refuses a target, perhaps from edited text, at which LLVM would warn or abort."""
    here = host()
    if target.triple != here.triple or target.cpu not in (here.cpu, GENERIC_CPU):
        _named(target.triple, target.cpu)
    if unknown := sorted(set(target.features) - {*_feature_names(target.triple), *here.features}):
        cause = f"unknown features of {target.triple}: {', '.join(unknown)}"
        raise Error(diagnostic(cause, help="remove them from `lamina.target`"))


def _feature_names(triple: str) -> tuple[str, ...]:
    return describe(triple).assumed + describe(triple).optional


@cache
def _named(triple: str, cpu: str | None) -> Target:
    if not (_NAME.fullmatch(triple) and "-" in triple and runs_c(triple)):
        names = "cpu", "cpu:scalar", "cpu:NAME", "opencl", "reference"
        way_out = (
            f"use {', '.join(f'`{name}`' for name in (*names, *added.targets()))}, or LLVM's triple for a 32-bit or "
            "64-bit CPU, such as `aarch64-linux-gnu` or `aarch64-linux-gnu:cortex-a76`"
        )
        raise Error(diagnostic(f"unknown target `{triple}`", help=way_out))
    known = describe(triple)
    if cpu in (None, known.cpu):
        return Target(triple, known.cpu, known.assumed)
    if _NAME.fullmatch(cpu):
        command = [sys.executable, "-P", Path(__file__).with_name("probe.py"), in_full(triple), cpu, *known.optional]
        probe = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if probe.returncode == 0 and not probe.stderr:
            return Target(triple, cpu, (*known.assumed, *probe.stdout.split()))
    way_out = f"use LLVM's name for a CPU of that kind; this machine's is `{host().cpu}`"
    raise Error(diagnostic(f"unknown CPU `{cpu}` for {triple}", help=way_out))
