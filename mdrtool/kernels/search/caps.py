"""Under unequal class weights, rule out the tables that no fold can make a winner.

A cell gains in training by losing samples of the heavier class. No fold holds more of those than it
holds of the cell's row, or of its column. Nothing here is left to chance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import multiply_high
from mdrtool.kernels.search.heads import Head
from mdrtool.kernels.search.lanes import take_bit
from mdrtool.kernels.search.layout import Bars, Design
from mdrtool.kernels.search.terms import Terms, held_out
from mdrtool.kernels.search.tiles import Tile, all_called, called_in, slot_of
from mdrtool.kernels.search.whole_sample import RANKS, WINS, FixedPoint, Glances, lowest_bar
from mdrtool.kernels.vectors import (
    LANES,
    Array,
    Vector,
    excess,
    largest_lane,
    load,
    minimum,
    repeat,
    to_bits,
    vector_array,
)


class Caps(NamedTuple):
    """The most weight of the heavier class that one fold holds out, and a fixed point for both."""

    terms: Terms
    # [head, cell], once they are needed. There are none without terms, or a lighter class.
    rows: Array
    columns: Array  # vectors [group, cell of a tail]
    most_held: int  # of the lighter class in all
    factors: tuple[int, int]  # for the counts of the lighter class, and of the other
    filling: int  # makes a lane of all the lighter class
    # Fractions of what that makes of its training weight: for the other's counts, and for a score.
    per_heavy: int
    per_score: float

    @classmethod
    def allocate(
        cls, design: Design, scale: FixedPoint, tile: Tile, terms: Terms, n_heads: int
    ) -> Caps:
        (light, heavy), sizes, dtype = scale.classes, design.sizes, tile.totals.dtype
        ratio, filling = design.weights[light] / design.weights[heavy], 2 * scale.factors[0]
        factor = max(int(scale.factors[0] * min(1.6 * ratio, 1)), 1)
        most_trained, whole = sizes[-1, heavy] - sizes[:-1, heavy].min(), np.iinfo(dtype).max + 1
        per_heavy = factor * whole / (ratio * filling * scale.factors[1] * most_trained)
        return cls(
            terms,
            np.zeros((n_heads * (ratio < 1 and len(terms.starts) > 0), len(tile.totals)), dtype),
            vector_array((tile.tiling.groups, tile.tiling.n_cells), dtype),
            int(sizes[:-1, light].max()),
            (factor, scale.factors[1]),
            filling,
            int(min(per_heavy, 1) * scale.largest),
            factor / (filling * design.weights[light]),
        )


@inlined
def _cap(terms: Terms, members: Array, heavy: int) -> int:
    return int(largest_lane(held_out(terms, members, members, heavy)))


@inlined
def cap_columns(tile: Tile, scale: FixedPoint, caps: Caps) -> None:
    for tail in range(len(tile.members) if len(caps.rows) else 0):
        for cell in range(tile.tiling.n_cells):
            cap = _cap(caps.terms, tile.members[tail, cell], scale.classes[1])
            caps.columns[tail // LANES, cell, tail % LANES] = cap


@inlined
def _earnings(counts: tuple[Vector, Vector], cap: Vector, per_heavy: Vector, caps: Caps) -> Vector:
    heavy = multiply_high(excess(counts[1], cap) * caps.factors[1], per_heavy)
    return excess(counts[0] * caps.factors[0], heavy)


@inlined
def _may_win(
    tables: tuple[Tile, Head, int], rows: Array, needed: int, scale: FixedPoint, caps: Caps
) -> int:
    (tile, head, group), (light, heavy) = tables, scale.classes
    trained = excess(all_called(tile, head, group, light), caps.most_held) * caps.filling
    per_heavy = multiply_high(trained, repeat(caps.per_heavy, trained))
    earned, columns = repeat(0, trained), caps.columns[unsigned(group)]
    for row in range(unsigned(len(rows))):
        rest = called_in(tile, head, group, row, light), called_in(tile, head, group, row, heavy)
        for column in range(unsigned(1), unsigned(len(columns))):
            slot = slot_of(tile.tiling, group, column - unsigned(1))
            counts = load(tile.totals, row, light, slot), load(tile.totals, row, heavy, slot)
            rest = rest[0] - counts[0], rest[1] - counts[1]
            earned += _earnings(counts, minimum(load(columns, column), rows[row]), per_heavy, caps)
        earned += _earnings(rest, minimum(load(columns, 0), rows[row]), per_heavy, caps)
    return to_bits(earned >= multiply_high(trained, repeat(needed, trained)))


@helper
def drop_capped(
    bars: Bars,
    tables: tuple[Tile, Head, int, Array],
    seen: tuple[Glances, int],
    caps: Caps,
) -> int:
    """As `drop_losers`. `tables` ends with the head's number and members."""
    (tile, head, number, members), (glances, groups), left = tables, seen, 0
    scale, rows = glances.scale, caps.rows[unsigned(number)]
    for row in range(0 if rows[0] else len(rows)):
        rows[row] = _cap(caps.terms, members[row], scale.classes[1])
    needed = int(min(max(lowest_bar(bars) * caps.per_score, 0), 1) * scale.largest)
    while groups:
        group, groups = take_bit(groups)
        lanes = glances.lanes[unsigned(group)]
        lanes[WINS] &= _may_win((tile, head, group), rows, needed, scale, caps)
        left |= (lanes[WINS] | lanes[RANKS] != 0) << group
    return left
