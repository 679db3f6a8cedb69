"""Differential missingness: its test, and equal call rates for the analyses that it misleads.

In a small study with few cases, --test-missing keeps factors whose call rates differ severalfold.
Permutations spread one class's missing calls over both, which changes the noise in each class's
counts. A search's score allows for that only under the joint rule, with classes and samples of
equal weight, and the trees' importance does not.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdrtool.arrays import Floats, Integers, Mask
from mdrtool.calls import Calls
from mdrtool.inference.exact import exact_p, log_factorials
from mdrtool.inference.tails import chi_square_quantile, chi_square_tail
from mdrtool.randomness import raw_bits, shuffled
from mdrtool.study import Covariate, Study
from mdrtool.wording import counted, listed

if TYPE_CHECKING:
    from mdrtool.inference.labels import Labels

_LOG = logging.getLogger(__name__)

# Once a study has shown differential missingness, less evidence will do for its other factors.
_LEVEL, _DOUBTFUL = 0.05, 0.1
_MOST_LEVELS = 200  # of a covariate: more than any analysis takes


def study_wide_level(study: Study) -> float:
    """Under which some factor's p-value falls in one clean study of 100."""
    return 0.01 / max(len(study.factors), 1)


def missingness_p(study: Study, most: float = 1) -> Floats:
    """Each factor's test of differential missingness. A p-value far above `most` may be given as 1.

    Call rates that follow only the covariates or strata do no harm, and do not count.
    """
    if study.covariates or study.strata:
        p_values = _adjusted_p(study, study.is_case.astype(float), most)
    else:
        missing = study.calls.count_missing(np.array([~study.is_case, study.is_case]))
        p_values = call_rate_p(missing, study.n_controls, study.n_cases)
    if not study.outcome.has_classes:
        # A trait's two halves do not show calls that fail at its extremes.
        p_values = np.minimum(p_values, _adjusted_p(study, study.outcome.values, most))
        p_values = np.minimum(2 * p_values, 1)
    return p_values


def fakes_association(study: Study) -> Mask:
    """For each factor, whether calls that are lost by genotype would explain its association.

    Its call rate must differ somewhat, it must be associated alone, and a third of its χ² must
    go if the missing calls count as one of its values. Calls lost at random seldom do that.
    """
    calls, fakes = study.calls, np.zeros(len(study.factors), bool)
    if (residuals := _residuals(study.outcome.values, _least_squares(study))) is None:
        return fakes
    digits = _Digits.of(residuals)
    n_lost, lost = digits.sums(calls.count_missing(digits.groups))
    factors = np.flatnonzero(lost**2 > chi_square_quantile(_DOUBTFUL, 1) * n_lost)
    sizes, sums = digits.sums(calls.tallies(factors, digits.groups))
    levels, n_lost, lost = calls.levels[factors], n_lost[factors], lost[factors]
    starts, terms = np.cumsum(levels) - levels, sums**2 / np.maximum(sizes, 1)
    total = np.add.reduceat(terms, starts)
    observed = total - lost**2 / np.maximum(study.n_samples - n_lost, 1)
    with_lost = (sums + lost.repeat(levels)) ** 2 / (sizes + n_lost.repeat(levels))
    least = total + np.minimum.reduceat(with_lost - terms, starts)
    is_associated = chi_square_tail(observed, np.maximum(levels - 1, 1)) < _DOUBTFUL
    fakes[factors] = is_associated & (3 * least < 2 * observed)
    return fakes


class _Digits(NamedTuple):
    """Five binary digits of the residuals give their rough sums by counting bits."""

    groups: Mask  # [digit and then everyone, sample]
    values: Floats  # [the same]

    @classmethod
    def of(cls, residuals: Floats) -> _Digits:
        step, places = np.ptp(residuals) / 31, np.arange(6)
        whole = np.rint((residuals - residuals.min()) / step).astype(np.int64)
        groups = (whole + 32 >> places[:, None] & 1).astype(bool)
        return cls(groups, step * np.append(1 << places[:-1], -whole.mean()))

    def sums(self, counts: Integers) -> tuple[Integers, Floats]:
        """The samples and their residuals, from counts [row, group]."""
        return counts[:, -1], (counts * self.values).sum(axis=1)


def _residuals(outcome: Floats, fitted: Callable[[Floats], Floats]) -> Floats | None:
    """Of variance 1. None if the covariates leave nothing."""
    outcome = _near_one(outcome)
    residuals = outcome - fitted(outcome)
    return None if residuals.std() < 1e-6 * outcome.std() else residuals / residuals.std()


def _adjusted_p(study: Study, outcome: Floats, most: float) -> Floats:
    calls, p_values, fitted = study.calls, np.ones(len(study.factors)), _least_squares(study)
    if (residuals := _residuals(outcome, fitted)) is None:
        return p_values
    digits = _Digits.of(residuals)
    n_missing, rough = digits.sums(calls.count_missing(digits.groups))
    # The margins allow for residuals that are skewed, and that vary more in some groups.
    needed = chi_square_quantile(most, 1)
    variances = fitted(residuals**2)
    for factor in np.flatnonzero(rough**2 > needed / 4 * n_missing):
        is_missing = calls.unpack([factor])[0] == calls.levels[factor]
        score = residuals[is_missing].sum()
        # This variance is that below or a little less, and needs no fit.
        if score**2 <= needed / 2 * variances[is_missing].sum():
            continue
        rates = fitted(is_missing.astype(float)).clip(0)
        if score**2 > max(needed / 2 * (rates * residuals**2).sum(), 1e-12):
            p_values[factor] = _score_p(abs(score), np.sign(score) * residuals, rates)
    return p_values


def _least_squares(study: Study) -> Callable[[Floats], Floats]:
    """What the strata and covariates predict of a value for each sample."""
    strata = study.strata.values if study.strata else np.zeros(study.n_samples, np.int64)
    sizes = np.bincount(strata)[strata]

    def means(values: Floats) -> Floats:
        return np.bincount(strata, values)[strata] / sizes

    basis: list[Floats] = []

    def fitted(values: Floats) -> Floats:
        return sum((term * (term * values).sum() for term in basis), means(values))

    for term in (term for covariate in study.covariates for term in _terms(covariate)):
        rest = term - fitted(term)
        if rest.std() > 1e-6 * term.std() > 0:
            basis.append(rest / math.sqrt((rest * rest).sum()))
    return fitted


def _terms(covariate: Covariate) -> Floats:
    values, n_levels = covariate.values, min(len(covariate.levels), _MOST_LEVELS)
    terms = values == np.arange(n_levels)[:, None] if n_levels else _near_one(values)[None]
    return np.asarray(terms, float)


def _near_one(values: Floats) -> Floats:
    """Centred, and in units whose squares neither vanish nor overflow."""
    deviations = (values - values[0]) / (np.ptp(values) or 1)
    return np.asarray(deviations - deviations.mean())


def _score_p(score: float, residuals: Floats, rates: Floats) -> float:
    """For the sum of the residuals of the samples without a call, which fail at these rates.

    A normal tail would be far too thin for a few missing calls in a rare class. This is the
    likelihood ratio of a Poisson regression on the residuals, at the best of a series of slopes.
    """
    slope, gain = min(1.5 * score / (rates * residuals**2).sum(), 15 / residuals.max()), -math.inf
    while True:
        tilts = slope * residuals
        last, gain = gain, slope * score - ((np.expm1(tilts) - tilts) * rates).sum()
        if not gain > last:
            return float(chi_square_tail(2 * last, 1))
        slope *= 0.8


def call_rate_p(missing: Integers, n_controls: int, n_cases: int) -> Floats:
    """Fisher's exact test of the missing calls, of shape (factors, class), against the class."""
    log_factorial = log_factorials(max(n_controls, n_cases))

    def log_weights(total: int) -> Floats:
        cases = np.arange(max(0, total - n_controls), min(total, n_cases) + 1)
        cells = [cases, n_cases - cases, total - cases, n_controls - total + cases]
        return np.asarray(-log_factorial[cells].sum(axis=0))

    total = missing.sum(axis=1)
    observed = missing[:, 1] - np.maximum(0, total - n_controls)
    return exact_p(total[:, None], observed, log_weights)


class Equalised(NamedTuple):
    study: Study
    set_aside: dict[str, Any] | None = None  # for the run record


def equalise_call_rates(study: Study, seed: int, labels: Labels | None = None) -> Equalised:
    """At factors with differential missingness, a sample also loses the calls that its match lacks.

    Its match is a random sample of the other class in its stratum. One match serves for all
    factors, because calls often fail together. Given weighted labels, their classes and groups
    take the place of the study's.
    """
    if not (factors := _to_equalise(study)):
        return Equalised(study)
    is_case, groups = study.is_case, study.strata.values if study.strata else 0
    if labels and labels.is_weighted:
        is_case, groups = labels.is_case, labels.groups
    calls = study.calls
    bits, matches, n_lost = calls.bits.copy(), _matches(2 * groups + is_case, seed), 0
    for factor in factors:
        codes, levels = calls.unpack([factor]), int(calls.levels[factor])
        is_lost = (codes[0, matches] == levels) & (codes[0] != levels)
        codes[0, is_lost], n_lost = levels, n_lost + int(is_lost.sum())
        first, stop = calls.first_row[factor : factor + 2]
        bits[first:stop] = Calls.pack(codes, levels).bits
    names = study.names(factors)
    _LOG.warning(
        f"Differential missingness would mislead this analysis, so it sets aside "
        f"{counted(n_lost, 'call')} of {counted(len(names), 'factor')} at random: {listed(names)}."
    )
    equalised = replace(study, calls=replace(calls, bits=bits))
    return Equalised(equalised, {"n_calls": n_lost, "factors": names})


def _to_equalise(study: Study) -> list[int]:
    if study.equalised is not None:
        return [place for place, own in enumerate(study.factors) if own.name in study.equalised]
    level = study_wide_level(study)
    if study.has_even_call_rates or not (missingness_p(study, level) < level).any():
        return []
    return np.flatnonzero(missingness_p(study, _LEVEL) < _LEVEL).tolist()


def _matches(groups: Integers, seed: int) -> Integers:
    """The smaller class is dealt out again and again. Without the other class, each is its own.

    The last bit of a sample's group is its class.
    """
    order = shuffled(len(groups), raw_bits(seed, "gaps"))
    order = order[np.argsort(groups[order], kind="stable")]
    own, sizes = groups[order], np.bincount(groups, minlength=groups.max() + 2)
    starts, n_others = np.cumsum(sizes) - sizes, sizes[own ^ 1]
    places = np.arange(len(order)) - starts[own]
    # Reversed, or two samples would be each other's match and have the same missing calls.
    places = np.where(own & 1, places, -1 - places) % np.maximum(n_others, 1)
    matches = np.zeros_like(order)
    matches[order] = np.where(n_others, order.take(starts[own ^ 1] + places, mode="clip"), order)
    return matches
