"""Makes a module of a part of a pipeline, which is then compiled for its device like any other program."""

from collections.abc import Collection, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from lamina.dialects import facts, image, labels
from lamina.dialects.directives import Directive, Kind, directives_of, set_directives
from lamina.dialects.hpvm import NodeOp
from lamina.dialects.image import ArrayType, LaunchOp, ReadOp, ScalarOp, StageOp, kernels_in
from lamina.dialects.upstream.defining import constant_of
from lamina.errors import Error, diagnostic
from lamina.passes.hpvm.mapping.flows import extents_of, source_of
from lamina.scalars import BOOL, F32, I64
from lamina.signature import Extent, Parameter, Signature

_MAX_TERMS = 10_000
_PLACING = ("compute_at", "store_at", "compute_inline", "store_in", "fold_storage", "reorder_storage", "bound")


def formula(value: SSAValue | int, names: Mapping[SSAValue, str]) -> Extent:
    """The value as the runtime computes it between parts, from those that have names."""
    allowance = iter(range(_MAX_TERMS))

    def written(value: SSAValue) -> Extent:
        op, is_short = value.owner, next(allowance, None) is not None
        if value in names:
            return names[value]
        if (number := constant_of(value)) is not None:
            type = image.ELEMENTS[value.type]
            return [f"to_{type.name}", number] if type in (BOOL, F32) else number
        if isinstance(op, ReadOp) and not op.indices and source_of(op.array) in names:
            return names[source_of(op.array)]
        if isinstance(op, ScalarOp) and is_short:
            return [op.OPERATION.name, *map(written, op.arguments)]
        cause = "an extent or a loop's test that passes between devices must be short arithmetic on scalars"
        raise Error(diagnostic(cause, help="put the nodes around it on one device"))

    return value if isinstance(value, int) else written(value)


def part_module(whole: ModuleOp, node: NodeOp, names: Mapping[SSAValue, str]) -> tuple[ModuleOp, list[SSAValue]]:
    """It takes the node's ops. Gives the values that are its parameters too; after them come the program's sizes."""
    signature, old = facts.signature(whole), node.body.block
    declared = {parameter.name: parameter for parameter in signature.parameters}
    ports = {port: names[source_of(value)] for port, value in zip(old.args, node.inputs, strict=True)}
    scalars: dict[SSAValue, str] = {port: name for port, name in ports.items() if not isinstance(port.type, ArrayType)}
    launched = {op.kernel.string_value() for op in node.walk() if isinstance(op, LaunchOp)}

    def parameter(name: str, value: SSAValue) -> Parameter:
        if not isinstance(value.type, ArrayType):
            return Parameter(name, I64)
        extents = tuple(formula(extent, scalars) for extent in extents_of(value))
        return Parameter(name, value.type.element, extents, dense=bool(extents and launched))

    inputs = [port for port, name in ports.items() if name not in signature.sizes]
    parameters = tuple(declared.get(ports[port]) or parameter(ports[port], port) for port in inputs)
    results = [*node.output.values]
    outputs = tuple(parameter(names[output], value) for output, value in zip(node.results, results, strict=True))
    exported = {owner.label.data for value in results if isinstance(owner := image.origin(value).owner, StageOp)}
    stages = {op.label.data for op in node.walk() if isinstance(op, StageOp)}

    block = Block()
    arguments = {p.name: _argument(block, p, port) for p, port in zip(parameters, inputs, strict=True)}
    for size in signature.sizes:
        arguments[size] = block.insert_arg(i64, len(block.args))
        labels.name_counter(arguments[size], size)
    for port, name in ports.items():
        port.replace_all_uses_with(arguments[name])
    old.erase_op(node.output)
    members: list[Operation] = [*map(old.detach_op, [*old.ops])]
    block.add_ops([*members, ReturnOp(*results)])

    function = FuncOp(signature.name, (block.arg_types, [value.type for value in results]), Region(block))
    module = ModuleOp([function, *(each.clone() for name, each in kernels_in(whole).items() if name in launched)])
    module.attributes |= {
        k: v for k, v in whole.attributes.items() if k in (facts.LEVEL, facts.ERRORS, facts.STRICT_FP)
    }
    facts.put(module, facts.SIGNATURE, Signature(signature.name, parameters, outputs, signature.sizes).to_data())
    facts.put(module, facts.PART, True)
    for attribute in facts.SCHEDULES.values():
        set_directives(module, _schedule(directives_of(whole, attribute), stages, exported), attribute)
    return module, [source_of(node.inputs[port.index]) for port in inputs]


def _argument(block: Block, parameter: Parameter, port: SSAValue) -> SSAValue:
    """An array with no axes comes as a number."""
    is_boxed = isinstance(port.type, ArrayType) and not parameter.extents
    argument = block.insert_arg(
        image.ELEMENT_TYPES[parameter.element.reads_as] if is_boxed else port.type, len(block.args)
    )
    argument.name_hint = port.name_hint
    if not is_boxed:
        return argument
    block.add_op(box := StageOp(f"{parameter.name}.given", parameter.element, [], Block([image.YieldOp(argument)])))
    return box.result


def _schedule(directives: Sequence[Directive], stages: Collection[str], exported: Collection[str]) -> list[Directive]:
    """Those of the part's stages; but only the estimates, if they could count on something that the cut has changed."""

    def is_own(label: str) -> bool:
        return any(owner in stages for owner in labels.owners(label))

    def is_tied(directive: Directive) -> bool:
        is_moved = directive.name in _PLACING and directive.stage in exported
        return (
            is_moved or not all(map(is_own, directive.names(Kind.stage))) or bool(directive.host and len(exported) > 1)
        )

    own = [directive for directive in directives if not directive.stage or is_own(directive.stage)]
    return [directive for directive in own if not directive.stage] if any(map(is_tied, own)) else own
