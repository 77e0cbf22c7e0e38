"""Prints a part as a program of its own, which each worker compiles for its own processor."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from lamina import text
from lamina.analysis.expr import ZERO, Expr
from lamina.analysis.stages import Check, Input, Pipeline, Stage
from lamina.analysis.typical import TYPICAL_SIZE, Typical
from lamina.chunks.windows import Window
from lamina.dialects import facts
from lamina.dialects.directives import Directive
from lamina.dialects.image import ELEMENT_TYPES, ArrayType
from lamina.passes.image.writer import write_pipeline
from lamina.scalars import I64, Element
from lamina.signature import Parameter, Signature


def part_text(
    module: ModuleOp,
    whole: Pipeline,
    steps: Sequence[Stage | Check],
    inputs: Sequence[Input],
    scalars: Mapping[Expr, Parameter],
    windows: Sequence[Window],
) -> str:
    """Its parameters are the inputs, the scalars, and then an empty array for each size, whose length gives it.

    The sizes are the whole program's, each window's, and the result's extents. Borders are partitioned
    away by sizes alone, and their estimates make a chunk look like a whole image, so it gets the same schedule.
    """
    result, typical = steps[-1], Typical(whole)
    assert isinstance(result, Stage)
    result.exported = True
    likely = [*whole.sizes, *(w.extent if size is w.length else ZERO for w in windows for size in w.sizes)]
    sizes = [*whole.sizes, *(size for window in windows for size in window.sizes)]
    estimates = [e.data if e.is_constant else TYPICAL_SIZE for e in typical.values(likely)]
    names = [f"size{number}" for number in range(len(sizes) + len(result.axes))]

    def extents(array: Input | Stage, free: Sequence[str]) -> tuple[int | str, ...]:
        return tuple(e.data if e.is_constant else name for e, name in zip(array.extents or (), free, strict=True))

    arrays = [
        Parameter(
            f"array{n}", each.element, extents(each, [f"extent{n}_{a}" for a, _ in enumerate(each.extents or ())])
        )
        for n, each in enumerate(inputs)
    ]
    named = [parameter._replace(name=f"scalar{n}") for n, parameter in enumerate(scalars.values())]
    carriers = [Parameter(f"has_{name}", Element.u8, (name, 0)) for name in names]
    output = Parameter("result", result.element, extents(result, names[len(sizes) :]))
    all_sizes = (*names, *(e for array in arrays for e in array.extents if isinstance(e, str)))
    signature = Signature(facts.signature(module).name, (*arrays, *named, *carriers), (output,), all_sizes)

    types = [
        ArrayType.of(p.element, len(p.extents)) if p.extents else ELEMENT_TYPES[p.element.reads_as]
        for p in signature.parameters
    ]
    types += [ELEMENT_TYPES[I64]] * len(all_sizes)
    part = ModuleOp([func.FuncOp(signature.name, (types, [ArrayType.of(output.element, len(output.extents))]))])
    facts.put(part, facts.SIGNATURE, signature.to_data())
    part.attributes |= {
        name: module.attributes[name] for name in (facts.LEVEL, facts.ERRORS) if name in module.attributes
    }
    facts.put(part, facts.STRICT_FP, whole.strict)
    for position, each in enumerate(inputs):
        each.position = position
    arguments = [*inputs, *scalars, *[None] * len(carriers), *sizes, *[None] * (len(all_sizes) - len(sizes))]
    directives = [Directive("", 0, "estimate", (name, str(n))) for name, n in zip(names, estimates, strict=False)]
    write_pipeline(part, Pipeline(arguments, None, [*steps], [result], directives=directives))
    return text.print_module(part)
