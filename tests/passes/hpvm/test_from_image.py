import pytest

import lamina
from lamina.passes.hpvm.from_image import MAX_DEPTH, ImageToHpvmPass
from lamina.text import parse_module, print_module


def lowered(calls):
    """`calls` lists the callees of f0, f1 and so on. The last function is the entry."""
    functions = [
        f"func.func {'private' * (number < len(calls) - 1)} @f{number}() {{\n"
        + "".join(f"func.call @f{callee}() : () -> ()\n" for callee in callees)
        + "func.return\n}\n"
        for number, callees in enumerate(calls)
    ]
    module = parse_module("".join(functions), "in.mlir")
    ImageToHpvmPass().apply(None, module)
    return module


def chain(depth, width=1):
    return [[], *([number] * width for number in range(depth))]


def test_recursion_is_refused():
    with pytest.raises(lamina.Error, match=r"cannot be recursive, but `f\d` calls `f\d` calls `f\d`"):
        lowered([[1], [0], [1]])


def test_exponential_expansion_is_refused():
    with pytest.raises(lamina.Error, match="more than 200,000 operations"):
        lowered(chain(30, width=3))


def test_calls_nest_up_to_the_limit():
    assert print_module(parse_module(print_module(lowered(chain(MAX_DEPTH))), "out.mlir")).count("calls") == MAX_DEPTH
    with pytest.raises(lamina.Error, match=f"the limit is {MAX_DEPTH}"):
        lowered(chain(MAX_DEPTH + 1))


def test_a_graph_is_not_lowered_twice():
    with pytest.raises(lamina.Error, match="found level `hpvm`"):
        ImageToHpvmPass().apply(None, lowered(chain(1)))
