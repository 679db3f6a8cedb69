"""Count one combination's table in many permutations, with a different one in each lane.

The columns of the strips say who is a case, and a combination sorts the samples. Only the
samples outside both the head's and the tail's largest cell are counted; the rest is derived.
With weights there are two strips of numbers: each sample's weight as a case, and as a control.
"""

from __future__ import annotations

from typing import NamedTuple

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import count_ones, list_ones
from mdrtool.kernels.search.cells import largest_called
from mdrtool.kernels.search.counting import count_numbers, derive, fill_gap
from mdrtool.kernels.search.layout import Design
from mdrtool.kernels.vectors import SLOTS, Array, Vector, floats, load, load_row, repeat


class Strips(NamedTuple):
    """The permutations, with the samples in the order of their folds."""

    digits: Array  # vectors [strip, binary digit, sample + 1]
    samples: Array  # working memory: those of the cell at hand


class Tally(NamedTuple):
    """The cells of a head or a tail, with their cases in every permutation."""

    members: Array  # [cell + 1, word]: a bit for each sample
    sizes: Array  # [cell + 1]
    cases: Array  # vectors [cell + 1, slot]; with weights, the controls follow from slot SLOTS


class Joint(NamedTuple):
    """The same of a combination, by key: tail value · stride + head cell."""

    sizes: Array
    cases: Array
    stride: int  # the head's cells, and one for missing calls
    n_values: int  # of the tail


class Bests(NamedTuple):
    """Of each permutation so far: the score, and perhaps the likelihood ratio."""

    exact: Array  # [statistic, permutation]
    bars: Array  # the same, as vectors of floats [statistic, slot]
    used: Array  # [slot]: a bit for each lane that holds a permutation


@helper
def _count_shared(strips: Strips, first: Array, second: Array, cases: Array, key: int) -> int:
    """Count the samples that are members of both sets. Gives their number."""
    (digits, samples), size = strips, 0
    n_samples = digits.shape[2] - 1
    for word in range(unsigned(n_samples + 63 >> 6)):
        shared = first[word] & second[word]
        list_ones(samples, size, shared, word << unsigned(6))
        size += count_ones(shared)
    fill_gap(samples, size, n_samples)
    for strip in range(len(digits)):
        count_numbers(digits[strip], samples, 0, size, cases, key, strip * SLOTS)
    return size


@helper
def count_members(strips: Strips, tally: Tally) -> None:
    for cell in range(len(tally.sizes)):
        members = tally.members[cell]
        tally.sizes[cell] = _count_shared(strips, members, members, tally.cases, cell)


@inlined
def tally_of(tails: Tally, tail: int) -> Tally:
    return Tally(tails.members[tail], tails.sizes[tail], tails.cases[tail])


@helper
def count_joint(strips: Strips, head: Tally, tail: Tally, largest: int, joint: Joint) -> int:
    """Fill its called cells, and return how many samples are in them."""
    (sizes, cases, stride, _), n_slots = joint, len(strips.digits) * SLOTS
    n_cells, n_values = stride - (head.sizes[-1] == 0), len(tail.sizes) - (tail.sizes[-1] == 0)
    commonest = largest_called(tail.sizes)
    for value in range(n_values):
        if value == commonest:
            continue
        first, derived, members = value * stride, value * stride + largest, tail.members[value]
        sizes[derived] = tail.sizes[value]
        for cell in range(n_cells):
            if cell != largest:
                key = first + cell
                sizes[key] = _count_shared(strips, head.members[cell], members, cases, key)
                sizes[derived] -= sizes[key]
        for slot in range(0, n_slots, SLOTS):
            derive(cases, (first, n_cells, 1), derived, slot, load_row(tail.cases, value, slot))
    n_called = 0
    for cell in range(stride - 1):
        derived = commonest * stride + cell
        sizes[derived] = head.sizes[cell]
        for value in range(n_values):
            if value != commonest:
                sizes[derived] -= sizes[value * stride + cell]
        for value in range(joint.n_values):
            n_called += sizes[value * stride + cell]
        for slot in range(0, n_slots, SLOTS):
            derive(cases, (cell, n_values, stride), derived, slot, load_row(head.cases, cell, slot))
    return n_called


@inlined
def _sum_cases(joint: Joint, slot: int) -> Vector:
    total = repeat(0, joint.cases)
    for value in range(joint.n_values):
        for cell in range(joint.stride - 1):
            total += load(joint.cases, value * joint.stride + cell, slot)
    return total


@inlined
def called_in_lanes(
    design: Design, joint: Joint, n_called: int, slot: int
) -> tuple[Vector, Vector]:
    cases = _sum_cases(joint, slot)
    if design.is_weighted:
        return floats(_sum_cases(joint, SLOTS + slot)), floats(cases)
    return floats(repeat(n_called, cases) - cases), floats(cases)
