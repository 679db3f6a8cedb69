"""Count by fold, and exactly, the few tables that may rank or win, with a fold in each lane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.search.bounds import EPSILON, earnings_needed, inflation
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.heads import Head
from mdrtool.kernels.search.lanes import take_bit
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.terms import Terms, held_out
from mdrtool.kernels.search.tiles import Tile, all_called
from mdrtool.kernels.search.validation import usual_shares, with_earnings
from mdrtool.kernels.search.whole_sample import FixedPoint, Glances
from mdrtool.kernels.vectors import (
    HALF,
    LANES,
    Array,
    Vector,
    floats,
    load,
    load_half,
    maximum,
    minimum,
    repeat,
    rough_sum,
    store,
    to_bits,
    vector_array,
    where,
)

MAX_FOLDS = HALF
# Rows of `folds`: one over a fold's size, `Design.odds`, and the counts of a cell.
_SHARES, _ODDS, _COUNTS = range(3)
# Rows of `group`: of each class, what the rule multiplies a training count by, and what a sample is
# worth held out and in the fit; and then what cross-validation may still lose on the fit.
_CALLED, _TESTED, _FITTED, _SPARE = range(4)
# Of so many cells, those go first that earn fewer standard deviations of a fold than this.
_SORTED, _WAVERING = 32, 1.4
_TINY = 1e-9


class Survivor(NamedTuple):
    """Working memory for one table."""

    terms: Terms
    visits: Array  # [cell, side]: its row and its column, the likely largest cells first
    # [one of the first visits]: the glance's earnings below which a cell's verdict often changes.
    wavering: Array
    folds: Array  # vectors of floats [row named above, class]: a fold in each of the first lanes
    extremes: Array  # [class]: the largest fold of the controls, and the smallest of the cases
    group: Array  # vectors of floats [row named above, class or none]: a table in each lane
    turns: Array  # vectors [those that waver, the others]: a bit for each first visit still to make

    @classmethod
    def allocate(
        cls, design: Design, terms: Terms, radices: Array, n_columns: int, scale: FixedPoint
    ) -> Survivor:
        folds, sizes = vector_array((3, 2), np.float32), design.sizes[:-1].T
        folds[_SHARES, :, : sizes.shape[1]] = 1 / sizes
        folds[_ODDS, :, : sizes.shape[1]] = design.odds[:-1].T
        extremes = np.array([sizes[CONTROL].max(), sizes[CASE].min()])
        shares, samples = usual_shares(radices), design.sizes[-1] * design.scales
        cells = np.argsort(-shares, kind="stable")
        spreads = np.sqrt(shares[cells[:_SORTED]] * (1 / samples).sum() / sizes.shape[1])
        wavering = _WAVERING * spreads * design.sizes[-1, scale.classes[0]] * scale.factors[0]
        visits = np.column_stack(divmod(cells, n_columns)).astype(np.uint64)
        group, turns = vector_array((4, 2), np.float32), vector_array((2,), np.uint32)
        return cls(terms, visits, wavering.astype(np.int64), folds, extremes, group, turns)


@inlined
def _both(vectors: Array, row: int) -> tuple[Vector, Vector]:
    return load_half(vectors, 2 * row * LANES), load_half(vectors, (2 * row + 1) * LANES)


@inlined
def _count_cell(work: Survivor, members: tuple[Array, Array], visit: int) -> tuple[Vector, Vector]:
    head, tail = members[0][work.visits[visit, 0]], members[1][work.visits[visit, 1]]
    return held_out(work.terms, head, tail, CONTROL), held_out(work.terms, head, tail, CASE)


@inlined
def _note_group(
    design: Design, score: float, tables: tuple[Tile, Head, int], glances: Glances, work: Survivor
) -> None:
    (tile, head, group), n_folds, sizes = tables, len(design.sizes) - 1, design.sizes[-1]
    controls = floats(all_called(tile, head, group, CONTROL))
    cases = floats(all_called(tile, head, group, CASE))
    needed = earnings_needed(design, repeat(score, cases), inflation(design, controls, cases))
    spare = load(glances.fits, group) - needed + design.margin
    spare += max(design.weights[CASE] - design.weights[CONTROL], 0.0)
    spare += (2 * len(work.visits) * (n_folds + 1) + 32) * EPSILON
    for outcome, called in enumerate((controls, cases)):
        # Every fold weighs the same. Where the uncalled are is not known, but it matters little.
        tested = (called - sizes[outcome]) * (1 / work.extremes[outcome]) + n_folds
        spare = where(minimum(tested, called) > 0, spare, np.inf)
        weight = repeat(design.weights[outcome], called)
        store(work.group, _CALLED, 1 - outcome, called)
        store(work.group, _TESTED, outcome, weight / maximum(tested, _TINY))
        store(work.group, _FITTED, outcome, weight / maximum(called, 1))
    store(work.group, _SPARE, 0, spare)
    earnings, wavering = glances.earnings[unsigned(group)], repeat(0, work.turns)
    for visit in range(unsigned(len(work.wavering))):
        own = load(earnings, work.visits[visit, 0], work.visits[visit, 1])
        is_small = maximum(own, own * -1) < work.wavering[visit]
        wavering = where(is_small, wavering | 1 << visit, wavering)
    store(work.turns, 0, wavering)
    store(work.turns, 1, wavering ^ -1)


@inlined
def _loss(work: Survivor, held: tuple[Vector, Vector], lane: int) -> float:
    """What a cell earns when fitted, beyond what it does in cross-validation."""
    own, shares, odds = work.group[:, :, lane], _both(work.folds, _SHARES), _both(work.folds, _ODDS)
    controls, cases = rough_sum(held[CONTROL]), rough_sum(held[CASE])
    earned = with_earnings(
        repeat(0, odds[CASE]),
        held[CASE] * (shares[CASE] * own[_TESTED, CASE])
        - held[CONTROL] * (shares[CONTROL] * own[_TESTED, CONTROL]),
        (repeat(controls, odds[CASE]) - held[CONTROL]) * (odds[CONTROL] * own[_CALLED, CONTROL]),
        (repeat(cases, odds[CASE]) - held[CASE]) * (odds[CASE] * own[_CALLED, CASE]),
    )
    fitted = cases * own[_FITTED, CASE] - controls * own[_FITTED, CONTROL]
    return max(fitted, np.float32(0)) - rough_sum(earned)


@inlined
def _next_visit(turns: Array, lane: int) -> int:
    kind = unsigned(turns[0, lane] == 0)
    visit, turns[kind, lane] = take_bit(signed(turns[kind, lane]))
    return visit


@helper
def may_rank(
    design: Design,
    score: float,
    tables: tuple[Tile, Head, int],
    seen: tuple[Glances, int, Array],
    work: Survivor,
) -> int:
    """Those of some lanes whose cross-validation may reach the score, given the head's members.

    As in `cross_validation`, the bound falls cell by cell, and mostly ends early. The tables take
    turns, so that none waits for its own last cell.
    """
    (tile, _, group), (glances, lanes, of_head) = tables, seen
    _note_group(design, score, tables, glances, work)
    for turn in range(len(work.visits)):
        left = lanes
        while left:
            place, left = take_bit(left)
            lane = unsigned(place)
            visit = unsigned(_next_visit(work.turns, lane) if turn < len(work.wavering) else turn)
            members = of_head, tile.members[unsigned(group * LANES + place)]
            held = _count_cell(work, members, visit)
            work.group[_SPARE, 0, lane] -= _loss(work, held, lane)
        lanes &= to_bits(load(work.group, _SPARE, 0) >= 0)
        if not lanes:
            return 0
    return lanes & to_bits(load(work.group, _SPARE, 0) >= design.margin)


@helper
def fill_table(
    members: tuple[Array, Array], n_columns: int, work: Survivor, exact: Tallies
) -> None:
    for visit in range(unsigned(len(work.visits))):
        row, column = work.visits[visit, 0], work.visits[visit, 1]
        controls, cases = _count_cell(work, members, visit)
        store(work.folds, _COUNTS, CONTROL, controls)
        store(work.folds, _COUNTS, CASE, cases)
        out = exact.table[row * unsigned(n_columns) + column]
        for fold in range(unsigned(len(out) - 1)):
            out[fold, CONTROL] = work.folds[_COUNTS, CONTROL, fold]
            out[fold, CASE] = work.folds[_COUNTS, CASE, fold]
