"""Weigh by fold the samples that two sets share, with a fold in each lane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import inlined, unsigned
from mdrtool.kernels.search.arrangement import Arrangement, packed
from mdrtool.kernels.vectors import (
    Array,
    Vector,
    floats,
    load_half,
    ones_by_lane,
    repeat,
    vector_array,
)


class Terms(NamedTuple):
    """The weights of each row as a short sum, each term being for some of its samples."""

    starts: Array  # [term]: the row's first word
    factors: Array  # vectors of floats [term]
    masks: Array  # vectors [term]
    class_terms: tuple[int, int, int]  # where each class starts, and where the last one stops

    @classmethod
    def of(cls, arrangement: Arrangement) -> Terms:
        """A word's least weight, and the binary digits of the rest."""
        weights, n_folds = arrangement.weights, arrangement.n_folds
        has_weight, n_control_rows = weights > 0, arrangement.class_words[1] // n_folds
        bases = weights.min(axis=2, where=has_weight, initial=weights.max())
        rest = (weights - bases[..., None]) * has_weight
        digits = (rest >> digit & 1 for digit in range(int(rest.max()).bit_length()))
        words = np.stack([packed(bits)[..., 0] for bits in (has_weight, *digits)], axis=1)
        rows, kinds = np.nonzero(words.any(axis=2))
        factors, masks = (vector_array((len(rows),), own) for own in (np.float32, np.uint32))
        factors[:, :n_folds] = np.where(kinds[:, None] > 0, 2 ** kinds[:, None] // 2, bases[rows])
        masks[:, :n_folds] = words[rows, kinds]
        class_terms = (0, int(np.searchsorted(rows, n_control_rows)), len(rows))
        return cls((rows * n_folds).astype(np.uint64), factors, masks, class_terms)

    @classmethod
    def none(cls) -> Terms:
        factors, masks = (vector_array((0,), own) for own in (np.float32, np.uint32))
        return cls(np.zeros(0, np.uint64), factors, masks, (0, 0, 0))


@inlined
def held_out(terms: Terms, head: Array, tail: Array, outcome: int) -> Vector:
    """Of one class, given the members of a cell of the head and of one of the tail."""
    total, ends = repeat(0, load_half(terms.factors, 0)), terms.class_terms
    for term in range(unsigned(ends[outcome]), unsigned(ends[outcome + 1])):
        shared = load_half(head, terms.starts[term]) & load_half(tail, terms.starts[term])
        shared &= load_half(terms.masks[term], 0)
        total += floats(ones_by_lane(shared)) * load_half(terms.factors[term], 0)
    return total
