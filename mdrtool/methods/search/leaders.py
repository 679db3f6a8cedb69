"""The combinations worth keeping: the top rows, each fold's winner, and what a test may call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Floats, Mask
from mdrtool.inference.significance import LEVEL
from mdrtool.kernels.search.exact import LIKELIHOOD, PER_FOLD, SCORE, TRAIN_ERROR
from mdrtool.kernels.vectors import Array
from mdrtool.methods.search.space import Indices

# Of the interactions, and again of the associations, of one order. The strongest are kept.
MOST_KEPT = 50_000
# Only permutations can tell which likelihood ratio is significant, so the best few always stay.
CANDIDATES = 100
# What a combination's likelihood ratio says: nothing that a part does not, or something that
# chance may well explain, or more than chance is likely to give in the whole search.
EXPLAINED, CANDIDATE, OUTSTANDING = range(3)

_QUICK_TO_SORT = 1000


class Leaders(NamedTuple):
    """Evaluated combinations of one order. After `merge` the best come first."""

    combinations: Indices
    figures: Array
    novelty: Array  # of the likelihood ratios
    p_interactions: Floats  # 1 may stand for any that is not significant

    @classmethod
    def none(cls, order: int, n_folds: int) -> Leaders:
        figures = np.empty((0, PER_FOLD + 2 * n_folds))
        return cls(np.empty((0, order), np.int64), figures, np.empty(0, np.int8), np.empty(0))

    @property
    def training_scores(self) -> Array:
        return self.figures[:, PER_FOLD : (PER_FOLD + self.figures.shape[1]) // 2]

    @property
    def test_errors(self) -> Array:
        return self.figures[:, (PER_FOLD + self.figures.shape[1]) // 2 :]

    def fold_winners(self) -> Indices:
        """For each fold, the row that is first in the file among those that train best."""
        wins = self._wins()
        rows = np.flatnonzero(wins.any(axis=1))
        rows = rows[np.lexsort(self.combinations[rows].T[::-1])]
        return rows[wins[rows].argmax(axis=0)]

    def interactions(self) -> Indices:
        """The rows that say more than their parts, the clearest first."""
        return self._by_likelihood(self.p_interactions <= LEVEL, self.p_interactions)[:MOST_KEPT]

    def associations(self) -> Indices:
        """The rows of high likelihood ratio that no part explains, the highest first."""
        ratios, is_novel = self.figures[:, LIKELIHOOD], self.novelty != EXPLAINED
        is_high = ratios >= _nth(ratios[is_novel], CANDIDATES)
        rows = self._by_likelihood((is_novel & is_high) | (self.novelty == OUTSTANDING))
        is_kept = (self.novelty[rows] == OUTSTANDING) | (np.arange(len(rows)) < CANDIDATES)
        return rows[is_kept][:MOST_KEPT]

    def likeliest(self) -> Indices:
        """The row of the highest likelihood ratio, whatever explains it."""
        ratios = self.figures[:, LIKELIHOOD]
        return self._by_likelihood(ratios == ratios.max(initial=0))[:1]

    def holdout_errors(self) -> list[float]:
        """The error of each fold's winner on that fold, which had no part in choosing it."""
        return self.test_errors[self.fold_winners()].diagonal().tolist()

    def consistency(self) -> Indices:
        """For each row, the folds in which nothing trains better."""
        return self._wins().sum(axis=1)

    def merge(self, others: Sequence[Leaders], top: int) -> Leaders:
        if not any(len(other.combinations) for other in others):
            return self
        both = Leaders(*map(np.concatenate, zip(self, *others, strict=True)))
        scores, is_kept = both.figures[:, SCORE], np.zeros(len(both.figures), bool)
        for rows in (
            both.fold_winners(),
            both.interactions(),
            both.associations(),
            both.likeliest(),
        ):
            is_kept[rows] = True
        rows = np.flatnonzero(is_kept | (scores >= _nth(scores, top)))
        keys = (*both.combinations[rows].T[::-1], both.figures[rows, TRAIN_ERROR], -scores[rows])
        ranked = rows[np.lexsort(keys)]
        is_kept[ranked[:top]] = True
        ranked = ranked[is_kept[ranked]]
        return Leaders._make(column.take(ranked, axis=0) for column in both)

    def bar(self, top: int) -> Floats:
        """Each fold's best, the last row's score, the best ratio, the last candidate's and kept."""
        ratios = self.figures[:, LIKELIHOOD]
        candidates = ratios[self.novelty != EXPLAINED]
        lasts = [_nth(self.figures[:, SCORE], top), _nth(ratios, 1)]
        lasts += [_nth(candidates, CANDIDATES), _nth(candidates, MOST_KEPT)]
        return np.append(self.training_scores.max(axis=0, initial=-np.inf), lasts)

    def _wins(self) -> Array:
        return self.training_scores == self.training_scores.max(axis=0)

    def _by_likelihood(self, is_chosen: Mask, *first_keys: Floats) -> Indices:
        rows = np.flatnonzero(is_chosen)
        keys = (*self.combinations[rows].T[::-1], -self.figures[rows, LIKELIHOOD])
        return rows[np.lexsort((*keys, *(key[rows] for key in first_keys)))]


def _nth(values: Floats, count: int) -> float:
    return float(np.partition(values, -count)[-count]) if len(values) >= count else -np.inf


class Standings:
    """Leaders that take in newcomers, and the bar that follows from them.

    A merge sorts all rows, so a long list waits for newcomers in proportion to its length.
    """

    def __init__(self, order: int, n_folds: int, top: int) -> None:
        self._top, self._leaders = top, Leaders.none(order, n_folds)
        self._waiting: list[Leaders] = []
        self._n_waiting = 0
        self.bar = self._leaders.bar(top)

    def add(self, newcomers: Leaders) -> None:
        self._waiting.append(newcomers)
        self._n_waiting += len(newcomers.combinations)
        if self._n_waiting + _QUICK_TO_SORT > len(self._leaders.combinations):
            self.leaders()

    def leaders(self) -> Leaders:
        if self._n_waiting:
            self._leaders = self._leaders.merge(self._waiting, self._top)
            self.bar = self._leaders.bar(self._top)
        self._waiting, self._n_waiting = [], 0
        return self._leaders
