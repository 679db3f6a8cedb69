"""Whether a combination says more than its parts."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdrtool.arrays import Codes, Floats, Integers, Mask, distinct_rows, row_blocks
from mdrtool.inference.adjustment import MAX_TERMS, Adjustment
from mdrtool.inference.cells import cell_members, cell_sums, group_sums
from mdrtool.inference.clustering import Clustering
from mdrtool.inference.contrasts import (
    Shape,
    codings_of,
    contrast_statistics,
    contrasts_of,
    directions_of,
)
from mdrtool.inference.hazards import Hazards, Null, Periods
from mdrtool.inference.linkage import Linkage
from mdrtool.inference.main_effects import Confounding
from mdrtool.inference.regression import as_values, log_odds, observations, standardised
from mdrtool.inference.significance import LEVEL
from mdrtool.inference.tails import chi_square_quantile, chi_square_tail, least_quantiles
from mdrtool.kernels.interaction import FREEDOM, GENERAL, N_TESTS, SINGLE, Tests
from mdrtool.kernels.regression import ONE, TRIALS, Observations
from mdrtool.study import Study

_LOG = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

# A step of a fit takes the cube of this. Eight SNPs have 256. In a Cox model every cell counts.
MAX_CONTRASTS = 1000
_LEAST_P = 1e-300
_CELLS_AT_ONCE, _CALLS_AT_ONCE = 1 << 13, 1 << 23
# Samples are fitted only if the table's statistics reach this share of those that give p = 1.
_SAFE_SHARE, _BINS = 0.7, 8
_LEAST_LEFT = 0.05  # of a main effect, by the covariates
_MANY_SAMPLES = 5000  # with fewer, fitting many covariates can itself inflate a test
# Beyond this share a table can stand for its samples, and beyond so many cells it has to, for Cox.
_FAITHFUL, _FEW_CELLS = 0.95, 27
_CARRIERS_PER_PRODUCT = 10


class Samples(NamedTuple):
    """A study as the regressions take it. An uninformative sample is all zeros."""

    values: Floats  # [sample, column]
    is_linear: bool
    start: Floats  # the intercept and slopes from which a fit sets out
    centre: float  # of a trait, which is standardised
    spread: float

    @classmethod
    def of(cls, study: Study, adjustment: Adjustment | None) -> Samples:
        outcomes = study.outcome.responses
        if not adjustment:
            start = log_odds(np.array([outcomes.mean()]))
            return cls(as_values(outcomes, np.empty((len(outcomes), 0))), False, start, 0, 1)
        fit, outcomes = adjustment.fit, outcomes[adjustment.is_informative]
        start, centre, spread = np.append(fit.intercept, fit.slopes), 0.0, 1.0
        if is_linear := study.outcome.is_measurement:
            outcomes, *scale = standardised(outcomes)
            start, (centre, spread) = np.zeros_like(start), map(float, scale)
        values = adjustment.of_all_samples(as_values(outcomes, adjustment.columns))
        return cls(values, is_linear, start, centre, spread)

    def effects(self, n_cells: int) -> Floats:
        return np.repeat(self.start, [n_cells] + [1] * (len(self.start) - 1))


class Refit(NamedTuple):
    """For the rows that hold a confounded factor, whose tables can mislead."""

    is_confounded: Mask  # [factor]
    test: InteractionTest  # adjusted for those factors as well. Only its tables serve


class InteractionTest:
    """The model of a combination's cells against that of all its sub-combinations.

    Combinations are integers [row, factor]. The methods may be called from several threads.
    """

    def __init__(self, study: Study, adjustment: Adjustment | None) -> None:
        self.study, self.adjustment = study, adjustment
        self.linked = Linkage(study, adjustment).linked
        self._n_covariates = adjustment.columns.shape[1] if adjustment else 0
        self.confounding = None
        if adjustment and self._n_covariates:
            self.confounding = Confounding(study, adjustment)
        self.clustering, self._has_warned = Clustering.of(study, adjustment), False
        self.hazards = self.periods = None
        if adjustment and study.outcome.has_baselines:
            self.hazards = Hazards(study.outcome, adjustment)
            self.periods = Periods(study.outcome, adjustment, _BINS)
        self._table_share = self.periods.faithful_share if self.periods else 1.0
        # Otherwise a row's table says all.
        self.fits_samples = bool(self._n_covariates or self.hazards)

    def p_values(
        self, combinations: NDArray[Any], n_tests: int, threads: int = 1, most: float = 1
    ) -> Floats:
        """Multiplied by `n_tests`, and at most 1. NaN where there are too many contrasts.

        No row gets less than `n_tests` times the tail, with one degree of freedom, of the
        likelihood ratio of all its contrasts (or for a trait, of their score statistic).
        A p-value above `most` may be given as 1.
        """
        p_values = np.full(len(combinations), np.nan)
        for shape, rows in self._by_shape(combinations):
            if self.can_test(shape):
                p_values[rows] = self._p_values(shape, combinations[rows], n_tests, threads, most)
            elif not self._has_warned:
                self._has_warned = True
                _LOG.warning(
                    f"p_interaction is empty where its test would have over {MAX_CONTRASTS:,} "
                    f"{'cells' if self.hazards else 'degrees of freedom'}. Merge values of the "
                    "risk factors."
                )
        return np.clip(p_values, _LEAST_P, 1)

    def can_test(self, shape: Shape) -> bool:
        return (shape.n_cells if self.hazards else shape.n_contrasts) <= MAX_CONTRASTS

    def main_effect_p_values(self, factors: ArrayLike, threads: int = 1) -> Floats:
        """Each factor's own test, multiplied by the number of factors in the study.

        One that is not significant may be given as 1.
        """
        singles = np.asarray(factors, np.int64).reshape(-1, 1)
        selection = self.study.selection
        return self.p_values(
            singles, selection.n_factors if selection else len(self.study.factors), threads, LEVEL
        )

    def general(self, factors: Integers, data: Observations, table: Floats) -> tuple[float, int]:
        """The uncorrected p-value of all contrasts in one row's samples, and their number."""
        if not self.can_test(shape := self.shape_of(factors)):
            return math.nan, shape.n_contrasts
        start, unordered = self.samples.effects(shape.n_cells), (False,) * len(shape.levels)
        results = self._test_one(shape._replace(are_ordered=unordered), data, table, start, 0)[0]
        (result,) = self._clustered(shape, factors[None], results, 0)
        p_value = float(chi_square_tail(result[GENERAL], result[FREEDOM]))
        return max(p_value, _LEAST_P), int(result[FREEDOM])

    def general_tests(self, combinations: NDArray[Any], threads: int = 1) -> tuple[Floats, Floats]:
        """As `general`, of many rows. In a large study their tables stand in for the samples."""
        results = np.empty((len(combinations), 4))
        are_faithful = self.study.n_samples >= _MANY_SAMPLES and self._table_share > _FAITHFUL
        for shape, rows in self._by_shape(combinations):
            unordered = shape._replace(are_ordered=(False,) * len(shape.levels))
            is_dear = self.hazards and shape.n_cells > _FEW_CELLS
            if self.fits_samples and not (are_faithful or is_dear):
                fit = functools.partial(self._test_samples, unordered, 0, with_products=False)
                results[rows] = np.array(in_threads(fit, list(combinations[rows]), threads))[:, 0]
            else:
                results[rows] = self._test_tables(unordered, 0, combinations[rows])
                results[rows, GENERAL] /= self._table_share
            results[rows] = self._clustered(unordered, combinations[rows], results[rows], 0)
        return chi_square_tail(results[:, GENERAL], results[:, FREEDOM]), results[:, FREEDOM]

    def seconds(self, n_rows: int) -> float:
        """If one row in ten is fitted to the samples."""
        fits = self._n_covariates and 5e-9 + 5e-11 * self._n_covariates * (self._n_covariates + 20)
        fits = 4 * fits + 3e-8 if self.hazards else fits
        return n_rows * self.study.n_samples * (5e-9 + fits)

    def shape_of(self, factors: NDArray[Any]) -> Shape:
        levels, factor_list = self.study.calls.levels[factors].tolist(), self.study.factors
        return Shape(tuple(levels), tuple(factor_list[place].is_ordered for place in factors))

    @functools.cached_property
    def samples(self) -> Samples:
        return Samples.of(self.study, self.adjustment)

    @functools.cached_property
    def refit(self) -> Refit | None:
        if not self.confounding:
            return None
        factors = np.arange(len(self.study.factors))
        confounded = self.confounding.confounded(factors)
        wider = self.confounding.refit(confounded) if len(confounded) else None
        return wider and Refit(np.isin(factors, confounded), InteractionTest(self.study, wider))

    def _by_shape(self, combinations: NDArray[Any]) -> Iterator[tuple[Shape, NDArray[np.intp]]]:
        firsts, kinds = distinct_rows(self._kinds[combinations])
        for kind, first in enumerate(firsts):
            yield self.shape_of(combinations[first]), np.flatnonzero(kinds == kind)

    @functools.cached_property
    def _kinds(self) -> Integers:
        """A number for each factor's part in a shape."""
        return 2 * self.study.calls.levels + [own.is_ordered for own in self.study.factors]

    def _p_values(
        self, shape: Shape, rows: NDArray[Any], n_tests: int, threads: int, most: float
    ) -> Floats:
        # No statistic below this can matter, whatever its degrees of freedom.
        floor, level = chi_square_quantile(1 / n_tests, 1), most / n_tests
        if not self.fits_samples:
            results = self._tables_in_threads(shape, rows, floor, level, threads)
            return _least_p(self._clustered(shape, rows, results, floor), floor) * n_tests
        is_near, p_values = self._may_pass(shape, rows, floor, level, threads), np.ones(len(rows))
        if len(shape.levels) > 1 and self.confounding and not is_near.all():
            confounded = self.confounding.confounded(np.unique(rows[~is_near]))
            if len(confounded) and (refit := self.refit):
                own = np.flatnonzero(np.isin(rows, confounded).any(axis=1) & ~is_near)
                is_near[own] = refit.test._may_pass(shape, rows[own], floor, level, threads)
        if len(near := np.flatnonzero(is_near)):
            test_samples = functools.partial(self._test_samples, shape, floor)
            both = np.array(in_threads(test_samples, list(rows[near]), threads))
            both = self._clustered(shape, rows[near], both, floor)
            p_values[near] = _least_p(both, floor).max(axis=1) * n_tests
        return p_values

    def _may_pass(
        self, shape: Shape, rows: NDArray[Any], floor: float, level: float, threads: int
    ) -> Mask:
        """Whether each row's table comes so near the level that its samples are worth a fit."""
        share = _SAFE_SHARE * self._table_share
        if len(shape.levels) > 1 or not self.confounding:
            results = self._tables_in_threads(shape, rows, floor, level, threads, share)
        else:
            results = self._tables_in_threads(shape, rows, 0, level, threads)
            results[:, GENERAL] /= np.maximum(1 - self.confounding.shares(rows[:, 0]), _LEAST_LEFT)
        results[:, [GENERAL, SINGLE]] /= share
        results[:, N_TESTS] = 1
        return _least_p(results, floor) <= level

    def _tables_in_threads(
        self,
        shape: Shape,
        rows: NDArray[Any],
        floor: float,
        level: float,
        threads: int,
        share: float = 1,
    ) -> Floats:
        """What lacks `share` of the floor, or of the level's statistic, may be given as 0."""
        at_once = min(_CELLS_AT_ONCE // shape.n_cells, _CALLS_AT_ONCE // self.study.n_samples)
        blocks = [rows[own] for own in row_blocks(len(rows), 1, at_once)]
        needs = None
        if len(shape.levels) > 1 and shape.n_contrasts and not len(directions_of(shape)):
            needs = share * least_quantiles(level, shape.n_contrasts)
        test_tables = functools.partial(self._test_tables, shape, share * floor, needs=needs)
        return np.concatenate(in_threads(test_tables, blocks, threads))

    def _clustered(self, shape: Shape, rows: NDArray[Any], results: Floats, floor: float) -> Floats:
        """The results [row, ..., column], with the statistics cut down for what relatives share."""
        if self.clustering:
            own = results.reshape(len(rows), -1, results.shape[-1])
            if len(near := np.flatnonzero(own[..., [GENERAL, SINGLE]].max(axis=(1, 2)) > floor)):
                tests = contrasts_of(shape.levels), directions_of(shape)
                general, single = self.clustering.of_tests(self.study.calls, rows[near], *tests).T
                own[near, :, GENERAL] /= general[:, None]
                own[near, :, SINGLE] /= single[:, None]
            return own.reshape(results.shape)
        return results

    def _test_tables(
        self, shape: Shape, floor: float, rows: NDArray[Any], needs: Floats | None = None
    ) -> Floats:
        """One pass over the samples is all that a row costs. With covariates it approximates."""
        samples, calls, n_cells = self.samples, self.study.calls, shape.n_cells
        if self.fits_samples and not samples.is_linear:
            return self._test_bins(shape, floor, rows, needs)
        values = self._residual_values if self._n_covariates else samples.values
        tables = cell_sums(calls, rows, values).reshape(len(rows), n_cells, -1)
        data = observations(values, samples.is_linear, (np.arange(n_cells), np.zeros(0, np.int64)))
        start = np.full(n_cells, samples.start[0])
        return contrast_statistics(shape, data, tables, tables[:, :, ONE], start, floor, needs)[0]

    def _test_bins(
        self, shape: Shape, floor: float, rows: NDArray[Any], needs: Floats | None
    ) -> Floats:
        """A cell's samples are pooled by one covariate: the fitted log-odds, or the period."""
        calls, n_cells = self.study.calls, shape.n_cells
        if periods := self.periods:
            sums = group_sums(calls, rows, periods.values, periods.periods, _BINS)
            (values, start), sizes = periods.tables(sums), sums[..., ONE]
        else:
            sums = group_sums(calls, rows, *self._binned_values, _BINS)
            values, start = np.ones((len(sums), _BINS, ONE + 2)), np.array([0.0, 1.0])
            values[..., :ONE], sizes = sums[..., :ONE], sums[..., TRIALS]
            values[..., -1] = sums[..., -1] / np.maximum(sizes, 1)
        values, sizes = values.reshape(len(rows), -1, ONE + 2), sizes.sum(1).reshape(len(rows), -1)
        cells = np.arange(n_cells * _BINS), np.arange(n_cells + 1) * _BINS
        data = observations(values[0], False, cells)
        return contrast_statistics(
            shape, data, values, sizes, start.repeat([n_cells, 1]), floor, needs
        )[0]

    @functools.cached_property
    def _residual_values(self) -> Floats:
        assert self.adjustment
        residuals = standardised(self.adjustment.fit.residuals)[0]
        return self.adjustment.of_all_samples(as_values(residuals, np.empty((len(residuals), 0))))

    @functools.cached_property
    def _binned_values(self) -> tuple[Floats, Codes]:
        """Each sample's values, with its fitted log-odds in place of ONE, and its bin of these."""
        assert self.adjustment
        values, adjustment = self.samples.values[:, : ONE + 1].copy(), self.adjustment
        values[:, ONE] *= adjustment.predictors + adjustment.fit.intercept
        fitted = np.sort(values[adjustment.is_informative, ONE])
        edges = fitted[np.arange(1, _BINS) * len(fitted) // _BINS]
        return values, np.searchsorted(edges, values[:, ONE]).astype(np.uint8)

    def _test_samples(
        self, shape: Shape, floor: float, factors: NDArray[Any], with_products: bool = True
    ) -> Floats:
        """The results with the covariates, and then with their products with the factors too."""
        calls, samples = self.study.calls, self.samples
        data = observations(samples.values, samples.is_linear, cell_members(calls, factors))
        table = cell_sums(calls, factors[None], samples.values)
        results, tests = self._test_one(shape, data, table, samples.effects(shape.n_cells), floor)
        with_products &= len(factors) > 1 and self._n_covariates > 0
        if with_products and results[0, [GENERAL, SINGLE]].max() > floor:
            # A covariate that is aliased is one of these factors, and its product the interaction.
            is_eligible = self._may_confound & (tests.pivots > 0)
            columns, codes = _products(shape, table[:, ONE:], is_eligible)
            if columns:
                data = data._replace(columns=np.append(data.columns, columns))
                data = data._replace(codes=np.column_stack([data.codes, *codes]))
                start = np.append(tests.null, np.zeros(len(columns)))
                return np.vstack([results, self._test_one(shape, data, table, start, floor)[0]])
        return np.vstack([results, results])

    def _test_one(
        self, shape: Shape, data: Observations, table: Floats, start: Floats, floor: float
    ) -> tuple[Floats, Tests | Null]:
        if self.hazards:
            return self.hazards.test(shape.levels, directions_of(shape), data, floor)
        return contrast_statistics(
            shape, data, data.values[None], table[None, :, ONE], start, floor
        )

    @functools.cached_property
    def _may_confound(self) -> Mask:
        """All columns but those of factors that are conditioned on, which may still interact."""
        assert self.adjustment
        return ~self.adjustment.is_searched(self.study)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    if threads == 1 or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def _least_p(results: Floats, floor: float) -> Floats:
    """Bonferroni's, over each row's tests. It is infinite if none of them reaches the floor."""
    p_values = np.full(results.shape[:-1], np.inf)
    is_near = results[..., [GENERAL, SINGLE]].max(axis=-1) >= floor
    if len(near := results[is_near]):
        freedoms = np.column_stack([near[:, FREEDOM], np.ones(len(near))])
        tails = chi_square_tail(near[:, [GENERAL, SINGLE]], freedoms)
        p_values[is_near] = near[:, N_TESTS] * tails.min(axis=1)
    return p_values


def _products(shape: Shape, sums: Floats, is_eligible: Mask) -> tuple[list[int], list[Floats]]:
    """The column and the cells' codes of each product of a factor and a covariate.

    A's effect can vary with a covariate and pass for A × B only if B varies with it too. Each
    product uses up information, so a rare code gets only those of the strongest such covariates.
    `sums` is [cell, ONE and then covariate].
    """
    grid, places = sums.reshape(*shape.levels, -1), range(len(shape.levels))
    ties = np.array([_ties(np.moveaxis(grid, place, 0)) * is_eligible for place in places])
    sizes, terms = sums[:, 0], []
    for place, values in enumerate(np.indices(shape.levels).reshape(len(places), -1)):
        strengths = np.delete(ties, place, axis=0).max(axis=0)
        ranked = np.argsort(-strengths, kind="stable")[: (strengths > 1).sum()]
        count = shape.levels[place]
        codings = codings_of(count)[::2] if shape.are_ordered[place] else np.eye(count)[1:]
        for codes in codings[:, values]:
            carriers = sizes[codes > 0].sum()
            most = int(min(carriers, sizes.sum() - carriers)) // _CARRIERS_PER_PRODUCT
            terms += [(-strengths[own], int(own) + 1, codes) for own in ranked[:most]]
    terms = sorted(terms, key=lambda term: term[0])[:MAX_TERMS]
    return [column for _, column, _ in terms], [codes for *_, codes in terms]


def _ties(grid: Floats) -> Floats:
    """Each covariate's χ² between the first factor's values, over that which is significant."""
    margin = grid.reshape(len(grid), -1, grid.shape[-1]).sum(axis=1)
    sizes, sums = margin[margin[:, 0] > 0, :1], margin[margin[:, 0] > 0, 1:]
    between = (sums * sums / sizes).sum(axis=0) - np.square(sums.sum(axis=0)) / sizes.sum()
    return np.asarray(between / chi_square_quantile(LEVEL, max(len(sizes) - 1, 1)))
