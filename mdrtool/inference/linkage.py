"""Whether the SNPs of a combination may be two tags of one variant, which mimic an interaction."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdrtool.arrays import Floats, Mask, distinct_rows, row_blocks
from mdrtool.calls import SNP_LEVELS
from mdrtool.inference.adjustment import Adjustment
from mdrtool.inference.cells import cell_sums
from mdrtool.inference.clustering import ld_inflation
from mdrtool.inference.regression import eliminated_products, whitened
from mdrtool.study import Study

LINKED_DISTANCE, LINKED_R_SQUARED = 1_000_000, 0.1
_SIGNIFICANT = 6.63  # n·r² is χ² with one degree of freedom, and passes this once in 100 times
_PAIRS_AT_ONCE = 1 << 14


class Linkage:
    """LD is judged in the controls, since a true interaction correlates its SNPs in the cases.

    In a common disease it does so in the controls too, but with the other sign. A trait has no
    such classes, and is judged in all samples.
    """

    def __init__(self, study: Study, adjustment: Adjustment | None = None) -> None:
        self._study, self._adjustment = study, adjustment

    def linked(self, combinations: NDArray[Any]) -> Mask:
        """Whether two SNPs of each combination lie close together or are in LD."""
        places = list(itertools.combinations(range(combinations.shape[1]), 2))
        pairs = combinations[:, np.array(places, np.intp).reshape(-1, 2)].reshape(-1, 2)
        firsts, kinds = distinct_rows(pairs)
        linked = np.empty(len(firsts), bool)
        for rows in row_blocks(len(firsts), 1, _PAIRS_AT_ONCE):
            linked[rows] = self._linked_pairs(pairs[firsts[rows]])
        return np.asarray(linked[kinds].reshape(len(combinations), len(places)).any(axis=1))

    def _linked_pairs(self, pairs: NDArray[Any]) -> Mask:
        places, own = np.unique(pairs, return_inverse=True)
        factors, own = [self._study.factors[place] for place in places], own.reshape(-1, 2).T
        are_snps = np.array([factor.is_snp for factor in factors])[own].all(axis=0)
        one, other = np.array([factor.chromosome or "" for factor in factors])[own]
        first, second = np.array([factor.position for factor in factors], float)[own]
        are_known = (one != "") & (other != "")
        linked = are_snps & are_known & (one == other) & (abs(first - second) <= LINKED_DISTANCE)
        if len(rows := np.flatnonzero(are_snps & ~linked)):
            correlations, sizes = self._correlations(pairs[rows])
            squares = correlations[0] * correlations[0]
            # Only structure that the covariates miss, or a misplaced SNP, links two chromosomes.
            least = LINKED_R_SQUARED * (are_known & (one != other))[rows]
            agree = (correlations * correlations[0] >= 0).all(axis=0)
            linked[rows] = agree & (sizes[0] * squares > _SIGNIFICANT) & (squares > least)
        return np.asarray(linked)

    def _correlations(self, pairs: NDArray[Any]) -> tuple[Floats, Floats]:
        """Of the dosages given the covariates, and the samples behind them: each [class, pair].

        A missing call counts as its SNP's mean.
        """
        calls, (snps, own) = self._study.calls, np.unique(pairs, return_inverse=True)
        (one, other), results = own.reshape(-1, 2).T, []
        members = np.zeros((calls.n_samples, 4))  # so many columns are the quickest
        for place, (values, _) in enumerate(self._classes):
            members[:, place] = values[:, 0]
        by_class = cell_sums(calls, pairs, members).T.reshape(4, -1, SNP_LEVELS, SNP_LEVELS)
        for (values, triangle), tables in zip(self._classes, by_class.copy(), strict=False):
            sums = cell_sums(calls, snps[:, None], values).reshape(len(snps), SNP_LEVELS, -1)
            counts, codes = sums[:, :, 0], np.arange(SNP_LEVELS)
            dosages = codes - ((counts * codes).sum(1) / np.maximum(counts.sum(1), 1))[:, None]
            explained = whitened(triangle, (sums[:, :, 1:] * dosages[:, :, None]).sum(axis=1))
            totals = (counts * dosages * dosages).sum(axis=1)
            left = totals - (explained * explained).sum(axis=1)
            # A SNP that is conditioned on has nothing left, and is then correlated with none.
            spreads = np.sqrt(np.where(left > 1e-6 * totals, left, np.inf))
            products = (tables * dosages[one, :, None] * dosages[other, None]).sum(axis=(1, 2))
            products -= (explained[one] * explained[other]).sum(axis=1)
            sizes = tables.sum(axis=(1, 2)) - explained.shape[1]
            sizes /= ld_inflation(self._study.families, values[:, 0] > 0)
            results.append((products / (spreads[one] * spreads[other]), sizes))
        correlations, sizes = np.array(results).swapaxes(0, 1)
        return correlations, sizes

    @functools.cached_property
    def _classes(self) -> list[tuple[Floats, Floats]]:
        """For each class, 1 and the centred covariates in its samples, and their products."""
        study, adjustment = self._study, self._adjustment
        samples = np.flatnonzero(adjustment.is_informative if adjustment else [1] * study.n_samples)
        columns = adjustment.columns if adjustment else np.empty((len(samples), 0))
        labels, classes = study.is_case[samples] & study.outcome.has_classes, []
        for is_member in (labels == label for label in np.unique(labels)):
            own, values = columns[is_member], np.zeros((study.n_samples, 1 + columns.shape[1]))
            values[samples[is_member]] = np.column_stack([np.ones(len(own)), own - own.mean(0)])
            classes.append((values, eliminated_products(own)))
        return classes
