"""Raise the best likelihood ratio of each permutation, through ever closer bounds."""

from __future__ import annotations

from collections.abc import Callable

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.search.exact import likelihood_ratio
from mdrtool.kernels.search.lanes import take_bit
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.likelihood import (
    cell_likelihood,
    class_shares,
    inverse_shares,
    most_likely,
    rough_likelihood,
    scaled,
)
from mdrtool.kernels.search.permuted_tables import (
    Bests,
    Joint,
    called_in_lanes,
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
    to_bits,
)


@inlined
def _cell(design: Design, joint: Joint, key: int, slot: int) -> tuple[Vector, Vector]:
    cases = load(joint.cases, key, slot)
    if design.is_weighted:
        return floats(load(joint.cases, key, SLOTS + slot)), floats(cases)
    return floats(repeat(joint.sizes[key], cases) - cases), floats(cases)


def _bound_from(cell_term: Callable[..., Vector]) -> Callable[..., Vector]:
    """Build a bound on the likelihood ratio from the term of a cell."""

    @inlined
    def bound(
        design: Design,
        joint: Joint,
        slot: int,
        scales: tuple[float, float],
        null: tuple[Vector, Vector],
    ) -> Vector:
        total, stride = repeat(0, null[0]), joint.stride
        for value in range(joint.n_values):
            for key in range(unsigned(value * stride), unsigned((value + 1) * stride - 1)):
                controls, cases = _cell(design, joint, key, slot)
                controls, cases = scaled(controls, cases, scales)
                total += cell_term(controls, cases, null)
        return most_likely(design, scales, total, len(joint.sizes))

    return bound


_rough_bound, _close_bound = _bound_from(rough_likelihood), _bound_from(cell_likelihood)


@inlined
def _rough_ratio(design: Design, joint: Joint, slot: int, scales: tuple[float, float]) -> Vector:
    """No share of cases fits the called samples better than their own, so any gives a bound."""
    sizes, lanes = design.sizes[-1], floats(load(joint.cases, 0, 0))
    controls, cases = scaled(repeat(sizes[CONTROL], lanes), repeat(sizes[CASE], lanes), scales)
    return _rough_bound(design, joint, slot, scales, class_shares(controls, cases))


@helper
def _close_ratio(
    design: Design, joint: Joint, n_called: int, slot: int, scales: tuple[float, float]
) -> Vector:
    controls, cases = called_in_lanes(design, joint, n_called, slot)
    controls, cases = scaled(controls, cases, scales)
    return _close_bound(design, joint, slot, scales, inverse_shares(controls, cases))


@helper
def _exact_ratio(
    design: Design, joint: Joint, cells: Array, slot: int, lane: int, scales: tuple[float, float]
) -> float:
    stride = joint.stride
    for cell in range(len(cells)):
        key = cell // (stride - 1) * stride + cell % (stride - 1)
        cells[cell, CASE] = joint.cases[key, slot, lane]
        if design.is_weighted:
            cells[cell, CONTROL] = joint.cases[key, SLOTS + slot, lane]
        else:
            cells[cell, CONTROL] = joint.sizes[key] - cells[cell, CASE]
    return likelihood_ratio(cells, scales, (1, 1))


@inlined
def _may_rise(design: Design, joint: Joint, bars: Array, slot: int, steepest: float) -> bool:
    """Whether a multiple of Pearson's χ² reaches a bar, in the WIDE slots from this one.

    Without weights, a cell is equally large in all permutations.
    """
    bar, stride, sizes = load_wide(bars[-1], slot), joint.stride, design.sizes[-1]
    total, share = repeat(0, bar), sizes[CASE] / (sizes[CONTROL] + sizes[CASE])
    for value in range(joint.n_values):
        for key in range(unsigned(value * stride), unsigned((value + 1) * stride - 1)):
            size = joint.sizes[key]
            excess = floats(load_wide(joint.cases, key, slot)) - size * share
            total += excess * (1 / max(size, 1)) * excess
    return any_lane(total * (steepest * 1.001) + 0.01 >= bar)


@helper
def _raise_slot(
    design: Design, joint: Joint, bests: Bests, cells: Array, n_called: int, slot: int
) -> None:
    """The last of the statistics: the score if that is a likelihood ratio, or else beside it."""
    scales, unit = (
        ((1.0, 1.0), design.mean_weight) if design.by_likelihood else (design.scales, 1.0)
    )
    best, bar = bests.exact[-1], bests.bars[-1]
    needed = load(bar, slot) * unit
    lanes = to_bits(_rough_ratio(design, joint, slot, scales) >= needed) & bests.used[slot]
    if lanes:
        lanes &= to_bits(_close_ratio(design, joint, n_called, slot, scales) >= needed)
    while lanes:
        lane, lanes = take_bit(lanes)
        ratio = _exact_ratio(design, joint, cells, slot, lane, scales) / unit
        best[slot * LANES + lane] = bar[slot, lane] = max(best[slot * LANES + lane], ratio)


@inlined
def raise_likelihoods(
    design: Design, joint: Joint, bests: Bests, cells: Array, n_called: int, steepest: float
) -> None:
    for first in range(0, len(bests.used), WIDE):
        if design.is_weighted or _may_rise(design, joint, bests.bars, first, steepest):
            for slot in range(first, first + WIDE):
                _raise_slot(design, joint, bests, cells, n_called, slot)
