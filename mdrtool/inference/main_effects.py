"""Each factor's own effect on the residuals, and how much of it the covariates have taken.

Where a strong allele follows ancestry, the one fit gives part of its effect to the covariates.
The residuals then have a pattern in that SNP's tables, which can cancel an interaction.
"""

from __future__ import annotations

import functools

import numpy as np

from mdrtool.arrays import Floats, Integers, row_blocks
from mdrtool.calls import SNP_LEVELS, Calls
from mdrtool.inference.adjustment import Adjustment
from mdrtool.inference.cells import cell_sums, code_weights
from mdrtool.inference.labels import Labels, residual_labels
from mdrtool.inference.regression import eliminated_products, variances
from mdrtool.randomness import raw_bits, shuffled
from mdrtool.study import Study

AN_EFFECT = 20  # a χ² that few factors reach by chance
_MOST_REFITTED, _FACTORS_AT_ONCE, _ENOUGH_SAMPLES = 10, 1024, 10_000


def marginal_statistics(calls: Calls, labels: Labels) -> Floats:
    """Pearson's χ² of each factor alone, on the samples that its weights are worth."""
    counts = code_weights(calls, labels.weights, labels.is_case) * labels.scales
    levels = calls.levels
    starts = np.cumsum(levels) - levels
    controls, cases = np.repeat(np.add.reduceat(counts, starts), levels, axis=0).T
    excess = counts[:, 1] * controls - counts[:, 0] * cases
    spread = (counts[:, 0] + counts[:, 1]) * controls * cases
    return np.add.reduceat(excess * excess / np.where(spread > 0, spread, 1), starts)


def unshared_by_ancestry(study: Study) -> Floats:
    """The share of each SNP's variance that lies within populations, and 0 for other factors.

    What lies between them shows as a lack of heterozygotes (Wahlund's effect).
    """
    calls, shares = study.calls, np.zeros(len(study.factors))
    snps = np.flatnonzero((calls.levels == SNP_LEVELS) & [own.is_snp for own in study.factors])
    counts = calls.tallies(snps, np.ones((1, study.n_samples), bool)).reshape(-1, SNP_LEVELS)
    seen, copies = counts[:, 1], counts[:, 1] + 2 * counts[:, 2]
    expected = copies * (1 - copies / np.maximum(2 * counts.sum(axis=1), 1))
    shares[snps] = np.minimum(seen / np.maximum(2 * expected - seen, 1), 1)
    return shares


class Confounding:
    """Of the factors with the covariates of an adjustment."""

    def __init__(self, study: Study, adjustment: Adjustment) -> None:
        self._study, self._adjustment = study, adjustment

    def shares(self, factors: Integers) -> Floats:
        """For each factor, a bound on the share of its effect that the covariates could mimic."""
        (samples, values, triangle), shares = self._thinned, np.empty(len(factors))
        for rows in row_blocks(len(factors), 1, _FACTORS_AT_ONCE):
            calls = self._study.calls.of_factors(factors[rows].tolist()).of_samples(samples)
            sums = cell_sums(calls, np.arange(len(calls))[:, None], values)
            by_cell = variances(triangle, sums[:, 1:]) / np.maximum(sums[:, 0], 1)
            shares[rows] = np.add.reduceat(by_cell, np.cumsum(calls.levels) - calls.levels)
        return shares

    def confounded(self, factors: Integers) -> Integers:
        """Those with a large χ² along the covariates. The factors are sorted and distinct."""
        statistics = self._statistics(factors, self._labels)
        factors, statistics = factors[statistics > AN_EFFECT], statistics[statistics > AN_EFFECT]
        return factors[statistics * self.shares(factors) > AN_EFFECT] if len(factors) else factors

    def refit(self, factors: Integers) -> Adjustment | None:
        """With some confounded factors as covariates, the worst first, until none is left."""
        study, fitted, labels = self._study, self._adjustment, self._labels
        shares = self.shares(factors)
        for _ in range(min(len(factors), _MOST_REFITTED)):
            mimicked = self._statistics(factors, labels) * shares
            if mimicked.max() <= AN_EFFECT:
                break
            (codes,) = study.calls.unpack([worst := factors[mimicked.argmax()]])
            wider = fitted.with_category(study.factors[worst].name, codes, study.outcome)
            # A fit that misses only a few samples leaves nothing to screen.
            if not (wider and (labels := residual_labels(study, wider)).fold_weights.all()):
                break
            fitted = wider
        return None if fitted is self._adjustment else fitted

    def _statistics(self, factors: Integers, labels: Labels) -> Floats:
        calls = self._study.calls
        is_all = len(factors) == len(calls)
        return marginal_statistics(calls if is_all else calls.of_factors(factors.tolist()), labels)

    @functools.cached_property
    def _labels(self) -> Labels:
        return residual_labels(self._study, self._adjustment)

    @functools.cached_property
    def _thinned(self) -> tuple[Integers, Floats, Floats]:
        """Enough of the samples; 1 and the centred covariates of each; and their products."""
        adjustment, count = self._adjustment, len(self._adjustment.columns)
        # Steps of a fixed length could meet only one of two groups that take turns in the file.
        rows = np.sort(shuffled(count, raw_bits(0, "confounding"))[:_ENOUGH_SAMPLES])
        columns = adjustment.columns[rows]
        values = np.column_stack([np.ones(len(columns)), columns - columns.mean(axis=0)])
        return np.flatnonzero(adjustment.is_informative)[rows], values, eliminated_products(columns)
