"""Sorts accesses into groups, so that isl is asked once for each shift between two groups rather than for each pair."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from operator import sub

from xdsl.ir import Block, Operation, SSAValue

from lamina.analysis.affine import nests
from lamina.analysis.affine.accesses import Access, accesses
from lamina.analysis.affine.buffers import allocation, identity
from lamina.analysis.affine.flat_subscripts import unflattened
from lamina.analysis.affine.reach import Reach
from lamina.analysis.affine.relations import Instance, Relation, Scope, relation
from lamina.dialects.upstream.affine import ForOp

# Past these, the subscripts of one query's remaining accesses are not compared.
_MAX_PAIRS = 1_000_000
_MAX_RELATIONS = 10_000

# Other work, counted as the pairs that take as long.
_PAIRS_PER_TEXT = 20
_PAIRS_PER_FAILURE = 100_000


@dataclass(frozen=True)
class Member:
    access: Access
    position: int
    offsets: tuple[int, ...]


@dataclass(eq=False)
class Group:
    """Accesses in one run of ops that differ only by constant offsets, as those of an unrolled body do."""

    members: list[Member] = field(default_factory=list[Member])

    @property
    def sample(self) -> Access:
        return self.members[0].access

    @property
    def hull(self) -> Access:
        """One access to the box that holds them all."""
        if not (forms := self.sample.subscripts):
            return self.sample
        axes = list(zip(*(member.offsets for member in self.members), strict=True))
        starts = tuple(form - form.offset + min(axis) for form, axis in zip(forms, axes, strict=True))
        widths = tuple(width + max(axis) - min(axis) for width, axis in zip(self.sample.widths, axes, strict=True))
        return replace(self.sample, subscripts=starts, widths=widths)


def groups(root: Operation, view: Callable[[Access], Access] = lambda access: access) -> list[Group]:
    loops_before: dict[Operation, int] = {}
    loops_seen: dict[Block | None, int] = defaultdict(int)
    for op in root.walk():
        loops_seen[op.parent] += isinstance(op, ForOp)
        loops_before[op] = loops_seen[op.parent]
    found: dict[object, Group] = defaultdict(Group)
    for position, access in enumerate(map(view, accesses(root))):
        forms, op = access.subscripts, access.op
        linear = forms and tuple(form - form.offset for form in forms)
        memory = access.memref or op.name  # what an op with unknown effects can reach depends on its name
        key = (op.parent, loops_before[op], memory, access.writes, linear, access.widths, access.pitches)
        found[key].members.append(Member(access, position, tuple(form.offset for form in forms or ())))
    return list(found.values())


_Pair = tuple[Member, Member]


class Query:
    """Writes the relations between groups in one scope, within the limits on work."""

    def __init__(self, reach: Reach, scope: Scope) -> None:
        self._reach, self._scope = reach, scope
        self._instances: dict[tuple[Group, str], tuple[Instance, list[str]]] = {}
        self._relations: set[Relation] = set()
        self._pairs = 0

    def groups(self, root: Operation) -> list[Group]:
        return groups(root, partial(unflattened, scope=self._scope))

    def candidates(self, firsts: Sequence[Group], seconds: Sequence[Group]) -> Iterator[tuple[Group, Group]]:
        """The pairs that may share memory, and of which one writes. A write and then a read come first."""
        for ones, others in product(_by_memref(firsts), _by_memref(seconds)[::-1]):
            one, other = ones[0].sample, others[0].sample
            if (one.writes or other.writes) and self._reach.may_share(one, other):
                yield from product(ones, others)

    def relations(
        self, first: Group, second: Group, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
    ) -> Iterator[tuple[Relation | None, Iterator[_Pair]]]:
        """Each relation between the rounds in which members meet, with those members. `None` relates all rounds."""
        self._pairs += len(first.members) * len(second.members) + _PAIRS_PER_TEXT
        if self._pairs > _MAX_PAIRS or len(self._relations) > _MAX_RELATIONS:
            yield None, product(first.members, second.members)
            return
        (x, x_subscripts), (y, y_subscripts) = self._instance(first, "x"), self._instance(second, "y")
        one, other = first.sample, second.sample
        shared = self._allocating_counters(one, other)
        more = [f"{a} = {b}" for a, b in zip(x.names(shared), y.names(shared), strict=True)]
        rank = len(x_subscripts) if self._is_comparable(one, other) else 0
        more += [
            f"{-one.widths[k]} < {x_subscripts[k]} + s{k} - ({y_subscripts[k]}) < {other.widths[k]}"
            for k in range(rank)
        ]
        general = relation([x, y], x.names(inputs), y.names(outputs), more, rank)
        self._pairs += _PAIRS_PER_FAILURE * general.is_too_hard
        by_shifts: dict[tuple[int, ...], list[_Pair]] = defaultdict(list)
        for a, b in product(first.members, second.members):
            by_shifts[tuple(map(sub, a.offsets, b.offsets)) if rank else ()].append((a, b))
        for shifts, pairs in by_shifts.items():
            self._relations.add(shifted := replace(general, shifts=shifts))
            yield shifted if len(self._relations) <= _MAX_RELATIONS else None, iter(pairs)

    def _instance(self, group: Group, prefix: str) -> tuple[Instance, list[str]]:
        if (group, prefix) not in self._instances:
            instance = Instance(self._scope, group.sample.op, prefix)
            subscripts = [instance.text(form - form.offset) for form in group.sample.subscripts or ()]
            self._instances[group, prefix] = instance, subscripts
        return self._instances[group, prefix]

    def _is_comparable(self, one: Access, other: Access) -> bool:
        """Whether equal elements have equal subscripts, which they need not in a view that moves."""
        if not (one.memref and other.memref and one.subscripts and other.subscripts):
            return False
        is_steady = self._scope.is_fixed(one.memref) or allocation(one.memref) is one.memref.owner
        return is_steady and (identity(one.memref), one.pitches) == (identity(other.memref), other.pitches)

    def _allocating_counters(self, one: Access, other: Access) -> list[SSAValue]:
        """Of the loops that allocate both memrefs anew in each round."""
        if not (one.memref and other.memref and (op := allocation(one.memref)) and op is allocation(other.memref)):
            return []
        spans = [span for holder, _ in nests.ancestors(op) for span in nests.spans(holder, self._scope.reader)]
        return [span.counter for span in spans if not self._scope.is_fixed(span.counter)]


def _by_memref(unsorted: Sequence[Group]) -> list[list[Group]]:
    """Writes first, and apart from reads."""
    found: dict[object, list[Group]] = defaultdict(list)
    for group in unsorted:
        found[group.sample.memref or group.sample.op.name, group.sample.writes].append(group)
    return sorted(found.values(), key=lambda alike: not alike[0].sample.writes)
