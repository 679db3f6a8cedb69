"""Gather the tables that may pass a test, until they fill the lanes of a closer look."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import count_ones
from mdrtool.kernels.search.arrangement import ArrangedCalls, Arrangement
from mdrtool.kernels.search.closer import (
    LARGE_ORDER,
    WholeTables,
    may_be_associated,
    may_exceed_a_part,
    may_interact,
    read_cells,
    read_lane,
)
from mdrtool.kernels.search.heads import Head
from mdrtool.kernels.search.lanes import take_bit
from mdrtool.kernels.search.layout import Bars, Block, Design
from mdrtool.kernels.search.quads import may_exceed_margins
from mdrtool.kernels.search.tiles import Tile
from mdrtool.kernels.search.traits import TraitTable, trait_may_interact
from mdrtool.kernels.search.whole_sample import ASSOCIATED, INTERACTS, Glances
from mdrtool.kernels.vectors import LANES, Array

# So many lanes of a group are worth a first bound where they stand, and so many the whole look.
_MANY, _MOST = 4, 16


class Batch(NamedTuple):
    tables: WholeTables
    places: Array  # [lane]: its head and its tail
    lanes: Array  # [reason]: a bit for each table that may matter for it

    @classmethod
    def allocate(cls, radices: Array) -> Batch:
        places, lanes = np.zeros((LANES, 2), np.int64), np.zeros(ASSOCIATED + 1, np.int64)
        return cls(WholeTables.allocate(radices), places, lanes)


class Suspects(NamedTuple):
    seen: Batch  # a group of the tile
    waiting: Batch
    trait: TraitTable
    found: Array  # [suspect]: its head, its tail and whether it may interact
    n_found: Array  # [1]

    @classmethod
    def allocate(
        cls, design: Design, arrangement: Arrangement, radices: Array, room: int
    ) -> Suspects:
        """`room` leaves out what may be waiting."""
        return cls(
            Batch.allocate(radices),
            Batch.allocate(radices),
            TraitTable.allocate(design, arrangement, radices),
            np.empty((room + LANES, 3), np.int64),
            np.zeros(1, np.int64),
        )


@helper
def examine(
    design: Design, bars: Bars, source: tuple[ArrangedCalls, Block], batch: Batch, work: Suspects
) -> None:
    """Add to `found` those of a batch that a closer look leaves, and empty it."""
    (calls, block), tables, (interacts, associated) = source, batch.tables, _reasons(batch.lanes)
    interacts = interacts and may_interact(design, bars, interacts, tables)
    associated = associated and may_be_associated(design, bars, associated, tables)
    left, batch.lanes[INTERACTS], batch.lanes[ASSOCIATED] = interacts | associated, 0, 0
    while left:
        lane, left = take_bit(left)
        head, tail, is_doubted = batch.places[lane, 0], batch.places[lane, 1], interacts >> lane & 1
        if is_doubted and bars.one_sided_gain:
            table = (block.heads[head], block.tails[tail]), lane
            is_doubted &= trait_may_interact(calls, tables, table, work.trait)
        row = work.found[work.n_found[0]]
        row[0], row[1], row[2] = head, tail, is_doubted
        work.n_found[0] += is_doubted | associated >> lane & 1


@inlined
def _reasons(lanes: Array) -> tuple[int, int]:
    return lanes[INTERACTS], lanes[ASSOCIATED]


@inlined
def _queue(
    design: Design,
    table: tuple[tuple[Tile, Head, int], int],
    place: tuple[int, int],
    work: Suspects,
) -> int:
    """Gives the lane that it takes."""
    (tables, lane), seen, waiting = table, work.seen, work.waiting
    free = count_ones(waiting.lanes[INTERACTS] | waiting.lanes[ASSOCIATED])
    read_lane(design, tables, (lane, free), waiting.tables)
    waiting.places[unsigned(free), 0], waiting.places[unsigned(free), 1] = place
    for reason in (INTERACTS, ASSOCIATED):
        waiting.lanes[reason] |= (seen.lanes[reason] >> lane & 1) << free
    return free


@inlined
def suspect(
    design: Design,
    bars: Bars,
    source: tuple[ArrangedCalls, Block],
    group: tuple[tuple[Tile, Head, int], tuple[int, int], Glances],
    work: Suspects,
) -> None:
    """For a group of a tile, its head and first tail, and the glance that flagged it."""
    (tables, (head, first_tail), glances), seen = group, work.seen
    interacts, associated = _reasons(glances.lanes[tables[2]])
    if len(glances.surplus):
        interacts &= may_exceed_margins(design, tables, glances.surplus, seen.tables.odds)
    elif count_ones(interacts) >= _MANY and len(seen.tables.radices) < LARGE_ORDER:
        read_cells(design, tables, seen.tables)
        interacts &= may_exceed_a_part(design, bars, seen.tables)
    seen.lanes[INTERACTS], seen.lanes[ASSOCIATED] = interacts, associated
    left = interacts | associated
    if count_ones(left) >= _MOST:
        read_cells(design, tables, seen.tables)
        for lane in range(LANES):
            seen.places[lane, 0], seen.places[lane, 1] = head, first_tail + lane
        examine(design, bars, source, seen, work)
        return
    while left:
        lane, left = take_bit(left)
        if _queue(design, (tables, lane), (head, first_tail + lane), work) == LANES - 1:
            examine(design, bars, source, work.waiting, work)
