"""Which OpenCL devices there are, what each offers, and which of them work."""

import contextlib
import functools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pyopencl

from lamina.errors import Error, diagnostic
from lamina.runtime import cache, memory
from lamina.runtime.opencl.names import Choice
from lamina.target import Device

cl: Any = pyopencl

_PROBE_SECONDS = 120
GET_A_DRIVER = "install the GPU's driver, or PoCL for the CPU (`apt install pocl-opencl-icd`); or use the target `cpu`"


@functools.cache
def _first_process() -> int:
    return os.getpid()


def check_process() -> None:
    """A forked child has none of the driver's threads, and would wait for them for ever."""
    if os.getpid() != _first_process():
        cause = "OpenCL cannot be used in a process that was forked after its parent had used it"
        raise Error(diagnostic(cause, help='use threads, or `multiprocessing.get_context("spawn")`'))


class Found:
    """A device that a driver lists. `handle` is pyopencl's."""

    def __init__(self, number: int, place: tuple[int, int], handle: Any) -> None:
        self.target, self._place, self.handle = f"opencl:{number}", place, handle
        self.name: str = handle.name.strip()
        self.compute_units: int = handle.max_compute_units
        self.memory_bytes: int = handle.global_mem_size
        self.buffer_bytes: int = handle.max_mem_alloc_size
        self.shares_memory = bool(handle.host_unified_memory)
        extensions = set(handle.extensions.split())
        self.limits = Device(
            is_gpu=handle.type & (cl.device_type.CPU | cl.device_type.GPU) != cl.device_type.CPU,
            work_items=min(handle.max_work_group_size, *handle.max_work_item_sizes[:2]),
            local_bytes=handle.local_mem_size,
            has_f64="cl_khr_fp64" in extensions,
            has_wide_atomics={"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= extensions,
            rounds_division=bool(handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
            has_long_vectors=handle.platform.name == "Portable Computing Language",
        )

    def __str__(self) -> str:
        return f"{self.target} ({self.name})"

    def tried(self) -> str | None:
        """Why it does not work, if a trial in another process says so."""
        command = [sys.executable, "-P", Path(__file__).with_name("probe.py"), *map(str, self._place)]
        try:
            trial = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_PROBE_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"a small kernel had not run after {_PROBE_SECONDS} seconds"
        if trial.returncode == 0:
            cache.write(self._key, [memory.as_bytes(b"works")])
            return None
        lines = trial.stderr.strip().splitlines() or ["it gave no reason"]
        reason = next((line for line in lines if "error:" in line), lines[-1]).strip()
        return f"its driver {'aborted' if trial.returncode < 0 else 'failed'} at a small kernel: {reason}"

    @functools.cached_property
    def fault(self) -> str | None:
        """The same, but a device that has worked before is not tried again."""
        return None if cache.read(self._key) else self.tried()

    @property
    def _key(self) -> str:
        handle = self.handle
        return cache.digest(repr((cl.__file__, handle.platform.version, self.name, handle.driver_version)))


@functools.cache
def listed() -> list[Found]:
    """In the drivers' order."""
    check_process()
    found: list[Found] = []
    with contextlib.suppress(cl.Error):  # which is how pyopencl says that there is no driver
        for first, platform in enumerate(cl.get_platforms()):
            with contextlib.suppress(cl.Error):
                for second, handle in enumerate(platform.get_devices()):
                    found.append(Found(len(found), (first, second), handle))
    return found


def chosen(target: str) -> Found:
    """The device that a target's name stands for. It works."""
    number = Choice.of(target).number
    check_process()
    if not (devices := listed()):
        raise Error(diagnostic("no OpenCL driver with a device was found", help=GET_A_DRIVER))
    if number is not None and number >= len(devices):
        cause = f"there is no device opencl:{number}"
        raise Error(diagnostic(cause, help=f"this machine has {', '.join(map(str, devices))}"))
    wanted = sorted(devices, key=lambda device: not device.limits.is_gpu) if number is None else [devices[number]]
    if working := next((device for device in wanted if not device.fault), None):
        return working
    raise Error(diagnostic("; ".join(f"{each} does not work: {each.fault}" for each in wanted), help=GET_A_DRIVER))


def limits_for(target: str) -> Device:
    return Choice.of(target).applied_to(chosen(target).limits)
