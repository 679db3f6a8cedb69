"""The screen of permuted outcomes: score exactly only what may be a permutation's best."""

from __future__ import annotations

from typing import Any, NamedTuple

from numba.core import types

from mdrtool.kernels.compiling import Call, helper, inlined, kernel, primitive, unsigned
from mdrtool.kernels.instructions import count_ones
from mdrtool.kernels.search.arrangement import ArrangedCalls
from mdrtool.kernels.search.bounds import (
    Scoring,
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
from mdrtool.kernels.search.exact import SCORE, Tallies
from mdrtool.kernels.search.independent import (
    IndependentWork,
    independent_validation,
    validated_lanes,
)
from mdrtool.kernels.search.lanes import assess_lane, table_reader, take_bit
from mdrtool.kernels.search.layout import CASE, CONTROL, Block, Design
from mdrtool.kernels.search.likelihood import steepness
from mdrtool.kernels.search.members import mark_members
from mdrtool.kernels.search.permuted_folds import (
    FoldCounts,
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
    Bests,
    Joint,
    Strips,
    Tally,
    called_in_lanes,
    count_joint,
    count_members,
    tally_of,
)
from mdrtool.kernels.search.validation import (
    FoldWork,
    cross_validation,
    departing_lanes,
    weigh_folds,
)
from mdrtool.kernels.vectors import (
    LANES,
    SLOTS,
    WIDE,
    Array,
    Vector,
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


class Screen(NamedTuple):
    """The permutations and working memory. Helpers take its parts, which compiles sooner."""

    strips: Strips
    radices: Array  # the head's, then the tail's
    sets: Array  # vectors [set, part]: the memory of the members of the head and the tails
    head: Tally
    tails: Tally  # every array has one more axis in front, for the tail
    joint: Joint
    scoring: Scoring  # for the whole sample alone
    called: Array  # vectors of floats [fold + 1, class]
    lanes: Array  # [slot]: a bit for each permutation that is still in the running
    fold_counts: FoldCounts
    folds: FoldWork
    independent: IndependentWork | None  # where that rule is cross-validated
    exact: Tallies
    figures: Array  # of the lane at hand
    bests: Bests


@helper
def _weigh(design: Design, joint: Joint, bests: Bests, scoring: Scoring, n_called: int) -> None:
    """Fill in all of `scoring` that follows from how many cases are called in each lane."""
    scales = count_scales(design, scoring)
    for slot in range(len(bests.used)):
        controls, cases = called_in_lanes(design, joint, n_called, slot)
        bar = load(bests.bars, 0, slot) + _ABOVE_ZERO
        needed = earnings_needed(design, bar, inflation(design, controls, cases))
        set_weights(design, scoring, (0, slot), (controls, cases), scales, needed)


@helper
def _screen_whole_sample(
    design: Design, joint: Joint, scoring: Scoring, used: Array, lanes: Array
) -> int:
    """Fill `lanes` with the permutations whose fit is good enough, and return their number."""
    (scale, _), stride = count_scales(design, scoring), joint.stride
    has_enough = load_wide(scoring.least, 0, 0) < 0
    for slot in range(0, len(lanes), WIDE):
        weights = wide_weights(scoring, 0, slot, scale)
        earned = repeat(0, weights[0])
        for value in range(joint.n_values):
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
    for slot in range(len(lanes) if any_lane(has_enough) else 0):
        lanes[slot] = passing_lanes(scoring, 0, slot) & used[slot]
        survivors += count_ones(lanes[slot])
    return survivors


_validate_independent = independent_validation(read_fold)
_cross_validate, _read_tables = cross_validation(read_cell), table_reader(read_cell)


@inlined
def _count_called(design: Design, uncalled: Array, has_missing: bool, out: Array) -> None:
    for fold in range(len(design.sizes) - 1):
        for outcome in range(2):
            called = repeat(design.sizes[fold, outcome], out)
            if has_missing:
                called -= floats(load(uncalled, fold, outcome))
            store(out, fold, outcome, called)


@inlined
def _independent_lanes(
    design: Design,
    reading: tuple[Table, int],
    whole: Array,
    work: IndependentWork,
    needed: Vector,
) -> int:
    """Call it for every slot in turn."""
    table, slot = reading
    for cell in range(len(work.cells) if slot % SLOTS == 0 else 0):
        count_cell(table, cell, slot // SLOTS)
    if slot % WIDE == 0:
        _validate_independent(design, (table.counts, whole, slot), work)
    return validated_lanes(work, slot, needed)


@primitive(lambda *_: types.int64)
def _lanes_if_independent(call: Call) -> Any:
    """The same. The other rules pass no work, which spares their first run the compiling."""
    if types.none in call.types:
        return call.context.get_constant(call.result, 0)
    typing = call.context.typing_context
    function = typing.resolve_value_type(_independent_lanes)
    signature = typing.resolve_function_type(function, call.types, {})
    return call.context.get_function(function, signature)(call.builder, call.values)


@helper
def _settle(design: Design, screen: Screen, tail: int, n_uncalled: int) -> bool:
    """Count the survivors by fold, and score those that still may win. Say if there were any."""
    counts, work, scoring, bests = screen.fold_counts, screen.folds, screen.scoring, screen.bests
    table = start_table(counts, screen.head.sizes, screen.tails.sizes[tail], tail, n_uncalled)
    visit_largest_first(counts, work.visits)
    is_weighed = has_scored = False
    for slot in range(len(screen.lanes)):
        lanes, reading = screen.lanes[slot], (table, slot)
        if design.independent and not design.by_fit:
            needed = load(scoring.needed, slot)
            lanes &= _lanes_if_independent(
                design, reading, screen.joint.cases, screen.independent, needed
            )
        elif lanes and not design.by_fit:
            has_missing = read_cell(reading, len(work.cells), work.cells[0])
            if has_missing or not is_weighed:
                _count_called(design, work.cells[0], has_missing, screen.called)
                weigh_folds(design, screen.called, work)
                is_weighed = True
            fitted, needed = fitted_and_needed(scoring, slot)
            lanes &= _cross_validate(design, reading, work, fitted, needed)
        if lanes == 0:
            continue
        _read_tables(reading, work.cells)
        # Under unequal class weights nearly every table may tie at zero, for a long time.
        at_zero, has_scored = lanes & to_bits(load(bests.bars, 0, slot) == 0), True
        if at_zero and design.weights[CASE] != design.weights[CONTROL]:
            lanes &= ~at_zero | departing_lanes(design, work.cells)
        while lanes:
            lane, lanes = take_bit(lanes)
            assess_lane(design, screen.radices, work.cells, lane, screen.exact, screen.figures)
            best = max(bests.exact[0, slot * LANES + lane], screen.figures[SCORE])
            bests.exact[0, slot * LANES + lane] = bests.bars[0, slot, lane] = best
    return has_scored


@kernel
def screen_permuted(calls: ArrangedCalls, design: Design, block: Block, screen: Screen) -> None:
    """Raise each permutation's best to that of the block, whose tails are single factors."""
    strips, joint, scoring, bests = screen.strips, screen.joint, screen.scoring, screen.bests
    n_samples, weights_hold = strips.digits.shape[2] - 1, False
    steepest = steepness(
        design.sizes[-1, CASE] / (design.sizes[-1, CONTROL] + design.sizes[-1, CASE])
    )
    for tail in range(len(block.tails)):
        sets = screen.sets[joint.stride + tail * (joint.n_values + 1) :]
        mark_members(calls, block.tails[tail], block.tail_radices, sets[: joint.n_values + 1])
        count_members(strips, tally_of(screen.tails, tail))
    for head in range(len(block.heads)):
        mark_members(calls, block.heads[head], block.head_radices, screen.sets[: joint.stride])
        count_members(strips, screen.head)
        forget_head(screen.fold_counts, joint.stride)
        largest = largest_called(screen.head.sizes)
        for tail in range(block.spans[head, 0], block.spans[head, 1]):
            n_called = count_joint(
                strips, screen.head, tally_of(screen.tails, tail), largest, joint
            )
            if design.by_likelihood or len(bests.exact) > 1:
                raise_likelihoods(design, joint, bests, screen.exact.cells, n_called, steepest)
            if design.by_likelihood:
                continue
            if n_called < n_samples or not weights_hold:
                _weigh(design, joint, bests, scoring, n_called)
            survivors = _screen_whole_sample(design, joint, scoring, bests.used, screen.lanes)
            has_scored = survivors > 0 and _settle(design, screen, tail, n_samples - n_called)
            weights_hold = n_called == n_samples and not has_scored
