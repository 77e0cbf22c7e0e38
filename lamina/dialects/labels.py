"""The names of stages and loops, every one of which can be written in a schedule.

A stage's label is a path of names and family members, such as `smooth.g(2).table`: first the calls that it is inside,
then its own name, then the part that a rewrite made of it.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import count

from xdsl.ir import SSAValue

NARROWED = "narrowed"  # `f.narrowed` is an updated stage `f`, converted to its declared type
LOCAL_COPY = "local_copy"  # `f.local_copy` is what `gpu_stage(f)` makes
STATUS = "checks.status"  # the worst fault that a check has found
OWN_STAGES = (STATUS, "scalar")  # labels that start with these belong to the compiler


def numbered(label: str, number: int) -> str:
    """The label of the second, third, ... of that name: `out.table_2`, `g_2(5)`."""
    return label if number == 1 else re.sub(r"(\([^(]*\))?$", rf"_{number}\g<0>", label, count=1)


def distinct(label: str, taken: Container[str]) -> str:
    return next(found for number in count(1) if (found := numbered(label, number)) not in taken)


class Names:
    """Gives out labels, none twice, in constant time however many are alike."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken, self._numbers = set(taken), defaultdict[str, Iterator[int]](lambda: count(1))

    def new(self, label: str) -> str:
        candidates = (numbered(label, number) for number in self._numbers[label])
        self._taken.add(label := next(each for each in candidates if each not in self._taken))
        return label


def all_distinct(labels: Iterable[str]) -> list[str]:
    """With a number after each that repeats an earlier one."""
    return [*map(Names().new, labels)]


def owners(label: str) -> list[str]:
    """The label and the paths that it starts with, longest first."""
    return [label, *(label[: dot.start()] for dot in reversed(list(re.finditer(r"\.", label))))]


def original(label: str) -> str:
    """The array that this one is only another version of, or else itself."""
    return re.sub(rf"(\.({NARROWED}|copy|current|final)(_\d+)?)+$", "", label)


def is_check(label: str) -> bool:
    """Whether the stage is one that `image-check-reads` made, or a part of one."""
    return bool(re.search(r"^checks\.status(_\d+)?(\.|$)|\.(fault|checked|twin)(_\d+)?(\.|$)", label))


def is_local_copy(label: str) -> bool:
    return bool(re.search(rf"\.{LOCAL_COPY}(_\d+)?$", label))


def default_axes(rank: int) -> list[str]:
    """For a copy of an array whose axes have no names."""
    return ["x"] if rank == 1 else ["y", "x", "c"][:rank] if rank <= 3 else [f"i{axis}" for axis in range(rank)]


def name_counter(counter: SSAValue, name: str) -> None:
    """xDSL takes a final `_1` for a suffix of its own and drops it, so a dot guards it."""
    counter.name_hint = f"{name}." if re.search(r"_\d+$", name) else name


def counter_name(counter: SSAValue) -> str:
    name = (counter.name_hint or "").removesuffix(".")
    return name if name.isidentifier() else "i"
