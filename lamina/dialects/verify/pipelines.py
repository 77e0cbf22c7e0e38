"""The rules of the `image` and `hpvm` levels that involve more than one op."""

from collections.abc import Mapping, Set

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import ConstantLike
from xdsl.utils.hints import isa

from lamina.dialects import facts
from lamina.dialects.checks import expect, expect_count, expect_parent, fail
from lamina.dialects.hpvm import AllocOp, AtomicOp, BarrierOp, NextOp, NodeOp, RepeatOp, across_port
from lamina.dialects.image import (
    ELEMENTS,
    ArrayType,
    LaunchOp,
    RangeOp,
    ReadOp,
    ReduceOp,
    Reduction,
    ScalarOp,
    ShapedOp,
    StageOp,
    TableOp,
    UpdateOp,
    WeightsOp,
    array_type,
    kernels_in,
)
from lamina.dialects.image.statements import SCOPES
from lamina.dialects.image.types import expect_value_type
from lamina.dialects.symbols import functions_of
from lamina.dialects.tensor.building import is_network
from lamina.dialects.tensor.ops import LayerOp, RunOp
from lamina.dialects.upstream import OPS
from lamina.dialects.verify.graphs import check_graphs, is_explicit
from lamina.dialects.verify.invalid import blaming
from lamina.dialects.verify.module_facts import check_facts
from lamina.dialects.verify.networks import check_network, check_run
from lamina.extensions import added
from lamina.scalars import I64
from lamina.signature import Parameter

_DIALECTS = ("image", "hpvm")
_BORROWED = ("func.func", "func.call", "func.return", "arith.constant")


def check_pipelines(module: ModuleOp, op_names: Set[str]) -> None:
    level = facts.get(module, facts.LEVEL)
    if level not in facts.UNSCHEDULED and op_names <= OPS.keys():
        return
    if NodeOp.name in op_names and is_explicit(module):
        check_graphs(module)
        return
    functions = functions_of(module)
    networks = [
        function
        for function in functions.values()
        if (level == "tensor" and is_network(function)) or _has_layers(function)
    ]
    for network in networks:
        with blaming(network):
            expect(level in (None, "tensor"), "a module at level `tensor`", f"level `{level}`")
        check_network(network, functions)
    kernels = kernels_in(module) if level in facts.UNSCHEDULED else {}
    for kernel in kernels.values():
        with blaming(kernel):
            check_facts(kernel)
        check_pipelines(kernel, {op.name for op in kernel.walk()})
    apart = {*networks, *kernels.values()}
    ops = [op for member in module.ops if member not in apart for op in member.walk()]
    if level not in facts.UNSCHEDULED and not any(op.dialect_name() in _DIALECTS for op in ops):
        return
    errors = facts.get(module, facts.ERRORS, [] if facts.SIGNATURE in module.attributes else None)
    constants: set[SSAValue] = set()
    for op in ops:
        with blaming(op):
            _check_place(op, level)
            _check_arrays(op)
            check_run(op, functions)
            if isinstance(op, LaunchOp):
                _check_launch(op, kernels)
            _check_median(op, constants)
            if errors is not None and isa(error := op.properties.get("error"), IntegerAttr):
                index = error.value.data
                expect(0 <= index < len(errors), f"an index into the {len(errors)} `{facts.ERRORS}`", index)


def _has_layers(function: FuncOp) -> bool:
    return any(isinstance(op, LayerOp) for block in function.body.blocks for op in block.ops)


def _check_place(op: Operation, level: str | None) -> None:
    if op.dialect_name() in _DIALECTS:
        expect(level in (None, *facts.UNSCHEDULED), "a module at level `image` or `hpvm`", f"level `{level}`")
    elif isinstance(op, RunOp):
        expect(level in (None, "tensor"), "a module at level `tensor`", f"level `{level}`")
    elif not added.owner("dialects", op.dialect_name()):
        expect(op.name in _BORROWED, "an `image` or `hpvm` op, a function, a call or a constant", op.name)
    if isinstance(op.parent_op(), ModuleOp):
        expect(isinstance(op, FuncOp), "a function", op.name)
    values: tuple[SSAValue, ...] = op.results
    if isinstance(op, FuncOp):
        expect_parent(op, ModuleOp.name)
        expect_count(op.body.blocks, 1, "block")
        values = op.args
    elif isinstance(op, CallOp):
        expect_parent(op, FuncOp.name, RepeatOp.name)
        expect(level != "hpvm", "a node at level `hpvm`", "a call")
    elif isinstance(op, AllocOp | AtomicOp | BarrierOp):
        fail("to be in an explicit graph", "a pipeline")
    elif isinstance(op, NodeOp):
        expect(level != "image", "a module at level `hpvm`", "level `image`")
        expect_parent(op, *SCOPES)
        expect(not op.grid and not any(port.is_each for port in op.ports), "one instance in a pipeline", "a grid")
        if any(isinstance(child, NodeOp) for child in op.body.ops):
            loose = [child.name for child in op.body.ops if isinstance(child, StageOp | UpdateOp | ReduceOp)]
            expect(not loose, "either a leaf or a graph", f"nodes beside {loose and loose[0]}")
    for value in values:
        if not isinstance(value.type, ArrayType):
            expect_value_type(value.type, "an array, or a value")


def _check_launch(launch: LaunchOp, kernels: Mapping[str, ModuleOp]) -> None:
    kernel = kernels.get(name := launch.kernel.string_value())
    if not kernel or facts.SIGNATURE not in kernel.attributes:
        fail("a module with a signature as the kernel", f"@{name}")
    signature, values = facts.signature(kernel), (*launch.inputs, launch.result)
    wanted = [*signature.parameters, *[Parameter("", I64)] * len(signature.sizes), *signature.outputs]
    found = [
        (array_type(v).element, True) if isinstance(v.type, ArrayType) else (ELEMENTS.get(v.type), False)
        for v in values
    ]
    is_sorted = found[:-1] == sorted(found[:-1], key=lambda each: not each[1])
    is_alike = found == [(each.element, each.dense) for each in wanted] and signature.name == name
    expect(is_alike and is_sorted, f"the dense arrays and then the integers that @{name} takes", "others")


def _origin(array: SSAValue) -> Operation | Block:
    while passed := across_port(array):
        array = passed
    return array.owner


def _is_unbounded(array: SSAValue) -> bool:
    return isinstance(stage := _origin(array), StageOp) and len(stage.extents) < array_type(array).rank


def _check_arrays(op: Operation) -> None:
    if isinstance(op, ReadOp):
        origin = _origin(op.array)
        definer = origin.parent_op() if isinstance(origin, Block) else origin
        stated = not op.indices or isinstance(definer, ShapedOp | TableOp | StageOp | UpdateOp | LaunchOp | WeightsOp)
        expect(stated, "an array whose extents `image.shaped` has stated", "one from outside")
        expect(not (op.border and _is_unbounded(op.array)), "an array with extents to have a border", "one with none")
    elif isinstance(op, ShapedOp | UpdateOp | CallOp | RunOp | LaunchOp | ReturnOp | RepeatOp | NextOp):
        arrays = (operand for operand in op.operands if isinstance(operand.type, ArrayType))
        expect(not any(map(_is_unbounded, arrays)), "an array with extents", "a stage with none")
    if isinstance(op, UpdateOp):
        _check_ownership(op)


def _check_ownership(update: UpdateOp) -> None:
    """An update works in place, so nothing else may see its source, and no later round of a `repeat` either."""
    if not isinstance(origin := _origin(update.source), StageOp | UpdateOp):
        fail("a stage or an update as the source", origin.name if isinstance(origin, Operation) else "an argument")
    array: SSAValue | None = update.source
    while array:
        if not (user := array.get_user_of_unique_use()):
            fail("a source with no other use", f"{array.uses.get_length()} uses")
        block = array.owner if isinstance(array.owner, Block) else array.owner.parent
        expect(user.parent is block, "a source in the same `hpvm.repeat`", "one outside it")
        array = across_port(array)


def _check_median(op: Operation, constants: set[SSAValue]) -> None:
    """`constants` gathers the values that unrolling makes known."""
    known = constants.issuperset(op.operands)
    if op.has_trait(ConstantLike) or (known and isinstance(op, ScalarOp | RangeOp | ReadOp)) or isinstance(op, TableOp):
        constants.update(op.results)
    if isinstance(op, RangeOp) and isinstance(parent := op.parent_op(), ReduceOp):
        expect(known or parent.reduction is not Reduction.median, "constant bounds in a median", "run-time ones")
