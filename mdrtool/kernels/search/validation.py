"""Cross-validate the joint rule on 32 tables at once, once they have passed on their fit.

As in `bounds`, every rounding favours the table.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mdrtool.kernels.compiling import helper, inlined
from mdrtool.kernels.search.bounds import EPSILON
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.vectors import (
    Array,
    Vector,
    floats,
    load,
    maximum,
    repeat,
    store,
    to_bits,
    vector_array,
    where,
)


def usual_shares(radices: Array) -> Array:
    """Of the samples in each cell, if all factors are common SNPs."""
    values = np.indices(tuple(radices)).reshape(len(radices), -1)
    return np.array([0.46, 0.43, 0.11])[np.minimum(values, 2)].prod(axis=0)


class FoldWork(NamedTuple):
    """Working memory. Row K of the folds is for the whole sample."""

    visits: Array  # [cell]: the cells, the likely largest first
    worth: Array  # vectors of floats [fold + 1, class]: a held-out sample's part in the error
    odds: Array  # vectors of floats [fold, class]: what the rule multiplies a training count by
    cells: Array  # vectors [cell, fold + 1, class]

    @classmethod
    def allocate(cls, design: Design, radices: Array, dtype: DTypeLike) -> FoldWork:
        per_fold = design.sizes.shape
        return cls(
            visits=np.argsort(-usual_shares(radices), kind="stable"),
            worth=vector_array(per_fold, np.float32),
            odds=vector_array(per_fold, np.float32),
            cells=vector_array((radices.prod(), *per_fold), dtype),
        )


@helper
def weigh_folds(design: Design, counts: Array, work: FoldWork) -> None:
    """Fill `worth` and `odds`, from the counts of called samples by fold and class."""
    whole = len(counts) - 1
    for outcome in range(2):
        called = tested = repeat(0, work.worth)
        for fold in range(whole):
            share = repeat(1 / design.sizes[fold, outcome], called)
            store(work.worth, fold, outcome, share)
            called += load(counts, fold, outcome)
            tested += load(counts, fold, outcome) * share
        weight = repeat(design.weights[outcome], called)
        store(work.worth, whole, outcome, weight / maximum(called, 1))
        weight /= maximum(tested, 1e-9)
        for fold in range(whole):
            store(work.worth, fold, outcome, weight * load(work.worth, fold, outcome))
            store(work.odds, fold, 1 - outcome, called * design.odds[fold, 1 - outcome])


@inlined
def _counts(table: Array, fold: int) -> tuple[Vector, Vector]:
    return floats(load(table, fold, CONTROL)), floats(load(table, fold, CASE))


@inlined
def without_fold(cell: Array, fold: int) -> tuple[Vector, Vector]:
    controls, cases = load(cell, len(cell) - 1, CONTROL), load(cell, len(cell) - 1, CASE)
    if fold < len(cell) - 1:
        controls, cases = controls - load(cell, fold, CONTROL), cases - load(cell, fold, CASE)
    return floats(controls), floats(cases)


@helper
def departing_lanes(design: Design, cells: Array) -> int:
    """Those in which the joint rule may beat the best constant one, which scores zero."""
    whole, lanes = len(design.sizes) - 1, 0
    all_controls = all_cases = repeat(0, floats(load(cells, 0, 0, 0)))
    for cell in range(len(cells)):
        controls, cases = _counts(cells[cell], whole)
        all_controls, all_cases = all_controls + controls, all_cases + cases
    for fold in range(whole * design.by_fit, whole + design.by_fit):
        per_control = all_cases * design.odds[fold, CONTROL]
        per_case = all_controls * design.odds[fold, CASE]
        for cell in range(len(cells)):
            controls, cases = without_fold(cells[cell], fold)
            if design.weights[CASE] > design.weights[CONTROL]:
                may_be_low = controls * per_control * (1 + 6 * EPSILON) >= cases * per_case
                lanes |= to_bits(may_be_low & (load(cells, cell, whole, CONTROL) > 0))
            else:
                lanes |= to_bits(cases * per_case > controls * per_control * (1 - 6 * EPSILON))
    return lanes


@inlined
def _earnings(counts: tuple[Vector, Vector], fold: int, worth: Array) -> Vector:
    controls, cases = counts
    return cases * load(worth, fold, CASE) - controls * load(worth, fold, CONTROL)


@inlined
def with_earnings(earned: Vector, earnings: Vector, against: Vector, for_cases: Vector) -> Vector:
    """Add a held-out cell's earnings, if the two sides of the rule may make it high-risk."""
    # Both sides are whole numbers. The half settles ties, which are common in small cells.
    # Where rounding leaves a doubt, the cell gets the answer that earns more.
    doubt = where(earnings > 0, repeat(1 - 6 * EPSILON, earnings), 1 + 6 * EPSILON)
    return where(for_cases > (against + 0.5) * doubt, earned + earnings, earned)


@inlined
def _joint_earnings(cell: Array, work: FoldWork, earned: Vector) -> Vector:
    all_controls, all_cases = _counts(cell, len(cell) - 1)
    for fold in range(len(cell) - 1):
        controls, cases = _counts(cell, fold)
        against = (all_controls - controls) * load(work.odds, fold, CONTROL)
        for_cases = (all_cases - cases) * load(work.odds, fold, CASE)
        earnings = _earnings((controls, cases), fold, work.worth)
        earned = with_earnings(earned, earnings, against, for_cases)
    return earned


def cross_validation(read_cell: Callable[[Any, int, Array], bool]) -> Callable[..., int]:
    """Build the cross-validation of the tables that `read_cell(tables, cell, out)` supplies.

    It fills out[fold, class] and out[K, class] with counts, or returns False for an empty cell.
    """

    @helper
    def contenders(
        design: Design, tables: Any, work: FoldWork, fitted: Vector, needed: Vector
    ) -> int:
        """The lanes that may earn what is `needed`, once `weigh_folds` has run.

        No cell earns more in cross-validation than when fitted, but for its part of the margin.
        So the bound starts at `fitted` and falls cell by cell, and mostly ends early.
        """
        whole = len(work.worth) - 1
        needed -= 2 * len(work.visits) * whole * EPSILON
        earned, unearned = repeat(0, fitted), fitted + design.margin
        counts = work.cells[0]
        for index in range(len(work.visits)):
            if read_cell(tables, work.visits[index], counts):
                earned = _joint_earnings(counts, work, earned)
                unearned -= maximum(_earnings(_counts(counts, whole), whole, work.worth), 0)
                if not to_bits(earned + unearned >= needed):
                    return 0
        return to_bits(earned >= needed)

    return contenders
