"""A study: samples, factors and an outcome, checked and ready for any method."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdrtool.arrays import Codes, Floats, Integers, Mask
from mdrtool.calls import Calls
from mdrtool.errors import DataError
from mdrtool.outcomes import Outcome

# Joins the names of factors whose joint cells are one covariate.
JOINT = "*"
_DIGESTED_FACTORS = 4  # from each end of a study


class Factor(NamedTuple):
    """A SNP, whose code counts its minor allele, or a risk factor: categories or a measurement."""

    name: str  # unique in the study, and free of commas
    values: tuple[str, ...]  # what each code is called: ("GG", "GA", "AA"), ("no", "yes")
    is_snp: bool = True
    alleles: tuple[str, str] | None = None  # major, minor
    chromosome: str | None = None
    position: int | None = None
    counted: str | None = None  # the allele that a table's numbers count, if the other is unknown
    counts: tuple[int, ...] = ()  # the samples with each code; filled in only for a model
    gene: str | None = None  # that it lies in, or else the nearest
    # Only a measurement has these, in its own units. A code above k means a value above cuts[k].
    cuts: tuple[float, ...] = ()

    @property
    def is_ordered(self) -> bool:
        return self.is_snp or bool(self.cuts)

    def codes_of(self, measurements: Floats) -> Codes:
        """NaN gets the code of a missing call."""
        codes = np.searchsorted(self.cuts, measurements)
        return np.where(np.isnan(measurements), len(self.values), codes).astype(np.uint8)


class Region(NamedTuple):
    """Both ends count, from 1."""

    chromosome: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.start}-{self.end}"


class Covariate(NamedTuple):
    """A number for each sample or, where there are levels, the place of its level."""

    name: str
    values: NDArray[Any]
    levels: tuple[str, ...] = ()

    def of_samples(self, samples: Integers) -> Covariate:
        return self._replace(values=self.values[samples])

    def unlabelled(self) -> Covariate:
        return self._replace(levels=tuple(map(str, range(len(self.levels)))))


class Families(NamedTuple):
    """A sample without relatives is a family of its own."""

    numbers: Integers  # of each sample's family, from 0
    pairs: Integers  # [pair of relatives, 3]: the two samples, and their degree

    @classmethod
    def of(cls, labels: Integers, pairs: Integers) -> Families | None:
        """None if nobody is related."""
        distinct, numbers = np.unique(labels, return_inverse=True)
        return cls(numbers, pairs) if len(distinct) < len(labels) else None

    @property
    def is_related(self) -> Mask:
        return (np.bincount(self.numbers) > 1)[self.numbers]

    def counts(self) -> FamilyCounts:
        sizes = np.bincount(self.numbers)
        return FamilyCounts(int(sizes[sizes > 1].sum()), int((sizes > 1).sum()), int(sizes.max()))

    def of_samples(self, samples: Integers) -> Families | None:
        places = np.full(len(self.numbers), -1)
        places[samples] = np.arange(len(samples))
        pairs = np.column_stack([places[self.pairs[:, :2]], self.pairs[:, 2]])
        return Families.of(self.numbers[samples], pairs[pairs.min(axis=1, initial=0) == 0])


class FamilyCounts(NamedTuple):
    n_relatives: int
    n_families: int
    largest: int

    def __str__(self) -> str:
        families = "1 family" if self.n_families == 1 else f"{self.n_families:,} families"
        return f"{self.n_relatives:,} samples in {families} of up to {self.largest:,}"


class SampleId(NamedTuple):
    family: str | None
    individual: str


class Listing(NamedTuple):
    """A list of factors or of combinations, which may be the table of an earlier run."""

    name: str
    columns: dict[str, list[Any]]
    path: Path | None
    n_left_out: int | None = None  # the SNPs that --extract did not read, if it was given there


class Selection(NamedTuple):
    """These very samples chose what is searched."""

    source: str  # the list that they made
    n_factors: int  # among which they chose


class Imputed(NamedTuple):
    """The way back to the dosages, of which a study holds only the best guesses."""

    read: Callable[[Sequence[Factor]], list[list[Floats]]]  # for each SNP, all that could be it
    samples: Integers  # the study's, among those of the files


# By a row's names: its product terms on the dosages, as [β or its standard error][cell].
Refits = dict[str, list[list[float]]]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Samples and factors stand in the order of the genotype file, risk factors last."""

    factors: Sequence[Factor]
    calls: Calls
    outcome: Outcome
    sample_ids: Sequence[SampleId] | None = None
    # For the run record: the files, how they were read, and what was dropped and why.
    provenance: dict[str, Any] = field(default_factory=dict)
    covariates: Sequence[Covariate] = ()
    strata: Covariate | None = None
    # The files behind it, whose readers alone may read its shards. Empty for data in memory.
    sources: Sequence[Path] = ()
    listings: Sequence[Listing] = ()  # that chose the factors
    selection: Selection | None = None
    # To repeat a recorded run: the factors at which it set calls aside. Else a test chooses them.
    equalised: frozenset[str] | None = None
    # To repeat a run of format 1, in which only `mdr` took the strata out of its ranking.
    is_ranked_unadjusted: bool = False
    genes: Mapping[str, Sequence[Region]] = field(default_factory=dict)
    imputed: Imputed | None = None
    families: Families | None = None
    # Of each factor with cuts, for a model that was trained with other cuts.
    measurements: Mapping[str, Floats] = field(default_factory=dict)
    # Known, so that no second test is needed. Being no argument, it is lost in any `replace`.
    has_even_call_rates: bool = field(default=False, init=False)

    def __repr__(self) -> str:
        return f"<Study of {self.n_samples:,} samples and {len(self.factors):,} factors>"

    @property
    def n_samples(self) -> int:
        return len(self.outcome)

    @property
    def n_cases(self) -> int:
        return int(self.is_case.sum())

    @property
    def n_controls(self) -> int:
        return self.n_samples - self.n_cases

    @property
    def is_case(self) -> Mask:
        return self.outcome.is_upper

    def names(self, factors: Iterable[int]) -> list[str]:
        return [self.factors[place].name for place in factors]

    def dosages(self, factors: Sequence[int]) -> Floats:
        """[factor, sample], with NaN where a call is missing.

        Imputed SNPs are read from the files again. Any other factor gives its codes.
        """
        codes = self.calls.unpack(factors)
        values = np.where(codes == self.calls.levels[list(factors), None], np.nan, codes)
        snps = [row for row, place in enumerate(factors) if self.factors[place].is_snp]
        if not (self.imputed and snps):
            return values
        found = self.imputed.read([self.factors[factors[row]] for row in snps])
        for row, candidates in zip(snps, found, strict=True):
            # The calls show which one it is, and which allele they count.
            is_called = ~np.isnan(values[row])
            own = (whole[self.imputed.samples] for whole in candidates)
            for dosages in (either for one in own for either in (one, 2 - one)):
                if (abs(dosages - values[row]) < 0.501)[is_called].all():
                    values[row, is_called] = dosages[is_called]
                    break
            else:
                name = self.factors[factors[row]].name
                raise DataError(f"The genotype files have changed at {name} since they were read.")
        return values

    def of_samples(self, samples: Integers) -> Study:
        return replace(
            self,
            calls=self.calls.of_samples(samples),
            outcome=self.outcome.of_samples(samples),
            sample_ids=self.sample_ids and [self.sample_ids[sample] for sample in samples],
            covariates=[covariate.of_samples(samples) for covariate in self.covariates],
            strata=self.strata and self.strata.of_samples(samples),
            families=self.families and self.families.of_samples(samples),
            imputed=self.imputed and self.imputed._replace(samples=self.imputed.samples[samples]),
            measurements={name: own[samples] for name, own in self.measurements.items()},
        )

    def with_even_call_rates(self) -> Study:
        """A copy that says that no factor has shown differential missingness."""
        study = replace(self)
        object.__setattr__(study, "has_even_call_rates", True)
        return study

    def anonymous(self) -> Study:
        """For another machine. The levels of a stratum or a category may be people's IDs too."""
        return replace(
            self,
            sample_ids=None,
            provenance={},
            sources=(),
            listings=(),
            imputed=None,
            measurements={},
            covariates=[covariate.unlabelled() for covariate in self.covariates],
            strata=self.strata and self.strata.unlabelled(),
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides a result, whichever files it came from."""
        digest = hashlib.sha256("\n".join(factor.name for factor in self.factors).encode())
        for array in (self.calls.levels, self.calls.bits, self.is_case):
            digest.update(np.ascontiguousarray(array).data)
        others = [("trait", self.outcome.digested), ("strata", self.strata and self.strata.values)]
        others += [("levels" if own.levels else "numbers", own.values) for own in self.covariates]
        others += [("cuts", np.array(own.cuts)) for own in self.factors if own.cuts]
        others += zip(("families", "relatives"), self.families or (), strict=False)
        for role, values in others:
            if values is not None:
                digest.update(role.encode() + np.asarray(values, float).tobytes())
        return digest.hexdigest()

    @cached_property
    def digests(self) -> dict[str, Any]:
        """What two studies of the same people and outcome share, whichever factors they hold."""
        values, by_id = self.outcome.values, None
        if self.sample_ids:
            ids = [own.individual for own in self.sample_ids]
            if len(set(ids)) < len(ids):
                ids = [f"{own.family} {own.individual}" for own in self.sample_ids]
            order = sorted(range(len(ids)), key=ids.__getitem__)
            by_id = _digest("\n".join(map(ids.__getitem__, order)).encode(), values[order])
        spreads = (
            np.sort(np.unique(own.values, return_counts=True)[1] if own.levels else own.values)
            for own in filter(None, [*self.covariates, self.strata])
        )
        places, classes = range(len(self.factors)), np.array([self.is_case, ~self.is_case])
        ends = sorted({*places[:_DIGESTED_FACTORS], *places[-_DIGESTED_FACTORS:]})
        counts = (np.sort(self.calls.tallies([place], classes), axis=0) for place in ends)
        return {
            "outcome": _digest(b"", values),
            "outcome_by_id": by_id,
            "covariates": _digest("".join(sorted(_digest(b"", own) for own in spreads)).encode()),
            "factors": {
                name: _digest(b"", own) for name, own in zip(self.names(ends), counts, strict=True)
            },
        }


def _digest(text: bytes, numbers: ArrayLike = ()) -> str:
    return hashlib.sha256(text + np.asarray(numbers, float).tobytes()).hexdigest()[:16]
