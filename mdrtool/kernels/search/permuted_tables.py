"""Count one combination's table in many permutations, with a different one in each lane.

The columns of the strips say who is a case, and a combination sorts the samples. Only the
samples outside both the head's and the tail's largest cell are counted; the rest is derived.
With weights there are two strips of numbers: each sample's weight as a case, and as a control.
"""

from __future__ import annotations

from typing import NamedTuple

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import count_ones, list_ones
from mdrtool.kernels.search.arrangement import ArrangedCalls
from mdrtool.kernels.search.bounds import Scoring
from mdrtool.kernels.search.cells import largest_called
from mdrtool.kernels.search.counting import Segments, count_numbers, derive, fill_gap
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.independent import IndependentWork
from mdrtool.kernels.search.layout import Design
from mdrtool.kernels.search.members import mark_members
from mdrtool.kernels.search.validation import FoldWork
from mdrtool.kernels.vectors import SLOTS, Array, Vector, floats, load, load_row, repeat


class Tally(NamedTuple):
    """The cells of a head, a tail or both, with their cases in every permutation."""

    members: Array  # [cell + 1, word]: a bit for each sample
    vectors: Array  # the same memory
    sizes: Array  # [cell + 1]
    cases: Array  # vectors [cell + 1, slot]; with weights, the controls follow from slot SLOTS


class FoldCounts(NamedTuple):
    """Cases by key and fold, in one strip at a time.

    The keys are those of the joint tally, the last one standing for all missing calls. Those of
    the sets follow, as far as there is room.
    """

    strips: Array  # the screen's
    starts: Array  # [fold + 1]: among the samples
    sets: Array  # [set, word]: the members of the head, then of the tails, then the uncalled
    keys: Array  # of each cell of the table, and of its missing calls
    totals: Array  # the joint tally's sizes. Empty cells are never counted
    counted: Array  # [key]: one more than the strip in which it was last counted, or 0
    segments: Segments  # by key · folds + fold. Of a derived one, only the size holds
    n_listed: Array  # [1]: where the next segment starts
    cases: Array  # vectors [key · folds + fold, slot]


class Screen(NamedTuple):
    """The permutations as strips, and working memory."""

    strips: Array  # vectors [strip, binary digit, sample + 1], in the order of the folds
    radices: Array  # the head's, then the tail's
    samples: Array  # those of the cell at hand
    head: Tally
    tails: Tally  # every array has one more axis in front, for the tail
    joint: Tally  # by tail value · (head cells + 1) + head cell
    scoring: Scoring  # for the whole sample alone
    called: Array  # vectors of floats [fold + 1, class]
    used: Array  # [slot]: a bit for each lane that holds a permutation
    lanes: Array  # [slot]: a bit for each permutation that is still in the running
    fold_counts: FoldCounts
    folds: FoldWork
    independent: IndependentWork
    exact: Tallies
    figures: Array  # of the lane at hand
    best: Array  # [statistic, permutation]: the best score so far, and perhaps likelihood ratio
    bar: Array  # the same, as vectors of floats [statistic, slot]


@helper
def _count_shared(screen: Screen, first: Array, second: Array, tally: Tally, key: int) -> None:
    """Count the samples that are members of both sets."""
    samples, n_samples, size = screen.samples, screen.strips.shape[2] - 1, 0
    for word in range(unsigned(n_samples + 63 >> 6)):
        shared = first[word] & second[word]
        list_ones(samples, size, shared, word << unsigned(6))
        size += count_ones(shared)
    fill_gap(samples, size, n_samples)
    tally.sizes[key] = size
    for strip in range(len(screen.strips)):
        count_numbers(screen.strips[strip], samples, 0, size, tally.cases, key, strip * SLOTS)


@helper
def tally_cells(
    calls: ArrangedCalls, factors: Array, radices: Array, screen: Screen, tally: Tally
) -> None:
    mark_members(calls, factors, radices, tally.vectors)
    for cell in range(len(tally.sizes)):
        _count_shared(screen, tally.members[cell], tally.members[cell], tally, cell)


@inlined
def tally_of(tails: Tally, tail: int) -> Tally:
    return Tally(tails.members[tail], tails.vectors[tail], tails.sizes[tail], tails.cases[tail])


@helper
def count_joint(screen: Screen, tail: Tally, largest: int) -> int:
    """Fill the called cells of `joint`, and return how many samples are in them."""
    joint, head, stride = screen.joint, screen.head, len(screen.head.sizes)
    n_cells, n_values = stride - (head.sizes[-1] == 0), len(tail.sizes) - (tail.sizes[-1] == 0)
    commonest = largest_called(tail.sizes)
    for value in range(n_values):
        if value == commonest:
            continue
        first, derived = value * stride, value * stride + largest
        joint.sizes[derived] = tail.sizes[value]
        for cell in range(n_cells):
            if cell != largest:
                _count_shared(screen, head.members[cell], tail.members[value], joint, first + cell)
                joint.sizes[derived] -= joint.sizes[first + cell]
        for slot in range(0, len(screen.strips) * SLOTS, SLOTS):
            derive(
                joint.cases, (first, n_cells, 1), derived, slot, load_row(tail.cases, value, slot)
            )
    n_called = 0
    for cell in range(stride - 1):
        derived = commonest * stride + cell
        joint.sizes[derived] = head.sizes[cell]
        for value in range(n_values):
            if value != commonest:
                joint.sizes[derived] -= joint.sizes[value * stride + cell]
        for value in range(len(tail.sizes) - 1):
            n_called += joint.sizes[value * stride + cell]
        for slot in range(0, len(screen.strips) * SLOTS, SLOTS):
            derive(
                joint.cases,
                (cell, n_values, stride),
                derived,
                slot,
                load_row(head.cases, cell, slot),
            )
    return n_called


@inlined
def _sum_cases(screen: Screen, slot: int) -> Vector:
    total, stride = repeat(0, screen.joint.cases), len(screen.head.sizes)
    for value in range(screen.radices[-1]):
        for cell in range(stride - 1):
            total += load(screen.joint.cases, value * stride + cell, slot)
    return total


@inlined
def called_in_lanes(
    design: Design, screen: Screen, n_called: int, slot: int
) -> tuple[Vector, Vector]:
    cases = _sum_cases(screen, slot)
    if design.is_weighted:
        return floats(_sum_cases(screen, SLOTS + slot)), floats(cases)
    return floats(repeat(n_called, cases) - cases), floats(cases)
