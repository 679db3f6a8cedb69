"""The value of every factor in every sample, packed into bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdrtool.arrays import Integers, Mask, row_blocks

MAX_LEVELS = 32
SNP_LEVELS, SNP_DIGITS = 3, 2
_BLOCK_CALLS = 1 << 20  # small enough for the processor's cache

Words = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Calls:
    """Codes for factors × samples.

    A factor with L levels has the codes 0 to L − 1, and the code L where its call is missing.
    Each binary digit of the codes is one row of `bits`, so a SNP takes two bits a sample.
    """

    bits: NDArray[np.uint8]
    levels: Integers
    n_samples: int

    @classmethod
    def pack(cls, codes: NDArray[np.uint8], levels: int = SNP_LEVELS) -> Calls:
        """Pack codes of shape (factors, samples) that all have the same number of levels."""
        n_factors, n_samples = codes.shape
        digits = levels.bit_length()
        bits = np.zeros((n_factors, digits, row_bytes(n_samples)), np.uint8)
        for digit in range(digits):
            packed = np.packbits(codes & (1 << digit), axis=1, bitorder="little")
            bits[:, digit, : packed.shape[1]] = packed
        rows = bits.reshape(n_factors * digits, row_bytes(n_samples))
        return cls(rows, np.full(n_factors, levels, np.int64), n_samples)

    @classmethod
    def concatenate(cls, parts: Sequence[Calls]) -> Calls:
        """The factors of several sets of calls on the same samples."""
        bits = np.concatenate([part.bits for part in parts])
        return cls(bits, np.concatenate([part.levels for part in parts]), parts[0].n_samples)

    def __len__(self) -> int:
        return len(self.levels)

    @cached_property
    def first_row(self) -> Integers:
        """Where each factor starts in `bits`, and then the number of rows."""
        digits = np.frexp(self.levels)[1]
        return np.concatenate([[0], np.cumsum(digits, dtype=np.int64)])

    def unpack(self, factors: ArrayLike) -> NDArray[np.uint8]:
        """The codes of some factors, of shape (factors, samples)."""
        chosen = np.asarray(factors, np.int64)
        first = self.first_row[chosen]
        digits = self.first_row[chosen + 1] - first
        codes = np.zeros((len(chosen), self.n_samples), np.uint8)
        for digit in range(digits.max(initial=0)):
            rows = self.bits.take(first + digit, axis=0, mode="clip")
            ones = np.unpackbits(rows, axis=1, count=self.n_samples, bitorder="little")
            ones *= (digits[:, None] > digit) * np.uint8(1 << digit)
            codes |= ones
        return codes

    def cells(self, combinations: NDArray[Any]) -> NDArray[np.uint16]:
        """For each combination, each sample's cell, with the last factor's code changing fastest.

        A sample that lacks a call gets the number of cells.
        """
        levels = self.levels[combinations].astype(np.uint16)
        cells = np.zeros((len(combinations), self.n_samples), np.uint16)
        is_missing = np.zeros(cells.shape, bool)
        for factors, counts in zip(combinations.T, levels.T[:, :, None], strict=True):
            codes = self.unpack(factors)
            cells = cells * counts + codes
            is_missing |= codes == counts
        return np.where(is_missing, levels.prod(axis=1, dtype=np.uint16)[:, None], cells)

    def tallies(self, factors: ArrayLike, groups: Mask) -> Integers:
        """The samples of each group with each code but the missing one, factor after factor.

        `groups` is [group, sample], and the result is [code of a factor, group].
        """
        chosen = np.asarray(factors, np.int64)
        members = Calls.pack(groups.view(np.uint8), levels=1).bits.view(np.uint64)
        starts = np.cumsum(self.levels[chosen]) - self.levels[chosen]
        counts = np.empty((self.levels[chosen].sum(), len(groups)), np.int64)
        for block, levels, digits in self._blocks(chosen):
            for code in range(levels):
                counts[starts[block] + code] = count_ones(_having(code, digits)[:, None] & members)
        return counts

    def has_missing(self) -> Mask:
        """Whether each factor lacks a call in some sample."""
        lacks = np.empty(len(self), bool)
        for block, levels, digits in self._blocks(np.arange(len(self))):
            lacks[block] = np.bitwise_or.reduce(_having(levels, digits), axis=1)
        return lacks

    def count_missing(self, groups: Mask) -> Integers:
        """The missing calls [factor, group], for groups of shape [group, sample]."""
        members = Calls.pack(groups.view(np.uint8), levels=1).bits.view(np.uint64)
        counts = np.empty((len(self), len(groups)), np.int64)
        for block, levels, digits in self._blocks(np.arange(len(self))):
            counts[block] = count_ones(_having(levels, digits)[:, None] & members)
        return counts

    @cached_property
    def n_nonzero(self) -> Integers:
        """For each factor, the samples whose code is not 0. For a SNP, roughly its carriers."""
        counts = np.empty(len(self), np.int64)
        for block, _, digits in self._blocks(np.arange(len(self))):
            counts[block] = count_ones(reduce(np.bitwise_or, digits))
        return counts

    def of_factors(self, factors: Sequence[int]) -> Calls:
        chosen = np.array(factors, np.int64)
        counts = self.first_row[chosen + 1] - self.first_row[chosen]
        shifts = np.repeat(self.first_row[chosen + 1] - np.cumsum(counts), counts)
        return Calls(
            self.bits[shifts + np.arange(len(shifts))], self.levels[chosen], self.n_samples
        )

    def of_samples(self, samples: Integers) -> Calls:
        """The same factors in some of the samples."""
        bits = np.zeros((len(self.bits), row_bytes(len(samples))), np.uint8)
        for rows in row_blocks(len(bits), self.n_samples, _BLOCK_CALLS):
            ones = np.unpackbits(self.bits[rows], axis=1, bitorder="little").take(samples, axis=1)
            bits[rows, : -(-len(samples) // 8)] = np.packbits(ones, axis=1, bitorder="little")
        return Calls(bits, self.levels, len(samples))

    def _blocks(self, factors: Integers) -> Iterator[tuple[NDArray[Any], int, Words]]:
        """Places in `factors` with the same levels, that number, and bits [digit, factor, word]."""
        words, own_levels = self.bits.view(np.uint64), self.levels[factors]
        for levels in np.flatnonzero(np.bincount(own_levels)).tolist():
            alike, digits = np.flatnonzero(own_levels == levels), np.arange(levels.bit_length())
            for rows in row_blocks(len(alike), self.n_samples, _BLOCK_CALLS):
                block = alike[rows]
                yield block, levels, words.take(self.first_row[factors[block]] + digits[:, None], 0)


def row_bytes(n_samples: int) -> int:
    """Of one binary digit of a factor. It is padded to whole words."""
    return -(-n_samples // 64) * 8


def count_ones(words: Words) -> Integers:
    """Along the last axis. On short rows `sum` takes twice as long."""
    return np.einsum("...i->...", np.bitwise_count(words), dtype=np.uint32).astype(np.int64)


def _having(code: int, digits: Words) -> Words:
    """The samples with this code. The padding has code 0."""
    matches = (ones if code >> place & 1 else ~ones for place, ones in enumerate(digits))
    return reduce(np.bitwise_and, matches)
