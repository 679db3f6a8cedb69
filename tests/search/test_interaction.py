"""p_interaction, linked, main_effects, hidden interactions, and the summary's words on them."""

import functools
import itertools
import math
import warnings
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import linalg, stats
from studies import Data, draw

import mdrtool
from mdrtool.inference import contrasts
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.cells import cell_sums, code_weights
from mdrtool.inference.interaction import InteractionTest
from mdrtool.outcomes import Survival, Trait
from mdrtool.study import Covariate


def indicators(codes):
    """A column for each joint value of the rows of `codes` that occurs."""
    cells = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    return np.eye(cells.max() + 1)[cells]


def designs(codes, covariates):
    """Bases of the model of all sub-combinations and of the model of the cells."""
    parts = itertools.combinations(range(len(codes)), len(codes) - 1)
    smaller = [indicators(np.vstack([codes[list(part)], 0 * codes[0]])) for part in parts]
    return [
        linalg.orth(np.hstack([*own, covariates]), 1e-9) for own in (smaller, [indicators(codes)])
    ]


CODINGS = np.array([[0, 1, 2], [0, 1, 1], [0, 0, 1]])  # trend, dominant, recessive


def twin(data, factors, covariates=None, trait=None, n_confounders=None):
    """The p-value of one combination, from fits to the samples themselves.

    The first `n_confounders` covariates, or all, may get products with the factors.
    """
    is_called = (data.codes[list(factors)] >= 0).all(axis=0)
    codes, levels = data.codes[list(factors)][:, is_called], [data.levels[own] for own in factors]
    others = np.empty((len(is_called), 0)) if covariates is None else covariates
    outcome = (data.outcome if trait is None else trait)[is_called]
    adjusted, confounders = [others[is_called]], others[:, :n_confounders]
    if len(factors) > 1 and (terms := products(codes, levels, confounders, is_called)):
        adjusted.append(np.column_stack([others[is_called], *terms]))
    return max(least_p(outcome, codes, levels, own, trait is not None) for own in adjusted)


def products(codes, levels, covariates, is_called):
    """Each factor's codes times the covariates that differ between another factor's values."""
    scaled = (covariates / covariates.std(axis=0))[is_called]
    ties, terms = [], []
    for own in codes:
        basis = linalg.orth(indicators(own[None]))
        between = np.square(basis.T @ (scaled - scaled.mean(axis=0))).sum(axis=0)
        ties.append(between / stats.chi2.isf(0.05, max(basis.shape[1] - 1, 1)))
    for place, own in enumerate(codes):
        strengths = np.delete(ties, place, axis=0).max(axis=0)
        ranked = [column for column in np.argsort(-strengths) if strengths[column] > 1]
        for coding in CODINGS[::2] if levels[place] == 3 else np.eye(levels[place])[1:]:
            most = min(np.sum(coding[own] > 0), np.sum(coding[own] == 0)) // 10
            terms += [coding[own] * scaled[:, column] for column in ranked[:most]]
    return terms


def least_p(outcome, codes, levels, covariates, is_trait):
    plain, cells = designs(codes, covariates[:, :0])
    tests = [cells @ linalg.null_space(plain.T @ cells)]
    if not tests[0].shape[1]:
        return 1
    if len(levels) == 2 and max(levels) <= 3:
        for coding in CODINGS:
            term = np.where(np.equal(levels, 3)[:, None], coding[codes], codes).prod(axis=0)
            term = (term - plain @ (plain.T @ term))[:, None]
            if np.abs(term).max() > 1e-8:
                term /= np.linalg.norm(term)
                if not any(own.shape[1] == 1 and abs(own.T @ term) > 1 - 1e-9 for own in tests):
                    tests.append(term)
    small = designs(codes, covariates)[0]
    linear = functools.partial(linear_statistic, cells=indicators(codes))
    statistic = linear if is_trait else logistic_statistic
    kept = 1 if is_trait else 1 - covariates.shape[1] / len(outcome)
    if not is_trait and math.prod(levels) > 9:
        kept *= kept_by_cells(outcome, small, indicators(codes))
    tails = [stats.chi2.sf(kept * statistic(outcome, small, own), own.shape[1]) for own in tests]
    return min(len(tests) * min(tails), 1)


def kept_by_cells(outcome, small, cells):
    with warnings.catch_warnings(action="ignore"):
        risks = sm.GLM(outcome, small, sm.families.Binomial()).fit().mu
    parts = ((outcome - risks) @ cells) ** 2 / ((risks * (1 - risks)) @ cells + 1e-12)
    return np.average(cells.sum(axis=0) / (cells.sum(axis=0) + 0.5), weights=parts + 1e-300)


def logistic_statistic(outcome, small, terms):
    large = linalg.orth(np.hstack([small, terms]), 1e-9)
    with warnings.catch_warnings(action="ignore"):
        less, more = (sm.GLM(outcome, x, sm.families.Binomial()).fit() for x in (small, large))
    root = np.sqrt(np.maximum(less.mu * (1 - less.mu), 1e-14))
    pearson = (outcome - less.mu) / root
    score = np.sum((linalg.orth(large * root[:, None], 1e-6).T @ pearson) ** 2)
    return min(score, less.deviance - more.deviance)


def linear_statistic(trait, small, terms, cells):
    less = sm.OLS(trait, small).fit()
    more = sm.OLS(trait, linalg.orth(np.hstack([small, terms]), 1e-9)).fit()
    robust = sm.OLS(np.ones(len(trait)), terms * less.resid[:, None]).fit()
    squares, widest = less.ssr - more.ssr, (less.resid**2 @ cells / cells.sum(axis=0)).max()
    return min(squares / less.scale, max(len(trait) - robust.ssr, squares / widest))


def search(study, **settings):
    return mdrtool.mdr(study, permutations=0, threads=1, **settings)


def check_each(data, study, order, **extra):
    """Searched alone, a combination's p-value is not multiplied, and so is always in full."""
    for factors in itertools.combinations(range(len(data.levels)), order):
        table = search(study, combinations=[study.names(factors)], folds=2).columns
        expected = twin(data, factors, **extra)
        assert table["p_interaction"].values[0] == pytest.approx(expected, rel=2e-3), factors


def terms_of(category):
    return np.delete(indicators(category[None]), np.bincount(category).argmax(), axis=1)


def covariates_of(data, seed):
    """A measurement that goes with both the outcome and a SNP, and a category."""
    random = np.random.default_rng(seed)
    age = 50 + 3 * data.outcome + 2 * data.codes[0] + 8 * random.normal(size=len(data.outcome))
    site = random.integers(0, 3, len(age))
    own = [Covariate("age", age), Covariate("site", site, ("a", "b", "c"))]
    return own, np.column_stack([age, terms_of(site)])


@pytest.mark.parametrize("seed", range(12))
def test_p_interaction_is_that_of_logistic_fits(seed):
    """The small studies have empty cells, and margins of one class."""
    levels = [[3, 3, 3, 3], [3, 2, 4, 3], [3, 3, 5, 2]][seed % 3]
    data = draw(seed, [15, 40, 300][seed // 4], 90, levels, missing=0.03, effect=0.1)
    for order in (2, 3, 4):
        check_each(data, data.study, order)


def test_p_interaction_at_order_6():
    data = draw(0, 700, 700, [2, 3, 2, 2, 2, 2])
    data.codes[:] = np.random.default_rng(0).integers(0, data.levels, (1400, 6)).T
    assert twin(data, range(6)) < 1
    check_each(data, data.study, 6)


@pytest.mark.parametrize("levels", [[9, 9], [3, 8, 8]])
def test_a_sparse_table_of_many_values_is_fitted_through_its_margins(levels):
    data = draw(1, 200, 200, levels)
    data.codes[:] = np.random.default_rng(0).integers(0, levels, (400, len(levels))).T
    check_each(data, data.study, len(levels))
    age = np.random.default_rng(1).normal(data.outcome / 2)
    study = replace(data.study, covariates=[Covariate("age", age)])
    check_each(data, study, len(levels), covariates=age[:, None])


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_the_margins_settle_only_tables_that_cannot_pass(is_adjusted, monkeypatch):
    data = draw(2, 400, 400, (2, 3, 3, 3, 7, 9, 9, 12, 12), 0.01)
    age = [Covariate("age", np.random.default_rng(1).normal(data.outcome / 2))] * is_adjusted
    test = interaction_test(replace(data.study, covariates=age))
    rows = np.array([own for own in itertools.combinations(range(9), 3) if own[0] < 4 < own[1]])
    found, freedoms = test.p_values(rows, 1, most=0.3), test.general_tests(rows)[1]
    monkeypatch.setattr(contrasts, "_FEW_CONTRASTS", math.inf)
    expected = test.p_values(rows, 1)
    assert freedoms.tolist() == test.general_tests(rows)[1].tolist()
    assert (expected <= 0.3).any() and (found == 1).any()
    assert found[expected <= 0.3] == pytest.approx(expected[expected <= 0.3], rel=2e-3)


@pytest.mark.parametrize("is_timed", [False, True])
def test_noise_in_sparse_tables_is_no_interaction(is_timed):
    levels = [3] * 4 + [10] * 4
    data, random = draw(0, 350, 350, levels), np.random.default_rng(0)
    data.codes[:] = random.integers(0, levels, (700, 8)).T
    times = Survival.of(random.random(700), np.ones(700, bool))
    study = replace(data.study, outcome=times) if is_timed else data.study
    pairs = itertools.combinations(range(4, 8), 2)
    rows = np.array([[place % 4, *pair] for place, pair in enumerate(pairs)])
    assert np.median(interaction_test(study).p_values(rows, 1)) > 0.2


@pytest.mark.parametrize("seed", range(4))
def test_covariates_enter_both_models(seed):
    data = draw(seed, 120, 200, 4, missing=0.03, effect=0.1)
    covariates, columns = covariates_of(data, seed)
    for order in (2, 3):
        check_each(data, replace(data.study, covariates=covariates), order, covariates=columns)


def test_a_factor_that_is_conditioned_on_keeps_its_interactions():
    data = draw(1, 150, 150, 3, effect=0.3)
    first = Covariate("f0", data.codes[0], ("0", "1", "2"))
    study = replace(data.study, covariates=[first])
    check_each(data, study, 2, covariates=terms_of(data.codes[0]), n_confounders=0)


def test_large_strata_are_categories_in_every_search():
    data = draw(2, 150, 250, 3, effect=0.2)
    site = np.random.default_rng(0).binomial(2, 0.4 + 0.2 * data.outcome)
    study = replace(data.study, strata=Covariate("site", site, ("a", "b", "c")))
    expected = 3 * twin(data, (0, 2), terms_of(site))
    for method in ("mdr", "mdrir", "stratify"):
        table = mdrtool.run(method, study, permutations=0).table.set_index("snps")
        assert table.p_interaction["f0,f2"] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_p_interaction_of_a_trait_is_that_of_linear_fits(seed):
    data = draw(seed, 100, 100, 4, missing=0.03, effect=0.3)
    covariates, columns = covariates_of(data, seed)
    trait = np.exp(data.outcome + np.random.default_rng(seed).normal(size=200) / (1 + seed))
    study = replace(data.study, outcome=Trait.of(trait), covariates=covariates[:seed])
    for order in (2, 3):
        check_each(data, study, order, covariates=columns[:, : [0, 1, 4][seed]], trait=trait)


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_a_search_multiplies_by_its_size_and_cuts_no_corner(is_adjusted):
    """Fits stop early where the product will be 1. These effects put many rows near that edge."""
    random = np.random.default_rng(5)
    codes = random.binomial(2, 0.3, (7, 600))
    signs = (codes > 0) - 0.5
    risk = sum(signs[i] * signs[j] for i, j in itertools.combinations(range(7), 2))
    data = Data(codes, [3] * 7, (1.3 * risk + random.logistic(size=600) > 0).astype(int))
    covariates, columns = covariates_of(data, 0) if is_adjusted else ((), None)
    table = search(replace(data.study, covariates=covariates)).table.set_index("snps")
    pairs = list(itertools.combinations(range(7), 2))
    expected = [min(21 * twin(data, pair, columns), 1) for pair in pairs]
    found = [table.p_interaction["f{},f{}".format(*pair)] for pair in pairs]
    assert found == pytest.approx(expected, rel=2e-3)
    assert 1 in expected and any(0.2 < p < 1 for p in expected)


def test_main_effects_name_the_factors_that_are_significant_alone():
    data = draw(3, 300, 300, 8)
    random = np.random.default_rng(0)
    for factor, share in enumerate([0.3, 0.2, 0.1, 0.05]):
        is_moved = random.random(600) < share
        data.codes[factor, is_moved] = data.outcome[is_moved]
    strong = {f"f{factor}" for factor in range(8) if 8 * twin(data, [factor]) <= 0.05}
    table = search(data.study, order="1-2").columns
    for snps, found in zip(table["snps"].values, table["main_effects"].values, strict=True):
        assert found == (",".join(name for name in snps.split(",") if name in strong) or None)
    assert 1 < len(strong) < 4
    assert table["p_interaction"].values[:8] == table["linked"].values[:8] == [None] * 8


@pytest.mark.parametrize("is_trait", [False, True])
def test_a_main_effect_is_found_where_a_covariate_explains_most_of_its_snp(is_trait):
    random = np.random.default_rng(0)
    population, age = np.arange(2000) % 2, random.normal(size=2000)
    codes = random.binomial(2, np.where(population, 0.96, 0.04), (30, 2000))
    risk = 0.8 * (codes[:5] - codes[5:10]).sum(axis=0) + age
    data = Data(codes, [3] * 30, (risk + random.logistic(size=2000) > 0).astype(int))
    columns = np.column_stack([population, age])
    study = replace(data.study, covariates=list(map(Covariate, ["population", "age"], columns.T)))
    trait = risk + 2 * random.normal(size=2000) if is_trait else None
    study = replace(study, outcome=Trait.of(trait)) if is_trait else study
    expected = 30 * np.array([twin(data, [own], columns, trait) for own in range(30)])
    found, is_called = interaction_test(study).main_effect_p_values(range(30)), expected <= 0.05
    assert is_called.sum() > 4
    assert found[is_called] == pytest.approx(expected[is_called], rel=2e-3)
    listed = search(study, top=435).columns["main_effects"].values
    named = {name for own in filter(None, listed) for name in own.split(",")}
    assert named == set(study.names(np.flatnonzero(is_called)))


def test_a_test_with_too_many_degrees_of_freedom_is_left_empty(caplog):
    table = search(draw(0, 50, 50, [12, 12, 12]).study, order=3, folds=2).table
    assert table.p_interaction.isna().all() and "over 1,000 degrees of freedom" in caplog.text


def test_cell_sums_follow_one_another_and_leave_out_missing_calls():
    data = draw(0, 60, 41, [3, 2, 5, 3], missing=0.1)
    rows, calls = np.array([[0, 1, 2], [0, 1, 3]]), data.study.calls
    values = np.random.default_rng(0).normal(size=(101, 5))
    parts = zip(calls.cells(rows), (30, 18), strict=True)
    expected = np.vstack([(cells == np.arange(size)[:, None]) @ values for cells, size in parts])
    assert cell_sums(calls, rows, values) == pytest.approx(expected)


def test_code_weights_sum_each_class_and_leave_out_missing_calls():
    data = draw(0, 500, 601, [3, 2, 5, 16], missing=0.05)
    weights, is_case = np.random.default_rng(0).integers(0, 300, 1101), data.outcome > 0
    expected = [
        [weights[(codes == code) & own].sum() for own in (~is_case, is_case)]
        for codes, count in zip(data.codes, data.levels, strict=True)
        for code in range(count)
    ]
    assert code_weights(data.study.calls, weights, is_case).tolist() == expected


def interaction_test(study):
    return InteractionTest(study, adjust(study))


def test_each_order_above_1_multiplies_the_p_value():
    data = draw(0, 200, 200, 4, effect=0.5)
    table = search(data.study, order="1-3").table.set_index("snps")
    assert table.p_interaction["f0,f3"] == pytest.approx(2 * 6 * twin(data, (0, 3)), rel=2e-3)


def test_a_small_cell_gets_the_power_of_one_degree_of_freedom():
    random = np.random.default_rng(0)
    codes = random.binomial(2, 0.3, (2, 6000))
    data = Data(codes, [3, 3], (3 * (codes == 2).all(0) + random.logistic(size=6000) > 1) * 1)
    small, large = designs(codes, np.empty((6000, 0)))
    general = stats.chi2.sf(logistic_statistic(data.outcome, small, large), 4)
    (found,) = interaction_test(data.study).p_values(np.array([[0, 1]]), 1)
    assert found == pytest.approx(twin(data, (0, 1)), rel=2e-3) and found < general / 10


def two_populations(seed, n=4000):
    """Two SNPs, whose second follows ancestry."""
    random = np.random.default_rng(seed)
    population = random.integers(0, 2, n)
    codes = random.binomial(2, [np.full(n, 0.4), 0.15 + 0.6 * population])
    return random, codes, population


@pytest.mark.parametrize("role", ["covariates", "strata"])
@pytest.mark.parametrize("is_trait", [False, True])
def test_a_snp_that_acts_in_one_population_interacts_with_no_marker_of_it(role, is_trait):
    random, codes, population = two_populations(0)
    risk = 1.2 * (codes[0] - 1) * population + random.logistic(size=len(population))
    data, trait = Data(codes, [3, 3], (risk > 0) * 1), risk if is_trait else None
    own = Covariate("population", population, ("a", "b"))
    study = replace(data.study, **{role: [own] if role == "covariates" else own})
    study = replace(study, outcome=Trait.of(risk)) if is_trait else study
    (found,) = interaction_test(study).p_values(np.array([[0, 1]]), 1)
    columns = population[:, None] * 1.0
    assert twin(data, (0, 1), columns, trait, n_confounders=0) < 1e-8
    assert found == pytest.approx(twin(data, (0, 1), columns, trait), rel=2e-3) and found > 0.05


@pytest.mark.parametrize("name", ["f0*f2", "dosage"])
def test_a_covariate_made_from_a_factor_leaves_its_interactions(name):
    data = draw(1, 300, 300, 4, effect=0.4)
    joint = Covariate(name, 3 * data.codes[0] + data.codes[2], tuple("abcdefghi"))
    own = joint if "*" in name else Covariate(name, data.codes[0] / 2)
    plain, adjusted = (
        interaction_test(replace(data.study, covariates=covariates)).p_values(np.array([[0, 3]]), 1)
        for covariates in ([], [own])
    )
    assert adjusted < plain**0.8 < 1e-4


@pytest.mark.parametrize("scale", [(1e-300, 0), (1e-170, 0), (1e100, 0), (1, 2.0**50)])
@pytest.mark.parametrize("is_trait", [False, True])
def test_the_units_of_a_measurement_change_nothing(scale, is_trait):
    """Some strata are small, so that the covariate is centred in these alone."""
    data = draw(1, 200, 200, 3, effect=0.3)
    random = np.random.default_rng(0)
    age, trait = np.rint(8 * data.outcome + [[8], [2]] * random.normal(size=(2, 400)))
    strata = Covariate("site", np.minimum(np.arange(400) // 20, 8), tuple("abcdefghi"))

    def table(factor, offset):
        study = replace(data.study, covariates=[Covariate("age", age * factor + offset)])
        study = replace(study, outcome=Trait.of(trait * factor + offset)) if is_trait else study
        study = replace(study, strata=strata)
        assert adjust(study).figures["covariates"] == ["age"]
        return search(study).table.set_index("snps").sort_index()

    plain, scaled = table(1, 0), table(*scale)
    assert plain.p_interaction.min() < 0.05
    for name in ("p_interaction", "score"):
        assert scaled[name].tolist() == pytest.approx(plain[name].tolist(), rel=1e-5)


def test_the_table_passes_a_small_cell_beside_a_strong_covariate_and_main_effect():
    """There a cell's summed residuals alone would show a fraction of the statistic."""
    pair, n_called = np.array([[0, 1]]), 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        codes, population = random.binomial(2, 0.27, (2, 4000)), random.integers(0, 2, 4000)
        risk = 5 * population - 4 + codes[1] + 8 * (codes == 2).all(axis=0)
        study = Data(codes, [3, 3], (risk + random.logistic(size=4000) > 0) * 1).study
        test = interaction_test(replace(study, covariates=[Covariate("PC1", population)]))
        (alone,) = test.p_values(pair, 1)
        if (n_tests := int(0.05 / alone)) > 100:
            n_called += 1
            assert test.p_values(pair, n_tests) == pytest.approx(alone * n_tests, rel=1e-3)
    assert n_called >= 5


def test_threads_and_company_change_no_bit():
    data = draw(0, 700, 700, [3] * 8 + [2, 4], missing=0.02, effect=0.3)
    test = interaction_test(replace(data.study, covariates=covariates_of(data, 0)[0]))
    pairs = np.array(list(itertools.combinations(range(10), 2)))
    together = test.p_values(pairs, 2, threads=3)
    assert together.tolist() == [test.p_values(pair[None], 2)[0] for pair in pairs]
    assert (together < 1).sum() > 5 and test.p_values(pairs[:0], 2).size == 0


def linked(data, loci=((None, None), (None, None)), **changes):
    factors = [
        factor._replace(chromosome=chromosome, position=position)
        for factor, (chromosome, position) in zip(data.study.factors, loci, strict=True)
    ]
    study = replace(data.study, factors=factors, **changes)
    return interaction_test(study).linked(np.arange(len(loci))[None]).item()


def correlated(in_controls, in_cases, n=4000):
    """Two SNPs with about these correlations."""
    random = np.random.default_rng(0)
    codes, outcome = random.binomial(2, 0.5, (2, n)), np.arange(n) % 2
    shares = np.where(outcome, in_cases, in_controls)
    copies = np.where(shares > 0, codes[0], 2 - codes[0])
    codes[1] = np.where(random.random(n) < np.abs(shares), copies, codes[1])
    codes[random.random(codes.shape) < 0.02] = -1
    return Data(codes, [3, 3], outcome)


NEAR, FAR = [("1", 5), ("1", 1_000_005)], [("1", 5), ("1", 1_000_006)]
APART, UNKNOWN = [("1", 5), ("2", 5)], [(None, 5), (None, 5)]


@pytest.mark.parametrize(
    ("correlations", "loci", "expected"),
    [
        ((0, 0), NEAR, True),
        ((0, 0), FAR, False),
        ((0, 0), UNKNOWN, False),
        ((0.15, 0.1), FAR, True),
        ((-0.15, -0.1), UNKNOWN, True),
        ((0, 0.8), FAR, False),
        ((-0.4, 0.4), FAR, False),
        ((0.2, 0.2), APART, False),
        ((0.45, 0.45), APART, True),
    ],
)
def test_snps_are_linked_if_near_or_in_ld_in_both_classes(correlations, loci, expected):
    assert linked(correlated(*correlations), loci) == expected


def test_a_trait_has_its_ld_judged_in_all_samples():
    trait = Trait.of(np.arange(4000) % 2 + np.arange(4000) / 1e4)
    assert linked(correlated(0, 0.3), outcome=trait)
    assert not linked(correlated(-0.3, 0.3), outcome=trait)


def test_ld_is_judged_given_the_covariates():
    random, codes, population = two_populations(1)
    codes[0] = random.binomial(2, 0.8 - 0.6 * population)
    data = Data(codes, [3, 3], random.integers(0, 2, len(population)))
    others = Covariate("age", random.normal(size=len(population)) + population)
    assert linked(data) and linked(data, covariates=[others])
    assert not linked(data, covariates=[others, Covariate("PC1", population / 50)])


def test_any_two_snps_link_a_row_and_a_risk_factor_links_none():
    data = correlated(0.5, 0.5)
    codes = np.vstack([data.codes, data.codes[0] > 0, np.arange(4000) // 2 % 3])
    test = interaction_test(Data(codes, [3, 3, 2, 3], data.outcome).study)
    assert test.linked(np.array([[0, 1, 3], [0, 2, 3], [0, 1, 2]])).tolist() == [True, False, True]
    assert test.linked(np.array([[0], [1]])).tolist() == [False, False]


@pytest.fixture(scope="module")
def overshadowed():
    """f0 has an effect of its own. f1 and f2 interact, as do f3 and f4, more weakly."""
    random = np.random.default_rng(1)
    codes = random.binomial(2, 0.5, (12, 2000))
    risk = 1.2 * codes[0] + 1.1 * ((codes[1] + codes[2]) % 2) + 0.6 * ((codes[3] + codes[4]) % 2)
    return Data(codes, [3] * 12, (risk + random.logistic(size=2000) > 2).astype(int))


def test_hidden_interactions_are_all_the_significant_ones(overshadowed):
    data = overshadowed
    result = mdrtool.mdr(data.study, top=5, permutations=39)
    pairs = list(itertools.combinations(range(12), 2))
    expected = [pair for pair in pairs if math.comb(12, 2) * twin(data, pair) <= 0.05]
    assert sorted(expected) == [(1, 2), (3, 4)]
    table = result.table
    assert table.snps[:5].str.startswith("f0,").all()
    assert table.snps[5:].tolist() == ["f1,f2", "f3,f4", "f0"] and table["rank"][5:].isna().all()
    assert (table.p_value[5:] == 1 / 40).all()
    assert result.cells.snps.unique().tolist() == table.snps.tolist()
    assert result.record["summary"]["interactions"] == ["f1,f2", "f3,f4"]
    assert "Interaction: f1,f2 says more than its parts" in result.summary
    assert "Signal 1. Main effect: f0 (" in result.summary
    assert set(zip(table.finding[:5], table.signal[:5], strict=True)) == {("main effect", 1)}
    again = mdrtool.permute(data.study, result.record, permutations=39)
    assert again.table.snps.tolist() == table.snps.tolist()


def test_a_linked_pair_is_not_called_an_interaction(overshadowed):
    factors = list(overshadowed.study.factors)
    factors[1:3] = [factor._replace(chromosome="7", position=100) for factor in factors[1:3]]
    study = replace(overshadowed.study, factors=factors)
    assert search(study, top=5).table.finding[5:].tolist() == [
        "linked",
        "interaction",
        "main effect",
    ]
    result = search(study)
    assert result.record["summary"]["interactions"] == ["f3,f4"]
    assert "Interaction: f1,f2" not in result.summary
    assert "Linked: f1,f2 may tag one variant" in result.summary


def test_triples_that_hold_an_interacting_pair_are_put_down_to_it():
    result = mdrtool.mdr(draw(0, 200, 200, 6, effect=0.6).study, order="2-3", top=4)
    assert result.signals.snps.tolist() == ["f0,f5"]
    triples = result.table.query("order == 3")
    assert list(zip(triples.finding, triples.signal, strict=True)) == [("associated", 1)] * 4


def test_noise_gets_no_verdict():
    result = mdrtool.mdr(draw(1, 200, 200, 10).study, permutations=99)
    assert not any(word in result.summary for word in ("nteraction", "ain effect", "Associated"))
