import itertools
import math
import operator

import numpy as np
import pytest

from lamina.dialects.image import ScalarOp
from lamina.passes.from_upstream import as_image_ops
from lamina.text import parse_module

FLOATS = [0.0, -0.0, 1.5, -2.0, math.inf, -math.inf, math.nan]
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def either_is_nan(a, b):
    return math.isnan(a) or math.isnan(b)


def extreme(choose):
    return lambda a, b: math.nan if either_is_nan(a, b) else choose(a, b, key=lambda v: (v, math.copysign(1, v)))


def restated(operation, type, result):
    """The op as a Python function, which evaluates the `image` ops that it becomes."""
    body = f"%r = {operation} %a, %b : {type}\n return %r : {result}"
    module = parse_module(f"func.func @f(%a: {type}, %b: {type}) -> {result} {{ {body} }}", "test")
    as_image_ops(module)
    block = module.ops.first.body.block

    def evaluate(*arguments):
        values = dict(zip(block.args, map(np.asarray, arguments), strict=True))
        *ops, last = block.ops
        with np.errstate(all="ignore"):
            for op in ops:
                assert isinstance(op, ScalarOp)
                values[op.result] = op.OPERATION(*(values[operand] for operand in op.operands))
        return values[last.operands[0]].item()

    return evaluate


@pytest.mark.parametrize("order", ORDERS)
def test_comparisons_keep_their_meaning(order):
    holds = ORDERS[order]
    ordered, unordered = (restated(f"arith.cmpf {kind}{order},", "f64", "i1") for kind in "ou")
    for a, b in itertools.product(FLOATS, repeat=2):
        assert ordered(a, b) == (not either_is_nan(a, b) and holds(a, b))
        assert unordered(a, b) == (either_is_nan(a, b) or holds(a, b))
    signed = restated(f"arith.cmpi {'' if order in ('eq', 'ne') else 's'}{order},", "i64", "i1")
    assert all(signed(a, b) == holds(a, b) for a, b in itertools.product((-1, 0, 1), repeat=2))


@pytest.mark.parametrize(("name", "choose", "without_nan"), [("min", min, np.fmin), ("max", max, np.fmax)])
def test_extremes_keep_their_meaning(name, choose, without_nan):
    exact, of_numbers = (restated(f"arith.{name}{kind}f", "f64", "f64") for kind in ("imum", "num"))
    for a, b in itertools.product(FLOATS, repeat=2):
        assert repr(exact(a, b)) == repr(extreme(choose)(a, b))
        np.testing.assert_equal(of_numbers(a, b) + 0.0, without_nan(a, b) + 0.0)


@pytest.mark.parametrize("operation", ["arith.cmpi ult, %a, %b : i64", "arith.addi %c, %c : i32"])
def test_what_image_cannot_say_is_left(operation):
    module = parse_module(f"func.func @f(%a: i64, %b: i64, %c: i32) {{ %r = {operation}\n return }}", "test")
    as_image_ops(module)
    assert operation.split()[0] in [op.name for op in module.walk()]
