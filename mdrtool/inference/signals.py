"""Significant combinations, grouped into independent signals.

The strongest leads. It takes those that share its factors or their LD proxies, and that are no
longer significant given its cells. This is stepwise conditional analysis, as for single SNPs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Floats, Integers, Mask, row_blocks
from mdrtool.calls import SNP_LEVELS, Calls, count_ones
from mdrtool.inference.adjustment import Adjustment, is_uniform
from mdrtool.inference.cells import cell_sums
from mdrtool.inference.clustering import ld_inflation
from mdrtool.inference.interaction import InteractionTest
from mdrtool.inference.linkage import LINKED_DISTANCE
from mdrtool.inference.regression import eliminated_products, regress, standardised, whitened
from mdrtool.inference.significance import LEVEL
from mdrtool.inference.tails import chi_square_quantile
from mdrtool.study import Factor, Study

Combination = tuple[int, ...]

# A fit takes so many leads at once, and pools the cells of each into so many groups.
_MOST_GIVEN, _MOST_GROUPS = 6, 27
# A p-value that grows by less than this has only wavered, even if it crosses the level.
_WAVERING = 10
_CLOSE = 0.3  # if leads explain this share of a factor, its p-value does not grow by wavering
_CALLS_AT_ONCE = 1 << 22


class Proxies:
    """Which factors are in LD. Without calls, those that lie close are taken to be."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self._chromosomes = np.unique(
            [own.chromosome or "" for own in factors], return_inverse=True
        )[1]
        self._positions = np.array([own.position for own in factors], float)

    def near(self, factor: int) -> Mask:
        is_close = abs(self._positions - self._positions[factor]) <= LINKED_DISTANCE
        return np.asarray(is_close & (self._chromosomes == self._chromosomes[factor]))

    def r_squared(self, factor: int) -> Floats:
        """With every factor. It is 0 for those that are no proxies."""
        squares = self.near(factor).astype(float)
        squares[factor] = 1
        return squares


class CorrelatedProxies(Proxies):
    """By the correlation of dosages given the covariates, which must be significant.

    So weak a proxy can still echo a strong signal. The level allows for all `n_factors` of the
    study, unless the two lie close.
    """

    def __init__(self, study: Study, adjustment: Adjustment | None, n_factors: int) -> None:
        super().__init__(study.factors)
        used = adjustment.is_informative if adjustment else np.ones(study.n_samples, bool)
        self._size, count = int(used.sum()), len(study.factors)
        worth = self._size / ld_inflation(study.families, used)
        self._bars = [chi_square_quantile(LEVEL / own, 1) / worth for own in (1, n_factors)]
        blocks = row_blocks(count, study.n_samples, _CALLS_AT_ONCE)
        dosages = Calls.concatenate([_filled(study, np.arange(count)[own], used) for own in blocks])
        self._digits = dosages.bits.view(np.uint64).reshape(count, 2, -1)
        ones, twos = count_ones(self._digits).T
        # What the intercept and the covariates explain of each dosage.
        self._explained = (ones + 2 * twos)[:, None] / math.sqrt(self._size)
        if adjustment and adjustment.columns.size:
            centred = adjustment.of_all_samples(
                adjustment.columns - adjustment.columns.mean(axis=0)
            )
            sums = cell_sums(dosages, np.arange(count)[:, None], centred).reshape(
                count, SNP_LEVELS, -1
            )
            own = whitened(eliminated_products(adjustment.columns), sums[:, 1] + 2 * sums[:, 2])
            self._explained = np.hstack([self._explained, own])
        left = ones + 4 * twos - np.square(self._explained).sum(axis=1)
        self._variances = np.where(left > 1e-6 * (ones + twos), left, np.inf)

    def r_squared(self, factor: int) -> Floats:
        products = -(self._explained * self._explained[factor]).sum(axis=1)
        for rows in row_blocks(len(products), self._size, _CALLS_AT_ONCE):
            for digit, ones in enumerate(self._digits[factor]):
                shared = count_ones(self._digits[rows] & ones)
                products[rows] += (shared[:, 0] + 2 * shared[:, 1]) << digit
        squares = products * products / (self._variances * self._variances[factor])
        squares *= squares > np.where(self.near(factor), *self._bars)
        squares[factor] = 1
        return np.asarray(squares)


def _filled(study: Study, factors: Integers, used: Mask) -> Calls:
    """A missing call gets the rounded mean.

    A measurement's dosage is the third that it lies in, and many categories have none.
    """
    codes, levels = study.calls.unpack(factors), study.calls.levels[factors, None]
    for row in np.flatnonzero([bool(study.factors[own].cuts) for own in factors]):
        codes[row], levels[row] = SNP_LEVELS * codes[row] // levels[row], SNP_LEVELS
    is_called = codes < levels
    means = (codes * is_called).sum(axis=1) / np.maximum(is_called.sum(axis=1), 1)
    filled = np.where(is_called, codes, np.rint(means).astype(np.uint8)[:, None])
    return Calls.pack(filled * (used & (levels <= SNP_LEVELS)))


class Conditional(NamedTuple):
    """The test of an interaction, or of a single factor, given the cells of some leads."""

    study: Study
    adjustment: Adjustment | None
    n_tests: Mapping[int, int]  # by order

    def p_values(
        self, rows: list[Combination], are_proxies: Mask, leads: list[Combination]
    ) -> Floats:
        """A row that is only in part a proxy is the leads' only if it loses half its evidence."""
        p_values, adjustment = np.ones(len(rows)), self._given(leads[:_MOST_GIVEN])
        if adjustment:
            test, orders = InteractionTest(self.study, adjustment), np.array(list(map(len, rows)))
            for order, is_proxy in set(zip(orders.tolist(), are_proxies.tolist(), strict=True)):
                own = np.flatnonzero((orders == order) & (are_proxies == is_proxy))
                n_tests = self.n_tests[order] if is_proxy else math.isqrt(self.n_tests[order])
                tested = np.array([rows[row] for row in own])
                p_values[own] = test.p_values(tested, n_tests)
                if order == 1 and test.confounding:
                    is_close = test.confounding.shares(tested[:, 0]) > _CLOSE
                    p_values[own[is_close & (p_values[own] > LEVEL)]] = 1
        return p_values

    def _given(self, leads: list[Combination]) -> Adjustment | None:
        """The covariates enter by their fitted values. None if the leads leave nothing to tell."""
        study, base, values = self.study, self.adjustment, self.study.outcome.values
        used = base.is_informative.copy() if base else np.ones(study.n_samples, bool)
        groupings = [study.calls.cells(np.array([lead]))[0].astype(np.int64) for lead in leads]
        for lead, cells in zip(leads, groupings, strict=True):
            used &= cells < study.calls.levels[list(lead)].prod()
            if used.any():
                used[used] = ~is_uniform(cells[used], study.outcome.distinctions[used])
        if not used.any():
            return None
        residuals = (base.residuals if base else values)[used]
        blocks = [_indicators(cells[used], residuals) for cells in groupings]
        columns = standardised(
            np.column_stack([*blocks, (base.predictors if base else 0 * values)[used]])
        )[0]
        strata = base.strata_of(used) if base else None
        fit = regress(study.outcome.of_samples(used), columns, strata)
        is_kept = ~fit.is_aliased
        fit = fit._replace(slopes=fit.slopes[is_kept], standard_errors=fit.standard_errors[is_kept])
        # Terms that a factor owns are not multiplied with the factors under test.
        owners = np.full(is_kept.sum(), study.factors[0].name)
        return Adjustment(used, np.ascontiguousarray(columns[:, is_kept]), owners, fit, {}, strata)


def _indicators(cells: Integers, residuals: Floats) -> Mask:
    """Of the cells but the largest. Many cells are pooled by their mean residual."""
    cells = np.unique(cells, return_inverse=True)[1]
    means = np.bincount(cells, residuals) / np.bincount(cells)
    ranks = np.argsort(np.argsort(means, kind="stable"))
    groups = (ranks * min(len(means), _MOST_GROUPS) // len(means))[cells]
    sizes = np.bincount(groups)
    return np.asarray(groups[:, None] == np.delete(np.arange(len(sizes)), sizes.argmax()))


class Grouping:
    """Rows stand in their order of precedence, and `leads` gets the lead of each.

    The first rows claim an interaction or a main effect, and have the `p_values` of those tests.
    The others have no test to repeat. They join a signal with which they share a factor or a proxy,
    or within whose neighbourhood they lie.
    """

    def __init__(
        self,
        rows: list[Combination],
        p_values: Floats,
        proxies: Proxies,
        conditional: Conditional | None,
    ) -> None:
        self._rows, self._proxies, self._conditional = rows, proxies, conditional
        self._bars = np.clip(_WAVERING * p_values, LEVEL, _WAVERING * LEVEL)
        width = max(map(len, rows))
        self._factors = np.array([row + row[:1] * (width - len(row)) for row in rows]).T
        self._places, self._related = np.arange(len(rows)), dict[int, Integers]()
        self.leads, self._has_led = np.full(len(rows), -1), np.zeros(len(rows), bool)
        claims = self.leads[: len(p_values)]
        while len(claims) and claims[row := int(claims.argmin())] < 0:
            self._settle(row)
        self._join_parts(len(claims))
        for row in np.flatnonzero(self.leads == self._places).tolist():
            self._gather(row)
        while self.leads[row := int(self.leads.argmin())] < 0:
            self._gather(row)

    def _settle(self, row: int) -> None:
        """Let the row lead, unless several earlier leads explain it together."""
        is_open = (self.leads < 0) | (self.leads == self._places)
        rivals = np.flatnonzero(is_open[: len(self._bars)])
        rivals = rivals[self._shares([row], rivals).any(axis=0) & (rivals != row)]
        earlier = rivals[self.leads[rivals] >= 0].tolist()
        if (
            earlier
            and (len(earlier) > 1 or row < earlier[0])
            and len(self._explained(earlier, np.array([row])))
        ):
            self.leads[row] = earlier[0]
            return
        self.leads[row], self._has_led[row] = row, True
        for taken in self._explained([row], rivals).tolist():
            if self.leads[taken] == taken:
                # Its members get another hearing. Those that once led do not, lest it never end.
                is_member = self.leads == taken
                self.leads[is_member] = np.where(self._has_led[is_member], row, -1)
            self.leads[taken] = row

    def _explained(self, leads: list[int], rows: Integers) -> Integers:
        """Those of the rows that say nothing more than the leads."""
        given = [self._rows[own] for own in leads]
        are_proxies = np.asarray(self._shares(leads, rows).all(axis=0))
        sets = [set(own) for own in given]
        own_sets = [set(self._rows[row]) for row in rows.tolist()]
        is_explained = np.array([any(own <= lead for lead in sets) for own in own_sets], bool)
        # An interaction was tested given its parts already.
        is_new = np.array([all(lead < own for lead in sets) for own in own_sets], bool)
        if not self._conditional:
            is_explained |= are_proxies & (np.array(list(map(len, own_sets))) <= len(given[0]))
        elif len(doubts := np.flatnonzero(~is_explained & ~is_new)):
            tested = [self._rows[row] for row in rows[doubts].tolist()]
            p_values = self._conditional.p_values(tested, are_proxies[doubts], given)
            is_explained[doubts] = p_values > self._bars[rows[doubts]]
        return rows[is_explained]

    def _join_parts(self, n_claims: int) -> None:
        """A row that holds a claim belongs with the largest and then strongest that it holds."""
        claims = {row: place for place, row in enumerate(self._rows[:n_claims])}
        sizes = sorted(set(map(len, claims)), reverse=True)
        for place, row in enumerate(self._rows[n_claims:], n_claims):
            for size in sizes:
                if held := [
                    claims[own] for own in itertools.combinations(row, size) if own in claims
                ]:
                    self.leads[place] = self.leads[min(held)]
                    break

    def _gather(self, lead: int) -> None:
        rows = np.flatnonzero(self.leads < 0)
        if len(rows):
            is_near = np.any([self._proxies.near(own) for own in self._rows[lead]], axis=0)
            is_within = is_near[self._factors[:, rows]].all(axis=0)
            self.leads[rows[is_within | self._shares([lead], rows).any(axis=0)]] = lead

    def _shares(self, leads: list[int], rows: Integers) -> Mask:
        """[factor, row]: whether it is a factor of these leads, or a proxy of one."""
        factors = {factor for lead in leads for factor in self._rows[lead]}
        for factor in factors - self._related.keys():
            self._related[factor] = np.flatnonzero(self._proxies.r_squared(factor)).astype(np.int32)
        related = np.concatenate([self._related[factor] for factor in factors])
        return np.isin(self._factors[:, rows], related, kind="table")
