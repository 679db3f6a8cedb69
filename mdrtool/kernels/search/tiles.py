"""A tile: strips whose columns say which cell of each of some tails a sample is in."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.search.arrangement import PART, WORD, ArrangedCalls, transpose
from mdrtool.kernels.search.cells import clear
from mdrtool.kernels.search.counting import (
    STRIP_BYTES,
    STRIP_COLUMNS,
    Segments,
    Weights,
    count_weights,
)
from mdrtool.kernels.search.heads import (
    Head,
    n_counted,
)
from mdrtool.kernels.search.members import mark_members
from mdrtool.kernels.vectors import (
    LANES,
    SLOTS,
    WIDE,
    Array,
    Vector,
    load,
    repeat,
    store,
)

# Rows of marks for a word of a strip. The spare one spreads them over the sets of the cache.
_SQUARE = WORD + 1
N_MARKS = STRIP_COLUMNS // WORD * _SQUARE
_WELL_FILLED = 0.9

Run: TypeAlias = tuple[int, int]  # the first, and one more than the last


class Tiling(NamedTuple):
    """Tails have a plane for each cell but the first, then one for missing calls if need be.

    A slot is one plane of a group of 32 tails. Those of `step` groups lie together, plane by plane.
    """

    n_cells: int
    n_planes: int
    groups: int
    strips: int
    step: int

    @classmethod
    def of(cls, n_cells: int, has_missing: bool, step: int = WIDE, room: int = 0) -> Tiling:
        """The widest that fills its strips well, and has room for them."""
        n_planes = max(n_cells - 1 + has_missing, 1)
        options = [
            cls(n_cells, n_planes, groups, -(-n_planes * groups // SLOTS), step)
            for groups in range(SLOTS, 0, -step)
        ]
        return max(
            (own for own in options if own.strips <= max(room, options[-1].strips)),
            key=lambda own: min(n_planes * own.groups / (own.strips * SLOTS), _WELL_FILLED),
        )


class Tile(NamedTuple):
    """Some tails as strips, and their counts with one head."""

    tiling: Tiling
    members: Array  # the vectors of the tails' `Members`
    strips: Array  # vectors [strip, place + 1]
    margins: Array  # vectors [stratum, slot]
    counts: Array  # vectors [head cell · strata + stratum, slot]
    totals: Array  # vectors [head cell, class, slot]; without folds, the memory of `counts`
    weights: Weights
    marks: Array  # vectors [one of a few parts of the places, N_MARKS]: working memory
    strip_words: Array  # [strip, place + 1, word]: the strips as 32-bit words


@inlined
def slot_of(tiling: Tiling, group: int, plane: int) -> int:
    first = signed(group) & -tiling.step
    return first * (tiling.n_planes - 1) + signed(group) + signed(plane) * tiling.step


@inlined
def strips_of(tiling: Tiling, first: int, last: int) -> Run:
    """The run of strips that holds the tails from the first to the last but one."""
    start, stop = first // LANES & -tiling.step, ((last - 1) // LANES | tiling.step - 1) + 1
    return start * tiling.n_planes // SLOTS, -(-stop * tiling.n_planes // SLOTS)


@inlined
def has_missing(tiling: Tiling) -> bool:
    return tiling.n_planes == tiling.n_cells


@inlined
def called_in(tile: Tile, head: Head, group: int, cell: int, outcome: int) -> Vector:
    called = repeat(head.totals[cell, outcome], tile.totals)
    if has_missing(tile.tiling):
        slot = slot_of(tile.tiling, group, tile.tiling.n_planes - 1)
        called -= load(tile.totals, cell, outcome, slot)
    return called


@inlined
def all_called(tile: Tile, head: Head, group: int, outcome: int) -> Vector:
    called = repeat(0, tile.totals)
    for cell in range(unsigned(len(tile.totals))):
        called += called_in(tile, head, group, cell, outcome)
    return called


@inlined
def _mark_columns(tile: Tile, n_tails: int, marks: Array, at: tuple[int, int]) -> None:
    """A row of bits for each column of a strip, from some part of the places on."""
    (n_cells, n_planes, groups, _, step), (strip, first_part) = tile.tiling, at
    clear(marks)
    for slot in range(min(SLOTS, n_planes * groups - strip * SLOTS)):
        run, place = divmod(strip * SLOTS + slot, n_planes * step)
        group, cell = run * step + place % step, place // step + 1
        for lane in range(min(LANES, n_tails - group * LANES)):
            bit, byte = divmod(slot * LANES + lane, STRIP_BYTES)
            row = byte // 4 * _SQUARE + byte % 4 * 8 + bit
            members = tile.members[group * LANES + lane, cell if cell < n_cells else -1]
            for part in range(len(marks)):
                store(marks, part, row, load(members, first_part + part))


@inlined
def _fill_strip(marks: Array, words: Array) -> None:
    """From the marks of 1,024 places."""
    step = unsigned(_SQUARE * LANES)
    for word in range(STRIP_COLUMNS // WORD):
        transpose(marks[word * _SQUARE :][:WORD])
    for entry in range(unsigned(PART)):
        own = words[entry % unsigned(LANES) * unsigned(WORD) + entry // unsigned(LANES)]
        for word in range(unsigned(0), unsigned(STRIP_COLUMNS // WORD), unsigned(4)):
            source = entry + word * step
            own[word] = marks.flat[source]
            own[word + unsigned(1)] = marks.flat[source + step]
            own[word + unsigned(2)] = marks.flat[source + step + step]
            own[word + unsigned(3)] = marks.flat[source + step + step + step]


@helper
def count_key(tile: Tile, segments: Segments, out: Array, key: int, strip: int) -> None:
    count_weights(tile.strips[unsigned(strip)], segments, tile.weights, out, (key, strip * SLOTS))


@helper
def build_tile(
    calls: ArrangedCalls, tails: Array, radices: Array, everyone: Head, tile: Tile
) -> None:
    n_parts, n_strips = tile.members.shape[2], strips_of(tile.tiling, 0, len(tails))[1]
    for tail in range(len(tails)):
        mark_members(calls, tails[tail], radices, tile.members[tail])
    for strip in range(n_strips):
        for part in range(n_parts):
            if part % len(tile.marks) == 0:
                _mark_columns(tile, len(tails), tile.marks[: n_parts - part], (strip, part))
            _fill_strip(tile.marks[part % len(tile.marks)], tile.strip_words[strip][part * PART :])
        for stratum in range(n_counted(len(tile.margins))):
            count_key(tile, everyone.segments, tile.margins, stratum, strip)
