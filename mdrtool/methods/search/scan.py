"""The search of the observed outcome: screen each block, and judge what it nominates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mdrtool.execution.jobs import Series, Shard
from mdrtool.kernels.search.counting import STRIP_BYTES
from mdrtool.kernels.search.layout import Bars, Block
from mdrtool.kernels.search.observed import Screen, screen_by_class, screen_by_fold
from mdrtool.kernels.search.rough import RoughFolds
from mdrtool.kernels.search.survivors import Survivor
from mdrtool.kernels.search.terms import Terms
from mdrtool.kernels.search.tiles import Tiling
from mdrtool.kernels.search.whole_sample import FixedPoint
from mdrtool.kernels.vectors import Array
from mdrtool.methods.search.costs import Costs
from mdrtool.methods.search.engine import Engine, block_size, joined
from mdrtool.methods.search.evidence import Evidence
from mdrtool.methods.search.leaders import Leaders, Standings
from mdrtool.methods.search.margins import Margins
from mdrtool.methods.search.screens import in_turn, new_screen
from mdrtool.methods.search.space import BlockIndex, BlockShape, Space

# Up to this many combinations × samples are evaluated faster than a screen is compiled or loaded.
_UNSCREENED = 2 * 10**7
# Tiles of any usual width fill a run of so many tails.
_RUN = 2560
_MAX_RUNS, _MIN_HEADS, _MAX_HEADS = 6, 512, 2048
# A short search has smaller units, so that all threads get some, but none that is mostly overhead.
_UNITS_WANTED, _LEAST_SECONDS = 32, 0.1
_HEAD_BYTES, _HEAD_BYTES_PER_SAMPLE, _MAX_HEAD_BYTES = 64 << 20, 1000, 1 << 30
_MAX_TILE_BYTES = _MAX_CALL_BYTES = 64 << 20
# With fewer factors than this, single ones as tails would leave most lanes of a triple empty.
_FEW_FACTORS = 500
# Seconds. Survivors must lose so many before the other screen is loaded, or perhaps compiled.
_PATIENCE = 0.25


class ScanUnit(NamedTuple):
    order: int
    block: BlockIndex


class Scan:
    """A job that leaves each order's leaders in `leaders`."""

    # Beside a plain scan: its time, and the further copies of the calls that it holds.
    relative_time, n_copies = 1, 0

    def __init__(
        self, engine: Engine, spaces: Sequence[Space], top: int, evidence: Evidence, costs: Costs
    ) -> None:
        self._engine, self._top, self._evidence, self._costs = engine, top, evidence, costs
        self._spaces = {space.order: space for space in spaces}
        self._standings = {order: Standings(order, engine.n_folds, top) for order in self._spaces}
        # The seconds that counting every table by fold has lately saved, or would have.
        self._lead_by_fold = dict.fromkeys(self._spaces, -_PATIENCE)

    @property
    def leaders(self) -> dict[int, Leaders]:
        return {order: standings.leaders() for order, standings in self._standings.items()}

    def units(self, shard: Shard) -> Series[ScanUnit]:
        costs, orders = self._costs.on_any_cpu(), []
        for order, space in self._spaces.items():
            shape = _block_shape(self._engine, space, costs.observed(space))
            orders.append(space.blocks(shape).map(partial(ScanUnit, order)))
        return shard.dealt(Series.chain(orders))

    def seconds(self, unit: ScanUnit) -> float:
        space = self._spaces[unit.order]
        return block_size(space.block(unit.block)[2]) * self._costs.observed(space)

    def run(self, unit: ScanUnit) -> Leaders:
        engine, space = self._engine, self._spaces[unit.order]
        block = engine.block(space, unit.block)
        if space.size * max(engine.study.n_samples, 2000) > _UNSCREENED:
            return self.screen(space, block)
        tails = np.arange(len(block.tails))
        joins = (block.spans[:, :1] <= tails) & (tails < block.spans[:, 1:])
        combinations = joined(block, *np.nonzero(joins))
        everything = np.ones(len(combinations), bool)
        return self._evidence.judge(combinations, engine.figures(combinations), everything)

    def absorb(self, part: Leaders) -> None:
        self._standings[part.combinations.shape[1]].add(part)

    def parts(self) -> list[Leaders]:
        return list(self.leaders.values())

    @cached_property
    def _margins(self) -> Margins:
        size = sum(space.size for space in self._spaces.values())
        return Margins(
            self._engine.labels, self._engine.design, size, bool(self._engine.has_missing.any())
        )

    @cached_property
    def _terms(self) -> Terms:
        return Terms.of(self._engine.arrangement) if self._costs.may_look_singly else Terms.none()

    @cached_property
    def _rough_folds(self) -> RoughFolds:
        scale = FixedPoint.of(self._engine.design, 8 * self._engine.count_dtype.itemsize)
        return RoughFolds.of(self._engine.design, self._engine.arrangement, scale)

    def _bar(self, order: int) -> Array:
        """What the units so far ask of a row, as `Standings` gives it."""
        return self._standings[order].bar

    def screen(self, space: Space, block: Block) -> Leaders:
        """The block's leaders, with only those rows evaluated that a bound cannot rule out."""
        engine, order = self._engine, space.order
        is_singly = self._costs.may_look_singly and self._margins.is_useful
        is_singly &= bool(self._lead_by_fold[order] <= 0)
        thresholds = self._evidence.thresholds(np.append(block.head_radices, block.tail_radices))
        block, rough = in_turn(block), self._rough_folds if is_singly else RoughFolds.none()
        screen = new_screen(engine, block, rough, self._terms, thresholds.one_sided_gain)
        fill = screen_by_class if isinstance(screen.folds, Survivor) else screen_by_fold
        found, step = Standings(order, engine.n_folds, self._top), 0
        while step >= 0:
            *folds, score, best, candidate, kept = np.maximum(found.bar, self._bar(order))
            likelihood = max(min(candidate, self._evidence.outstanding(order)), kept)
            bars = Bars(np.array(folds), score, best, likelihood, *thresholds)
            margin = self._margins.at(bars.folds, int(screen.radices.prod()))
            count, step = fill(screen, bars, margin, step)
            found.add(self._judged(block, screen, count))
        lead = self._costs.saved_by_fold(order, block_size(block.spans), screen.n_survivors)
        self._lead_by_fold[order] = np.clip(self._lead_by_fold[order] + lead, -_PATIENCE, _PATIENCE)
        return found.leaders()

    def _judged(self, block: Block, screen: Screen, n_nominees: int) -> Leaders:
        """The screen's nominees and suspects. Only the first have their figures yet."""
        suspects = screen.suspects.found[: screen.suspects.n_found[0]]
        places = np.vstack([screen.nominees[:n_nominees], suspects[:, :2]])
        keys = places[:, 0] * len(block.tails) + places[:, 1]
        _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
        combinations, is_new = joined(block, *places[firsts].T), firsts >= n_nominees
        figures = screen.figures[np.where(is_new, 0, firsts)]
        if is_new.any():
            figures[is_new] = self._engine.figures(combinations[is_new])
        may_interact = np.bincount(rows[n_nominees:], suspects[:, 2], len(firsts)) > 0
        return self._evidence.judge(combinations, figures, may_interact)


def _block_shape(engine: Engine, space: Space, seconds: float) -> BlockShape:
    """A unit lists each head and builds each tile once, so it takes many of both.

    `seconds` are those of one combination.
    """
    levels, n_samples = np.sort(engine.calls.levels)[::-1], engine.study.n_samples
    tail_size = _tail_size(engine, space, levels)
    most_heads = _most_heads(engine, space, levels, tail_size)
    area = max(space.size // _UNITS_WANTED, int(_LEAST_SECONDS / seconds))
    usual_heads = min(most_heads, math.comb(len(levels), space.n_free - tail_size))
    # A head takes longer to list than a tail to build.
    n_runs = max(round(math.sqrt(2 * area) / _RUN), area * tail_size**2 // (usual_heads * _RUN))
    n_runs = min(max(n_runs, 1), 4 * _MAX_CALL_BYTES // (n_samples * _RUN), _MAX_RUNS)
    n_tails = (n_runs * _RUN or _RUN // 4) // tail_size**2
    n_heads = area // min(n_tails, math.comb(len(levels) // space.n_free + tail_size, tail_size))
    return BlockShape(tail_size, n_tails, min(max(n_heads, _MIN_HEADS), most_heads))


def _tail_size(engine: Engine, space: Space, levels: Array) -> int:
    """Pairs as tails keep the lanes full when there are few factors. The `levels` fall."""
    strips = Tiling.of(int(levels[:2].prod()), bool(engine.has_missing.any())).strips
    has_room = strips * engine.study.n_samples * STRIP_BYTES <= _MAX_TILE_BYTES
    are_few = space.n_free > 3 or len(levels) < _FEW_FACTORS
    return 2 if space.n_free > 2 and has_room and are_few else 1


def _most_heads(engine: Engine, space: Space, levels: Array, tail_size: int) -> int:
    """For the memory that their lists take."""
    n_samples, arrangement = engine.study.n_samples, engine.arrangement
    n_cells = int(levels[: space.order - tail_size].prod()) + 1
    n_keys = n_cells * 2 * engine.n_folds * len(arrangement.lists)
    head_bytes = 2 * arrangement.n_entries + 48 * n_keys + n_cells * n_samples // 6
    room = min(_HEAD_BYTES + _HEAD_BYTES_PER_SAMPLE * n_samples, _MAX_HEAD_BYTES)
    # Crossed heads are not kept, and the more there are, the more share a side.
    if space.n_free - tail_size == 2 and len(levels) * head_bytes < 2 * room:
        return 16 * _MAX_HEADS
    return min(room // head_bytes + 1, _MAX_HEADS)
