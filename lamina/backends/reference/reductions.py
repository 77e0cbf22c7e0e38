"""Combining terms. They come in loop order, and `owners` gives the lane that each belongs to."""

import numpy as np

from lamina.backends.reference.values import SOUND, Value, fails, merged
from lamina.dialects.image import ReduceOp, Reduction
from lamina.scalars import Values


def combine(op: ReduceOp, terms: Value, positions: Values, owners: Values, lanes: int, strict_fp: bool) -> Value:
    """The reduction's result in each lane. `positions` holds the loop's value at each term."""
    kind = op.reduction
    if kind in (Reduction.any, Reduction.all):
        return _first_decision(kind is Reduction.any, terms, owners, lanes)

    fault = np.full(lanes, SOUND)
    np.minimum.at(fault, owners, terms.fault)
    counts = np.bincount(owners, minlength=lanes)
    firsts, has_terms = np.cumsum(counts) - counts, counts > 0
    if kind in (Reduction.sum, Reduction.prod):
        operation = np.add if kind is Reduction.sum else np.multiply
        result = np.full(lanes, operation.identity, terms.data.dtype)
        if kind is Reduction.sum and terms.data.dtype.kind == "f" and not strict_fp:
            result[has_terms] += np.add.reduceat(terms.data.astype(np.float64), firsts[has_terms])  # pairwise
        else:
            operation.at(result, owners, terms.data)  # one term at a time
        return Value(result, fault)

    keys = _reversed(terms.data) if kind in (Reduction.max, Reduction.argmax) else terms.data
    ranking = np.lexsort((keys, owners))  # stable, so that the first of equal terms leads
    picks = firsts + counts // 2 if kind is Reduction.median else firsts
    answers = positions if kind in (Reduction.argmin, Reduction.argmax) else terms.data
    result = np.zeros(lanes, answers.dtype)
    result[has_terms] = answers[ranking[picks[has_terms]]]
    return Value(result, merged(fault, fails(~has_terms, op.error)))


def _reversed(numbers: Values) -> Values:
    """Numbers in the opposite order. The least integer has no negative, but it has a complement."""
    return -numbers if numbers.dtype.kind == "f" else ~numbers


def _first_decision(decisive: bool, terms: Value, owners: Values, lanes: int) -> Value:
    stops = np.flatnonzero((terms.data == decisive) | (terms.fault != SOUND))
    decided, firsts = np.unique(owners[stops], return_index=True)
    result = Value(np.full(lanes, not decisive), np.full(lanes, SOUND))
    result.data[decided], result.fault[decided] = decisive, terms.fault[stops[firsts]]
    return result
