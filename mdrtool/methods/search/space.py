"""The combinations of one order, cut into blocks that are computed from their index.

Each combination is a head joined to a tail. Tails are the subsets of the early factors, in
colexicographic order, so those that a head may join are always the first so many.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mdrtool.arrays import Floats, distinct_rows
from mdrtool.errors import SettingsError
from mdrtool.execution.jobs import Series
from mdrtool.randomness import uniform

Indices = NDArray[np.int64]

MAX_COMBINATIONS = 2**62


class BlockShape(NamedTuple):
    tail_size: int  # factors in a tail
    n_tails: int
    n_heads: int


class BlockIndex(NamedTuple):
    tail_size: int
    tails: range
    heads: range


class Space(Protocol):
    order: int
    n_free: int  # factors that vary between combinations
    unshared: float  # about how many heads and tails are prepared for each combination, if any
    size: int
    factors: Indices  # all that occur

    def most_cells(self, levels: Indices) -> int:
        """The most cells that a table of any block has, given each factor's number of values."""

    def blocks(self, shape: BlockShape) -> Series[BlockIndex]: ...

    def block(self, index: BlockIndex) -> tuple[Indices, Indices, Indices]:
        """Heads, tails, and the range of tails that each head is joined to."""

    def draw(self, chances: Floats, count: int, bits: np.random.PCG64) -> tuple[Indices, Floats]:
        """Random combinations, in which factors turn up about as their chances say.

        Each has a weight that undoes this, so that any combination's mean weight in a draw is 1.
        """

    def completions(self, factors: Indices) -> Indices:
        """The factors that make a combination with these, rising; and maybe some of these."""


class AllCombinations:
    """Those that hold every `required` factor and, unless it is empty, one of `any_of`.

    The two have no factor in common, and at least one factor is left free.
    """

    def __init__(
        self, factors: Indices, order: int, required: Sequence[int], any_of: Sequence[int]
    ) -> None:
        """`factors` are all those of the study, in the order in which to take them."""
        pool = factors[~np.isin(factors, required)]
        # With `any_of` last, a combination qualifies by its last factor alone.
        self._pool = pool[np.argsort(np.isin(pool, any_of), kind="stable")]
        self._n_insufficient = len(pool) - len(any_of) if any_of else 0
        self._required = np.array(required, np.int64)
        self.order, self.n_free = order, order - len(required)
        self.unshared = float(self.n_free == 1)
        unrestricted = math.comb(len(self._pool), self.n_free)
        if unrestricted > MAX_COMBINATIONS:
            raise SettingsError(
                f"{len(factors):,} factors make {unrestricted:.1e} combinations of {order}, which "
                "no computer can search. Lower --order, or choose SNPs with --extract."
            )
        self.size = unrestricted - math.comb(self._n_insufficient, self.n_free)
        first = self._n_insufficient if self.n_free == 1 else 0
        self.factors = np.append(self._required, self._pool[first:])
        # Row k holds n choose k for every n up to the size of the pool.
        self._binomials = np.ones((self.n_free + 1, len(self._pool) + 1), np.int64)
        for k in range(1, self.n_free + 1):
            self._binomials[k] = np.cumsum(self._binomials[k - 1]) - self._binomials[k - 1]

    def most_cells(self, levels: Indices) -> int:
        largest = np.sort(levels[self._pool])[-self.n_free :]
        return int(levels[self._required].prod() * largest.prod())

    def blocks(self, shape: BlockShape) -> Series[BlockIndex]:
        """Runs of tails whose first tails end in the same factor are joined to the same heads."""
        head_size, choose = self.n_free - shape.tail_size, self._binomials
        first_tail = 0 if head_size else math.comb(self._n_insufficient, shape.tail_size)
        tails = range(first_tail, math.comb(len(self._pool) - head_size, shape.tail_size))
        # For each factor in which a run may end: the earlier runs, its heads, the earlier blocks.
        starts = np.arange(1, len(self._pool) - head_size + 1)
        earlier = np.maximum(choose[shape.tail_size, np.append(0, starts)] - first_tail, 0)
        first_runs = -(-earlier // shape.n_tails)
        skipped = choose[head_size, np.maximum(self._n_insufficient - starts, 0)] * (head_size > 0)
        n_heads = choose[head_size, len(self._pool) - starts]
        per_run = -(-(n_heads - skipped) // shape.n_heads)
        first_blocks = np.append(0, np.cumsum(np.diff(first_runs) * per_run))
        # A job may hold many of these series, so only the factors that have blocks are kept.
        table = np.array([first_blocks[:-1], first_runs[:-1], per_run, skipped, n_heads])
        table = np.ascontiguousarray(table[:, np.diff(first_blocks) > 0])

        def at(place: int) -> BlockIndex:
            column = table[:, table[0].searchsorted(place, "right") - 1]
            first_block, first_run, blocks_per_run, first_head, stop = column.tolist()
            run, piece = divmod(place - first_block, blocks_per_run)
            heads = _piece(range(first_head, stop), piece, shape.n_heads)
            return BlockIndex(shape.tail_size, _piece(tails, first_run + run, shape.n_tails), heads)

        return Series(int(first_blocks[-1]), at)

    def block(self, index: BlockIndex) -> tuple[Indices, Indices, Indices]:
        tails = self._subsets(index.tails, index.tail_size)
        heads = self._subsets(index.heads, self.n_free - index.tail_size)
        heads += self._first_head_factor(index.tails, index.tail_size)
        reach = self._binomials[index.tail_size, heads[:, 0] if heads.size else len(self._pool)]
        spans = np.zeros((len(heads), 2), np.int64)
        spans[:, 1] = np.minimum(reach - index.tails.start, len(tails))
        required = np.tile(self._required, (len(heads), 1))
        return np.hstack([self._pool[heads], required]), self._pool[tails], spans

    def draw(self, chances: Floats, count: int, bits: np.random.PCG64) -> tuple[Indices, Floats]:
        """One factor after another, the first being one of `any_of`."""
        factors, sufficient = self._rising
        rows, weights = np.empty((count, self.n_free), np.int64), np.ones(count)
        for place in range(self.n_free):
            pool, earlier = factors if place else sufficient, rows[:, :place]
            repeats = np.arange(count)
            while len(repeats):
                rows[repeats, place] = pool[weighted_choice(chances[pool], len(repeats), bits)]
                repeats = np.flatnonzero((earlier == rows[:, [place]]).any(axis=1))
            left = chances[pool].sum() - chances[earlier].sum(axis=1)
            weights *= left / chances[rows[:, place]]
        n_orders = np.isin(rows, sufficient).sum(axis=1) * math.factorial(self.n_free - 1)
        return np.hstack([rows, np.tile(self._required, (count, 1))]), weights / n_orders

    def completions(self, factors: Indices) -> Indices:
        pool, sufficient = self._rising
        suffice = (
            sufficient.searchsorted(factors) < sufficient.searchsorted(factors, "right")
        ).any()
        if lacking := list(set(self._required.tolist()) - set(factors.tolist())):
            return np.array(lacking if len(lacking) == 1 and suffice else [], np.int64)
        return pool if suffice else sufficient

    @cached_property
    def _rising(self) -> tuple[Indices, Indices]:
        """The free factors, and those of which one is enough."""
        return np.sort(self._pool), np.sort(self._pool[self._n_insufficient :])

    def _first_head_factor(self, tails: range, tail_size: int) -> int:
        return int(self._subsets(tails[:1], tail_size).max()) + 1

    def _subsets(self, ranks: range, size: int) -> Indices:
        left = np.arange(ranks.start, ranks.stop)
        subsets = np.empty((len(ranks), size), np.int64)
        for k in range(size, 1, -1):
            subsets[:, k - 1] = np.searchsorted(self._binomials[k], left, side="right") - 1
            left -= self._binomials[k, subsets[:, k - 1]]
        subsets[:, :1] = left[:, None]
        return subsets


class ListedCombinations:
    """The given combinations of one order. Their tails are their last factors."""

    n_free, unshared = 1, 1.0

    def __init__(self, combinations: Sequence[Sequence[int]]) -> None:
        rows = np.sort(np.array(combinations, np.int64))
        self._combinations = rows[distinct_rows(rows)[0]]
        self.size, self.order = self._combinations.shape
        self.factors = np.unique(rows)

    def most_cells(self, levels: Indices) -> int:
        return int(levels[self._combinations].max(axis=0).prod())

    def blocks(self, shape: BlockShape) -> Series[BlockIndex]:
        length = min(shape.n_tails, shape.n_heads)
        pieces = Series(-(-self.size // length), lambda n: _piece(range(self.size), n, length))
        return pieces.map(lambda rows: BlockIndex(1, rows, rows))

    def block(self, index: BlockIndex) -> tuple[Indices, Indices, Indices]:
        rows = self._combinations[index.tails.start : index.tails.stop]
        changes = np.flatnonzero((rows[1:, :-1] != rows[:-1, :-1]).any(axis=1)) + 1
        edges = np.concatenate([[0], changes, [len(rows)]])
        return rows[edges[:-1], :-1], rows[:, -1:], np.column_stack([edges[:-1], edges[1:]])

    def draw(self, chances: Floats, count: int, bits: np.random.PCG64) -> tuple[Indices, Floats]:
        own = chances[self._combinations].prod(axis=1)
        rows = weighted_choice(own, count, bits)
        return self._combinations[rows], own.sum() / own[rows]

    def completions(self, factors: Indices) -> Indices:
        rows = self._combinations
        if len(factors):
            members, places = self._by_factor
            rows = rows[places[slice(*members.searchsorted([factors[0], factors[0] + 1]))]]
        is_other = (rows[:, :, None] != factors).all(axis=2)
        return np.sort(rows[is_other & (is_other.sum(axis=1, keepdims=True) == 1)])

    @cached_property
    def _by_factor(self) -> tuple[Indices, Indices]:
        """Every factor of every combination, rising, and the place of that combination."""
        order = np.argsort(self._combinations, axis=None, kind="stable")
        return self._combinations.ravel()[order], order // self.order


def weighted_choice(chances: Floats, count: int, bits: np.random.PCG64) -> Indices:
    running = np.cumsum(chances)
    return running[:-1].searchsorted(uniform(count, bits) * running[-1], "right")


def _piece(whole: range, number: int, length: int) -> range:
    return whole[number * length : (number + 1) * length]
