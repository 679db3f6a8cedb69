"""How far shuffled folds can move a training score from the whole sample's.

docs/algorithm.md derives both bounds. They fail, for any combination and fold of a search, with
a chance of at most RISK.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Floats, Integers, distinct_rows
from mdrtool.inference.labels import Labels
from mdrtool.kernels.search.layout import CASE, CONTROL, Design, FoldMargin

RISK = 1e-6
_N_CORNERS = 4  # the cases of the centred bound that missing calls make
# What the cells of a table without any effect usually add to the exponent of either bound.
_NOISE, _TILTED_NOISE = 2, 1
_NOISE_OF_A_CELL = 0.17  # at the least rate. A higher one leaves fewer cells in doubt.
# Multiples of the rate that is best for normal sums. Heavy samples make a larger one better.
_STRETCHES = np.array([1, 1.1, 1.25, 1.5, 1.8])
# Those for the tilted bound, as multiples of the least that could rule out an empty table.
_TILTS = 2 ** np.linspace(0.03, 2, 40)
# The shares of the heavier class that it may take as held out, as multiples of the true one.
_THINNINGS = np.array([1, 0.85, 0.72, 0.6])[:, None]
# Over its standard deviation, this bounds the chance of any value of a sum of yes-or-no trials.
_MOST_LIKELY = 0.47
# The shares of the samples that a rule's cells may hold.
_SHARES = 2.0 ** -np.arange(1, 9)[:, None]
# The tilted bound is the closer one where a class weighs less than this share of the other.
_UNEQUAL = 0.8
# A bound whose offset is this many times that of ideal folds rules out too little to be of use.
_WIDEST = 1.5
# With families, the bound holds if no fold exceeds its share by more than so many samples.
_SLACK = 2
# The smallest lots get their exact moments, as far as so many terms and floats reach.
_MOST_TERMS, _MOST_EXPONENT = 500_000, 500


class _Thinned(NamedTuple):
    """Independent trials that hold out a lot's samples, given that they hold out so many."""

    shares: Floats  # [thinning, 1]: the chance of each trial
    sizes: Integers  # [kind of lot]
    copies: Integers
    surprises: Floats  # [thinning, 1, kind]: −ln of the chance of that many, in the worst fold

    @classmethod
    def of(cls, held: Integers, sizes: Integers, copies: Integers) -> _Thinned:
        shares = _THINNINGS * (held / sizes).max()
        inner = np.clip(shares, 1e-9, 1 - 1e-9)[..., None]
        chances = held * np.log(inner) + (sizes - held) * np.log1p(-inner)
        chances += _log_choose(sizes, held)
        return cls(shares, sizes, copies, -chances.min(axis=1, keepdims=True))

    def bound(self, steps: Floats) -> tuple[Floats, Floats]:
        """[thinning, step]: what a sample of a rule takes from the exponent, and what is added."""
        kept = np.maximum(self.shares + (1 - self.shares) * np.exp(-steps), 1e-300)
        tilted = self.shares / kept
        spreads = np.minimum(self.shares * (1 - self.shares), tilted * (1 - tilted))[..., None]
        likeliest = _MOST_LIKELY / np.sqrt(np.maximum(spreads * self.sizes, _MOST_LIKELY**2))
        # Without thinning, negative association makes the condition free.
        return -np.log(kept), (self.surprises + np.log(likeliest)) @ self.copies * (_THINNINGS < 1)


class Margins:
    """Without one that `is_useful`, every table is counted by fold."""

    def __init__(
        self, labels: Labels, design: Design, n_combinations: int, has_missing: bool
    ) -> None:
        self._weights, trained = design.weights, design.sizes[-1] - design.sizes[:-1]
        controls, cases = trained.min(axis=0).astype(float).tolist()
        self._least, self._none = (controls, cases), FoldMargin(0.0, 0.0, (controls, cases))
        self.is_useful = False
        if labels.lots is None or design.by_likelihood:
            return
        if labels.relatives:
            self._bound_families(labels, design, n_combinations)
            return
        is_unequal = min(self._weights) < _UNEQUAL * max(self._weights)
        self._is_tilted = is_unequal and not labels.is_weighted
        n_bounds = _N_CORNERS if has_missing and not self._is_tilted else 1
        self._exponent = math.log(n_combinations * len(trained) * n_bounds / RISK)

        # Arrays run over folds, and over the kinds of lots.
        classes, weights, sizes, held = _lots(labels, len(trained))
        firsts, kinds = distinct_rows(np.column_stack([classes, weights, held.T]))
        classes, weights, sizes = classes[firsts], weights[firsts], sizes[firsts]
        held, copies = held[:, firsts], np.bincount(kinds)
        due = (design.sizes[:-1] / design.sizes[-1])[:, classes] * sizes
        steps = np.take(design.weights, classes) * weights / trained[:, classes]
        spreads = _spreads(held, sizes)
        self._deviation = math.sqrt((steps * steps * spreads @ copies).max())
        if not self._deviation:
            return
        rates = _STRETCHES * math.sqrt(2 * (self._exponent + _NOISE)) / self._deviation
        tilts = rates[:, None, None] * steps
        moments = _log_moments(tilts, due, held, spreads)
        moments = np.minimum(moments, _exact_log_moments(tilts, due, held, sizes))
        self._rates, self._offsets = rates, self._exponent + moments @ copies
        self.is_useful = bool(self._offsets[0].max() < _WIDEST * 2 * self._exponent)
        self._most_trained, self._totals = trained.max(axis=0), design.sizes[-1]
        self._light = CONTROL if self._weights[CASE] > self._weights[CONTROL] else CASE
        is_light = classes == self._light
        self._seldom = (held / sizes)[:, is_light].min()
        self._heavy = _Thinned.of(held[:, ~is_light], sizes[~is_light], copies[~is_light])

    def _bound_families(self, labels: Labels, design: Design, n_combinations: int) -> None:
        """The shuffle moves the folds' sizes, so all that sets λ is taken from equal ones."""
        assert labels.relatives and labels.relatives.lots is not None
        n_folds, totals = len(design.sizes) - 1, design.sizes[-1]
        shortfalls = design.sizes[:-1] - totals / n_folds  # of the training samples
        least = totals * (1 - 1 / n_folds) - _SLACK * labels.weights.max()
        if shortfalls.max() > _SLACK * labels.weights.max() or least.min() <= 0:
            return
        self._is_tilted, worth = False, np.array(design.weights) / least
        exponent = math.log(n_combinations * n_folds * _N_CORNERS / RISK)
        classes, weights, sizes, held = _lots(labels, n_folds)
        steps, due = worth[classes] * weights, sizes / n_folds
        # A fold holds one family of each lot, or an empty place.
        ranges = (labels.relatives.lots * worth).sum(axis=1)
        ones = np.ones(len(ranges))

        def offset(rate: float, held: np.ndarray, drifts: np.ndarray | float) -> float:
            alone = _log_moments(rate * steps, due, held, _spreads(held, sizes)).sum(axis=-1)
            related = _log_moments(rate * ranges, ones, ones, ones / 4).sum()
            return float(exponent + related + (alone + rate * drifts).max())

        variance = (steps * steps * _spreads(due, sizes)).sum() + (ranges * ranges).sum() / 4
        rates = (_STRETCHES * math.sqrt(2 * (exponent + _NOISE) / variance)).tolist()
        rate = min(rates, key=lambda own: (offset(own, due, 0.0) + _NOISE) / own)
        drifts = (steps * (held - due) * (classes == CONTROL)).sum(axis=1)
        drifts += (np.maximum(shortfalls * np.where(np.arange(2) == CASE, 1, -1), 0) * worth).sum(1)
        self._rates, self._offsets = np.array([rate]), np.array([[offset(rate, held, drifts)]])
        self._least = least[0], least[1]
        self.is_useful = offset(rates[0], held, drifts) < _WIDEST * 2 * exponent

    def at(self, bars: Floats, n_cells: int) -> FoldMargin:
        """The bound that rules out the most, given the folds' best scores."""
        if not self.is_useful or bars.min() <= 0:
            return self._none
        if self._is_tilted:
            return self._tilted(float(bars.min()))
        rates, offsets = self._rates, self._offsets.max(axis=1)
        best = ((offsets + _NOISE_OF_A_CELL * n_cells * rates[0] / rates) / rates).argmin()
        bar = (bars + (offsets[best] - self._offsets[best]) / rates[best]).min()
        return FoldMargin(float(rates[best]), float(offsets[best]), self._least, float(bar))

    def _tilted(self, bar: float) -> FoldMargin:
        """With the rate that leaves cells without an effect the most deviations short."""
        light, least = self._light, self._none.least_trained
        rates = _TILTS * (self._exponent + _TILTED_NOISE) / bar
        untilted = rates * self._weights[light] / least[light]
        gains = untilted + np.log(1 - self._seldom + self._seldom * np.exp(-untilted))
        steps = rates * self._weights[1 - light] / self._most_trained[1 - light]
        losses, offsets = self._heavy.bound(steps)
        if losses.min() <= 0:
            return self._none
        n_light, n_heavy = self._totals[[light, 1 - light]]
        offsets, shares = offsets + self._exponent, _SHARES[..., None]
        room = rates * bar - offsets - _TILTED_NOISE - shares * (gains * n_light - losses * n_heavy)
        deviations = room / np.sqrt(shares * (gains**2 * n_light + losses**2 * n_heavy))
        options = np.array(np.broadcast_arrays(rates, offsets, gains, untilted, losses))
        rate, offset, *rest = options.reshape(5, -1)[:, deviations.min(axis=0).argmax()].tolist()
        return FoldMargin(rate, offset, least, bar, *rest)


def _lots(labels: Labels, n_folds: int) -> tuple[Integers, Integers, Integers, Integers]:
    """Each lot's class, weight and size, and its samples in each fold. Relatives are in none."""
    assert labels.lots is not None
    rows = np.column_stack([labels.lots, labels.is_case, labels.weights])[labels.lots >= 0]
    firsts, lots = distinct_rows(rows)
    places = labels.folds[labels.lots >= 0] * len(firsts) + lots
    held = np.bincount(places, minlength=n_folds * len(firsts)).reshape(n_folds, -1)
    return rows[firsts, 1], rows[firsts, 2], np.bincount(lots), held


def _spreads(held: np.ndarray, sizes: Integers) -> np.ndarray:
    return np.where(held < sizes, held * (1 - (held - 1) / sizes), 0) / 4


def _log_moments(
    steps: np.ndarray, due: np.ndarray, held: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """At least ln E exp(step · (due · share − held ones)), whatever share of a lot are ones."""
    by_variance = steps * np.maximum(due - held, 0) + steps * steps * spreads / 2
    # The same for draws with replacement, at the share for which it is largest.
    falls = -np.expm1(-np.clip(steps, 1e-9, 30))
    shares = np.clip((1 - held * falls / np.maximum(steps * due, 1e-300)) / falls, 0, 1)
    return np.minimum(by_variance, steps * due * shares + held * np.log1p(-shares * falls))


def _log_choose(n: Integers, k: Integers) -> Floats:
    """Minus infinity where there is no such choice."""
    factorials = np.append(0, np.log(np.arange(1, np.max(n) + 1)).cumsum())
    inner = np.clip(k, 0, n)
    return np.where(k == inner, factorials[n] - factorials[inner] - factorials[n - inner], -np.inf)


def _exact_log_moments(steps: Floats, due: Floats, held: Integers, sizes: Integers) -> Floats:
    """As `_log_moments`, by trying every number of ones. Infinite where that is not done."""
    moments = np.full(steps.shape, np.inf)
    lots = np.column_stack([np.tile(sizes, len(held)), held.ravel()])
    firsts, kinds = distinct_rows(lots)
    terms = (lots[firsts] + 1).prod(axis=1)
    by_cost = np.argsort(terms, kind="stable")
    for kind in by_cost[terms[by_cost].cumsum() <= _MOST_TERMS]:
        size, count = lots[firsts[kind]]
        are_own = (kinds.reshape(held.shape) == kind) & (steps.max(axis=0) * count < _MOST_EXPONENT)
        ones, drawn, own = np.arange(size + 1), np.arange(count + 1)[:, None], steps[:, are_own]
        ways = _log_choose(ones, drawn) + _log_choose(size - ones, count - drawn)
        chances = np.exp(ways - _log_choose(size, count))
        falls = np.log(np.exp(-own[..., None] * drawn[:, 0]) @ chances)
        moments[:, are_own] = (falls + (own * due[are_own] / size)[..., None] * ones).max(axis=2)
    return moments
