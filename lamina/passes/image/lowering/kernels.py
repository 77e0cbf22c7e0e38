"""Makes kernels, once they are at the `affine` level, functions of the module that launches them."""

from collections.abc import Sequence

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, MemRefType, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import SSAValue

from lamina.analysis.algebra import all_of, apply, select
from lamina.analysis.expr import TRUE, ZERO, Expr, index
from lamina.analysis.reader import entry_function
from lamina.analysis.stages import Launch
from lamina.dialects import facts
from lamina.dialects.facts import NOALIAS
from lamina.dialects.image import kernels_in
from lamina.errors import Error
from lamina.passes import ops
from lamina.passes.image.lowering.loop_code import LoopCode


def link_kernels(module: ModuleOp) -> dict[str, func.FuncOp]:
    linked: dict[str, func.FuncOp] = {}
    for name, kernel in kernels_in(module).items():
        if facts.get(kernel, facts.LEVEL) != "affine":
            raise Error(f"the kernel @{name} has yet to be lowered: run `image-lower-kernels` first")
        function = linked[name] = entry_function(kernel)
        function.sym_visibility = StringAttr("private")
        marks = zip(function.args, function.arg_attrs or (), strict=True)
        alone = DictionaryAttr({NOALIAS: UnitAttr()})
        function.arg_attrs = ArrayAttr(alone if isinstance(a.type, MemRefType) else known for a, known in marks)
        for op in kernel.walk():
            if isinstance(op, memref.GlobalOp):
                op.sym_name = StringAttr(f"{name}.{op.sym_name.data}")
            elif isinstance(op, memref.GetGlobalOp):
                op.name_ = SymbolRefAttr(f"{name}.{op.name_.string_value()}")
        module.body.block.add_ops([kernel.body.block.detach_op(op) for op in list(kernel.ops)])
        module.body.block.erase_op(kernel)
    return linked


def write_launch(code: LoopCode, launch: Launch, callee: func.FuncOp, threads: Expr) -> None:
    def call() -> None:
        memrefs = {array: code.buffers[array].memref for array in (*launch.arrays, launch)}
        numbers = code.values([*launch.numbers, threads])
        place = next(
            k for k, type in reversed([*enumerate(callee.function_type.inputs)]) if isinstance(type, MemRefType)
        )
        given: Sequence[SSAValue] = [*(memrefs[array] for array in launch.arrays), *numbers]
        arguments = [*given[:place], memrefs[launch], *given[place:]]
        typed = zip(arguments, callee.function_type.inputs, strict=True)
        casts = [
            a if a.type == type else code.add(ops.create("memref.cast", [a], type)).results[0] for a, type in typed
        ]
        with code.computing(launch, 0):
            code.add(func.CallOp(callee.sym_name.data, casts, []))

    if (is_wanted := all_of(apply("lt", 0, extent) for extent in launch.extents or ())) is TRUE:
        call()
    else:
        with code.loop(index("guard", ZERO, select(is_wanted, 0, -1))):
            call()
    code.written(launch)
