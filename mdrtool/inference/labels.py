"""The outcome as a search sees it."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Floats, Integers, Mask, distinct_rows
from mdrtool.errors import DataError
from mdrtool.inference.adjustment import Adjustment, is_uniform
from mdrtool.inference.families import blocks_of, families_of
from mdrtool.inference.folds import (
    FEWEST_IN_A_GROUP,
    FoldSettings,
    are_few,
    assign_folds,
    family_folds,
    fold_sizes,
    shuffled_lots,
)
from mdrtool.inference.permutations import Blocks, Permutations
from mdrtool.study import Families, Study
from mdrtool.wording import counted

_LOG = logging.getLogger(__name__)


# A search takes as long as its weights are large, and counts exactly up to this total.
_MEAN_WEIGHT, _MOST_WEIGHT = 10, 2**24 - 8
_MOST_BINS = 10
_MOST_FIXED = 0.6  # beyond which a true effect outdoes the noise in the permutations too
_PARTS_OF_A_BIN = 4  # where like families are placed in parts, and need not fill every fold


class Relatives(NamedTuple):
    """What families add to the labels. Their members are in no lot of samples, which −1 says."""

    families: Integers  # the number of each sample's
    blocks: Blocks
    lots: Integers | None  # [lot of families, class]: the greatest weight that one of them has


class Labels(NamedTuple):
    """For each sample: its class, what it counts for, its fold, and where its label may move."""

    is_case: Mask
    weights: Integers
    folds: Integers
    groups: Integers  # numbered from 0; each lies within one fold
    # Samples of one lot, class and weight were equally likely to get each other's folds.
    lots: Integers | None = None
    relatives: Relatives | None = None

    @classmethod
    def plain(cls, is_case: Mask, folds: Integers) -> Labels:
        return cls(is_case, np.ones(len(is_case), np.int64), folds, folds)

    @classmethod
    def unfolded(cls, is_case: Mask, weights: Integers) -> Labels:
        """For tables of the whole sample. The two folds mean nothing."""
        folds = np.arange(len(is_case)) % 2
        return cls(is_case, weights, folds, folds, 0 * folds)

    @property
    def blocks(self) -> Blocks:
        """For `Permutations`. The groups alone would move one relative without the others."""
        return self.relatives.blocks if self.relatives else Blocks.within(self.groups)

    def permutations(self, seed: int) -> Callable[[int], Labels]:
        """For each number, the labels with the classes and weights moved together."""
        outcomes = Permutations(2 * self.weights + self.is_case, self.blocks, seed)

        def permuted(number: int) -> Labels:
            both = outcomes.outcome(number)
            return self._replace(is_case=both & 1 > 0, weights=both >> 1)

        return permuted

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def signed_weights(self) -> Integers:
        """Negative in the lower class."""
        return np.where(self.is_case, self.weights, -self.weights)

    @property
    def scales(self) -> tuple[float, float]:
        """For each class, the samples that a unit of weight is worth: Kish's effective number.

        So scaled, a table of weights varies by chance as much as one of counts.
        """
        weights = self.weights.astype(float)
        sums, squares = (np.bincount(self.is_case, own) for own in (weights, weights * weights))
        controls, cases = (sums / squares).tolist()
        return controls, cases

    @property
    def fold_weights(self) -> Integers:
        """The weight of the controls and of the cases in each fold."""
        return fold_sizes(self.folds, self.is_case, self.weights)


def labels_of(study: Study, settings: FoldSettings, adjustment: Adjustment | None = None) -> Labels:
    """The study's own classes or, with an adjustment, the signs and sizes of its residuals."""
    if not (adjustment or study.strata or study.families):
        labels = Labels.plain(study.is_case, assign_folds(study.is_case, settings))
        return labels._replace(lots=shuffled_lots(0 * labels.folds, settings))
    ones = np.ones(study.n_samples, np.int64)
    strata = study.strata.values if study.strata else 0 * ones
    is_case, weights, bins, fitted = study.is_case, ones, ones, np.zeros(len(ones))
    if adjustment:
        is_case, weights = residual_labels(study, adjustment)[:2]
        fitted = _binned_predictors(study, adjustment)
        bins = _bins(fitted, 2 * strata + adjustment.is_informative, settings.folds)
    if study.families:
        labels = _with_families(study, settings, is_case, weights, strata, bins, fitted)
    else:
        folds = assign_folds(is_case, settings, weights, strata, study.outcome.classes)
        groups = _groups(strata, bins, folds)
        labels = Labels(is_case, weights, folds, groups, shuffled_lots(strata, settings))
    _log_labels(study, labels)
    return labels


def residual_labels(study: Study, adjustment: Adjustment) -> Labels:
    """The signs and sizes of the residuals."""
    residuals = adjustment.residuals
    is_case = study.outcome.classes_given(residuals)
    strata = study.strata.values if study.strata else np.zeros(study.n_samples, np.int64)
    order = np.lexsort((adjustment.predictors, strata, is_case))
    return Labels.unfolded(is_case, _whole_weights(np.abs(residuals), order))


def _groups(strata: Integers, bins: Integers, folds: Integers) -> Integers:
    return distinct_rows(np.column_stack([bins, strata, folds]))[1].astype(np.int64)


def _with_families(
    study: Study,
    settings: FoldSettings,
    is_case: Mask,
    weights: Integers,
    strata: Integers,
    bins: Integers,
    fitted: Floats,
) -> Labels:
    """Families swap only with those of a like mean of the fitted values."""
    assert study.families
    # The last bit of a bin says whether the sample is informative.
    families = families_of(study.families, 2 * strata + bins % 2, fitted)
    means = np.array([math.fsum(fitted[own.members]) / len(own.members) for own in families])
    spread = settings.folds if are_few(study.families, is_case, weights) else _PARTS_OF_A_BIN
    family_bins = _bins(means, np.zeros(len(means), np.int64), spread).tolist()
    kinds, numbers = np.zeros(study.n_samples, np.int64), dict[Hashable, int]()
    for family, own in zip(families, family_bins, strict=True):
        kinds[family.members] = numbers.setdefault((family.kind, own), len(numbers))
    folds, lots, family_lots = family_folds(
        is_case, settings, weights, strata, study.outcome.classes, study.families, kinds
    )
    batches = defaultdict(list)
    for family in families:
        batches[kinds[family.members[0]], folds[family.members[0]]].append(family)
    groups = _groups(strata, bins, folds)
    blocks = blocks_of(groups, list(batches.values()), bins)
    relatives = Relatives(study.families.numbers, blocks, family_lots)
    return Labels(is_case, weights, folds, groups, lots, relatives)


def count_unmoved(study: Study, labels: Labels) -> int:
    """The samples to which every permutation gives their own outcome."""
    return int(is_uniform(labels.blocks.orbits, study.outcome.distinctions).sum())


def fixed_share(labels: Labels, families: Families) -> float:
    """The share of the labels' variance that stays with the relatives in every permutation."""
    signed = labels.signed_weights - labels.signed_weights.mean()
    orbits = labels.blocks.orbits
    means = (np.bincount(orbits, signed) / np.bincount(orbits))[orbits]
    return float(np.square(means[families.is_related]).sum() / np.square(signed).sum())


def _whole_weights(sizes: Floats, order: Integers) -> Integers:
    """The sizes on a scale of whole numbers, each passing its rounding error on to the next.

    Rounded singly, all the controls of a population would err the same way, and in a large study
    that would bring the confounding back.
    """
    total = min(_MEAN_WEIGHT * np.count_nonzero(sizes), _MOST_WEIGHT)
    running = np.cumsum(sizes[order])
    weights = np.empty(len(sizes), np.int64)
    weights[order] = np.diff(np.rint(running * (total / running[-1])), prepend=0)
    return weights // np.gcd.reduce(weights)


def _bins(predictors: Floats, blocks: Integers, n_folds: int) -> Integers:
    """Quantile groups of the fitted value within each block. Equal values share one."""
    ranks = np.unique(predictors, return_inverse=True)[1]
    keys, sizes = blocks * len(blocks) + ranks, np.bincount(blocks)
    ordered = np.sort(keys)
    twice_middle = np.searchsorted(ordered, keys) + np.searchsorted(ordered, keys, "right")
    twice_middle -= 2 * (np.cumsum(sizes) - sizes)[blocks]
    counts = np.clip(sizes // (FEWEST_IN_A_GROUP * n_folds), 1, _MOST_BINS)
    return 2 * (twice_middle * counts[blocks] // (2 * sizes[blocks])) + blocks % 2


def _binned_predictors(study: Study, adjustment: Adjustment) -> Floats:
    """The fitted values, without the terms of all but one of the covariates that are factors too.

    Whatever the fit misses in a bin stays in every permutation. If the bins followed two factors
    that interact, each permuted search would find that pair, and outdo all other rows. The fit
    misses nothing of a single category, so the strongest stays, unless the strata are one.
    """
    terms, owners = adjustment.spread_terms, adjustment.owners
    is_left_out = adjustment.is_searched(study)
    searched = set(owners[is_left_out])
    names = [own.name for own in study.covariates if own.levels and own.name in searched]
    if names and not (study.strata and study.strata.name in searched):
        strongest = max(names, key=lambda name: terms[:, owners == name].sum(axis=1).var())
        is_left_out &= owners != strongest
    return adjustment.of_all_samples(np.where(is_left_out, 0, terms).sum(axis=1))


def _log_labels(study: Study, labels: Labels) -> None:
    if study.families and (share := fixed_share(labels, study.families)) > _MOST_FIXED:
        _LOG.warning(
            "Outcomes move only between relatives and between families of one shape. Here that "
            f"leaves {share:.0%} of their variance in place, so p_value has little power. Go by "
            "p_interaction, or --keep one sample of each family."
        )
    if not study.strata:
        return
    name, unmoved = study.strata.name, count_unmoved(study, labels)
    if unmoved == study.n_samples:
        raise DataError(
            f"No outcome can be permuted: it never varies within one fold of a stratum of {name}. "
            "Give --strata a column with larger groups, and keep each small one in a single fold."
        )
    n_strata = counted(len(np.unique(study.strata.values)), "value")
    _LOG.log(
        logging.WARNING if 2 * unmoved > study.n_samples else logging.INFO,
        f"Permutations stay within each of the {n_strata} of {name}, so that {unmoved:,} of the "
        f"{study.n_samples:,} outcomes cannot move.",
    )
