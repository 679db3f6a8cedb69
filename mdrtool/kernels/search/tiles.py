"""Count the table of one head with every tail of a tile.

The columns of the tile's strips say which cell of each tail a sample is in, and the head lists
the samples of its own cells.
"""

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
    count_term,
    count_weights,
    derive,
    longest_list,
)
from mdrtool.kernels.search.heads import (
    LARGEST,
    N_CELLS,
    Head,
    Side,
    crossed_cell,
    crossing_of,
    n_counted,
    part_of,
)
from mdrtool.kernels.search.members import mark_members
from mdrtool.kernels.vectors import (
    LANES,
    SLOTS,
    WIDE,
    Array,
    Vector,
    integers,
    load,
    load_row,
    repeat,
    store,
)

# Rows of marks for a word of a strip. The spare one spreads them over the sets of the cache.
_SQUARE = WORD + 1
N_MARKS = STRIP_COLUMNS // WORD * _SQUARE
_WELL_FILLED = 0.9
_PIECE = 4000  # samples, whose rows of a strip stay in the cache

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
def _count_key(tile: Tile, segments: Segments, out: Array, key: int, strip: int) -> None:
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
            _count_key(tile, everyone.segments, tile.margins, stratum, strip)


@inlined
def _derive_largest(tile: Tile, side: Head, stratum: int, strip: int, out: Array) -> None:
    n_strata, slot = len(tile.margins), strip * SLOTS
    keys, whole = (
        (stratum, signed(side.layout[N_CELLS]), n_strata),
        load_row(tile.margins, stratum, slot),
    )
    derive(out, keys, side.layout[LARGEST] * n_strata + stratum, slot, whole)


@helper
def count_side(tile: Tile, side: Head, strips: Run, out: Array) -> None:
    """Fill `out` like `counts`, in a run of strips."""
    n_strata, n_cells = len(tile.margins), signed(side.layout[N_CELLS])
    largest = signed(side.layout[LARGEST])
    # A class is derived while its counts are in the cache. Folds are short, and are read in turn.
    together = 1 if n_strata == 2 else n_counted(n_strata)
    for strip in range(strips[0], strips[1]):
        for first in range(0, n_counted(n_strata), together):
            for cell in range(n_cells):
                for stratum in range(first, first + together * (cell != largest)):
                    _count_key(tile, side.segments, out, cell * n_strata + stratum, strip)
            for stratum in range(first, first + together):
                _derive_largest(tile, side, stratum, strip, out)


@helper
def count_parts(tile: Tile, everyone: Head, side: Side, parts: Run, out: Array) -> None:
    """As `count_side`, for strips that outgrow the cache: each piece serves several parts."""
    n_strata, weights = len(tile.margins), tile.weights
    for strip in range(tile.tiling.strips):
        for stratum in range(n_counted(n_strata)):
            for term in range(1 + weights.common.shape[1]):
                size = longest_list(everyone.segments, weights, stratum, term, (0, 1))
                n_pieces = size // _PIECE + 1
                for turn in range(n_pieces * (parts[1] - parts[0])):
                    piece, place = divmod(turn, parts[1] - parts[0])
                    own = part_of(side, parts[0] + place)
                    for cell in range(own.layout[N_CELLS]):
                        if cell != own.layout[LARGEST]:
                            at = (cell * n_strata + stratum, strip * SLOTS), term, (piece, n_pieces)
                            count_term(tile.strips[strip], own.segments, weights, out[place], at)
            for place in range(parts[1] - parts[0]):
                _derive_largest(tile, part_of(side, parts[0] + place), stratum, strip, out[place])


@helper
def count_crossed(
    tile: Tile, heads: tuple[Head, Head, Head], strips: Run, known: tuple[Array, Array]
) -> None:
    """Fill `counts` for a head, which follows its two sides, given their counts."""
    crossing, n_strata, counts = crossing_of(heads[0], heads[1]), len(tile.margins), tile.counts
    n_rows, n_columns, top, left, uncalled = crossing
    step = n_columns * n_strata
    for strip in range(strips[0], strips[1]):
        slot = strip * SLOTS
        for stratum in range(n_counted(n_strata)):
            for row in range(n_rows):
                for column in range(n_columns + 1):
                    cell = crossed_cell(crossing, row, column)
                    if cell >= 0:
                        _count_key(
                            tile, heads[2].segments, counts, cell * n_strata + stratum, strip
                        )
                if row != top:
                    first = row * step + stratum
                    whole = load_row(known[0], row * n_strata + stratum, slot)
                    if uncalled:
                        whole -= load_row(counts, (uncalled + row) * n_strata + stratum, slot)
                    keys = first, n_columns, n_strata
                    derive(counts, keys, first + left * n_strata, slot, whole)
            for column in range(n_columns):
                first = column * n_strata + stratum
                whole = load_row(known[1], first, slot)
                derive(counts, (first, n_rows, step), first + top * step, slot, whole)


@inlined
def _sum_folds(tile: Tile, cell: int, outcome: int, slot: int, size: int) -> None:
    """Widening takes longer than adding, so it comes last where the sum fits the narrow lanes."""
    counts, n_strata = tile.counts, len(tile.margins)
    first, last = cell * n_strata + outcome, (cell + 1) * n_strata - 2
    total = repeat(0, load_row(tile.totals, cell, outcome, slot))
    if size >> 8 * counts.itemsize:
        for key in range(first, last, 2):
            total += integers(load_row(counts, key, slot), total)
    elif size:
        narrow = repeat(0, load_row(counts, first, slot))
        for key in range(first, last, 2):
            narrow += load_row(counts, key, slot)
        total = integers(narrow, total)
    store(tile.totals, cell, outcome, slot, total)


@helper
def sum_folds(tile: Tile, head: Head, strips: Run) -> None:
    """Fill `totals`, if the tile is counted by fold."""
    for slot in range(strips[0] * SLOTS, strips[1] * SLOTS, SLOTS):
        for cell in range(len(tile.totals)):
            for outcome in range(2):
                _sum_folds(tile, cell, outcome, slot, signed(head.totals[cell, outcome]))
