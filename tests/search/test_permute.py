import json
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import mdrtool
from mdrtool.inference.significance import PermutationNull

INTERVAL = ["p_low", "p_high"]


@pytest.mark.parametrize(
    ("method", "options", "name"),
    [
        ("mdr", "--order 1-2 --seed 7 --top 4 --maf 0.3", "scan.tsv"),
        ("mdrir", "--rank-by fit --require f0 --folds 3 --fold-rule blocks", "scan.tsv.gz"),
        ("stratify", "--size 80 --penalty 2,1 --seed 3", "scan.parquet"),
    ],
)
def test_p_values_are_those_of_the_method_itself(cli, csv, method, options, name):
    count, options = ["--permutations", 70], options.split()
    own = cli(method, csv, *options, *count).table
    assert own.p_value.nunique() > 1
    assert cli(method, csv, *options, "--permutations", 0, "--out", name).status == 0
    later = cli("permute", csv, "--results", name, *count)
    pd.testing.assert_frame_equal(later.table.drop(columns=INTERVAL), own)
    assert cli("permute", csv, "--method", method, *options, *count).out == later.out


def test_a_parquet_table_is_read_under_any_name(cli, csv):
    written = cli("mdr", csv, "--top", 3, "--format", "parquet", "--out", "scan.out")
    assert written.status == 0
    tested = cli("permute", csv, "--results", "scan.out").table
    again = cli("mdr", csv, "--combinations", "scan.out", "--permutations", 0).table
    assert tested.snps.tolist() == again.snps.tolist()


def test_a_record_keeps_what_the_files_of_folds_and_combinations_said(cli, csv):
    Path("folds.txt").write_text("IID fold\n" + "".join(f"S{s} {s % 3}\n" for s in range(150)))
    Path("pairs.txt").write_text("f0,f5\nf1,f2\nf3\n")
    options = ["--fold-file", "folds.txt", "--combinations", "pairs.txt"]
    assert cli("mdr", csv, *options, "--cells", "a.tsv", "--out", "own.tsv").status == 0
    later = cli("permute", csv, "--results", "own.tsv", "--cells", "b.tsv").table
    pd.testing.assert_frame_equal(later.drop(columns=INTERVAL), pd.read_csv("own.tsv", sep="\t"))
    assert Path("a.tsv").read_text() == Path("b.tsv").read_text()


def test_the_null_distribution_gives_the_p_values_and_the_threshold(cli, csv):
    outcome = cli(
        "permute",
        csv,
        "--order",
        "1-2",
        "--permutations",
        199,
        "--test",
        "score",
        "--null-out",
        "null.tsv",
    )
    null = pd.read_csv("null.tsv", sep="\t")
    assert null.permutation.tolist() == [*range(1, 200)] * 2
    for order, rows in outcome.table.groupby("order"):
        best = null.score[null.order == order]
        hits = np.array([(best >= score).sum() for score in rows.score])
        np.testing.assert_allclose(rows.p_value, np.minimum(2 * (hits + 1) / 200, 1))
        assert ((rows.p_low <= rows.p_value) & (rows.p_value <= rows.p_high)).all()
        assert f"At order {order}, a score above {best.nlargest(5).min():.4f} has" in outcome.err


def test_a_batch_that_outgrows_the_cache_gives_the_same_null(cli, csv, monkeypatch):
    cli("permute", csv, "--null-out", "whole.tsv")
    monkeypatch.setattr("mdrtool.methods.search.null._CACHED_BYTES", 0)
    cli("permute", csv, "--null-out", "strips.tsv")
    assert Path("strips.tsv").read_text() == Path("whole.tsv").read_text()


def test_more_permutations_extend_the_null_and_another_seed_changes_only_it(data):
    first = mdrtool.mdr(data.study, permutations=30)
    longer = mdrtool.permute(data.study, first.record, permutations=60)
    assert longer.null.score[:30].tolist() == first.null.score.tolist()
    other = mdrtool.permute(data.study, first.record, permutations=30, seed=1)
    assert other.null.score.tolist() != first.null.score.tolist()
    assert other.table.score.tolist() == first.table.score.tolist()


@pytest.mark.parametrize(("count", "n_nulls"), [(19, 1), (99, 1), (999, 3)])
def test_intervals_are_wilsons(count, n_nulls):
    null, hits = (
        PermutationNull.of(np.arange(count, dtype=float), n_nulls),
        np.array([0, 1, 7, count - 1, count]),
    )
    expected = [binomtest(b, count).proportion_ci(method="wilsoncc") for b in hits.tolist()]
    found = np.transpose(null.intervals(count - hits.astype(float)))
    np.testing.assert_allclose(found, np.minimum(n_nulls * np.array(expected), 1), atol=1e-12)


@pytest.mark.parametrize("n_nulls", [1, 2, 3])
def test_a_score_is_significant_exactly_when_it_exceeds_the_threshold(n_nulls):
    scores = np.arange(-1, 102) / 2
    for count in range(1, 200):
        null = PermutationNull.of(
            np.random.default_rng(count).integers(50, size=count) * 1.0, n_nulls
        )
        threshold = np.inf if null.thresholds() == [None] else null.thresholds()[0]
        assert ((null.p_values(scores) <= 0.05) == (scores > threshold)).all()


@pytest.mark.parametrize("n_values", [1, 3, 20, 10**6])
def test_two_statistics_give_the_p_values_of_the_definition(n_values):
    random = np.random.default_rng(n_values)
    best, rows = (random.integers([[n_values], [30]], size=(2, 59)) * 1.0 for _ in range(2))
    rows[:, :3] = [[n_values, -1, n_values], [30, 30, -1]]
    null = PermutationNull(best, 2)
    found = null.p_values(rows)
    assert found.tolist() == [naive.p_value(row, best.T.tolist(), 2) for row in rows.T.tolist()]
    assert found[0] == 2 / 60


def test_two_statistics_keep_the_level_exactly():
    """Each of 200 draws is taken in turn as the observed one."""
    draws = np.random.default_rng(0).normal(size=(2, 200)).round(1)
    p_values = np.array(
        [
            PermutationNull(np.delete(draws, own, 1), 1).p_values(draws[:, [own]])
            for own in range(200)
        ]
    )
    assert 8 <= (p_values <= 0.05).sum() <= 10


def test_either_threshold_is_enough_by_itself(cli, csv):
    outcome = cli("permute", csv, "--permutations", 199, "--null-out", "null.tsv", "--out", "t.tsv")
    best = pd.read_csv("null.tsv", sep="\t")[["score", "likelihood_ratio"]].to_numpy()
    recorded = mdrtool.read_result("t.tsv").run.permutations.nulls[0]
    score, ratio = recorded.threshold, recorded.likelihood_threshold
    assert f"a score above {score:.4f} or a likelihood ratio above {ratio:.2f} has" in outcome.err
    for step, is_enough in ((1e-5, True), (-1e-5, False)):
        for row in ([score + step, -1], [-1, ratio + step]):
            assert (naive.p_value(row, best.tolist(), 1) <= 0.05) == is_enough


@pytest.fixture
def scan(cli, csv):
    assert cli("mdr", csv, "--permutations", 0, "--out", "scan.tsv").status == 0
    return ["--results", "scan.tsv", "--permutations", 5]


@pytest.mark.parametrize("change", ["a call", "two outcomes", "a name", "a filter"])
def test_other_inputs_are_refused(cli, data, scan, change):
    if change == "a call":
        data.codes[2, 17] = (data.codes[2, 17] + 1) % 3
    if change == "two outcomes":
        data.outcome[[data.outcome.argmin(), data.outcome.argmax()]] ^= 1
    other = data.write("other.csv", list("abcdef") if change == "a name" else None)
    outcome = cli("permute", other, *scan, *(["--maf", 0.35] if change == "a filter" else []))
    assert (outcome.status, outcome.out) == (1, "")
    assert "not the inputs of the recorded run" in outcome.err
    assert "study.csv" in outcome.err


def test_the_same_study_under_another_name_is_accepted(cli, data, scan):
    assert len(cli("permute", data.write("moved.csv"), *scan, "--order", 2).table) == 15


@pytest.mark.parametrize(
    "options", ["--order 3", "--folds 5", "--method mdrir", "--rank-by fit", "--permutations 0"]
)
def test_other_settings_are_refused(cli, csv, scan, options):
    outcome = cli("permute", csv, *scan, *options.split())
    assert outcome.status == 2
    assert options.split()[0] in outcome.err.splitlines()[-1]


@pytest.mark.parametrize("name", ["scan.tsv", "scan.tsv.run.json"])
def test_the_earlier_run_is_not_overwritten(cli, csv, scan, name):
    assert cli("permute", csv, *scan, "--out", name).status == 2


def test_an_edited_table_or_a_lost_record_is_refused(cli, csv, scan):
    Path("scan.tsv.run.json").rename("kept.json")
    assert "Give --record" in cli("permute", csv, *scan).err
    assert cli("permute", csv, *scan, "--record", "kept.json").status == 0
    Path("scan.tsv").write_text("".join(Path("scan.tsv").read_text().splitlines(True)[:5]))
    assert "are not those of the run" in cli("permute", csv, *scan, "--record", "kept.json").err


def _places(section, depth):
    """The keys that lead to each part of a record."""
    for key, part in section.items() if isinstance(section, dict) and depth else ():
        yield (key,)
        yield from ((key, *rest) for rest in _places(part, depth - 1))


@pytest.mark.parametrize("damage", [None, {}, [1.5]], ids=repr)
def test_a_damaged_record_is_refused_or_does_no_harm(cli, csv, scan, damage):
    path, intact = Path("scan.tsv.run.json"), cli("permute", csv, *scan).out
    text = path.read_text()
    for *parents, key in _places(json.loads(text), 2):
        record = section = json.loads(text)
        for parent in parents:
            section = section[parent]
        section[key] = damage
        path.write_text(json.dumps(record))
        outcome = cli("permute", csv, *scan)
        assert outcome.out == ("" if outcome.status else intact), (parents, key)
