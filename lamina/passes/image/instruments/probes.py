"""What the measuring passes share: one more output, in which the code keeps its readings."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from lamina.analysis.bounds import Interval
from lamina.analysis.expr import ONE, ZERO, Array, Expr, const, variable
from lamina.analysis.ranges import FULL
from lamina.analysis.reader import entry_function
from lamina.dialects import facts
from lamina.passes.image.lowering.buffers import Buffer, Layout
from lamina.passes.image.lowering.loop_code import LoopCode, OpenLoop
from lamina.passes.image.lowering.to_affine import lower_to_affine
from lamina.scalars import I64, Element
from lamina.signature import Parameter

Part = tuple[str, int]
"""A stage's label, and the number of one of its definitions."""

NO_PART: Part = ("", 0)


class WatchedCode(LoopCode):
    """Knows which definition it is writing."""

    part: Part = NO_PART

    @contextmanager
    def computing(self, stage: Array, number: int) -> Generator[None]:
        outer, self.part = self.part, (stage.label, number)
        with super().computing(stage, number):
            yield
        self.part = outer


class ProbedCode(WatchedCode):
    """Keeps readings in the slots of an array of integers, which the caller has filled with zeros."""

    def __init__(self, block: Block, fuses: bool) -> None:
        super().__init__(block, fuses)
        self.slots = 0
        self.readings, layout = Array("lamina.readings", I64, FULL[I64]), Layout(I64, [ZERO], [ONE])
        self.buffers[self.readings] = Buffer(Block(arg_types=[layout.type]).args[0], layout)

    def legend(self) -> Mapping[str, Any]:
        """What the slots mean."""
        raise NotImplementedError

    def keeps(self, mark: str) -> bool:
        """Whether loops keep that attribute. Each only permits something, so any may be left out."""
        return True

    def around_loop(self, marks: Mapping[str, Any]) -> AbstractContextManager[None]:
        return nullcontext()

    def around_body(self, counter: Expr, marks: Mapping[str, Any]) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def loop(
        self,
        counter: Expr,
        bounds: Interval | None = None,
        marks: Mapping[str, Any] = {},
        initial: Sequence[SSAValue] = (),
    ) -> Generator[OpenLoop]:
        loop = super().loop(counter, bounds, {name: marks[name] for name in marks if self.keeps(name)}, initial)
        with self.around_loop(marks), loop as opened, self.around_body(counter, marks):
            yield opened

    def reserve(self, count: int = 1) -> int:
        """The first of that many new slots."""
        self.slots += count
        return self.slots - count

    def held(self, value: SSAValue, type: Element = I64) -> Expr:
        """An expression for a value in the innermost block."""
        self.bind(leaf := variable("reading", type), value)
        return leaf

    def reading(self, slot: Expr | int) -> Expr:
        return self.held(self._access("load", [], self.readings, [_position(slot)]).results[0])

    def record(self, slot: Expr | int, value: Expr) -> None:
        self._access("store", [self.value(value)], self.readings, [_position(slot)])

    def increase(self, slot: Expr | int, amount: Expr) -> Expr:
        self.record(slot, total := self.reading(slot) + amount)
        return total


def _position(slot: Expr | int) -> Expr:
    return const(slot) if isinstance(slot, int) else slot


class ProbePass(ModulePass):
    """Lowers as `image-to-affine` does. The readings are a last output, and `lamina.probes` says what they mean."""

    code: ClassVar[type[ProbedCode]]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        code, signature = lower_to_affine(op, self.code), facts.signature(op)
        function, stand_in = entry_function(op), code.buffers[code.readings].memref
        position = sum(1 + operand.strided_axes for operand in (*signature.parameters, *signature.outputs))
        stand_in.replace_all_uses_with(function.body.block.insert_arg(stand_in.type, position))
        marks = list(function.arg_attrs or ())
        function.arg_attrs = ArrayAttr([*marks[:position], DictionaryAttr({}), *marks[position:]])
        function.update_function_type()
        output = Parameter(code.readings.label, I64, (code.slots,))
        facts.put(op, facts.SIGNATURE, signature._replace(outputs=(*signature.outputs, output)).to_data())
        facts.put(op, facts.PROBES, code.legend())
