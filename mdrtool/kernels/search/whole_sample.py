"""A first look at 32 tables, from the whole sample alone. It rules out nearly all of them.

A cell is taken as its shares of the two classes, in fixed point, so that the lanes stay as narrow
as the counts. docs/algorithm.md proves the bounds, and every rounding favours the table.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from mdrtool.calls import SNP_LEVELS
from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import multiply_high, rough_inverse
from mdrtool.kernels.search.bounds import EPSILON
from mdrtool.kernels.search.heads import Head, is_complete
from mdrtool.kernels.search.hinges import Bends, Hinges, most_deviance, with_bends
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

# ln(1 + eˣ) ≤ max(x, 0) + _DOUBT / 2 · max(_REACH − |x|, 0) + _SOFTNESS.
_REACH, _DOUBT, _SOFTNESS = 3, 0.43, 0.049
# Least squares bound too little of a deviance where one class is this many times the other.
_UNEQUAL = 2.5
_SPARSE = 60  # samples of a class for each cell
# Why a table may matter.
WINS, RANKS, INTERACTS, ASSOCIATED = range(4)
# The fields of `_Called`, as rows.
UNITS, EVENING, _GAIN, _FLOOR, _TO_WIN = range(5)

Counts: TypeAlias = tuple[Vector, Vector]  # of the lighter class, and of the other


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
    are_sparse: bool  # cells are often empty or lopsided. If not, the tails are SNPs.
    one: int  # LLVM would make two instructions of a minimum with the constant
    # Signed vectors [group, head cell, tail cell]: of leaving the constant rule.
    earnings: Array
    called: Array  # vectors [group, or one for all if none lacks a call; field of `_Called`]
    # Vectors of floats [group that may rank]: the most that a rule gains on the best constant one.
    fits: Array
    # Vectors of floats [group], or none unless `quads` is to use it: of the deviance over what
    # the test of interaction needs.
    surplus: Array
    lanes: Array  # [group, reason]: a bit for each table that may matter for it

    @classmethod
    def allocate(
        cls, design: Design, one_sided_gain: float, tile: Tile, are_quads: bool
    ) -> Glances:
        bits, groups = 8 * tile.totals.itemsize, tile.tiling.groups
        scale, shape = FixedPoint.of(design, bits), (len(tile.totals), tile.tiling.n_cells)
        sizes = design.sizes[-1] * design.scales
        are_alike = bool(sizes.max() < _UNEQUAL * sizes.min())
        are_small = bool(sizes.min() < _SPARSE * math.prod(shape))
        n_differing = groups if has_missing(tile.tiling) else 1
        return cls(
            Hinges.of(design, one_sided_gain, bits, math.prod(shape)),
            scale,
            math.prod(shape) + 9 + 16 * EPSILON * scale.largest,
            are_small or one_sided_gain > 0 or shape[1] != SNP_LEVELS,
            1,
            vector_array((groups, *map(in_twos, shape)), f"int{bits}"),
            vector_array((n_differing, len(_Called._fields)), tile.totals.dtype),
            vector_array((groups,), np.float32),
            vector_array((groups * (are_quads and are_alike and not one_sided_gain),), np.float32),
            np.zeros((groups, 4), np.int64),
        )


class _Limits(NamedTuple):
    """What holds for all tables of a head."""

    bar: float  # that a winner of any fold must reach
    exponent: float  # of the fold margin, and what the bound on each cell's term adds
    # Of each class: what a called sample takes from the inflation's tangent, and the weight that
    # is called in training at least, as a multiple of all that is called less something.
    inflation: tuple[float, float]
    trained: tuple[tuple[float, float], tuple[float, float]]
    # Fixed-point shares of a class: to rank, to interact, to be associated, and for a freedom.
    shares: tuple[int, int, int, int]


class _Called(NamedTuple):
    """What follows from the samples that are called in each lane."""

    # Of a class. With 0, where one lacks too many calls for the fixed point, a table passes all.
    units: Vector
    # Fixed-point fractions: one makes the classes equally large, and one tilts the lighter, so
    # that the difference between their shares is a multiple of the fold margin's exponent.
    evening: Vector
    gain: Vector
    floor: Vector  # the size below which a cell's verdict is in doubt
    to_win: Vector  # the sum of sizes that a fold's winner needs


class _Sums(NamedTuple):
    """Over the cells so far. A cell's size is the difference between its two shares."""

    bends: Bends
    tilted: Vector  # the sizes of the tilted shares
    doubts: Vector  # what these lack of the floor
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
def lowest_bar(bars: Bars) -> float:
    """Of the folds' best training scores."""
    bar: float = bars.folds[0]
    for fold in range(len(bars.folds)):
        bar = min(bar, bars.folds[fold])
    return bar


@inlined
def _limits(
    design: Design, bars: Bars, margin: FoldMargin, tables: tuple[Tile, Head], work: Glances
) -> _Limits:
    (tile, head), (light, heavy) = tables, work.scale.classes
    n_cells, per_deviance = len(tile.totals) * tile.tiling.n_cells, 1 / work.hinges.steepest
    # A table is held against no factor. What its head explains is known only if all are called.
    interaction = bars.interaction + (bars.most_freedom - 1) * bars.interaction_per_freedom
    are_all_called = is_complete(head) and not has_missing(tile.tiling)
    # The bound for quads takes it out later.
    if are_all_called and not (bars.one_sided_gain or len(work.surplus)):
        interaction += _least_likelihood(design, head)
    # Any table may reach a score of zero, by having no calls.
    to_rank = (bars.score - design.margin) / max(design.weights) if bars.score > 0 else 0
    sizes, least = design.sizes[-1], margin.least_trained
    half = 0.5 / (sizes[light] + sizes[heavy])
    return _Limits(
        max(lowest_bar(bars), margin.bar),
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
    n_cells = len(tile.totals) * tile.tiling.n_cells
    n_light = all_called(tile, head, group, work.scale.classes[0])
    n_heavy = all_called(tile, head, group, work.scale.classes[1])
    whole_units = n_light * work.scale.factors[0]
    whole_units = where(whole_units < n_heavy * work.scale.factors[1], whole_units, 0)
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
        nat = units / maximum(heavy * margin.loss, 1e-6)
        gain, to_win = gain * nat * (1 / work.scale.factors[0]), bar * nat * (2 * margin.rate)
    else:
        nat = units * (1.0005 / (margin.rate * heavier) if margin.rate else 0)
        nat *= rough_inverse(shrinkage)
        gain = repeat(lighter / heavier, light)
        to_win = bar * units * (2 / heavier if margin.rate else 0)
    to_win = to_win - nat * (2 * limits.exponent) - work.slack
    if lighter < heavier:
        store(out, _GAIN, _fixed(gain * work.scale.largest, tile, work))
        # The tilt rounds each cell once more.
        to_win = to_win - (gain - 1) * units - n_cells
        to_win = where(gain < (1 if margin.rate else 0), to_win, 0)
    floor, most = nat * _REACH + 1, work.scale.largest / n_cells
    store(out, _FLOOR, integers(minimum(floor, most), out))
    to_win = _fixed(where(floor < most, to_win, 0), tile, work)
    store(out, _TO_WIN, where(whole_units > 0, to_win, 0))


@inlined
def _called(work: Glances, group: int) -> _Called:
    own = work.called[min(unsigned(group), unsigned(len(work.called) - 1))]
    return _Called(
        load(own, UNITS),
        load(own, EVENING),
        load(own, _GAIN),
        load(own, _FLOOR),
        load(own, _TO_WIN),
    )


@inlined
def _with_cell(
    sums: _Sums,
    counts: Counts,
    called: _Called,
    work: Glances,
    kind: tuple[int, bool],
) -> tuple[_Sums, Vector]:
    """And the cell's earnings.

    `kind` holds the ratio of the weights of the classes' errors, in fixed point or 0 if they agree,
    and whether cells are often empty or lopsided.
    """
    ratio, are_sparse = kind
    light = counts[0] * work.scale.factors[0]
    heavy = multiply_high(counts[1] * work.scale.factors[1], called.evening)
    smaller, larger, earned = minimum(light, heavy), maximum(light, heavy), sums.earned
    size = tilted = larger - smaller
    if ratio:
        tilt = integers(multiply_high(light, called.gain) - heavy, work.earnings)
        tilted = integers(maximum(tilt, tilt * -1), light)
        light = multiply_high(light, repeat(ratio, light))
        earned += integers(maximum(integers(light - heavy, work.earnings), 0), light)
    sums = _Sums(
        with_bends(sums.bends, size, smaller, work.hinges, are_sparse),
        sums.tilted + tilted,
        sums.doubts + excess(called.floor, tilted),
        earned,
        sums.n_used + minimum(larger, work.one) if are_sparse else sums.n_used,
    )
    return sums, integers(light - heavy, work.earnings)


@inlined
def _with_plane(
    state: tuple[_Sums, Counts],
    at: tuple[Tile, int, int, int],
    called: _Called,
    work: Glances,
    kind: tuple[int, bool],
) -> tuple[_Sums, Counts]:
    """For a group, a row and a plane. The tail's first cell is what the planes leave of the row."""
    (sums, rest), (tile, group, row, plane), (light, heavy) = state, at, work.scale.classes
    slot = slot_of(tile.tiling, group, plane)
    counts = load(tile.totals, row, light, slot), load(tile.totals, row, heavy, slot)
    sums, earnings = _with_cell(sums, counts, called, work, kind)
    store(work.earnings, group, row, plane + 1, earnings)
    return sums, (rest[0] - counts[0], rest[1] - counts[1])


@inlined
def _sum_cells(
    tables: tuple[Tile, Head, int], called: _Called, work: Glances, kind: tuple[int, bool]
) -> _Sums:
    (tile, head, group), (light, heavy) = tables, work.scale.classes
    zero, are_sparse = repeat(0, tile.totals), kind[1]
    sums = _Sums(Bends(zero, zero, zero, zero), zero, zero, zero, zero)
    for row in range(unsigned(len(tile.totals))):
        rest = called_in(tile, head, group, row, light), called_in(tile, head, group, row, heavy)
        state = sums, rest
        if are_sparse:
            for plane in range(tile.tiling.n_cells - 1):
                state = _with_plane(state, (tile, group, row, plane), called, work, kind)
        else:
            state = _with_plane(state, (tile, group, row, 0), called, work, kind)
            state = _with_plane(state, (tile, group, row, 1), called, work, kind)
        sums, earnings = _with_cell(state[0], state[1], called, work, kind)
        store(work.earnings, group, row, 0, earnings)
    return sums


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
    are_sparse = most_freedom > 1 or work.are_sparse
    # Each call is compiled for what it needs.
    if lighter < heavier:
        ratio = max(_fraction(lighter / heavier, work) + 1, 1)
        if are_sparse:
            sums = _sum_cells(tables, called, work, (ratio, True))
        else:
            sums = _sum_cells(tables, called, work, (ratio, False))
        earned, worth, tilted = capped_sum(sums.earned, slack + 1), heavier, sums.tilted
    else:
        if are_sparse:
            sums = _sum_cells(tables, called, work, (0, True))
        else:
            sums = _sum_cells(tables, called, work, (0, False))
        earned, worth, tilted = sums.bends.sizes, heavier / 2, sums.bends.sizes
    sizes, doubts, to_interact = sums.bends.sizes, sums.doubts, _needed(shares[1], called, slack)
    deviance = most_deviance(sums.bends, work.hinges)
    # Empty cells make no further rules, and take degrees of freedom.
    if are_sparse:
        n_cells = len(tile.totals) * tile.tiling.n_cells
        n_empty, most = repeat(n_cells, sizes) - sums.n_used, work.scale.largest / n_cells
        doubts -= n_empty * called.floor
        per_freedom = multiply_high(called.units, repeat(shares[3], sizes)) + 2
        lost = minimum(n_empty, most_freedom - 1) * minimum(per_freedom, most)
        to_interact = where(per_freedom < most, excess(to_interact, lost), 0)
    ranks = to_bits(earned >= _needed(shares[0], called, slack))
    if ranks:
        fit = (floats(earned) + slack) / maximum(floats(called.units), 1) * worth
        store(work.fits, group, fit)
    if len(work.surplus):
        surplus = (floats(deviance) - floats(to_interact)) / maximum(floats(called.units), 1)
        store(work.surplus, group, where(to_interact > 0, surplus * work.hinges.steepest, np.inf))
    doubts = multiply_high(doubts, repeat(_fraction(_DOUBT, work), doubts))
    wins = to_bits(capped_sum(tilted, doubts) >= called.to_win)
    interacts = to_bits(deviance >= to_interact)
    associated = to_bits(deviance >= _needed(shares[2], called, slack))
    return wins, ranks, interacts, associated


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
        lanes, own = -1, work.lanes[unsigned(group)]
        if not start < group < stop - 1:
            lanes = _lanes_within(first - group * LANES, last - group * LANES)
        own[WINS], own[RANKS] = lanes & wins, lanes & ranks
        own[INTERACTS], own[ASSOCIATED] = lanes & interacts, lanes & associated
        groups |= (own[WINS] | own[RANKS] != 0) << group
        tested |= (own[INTERACTS] | own[ASSOCIATED] != 0) << group
    return groups, tested
