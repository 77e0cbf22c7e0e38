"""What each kind of reduction of an `affine.parallel` or a `memref.atomic_rmw` computes."""

import math

from xdsl.ir import Attribute, Operation

from lamina.dialects.upstream.defining import ATOMIC_KINDS, bits_of, element_of, lanes_of
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops

# The `arith` op with which each kind combines two values.
COMBINERS = {kind: f"{kind}i" if kind in ("maxs", "maxu", "mins", "minu") else kind for kind in ATOMIC_KINDS}


def neutral(origin: Operation, combiner: str, type: Attribute) -> Operation:
    """The constant that the reduction of no values gives."""
    if combiner == "assign":
        raise InvalidOp(origin, "a reduction of the kind `assign` has no one result, so it cannot be run")
    half = 1 << bits_of(type) - 1
    numbers = {
        "mulf": 1,
        "muli": 1,
        "andi": -1,
        "minui": -1,
        "minsi": half - 1,
        "maxsi": -half,
        "minimumf": math.inf,
        "maximumf": -math.inf,
        "minnumf": math.nan,
        "maxnumf": math.nan,
    }
    return ops.constant(numbers.get(combiner, 0), element_of(type), lanes_of(type))
