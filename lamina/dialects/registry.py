"""Every dialect that Lamina's IR may use, those of plugins included."""

from xdsl.context import Context
from xdsl.ir import Dialect, Operation

from lamina.dialects import upstream
from lamina.dialects.hpvm import Hpvm
from lamina.dialects.image import Image
from lamina.dialects.packed import Packed
from lamina.dialects.tensor import ops as tensor
from lamina.extensions import added

DIALECTS = [Image, Hpvm, Packed, *upstream.DIALECTS]


def dialects() -> list[Dialect]:
    return [tensor.dialect(), *DIALECTS, *added.dialects().values()]


def own_names() -> list[str]:
    return ["tensor", *(dialect.name for dialect in DIALECTS)]


def context(allow_unregistered: bool = False) -> Context:
    result = Context(allow_unregistered=allow_unregistered)
    result.register_dialect("tensor", tensor.dialect)
    for dialect in (*DIALECTS, *added.dialects().values()):
        result.load_dialect(dialect)
    return result


def op_class(name: str) -> type[Operation]:
    """The class that ops of this name have when they are read, which is not always xDSL's."""
    return context().get_op(name)
