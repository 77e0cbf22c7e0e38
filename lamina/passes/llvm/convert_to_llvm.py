"""Takes a module from the `vector` level to the `llvm` level."""

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, f32, f64, i64
from xdsl.ir import Attribute, Block
from xdsl.passes import ModulePass

from lamina.dialects import blobs, facts
from lamina.dialects.upstream import gpu_kernels
from lamina.dialects.upstream.llvm import POINTER
from lamina.dialects.upstream.memref import GlobalOp
from lamina.errors import Error, diagnostic
from lamina.passes.llvm import control, device, elementwise, gathers, lanes, memory, slots
from lamina.passes.llvm.builder import FunctionBuilder
from lamina.passes.llvm.function import STATUS, Function, Program, converted, symbol, unsupported
from lamina.passes.llvm.pieces import find_pieces
from lamina.scalars import F32, F64
from lamina.signature import Signature

RULES = elementwise.RULES | lanes.RULES | memory.RULES | gathers.RULES | control.RULES


class ConvertToLlvmPass(ModulePass):
    """Turns `func`, `scf`, `memref`, `vector`, `arith` and `math` ops into the `llvm` dialect.

    The one exported function is `int32 lamina_entry(const int64 *slots)`. It returns 0, or one plus an index into a new
    `lamina.errors`, and frees what it allocated either way. Outlined parallel loops go to the thread pool. The host's
    `gpu` ops become requests of the OpenCL runtime, and a `gpu.module` stays as it is.
    """

    name = "convert-to-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        signature = facts.signature(op)
        types = _entry_types(signature)
        entry = _find_entry(op, signature.name, types)
        target, holders = facts.target(op), [each for each in op.ops if isinstance(each, gpu_kernels.ModuleOp)]
        types += [i64] if target.device else []
        program = Program(
            RULES | device.RULES if target.device else RULES,
            target,
            {} if facts.get(op, facts.ALIASED) or target.is_big_endian else find_pieces(op),
            facts.get(op, facts.OVERLAPPING, False),
            signature.is_plain,
            kernels={device.reference_to(kernel): k for k, kernel in enumerate(gpu_kernels.kernels_of(op))},
        )
        for definition in op.ops:
            if isinstance(definition, GlobalOp):
                name = symbol(definition.sym_name.data)
                if blob := blobs.name_of(definition):
                    program.module.add_weights(name, blob, definition.type)
                elif isinstance(value := definition.initial_value, DenseIntOrFPElementsAttr):
                    program.module.add_global(name, value, definition.constant is not None)
                else:
                    raise unsupported("a `memref.global` without a value")
            elif isinstance(definition, func.FuncOp):
                Function(program, definition, definition is entry).convert_body()
            elif definition not in holders or not target.device:
                raise unsupported(f"`{definition.name}` outside a function")

        wrapper = FunctionBuilder(program.module, "lamina_entry", [POINTER], STATUS, exported=True)
        wrapper.give(wrapper.call(symbol(signature.name), slots.unpack(wrapper, wrapper.arguments[0], types), STATUS))

        old = op.body.detach_block(0)
        op.body.add_block(Block([*map(old.detach_op, holders), *program.module.ops()]))
        facts.put(op, facts.ERRORS, list(program.errors))
        facts.put(op, facts.LEVEL, "llvm")


def _entry_types(signature: Signature) -> list[Attribute]:
    types: list[Attribute] = []
    for position, parameter in enumerate((*signature.parameters, *signature.outputs)):
        if parameter.is_array or position >= len(signature.parameters):
            types += [POINTER, *[i64] * parameter.strided_axes]
        else:
            types.append({F32: f32, F64: f64}.get(parameter.element.reads_as, i64))
    return [*types, *[i64] * len(signature.sizes), i64]


def _find_entry(module: ModuleOp, name: str, types: list[Attribute]) -> func.FuncOp:
    """The runtime fills the slots by the signature alone, so a function that disagrees with it would crash."""
    for op in module.ops:
        if isinstance(op, func.FuncOp) and op.sym_name.data == name:
            if [converted(type) for type in op.function_type.inputs] == types and not op.function_type.outputs:
                return op
            expected = ", ".join("memref" if type == POINTER else str(type) for type in types)
            cause = f"expected @{name} to have the type ({expected}) -> (), found {op.function_type}"
            raise Error(diagnostic(cause, help=f"make it agree with `{facts.SIGNATURE}`"))
    raise Error(diagnostic(f"the module has no function @{name}", help=f"make it agree with `{facts.SIGNATURE}`"))
