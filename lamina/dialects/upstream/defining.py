"""What the definitions of several upstream dialects share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar, cast

from xdsl.dialects.builtin import (
    AnyFloat,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FixedBitwidthType,
    IndexType,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    OpDef,
    VarConstraint,
    get_accessors_from_op_def,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

_Op = TypeVar("_Op", bound=IRDLOperation)
SEGMENT_SIZES = "operandSegmentSizes"
ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)


def define(name: str, family: type[IRDLOperation], **fields: object) -> type[Operation]:
    """An op that differs from the rest of its family only in its name and `fields`."""
    title = name.rpartition(".")[2].title().replace("_", "") + "Op"
    constants = {field: ClassVar for field in fields if field.isupper()}
    return irdl_op_definition(type(title, (family,), {"name": name, "__annotations__": constants, **fields}))


def revised(cls: type[_Op]) -> type[_Op]:
    """Defines a subclass of one of xDSL's ops, so that code written for xDSL's op knows this one too.

    Its fields are added to xDSL's, or take the place of those of the same names. Its traits, options, syntax and
    `verify_`, where it has them, replace xDSL's.
    """
    stock, own = cls.get_irdl_definition(), vars(cls)
    fields = {key: value for key, value in own.items() if key not in ("parse", "print", "__classcell__")}
    ours = OpDef.from_pyrdl(type(cls.__name__, (IRDLOperation,), {"name": cls.name, **fields}))
    definition = replace(
        stock,
        operands=list((dict(stock.operands) | dict(ours.operands)).items()),
        results=list((dict(stock.results) | dict(ours.results)).items()),
        regions=list((dict(stock.regions) | dict(ours.regions)).items()),
        properties=stock.properties | ours.properties,
        accessor_names=stock.accessor_names | ours.accessor_names,
        options=ours.options or stock.options,
        traits=ours.traits if "traits" in own else stock.traits,
        assembly_format=ours.assembly_format,
        custom_directives=ours.custom_directives,
    )
    for key, value in get_accessors_from_op_def(definition, own.get("verify_")).items():
        setattr(cls, key, value)
    return cls


def extended(stock: Dialect, ours: Sequence[type[Operation]]) -> Dialect:
    """xDSL's dialect, with `ours` added or in the place of its ops of the same names."""
    ops = {op.name: op for op in (*stock.operations, *ours)}
    return Dialect(stock.name, list(ops.values()), list(stock.attributes), stock._interfaces)  # pyright: ignore[reportPrivateUsage]


def segment_sizes(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)


def element_of(type: Attribute) -> Attribute:
    """The type of a lane, or a scalar type itself."""
    return cast(VectorType, type).element_type if isinstance(type, VectorType) else type


def lanes_of(type: Attribute) -> int | None:
    """The length of a vector type, or `None` for a scalar."""
    return cast(VectorType, type).element_count() if isinstance(type, VectorType) else None


def with_element(type: Attribute, element: Attribute) -> Attribute:
    """The scalar or vector type of the same shape."""
    return VectorType(element, cast(VectorType, type).shape) if isinstance(type, VectorType) else element


def bits_of(type: Attribute) -> int:
    """The width of a lane. Indices and pointers have 64 bits."""
    element = element_of(type)
    return element.bitwidth if isinstance(element, FixedBitwidthType) else 64


def kind_of(type: Attribute) -> str:
    """What the lanes are: `integer`, `index`, `float`, or the name of any other type."""
    element = element_of(type)
    if isinstance(element, IntegerType):
        return "integer"
    return "index" if isinstance(element, IndexType) else "float" if isinstance(element, AnyFloat) else element.name


def check(holds: bool, complaint: str) -> None:
    if not holds:
        raise VerifyException(complaint)


def require(holds: bool, expected: str, *found: object) -> None:
    if not holds:
        raise VerifyException(f"expected {expected}, found {' and '.join(map(str, found))}")


def require_kind(type: Attribute, kinds: Sequence[str]) -> None:
    require(kind_of(type) in kinds, f"lanes of kind {' or '.join(kinds)}", type)


def verify_atomic_kind(kind: IntegerAttr, type: Attribute) -> None:
    """`kind` is an index into `ATOMIC_KINDS`, of an operation that must suit the type."""
    require(0 <= kind.value.data < len(ATOMIC_KINDS), "a known kind of reduction", kind)
    if (name := ATOMIC_KINDS[kind.value.data]) != "assign":
        kinds = ("float",) if name.endswith("f") else ("integer", "index")
        require(kind_of(type) in kinds, f"{' or '.join(kinds)} values for {name}", type)


class CastOp(IRDLOperation):
    """Converts each lane. `WIDTH` says whether the result's lanes must be `wider`, `narrower`, `as wide` or `any`."""

    FROM: ClassVar[tuple[str, ...]]
    TO: ClassVar[tuple[str, ...]]
    WIDTH: ClassVar[str]

    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    def __post_init__(self) -> None:
        self.properties.pop("overflowFlags", None)  # upstream's generic form has them, and we make no use of them
        super().__post_init__()

    def verify_(self) -> None:
        source, result = self.input.type, self.result.type
        require_kind(source, self.FROM)
        require_kind(result, self.TO)
        require(lanes_of(source) == lanes_of(result), "types of one shape", source, result)
        growth = bits_of(result) - bits_of(source)
        found = "wider" if growth > 0 else "narrower" if growth < 0 else "as wide"
        require(self.WIDTH in ("any", found), f"a result that is {self.WIDTH}", source, result)


def define_cast(name: str, source: str, result: str, width: str = "any") -> type[Operation]:
    return define(name, CastOp, FROM=tuple(source.split()), TO=tuple(result.split()), WIDTH=width)


class ComparisonOp(IRDLOperation):
    """Compares lane by lane. `predicate` is an index into `PREDICATES`."""

    PREDICATES: ClassVar[tuple[str, ...]]
    KINDS: ClassVar[tuple[str, ...]]

    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    predicate = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    @property
    def predicate_name(self) -> str:
        return self.PREDICATES[self.predicate.value.data]

    @classmethod
    def predicate_named(cls, name: str) -> Attribute:
        return IntegerAttr(cls.PREDICATES.index(name), i64)

    def verify_(self) -> None:
        require(0 <= self.predicate.value.data < len(self.PREDICATES), "a known predicate", self.predicate)
        require(self.lhs.type == self.rhs.type, "operands of one type", self.lhs.type, self.rhs.type)
        require_kind(self.lhs.type, self.KINDS)
        mask = with_element(self.lhs.type, i1)
        require(self.result.type == mask, f"a result of type {mask}", self.result.type)


class SelectionOp(IRDLOperation):
    """One of two values, as a whole under a scalar condition and lane by lane under a vector."""

    T: ClassVar = VarConstraint("T", AnyAttr())
    cond = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        mask = with_element(self.result.type, i1)
        require(self.cond.type in (i1, mask), "a condition of one `i1`, or one for each lane", self.cond.type)


def constant_of(value: SSAValue) -> Any:
    """The number, if the value is a scalar or splat `arith.constant`."""
    if not isinstance(op := value.owner, Operation) or op.name != "arith.constant":
        return None
    held: Any = op.properties["value"]
    if isinstance(held, DenseIntOrFPElementsAttr):
        numbers = set(cast(Any, held).get_values())
        return numbers.pop() if len(numbers) == 1 else None
    return held.value.data
