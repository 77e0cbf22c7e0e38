"""Matrix products."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from lamina.dialects.checks import expect
from lamina.dialects.tensor import dims, layers
from lamina.dialects.tensor.dims import Dim
from lamina.dialects.tensor.requirements import Requirements
from lamina.dialects.tensor.types import shape_of, type_of
from lamina.frontends.onnx.files import Unsupported
from lamina.frontends.onnx.network import Net, Tensor, element_of, rank_of
from lamina.frontends.onnx.operators import reductions
from lamina.frontends.onnx.table import operator
from lamina.wording import counted


@operator("MatMul")
def matmul(net: Net, a: Tensor, b: Tensor) -> Tensor:
    is_row, is_column = rank_of(a) == 1, rank_of(b) == 1
    left, right = net.view(a, [1, *shape_of(a)]) if is_row else a, net.view(b, [*shape_of(b), 1]) if is_column else b
    product = net.add(layers.Matmul(), left, right)
    return net.dropped(product, [rank_of(product) - k for k, is_added in ((2, is_row), (1, is_column)) if is_added])


def _flipped(net: Net, x: Tensor) -> Tensor:
    axes = range(rank_of(x))
    return net.transpose(x, [*axes[:-2], *axes[-2:][::-1]])


def _scaled(net: Net, x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if not element_of(x).is_float:
        raise Unsupported("`alpha` or `beta` for integers")
    return net.map("mul", x, factor)


@operator("Gemm")
def gemm(
    net: Net,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    expect(rank_of(b) == 2, "a matrix as `B`", type_of(b))
    product = matmul(net, _flipped(net, a) if trans_a else a, _flipped(net, b) if trans_b else b)
    return net.onto("add", _scaled(net, product, alpha), _scaled(net, c, beta) if c and beta else None)


class _Term(NamedTuple):
    """An operand of `Einsum`, with a letter for each axis. Those that `...` stands for get letters beyond ASCII."""

    tensor: Tensor
    letters: str

    def extents(self, letters: Iterable[str]) -> list[Dim]:
        return [shape_of(self.tensor)[self.letters.index(letter)] for letter in letters]

    def arranged(self, net: Net, letters: str) -> Tensor:
        return net.transpose(self.tensor, [*map(self.letters.index, letters)])

    def without_repeats(self, net: Net) -> "_Term":
        """A letter that is repeated takes a diagonal."""
        x, letters = self
        while repeated := next((letter for letter in letters if letters.count(letter) > 1), None):
            pair = [letters.index(repeated), letters.rindex(repeated)]
            others = [axis for axis in range(len(letters)) if axis not in pair]
            *outer, rows, _ = shape_of(x := net.transpose(x, [*others, *pair]))
            x = net.view(net.with_extent(x, len(outer) + 1, rows), [*outer, rows * rows])
            if not isinstance(rows, int):
                raise Unsupported("a diagonal of an open shape")
            x = net.slice(x, len(outer), 0, rows, rows + 1)
            letters = "".join(letters[axis] for axis in others) + repeated
        return _Term(x, letters)

    def summed(self, net: Net, kept: str) -> "_Term":
        axes = tuple(axis for axis, letter in enumerate(self.letters) if letter not in kept)
        return _Term(net.dropped(reductions.total(net, self.tensor, axes), axes), _those(self.letters, kept))


def _those(letters: str, among: str, wanted: bool = True) -> str:
    return "".join(letter for letter in letters if (letter in among) == wanted)


def _contracted(net: Net, a: _Term, b: _Term, kept: str) -> _Term:
    a, b = a.summed(net, kept + b.letters), b.summed(net, kept + a.letters)
    shared = _those(a.letters, b.letters)
    batch, inner = _those(shared, kept), _those(shared, kept, False)
    rows, columns = (_those(term.letters, shared, False) for term in (a, b))
    depth = Requirements().broadcast([tuple(term.extents(inner)) for term in (a, b)])
    left = net.broadcast(a.arranged(net, batch + rows + inner), [*a.extents(batch + rows), *depth])
    right = net.broadcast(b.arranged(net, batch + inner + columns), [*b.extents(batch), *depth, *b.extents(columns)])
    product = net.add(
        layers.Matmul(),
        net.view(left, [*a.extents(batch), dims.product(a.extents(rows)), dims.product(depth)]),
        net.view(right, [*b.extents(batch), dims.product(depth), dims.product(b.extents(columns))]),
    )
    shape = [*shape_of(product)[:-2], *a.extents(rows), *b.extents(columns)]
    return _Term(net.view(product, shape), batch + rows + columns)


@operator("Einsum")
def einsum(net: Net, *operands: Tensor, equation: str) -> Tensor:
    left, arrow, goal = equation.replace(" ", "").partition("->")
    texts, terms, outer = left.split(","), list[_Term](), ""
    is_sound = all(re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", text) for text in (*texts, goal))
    expect(is_sound and len(texts) == len(operands), f"an equation of {counted(len(operands), 'operand')}", equation)
    for text, x in zip(texts, operands, strict=True):
        unnamed = "".join(chr(0x100 + k) for k in range(rank_of(x) - len(text) + 3)[::-1]) * ("..." in text)
        letters, outer = text.replace("...", unnamed), max(outer, unnamed, key=len)
        expect(len(letters) == rank_of(x), f"a letter for each axis of {type_of(x)}", text)
        terms.append(_Term(x, letters).without_repeats(net))
    once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
    goal = goal.replace("...", outer) if arrow else outer + "".join(once)
    expect(len({*goal} & {*left, *outer}) == len(goal), "distinct letters of the operands after `->`", equation)
    result, *later = terms
    while later:
        term, *later = later
        result = _contracted(net, result, term, goal + "".join(each.letters for each in later))
    return result.summed(net, goal).arranged(net, goal)
