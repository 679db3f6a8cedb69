"""Each factor's own effect on the residuals, and how much of it the covariates have taken.

Where a strong allele follows ancestry, the one fit gives part of its effect to the covariates.
The residuals then have a pattern in that SNP's tables, which can cancel an interaction.
"""

from __future__ import annotations

import functools

import numpy as np

from mdrtool.arrays import Floats, Integers, Mask, row_blocks
from mdrtool.inference.adjustment import Adjustment
from mdrtool.inference.cells import cell_sums, code_weights
from mdrtool.inference.labels import Labels, residual_labels
from mdrtool.inference.regression import eliminated_products, standardised, whitened
from mdrtool.study import Study

AN_EFFECT = 20  # a χ² that few factors reach by chance
_MOST_REFITTED, _FACTORS_AT_ONCE = 10, 1024


def marginal_statistics(study: Study, labels: Labels) -> Floats:
    """Pearson's χ² of each factor alone, on the samples that its weights are worth."""
    counts = code_weights(study.calls, labels.weights, labels.is_case) * labels.scales
    levels = study.calls.levels
    starts = np.cumsum(levels) - levels
    controls, cases = np.repeat(np.add.reduceat(counts, starts), levels, axis=0).T
    excess = counts[:, 1] * controls - counts[:, 0] * cases
    spread = (counts[:, 0] + counts[:, 1]) * controls * cases
    return np.add.reduceat(excess * excess / np.where(spread > 0, spread, 1), starts)


class Confounding:
    """Of the factors with the covariates of an adjustment."""

    def __init__(self, study: Study, adjustment: Adjustment) -> None:
        self._study, self._adjustment = study, adjustment

    def shares(self, factors: Integers) -> Floats:
        """Of each factor's effect on the residuals, that which the covariates could mimic."""
        whole, shared = self._statistics(factors, self._adjustment)
        return shared / np.maximum(whole, 1e-300)

    @functools.cached_property
    def is_confounded(self) -> Mask:
        """For each factor, whether the covariates could mimic a χ² of its own that matters."""
        study, adjustment = self._study, self._adjustment
        is_strong = marginal_statistics(study, residual_labels(study, adjustment)) > AN_EFFECT
        if is_strong.any():
            shared = self._statistics(np.flatnonzero(is_strong), adjustment)[1]
            is_strong[is_strong] = shared > AN_EFFECT
        return is_strong

    def refit(self) -> Adjustment | None:
        """With the confounded factors as covariates, the worst first, until none is left."""
        study, factors, fitted = self._study, np.flatnonzero(self.is_confounded), self._adjustment
        for _ in range(min(len(factors), _MOST_REFITTED)):
            shared = self._statistics(factors, fitted)[1]
            if shared.max() <= AN_EFFECT:
                break
            (codes,) = study.calls.unpack([worst := factors[shared.argmax()]])
            wider = fitted.with_category(study.factors[worst].name, codes, study.outcome)
            # A fit that misses only a few samples leaves nothing to screen.
            if not (wider and residual_labels(study, wider).fold_weights.all()):
                break
            fitted = wider
        return None if fitted is self._adjustment else fitted

    def _statistics(self, factors: Integers, fitted: Adjustment) -> tuple[Floats, Floats]:
        """Each factor's χ² in the residuals of a fit, and the part of it along the covariates."""
        residuals, columns = standardised(fitted.fit.residuals)[0], self._adjustment.columns
        centred = np.column_stack([residuals - residuals.mean(), columns - columns.mean(axis=0)])
        values = fitted.of_all_samples(np.column_stack([np.ones(len(centred)), centred]))
        calls, products = self._study.calls, np.empty((len(factors), centred.shape[1]))
        for rows in row_blocks(len(factors), 1, _FACTORS_AT_ONCE):
            sums = cell_sums(calls, factors[rows, None], values)
            means, levels = sums[:, 1:2] / np.maximum(sums[:, :1], 1), calls.levels[factors[rows]]
            products[rows] = np.add.reduceat(means * sums[:, 1:], np.cumsum(levels) - levels)
        return products[:, 0], np.square(whitened(self._triangle, products[:, 1:])).sum(axis=1)

    @functools.cached_property
    def _triangle(self) -> Floats:
        return eliminated_products(self._adjustment.columns)
