"""What the text of a cell, or the name of a column, can mean."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from unicodedata import normalize

import numpy as np

from mdrtool.arrays import Floats

_MISSING = {"", ".", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "missing", "unknown"}
# What a deletion, written `null`, stands beside.
_NOT_NULL = re.compile(r"null|present|wild|\bwt\b|\bhet", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?+(?:\d++[.,]?+\d*+|[.,]\d++)(?:[eE][-+]?+\d++|)", re.ASCII)
_NO_NUMBER_ON_A_LINE = re.compile(rf"\n(?!{_NUMBER.pattern}$).*", re.ASCII | re.MULTILINE)
_MINUS_NINE = ("-9", "-09", "-0.9", "-0,9", "-.9")  # how its spellings begin
_WHOLE = re.compile(r"(-?\d+)([.,]00?)?", re.ASCII)
_NO_CALL = re.compile(r"([0N.?-])([/| ]?\1)?|NoCall|NC", re.IGNORECASE)
# Besides the bases, arrays call alleles A and B, and indels I and D.
_JOINED_PAIR = re.compile(r"([ACGTBID])([ACGTBID])", re.IGNORECASE | re.ASCII)
_SPACED_PAIR = re.compile(
    r"([ACGT]+|[BID1-4])(?:[/|: ]|[_;](?!\d))([ACGT]+|[BID1-4])", re.IGNORECASE | re.ASCII
)
_SHORT_CALL = re.compile(r"[ACGTBIDHRYSWKM4]|[1-4]{2}|[01][/|][01]", re.IGNORECASE | re.ASCII)
CALL_WORDS = {"wt": 0, "ref": 0, "het": 1, "hom": 2, "mut": 2, "alt": 2}


def number(text: str) -> float | None:
    """The number in a cell, which may have a decimal comma."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def numbers_in(cells: list[str]) -> Floats:
    """As `number`, for a whole column, with NaN where there is none."""
    text = "\n".join(["", *cells])
    # In these characters, Python's numbers are ours.
    if text.isascii() and not text.encode().translate(None, b"\n0123456789+-.eE"):
        with suppress(ValueError):
            return np.fromiter(map(float, cells), float, len(cells))
    lines = _NO_NUMBER_ON_A_LINE.sub("\nnan", text).replace(",", ".").split("\n")[1:]
    return np.fromiter(map(float, lines), float, len(lines))


def is_missing(text: str) -> bool:
    """-9 is PLINK's mark. -1 and 9 are not, since some programs code genotypes with them."""
    return text.lower() in _MISSING or (text.startswith(_MINUS_NINE) and number(text) == -9)


def missing_among(cells: list[str], missing: set[str]) -> set[str]:
    """Of a column of categories, in which `null` may be a deleted gene and `-` a negative test.

    Each is a value beside its opposite, and where the column would otherwise have only one.
    `missing` are the cells that pass `is_missing`.
    """
    if {"-", "null"}.isdisjoint(map(str.lower, missing)):
        return missing
    others = set(map(label, set(cells) - missing))
    meant = {
        "-": len(others) == 1 or any(set(value) <= set("+-/") for value in others),
        "null": len(others) == 1 or any(map(_NOT_NULL.search, others)),
    }
    return {value for value in missing if not meant.get(value.lower())}


class Marks:
    """The marks of --missing-value, in any spelling. `crp!=999` says that there 999 is none."""

    def __init__(self, texts: Iterable[str]) -> None:
        parts = [text.rpartition("!=") for text in texts]
        self._marks = {category(mark.strip()) for _, sign, mark in parts if not sign}
        self._real = [(name.strip(), category(own.strip())) for name, sign, own in parts if sign]

    def real_among(self, cells: list[str], column: str) -> frozenset[str]:
        values = {value for name, value in self._real if name.casefold() == column.casefold()}
        return frozenset(cell for cell in set(cells if values else ()) if category(cell) in values)

    def __contains__(self, text: str) -> bool:
        return bool(self._marks) and category(text) in self._marks

    def blanked(self, cells: list[str], real: Collection[str]) -> list[str]:
        """The 0 that marks a missing weight is still a value in a column of 0 and 1."""
        if not self._marks:
            return cells
        values = {cell: category(cell) for cell in set(cells) if not is_missing(cell)}
        marks, present = self._marks, set(values.values())
        if len(present - (marks - {"0", "1", "2"})) == 2:
            marks = marks - {"0", "1", "2"}
        return ["NA" if values.get(cell) in marks and cell not in real else cell for cell in cells]


def is_no_call(text: str) -> bool:
    """Whether a cell among allele pairs is missing: `00`, `--` and `N/N` are too."""
    return is_missing(text) or bool(_NO_CALL.fullmatch(text))


def allele_pair(text: str) -> tuple[str, str] | None:
    pair = _JOINED_PAIR.fullmatch(text) or _SPACED_PAIR.fullmatch(text)
    return (pair[1], pair[2]) if pair else None


def is_call(text: str) -> bool:
    """Whether a cell could be a genotype, an allele or a missing call, in any coding."""
    is_short = bool(_SHORT_CALL.fullmatch(text)) or number(text) in (-1, 0, 1, 2, 3)
    return is_short or is_no_call(text) or bool(allele_pair(text)) or text.lower() in CALL_WORDS


def is_fraction(text: str) -> bool:
    """Whether a cell could be a dosage, and is no call."""
    value = number(text)
    return value is not None and 0 < value < 2 and value != 1


def category(text: str) -> str:
    """One spelling for `1` and `1.0`, and for `Yes` and `yes`, but not for `Aa` and `aa`."""
    value = number(text)
    if value is not None:
        # A float would round a long ID.
        return f"{value + 0.0:.15g}" if abs(value) < 1e15 else label(text)
    return text if allele_pair(text) else " ".join(normalize("NFKC", text).casefold().split())


def label(text: str) -> str:
    """A category within one column, where `1.1` and `1.10` are two, as are `01` and `1`."""
    if number(text) is None:
        return category(text)
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def labels_meant(text: str, labels: Collection[str]) -> list[str]:
    """By a value from elsewhere, which may be written `0.5` where the column has `0.50`."""
    if label(text) in labels:
        return [label(text)]
    return [other for other in labels if category(other) == category(text)]


# The columns of a .fam, which also open a .raw.
PEDIGREE = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


def _names(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", "[ ._-]?"), re.IGNORECASE)


FAMILY_ID = _names("fid|fam(ily)?( id)?")
PLINK_ID = _names("iid")
SAMPLE_ID = _names(
    "[ei]?id|(sample|subject|individual|participant)( id| name)?|(ind|patient|person) id"
)
OUTCOME = _names(
    r"class|target|response|outcome|label|y|(pheno(type)?|trait) \d*|case|cc|case/? control"
    "|affected|affection|disease|((case|disease|affection) )?status"
)
NOT_A_TRAIT = _names("sid|pat|mat|father|mother|sex|gender")
_COVARIATE = _names(r"age|bmi|height|weight|pc \d+|batch|cent(er|re)|site|country")
# Plainly no SNP, even if it holds nothing but 0, 1 and 2.
ABOUT_SAMPLES = re.compile(
    "|".join(kind.pattern for kind in (OUTCOME, NOT_A_TRAIT, _COVARIATE)), re.IGNORECASE
)
SNP_ID = _names("rs#|(snp|rs|marker|variant|probe set)( id| name)?")
SNP = _names(r"rs\d+.*|(chr)?(\d+|[xy])[:_]\d+.*")


REGION = re.compile(r"([^\s:,;]+):(\d{1,18})[-–](\d{1,18})", re.ASCII)
_WITH_COMMAS = r"(\d{1,3}(,\d{3})+|\d+)"
_REGION_WITH_COMMAS = re.compile(rf":{_WITH_COMMAS}[-–]{_WITH_COMMAS}(?![\w:])")


def plain_regions(text: str) -> str:
    """Genome browsers write 6:25,000,000-35,000,000."""
    if "," not in text or ":" not in text:
        return text
    return _REGION_WITH_COMMAS.sub(lambda match: match[0].replace(",", ""), text)


def is_id(name: str) -> bool:
    return bool(SAMPLE_ID.fullmatch(name) or FAMILY_ID.fullmatch(name) or name == "ID_1")
