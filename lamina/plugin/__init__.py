"""All that a plugin needs from Lamina, beside xDSL. These names are stable, and Lamina's other modules are not.

A plugin is a module with a function `register(plugin: Plugin)`. See `docs/extending.md`.
"""

from lamina.backends.reference import evaluate
from lamina.dialects.facts import signature
from lamina.dialects.image import scalar
from lamina.dialects.registry import op_class
from lamina.dialects.verify import InvalidOp
from lamina.errors import Error
from lamina.passes.remarks import note, remark, warning
from lamina.plugin.registration import Plugin
from lamina.text import parse_module, print_module

__all__ = [
    "Error",
    "InvalidOp",
    "Plugin",
    "evaluate",
    "note",
    "op_class",
    "parse_module",
    "print_module",
    "remark",
    "scalar",
    "signature",
    "warning",
]
