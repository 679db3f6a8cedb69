"""The exhaustive search beside PLINK 1.9 --fast-epistasis.

A rate is combinations × samples per CPU second on one thread, counting each permutation's
combinations. It is given as a multiple of PLINK's rate on pairs with complete calls.
"""

import math
import random
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.measuring import Bench, Figure, Usage

PLINK_SAMPLES, PLINK_SNPS = 2000, 8000
N_COVARIATES = 12
NAMES = {2: "pairs", 3: "triples", 4: "quads"}
HASWELL = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt,+sse4.2",
}


class Sample(NamedTuple):
    name: str
    cases: int
    controls: int
    options: str = "--model null"  # of `simulate`


class Case(NamedTuple):
    sample: Sample
    snps: int
    target: float
    command: str = "mdr"
    order: int = 2
    permutations: int = 0


CLEAN = Sample("2,000 samples", 1000, 1000)
INCOMPLETE = Sample("2,000 with missing calls", 733, 1267, "--model null --missing-rate 0.01")
LINKED = Sample(
    "2,000 with LD and strong SNPs", 1000, 1000, "--model strong.txt --ld-block 20 --causal-maf 0.3"
)
BIOBANK = INCOMPLETE._replace(name="50,000 at 1:19 with missing calls", cases=2500, controls=47_500)
ADJUSTED, TRAIT = "mdr --covar study.covar.txt", "mdr study.trait.txt --quantitative"
PENALISED, LIKELIHOOD = "stratify --prevalence 0.05 --penalty 10,1", "mdr --rank-by likelihood"

HEADLINE = [
    Case(CLEAN, 50_000, 25),
    Case(INCOMPLETE, 40_000, 18),
    Case(INCOMPLETE, 28_000, 10, ADJUSTED),
    Case(INCOMPLETE, 28_000, 10, TRAIT),
    Case(BIOBANK, 5000, 6, ADJUSTED),
    Case(CLEAN, 1300, 8, order=3),
    Case(CLEAN, 200, 1.5, order=4),
    Case(CLEAN, 26_000, 5, "mdrir"),
]
OTHER_RULES = [
    Case(CLEAN, 50_000, 25, PENALISED),
    Case(LINKED, 50_000, 25 * 2 / 3),
    Case(CLEAN, 16_000, 3, LIKELIHOOD),
    Case(Sample("300 samples", 150, 150), 50_000, 1.3),
]
PERMUTED = [
    case._replace(command=f"{case.command} --test score", permutations=999)
    for case in [
        Case(CLEAN, 2400, 60),
        Case(CLEAN, 150, 12, order=3),
        Case(CLEAN, 40, 2, order=4),
        Case(INCOMPLETE, 1700, 16),
        Case(CLEAN, 550, 5, "mdrir"),
        Case(CLEAN, 2400, 60, PENALISED),
        Case(CLEAN, 800, 3, ADJUSTED),
    ]
] + [Case(CLEAN, 2400, 40, permutations=999), Case(CLEAN, 1200, 3, LIKELIHOOD, permutations=999)]


def rates(bench: Bench) -> Iterator[Figure]:
    return _rates(bench, HEADLINE)


def rates_on_avx2(bench: Bench) -> Iterator[Figure]:
    return _rates(bench, [case._replace(target=0.4 * case.target) for case in HEADLINE], **HASWELL)


def rates_of_other_rules(bench: Bench) -> Iterator[Figure]:
    return _rates(bench, OTHER_RULES)


def rates_of_permutations(bench: Bench) -> Iterator[Figure]:
    return _rates(bench, PERMUTED)


def whole_process(bench: Bench) -> Iterator[Figure]:
    small = bench.simulate("small", 1000, 1000, 20)

    def first_run() -> Usage:
        return bench.mdrtool("mdr", small, MDRTOOL_CACHE_DIR=tempfile.mkdtemp(dir=bench.folder))

    bench.mdrtool("mdr", small, "--order", "2-4", "--permutations", 1)
    cold, warm, helped = bench.in_turn(
        first_run, lambda: bench.mdrtool("mdr", small), lambda: bench.mdrtool("mdr", "--help")
    )
    yield Figure("20 SNPs with 999 permutations, first run", cold.seconds, " s", at_most=15)
    yield Figure("20 SNPs with 999 permutations", warm.seconds, " s", at_most=1.5)
    yield Figure("`--help`", helped.seconds, " s", at_most=0.2)
    yield _thread_gain(bench, "pairs", 45_000, "--permutations", 0)
    # Starting and reading, on one thread, are an eighth of so short a run.
    yield _thread_gain(bench, "pairs of 120,000 SNPs", 120_000, "--permutations", 0)
    yield _thread_gain(bench, "pairs with 999 permutations", 3500, "--permutations", 999)
    yield _memory(bench, 2000, 3000, "--permutations", 0, "--order", 2)
    yield _memory(bench, 2000, 30, "--permutations", 99_999)
    yield _memory(bench, 2000, 500_000, "--permutations", 0, "--require", "snp1")
    yield _memory(bench, 200_000, 100)


def _write_study(bench: Bench, sample: Sample, snps: int) -> str:
    """With a trait, and with covariates of which the first predicts the outcome."""
    (bench.folder / "strong.txt").write_text("snp risk\n0 0.02\n1 0.2\n2 0.6\n")
    bed = bench.simulate("study", sample.cases, sample.controls, snps, *sample.options.split())
    draw, names = random.Random(0), " ".join(f"PC{n + 1}" for n in range(N_COVARIATES))
    covariates, traits = [f"FID IID {names}"], ["FID IID trait"]
    for line in (bench.folder / "study.fam").read_text().splitlines():
        family, person, *_, status = line.split()
        means = [0.4 * (status == "2")] + [0] * (N_COVARIATES - 1)
        values = " ".join(f"{draw.gauss(mean, 1):.5f}" for mean in means)
        covariates.append(f"{family} {person} {values}")
        traits.append(f"{family} {person} {draw.gauss(0, 1):.5f}")
    for role, lines in (("covar", covariates), ("trait", traits)):
        (bench.folder / f"study.{role}.txt").write_text("\n".join([*lines, ""]))
    return bed


def _rates(bench: Bench, cases: Sequence[Case], **environment: str) -> Iterator[Figure]:
    def plink() -> Usage:
        return bench.run("plink1.9", "--bfile", "peer", "--fast-epistasis", "--threads", 1)

    def search(case: Case, bed: str) -> Usage:
        work = ("--order", case.order, "--permutations", case.permutations, "--threads", 1)
        method, *rest = case.command.split()
        return bench.mdrtool(method, bed, *rest, *work, **environment)

    bench.simulate("peer", PLINK_SAMPLES // 2, PLINK_SAMPLES // 2, PLINK_SNPS, "--model", "null")
    for case in cases:
        bed = _write_study(bench, case.sample, case.snps)
        # Compiling is timed on its own.
        search(case, bed)
        peer, own = bench.in_turn(plink, lambda case=case, bed=bed: search(case, bed))
        peer_rate = math.comb(PLINK_SNPS, 2) * PLINK_SAMPLES / peer.cpu_seconds
        searched = math.comb(case.snps, case.order) * (case.permutations + 1)
        rate = searched * (case.sample.cases + case.sample.controls) / own.cpu_seconds
        name = f"`{case.command}`, {NAMES[case.order]} of {case.snps:,} SNPs, {case.sample.name}"
        note = f"{rate / 1e9:.3g} against {peer_rate / 1e9:.2g} × 10⁹, {own.cpu_seconds:.0f} s"
        permuted = f", {case.permutations} permutations" if case.permutations else ""
        yield Figure(name + permuted, rate / peer_rate, "×", at_least=case.target, note=note)


def _thread_gain(bench: Bench, name: str, snps: int, *options: object) -> Figure:
    command = ("mdr", bench.simulate("study", 1000, 1000, snps), *options, "--threads")
    one, two = bench.in_turn(lambda: bench.mdrtool(*command, 1), lambda: bench.mdrtool(*command, 2))
    return Figure(f"two threads over one, {name}", one.seconds / two.seconds, "×", at_least=1.8)


def _memory(bench: Bench, samples: int, snps: int, *options: object) -> Figure:
    bed = bench.simulate("study", samples // 2, samples // 2, snps)
    allowed = 400 + 3 * (bench.folder / bed).stat().st_size / 1e6 + 2 * 64
    # Compiling takes more memory than most searches do.
    cold = {"MDRTOOL_CACHE_DIR": tempfile.mkdtemp(dir=bench.folder)}
    peak, warm = (
        bench.mdrtool("mdr", bed, *options, "--threads", 2, **cold).megabytes for _ in "12"
    )
    name = f"peak memory of a first run, {samples:,} × {snps:,} {' '.join(map(str, options))}"
    return Figure(name.strip(), peak, " MB", at_most=round(allowed), note=f"later {warm:.0f}")
