"""Cuts a failing random program down. Most cuts make the text invalid, and so simply stop it failing."""

import re
from dataclasses import replace

_PRELUDE_LINES = 2


def shrink(case, still_fails):
    """A case that fails, and from which no single cut does."""
    while True:
        before = case
        for cuts in (_smaller_sizes, _fewer_lines, _simpler_expressions):
            tried = 0  # After a success, go on from the same place: the cuts before it have just failed.
            while tried < len(candidates := list(cuts(case))):
                if still_fails(candidates[tried]):
                    case = candidates[tried]
                else:
                    tried += 1
        if case == before:
            return case


def _smaller_sizes(case):
    if len(case.sizes) > 1:
        yield from (replace(case, sizes=(size,)) for size in case.sizes)
        return
    ((height, width),) = case.sizes
    for size in dict.fromkeys([(1, width), (height // 2, width), (height, 1), (height, width // 2)]):
        if size != (height, width) and 0 < size[0] <= height and 0 < size[1] <= width:
            yield replace(case, sizes=(size,))


def _fewer_lines(case):
    """Without a pipeline, without every line that mentions a name, or without one line."""
    for pipeline in re.finditer(r"^pipeline node.*?^}\n", case.text, re.MULTILINE | re.DOTALL):
        yield replace(case, text=case.text.replace(pipeline[0], ""))
    lines = case.text.splitlines(keepends=True)
    for name in dict.fromkeys(re.findall(r"^  (\w+\d)\b", case.text, re.MULTILINE)):
        yield replace(case, text="".join(line for line in lines if not re.search(rf"\b{name}\b", line)))
    for n in reversed(range(len(lines))):
        if lines[n].startswith(" "):
            yield replace(case, text="".join(lines[:n] + lines[n + 1 :]))


def _simpler_expressions(case):
    """With a bracketed expression replaced by a number or by a part of itself, or without a border or filter."""
    text = case.text
    groups = _groups(text)
    for start, end in groups:
        whole = text[start:end]
        if "\n" in whole or whole.startswith("range(") or text.count("\n", 0, start) < _PRELUDE_LINES:
            continue
        parts = [text[a:b] for a, b in groups if start < a and b < end]
        names = re.findall(r"\b(?:[xycij]|[dps]\d+)\b", whole)
        # What `tame` holds may change, but without it the result would be unspecified.
        for simpler in dict.fromkeys(["1", "1.5", *([] if whole.startswith("tame(") else [*names, *parts])]):
            yield replace(case, text=text[:start] + simpler + text[end:])
    for extra in re.finditer(r" border \w+(\(.*\))?|(?<=\)) if (?!.* else ).*$", text, re.MULTILINE):
        yield replace(case, text=text[: extra.start()] + text[extra.end() :])


def _groups(text):
    """Where each pair of brackets starts, with any name before it, and ends; outer ones first."""
    opened, groups = [], []
    for bracket in re.finditer(r"\w*[(\[]|[)\]]", text):
        if bracket[0] in ")]":
            groups.append((opened.pop(), bracket.end()))
        else:
            opened.append(bracket.start())
    return sorted(groups)
