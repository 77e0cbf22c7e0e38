"""What Python asks of the operating system: how many threads this process can keep busy, and to be told of forks."""

import contextlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path


def default_threads(root: Path = Path("/")) -> int:
    """The processors that affinity allows, or fewer under a container's CPU quota. `root` holds `proc` and `sys`."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min([allowed, *(math.ceil(quota) for quota in _quotas(root))]))


def at_fork(**hooks: Callable[[], object]) -> None:
    """Takes what `os.register_at_fork` does. Windows has no forks."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def _quotas(root: Path) -> Iterator[float]:
    """The CPU limits, in processors, of this process's control groups and of every group above them."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                mount, files = "", ["cpu.max"]
            elif "cpu" in controllers.split(","):
                mount, files = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            path = Path(group.lstrip("/"))
            for folder in (path, *path.parents):
                with contextlib.suppress(OSError):
                    text = " ".join((root / "sys/fs/cgroup" / mount / folder / file).read_text() for file in files)
                    quota, period = text.split()
                    if quota not in ("max", "-1"):
                        yield int(quota) / int(period)
