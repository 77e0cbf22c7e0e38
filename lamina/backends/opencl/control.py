"""Writes loops and conditionals, and a thread's place in the grid."""

import re
from collections.abc import Sequence
from typing import cast

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from lamina.backends.opencl.terms import Term, binary, call, implicit, prefix
from lamina.backends.opencl.writer import Rule, Writer
from lamina.dialects.upstream.gpu_kernels import PlaceOp

_PLACES = {
    "gpu.thread_id": "get_local_id",
    "gpu.block_id": "get_group_id",
    "gpu.block_dim": "get_local_size",
    "gpu.grid_dim": "get_num_groups",
    "gpu.global_id": "get_global_id",
}


def _place(w: Writer, op: Operation) -> None:
    """Always in a variable, since the width of a `size_t` is up to the device."""
    place, result = cast(PlaceOp, op.operands[0].owner if op.operands else op), op.results[0]
    name = w.name_for(result) if result.name_hint else w.names.variable(f"{place.name[4:]}_{place.dimension.data}")
    w.terms[result] = w.declare(name, call(_PLACES[place.name], [str(place.axis)], w.type_of(result.type)))


def _assign(w: Writer, variables: Sequence[Term], values: Sequence[SSAValue]) -> None:
    """All at once: a value that mentions a variable before its own is kept from that one's change."""
    changed: set[str] = set()
    updates: list[tuple[Term, Term]] = []
    for variable, value in zip(variables, values, strict=True):
        if (term := w.term(value)).text != variable.text:
            if not changed.isdisjoint(re.findall(r"\w+", term.text)):
                term = w.declare(w.names.variable(f"next_{variable.text}"), term)
            changed.add(variable.text)
            updates.append((variable, term))
    for variable, term in updates:
        w.line(f"{variable.text} = {implicit(term, variable.type).text};")


def _carried(w: Writer, loop: Operation, arguments: Sequence[SSAValue], initial: Sequence[SSAValue]) -> list[Term]:
    """A variable for each. An outer loop's will do, if the inner one is all that uses it."""
    for argument, value in zip(arguments, initial, strict=True):
        block = value.owner if isinstance(value.owner, Block) else value.owner.parent
        if value in w.variables and len(w.usage.users[value]) == 1 and block is loop.parent:
            w.terms[argument] = w.term(value)
        else:
            start = w.term(value, w.variable_type(argument))
            w.terms[argument] = w.declare(w.name_for(argument, "total"), start, is_constant=False)
    w.variables.update(arguments)
    return [w.terms[argument] for argument in arguments]


def _results(w: Writer, op: Operation) -> list[Term]:
    for result in op.results:
        w.terms[result] = variable = Term(w.name_for(result), w.variable_type(result))
        w.line(f"{variable.type} {variable.text};")
    return [w.terms[result] for result in op.results]


def _for(w: Writer, op: scf.ForOp, start: SSAValue, stop: SSAValue, step: SSAValue, *initial: SSAValue) -> None:
    counter, *arguments = op.body.block.args
    type = w.type_of(counter.type).signed("unsignedCmp" not in op.properties)
    w.settle()
    first, (end, stride) = w.term(start), (w.named(value) for value in (stop, step))
    variables = _carried(w, op, arguments, initial)
    w.terms[counter] = index = Term(w.name_for(counter, "i"), type)
    advance = f"{index.text}++" if stride.number == 1 else f"{index.text} += {implicit(stride, type).text}"
    w.line(
        f"for ({type} {index.text} = {implicit(first, type).text}; {binary('<', index, end, type).text}; {advance}) {{"
    )
    with w.indented():
        _assign(w, variables, w.block(op.body.block))
    w.line("}")
    w.terms.update(zip(op.results, variables, strict=True))
    w.variables.update(op.results)


def _if(w: Writer, op: scf.IfOp, condition: SSAValue) -> None:
    test, variables = w.term(condition), _results(w, op)
    w.statement(f"if ({test.text}) {{")
    with w.indented():
        _assign(w, variables, w.block(op.true_region.block))
    if (other := op.false_region.first_block) and (variables or other.first_op is not other.last_op):
        w.line("} else {")
        with w.indented():
            _assign(w, variables, w.block(other))
    w.line("}")


def _while(w: Writer, op: scf.WhileOp, *initial: SSAValue) -> None:
    before, after = op.before_region.block, op.after_region.block
    w.settle()
    variables, results = _carried(w, op, before.args, initial), _results(w, op)
    w.terms.update(zip(after.args, results, strict=True))
    w.line("for (;;) {")
    with w.indented():
        condition, *passed = w.block(before)
        _assign(w, results, passed)
        w.line(f"if ({prefix('!', w.term(condition)).text}) break;")
        _assign(w, variables, w.block(after))
    w.line("}")


RULES: dict[str, Rule] = {
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    **dict.fromkeys(("place", *_PLACES), _place),
}
