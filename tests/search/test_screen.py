"""The screen keeps just what scoring and testing every combination would."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction
from unittest.mock import Mock

import naive
import numpy as np
import pytest
from studies import Data, draw

import mdrtool
from mdrtool.execution.runner import Runner
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.interaction import InteractionTest
from mdrtool.inference.labels import Labels, labels_of
from mdrtool.kernels.search import arrangement, whole_sample
from mdrtool.kernels.search.exact import PER_FOLD, SCORE
from mdrtool.kernels.search.hinges import Hinges
from mdrtool.methods.search import leaders, margins, rescans, scan, screens
from mdrtool.methods.search.costs import Costs
from mdrtool.methods.search.engine import Engine, joined
from mdrtool.methods.search.evidence import Evidence
from mdrtool.methods.search.rule import Rule
from mdrtool.methods.search.scope import spaces_of
from mdrtool.methods.search.settings import SearchSettings
from mdrtool.methods.search.space import BlockShape, ListedCombinations
from mdrtool.outcomes import Survival, Trait
from mdrtool.study import Covariate


def eventful(seed, n_samples, n_factors, baseline=0.0, missing=0.0):
    """Strong SNPs, pairs in small and in large cells, a triple, and proxies of all of them."""
    random = np.random.default_rng(seed)
    frequencies = random.uniform(0.05, 0.5, (n_factors, 1))
    frequencies[:9, 0] = 0.3, 0.2, 0.08, 0.1, 0.4, 0.45, 0.5, 0.5, 0.5
    codes = random.binomial(2, frequencies, (n_factors, n_samples))
    n_proxies = min(9, n_factors - 9)
    is_copied = random.random((n_proxies, n_samples)) < random.uniform(0.6, 1, (n_proxies, 1))
    codes[9 : 9 + n_proxies] = np.where(is_copied, codes[:n_proxies], codes[9 : 9 + n_proxies])
    risk = 0.7 * codes[0] + 0.5 * codes[1] + 2.5 * (codes[2] * codes[3] > 0)
    risk = risk + 0.7 * ((codes[4] + codes[5]) % 2) + 0.9 * (codes[6:9].sum(axis=0) % 2)
    liability = risk - risk.mean() + baseline + random.logistic(size=n_samples)
    codes[random.random(codes.shape) < missing * random.integers(3, size=(n_factors, 1))] = -1
    codes = codes[random.permutation(n_factors)]
    return Data(codes, [3] * n_factors, (liability > 0).astype(int)), liability


def leaders_of(study, order, rule, monkeypatch, is_screened, **settings):
    monkeypatch.setattr(scan, "_UNSCREENED", 0 if is_screened else 10**18)
    monkeypatch.setattr(leaders, "CANDIDATES", 5)
    settings, adjustment = SearchSettings(order=order, **settings), adjust(study)
    engine = Engine(study, labels_of(study, settings, adjustment), rule)
    spaces = spaces_of(study, settings)
    evidence = Evidence(study, adjustment, {order: spaces[0].size})
    job = rescans.scan_type(evidence.test)
    return Runner(1).run(job, engine, spaces, 5, evidence, Costs.of(engine)).leaders[order]


def assert_same(study, order, rule, monkeypatch, **settings):
    some, every = (leaders_of(study, order, rule, monkeypatch, on, **settings) for on in (1, 0))
    assert some.combinations.tolist() == every.combinations.tolist()
    assert some.figures.tolist() == every.figures.tolist()
    assert some.interactions().tolist() == every.interactions().tolist()
    assert some.associations().tolist() == every.associations().tolist()
    return every


@pytest.mark.parametrize(
    "rule",
    [Rule(), Rule(independent=True), Rule(Fraction(1, 3)), Rule(Fraction(7, 10))],
    ids=["mdr", "mdrir", "costly controls", "costly cases"],
)
@pytest.mark.parametrize(
    ("order", "n_factors", "baseline", "missing"),
    [(1, 600, 0, 0.02), (2, 120, 0, 0), (2, 120, -3, 0.03), (3, 28, -1, 0.01), (4, 14, 0, 0)],
)
def test_plain_searches(rule, order, n_factors, baseline, missing, monkeypatch):
    data, _ = eventful(order, 2000, n_factors, baseline, missing)
    kept = assert_same(data.study, order, rule, monkeypatch)
    assert order in (1, 4) or len(kept.interactions())


@pytest.mark.parametrize("rule", [Rule(), Rule(Fraction(1, 3)), Rule(Fraction(7, 10))], ids=str)
@pytest.mark.parametrize(("order", "n_factors"), [(2, 170), (3, 40)])
def test_noise(rule, order, n_factors, monkeypatch):
    """Here the bars are low, and many tables come close to them."""
    monkeypatch.setattr(scan, "_FEW_FACTORS", 0)
    data, _ = eventful(7, 1500, n_factors, missing=0.01)
    data.outcome = np.random.default_rng(0).permutation(data.outcome)
    assert_same(data.study, order, rule, monkeypatch)


@pytest.mark.parametrize("kind", ["covariate", "rare disease", "trait", "strata", "blocks"])
def test_adjusted_searches(kind, monkeypatch):
    data, liability = eventful(3, 2000, 70, -3 * (kind == "rare disease"), 0.01)
    age = liability + 4 * np.random.default_rng(0).normal(size=2000)
    study = replace(data.study, covariates=[Covariate("age", age)])
    if kind == "trait":
        study = replace(study, outcome=Trait.of(liability))
    if kind == "strata":
        study = replace(data.study, strata=Covariate("age", (age > 0).astype(int), ("a", "b")))
    fold_rule = "blocks" if kind == "blocks" else "shuffled"
    assert len(assert_same(study, 2, Rule(), monkeypatch, fold_rule=fold_rule).interactions())


def test_the_strongest_interactions_are_kept_when_there_are_too_many(monkeypatch):
    study = eventful(2, 2000, 120)[0].study
    every = leaders_of(study, 2, Rule(), monkeypatch, True)
    monkeypatch.setattr(leaders, "MOST_KEPT", 2)
    some = leaders_of(study, 2, Rule(), monkeypatch, True)
    strongest = every.combinations[np.argsort(every.p_interactions, kind="stable")[:2]]
    assert some.combinations[some.interactions()].tolist() == strongest.tolist()


def _unlucky(n_swapped):
    """The last factor trains best without fold 0, in which it points the wrong way."""
    random = np.random.default_rng(0)
    outcome = np.arange(2000) % 2
    folds, codes = naive.deal_folds(outcome), random.integers(2, size=(400, 2000))
    ranks = np.zeros(2000, int)
    for stratum in range(20):
        ranks[2 * folds + outcome == stratum] = np.arange(100)
    codes[0] = np.where(ranks < 60, outcome, 1 - outcome)
    codes[-1] = np.where(ranks < np.where(folds == 0, 61 - n_swapped, 61), outcome, 1 - outcome)
    return Data(codes, [2] * 400, outcome), folds


def _winners_after_the_first(study, labels, monkeypatch):
    """Of the folds, once factor 0 has raised the bars."""
    monkeypatch.setattr(scan, "_UNSCREENED", 0)
    monkeypatch.setattr(leaders, "CANDIDATES", 1)
    engine, spaces = Engine(study, labels, Rule()), spaces_of(study, SearchSettings(order=1))
    evidence, first = Evidence(study, None, {1: 10**100}), np.zeros((1, 1), np.int64)
    job = scan.Scan(engine, spaces, 1, evidence, Costs.of(engine))
    job.absorb(evidence.judge(first, engine.figures(first), np.zeros(1, bool)))
    kept = Runner(1).run(lambda: job).leaders[1]
    return kept.combinations[kept.fold_winners(), 0].tolist()


def test_a_winner_is_found_in_folds_as_unlucky_as_one_in_a_hundred_billion(monkeypatch):
    """Fold 0 lies 7 standard deviations from the others. A wider risk would miss its winner."""
    data, folds = _unlucky(27)
    labels = Labels.plain(data.outcome == 1, folds)._replace(lots=0 * folds)
    assert _winners_after_the_first(data.study, labels, monkeypatch) == [399] + [0] * 9
    monkeypatch.setattr(margins, "RISK", 100)
    assert _winners_after_the_first(data.study, labels, monkeypatch) == [0] * 10


def test_supplied_folds_need_no_luck(monkeypatch):
    data, folds = _unlucky(61)
    labels = labels_of(data.study, SearchSettings(fold_labels=folds.tolist()))
    assert _winners_after_the_first(data.study, labels, monkeypatch) == [399] + [0] * 9


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_margin_fails_no_more_often_than_it_allows(is_weighted, monkeypatch):
    """At a risk that a test can see, for one rule that calls half of each class high-risk."""
    monkeypatch.setattr(margins, "RISK", 0.5)
    monkeypatch.setattr(margins, "_WIDEST", np.inf)
    data, liability = eventful(0, 3000, 9)
    study = replace(data.study, outcome=Trait.of(liability)) if is_weighted else data.study
    adjustment, is_high, shares = adjust(study), np.arange(3000) % 2 == 0, []
    for seed in range(100):
        labels = labels_of(study, SearchSettings(seed=seed), adjustment)
        design = Engine(study, labels, Rule()).design
        margin = margins.Margins(labels, design, 1, False).at(np.full(10, 0.1), 2)

        def earnings(is_used, labels=labels):
            weights = [labels.weights * is_used * (labels.is_case == y) for y in (0, 1)]
            return np.diff([own[is_high].sum() / own.sum() / 2 for own in weights])[0]

        most = max(earnings(labels.folds != fold) for fold in range(10))
        shares.append((most - earnings(True)) * margin.rate / margin.offset)
    assert np.mean(np.array(shares) > 1) < 0.5 and max(shares) > 0.3


def _log_moment(step, size, ones, held):
    """ln E exp(step · the ones that are held out), by counting the ways."""
    counts = range(min(ones, held) + 1)
    ways = [math.comb(ones, own) * math.comb(size - ones, held - own) for own in counts]
    chances = np.array([own / math.comb(size, held) for own in ways])
    return math.log(chances @ np.exp(step * np.array(counts)))


def test_small_lots_get_their_exact_moments(monkeypatch):
    random = np.random.default_rng(0)
    sizes = np.array([1, 2, 7, 7, 33, 90, 400])
    held = (sizes + random.integers(10, size=(3, 7))) // 10
    steps, due = random.uniform(0.05, 3, (2, 3, 7)), sizes * random.uniform(0.09, 0.11, (3, 7))
    monkeypatch.setattr(margins, "_MOST_TERMS", 5000)
    moments = margins._exact_log_moments(steps, due, held, sizes)
    assert np.isinf(moments[..., -1]).all()
    for (rate, fold, lot), moment in np.ndenumerate(moments[..., :-1]):
        step, size = steps[rate, fold, lot], int(sizes[lot])
        worst = max(
            step * due[fold, lot] * ones / size + _log_moment(-step, size, ones, held[fold, lot])
            for ones in range(size + 1)
        )
        assert moment == pytest.approx(worst, abs=1e-9)


@pytest.mark.parametrize(("size", "n_folds"), [(7, 3), (45, 10), (300, 10), (101, 2)])
def test_thinning_bounds_what_a_rule_can_lose_of_the_heavier_class(size, n_folds):
    held, steps = (size + np.arange(n_folds)[:, None]) // n_folds, np.array([0.3, 1, 2.5, 6])
    losses, offsets = margins._Thinned.of(held, np.array([size]), np.ones(1)).bound(steps)
    ones = np.arange(size + 1)
    for count, (place, step) in itertools.product(np.unique(held).tolist(), enumerate(steps)):
        moments = np.array([_log_moment(step, size, own, count) for own in range(size + 1)])
        room = offsets[:, [place]] - losses[:, [place]] * ones - (moments - step * ones)
        assert room.min() > -1e-9
        assert size < 300 or room.min(axis=1)[:2].max() < 1


def test_the_hinge_bounds_what_a_cell_in_doubt_adds():
    x = np.linspace(-12, 12, 2401)
    doubts = whole_sample._DOUBT / 2 * np.maximum(whole_sample._REACH - np.abs(x), 0)
    room = np.maximum(x, 0) + doubts + whole_sample._SOFTNESS - np.logaddexp(0, x)
    assert 1e-4 < room.min() < 1e-3


@pytest.mark.parametrize(("baseline", "missing"), [(0, 0), (-0.6, 0.02)])
@pytest.mark.parametrize("covariates", [[], [Covariate("age", np.arange(2400) % 50.0)]])
def test_quads_that_only_just_interact(baseline, missing, covariates, monkeypatch):
    """The first bound takes out their parts. With such large cells, it is close."""
    random = np.random.default_rng(0)
    codes = random.integers(3, size=(9, 2400))
    risk = baseline + 0.3 * (codes.sum(axis=0) - 9 + (codes[0] == codes[1]) * (codes[2] - 1))
    outcome = (risk + random.logistic(size=2400) > 0).astype(int)
    codes[random.random(codes.shape) < missing] = -1
    study = replace(Data(codes, [3] * 9, outcome).study, covariates=covariates)
    monkeypatch.setattr(Evidence, "n_tests", lambda *_: 0.2)
    assert 15 < len(assert_same(study, 4, Rule(), monkeypatch).interactions()) < 60


def _with_trait(data, values):
    return replace(data.study, outcome=Trait.of(values))


@pytest.mark.parametrize(("order", "n_factors"), [(2, 150), (3, 30)])
def test_noise_with_weights(order, n_factors, monkeypatch):
    """A skewed trait, whose weights the rough count misjudges most."""
    data, _ = eventful(5, 1500, n_factors, missing=0.01)
    study = _with_trait(data, np.random.default_rng(0).gamma(2, size=1500))
    assert_same(study, order, Rule(), monkeypatch)


def _awkward(flaw, random):
    """Each flaw is one that the rough look at the folds can only bound."""
    outcome = (random.random(700) < 0.4).astype(int)
    levels, folds = [3, 3, 2, 4, 3, 1], naive.deal_folds(outcome)
    codes = np.array([random.integers(count, size=700) for count in levels])
    codes[0] = np.where((random.random(700) < 0.4) | (folds == 0), 2 * outcome, codes[0])
    weights = random.integers(1, 40, 700) if flaw == "weights" else np.ones(700, int)
    if flaw == "folds":
        folds = np.where(random.random(700) < 0.15, outcome, folds)
    if flaw in ("calls lost in a fold", "calls lost in a class"):
        where = folds == 0 if "fold" in flaw else folds > 0
        codes[random.random(codes.shape) < 0.3 * where * (outcome == random.integers(2))] = -1
    return Data(codes, levels, outcome).study, Labels(
        outcome == 1, weights, folds, folds, 0 * folds
    )


def _assert_reaches_its_own_scores(engine, rows, monkeypatch):
    """Of one fold or of the score, with all others out of reach and no help from chance."""
    monkeypatch.setattr(margins, "_WIDEST", np.inf)
    monkeypatch.setattr(margins.Margins, "at", lambda own, *_: own._none)
    space, figures = ListedCombinations(rows), engine.figures(np.array(rows))[0]
    evidence = Evidence(engine.study, None, {space.order: 10**300})
    job = scan.Scan(engine, [space], 1, evidence, Costs.of(engine))
    job._lead_by_fold[space.order] = -np.inf
    for place, column in [(0, PER_FOLD), (1, PER_FOLD + 1), (10, SCORE)]:
        bar = np.where(np.arange(14) == place, figures[column], np.inf)
        monkeypatch.setattr(job, "_bar", lambda _, bar=bar: bar)
        block = engine.block(space, space.blocks(BlockShape(1, 1, 1)).at(0))
        assert len(job.screen(space, block).combinations) == 1


@pytest.mark.parametrize(
    "rule", [Rule(), Rule(independent=True), Rule(Fraction(1, 3)), Rule(Fraction(7, 10))], ids=str
)
@pytest.mark.parametrize(
    "flaw", ["none", "weights", "folds", "calls lost in a fold", "calls lost in a class"]
)
def test_a_table_passes_a_bar_that_it_only_just_reaches(flaw, rule, monkeypatch):
    random = np.random.default_rng(0)
    for order in [1, 2, 2, 2, 3, 3, 4] * 2:
        study, labels = _awkward(flaw, random)
        engine, rows = Engine(study, labels, rule), [[0, *random.permutation(5)[: order - 1] + 1]]
        _assert_reaches_its_own_scores(engine, rows, monkeypatch)


@pytest.mark.parametrize("light", [0, 1])
@pytest.mark.parametrize("lacks_calls", [False, True])
@pytest.mark.parametrize("rows", [[[0]], [[0, 1]], [[1, 2]], [[0, 1, 2]]], ids=str)
def test_a_fold_that_hides_the_heavier_class_of_a_cell(light, lacks_calls, rows, monkeypatch):
    """It holds all of those and none of the others, so that the caps leave no room."""
    outcome = np.arange(1000) % 2
    folds, codes = naive.deal_folds(outcome), np.zeros((3, 1000), int)
    is_light, is_early = outcome == light, np.arange(1000) < 400
    codes[[0, 2]] = is_early & (is_light == (folds > 0))
    if lacks_calls:
        codes[[0, 2]] = np.where(is_light & ~is_early & (folds == 5), -1, codes[0])
    labels = Labels.plain(outcome == 1, folds)._replace(lots=0 * folds)
    rule = Rule(Fraction(1 if light else 3, 4))
    engine = Engine(Data(codes, [3] * 3, outcome).study, labels, rule)
    assert engine.design.weights[light] == 0.25
    _assert_reaches_its_own_scores(engine, rows, monkeypatch)


def test_few_tables_survive_a_penalty_with_covariates(monkeypatch):
    data, _ = eventful(7, 2000, 500)
    data.outcome = np.random.default_rng(0).permutation(data.outcome)
    study = replace(
        data.study, covariates=[Covariate("age", np.arange(2000) % 50.0 + data.outcome)]
    )
    monkeypatch.setattr(Costs, "saved_by_fold", noted := Mock(return_value=0))
    leaders_of(study, 2, Rule(Fraction(1, 5)), monkeypatch, True)
    survivors = sum(call.args[2][whole_sample.WINS] for call in noted.call_args_list)
    assert 0 < survivors < math.comb(500, 2) / 2


@pytest.mark.parametrize("fold_rule", ["shuffled", "blocks"])
def test_common_weights_have_lists_of_their_own(fold_rule, monkeypatch):
    monkeypatch.setattr(arrangement, "_WORTH_A_LIST", 45)
    data, liability = eventful(5, 1500, 40, missing=0.01)
    study = _with_trait(data, liability)
    labels = labels_of(study, SearchSettings(), adjust(study))
    assert (Engine(study, labels, Rule()).arrangement.common > 0).sum(axis=1).min() > 1
    assert_same(study, 2, Rule(), monkeypatch, fold_rule=fold_rule)


@pytest.mark.parametrize("fold_rule", ["shuffled", "blocks"])
def test_long_strips_are_counted_in_pieces_for_several_heads(fold_rule, monkeypatch):
    monkeypatch.setattr(screens, "_CACHED_PLACES", 0)
    monkeypatch.setattr(screens, "_HEADS_TOGETHER", 5)
    data, _ = eventful(5, 12_000, 14, baseline=-2, missing=0.01)
    assert_same(data.study, 2, Rule(), monkeypatch, fold_rule=fold_rule, folds=2)
    age = Covariate("age", np.random.default_rng(0).normal(size=12_000))
    assert_same(replace(data.study, covariates=[age]), 2, Rule(), monkeypatch, fold_rule=fold_rule)


def test_weights_that_are_all_common(monkeypatch):
    """A weak covariate leaves a large study only a few."""
    monkeypatch.setattr(arrangement, "_WORTH_A_LIST", -1)
    data, _ = eventful(5, 1500, 40)
    age = Covariate("age", np.random.default_rng(0).normal(size=1500))
    assert_same(replace(data.study, covariates=[age]), 2, Rule(), monkeypatch)


@pytest.mark.parametrize("baseline", [-3, 0, 3])
def test_factors_that_one_class_mostly_lacks(baseline, monkeypatch):
    """Their classes cannot be made equally large in fixed point."""
    data, _ = eventful(6, 2000, 60, baseline)
    random = np.random.default_rng(0)
    rates = random.choice([0, 0, 0.7, 0.97], (60, 2))[:, data.outcome]
    data.codes[random.random(rates.shape) < rates] = -1
    assert_same(data.study, 2, Rule(), monkeypatch)


@pytest.mark.parametrize("n_cases", [30, 1000, 1900])
def test_the_hinges_bound_a_cells_deviance_closely(n_cases):
    study = draw(0, n_cases, 2000 - n_cases, (3,), 0).study
    design = Engine(study, labels_of(study, SearchSettings()), Rule()).design
    hinges, sizes = Hinges.of(design, 0.0, 16, 3), design.sizes[-1]
    shares = np.random.default_rng(0).random((5000, 2)) ** 2
    counts = shares * sizes
    expected = counts.sum(axis=1, keepdims=True) * sizes / 2000
    deviances = 2 * (counts * np.log(counts / expected)).sum(axis=1)
    knots = np.array([1, 1 + 2.0**-hinges.shift, 2, 2 + 2**hinges.far])
    bends = np.maximum(shares.max(axis=1)[:, None] - shares.min(axis=1)[:, None] * knots, 0)
    ratios = bends @ hinges.slopes / 2**16 * hinges.steepest / deviances
    assert 1 <= ratios.min() < 1.01


def test_a_trait_that_is_far_out_in_one_small_cell(monkeypatch):
    data, _ = eventful(4, 2000, 70)
    data.codes[:2] = np.random.default_rng(1).binomial(2, 0.35, (2, 2000))
    is_rare = (data.codes[:2] == 2).all(axis=0)
    study = _with_trait(data, np.random.default_rng(0).normal(size=2000) + 2 * is_rare)
    kept = assert_same(study, 2, Rule(), monkeypatch)
    assert is_rare.sum() < 30 and kept.combinations[kept.interactions()].tolist() == [[0, 1]]


def _beside_a_strong_snp(seed, outcome, strength, fst=0.0, n=2000):
    """Its eight partners lie on either side of the level. With `fst`, all follow a covariate."""
    random = np.random.default_rng(seed)
    frequencies, population = random.uniform(0.2, 0.5, (12, 1)), random.choice([-1, 1], n)
    variances = frequencies * (1 - frequencies)
    drift = np.sqrt(fst * variances) * random.choice([-1, 1], (12, 1)) * population
    codes = random.binomial(2, np.clip(frequencies + drift, 0.001, 0.999))
    dosages = (codes - 2 * frequencies) / np.sqrt(2 * variances)
    effects = np.sqrt(random.uniform(15, 60, 8) * (1 + 6 * fst) / n) * random.choice([-1, 1], 8)
    effects *= {"trait": 1, "time": 1.4, "disease": 1.8}[outcome]
    liability = dosages[0] * (strength + effects @ dosages[1:9]) + random.normal(size=n)
    codes[random.random(codes.shape) < 0.01] = -1
    times, turns = np.exp(-liability), random.permutation(12)
    study = Data(codes[turns], [3] * 12, (liability > 0).astype(int)).study
    outcomes = {"trait": Trait.of(liability), "time": Survival.of(np.minimum(times, 2), times < 2)}
    covariates = [Covariate("PC1", population + 0.1 * random.normal(size=n))] if fst else []
    return replace(study, outcome=outcomes.get(outcome, study.outcome), covariates=covariates)


def _assert_keeps_what_the_samples_show(study, order, monkeypatch):
    rows = np.array(list(itertools.combinations(range(len(study.factors)), order)))
    with monkeypatch.context() as patch:
        patch.setattr(InteractionTest, "_may_pass", lambda _, __, rows, *___: rows[:, 0] >= 0)
        called = rows[InteractionTest(study, adjust(study)).p_values(rows, len(rows)) <= 0.05]
    for is_screened in (True, False):
        kept = leaders_of(study, order, Rule(), monkeypatch, is_screened)
        assert sorted(kept.combinations[kept.interactions()].tolist()) == called.tolist()
    return len(called)


@pytest.mark.parametrize("strength", [0.7, 1, 3])
def test_a_trait_that_one_snp_mostly_explains(strength, monkeypatch):
    """Its cells lie all to one side of the mean, so their odds show no interaction."""
    studies = [_beside_a_strong_snp(seed, "trait", strength) for seed in range(4)]
    assert sum(_assert_keeps_what_the_samples_show(own, 2, monkeypatch) for own in studies) > 15


@pytest.mark.parametrize(("outcome", "strength"), [("trait", 1.5), ("disease", 0.7), ("time", 1)])
def test_a_strong_snp_that_follows_a_covariate(outcome, strength, monkeypatch):
    studies = [_beside_a_strong_snp(seed, outcome, strength, fst=0.3) for seed in range(6)]
    assert sum(_assert_keeps_what_the_samples_show(own, 2, monkeypatch) for own in studies) > 15


@pytest.mark.parametrize("n_exceptions", [0, 1, 6])
def test_a_confounded_snp_that_gives_the_outcome_away(n_exceptions, monkeypatch):
    study = _beside_a_strong_snp(0, "disease", 0, fst=0.3)
    codes = study.calls.unpack(range(12)).astype(int) % 3
    outcome = (codes[0] > 0) ^ (np.arange(2000) < n_exceptions)
    study = replace(Data(codes, [3] * 12, outcome).study, covariates=study.covariates)
    for order in (2, 3):
        assert not len(assert_same(study, order, Rule(), monkeypatch).interactions())


@pytest.mark.parametrize("order", [2, 3, 4])
def test_the_parts_of_a_block_hold_just_the_rows_with_a_chosen_factor(order):
    def rows_of(block):
        tails = np.arange(len(block.tails))
        joins = (block.spans[:, :1] <= tails) & (tails < block.spans[:, 1:])
        return joined(block, *np.nonzero(joins)).tolist()

    study, settings = draw(0, 50, 50, 11).study, SearchSettings(order=order)
    engine, (space,) = Engine(study, labels_of(study, settings), Rule()), spaces_of(study, settings)
    blocks, is_chosen = space.blocks(BlockShape(1 + (order > 2), 7, 5)), np.arange(11) % 5 == 2
    for place in range(blocks.size):
        block = engine.block(space, blocks.at(place))
        found = [row for part in rescans._parts_holding(block, is_chosen) for row in rows_of(part)]
        assert sorted(found) == sorted(row for row in rows_of(block) if is_chosen[row].any())


def test_many_survivors_change_the_screen_but_not_the_result(monkeypatch):
    by_class, by_fold = (Mock(wraps=own) for own in (scan.screen_by_class, scan.screen_by_fold))
    monkeypatch.setattr(scan, "screen_by_class", by_class)
    monkeypatch.setattr(scan, "screen_by_fold", by_fold)
    monkeypatch.setattr(scan, "_PATIENCE", 1e-9)
    monkeypatch.setattr(scan, "_MAX_HEADS", 20)
    data, _ = eventful(7, 1500, 170)
    data.outcome = np.random.default_rng(0).permutation(data.outcome)
    assert_same(data.study, 2, Rule(Fraction(1, 3)), monkeypatch)
    assert by_class.called and by_fold.called


@pytest.mark.parametrize("order", [2, 3])
def test_factors_with_many_values_are_seldom_tested_in_vain(order, monkeypatch):
    data = draw(1, 1000, 1000, (7, 3, 3, 3, 2, 4, 5, 8, 8, 8, 8, 8, 7), 0.01, effect=0.3)
    kept = assert_same(data.study, order, Rule(), monkeypatch)
    assert order == 3 or len(kept.interactions())
    tested, p_interactions = [], Evidence.p_interactions

    def noted(evidence, combinations, **options):
        tested.extend(combinations)
        return p_interactions(evidence, combinations, **options)

    monkeypatch.setattr(Evidence, "p_interactions", noted)
    leaders_of(data.study, order, Rule(), monkeypatch, True)
    assert len(tested) < math.comb(13, order) / 10


@pytest.mark.parametrize("covariates", [[], [Covariate("age", np.arange(2000) % 50.0)]])
def test_a_study_with_some_sibs_is_screened_by_class(covariates, monkeypatch):
    monkeypatch.setattr(scan, "screen_by_class", by_class := Mock(wraps=scan.screen_by_class))
    study = mdrtool.simulate(cases=1000, snps=120, sibs=0.2, missing_rate=0.01).study
    assert_same(replace(study, covariates=covariates), 2, Rule(), monkeypatch)
    assert by_class.called
