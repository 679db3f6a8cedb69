"""The lists that users give for a study: of factors, of combinations and of folds."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from mdrtool.arrays import Integers
from mdrtool.errors import DataError, SettingsError
from mdrtool.inputs.filters import COLUMN_REASONS, SNP_REASONS, names_in, stem
from mdrtool.inputs.genes import SnpMap, regions_of, typed_names
from mdrtool.inputs.request import as_typed, split_commas
from mdrtool.inputs.results import NAMES_COLUMN, SNP_COLUMN, bare_listing, read_list
from mdrtool.inputs.tables.delimited import Line, numbered_lines, split
from mdrtool.inputs.tables.frames import Frame, Source, source_of, table_of
from mdrtool.inputs.tables.ids import Roster, name_samples
from mdrtool.inputs.tables.samples import join, read_sample_file
from mdrtool.inputs.tables.values import is_missing, label, plain_regions
from mdrtool.study import Listing, Region, Study
from mdrtool.wording import counted, listed, shortened

_LOG = logging.getLogger(__name__)


class FactorIndex:
    def __init__(self, study: Study) -> None:
        self._factors, self.genes = study.factors, study.genes
        self._dropped = study.provenance.get("dropped", {})

    @cached_property
    def places(self) -> dict[str, int]:
        return {factor.name: place for place, factor in enumerate(self._factors)}

    def find(self, name: str, source: str = "") -> int | None:
        self.check_unrepeated(name, source)
        return self.places.get(name)

    def check_unrepeated(self, name: str, source: str) -> None:
        if name not in self.places and name in self._repeats:
            raise DataError(
                f"{source}Several SNPs were called {name}. "
                f"Say which one is meant: {listed(self._repeats[name])}."
            )

    def find_all(self, names: Iterable[str]) -> list[int]:
        """The places of the factors named, sorted and distinct. Names may be joined by commas."""
        try:
            return sorted({self.places[name] for name in split_commas(names)})
        except KeyError as absent:
            self.check_unrepeated(name := absent.args[0], "")
            raise DataError(self.explain_absence(name)) from None

    def members(self, names: Collection[str]) -> Integers:
        """The places of the factors named, and of the SNPs in the genes and regions named."""
        regions = [own for name in names for own in self.regions(name)]
        named = [self.places[name] for name in names if name in self.places]
        inside = self._map.within(regions) if regions else np.empty(0, np.int64)
        return np.union1d(inside, named) if named else inside

    def regions(self, name: str) -> Sequence[Region]:
        """A factor's own name comes first."""
        return () if name in self.places else regions_of(name, self.genes)

    @cached_property
    def _map(self) -> SnpMap:
        return SnpMap(self._factors)

    def explain_absence(self, name: str) -> str:
        if self.regions(name):
            return f"No SNP of the study lies in {name}."
        for reason, wording in (SNP_REASONS | COLUMN_REASONS).items():
            names = self._dropped.get(reason)
            if isinstance(names, list) and (name in names or name in map(stem, names)):
                return f"{name} was left out of the study: it is {wording}."
        if similar := [other for other in self.places if other.casefold() == name.casefold()]:
            return f"The study has no factor '{name}'. Did you mean {similar[0]}?"
        unread = [SNP_REASONS[reason] for reason in ("extract", "chr") if reason in self._dropped]
        return (
            f"The study has no factor '{shortened(name)}', only {listed(self.places, 3)}. "
            f"It may be {' or '.join(['misspelt', *unread])}."
        )

    @cached_property
    def _repeats(self) -> dict[str, list[str]]:
        repeats: dict[str, list[str]] = {}
        for name in self.places:
            if stem(name) != name:
                repeats.setdefault(stem(name), []).append(name)
        return repeats


def read_factor_list(path: Source | str, lines: Iterable[Line], study: Study) -> list[str]:
    """The factors that a file lists, distinct and in the order of the study."""
    index = FactorIndex(study)
    entries: dict[str, None] = {}
    for number, text in lines:
        for name in names_in(plain_regions(text), index.places):
            index.check_unrepeated(name, f"{path}, line {number}: ")
            entries[name] = None
    absent = [
        name for name in entries if name not in index.places and not len(index.members([name]))
    ]
    _report_absent(path, "name", len(absent), len(entries), absent, index)
    return study.names(index.members(entries).tolist())


def read_gene_pairs(path: Source | str, lines: Iterable[Line], study: Study) -> list[list[str]]:
    """Sorted and distinct, and with regions in the place of genes, so that they stand alone."""
    index, pairs, skipped = FactorIndex(study), [], []
    has_snps = cache(lambda name: len(index.members([name])) > 0)

    @cache
    def side_of(cell: str) -> str:
        names = filter(has_snps, names_in(cell, index.places, ",;"))
        return ",".join(
            sorted({own for name in names for own in [*map(str, index.regions(name))] or [name]})
        )

    def sides_in(text: str) -> Iterator[list[str]]:
        """Commas part the sides of a CSV, but in `A,B,C D` they join a set."""
        for mark in "\t" if "\t" in text.strip() else " ,;":
            cells = split(text, mark)
            is_set = mark in ",;" and any(map(index.regions, "".join(cells[2:3]).split()[:1]))
            if len(cells) > 1 and not is_set:
                yield cells[:2]

    used: set[str] = set()
    for number, text in lines:
        plain = plain_regions(text)
        if row := next((row for row in sides_in(plain) if all(map(side_of, row))), None):
            pairs.append(tuple(sorted(map(side_of, row))))
            used.update(row)
        elif not text.startswith("#"):
            names = names_in(plain, index.places)
            if len(names) < 2 and pairs:
                raise DataError(
                    f"{path}, line {number}: '{shortened(text)}' is no pair. Give two genes or "
                    "regions on each line."
                )
            # Above the first pair, a line that names no gene is a header.
            if pairs or any(map(index.regions, names)):
                skipped.append(next(filterfalse(has_snps, names), text))
    if not pairs and not skipped:
        remedy = "Write them as in --genes." if study.genes else "To name genes, give --genes."
        raise DataError(f"{path} lists no pair of genes or regions. {remedy}")
    absent = list(dict.fromkeys(skipped))
    _report_absent(path, "pair", len(skipped), len(pairs) + len(skipped), absent, index)
    in_sets = (name for cell in sorted(used) for name in names_in(cell, index.places, ",;"))
    if lacking := list(dict.fromkeys(filterfalse(has_snps, in_sets))):
        _LOG.warning(f"In the sets of {path}, the study has no SNP for {listed(lacking)}.")
    return sorted(map(list, set(pairs)))


def read_combinations(path: Source, lines: Iterable[Line], study: Study) -> list[list[str]]:
    """The combinations of a list or of a results table, sorted and distinct."""
    index, combinations = FactorIndex(study), set()
    absent: dict[str, None] = {}
    n_listed = n_skipped = 0
    for number, text in lines:
        # As a table joins them, names may hold quotes and other separators.
        names = text.split("," if "," in text or text in index.places else None)
        if not all(map(index.places.__contains__, names)):
            names = names_in(text, index.places)
        if len(set(names)) < len(names) or not names:
            raise DataError(
                f"{path}, line {number}: '{shortened(text)}' is no combination. "
                "Name each factor once, with commas between the names."
            )
        n_listed += 1
        if unknown := [name for name in names if name not in index.places]:
            for name in unknown:
                index.check_unrepeated(name, f"{path}, line {number}: ")
            absent |= dict.fromkeys(unknown)
            n_skipped += 1
        else:
            combinations.add(tuple(sorted(map(index.places.__getitem__, names))))
    _report_absent(path, "combination", n_skipped, n_listed, list(absent), index)
    return list(map(study.names, sorted(combinations)))


def _report_absent(
    path: Source | str,
    noun: str,
    n_skipped: int,
    n_listed: int,
    absent: list[str],
    index: FactorIndex,
) -> None:
    if not n_listed:
        raise DataError(f"{path} lists no {noun}. Give one on each line.")
    if n_skipped == n_listed:
        raise DataError(f"No {noun} of {path} is in the study. {index.explain_absence(absent[0])}")
    if n_skipped:
        _LOG.warning(
            f"Skipped {n_skipped:,} of the {counted(n_listed, noun)} of {path}, "
            f"since the study lacks {listed(absent)}."
        )


def with_lists_read(settings: dict[str, Any], study: Study) -> tuple[dict[str, Any], list[Listing]]:
    """With names and labels in place of files and tables. Also the lists as given."""
    read, listings = dict(settings), []
    folds = settings.get("fold_labels")
    if isinstance(folds, Path):
        read["fold_labels"] = read_fold_labels(source_of(folds, "fold_labels"), study)
        if settings.get("folds", n_folds := len(set(read["fold_labels"]))) != n_folds:
            raise SettingsError(f"{folds} has {n_folds} folds. Leave out --folds.")
    elif hasattr(folds, "iloc"):
        read["fold_labels"] = read_fold_labels(Frame.of(folds, "fold_labels"), study)
    for name, reader in (("require_any", read_factor_list), ("combinations", read_combinations)):
        value = table_of(settings.get(name))
        is_table = not {NAMES_COLUMN, SNP_COLUMN}.isdisjoint(getattr(value, "columns", ()))
        if name == "require_any" and (typed := _regions_among(value, study)):
            read[name] = read_factor_list("--require-any", enumerate(typed, 1), study)
        elif is_table or isinstance(value, Path):
            source = (
                Frame(f"the {name} table", value, False) if is_table else source_of(value, name)
            )
            lines, listing = read_list(source)
            read[name] = reader(source, lines, study)
            listings.append(listing)
        elif isinstance(value, Collection) and not isinstance(value, str):
            rows = (",".join(map(str, np.ravel(row))) for row in value)
            listings.append(bare_listing(name, rows))
    if (pairs := settings.get("gene_pairs")) is not None:
        read["gene_pairs"] = read_gene_pairs(*_lines_of_pairs(pairs), study)
    return read, listings


def _regions_among(value: object, study: Study) -> list[str]:
    """All the names of an option's value, if it is no file and names a region or a gene."""
    if text := as_typed(value, bool(study.genes)):
        return typed_names(text, study.genes)
    if not isinstance(value, str | list | tuple | set):
        return []
    texts = [value] if isinstance(value, str) else value
    names = split_commas(plain_regions(str(own)) for own in texts)
    return names if any(map(FactorIndex(study).regions, names)) else []


def _lines_of_pairs(pairs: Any) -> tuple[Source | str, Iterable[Line]]:
    if isinstance(pairs, str | Path):
        return Path(pairs), numbered_lines(Path(pairs))
    rows = pairs.to_numpy() if hasattr(pairs, "to_numpy") else pairs
    sides = ([",".join(map(str, np.ravel(side))) for side in row] for row in rows)
    return "gene_pairs", enumerate(map("\t".join, sides), 1)


def read_fold_labels(path: Source, study: Study) -> list[str]:
    """A fold label for each of the study's samples."""
    table = read_sample_file(path)
    rows = join(Roster("the study", study.sample_ids, range(study.n_samples)), table)
    places = table.value_columns
    places = [place for place in places if table.names[place].lower() == "fold"] or places
    if len(places) != 1:
        raise DataError(
            f"{path} has the columns {listed(table.names)}. "
            "Give the sample IDs and then one fold label, or name that column fold."
        )
    cells = table.column(places[0])
    labels = ["" if row is None else cells[row] for row in rows]
    if lacking := [sample for sample, cell in enumerate(labels) if is_missing(cell)]:
        ids = study.sample_ids
        which = (
            name_samples([ids[sample] for sample in lacking])
            if ids
            else f"line {listed([table.roster.lines[sample] for sample in lacking], 3)}"
        )
        raise DataError(
            f"{path} gives no fold for {counted(len(lacking), 'sample')} ({which}). "
            "Add their folds, or leave them out of the study."
        )
    return list(map(label, labels))
