"""The one fit of the outcome on the covariates and strata, whose residuals are then searched."""

from __future__ import annotations

import itertools
import logging
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdrtool.arrays import Floats, Integers, Mask
from mdrtool.errors import DataError
from mdrtool.inference.regression import Fit, fit_linear, log_odds, regress, standardised
from mdrtool.outcomes import Outcome
from mdrtool.study import JOINT, Covariate, Study
from mdrtool.wording import counted, listed

_LOG = logging.getLogger(__name__)


MAX_TERMS = 200
_FEWEST_SAMPLES_PER_TERM = 5
# An intercept for each stratum of n samples inflates a logistic test by n / (n − 1), which doubles
# it for matched pairs. So only the largest strata get one.
_LARGE_STRATUM, _MOST_LARGE_STRATA = 50, 50
# If the fit leaves less than this share of the outcome's spread, nothing remains to search.
_EXPLAINED = 1e-3
_OUTLYING_DEVIATIONS = 10


class Adjustment(NamedTuple):
    """The fit covers the informative samples, and its columns repeat none of each other.

    Strata that have baselines keep their columns, as aliased, for what is not fitted by Cox.
    """

    is_informative: Mask
    columns: Floats  # [informative sample, term], of variance 1 whatever the covariates' units
    owners: NDArray[np.str_]  # [term]: the name of its covariate
    fit: Fit
    figures: dict[str, Any]  # for the run record
    strata: Integers | None = None  # [informative sample], if they have baselines
    spread_slopes: Floats | None = None  # if the fitted value does not tell a residual's spread

    @property
    def residuals(self) -> Floats:
        return self.of_all_samples(self.fit.residuals)

    @property
    def predictors(self) -> Floats:
        """The fitted values in rank. Equal covariates give equal bits, whatever the outcome."""
        return self.of_all_samples((self.columns * self.fit.slopes).sum(axis=1))

    def is_searched(self, study: Study) -> Mask:
        """For each term, whether its covariate is also a factor, or the cells of several."""
        names = {factor.name for factor in study.factors}
        # A factor's name may itself hold the sign, as in HLA-A*02.
        parts = (own.split(JOINT) for own in self.owners.tolist())
        heads = (itertools.accumulate(own, lambda *two: JOINT.join(two)) for own in parts)
        return np.array([not names.isdisjoint(own) for own in heads], bool)

    @property
    def spread_terms(self) -> Floats:
        """[informative sample, term]. Residuals vary alike where the sum of these is alike."""
        return self.columns * (
            self.fit.slopes if self.spread_slopes is None else self.spread_slopes
        )

    def with_category(self, name: str, codes: NDArray[Any], outcome: Outcome) -> Adjustment | None:
        """Fitted again with one more covariate, given for all samples. None if it explains all.

        Its columns may repeat earlier ones, so it serves for its residuals alone.
        """
        samples = np.flatnonzero(self.is_informative)
        terms = standardised(_indicators(codes[samples]))[0]
        columns, outcome = np.hstack([self.columns, terms]), outcome.of_samples(samples)
        if _explains_all(fit := regress(outcome, columns, self.strata), outcome):
            return None
        owners = np.append(self.owners, [name] * terms.shape[1])
        return self._replace(columns=columns, owners=owners, fit=fit, spread_slopes=None)

    def strata_of(self, is_chosen: Mask) -> Integers | None:
        """Of some of the informative samples, which are marked among all."""
        return None if self.strata is None else self.strata[is_chosen[self.is_informative]]

    def of_all_samples(self, values: Floats) -> Floats:
        """With zeros for the uninformative."""
        spread = np.zeros((len(self.is_informative), *values.shape[1:]))
        spread[self.is_informative] = values
        return spread


def adjust(study: Study) -> Adjustment | None:
    """None for a plain study of cases and controls."""
    if study.outcome.has_classes and not study.covariates and not study.strata:
        return None
    is_informative, uniform = _informative(study)
    samples = np.flatnonzero(is_informative)
    outcome = study.outcome.of_samples(samples)
    covariates = [covariate.of_samples(samples) for covariate in study.covariates]
    _check_size(covariates, len(samples))
    strata = study.strata and study.strata.of_samples(samples)
    owners, columns = _design(covariates, strata, outcome.values)
    baselines = strata.values if strata and outcome.has_baselines else None
    fit = regress(outcome, columns, baselines)
    _check_residuals(fit, outcome, owners)
    is_used = ~fit.is_aliased
    if strata and outcome.has_baselines:
        is_used |= (owners == strata.name) & columns.any(axis=0)
    redundant = _redundant(covariates, owners[is_used].tolist())
    figures = {
        "outcome_kind": study.outcome.name,
        "covariates": [own.name for own in covariates if own.name not in redundant],
        "strata": study.strata and study.strata.name,
        "redundant": redundant,
        "n_uniform_groups": len(uniform),  # their labels may be people's IDs
        "n_uninformative": study.n_samples - len(samples),
    }
    fit = fit._replace(slopes=fit.slopes[is_used], standard_errors=fit.standard_errors[is_used])
    columns = np.ascontiguousarray(columns[:, is_used])
    # A martingale residual's variance is the chance of an event, which censoring decides as well.
    spreads = fit_linear(columns, outcome.responses).slopes if outcome.has_baselines else None
    return Adjustment(is_informative, columns, owners[is_used], fit, figures, baselines, spreads)


def predictive_columns(study: Study, samples: Mask) -> Floats:
    """For a fit that is tried on held-out samples. A small stratum's term holds their outcomes."""
    places, outcome = np.flatnonzero(samples), study.outcome.values[samples]
    columns = _design([own.of_samples(places) for own in study.covariates], None, outcome)[1]
    if not study.strata:
        return columns
    return np.hstack([columns, _strata_columns(study.strata.values[places], outcome)[0][:, :-1]])


def is_uniform(groups: Integers, outcome: Floats) -> Mask:
    """For each sample, whether all of its group have its outcome."""
    some = np.zeros(groups.max() + 1)
    some[groups] = outcome
    return (np.bincount(groups, outcome != some[groups]) == 0)[groups]


def _informative(study: Study) -> tuple[Mask, list[str]]:
    """A stratum or a category of one class is fitted exactly, and says nothing about any factor."""
    is_informative, uniform = np.ones(study.n_samples, bool), []
    groupings = [own for own in study.covariates if own.levels and study.outcome.has_classes]
    # The strata come last, since the categories may leave one of them with a single class.
    for name, codes, levels in filter(None, [*groupings, study.strata]):
        if len(samples := np.flatnonzero(is_informative)):
            settled = samples[is_uniform(codes[samples], study.outcome.distinctions[samples])]
            uniform += [f"{name}={levels[code]}" for code in np.unique(codes[settled])]
            is_informative[settled] = False
    if not is_informative.any():
        raise DataError(
            f"The outcome does not vary within {listed(uniform, 4)}, so adjusting for that leaves "
            "nothing to search. Leave the column out of --strata and the covariates."
        )
    if uniform:
        _LOG.warning(
            f"The outcome does not vary within {listed(uniform)}, so "
            f"{counted(int((~is_informative).sum()), 'sample')} cannot add to the evidence."
        )
    return is_informative, uniform


def _n_terms(covariate: Covariate) -> int:
    return len(np.unique(covariate.values)) - 1 if covariate.levels else 1


def _check_size(covariates: list[Covariate], n_samples: int) -> None:
    count, limit = sum(map(_n_terms, covariates)), n_samples // _FEWEST_SAMPLES_PER_TERM
    if count > min(limit, MAX_TERMS):
        widest = max(covariates, key=_n_terms)
        remedy = "Choose fewer with --covar-name."
        if 2 * _n_terms(widest) > count:
            remedy = f"Most are values of {widest.name}: give that to --strata, or leave it out."
        raise DataError(
            f"The covariates make {counted(count, 'term')}. The limit is {MAX_TERMS}, and one for "
            f"every {_FEWEST_SAMPLES_PER_TERM} of the {n_samples:,} informative samples. {remedy}"
        )


def _design(
    covariates: list[Covariate], strata: Covariate | None, outcome: Floats
) -> tuple[NDArray[np.str_], Floats]:
    """The columns of the fit, and the name of the covariate behind each."""
    blocks = [
        (own.name, _indicators(own.values) if own.levels else _measurement(own.values))
        for own in covariates
    ]
    if strata:
        own_columns, is_small = _strata_columns(strata.values, outcome)
        centred = [(name, _centred(block, strata.values, is_small)) for name, block in blocks]
        blocks = [(strata.name, own_columns), *centred]
    owners = np.array([name for name, block in blocks for _ in block.T], str)
    columns = np.hstack([np.empty((len(outcome), 0)), *(block for _, block in blocks)])
    return owners, standardised(columns)[0]


def _measurement(values: Floats) -> Floats:
    """A large offset would swamp it once it is centred in some strata and not in others."""
    return standardised(values[:, None].astype(float))[0]


def _indicators(codes: Integers) -> Floats:
    """One for each level but the commonest."""
    sizes = np.bincount(codes)
    sizes[sizes.argmax()] = 0
    return (codes[:, None] == np.flatnonzero(sizes)).astype(float)


def _strata_columns(strata: Integers, outcome: Floats) -> tuple[Floats, Mask]:
    """An indicator for each large stratum, and for all the small ones, their own mean outcome.

    Also returns which samples are in small strata.
    """
    sizes = np.bincount(strata)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_LARGE_STRATA]
    is_small = ~np.isin(strata, largest[sizes[largest] >= _LARGE_STRATUM])
    if np.isin(outcome, (0, 1)).all():
        means = log_odds(_means(outcome, strata))
    else:
        means = _means(standardised(outcome)[0], strata)
    indicators = _indicators(np.where(is_small, len(sizes), strata))
    return np.column_stack([indicators, means * is_small]), is_small


def _centred(columns: Floats, strata: Integers, is_small: Mask) -> Floats:
    """Without an intercept of its own, a stratum must not lend its level to the covariates."""
    centred = columns.copy()
    for column in centred.T:
        # What is the same throughout a stratum must become exactly zero.
        within = np.where(is_uniform(strata, column), 0, column - _means(column, strata))
        column[is_small] = within[is_small]
    return centred


def _means(values: Floats, strata: Integers) -> Floats:
    return np.bincount(strata, values)[strata] / np.bincount(strata)[strata]


def _explains_all(fit: Fit, outcome: Outcome) -> bool:
    spread = np.abs(outcome.values - outcome.values.mean()).mean()
    return bool(np.abs(fit.residuals).mean() < _EXPLAINED * spread)


def _check_residuals(fit: Fit, outcome: Outcome, owners: NDArray[np.str_]) -> None:
    sizes, values = np.abs(fit.residuals), outcome.values
    if _explains_all(fit, outcome):
        strongest = owners[np.argmax(np.abs(fit.slopes))]
        raise DataError(
            f"The covariates give the outcome away, above all {strongest}, so nothing is left to "
            "search. Leave that out by choosing the others with --covar-name."
        )
    deviations = sizes.max() / standardised(fit.residuals)[2]
    if outcome.is_measurement and len(np.unique(values)) > 2 and deviations > _OUTLYING_DEVIATIONS:
        _LOG.warning(
            f"The trait's value {values[sizes.argmax()]:g} lies {deviations:.0f} standard "
            "deviations out, and a sample weighs as much as it deviates. Check the value. If you "
            "transform the trait, trust only the interactions that both scales show."
        )


def _redundant(covariates: list[Covariate], used: list[str]) -> list[str]:
    names = [own.name for own in covariates if own.name not in used]
    if names:
        _LOG.warning(
            f"Left out of the fit, as constant or as following from the strata and the covariates "
            f"named earlier: {listed(names, 12)}."
        )
    return names
