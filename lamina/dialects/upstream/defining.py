"""What the definitions of several upstream dialects share."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, TypeVar, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FixedBitwidthType,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    ShapedType,
    Signedness,
    TensorType,
    UnrankedTensorType,
    VectorType,
    i32,
)
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.irdl import (
    AttrConstraint,
    BaseAccessor,
    IRDLOperation,
    OpDef,
    ParsePropInAttrDict,
    get_accessors_from_op_def,
)
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

_Op = TypeVar("_Op", bound=IRDLOperation)
SEGMENT_SIZES = "operandSegmentSizes"
ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
_LIKES = {"integer": "signless-integer-like", "float": "floating-point-like"}
_CONTAINERS = (VectorType, TensorType, UnrankedTensorType)


def operation(cls: type[_Op]) -> type[_Op]:
    """As `irdl_op_definition`, but compiles the `assembly_format` on first use, and may extend one of xDSL's ops.

    Code that was written for xDSL's op then knows this one too. The class's fields are added to xDSL's, or take the
    place of those of the same names. Its traits and syntax, if it has them, replace xDSL's, and so does its `verify_`.
    Properties that the format leaves out go in the attribute dictionary.
    """
    stock: type[IRDLOperation] | None = next(
        (base for base in cls.__bases__ if base is not IRDLOperation and _is_stock(base)), None
    )
    ours: Any = cls
    if stock:
        bases = tuple(base for base in cls.__bases__ if base is not stock) or (IRDLOperation,)
        ours = type(cls.__name__, bases, {"name": cls.name, **vars(cls)})
    definition = OpDef.from_pyrdl(ours)
    if stock:
        inherited = stock.get_irdl_definition()
        definition = replace(
            definition,
            operands=list((dict(inherited.operands) | dict(definition.operands)).items()),
            results=list((dict(inherited.results) | dict(definition.results)).items()),
            regions=list((dict(inherited.regions) | dict(definition.regions)).items()),
            successors=inherited.successors,
            properties=inherited.properties | definition.properties,
            accessor_names=inherited.accessor_names | definition.accessor_names,
            options=inherited.options + definition.options,
            traits=definition.traits if hasattr(ours, "traits") else inherited.traits,
        )
    syntax, definition.assembly_format = definition.assembly_format, None
    for key, value in get_accessors_from_op_def(definition, ours.verify_).items():
        setattr(cls, key, value)
    if syntax:
        _set_format(cls, syntax, definition)
    return cls


def _is_stock(base: type) -> bool:
    return base.__module__.startswith("xdsl.") and "get_irdl_definition" in vars(base)


def _set_format(cls: Any, syntax: str, definition: OpDef) -> None:
    @cache
    def program() -> FormatProgram:
        return FormatProgram.from_str(syntax, replace(definition, options=[*definition.options, ParsePropInAttrDict()]))

    def parse(kind: type[IRDLOperation], parser: Parser) -> Operation:
        return program().parse(parser, kind)

    def print(op: IRDLOperation, printer: Printer) -> None:
        program().print(printer, op)

    cls.parse, cls.print = classmethod(parse), print


def define(name: str, doc: str, *bases: type[Operation], **fields: object) -> type[Operation]:
    """An op that differs from the rest of its family only in its name and `fields`."""
    title = name.rpartition(".")[2].title().replace("_", "") + "Op"
    constants = {field: ClassVar for field in fields if field.isupper()}
    members = {"name": name, "__doc__": doc, "__annotations__": constants, **fields}
    return operation(cast(type[IRDLOperation], type(title, bases, members)))


def described(stock: type[Operation], doc: str, **fields: object) -> type[Operation]:
    """One of xDSL's ops, with nothing changed but its description and perhaps its traits."""
    accessors = {
        key: value for key, value in vars(stock).items() if isinstance(value, BaseAccessor)
    }  # formats look there
    return type(stock.__name__, (stock,), {"__doc__": doc, **accessors, **fields})


class Isolated(IsolatedFromAbove):
    def verify(self, op: Operation) -> None:
        """The check of dominance sees to it, in a fraction of the time."""


@dataclass(frozen=True)
class Derived(AttrConstraint):
    """A type that follows from the op's other types, which `sources` name, so that its syntax can leave it out."""

    rule: Callable[[Any], Attribute] | Callable[[Any, Any], Attribute]
    sources: tuple[str, ...] = ("T",)

    def verify(self, attr: Attribute, constraint_context: Any) -> None:
        if all(constraint_context.get_variable(name) is not None for name in self.sources):
            require(attr == (expected := self.infer(constraint_context)), f"the type {expected}", attr)

    def can_infer(self, var_constraint_names: Set[str]) -> bool:
        return all(name in var_constraint_names for name in self.sources)

    def infer(self, context: Any) -> Attribute:
        return self.rule(*map(context.get_variable, self.sources))

    def mapping_type_vars(self, type_var_mapping: Mapping[Any, Any]) -> "Derived":
        return self


@cache
def segment_sizes(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)


def element_of(type: Attribute) -> Attribute:
    """The type of a lane, or a scalar type itself."""
    return cast(VectorType, type).element_type if type.__class__ in _CONTAINERS else type


def lanes_of(type: Attribute) -> int | None:
    """The length of a vector type, or `None` for a scalar."""
    return cast(VectorType, type).element_count() if type.__class__ is VectorType else None


def shape_of(type: Attribute) -> tuple[int, ...]:
    """A scalar has no axes."""
    return type.get_shape() if isinstance(type, ShapedType) else ()


def with_element(type: Attribute, element: Attribute) -> Attribute:
    """The scalar, vector or tensor type of the same shape."""
    if type.__class__ not in _CONTAINERS:
        return element
    old, shaped = element_of(type), cast(VectorType, type)
    return shaped.new([element if parameter is old else parameter for parameter in shaped.parameters])


def bits_of(type: Attribute) -> int:
    """The width of a lane. Indices and pointers have 64 bits."""
    element = element_of(type)
    return element.bitwidth if isinstance(element, FixedBitwidthType) else 64


def kind_of(type: Attribute) -> str:
    """What the lanes are: `integer`, `index`, `float`, or the name of any other type."""
    element = element_of(type)
    if isinstance(element, IntegerType):
        return "integer" if cast(IntegerType, element).signedness.data is Signedness.SIGNLESS else "signed or unsigned"
    return "index" if isinstance(element, IndexType) else "float" if isinstance(element, AnyFloat) else element.name


def check(holds: bool, complaint: str) -> None:
    if not holds:
        raise VerifyException(complaint)


def require(holds: bool, expected: str, *found: object) -> None:
    if not holds:
        raise VerifyException(f"expected {expected}, found {' and '.join(map(str, found))}")


def require_kind(type: Attribute, kinds: Sequence[str], what: str = "operand #0") -> None:
    if kind_of(type) not in kinds:
        likes = (_LIKES.get(kind, kind) for kind in kinds if kind != "index" or "integer" not in kinds)
        raise VerifyException(f"{what} must be {' or '.join(likes)}, but got '{type}'")


def require_indices(memref: SSAValue, indices: Sequence[SSAValue]) -> None:
    rank = len(shape_of(memref.type))
    check(len(indices) == rank, f"requires {rank} indices, but got {len(indices)}")


def require_mixed(numbers: DenseArrayBase[IntegerType], values: Sequence[SSAValue], what: str) -> None:
    """There must be a value for each of the numbers that is dynamic."""
    count = numbers.get_values().count(DYNAMIC_INDEX)
    require(count == len(values), f"{count} dynamic {what} values", len(values))


def verify_atomic_kind(kind: IntegerAttr, type: Attribute) -> None:
    """`kind` is an index into `ATOMIC_KINDS`, of an operation that must suit the type."""
    require(0 <= kind.value.data < len(ATOMIC_KINDS), "a known kind of reduction", kind)
    if (name := ATOMIC_KINDS[kind.value.data]) != "assign":
        kinds = ("float",) if name.endswith("f") else ("integer", "index")
        check(kind_of(type) in kinds, f"result type cannot match reduction attribute: {name} of {type}")


def constant_of(value: SSAValue) -> Any:
    """The number, if the value is a scalar or splat `arith.constant`."""
    if type(value) is not OpResult or value.op.name != "arith.constant":
        return None
    held: Any = value.op.properties["value"]
    if held.name != DenseIntOrFPElementsAttr.name:
        return held.value.data if held.name in (IntegerAttr.name, FloatAttr.name) else None
    data, element = held.data.data, held.get_element_type()
    first = data[: element.compile_time_size]
    return element.unpack(first, 1)[0] if first and data == first * (len(data) // len(first)) else None
