"""List the samples of a head's cells, by stratum.

A stratum is the class or, where folds are counted too, 2 · fold + class. Then fold K is empty, and
stands for holding nothing out.

The largest cell of a factor is what the others leave. A head of several factors is crossed from
two *sides*, its first factor and the others, and lists only what the largest cell of neither holds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.instructions import count_ones, list_ones
from mdrtool.kernels.search.arrangement import WORD, ArrangedCalls, Arrangement
from mdrtool.kernels.search.cells import clear
from mdrtool.kernels.search.counting import GAP, Segments, fill_gap
from mdrtool.kernels.search.members import Members, mark_members
from mdrtool.kernels.vectors import Array

# Entries of `Head.layout`. The cells include that of the uncalled only if there are any.
LARGEST, N_CELLS = range(2)


class Head(NamedTuple):
    """Or a side. With one more axis in front, all those of a block, which share a list."""

    segments: Segments  # by (cell · strata + stratum) · lists + list
    weights: Array  # [cell, stratum]; the cells of the uncalled come last
    totals: Array  # [called cell, class]
    layout: Array

    @classmethod
    def allocate(cls, arrangement: Arrangement, shape: tuple[int, int, int], *copies: int) -> Head:
        """For so many called cells, others and strata."""
        n_called, n_cells, n_strata = shape[0], shape[0] + shape[1], shape[2]
        n_keys = n_cells * n_strata * len(arrangement.lists)
        shapes = (n_cells, n_strata), (n_called, 2), (2,)
        arrays = (np.zeros((*copies, *own), np.int32) for own in shapes)
        return cls(Segments.allocate(arrangement.n_entries, n_keys, *copies), *arrays)


class Side(NamedTuple):
    """The distinct first factors of a block's heads, or the distinct sets of their others."""

    factors: Array  # [part, factor]
    radices: Array
    of_head: Array  # [head]: its part
    parts: Head
    members: Members  # of every part, or else of the one at hand


class Crossing(NamedTuple):
    """Rows are the cells of the first side, and columns those of the other.

    The row of the uncalled follows the others, and their column comes last of all.
    """

    n_rows: int  # with that of the uncalled, if there are any
    n_columns: int  # without
    top: int  # the largest row
    left: int
    uncalled: int  # the first cell of their column, or 0 if there are none


@inlined
def part_of(side: Side, part: int) -> Head:
    (samples, starts, stops), weights, totals, layout = side.parts
    own = unsigned(part)
    return Head(Segments(samples, starts[own], stops[own]), weights[own], totals[own], layout[own])


@inlined
def is_complete(head: Head) -> bool:
    return head.layout[N_CELLS] == len(head.totals)


@inlined
def is_empty(head: Head, cell: int) -> bool:
    return head.totals[cell, 0] + head.totals[cell, 1] == 0


@inlined
def n_counted(n_strata: int) -> int:
    return max(n_strata - 2, 2)


@inlined
def _list_shared(
    sets: tuple[Array, Array], pair: int, wanted: int, samples: Array, end: int
) -> int:
    shared = sets[0][pair] & sets[1][pair] & wanted
    list_ones(samples, end, shared, unsigned(2 * WORD) * pair)
    return end + count_ones(shared)


@helper
def _list_cell(
    arrangement: Arrangement, sets: tuple[Array, Array], head: Head, cell: int, end: int
) -> int:
    """List the samples of both sets from `end` on, once for each list that holds their weights."""
    (samples, starts, stops), n_strata = head.segments, head.weights.shape[1]
    n_lists, n_common = len(arrangement.lists), arrangement.common.shape[1]
    for stratum in range(n_counted(n_strata)):
        first, stop = arrangement.class_words[stratum % 2], arrangement.class_words[stratum % 2 + 1]
        weight = 0
        for index in range(n_lists):
            key, start = unsigned((cell * n_strata + stratum) * n_lists + index), end
            ones = arrangement.lists[index]
            # A class takes two words at a time, and a fold one.
            for pair in range(unsigned(first >> 1), unsigned(stop >> 1 if n_strata == 2 else 0)):
                if ones[pair]:
                    end = _list_shared(sets, pair, ones[pair], samples, end)
            for word in range(
                first + stratum // 2, stop if n_strata > 2 else 0, arrangement.n_folds
            ):
                pair, half = (
                    unsigned(word >> 1),
                    unsigned(2**WORD - 1) << unsigned(WORD * (word & 1)),
                )
                if ones[pair] & half:
                    end = _list_shared(sets, pair, ones[pair] & half, samples, end)
            own = index - (n_lists - n_common)
            factor = 1 << index if own < 0 else arrangement.common[stratum % 2, own]
            starts[key], stops[key], weight = start, end, weight + (end - start) * factor
            fill_gap(samples, end, 2 * WORD * len(sets[0]))
            end = end + GAP - 1 & -GAP
        head.weights[cell, stratum] = weight
    return end


@inlined
def _among(members: Array, head: Head, cell: int) -> int:
    return unsigned(cell if cell < len(head.totals) else len(members) - 1)


@inlined
def _derive_weights(head: Head, cells: tuple[int, int, int], derived: int, whole: Array) -> None:
    """As `derive` does with counts."""
    first, n_cells, step = cells
    for stratum in range(len(whole)):
        rest = signed(whole[stratum])
        for index in range(n_cells):
            if first + index * step != derived:
                rest -= head.weights[unsigned(first + index * step), stratum]
        head.weights[unsigned(derived), stratum] = rest


@inlined
def _sum_classes(head: Head) -> None:
    clear(head.totals)
    for cell in range(len(head.totals)):
        for stratum in range(head.weights.shape[1]):
            head.totals[cell, unsigned(stratum & 1)] += head.weights[cell, stratum]


@inlined
def _list_part(
    arrangement: Arrangement, members: Array, everyone: Head, head: Head, end: int
) -> int:
    n_called, most = len(head.totals), -1
    for cell in range(n_called + 1):
        own, size = members[_among(members, head, cell)], 0
        for pair in range(unsigned(arrangement.class_words[2] // 2)):
            size += count_ones(own[pair])
        if cell < n_called and size > most:
            head.layout[LARGEST], most = cell, size
        head.layout[N_CELLS] = n_called + (size > 0)
    for cell in range(head.layout[N_CELLS]):
        if cell != head.layout[LARGEST]:
            own = members[_among(members, head, cell)]
            end = _list_cell(arrangement, (own, own), head, cell, end)
    cells = 0, signed(head.layout[N_CELLS]), 1
    _derive_weights(head, cells, signed(head.layout[LARGEST]), everyone.weights[0])
    _sum_classes(head)
    return end


@helper
def list_side(calls: ArrangedCalls, arrangement: Arrangement, side: Side, everyone: Head) -> None:
    (vectors, words), end = side.members, 0
    mark_members(calls, side.radices[:0], side.radices[:0], vectors[0])
    _list_cell(arrangement, (words[0, 0], words[0, 0]), everyone, 0, 0)
    for part in range(len(side.factors)):
        place = min(part, len(words) - 1)
        mark_members(calls, side.factors[part], side.radices, vectors[place])
        end = _list_part(arrangement, words[place], everyone, part_of(side, part), end)


@inlined
def crossing_of(rows: Head, columns: Head) -> Crossing:
    n_columns = len(columns.totals)
    uncalled = 0 if is_complete(columns) else (len(rows.totals) + 1) * n_columns
    top, left = signed(rows.layout[LARGEST]), signed(columns.layout[LARGEST])
    return Crossing(signed(rows.layout[N_CELLS]), n_columns, top, left, uncalled)


@inlined
def crossed_cell(crossing: Crossing, row: int, column: int) -> int:
    """Or −1 if it is not listed."""
    if row == crossing.top or column == crossing.left:
        return -1
    if column < crossing.n_columns:
        return row * crossing.n_columns + column
    return crossing.uncalled + row if crossing.uncalled else -1


@helper
def cross(
    arrangement: Arrangement, sides: tuple[Head, Head], members: tuple[Array, Array], head: Head
) -> None:
    """Fill a head from its two sides, and the words of their members."""
    (rows, columns), (first, other), end = sides, members, 0
    crossing = crossing_of(rows, columns)
    n_rows, n_columns, top, left, uncalled = crossing
    for row in range(n_rows):
        for column in range(n_columns + 1):
            cell = crossed_cell(crossing, row, column)
            if cell >= 0:
                sets = first[_among(first, rows, row)], other[_among(other, columns, column)]
                end = _list_cell(arrangement, sets, head, cell, end)
        if row != top:
            derived = row * n_columns + left
            _derive_weights(head, (row * n_columns, n_columns, 1), derived, rows.weights[row])
            for stratum in range(head.weights.shape[1] if uncalled else 0):
                head.weights[derived, stratum] -= head.weights[uncalled + row, stratum]
    for column in range(n_columns):
        cells = column, n_rows, n_columns
        _derive_weights(head, cells, top * n_columns + column, columns.weights[column])
    _sum_classes(head)
    head.layout[N_CELLS] = len(head.totals) + int(n_rows > len(rows.totals) or uncalled > 0)
