"""Relatives in folds, permutations, bootstrap draws and regressions."""

import json
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import mdrtool
from mdrtool.errors import SettingsError
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.clustering import Clustering
from mdrtool.inference.contrasts import Shape, contrasts_of, directions_of
from mdrtool.inference.folds import _place_kinds
from mdrtool.inference.interaction import InteractionTest
from mdrtool.inference.labels import labels_of
from mdrtool.inference.permutations import Permutations
from mdrtool.kernels.search.layout import CASE, CONTROL
from mdrtool.methods.logic.chains import training_folds
from mdrtool.methods.search import margins
from mdrtool.methods.search.engine import Engine
from mdrtool.methods.search.particles import Particles, Statistic, seats_of
from mdrtool.methods.search.rule import Rule, make_design
from mdrtool.pipeline.registry import set_up
from mdrtool.randomness import raw_bits
from mdrtool.study import Covariate, Families

RELEASED = Path(__file__).parents[1] / "released" / "files"
# Pairs and their degrees: a trio with the child last, one with the child first, sibs, and twins.
SHAPES = [
    [(0, 2, 1), (1, 2, 1)],
    [(0, 1, 1), (0, 2, 1)],
    [(0, 1, 1), (0, 2, 1), (1, 2, 1)],
    [(0, 1, 0), (0, 2, 1), (1, 2, 1)],
]


def sibships(sibs=1.0, size=6, cases=150, **more):
    options = {"sibship_size": size, "sib_correlation": 0.7, "snps": 8} | more
    return mdrtool.simulate(sibs=sibs, cases=cases, **options).study


def pedigrees(n_families):
    study, samples = mdrtool.simulate(cases=150, snps=4).study, np.arange(300)
    pairs = [np.add(SHAPES[own % 4], [3 * own, 3 * own, 0]) for own in range(n_families)]
    labels = np.where(samples < 3 * n_families, samples // 3, samples)
    return replace(study, families=Families.of(labels, np.vstack(pairs)))


def degree_matrix(study):
    matrix, (ones, others, degrees) = np.full((study.n_samples,) * 2, -1), study.families.pairs.T
    matrix[ones, others] = matrix[others, ones] = degrees
    return matrix


def are_whole(study, values):
    numbers = study.families.numbers
    return len(set(zip(numbers, values, strict=True))) == len(set(numbers))


@pytest.mark.parametrize("n_families", [30, 100])
@pytest.mark.parametrize("adjusted", [False, True])
def test_permutations_keep_folds_strata_and_every_degree(n_families, adjusted):
    study, samples = pedigrees(n_families), np.arange(300)
    if adjusted:
        strata = Covariate("sex", samples % 2, ("f", "m"))
        study = replace(study, strata=strata, covariates=[Covariate("age", samples % 7.0)])
    labels, matrix = (
        labels_of(study, mdrtool.Settings(folds=3), adjust(study)),
        degree_matrix(study),
    )
    assert are_whole(study, labels.folds)
    moves = np.array(list(map(Permutations(samples, labels.blocks, 0).outcome, range(30))))
    for moved in moves:
        assert sorted(moved) == list(samples)
        assert (matrix[moved][:, moved] == matrix).all()
        assert (labels.folds[moved] == labels.folds).all()
        assert not adjusted or (moved % 2 == samples % 2).all()
    assert (moves // 3 != samples // 3).any(axis=0)[: 3 * n_families].mean() > 0.5


def test_all_arrangements_of_two_sibships_are_equally_likely():
    study = sibships(0.4, 2, 10)
    folds = ["a"] * 4 + ["b"] * 4 + ["a", "b"] * 6
    blocks = labels_of(study, mdrtool.Settings(fold_labels=folds)).blocks
    permutations = Permutations(np.arange(20), blocks, 0)
    counts = Counter(tuple(permutations.outcome(number)[:4]) for number in range(1600))
    assert len(counts) == 8 and min(counts.values()) > 160


@pytest.mark.parametrize("settings", [{"fold_rule": "blocks"}, {"fold_labels": list("abc") * 100}])
def test_no_rule_of_folds_splits_a_family(settings):
    study = sibships(0.5)
    assert are_whole(study, labels_of(study, mdrtool.Settings(**settings)).folds)


def test_too_few_families_for_the_folds():
    with pytest.raises(SettingsError, match="are in only 6"):
        labels_of(sibships(size=50), mdrtool.Settings())


def test_parts_shrink_until_every_fold_has_a_case():
    """Placed five together, the four families that have cases would fill only two folds."""
    kinds, weights = np.repeat([0, 1], [10, 90]), np.tile([3, 0], (100, 1))
    weights[:4] = 1, 2
    folds = _place_kinds(kinds, weights, weights.sum(axis=0) * 1.0, 4, raw_bits(0, "test"))
    assert sorted(folds[:4]) == [0, 1, 2, 3]


def test_particles_move_as_permutations_do():
    study = pedigrees(80)
    labels = labels_of(study, mdrtool.Settings(folds=3))
    engine = Engine(study, labels, Rule())
    statistic = Statistic(engine, is_ratio=True)
    particles = Particles(statistic, np.array([[0, 1]] * 4), np.arange(1, 5, dtype=np.uint64))
    before = particles.packed(0)
    particles.move(np.arange(4), -np.inf)
    after, (seats, observed) = particles.packed(0), seats_of(engine)

    def concordant(packed):
        ones, others, degrees = study.families.pairs.T
        return np.bincount(degrees, packed[ones] == packed[others]).tolist()

    own = seats.packed[observed][np.argsort(seats.samples)]
    assert (before != after).mean() > 0.1 and concordant(after) == concordant(own)
    assert particles.scores[0] == statistic.of(np.array([[0, 1]]), after)[0]


def test_trees_draw_families_and_inner_folds_keep_them():
    study = sibships(sib_correlation=1, cases=180)
    forest = set_up("rf", study, {"trees": 10})
    for draws in forest.grow(forest.labels, 0)[1]:
        assert np.bincount(study.is_case, draws).tolist() == [180, 180]
        assert are_whole(study, draws)
    boosting = set_up("sgb", study, {"folds": 2})
    for split in boosting._inner_splits(boosting.labels, boosting.splits[0]):
        assert (
            are_whole(study, split.is_held_out) and 0 < study.is_case[split.is_held_out].mean() < 1
        )
    assert are_whole(study, training_folds(boosting.labels, 0))


def test_a_forest_is_not_judged_on_the_sibs_of_what_it_saw():
    study = sibships(size=10, sib_correlation=1, snps=40)
    errors = [
        mdrtool.rf(own, trees=100, permutations=0, order=1).record["figures"]["holdout_error"]
        for own in (study, replace(study, families=None))
    ]
    assert errors[0] > 0.38 and errors[1] < 0.2


def test_the_margin_covers_the_worst_rule_for_a_fold_of_families(monkeypatch):
    """By Markov's inequality, since a fold gets these very families once in 10 for each lot."""
    monkeypatch.setattr(margins, "_WIDEST", np.inf)
    study = sibships(0.4, 20, 2000, sib_correlation=1, snps=2)
    labels = labels_of(study, mdrtool.Settings())
    margin = margins.Margins(labels, make_design(Rule(), labels), 10**9, False).at(np.ones(10), 9)
    is_high = study.families.is_related & (study.is_case != (labels.folds == 0))

    def earnings(is_used):
        shares = [is_high[is_used & (study.is_case == own)].mean() for own in (CASE, CONTROL)]
        return (shares[0] - shares[1]) / 2

    excess = margin.rate * (earnings(labels.folds != 0) - earnings(True))
    needed = excess - len(labels.relatives.lots) * np.log(10)
    allowed = margin.offset - np.log(10**9 * 10 * 4 / margins.RISK)
    assert allowed / 3 < needed < allowed


def test_inflations_are_those_of_whole_matrices():
    study = sibships(missing_rate=0.05, maf_range=(0.1, 0.3))
    residuals, matrix = study.outcome.values - 0.4, degree_matrix(study)
    products = np.outer(residuals, residuals) * (matrix == 1)
    plain = np.diag(residuals**2)
    clustered = plain + products.sum() / abs(products).sum() * abs(products)
    clustering, shape = Clustering(study.families, residuals), Shape((3, 3), (True, True))
    rows = np.array(list(combinations(range(5), 2)))
    found = clustering.of_tests(study.calls, rows, contrasts_of((3, 3)), directions_of(shape))
    for cells, inflations in zip(study.calls.cells(rows), found, strict=True):
        indicators, roots = 1.0 * (cells[:, None] == range(9)), abs(residuals)[:, None]
        main = indicators @ np.hstack([np.eye(3).repeat(3, axis=0), np.tile(np.eye(3), (3, 1))])

        def ratio(tests, main=main, roots=roots):
            statistics = []
            for terms in tests:
                own = terms - main @ np.linalg.lstsq(main * roots, terms * roots)[0]
                own, scores = own * (abs(own) > 1e-9), own.T @ residuals
                inverses = (np.linalg.pinv(own.T @ v @ own, 1e-9) for v in (plain, clustered))
                statistics.append([scores @ inverse @ scores for inverse in inverses])
            return max(np.divide(*np.max(statistics, axis=0)), 1)

        directions = [indicators @ own[:, None] for own in directions_of(shape)]
        assert inflations == pytest.approx([ratio([indicators]), ratio(directions)], 1e-4)
        means = (indicators * roots**2).sum(axis=0)
        for reference, terms in ((None, indicators), (0, indicators / np.maximum(means, 1e-9))):
            own = terms[:, 1] - (terms[:, 0] if reference == 0 else 0)
            expected = max(own @ clustered @ own / (own @ plain @ own), 1)
            assert clustering.of_cells(cells, 9, reference)[1] == pytest.approx(expected, 1e-6)


def test_relatives_make_no_p_value_smaller():
    study, rows = sibships(size=10), np.array(list(combinations(range(8), 2)))
    study = replace(study, covariates=[Covariate("age", np.arange(300) % 7.0)])
    own, naive = (
        InteractionTest(one, adjust(one)).p_values(rows, 2)
        for one in (study, replace(study, families=None))
    )
    assert (own >= naive).all() and naive.min() < 0.01 < own.min()


def test_unlinked_snps_do_not_look_linked_in_large_sibships():
    study, rows = sibships(size=20, cases=400, snps=30), np.array([*combinations(range(30), 2)])
    own, naive = (
        InteractionTest(one, None).linked(rows).mean()
        for one in (study, replace(study, families=None))
    )
    assert own < 0.02 and naive > 0.1


def test_shards_give_the_signals_effects_and_report_of_one_run(cli):
    cli("simulate", "--model", 3, "--sibs", 0.9, "--sibship-size", 5, "--snps", 8, "-o", "s")
    run = ["mdr", "s.bed", "--permutations", 39]
    cli(*run, "-o", "whole.tsv", "--effects", "whole.effects")
    cli(*run, "-o", "naive.tsv", "--effects", "naive.effects", "--families", "none")
    for part in "12":
        cli(*run, "--shard", f"{part}/2", "-o", f"{part}.shard")
    cli("merge", "1.shard", "2.shard", "-o", "merged.tsv", "--effects", "merged.effects")
    for ending in ("tsv", "effects"):
        whole, merged, naive = (
            Path(f"{own}.{ending}").read_text() for own in ("whole", "merged", "naive")
        )
        assert whole == merged != naive
    record = json.loads(Path("merged.tsv.run.json").read_text())
    assert record["study"]["families"] == {"n_relatives": 900, "n_families": 180, "largest": 5}
    again = cli("permute", "s.bed", "--results", "whole.tsv", "--permutations", 39)
    assert "repeated" not in again.err and again.table.p_value[0] == 0.025


def test_a_released_run_that_ignored_relatives_is_searched_again(cli):
    rows = [line.split() for line in (RELEASED / "data/study.fam").read_text().splitlines()]
    lines = (" ".join([f"family{at // 4}", *row[1:]]) for at, row in enumerate(rows))
    Path("sibs.fam").write_text("\n".join(lines))
    inputs = [RELEASED / "data/study.bed", "--fam", "sibs.fam", "--permutations", 19]
    run = ["permute", *inputs, "--results", RELEASED / "rf/table.tsv"]
    assert "search is repeated" in (again := cli(*run)).err
    kept = cli(*run, "--families", "none")
    assert "repeated" not in kept.err
    assert again.table.importance[0] != kept.table.importance[0]


def test_replication_allows_for_relatives(cli):
    cli("simulate", "--model", 3, "--snps", 2, "-o", "old")
    cli("simulate", "--model", 3, "--snps", 2, "--sibs", 1, "--sibship-size", 5, "-o", "new")
    model = mdrtool.mdr(mdrtool.load("old.bed"), permutations=0).model
    own, naive = (
        mdrtool.predict(model, "new.bed", replicate=True, families=families).replication.iloc[0]
        for families in (None, "none")
    )
    assert own.odds_ratio == naive.odds_ratio and own.odds_ratio_low < naive.odds_ratio_low
    assert naive.p_value < own.p_value < 0.001 and naive.p_given_main < own.p_given_main
