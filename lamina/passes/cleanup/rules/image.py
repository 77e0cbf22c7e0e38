"""Folds the scalar ops of `image` by their table."""

from lamina.dialects.image import ELEMENTS, Image, ScalarOp
from lamina.dialects.upstream.defining import constant_of
from lamina.passes.cleanup.editor import Editor, Outcome, rule


@rule(*(op.name for op in Image.operations if issubclass(op, ScalarOp)))
def fold_scalar(op: ScalarOp, edit: Editor) -> Outcome:
    if None in (numbers := [constant_of(operand) for operand in op.operands]):
        return None
    typed = (ELEMENTS[type].dtype.type(number) for type, number in zip(op.operand_types, numbers, strict=True))
    return edit.constant(op.OPERATION(*typed).item())
