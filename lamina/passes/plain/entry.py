"""Chooses a plain module's entry point, and describes it for the runtime."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, StringAttr, SymbolRefAttr, i1
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.passes import ModulePass

from lamina import wording
from lamina.dialects import facts
from lamina.dialects.hpvm import nodes_in
from lamina.dialects.symbols import functions_of
from lamina.dialects.upstream import OPS
from lamina.dialects.upstream.memref import GlobalOp
from lamina.dialects.verify import InvalidOp
from lamina.errors import Error, diagnostic
from lamina.passes import ops
from lamina.passes.plain import flow
from lamina.passes.plain.code import Code, as_memref
from lamina.passes.plain.shorthands import spell_out
from lamina.passes.plain.types import check_types
from lamina.scalars import BOOL, I64, Element
from lamina.signature import ANY_EXTENT, Parameter, Signature

_ELEMENTS = {ops.stored_type(e): e for e in Element if e.dtype.kind in "if"} | {i1: BOOL, ops.INDEX: I64}
_PRIVATE = StringAttr("private")


@dataclass(frozen=True)
class PlainEntryPass(ModulePass):
    """Gives a hand-written module its signature and the level `affine`, and drops what its entry point never calls.

    Calls of C's math functions become `math` ops, and a memref of vectors becomes one of scalars with more axes.
    """

    name = "plain-entry"
    entry: str | None = None
    """The function to run. By default it is the last public one with a body."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        while isinstance(inner := op.body.block.first_op, ModuleOp) and not inner.next_op:
            op.body.detach_block(0)
            inner.body.move_blocks(op.body)
        functions = functions_of(op)
        if not functions and (first := op.body.block.first_op):
            raise InvalidOp(first, "cannot be run: expected one module, with a `func.func` directly in it")
        for stray in (each for each in op.ops if each.name in OPS and not each.get_attr_or_prop("sym_name")):
            raise InvalidOp(stray, "cannot be run outside a function")
        entry = _chosen(functions, self.entry)
        flow.drop_uncalled(op, entry)
        _drop_unreachable(op)
        spell_out(op)
        flow.drop_uncalled(op, entry)
        check_types(op)
        called = flow.called_from(entry, functions)

        facts.put(op, facts.SIGNATURE, _signature(entry, functions, facts.get(op, facts.OVERLAPPING)).to_data())
        facts.put(op, facts.LEVEL, "affine")
        facts.put(op, facts.PLAIN, True)
        if any(nodes_in(op)):
            facts.put(op, facts.GRAPH, True)
        for function in called.values():
            function.sym_visibility = _PRIVATE
        if entry.sym_name.data in called:
            _call_from_new_entry(op, entry)


def _drop_unreachable(module: ModuleOp) -> None:
    """Blocks that no branch leads to, and globals that nothing uses."""
    for region in [region for op in module.walk() for region in op.regions if len(region.blocks) > 1]:
        for block in set(region.blocks).difference(ops.reachable_blocks(region)):
            region.detach_block(block).drop_all_references()
    used = {flow.symbol_of(op) for op in module.walk() if op.name == "memref.get_global"}
    for op in [op for op in module.ops if isinstance(op, GlobalOp) and op.sym_name.data not in used]:
        module.body.block.erase_op(op)


def _chosen(functions: flow.Functions, name: str | None) -> func.FuncOp:
    defined = {name: function for name, function in functions.items() if not function.is_declaration}
    if not defined:
        raise Error("the module has no `func.func` with a body to run")
    if name is None:
        return ([each for each in defined.values() if each.sym_visibility != _PRIVATE] or [*defined.values()])[-1]
    if (name := name.removeprefix("@")) not in defined:
        raise Error(diagnostic(f"the module has no function `{name}` with a body", help=wording.one_of(name, defined)))
    return defined[name]


def _signature(entry: func.FuncOp, functions: flow.Functions, is_strided: bool) -> Signature:
    names, sizes = set[str](), list[str]()

    def distinct(name: str) -> str:
        name = next(each for k in range(len(names) + 1) if (each := f"{name}_{k}" if k else name) not in names)
        names.add(name)
        return name

    def described(name: str, type: Attribute) -> Parameter:
        held = as_memref(type)
        if (element := _ELEMENTS.get(held.element_type if held else type)) is None:
            types = wording.quoted(map(str, _ELEMENTS))
            raise InvalidOp(entry, f"cannot take or give `{type}`: an entry point has {types}, or memrefs of those")
        extents = (ANY_EXTENT if extent == DYNAMIC_INDEX else extent for extent in (held.get_shape() if held else ()))
        return Parameter(name, element, tuple(extents), memref="dense" if held else None)

    parameters: dict[SSAValue, Parameter] = {}
    for argument, name in [(each, distinct(each.name_hint or f"arg{each.index}")) for each in entry.args]:
        parameters[argument] = parameter = described(name, argument.type)
        if parameter.memref:
            extents = [distinct(f"{name}_{k}") if n == ANY_EXTENT else n for k, n in enumerate(parameter.extents)]
            sizes += [extent for extent in extents if isinstance(extent, str)]
            parameters[argument] = parameter._replace(
                extents=tuple(extents),
                memref="strided" if is_strided else "dense",
                written=any(flow.writers(argument, functions)),
            )

    outputs: list[Parameter] = []
    for position, type in enumerate(types := entry.function_type.outputs.data):
        returned = {exit.operands[position] for exit in flow.returns_of(entry)}
        given = parameters.get(returned.pop()) if len(returned) == 1 else None
        name = given.name if given and given.memref else distinct(f"result{position}" if len(types) > 1 else "result")
        outputs.append(described(name, type))
    return Signature(entry.sym_name.data, tuple(parameters.values()), tuple(outputs), tuple(sizes), is_plain=True)


def _call_from_new_entry(module: ModuleOp, function: func.FuncOp) -> None:
    """An entry point has its own calling convention, so it cannot be what a recursion calls."""
    name, taken = function.sym_name.data, functions_of(module)
    inner = next(each for k in range(len(taken) + 1) if (each := f"{name}.{k}") not in taken)
    for call in flow.calls_in(module):
        if flow.callee_of(call) == name:
            call.callee = SymbolRefAttr(inner)
    function.sym_name, function.sym_visibility = StringAttr(inner), _PRIVATE
    code = Code(function, block := Block(arg_types=function.function_type.inputs))
    code.add(func.ReturnOp(*code.add(func.CallOp(inner, block.args, function.function_type.outputs.data)).results))
    Code(function, module.body.block).add(func.FuncOp(name, function.function_type, Region(block)))
