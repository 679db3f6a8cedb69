"""Logistic, linear and Cox fits, with the same bits on every CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdrtool.arrays import Floats, Integers, Mask
from mdrtool.kernels.cox import RiskSets, Room, fit_hazards
from mdrtool.kernels.regression import CHUNK, ONE, Observations, Work, fit_model, take_logarithms
from mdrtool.kernels.vectors import LANES, vector_array
from mdrtool.outcomes import Outcome, Survival

_TOLERANCE = 1e-10  # for each sample
_LEAST_POWER = np.finfo(float).minexp  # of two, whose inverse is still a float


class Fit(NamedTuple):
    """A column that repeats the intercept and those before it has slope 0 and error NaN.

    Where a column separates the classes, its slope and its error are merely large.
    """

    intercept: float
    slopes: Floats
    standard_errors: Floats  # of the slopes
    residuals: Floats
    deviance: float  # −2 log likelihood, or the residual sum of squares

    @property
    def is_aliased(self) -> Mask:
        return np.isnan(self.standard_errors)


def fit_logistic(columns: ArrayLike, cases: ArrayLike, sizes: Floats | None = None) -> Fit:
    """Regress the classes on an intercept and columns of shape (samples, columns).

    Given `sizes`, each row stands for that many samples, and `cases` counts those among them.
    """
    return _fit(np.asarray(columns, float), np.array(cases, float), False, sizes)


def fit_linear(columns: ArrayLike, trait: ArrayLike) -> Fit:
    """Regress a trait on an intercept and columns of shape (samples, columns)."""
    scaled, centre, spread = standardised(np.asarray(trait, float))
    fit = _fit(np.asarray(columns, float), scaled, is_linear=True)
    spare = max(len(scaled) - 1 - int((~fit.is_aliased).sum()), 1)
    return Fit(
        float(centre + spread * fit.intercept),
        spread * fit.slopes,
        spread * np.sqrt(fit.deviance / spare) * fit.standard_errors,
        spread * fit.residuals,
        float(spread * spread * fit.deviance),
    )


def fit_cox(columns: Floats, outcome: Outcome, strata: Integers | None = None) -> Fit:
    """The residuals are the martingale ones, and the deviance is of the partial likelihood."""
    scaled, _, spreads = standardised(columns)
    model, residuals = CoxModel(scaled, outcome, strata), np.empty(len(outcome))
    work, deviance = model.of_columns(columns.shape[1])
    residuals[model.order] = work.residuals
    return Fit(0.0, work.effects / spreads, standard_errors(work) / spreads, residuals, deviance)


class CoxModel:
    """Samples in their risk sets, for any number of fits on any threads."""

    def __init__(self, columns: Floats, outcome: Outcome, strata: Integers | None) -> None:
        assert isinstance(outcome, Survival)
        strata = np.zeros(len(outcome), np.int64) if strata is None else strata
        self.order = order = np.lexsort((-outcome.times, strata))
        is_latest = np.diff(strata[order], prepend=-1) != 0
        starts = np.flatnonzero(is_latest | (np.diff(outcome.times[order], prepend=-1) != 0))
        values = np.ascontiguousarray(np.column_stack([np.ones(len(order)), columns[order]]))
        bounds = np.append(starts, len(order))
        self._sets = values, outcome.is_event[order], bounds, is_latest[starts]

    def of_columns(
        self, count: int, start: ArrayLike = (), enough: float = -1
    ) -> tuple[Work, float]:
        """With a slope for each of the first columns."""
        cells, columns = np.zeros(len(self.order), np.int64), np.arange(1, count + 1)
        return self.fitted(cells, columns, np.ones((1, count)), np.asarray(start), enough)

    def fitted(
        self,
        cells: Integers,
        columns: Integers,
        codes: Floats,
        start: Floats,
        enough: float,
        goal: float = -1,
    ) -> tuple[Work, float]:
        """The terms are those of `RiskSets`. `cells` and the residuals follow `order`."""
        count, tolerance = len(columns), _TOLERANCE * len(cells)
        data = RiskSets(*self._sets, cells, columns, np.ascontiguousarray(codes), tolerance)
        room = Room(np.empty(len(cells)), np.empty((len(data.is_latest), 2)), np.zeros((4, count)))
        work = _work(count, max(count, ONE), 0, 0)._replace(residuals=np.zeros(len(cells)))
        work.effects[: len(start)] = start
        return work, fit_hazards(data, float(enough), float(goal), room, work)


# Each takes the columns, the outcome, and the strata if they have baselines.
REGRESSIONS: dict[str, Callable[[Floats, Outcome, Integers | None], Fit]] = {
    "logistic": lambda columns, outcome, _: fit_logistic(columns, outcome.values),
    "linear": lambda columns, outcome, _: fit_linear(columns, outcome.values),
    "Cox": fit_cox,
}


def regress(outcome: Outcome, columns: Floats, strata: Integers | None = None) -> Fit:
    return REGRESSIONS[outcome.regression](columns, outcome, strata)


def small_sample_factors(
    misfits: Floats, sizes: Floats | Integers, doubt: float, n_slopes: int
) -> Floats:
    """What a table's χ² is multiplied by, since fitted risks follow the noise of few samples.

    Each cell keeps size / (size + doubt) of its part in the statistic, which `misfits` gives,
    and each covariate's slope uses up a sample. The arrays are [..., cell].
    """
    lost = (misfits * doubt / np.maximum(sizes + doubt, 1)).sum(axis=-1)
    kept = 1 - lost / np.maximum(misfits.sum(axis=-1), _TOLERANCE)
    return np.asarray(kept * np.maximum(1 - n_slopes / np.maximum(sizes.sum(axis=-1), 1), 0))


def log_odds(shares: Floats) -> Floats:
    odds = shares / (1 - shares)
    take_logarithms(odds)
    return odds


def standardised(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column less its median and over its spread, and then those two."""
    ordered, middle = np.array(values.T, order="C"), (len(values) - 1) // 2
    ordered.partition(middle)
    centres = ordered.T[middle].copy()
    widths = np.maximum(ordered.max(axis=-1) - centres, centres - ordered.min(axis=-1))
    # Squares would leave the range of floats, were the deviations not first brought near 1.
    powers, deviations = np.maximum(np.frexp(widths)[1], _LEAST_POWER), values - centres
    deviations *= np.ldexp(1.0, -powers)
    spreads = np.where(widths > 0, deviations.std(axis=0), 1.0)
    deviations /= spreads
    return np.ascontiguousarray(deviations), centres, np.ldexp(spreads, powers)


def as_values(outcomes: Floats, columns: Floats, trials: Floats | None = None) -> Floats:
    """[observation, column], as the kernels take them."""
    ones = np.ones(len(outcomes))
    trials = ones if trials is None else trials
    return np.column_stack([trials, outcomes, outcomes * outcomes, ones, columns])


def observations(
    values: Floats, is_linear: bool, cells: tuple[Integers, Integers] | None = None
) -> Observations:
    """With a slope for each covariate. `cells` are as `cell_members` gives them, or else one."""
    members, starts = cells or (np.arange(len(values)), np.array([0, len(values)]))
    columns, tolerance = np.arange(1, values.shape[1] - ONE), _TOLERANCE * len(values)
    codes = np.ones((max(len(starts) - 1, 0), len(columns)))
    return Observations(values, members, starts, columns, codes, is_linear, tolerance, tolerance)


def new_work(data: Observations, n_cells: int, n_contrasts: int = 0) -> Work:
    return _work(len(data.columns), data.values.shape[1], n_cells, n_contrasts)


def _work(n_slopes: int, width: int, n_cells: int, n_contrasts: int) -> Work:
    n_terms = n_contrasts + n_slopes + 1
    return Work(
        effects=np.zeros(n_cells + n_slopes),
        step=np.zeros(n_cells + n_slopes),
        weights=np.zeros(n_cells),
        deviances=np.zeros(n_cells),
        border=np.zeros((n_cells, n_terms)),
        block=np.zeros((n_slopes, n_slopes + 1)),
        system=np.zeros((n_terms, n_terms)),
        solution=np.zeros(n_terms),
        chunk=_aligned_chunks(width),
        judged=_aligned_chunks(4),
        products=np.zeros((width - ONE, width - ONE + 1)),
        slopes=np.zeros(width - ONE),
        residuals=np.zeros(0),
    )


def work_for(n_cells: int, n_slopes: int) -> Work:
    """For sums that the caller fills in."""
    return _work(n_slopes, ONE, n_cells, 0)


def eliminated_products(columns: Floats) -> Floats:
    """The sums of products of the centred columns, as the triangle that `whitened` takes."""
    if not columns.shape[1]:
        return np.empty((0, 0))
    data = observations(as_values(np.zeros(len(columns)), columns), is_linear=True)
    fit_model(data, np.inf, work := new_work(data, 1))
    return work.system[:-1, :-1]


def whitened(triangle: Floats, vectors: Floats) -> Floats:
    """Rows whose dot products are u·M⁻¹·v, for rows u and v and M's triangle after elimination.

    Aliased terms are left out.
    """
    columns, pivots = np.array(vectors.T, float, order="C"), triangle.diagonal()
    for term in np.flatnonzero(pivots > 0):
        columns[term + 1 :] -= triangle[term, term + 1 :, None] / pivots[term] * columns[term]
    return (columns[pivots > 0] / np.sqrt(pivots[pivots > 0, None])).T


def variances(triangle: Floats, vectors: Floats) -> Floats:
    """Of each row's combination of the slopes."""
    return np.square(whitened(triangle, vectors)).sum(axis=1)


def standard_errors(work: Work) -> Floats:
    """Of the slopes of a fit without contrasts, or NaN for those that are aliased."""
    triangle = work.system[:-1, :-1]
    errors = np.sqrt(variances(triangle, np.eye(len(triangle))))
    return np.where(triangle.diagonal() > 0, errors, np.nan)


def _aligned_chunks(count: int) -> Floats:
    flat = vector_array((-(-count * CHUNK // LANES),), float).reshape(-1)
    return flat[: count * CHUNK].reshape(count, CHUNK)


def _fit(columns: Floats, outcomes: Floats, is_linear: bool, sizes: Floats | None = None) -> Fit:
    scaled, centres, spreads = standardised(columns)
    data = observations(as_values(outcomes, scaled, sizes), is_linear)
    if sizes is not None:
        data = data._replace(tolerance=_TOLERANCE * sizes.sum())
    work = new_work(data, 1)._replace(residuals=np.empty(len(outcomes)))
    deviance = fit_model(data, -1.0, work)
    slopes = work.effects[1:] / spreads
    intercept = float(work.effects[0] - (slopes * centres).sum())
    return Fit(intercept, slopes, standard_errors(work) / spreads, work.residuals, deviance)
