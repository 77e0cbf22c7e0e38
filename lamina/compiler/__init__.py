"""The driver: a request goes through a front end, the standard passes and a back end."""

from lamina.garbage import without_collection

with without_collection():
    from lamina.compiler.building import binary, build, library, support_object
    from lamina.compiler.emitting import emit, saved
    from lamina.compiler.interpreting import interpret, interpreted, is_interpreted
    from lamina.compiler.lowering import located, passes_for, run_passes
    from lamina.compiler.reading import graph, is_mapped, read, read_plain, settled

__all__ = [
    "binary",
    "build",
    "emit",
    "graph",
    "interpret",
    "interpreted",
    "is_interpreted",
    "is_mapped",
    "library",
    "located",
    "passes_for",
    "read",
    "read_plain",
    "run_passes",
    "saved",
    "settled",
    "support_object",
]
