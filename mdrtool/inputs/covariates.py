"""Columns as measurements or categories: covariates, strata and risk factors."""

from __future__ import annotations

import logging
import re
import shlex
from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from itertools import filterfalse
from operator import getitem
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdrtool.arrays import Floats, Integers, Mask, distinct_rows
from mdrtool.calls import MAX_LEVELS
from mdrtool.errors import DataError, SettingsError
from mdrtool.inputs.cuts import cut_factor
from mdrtool.inputs.filters import Dropped
from mdrtool.inputs.lists import FactorIndex
from mdrtool.inputs.request import NOBODY, Request
from mdrtool.inputs.tables.samples import SampleColumn, SampleColumns
from mdrtool.inputs.tables.values import category, label, number
from mdrtool.outcomes import check_both_classes
from mdrtool.study import JOINT, Covariate, Factor, Study
from mdrtool.wording import comma_free, counted, listed, shortened

_LOG = logging.getLogger(__name__)

# Beside their IDs, files that PLINK wrote may name a sample's source and parents.
_MORE_IDS = ("SID", "PAT", "MAT")
# PLINK 2 writes this for a missing category.
_NO_CATEGORY = "NONE"
_FEW_VALUES = 12
_FEWEST_IN_A_JOINT_CELL, _MOST_JOINT_CELLS = 10, 100
# Squares of larger numbers overflow.
_LARGEST = 1e100
# With other values this low, -9 may be a measurement.
_NEAR_MISSING_MARK = -8
# As -1, -99, 999, 99.9, 9998, -888, -100 or -999.25.
_CODE = re.compile(r"-[1-9]|-?9+(\.9+)?|-9+[5-8]|99+[5-8]|-?(77+|88+)|-666+|-100+|-999+\.\d+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_MOST_VALUES_OF_A_SCALE = 10
_NUMBERS_OR_LABELS = "Correct it, give it to --missing-value, or name the column in --categorical."


class Adjusters(NamedTuple):
    """The columns to adjust for."""

    covariates: list[SampleColumn]
    categorical: list[SampleColumn]  # among the covariates
    strata: list[SampleColumn]
    families: list[SampleColumn]  # one at most

    @classmethod
    def named(cls, columns: SampleColumns, request: Request) -> Adjusters:
        named = columns.find_all(request.covar_name, "--covar-name")
        categorical = columns.find_all(request.categorical, "--categorical")
        strata = columns.find_all(request.strata, "--strata")
        has_column = request.families and request.families.casefold() != NOBODY
        families = [columns.find(str(request.families), "--families")] if has_column else []
        return cls(named, categorical, strata, families)

    @property
    def names(self) -> set[str]:
        return {column.name for columns in self for column in columns}

    def completed(
        self, columns: SampleColumns, files: range, outcome: SampleColumn, factors: Collection[str]
    ) -> Adjusters:
        """With the columns of the --covar files that have no other use, unless some are named.

        `files` are the places of those files among the tables.
        """
        self._check_roles(outcome, factors)
        groupings = (column.name for column in self.strata + self.families)
        taken = {outcome.name, *factors, *_MORE_IDS, *groupings}
        offered = self.covariates or [
            columns.take(file, place)
            for file in files
            for place in columns.tables[file].value_columns
        ]
        chosen = [column for column in offered + self.categorical if column.name not in taken]
        used = {column.name for column in chosen + self.strata}
        for table in (columns.tables[file] for file in files):
            if used.isdisjoint(table.names):
                names = listed([table.names[place] for place in table.value_columns])
                _LOG.warning(
                    f"No column of {table.roster.source} is used as a covariate. Name those that "
                    f"should be in --covar-name; it has {names}."
                )
        distinct = {(id(column.table), column.place): column for column in chosen}
        return self._replace(covariates=list(distinct.values()))

    def _check_roles(self, outcome: SampleColumn, factors: Collection[str]) -> None:
        for option, columns in (("--covar-name", self.covariates), ("--strata", self.strata)):
            for name in (column.name for column in columns):
                if name == outcome.name:
                    raise SettingsError(f"{name} is the outcome. Take it out of {option}.")
                if name in factors:
                    raise SettingsError(
                        f"{name} is in both --factors and {option}. Choose one. To search a "
                        "factor with its own effect taken out, give it to --condition as well."
                    )

    def complete_samples(self, kept: Mask) -> Mask:
        """The samples that have every value."""
        is_complete, counts = kept.copy(), {}
        for column in self.covariates + self.strata:
            lacks = kept & column.holds(column.missing | ({_NO_CATEGORY} & column.words))
            is_complete &= ~lacks
            if lacks.any():
                counts[column.name] = f"{column.name} ({lacks.sum():,})"
        if counts:
            lost = counted(int((kept & ~is_complete).sum()), "sample")
            _LOG.warning(f"Left out {lost} for a missing value of {listed(counts.values())}.")
        return is_complete

    def read_covariates(self, kept: Mask) -> list[Covariate]:
        categorical = {column.name for column in self.categorical}
        return [_covariate(column, kept, column.name in categorical) for column in self.covariates]

    def read_strata(self, kept: Mask) -> Covariate | None:
        """A stratum for each joint value of the columns."""
        if not self.strata:
            return None
        parts = [_categories(column, kept) for column in self.strata]
        codes = np.column_stack([part.values for part in parts])
        joint, strata = np.unique(codes, axis=0, return_inverse=True)
        levels = tuple(
            "/".join(part.levels[code] for part, code in zip(parts, row, strict=True))
            for row in joint.tolist()
        )
        name = "/".join(part.name for part in parts)
        if len(levels) == 1:
            _LOG.warning(f"--strata has no effect: every sample has {name}={levels[0]}.")
            return None
        return Covariate(name, strata.reshape(-1), levels)


def conditioned(study: Study, names: Sequence[str], dropped: Dropped) -> Study:
    """The study with these factors as categorical covariates too, in the samples called there.

    A name such as rs1*rs2 makes one covariate of those factors' joint cells.
    """
    index = FactorIndex(study)
    try:
        groups = {tuple(index.find_all(joint_factors(name, index.places))): name for name in names}
    except DataError as error:
        raise DataError(f"--condition: {error}") from None
    places = sorted({place for group in groups for place in group})
    codes = study.calls.unpack(places)
    covariates = [_cells_of(study, group, groups[group]) for group in sorted(groups)]
    study = replace(study, covariates=[*study.covariates, *covariates])
    called = np.flatnonzero((codes < study.calls.levels[places, None]).all(axis=0))
    if not (lost := study.n_samples - len(called)):
        return study
    check_both_classes(study.is_case[called], "a call at every factor of --condition")
    _LOG.warning(
        f"Left out {counted(lost, 'sample')} without a call at {listed(study.names(places))}, "
        f"which leaves {len(called):,}."
    )
    dropped.count("no_condition", lost)
    provenance = study.provenance | {"dropped": dropped.record()}
    return replace(study.of_samples(called), provenance=provenance)


def joint_factors(name: str, known: Container[str]) -> list[str]:
    """The factors that a name joins. Their own names may hold the sign, as HLA-A*02 does."""
    parts, factors = name.split(JOINT), []
    while parts:
        heads = (JOINT.join(parts[:end]).strip() for end in range(len(parts), 0, -1))
        factors.append(next((head for head in heads if head in known), parts[0].strip()))
        parts = parts[factors[-1].count(JOINT) + 1 :]
    return factors


def _cells_of(study: Study, places: Sequence[int], name: str) -> Covariate:
    """Rare joint cells share one level, since each would cost a term and adjust for little."""
    codes, values = study.calls.unpack(places), [study.factors[place].values for place in places]
    if len(places) == 1:
        return Covariate(study.factors[places[0]].name, codes[0].astype(np.int64), values[0])
    firsts, cells = distinct_rows(codes.T)
    sizes = np.bincount(cells, (study.calls.levels[list(places)] > codes.T).all(axis=1))
    commonest = np.argsort(-sizes, kind="stable")[:_MOST_JOINT_CELLS]
    kept = np.sort(commonest[sizes[commonest] >= _FEWEST_IN_A_JOINT_CELL])
    labels = [JOINT.join(map(getitem, values, cell)) for cell in codes.T[firsts[kept]].tolist()]
    levels = np.full(len(sizes), len(kept))
    levels[kept] = np.arange(len(kept))
    return Covariate(name, levels[cells], (*labels, "rare cells"))


def describe(study: Study) -> None:
    """With the counts of each category, which show up a mistyped one."""
    if names := [covariate.name for covariate in study.covariates if not covariate.levels]:
        _LOG.info(f"{counted(len(names), 'numeric covariate')}: {listed(names, 30)}.")
    for name, codes, levels in study.covariates:
        if levels:
            counts = [
                f"{level} ({n:,})" for level, n in zip(levels, np.bincount(codes), strict=False)
            ]
            _LOG.info(f"Categorical covariate {name}: {listed(counts, _FEW_VALUES)}.")


def _covariate(column: SampleColumn, kept: Mask, is_categorical: bool) -> Covariate:
    is_categorical |= column.place in column.table.categorical
    # A mark that is still here is a category, as `null` may be.
    if is_categorical or _holds_labels(column, kept) or column.holds(column.marks)[kept].any():
        return _categories(column, kept)
    return Covariate(column.name, read_measurements(column, kept, _NUMBERS_OR_LABELS)[kept])


def _holds_labels(column: SampleColumn, kept: Mask) -> bool:
    """Neither a typo nor a way of writing numbers, such as "72 kg", makes a column categorical."""
    words = column.cells_of(kept & np.isnan(column.numbers))
    if words and len(set(column.cells_of(kept))) > _FEW_VALUES:
        words = [cell for cell in words if cell[0].isalpha()]
    return bool(2 * len(words) > kept.sum())


def _categories(column: SampleColumn, kept: Mask) -> Covariate:
    levels, codes = code_levels(column, kept)
    return Covariate(column.name, codes, tuple(levels.values()))


def read_measurements(column: SampleColumn, kept: Mask, remedy: str) -> Floats:
    """A number for each genotyped sample, or NaN where it is missing or the sample not kept."""
    is_given = kept & ~column.holds(column.marks)
    values = np.where(is_given, column.numbers, np.nan)
    if (is_unusable := is_given & ~(np.abs(values) <= _LARGEST)).any():
        raise cell_error(
            column, column.cells[is_unusable.argmax()], f"is not a usable number. {remedy}"
        )
    _check_separators(column, column.cells_of(is_given))
    judged = values[is_given & ~column.holds(column.real)]
    if (stray := stray_code(judged)) is not None:
        cell, others = column.cells[np.argmax(values == stray)], judged[judged != stray]
        raise cell_error(
            column,
            cell,
            f"({counted(len(judged) - len(others), 'sample')}) stands apart from the rest, "
            f"whose median is {np.median(others):.4g}. If it marks a missing value, give "
            f"--missing-value {cell}. {_if_real(column, cell)}",
        )
    count = int((column.numbers[kept & ~is_given] == -9).sum())
    if count and (values <= _NEAR_MISSING_MARK).any():
        _LOG.warning(
            f"In {column}, -9 is read as missing for {counted(count, 'sample')}, as in PLINK. "
            + _if_real(column, "-9")
        )
    return values


def _if_real(column: SampleColumn, cell: str) -> str:
    return f"If it is real, give --missing-value {shlex.quote(f'{column.name}!={cell}')}."


def stray_code(values: Floats) -> float | None:
    """A value that seems to be a code for "missing", and no measurement.

    Distance alone cannot tell, since skewed traits and principal components have real outliers.
    But those are neither written as codes are, nor the same in many samples.
    """
    distinct, counts = np.unique(values, return_counts=True)
    is_code = np.zeros(len(distinct), bool)
    for place in np.flatnonzero(np.round(distinct, 2) == distinct).tolist():
        is_code[place] = bool(_CODE.fullmatch(f"{distinct[place]:.15g}"))
    if (plain := np.flatnonzero(~is_code)).size < 2:
        plain = np.flatnonzero(np.abs(distinct) < 9)
    if plain.size < 2:
        return None
    low, high = distinct[plain[[0, -1]]]
    beyond = np.maximum(low - distinct, distinct - high) / (high - low)
    # A count may well reach 9, and years of school heap up there.
    strays = is_code & (beyond > np.where(distinct == 9, 3, 1))
    if plain.size > _FEW_VALUES:
        strays |= _lone_ends(distinct, counts) | _piled_codes(distinct, counts, is_code)
    if plain.size > 3 and is_code[distinct < 0].all():
        strays[0] |= _is_below_floor(distinct, counts)
    return float(distinct[strays][beyond[strays].argmax()]) if strays.any() else None


def _lone_ends(distinct: Floats, counts: Integers) -> Mask:
    """A value at either end: far out and 0 or in several samples, or whole and very far out."""
    strays, is_whole = np.zeros(len(distinct), bool), distinct == np.rint(distinct)
    very_far = 5 if is_whole.mean() < 0.05 else 100  # among fractions, it stands out already
    for end, inner, other in ((0, 1, -1), (-1, -2, 0)):
        gap = abs(distinct[end] - distinct[inner]) / abs(distinct[inner] - distinct[other])
        # A large pile is a group of its own, as of those who take no dose.
        is_piled = (3 if distinct[end] else 1) <= counts[end] <= counts.sum() / 10
        strays[end] = gap > 1 if is_piled else is_whole[end] and gap > very_far
    return strays


def _piled_codes(distinct: Floats, counts: Integers, is_code: Mask) -> Mask:
    """A measurement may reach 999, but heaps up only at a limit, as ages capped at 99 do."""
    strays, step = np.zeros(len(distinct), bool), np.diff(distinct).min()
    for place in np.flatnonzero(is_code & (counts > 2) & (distinct != 9)).tolist():
        value, near = distinct[place], slice(max(0, place - 5), place + 6)
        expected = (counts[near].sum() - counts[place]) * step / np.ptp(distinct[near])
        # Some people round to whole numbers, which heaps up all of them.
        beside = counts[np.abs(distinct - value) == 1].max(initial=0)
        is_limit = place in (0, len(distinct) - 1) and np.sort(abs(distinct - value))[1] <= 1
        strays[place] = counts[place] > 2 + 6 * max(expected, beside) and not is_limit
    return strays


def _is_below_floor(distinct: Floats, counts: Integers) -> bool:
    """Whether a column's few negative values are no part of a tail that thins out."""
    floor = int((distinct < 0).sum())
    if not 0 < floor <= 3:
        return False
    if distinct[floor - 1] < -9:
        return True
    gap, step = distinct[floor] - distinct[floor - 1], np.diff(distinct[floor:]).min()
    if gap <= step:  # -1 beside the 0 of a count
        return bool(floor == 1 and counts[1] >= max(counts[2], counts.sum() / 10))
    # The samples that would lie in the gap, if it were as full as the stretch above it.
    n_above = counts[floor:][distinct[floor:] <= distinct[floor] + gap].sum()
    return bool(n_above > counts.sum() / 4 + 10 or (gap > 2 * step and counts[floor - 1] >= 3))


def _check_separators(column: SampleColumn, cells: list[str]) -> None:
    """Read as a decimal, 1,200 would be less than the 950 beside it."""
    are_like = all(map(_THOUSANDS.fullmatch, filterfalse(str.isdecimal, cells)))
    if are_like and (marked := list(filterfalse(str.isdecimal, cells))):
        least = min((int(cell) for cell in cells if cell.isdecimal() and int(cell)), default=0)
        if all((number(cell) or 0) < least for cell in marked):
            raise cell_error(
                column, marked[0], "seems to have a separator of thousands. Remove them."
            )


def cell_error(column: SampleColumn, cell: str, fault: str) -> DataError:
    roster = column.table.roster
    return DataError(
        f"{roster.source}, line {column.line_of(cell)}: '{shortened(cell)}' in column "
        f"{column.name} {fault}{roster.guess}"
    )


class RiskFactor(NamedTuple):
    factor: Factor
    codes: NDArray[np.uint8]
    measurements: Floats | None = None

    @property
    def is_missing(self) -> Mask:
        return np.equal(self.codes, len(self.factor.values))

    def __str__(self) -> str:
        """With counts, which show up a mistyped value."""
        counts = zip((*self.factor.values, "missing"), np.bincount(self.codes), strict=False)
        return f"{self.factor.name}: {listed([f'{value} ({n:,})' for value, n in counts], 12)}"


def read_risk_factor(column: SampleColumn, kept: Mask, is_categorical: bool) -> RiskFactor:
    labels, codes = code_levels(column, kept)
    levels = list(labels)
    is_categorical |= column.place in column.table.categorical
    if not is_categorical and _is_continuous(list(map(category, levels))):
        measurements = read_measurements(column, kept, _NUMBERS_OR_LABELS)[kept]
        factor = cut_factor(comma_free(column.name), measurements)
        return RiskFactor(factor, factor.codes_of(measurements), measurements)
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"--factors: {column} has {len(levels):,} values ({listed(levels, 3)}), but a risk "
            f"factor has at most {MAX_LEVELS} categories. Merge some, or write a measurement as "
            "plain numbers."
        )
    factor = Factor(comma_free(column.name), tuple(labels.values()), is_snp=False)
    return RiskFactor(factor, codes.astype(np.uint8))


def code_levels(column: SampleColumn, kept: Mask) -> tuple[dict[str, str], Integers]:
    """The levels in numerical or alphabetical order, each with its label; and each cell's code.

    A missing cell's code is the number of levels.
    """
    cells = column.cells_of(kept)
    categories = {cell: label(cell) for cell in sorted(set(cells) - column.missing)}
    labels = {value: cell for cell, value in reversed(categories.items())}
    levels = sorted(labels, key=lambda value: (number(value) is None, number(value) or 0, value))
    places = {level: place for place, level in enumerate(levels)}
    code_of = {cell: places[value] for cell, value in categories.items()}
    codes = np.array([code_of.get(cell, len(levels)) for cell in cells], np.int64)
    return {level: labels[level] for level in levels}, codes


def _is_continuous(levels: list[str]) -> bool:
    """Many numbers are a measurement, unless they count up from 0 or 1 as codes do."""
    numbers = [level for level in levels if number(level) is not None]
    if len(numbers) <= max(_MOST_VALUES_OF_A_SCALE, len(levels) / 2):
        return False
    return numbers[0] not in ("0", "1") or not set(numbers) <= set(map(str, range(MAX_LEVELS + 1)))
