"""Tables with a row for each sample, and their columns lined up with the genotyped samples."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Floats, Mask
from mdrtool.errors import DataError
from mdrtool.inputs.tables.delimited import SPACES, Delimited, open_table
from mdrtool.inputs.tables.frames import Frame, Source
from mdrtool.inputs.tables.ids import (
    IdColumns,
    IdSearch,
    Roster,
    check_order,
    describe_mismatch,
    find_rows,
    name_samples,
    split_like,
)
from mdrtool.inputs.tables.values import PEDIGREE, Marks, is_missing, missing_among, numbers_in
from mdrtool.study import SampleId
from mdrtool.wording import counted, listed

_LOG = logging.getLogger(__name__)

HEAD_ROWS = 200


class Cells(NamedTuple):
    """The body of a table, however it is stored."""

    lines: Sequence[int]
    column: Callable[[int], list[str]]
    heads: dict[int, list[str]]  # the first cells of the columns in which to look for IDs


class SampleTable:
    """Its IDs are a guess until `find_ids` has compared it with another table."""

    roster: Roster

    def __init__(
        self, table: Delimited, cells: Cells, unnamed: str = "PHENO", *, is_list: bool = False
    ) -> None:
        self._table, self._cells, self._unnamed = table, cells, unnamed
        self._search = IdSearch(table, cells.column, cells.heads, is_list)
        self.is_matched = False
        self.has_only_samples = False  # the genotypes' own list, whose other columns hold no calls
        self.categorical = {place for place, kind in enumerate(table.kinds) if kind == "D"}
        self._take(self._search.guess)

    @property
    def is_pedigree(self) -> bool:
        """Whether this is a .fam, a .ped or a .raw."""
        return self.names[: len(PEDIGREE)] == PEDIGREE

    @property
    def has_plink_codes(self) -> bool:
        """In which 0 is an unknown sex, and a missing outcome beside 1 and 2."""
        return self.is_pedigree or self._table.path.name.endswith(".psam")

    def column(self, index: int) -> list[str]:
        cells = self._cells.column(index)
        if self.has_plink_codes and self.names[index] == "SEX":
            return ["NA" if cell == "0" else cell for cell in cells]
        return cells

    def find_ids(self, samples: Roster) -> None:
        """Take for its IDs the column that holds those of `samples`, if any does."""
        if not self.is_matched and (found := self._search.find(samples)):
            self.is_matched = True
            if found != self._ids or found.holds_families:
                self._take(found, samples.labels)

    def split_ids(self, other: Roster) -> None:
        if roster := split_like(self.roster, other):
            self.roster, self.is_matched = roster, True

    def name_columns(self, taken: Collection[str] = ()) -> None:
        """Without a header they are numbered as in PLINK 2, but past the names that are taken."""
        free = (name for n in count(1) if (name := f"{self._unnamed}{n}") not in taken)
        ids = {self._ids.family: "FID", self._ids.individual: "IID"}
        header = self._table.header or [
            ids.get(at) or next(free) for at in range(self._table.width)
        ]
        self.names = [name or f"column{number}" for number, name in enumerate(header, 1)]

    def _take(self, ids: IdColumns, samples: Sequence[SampleId] = ()) -> None:
        table, search, self._ids = self._table, self._search, ids
        self.roster = Roster(
            str(table.path),
            search.read(ids, samples),
            self._cells.lines,
            search.row_numbers,
            table.guess + search.describe(ids),
            table.path if isinstance(table.path, Frame) else None,
            self._cells.column(ids.family)
            if ids.family is not None and ids.individual is None
            else None,
        )
        others = search.not_values(ids) | {at for at, kind in enumerate(table.kinds) if kind == "0"}
        self.value_columns = [place for place in range(table.width) if place not in others]
        self.name_columns()


def read_sample_file(path: Source, unnamed: str = "PHENO") -> SampleTable:
    """A phenotype or other sample file."""
    if isinstance(path, Path) and path.suffix.lower() == ".fam":
        return read_samples_of(path)
    table = open_table(path)
    return SampleTable(table, _read_rows(table), unnamed)


def read_covariate_file(path: Source) -> SampleTable:
    """The .eigenvec of PLINK 1.9 has no header."""
    return read_sample_file(path, "PC" if ".eigenvec" in path.name.lower() else "COVAR")


def read_id_list(path: Source, genotyped: SampleTable) -> Roster:
    """A file for --keep or --remove."""
    table = open_table(path, guess_header=False)
    listing = SampleTable(table, _read_rows(table), is_list=True)
    _match_ids(genotyped, listing)
    if listing.roster.ids is None:
        raise DataError(f"{path} has no column of sample IDs. Name that column IID.")
    return listing.roster


def read_samples_of(path: Path) -> SampleTable:
    """The .fam, .psam or .sample that belongs to some genotypes."""
    table = open_table(path, guess_header=False)
    names = list(table.header or ())
    if table.kinds:
        has_families = table.kinds[1:2] == ["0"] and names[1].lower() != "missing"
        names[: 1 + has_families] = PEDIGREE[1 - has_families : 2]
    elif "IID" not in names[:2] or (len(names) >= len(PEDIGREE) and ".fam" in path.suffixes):
        return _as_fam(table)
    return _of_genotypes(table._replace(header=names), _read_rows(table))


def table_of_ids(path: Path, ids: list[str]) -> SampleTable:
    """For genotypes that name their samples themselves."""
    cells = Cells(range(1, len(ids) + 1), lambda _: ids, {0: ids[:HEAD_ROWS]})
    return _of_genotypes(Delimited(path, SPACES, ["IID"], 1, [], iter(())), cells)


def _of_genotypes(table: Delimited, cells: Cells) -> SampleTable:
    samples = SampleTable(table._replace(guess=""), cells)
    samples.is_matched = samples.has_only_samples = True
    return samples


def _as_fam(table: Delimited) -> SampleTable:
    path, cells = table.path, _read_rows(table)
    if table.width < len(PEDIGREE):
        raise DataError(
            f"{path} has {counted(table.width, 'column')}, but a .fam has six: "
            f"{' '.join(PEDIGREE)}. Write the fileset again with PLINK's --make-bed."
        )
    return _of_genotypes(table._replace(header=PEDIGREE, width=len(PEDIGREE)), cells)


def _read_rows(table: Delimited) -> Cells:
    """Each column of a block is one string, since a biobank's file has many that go unused."""
    lines: list[int] = []
    blocks = []
    while block := list(islice(table.lines, HEAD_ROWS)):
        lines += [at for at, _ in block]
        blocks.append(list(map("\n".join, zip(*map(table.cells, block), strict=True))))
    heads = {at: head.split("\n") for at, head in enumerate(blocks[0])}
    return Cells(lines, lambda at: "\n".join(own[at] for own in blocks).split("\n"), heads)


def _match_ids(genotyped: SampleTable, table: SampleTable) -> None:
    """In a table of genotypes, too, it may take the other file to show which column has IDs."""
    genotyped.split_ids(table.roster)
    table.split_ids(genotyped.roster)
    table.find_ids(genotyped.roster)
    genotyped.find_ids(table.roster)
    table.find_ids(genotyped.roster)


def join(samples: Roster, table: SampleTable) -> list[int | None]:
    """Each sample's row in the table, or None where it has none."""
    table.find_ids(samples)
    if table.roster.ids is None:
        check_order(samples, table.roster)
        _LOG.info(f"{table.roster.source} has no sample IDs: its rows are taken in order.")
        return list(range(len(samples.lines)))
    matches = find_rows(samples, table.roster)
    if not any(matches):
        raise DataError(describe_mismatch(samples, table.roster))
    _check_repeats([rows for rows in matches if len(rows) > 1], table)
    return [rows[0] if rows else None for rows in matches]


def _check_repeats(repeats: list[list[int]], table: SampleTable) -> None:
    if not repeats:
        return
    source, ids, lines, *_ = table.roster
    assert ids is not None
    for cells in map(table.column, table.value_columns):
        for rows in repeats:
            if len({cells[row] for row in rows}) > 1:
                raise DataError(
                    f"{source}, lines {listed([lines[row] for row in rows])}: sample "
                    f"{name_samples([ids[rows[0]]])} is listed with different values. "
                    f"Keep one line for each sample.{table.roster.guess}"
                )
    repeated = [ids[rows[0]] for rows in repeats]
    _LOG.warning(f"{source} repeats {name_samples(repeated)}, with the same values.")


@dataclass(frozen=True, eq=False)
class SampleColumn:
    table: SampleTable
    place: int
    cells: list[str]  # one for each genotyped sample, empty where the table lacks the sample
    real: frozenset[str]  # the cells declared to be no marks of a missing value

    @property
    def name(self) -> str:
        return self.table.names[self.place]

    @cached_property
    def numbers(self) -> Floats:
        return numbers_in(self.cells)

    @cached_property
    def marks(self) -> set[str]:
        """The cells that mean a missing value, if the column holds measurements."""
        return self._like_marks - self.real

    @property
    def missing(self) -> set[str]:
        """The cells that mean a missing value, if the column holds categories."""
        return missing_among(self.cells, self._like_marks) - self.real

    @cached_property
    def words(self) -> set[str]:
        """The cells that are no numbers, or PLINK's -9."""
        return set(self.cells_of(np.isnan(self.numbers) | (self.numbers == -9)))

    @cached_property
    def _like_marks(self) -> set[str]:
        return set(filter(is_missing, self.words))

    def holds(self, cells: Collection[str]) -> Mask:
        """For each genotyped sample, whether its cell is one of these."""
        if not cells:
            return np.zeros(len(self.cells), bool)
        return np.fromiter(map(cells.__contains__, self.cells), bool, len(self.cells))

    def line_of(self, cell: str) -> int:
        return self.table.roster.lines[self.table.column(self.place).index(cell)]

    def cells_of(self, kept: Mask) -> list[str]:
        return list(compress(self.cells, kept.tobytes())) if kept.any() else []

    def __str__(self) -> str:
        return f"column {self.name} of {self.table.roster.source}"


class SampleColumns:
    """The phenotype and sample files, and then the genotypes' own columns."""

    def __init__(
        self, genotyped: SampleTable, others: Sequence[SampleTable], marks: Iterable[str] = ()
    ) -> None:
        """`marks` are those of --missing-value."""
        self.tables, self._marks = [*others, genotyped], Marks(marks)
        for number, table in enumerate(others):
            _match_ids(genotyped, table)
            table.name_columns({name for earlier in others[:number] for name in earlier.names})
        for table in self.tables:
            if table.roster.guess:
                names = listed([table.names[place] for place in table.value_columns])
                _LOG.info(f"{table.roster.guess.strip()} Its other columns are {names}.")
        joins = [_join_and_count(genotyped, table) for table in others]
        # None stands for the samples' own order.
        self._rows = [
            None if rows == [*range(len(table.roster.lines))] else rows
            for table, rows in zip(others, joins, strict=True)
        ] + [None]

    def take(self, table_number: int, place: int) -> SampleColumn:
        table = self.tables[table_number]
        cells, rows = table.column(place), self._rows[table_number]
        real = self._marks.real_among(cells, table.names[place])
        cells = self._marks.blanked(cells, real)
        if rows is not None:
            cells = ["" if row is None else cells[row] for row in rows]
        return SampleColumn(table, place, cells, real)

    def find(self, name: str, option: str) -> SampleColumn:
        places = self._places(name)
        if not places:
            known = "; ".join(
                f"{table.roster.source} has {listed(table.names, 12)}" for table in self.tables
            )
            guesses = "".join(table.roster.guess for table in self.tables)
            raise DataError(f"{option}: there is no column '{name}'. {known}.{guesses}")
        column = self.take(*places[0])
        others = [self.take(*place) for place in places[1:]]
        if any(other.table is column.table for other in others):
            source = column.table.roster.source
            raise DataError(f"{option}: {source} has several columns '{name}'. Rename all but one.")
        if differing := [other for other in others if other.cells != column.cells]:
            _LOG.warning(f"{option} takes {column}, which differs from {differing[0]}.")
        return column

    def find_all(self, names: Iterable[str], option: str) -> list[SampleColumn]:
        """The columns named, where `PC1-PC20` stands for those two and all between them."""
        expanded = dict.fromkeys(member for name in names for member in self._range(name))
        columns = [self.find(name, option) for name in expanded]
        return list({column.name: column for column in columns}.values())

    def _places(self, name: str) -> list[tuple[int, int]]:
        """Capitals matter only where they tell columns apart."""
        places = [
            (number, place)
            for number, table in enumerate(self.tables)
            for place, other in enumerate(table.names)
            if other.casefold() == name.casefold()
        ]
        exact = [place for place in places if self.tables[place[0]].names[place[1]] == name]
        return exact or places

    def _range(self, name: str) -> list[str]:
        first, _, last = name.partition("-")
        if last and not self._places(name):
            for names in (table.names for table in self.tables):
                if first in names and last in names[names.index(first) :]:
                    return names[names.index(first) : names.index(last, names.index(first)) + 1]
        return [name]


def _join_and_count(genotyped: SampleTable, table: SampleTable) -> list[int | None]:
    rows = join(genotyped.roster, table)
    ours, theirs = genotyped.roster.ids or [], table.roster.ids or []
    absent = [sample for sample, row in zip(ours, rows, strict=False) if row is None]
    matched = {theirs[row] for row in rows if row is not None} if theirs else set()
    unused = [sample for sample in theirs if sample not in matched]
    source = table.roster.source
    if absent:
        _LOG.warning(
            f"{source} lacks {len(absent):,} of the {counted(len(ours), 'sample')} of "
            f"{genotyped.roster.source}: {name_samples(absent)}."
        )
    if unused:
        _LOG.info(
            f"{source} has {counted(len(unused), 'sample')} without genotypes: "
            f"{name_samples(unused)}."
        )
    return rows
