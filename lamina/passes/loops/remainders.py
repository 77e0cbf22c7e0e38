"""Splits off the last rounds of a loop, so that those left come in whole groups."""

from dataclasses import replace

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Form
from lamina.analysis.affine.nests import Span
from lamina.analysis.affine.polyhedra import always_holds, pruned
from lamina.dialects.upstream.affine import ForOp
from lamina.passes.loops import building
from lamina.passes.loops.building import Declined
from lamina.passes.surgery import end_of


def split_remainder(loop: ForOp, factor: int) -> ForOp | None:
    """Leaves the loop a multiple of `factor` rounds. Returns the clean-up loop for the rest, if there can be any."""
    span = pruned(nests.span(loop), loop)
    stride = factor * span.step
    first_group = [end - start - (stride - span.step) - 1 for start in span.lower for end in span.upper]
    if always_holds(Form.number(-1), loop, first_group):
        raise Declined(f"it has fewer than {factor} rounds")
    ragged = [end for end in span.upper if not all(_is_whole(start, end, span, factor, loop) for start in span.lower)]
    if (len(span.lower) > 1 and ragged) or len(ragged) > 1:
        return _split_in_each_group(loop, span, stride)
    if not ragged:
        building.set_span(loop, span)
        return None
    (start,), (end,) = span.lower, ragged
    split = start + (end - start + span.step - 1) // stride * stride
    rest = loop.clone()
    assert loop.parent
    loop.parent.insert_op_after(rest, loop)
    for result, later in zip(loop.results, rest.results, strict=True):
        result.replace_all_uses_with(later)
    building.set_inits(rest, loop.results)
    building.set_span(rest, replace(span, lower=[split, start]))  # `split` is below `start` if `end` is
    building.set_span(loop, replace(span, upper=[split if other == end else other for other in span.upper]))
    return rest


def _is_whole(start: Form, end: Form, span: Span, factor: int, loop: ForOp) -> bool:
    left_over = (end - start).ceildiv(span.step) % factor
    return left_over.constant == 0 if left_over.constant is not None else always_holds(-left_over, loop)


def _split_in_each_group(loop: ForOp, span: Span, stride: int) -> ForOp:
    """No affine bound says where the whole groups end, so each group tests whether it is one."""
    groups = building.new_loop(span.lower, span.upper, stride, loop, loop.inits)
    building.insert(groups, loop)
    groups.attributes, loop.attributes = loop.attributes, {}
    for result, outer in zip(loop.results, groups.results, strict=True):
        result.replace_all_uses_with(outer)
    start = Form.leaf(nests.counter(groups))
    branch = building.new_if([end - start - (stride - span.step) - 1 for end in span.upper], loop, loop.result_types)
    building.append(branch, groups.body.block)
    end_of(groups.body.block).operands = branch.results
    building.set_inits(loop, groups.body.block.args[1:])
    rest = loop.clone()
    for inner, region, upper in ((loop, branch.then_region, [start + stride]), (rest, branch.else_region, span.upper)):
        building.append(inner, region.block)
        building.set_bounds(inner, [start], upper)
        end_of(region.block).operands = inner.results
    return rest
