"""Files with a record for each variant, in any format: one, or one for each chromosome."""

from __future__ import annotations

import logging
import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from itertools import combinations_with_replacement, zip_longest
from math import nan
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Integers
from mdrtool.errors import DataError, MdrtoolError
from mdrtool.inputs.chromosomes import UNPLACED
from mdrtool.inputs.filters import number_repeats
from mdrtool.inputs.genotypes import Block, Dosages, Part, Snps, values_and_alleles
from mdrtool.inputs.readers.choice import SnpChoice
from mdrtool.inputs.readers.filesets import Fileset
from mdrtool.inputs.tables.delimited import can_reread, reading
from mdrtool.inputs.tables.samples import SampleColumn, SampleTable
from mdrtool.inputs.tables.values import number
from mdrtool.study import Factor
from mdrtool.wording import comma_free, counted

_LOG = logging.getLogger(__name__)

# What Minimac, Beagle, IMPUTE, GLIMPSE and others call the quality of imputation.
INFO_KEYS = ("R2", "DR2", "INFO", "IMPINFO", "INFO_SCORE", "RSQ", "Rsq")


class Sites:
    """The SNPs that may be wanted, as a file lists them. Each further allele is one more SNP."""

    def __init__(self, choice: SnpChoice, by_chromosome: bool) -> None:
        self.spans, self._sieve = choice.spans, choice.sieve(by_chromosome)
        self.factors: list[Factor] = []
        self.places = array("q")  # of their records, in the reader's own terms
        self.alleles = array("H")  # the one that each counts
        self.info: dict[int, float] = {}  # the file's figure of quality, by place in `factors`
        self.labels: set[str] = set()
        self.n_passed_over = 0

    def wants(self, label: str, name: str, position: str) -> bool:
        """Ask once for each record."""
        self.labels.add(label)
        if self._sieve is None:
            return True
        is_wanted = self._sieve(label, _named(label, name, position), position)
        self.n_passed_over += not is_wanted
        return is_wanted

    def add(
        self,
        label: str,
        name: str,
        position: str,
        alleles: Sequence[str],
        place: int,
        info: str = "",
    ) -> None:
        """`info` has one figure, or one for each allele after the first."""
        name, where = _named(label, name, position), int(position) or None
        chromosome = None if label == UNPLACED else sys.intern(label)
        for allele in range(1, len(alleles)):
            if info:
                figures = info.split(",")
                if (figure := number(figures[min(allele, len(figures)) - 1])) is not None:
                    self.info[len(self.factors)] = figure
            values, pair = values_and_alleles(alleles[0], alleles[allele])
            self.factors.append(Factor(name, values, True, pair, chromosome, where))
            self.places.append(place)
            self.alleles.append(allele)


def _named(label: str, name: str, position: str) -> str:
    return f"{label}:{position}" if name in (".", "") else comma_free(name)


class Chosen(NamedTuple):
    """Some SNPs of one file, in its order."""

    factors: list[Factor]
    places: Integers
    alleles: Integers


class Reader(ABC):
    """One fileset."""

    def __init__(self, fileset: Fileset) -> None:
        self.fileset, self.path = fileset, fileset.calls
        with reading(self.path):
            self.path.stat()
            if not can_reread(self.path):
                raise DataError(f"{self.path} is a pipe or a folder. Give the genotypes as a file.")
            self.path.open("rb").close()

    @abstractmethod
    def samples(self) -> SampleTable: ...

    @abstractmethod
    def list_sites(self, sites: Sites, n_samples: int) -> None:
        """Offer the records to `sites`, and check that the files belong together."""

    @abstractmethod
    def blocks(self, snps: Chosen, n_samples: int) -> Iterator[Block]: ...

    def library(self, name: str) -> ModuleType:
        try:
            return import_module(name)
        except ImportError as error:
            raise DataError(
                f"Reading {self.path} needs the package {name} ({error}). "
                "Install it with: pip install 'mdrtool[formats]'"
            ) from error


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn a library's failure into a message. Each has errors of its own."""
    try:
        yield
    except (MdrtoolError, MemoryError):
        raise
    except Exception as error:
        cause = error.args[0] if error.args and isinstance(error.args[0], bytes) else error
        text = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        raise DataError(
            f"{path} is cut short or damaged: {' '.join(text.split()).rstrip('.')}. Copy it again."
        ) from error


@cache
def copies_of(allele: int, n_alleles: int, ploidy: int, is_phased: bool) -> Dosages:
    """For each of a sample's probabilities: those of each haplotype, or of each genotype."""
    if is_phased:
        return np.tile(np.arange(n_alleles) == allele, ploidy).astype(np.float32)
    genotypes = sorted(own[::-1] for own in combinations_with_replacement(range(n_alleles), ploidy))
    return np.array([own.count(allele) for own in genotypes], np.float32)


class VariantFiles:
    """One fileset, or several with the same samples."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        self._readers = readers
        self.samples = readers[0].samples()
        checked = {readers[0].fileset.samples} - {None}
        for reader in readers[1:]:
            if reader.fileset.samples not in checked or reader.fileset.format == "bgen":
                _check_same_samples(self.samples, reader.samples())

    def snps(self, choice: SnpChoice, claimed: Sequence[SampleColumn]) -> Snps:
        # The repeated names of a .bim are numbered through all its chromosomes, whatever --chr is.
        sites = Sites(choice, by_chromosome=self._readers[0].fileset.format != "bed")
        n_samples, ends = len(self.samples.roster.lines), []
        for reader in self._readers:
            reader.list_sites(sites, n_samples)
            ends.append(len(sites.factors))
        every = _with_unique_names(sites.factors)
        chosen = np.array(choice.choose(every, sites.labels, sites.n_passed_over), np.int64)
        places, alleles = (np.asarray(own, np.int64) for own in (sites.places, sites.alleles))
        if n_split := int((alleles[chosen] == 2).sum()):
            _LOG.info(
                f"{counted(n_split, 'site')} with over two alleles: each alternate allele is a SNP."
            )
        parts = []
        for reader, own in zip(
            self._readers, np.split(chosen, chosen.searchsorted(ends[:-1])), strict=True
        ):
            if len(own):
                snps = Chosen([every[at] for at in own.tolist()], places[own], alleles[own])
                parts.append(Part(len(own), partial(reader.blocks, snps, n_samples)))
        info = np.full(len(every), nan)
        info[list(sites.info)] = list(sites.info.values())
        return Snps([every[at] for at in chosen.tolist()], parts, sites.labels, info[chosen])


def _check_same_samples(first: SampleTable, other: SampleTable) -> None:
    pairs = zip_longest(first.roster.ids or [], other.roster.ids or [])
    for row, (ours, theirs) in enumerate(pairs, 1):
        if ours != theirs:
            raise DataError(
                f"{first.roster.source} and {other.roster.source} differ at sample {row:,}. All "
                "filesets must have the same samples in the same order: write them again with "
                "the same --keep and --indiv-sort in PLINK."
            )


def _with_unique_names(factors: list[Factor]) -> list[Factor]:
    if (names := number_repeats(given := [factor.name for factor in factors])) is given:
        return factors
    return [
        factor if factor.name == name else factor._replace(name=name)
        for factor, name in zip(factors, names, strict=True)
    ]
