"""Factors whose call rate depends on the outcome are not searched."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from input_files import codes_of, names_of
from scipy import stats

import mdrtool
from mdrtool.calls import Calls
from mdrtool.inference.missingness import equalise_call_rates, missingness_p
from mdrtool.outcomes import CaseControl, Trait
from mdrtool.study import Covariate, Factor, Study

N = 1200
SNPS = [f"rs{number}" for number in range(6)]


@pytest.fixture
def table():
    """A fifth of one site are cases, and four fifths of the other."""
    random, rows = np.random.default_rng(0), np.arange(N)
    ids = pd.Index([f"S{row}" for row in rows], name="IID")
    table = pd.DataFrame(random.binomial(2, 0.3, (N, 6)), ids, SNPS, float)
    site = rows % 2
    return table.assign(site=site, status=((rows % 10 < 2) ^ site).astype(int))


def lose(table, name, among, share):
    samples = table.index[among]
    table.loc[samples[: round(share * len(samples))], name] = np.nan


def test_even_call_rates_hold_only_for_the_study_that_was_read(table):
    lose(table, "rs2", table.site == 1, 0.3)
    study = mdrtool.load(table, covar_name="site")
    assert study.has_even_call_rates and not equalise_call_rates(study, 0).set_aside
    unadjusted = mdrtool.load(table.drop(columns="site"), test_missing=0)
    for uneven in (replace(study, covariates=()), unadjusted):
        assert equalise_call_rates(uneven, 0).set_aside["factors"] == ["rs2"]


def test_calls_lost_by_genotype_in_cases_give_no_finding(table, cli, caplog):
    lose(table, "rs2", (table.status == 1) & (table.rs2 == 1), 0.6)
    kept = mdrtool.load(table, test_missing=0)
    assert names_of(kept) == SNPS and kept.provenance["uneven_call_rates"] == ["rs2"]
    assert mdrtool.mdr(kept, permutations=99).table.p_value[0] <= 0.02

    study = mdrtool.load(table)
    assert "1 with a call rate that depends on the outcome (--test-missing)" in caplog.text
    assert study.fingerprint == mdrtool.load(table.drop(columns="rs2")).fingerprint
    result = mdrtool.mdr(study, permutations=99)
    assert result.table.p_value[0] > 0.05
    assert result.record["study"]["dropped"]["test_missing"] == ["rs2"]
    reasons = mdrtool.inspect(table).set_index("snp").dropped.dropna()
    assert reasons.to_dict() == {"rs2": "test_missing"}


def test_the_level_is_that_of_fishers_test(table, caplog):
    lose(table, "rs2", table.status == 1, 14 / 600)
    p_value = stats.fisher_exact([[14, 586], [0, 600]]).pvalue
    assert "rs2" not in names_of(mdrtool.load(table, test_missing=1.01 * p_value))
    assert "rs2" in names_of(mdrtool.load(table, test_missing=0.99 * p_value))
    assert "that --test-missing keeps: rs2" in caplog.text


@pytest.mark.parametrize("options", [{}, {"covar_name": "age"}, {"quantitative": True}])
def test_slight_losses_cost_only_the_factors_whose_association_they_explain(table, options):
    """rs1 loses homozygotes in cases. rs2 has a real effect, and rs3 none, and lose at random."""
    is_case, rows = table.status == 1, np.arange(N)
    table["age"] = np.random.default_rng(1).normal(size=N)
    table["rs1"] = np.select([rows % 300 < 10, rows % 30 < 10], [2.0, 1.0])
    table.loc[is_case & (rows % 7 == 0), "rs2"] = 2
    table.loc[rows >= N - 40, ["rs1", "rs2", "rs3"]] = np.nan
    lose(table, "rs1", is_case & (table.rs1 == 2), 0.8)
    for name in ("rs2", "rs3"):
        lose(table, name, is_case, 16 / 600)
    options = options | {"pheno_name": "status"}
    assert names_of(mdrtool.load(table, **options)) == SNPS
    lose(table, "rs5", is_case, 0.1)  # which shows that calls fail by class in this study
    assert names_of(mdrtool.load(table, **options)) == ["rs0", "rs2", "rs3", "rs4"]
    assert names_of(mdrtool.load(table, test_missing=0, **options)) == SNPS


def test_a_risk_factor_is_dropped_with_a_warning(table, caplog):
    table = table.assign(smoke=table.rs0 % 2, cups=table.rs1 + table.rs3)
    lose(table, "smoke", table.status == 0, 0.2)
    study = mdrtool.load(table, factors="smoke,cups")
    assert names_of(study) == [*SNPS, "cups"]
    assert codes_of(study)[-1].tolist() == table.cups.tolist()
    assert study.provenance["dropped"]["risk_factor_test_missing"] == ["smoke"]
    assert "risk factor smoke: whether a value is missing depends" in caplog.text


@pytest.mark.parametrize("option", ["strata", "covar_name", "categorical"])
@pytest.mark.parametrize("quantitative", [False, True])
def test_call_rates_are_compared_given_what_is_adjusted_for(table, option, quantitative, caplog):
    """rs1 fails at one site. rs3 fails in cases, but so often at the other site that it cancels."""
    lose(table, "rs1", table.site == 1, 0.3)
    lose(table, "rs3", (table.site == 0) & (table.status == 1), 0.6)
    lose(table, "rs3", (table.site == 0) & (table.status == 0), 0.15)
    if quantitative:
        table["status"] += np.random.default_rng(1).normal(0, 0.2, N)
    options = {"quantitative": quantitative, "pheno_name": "status"}
    assert mdrtool.load(table, **options).provenance["dropped"]["test_missing"] == ["rs1"]
    study = mdrtool.load(table, **options, **{option: "site"})
    assert study.provenance["dropped"] == {"test_missing": ["rs3"]}
    assert "seems to depend" not in caplog.text


def test_a_snp_to_condition_on_stays(table):
    lose(table, "rs2", table.status == 1, 0.2)
    study = mdrtool.load(table, condition="rs2")
    assert (names_of(study), study.n_samples) == (SNPS, N - 120)


@pytest.mark.parametrize("design", ["rare cases", "pairs", "skewed trait"])
def test_the_adjusted_test_keeps_its_level(design):
    """A normal tail would not, with so few missing calls."""
    random, rows = np.random.default_rng(2), np.arange(400)
    age = Covariate("age", random.normal(size=400))
    outcome, strata = CaseControl.of(rows < 12), None
    if design == "pairs":
        outcome, strata = CaseControl.of(rows % 2 == 0), Covariate("pair", rows // 2)
    elif design == "skewed trait":
        outcome = Trait.of(np.exp(random.normal(size=400) + age.values / 2))
    rates = random.choice([0.005, 0.02, 0.1], (4000, 1))
    calls = Calls.pack(3 * (random.random((4000, 400)) < rates).astype(np.uint8))
    study = Study([Factor("", ())] * 4000, calls, outcome, covariates=[age], strata=strata)
    p_values = missingness_p(study)
    assert 0.015 < np.mean(p_values < 0.05) < 0.06
    assert np.sum(p_values < 0.001) <= 9


@pytest.mark.parametrize(("lowest", "highest"), [(1190, 1200), (620, 645)])
def test_calls_may_fail_at_a_traits_extreme_or_in_one_of_its_halves(table, lowest, highest):
    table["status"] = stats.norm.ppf((np.arange(N) + 0.5) / N)
    table.iloc[lowest:highest, 2] = np.nan
    study = mdrtool.load(table, quantitative=True, pheno_name="status")
    assert study.provenance["dropped"]["test_missing"] == ["rs2"]
