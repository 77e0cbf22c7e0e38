"""`affine`: loops, conditions and accesses whose bounds and subscripts are affine maps of their operands.

A map's operands are its dims and then its symbols.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import ClassVar, NamedTuple, Self, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    I64,
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    UnitAttr,
    VectorType,
    i32,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Dialect, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsTerminator,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)
from xdsl.utils.exceptions import VerifyException

from lamina.dialects.syntax import write
from lamina.dialects.upstream import affine_syntax as maps
from lamina.dialects.upstream import clauses
from lamina.dialects.upstream.clauses import INDEX, PAREN
from lamina.dialects.upstream.defining import (
    ATOMIC_KINDS,
    SEGMENT_SIZES,
    check,
    element_of,
    operation,
    require,
    segment_sizes,
    verify_atomic_kind,
)


def _arity(attribute: AffineMapAttr | AffineSetAttr) -> int:
    return attribute.data.num_dims + attribute.data.num_symbols


@cache
def _step(number: int) -> Attribute:
    return IntegerAttr(number, INDEX)


def _verify_operands(map: AffineMapAttr, operands: Sequence[SSAValue]) -> None:
    check(len(operands) == _arity(map), "operand count and affine map dimension and symbol count must match")


@operation
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends the body of an `affine` op, and gives its results, or what it carries or reduces."""

    name = "affine.yield"
    traits = traits_def(IsTerminator(), Pure())

    def verify_(self) -> None:
        if not isinstance(parent := self.parent_op(), ForOp | IfOp | ParallelOp):
            raise VerifyException("only terminates affine.if/for/parallel regions")
        results = parent.result_types
        check(
            len(results) == len(self.operands), "parent of yield must have same number of results as the yield operands"
        )
        check(results == self.operand_types, "types mismatch between yield op and its parent")


@operation
class ForOp(IRDLOperation):
    """Counts from the greatest result of one map up to, and short of, the least result of another."""

    name = "affine.for"
    lower_operands = var_operand_def(IndexType)
    upper_operands = var_operand_def(IndexType)
    inits = var_operand_def()
    res = var_result_def()
    lower_map = prop_def(AffineMapAttr, prop_name="lowerBoundMap")
    upper_map = prop_def(AffineMapAttr, prop_name="upperBoundMap")
    step = prop_def(IntegerAttr)
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(SingleBlockImplicitTerminator(YieldOp), RecursiveMemoryEffect())

    def __post_init__(self) -> None:
        has_maps = all(isinstance(self.properties.get(f"{end}BoundMap"), AffineMapAttr) for end in ("lower", "upper"))
        if SEGMENT_SIZES not in self.properties and has_maps:
            lower, upper = _arity(self.lower_map), _arity(self.upper_map)
            self.properties[SEGMENT_SIZES] = segment_sizes(lower, upper, len(self.operands) - lower - upper)
        super().__post_init__()

    def verify_(self) -> None:
        require(self.step.value.data > 0, "step to be representable as a positive signed integer", self.step.value.data)
        for map, operands in ((self.lower_map, self.lower_operands), (self.upper_map, self.upper_operands)):
            _verify_operands(map, operands)
            require(len(map.data.results) > 0, "a bound with at least one result", map)
        block, carried = self.body.block, list(self.res.types)
        require([init.type for init in self.inits] == carried, "an initial value for each result", len(self.inits))
        require(list(block.arg_types) == [INDEX, *carried], "an index and the carried values", *block.arg_types)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.body.block.args[0], " = ")
        maps.write_bound(printer, self.lower_map, self.lower_operands, "max")
        printer.print_string(" to ")
        maps.write_bound(printer, self.upper_map, self.upper_operands, "min")
        if self.step.value.data != 1:
            printer.print_string(f" step {self.step.value.data}")
        clauses.write_carried(printer, self, self.inits)
        clauses.write_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(INDEX)
        parser.parse_optional_location()
        parser.parse_punctuation("=")
        lower_map, lower_operands = maps.parse_bound(parser, "max")
        parser.parse_keyword("to")
        upper_map, upper_operands = maps.parse_bound(parser, "min")
        step = parser.parse_integer() if parser.parse_optional_keyword("step") else 1
        carried, inits = clauses.parse_carried(parser)
        return cls.create(
            operands=[*lower_operands, *upper_operands, *inits],
            result_types=[init.type for init in inits],
            properties={"lowerBoundMap": lower_map, "upperBoundMap": upper_map, "step": _step(step)},
            regions=[clauses.parse_body(parser, YieldOp, [counter, *carried])],
            attributes=parser.parse_optional_attr_dict(),
        )


@operation
class ParallelOp(IRDLOperation):
    """A nest of loops whose rounds may run in any order. Each result reduces what the rounds yield."""

    name = "affine.parallel"
    map_operands = var_operand_def(IndexType)
    res = var_result_def()
    lower_map = prop_def(AffineMapAttr, prop_name="lowerBoundsMap")
    lower_groups = prop_def(DenseIntOrFPElementsAttr[I32], prop_name="lowerBoundsGroups")
    upper_map = prop_def(AffineMapAttr, prop_name="upperBoundsMap")
    upper_groups = prop_def(DenseIntOrFPElementsAttr[I32], prop_name="upperBoundsGroups")
    step_attrs = prop_def(ArrayAttr[IntegerAttr], prop_name="steps")
    reduction_attrs = prop_def(ArrayAttr[IntegerAttr], prop_name="reductions")
    body = region_def("single_block")
    traits = traits_def(SingleBlockImplicitTerminator(YieldOp), RecursiveMemoryEffect())

    @classmethod
    def of(
        cls,
        lower_maps: Sequence[AffineMap],
        lower_operands: Sequence[SSAValue],
        upper_maps: Sequence[AffineMap],
        upper_operands: Sequence[SSAValue],
        steps: Sequence[int],
        body: Region,
        reductions: Sequence[str] = (),
        result_types: Sequence[Attribute] = (),
    ) -> Self:
        """Each loop has two maps. Those of one side share their operands. `reductions` are among `ATOMIC_KINDS`."""
        properties: dict[str, Attribute] = {
            "steps": ArrayAttr(IntegerAttr(step, i64) for step in steps),
            "reductions": ArrayAttr(IntegerAttr(ATOMIC_KINDS.index(kind), i64) for kind in reductions),
        }
        for side, group in (("lower", lower_maps), ("upper", upper_maps)):
            space = (group[0].num_dims, group[0].num_symbols) if group else (0, 0)
            results = tuple(result for map in group for result in map.results)
            sizes = [len(map.results) for map in group]
            properties[f"{side}BoundsMap"] = AffineMapAttr(AffineMap(*space, results))
            properties[f"{side}BoundsGroups"] = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(sizes)]), sizes)
        operands = [*lower_operands, *upper_operands]
        return cls.create(operands=operands, result_types=result_types, properties=properties, regions=[body])

    @property
    def lower_operands(self) -> Sequence[SSAValue]:
        return self.map_operands[: _arity(self.lower_map)]

    @property
    def upper_operands(self) -> Sequence[SSAValue]:
        return self.map_operands[_arity(self.lower_map) :]

    @property
    def lower_maps(self) -> list[AffineMap]:
        return _grouped(self.lower_map.data, self.lower_groups.get_values())

    @property
    def upper_maps(self) -> list[AffineMap]:
        return _grouped(self.upper_map.data, self.upper_groups.get_values())

    @property
    def steps(self) -> list[int]:
        return [step.value.data for step in self.step_attrs]

    @property
    def reductions(self) -> list[str]:
        return [ATOMIC_KINDS[kind.value.data] for kind in self.reduction_attrs]

    def verify_(self) -> None:
        counters = self.body.block.arg_types
        require(all(type == INDEX for type in counters), "index arguments", *counters)
        for map, groups in ((self.lower_map, self.lower_groups), (self.upper_map, self.upper_groups)):
            sizes = groups.get_values()
            check(
                len(counters) == len(sizes) == len(self.steps),
                "the number of region arguments, of map groups for lower and upper bounds, and of steps must all match",
            )
            is_whole = sum(sizes) == len(map.data.results) and all(size > 0 for size in sizes)
            require(is_whole, f"groups that share out the results of {map}", list(sizes))
        _verify_operands(self.upper_map, self.upper_operands)
        _verify_operands(self.lower_map, self.lower_operands)
        require(all(step > 0 for step in self.steps), "positive steps", self.steps)
        check(len(self.reduction_attrs) == len(self.res), "a reduction must be specified for each output")
        for kind, type in zip(self.reduction_attrs, self.res.types, strict=True):
            verify_atomic_kind(kind, type)

    def print(self, printer: Printer) -> None:
        write(printer, " (", self.body.block.args, ") = ")
        maps.write_bound_groups(printer, self.lower_maps, self.lower_operands, "max")
        printer.print_string(" to ")
        maps.write_bound_groups(printer, self.upper_maps, self.upper_operands, "min")
        if any(step != 1 for step in self.steps):
            printer.print_string(f" step ({', '.join(map(str, self.steps))})")
        if self.res:
            kinds = ", ".join(f'"{kind}"' for kind in self.reductions)
            printer.print_string(f" reduce ({kinds})")
            clauses.write_results(printer, self)
        clauses.write_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_kind() -> str:
            start = parser.pos
            if (kind := parser.parse_str_literal()) not in ATOMIC_KINDS:
                parser.raise_error(f'invalid reduction value: "{kind}"', start)
            return kind

        counters = clauses.parse_counters(parser)
        parser.parse_punctuation("=")
        lower, lower_operands, lower_sizes = maps.parse_bound_groups(parser, "max")
        parser.parse_keyword("to")
        upper, upper_operands, upper_sizes = maps.parse_bound_groups(parser, "min")
        steps, kinds = [1] * len(counters), list[str]()
        if parser.parse_optional_keyword("step"):
            steps = parser.parse_comma_separated_list(PAREN, parser.parse_integer)
        if parser.parse_optional_keyword("reduce"):
            kinds = parser.parse_comma_separated_list(PAREN, parse_kind)
        types = clauses.parse_results(parser)
        bounds = _grouped(lower.data, lower_sizes), lower_operands, _grouped(upper.data, upper_sizes), upper_operands
        loop = cls.of(*bounds, steps, clauses.parse_body(parser, YieldOp, counters), kinds, types)
        loop.attributes = parser.parse_optional_attr_dict()
        return loop


def _grouped(map: AffineMap, sizes: Sequence[int]) -> list[AffineMap]:
    ends = zip(sizes, accumulate(sizes), strict=True)
    return [AffineMap(map.num_dims, map.num_symbols, map.results[end - size : end]) for size, end in ends]


@operation
class IfOp(IRDLOperation):
    """Runs its first region if the operands lie in an integer set, and otherwise its second, if it has a block."""

    name = "affine.if"
    args = var_operand_def(IndexType)
    res = var_result_def()
    condition = prop_def(AffineSetAttr)
    then_region = region_def("single_block")
    else_region = region_def()
    traits = traits_def(SingleBlockImplicitTerminator(YieldOp), RecursiveMemoryEffect())

    def verify_(self) -> None:
        is_whole = len(self.args) == _arity(self.condition)
        check(is_whole, "operand count and condition integer set dimension and symbol count must match")
        clauses.verify_branches(self)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        maps.write_applied(printer, self.condition, self.args)
        clauses.write_results(printer, self, enclosed=False)
        clauses.write_branches(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, operands = maps.parse_applied(parser, AffineSetAttr)
        return cls.create(
            operands=operands,
            properties={"condition": condition},
            result_types=clauses.parse_results(parser),
            regions=clauses.parse_branches(parser, YieldOp),
            attributes=parser.parse_optional_attr_dict(),
        )


class MapOp(IRDLOperation):
    """An index that is computed from the results of a map."""

    args = var_operand_def(IndexType)
    result = result_def(IndexType)
    map = prop_def(AffineMapAttr)
    traits = traits_def(Pure())

    @classmethod
    def of(cls, map: AffineMap, operands: Sequence[SSAValue]) -> Self:
        return cls.create(operands=operands, result_types=[INDEX], properties={"map": AffineMapAttr(map)})

    def verify_(self) -> None:
        _verify_operands(self.map, self.args)
        if isinstance(self, ApplyOp):
            check(len(self.map.data.results) == 1, "mapping must produce one value")
        check(len(self.map.data.results) > 0, "affine map expect at least one result")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        maps.write_applied(printer, self.map, self.args)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        map, operands = maps.parse_applied(parser, AffineMapAttr)
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=operands, result_types=[INDEX], properties={"map": map}, attributes=attributes)


@operation
class ApplyOp(MapOp):
    """The one result of a map."""

    name = "affine.apply"


@operation
class MinOp(MapOp):
    """The least result of a map."""

    name = "affine.min"


@operation
class MaxOp(MapOp):
    """The greatest result of a map."""

    name = "affine.max"


class AccessOp(IRDLOperation):
    """Touches `memref` at the results of `map`, whose operands are `indices`."""

    STORES: ClassVar[bool] = False
    IS_VECTOR: ClassVar[bool] = False
    map = prop_def(AffineMapAttr)

    def _accessed(self) -> tuple[SSAValue, Sequence[SSAValue], Attribute | None]:
        """The memref, the map's operands, and the type that is loaded or stored."""
        operands = self.operands
        moved = operands[0].type if self.STORES else self.results[0].type if self.results else None
        return operands[int(self.STORES)], operands[self.STORES + 1 :], moved

    def verify_(self) -> None:
        memref, indices, moved = self._accessed()
        type = cast(MemRefType, memref.type)
        check(len(self.map.data.results) == type.get_num_dims(), "affine map num results must equal memref rank")
        check(len(indices) == _arity(self.map), "expects as many subscripts as affine map inputs")
        if moved is not None and self.IS_VECTOR:
            check(element_of(moved) == type.element_type, "requires memref and vector types of the same elemental type")
        elif moved is not None:
            what = "value to store must have the same type as" if self.STORES else "result type must match"
            check(moved == type.element_type, f"{what} memref element type")

    def print(self, printer: Printer) -> None:
        memref, indices, moved = self._accessed()
        subscripts = ", ".join(maps.spell_inline(printer, self.map.data, indices))
        write(printer, " ", self.operands[: self.STORES + 1], f"[{subscripts}]")
        if moved is None:
            clauses.write_prefetch_hints(printer, self)
        write(printer, self.attributes, " : ", memref.type)
        if moved is not None and self.IS_VECTOR:
            write(printer, ", ", moved)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand() if cls.STORES else None
        if value:
            parser.parse_punctuation(",")
        memref = parser.parse_unresolved_operand()
        map, indices = maps.parse_subscripts(parser)
        hints = clauses.parse_prefetch_hints(parser) if issubclass(cls, PrefetchOp) else {}
        attributes = parser.parse_optional_attr_dict()
        type = clauses.parse_memref_type(parser)
        moved = parser.parse_type() if cls.IS_VECTOR and parser.parse_punctuation(",") else type.element_type
        stored = [parser.resolve_operand(value, moved)] if value else []
        return cls.create(
            operands=[*stored, parser.resolve_operand(memref, type), *indices],
            result_types=[] if value or hints else [moved],
            properties={"map": map, **hints},
            attributes=attributes,
        )


@operation
class LoadOp(AccessOp):
    """Reads an element."""

    name = "affine.load"
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def()
    traits = traits_def(MemoryReadEffect())


@operation
class StoreOp(AccessOp):
    """Writes an element."""

    name = "affine.store"
    STORES: ClassVar[bool] = True
    value = operand_def()
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())


@operation
class VectorLoadOp(AccessOp):
    """Reads a vector of neighbouring elements."""

    name = "affine.vector_load"
    IS_VECTOR: ClassVar[bool] = True
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def(VectorType)
    traits = traits_def(MemoryReadEffect())


@operation
class VectorStoreOp(AccessOp):
    """Writes a vector of neighbouring elements."""

    name = "affine.vector_store"
    STORES: ClassVar[bool] = True
    IS_VECTOR: ClassVar[bool] = True
    value = operand_def(VectorType)
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())


@operation
class PrefetchOp(AccessOp):
    """A hint that an element will soon be used."""

    name = "affine.prefetch"
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    isWrite = prop_def(BoolAttr)
    localityHint = prop_def(IntegerAttr[I32])
    isDataCache = prop_def(BoolAttr)

    def verify_(self) -> None:
        super().verify_()
        require(0 <= self.localityHint.value.data <= 3, "a locality from 0 to 3", self.localityHint.value.data)


def _verify_basis(static: Sequence[int], dynamic: Sequence[SSAValue], indices: int) -> None:
    check(
        indices - len(static) in (0, 1) and indices > 0,
        "should have an index for each basis element, and up to one more",
    )
    check(static.count(DYNAMIC_INDEX) == len(dynamic), "mismatch between dynamic and static basis")
    check(all(size > 0 or size == DYNAMIC_INDEX for size in static), "no basis element may be statically non-positive")


@operation
class DelinearizeIndexOp(IRDLOperation):
    """The digits of an index in a mixed radix, most significant first."""

    name = "affine.delinearize_index"
    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    multi_index = var_result_def(IndexType)
    static_basis = prop_def(DenseArrayBase[I64])
    traits = traits_def(Pure())

    @property
    def basis(self) -> list[SSAValue | int]:
        return clauses.mixed(self.static_basis.get_values(), self.dynamic_basis)

    def verify_(self) -> None:
        _verify_basis(self.static_basis.get_values(), self.dynamic_basis, len(self.results))

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.linear_index, " into ")
        clauses.write_mixed(printer, self.basis)
        write(printer, self.attributes, " : ")
        clauses.write_types(printer, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index = parser.parse_operand(INDEX)
        parser.parse_keyword("into")
        static, dynamic = clauses.parse_mixed(parser, PAREN)
        return cls.create(
            operands=[index, *dynamic],
            properties={"static_basis": static},
            attributes=parser.parse_optional_attr_dict(),
            result_types=clauses.parse_types(parser),
        )


@operation
class LinearizeIndexOp(IRDLOperation):
    """The index that has these digits in a mixed radix."""

    name = "affine.linearize_index"
    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    linear_index = result_def(IndexType)
    static_basis = prop_def(DenseArrayBase[I64])
    disjoint = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure())

    @property
    def basis(self) -> list[SSAValue | int]:
        return clauses.mixed(self.static_basis.get_values(), self.dynamic_basis)

    def verify_(self) -> None:
        _verify_basis(self.static_basis.get_values(), self.dynamic_basis, len(self.multi_index))

    def print(self, printer: Printer) -> None:
        write(printer, " disjoint [" if self.disjoint else " [", self.multi_index, "] by ")
        clauses.write_mixed(printer, self.basis)
        write(printer, self.attributes, " : index")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flags = {"disjoint": UnitAttr()} if parser.parse_optional_keyword("disjoint") else {}
        indices = clauses.parse_indices(parser)
        parser.parse_keyword("by")
        static, dynamic = clauses.parse_mixed(parser, PAREN)
        return cls.create(
            operands=[*indices, *dynamic],
            properties={"static_basis": static, SEGMENT_SIZES: segment_sizes(len(indices), len(dynamic)), **flags},
            attributes=parser.parse_optional_attr_dict(),
            result_types=clauses.parse_types(parser),
        )


class MapUse(NamedTuple):
    """A map or a set, with its operands."""

    attribute: AffineMapAttr | AffineSetAttr
    operands: Sequence[SSAValue]


def map_uses(op: Operation) -> list[MapUse]:
    """In the order of the op's operands."""
    match op:
        case AccessOp():
            return [MapUse(op.map, op.operands[op.STORES + 1 :])]
        case MapOp():
            return [MapUse(op.map, op.operands)]
        case IfOp():
            return [MapUse(op.condition, op.operands)]
        case ForOp() | ParallelOp():
            middle, operands = _arity(op.lower_map), tuple(op.operands)
            ends = operands[middle : middle + _arity(op.upper_map)]
            return [MapUse(op.lower_map, operands[:middle]), MapUse(op.upper_map, ends)]
        case _:
            return []


Affine = Dialect(
    "affine",
    [
        *(ForOp, ParallelOp, IfOp, YieldOp, ApplyOp, MinOp, MaxOp),
        *(LoadOp, StoreOp, VectorLoadOp, VectorStoreOp, PrefetchOp, DelinearizeIndexOp, LinearizeIndexOp),
    ],
)
