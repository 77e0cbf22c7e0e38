"""Writes loops, accesses and reductions: as `affine` ops where those are legal, or else as `scf` and `memref`."""

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, IntegerAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap

from lamina.analysis.algebra import apply, floordiv, maximum
from lamina.analysis.bounds import Interval
from lamina.analysis.cost import lanes_within
from lamina.analysis.expr import ONE, TRUE, Array, Expr, linear, node, postorder, reductions_in, terms_of, variable
from lamina.analysis.ranges import FULL, Range, narrowest
from lamina.analysis.reductions import COMBINERS, Folds, fold, renamed
from lamina.dialects import facts
from lamina.dialects.upstream import OPS, memref
from lamina.dialects.upstream.defining import ATOMIC_KINDS
from lamina.passes import ops
from lamina.passes.image.lowering.buffers import Buffer, Layout
from lamina.passes.image.lowering.stretches import Stretch
from lamina.passes.scalar_code import ScalarCode
from lamina.scalars import I64, Element

# xDSL's own `*` refuses to multiply a dimension by a symbol.
_PLUS = partial(AffineBinaryOpExpr, AffineBinaryOpKind.Add)
_TIMES = partial(AffineBinaryOpExpr, AffineBinaryOpKind.Mul)


@dataclass
class OpenLoop:
    carried: Sequence[SSAValue]
    yields: list[SSAValue] = field(default_factory=list[SSAValue])
    results: Sequence[SSAValue] = ()


class LoopCode(ScalarCode):
    def __init__(self, block: Block, fuses: bool) -> None:
        """`fuses`: whether float sums of products use `fma`."""
        super().__init__(block, strict_fp=True)  # LLVM would fuse differently in each copy of a definition
        self.fuses = fuses
        self.buffers: dict[Array, Buffer] = {}
        self.counters: list[Expr] = []  # of the open loops
        self.reduction_lanes: Mapping[str, int] = {}  # by the label of a reduction's innermost loop
        self.stretches: list[Stretch] = []  # that the open loops read ahead in
        self.grid_depth = 0  # of the innermost branch or loop over blocks or threads, which no reduction leaves
        self._places: dict[Expr, Expr] = {}
        self._dimensions: dict[Expr, SSAValue] = {}  # the counters of the open `affine.for` loops

    @contextmanager
    def computing(self, stage: Array, number: int) -> Generator[None]:
        """Goes round the code of one definition, and of the stages computed inside it, for instruments to see."""
        yield

    @property
    def fixed(self) -> frozenset[Expr]:
        return frozenset(self.counters)

    def as_index(self, expr: Expr) -> SSAValue:
        return self.value(node("as_index", I64, (expr,), None, lambda: FULL[I64]))

    def depth(self, expr: Expr) -> int:
        """A load stays in its loop: it may be safe only because the loop runs, and LLVM hoists it behind that test."""
        if expr.op == "reduce":
            return min(max(super().depth(expr), self.grid_depth), self.innermost)
        return self.innermost if expr.arrays else super().depth(expr)

    def operands(self, expr: Expr) -> Sequence[Expr]:
        if expr.op == "as_index" and expr.args[0].is_constant:
            return ()
        return [i for i in expr.args if i.arrays] if expr.op == "load" else super().operands(expr)

    def emit(self, expr: Expr) -> SSAValue:
        if expr.op == "as_index":
            if expr.args[0].is_constant:
                return self.add(ops.constant(expr.args[0].data, ops.INDEX)).results[0]
            return self.make("arith.index_cast", self.values(expr.args), ops.INDEX)
        if expr.op == "load":
            layout = self.buffers[expr.data].layout
            stored = self._access("load", [], expr.data, expr.args).results[0]
            return self.widen(stored, layout.element, expr.range)
        return self.value(*self._reduce([expr])) if expr.op == "reduce" else super().emit(expr)

    def store(self, array: Array, indices: Sequence[Expr], value: Expr) -> None:
        self._access("store", [self.narrow(self.value(value), self.buffers[array].layout.element)], array, indices)

    def accumulate(self, array: Array, indices: Sequence[Expr], kind: str, term: Expr) -> None:
        """Combines a term with an element in one indivisible step."""
        buffer = self.buffers[array]
        element, place = buffer.layout.element, self.as_index(self._address(buffer.layout, indices))
        name = "addi" if kind == "sum" else kind + ("u" if element.dtype.kind == "u" else "s")
        operands = [self.narrow(self.value(term), element), buffer.memref, place]
        self.make("memref.atomic_rmw", operands, operands[0].type, kind=IntegerAttr(ATOMIC_KINDS.index(name), i64))

    def prefetch(self, array: Array, indices: Sequence[Expr]) -> None:
        self._prefetch(array, self.buffers[array].layout.address(indices))

    def _prefetch(self, array: Array, address: Expr) -> None:
        self.add(memref.PrefetchOp.of(self.buffers[array].memref, self.as_index(address)))

    def allocate(self, layout: Layout) -> Buffer:
        assert layout.size
        sizes = [] if layout.type.has_static_shape() else [self.as_index(layout.size)]
        return Buffer(self.add(ops.create("memref.alloc", sizes, layout.type)).results[0], layout)

    def free(self, buffer: Buffer) -> None:
        self.add(ops.create("memref.dealloc", [buffer.memref]))

    def _address(self, layout: Layout, indices: Sequence[Expr]) -> Expr:
        address, is_tile = layout.address(indices), any(origin.free for origin in layout.origins)
        while is_tile and not self._places.keys().isdisjoint((parts := terms_of(address))[0]):
            address = linear(((self._places.get(term, term), c) for term, c in parts[0].items()), parts[1])
        return address

    def _access(self, verb: str, stored: list[SSAValue], array: Array, indices: Sequence[Expr]) -> Operation:
        buffer = self.buffers[array]
        address = self._address(buffer.layout, indices)
        results = [] if stored else [ops.stored_type(buffer.layout.element)]
        if found := self._affine_map([address]):
            return self.add(ops.create(f"affine.{verb}", [*stored, buffer.memref, *found[1]], *results, map=found[0]))
        return self.add(ops.create(f"memref.{verb}", [*stored, buffer.memref, self.as_index(address)], *results))

    def _affine_map(self, exprs: Sequence[Expr]) -> tuple[AffineMapAttr, list[SSAValue]] | None:
        """A map and its operands, if each expression is linear in the counters of `affine` loops."""
        dimensions: dict[Expr, int] = {}
        symbols: dict[Expr, int] = {}

        def convert(expr: Expr) -> AffineExpr | None:
            if expr.is_constant:
                return AffineExpr.constant(expr.data)
            if expr in self._dimensions:
                return AffineExpr.dimension(dimensions.setdefault(expr, len(dimensions)))
            if expr.op == "sum" and max(abs(c) for c in (*expr.data[0], expr.data[1])) < 2**31:
                terms, offset = terms_of(expr)
                parts = [(part, c) for term, c in terms.items() if (part := convert(term)) is not None]
                if len(parts) < len(terms):
                    return None
                scaled = [part if c == 1 else _TIMES(part, AffineExpr.constant(c)) for part, c in parts]
                return reduce(_PLUS, [*scaled, AffineExpr.constant(offset)] if offset else scaled)
            if self.depth(expr) == 0:
                return AffineExpr.symbol(symbols.setdefault(expr, len(symbols)))
            if expr.op == "mul" and min(map(self.depth, expr.args)) == 0:
                varying, factor = (convert(arg) for arg in sorted(expr.args, key=self.depth, reverse=True))
                return None if varying is None or factor is None else _TIMES(varying, factor)
            return None

        results = [result for expr in exprs if (result := convert(expr)) is not None]
        if len(results) < len(exprs):
            return None
        operands = [*(self._dimensions[counter] for counter in dimensions), *map(self.as_index, symbols)]
        return AffineMapAttr(AffineMap(len(dimensions), len(symbols), tuple(results))), operands

    @contextmanager
    def loop(
        self,
        counter: Expr,
        bounds: Interval | None = None,
        marks: Mapping[str, Any] = {},
        initial: Sequence[SSAValue] = (),
    ) -> Generator[OpenLoop]:
        """Runs the counter over its own bounds, or over others within them. `marks` become the loop's attributes."""
        lo, hi = bounds or counter.args
        lower = self._affine_map(lo.args if lo.op == "max" and self.depth(lo) else [lo])
        upper = lower and self._affine_map(
            [end + 1 for end in (hi.args if hi.op == "min" and self.depth(hi) else [hi])]
        )
        limits = [*lower[1], *upper[1]] if lower and upper else [self.as_index(end) for end in (lo, hi + 1, ONE)]
        types = [value.type for value in initial]
        block = Block(arg_types=[ops.INDEX, *types])
        ops.name_after(block.args[0], counter.data.label)
        opened = OpenLoop(block.args[1:])
        with self.inside(block), self.counting(counter, self.make("arith.index_cast", block.args[:1], i64)):
            if upper:
                self._dimensions[counter] = block.args[0]
            yield opened
            self._dimensions.pop(counter, None)
            self.add(ops.create("affine.yield" if upper else "scf.yield", opened.yields))
        if lower and upper:
            maps = {"lowerBoundMap": lower[0], "upperBoundMap": upper[0], "step": IntegerAttr(1, ops.INDEX)}
            op = ops.with_blocks("affine.for", [*limits, *initial], types, block, **maps)
        else:
            op = ops.with_blocks("scf.for", [*limits, *initial], types, block)
        for name, data in marks.items():
            facts.put(op, name, data)
        if facts.VECTORIZE in marks or facts.GPU in marks:
            facts.put(op, facts.COUNTER, counter.range[:2])
        opened.results = self.add(op).results

    def branch(self, condition: Expr, *branches: Callable[[], object]) -> None:
        """Has a function write what runs if the condition holds, and any second one what runs otherwise."""
        if condition.is_constant:
            for write in branches[:1] if condition is TRUE else branches[1:]:
                write()
            return
        test, regions = self.value(condition), [Region(), Region()]
        for write, region in zip(branches, regions, strict=False):
            region.add_block(block := Block())
            with self.inside(block):
                outer, self.grid_depth = self.grid_depth, self.innermost
                write()
                self.grid_depth = outer
                self.add(ops.create("scf.yield", []))
        self.add(OPS["scf.if"].create(operands=[test], regions=regions))

    @contextmanager
    def counting(self, counter: Expr, value: SSAValue) -> Generator[None]:
        """Gives a counter its value in the innermost block."""
        self.bind(counter, value)
        self.counters.append(counter)
        yield
        self.counters.pop()

    @contextmanager
    def settling(self, counter: Expr) -> Generator[None]:
        """For a counter whose one value is a thread's place. In an address in a tile, that cancels with the corner."""
        value = self.value(counter.args[0])
        if not value.name_hint:
            ops.name_after(value, counter.data.label)
        self._places[counter] = counter.args[0]
        with self.counting(counter, value):
            yield
        self._places.pop(counter, None)

    def reduce_together(self, values: Sequence[Expr]) -> None:
        """Computes in one loop the reductions that run over the same ones, so that they share their loads."""
        alike: dict[tuple[Expr, ...], list[Expr]] = defaultdict(list)
        for expr in postorder(values, lambda e: () if e.op in ("reduce", "index") or self.find(e) else e.args):
            if expr.op == "reduce" and self.depth(expr) == self.innermost and not self.find(expr):
                alike[expr.args[2:]].append(expr)
        for reductions in (each for each in alike.values() if len(each) > 1 and not self.reduction_lanes):
            for expr, result in zip(reductions, self._reduce(reductions), strict=True):
                self.remember(expr, self.value(result))

    def _reduce(self, reductions: Sequence[Expr]) -> list[Expr]:
        terms, loops = renamed([part for each in reductions for part in each.args[:2]], reductions[0].args[2:])
        steps = Folds([fold(each, self.fuses) for each in reductions])
        kind = reductions[0].data if len(reductions) == 1 else None
        return steps.results(self._fold(kind, steps, steps.initial, terms, loops))

    def _fold(
        self, kind: str | None, steps: Folds, state: list[Expr], terms: Sequence[Expr], loops: Sequence[Expr]
    ) -> list[Expr]:
        """The accumulators after the loops. `terms` holds each reduction's term and condition."""
        counter, (lo, hi) = loops[0], loops[0].args
        elements = [narrowest(known) if e.type is I64 else e.type for e, known in zip(state, steps.ranges, strict=True)]

        def run(state: list[Expr], bounds: Interval, marks: Mapping[str, Any]) -> list[Expr]:
            initial = [self.narrow(self.value(e), element) for e, element in zip(state, elements, strict=True)]
            with self.loop(counter, bounds, marks, initial) as opened:
                state = list(map(self._accumulator, opened.carried, elements, steps.ranges))
                if len(loops) > 1:
                    state = self._fold(kind, steps, state, terms, loops[1:])
                else:
                    for stretch in self.stretches:
                        for address in stretch.ahead(self.buffers[stretch.array].layout, terms, counter):
                            self._prefetch(stretch.array, address)
                    self.reduce_together(terms)
                    state = steps.step(state, terms, counter)
                opened.yields += map(self.narrow, self.values(state), elements)
            return list(map(self._accumulator, opened.results, elements, steps.ranges))

        lanes = lanes_within(self.reduction_lanes.get(counter.data.label, 1), counter)
        is_innermost = len(loops) == 1 and not any(counter in e.free for e in reductions_in(terms))
        if lanes > 1 and is_innermost and kind and kind in COMBINERS and len(state) == 1:
            rest = lo + floordiv(maximum(hi - lo + 1, 0), lanes) * lanes
            marks = {facts.VECTORIZE: lanes, facts.REDUCTION: _combining_kind(kind, elements[0])}
            (most,) = run(steps.initial, Interval(lo, rest - 1), marks)
            state, lo = [apply(COMBINERS[kind], most, state[0])], rest
        return run(state, Interval(lo, hi), {})

    def _accumulator(self, stored: SSAValue, element: Element, known: Range) -> Expr:
        accumulator = variable("accumulator", element.reads_as, known)
        self.bind(accumulator, self.widen(stored, element, known))
        return accumulator


def _combining_kind(kind: str, element: Element) -> str:
    if kind in ("sum", "prod"):
        return COMBINERS[kind]
    return kind + ("numf" if element.is_float else "ui" if element.dtype.kind == "u" else "si")
