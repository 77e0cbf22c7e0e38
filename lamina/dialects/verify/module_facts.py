"""Checks the form of the module's `lamina.*` attributes, which the passes and the runtime take on trust."""

import re
from collections.abc import Collection
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from lamina.dialects import facts
from lamina.dialects.checks import expect, expect_types, fail, listed
from lamina.dialects.directives import FORMS, directives_of
from lamina.dialects.hpvm import NodeOp
from lamina.dialects.image import ELEMENT_TYPES, ArrayType
from lamina.dialects.image.types import MAX_RANK
from lamina.dialects.tensor.building import entry_network, tensor_parameter
from lamina.dialects.tensor.types import from_attribute, sizes_in
from lamina.scalars import OPERATIONS, Element
from lamina.signature import Extent, Parameter, Signature
from lamina.target import Device

_PARAMETER = {"name": str, "element": str, "extents": list}
_FORMS: dict[str, Any] = {
    facts.LEVEL: str,
    facts.STRICT_FP: bool,
    facts.WEIGHTS: str,
    facts.ERRORS: [str],
    facts.TARGET: {"triple": str, "cpu": str, "features": str, "scalar": bool},
    facts.SIGNATURE: {"name": str, "parameters": [_PARAMETER], "outputs": [_PARAMETER], "sizes": [str]},
}
_PLACE = [str, int, int, int, str]
_NUMBER = re.compile(r"-?(inf|\d+(\.\d*)?(e[+-]?\d+)?)")
_NOUNS: dict[type, str] = {
    str: "a string",
    int: "an integer",
    bool: "true or false",
    list: "a list",
    dict: "a dictionary",
}


def check_facts(module: ModuleOp) -> None:
    for name, form in _FORMS.items():
        if name in module.attributes:
            _check_form(facts.get(module, name), form, name)
    if (device := facts.get(module, facts.TARGET, {}).get("device")) is not None:
        _check_device(device)
    _check_table(module, facts.TARGETS, _FORMS[facts.TARGET])
    for op in module.walk() if facts.get(module, facts.LEVEL) in facts.UNSCHEDULED else [module]:
        _check_form(facts.get(op, facts.DEVICE, ""), str, facts.DEVICE)
        _check_table(op, facts.DEVICES, str)
        for name in (
            (*facts.SCHEDULES.values(), facts.WRITTEN_SCHEDULE) if isinstance(op, ModuleOp | FuncOp | NodeOp) else ()
        ):
            _check_schedule(op, name)
    level = facts.get(module, facts.LEVEL)
    expect(level in (None, *facts.LEVELS), f"a level ({listed(facts.LEVELS)})", level)
    if data := facts.get(module, facts.SIGNATURE):
        for parameter in data["parameters"] + data["outputs"]:
            element = parameter["element"]
            default = parameter.get("default", 0)
            expect(isinstance(default, int | float), "a number as a default", default)
            expect(element in Element.__members__, f"an element type ({listed(Element.__members__)})", element)
        signature = facts.signature(module)
        _check_signature(signature, is_kernel=module.parent is not None or facts.PART in module.attributes)
        if network := entry_network(module):
            _check_network_entry(network, signature)
        elif level in facts.UNSCHEDULED:
            _check_entry(module, signature)


def _check_form(data: Any, form: Any, path: str) -> None:
    """A form is a type, a list of the form of every item, or a dictionary of the forms of required entries."""
    kind: type = form if isinstance(form, type) else type(form)
    if type(data) is not kind:
        fail(f"{_NOUNS[kind]} as `{path}`", facts.to_attribute(data))
    if isinstance(form, list):
        for position, item in enumerate(data):
            _check_form(item, form[0], f"{path}[{position}]")
    elif isinstance(form, dict):
        for key, entry in cast(dict[str, Any], form).items():
            expect(key in data, f"`{key}` in `{path}`", "none")
            _check_form(data[key], entry, f"{path}.{key}")


def _check_table(op: Operation, name: str, form: Any) -> None:
    _check_form(table := facts.get(op, name, {}), dict, name)
    for key, entry in table.items():
        _check_form(entry, form, f"{name}.{key}")
        if isinstance(entry, dict) and "device" in entry:
            _check_device(entry["device"])


def _check_device(device: Any) -> None:
    _check_form(device, {name: type(value) for name, value in Device()._asdict().items()}, f"{facts.TARGET}.device")
    expect(len(device) == len(Device._fields), f"only a device's limits ({listed(Device._fields)})", ", ".join(device))
    expect(device["work_items"] > 0, "at least 1 as `work_items`", device["work_items"])
    expect(device["local_bytes"] >= 0, "at least 0 as `local_bytes`", device["local_bytes"])


def _check_schedule(op: Operation, name: str) -> None:
    _check_form(data := facts.get(op, name, []), [list], name)
    for item in data:
        if [*map(type, item)] != [str, int, str, list, list] or [*map(type, item[4])] not in ([], _PLACE):
            fail(f"[stage, definition, directive, arguments, place] in `{name}`", facts.to_attribute(item))
        expect({*map(type, item[3])} <= {str, int}, "names and integers as arguments", item[3])
    for directive in directives_of(op, name):
        expect(directive.name in FORMS, "the name of a directive", f"`{directive.name}`")
        expect(directive.kinds is not None, f"arguments that `{directive.name}` takes", directive)
        expect(directive.definition >= 0, "a definition's number", directive.definition)
        is_estimate = directive.name == "estimate"
        expect(is_estimate != bool(directive.stage), "a stage for any directive but `estimate`", directive)
        expect(not is_estimate or bool(_NUMBER.fullmatch(str(directive.args[1]))), "a number to estimate", directive)


def _check_signature(signature: Signature, is_kernel: bool) -> None:
    names = [*(parameter.name for parameter in signature.parameters), *signature.sizes]
    expect(len(set(names)) == len(names), "distinct names for the parameters and sizes", ", ".join(names))
    numbers = {*signature.sizes, *(parameter.name for parameter in signature.parameters if not parameter.extents)}
    for parameter in (*signature.parameters, *signature.outputs):
        expect(len(parameter.extents) <= MAX_RANK, f"at most {MAX_RANK} axes", len(parameter.extents))
        for extent in parameter.extents:
            _check_extent(extent, numbers)
    for size in () if is_kernel else signature.sizes:  # a launch passes a kernel's
        bound = any(size in parameter.extents for parameter in signature.parameters)
        expect(bound, f"an input with the size `{size}` as an extent", "none")


def _check_extent(extent: Extent, numbers: Collection[str]) -> None:
    match extent:
        case int() | float():
            pass
        case str():
            expect(extent in numbers, "a size or a scalar parameter in an extent", f"`{extent}`")
        case [str(name), *operands] if name in OPERATIONS and len(operands) == OPERATIONS[name].arity:
            for operand in operands:
                _check_extent(operand, numbers)
        case _:
            fail("a number, a name or [operation, operands...] as an extent", extent)


def _check_entry(module: ModuleOp, signature: Signature) -> None:
    functions = (op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration)
    if not (entry := next((op for op in functions if op.sym_name.data == signature.name), None)):
        fail(f"the signature's function, @{signature.name}", "none")

    def array(parameter: Parameter) -> ArrayType:
        return ArrayType.of(parameter.element, len(parameter.extents))

    inputs = [array(p) if p.extents else ELEMENT_TYPES[p.element.reads_as] for p in signature.parameters]
    sizes = [ELEMENT_TYPES[Element.i64]] * len(signature.sizes)
    expect_types(entry.args, [*inputs, *sizes], "the signature's parameters and sizes")
    returned = entry.get_return_op()
    expect_types(returned.operands if returned else (), [*map(array, signature.outputs)], "the signature's outputs")


def _check_network_entry(entry: FuncOp, signature: Signature) -> None:
    inputs, outputs = (
        [*map(from_attribute, types)] for types in (entry.function_type.inputs, entry.function_type.outputs)
    )
    for declared, types in ((signature.parameters, inputs), (signature.outputs, outputs)):
        found = [tensor_parameter(each.name, type) for each, type in zip(declared, types, strict=False)]
        expect(len(types) == len(declared) and found == [*declared], "the signature's tensors", entry.function_type)
    expect(sizes_in(inputs) == [*signature.sizes], "the signature's sizes", ", ".join(sizes_in(inputs)))
