"""Writes a kernel's statements. A value that is used once becomes part of its user's expression."""

from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects.builtin import f16, f32, f64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lamina.backends.opencl.helpers import Helpers
from lamina.backends.opencl.lines import wrapped
from lamina.backends.opencl.names import Names
from lamina.backends.opencl.terms import BOOL, INT, LONG, Term, Type, convert, implicit
from lamina.backends.opencl.usage import READS, Usage, root_of
from lamina.dialects.upstream.defining import bits_of, element_of, kind_of, lanes_of, shape_of
from lamina.dialects.verify.invalid import message_at
from lamina.errors import Error, diagnostic
from lamina.target import Device, Target

_LONGEST_TERM = 56  # inside another, which also bounds the depth of any expression
_INDENT = "    "


class Buffer(NamedTuple):
    name: str
    element: Type
    space: str  # C's qualifier


class Refusal(Exception):
    """The op at hand cannot be written. The writer adds its place."""


Rule = Callable[..., Term | None]
"""Takes the writer, the op and the operands of its idiom. It gives the result's term, or writes its own statements."""


class Writer:
    def __init__(self, kernel: Operation, rules: Mapping[str, Rule], target: Target, program: "Shared") -> None:
        self.target, self.device = target, target.device or Device()
        self.usage, self.program = Usage(kernel, self.device), program
        self.names = program.names.copy()
        self.lines: list[str] = []
        self.buffers: dict[SSAValue, Buffer] = {}
        self.terms: dict[SSAValue, Term] = {}
        self.variables: set[SSAValue] = set()  # that loops carry
        self._rules, self._depth = rules, 1
        self._unstable: dict[SSAValue, None] = {}  # not yet used, and read from memory that may change
        self._reads_memory = False  # the op at hand does, or its operands' terms

    def type_of(self, type: Attribute) -> Type:
        """An `f16` is held in a `float`. An integer is signed, until a rule says otherwise."""
        lanes, bits = lanes_of(type) or 1, bits_of(type)
        if lanes_of(type) and (len(shape_of(type)) != 1 or lanes not in self.target.opencl_lanes(max(bits, 8))):
            raise Refusal(f"OpenCL has no type for {type}; run `gpu-split-vectors` first")
        if element_of(type) == f64 and not self.device.has_f64:
            raise Refusal(diagnostic("the device has no `f64`", help="compute in `f32`, or choose another device"))
        if element_of(type) in (f16, f32, f64):
            self.program.uses_f64 |= bits == 64
            return Type("float", max(bits, 32), lanes)
        if kind_of(type) not in ("integer", "index") or bits not in (1, 8, 16, 32, 64):
            raise Refusal(f"OpenCL has no type for {type}")
        return BOOL if bits == lanes == 1 else Type("signed", max(bits, 8), lanes)

    def variable_type(self, value: SSAValue, type: Type | None = None) -> Type:
        """As its users would have it. A narrow integer is most often unsigned."""
        wish = self.usage.wants_signed(value)
        type = type or self.type_of(value.type).signed(not 1 < bits_of(value.type) < 32)
        return type if wish is None or bits_of(value.type) == 1 else type.signed(wish)

    def line(self, text: str) -> None:
        self.lines += wrapped(text, _INDENT * self._depth, _INDENT * (self._depth + 1))

    def statement(self, text: str) -> None:
        """One that may change memory, so that what has been read must first be put in variables."""
        self.settle()
        self.line(text)

    def settle(self) -> None:
        for value in list(self._unstable):
            self.named(value)

    @contextmanager
    def indented(self) -> Generator[None]:
        self._depth += 1
        yield
        self._depth -= 1

    def term(self, value: SSAValue, type: Type | None = None) -> Term:
        if value in self._unstable:
            del self._unstable[value]
            self._reads_memory = True
        return convert(self.terms[value], type) if type else self.terms[value]

    def named(self, value: SSAValue) -> Term:
        """A term that may be repeated."""
        self._unstable.pop(value, None)
        term = self.terms[value]
        if not term.is_light and term.type == LONG and term.source and term.source.type == INT:
            self.terms[value] = convert(self.declare(self.name_for(value), term.source), LONG)
        elif not term.is_light:
            name = self.name_for(value)
            self.terms[value] = self.declare(name, convert(term, self.variable_type(value, term.type)))
        return self.terms[value]

    def name_for(self, value: SSAValue, stem: str = "t") -> str:
        if value.name_hint and not value.name_hint.startswith(("arg", "cst")):
            return self.names.variable(value.name_hint)
        op = value.owner
        while isinstance(op, Operation) and op.name.startswith("arith.ext"):
            op = op.operands[0].owner
        if isinstance(op, Operation) and op.name in READS:
            stem = self.buffers[op.operands[0]].name
        elif bits_of(value.type) == 1:
            stem = "test"
        return self.names.variable(stem, is_numbered=True)

    def declare(self, name: str, term: Term, is_constant: bool = True) -> Term:
        self.line(f"{'const ' * is_constant}{term.type} {name} = {implicit(term, term.type).text};")
        return Term(name, term.type)

    def block(self, block: Block) -> tuple[SSAValue, ...]:
        """Writes all but the terminator, and gives that one's operands."""
        for op in block.ops:
            if op is not block.last_op and op in self.usage.idioms:
                try:
                    self._write(op)
                except Refusal as refusal:
                    raise Error(message_at(op, str(refusal))) from None
        return tuple(block.last_op.operands) if block.last_op else ()

    def _write(self, op: Operation) -> None:
        name, operands = self.usage.idioms[op]
        if name not in self._rules:
            raise Refusal(f"`{name}` cannot run on an OpenCL device")
        self._reads_memory = name in READS and root_of(operands[0]) in self.usage.written
        if (term := self._rules[name](self, op, *operands)) is None:
            return
        result = op.results[-1]
        self.terms[result], users = term, self.usage.users[result]
        is_hinted = bool(result.name_hint) and op.name != "arith.constant"
        is_long = len(term.text) > _LONGEST_TERM and any(user.results and not user.regions for user in users)
        if len(users) != 1 or users[0].parent is not op.parent or is_long or is_hinted:
            self.named(result)
        elif self._reads_memory:
            self._unstable[result] = None


class Shared:
    """What the kernels of one program have in common."""

    def __init__(self) -> None:
        self.helpers, self.names = Helpers(), Names()
        self.tables: dict[Operation | None, Buffer] = {}
        self.uses_f64 = self.uses_wide_atomics = False
