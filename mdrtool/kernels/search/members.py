"""The samples in each cell of a head or a tail, as bits in the order of the `Arrangement`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.search.arrangement import PART, ArrangedCalls, Arrangement
from mdrtool.kernels.vectors import Array, Vector, load, repeat, store, vector_array


def in_twos(n_cells: int) -> int:
    """So many make the first cell, and at least one pair of others."""
    return max(n_cells | 1, 3)


class Members(NamedTuple):
    """Of some heads or tails. The last cell is for the missing calls.

    Empty ones come before it, so that the others can be taken `in_twos`.
    """

    vectors: Array  # [head or tail, cell, part of the places]
    words: Array  # the same memory, with two words of the places as the last axis

    @classmethod
    def allocate(cls, arrangement: Arrangement, count: int, n_cells: int) -> Members:
        # A vector of folds reads on past the last word, and so into the next cell.
        shape = count, in_twos(n_cells) + 1, arrangement.n_places // PART
        vectors = vector_array(shape, np.uint32)
        return cls(vectors, vectors.reshape(*shape[:2], -1).view(np.uint64))


@inlined
def _with_code(rows: Array, code: int, part: int) -> Vector:
    matches = repeat(-1, rows)
    for digit in range(len(rows)):
        matches &= load(rows, digit, part) ^ ((code >> digit & 1) - 1)
    return matches


@helper
def mark_members(calls: ArrangedCalls, factors: Array, radices: Array, members: Array) -> None:
    """Each factor, from the last to the first, splits the cells of those after it."""
    n_parts, missing, n_cells = members.shape[1], len(members) - 1, 1
    for part in range(n_parts):
        store(members, 0, part, load(calls.occupied, part))
        store(members, missing, part, repeat(0, members))
    for position in range(len(factors) - 1, -1, -1):
        factor = unsigned(factors[position])
        rows = calls.vectors[calls.first_row[factor] : calls.first_row[factor + unsigned(1)]]
        levels = calls.levels[factor]
        for part in range(n_parts):
            uncalled = _with_code(rows, levels, part) & load(calls.occupied, part)
            store(members, missing, part, load(members, missing, part) | uncalled)
            for value in range(radices[position] - 1, -1, -1):
                has_value = _with_code(rows, value, part) & -(value < levels)
                for cell in range(n_cells):
                    own = load(members, cell, part) & has_value
                    store(members, value * n_cells + cell, part, own)
        n_cells *= radices[position]


@helper
def cross_members(rows: Array, columns: Array, shape: tuple[int, int], members: Array) -> None:
    """From the members of the two sides of a head, which have so many cells."""
    for part in range(members.shape[1]):
        uncalled = load(rows, len(rows) - 1, part) | load(columns, len(columns) - 1, part)
        store(members, len(members) - 1, part, uncalled)
        for row in range(shape[0]):
            for column in range(shape[1]):
                shared = load(rows, row, part) & load(columns, column, part)
                store(members, row * shape[1] + column, part, shared)
