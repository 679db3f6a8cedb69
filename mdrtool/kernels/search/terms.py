"""Weigh by fold the samples that two sets share, with a fold in each lane."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.search.arrangement import Arrangement, packed
from mdrtool.kernels.vectors import (
    LANES,
    Array,
    Vector,
    floats,
    load_half,
    ones_by_lane,
    repeat,
    store,
    vector_array,
)

Three: TypeAlias = tuple[Vector, Vector, Vector]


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
        return cls(rows * n_folds, factors, masks, class_terms)


@inlined
def _three_cells(members: Array, first: int, start: int) -> Three:
    stride = unsigned(members.shape[1] * LANES)
    place = unsigned(first) * stride + unsigned(start)
    following = place + stride
    return (
        load_half(members, place),
        load_half(members, following),
        load_half(members, following + stride),
    )


@inlined
def _with_shared(sums: Three, head: Vector, tail: Three, factor: Vector) -> Three:
    return (
        sums[0] + floats(ones_by_lane(head & tail[0])) * factor,
        sums[1] + floats(ones_by_lane(head & tail[1])) * factor,
        sums[2] + floats(ones_by_lane(head & tail[2])) * factor,
    )


@inlined
def _store_three(sums: Three, cell: int, outcome: int, out: Array) -> None:
    store(out, cell, outcome, sums[0])
    store(out, cell + 1, outcome, sums[1])
    store(out, cell + 2, outcome, sums[2])


@helper
def count_square(
    terms: Terms, members: tuple[Array, Array], cells: tuple[int, int], out: Array
) -> None:
    """Fill out[cell, class] with what three cells of a head share with three of a tail."""
    zero = repeat(0, load_half(out, 0))
    for outcome in range(2):
        first = second = third = zero, zero, zero
        start, stop = terms.class_terms[outcome], terms.class_terms[outcome + 1]
        for term in range(unsigned(start), unsigned(stop)):
            head = _three_cells(members[0], cells[0], terms.starts[term])
            tail = _three_cells(members[1], cells[1], terms.starts[term])
            mask, factor = load_half(terms.masks[term], 0), load_half(terms.factors[term], 0)
            first = _with_shared(first, head[0] & mask, tail, factor)
            second = _with_shared(second, head[1] & mask, tail, factor)
            third = _with_shared(third, head[2] & mask, tail, factor)
        _store_three(first, 0, outcome, out)
        _store_three(second, 3, outcome, out)
        _store_three(third, 6, outcome, out)
