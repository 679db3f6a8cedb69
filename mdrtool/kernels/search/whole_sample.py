"""A first look at 32 tables, from the whole sample alone. It rules out nearly all of them.

A cell is taken as its shares of the two classes, in fixed point, so that the lanes stay as narrow
as the counts. docs/algorithm.md proves the bounds, and every rounding favours the table.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import multiply_high, rough_inverse
from mdrtool.kernels.search.bounds import EPSILON
from mdrtool.kernels.search.heads import Head, is_complete
from mdrtool.kernels.search.layout import CASE, CONTROL, Bars, Design, FoldMargin
from mdrtool.kernels.search.members import in_twos
from mdrtool.kernels.search.tiles import Tile, all_called, called_in, has_missing, slot_of
from mdrtool.kernels.vectors import (
    LANES,
    Array,
    Vector,
    capped_sum,
    excess,
    floats,
    integers,
    load,
    maximum,
    minimum,
    repeat,
    store,
    to_bits,
    vector_array,
    where,
)

# ln(1 + eˣ) ≤ (x + max(|x|, 2)) / 2 + this.
_SOFTNESS = 0.127
# Why a table may matter.
WINS, RANKS, INTERACTS, ASSOCIATED = range(4)
# The fields of `_Called`, as rows.
UNITS, EVENING, _GAIN, _LOSS, _FLOOR, _TO_WIN, _UNBOUNDED = range(7)


class Hinges(NamedTuple):
    """Bound a cell's deviance by its chords, given its larger and its smaller share of a class.

    They bend where the larger is 1, 1 + 2^−shift, 2 and 4 times the smaller.
    """

    shift: int
    slopes: tuple[int, int, int, int]  # what each adds, as fixed-point fractions of `steepest`
    steepest: float

    @classmethod
    def of(cls, design: Design, one_sided_gain: float, bits: int) -> Hinges:
        sizes = design.sizes[-1] * design.scales

        def deviance(larger: float, smaller: float) -> float:
            counts = sizes * np.array([[larger, smaller], [smaller, larger]])
            expected = counts.sum(axis=1, keepdims=True) * sizes / sizes.sum()
            plain = 2 * (counts * np.log(np.maximum(counts, 1e-300) / expected)).sum(axis=1).max()
            purity = (larger - smaller) / (larger + smaller)
            return float(plain * (1 + one_sided_gain * purity**8))

        # The first chord spans what chance does to the largest cells.
        shift = max(round(math.log2(sizes.sum()) / 2 - 3.5), 2)
        knots = np.array([1, 1 + 2.0**-shift, 2, 4])
        slopes = np.diff([deviance(knot, 1) for knot in knots]) / np.diff(knots)
        steepest = deviance(1, 0) * 1.001
        fractions = np.diff(np.append(slopes, steepest), prepend=0) / steepest * 2**bits
        first, second, third, fourth = fractions.astype(np.int64).tolist()
        return cls(shift, (first, second, third, fourth), steepest * 1.001)


class FixedPoint(NamedTuple):
    """How shares of a class are held in the lanes of the counts."""

    # Class 0 of these is the one whose error weighs less, and which a rule gains by.
    classes: tuple[int, int]
    factors: tuple[int, int]  # that fill half a lane, and a whole one, with a class
    largest: float  # that a lane holds

    @classmethod
    def of(cls, design: Design, bits: int) -> FixedPoint:
        light = CONTROL if design.weights[CASE] > design.weights[CONTROL] else CASE
        n_light, n_heavy = design.sizes[-1, [light, 1 - light]].tolist()
        factors = (2 ** (bits - 1) - 1) // n_light, (2**bits - 1) // n_heavy
        return cls((light, 1 - light), factors, 2**bits * (1 - 8 * EPSILON) - 1)


class Glances(NamedTuple):
    """At all groups of a tile, with one head."""

    hinges: Hinges
    scale: FixedPoint
    slack: float  # the units that rounding can take from any sum over the cells
    one: int  # LLVM would make two instructions of a minimum with the constant
    # Signed vectors [group, head cell, tail cell]: of leaving the constant rule.
    earnings: Array
    called: Array  # vectors [group, or one for all if none lacks a call; field of `_Called`]
    # Vectors of floats [group that may rank]: the most that a rule gains on the best constant one.
    fits: Array
    lanes: Array  # [group, reason]: a bit for each table that may matter for it

    @classmethod
    def allocate(cls, design: Design, one_sided_gain: float, tile: Tile) -> Glances:
        bits, groups = 8 * tile.totals.itemsize, tile.tiling.groups
        scale, shape = FixedPoint.of(design, bits), (len(tile.totals), tile.tiling.n_cells)
        n_differing = groups if has_missing(tile.tiling) else 1
        return cls(
            Hinges.of(design, one_sided_gain, bits),
            scale,
            math.prod(shape) + 9 + 16 * EPSILON * scale.largest,
            1,
            vector_array((groups, *map(in_twos, shape)), f"int{bits}"),
            vector_array((n_differing, len(_Called._fields)), tile.totals.dtype),
            vector_array((groups,), np.float32),
            np.zeros((groups, 4), np.int64),
        )


class _Limits(NamedTuple):
    """What holds for all tables of a head."""

    bar: float  # the lowest of the folds' best training scores
    exponent: float  # of the fold margin, and what the bound on each cell's term adds
    # Of each class: what a called sample takes from the inflation's tangent, and the weight that
    # is called in training at least, as a multiple of all that is called less something.
    inflation: tuple[float, float]
    trained: tuple[tuple[float, float], tuple[float, float]]
    # Fixed-point shares of a class: to rank, to interact, to be associated, and for a freedom.
    shares: tuple[int, int, int, int]


class _Called(NamedTuple):
    """What follows from the samples that are called in each lane."""

    units: Vector  # of a class
    # Fixed-point fractions: one makes the classes equally large, and two turn their shares into
    # a multiple of the fold margin's exponent.
    evening: Vector
    gain: Vector
    loss: Vector
    floor: Vector  # the size below which a cell's verdict is in doubt
    to_win: Vector  # the sum of sizes that a fold's winner needs
    unbounded: Vector  # not 0 where one class lacks too many calls for the fixed point


class _Sums(NamedTuple):
    """Over the cells so far. A cell's size is the difference between its two shares."""

    sizes: Vector
    near: Vector  # the other hinges
    double: Vector
    fourfold: Vector
    doubted: Vector  # the sizes of the tilted shares, each being at least the floor
    earned: Vector  # if the classes' errors weigh differently
    n_used: Vector


@inlined
def _least_likelihood(design: Design, head: Head) -> float:
    """A count O that is expected to be E adds at least 3 · (O − E)² / (O + 2 · E) to the ratio."""
    scales, total = design.scales, 0.0
    sizes = design.sizes[-1, CONTROL] * scales[CONTROL], design.sizes[-1, CASE] * scales[CASE]
    share = sizes[CASE] / (sizes[CONTROL] + sizes[CASE])
    for cell in range(len(head.totals)):
        cases = head.totals[cell, CASE] * scales[CASE]
        size = head.totals[cell, CONTROL] * scales[CONTROL] + cases
        surplus, of_cases = cases - size * share, cases + 2 * size * share
        total += surplus * surplus * size / max(of_cases * (3 * size - of_cases), 1e-30)
    return 9 * total


@inlined
def _fraction(share: float, work: Glances) -> int:
    return int(min(max(share, 0), 1) * work.scale.largest)


@inlined
def _limits(
    design: Design, bars: Bars, margin: FoldMargin, tables: tuple[Tile, Head], work: Glances
) -> _Limits:
    (tile, head), (light, heavy), bar = tables, work.scale.classes, bars.folds[0]
    for fold in range(len(bars.folds)):
        bar = min(bar, bars.folds[fold])
    n_cells, per_deviance = len(tile.totals) * tile.tiling.n_cells, 1 / work.hinges.steepest
    # A table is held against no factor. What its head explains is known only if all are called.
    interaction = bars.interaction + (bars.most_freedom - 1) * bars.interaction_per_freedom
    if is_complete(head) and not (has_missing(tile.tiling) or bars.one_sided_gain):
        interaction += _least_likelihood(design, head)
    # Any table may reach a score of zero, by having no calls.
    to_rank = (bars.score - design.margin) / max(design.weights) if bars.score > 0 else 0
    sizes, least = design.sizes[-1], margin.least_trained
    half = 0.5 / (sizes[light] + sizes[heavy])
    return _Limits(
        bar,
        margin.offset + n_cells * _SOFTNESS + 0.01,
        (half * sizes[heavy] / sizes[light], half * sizes[light] / sizes[heavy]),
        (
            (1 / least[light], sizes[light] / least[light] - 1),
            (1 / least[heavy], sizes[heavy] / least[heavy] - 1),
        ),
        (
            _fraction(to_rank * (2 if min(design.weights) == max(design.weights) else 1), work),
            _fraction(interaction * per_deviance, work),
            _fraction(bars.likelihood * per_deviance, work),
            _fraction(bars.interaction_per_freedom * per_deviance, work),
        ),
    )


@inlined
def _fixed(units: Vector, tile: Tile, work: Glances) -> Vector:
    """Rounded down."""
    return integers(minimum(maximum(units, 0), work.scale.largest), tile.totals)


@inlined
def _note_called(
    design: Design,
    margin: FoldMargin,
    limits: _Limits,
    tables: tuple[Tile, Head, int],
    work: Glances,
) -> None:
    (tile, head, group), (lighter, heavier) = tables, (min(design.weights), max(design.weights))
    n_light = all_called(tile, head, group, work.scale.classes[0])
    n_heavy = all_called(tile, head, group, work.scale.classes[1])
    whole_units = n_light * work.scale.factors[0]
    is_unbounded = (whole_units >= n_heavy * work.scale.factors[1]) | (n_light == 0)
    out = work.called[min(unsigned(group), unsigned(len(work.called) - 1))]
    light, heavy = floats(n_light), floats(n_heavy)
    evening = light * (work.scale.largest * work.scale.factors[0] / work.scale.factors[1])
    evening /= maximum(heavy, 1)
    store(out, UNITS, whole_units)
    store(out, EVENING, integers(minimum(evening, work.scale.largest), out))
    units = light * work.scale.factors[0]

    (per_light, spare_light), (per_heavy, spare_heavy) = limits.trained
    shrinkage = minimum(light * per_light - spare_light, heavy * per_heavy - spare_heavy)
    shrinkage = maximum(shrinkage, 1e-6)
    bar = (light * -limits.inflation[0] - heavy * limits.inflation[1] + 1.4999) * limits.bar
    # A sum of sizes counts each cell's part in the exponent twice.
    if margin.gain:
        gain = repeat(margin.untilted_gain, light) / shrinkage
        gain += margin.gain - margin.untilted_gain
        gain, loss = gain * (1 / work.scale.factors[0]), heavy / maximum(units, 1) * margin.loss
        floor = repeat(2, loss) / maximum(gain, loss)
        gain, loss, to_win = gain * floor * 0.5, loss * floor * 0.5, bar * margin.rate * floor
    else:
        floor = units * (2.001 / (margin.rate * heavier) if margin.rate else 0)
        floor *= rough_inverse(shrinkage)
        gain, loss = repeat(lighter / heavier, light), repeat(1, light)
        to_win = bar * units * (2 / heavier if margin.rate else 0)
    to_win = to_win - floor * limits.exponent - work.slack
    if lighter < heavier:
        store(out, _GAIN, _fixed(gain * work.scale.largest, tile, work))
        store(out, _LOSS, _fixed(loss * work.scale.largest, tile, work))
        # The tilts round each cell once more.
        lost = len(tile.totals) * tile.tiling.n_cells
        to_win = to_win - (gain - loss) * units - lost if margin.rate else to_win
    store(out, _FLOOR, integers(minimum(floor + 1, work.scale.largest), out))
    store(out, _TO_WIN, _fixed(to_win, tile, work))
    store(out, _UNBOUNDED, where(is_unbounded, repeat(1, out), 0))


@inlined
def _called(work: Glances, group: int) -> _Called:
    own = work.called[min(unsigned(group), unsigned(len(work.called) - 1))]
    return _Called(
        load(own, UNITS),
        load(own, EVENING),
        load(own, _GAIN),
        load(own, _LOSS),
        load(own, _FLOOR),
        load(own, _TO_WIN),
        load(own, _UNBOUNDED),
    )


@inlined
def _with_cell(
    sums: _Sums, counts: tuple[Vector, Vector], called: _Called, work: Glances, ratio: int
) -> tuple[_Sums, Vector]:
    """And the cell's earnings.

    `ratio` is that of the weights of the classes' errors, in fixed point, or 0 if they agree.
    """
    light = counts[0] * work.scale.factors[0]
    heavy = multiply_high(counts[1] * work.scale.factors[1], called.evening)
    smaller, larger, earned = minimum(light, heavy), maximum(light, heavy), sums.earned
    size = tilted = larger - smaller
    if ratio:
        gain, loss = multiply_high(light, called.gain), multiply_high(heavy, called.loss)
        tilted = maximum(gain, loss) - minimum(gain, loss)
        light = multiply_high(light, repeat(ratio, light))
        earned += excess(light, heavy)
    double = excess(size, smaller)
    sums = _Sums(
        sums.sizes + size,
        sums.near + excess(size, smaller >> work.hinges.shift),
        sums.double + double,
        sums.fourfold + excess(double, smaller + smaller),
        capped_sum(sums.doubted, maximum(tilted, called.floor)),
        earned,
        sums.n_used + minimum(larger, work.one),
    )
    return sums, integers(light - heavy, work.earnings)


@inlined
def _sum_cells(tables: tuple[Tile, Head, int], called: _Called, work: Glances, ratio: int) -> _Sums:
    (tile, head, group), (light, heavy) = tables, work.scale.classes
    n_cells = unsigned(tile.tiling.n_cells)
    zero = repeat(0, tile.totals)
    sums, out = _Sums(zero, zero, zero, zero, zero, zero, zero), work.earnings[unsigned(group)]
    for cell in range(unsigned(len(tile.totals))):
        # The tail's first cell is what its planes leave of the head's cell.
        rest = called_in(tile, head, group, cell, light), called_in(tile, head, group, cell, heavy)
        for plane in range(n_cells - unsigned(1)):
            slot = slot_of(tile.tiling, group, plane)
            counts = load(tile.totals, cell, light, slot), load(tile.totals, cell, heavy, slot)
            rest = rest[0] - counts[0], rest[1] - counts[1]
            sums, earnings = _with_cell(sums, counts, called, work, ratio)
            store(out, cell, plane + unsigned(1), earnings)
        sums, earnings = _with_cell(sums, rest, called, work, ratio)
        store(out, cell, 0, earnings)
    return sums


@inlined
def _deviance(sizes: Vector, sums: _Sums, hinges: Hinges) -> Vector:
    slopes = hinges.slopes
    total = multiply_high(sizes, repeat(slopes[0], sizes))
    total += multiply_high(sums.near, repeat(slopes[1], sizes))
    total += multiply_high(sums.double, repeat(slopes[2], sizes))
    return total + multiply_high(sums.fourfold, repeat(slopes[3], sizes))


@inlined
def _needed(share: int, called: _Called, slack: float) -> Vector:
    return excess(multiply_high(called.units, repeat(share, called.units)), slack + 1)


@inlined
def _glance(
    design: Design,
    bars: tuple[Bars, _Limits],
    tables: tuple[Tile, Head, int],
    called: _Called,
    work: Glances,
) -> tuple[int, int, int, int]:
    """The lanes that may matter for each reason."""
    (tile, _, group), (lighter, heavier) = tables, (min(design.weights), max(design.weights))
    most_freedom, shares, slack = bars[0].most_freedom, bars[1].shares, work.slack
    # The cells of a pair are seldom small. What a branch leaves unused is not computed there.
    if lighter < heavier:
        sums = _sum_cells(tables, called, work, _fraction(lighter / heavier, work) + 1)
        sizes, earned, worth = sums.sizes, capped_sum(sums.earned, slack + 1), heavier
        n_used = sums.n_used
    elif most_freedom > 1:
        sums = _sum_cells(tables, called, work, 0)
        sizes, earned, worth, n_used = sums.sizes, sums.sizes, heavier / 2, sums.n_used
    else:
        sums = _sum_cells(tables, called, work, 0)
        sizes, earned, worth, n_used = sums.doubted, sums.doubted, heavier / 2, sums.doubted
    to_win, to_interact = called.to_win, _needed(shares[1], called, slack)
    # Empty cells make no further rules, and take degrees of freedom.
    if most_freedom > 1:
        n_cells = len(tile.totals) * tile.tiling.n_cells
        n_empty, most = repeat(n_cells, sizes) - n_used, work.scale.largest / n_cells
        to_win = capped_sum(to_win, n_empty * minimum(called.floor, most))
        per_freedom = multiply_high(called.units, repeat(shares[3], sizes)) + 2
        lost = minimum(n_empty, most_freedom - 1) * minimum(per_freedom, most)
        to_interact = where(per_freedom < most, excess(to_interact, lost), 0)
    deviance, unbounded = _deviance(sizes, sums, work.hinges), to_bits(called.unbounded > 0)
    ranks = to_bits(earned >= _needed(shares[0], called, slack)) | unbounded
    if ranks:
        fit = (floats(earned) + slack) / maximum(floats(called.units), 1) * worth
        store(work.fits, group, fit + int(unbounded != 0))
    wins, interacts = to_bits(sums.doubted >= to_win), to_bits(deviance >= to_interact)
    associated = to_bits(deviance >= _needed(shares[2], called, slack))
    return wins | unbounded, ranks, interacts | unbounded, associated | unbounded


@inlined
def _lanes_within(first: int, last: int) -> int:
    """A bit for each lane from first to last − 1 that the vector has."""
    return (1 << min(max(last, 0), LANES)) - 1 & -1 << min(max(first, 0), LANES)


@helper
def glance_at_tile(
    design: Design,
    bars: Bars,
    margin: FoldMargin,
    tables: tuple[Tile, Head, tuple[int, int]],
    work: Glances,
) -> tuple[int, int]:
    """For the tails from the first to the last but one.

    Gives a bit for each group that may win or rank, and one for each that may pass a test.
    """
    tile, head, (first, last) = tables
    limits, start = _limits(design, bars, margin, (tile, head), work), first // LANES
    stop, groups, tested = (last + LANES - 1) // LANES, 0, 0
    # In a loop of its own, no group waits for its divisions.
    for group in range(start, stop if has_missing(tile.tiling) else start + 1):
        _note_called(design, margin, limits, (tile, head, group), work)
    for group in range(start, stop):
        reasons = _glance(design, (bars, limits), (tile, head, group), _called(work, group), work)
        wins, ranks, interacts, associated = reasons
        lanes = _lanes_within(first - group * LANES, last - group * LANES)
        own = work.lanes[unsigned(group)]
        own[WINS], own[RANKS] = lanes & wins, lanes & ranks
        own[INTERACTS], own[ASSOCIATED] = lanes & interacts, lanes & associated
        groups |= (own[WINS] | own[RANKS] != 0) << group
        tested |= (own[INTERACTS] | own[ASSOCIATED] != 0) << group
    return groups, tested
