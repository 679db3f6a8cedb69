"""Cox models of a combination's cells, and the tables that approximate them."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Codes, Floats, Integers
from mdrtool.inference.adjustment import Adjustment
from mdrtool.inference.regression import CoxModel, small_sample_factors
from mdrtool.kernels.interaction import FREEDOM, GENERAL, N_TESTS, SINGLE
from mdrtool.kernels.regression import ONE, OUTCOME, SQUARES, TRIALS, Observations, Work
from mdrtool.outcomes import Outcome, Survival, life_table

_NULL_DECREMENT, _RATIO_DECREMENT, _LEAST_EXPECTED = 1e-8, 1e-4, 1e-9
_DOUBT = 1.25  # what sparse tables need without censoring, where the test is most liberal
_PARALLEL = 1 - 1e-9  # the squared cosine of two directions that are one test
# With so many trials for each expected event, a logistic model is Poisson's.
_LOG_TRIALS, _TRIALS = 11.0, 59874.14171519782


class Null(NamedTuple):
    """The fit without interaction, as far as a further test needs it."""

    null: Floats
    pivots: Floats  # [covariate]: 0 if it is aliased there


class Hazards:
    """It takes observations as the other regressions do, but its cells have no effects."""

    def __init__(self, outcome: Outcome, adjustment: Adjustment) -> None:
        samples = np.flatnonzero(adjustment.is_informative)
        self._model = CoxModel(adjustment.columns, outcome.of_samples(samples), adjustment.strata)
        self._samples, self._adjustment = samples[self._model.order], adjustment
        self._is_event = outcome.responses[self._samples]
        # The strata's own columns serve only in products.
        self._covariates = np.flatnonzero(~adjustment.fit.is_aliased)

    def fitted(
        self, data: Observations, codes: Floats, start: Floats, enough: float, goal: float = -1
    ) -> tuple[Work, float]:
        """With the covariates, the further slopes of `data`, and then a term for each of `codes`.

        Those that `start` lacks set out from the covariates' own fit, or from 0.
        """
        slopes = np.append(self._covariates, np.arange(len(self._slopes), len(data.columns)))
        columns = np.append(data.columns[slopes], np.zeros(codes.shape[1], np.int64))
        start = start if len(start) else self._slopes[self._covariates]
        terms = columns, np.hstack([data.codes[:, slopes], codes])
        return self._model.fitted(self._cells(data), *terms, start, enough, goal)

    def test(
        self, levels: tuple[int, ...], directions: Floats, data: Observations, floor: float
    ) -> tuple[Floats, Null]:
        """As `test_contrasts`, of one row: each score statistic, capped by its likelihood ratio."""
        parts, tops = _terms(levels)
        work, deviance = self.fitted(data, parts, np.empty(0), _NULL_DECREMENT)
        null = Null(work.effects, np.ones(len(self._slopes)))
        null.pivots[self._covariates] = work.system.diagonal()[: len(self._covariates)]
        whole = self.fitted(data, np.hstack([parts, tops]), null.null, math.inf)[0]
        # Each row of the triangle is an independent contrast, given the null's terms.
        rows = whole.system[len(null.null) : -1, len(null.null) :]
        pivots = rows.diagonal()
        rows = np.triu(rows)[pivots > 0] / np.sqrt(pivots[pivots > 0, None])
        loadings, scores = rows[:, :-1], rows[:, -1]

        def capped(score: float, codes: Floats) -> float:
            terms = np.hstack([parts, codes])
            least = self.fitted(data, terms, null.null, _RATIO_DECREMENT, deviance - score)[1]
            return min(score, deviance - least)

        singles = _distinct(directions if len(rows) > 1 else directions[:0], tops, loadings)
        result = np.zeros((1, 4))
        result[0, [FREEDOM, N_TESTS]] = len(rows), 1 + len(singles)
        tests = [(float((unit * scores).sum()) ** 2, direction) for direction, unit in singles]
        for score, direction in sorted(tests, key=lambda test: -test[0]):
            if score > max(result[0, SINGLE], floor):
                result[0, SINGLE] = max(result[0, SINGLE], capped(score, direction[:, None]))
        if (score := float((scores * scores).sum())) > max(result[0, SINGLE], floor):
            result[0, GENERAL] = capped(score, tops)
        sizes, events, residuals = (
            np.bincount(self._cells(data), own, len(parts))[: len(parts)]
            for own in (None, self._is_event, work.residuals)
        )
        misfits = residuals * residuals / np.maximum(events - residuals, _LEAST_EXPECTED)
        result[0, [GENERAL, SINGLE]] *= small_sample_factors(
            misfits, sizes, _DOUBT, len(null.null) - parts.shape[1]
        )
        return result, null

    def _cells(self, data: Observations) -> Integers:
        """Of the model's samples. One that lacks a call has one beyond the last."""
        sizes = np.diff(data.starts)
        cells = np.full(len(data.values), len(sizes))
        cells[data.members[: data.starts[-1]]] = np.arange(len(sizes)).repeat(sizes)
        return cells[self._samples]

    @property
    def _slopes(self) -> Floats:
        return self._adjustment.fit.slopes


class Periods:
    """Events against expected events, in a few periods of each sample's own cumulative hazard.

    On that clock the covariates and strata have no effect. A factor with a strong one makes the
    hazard of every cell rise with it, so the period's time is the one covariate of the table.
    """

    def __init__(self, outcome: Outcome, adjustment: Adjustment, count: int) -> None:
        events, residuals = outcome.responses[adjustment.is_informative], adjustment.fit.residuals
        clocks = events - residuals
        ordered = np.sort(clocks[events > 0])
        marks = ordered[np.arange(2 * count) * len(ordered) // (2 * count)]
        starts, middles = np.append(0, marks[2::2]), marks[1::2]
        periods = np.searchsorted(starts[1:], clocks)
        self._lengths = np.append(np.diff(starts), 0)
        self._times = (middles - middles.mean()) / (np.ptp(middles) or 1)
        values = np.zeros((len(events), ONE + 1))
        values[:, TRIALS], values[:, OUTCOME], values[:, ONE] = clocks - starts[periods], events, 1
        self.values = adjustment.of_all_samples(values)
        self.periods: Codes = adjustment.of_all_samples(periods.astype(float)).astype(np.uint8)
        self.events, self.exposures = map(adjustment.of_all_samples, (events, clocks))
        # In small strata the residuals vary less than events would, and so does a table.
        self.information = min(float((residuals * residuals).sum() / events.sum()), 1)
        # A period treats ties as Breslow does, and loses the share of those at risk that they take.
        assert isinstance(outcome, Survival)
        _, n_events, n_at_risk = life_table(outcome.times, outcome.is_event)
        tied = float((n_events * (n_events - 1) / n_at_risk).sum() / n_events.sum())
        self.faithful_share = self.information * (1 - tied)

    def tables(self, sums: Floats) -> tuple[Floats, Floats]:
        """Observations from the sums of `values`, [cell, period, column]; and where to set out."""
        tables = np.ones((*sums.shape[:2], ONE + 2))
        n_later = sums[:, :, ONE].sum(axis=1, keepdims=True) - sums[:, :, ONE].cumsum(axis=1)
        expected = sums[:, :, TRIALS] + n_later * self._lengths
        tables[:, :, OUTCOME] = tables[:, :, SQUARES] = sums[:, :, OUTCOME]
        tables[:, :, TRIALS], tables[:, :, -1] = (
            _TRIALS * expected + sums[:, :, OUTCOME],
            self._times,
        )
        return tables, np.array([-_LOG_TRIALS, 0])


@functools.lru_cache(4)
def _terms(levels: tuple[int, ...]) -> tuple[Floats, Floats]:
    """[cell, term]: the products of indicators of some of the factors, and those of all."""
    codes, n_factors = np.ones((1, 1)), np.zeros(1, np.int64)
    for count in levels:
        codes = np.kron(codes, np.column_stack([np.ones(count), np.eye(count)[:, 1:]]))
        n_factors = np.add.outer(n_factors, np.arange(count) > 0).ravel()
    return codes[:, (n_factors > 0) & (n_factors < len(levels))], codes[:, n_factors == len(levels)]


def _distinct(directions: Floats, tops: Floats, loadings: Floats) -> list[tuple[Floats, Floats]]:
    """Each direction with its unit vector. Empty cells can remove one, or make two the same."""
    cells: Integers = tops.argmax(axis=0)
    kept: list[tuple[Floats, Floats]] = []
    for direction in directions:
        vector = (loadings * direction[cells]).sum(axis=1)
        if (square := (vector * vector).sum()) > (1 - _PARALLEL) * (loadings * loadings).sum():
            unit = vector / math.sqrt(square)
            if all((unit * other).sum() ** 2 < _PARALLEL for _, other in kept):
                kept.append((direction, unit))
    return kept
