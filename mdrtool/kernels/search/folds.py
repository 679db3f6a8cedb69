"""Judge tables whose folds were counted with the whole tile, with a different tail in each lane.

This serves where the whole sample rules out too little: for folds that were not shuffled, for the
independent rule, for the ranking by likelihood, and while many tables survive.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import prefetch
from mdrtool.kernels.search.bounds import (
    Scoring,
    count_scales,
    earnings_needed,
    fitted_earnings,
    inflation,
    set_weights,
    wide_weights,
)
from mdrtool.kernels.search.heads import Head, is_complete, is_empty
from mdrtool.kernels.search.independent import (
    IndependentWork,
    independent_validation,
    validated_lanes,
)
from mdrtool.kernels.search.lanes import table_reader
from mdrtool.kernels.search.layout import CASE, CONTROL, Bars, Design
from mdrtool.kernels.search.likelihood import (
    cell_likelihood,
    class_shares,
    inverse_shares,
    most_likely,
    rough_likelihood,
)
from mdrtool.kernels.search.tiles import Tile, Tiling, all_called, has_missing, slot_of
from mdrtool.kernels.search.validation import FoldWork, cross_validation, weigh_folds, without_fold
from mdrtool.kernels.search.whole_sample import RANKS, WINS, Glances
from mdrtool.kernels.vectors import (
    LANES,
    WIDE,
    Array,
    Vector,
    floats,
    integers,
    load,
    load_wide,
    repeat,
    store,
    to_bits,
    vector_array,
    where,
)

_UNSCALED = (1.0, 1.0)


class FoldTables(NamedTuple):
    """Working memory."""

    called: Array  # vectors of floats [group, fold + 1, class]; fold K stays empty
    scoring: Scoring  # for each fold's training table, and then the whole
    folds: FoldWork
    independent: IndependentWork
    is_weighed: Array  # [1]: `scoring` holds for complete calls and the present bars

    @classmethod
    def allocate(cls, design: Design, radices: Array, dtype: DTypeLike) -> FoldTables:
        return cls(
            vector_array((WIDE, *design.sizes.shape), np.float32),
            Scoring.allocate(len(design.sizes), WIDE, dtype),
            FoldWork.allocate(design, radices, dtype),
            IndependentWork.allocate(design, radices),
            np.zeros(1, np.bool_),
        )


@inlined
def _called(tile: Tile, head: Head, group: int, stratum: int) -> Vector:
    called, n_strata = repeat(0, tile.counts), len(tile.margins)
    missing_slot = slot_of(tile.tiling, group, tile.tiling.n_planes - 1)
    for cell in range(len(tile.totals)):
        called += head.weights[cell, unsigned(stratum)]
        if has_missing(tile.tiling):
            called -= load(tile.counts, cell * n_strata + stratum, missing_slot)
    return floats(called)


@inlined
def _bar(design: Design, bars: Bars, fold: int) -> float:
    return bars.folds[fold] if fold < len(design.sizes) - 1 else bars.score


@helper
def _weigh(design: Design, work: FoldTables, tables: tuple[Tile, Head, int], bars: Bars) -> None:
    """Fill in all of `scoring` that follows from who is called in each lane of a group."""
    tile, head, group = tables
    scoring, place, whole = work.scoring, group % WIDE, len(design.sizes) - 1
    called = work.called[place]
    all_controls = all_cases = repeat(0, called)
    for fold in range(whole):
        controls = _called(tile, head, group, 2 * fold + CONTROL)
        cases = _called(tile, head, group, 2 * fold + CASE)
        store(called, fold, CONTROL, controls)
        store(called, fold, CASE, cases)
        all_controls, all_cases = all_controls + controls, all_cases + cases
    inflated, scales = inflation(design, all_controls, all_cases), count_scales(design, scoring)
    for fold in range(whole):
        trained = (all_controls - load(called, fold, CONTROL), all_cases - load(called, fold, CASE))
        needed = earnings_needed(design, repeat(bars.folds[fold], inflated), inflated)
        set_weights(design, scoring, (fold, place), trained, scales, needed)


@inlined
def _trained(tile: Tile, cell: int, key: int, slot: int) -> tuple[Vector, Vector]:
    controls = load_wide(tile.totals, cell, CONTROL, slot)
    cases = load_wide(tile.totals, cell, CASE, slot)
    controls -= integers(load_wide(tile.counts, key + CONTROL, slot), controls)
    return controls, cases - integers(load_wide(tile.counts, key + CASE, slot), cases)


@inlined
def _training_earnings(
    tile: Tile, head: Head, group: int, fold: int, weights: tuple[Vector, Vector, Vector]
) -> Vector:
    """The tail's first cell has no plane: it is what the planes leave of the head's cell."""
    tiling, n_cells = tile.tiling, tile.tiling.n_cells
    earned = repeat(0, weights[0])
    for cell in range(len(tile.totals)):
        if is_empty(head, cell):
            continue
        key = cell * len(tile.margins) + 2 * fold
        held_out = head.weights[cell][2 * fold :]
        other_controls = repeat(head.totals[cell, CONTROL] - held_out[CONTROL], earned)
        other_cases = repeat(head.totals[cell, CASE] - held_out[CASE], earned)
        for plane in range(n_cells - 1):
            controls, cases = _trained(tile, cell, key, slot_of(tiling, group, plane))
            other_controls, other_cases = other_controls - controls, other_cases - cases
            earned += fitted_earnings(controls, cases, weights)
        if has_missing(tiling):
            controls, cases = _trained(tile, cell, key, slot_of(tiling, group, n_cells - 1))
            other_controls, other_cases = other_controls - controls, other_cases - cases
        earned += fitted_earnings(other_controls, other_cases, weights)
    return earned


@inlined
def _read_cell(tables: tuple[Tile, Head, int], cell: int, out: Array) -> bool:
    tile, head, group = tables
    n_cells, n_planes = tile.tiling.n_cells, tile.tiling.n_planes
    head_cell = cell // n_cells
    plane = cell - head_cell * n_cells - 1
    if is_empty(head, head_cell):
        return False
    first_key, whole = head_cell * 2 * len(out), len(out) - 1
    if plane >= 0:
        slot = slot_of(tile.tiling, group, plane)
        for fold in range(whole):
            key = first_key + 2 * fold
            store(out, fold, CONTROL, integers(load(tile.counts, key + CONTROL, slot), out))
            store(out, fold, CASE, integers(load(tile.counts, key + CASE, slot), out))
        store(out, whole, CONTROL, load(tile.totals, head_cell, CONTROL, slot))
        store(out, whole, CASE, load(tile.totals, head_cell, CASE, slot))
        return True
    for outcome in range(2):
        total = repeat(0, out)
        for fold in range(whole):
            key = first_key + 2 * fold + outcome
            count = repeat(head.weights.flat[key], tile.counts)
            for other in range(n_planes):
                count -= load(tile.counts, key, slot_of(tile.tiling, group, other))
            store(out, fold, outcome, integers(count, out))
            total += integers(count, out)
        store(out, whole, outcome, total)
    return True


@inlined
def _read_planes(
    tiling: Tiling, source: tuple[Array, Array], at: tuple[int, int, int], out: Array
) -> None:
    """`source` holds counts and the sizes of their sets; `at` a first key, its step and a group."""
    (counts, sizes), (first, step, group), n_cells = source, at, unsigned(tiling.n_cells)
    slot, key, cell = unsigned(slot_of(tiling, group, 0)), unsigned(first), unsigned(0)
    while cell < len(out):
        model = load_wide(out, 0, 0, 0)
        controls, cases = (
            repeat(sizes.flat[key], model),
            repeat(sizes.flat[key + unsigned(1)], model),
        )
        for plane in range(unsigned(tiling.n_planes)):
            own = slot + plane * unsigned(WIDE)
            some_controls = integers(load_wide(counts, key, own), out)
            some_cases = integers(load_wide(counts, key + unsigned(1), own), out)
            controls, cases = controls - some_controls, cases - some_cases
            if plane + unsigned(1) < n_cells:
                store(out, cell + plane + unsigned(1), CONTROL, 0, some_controls)
                store(out, cell + plane + unsigned(1), CASE, 0, some_cases)
            # The next fold's counts.
            for line in range(4):
                following = (key + unsigned(2 + line // 2)) * unsigned(counts.shape[1]) + own
                prefetch(counts, following * unsigned(LANES) + unsigned(line % 2 * 2 * LANES))
        store(out, cell, CONTROL, 0, controls)
        store(out, cell, CASE, 0, cases)
        key, cell = key + unsigned(step), cell + n_cells


@inlined
def _read_fold(tables: tuple[Tile, Head, int], fold: int, out: Array) -> None:
    tile, head, group = tables
    n_strata = len(tile.margins)
    if 2 * fold == n_strata - 2:
        # The totals of the other cells follow those of the first, as further keys would.
        _read_planes(tile.tiling, (tile.totals[0], head.totals), (0, 2, group), out)
    else:
        _read_planes(tile.tiling, (tile.counts, head.weights), (2 * fold, n_strata, group), out)


_validate_independent = independent_validation(_read_fold)
_cross_validate, read_tables = cross_validation(_read_cell), table_reader(_read_cell)


@inlined
def _likely_in_training(
    design: Design, cells: Array, fold: int, totals: tuple[Vector, Vector], bar: Vector
) -> int:
    shares, total = class_shares(totals[CONTROL], totals[CASE]), repeat(0, bar)
    for cell in range(len(cells)):
        controls, cases = without_fold(cells[cell], fold)
        total += rough_likelihood(controls, cases, shares)
    if not to_bits(most_likely(design, _UNSCALED, total, len(cells)) >= bar):
        return 0
    inverses, total = inverse_shares(totals[CONTROL], totals[CASE]), repeat(0, bar)
    for cell in range(len(cells)):
        controls, cases = without_fold(cells[cell], fold)
        total += cell_likelihood(controls, cases, inverses)
    return to_bits(most_likely(design, _UNSCALED, total, len(cells)) >= bar)


@helper
def _likely(design: Design, work: FoldTables, tables: tuple[Tile, Head, int], bars: Bars) -> int:
    """The lanes whose likelihood ratio may win a fold or enter the top rows."""
    called = work.called[tables[2] % WIDE]
    cells, whole, lanes = work.folds.cells, len(called) - 1, 0
    read_tables(tables, cells)
    all_controls = all_cases = repeat(0, called)
    for fold in range(whole):
        all_controls += load(called, fold, CONTROL)
        all_cases += load(called, fold, CASE)
    for fold in range(whole + 1):
        controls, cases = load(called, fold, CONTROL), load(called, fold, CASE)
        totals = (all_controls - controls, all_cases - cases)
        bar = repeat(_bar(design, bars, fold) * design.mean_weight, called)
        lanes |= _likely_in_training(design, cells, fold, totals, bar)
    return lanes


@inlined
def _weigh_wide(
    design: Design, work: FoldTables, tables: tuple[Tile, Head, int], bars: Bars
) -> None:
    """Without missing calls, the samples weigh the same in every table."""
    tile, head, first = tables
    are_all_called = is_complete(head) and not has_missing(tile.tiling)
    if not (are_all_called and work.is_weighed[0]):
        for group in range(first, first + WIDE):
            _weigh(design, work, (tile, head, group), bars)
    work.is_weighed[0] = are_all_called


@inlined
def _keep_winners(
    design: Design, tables: tuple[Tile, Head, int], scoring: Scoring, lanes: Array
) -> None:
    tile, head, first = tables
    scale, _ = count_scales(design, scoring)
    beyond = repeat(0, load_wide(scoring.least, 0, 0))
    for fold in range(len(scoring.least) - 1):
        earned = _training_earnings(tile, head, first, fold, wide_weights(scoring, fold, 0, scale))
        beyond = where(earned >= load_wide(scoring.least, fold, 0), repeat(1, beyond), beyond)
    store(scoring.earned, 0, 0, beyond)
    for place in range(WIDE):
        lanes[place, WINS] &= to_bits(load(scoring.earned, 0, place) > 0)


@inlined
def keep_contenders(
    design: Design,
    tables: tuple[Tile, Head, int],
    bars: Bars,
    seen: tuple[Glances, int],
    work: FoldTables,
) -> None:
    """In the WIDE groups from this one, clear the lanes that neither win a fold nor rank.

    `seen` has a bit for each of those groups whose glance holds any lanes.
    """
    (tile, head, first), (glances, groups), may_win, may_rank = tables, seen, 0, 0
    lanes = glances.lanes[first:]
    for place in range(WIDE):
        if not groups >> place & 1:
            lanes[place, WINS] = lanes[place, RANKS] = 0
        may_win, may_rank = may_win | lanes[place, WINS], may_rank | lanes[place, RANKS]
    if may_win or (may_rank and not design.independent):
        _weigh_wide(design, work, tables, bars)
    if design.by_likelihood:
        for place in range(WIDE):
            lanes[place, RANKS] = 0
            if lanes[place, WINS]:
                lanes[place, WINS] &= _likely(design, work, (tile, head, first + place), bars)
        return
    if may_win:
        _keep_winners(design, tables, work.scoring, lanes)
    if design.by_fit or not may_rank:
        return
    if design.independent:
        _validate_independent(design, tables, work.independent)
    for place in range(WIDE):
        if not lanes[place, RANKS]:
            continue
        own = tile, head, first + place
        controls = floats(all_called(tile, head, first + place, CONTROL))
        inflated = inflation(design, controls, floats(all_called(tile, head, first + place, CASE)))
        needed = earnings_needed(design, repeat(bars.score, inflated), inflated)
        if design.independent:
            lanes[place, RANKS] &= validated_lanes(work.independent, place, needed)
        else:
            weigh_folds(design, work.called[place], work.folds)
            fitted = load(glances.fits, first + place)
            fitted += max(design.weights[CASE] - design.weights[CONTROL], 0.0)
            lanes[place, RANKS] &= _cross_validate(design, own, work.folds, fitted, needed)
