"""What a mapping says: which node goes on which lane. A lane is a device, and perhaps `#` and a number."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

from lamina.errors import Error, diagnostic
from lamina.runtime.opencl.names import Choice, is_opencl
from lamina.wording import one_of

AUTO = "auto"
HOST = "cpu"
EVERY_NODE = "*"
COPIES = "#copies"  # ends the lane on which arrays go to and from a device


def checked(mapping: Any) -> dict[str, str]:
    if not isinstance(mapping, Mapping):
        found = repr(mapping) if isinstance(mapping, str) else type(cast(object, mapping)).__name__
        raise Error(f"`mapping` must be 'auto' or a mapping such as {{'smooth': 'opencl'}}, found {found}")
    entries = dict(cast(Mapping[Any, Any], mapping))
    for node, lane in entries.items():
        if not isinstance(node, str) or not isinstance(lane, str):
            raise Error(f"a mapping takes a node's name to a device's, found {node!r}: {lane!r}")
    return entries


def checked_devices(devices: Any) -> list[str]:
    is_list = isinstance(devices, list | tuple) and all(isinstance(each, str) for each in cast(Any, devices))
    if not is_list or not devices:
        raise Error(f"`devices` must be a list of targets such as ['cpu', 'opencl'], found {devices!r}")
    return [*dict.fromkeys(cast(Sequence[str], devices))]


def updated(mapping: Mapping[str, str], changes: Mapping[str, str]) -> dict[str, str]:
    """A change replaces whatever was said of the nodes that it covers."""
    patterns = [_pattern(change) for change in changes if EVERY_NODE in change]

    def is_covered(node: str) -> bool:
        path = [node[: dot.start()] for dot in re.finditer(r"\.|$", node)]
        return any(name in changes or any(pattern.fullmatch(name) for pattern in patterns) for name in path)

    return {node: lane for node, lane in mapping.items() if not is_covered(node)} | dict(changes)


def device_of(lane: str) -> str:
    return re.sub(rf"(#\d+|{COPIES})$", "", lane)


def memory_of(lane: str) -> str:
    """The name of the device whose memory it works in."""
    if not is_opencl(device := device_of(lane)):
        return HOST
    return "opencl" if (number := Choice.of(device).number) is None else f"opencl:{number}"


def lane_for(path: Sequence[str], mapping: Mapping[str, str]) -> str | None:
    """`path` names a node's ancestors and then itself. The nearest that is named decides, or else the last pattern."""
    if named := [name for name in path if name in mapping]:
        return mapping[named[-1]]
    patterns = (key for key in reversed([*mapping]) if EVERY_NODE in key)
    return next((mapping[key] for key in patterns if any(map(_pattern(key).fullmatch, path))), None)


def check_nodes(mapping: Mapping[str, str], nodes: Sequence[str], program: str) -> None:
    known = set(nodes)
    for key in mapping:
        if key not in known and not (EVERY_NODE in key and any(map(_pattern(key).fullmatch, nodes))):
            way_out = one_of(key, nodes) or "`lamina explain --graph` lists them"
            raise Error(diagnostic(f"`{program}` has no node `{key}`", help=way_out))


@functools.lru_cache(1024)
def _pattern(key: str) -> re.Pattern[str]:
    """Each piece is taken where it first fits, so that many stars cost no backtracking."""
    first, *others = map(re.escape, key.split(EVERY_NODE))
    rest = "".join(f"(?>.*?{piece})" for piece in others[:-1]) + "".join(f".*{piece}" for piece in others[-1:])
    return re.compile(first + rest, re.DOTALL)
