"""Count by fold the few tables that the whole sample leaves, with a fold in each lane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.instructions import count_ones, list_ones, prefetch
from mdrtool.kernels.search.arrangement import Arrangement
from mdrtool.kernels.search.bounds import EPSILON, earnings_needed, inflation
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.layout import CASE, CONTROL, Block, Design, Packed
from mdrtool.kernels.search.rough import RoughFolds, may_win, weigh_margins
from mdrtool.kernels.search.terms import Terms, count_folds
from mdrtool.kernels.search.tiles import Head, Members, Tile, mark_members
from mdrtool.kernels.search.validation import with_earnings
from mdrtool.kernels.search.whole_sample import ASSOCIATED, INTERACTS, RANKS, WINS, Glances
from mdrtool.kernels.vectors import (
    HALF,
    LANES,
    Array,
    Vector,
    any_lane,
    load_half,
    maximum,
    repeat,
    store,
    to_bits,
    vector_array,
)

MAX_FOLDS = HALF - 1
# Rows of `folds`: one over a fold's size, `Design.odds`, the bars, and room to sum the lanes.
_SHARES, _ODDS, _BARS, _SPARE = range(4)


class Survivor(NamedTuple):
    """Working memory for one table."""

    terms: Terms
    rough: RoughFolds
    tails: Array  # the vectors of their `Members`
    tail_margins: Array  # vectors of floats [tail of the tile, cell], as `weigh_margins` has them
    head_margins: Array
    inner: Array  # vectors of floats [head cell, tail cell]
    queue: Array  # the tails that may win a fold, as `list_ones` gives them
    stamps: Array  # [tail of the tile]: one more than the tail that was last marked
    held_out: Array  # vectors of floats [cell, class]: a fold in each of the first lanes
    totals: Array  # floats [cell, class]; the cells of both are those of the `Members`
    folds: Array  # vectors of floats [row named above, class or none]

    @classmethod
    def allocate(
        cls,
        design: Design,
        arrangement: Arrangement,
        weights: tuple[Terms, RoughFolds],
        shape: tuple[Members, Tile],
    ) -> Survivor:
        """For such heads and tiles."""
        (heads, tile), n_folds = shape, arrangement.n_folds
        tiling, n_rows = tile.tiling, len(tile.totals)
        folds = vector_array((4, 2), np.float32)
        folds[_SHARES, :, :n_folds] = 1 / design.sizes[:-1].T
        folds[_ODDS, :, :n_folds] = design.odds[:-1].T
        tails = Members.allocate(arrangement, tiling.groups * LANES, tiling.n_cells).vectors
        cells = (heads.words.shape[1] - 1) * (tails.shape[1] - 1), 2
        return cls(
            *weights,
            tails,
            tail_margins=vector_array((len(tails), tiling.n_cells), np.float32),
            head_margins=vector_array((n_rows,), np.float32),
            inner=vector_array((n_rows, tiling.n_cells), np.float32),
            queue=np.zeros(len(tails) + LANES, np.uint32),
            stamps=np.zeros(len(tails), np.int64),
            held_out=vector_array(cells, np.float32),
            totals=np.zeros(cells, np.float32),
            folds=folds,
        )


@inlined
def mark_tail(calls: Packed, block: Block, tail: int, place: int, work: Survivor) -> None:
    """A tail that survives with one head of a tile is likely to do so with others."""
    if work.stamps[unsigned(place)] != tail + 1:
        work.stamps[place] = tail + 1
        mark_members(calls, block.tails[tail], block.tail_radices, work.tails[place])
        weigh_margins(work.rough, work.tails[place], work.tail_margins[place])


@helper
def drop_losers(
    design: Design,
    source: tuple[Packed, Block, int],
    head: Array,
    seen: tuple[Glances, int],
    work: Survivor,
) -> int:
    """Clear the lanes that a rough look keeps from winning a fold. Gives the groups still flagged.

    `source` ends in the tile's first tail, and `seen` in a bit for each group that is flagged.
    """
    (calls, block, first_tail), (glances, groups), count, left = source, seen, 0, 0
    for group in range(unsigned(len(glances.lanes))):
        own, is_seen = glances.lanes[group], -(groups >> group & 1)
        others = (own[RANKS] | own[INTERACTS] | own[ASSOCIATED]) & is_seen
        doubted, own[WINS] = own[WINS] & ~others & is_seen, 0
        list_ones(work.queue, count, doubted, group * unsigned(LANES))
        count, left = count + count_ones(doubted), left | (others != 0) << group
    for entry in range(unsigned(count)):
        tail = work.tails[work.queue[entry] >> 6]
        for line in range(
            unsigned(0),
            unsigned(min(work.rough.n_folds * work.rough.worths.shape[1], 128)),
            unsigned(16),
        ):
            prefetch(tail[1], line)
            prefetch(tail[2], line)
    weigh_margins(work.rough, head, work.head_margins)
    bars = maximum(_both(work.folds, _BARS)[0], 0) * (1 / max(design.weights))
    for entry in range(unsigned(count)):
        place = unsigned(work.queue[entry] >> 6)
        mark_tail(calls, block, first_tail + signed(place), signed(place), work)
        sides = (head, work.tails[place]), (work.head_margins, work.tail_margins[place])
        group, lane = signed(place // unsigned(LANES)), signed(place % unsigned(LANES))
        if may_win(work.rough, bars, sides, (glances, group, lane), work.inner):
            glances.lanes[group, WINS] |= 1 << lane
            left |= 1 << group
    return left


@inlined
def _read_totals(tables: tuple[Tile, Head, int], lane: int, work: Survivor) -> tuple[int, int]:
    """Fill `totals` from the tile, and return the called controls and cases."""
    tile, head, group = tables
    (n_cells, n_planes, groups, _), all_controls, all_cases = tile.tiling, 0, 0
    counts, totals, step = tile.totals.flat, work.totals.flat, unsigned(groups * LANES)
    to_cases, one, two = unsigned(tile.totals.shape[2] * LANES), unsigned(1), unsigned(2)
    for head_cell in range(unsigned(len(tile.totals))):
        controls, cases = head.totals[head_cell, CONTROL], head.totals[head_cell, CASE]
        entry = two * head_cell * to_cases + unsigned(group * LANES + lane)
        first = place = two * head_cell * unsigned(work.tails.shape[1] - 1)
        if n_planes == n_cells:
            missing = entry + unsigned(n_planes - 1) * step
            controls, cases = controls - counts[missing], cases - counts[missing + to_cases]
        all_controls, all_cases = all_controls + controls, all_cases + cases
        for _ in range(n_cells - 1):
            counted, place = (counts[entry], counts[entry + to_cases]), place + two
            totals[place], totals[place + one] = counted
            controls, cases, entry = controls - counted[0], cases - counted[1], entry + step
        totals[first], totals[first + one] = controls, cases
    return all_controls, all_cases


@inlined
def _both(vectors: Array, row: int) -> tuple[Vector, Vector]:
    """The lanes after the folds hold nothing out, and so stand for the whole sample."""
    return load_half(vectors, 2 * row * LANES), load_half(vectors, (2 * row + 1) * LANES)


@inlined
def _less(controls: float, cases: float, held_out: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    model = held_out[CASE]
    return repeat(controls, model) - held_out[CONTROL], repeat(cases, model) - held_out[CASE]


@inlined
def _sum_lanes(vector: Vector, n_folds: int, work: Survivor) -> float:
    store(work.folds, _SPARE, 0, vector)
    total = 0.0
    for fold in range(unsigned(n_folds)):
        total += work.folds[_SPARE, 0, fold]
    return total


@inlined
def _most_fit(design: Design, trained: tuple[Vector, Vector], work: Survivor) -> Vector:
    """What any rule may earn in each training sample."""
    # By how much a sample lowers the error, if its cell leaves the constant rule.
    sign = -1 if design.weights[CASE] > design.weights[CONTROL] else 1
    controls, cases = maximum(trained[CONTROL], 1), maximum(trained[CASE], 1)
    per_control = repeat(-sign * design.weights[CONTROL], cases) / controls
    per_case = repeat(sign * design.weights[CASE], cases) / cases
    fit = repeat((len(work.totals) + 16) * EPSILON, cases)
    for cell in range(unsigned(len(work.totals))):
        totals = work.totals[cell]
        controls, cases = _less(totals[CONTROL], totals[CASE], _both(work.held_out, cell))
        fit += maximum(controls * per_control + cases * per_case, 0)
    return fit


@inlined
def _validated(
    design: Design, called: tuple[int, int], tested: tuple[Vector, Vector], work: Survivor
) -> float:
    """At least what the table earns in cross-validation."""
    n_folds, shares, odds = (
        len(design.sizes) - 1,
        _both(work.folds, _SHARES),
        _both(work.folds, _ODDS),
    )
    all_controls = _sum_lanes(tested[CONTROL] * shares[CONTROL], n_folds, work)
    all_cases = _sum_lanes(tested[CASE] * shares[CASE], n_folds, work)
    per_control = shares[CONTROL] * (design.weights[CONTROL] / max(all_controls, 1e-9))
    per_case = shares[CASE] * (design.weights[CASE] / max(all_cases, 1e-9))
    against, for_cases = odds[CONTROL] * called[CASE], odds[CASE] * called[CONTROL]
    earned = repeat(0, against)
    for cell in range(unsigned(len(work.totals))):
        held_out = _both(work.held_out, cell)
        controls, cases = _less(work.totals[cell, CONTROL], work.totals[cell, CASE], held_out)
        earnings = held_out[CASE] * per_case - held_out[CONTROL] * per_control
        earned = with_earnings(earned, earnings, controls * against, cases * for_cases)
    return _sum_lanes(earned, n_folds, work) + 2 * len(work.totals) * n_folds * EPSILON


@inlined
def may_matter(
    design: Design,
    score: float,
    members: tuple[Array, Array],
    table: tuple[tuple[Tile, Head, int], int],
    work: Survivor,
) -> bool:
    """Whether the table in a lane may win a fold, or reach the score of the top rows."""
    called, bars = _read_totals(table[0], table[1], work), _both(work.folds, _BARS)[0]
    inflated = inflation(design, repeat(called[CONTROL], bars), repeat(called[CASE], bars))
    tested = count_folds(work.terms, members, work.held_out)
    fit = _most_fit(design, _less(called[CONTROL], called[CASE], tested), work)
    if any_lane(fit >= bars * inflated):
        return True
    if not to_bits(fit + design.margin >= inflated * score) >> MAX_FOLDS:
        return False
    if design.by_fit:
        return True
    needed = earnings_needed(design, repeat(score, bars), inflated)
    return not any_lane(needed > _validated(design, called, tested, work))


@inlined
def set_bars(bars: Array, work: Survivor) -> None:
    store(work.folds, _BARS, 0, repeat(np.inf, work.folds))
    for fold in range(unsigned(len(bars))):
        work.folds[_BARS, 0, fold] = bars[fold]


@helper
def fill_table(
    members: tuple[Array, Array], shape: tuple[int, int], work: Survivor, exact: Tallies
) -> None:
    """`shape` holds the cells of the head and of the tail."""
    count_folds(work.terms, members, work.held_out)
    for cell in range(shape[0] * shape[1]):
        counted = work.held_out[cell // shape[1] * (len(members[1]) - 1) + cell % shape[1]]
        for fold in range(exact.table.shape[1] - 1):
            exact.table[cell, fold, CONTROL] = counted[CONTROL, fold]
            exact.table[cell, fold, CASE] = counted[CASE, fold]
