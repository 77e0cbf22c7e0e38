"""Which plugins a compile would use, found quickly: `importlib.metadata` would add half to a cached load."""

import contextlib
import functools
import os
import re
import sys

GROUP = "lamina.plugins"
SWITCH = "LAMINA_NO_INSTALLED_PLUGINS"

files: dict[str, str] = {}
"""The text of each plugin that was loaded from a file, by its real path."""


def any_plugins() -> bool:
    return bool(files or packages())


def fingerprint() -> object:
    """For the cache's key. The rest of the plugins' code is checked as a program's imports are."""
    return packages(), files


@functools.cache
def packages() -> dict[str, int]:
    """The metadata folder of each installed package that declares plugins, with the time at which it was installed."""
    found: dict[str, int] = {}
    seen: set[str] = set()
    for folder in [] if os.environ.get(SWITCH) else sys.path:
        for name in _metadata_in(folder):
            # Of two copies of a package, Python imports the one that is earlier on the path.
            if (package := re.split(r"-|\.egg-info", name)[0].lower().replace(".", "_")) in seen:
                continue
            seen.add(package)
            with contextlib.suppress(OSError), open(f"{folder or '.'}/{name}/entry_points.txt", "rb", 0) as file:
                if f"[{GROUP}]".encode() in file.readall():
                    found[os.path.abspath(os.path.join(folder, name))] = os.fstat(file.fileno()).st_mtime_ns
    return found


def _metadata_in(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder or ".") if name.endswith((".dist-info", ".egg-info")))
    except OSError:
        return []
