"""The screen of permuted outcomes: score exactly only what may be a permutation's best."""

from __future__ import annotations

from mdrtool.kernels.compiling import helper, inlined, kernel, unsigned
from mdrtool.kernels.instructions import count_ones
from mdrtool.kernels.search.arrangement import ArrangedCalls
from mdrtool.kernels.search.bounds import (
    count_scales,
    earnings_needed,
    fitted_and_needed,
    fitted_earnings,
    inflation,
    passing_lanes,
    set_weights,
    wide_weights,
)
from mdrtool.kernels.search.cells import largest_called
from mdrtool.kernels.search.exact import SCORE
from mdrtool.kernels.search.independent import independent_validation, validated_lanes
from mdrtool.kernels.search.lanes import assess_lane, table_reader, take_bit
from mdrtool.kernels.search.layout import CASE, CONTROL, Block, Design
from mdrtool.kernels.search.likelihood import steepness
from mdrtool.kernels.search.permuted_folds import (
    Table,
    count_cell,
    forget_head,
    read_cell,
    read_fold,
    start_table,
    visit_largest_first,
)
from mdrtool.kernels.search.permuted_ratio import raise_likelihoods
from mdrtool.kernels.search.permuted_tables import (
    Screen,
    called_in_lanes,
    count_joint,
    tally_cells,
    tally_of,
)
from mdrtool.kernels.search.validation import (
    cross_validation,
    departing_lanes,
    weigh_folds,
)
from mdrtool.kernels.vectors import (
    LANES,
    SLOTS,
    WIDE,
    Array,
    any_lane,
    floats,
    load,
    load_wide,
    repeat,
    store,
    to_bits,
)

# A tie changes no best score, so a bar of zero need not let everything pass.
_ABOVE_ZERO = 1e-30


@helper
def _weigh(design: Design, screen: Screen, n_called: int) -> None:
    """Fill in all of `scoring` that follows from how many cases are called in each lane."""
    scales = count_scales(design, screen.scoring)
    for slot in range(len(screen.lanes)):
        controls, cases = called_in_lanes(design, screen, n_called, slot)
        bar = load(screen.bar, 0, slot) + _ABOVE_ZERO
        needed = earnings_needed(design, bar, inflation(design, controls, cases))
        set_weights(design, screen.scoring, (0, slot), (controls, cases), scales, needed)


@helper
def _screen_whole_sample(design: Design, screen: Screen) -> int:
    """Fill `lanes` with the permutations whose fit is good enough, and return their number."""
    joint, scoring, stride = screen.joint, screen.scoring, len(screen.head.sizes)
    scale, _ = count_scales(design, scoring)
    has_enough = load_wide(scoring.least, 0, 0) < 0
    for slot in range(0, len(screen.lanes), WIDE):
        weights = wide_weights(scoring, 0, slot, scale)
        earned = repeat(0, weights[0])
        for value in range(screen.radices[-1]):
            for key in range(unsigned(value * stride), unsigned((value + 1) * stride - 1)):
                cases = load_wide(joint.cases, key, slot)
                if design.is_weighted:
                    controls = load_wide(joint.cases, key, SLOTS + slot)
                else:
                    controls = repeat(joint.sizes[key], cases) - cases
                earned += fitted_earnings(controls, cases, weights)
        store(scoring.earned, 0, slot, earned)
        has_enough |= earned >= load_wide(scoring.least, 0, slot)
    survivors = 0
    for slot in range(len(screen.lanes) if any_lane(has_enough) else 0):
        screen.lanes[slot] = passing_lanes(scoring, 0, slot) & screen.used[slot]
        survivors += count_ones(screen.lanes[slot])
    return survivors


_validate_independent = independent_validation(read_fold)
_cross_validate, _read_tables = cross_validation(read_cell), table_reader(read_cell)


@inlined
def _weigh_folds(design: Design, screen: Screen, uncalled: Array, has_missing: bool) -> None:
    for fold in range(len(design.sizes) - 1):
        for outcome in range(2):
            called = repeat(design.sizes[fold, outcome], screen.called)
            if has_missing:
                called -= floats(load(uncalled, fold, outcome))
            store(screen.called, fold, outcome, called)
    weigh_folds(design, screen.called, screen.folds)


@inlined
def _independent_lanes(design: Design, screen: Screen, table: Table, slot: int) -> int:
    """Call it for every slot in turn."""
    if slot % SLOTS == 0:
        for cell in range(len(screen.folds.cells)):
            count_cell(table, cell, slot // SLOTS)
    if slot % WIDE == 0:
        tables = (table.counts, screen.joint.cases, slot)
        _validate_independent(design, tables, screen.independent)
    return validated_lanes(screen.independent, slot, load(screen.scoring.needed, slot))


@inlined
def _raise_bar(design: Design, screen: Screen, slot: int, lanes: int) -> None:
    # Under unequal class weights nearly every table may tie at zero, for a long time.
    at_zero = lanes & to_bits(load(screen.bar, 0, slot) == 0)
    if at_zero and design.weights[CASE] != design.weights[CONTROL]:
        lanes &= ~at_zero | departing_lanes(design, screen.folds.cells)
    while lanes:
        lane, lanes = take_bit(lanes)
        assess_lane(design, screen.radices, screen.folds.cells, lane, screen.exact, screen.figures)
        best = max(screen.best[0, slot * LANES + lane], screen.figures[SCORE])
        screen.best[0, slot * LANES + lane] = screen.bar[0, slot, lane] = best


@helper
def _settle(design: Design, screen: Screen, tail: int, n_uncalled: int) -> bool:
    """Count the survivors by fold, and score those that still may win. Say if there were any."""
    table, work = start_table(screen, tail, n_uncalled), screen.folds
    visit_largest_first(table.counts, work.visits)
    is_weighed = has_scored = False
    for slot in range(len(screen.lanes)):
        lanes, tables = screen.lanes[slot], (table, slot)
        if design.independent and not design.by_fit:
            lanes &= _independent_lanes(design, screen, table, slot)
        elif lanes and not design.by_fit:
            has_missing = read_cell(tables, len(work.cells), work.cells[0])
            if has_missing or not is_weighed:
                _weigh_folds(design, screen, work.cells[0], has_missing)
                is_weighed = True
            fitted, needed = fitted_and_needed(screen.scoring, slot)
            lanes &= _cross_validate(design, tables, work, fitted, needed)
        if lanes:
            _read_tables(tables, work.cells)
            _raise_bar(design, screen, slot, lanes)
            has_scored = True
    return has_scored


@kernel
def screen_permuted(calls: ArrangedCalls, design: Design, block: Block, screen: Screen) -> None:
    """Raise each permutation's `best` to that of the block, whose tails are single factors."""
    weights_hold = False
    steepest = steepness(
        design.sizes[-1, CASE] / (design.sizes[-1, CONTROL] + design.sizes[-1, CASE])
    )
    for own in range(len(block.tails)):
        tally_cells(
            calls, block.tails[own], block.tail_radices, screen, tally_of(screen.tails, own)
        )
    for head in range(len(block.heads)):
        tally_cells(calls, block.heads[head], block.head_radices, screen, screen.head)
        forget_head(screen)
        largest = largest_called(screen.head.sizes)
        for own in range(block.spans[head, 0], block.spans[head, 1]):
            n_called = count_joint(screen, tally_of(screen.tails, own), largest)
            if design.by_likelihood or len(screen.best) > 1:
                raise_likelihoods(design, screen, n_called, steepest)
            if design.by_likelihood:
                continue
            n_uncalled = screen.fold_counts.starts[-1] - n_called
            if n_uncalled or not weights_hold:
                _weigh(design, screen, n_called)
            survivors = _screen_whole_sample(design, screen)
            has_scored = survivors > 0 and _settle(design, screen, own, n_uncalled)
            weights_hold = not (n_uncalled or has_scored)
