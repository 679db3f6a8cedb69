"""The default run lists every signal, says each one once, and claims nothing in noise."""

import functools
import itertools
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

import mdrtool
from mdrtool.calls import Calls
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.interaction import InteractionTest
from mdrtool.methods.search import scan
from mdrtool.outcomes import CaseControl
from mdrtool.randomness import raw_bits, shuffled, uniform
from mdrtool.study import Covariate, Factor, Study
from verification.checks import LEVEL, Check, rate
from verification.cohorts import Cohort
from verification.pairs import MODELS, PLINK, Setting, planted, write_fileset
from verification.trials import PUBLIC_DATA, Trials

# Each has 20 pairs with a product's effect, many of them near the level.
PLAIN = Cohort(samples=3000, snps=40, product_effect=0.3, main_effects=(0.5, 0.5))
ADJUSTED = replace(PLAIN, fst=0.1, population_effect=1.5, age_effect=0.7, adjust="covar")
RARE = {"maf_range": (0.02, 0.1), "product_effect": 0.5}
COMPLETE = {
    "no covariates": replace(PLAIN, product_effect=0.45),
    "1:19": replace(PLAIN, baseline=-4.2, samples=6000),
    "rare alleles": replace(PLAIN, **RARE),
    "LD": replace(PLAIN, ld_block=3, product_effect=0.45),
    "a trait": replace(PLAIN, trait="normal", product_effect=0.2),
    "a skewed trait, rare alleles": replace(
        PLAIN, trait="skewed", **RARE | {"product_effect": 0.2}
    ),
    "a trait that one SNP half explains": replace(
        PLAIN, trait="normal", product_effect=0.2, main_effects=(2.5,)
    ),
    "--covar": replace(ADJUSTED, product_effect=0.5),
    "--covar, 1:19": replace(ADJUSTED, baseline=-4.6, samples=6000, product_effect=0.4),
    "--covar, rare alleles": replace(ADJUSTED, **RARE),
    "--covar, very different prevalences": replace(
        ADJUSTED, baseline=-1.2, population_effect=6, product_effect=0.6
    ),
    "--strata, very different prevalences": replace(
        ADJUSTED, baseline=-1.2, population_effect=6, product_effect=0.6, adjust="strata"
    ),
    "--covar, a skewed trait": replace(ADJUSTED, trait="skewed", product_effect=0.2),
    "--covar, strong SNPs that follow ancestry": replace(
        ADJUSTED, fst=0.3, product_effect=0.5, main_effects=(2, 2)
    ),
    "--covar, the same for a trait": replace(
        ADJUSTED, trait="normal", fst=0.3, product_effect=0.2, main_effects=(2, 2)
    ),
}
NOISE = {
    "order 2": (Cohort(samples=600, snps=20), 2),
    "orders 1-3": (Cohort(samples=600, snps=12), "1-3"),
    "order 2, 1:50, rare alleles": (Cohort(3000, 20, (0.02, 0.1), baseline=-3.9), 2),
    "orders 1-3, 1:50, rare alleles": (Cohort(3000, 12, (0.02, 0.1), baseline=-3.9), "1-3"),
}
# The model, its frequency, and the interaction's expected likelihood ratio.
PAIRS = [
    *(("XOR", 0.4, 17), ("XOR", 0.2, 13), ("dominant", 0.3, 8), ("additive", 0.3, 5)),
    *(("dominant", 0.05, 15), ("recessive", 0.3, 15), ("recessive", 0.4, 12)),
]
SMALL_CELLS = [("dominant", 0.05), ("dominant", 0.1), ("additive", 0.1), ("recessive", 0.3)]
LARGEST_LOSS = 0.08
REAL_LD = PUBLIC_DATA / "real_ld"


def completeness(trials: Trials) -> Iterator[Check]:
    for name in trials.choose(full=COMPLETE, quick=("1:19", "--covar")):
        cohort, count = COMPLETE[name], trials.choose(full=40, quick=2)
        called, listed, leading = trials.replicate(listed_pairs, count, cohort=cohort).sum(axis=0)
        note = f"{listed:,} of {called:,}; {leading:,} lead"
        yield Check(
            f"{name}: kept, with a signal", listed / called, 0.99 if cohort.adjust else 1, note=note
        )


def listed_pairs(seed: int, cohort: Cohort) -> tuple[int, int, int]:
    """The pairs that the test calls one by one, those that the screened search keeps, and leads.

    A kept interaction always belongs to a signal, whose lead is listed.
    """
    study = cohort.study(seed)
    test, pairs = (
        InteractionTest(study, adjust(study)),
        np.array(list(itertools.combinations(range(cohort.snps), 2))),
    )
    called = {
        ",".join(study.names(row)) for row in pairs[test.p_values(pairs, len(pairs)) <= LEVEL]
    }
    with mock.patch.object(scan, "_UNSCREENED", 0):
        result = mdrtool.mdr(study, top=1, permutations=0, threads=1)
    kept = {*result.columns["snps"].values, *result.run.rows.candidates}
    leads = set(result.signal_columns()["snps"].values)
    return len(called), len(called & kept), len(called & leads)


def null_claims(trials: Trials) -> Iterator[Check]:
    for name in trials.choose(full=NOISE, quick=["order 2"]):
        cohort, order = NOISE[name]
        count = trials.choose(full=3000 if name == "order 2" else 500, quick=40)
        claims = trials.replicate(has_signal, count, cohort=cohort, order=order)
        # The quick variant has too few studies for the mark itself.
        check = rate(f"{name}: any signal", claims, at_most=0.073)
        yield check if trials.quick else check._replace(at_most=0.073)


def has_signal(seed: int, cohort: Cohort, order: int | str) -> bool:
    result = mdrtool.mdr(cohort.study(seed), order=order, top=1, permutations=999, threads=1)
    return bool(result.run.exhibits.signals)


def both_statistics(trials: Trials) -> Iterator[Check]:
    count = trials.choose(full=200, quick=10)
    for model, frequency, ratio in trials.choose(full=PAIRS, quick=PAIRS[4:5]):
        shares = planted(Setting(500, 500), model, frequency, ratio)
        both, *single = trials.replicate(significant, count, shares=shares).mean(axis=0)
        note = "both {:.2f}, score {:.2f}, likelihood {:.2f}".format(both, *single)
        mark = -LARGEST_LOSS * (3 if trials.quick else 1)
        yield Check(
            f"{model} at {frequency}: power less the better", both - max(single), mark, note=note
        )


def significant(seed: int, shares: np.ndarray) -> list[bool]:
    """Whether the pair has p ≤ 0.05 by default, by its score alone, and by its ratio alone."""
    run = mdrtool.mdr(
        _case_control(seed, 500, [shares], 30), top=435, permutations=199, threads=1
    ).run
    row, (null,) = run.columns["snps"].values.index("s0,s1"), run.permutations.nulls
    alone = ((null.best, run.rows.statistics), (null.likelihoods, run.rows.likelihoods))
    p_values = [(1 + (np.array(best) >= own[row]).sum()) / 200 for best, own in alone]
    return [p_value <= LEVEL for p_value in (run.columns["p_value"].values[row], *p_values)]


def small_cells(trials: Trials) -> Iterator[Check]:
    """Each study has one pair, three SNPs that double the odds, and 995 others."""
    found = []
    for model, frequency in trials.choose(full=SMALL_CELLS, quick=SMALL_CELLS[:1]):
        shares = planted(Setting(strong_snps=3), model, frequency, 55)
        count, snps = trials.choose(full=(4, 1000), quick=(2, 200))
        found += list(trials.replicate(beside_strong_snps, count, shares=shares, snps=snps))
    ours, strong, is_exact, boost = np.transpose(found)
    yield rate("the pair leads a signal, as an interaction", ours)
    yield rate("the three SNPs lead signals", strong, at_least=0.99)
    yield rate("and there are no other signals", is_exact, at_least=0.9)
    if PLINK:
        note = f"ours {ours.sum()}, BOOST {boost.sum()}, of {len(ours)}"
        yield Check("share found, less BOOST's", ours.mean() - boost.mean(), 0, note=note)


def beside_strong_snps(seed: int, shares: np.ndarray, snps: int) -> list[bool]:
    genotypes = np.array([0.49, 0.42, 0.09])
    strong = np.array([genotypes, genotypes * [1, 2, 4] / (genotypes @ [1, 2, 4])])
    study = _case_control(seed, 1000, [shares, strong, strong, strong], snps)
    signals = mdrtool.mdr(study, permutations=99, threads=1).signal_columns()
    found = dict(zip(signals["snps"].values, signals["finding"].values, strict=True))
    mains = {"s2", "s3", "s4"}
    is_exact = found.keys() <= mains | {"s0,s1", "s0", "s1"}
    return [
        found.get("s0,s1") == "interaction",
        mains <= found.keys(),
        is_exact,
        bool(PLINK) and _boost(study),
    ]


def _case_control(seed: int, size: int, loci: list[np.ndarray], snps: int) -> Study:
    """So many of each class. The first SNPs follow shares[class, cell]. The rest are noise."""
    is_case, bits = np.repeat([False, True], size), raw_bits(seed, "signals")
    frequencies = 0.05 + 0.45 * uniform(snps, bits)[:, None]
    codes = (uniform(snps * 4 * size, bits).reshape(2, snps, -1) < frequencies).sum(axis=0)
    planted_codes = []
    for shares in loci:
        cells = (uniform(2 * size, bits)[:, None] > shares.cumsum(axis=1)[is_case * 1, :-1]).sum(
            axis=1
        )
        planted_codes += np.divmod(cells, 3) if shares.shape[1] > 3 else [cells]
    codes[: len(planted_codes)] = planted_codes
    factors = [
        Factor(f"s{place}", ("0", "1", "2"), chromosome=str(place % 22 + 1), position=place * 10**5)
        for place in range(snps)
    ]
    return Study(factors, Calls.pack(codes.astype(np.uint8)), CaseControl.of(is_case))


def _boost(study: Study) -> bool:
    """Whether it calls the first two SNPs, after Bonferroni's correction."""
    count = len(study.factors)
    with tempfile.TemporaryDirectory() as folder:
        stem = write_fileset(Path(folder), study.calls.unpack([0, 1]), study.is_case)
        options = "--fast-epistasis boost --allow-no-sex --epi1 0.001 --threads 1 --memory 256"
        subprocess.run(
            [PLINK, "--bfile", stem, "--out", stem, *options.split()],
            check=True,
            capture_output=True,
        )
        rows = stem.with_suffix(".epi.cc").read_text().splitlines()[1:]
    return any(float(row.split()[-1]) * count * (count - 1) / 2 <= LEVEL for row in rows)


def real_ld(trials: Trials) -> Iterator[Check]:
    if not REAL_LD.exists():
        yield Check("not measured, since the genotypes are absent", np.nan)
        return
    for name, width, permutations in (("300 SNPs", 60, 99), ("5,000 SNPs, no p-values", 0, 0)):
        count = trials.choose(full=100, quick=2)
        found = trials.replicate(three_signals, count, width=width, permutations=permutations)
        is_exact, is_complete, n_rows = found.T
        note = f"of {count}, with a median of {np.median(n_rows):.0f} combinations in signals"
        mark = 0.5 if trials.quick else 0.9
        yield Check(f"{name}: exactly the three signals", is_exact.mean(), mark, note=note)
        yield rate(f"{name}: each of the three, and perhaps more", is_complete)


def three_signals(seed: int, width: int, permutations: int) -> tuple[bool, bool, int]:
    """Unless `width` is 0, only so many SNPs around each causal one are searched."""
    study, causal = real_study(seed)
    if width:
        centres = np.flatnonzero([factor.name in causal for factor in study.factors])
        kept = (centres[:, None] + np.arange(width) - width // 2).ravel().tolist()
        factors = [study.factors[place] for place in kept]
        study = replace(study, factors=factors, calls=study.calls.of_factors(kept))
    signals = mdrtool.mdr(study, permutations=permutations, threads=1).signal_columns()
    positions = {factor.name: factor.position for factor in study.factors}

    def place(names: str) -> tuple[int, ...]:
        """Of the nearest causal SNPs, which lie over 1 Mb apart."""
        distances = [
            [abs(positions[name] - positions[own]) for own in causal] for name in names.split(",")
        ]
        return tuple(sorted(int(np.argmin(own)) if min(own) < 300_000 else -1 for own in distances))

    found = list(zip(map(place, signals["snps"].values), signals["finding"].values, strict=True))
    expected = {((0, 1), "interaction"), ((2, 3), "interaction"), ((4,), "main effect")}
    is_complete = expected <= set(found)
    return is_complete and len(found) == 3, is_complete, sum(signals["n_combinations"].values)


def real_study(seed: int) -> tuple[Study, list[str]]:
    """An XOR pair, a dominant pair and a strong SNP, among 5,000 SNPs.

    The risk differs between the two populations, which are a covariate. Missing calls stay.
    """
    whole, population, codes = _real_genotypes()
    bits, is_called = raw_bits(seed, "real LD"), codes < 3
    means = [
        (codes * is_called)[:, population == own].sum(1) / is_called[:, population == own].sum(1)
        for own in (0, 1)
    ]
    is_common = ((np.array(means) > 0.5) & (np.array(means) < 1.1)).all(axis=0)
    # One from each fifth of the chromosome, away from its ends.
    fifths = np.array_split(np.arange(len(codes)), 5)
    choices = [own[250:-250][is_common[own[250:-250]]] for own in fifths]
    causal = np.array([own[shuffled(len(own), bits)[0]] for own in choices])[shuffled(5, bits)]
    a, b, c, d, e = np.where(is_called, codes, 1)[causal]
    risk = (
        2 * MODELS["XOR"][3 * a + b]
        + 2.9 * ((c > 0) == (d > 0)) * (1 + (c > 0)) / 2
        + 1.2 * e
        + 0.7 * population
    )
    is_case = uniform(len(risk), bits) < special.expit(risk - risk.mean())
    covariate = Covariate("population", population, ("0", "1"))
    study = replace(whole, outcome=CaseControl.of(is_case), covariates=[covariate])
    return study, whole.names(causal)


@functools.cache
def _real_genotypes() -> tuple[Study, np.ndarray, np.ndarray]:
    """The outcome only stands in."""
    table = pd.read_csv(REAL_LD / "population.txt", sep="\t")
    study = mdrtool.load(REAL_LD / "chr10.bed", np.arange(len(table)) % 2)
    by_id = dict(zip(table.FID, table.population == "CEU", strict=True))
    population = np.array([by_id[own.family] for own in study.sample_ids], np.int64)
    return study, population, study.calls.unpack(range(len(study.factors)))
