"""A rough look at the folds of a table that may win one. It rules out nearly all of them.

A held-out sample counts what it earns, as one signed number for both classes, and the first row
and column of the table are derived from its margins. docs/algorithm.md bounds what that gets wrong.

Two tables are taken at a time, so that one has work while the other waits. Each has half a vector,
with a fold in each of its first lanes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.instructions import count_ones, list_ones, prefetch, weigh_ones
from mdrtool.kernels.search.arrangement import WORD, Arrangement
from mdrtool.kernels.search.lanes import take_bit
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.members import in_twos
from mdrtool.kernels.search.tiles import Tile
from mdrtool.kernels.search.whole_sample import EVENING, RANKS, UNITS, WINS, FixedPoint, Glances
from mdrtool.kernels.vectors import (
    HALF,
    LANES,
    Array,
    Vector,
    concatenate,
    floats,
    in_halves,
    load,
    load_half,
    maximum,
    repeat,
    store,
    to_bits,
    vector_array,
)

# Rows of `folds`: the held-out worth of either class, and what the means and the folds' sizes hide.
_LIGHT, _HEAVY, _DOUBT = range(3)
_FRACTION_BITS = 30
# The worth that may go uncounted, in standard deviations of what a rule holds out.
_SPARED = 4
# So much lighter a class goes uncounted, since few cells would then earn anything.
_LIGHT_ENOUGH = 0.7
_AHEAD, _PREFETCHED_ROWS = 4, 12  # tables, whose tails are fetched meanwhile


class RoughFolds(NamedTuple):
    """The worth of a sample is what it earns in a cell that leaves the constant rule."""

    n_folds: int
    starts: Array  # the first word of each row that is counted
    worths: Array  # vectors [signed or absolute, row]: the mean of each half of a word
    totals: Array  # a vector: the held-out worth of all samples
    folds: Array  # vectors of floats [row named above]
    per_unit: int  # the worth of a unit of the glance's fixed point, itself in fixed point
    per_error: float  # one over the weight of the heavier class's errors
    per_evening: float  # one over its `evening` for complete calls

    @classmethod
    def of(cls, design: Design, arrangement: Arrangement, scale: FixedPoint) -> RoughFolds:
        (light, heavy), n_folds, sizes = scale.classes, arrangement.n_folds, design.sizes
        weights = arrangement.weights.reshape(-1, 2 * n_folds, WORD // 2)
        is_case = np.arange(len(weights)) >= arrangement.class_words[1] // n_folds
        per_class = np.where(np.arange(2) == light, 1, -1) * design.weights / sizes[-1]
        true = weights * np.where(is_case, per_class[CASE], per_class[CONTROL])[:, None, None]
        # Half words have 16 bits for their worth, and sums 32.
        whole = min(2**15 / np.abs(true).max(), 2**29) * 0.99
        means = np.rint(true.sum(axis=2) * whole / np.maximum((weights > 0).sum(axis=2), 1))
        is_counted = _rows_to_count(true, design.weights)
        means[~is_counted] = 0
        worths = vector_array((2, is_counted.sum()), np.int16)
        worths[..., : 2 * n_folds] = means[is_counted], np.abs(means[is_counted])

        def by_fold(values: Array) -> Array:
            return values.sum(axis=(0, 2)).reshape(n_folds, 2).sum(axis=1)

        rough, whole_class = (weights > 0) * means[..., None], whole * design.weights[heavy]
        shares = (sizes[:-1] / sizes[-1] * whole_class).T
        per_unit = whole_class / (sizes[-1, light] * scale.factors[0])
        doubt = by_fold(np.maximum(rough - true * whole, 0))
        doubt += np.maximum(shares[light] - shares[heavy], 0)
        totals, folds = vector_array((1,), np.int32), vector_array((3,), np.float32)
        totals.reshape(2, HALF)[:, :n_folds] = by_fold(rough)
        rows = np.array([shares[light], shares[heavy], doubt * 1.001])
        folds.reshape(3, 2, HALF)[..., :n_folds] = rows[:, None]
        evening = sizes[-1, light] * scale.factors[0] / (sizes[-1, heavy] * scale.factors[1])
        fixed, per_error = round(per_unit * 2**_FRACTION_BITS), 1 / design.weights[heavy]
        starts = (np.flatnonzero(is_counted) * n_folds).astype(np.uint64)
        per_evening = 1 / evening / scale.largest
        return cls(n_folds, starts, worths, totals, folds, fixed, per_error, per_evening)

    @classmethod
    def none(cls) -> RoughFolds:
        worths, totals = vector_array((2, 0), np.int16), vector_array((0,), np.int32)
        starts, folds = np.zeros(0, np.uint64), vector_array((0,), np.float32)
        return cls(0, starts, worths, totals, folds, 0, 0.0, 0.0)


def _rows_to_count(worths: Array, class_weights: tuple[float, float]) -> Array:
    """Most survivors fall far short of the bars, and so some samples need not be counted."""
    sums, n_folds = worths.sum(axis=(1, 2)), worths.shape[1] // 2
    if min(class_weights) < max(class_weights):
        return (sums < 0) | (
            min(class_weights) > _LIGHT_ENOUGH * max(class_weights) * (1 - 1 / n_folds)
        )
    deviation = np.sqrt(np.square(worths).sum() * (n_folds - 1)) / 2
    rising, is_counted = np.argsort(np.abs(sums)), np.empty(len(sums), bool)
    is_counted[rising] = np.abs(sums)[rising].cumsum() > _SPARED * deviation
    return is_counted


class RoughMargins(NamedTuple):
    """Working memory. In place of a first cell's worth stands the size of that of the uncalled."""

    tails: Array  # vectors [tail of the tile, cell]: the held-out worth
    head: Array  # vectors [cell]
    rests: Array  # the same, less what the tail's cells so far hold
    weighed: Array  # [1]: the first tail of the tile that `tails` is for
    queue: Array  # the tails that may win a fold, as `list_ones` gives them
    bars: Array  # a vector of floats: each fold's best training score, in either half

    @classmethod
    def allocate(cls, tile: Tile) -> RoughMargins:
        n_tails, n_rows = len(tile.members), in_twos(len(tile.totals))
        return cls(
            vector_array((n_tails, in_twos(tile.tiling.n_cells)), np.int32),
            vector_array((n_rows,), np.int32),
            vector_array((n_rows,), np.int32),
            np.full(1, -1),
            np.zeros(n_tails + LANES, np.uint32),
            vector_array((1,), np.float32),
        )


@inlined
def set_bars(bars: Array, work: RoughMargins) -> None:
    store(work.bars, 0, repeat(np.inf, work.bars))
    for fold in range(min(len(bars), HALF)):
        work.bars[0, fold] = work.bars[0, HALF + fold] = bars[fold]


@inlined
def _half(vectors: Array, row: int) -> Vector:
    return load_half(vectors, unsigned(row) * unsigned(LANES))


@inlined
def _words(members: Array, cell: int, start: int) -> Vector:
    return load_half(members, unsigned(cell) * unsigned(members.shape[1] * LANES) + start)


@helper
def _weigh_margins(rough: RoughFolds, members: Array, out: Array) -> None:
    missing, zero = len(members) - 1, repeat(0, _half(out, 0))
    for cell in range(1, len(out), 2):
        uncalled = first = second = zero
        for row in range(unsigned(len(rough.starts))):
            start, worths = rough.starts[row], load(rough.worths, 0, row)
            first += weigh_ones(_words(members, cell, start), worths)
            second += weigh_ones(_words(members, cell + 1, start), worths)
            if cell == 1:
                uncalled += weigh_ones(_words(members, missing, start), load(rough.worths, 1, row))
        if cell == 1:
            store(out, 0, _twice(uncalled))
        store(out, cell, _twice(first))
        store(out, cell + 1, _twice(second))


@inlined
def _twice(half: Vector) -> Vector:
    return concatenate(half, half)


@inlined
def _weigh_square(
    rough: RoughFolds, head: Array, tails: tuple[Array, Array], top: int, left: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """What two cells of the head share with two of each tail, row by row."""
    a = b = c = d = repeat(0, rough.totals)
    for row in range(unsigned(len(rough.starts))):
        start, worths = rough.starts[row], _twice(load(rough.worths, 0, row))
        upper, lower = _twice(_words(head, top, start)), _twice(_words(head, top + 1, start))
        first = concatenate(_words(tails[0], left, start), _words(tails[1], left, start))
        second = concatenate(_words(tails[0], left + 1, start), _words(tails[1], left + 1, start))
        a, b = a + weigh_ones(upper & first, worths), b + weigh_ones(upper & second, worths)
        c, d = c + weigh_ones(lower & first, worths), d + weigh_ones(lower & second, worths)
    return a, b, c, d


class _Seen(NamedTuple):
    """What the glance has found of two tables."""

    earnings: Array
    starts: tuple[int, int]  # of each in that memory
    per_unit: int


@inlined
def _gain(seen: _Seen, row: int, column: int, held_out: Vector) -> Vector:
    earnings, starts, per_unit = seen
    cell = (row * earnings.shape[2] + column) * LANES
    first = earnings.flat[unsigned(starts[0] + cell)] * per_unit >> _FRACTION_BITS
    second = earnings.flat[unsigned(starts[1] + cell)] * per_unit >> _FRACTION_BITS
    return maximum(in_halves(first, second, held_out) - held_out, 0)


@inlined
def _margin(margins: tuple[Array, Array], cell: int) -> Vector:
    return concatenate(_half(margins[0], cell), _half(margins[1], cell))


@inlined
def _most_gained(
    rough: RoughFolds,
    members: tuple[Array, Array],
    places: tuple[int, int],
    seen: _Seen,
    work: RoughMargins,
) -> Vector:
    head, all_tails = members
    tails = all_tails[unsigned(places[0])], all_tails[unsigned(places[1])]
    columns = work.tails[unsigned(places[0])], work.tails[unsigned(places[1])]
    total, corner = load(work.head, 0) + _margin(columns, 0), load(rough.totals, 0)
    for left in range(1, work.tails.shape[1], 2):
        rests = work.head if left == 1 else work.rests
        first, second = _margin(columns, left), _margin(columns, left + 1)
        corner -= first + second
        for top in range(1, len(rests), 2):
            a, b, c, d = _weigh_square(rough, head, tails, top, left)
            first, second = first - a - c, second - b - d
            upper, lower = load(rests, top) - a - b, load(rests, top + 1) - c - d
            total += _gain(seen, top, left, a) + _gain(seen, top, left + 1, b)
            total += _gain(seen, top + 1, left, c) + _gain(seen, top + 1, left + 1, d)
            if left + 2 < work.tails.shape[1]:
                store(work.rests, top, upper)
                store(work.rests, top + 1, lower)
            else:
                total += _gain(seen, top, 0, upper) + _gain(seen, top + 1, 0, lower)
                corner -= upper + lower
        total += _gain(seen, 0, left, first) + _gain(seen, 0, left + 1, second)
    return total + _gain(seen, 0, 0, corner)


@inlined
def _start(array: Array, place: int) -> int:
    """Of a table, in vectors whose first axis is the group."""
    return min(place >> 5, len(array) - 1) * array[0].size + (place & LANES - 1)


@inlined
def _of_both(glances: Glances, places: tuple[int, int], row: int) -> Vector:
    first = glances.called.flat[unsigned(_start(glances.called, places[0]) + row * LANES)]
    second = glances.called.flat[unsigned(_start(glances.called, places[1]) + row * LANES)]
    return in_halves(first, second, repeat(0, glances.fits))


@inlined
def _may_win(
    rough: RoughFolds,
    members: tuple[Array, Array],
    places: tuple[int, int],
    glances: Glances,
    work: RoughMargins,
) -> int:
    """A bit for each fold of either table. `members` are the head's and those of all tails."""
    starts = _start(glances.earnings, places[0]), _start(glances.earnings, places[1])
    seen = _Seen(glances.earnings, starts, rough.per_unit)
    per_unit = rough.per_unit * (1 / (1 << _FRACTION_BITS))
    gained = floats(_most_gained(rough, members, places, seen, work))
    unevenness = _of_both(glances, places, EVENING) * rough.per_evening - 1
    doubt = load(rough.folds, _HEAVY) * maximum(unevenness, unevenness * -1)
    doubt += load(rough.folds, _DOUBT) + glances.slack * (2 * per_unit + 1)
    trained = maximum(_of_both(glances, places, UNITS) * per_unit - load(rough.folds, _LIGHT), 0)
    return to_bits(gained >= maximum(load(work.bars, 0), 0) * rough.per_error * trained - doubt)


@inlined
def _queued(work: RoughMargins, entry: int) -> int:
    return signed(work.queue[unsigned(entry)] >> 6)


@inlined
def _prefetch_tail(rough: RoughFolds, tails: Array, entry: int, work: RoughMargins) -> None:
    place = unsigned(_queued(work, entry))
    members = tails[place]
    for cell in range(3):
        prefetch(work.tails[place, cell], 0)
    for row in range(unsigned(min(len(rough.starts), _PREFETCHED_ROWS))):
        prefetch(members[1], rough.starts[row] + unsigned(HALF // 2))
        prefetch(members[2], rough.starts[row] + unsigned(HALF // 2))


@helper
def drop_losers(
    rough: RoughFolds,
    head: Array,
    tile: tuple[Array, int],
    seen: tuple[Glances, int],
    work: RoughMargins,
) -> int:
    """Clear the lanes that cannot win a fold. Gives a bit for each group that has any left.

    `tile` holds the members of its tails and the number of the first, and `seen` such bits.
    """
    (tails, first_tail), (glances, groups), count, left = tile, seen, 0, 0
    while groups:
        group, groups = take_bit(groups)
        lanes = glances.lanes[unsigned(group)]
        list_ones(work.queue, count, lanes[WINS], group * LANES)
        count, left = count + count_ones(lanes[WINS]), left | (lanes[RANKS] != 0) << group
        lanes[WINS] = 0
    for entry in range(min(count, _AHEAD)):
        _prefetch_tail(rough, tails, entry, work)
    for tail in range(len(tails) if work.weighed[0] != first_tail else 0):
        _weigh_margins(rough, tails[tail], work.tails[tail])
    work.weighed[0] = first_tail
    _weigh_margins(rough, head, work.head)
    for entry in range(0, count, 2):
        for later in range(entry + _AHEAD, min(entry + _AHEAD + 2, count)):
            _prefetch_tail(rough, tails, later, work)
        places = _queued(work, entry), _queued(work, min(entry + 1, count - 1))
        folds = _may_win(rough, (head, tails), places, glances, work)
        for half in range(2 if folds else 0):
            if folds >> half * HALF & (1 << HALF) - 1:
                group, lane = divmod(places[half], LANES)
                glances.lanes[group, WINS] |= 1 << lane
                left |= 1 << group
    return left
