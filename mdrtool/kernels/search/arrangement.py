"""Put the calls of a block's factors in the order of the classes and folds.

Each class takes some rows of K words of 32 samples, a word for each fold. So a class is a run of
words, a fold is every K-th of them, and a vector over a row has a fold in each lane.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, kernel, unsigned
from mdrtool.kernels.instructions import prefetch
from mdrtool.kernels.search.counting import exchange
from mdrtool.kernels.vectors import LANES, Array, load, load_within, store

WORD = 32
# Samples whose bits fill a vector.
PART = LANES * WORD
# A weight gets a list of its own if that spares so many entries.
_WORTH_A_LIST = 1000


class Arrangement(NamedTuple):
    """Where the samples that have weight stand. Places between them are empty."""

    sources: Array  # [place]: both it and its sample are numbered as `transpose` leaves them
    # [list, two words]: a list for each binary digit of the weights, the lowest first, and then
    # one for each of the `common` weights, whose samples are in no other.
    lists: Array
    common: Array  # [class, list]
    class_words: tuple[int, int, int]  # where each class starts, and where the last one stops
    n_folds: int
    weights: Array  # [row, fold, bit]

    @classmethod
    def of(cls, classes: Array, folds: Array, weights: Array) -> Arrangement:
        n_folds, n_samples, samples = int(folds.max()) + 1, len(folds), np.flatnonzero(weights)
        classes, folds, weights = classes[samples], folds[samples], weights[samples]
        strata = classes * n_folds + folds
        sizes = np.bincount(strata, minlength=2 * n_folds)
        ranks = np.empty_like(strata)
        # The heaviest come first, so that few words hold a high digit and the last matter least.
        ranks[np.lexsort((-weights, strata))] = np.arange(len(strata))
        row, bit = divmod(ranks - (np.cumsum(sizes) - sizes)[strata], WORD)
        n_rows = -(-sizes.reshape(2, -1).max(axis=1) // WORD)
        # Classes are listed two words at a time.
        first, second = ((n_rows + n_rows * n_folds % 2) * n_folds).tolist()
        places = (classes * first + row * n_folds + folds) * WORD + bit
        n_places = -(-(first + second) * WORD // PART) * PART
        sources = sources_of(samples, places, n_samples, n_places)
        placed = np.zeros(n_places, np.int64)
        placed[places] = weights
        lists, common = _lists(placed, first * WORD)
        rows = placed[: (first + second) * WORD].reshape(-1, n_folds, WORD)
        return cls(sources, lists, common, (0, first, first + second), n_folds, rows)

    @property
    def n_places(self) -> int:
        return len(self.sources)

    @property
    def n_entries(self) -> int:
        """In the lists of all samples."""
        return int(np.bitwise_count(self.lists).sum())


class ArrangedCalls(NamedTuple):
    """As `Packed`, for the factors of a block."""

    vectors: Array  # [row, part of the places]
    first_row: Array
    levels: Array
    occupied: Array  # vectors [part]: the places that hold a sample


def packed(bits: Array) -> Array:
    """The last axis as words."""
    return np.packbits(np.ascontiguousarray(bits, bool), axis=-1, bitorder="little").view(np.uint32)


def _lists(weights: Array, n_controls: int) -> tuple[Array, Array]:
    values = []
    for own in np.split(weights, [n_controls]):
        found, counts = np.unique(own[own > 0], return_counts=True)
        values.append(found[counts * (np.bitwise_count(found) - 1.0) >= _WORTH_A_LIST])
    common = np.zeros((2, max(map(len, values))), np.int64)
    for row, own in zip(common, values, strict=True):
        row[: len(own)] = own
    is_case = (np.arange(len(weights)) >= n_controls).astype(np.intp)
    has_common = (weights == common.T[:, is_case]) & (weights > 0)
    rest = weights * ~has_common.any(axis=0)
    digits = rest >> np.arange(max(int(rest.max()).bit_length(), 1))[:, None] & 1
    return packed(np.vstack([digits.astype(bool), has_common])).view(np.uint64), common


def sources_of(samples: Array, places: Array, n_samples: int, n_places: int) -> Array:
    """What makes `arrange` move these samples to these places."""
    # The part after the last sample's is all zeros.
    sources = np.full(n_places, -(-n_samples // PART) * PART, np.uint32)
    sources[_transposed(places)] = _transposed(samples)
    return sources


def _transposed(samples: Array) -> Array:
    return samples // PART * PART + samples % LANES * LANES + samples % PART // LANES


@helper
def transpose(rows: Array) -> None:
    """In each lane, transpose the square of bits that every 32 rows make."""
    width, keep = 16, 0xFFFF
    while width:
        for pair in range(len(rows) // 2):
            row = pair + (pair & -width)
            low, high = exchange(load(rows, row), load(rows, row + width), width, keep)
            store(rows, row, low)
            store(rows, row + width, high)
        width >>= 1
        keep ^= keep << width


@inlined
def _read_rows(words: Array, rows: Array, squares: Array) -> None:
    for part in range(len(squares) - 1):
        for row in range(len(rows)):
            store(squares, part, row, load_within(words[rows[row]], part))
        transpose(squares[part])


@kernel
def arrange(
    words: Array, rows: Array, sources: Array, work: tuple[Array, Array], out: Array
) -> None:
    """Fill `out` with these rows of bits. Transposed, 32 of them move a sample in one step."""
    squares, moved = work
    for first in range(0, len(rows), LANES):
        # The rows lie scattered over the study, and each would wait for memory in turn.
        for row in rows[first + LANES : first + 2 * LANES]:
            for word in range(0, min(words.shape[1], 128), 16):
                prefetch(words, row * words.shape[1] + word)
        _read_rows(words, rows[first : first + LANES], squares)
        for part in range(out.shape[1]):
            own = sources[part * PART :]
            for place in range(unsigned(0), unsigned(PART), unsigned(4)):
                moved.flat[place] = squares.flat[own[place]]
                moved.flat[place + unsigned(1)] = squares.flat[own[place + unsigned(1)]]
                moved.flat[place + unsigned(2)] = squares.flat[own[place + unsigned(2)]]
                moved.flat[place + unsigned(3)] = squares.flat[own[place + unsigned(3)]]
            transpose(moved)
            for row in range(min(LANES, len(rows) - first)):
                store(out, first + row, part, load(moved, row))
