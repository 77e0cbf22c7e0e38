"""Joins the schedules of a pipeline and of its calls into one, in which each stage goes by its own label."""

import re
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from lamina.dialects import image, labels
from lamina.dialects.directives import MAKES, Directive, Kind, directives_of, made_label
from lamina.dialects.hpvm import NodeOp, RepeatOp
from lamina.dialects.upstream.defining import constant_of
from lamina.wording import one_of

Labeled = image.StageOp | image.ShapedOp | image.TableOp


def of_call(node: NodeOp, prefix: str, attribute: str) -> list[Directive]:
    """The callee's schedule in the entry point's terms, less what it says of sizes that have no name there."""
    sizes: dict[str | int, str | int | None] = {}
    for port, value in zip(node.body.block.args, node.inputs, strict=True):
        is_argument = isinstance(value.owner, Block) and isinstance(value.owner.parent_op(), FuncOp)
        number = constant_of(value)
        known = None if number is None else int(number)
        sizes[labels.counter_name(port)] = labels.counter_name(value) if is_argument else known
    found: list[Directive] = []
    for directive in (each for each in directives_of(node, attribute) if each.stage):
        pairs = zip(directive.args, directive.kinds or (), strict=True)
        args = [sizes.get(arg) if kind is Kind.size and isinstance(arg, str) else arg for arg, kind in pairs]
        directive = directive._replace(args=tuple(arg for arg in args if arg is not None))
        if directive.kinds is not None:
            found.append(directive.relabeled(lambda label: prefix + label))
    return found


def joined(function: FuncOp, schedules: Iterable[tuple[str, Sequence[Directive]]]) -> list[Directive]:
    """Takes each call's prefix and schedule, callers first. A caller's directives for a stage replace a callee's."""
    ops = _labeled(function.body.block)
    _make_distinct([op for op in ops if isinstance(op, image.StageOp)], labels.Names(op.label.data for op in ops))
    holders = _holders(ops)
    found: list[Directive] = []
    copies: set[str] = set()
    for prefix, schedule in schedules:
        taken, names = {each.stage for each in found if each.name != "in"}, dict[str, str]()
        for position, written in enumerate(schedule):
            directive = written.relabeled(lambda label, at=written, names=names: _resolved(label, at, holders, names))
            if directive.name == "in" and not directive.args and not directive.stage.startswith(prefix):
                directive = directive._replace(args=_readers(ops, written.stage))  # the caller's reads stay as they are
            is_replaced = directive.stage in taken
            if directive.name in MAKES:
                made = names[made_label(written, schedule[:position])] = made_label(directive, found)
                if directive.name == "in":
                    is_replaced = made in copies
                    copies.add(made)
                elif is_replaced:
                    taken.add(made)
            if not is_replaced:
                found.append(directive)
    return found


def _labeled(block: Block) -> list[Labeled]:
    found: list[Labeled] = []
    for op in block.ops:
        found += _labeled(op.body.block) if isinstance(op, RepeatOp) else [op] if isinstance(op, Labeled) else []
    return found


def _make_distinct(stages: Sequence[image.StageOp], names: labels.Names) -> None:
    seen: set[str] = set()
    for stage in stages:
        if stage.label.data in seen:
            stage.label = StringAttr(names.new(stage.label.data))
        seen.add(stage.label.data)


def _holders(ops: Sequence[Labeled]) -> dict[str, str]:
    """For each name of an array, the label of the stage, input or table that holds it."""
    firsts: dict[SSAValue, str] = {}
    holders: dict[str, str] = {}
    for op in ops:
        label = op.label.data
        if isinstance(op, image.ShapedOp):
            holders.setdefault(label, firsts.setdefault(op.result, firsts.setdefault(image.origin(op.source), label)))
        else:
            holders[label], firsts[op.result] = label, label.removesuffix(f".{labels.NARROWED}")
    return holders


def _resolved(label: str, directive: Directive, holders: dict[str, str], made: dict[str, str]) -> str:
    """Only a label that starts with a stage's can be one that a rewrite will make."""
    if label in holders:
        return holders[label]
    for owner in labels.owners(label):
        if owner in made or holders.get(owner) == owner or re.sub(r"_\d+$", "", owner) in labels.OWN_STAGES:
            return made.get(owner, owner) + label.removeprefix(owner)
    raise directive.error(f"there is no stage `{label}`", one_of(label, holders))


def _readers(ops: Sequence[Labeled], label: str) -> tuple[str, ...]:
    """The stages that read an array by that name."""
    found: dict[str, None] = {}
    for use in (use for op in ops if op.label.data == label for use in op.result.uses):
        reader: Operation | None = use.operation
        while reader and not isinstance(reader, image.StageOp | image.UpdateOp):
            reader = reader.parent_op()
        if reader and isinstance(stage := image.origin(reader.result).owner, image.StageOp):
            found[stage.label.data] = None
    return tuple(sorted(found))
