"""Who is related: by the FIDs and parents of a .fam, by a column, or by a table of kinship."""

from __future__ import annotations

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdrtool.arrays import Codes, Integers, Mask
from mdrtool.calls import SNP_LEVELS, Calls
from mdrtool.checks import check_memory
from mdrtool.errors import DataError
from mdrtool.inputs.request import NOBODY, Request
from mdrtool.inputs.tables.delimited import NoRowsError, can_reread, open_table
from mdrtool.inputs.tables.frames import Source
from mdrtool.inputs.tables.ids import Roster, describe_mismatch, find_rows, split_like
from mdrtool.inputs.tables.samples import SampleColumn, SampleColumns
from mdrtool.inputs.tables.values import FAMILY_ID, is_missing, label, number
from mdrtool.study import Families, SampleId
from mdrtool.wording import counted, listed

_LOG = logging.getLogger(__name__)

# KING's cut between the second and the third degree. More distant pairs chain a biobank together.
LEAST_KINSHIP = 2**-3.5
_SIBS = 1  # the degree of relatives of whom no more is known
# An FID of more samples is a family only if they share alleles as close relatives do. Sibs'
# genotypes correlate by 0.5, and those of one continent's people among another's by about 0.2.
_SURELY_A_FAMILY, _CLOSE, _APART = 12, 0.3, 0.1
_SNPS_COMPARED = 1000
# The heterozygous calls that tell a pair of sibs from unrelated, and a mean kinship of 0.04 from 0.
_FEWEST_IN_A_PAIR, _FEWEST_IN_ALL = 250, 4000
_BYTES_PER_PAIR, _LARGE_PEDIGREE = 600, 500
_PARENTS = [re.compile(names, re.IGNORECASE) for names in ("pat|father", "mat|mother")]

Degrees = dict[tuple[int, int], int]  # of pairs of samples, the earlier one first
_Person = tuple[str, str]  # the FID within which the name holds, and the name


class Relatives(NamedTuple):
    """What the files say of the samples that are kept."""

    labels: list[str]  # of each sample's family, or empty
    is_chosen: bool  # by the user. An FID may be a site
    in_pedigree: set[int]  # the samples that have or are a parent
    degrees: Degrees

    @classmethod
    def read(
        cls, columns: SampleColumns, chosen: list[SampleColumn], request: Request, kept: Mask
    ) -> Relatives:
        rows, roster = np.flatnonzero(kept).tolist(), columns.tables[-1].roster
        places = {row: place for place, row in enumerate(rows)}
        labels, parents = [""] * len(kept), dict[_Person, list[_Person]]()
        if chosen or not request.families:
            fids, *named = _pedigree_columns(columns)
            labels = _labels(chosen[0].cells) if chosen else fids
            people, parents = _people(roster, fids, named)
        degrees, in_pedigree = Degrees(), set[int]()
        if parents:
            samples = {people[row]: place for row, place in places.items()}
            linked = set(parents).union(*parents.values())
            in_pedigree = {place for person, place in samples.items() if person in linked}
            degrees = _pedigree_degrees(parents, samples, roster.source)
        for path in request.kinship:
            for one, other, degree in _read_kinship(path, roster):
                if one in places and other in places and one != other:
                    degrees[places[min(one, other)], places[max(one, other)]] = degree
        return cls([labels[row] for row in rows], bool(chosen), in_pedigree, degrees)

    def families(self, calls: Calls) -> Families | None:
        """The calls tell a large sibship from a site or a population."""
        groups = _shared(self.labels)
        if not (groups or self.degrees):
            return None
        if not self.is_chosen:
            groups = _true_families(groups, calls)
        _check_size([len(own) for own in groups.values()], "")
        sibs = [
            pair
            for members in groups.values()
            for pair in combinations(members, 2)
            if not self.in_pedigree.issuperset(pair)
        ]
        if sibs and not self.is_chosen and _are_unrelated(sibs, calls):
            _LOG.info(
                "By their genotypes, samples that share an FID are no relatives, as with spouses. "
                "--families FID says otherwise."
            )
            sibs = []
        degrees = dict.fromkeys(sibs, _SIBS) | self.degrees
        links = [*degrees, *(groups.values() if self.is_chosen else ())]
        numbers = np.array(_components(range(len(self.labels)), links))
        pairs = np.array([(*pair, degrees[pair]) for pair in sorted(degrees)], np.int64)
        if families := Families.of(numbers, pairs.reshape(-1, 3)):
            _LOG.info(f"Relatives: {families.counts()}.")
        return families


def _labels(cells: Sequence[str]) -> list[str]:
    """0 is PLINK's mark for no family and for no parent, and NONE for no category."""
    marks = {
        own
        for own in set(cells)
        if is_missing(own) or (own[0] in "0-Nn" and label(own) in ("0", "-1", "none"))
    }
    return ["" if cell in marks else cell for cell in cells]


def _shared(labels: Sequence[Hashable]) -> dict[Hashable, list[int]]:
    groups, sizes = defaultdict(list), Counter(labels)
    for place, own in enumerate(labels):
        if own != "" and sizes[own] > 1:
            groups[own].append(place)
    return dict(groups)


def _components(nodes: Iterable[Hashable], links: Iterable[Iterable[Hashable]]) -> list[int]:
    """For each node, the place of the first that it is connected to."""
    places = {node: place for place, node in enumerate(nodes)}
    roots = list(range(len(places)))

    def root(place: int) -> int:
        while roots[place] != place:
            roots[place] = roots[roots[place]]
            place = roots[place]
        return place

    for link in links:
        first, *others = sorted({root(places[node]) for node in link})
        for other in others:
            roots[other] = first
    return list(map(root, range(len(roots))))


def _true_families(groups: dict[Hashable, list[int]], calls: Calls) -> dict[Hashable, list[int]]:
    """Where most of the samples that share an FID share a site's, the small ones are sites too."""
    count = calls.n_samples
    families = {
        fid: own for fid, own in groups.items() if len(own) <= min(_SURELY_A_FAMILY, count // 4)
    }
    large = [fid for fid, own in groups.items() if _SURELY_A_FAMILY < len(own) <= count // 10]
    if large:
        are_close = _are_close([groups[fid] for fid in large], calls)
        families |= {fid: groups[fid] for fid in compress(large, are_close)}
    sites = [fid for fid in groups if fid not in families]
    if 2 * len(sites) > len(groups):
        families, sites = {}, list(groups)
    if sites and len(groups[sites[0]]) < count:
        _LOG.info(
            f"Taken for sites or populations, not families: {counted(len(sites), 'shared FID')}. "
            "--families FID says otherwise."
        )
    return families


def _are_close(groups: list[list[int]], calls: Calls) -> list[bool]:
    """An extended pedigree is no more alike than a population, but has a kinship above 0."""
    likeness = _likeness(groups, calls)
    if _APART < (usual := float(np.median(likeness))) <= _CLOSE:
        pairs = [pair for own in groups for pair in zip(own, own[len(own) // 2 :], strict=False)]
        excess, heterozygotes = _kinship_terms(pairs, calls).sum(axis=1)
        if heterozygotes >= _FEWEST_IN_ALL and excess > LEAST_KINSHIP * heterozygotes:
            return [own > _APART / 2 for own in likeness]
    return [usual > _CLOSE and own > _APART for own in likeness]


def _likeness(groups: list[list[int]], calls: Calls) -> list[float]:
    """The mean correlation of the genotypes of two members."""
    sums, total = np.zeros(len(groups)), 0.0
    members, sizes = np.concatenate(groups), np.array(list(map(len, groups)))
    owners = np.repeat(np.arange(len(groups)), sizes)
    for codes in _some_snps(calls):
        if (is_called := codes < SNP_LEVELS).any():
            deviations = (codes - codes[is_called].mean()) * is_called
            own = deviations[members]
            sums += np.square(np.bincount(owners, own)) - np.bincount(owners, own * own)
            total += np.square(deviations).mean()
    return list(sums / (sizes * (sizes - 1)) / (total or 1))


def _are_unrelated(pairs: list[tuple[int, int]], calls: Calls) -> bool:
    """Whether the kinship is near 0 on average, and of the first degree in no pair."""
    excess, heterozygotes = _kinship_terms(pairs, calls)
    kinships = excess / np.maximum(2 * heterozygotes, 1)
    is_told = heterozygotes.mean() >= _FEWEST_IN_A_PAIR
    return is_told and kinships.max() < 2 * LEAST_KINSHIP and kinships.mean() < LEAST_KINSHIP / 4


def _kinship_terms(pairs: list[tuple[int, int]], calls: Calls) -> Integers:
    """[term, pair]. Half their ratio is KING's kinship, which shared ancestry does not raise."""
    (ones, others), codes = np.array(pairs).T, np.arange(SNP_LEVELS + 1)
    heterozygotes = np.add.outer(codes % 2, codes % 2)
    terms = np.array([heterozygotes - np.subtract.outer(codes, codes) ** 2, heterozygotes])
    table = (terms * (np.maximum.outer(codes, codes) < SNP_LEVELS)).reshape(2, -1)
    sums = np.zeros((2, len(pairs)), np.int64)
    for own in _some_snps(calls):
        sums += table.take(own[ones] * len(codes) + own[others], axis=1)
    return sums


def _some_snps(calls: Calls) -> Iterator[Codes]:
    """From all over the file."""
    snps = np.flatnonzero(calls.levels == SNP_LEVELS)
    count = min(len(snps), _SNPS_COMPARED)
    return (calls.unpack([snps[step * len(snps) // count]])[0] for step in range(count))


def _check_size(sizes: list[int], source: str, n_bytes: int = 0) -> None:
    check_memory(
        n_bytes + _BYTES_PER_PAIR * sum(math.comb(size, 2) for size in sizes),
        f"The pairs of relatives in families of up to {max(sizes, default=0):,} samples{source}",
        f"Give a site or a breed to --strata, with --families {NOBODY} or smaller families.",
    )


def _pedigree_columns(columns: SampleColumns) -> list[list[str]]:
    """The FIDs, and the parents if they are named: beside the genotypes, or else in any table."""
    blank, last = [""] * len(columns.tables[-1].roster.lines), len(columns.tables) - 1
    for at in (last, *range(last)) if columns.tables[last].roster.ids else ():
        table, found = columns.tables[at], []
        # Outside PLINK's and Oxford's files, a column `mother` may be about her health.
        has_parents = table.has_plink_codes or table.has_only_samples
        for pattern in (FAMILY_ID, *_PARENTS * has_parents):
            places = [place for place, name in enumerate(table.names) if pattern.fullmatch(name)]
            found.append(_labels(columns.take(at, places[0]).cells) if places else blank)
        if any(map(any, found)):
            return found
    return [blank]


def _people(
    roster: Roster, fids: list[str], named: list[list[str]]
) -> tuple[list[_Person], dict[_Person, list[_Person]]]:
    """Each sample, and the parents of those that have any. An FID that repeats the IID is none."""
    if not any(map(any, named)):
        return [], {}
    names = [sample.individual for sample in roster.ids or ()]
    sizes, ids = Counter(fids), zip(fids, names, strict=True)
    people = [("" if fid == name and sizes[fid] == 1 else fid, name) for fid, name in ids]
    # Where no IID repeats, it names one person, even under another FID.
    known = dict(zip(names, people, strict=True)) if len(set(names)) == len(names) else {}
    parents = {
        person: [known.get(name, (person[0], name)) for name in theirs if name]
        for person, *theirs in zip(people, *named, strict=True)
        if any(theirs)
    }
    return people, parents


def _pedigree_degrees(
    parents: dict[_Person, list[_Person]], samples: dict[_Person, int], source: str
) -> Degrees:
    """Through all the people that the file names, whether or not they are analysed."""
    try:
        people = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise DataError(
            f"{source}: {error.args[1][0][1]} is named as their own ancestor. Correct the parents, "
            f"or give --families {NOBODY}."
        ) from error
    degrees = {}
    links = ([child, *own] for child, own in parents.items())
    for members in _shared(_components(people, links)).values():
        places = {people[member]: place for place, member in enumerate(members)}
        kept = sorted((samples[own], place) for own, place in places.items() if own in samples)
        if len(places) > _LARGE_PEDIGREE:
            _check_size([len(kept)], f" of {source}", 8 * len(places) ** 2)
        kinship = np.zeros((len(places), len(places)))
        for person, place in places.items():
            own = [places[parent] for parent in parents.get(person, ())]
            kinship[place] = kinship[:, place] = kinship[own].sum(axis=0) / 2
            kinship[place, place] = (1 + (kinship[own[0], own[1]] if len(own) > 1 else 0)) / 2
        for (one, row), (other, column) in combinations(kept, 2):
            if kinship[row, column]:
                degrees[one, other] = _degree(kinship[row, column])
    return degrees


def _degree(kinship: float) -> int:
    """0 for identical twins, and one more for each halving. The cuts are KING's."""
    return max(-math.frexp(kinship * math.sqrt(2))[1], 0)


def _read_kinship(path: Source, samples: Roster) -> Iterator[tuple[int, int, int]]:
    """The rows of each pair of close relatives among the samples, and their degree."""
    try:
        table = open_table(path)
    except NoRowsError:
        if isinstance(path, Path) and can_reread(path) and not path.stat().st_size:
            raise
        return  # a search that found no relatives
    header = table.header or table.cells(next(table.lines))  # which may be the only line
    names = [re.sub("[#_ ]", "", name).upper().replace("IID", "ID") for name in header]
    if not {"ID1", "ID2", "KINSHIP"} <= set(names):
        raise DataError(
            f"--kinship: {path} needs the columns ID1, ID2 and Kinship, as in the .kin0 of KING or "
            f"of plink2 --make-king-table, but has {listed(header, 8)}."
        )
    ids = [names.index(f"ID{side}") for side in "12"]
    # A .kin has one FID for both.
    fids = [
        next((names.index(own) for own in (f"FID{side}", "FID") if own in names), None)
        for side in "12"
    ]
    column, pairs, people = names.index("KINSHIP"), [], dict[SampleId, int]()
    are_known = set()
    for line in table.lines:
        cells = table.cells(line)
        text = cells[column]
        kinship = (
            -math.inf if is_missing(text) or text.lower() in ("-inf", "-nan") else number(text)
        )
        if kinship is None or kinship > 1:
            raise DataError(
                f"{path}, line {line[0]}: the kinship '{text}' is no coefficient. That of sibs is "
                "0.25."
            )
        are_known.add(kinship > -math.inf)
        if kinship > LEAST_KINSHIP:
            own = (
                SampleId(None if fid is None else cells[fid], cells[iid])
                for fid, iid in zip(fids, ids, strict=True)
            )
            pairs.append(([people.setdefault(one, len(people)) for one in own], _degree(kinship)))
    if are_known == {False}:
        raise DataError(f"In {path} every kinship is missing. Check the step that wrote it.")
    if not pairs:
        return
    named = Roster(str(path), list(people), range(len(people)))
    named, samples = split_like(named, samples) or named, split_like(samples, named) or samples
    rows = {person: row for row, own in enumerate(find_rows(samples, named)) for person in own}
    if not rows:
        raise DataError(describe_mismatch(samples, named))
    if n_unknown := len(people) - len(rows):
        _LOG.info(f"{path} names {counted(n_unknown, 'relative')} that {samples.source} lacks.")
    for (one, other), degree in pairs:
        if one in rows and other in rows:
            yield rows[one], rows[other], degree
