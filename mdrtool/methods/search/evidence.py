"""What a combination must show to be kept for its interaction or its likelihood ratio."""

from __future__ import annotations

import copy
import math
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Floats, Mask, distinct_rows
from mdrtool.calls import SNP_LEVELS
from mdrtool.inference.adjustment import Adjustment
from mdrtool.inference.interaction import InteractionTest
from mdrtool.inference.main_effects import AN_EFFECT
from mdrtool.inference.significance import LEVEL
from mdrtool.inference.tails import chi_square_quantile, least_quantiles
from mdrtool.kernels.search.exact import BEST_PART, LIKELIHOOD, NEXT_PART
from mdrtool.kernels.vectors import Array
from mdrtool.methods.search.leaders import CANDIDATE, EXPLAINED, OUTSTANDING, Leaders
from mdrtool.methods.search.space import Indices
from mdrtool.study import Study

# After adjustment a table only approximates the test, which gets what has this share of its need.
_ADJUSTED_SHARE, _LEAST_SHARE = 0.8, 0.3
_OUT_OF_REACH = 1e6  # a time to event has a screen of its own
# Enough for a cell whose traits lie four standard deviations out.
_ONE_SIDED_GAIN = 2.0
_MOST_EARLY = 1024


class Thresholds(NamedTuple):
    """Those of `Bars` that do not rise."""

    part: float
    gain: float
    interaction: float
    interaction_per_freedom: float
    most_freedom: float
    interactions: Floats
    one_sided_gain: float


class Evidence:
    """`n_searched` holds the combinations that each order's tests must allow for.

    `n_parts` holds those of the orders that are tested only because they may explain others.
    """

    def __init__(
        self,
        study: Study,
        adjustment: Adjustment | None,
        n_searched: dict[int, int],
        n_parts: dict[int, int] | None = None,
    ):
        self.test = InteractionTest(study, adjustment)
        self._n_searched = (n_parts or {}) | n_searched
        self._levels, self._n_orders = study.calls.levels, sum(order > 1 for order in n_searched)
        self._share = faithful_share(study, adjustment)
        self._one_sided_gain = _ONE_SIDED_GAIN * study.outcome.is_measurement

    def with_share(self, share: float) -> Evidence:
        """For tables that show so much of the statistic that the test of interaction needs."""
        other = copy.copy(self)
        other._share = share
        return other

    def p_interactions(self, combinations: Indices, threads: int = 1, most: float = 1) -> Floats:
        return self.test.p_values(combinations, self.n_tests(combinations.shape[1]), threads, most)

    def thresholds(self, radices: Indices) -> Thresholds:
        """For tables whose factors have up to so many values."""
        order, freedom = len(radices), max(math.prod((radices - 1).tolist()), 1)
        if order == 1:
            return Thresholds(math.inf, 0.0, math.inf, 0.0, 0.0, np.full(2, math.inf), 0.0)
        needed = self._share * least_quantiles(LEVEL / self.n_tests(order), freedom)
        slope = (needed[-1] - needed[1]) / max(freedom - 1, 1)
        part, gain = self._part_bar(np.sort(radices)), self._gain_bar(order)
        line = map(float, (part, gain, needed[1], slope, freedom if order > 2 else 1))
        return Thresholds._make((*line, needed, self._one_sided_gain))

    def outstanding(self, order: int, n_cells: int = 0) -> float:
        """The likelihood ratio that chance gives about once in the whole search."""
        freedom = max(n_cells, SNP_LEVELS**order) - 1
        return chi_square_quantile(min(1 / self._n_searched[order], LEVEL), freedom)

    def judge(self, combinations: Indices, figures: Array, may_interact: Mask) -> Leaders:
        order, p_values = combinations.shape[1], np.ones(len(combinations))
        if not len(combinations):
            return Leaders(combinations, figures, np.empty(0, np.int8), p_values)
        if order > 1 and may_interact.any():
            p_values[may_interact] = self.p_interactions(combinations[may_interact], most=LEVEL)
        levels = np.sort(self._levels[combinations])
        firsts, kinds = distinct_rows(levels)
        part = np.array([self._part_bar(shape) for shape in levels[firsts]])[kinds]
        high = np.array([self.outstanding(order, int(n)) for n in levels[firsts].prod(axis=1)])
        ratio, best_part, next_part = figures[:, [LIKELIHOOD, BEST_PART, NEXT_PART]].T
        # With two significant parts, the gain over either is the other's effect.
        is_ample = (next_part >= part) | (ratio - best_part < self._gain_bar(order))
        novelty = np.where(ratio >= high[kinds], OUTSTANDING, CANDIDATE).astype(np.int8)
        novelty[(best_part >= part) & is_ample] = EXPLAINED
        return Leaders(combinations, figures, novelty, p_values)

    def explaining(self, leaders: Leaders) -> Leaders:
        """The interactions that are so strong that rows which hold them count as explained."""
        rows = leaders.interactions()
        levels = np.sort(self._levels[leaders.combinations[rows]])
        firsts, kinds = distinct_rows(levels)
        bars = np.array([self._part_bar(np.append(1, shape)) for shape in levels[firsts]])[kinds]
        rows = rows[leaders.figures[rows, LIKELIHOOD] >= bars]
        return Leaders._make(column[rows] for column in leaders)

    def n_tests(self, order: int) -> int:
        return self._n_searched[order] * self._n_orders

    def _part_bar(self, levels: Indices) -> float:
        """At which a part is clearly significant among all of its order. The levels are sorted."""
        if len(levels) == 1:
            return math.inf
        level = LEVEL / 2 / math.comb(len(self._levels), len(levels) - 1)
        return chi_square_quantile(level, max(int(levels[1:].prod()) - 1, 1))

    def _gain_bar(self, order: int) -> float:
        freedom = (SNP_LEVELS - 1) * SNP_LEVELS ** (order - 1)
        return chi_square_quantile(LEVEL / self._n_searched[order], freedom)


def turns_of(statistics: Floats) -> Indices:
    """Which factors to take first, and which last, given their own χ².

    The screen judges a table given its head, so factors with effects come last. Of the others,
    those that chance has favoured make the best tables, and so raise the bars at once.
    """
    turns = (statistics > AN_EFFECT).astype(np.int64)
    n_early = min(len(turns) // 12, _MOST_EARLY)
    turns[np.argsort(-statistics * (1 - turns), kind="stable")[:n_early]] = -1
    return turns


def faithful_share(study: Study, adjustment: Adjustment | None) -> float:
    """The more the fitted risks differ, the more a table can understate the adjusted test."""
    if adjustment is None:
        return 1.0
    if study.outcome.has_baselines:
        return _OUT_OF_REACH
    if study.outcome.is_measurement:
        return _ADJUSTED_SHARE
    sizes = np.abs(adjustment.residuals)
    alike = (sizes * (1 - sizes)).mean() / study.outcome.values.var()
    return max(_ADJUSTED_SHARE * min(float(alike), 1), _LEAST_SHARE)
