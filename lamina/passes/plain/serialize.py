"""Writes a plain module's parallel loops as ordinary ones."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import AffineMapAttr, IntegerAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.dialects import facts
from lamina.dialects.upstream import affine
from lamina.dialects.upstream.scf import ForallOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops
from lamina.passes.affine.reduction_kinds import COMBINERS, neutral
from lamina.passes.plain.code import Code, inline_block, replace


class PlainSerializePass(ModulePass):
    """Turns parallel loops into nests of `for` loops, and atomic updates into loads and stores.

    The optimizer then decides from the dependences which loops run in parallel, so a wrong claim cannot cause a race.
    """

    name = "plain-serialize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk()):
            for mark in (facts.PARALLEL, facts.VECTORIZE) if facts.get(op, facts.OVERLAPPING) else ():
                inner.attributes.pop(mark, None)
            if isinstance(inner, affine.ParallelOp):
                _serialize_affine(inner)
            elif isinstance(inner, scf.ParallelOp):
                bounds = list(zip(inner.lowerBound, inner.upperBound, inner.step, strict=True))
                replace(inner, _scf_nest(Code(inner), inner, bounds, (), inner.initVals))
            elif isinstance(inner, ForallOp):
                replace(inner, _scf_nest(Code(inner), inner, list(zip(*inner.bounds, strict=True)), (), ()))
            elif inner.name in ("memref.atomic_rmw", "memref.generic_atomic_rmw"):
                if facts.get(op, facts.GRAPH):
                    raise InvalidOp(inner, "cannot be in a graph, whose atomic updates are written `hpvm.atomic`")
                serialize_update(Code(inner), inner)


def _serialize_affine(loop: affine.ParallelOp) -> None:
    kinds, code = [COMBINERS[kind] for kind in loop.reductions], Code(loop)
    initial = [
        code.add(neutral(loop, kind, type)).results[0] for kind, type in zip(kinds, loop.result_types, strict=True)
    ]

    def nest(code: Code, counters: Sequence[SSAValue], carried: Sequence[SSAValue]) -> Sequence[SSAValue]:
        if (depth := len(counters)) == len(loop.steps):
            terms = inline_block(code, loop.regions[0].block, counters)
            return [code.make(f"arith.{kind}", pair) for kind, *pair in zip(kinds, carried, terms, strict=True)]
        inside = Code(loop, block := Block(arg_types=[ops.INDEX, *loop.result_types]))
        inside.add(ops.create("affine.yield", nest(inside, [*counters, block.args[0]], block.args[1:])))
        lower, upper = AffineMapAttr(loop.lower_maps[depth]), AffineMapAttr(loop.upper_maps[depth])
        operands, step = (
            [*loop.lower_operands, *loop.upper_operands, *carried],
            IntegerAttr(loop.steps[depth], ops.INDEX),
        )
        made = ops.with_blocks(
            "affine.for", operands, loop.result_types, block, lowerBoundMap=lower, upperBoundMap=upper, step=step
        )
        return code.add(made).results

    replace(loop, nest(code, (), initial))


def _scf_nest(
    code: Code, loop: Operation, bounds: Sequence[Any], counters: Sequence[SSAValue], carried: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    def inner_loops(inside: Code, counter: SSAValue, *carried: SSAValue) -> Sequence[SSAValue]:
        return _scf_nest(inside, loop, bounds, [*counters, counter], carried)

    if len(counters) < len(bounds):
        return code.loop(bounds[len(counters)], inner_loops, carried)
    end = (body := loop.regions[0].block).last_op
    assert end
    terms = inline_block(code, body, counters)
    return [
        inline_block(code, end.regions[k].block, pair)[0] for k, pair in enumerate(zip(carried, terms, strict=True))
    ]


def serialize_update(code: Code, op: Operation) -> SSAValue:
    """Gives what stands for its result."""
    place = op.operands if op.regions else op.operands[1:]
    old = code.make("memref.load", place, op.results[0].type)
    if op.regions:
        (new,) = inline_block(code, op.regions[0].block, [old])
    else:
        kind = list(COMBINERS.values())[cast(IntegerAttr, op.properties["kind"]).value.data]
        new = op.operands[0] if kind == "assign" else code.make(f"arith.{kind}", [old, op.operands[0]])
    code.add(ops.create("memref.store", [new, *place]))
    replace(op, [result := new if op.regions else old])
    return result
