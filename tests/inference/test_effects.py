"""Effect sizes are those of statsmodels."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from mdrtool.calls import Calls
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.effects import effects_table
from mdrtool.outcomes import CaseControl, Trait
from mdrtool.study import Covariate, Factor, Study

FACTORS = [
    *(Factor(f"rs{place}", ("GG", "GA", "AA"), alleles=("G", "A")) for place in range(3)),
    Factor("smoker", ("no", "yes"), is_snp=False),
    Factor("diet", ("fish", "meat", "plants"), is_snp=False),
]
ROWS = [[0], [0, 1], [1, 3], [0, 4], [0, 1, 2]]


def draw(is_trait, is_adjusted, n=3000):
    random = np.random.default_rng(0)
    codes = np.vstack([random.binomial(2, 0.45, (3, n)), random.integers([[2], [3]], size=(2, n))])
    columns = np.column_stack([50 + 9 * random.normal(size=n) + 2 * codes[0], random.random(n)])
    risk = 0.3 * codes[0] * codes[1] + 0.05 * (columns[:, 0] - 60) + random.logistic(size=n)
    codes[1, random.random(n) < 0.03] = 3
    outcome = Trait.of(170 + 4 * risk) if is_trait else CaseControl.of(risk > 0)
    columns = columns[:, : 2 * is_adjusted]
    covariates = [Covariate(f"c{place}", own) for place, own in enumerate(columns.T)]
    return replace(study_of(codes, outcome), covariates=covariates), codes, columns


def study_of(codes, outcome):
    parts = zip(codes.astype("u1"), FACTORS, strict=False)
    calls = [Calls.pack(row[None], len(factor.values)) for row, factor in parts]
    return Study(FACTORS[: len(codes)], Calls.concatenate(calls), outcome)


def effects(study, *rows, threads=1):
    table = effects_table(study, adjust(study), rows, threads)
    return {name: np.array(column.values) for name, column in table.items()}


def called(study, codes, columns, row):
    levels = [len(FACTORS[place].values) for place in row]
    kept = (levels > codes[row].T).all(axis=1)
    own = codes[row][:, kept]
    cells = np.eye(math.prod(levels))[np.ravel_multi_index(own, levels)]
    return study.outcome.values[kept], own, cells, columns[kept]


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize("row", ROWS)
def test_odds_ratios_are_against_the_commonest_cell(row, is_adjusted):
    study, codes, columns = draw(False, is_adjusted)
    outcome, _, cells, columns = called(study, codes, columns, row)
    found, reference = effects(study, row), cells.sum(axis=0).argmax()
    assert found["n_samples"].tolist() == cells.sum(axis=0).tolist()
    cells[:, reference] = 1
    fit = sm.Logit(outcome, np.hstack([cells, columns])).fit(disp=0)
    expected = np.exp(np.column_stack([fit.params, fit.conf_int()]))[: cells.shape[1]]
    expected[reference] = 1, np.nan, np.nan
    ours = np.column_stack([found[name] for name in ("odds_ratio", "lower", "upper")])
    assert ours == pytest.approx(expected, rel=1e-4, nan_ok=True)


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize("row", ROWS)
def test_means_are_at_the_covariates_means_and_rounded_by_one_residual(row, is_adjusted):
    study, codes, columns = draw(True, is_adjusted, n=1500)
    outcome, _, cells, columns = called(study, codes, columns - columns.mean(axis=0), row)
    found, count = effects(study, row), cells.shape[1]
    fit = sm.OLS(outcome, np.hstack([cells, columns])).fit()
    totals = found["mean"] * found["n_samples"]
    assert np.abs(totals - fit.params[:count] * found["n_samples"]).max() <= 3
    assert totals / 6 == pytest.approx(np.rint(totals / 6), abs=1e-6)
    ends = np.column_stack([found["lower"], found["upper"]]) - found["mean"][:, None]
    assert ends == pytest.approx((fit.conf_int() - fit.params[:, None])[:count], rel=1e-5)


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize("is_trait", [False, True])
@pytest.mark.parametrize("row", ROWS)
def test_the_product_term_is_given_all_lesser_products(row, is_trait, is_adjusted):
    study, codes, columns = draw(is_trait, is_adjusted)
    outcome, own, _, columns = called(study, codes, columns, row)
    bases = [
        [1 + 0 * values, *([values == 1, values == 2] if place == 4 else [values])]
        for place, values in zip(row, own, strict=True)
    ]
    design = np.column_stack([columns, *map(math.prod, itertools.product(*bases))])
    fit = sm.OLS(outcome, design).fit() if is_trait else sm.Logit(outcome, design).fit(disp=0)
    found = effects(study, row)
    for name, expected in (("beta", fit.params), ("se", fit.bse)):
        cells = [np.nan, *expected[-2:]] * 3 if 4 in row else [expected[-1]] * len(found[name])
        assert found[name] == pytest.approx(cells, rel=1e-4, nan_ok=True)


def test_the_p_value_is_that_of_the_general_test_uncorrected():
    study, codes, columns = draw(False, True)
    outcome, own, cells, columns = called(study, codes, columns, [0, 1])
    small = np.hstack([columns, np.eye(3)[own[0]], np.eye(3)[own[1]][:, 1:]])
    less, more = (
        sm.GLM(outcome, design, sm.families.Binomial()).fit()
        for design in (small, np.hstack([columns, cells]))
    )
    score = less.score_test(exog_extra=cells[:, [4, 5, 7, 8]])[0].item()
    found = effects(study, [0, 1])
    kept = 1 - columns.shape[1] / len(outcome)
    expected = stats.chi2.sf(kept * min(score, less.deviance - more.deviance), 4)
    assert found["p"] == pytest.approx([expected] * 9, rel=1e-3) and set(found["df"]) == {4}


def test_rows_of_mixed_orders_name_what_is_counted():
    study = draw(False, True)[0]
    found = effects(study, [0], [1, 3], [0, 4], threads=2)
    assert found["snps"].tolist() == ["rs0"] * 3 + ["rs1,smoker"] * 6 + ["rs0,diet"] * 9
    assert found["cell"][2:6].tolist() == ["AA", "GG,no", "GG,yes", "GA,no"]
    assert found["counted"][[0, 3, 10, 11]].tolist() == ["A", "A,yes", "A,meat", "A,plants"]
    assert found["other"][[0, 3, 10]].tolist() == ["G", "G,no", "G,fish"]
    assert found["beta"][3:9].tolist() == effects(study, [1, 3])["beta"].tolist()
    assert effects(study).keys() == found.keys()


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_what_is_infinite_is_left_empty(is_adjusted):
    study, codes, _ = draw(False, is_adjusted, n=600)
    codes = np.minimum(codes[:2], 1)
    is_case = study.is_case | codes.all(axis=0)
    study = replace(study_of(codes, CaseControl.of(is_case)), covariates=study.covariates)
    found = effects(study, [0, 1])
    assert np.flatnonzero(~np.isnan(found["odds_ratio"])).tolist() == [0, 1, 3]
    assert np.isnan(found["beta"]).all() and (found["p"] < 0.01).all() and set(found["df"]) == {1}


@pytest.mark.parametrize("size", [1, 4, 5])
def test_nothing_gives_away_the_trait_of_a_few(size):
    codes = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [50, size, 50, 50], axis=1)
    trait = np.random.default_rng(0).normal(size=codes.shape[1])
    found = effects(study_of(codes, Trait.of(trait)), [0, 1])
    assert [np.isnan(found[name][1]) for name in ("mean", "lower", "beta")] == [size < 5] * 3
    assert not np.isnan(found["mean"][[0, 3, 4]]).any()
