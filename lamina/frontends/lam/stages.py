"""The life of a pipeline's name: declared, defined, updated, and final from its first use on."""

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lamina.dialects import image, labels
from lamina.frontends.lam.emitter import Emitter, Frame
from lamina.frontends.lam.spans import Span
from lamina.frontends.lam.values import Array, Scalar, Shape
from lamina.scalars import Element


@dataclass(eq=False)
class Stage:
    """A named array or scalar of a pipeline.

    While updates may follow, `draft` holds it in its working type. A scalar that needs no data stays a `Scalar`.
    """

    label: str
    span: Span  # of its declaration or definition
    home: Frame
    shape: Shape | None = None
    draft: SSAValue | Scalar | None = None
    final: Array | Scalar | None = None
    first_use: Span | None = None
    is_input: bool = False

    @property
    def is_defined(self) -> bool:
        return self.draft is not None or self.final is not None

    @property
    def rank(self) -> int:
        if self.shape:
            return len(self.shape.extents)
        value = self.final.value if isinstance(self.final, Array) else self.draft
        return image.array_type(value).rank if isinstance(value, SSAValue) else 0

    def use(self, emit: Emitter, span: Span) -> Array | Scalar:
        """The final value, after which there can be no update."""
        if self.final is None:
            if self.draft is None:
                raise span.error(
                    f"`{self.label}` is used before it is defined",
                    "define every element first; an update can then read the stage itself",
                )
            with emit.inside(self.home), emit.on_line(self.span):
                self.final = self._finish(emit, self.draft)
        self.first_use = self.first_use or span
        return self.final

    def use_as_array(self, emit: Emitter, span: Span) -> Array:
        final = self.use(emit, span)
        if isinstance(final, Array):
            return final
        assert self.shape
        return Array(self.label, emit.copy(self.label, final, self.shape.element), self.shape)

    def reopen(self, emit: Emitter, shape: Shape) -> SSAValue:
        """The array that the next update starts from, which nothing else uses."""
        if isinstance(self.draft, SSAValue):
            return self.draft
        source, self.final = self.draft or self.final, None
        assert source
        return emit.copy(self.label, source, shape.element.reads_as)

    def _finish(self, emit: Emitter, draft: SSAValue | Scalar) -> Array | Scalar:
        if not isinstance(draft, SSAValue):
            return emit.convert(draft, self.shape.element) if self.shape else draft
        array = Array(self.label, draft, self.shape)
        if not self.shape or self.shape.element is image.array_type(draft).element:
            return array
        if isinstance(draft.owner, image.StageOp):
            return Array(self.label, _narrow(draft, draft.owner.body.block, self.shape.element), self.shape)
        return Array(self.label, emit.copy(f"{self.label}.{labels.NARROWED}", array, self.shape.element), self.shape)


def _narrow(stage: SSAValue, body: Block, element: Element) -> SSAValue:
    """Makes a stage that had no update convert what it yields."""
    end = body.last_op
    assert isinstance(end, image.YieldOp)
    conversion = image.scalar(f"to_{element.name}", end.value)
    Rewriter.insert_op(conversion, InsertPoint.before(end))
    end.operands = [conversion.result]
    return Rewriter.replace_value_with_new_type(stage, image.ArrayType.of(element, len(body.args)))
