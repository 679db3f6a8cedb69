"""Cross-validate the independent rule on 128 tables at once.

No bound from the whole sample holds for this rule, so every table comes here. The rule's two
products are in fixed point. Where their rounding leaves a doubt, a cell is high-risk for its cases
and low-risk for its controls.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import multiply_high
from mdrtool.kernels.search.bounds import EPSILON
from mdrtool.kernels.search.counting import count_dtype
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.vectors import (
    WIDE,
    Array,
    Vector,
    floats,
    integers,
    load,
    load_wide,
    maximum,
    repeat,
    store,
    to_bits,
    vector_array,
    where,
)

# Sixteen bits leave too much doubt beyond so many folds, or samples of a class × cells × order.
_MOST_FOLDS, _MOST_NARROW = 20, 120_000

Both: TypeAlias = tuple[Vector, Vector]  # for the controls and for the cases


class IndependentWork(NamedTuple):
    """Working memory. A margin is one value of one factor, and the last factor's come last."""

    margins_of: Array  # [run of cells that differ only in the last factor, other factor]
    members: Array  # the cells of each margin in turn
    bounds: Array  # [margin + 1]: where those start
    factors: Array  # [fold, class, column]: fill a lane with the training or the held-out samples,
    # and then make those of any fold a like share of it
    cells: Array  # wide vectors [cell, class]: the samples of one fold
    all_cells: Array
    whole: Array  # wide vectors [margin, class]
    shares: Array  # the same in training, in fixed point
    sums: Array  # wide vectors [high-risk or all, class]: held-out weight so far
    signed: Array  # empty, and as wide as those
    earned: Array  # a wide vector of floats

    @classmethod
    def allocate(cls, design: Design, radices: Array) -> IndependentWork:
        values = np.indices(tuple(radices)).reshape(len(radices), -1).T
        margins_of = (values + np.cumsum(radices) - radices).astype(np.uint32)
        sizes, held, totals = np.bincount(margins_of.ravel()), design.sizes[:-1], design.sizes[-1]
        cost = max((totals * design.scales).max() * values.size, 8 * totals.max())
        is_fine = len(held) > _MOST_FOLDS or cost > _MOST_NARROW
        # The other rules keep to the types of the counts, so that no more kernels are compiled.
        dtype = count_dtype(
            max(2 * totals.max(), 2**16 if is_fine and design.independent else 2**8)
        )
        most = np.iinfo(dtype).max
        fractions = most / (most // held * held) * ((most + 1) // (2 * len(held)))
        factors = np.stack([most // (totals - held), most // held, fractions], axis=2)
        return cls(
            np.ascontiguousarray(margins_of[:: radices[-1], :-1]),
            members=(np.argsort(margins_of, axis=None) // len(radices)).astype(np.uint32),
            bounds=np.append(0, np.cumsum(sizes)).astype(np.uint32),
            factors=factors.astype(dtype),
            cells=vector_array((len(values), 2, WIDE), count_dtype(held.max())),
            all_cells=vector_array((len(values), 2, WIDE), dtype),
            whole=vector_array((len(sizes), 2, WIDE), dtype),
            shares=vector_array((len(sizes), 2, WIDE), dtype),
            sums=vector_array((2, 2, WIDE), dtype),
            signed=np.zeros(0, f"i{dtype.itemsize}"),
            earned=vector_array((WIDE,), np.float32),
        )


@inlined
def _both(vectors: Array, row: int) -> Both:
    return load_wide(vectors, row, CONTROL, 0), load_wide(vectors, row, CASE, 0)


@inlined
def _store_both(vectors: Array, row: int, controls: Vector, cases: Vector) -> None:
    store(vectors, row, CONTROL, 0, controls)
    store(vectors, row, CASE, 0, cases)


@inlined
def _sum_members(work: IndependentWork, cells: Array, margin: int) -> Both:
    start, stop = work.bounds[unsigned(margin)], work.bounds[unsigned(margin + 1)]
    controls, cases = _both(cells, work.members[start])
    for member in range(unsigned(start + 1), unsigned(stop)):
        own = _both(cells, work.members[member])
        controls, cases = controls + own[CONTROL], cases + own[CASE]
    return controls, cases


@inlined
def _add_held_out(work: IndependentWork, row: int, fold: int, counts: Both) -> None:
    for outcome, count in enumerate(counts):
        factors = work.factors[unsigned(fold), outcome]
        filled = integers(count, work.sums) * factors[1]
        share = multiply_high(filled, repeat(factors[2], filled))
        store(work.sums, row, outcome, 0, load_wide(work.sums, row, outcome, 0) + share)


@inlined
def _find_shares(work: IndependentWork, fold: int, n_values: int) -> Both:
    """Gives those of all called samples."""
    factors, zero = work.factors[unsigned(fold)], repeat(0, load_wide(work.cells, 0, 0, 0))
    held, trained = (zero, zero), (integers(zero, work.whole), integers(zero, work.whole))
    for margin in range(len(work.whole)):
        own, whole = _sum_members(work, work.cells, margin), _both(work.whole, margin)
        controls = (whole[CONTROL] - integers(own[CONTROL], work.whole)) * factors[CONTROL, 0]
        cases = (whole[CASE] - integers(own[CASE], work.whole)) * factors[CASE, 0]
        _store_both(work.shares, margin, controls, cases)
        if margin >= len(work.whole) - n_values:
            held = held[CONTROL] + own[CONTROL], held[CASE] + own[CASE]
            trained = trained[CONTROL] + controls, trained[CASE] + cases
    _add_held_out(work, 1, fold, held)
    return trained


@inlined
def _times(first: Both, second: Both) -> Both:
    return multiply_high(first[0], second[0]), multiply_high(first[1], second[1])


@inlined
def _high_risk(work: IndependentWork, trained: Both, n_values: int) -> Both:
    """In place of dividing by its own class's total, each share is multiplied by the other's.

    Each multiplication rounds down by less than a unit.
    """
    n_others, last = work.margins_of.shape[1], len(work.whole) - n_values
    # Half a lane leaves room for the sign of a difference.
    totals, doubt = (trained[CASE] >> 1, trained[CONTROL] >> 1), 2 * n_others + 2
    for _ in range(n_others):
        totals = _times(totals, (trained[CASE], trained[CONTROL]))
    controls = cases = repeat(0, load_wide(work.cells, 0, 0, 0))
    for run in range(unsigned(len(work.margins_of))):
        others = totals
        for factor in range(unsigned(n_others)):
            others = _times(others, _both(work.shares, work.margins_of[run, factor]))
        for value in range(n_values):
            against, for_cases = _times(others, _both(work.shares, last + value))
            own = _both(work.cells, run * unsigned(n_values) + unsigned(value))
            lead = integers(for_cases - against, work.signed)
            controls = where(lead >= doubt, controls + own[CONTROL], controls)
            cases = where(lead > -doubt, cases + own[CASE], cases)
    return controls, cases


def independent_validation(read_fold: Callable[[Any, int, Array], None]) -> Callable[..., None]:
    """Build it for the tables whose cells `read_fold(tables, fold, out)` supplies, K being all."""

    @helper
    def validate(design: Design, tables: Any, work: IndependentWork) -> None:
        """Fill `earned`."""
        n_folds, n_values = len(design.sizes) - 1, len(work.cells) // len(work.margins_of)
        read_fold(tables, n_folds, work.all_cells)
        for margin in range(len(work.whole)):
            controls, cases = _sum_members(work, work.all_cells, margin)
            _store_both(work.whole, margin, controls, cases)
        zero = repeat(0, load_wide(work.sums, 0, 0, 0))
        for row in range(2):
            _store_both(work.sums, row, zero, zero)
        for fold in range(n_folds):
            read_fold(tables, fold, work.cells)
            trained = _find_shares(work, fold, n_values)
            _add_held_out(work, 0, fold, _high_risk(work, trained, n_values))
        # A fold's fraction and its product each lose less than a unit.
        high, called, lost = _both(work.sums, 0), _both(work.sums, 1), 2 * n_folds
        earned = (floats(high[CASE]) + lost) / maximum(floats(called[CASE]), 1e-9)
        alarms = floats(high[CONTROL]) / (floats(called[CONTROL]) + lost)
        earned = earned * design.weights[CASE] - alarms * design.weights[CONTROL]
        store(work.earned, 0, earned + 16 * EPSILON)

    return validate


@inlined
def validated_lanes(work: IndependentWork, group: int, needed: Vector) -> int:
    return to_bits(load(work.earned, group % WIDE) >= needed)
