"""Gives a plain module the flat buffers and the entry point that the image path has."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    TensorType,
    i64,
)
from xdsl.dialects.memref import GetGlobalOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator

from lamina.dialects import facts
from lamina.dialects.regions import blocks_of
from lamina.dialects.symbols import functions_of
from lamina.dialects.upstream.defining import SEGMENT_SIZES, bits_of, element_of, segment_sizes, with_element
from lamina.dialects.upstream.memref import AllocOp, GlobalOp
from lamina.dialects.verify import InvalidOp
from lamina.passes import ops
from lamina.passes.ops import Index, is_buffer, number_or_value
from lamina.passes.plain import flow, reshaping
from lamina.passes.plain.code import Code, mixed, shape_of
from lamina.passes.plain.lifetimes import place_deallocations
from lamina.passes.plain.views import View, converted, flat_type, stored
from lamina.signature import MAX_INDEX, Parameter, Signature

_ACCESSES = (
    *("memref.load", "memref.store", "memref.prefetch", "memref.atomic_rmw"),
    *("vector.load", "vector.store", "vector.maskedload", "vector.maskedstore", "vector.gather", "vector.scatter"),
)
_MAX_GLOBAL_BYTES = 64 << 20
_PASSING = ("scf.", "cf.", "func.")


class PlainFlattenPass(ModulePass):
    """Turns every memref into a place in a `memref<?xT>`, and the entry point into the one that its signature states.

    It takes `scf` and `memref` ops, not `affine` ones. Every buffer is dense, whatever layout its type declares.
    """

    name = "plain-flatten"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        signature, functions = facts.signature(op), functions_of(op)
        if facts.get(op, facts.GRAPH) and facts.target(op).device and any(p.memref for p in signature.outputs):
            raise InvalidOp(functions[signature.name], "cannot return a memref from a device; write to an argument")
        place_deallocations(op, functions)
        tables = {each.sym_name.data: _flatten_global(each) for each in op.ops if isinstance(each, GlobalOp)}
        for name, function in functions.items():
            flattening = _Flattening(function, tables)
            flattening.rewrite(signature if name == signature.name else None)
            if flattening.merges or facts.get(op, facts.OVERLAPPING):
                facts.put(op, facts.ALIASED, True)
        del op.attributes[facts.PLAIN]


def _flatten_global(op: Operation) -> MemRefType:
    """One that is `uninitialized` starts as zeros."""
    type, value = cast(MemRefType, op.properties["type"]), op.properties.get("initial_value")
    element: Any = stored(type.element_type)
    count = math.prod(type.get_shape())
    if count * bits_of(element) > 8 * _MAX_GLOBAL_BYTES:
        raise InvalidOp(op, f"is larger than {_MAX_GLOBAL_BYTES >> 20} MiB; pass such an array as an argument")
    flat = TensorType(element, [max(count, 1)])
    if value is None:
        raise InvalidOp(op, "is defined elsewhere, so it cannot be run; give it a value, or `uninitialized`")
    if not isinstance(value, DenseIntOrFPElementsAttr) or not count:
        value = DenseIntOrFPElementsAttr.from_list(flat, [0])
    elif element == type.element_type:
        value = DenseIntOrFPElementsAttr(flat, value.data)
    else:
        mask = 1 if type.element_type == ops.integer(1) else -1
        value = DenseIntOrFPElementsAttr.from_list(flat, [int(n) & mask for n in cast(Any, value).get_values()])
    op.properties |= {"type": (result := MemRefType(element, flat.shape)), "initial_value": value}
    return result


def _flat_types(types: Iterable[Attribute]) -> list[Attribute]:
    return [
        part
        for type in types
        for part in (View.part_types(cast(MemRefType, type)) if isinstance(type, MemRefType) else [type])
    ]


class _Flattening:
    """Of one function. `merges` says whether it gives a buffer a second name."""

    def __init__(self, function: func.FuncOp, tables: dict[str, MemRefType]) -> None:
        self._function, self._start, self._globals = function, function.body.blocks[0], dict[str, SSAValue]()
        self._tables, self._views, self._dead = tables, dict[SSAValue, View](), list[Operation]()
        self._outputs: list[SSAValue | None] | None = None
        self.merges = False

    def rewrite(self, signature: Signature | None) -> None:
        function = self._function
        blocks = [block for op in function.walk() for block in blocks_of(op)]
        arguments = [(block, block.args) for block in blocks if block.args]
        if signature:
            self._unpack_slots(signature)
        elif any(isinstance(output, MemRefType) for output in function.function_type.outputs):
            raise InvalidOp(function, "cannot return a memref, since it is recursive or too large to inline")
        else:
            function.properties.pop("arg_attrs", None)
        for block, old in arguments:
            if any(map(is_buffer, old)) and not (signature and block is self._start):
                self._rebind(old, (block.insert_arg(t, len(block.args)) for t in _flat_types(a.type for a in old)))
        self._visit(function)

        for op in self._dead:
            op.detach()
            op.drop_all_references()
        for block, old in arguments:
            for argument in old if len(block.args) > len(old) else ():
                block.erase_arg(argument)
        outputs = () if signature else function.function_type.outputs.data
        function.function_type = FunctionType.from_lists(self._start.arg_types, outputs)
        function.properties.pop("res_attrs", None)

    def _visit(self, parent: Operation) -> None:
        for block in (block for region in parent.regions for block in ops.reachable_blocks(region)):
            for op in list(block.ops):
                if isinstance(op, func.ReturnOp) and self._outputs is not None:
                    self._give_outputs(Code(op), op.operands, self._outputs)
                    self._dead.append(op)
                elif op.name in ("builtin.module", "gpu.module"):
                    raise InvalidOp(op, "cannot be run inside a function")
                elif any(map(is_buffer, (*op.operands, *op.results))):
                    self._dead.append(op)
                    op = self._replace(op, Code(op)) or op
                self._visit(op)

    def _rebind(self, old: Sequence[SSAValue], new: Iterator[SSAValue]) -> None:
        """Has the parts of each memref stand for it, and the copy of any other value."""
        for value in old:
            if isinstance(type := value.type, MemRefType):
                type, self.merges = cast(MemRefType, type), True
                self._views[value] = View.from_parts(type, list(islice(new, len(View.part_types(type)))))
            else:
                (copy := next(new)).name_hint = value.name_hint
                value.replace_all_uses_with(copy)

    def _parts(self, code: Code, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [part for v in values for part in (self._views[v].parts(code) if is_buffer(v) else [v])]

    def _replace(self, op: Operation, code: Code) -> Operation | None:
        """Adds what stands for the op. Gives the op that has taken over its regions, if any."""
        views, name = [self._views[value] for value in op.operands if is_buffer(value)], op.name
        if name in _ACCESSES:
            _access(code, op, views[0])
        elif name in reshaping.RULES:
            self._views[op.results[0]] = reshaping.RULES[name](code, op, views[0])
        elif name in ("memref.alloc", "memref.alloca"):
            self._views[op.results[0]] = _allocated(code, op)
        elif name == "memref.get_global":
            self._views[op.results[0]] = self._global(code, op)
        elif name == "memref.extract_strided_metadata":
            self._views[op.results[0]], numbers = reshaping.metadata(op, views[0])
            self._rebind(op.results[1:], map(code.index, numbers))
        elif name == "memref.dealloc":
            code.add(ops.create(name, [views[0].buffer]))
        elif name == "memref.copy":
            views[0].copy_to(code, views[1])
        elif name == "memref.dim":
            op.results[0].replace_all_uses_with(_extent(code, views[0], number_or_value(op.operands[1])))
        elif name == "memref.rank":
            op.results[0].replace_all_uses_with(code.index(len(views[0].sizes)))
        elif name == "memref.extract_aligned_pointer_as_index":
            op.results[0].replace_all_uses_with(code.make(name, [views[0].buffer], ops.INDEX))
        elif name == "arith.select":
            pairs = zip(views[0].parts(code), views[1].parts(code), strict=True)
            self._rebind(op.results, (code.make(name, [op.operands[0], *pair]) for pair in pairs))
        elif name.startswith(_PASSING) or op.has_trait(IsTerminator):
            return self._pass_parts(code, op)
        else:
            raise InvalidOp(op, "cannot be run")
        return None

    def _pass_parts(self, code: Code, op: Operation) -> Operation:
        properties = dict(op.properties)
        for name in properties.keys() & (SEGMENT_SIZES, "case_operand_segments"):
            sizes = cast(Any, properties[name]).get_values()
            operands = iter(op.operand_types[len(op.operands) - sum(sizes) :])
            properties[name] = segment_sizes(*(len(_flat_types(islice(operands, size))) for size in sizes))
        new = op.create(
            operands=self._parts(code, op.operands),
            result_types=_flat_types(op.result_types),
            properties=properties,
            attributes=op.attributes,
            successors=op.successors,
            regions=[op.detach_region(0) for _ in op.regions],
        )
        self._rebind(op.results, iter(code.add(new).results))
        return new

    def _global(self, code: Code, op: Operation) -> View:
        """A global has one name in a function, since later passes tell buffers apart by their names."""
        if (name := flow.symbol_of(op)) not in self._globals:
            assert self._start.first_op
            start = Code(self._start.first_op)
            table = start.add(GetGlobalOp(name, self._tables[name])).results[0]
            self._globals[name] = start.make("memref.cast", [table], flat_type(ops.element_of(table)))
        return View.dense(code, self._globals[name], shape_of(op.results[0]), op.results[0])

    def _unpack_slots(self, signature: Signature) -> None:
        """Appends the arguments that `signature.py` describes, and has them stand for the old ones."""
        block = self._start
        assert block.first_op
        code, old = Code(block.first_op), block.args

        def slot(type: Attribute, name: str) -> SSAValue:
            ops.name_after(argument := block.insert_arg(type, len(block.args)), name)
            return argument

        def index(name: str) -> SSAValue:
            return converted(code, slot(i64, name), ops.INDEX)

        def buffer(parameter: Parameter) -> SSAValue:
            return slot(flat_type(ops.stored_type(parameter.element)), parameter.name)

        memrefs: dict[SSAValue, tuple[Parameter, SSAValue, list[Index]]] = {}
        for argument, parameter in zip(old, signature.parameters, strict=True):
            if parameter.memref:
                first = buffer(parameter)
                memrefs[argument] = parameter, first, [index("stride") for _ in range(parameter.strided_axes)]
            else:
                type = ops.TYPES[parameter.element.reads_as] if parameter.element.is_float else i64
                argument.replace_all_uses_with(converted(code, slot(type, parameter.name), argument.type))
        outputs = [slot(flat_type(i64), p.name) if p.memref else buffer(p) for p in signature.outputs]
        given = {parameter.name for parameter in signature.parameters}
        self._outputs = [None if p.name in given else out for p, out in zip(signature.outputs, outputs, strict=True)]
        sizes: dict[object, Index] = {size: index(size) for size in signature.sizes}
        slot(i64, "threads")
        for argument, (parameter, first, strides) in memrefs.items():
            extents = [sizes.get(extent, cast(int, extent)) for extent in parameter.extents]
            self._views[argument] = (
                View(first, 0, extents, strides) if strides else View.dense(code, first, extents, argument)
            )

        unmarked, ranged = DictionaryAttr({}), DictionaryAttr({facts.RANGE: facts.to_attribute((0, MAX_INDEX))})
        others = len(block.args) - len(old) - len(sizes) - 1
        self._function.arg_attrs = ArrayAttr([*[unmarked] * others, *[ranged] * len(sizes), unmarked])

    def _give_outputs(self, code: Code, results: Sequence[SSAValue], outputs: Sequence[SSAValue | None]) -> None:
        for result, output in zip(results, outputs, strict=True):
            if output and is_buffer(result):
                is_whole = len(self._function.body.blocks) == 1 and isinstance(result.owner, AllocOp)
                _hand_over(code, self._views[result], View(output, 0, [], [1]), is_whole)
            elif output:
                View(output, 0, [], []).store(code, result, [])
        code.add(func.ReturnOp())


def _hand_over(code: Code, view: View, record: View, is_whole_allocation: bool) -> None:
    """Records the address and extents of a block that the caller will own: the memref's own if it can be, or a copy."""
    if not is_whole_allocation or facts.get(ops.owner(block := view.buffer), facts.RETURNED):
        block = code.make("memref.alloc", [code.index(code.product(*view.sizes))], view.buffer.type)
        view.copy_to(code, View.dense(code, block, view.sizes))
    facts.put(allocation := ops.owner(block), facts.RETURNED, True)
    assert allocation.next_op
    code = Code(allocation.next_op)  # so that the caller frees it after a failure too
    address = code.make("memref.extract_aligned_pointer_as_index", [block], ops.INDEX)
    for position, word in enumerate((address, *view.sizes)):
        record.store(code, code.index(word), [position])


def _allocated(code: Code, op: Operation) -> View:
    sizes, result = mixed(shape_of(op.results[0]), op.operands), op.results[0]
    buffer = code.make("memref.alloc", [code.index(code.product(*sizes))], flat_type(ops.element_of(result)))
    ops.owner(buffer).attributes, buffer.name_hint = op.attributes, result.name_hint
    return View.dense(code, buffer, sizes, result)


def _access(code: Code, op: Operation, view: View) -> None:
    start = next(position for position, operand in enumerate(op.operands) if is_buffer(operand))
    end, element = start + 1 + len(view.sizes), ops.element_of(view.buffer)
    position = code.index(view.position(code, [number_or_value(index) for index in op.operands[start + 1 : end]]))
    if "vector" in op.name and view.strides and view.strides[-1] != 1:
        code.require(code.test("eq", view.strides[-1], 1), "the last axis of a memref must be dense for this access")
    operands = [*op.operands[:start], view.buffer, position, *op.operands[end:]]
    if op.name.endswith(("store", "maskedload", "gather", "scatter")):
        place = 0 if start else -1
        operands[place] = converted(code, operands[place], element)
    types = [with_element(type, element) for type in op.result_types]
    properties = op.properties if op.name in ("memref.prefetch", "memref.atomic_rmw") else {}
    new = code.add(op.create(operands=operands, result_types=types, properties=properties))
    for old, loaded in zip(op.results, new.results, strict=True):
        loaded.name_hint = old.name_hint
        old.replace_all_uses_with(converted(code, loaded, element_of(old.type)))


def _extent(code: Code, view: View, axis: Index) -> SSAValue:
    if isinstance(axis, int) and 0 <= axis < len(view.sizes):
        return code.index(view.sizes[axis])
    extent = code.index(0)
    for position, size in enumerate(view.sizes):
        extent = code.make("arith.select", [code.test("eq", axis, position), code.index(size), extent])
    return extent
