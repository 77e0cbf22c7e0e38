"""Turns a target's name into a triple, a CPU and that CPU's features."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from lamina.errors import Error, diagnostic
from lamina.extensions import added
from lamina.runtime.native import host
from lamina.target import Target

GENERIC_CPU = "generic"
_NAME = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)
_ARM_FEATURES = ("fp-armv8", "neon", "dotprod", "fullfp16", "i8mm", "rdm")
# The architectures, and the features that Lamina's code can use. Leaving out the rest, such as those for cryptography
# and for the operating system, lets code for a named CPU run wherever its instructions do.
_FEATURES = {
    "x86_64": (
        *("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "lzcnt", "bmi", "bmi2", "movbe", "gfni"),
        *("avx", "avx2", "fma", "f16c", "avxvnni", "avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd"),
        *("avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512bitalg", "avx512vpopcntdq", "avx512ifma", "avx512fp16"),
    ),
    "aarch64": _ARM_FEATURES,
    "arm64": _ARM_FEATURES,
    "riscv64": ("m", "a", "f", "d", "c", "v"),
}


def resolve(name: str) -> Target:
    """The target for `cpu`, `cpu:scalar`, `cpu:NAME` with one of LLVM's names for a CPU, or a triple."""
    if name in ("cpu", "cpu:scalar"):
        here = host()
        features = tuple(filter(here.has, _feature_names(here.triple)))
        return Target(here.triple, here.cpu, features, scalar=name == "cpu:scalar")
    if name.startswith("cpu:"):
        return _named(host().triple, name.removeprefix("cpu:"))
    return _named(name, GENERIC_CPU)


def check_known(target: Target) -> None:
    """Refuses a target, perhaps from edited text, at which LLVM would warn or abort."""
    here = host()
    if target.triple != here.triple or target.cpu not in (here.cpu, GENERIC_CPU):
        _named(target.triple, target.cpu)
    if unknown := sorted(set(target.features) - {*_feature_names(target.triple), *here.features}):
        cause = f"unknown features of {target.triple}: {', '.join(unknown)}"
        raise Error(diagnostic(cause, help="remove them from `lamina.target`"))


def architecture(triple: str) -> str:
    return triple.partition("-")[0]


def _feature_names(triple: str) -> tuple[str, ...]:
    return _FEATURES.get(architecture(triple), ())


@cache
def _named(triple: str, cpu: str) -> Target:
    if triple != host().triple and not (_NAME.fullmatch(triple) and "-" in triple and _feature_names(triple)):
        names = "cpu", "cpu:scalar", "cpu:NAME", "reference"
        way_out = (
            f"use {', '.join(f'`{name}`' for name in (*names, *added.targets()))}, "
            f"or a triple such as `aarch64-linux-gnu` for one of {', '.join(_FEATURES)}"
        )
        raise Error(diagnostic(f"unknown target `{triple}`", help=way_out))
    if _NAME.fullmatch(cpu):
        command = [sys.executable, "-P", Path(__file__).with_name("probe.py"), triple, cpu, *_feature_names(triple)]
        probe = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if probe.returncode == 0 and not probe.stderr:
            return Target(triple, cpu, tuple(probe.stdout.split()))
    way_out = f"use LLVM's name for a 64-bit CPU, such as this machine's, `{host().cpu}`"
    raise Error(diagnostic(f"unknown CPU `{cpu}` for {triple}", help=way_out))
