"""Every dialect that Lamina's IR may use."""

from xdsl.context import Context

from lamina.dialects import upstream
from lamina.dialects.hpvm import Hpvm
from lamina.dialects.image import Image

DIALECTS = [Image, Hpvm, *upstream.DIALECTS]


def context(allow_unregistered: bool = False) -> Context:
    result = Context(allow_unregistered=allow_unregistered)
    for dialect in DIALECTS:
        result.load_dialect(dialect)
    return result
