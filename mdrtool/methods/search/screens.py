"""Arrange a block's calls, and allocate the memory that its screen works in."""

from __future__ import annotations

import numpy as np

from mdrtool.arrays import distinct_rows
from mdrtool.calls import SNP_LEVELS
from mdrtool.kernels.search.arrangement import PART, ArrangedCalls, Arrangement, arrange
from mdrtool.kernels.search.caps import Caps
from mdrtool.kernels.search.counting import N_DIGITS, Weights
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.folds import FoldTables
from mdrtool.kernels.search.heads import Head, Side
from mdrtool.kernels.search.layout import Block, Packed
from mdrtool.kernels.search.members import Members
from mdrtool.kernels.search.observed import Screen
from mdrtool.kernels.search.rough import RoughFolds, RoughMargins
from mdrtool.kernels.search.survivors import Survivor
from mdrtool.kernels.search.suspects import Suspects
from mdrtool.kernels.search.tables import Heads, Recent
from mdrtool.kernels.search.terms import Terms
from mdrtool.kernels.search.tiles import N_MARKS, Tile, Tiling
from mdrtool.kernels.search.whole_sample import Glances
from mdrtool.kernels.vectors import LANES, SLOTS, WIDE, Array, vector_array
from mdrtool.methods.search.engine import Engine

_NOMINEES_PER_ROUND = 256
# Parts of the places whose marks fit the cache together.
_PARTS = 12
_CACHED_ROWS, _CACHED_KEYS = 8192, 300  # in all strips of a tile
_STRIPS_OF_PAIRS = 2  # as tails, whose members take more of the cache
# Strips that are longer are counted for so many heads at a time.
_CACHED_PLACES, _HEADS_TOGETHER = 30_000, 64
_MAX_RECENT_BYTES = 16 << 20


def in_turn(block: Block) -> Block:
    """Heads follow each other where they share the side that has the more parts."""
    if block.heads.shape[1] < 2:
        return block
    firsts, rests = (_distinct(own)[1] for own in np.split(block.heads, [1], axis=1))
    stops = block.spans[:, 1]
    keys = (firsts, stops) if firsts.max() >= rests.max() else (stops, rests)
    turns = np.lexsort(np.array(keys, np.uint16))  # so short a type is sorted by radix
    return block._replace(heads=block.heads[turns], spans=block.spans[turns])


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows of factors, and which of them each row is. One column needs no sorting."""
    if rows.shape[1] != 1:
        firsts, kinds = distinct_rows(rows)
        return rows[firsts], kinds
    occurs = np.bincount(rows[:, 0]) > 0
    return np.flatnonzero(occurs)[:, None], (np.cumsum(occurs) - 1)[rows[:, 0]]


def new_screen(
    engine: Engine, block: Block, rough: RoughFolds, terms: Terms, one_sided_gain: float
) -> Screen:
    """Without a rough look at their folds, or under the independent rule, tiles count by fold."""
    design, radices = engine.design, np.append(block.head_radices, block.tail_radices)
    by_class = rough.n_folds > 0 and not design.independent
    occupied = np.bitwise_or.reduce(engine.arrangement.lists).view(np.uint32).reshape(-1, LANES)
    calls, local = arranged(engine.calls, block, engine.arrangement.sources, occupied)
    tile = _new_tile(engine, block, by_class)
    heads = _new_heads(engine.arrangement, local, tile, len(terms.starts) > 0)
    are_quads = radices.tolist() == [SNP_LEVELS] * 4 and len(block.tail_radices) == 2
    glances = Glances.allocate(design, one_sided_gain, tile, are_quads)
    n_nominees = _NOMINEES_PER_ROUND + tile.tiling.groups * LANES
    return Screen(
        calls,
        design,
        engine.arrangement,
        local,
        radices,
        heads,
        tile,
        glances,
        Suspects.allocate(design, engine.arrangement, radices, n_nominees),
        Caps.allocate(design, glances.scale, tile, terms, len(block.heads)),
        rough,
        RoughMargins.allocate(tile),
        Survivor.allocate(design, terms, radices, tile.tiling.n_cells, glances.scale)
        if by_class
        else FoldTables.allocate(design, radices, engine.count_dtype),
        Tallies.allocate(design, radices),
        np.empty((n_nominees, 2), np.int64),
        np.empty((n_nominees, engine.n_figures)),
        np.zeros(2, np.int64),
    )


def arranged(
    calls: Packed, block: Block, sources: Array, occupied: Array
) -> tuple[ArrangedCalls, Block]:
    """The calls of a block's factors, and the block with their places among those."""
    factors = np.append(block.heads, block.tails)
    # Single factors stay in their turn, so that the screen reads straight through them.
    places = np.arange(len(factors))
    if max(block.heads.shape[1], block.tails.shape[1]) > 1:
        distinct, places = _distinct(factors[:, None])
        factors = distinct[:, 0]
    n_rows = calls.first_row[factors + 1] - calls.first_row[factors]
    first_row = np.append(0, np.cumsum(n_rows))
    rows = np.repeat(calls.first_row[factors] - first_row[:-1], n_rows) + np.arange(first_row[-1])
    vectors = vector_array((len(rows), len(occupied)), np.uint32)
    squares = vector_array((-(-calls.n_samples // PART) + 1, LANES), np.uint32)
    work = squares, vector_array((LANES,), np.uint32)
    arrange(calls.words, rows, sources, work, vectors)
    heads, tails = np.split(places, [block.heads.size])
    local = block._replace(
        heads=heads.reshape(block.heads.shape), tails=tails.reshape(block.tails.shape)
    )
    return ArrangedCalls(vectors, first_row, calls.levels[factors], occupied), local


def _n_uncalled(radices: Array) -> int:
    """The cells that a head keeps for its missing calls."""
    return int(radices[0] + radices[1:].prod() + 1) if len(radices) > 1 else 1


def _new_tile(engine: Engine, block: Block, by_class: bool) -> Tile:
    arrangement, n_strata = engine.arrangement, 2 if by_class else 2 * engine.n_folds + 2
    has_missing, n_cells = engine.has_missing[block.tails].any(), int(block.head_radices.prod())
    n_keys = (n_cells + _n_uncalled(block.head_radices)) * n_strata
    # Wide tiles pay only while they fit the cache.
    room = min(_CACHED_ROWS // engine.study.n_samples, _CACHED_KEYS // n_keys)
    room = min(room, _STRIPS_OF_PAIRS) if block.tails.shape[1] > 1 else room
    step = 1 if by_class else WIDE
    tiling = Tiling.of(int(block.tail_radices.prod()), bool(has_missing), step, room)
    # The spare slots spread a column of counts over the sets of the cache.
    n_slots = tiling.strips * SLOTS + 2
    dtype = engine.count_dtype if by_class else engine.fold_dtype
    counts = vector_array((n_keys, n_slots), dtype)
    if by_class:
        totals = counts.reshape(-1, 2, n_slots, LANES)[:n_cells]
    else:
        totals = vector_array((n_cells, 2, n_slots), engine.count_dtype)
    strips = vector_array((tiling.strips, arrangement.n_places + 1), np.uint16)
    n_digits, n_tails = len(arrangement.lists) - arrangement.common.shape[1], tiling.groups * LANES
    return Tile(
        tiling,
        Members.allocate(arrangement, min(n_tails, len(block.tails)), tiling.n_cells).vectors,
        strips,
        vector_array((n_strata, n_slots), dtype),
        counts,
        totals,
        Weights(n_digits, arrangement.common, vector_array((2, N_DIGITS), np.uint16)),
        vector_array((min(arrangement.n_places // PART, _PARTS), N_MARKS), np.uint32),
        strips.view(np.uint32),
    )


def _new_heads(arrangement: Arrangement, block: Block, tile: Tile, has_survivors: bool) -> Heads:
    n_strata, n_cells, is_crossed = len(tile.margins), len(tile.totals), block.heads.shape[1] > 1

    def new_side(factors: Array, radices: Array) -> Side:
        factors, parts = _distinct(factors) if is_crossed else (factors, np.arange(len(factors)))
        # Survivors and crossed heads come back to the members.
        n_kept = len(factors) if is_crossed or has_survivors else 1
        return Side(
            np.ascontiguousarray(factors),
            radices,
            parts.astype(np.int64),
            Head.allocate(arrangement, (radices.prod(), 1, n_strata), len(factors)),
            Members.allocate(arrangement, max(n_kept, 1), radices.prod()),
        )

    def new_recent(side: Side) -> Recent:
        """Parts that do not come back need one place, unless they are counted together."""
        shape = side.parts.weights.shape[1] * n_strata, tile.counts.shape[1]
        most = _MAX_RECENT_BYTES // (shape[0] * tile.counts[0].nbytes) + 1
        comes_back = np.count_nonzero(np.diff(side.of_head)) >= len(side.factors) > 0
        count = min(len(side.factors), most) if comes_back else 1
        if not is_crossed and arrangement.n_places > _CACHED_PLACES:
            count = max(min(len(side.factors), most, _HEADS_TOGETHER), 1)
        return Recent(vector_array((count, *shape), tile.counts.dtype), np.zeros(count, np.int64))

    rows = new_side(block.heads[:, :1], block.head_radices[:1])
    columns = new_side(block.heads[: None if is_crossed else 0, 1:], block.head_radices[1:])
    return Heads(
        Head.allocate(arrangement, (1, 0, n_strata)),
        (rows, columns),
        (new_recent(rows), new_recent(columns)),
        Head.allocate(arrangement, (n_cells, _n_uncalled(block.head_radices), n_strata)),
        Members.allocate(arrangement, 1, n_cells).vectors[0],
    )
