"""Runs the passes of plugins, which are trusted less than Lamina's own, and finds their places among those."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lamina.dialects import facts
from lamina.dialects.upstream import OPS
from lamina.dialects.verify import InvalidOp, verify
from lamina.extensions import added, blame
from lamina.extensions.added import Extension
from lamina.extensions.blame import Misuse, PluginError

# The first pass on each way down that must know what every op means.
_CLOSED_TO_GUESTS = ("image-check-reads", "plain-flatten", "vectorize", "convert-to-llvm")


def placed(relation: str, landmark: str, target: str) -> list[ModulePass]:
    """Those that were added with, say, `before="vectorize"`, for all targets or for this one."""
    here = (each for each in added.placements() if (each.relation, each.landmark) == (relation, landmark))
    return [each.step for each in here if each.target in (None, target)]


def among(steps: Iterable[ModulePass], target: str) -> Iterator[ModulePass]:
    for step in steps:
        yield from (*placed("before", step.name, target), step, *placed("after", step.name, target))


def apply(step: ModulePass, context: Context, module: ModuleOp) -> None:
    """Runs any pass. What a plugin's pass leaves is put in the forms that Lamina's own passes expect."""
    if plugin := added.owner("passes", step.name):
        with blame.guarded(plugin, f"in its pass `{step.name}`"):
            if isinstance(made := cast(object, step.apply(context, module)), Operation) and made is not module:
                raise Misuse("`apply` gave a new op, but it must change the module that it is given")
        with _answering_for(step, plugin):
            _naturalize(module)
    else:
        with blame.guarded():
            if step.name in _CLOSED_TO_GUESTS:
                check_lowered(module, f"`{step.name}`")
            step.apply(context, module)


def check_result(step: ModulePass, module: ModuleOp) -> None:
    """Verifies what a plugin's pass left, as an ordinary compile does not for Lamina's own."""
    if plugin := added.owner("passes", step.name):
        with _answering_for(step, plugin):
            verify(module)


def check_lowered(module: ModuleOp, reader: str) -> None:
    """Refuses a module that still has a plugin's op, which `reader` knows nothing of."""
    for op in module.walk() if added.dialects() else ():
        if plugin := added.owner("dialects", op.dialect_name()):
            way_out = 'add the pass that lowers it with `at="input"`'
            raise InvalidOp(op, f"of the plugin `{plugin.name}` is not lowered before {reader}; {way_out}")


@contextmanager
def _answering_for(step: ModulePass, plugin: Extension) -> Generator[None]:
    """Whatever goes wrong with the IR that the pass left is its fault."""
    try:
        with blame.guarded():
            yield
    except PluginError:
        raise
    except Exception as fault:
        cause, place = f"it left invalid IR: {blame.described(fault)}", blame.definition_of(type(step).apply)
        raise blame.failure(plugin, f"in its pass `{step.name}`", cause, place) from fault


def _naturalize(module: ModuleOp) -> None:
    from lamina.passes.from_upstream import as_image_ops  # which imports much that only a plugin's pass needs

    for op in list(module.walk()):
        held: list[object] = [*op.attributes.values(), *op.properties.values(), *op.result_types]
        if strays := [each for each in held if not isinstance(each, Attribute)]:
            raise InvalidOp(op, f"expected an attribute or a type, found Python's `{strays[0]!r:.60}`")
        if type(op) is not OPS.get(op.name, type(op)):
            _rebuild(op)
    if facts.get(module, facts.LEVEL) in ("image", "hpvm"):
        as_image_ops(module)


def _rebuild(op: Operation) -> None:
    """A plugin may have made it from xDSL's class of the same name."""
    own = OPS[op.name].create(
        operands=op.operands,
        result_types=op.result_types,
        properties=op.properties,
        attributes=op.attributes,
        successors=op.successors,
        regions=[op.detach_region(region) for region in op.regions],
    )
    own.location = op.location
    Rewriter.replace_op(op, own)
