"""Takes apart a pipeline that runs a network: into the network, and a pipeline that makes the network's inputs."""

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from lamina.dialects import facts
from lamina.dialects.image.formulas import formula
from lamina.dialects.tensor.building import tensor_parameter
from lamina.dialects.tensor.ops import RunOp
from lamina.dialects.tensor.types import sizes_in, type_of
from lamina.errors import Error, diagnostic
from lamina.frontends.composites import Names
from lamina.frontends.lam.limits import MAX_EXTENT_TERMS
from lamina.passes.hpvm.from_image import callee_of
from lamina.signature import Extent, Parameter, Signature


def runs_network(module: ModuleOp) -> bool:
    return any(isinstance(op, RunOp) for op in module.walk())


def network_alone(module: ModuleOp) -> ModuleOp:
    """A copy whose entry point is the network."""
    calls = _calls_to_network(module := _unscheduled(module))
    network = _function(module, callee_of(calls[-1]))
    for call in calls:
        Rewriter.erase_op(_holder(call))
    network.sym_visibility = None
    facts.put(module, facts.SIGNATURE, _signature(network).to_data())
    return module


def feeder(module: ModuleOp) -> ModuleOp:
    """A copy that stops before the network, and has the network's inputs as its outputs."""
    calls, signature = _calls_to_network(module := _unscheduled(module)), facts.signature(module)
    network = _function(module, callee_of(calls[-1]))
    facts.put(module, facts.SIGNATURE, signature._replace(outputs=_inputs(module, network, calls)).to_data())
    results: Sequence[SSAValue] = calls[-1].operands[: len(network.args)]
    for call in reversed(calls):
        function = _holder(call)
        while call.next_op:
            Rewriter.erase_op(cast(Operation, function.body.block.last_op))
        if isinstance(call, CallOp):
            function.body.block.add_op(shorter := CallOp(call.callee, call.operands, [each.type for each in results]))
            results = shorter.results
        Rewriter.erase_op(call)
        function.body.block.add_op(ReturnOp(*results))
        function.update_function_type()
    Rewriter.erase_op(network)
    return module


def with_network(module: ModuleOp, alone: ModuleOp) -> ModuleOp:
    """A copy that runs the entry point of `alone` in the place of its own network."""
    name = facts.signature(alone).name
    old, new = _function(module := module.clone(), name), _function(alone, name).clone()
    new.sym_visibility = old.sym_visibility
    Rewriter.replace_op(old, new)
    return module


def _unscheduled(module: ModuleOp) -> ModuleOp:
    """A copy without the directives, which may name stages that are about to go."""
    for op in (module := module.clone(), *module.ops):
        for attribute in (*facts.SCHEDULES.values(), facts.WRITTEN_SCHEDULE):
            op.attributes.pop(attribute, None)
    return module


def _function(module: ModuleOp, name: str) -> FuncOp:
    return next(op for op in module.ops if isinstance(op, FuncOp) and op.sym_name.data == name)


def _holder(call: Operation) -> FuncOp:
    return cast(FuncOp, call.parent_op())


def _calls_to_network(module: ModuleOp) -> list[Operation]:
    """From the one in the entry point down to the network's own."""
    calls, found = list[Operation](), [op for op in module.walk() if isinstance(op, RunOp)]
    while len(found) == 1 and isinstance(function := found[0].parent_op(), FuncOp) and found[0] not in calls:
        calls.insert(0, found[0])
        if (name := function.sym_name.data) == facts.signature(module).name:
            return calls
        found = [op for op in module.walk() if isinstance(op, CallOp) and callee_of(op) == name]
    raise _refusal(module, "must run one network once, outside any `repeat` or other network")


def _signature(network: FuncOp) -> Signature:
    names, end = Names(*(sizes := sizes_in([*map(type_of, network.args)]))), cast(ReturnOp, network.get_return_op())
    inputs = [tensor_parameter(names.fresh(each.name_hint or "input"), type_of(each)) for each in network.args]
    outputs = [tensor_parameter(names.fresh("output"), type_of(each)) for each in end.operands]
    return Signature(network.sym_name.data, tuple(inputs), tuple(outputs), tuple(sizes))


def _inputs(module: ModuleOp, network: FuncOp, calls: Sequence[Operation]) -> tuple[Parameter, ...]:
    """The network's, with their extents in terms of the entry point's sizes and parameters."""
    outer, inner = facts.signature(module), _signature(network)
    own_names = [*(parameter.name for parameter in outer.parameters), *outer.sizes]
    known = dict[SSAValue, Extent](zip(_holder(calls[0]).args, own_names, strict=True))
    for call in calls[:-1]:
        for argument, operand in zip(_function(module, callee_of(call)).args, call.operands, strict=True):
            if (found := formula(operand, known, MAX_EXTENT_TERMS)) is not None:
                known[argument] = found
    given = zip(inner.sizes, calls[-1].operands[len(network.args) :], strict=True)
    sizes = {name: found for name, value in given if (found := formula(value, known, MAX_EXTENT_TERMS)) is not None}
    if len(sizes) < len(inner.sizes) or not all(parameter.is_array for parameter in inner.parameters):
        raise _refusal(module, f"must give its network only arrays, with at most {MAX_EXTENT_TERMS} terms in an extent")
    names = Names(*own_names)
    return tuple(
        Parameter(names.fresh(each.name), each.element, tuple(_substituted(extent, sizes) for extent in each.extents))
        for each in inner.parameters
    )


def _substituted(extent: Extent, sizes: Mapping[str, Extent]) -> Extent:
    if isinstance(extent, list):
        return [extent[0], *(_substituted(operand, sizes) for operand in extent[1:])]
    return sizes[extent] if isinstance(extent, str) else extent


def _refusal(module: ModuleOp, rule: str) -> Error:
    way_out = 'quantize each network as the entry point, and call the result with `network NAME = load "FILE.mlir"`'
    return Error(diagnostic(f"to be quantized, `{facts.signature(module).name}` {rule}", help=way_out))
