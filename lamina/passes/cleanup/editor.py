"""What a rule of `canonicalize` is, and what it works with."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.dialects.upstream.affine_values import Roles
from lamina.dialects.upstream.defining import bits_of, constant_of, element_of, kind_of
from lamina.integers import wrapped
from lamina.passes import ops
from lamina.passes.ops import made_by
from lamina.passes.surgery import redirect, replace

# What takes the place of the op's results; or whether the rule made some other change. A rule may add ops before its
# own, but it must neither move nor erase one of those that were there.
Outcome = SSAValue | Sequence[SSAValue] | bool | None
Rule = Callable[[Any, "Editor"], Outcome]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, list[Rule]] = defaultdict(list)
CONSTANTS = {"arith.constant", "func.constant", "ub.poison", "llvm.mlir.constant", "llvm.mlir.poison", "llvm.mlir.zero"}


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    """An op's rules are tried in the order in which they are defined."""

    def register(function: _Rule) -> _Rule:
        for name in names:
            RULES[name].append(function)
        return function

    return register


def lanes_of_constant(value: SSAValue) -> Sequence[Any] | None:
    """A scalar or a splat gives just one."""
    if (op := made_by(value, "arith.constant")) is None:
        return None
    if (number := constant_of(value)) is not None:
        return (number,)
    held: Any = op.properties["value"]
    return cast(Any, held).get_values() or None if isinstance(held, DenseIntOrFPElementsAttr) else None


def redirected(old: SSAValue, new: SSAValue) -> bool:
    """Moves the uses of a value to another, and gives whether there were any."""
    if old.first_use is None or old is new:
        return False
    redirect([old], [new])
    return True


class Editor:
    """Makes ops before the one that is being rewritten, and keeps one of each constant at the start of `entry`."""

    op: Operation

    def __init__(self, entry: Block, settled: dict[Hashable, object]) -> None:
        self.roles = Roles()
        self.settled = settled  # the forms of ops on which a rule found nothing to do, in any function or sweep
        self._entry = entry
        self._constants: dict[Hashable, SSAValue] = {}
        self._leading: set[Operation | None] = {None}

    def place(self, op: Operation) -> Operation:
        assert self.op.parent
        op.location = self.op.location
        self.op.parent.insert_op_before(op, self.op)
        return op

    def new(self, name: str, *operands: SSAValue, type: Attribute | None = None, **properties: Attribute) -> SSAValue:
        """Its type, by default, and its name are those of the first result of the op that is being rewritten."""
        value = self.place(ops.create(name, operands, type or self.op.results[0].type, **properties)).results[0]
        value.name_hint = self.op.results[0].name_hint if self.op.results else None
        return value

    def constant(self, *lanes: Any, type: Attribute | None = None) -> SSAValue:
        """One number makes a scalar or a splat. Integers keep their low bits."""
        type = type or self.op.results[0].type
        element: Any = element_of(type)
        is_float = kind_of(element) == "float"
        numbers = lanes if is_float else [wrapped(int(lane), bits_of(element)) for lane in lanes]
        if element is not type:
            held = DenseIntOrFPElementsAttr.from_list(cast(Any, type), numbers)
        else:
            held = FloatAttr(numbers[0], element) if is_float else IntegerAttr(numbers[0], element)
        if (known := self._constants.get(("arith.constant", type, held))) is not None:
            return known
        op = ops.create("arith.constant", [], type, value=held)
        op.location = self.op.location
        self._constants[op.name, type, held] = op.results[0]
        self._lead(op)
        return op.results[0]

    def gather(self, constant: Operation) -> bool:
        """Moves it to the start, unless an equal one is there. Gives whether it has left its block."""
        block = constant.parent
        result = constant.results[0]
        key = constant.name, result.type, *constant.properties.values(), *constant.attributes.items()
        if (known := self._constants.setdefault(key, result)) is not result:
            replace(constant, [known])
        elif constant.parent is self._entry and constant.prev_op in self._leading:
            self._leading.add(constant)
        else:
            constant.detach()
            self._lead(constant)
        return block is not self._entry

    def _lead(self, constant: Operation) -> None:
        assert self._entry.first_op
        self._entry.insert_op_before(constant, self._entry.first_op)
        self._leading.add(constant)
