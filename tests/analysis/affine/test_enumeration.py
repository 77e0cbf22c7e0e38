"""The analysis against the accesses that small random nests make when they run.

`LAMINA_NESTS=2000 pytest ...` takes more of them.
"""

import os
from collections import defaultdict
from itertools import combinations, permutations

import pytest

from lamina.analysis.affine import nests
from lamina.analysis.affine.dependences import Analysis
from lamina.analysis.affine.footprints import footprints
from tests.analysis.affine.small_nests import Run, generate, loops_of, parse

SEEDS = range(int(os.environ.get("LAMINA_NESTS", 25)))


def observed(events):
    """The distances of the dependences between each source and sink."""
    by_element, found = defaultdict(list), defaultdict(set)
    for event in events:
        by_element[event.element].append(event)
    for first, second in (pair for alike in by_element.values() for pair in combinations(alike, 2)):
        if not (first.op.results and second.op.results):
            shared = [nests.counter(loop) for loop in nests.loops_around(first.op) if loop.is_ancestor(second.op)]
            found[first.op, second.op].add(tuple(second.counters[each] - first.counters[each] for each in shared))
    return found


def exactly(vector):
    return {depth: (distance, distance) for depth, distance in enumerate(vector)}


@pytest.mark.parametrize("seed", SEEDS)
def test_dependences_are_exact(seed):
    module = parse(generate(seed))
    expected = observed(Run(module).events)
    found = {(each.source.op, each.sink.op): each for each in Analysis(module).dependences(loops_of(module)[0])}
    assert found.keys() == expected.keys()
    for pair, vectors in expected.items():
        assert found[pair].distance == tuple((min(axis), max(axis)) for axis in zip(*vectors, strict=True))
        for vector in sorted(vectors)[:5]:
            neighbour = (*vector[:-1], vector[-1] + 1)
            assert found[pair].may_be(exactly(vector))
            assert found[pair].may_be(exactly(neighbour)) == (neighbour in vectors)


@pytest.mark.parametrize("seed", SEEDS)
def test_dependences_hold_for_every_value_of_a_symbol(seed):
    module = parse(generate(seed, has_symbol=True))
    found = {(each.source.op, each.sink.op): each for each in Analysis(module).dependences(loops_of(module)[0])}
    for n in (-2, 0, 3):
        for pair, vectors in observed(Run(module, n).events).items():
            assert all(found[pair].may_be(exactly(vector)) for vector in sorted(vectors)[::7])


@pytest.mark.parametrize("seed", SEEDS)
def test_legality_is_exact(seed):
    module = parse(generate(seed, is_perfect=True))
    analysis, band = Analysis(module), loops_of(module)
    vectors = set().union(*observed(Run(module).events).values())
    assert (analysis.against_tiling(band) is None) == all(min(vector) >= 0 for vector in vectors)
    for depth, loop in enumerate(band):
        carried = [vector for vector in vectors if vector[depth] and not any(vector[:depth])]
        assert (analysis.carried_by(loop) is None) == (not carried)
    for order in permutations(range(len(band))):
        is_legal = all([vector[depth] for depth in order] >= [0] * len(band) for vector in vectors)
        assert (analysis.against_permutation(band, order) is None) == is_legal


@pytest.mark.parametrize("seed", SEEDS)
def test_footprints_hold_all_that_is_touched(seed):
    module = parse(generate(seed))
    touched = defaultdict(list)
    for event in Run(module).events:
        touched[event.op.memref].append(event.element[1:])
    found = footprints(loops_of(module)[0])
    for memref, elements in touched.items():
        assert found[memref] == tuple(max(axis) - min(axis) + 1 for axis in zip(*elements, strict=True))
