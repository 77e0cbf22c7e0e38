"""Replaces a plain module's calls by the bodies of their functions."""

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.affine import nests
from lamina.analysis.affine.forms import Reader
from lamina.dialects import facts
from lamina.dialects.hpvm import nodes_in
from lamina.dialects.symbols import functions_of
from lamina.dialects.upstream import OPS
from lamina.passes import ops
from lamina.passes.affine.lower import LowerAffinePass
from lamina.passes.graphs.naming import name_newcomers
from lamina.passes.plain import flow
from lamina.passes.plain.code import Code, replace

_MAX_GROWTH = 20_000  # ops, in the whole module
_MAX_DEPTH = 24  # of the regions around a call


class PlainInlinePass(ModulePass):
    """Inlines calls, so that the checks and the optimizer see whole loop nests, and drops the functions left unused.

    A call stays if its function is recursive, or once the module has grown by 20,000 ops. Where a function's symbols
    would no longer be valid ones, its copy has `scf` loops in the place of `affine` ones.
    """

    name = "plain-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = functions_of(op)
        recursive, room = flow.recursive_functions(functions), _MAX_GROWTH
        entry = functions[facts.signature(op).name]
        pending = [
            call for name in dict.fromkeys([entry.sym_name.data, *recursive]) for call in flow.calls_in(functions[name])
        ]
        for call in pending:
            callee = functions[flow.callee_of(call)]
            if callee.sym_name.data in recursive or sum(1 for _ in nests.ancestors(call)) > _MAX_DEPTH:
                continue
            if room > 0:
                room -= sum(1 for _ in callee.walk())
                copy = callee.clone()
                if not _keeps_symbols_valid(copy, call):
                    LowerAffinePass().apply(ctx, ModuleOp([copy]))
                pending += flow.calls_in(copy)
                if nodes := list(nodes_in(copy)):
                    name_newcomers(nodes, call)
                _splice(copy, call)
        flow.drop_uncalled(op, entry)


def _keeps_symbols_valid(callee: func.FuncOp, call: func.CallOp) -> bool:
    if isinstance(call.parent_op(), func.FuncOp) and len(callee.body.blocks) == 1:
        return True

    def stays_valid(value: SSAValue) -> bool:
        if isinstance(owner := value.owner, Operation):
            return owner.name == "memref.dim" and all(map(stays_valid, _leaves(owner, reader)))
        if owner is not callee.body.first_block:
            return not _is_top_level(value)
        assert isinstance(value, BlockArgument)
        return _is_top_level(call.operands[value.index])

    reader = Reader()
    users = (op for op in callee.walk() if op.name.startswith("affine.") and op.name != "affine.yield")
    return all(stays_valid(leaf) for op in users for leaf in _leaves(op, reader) if leaf.type == ops.INDEX)


def _leaves(op: Operation, reader: Reader) -> list[SSAValue]:
    return [leaf for operand in op.operands for leaf in reader.value(operand).values]


def _is_top_level(value: SSAValue) -> bool:
    return isinstance(value.owner.parent_op(), func.FuncOp)


def _splice(callee: func.FuncOp, call: func.CallOp) -> None:
    code, start = Code(call), callee.body.blocks[0]
    for argument, operand in zip(start.args, call.operands, strict=True):
        argument.replace_all_uses_with(operand)
        start.erase_arg(argument)
    exits = flow.returns_of(callee)
    if len(callee.body.blocks) == 1 and exits:
        results = list(exits[0].operands)
        replace(exits[0])
        assert call.parent
        call.parent.insert_ops_before([start.detach_op(op) for op in list(start.ops)], call)
    else:
        for exit in exits:
            Code(exit).add(ops.create("scf.yield", exit.operands))
            replace(exit)
        region = OPS["scf.execute_region"].create(result_types=call.result_types, regions=[callee.detach_region(0)])
        results = code.add(region).results
    replace(call, results)
