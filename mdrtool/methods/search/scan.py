"""The search of the observed outcome: screen each block, and judge what it nominates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mdrtool.execution.jobs import Series, Shard
from mdrtool.kernels.search.arrangement import PART, arrange
from mdrtool.kernels.search.closer import N_FACTS, WholeTables
from mdrtool.kernels.search.counting import (
    N_DIGITS,
    STRIP_BYTES,
    Segments,
    Weights,
)
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.folds import FoldTables
from mdrtool.kernels.search.layout import Bars, Block, Packed
from mdrtool.kernels.search.observed import (
    HEAD,
    MAY_INTERACT,
    TAIL,
    Screen,
    screen_by_class,
    screen_by_fold,
)
from mdrtool.kernels.search.rough import RoughFolds
from mdrtool.kernels.search.survivors import Survivor
from mdrtool.kernels.search.terms import Terms
from mdrtool.kernels.search.tiles import N_MARKS, Head, Members, Tile, TileScratch, Tiling
from mdrtool.kernels.search.traits import TraitTable
from mdrtool.kernels.search.whole_sample import FixedPoint, Glances
from mdrtool.kernels.vectors import LANES, SLOTS, WIDE, Array, vector_array
from mdrtool.methods.search.costs import Costs
from mdrtool.methods.search.engine import Engine, block_size, joined
from mdrtool.methods.search.evidence import Evidence, Thresholds
from mdrtool.methods.search.leaders import Leaders, Standings
from mdrtool.methods.search.margins import Margins
from mdrtool.methods.search.space import BlockIndex, BlockShape, Space

_NOMINEES_PER_ROUND = 256
# Up to this many combinations × samples are evaluated faster than a screen is compiled or loaded.
_UNSCREENED = 2 * 10**7
# Tiles of any usual width fill a run of so many tails.
_RUN = 2560
_MAX_TAILS, _MIN_HEADS, _MAX_HEADS = 6 * _RUN, 256, 4096
# A short search has smaller units, so that all threads get some.
_UNITS_WANTED = 32
_MAX_HEAD_BYTES = _MAX_TILE_BYTES = _MAX_CALL_BYTES = 64 << 20
# Parts of the places whose marks fit the cache together.
_PARTS = 12
_CACHED_SAMPLES = 8192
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
        orders = (
            space.blocks(self._block_shape(space)).map(partial(ScanUnit, order))
            for order, space in self._spaces.items()
        )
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
    def _terms(self) -> tuple[Terms, RoughFolds]:
        design, arrangement = self._engine.design, self._engine.arrangement
        scale = FixedPoint.of(design, 8 * self._engine.count_dtype.itemsize)
        return Terms.of(arrangement), RoughFolds.of(design, arrangement, scale)

    def _bar(self, order: int) -> Array:
        """What the units so far ask of a row, as `Standings` gives it."""
        return self._standings[order].bar

    def screen(self, space: Space, block: Block) -> Leaders:
        """The block's leaders, with only those rows evaluated that a bound cannot rule out."""
        engine, order = self._engine, space.order
        by_class = self._costs.may_count_by_class(order) and self._margins.is_useful
        by_class &= bool(self._lead_by_fold[order] <= 0)
        thresholds = self._evidence.thresholds(np.append(block.head_radices, block.tail_radices))
        screen = _new_screen(engine, block, self._terms if by_class else None, thresholds)
        found, step = Standings(order, engine.n_folds, self._top), 0
        while step >= 0:
            *folds, score, best, candidate, kept = np.maximum(found.bar, self._bar(order))
            likelihood = max(min(candidate, self._evidence.outstanding(order)), kept)
            bars = Bars(np.array(folds), score, best, likelihood, *thresholds)
            margin = self._margins.at(min(folds))
            count, step = (screen_by_class if by_class else screen_by_fold)(
                screen, bars, margin, step
            )
            nominees, figures = screen.nominees[:count], screen.figures[:count].copy()
            combinations = joined(block, nominees[:, HEAD], nominees[:, TAIL])
            found.add(self._evidence.judge(combinations, figures, nominees[:, MAY_INTERACT] > 0))
        lead = self._costs.saved_by_fold(order, block_size(block.spans), screen.n_survivors)
        self._lead_by_fold[order] = np.clip(self._lead_by_fold[order] + lead, -_PATIENCE, _PATIENCE)
        return found.leaders()

    def _block_shape(self, space: Space) -> BlockShape:
        """A unit lists each head and builds each tile once, so it takes many of both."""
        engine, n_samples = self._engine, self._engine.study.n_samples
        levels = np.sort(engine.calls.levels)[::-1]
        strips = Tiling.of(int(levels[:2].prod()), bool(engine.has_missing.any())).strips
        # Pairs as tails keep the lanes full when there are few factors.
        has_room = strips * n_samples * STRIP_BYTES <= _MAX_TILE_BYTES
        are_few = space.n_free > 3 or len(levels) < _FEW_FACTORS
        tail_size = 2 if space.n_free > 2 and has_room and are_few else 1
        head_cells = int(levels[: space.order - tail_size].prod())
        n_keys = (head_cells + 1) * 2 * engine.n_folds * len(engine.arrangement.lists)
        head_bytes = 2 * _entries(engine) + 48 * n_keys + (head_cells + 1) * n_samples // 6
        most_heads = min(_MAX_HEAD_BYTES // head_bytes + 1, _MAX_HEADS)
        area = space.size // _UNITS_WANTED
        n_heads = min(max(math.isqrt(area), _MIN_HEADS), most_heads)
        n_tails = min(max(area // n_heads, _RUN), 4 * _MAX_CALL_BYTES // n_samples, _MAX_TAILS)
        n_tails = n_tails // _RUN * _RUN or _RUN // 4
        return BlockShape(tail_size, n_tails // tail_size**2, n_heads)


def _entries(engine: Engine) -> int:
    """In the list of all samples."""
    return int(np.bitwise_count(engine.arrangement.lists).sum())


def _new_screen(
    engine: Engine, block: Block, terms: tuple[Terms, RoughFolds] | None, thresholds: Thresholds
) -> Screen:
    """Without terms to weigh the survivors by, every table is counted by fold."""
    n_strata = 2 if terms else 2 * engine.n_folds + 2
    arrangement, n_cells = engine.arrangement, int(block.head_radices.prod())
    # Wide tiles pay only where there are many tails, and while they fit the cache.
    room = min(len(block.tails) // 1024, _CACHED_SAMPLES // engine.study.n_samples)
    has_missing = bool(engine.has_missing[block.tails].any())
    tiling = Tiling.of(
        int(block.tail_radices.prod()), has_missing, 1 if n_strata == 2 else WIDE, room
    )
    tile = _new_tile(engine, tiling, n_cells, n_strata)
    radices = np.append(block.head_radices, block.tail_radices)

    def new_head(n_cells: int, *copies: int) -> Head:
        n_keys = n_cells * n_strata * len(arrangement.lists)
        facts = np.zeros((*copies, n_cells - 1, N_FACTS), np.float32)
        shapes = ((n_cells, n_strata), (n_cells, 2), (n_cells,))
        weights, totals, sizes = (np.zeros((*copies, *shape), np.int32) for shape in shapes)
        segments = Segments.allocate(_entries(engine), n_keys, *copies)
        return Head(segments, weights, totals, sizes, facts, np.zeros((*copies, 1)))

    members = Members.allocate(arrangement, len(block.heads) if terms else 1, n_cells)
    n_nominees = _NOMINEES_PER_ROUND + tiling.groups * LANES
    calls, local = _arranged(engine, block)
    return Screen(
        calls,
        engine.design,
        arrangement,
        local,
        TileScratch(
            everyone=new_head(1),
            members=members,
            marks=vector_array((min(arrangement.n_places // PART, _PARTS), N_MARKS), np.uint32),
            strip_words=tile.strips.view(np.uint32),
        ),
        new_head(n_cells + 1, len(block.heads)),
        tile,
        Glances.allocate(engine.design, thresholds.one_sided_gain, tile),
        WholeTables.allocate(radices),
        TraitTable.allocate(engine.design, arrangement, radices),
        Survivor.allocate(engine.design, arrangement, terms, (members, tile))
        if terms
        else FoldTables.allocate(engine.design, radices, engine.count_dtype),
        Tallies.allocate(engine.design, radices),
        np.empty((n_nominees, 3), np.int64),
        np.empty((n_nominees, engine.n_figures)),
        np.zeros(4, np.int64),
    )


def _arranged(engine: Engine, block: Block) -> tuple[Packed, Block]:
    """The calls of a block's factors, and the block with their places among those."""
    calls, arrangement = engine.calls, engine.arrangement
    factors, places = np.unique(np.append(block.heads, block.tails), return_inverse=True)
    n_rows = calls.first_row[factors + 1] - calls.first_row[factors]
    first_row = np.append(0, np.cumsum(n_rows))
    rows = np.repeat(calls.first_row[factors] - first_row[:-1], n_rows) + np.arange(first_row[-1])
    words = vector_array((len(rows), arrangement.n_places // PART), np.uint32)
    squares = vector_array((-(-calls.n_samples // PART) + 1, LANES), np.uint32)
    arrange(
        calls.words, rows, arrangement.sources, (squares, vector_array((LANES,), np.uint32)), words
    )
    heads, tails = np.split(places, [block.heads.size])
    local = block._replace(
        heads=heads.reshape(block.heads.shape), tails=tails.reshape(block.tails.shape)
    )
    return Packed(
        words.reshape(len(rows), -1), first_row, calls.levels[factors], arrangement.n_places
    ), local


def _new_tile(engine: Engine, tiling: Tiling, n_cells: int, n_strata: int) -> Tile:
    # The spare slots spread a column of counts over the sets of the cache.
    n_slots, by_class = tiling.strips * SLOTS + 2, n_strata == 2
    dtype = engine.count_dtype if by_class else engine.fold_dtype
    counts = vector_array(((n_cells + 1) * n_strata, n_slots), dtype)
    if by_class:
        totals = counts.reshape(n_cells + 1, 2, n_slots, LANES)[:n_cells]
    else:
        totals = vector_array((n_cells, 2, n_slots), engine.count_dtype)
    strips = vector_array((tiling.strips, engine.arrangement.n_places + 1), np.uint16)
    lists, common = engine.arrangement.lists, engine.arrangement.common
    weights = Weights(len(lists) - common.shape[1], common, vector_array((2, N_DIGITS), np.uint16))
    return Tile(tiling, strips, vector_array((n_strata, n_slots), dtype), counts, totals, weights)
