"""The inputs of the wide benchmark, each written when a case first needs it."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import Bench

N_FACTORS, N_FACTOR_VALUES, N_COVARIATES, N_CENTRES = 10, 16, 10, 20
N_LISTED = 200_000

KINDS = {
    "plain": "",
    "rare alleles": "--maf-range 0.005,0.02",
    "frequencies near 0.5": "--maf-range 0.48,0.5",
    "strong LD": "--model 3 --ld-block 20 --ld-r2 0.9",
    "one very strong SNP": "--model strong.txt --causal-maf 0.3",
    "1:9 classes": "",
    "5% missing": "--missing-rate 0.05",
}


class Data(NamedTuple):
    samples: int
    snps: int
    kind: str = "plain"
    format: str = "bed"

    def __str__(self) -> str:
        notes = [self.kind] * (self.kind != "plain") + ["CSV"] * (self.format == "csv")
        return ", ".join([f"{self.samples:,} × {self.snps:,}", *notes])

    @property
    def stem(self) -> str:
        return f"{self.format}-{self.samples}x{self.snps}-{list(KINDS).index(self.kind)}"

    @property
    def options(self) -> str:
        """Those of `simulate`."""
        cases = self.samples // (10 if self.kind == "1:9 classes" else 2)
        sizes = f"--cases {cases} --controls {self.samples - cases} --snps {self.snps}"
        return f"{sizes} --format {self.format} {KINDS[self.kind]}".strip()

    def write(self, bench: Bench) -> Path:
        genotypes = bench.folder / f"{self.stem}.{self.format}"
        if not genotypes.exists():
            (bench.folder / "strong.txt").write_text("snp risk\n0 0.02\n1 0.2\n2 0.6\n")
            bench.mdrtool("simulate", "--out", self.stem, *self.options.split())
        return genotypes

    def filled(self, bench: Bench, command: str) -> str:
        """The command with the name of a file in the place of each {geno}, {covar} and so on."""
        if "{geno}" in command:
            command = command.replace("{geno}", self.write(bench).name)
        for role, lines in _OTHER_FILES.items():
            path = bench.folder / f"{self.stem}.{role}.txt"
            if f"{{{role}}}" in command and not path.exists():
                with path.open("w") as file:
                    file.writelines(f"{line}\n" for line in lines(self, random.Random(0)))
            command = command.replace(f"{{{role}}}", path.name)
        return command.format(stem=self.stem, pheno=f"{self.stem}.pheno.txt")


def _by_sample(data: Data, names: list[str], value: Callable[[], object]) -> Iterator[str]:
    yield " ".join(["FID IID", *names])
    for n in range(1, data.samples + 1):
        yield " ".join([f"sample{n} sample{n}", *(str(value()) for _ in names)])


def _factors(data: Data, draw: random.Random) -> Iterator[str]:
    names = [f"F{n + 1}" for n in range(N_FACTORS)]
    return _by_sample(data, names, lambda: f"v{draw.randrange(N_FACTOR_VALUES)}")


def _covariates(data: Data, draw: random.Random) -> Iterator[str]:
    names = [f"PC{n + 1}" for n in range(N_COVARIATES)]
    return _by_sample(data, names, lambda: round(draw.gauss(0, 1), 5))


def _centres(data: Data, draw: random.Random) -> Iterator[str]:
    return _by_sample(data, ["centre"], lambda: f"c{draw.randrange(N_CENTRES)}")


def _pairs(data: Data, draw: random.Random) -> Iterator[str]:
    for _ in range(N_LISTED):
        yield " ".join(f"snp{n + 1}" for n in draw.sample(range(data.snps), 2))


def _hundredth(data: Data, draw: random.Random) -> Iterator[str]:
    return (f"snp{n + 1}" for n in draw.sample(range(data.snps), data.snps // 100))


def _tenth(data: Data, draw: random.Random) -> Iterator[str]:
    return (f"sample{n} sample{n}" for n in range(1, data.samples + 1, 10))


_OTHER_FILES = {
    "factors": _factors,
    "covar": _covariates,
    "centres": _centres,
    "pairs": _pairs,
    "hundredth": _hundredth,
    "tenth": _tenth,
}
