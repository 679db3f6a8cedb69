"""The contrasts among the cells of a combination, and their test in tables or samples."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdrtool.arrays import Floats, Integers, distinct_rows
from mdrtool.inference.regression import new_work, small_sample_factors, work_for
from mdrtool.kernels.interaction import (
    FREEDOM,
    GENERAL,
    N_TESTS,
    ROUGH_DECREMENT,
    ROUGH_MARGIN,
    SINGLE,
    Tests,
    approach_nulls,
    test_contrasts,
)
from mdrtool.kernels.regression import Observations

_FEW_CONTRASTS = 50  # whose fit is quick from any start
_CLOSE_MARGIN = 0.9  # for a fit that has settled, but for its slopes
# Bartlett's correction of a binomial cell at even odds, where the test is most liberal. Up to the
# cells of two SNPs, the test holds its level without.
_DOUBT, _PAIR_CELLS = 0.5, 9


class Shape(NamedTuple):
    """What the tests of a combination depend on, apart from the samples."""

    levels: tuple[int, ...]
    are_ordered: tuple[bool, ...]  # as SNPs and measurements are

    @property
    def n_cells(self) -> int:
        return math.prod(self.levels)

    @property
    def n_contrasts(self) -> int:
        return math.prod(count - 1 for count in self.levels)


def contrast_statistics(
    shape: Shape,
    data: Observations,
    values: Floats,
    sizes: Floats,
    start: Floats,
    floor: float,
    needs: Floats | None = None,
) -> tuple[Floats, Tests]:
    """For each row of `values`, the results of `test_contrasts`, corrected for small cells."""
    contrasts, directions = contrasts_of(shape.levels), directions_of(shape)
    null, pivots, scores = (np.zeros(len(own)) for own in (start, data.columns, directions))
    room = null, pivots, scores, np.zeros((len(directions) + 1, len(start)))
    bars = float(floor), np.full(shape.n_contrasts + 1, float(floor)) if needs is None else needs
    rows = sizes.copy(), np.zeros(sizes.shape), np.tile(start, (len(values), 1))
    tests = Tests(contrasts, directions, values, *rows, *bars, *room)
    results = np.zeros((len(values), 4))
    if shape.n_contrasts > _FEW_CONTRASTS and not data.is_linear:
        _approach_by_margins(shape, data, tests, results)
    test_contrasts(tests, data, new_work(data, *contrasts.shape), results)
    if not data.is_linear:
        results[:, [GENERAL, SINGLE]] *= _kept_shares(shape, data, tests)[:, None]
    return results, tests


def _approach_by_margins(shape: Shape, data: Observations, tests: Tests, results: Floats) -> None:
    """Settle the rows that are far from their need, and give the others a close start."""
    margins = _margins(shape.levels)
    n_lines, n_terms = margins[:, 0].max() + 1, margins[:, 1:].max() + 1
    if 2 * n_terms < shape.n_contrasts:
        room = new_work(data, shape.n_cells), work_for(n_lines, n_terms)
        for enough, share in ((ROUGH_DECREMENT, ROUGH_MARGIN), (data.tolerance, _CLOSE_MARGIN)):
            approach_nulls(tests, data, margins, room, enough, results)
            needs = share * tests.needs[results[:, FREEDOM].astype(np.intp)]
            results[:, N_TESTS] = results[:, GENERAL] * _kept_shares(shape, data, tests) < needs
        results[:, GENERAL] = 0


def _kept_shares(shape: Shape, data: Observations, tests: Tests) -> Floats:
    doubt = _DOUBT * (shape.n_cells > _PAIR_CELLS)
    return small_sample_factors(tests.misfits, tests.sizes, doubt, len(data.columns))


@functools.lru_cache(4)
def contrasts_of(levels: tuple[int, ...]) -> Floats:
    """[cell, contrast]: the products, over all factors, of a level less the first level."""
    contrasts: NDArray[Any] = np.ones((1, 1))
    for count in levels:
        contrasts = np.kron(contrasts, np.vstack([-np.ones(count - 1), np.eye(count - 1)]))
    return contrasts


def _margins(levels: tuple[int, ...]) -> Integers:
    """[cell, margin], as `approach_nulls` takes them. A margin leaves out one factor."""
    cells, margins, first = np.indices(levels).reshape(len(levels), -1).T, [], 0
    for place in np.argsort(levels, kind="stable"):
        margins.append(first + distinct_rows(np.delete(cells, place, axis=1))[1])
        first = margins[-1].max() + 1 if len(margins) > 1 else 0
    return np.column_stack(margins)


def codings_of(count: int) -> Floats:
    """[trend, dominant or recessive, value]. A measurement's groups are taken in thirds."""
    values = np.arange(count)
    return np.array([values, values >= (count + 1) // 3, values >= 2 * count // 3], float)


@functools.cache
def directions_of(shape: Shape) -> Floats:
    """[direction, cell], for a pair of ordered or two-valued factors."""
    kinds = list(zip(shape.are_ordered, shape.levels, strict=True))
    if len(kinds) != 2 or not all(is_ordered or count == 2 for is_ordered, count in kinds):
        return np.zeros((0, shape.n_cells))
    one, other = map(codings_of, shape.levels)
    return np.ascontiguousarray((one[:, :, None] * other[:, None]).reshape(3, -1))
