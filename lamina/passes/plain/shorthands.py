"""Spells out the ops and types of hand-written code that are short for others."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, MemRefType, ModuleOp, NoneAttr, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap
from xdsl.utils.hints import isa

from lamina.dialects.symbols import functions_of
from lamina.dialects.upstream import OPS, affine
from lamina.dialects.upstream.defining import shape_of
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops
from lamina.passes.plain import flow
from lamina.passes.plain.code import Code, as_memref, change_types, mixed, replace

# The functions of C's math library whose ops have another name, or another number of operands than one.
_C_FUNCTIONS = {
    "atan2": ("math.atan2", 2),
    "copysign": ("math.copysign", 2),
    "fabs": ("math.absf", 1),
    "fma": ("math.fma", 3),
    "fmax": ("arith.maxnumf", 2),
    "fmin": ("arith.minnumf", 2),
    "fmod": ("arith.remf", 2),
    "pow": ("math.powf", 2),
    "rint": ("math.roundeven", 1),
} | {
    name: (f"math.{name}", 1)
    for name in (
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "erf", "erfc"),
        *("floor", "ceil", "round", "roundeven", "trunc"),
        *(f"{a}{name}{h}" for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")),
    )
}
_ACCESSES = {
    "affine.load": "affine.vector_load",
    "affine.store": "affine.vector_store",
    "memref.load": "vector.load",
    "memref.store": "vector.store",
}
_HEEDLESS_OF_ELEMENTS = (
    *("memref.alloc", "memref.dealloc", "memref.cast", "memref.copy", "memref.dim"),
    *("arith.select", "affine.for", "affine.if", "affine.yield", "cf.", "func.", "scf."),
)


def spell_out(module: ModuleOp) -> None:
    """Calls of C's math functions, `memref.realloc`, `llvm.mlir.undef` and memrefs of vectors."""
    functions = functions_of(module)
    for op in list(module.walk()):
        if isinstance(op, func.CallOp) and functions[flow.callee_of(op)].is_declaration:
            _call_elsewhere(op)
        elif op.name == "memref.realloc":
            _reallocate(Code(op), op)
        elif op.name == "llvm.mlir.undef":
            replace(op, [Code(op).make("ub.poison", [], op.results[0].type)])
    if users := [op for op in module.walk() if any(_of_scalars(type) is not type for type in _types(op))]:
        for op in users:
            _use_scalars(op)
        for op in list(module.walk()):
            change_types(op, _of_scalars)
        for op in (op for op in users if op.name == "vector.type_cast"):
            replace(op, op.operands)


def _call_elsewhere(call: func.CallOp) -> None:
    callee, types = flow.callee_of(call), {*call.operand_types, *call.result_types}
    name, count = _C_FUNCTIONS.get(callee) or _C_FUNCTIONS.get(callee.removesuffix("f"), ("", 0))
    is_float = len(types) == 1 and isinstance(types.pop(), AnyFloat)
    if not (name in OPS and is_float and (len(call.operands), len(call.results)) == (count, 1)):
        raise InvalidOp(call, f"cannot be run: @{callee} has no body, and is none of C's math functions")
    replace(call, [Code(call).make(name, call.operands)])


def _reallocate(code: Code, op: Operation) -> None:
    old, *sizes = op.operands
    new = code.make("memref.alloc", sizes, op.results[0].type)
    (size,) = mixed(shape_of(new.type), sizes)
    kept = code.make("arith.minui", [code.make("memref.dim", [old, code.index(0)]), code.index(size)])

    def copy(code: Code, index: SSAValue) -> None:
        code.add(ops.create("memref.store", [code.make("memref.load", [old, index], ops.element_of(old)), new, index]))

    code.loop((0, kept, 1), copy)
    replace(op, [new])


def _types(op: Operation) -> Iterator[Attribute]:
    yield from (*op.operand_types, *op.result_types)
    yield from op.function_type.inputs if isinstance(op, func.FuncOp) else ()


def _of_scalars(type: Attribute) -> Attribute:
    """A memref of vectors has their axes after its own."""
    if not ((held := as_memref(type)) and isa(vector := held.element_type, VectorType) and held.layout == NoneAttr()):
        return type
    return MemRefType(vector.element_type, (*held.get_shape(), *vector.get_shape()), memory_space=held.memory_space)


def _use_scalars(op: Operation) -> None:
    if op.name in _ACCESSES:
        code, operands = Code(op), list(op.operands)
        rank, properties = len(shape_of((op.results or operands)[0].type)), dict[str, Attribute]()
        if isinstance(op, affine.AccessOp):
            map = op.map.data
            results = (*map.results, *[AffineConstantExpr(0)] * rank)
            properties["map"] = AffineMapAttr(AffineMap(map.num_dims, map.num_symbols, results))
        else:
            operands += [code.index(0)] * rank
        replace(op, code.add(ops.create(_ACCESSES[op.name], operands, *op.result_types, **properties)).results)
    elif not op.name.startswith((*_HEEDLESS_OF_ELEMENTS, "vector.type_cast")):
        raise InvalidOp(op, "cannot be run on a memref of vectors")
