"""Sample weights, the likelihood ranking and the list of gains give what their definitions do."""

from fractions import Fraction

import naive
import numba
import numpy as np
import pytest
from studies import draw

from mdrtool.execution.runner import Runner
from mdrtool.inference.labels import Labels
from mdrtool.kernels.search.exact import BEST_PART, CV_ERROR, LIKELIHOOD, SCORE
from mdrtool.kernels.search.likelihood import logarithm
from mdrtool.kernels.vectors import load, store, vector_array
from mdrtool.methods.search.costs import Costs
from mdrtool.methods.search.engine import Engine
from mdrtool.methods.search.evidence import Evidence
from mdrtool.methods.search.null import NullSearch
from mdrtool.methods.search.rule import Rule
from mdrtool.methods.search.scan import Scan
from mdrtool.methods.search.scope import spaces_of
from mdrtool.methods.search.settings import SearchSettings

pytestmark = pytest.mark.usefixtures("engine")
each_ranking = pytest.mark.parametrize("rank_by", ["cv", "fit", "likelihood"])


def check(data, order, rule, heaviest=None, n_folds=3, top=3, permutations=4, is_shuffled=True):
    """Hold the leaders and the null equal to the twin's, with weights up to `heaviest`."""
    folds = naive.deal_folds(data.outcome, n_folds)
    labels = Labels.plain(data.outcome == 1, folds)._replace(
        lots=0 * folds if is_shuffled else None
    )
    if heaviest:
        weights = np.random.default_rng(order).integers(heaviest + 1, size=len(folds))
        labels = labels._replace(weights=weights, groups=2 * folds + np.arange(len(folds)) % 2)
    engine = Engine(data.study, labels, rule)
    spaces = spaces_of(engine.study, SearchSettings(order=order, folds=n_folds))
    evidence = Evidence(data.study, None, {order: spaces[0].size})
    scan = Runner(1).run(Scan, engine, spaces, top, evidence, Costs.of(engine))
    n_statistics = 1 if rule.rank_by == "likelihood" else 2
    null = Runner(1).run(
        NullSearch, engine, spaces, permutations, 0, Costs.of(engine), n_statistics
    )

    problem = naive.Problem(
        *(data.codes, data.levels, data.outcome, folds, rule.independent),
        weights=(1 - rule.case_weight, rule.case_weight),
        by_fit=rule.rank_by == "fit",
        by_likelihood=rule.rank_by == "likelihood",
        sample_weights=labels.weights,
        groups=labels.groups,
    )
    space = naive.combinations_of(len(data.levels), order)
    _check_leaders(scan.leaders[order], problem, space, top)
    for number in {0, 1, 2, permutations - 1} & set(range(permutations)):
        shuffled = naive.permuted_problem(problem, 0, number)
        models = [naive.Model(shuffled, each) for each in space]
        best = max(own.score for own in models), max(own.likelihood_ratios()[0] for own in models)
        assert null.best[order][:, number] == pytest.approx(best[:n_statistics], abs=1e-8)


def _check_leaders(leaders, problem, space, top):
    rows, holdout = naive.rank(problem, space, top)
    assert _tuples(leaders.combinations[:top]) == [row["model"].factors for row in rows]
    for column, name in ((SCORE, "score"), (CV_ERROR, "cv_error")):
        expected = [float(row[name]) for row in rows]
        assert leaders.figures[:top, column] == pytest.approx(expected, abs=1e-9)
    assert leaders.consistency()[:top].tolist() == [row["cv_consistency"] for row in rows]
    assert leaders.holdout_errors() == pytest.approx(list(map(float, holdout)), abs=1e-12)

    ratios = {each: naive.Model(problem, each).likelihood_ratios() for each in space}
    expected = [ratios[each][:2] for each in _tuples(leaders.combinations)]
    assert leaders.figures[:, [LIKELIHOOD, BEST_PART]] == pytest.approx(
        np.array(expected), abs=1e-8
    )
    assert leaders.figures[leaders.likeliest(), LIKELIHOOD] == pytest.approx(
        max(ratios.values())[0]
    )


def _tuples(rows):
    return list(map(tuple, rows.tolist()))


@each_ranking
@pytest.mark.parametrize("heaviest", [None, 20])
@pytest.mark.parametrize(
    ("order", "levels", "missing"),
    [(1, 60, 0.05), (2, 13, 0), (2, (3, 2, 5, 3, 3, 4, 3, 3, 3, 3), 0.1), (3, 7, 0.03), (4, 6, 0)],
)
@pytest.mark.parametrize("is_shuffled", [True, False])
def test_weights_and_rankings(rank_by, heaviest, order, levels, missing, is_shuffled):
    data, rule = draw(order, 50, 70, levels, missing), Rule(rank_by=rank_by)
    check(data, order, rule, heaviest, permutations=2 * is_shuffled, is_shuffled=is_shuffled)


@each_ranking
@pytest.mark.parametrize(("n_samples", "heaviest"), [(60, 40_000), (2500, 15), (20_000, 30)])
def test_weights_beyond_narrow_counters(rank_by, n_samples, heaviest):
    data = draw(n_samples, n_samples // 3, 2 * n_samples // 3, 7, 0.02)
    check(data, 2, Rule(rank_by=rank_by), heaviest, top=1, permutations=2)


@pytest.mark.parametrize(
    ("rule", "heaviest", "kept_bytes"),
    [(Rule(), None, 20_000), (Rule(independent=True), 40, 1 << 20), (Rule(), 3, 1 << 20)],
)
def test_permuted_folds_that_are_derived_from_heads_and_tails(
    rule, heaviest, kept_bytes, monkeypatch
):
    """In both strips, with many missing calls, and at first with room for only some tails."""
    monkeypatch.setattr("mdrtool.methods.search.null._MOST_KEPT_BYTES", kept_bytes)
    data, random = draw(3, 1900, 2100, (3, 2, 3, 3)), np.random.default_rng(0)
    data.codes[1:][random.random((3, 4000)) < [[0.35], [0.05], [0.35]]] = -1
    check(data, 2, rule, heaviest, n_folds=2, top=1, permutations=520)


@pytest.mark.parametrize("permutations", [64, 65, 512, 513])
def test_weighted_permutations_around_the_lane_limits(permutations):
    check(draw(1, 20, 26, 5, 0.05), 2, Rule(), 9, permutations=permutations)


@pytest.mark.parametrize("heaviest", [None, 3])
def test_likelihood_ties_go_to_the_first_in_the_file(heaviest):
    """Reversed codes give the same table with its cells in another order."""
    data = draw(3, 15, 15, 12)
    data.codes[4:8], data.codes[8:] = 2 - data.codes[:4], data.codes[:4]
    check(data, 2, Rule(rank_by="likelihood"), heaviest, top=5)


def test_likelihood_without_calls_in_a_class():
    data = draw(2, 24, 36, 6)
    data.codes[0, data.outcome == 1] = data.codes[2, data.outcome == 0] = -1
    check(data, 2, Rule(rank_by="likelihood"), top=100)


@pytest.mark.parametrize("engine", ["whole", "pieces"], indirect=True)
@pytest.mark.parametrize(
    "rule", [Rule(), Rule(independent=True), Rule(Fraction(7, 10)), Rule(Fraction(1, 3))], ids=str
)
def test_rules_beside_a_strong_factor(rule):
    data = draw(4, 90, 110, 16, 0.04)
    data.codes[5] = np.where(np.arange(200) % 3 == 0, data.codes[5], data.outcome)
    check(data, 2, rule, top=4, permutations=0)


def test_logarithm_in_lanes():
    @numba.njit
    def apply(vectors):
        for place in range(len(vectors)):
            store(vectors, place, logarithm(load(vectors, place)))

    vectors = vector_array((3000,), np.float32)
    vectors.flat = np.geomspace(1e-8, 1e8, vectors.size)
    expected = np.log(vectors.astype(float))
    apply(vectors)
    assert (np.abs(vectors - expected) <= 3e-7 + 2e-7 * np.abs(expected)).all()
