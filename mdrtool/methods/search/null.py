"""The search repeated on permuted outcomes, keeping each one's best score at each order."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from mdrtool.execution.jobs import Series, Shard
from mdrtool.kernels.search.bounds import Scoring
from mdrtool.kernels.search.counting import STRIP_COLUMNS, Segments
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.independent import IndependentWork
from mdrtool.kernels.search.layout import Block
from mdrtool.kernels.search.permuted import Screen, screen_permuted
from mdrtool.kernels.search.permuted_folds import KEYS_PER_SET, FoldCounts
from mdrtool.kernels.search.permuted_tables import Bests, Joint, Strips, Tally
from mdrtool.kernels.search.validation import FoldWork
from mdrtool.kernels.vectors import LANES, SLOTS, WIDE, Array, vector_array
from mdrtool.methods.search.costs import Costs
from mdrtool.methods.search.engine import Engine, block_size
from mdrtool.methods.search.screens import arranged
from mdrtool.methods.search.space import BlockIndex, BlockShape, Space
from mdrtool.methods.search.strips import FoldOrder, permuted_strips

# A unit counts each of its tails once, for all its heads.
_TAILS, _MIN_HEADS = 64, 16
_UNIT_SECONDS = 0.1
# A larger batch is counted strip by strip, since each combination reads it all from memory.
_CACHED_BYTES = 8 << 20
_MOST_KEPT_BYTES = 16 << 20  # of the tails' counts by fold


class NullUnit(NamedTuple):
    order: int
    block: BlockIndex
    permutations: range


class NullPart(NamedTuple):
    order: int
    permutations: range
    best: Array


class NullSearch:
    """A job that leaves in `best` each order's best score in every permutation."""

    def __init__(
        self,
        engine: Engine,
        spaces: Sequence[Space],
        count: int,
        seed: int,
        costs: Costs,
        n_statistics: int = 1,
    ) -> None:
        self._engine, self._count, self._costs = engine, count, costs
        self._spaces = {space.order: space for space in spaces}
        self._order = FoldOrder.of(engine.folds)
        self._outcomes = lru_cache(2)(partial(permuted_strips, engine.labels, self._order, seed))
        self._outcomes_lock = threading.Lock()
        self.best = {order: np.full((n_statistics, count), -np.inf) for order in self._spaces}
        self._touched: set[tuple[int, range]] = set()

    def units(self, shard: Shard) -> Series[NullUnit]:
        """Each batch that a shard touches costs it the shuffles, and a climb of its bars."""
        n_full, n_more = divmod(self._count, self._costs.batch)
        blocks = cache(self._blocks)

        def batch(number: int) -> Series[NullUnit]:
            numbers = self._batch(number)
            return blocks(len(numbers)).map(lambda pair: NullUnit(*pair, numbers))

        last = [shard.dealt(batch(n_full))] if n_more else []
        return Series.chain([shard.dealt_from_few(n_full, batch), *last])

    def seconds(self, unit: NullUnit) -> float:
        size = block_size(self._spaces[unit.order].block(unit.block)[2])
        return size * self._costs.permuted(self._spaces[unit.order], len(unit.permutations))

    def run(self, unit: NullUnit) -> NullPart:
        engine, best = self._engine, self._best_of(unit).copy()
        with self._outcomes_lock:
            strips = self._outcomes(unit.permutations)
        block = engine.block(self._spaces[unit.order], unit.block)
        calls, block = arranged(engine.calls, block, self._order.sources, self._order.occupied)
        is_whole = engine.design.is_weighted or strips.nbytes <= _CACHED_BYTES
        for place, own in enumerate([strips] if is_whole else strips[:, None]):
            columns = best[:, place * STRIP_COLUMNS : (place + len(own)) * STRIP_COLUMNS]
            screen = _new_screen(engine, self._order, block, own, columns.copy())
            screen_permuted(calls, engine.design, block, screen)
            columns[:] = screen.bests.exact
            del screen  # before the next takes as much memory
        return NullPart(unit.order, unit.permutations, best)

    def absorb(self, part: NullPart) -> None:
        np.maximum(self._best_of(part), part.best, out=self._best_of(part))
        self._touched.add((part.order, part.permutations))

    def parts(self) -> list[NullPart]:
        return [
            NullPart(order, numbers, self.best[order][:, numbers.start : numbers.stop].copy())
            for order, numbers in self._touched
        ]

    def _best_of(self, unit: NullUnit | NullPart) -> Array:
        return self.best[unit.order][:, unit.permutations.start : unit.permutations.stop]

    def _batch(self, number: int) -> range:
        return range(self._count)[number * self._costs.batch : (number + 1) * self._costs.batch]

    def _blocks(self, n_permutations: int) -> Series[tuple[int, BlockIndex]]:
        def of(space: Space) -> Series[tuple[int, BlockIndex]]:
            seconds = _TAILS * self._costs.on_any_cpu().permuted(space, n_permutations)
            shape = BlockShape(1, _TAILS, max(round(_UNIT_SECONDS / seconds), _MIN_HEADS))
            return space.blocks(shape).map(lambda block: (space.order, block))

        return Series.chain(map(of, self._spaces.values()))


def _new_screen(
    engine: Engine, order: FoldOrder, block: Block, strips: Array, best: Array
) -> Screen:
    count, dtype = best.shape[1], engine.count_dtype
    n_slots = -(-count // (WIDE * LANES)) * WIDE
    radices, n_tails = np.concatenate([block.head_radices, block.tail_radices]), len(block.tails)
    n_head_cells, n_values = int(block.head_radices.prod()) + 1, int(block.tail_radices[0]) + 1
    vectors = vector_array((n_head_cells + n_tails * n_values + 1, len(order.occupied)), np.uint32)
    sets = vectors.reshape(len(vectors), -1).view(np.uint64)

    def new_counts(*shape: int) -> tuple[Array, Array]:
        # The odd slot spreads a column of counts over the sets of the cache.
        return np.zeros(shape, np.int64), vector_array((*shape, len(strips) * SLOTS + 1), dtype)

    tails = sets[n_head_cells:-1].reshape(n_tails, n_values, -1)
    joint = Joint(*new_counts(n_head_cells * n_values), n_head_cells, n_values - 1)
    is_independent = engine.design.independent and not engine.design.by_fit
    # Lanes past the last permutation get a bar that nothing reaches.
    bars = np.full((len(best), n_slots, LANES), np.inf, np.float32)
    bars.reshape(len(best), -1)[:, :count] = best
    return Screen(
        strips=Strips(strips, np.zeros(engine.study.n_samples + LANES, np.uint32)),
        radices=radices,
        sets=vectors,
        head=Tally(sets[:n_head_cells], *new_counts(n_head_cells)),
        tails=Tally(tails, *new_counts(n_tails, n_values)),
        joint=joint,
        scoring=Scoring.allocate(1, n_slots, dtype),
        called=vector_array((engine.n_folds + 1, 2), np.float32),
        lanes=np.zeros(n_slots, np.int64),
        fold_counts=_new_fold_counts(engine, order, block, strips, sets, joint.sizes),
        folds=FoldWork.allocate(engine.design, radices, dtype),
        independent=IndependentWork.allocate(engine.design, radices) if is_independent else None,
        exact=Tallies.allocate(engine.design, radices),
        figures=np.zeros(engine.n_figures),
        bests=Bests(best, bars, (1 << np.clip(count - LANES * np.arange(n_slots), 0, LANES)) - 1),
    )


def _new_fold_counts(
    engine: Engine, order: FoldOrder, block: Block, strips: Array, sets: Array, totals: Array
) -> FoldCounts:
    keys = np.arange(len(totals)).reshape(block.tail_radices[0] + 1, -1)
    shape = engine.n_folds, (1 + engine.design.is_weighted) * SLOTS + 2
    per_tail = KEYS_PER_SET * len(keys) * math.prod(shape) * LANES * engine.fold_dtype.itemsize
    n_tails = min(len(block.tails), _MOST_KEPT_BYTES // per_tail) * (len(block.heads) > 1)
    n_keys = keys.size + KEYS_PER_SET * (keys.shape[1] + n_tails * len(keys))
    return FoldCounts(
        strips=strips,
        starts=order.starts,
        keys=np.append(keys[:-1, :-1].T, keys[-1, -1]),
        sets=sets,
        totals=totals,
        counted=np.zeros(n_keys, np.int64),
        # A sample may be listed for its cell, a missing call, and each key of its head and tail.
        segments=Segments.allocate(
            2 * (1 + KEYS_PER_SET) * len(order.sources), n_keys * engine.n_folds
        ),
        n_listed=np.zeros(1, np.int64),
        cases=vector_array((n_keys * engine.n_folds, shape[1]), engine.fold_dtype),
    )
