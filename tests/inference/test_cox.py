"""Cox models, their test of interaction and their effects, against statsmodels' PHReg."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

from mdrtool.calls import Calls
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.effects import effects_table
from mdrtool.inference.interaction import InteractionTest
from mdrtool.inference.regression import fit_cox
from mdrtool.outcomes import Survival
from mdrtool.outputs.table import to_data_frame
from mdrtool.study import Covariate, Factor, Study

N = 160
CODINGS = np.array([[0, 1, 2], [0, 1, 1], [0, 0, 1]])


class Cohort:
    """SNP 0 and SNP 1 interact, and the second lacks some calls. Centres differ in their hazard."""

    def __init__(self, n_times=None, follow_up=2.0, has_strata=False):
        random = np.random.default_rng(3)
        self.codes, self.age = random.integers(3, size=(3, N)), random.normal(60, 8, N)
        self.centre = random.integers(2, size=N) * has_strata
        risks = 0.05 * (self.age - 60) + self.centre + 0.7 * self.codes[0] * (self.codes[1] - 1)
        onsets, ends = random.exponential(np.exp(-risks)), random.uniform(0, follow_up, N)
        self.times, self.is_event = np.minimum(onsets, ends), onsets < ends
        if n_times:
            self.times = np.ceil(self.times * n_times / follow_up)
        self.codes[1, :9] = 3
        self.is_called = self.codes[1] < 3
        self.study = Study(
            [Factor(f"rs{snp}", ("0", "1", "2")) for snp in range(3)],
            Calls.pack(self.codes.astype(np.uint8)),
            Survival.of(self.times, self.is_event),
            covariates=[Covariate("age", self.age)],
            strata=Covariate("centre", self.centre, ("a", "b")) if has_strata else None,
        )

    def model(self, *columns):
        used, design = self.is_called, np.column_stack([self.age - 60, *columns]).astype(float)
        times, events, strata = self.times[used], self.is_event[used], self.centre[used]
        return PHReg(times, design[used], events, strata=strata, ties="efron")

    def statistic(self, smaller, added):
        null, full = self.model(*smaller).fit(), self.model(*smaller, *added)
        point = np.append(null.params, np.zeros(len(added)))
        score = full.score(point) @ np.linalg.solve(-full.hessian(point), full.score(point))
        ratio = 2 * (full.fit(start_params=point, method="bfgs", gtol=1e-4).llf - null.llf)
        return min(score, ratio) * self.kept(smaller, null.params)

    def kept(self, smaller, slopes):
        """What small cells and the one covariate leave of a statistic of the first two SNPs."""
        cells = (3 * self.codes[0] + self.codes[1] == np.arange(9)[:, None]) & self.is_called
        residuals = self.model(*smaller, *cells).score(np.append(slopes, np.zeros(9)))[-9:]
        parts = residuals**2 / (cells[:, self.is_event].sum(axis=1) - residuals)
        sizes = cells.sum(axis=1)
        return np.average(sizes / (sizes + 1.25), weights=parts) * (1 - 1 / sizes.sum())


@pytest.fixture(
    scope="module",
    params=[{"follow_up": 0.8}, {"n_times": 6, "has_strata": True}],
    ids=["censored", "tied-and-stratified"],
)
def cohort(request):
    return Cohort(**request.param)


def test_fit(cohort):
    used = cohort.is_called
    columns = np.column_stack([cohort.age, cohort.codes[0], cohort.centre, 2 * cohort.age])[used]
    fit = fit_cox(columns, cohort.study.outcome.of_samples(used), cohort.centre[used])
    theirs = cohort.model(cohort.codes[0]).fit()
    assert fit.is_aliased.tolist() == [False, False, True, True]
    assert fit.slopes[:2] == pytest.approx(theirs.params, rel=1e-6)
    assert fit.standard_errors[:2] == pytest.approx(theirs.bse, rel=1e-6)
    assert fit.deviance == pytest.approx(-2 * theirs.llf)


def test_residuals_are_the_scores_of_the_samples(cohort):
    residuals = adjust(cohort.study.of_samples(np.flatnonzero(cohort.is_called))).residuals
    point = np.append(cohort.model().fit().params, np.zeros(10))
    scores = cohort.model(*np.eye(N)[9:19]).score(point)
    assert residuals[:10] == pytest.approx(scores[1:], abs=1e-6)


def test_p_interaction(cohort):
    one, other = cohort.codes[0], np.minimum(cohort.codes[1], 2)
    main = [own == code for own in (one, other) for code in (1, 2)]
    general = cohort.statistic(main, [a & b for a, b in itertools.product(main[:2], main[2:])])
    singles = [cohort.statistic(main, [coding[one] * coding[other]]) for coding in CODINGS]
    test, pair = InteractionTest(cohort.study, adjust(cohort.study)), np.array([[0, 1]])
    assert test.general_tests(pair)[0] == pytest.approx(stats.chi2.sf(general, 4), rel=1e-3)
    expected = 4 * min(stats.chi2.sf(general, 4), stats.chi2.sf(max(singles), 1))
    assert test.p_values(pair, 3) == pytest.approx(3 * expected, rel=1e-3)
    assert expected < 0.05


def test_effects(cohort):
    table = to_data_frame(effects_table(cohort.study, adjust(cohort.study), [[0, 1]]))
    one, other = cohort.codes[:2]
    product = cohort.model(one, other, one * other).fit()
    assert (table.beta[0], table.se[0]) == pytest.approx(
        (product.params[-1], product.bse[-1]), 1e-5
    )
    cells = pd.Series(3 * one + other)[cohort.is_called]
    has_events = np.bincount(cells, cohort.is_event[cohort.is_called]) > 0
    assert table.hazard_ratio.notna().tolist() == has_events.tolist()
    others = table.dropna(subset="lower")
    assert len(others) == has_events.sum() - 1 and 1 in table.hazard_ratio.tolist()
    # A cell without events has no hazard, and so leaves the risk sets.
    part = Cohort.__new__(Cohort)
    vars(part).update(vars(cohort), is_called=cohort.is_called & has_events[(3 * one + other) % 9])
    theirs = part.model(*(3 * one + other == cell for cell in others.index)).fit()
    expected = np.exp(np.column_stack([theirs.params, theirs.conf_int()]))[1:]
    assert others[["hazard_ratio", "lower", "upper"]].to_numpy() == pytest.approx(expected, 1e-4)
