"""Count the tables of one head with every tail of a tile."""

from __future__ import annotations

from typing import NamedTuple

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.instructions import prefetch
from mdrtool.kernels.search.arrangement import Arrangement
from mdrtool.kernels.search.counting import count_term, derive, longest_list
from mdrtool.kernels.search.heads import (
    LARGEST,
    N_CELLS,
    Head,
    Side,
    cross,
    crossed_cell,
    crossing_of,
    n_counted,
    part_of,
)
from mdrtool.kernels.search.tiles import Run, Tile, count_key
from mdrtool.kernels.vectors import LANES, SLOTS, Array, integers, load, load_row, repeat, store

_PIECE = 4000  # samples, whose rows of a strip stay in the cache
_MOST_PREFETCHED = 64  # lines of the cache


class Recent(NamedTuple):
    """The counts of some parts of a side with the tile at hand."""

    counts: Array  # vectors [part modulo their number, key, slot]
    stamps: Array  # which part and strips each holds. Parts that are counted together have one.


class Heads(NamedTuple):
    """Those of one factor or none are the parts of the first side, and the other has no parts."""

    everyone: Head
    sides: tuple[Side, Side]
    recent: tuple[Recent, Recent]
    crossed: Head  # the one at hand
    members: Array  # the vectors of its `Members`


@inlined
def _derive_largest(tile: Tile, side: Head, stratum: int, strip: int, out: Array) -> None:
    n_strata, n_cells, slot = len(tile.margins), signed(side.layout[N_CELLS]), strip * SLOTS
    keys, whole = (stratum, n_cells, n_strata), load_row(tile.margins, stratum, slot)
    derive(out, keys, side.layout[LARGEST] * n_strata + stratum, slot, whole)


@helper
def _count_side(tile: Tile, side: Head, strips: Run, out: Array) -> None:
    """Fill `out` like `counts`, in a run of strips."""
    n_strata, n_cells = len(tile.margins), signed(side.layout[N_CELLS])
    largest = signed(side.layout[LARGEST])
    # A class is derived while its counts are in the cache. Folds are short, and are read in turn.
    together = 1 if n_strata == 2 else n_counted(n_strata)
    for strip in range(strips[0], strips[1]):
        for first in range(0, n_counted(n_strata), together):
            for cell in range(n_cells):
                for stratum in range(first, first + together * (cell != largest)):
                    count_key(tile, side.segments, out, cell * n_strata + stratum, strip)
            for stratum in range(first, first + together):
                _derive_largest(tile, side, stratum, strip, out)


@helper
def _count_parts(tile: Tile, everyone: Head, side: Side, parts: Run, out: Array) -> None:
    """As `_count_side`, for strips that outgrow the cache: each piece serves several parts."""
    n_strata, weights = len(tile.margins), tile.weights
    for strip in range(tile.tiling.strips):
        for stratum in range(n_counted(n_strata)):
            for term in range(1 + weights.common.shape[1]):
                size = longest_list(everyone.segments, weights, stratum, term)
                n_pieces = size // _PIECE + 1
                for turn in range(n_pieces * (parts[1] - parts[0])):
                    piece, place = divmod(turn, parts[1] - parts[0])
                    own = part_of(side, parts[0] + place)
                    for cell in range(own.layout[N_CELLS]):
                        if cell != own.layout[LARGEST]:
                            at = (cell * n_strata + stratum, strip * SLOTS), term, (piece, n_pieces)
                            count_term(tile.strips[strip], own.segments, weights, out[place], at)
            for place in range(parts[1] - parts[0]):
                _derive_largest(tile, part_of(side, parts[0] + place), stratum, strip, out[place])


@inlined
def _prefetch_row(counts: Array, key: int, slot: int) -> None:
    first, step = unsigned((key * counts.shape[1] + slot) * LANES), unsigned(64 // counts.itemsize)
    for entry in range(first, first + unsigned(SLOTS * LANES), step):
        prefetch(counts, entry)


@helper
def _count_crossed(
    tile: Tile, heads: tuple[Head, Head, Head], strips: Run, known: tuple[Array, Array]
) -> None:
    """Fill `counts` for a head, which follows its two sides, given their counts."""
    crossing, n_strata, counts = crossing_of(heads[0], heads[1]), len(tile.margins), tile.counts
    n_rows, n_columns, top, left, uncalled = crossing
    step = n_columns * n_strata
    for strip in range(strips[0], strips[1]):
        slot = strip * SLOTS
        for stratum in range(n_counted(n_strata)):
            for row in range(n_rows):
                _prefetch_row(known[0], row * n_strata + stratum, slot)
                _prefetch_row(known[1], min(row, n_columns - 1) * n_strata + stratum, slot)
                for column in range(n_columns + 1):
                    cell = crossed_cell(crossing, row, column)
                    if cell >= 0:
                        count_key(tile, heads[2].segments, counts, cell * n_strata + stratum, strip)
                if row != top:
                    first = row * step + stratum
                    whole = load_row(known[0], row * n_strata + stratum, slot)
                    if uncalled:
                        whole -= load_row(counts, (uncalled + row) * n_strata + stratum, slot)
                    keys = first, n_columns, n_strata
                    derive(counts, keys, first + left * n_strata, slot, whole)
            for column in range(n_columns):
                first = column * n_strata + stratum
                whole = load_row(known[1], first, slot)
                derive(counts, (first, n_rows, step), first + top * step, slot, whole)


@inlined
def _sum_cell(tile: Tile, cell: int, outcome: int, slot: int, size: int) -> None:
    """Widening takes longer than adding, so it comes last where the sum fits the narrow lanes."""
    counts, n_strata = tile.counts, len(tile.margins)
    first, last = cell * n_strata + outcome, (cell + 1) * n_strata - 2
    total = repeat(0, load_row(tile.totals, cell, outcome, slot))
    if size >> 8 * counts.itemsize:
        for key in range(first, last, 2):
            total += integers(load_row(counts, key, slot), total)
    elif size:
        narrow = repeat(0, load_row(counts, first, slot))
        for key in range(first, last, 2):
            narrow += load_row(counts, key, slot)
        total = integers(narrow, total)
    store(tile.totals, cell, outcome, slot, total)


@helper
def _sum_folds(tile: Tile, head: Head, strips: Run) -> None:
    for slot in range(strips[0] * SLOTS, strips[1] * SLOTS, SLOTS):
        for cell in range(len(tile.totals)):
            for outcome in range(2):
                _sum_cell(tile, cell, outcome, slot, signed(head.totals[cell, outcome]))


@inlined
def _prefetch_all(array: Array) -> None:
    """Of entries with 32 bits."""
    for line in range(unsigned(min(array.size + 15 >> 4, _MOST_PREFETCHED))):
        prefetch(array, line << unsigned(4))


@inlined
def _prefetch_part(side: Side, part: int) -> None:
    """A block's heads outgrow the cache, and each is read in pieces too short to be foreseen."""
    head = part_of(side, min(part + 1, len(side.factors) - 1))
    _prefetch_all(head.segments.starts)
    _prefetch_all(head.segments.stops)
    _prefetch_all(head.totals)
    _prefetch_all(side.members.vectors[min(part, len(side.members.vectors) - 1), 1:])


@inlined
def _recall(tile: Tile, side: Side, part: int, strips: Run, recent: Recent) -> int:
    """Gives the place of the part's counts."""
    place, stamp = unsigned(part % len(recent.stamps)), part << 32 | strips[0] << 16 | strips[1]
    if recent.stamps[place] != stamp:
        recent.stamps[place] = stamp
        _count_side(tile, part_of(side, part), strips, recent.counts[place])
    return place


@inlined
def _count_with_others(tile: Tile, heads: Heads, part: int) -> None:
    (counts, stamps), side = heads.recent[0], heads.sides[0]
    first = part - part % len(stamps)
    if stamps[0] != first + 1:
        stamps[0], parts = first + 1, (first, min(first + len(stamps), len(side.factors)))
        _count_parts(tile, heads.everyone, side, parts, counts)
    for key in range(counts.shape[1]):
        for slot in range(counts.shape[2]):
            store(tile.counts, key, slot, load(counts, part - first, key, slot))


@inlined
def _count_from_sides(
    arrangement: Arrangement, tile: Tile, heads: Heads, number: int, strips: Run
) -> None:
    (rows, columns), recent = heads.sides, heads.recent
    row, column = rows.of_head[unsigned(number)], columns.of_head[unsigned(number)]
    sides = part_of(rows, row), part_of(columns, column)
    known = (
        recent[0].counts[_recall(tile, rows, row, strips, recent[0])],
        recent[1].counts[_recall(tile, columns, column, strips, recent[1])],
    )
    members = rows.members.words[unsigned(row)], columns.members.words[unsigned(column)]
    cross(arrangement, sides, members, heads.crossed)
    _count_crossed(tile, (sides[0], sides[1], heads.crossed), strips, known)


@inlined
def count_tables(
    arrangement: Arrangement, tile: Tile, heads: Heads, number: int, strips: Run
) -> Head:
    """Fill the tile's `counts` and `totals` in a run of strips. Gives the head of this number."""
    rows, columns = heads.sides
    head = heads.crossed if len(columns.factors) else part_of(rows, number)
    if len(columns.factors):
        _count_from_sides(arrangement, tile, heads, number, strips)
    elif len(heads.recent[0].stamps) > 1:
        _count_with_others(tile, heads, number)
    else:
        _prefetch_part(rows, number)
        _count_side(tile, head, strips, tile.counts)
    if len(tile.margins) > 2:
        _sum_folds(tile, head, strips)
    return head
