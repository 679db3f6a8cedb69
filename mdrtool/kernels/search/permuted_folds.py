"""Count one combination's table by fold in many permutations, as far as it is read.

A large cell is what others leave of a cell of the head or of the tail. Those are counted once
for all their combinations.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import count_ones, list_ones
from mdrtool.kernels.search.cells import clear, largest_called
from mdrtool.kernels.search.counting import GAP, Segments, count_segments, fill_gap, segment_size
from mdrtool.kernels.search.layout import CASE, CONTROL
from mdrtool.kernels.vectors import SLOTS, Array, integers, load, load_row, load_wide, repeat, store

KEYS_PER_SET = 2  # one for each strip of a batch
# To take one count from another costs as much as to count so many samples. The counts of the
# tails are too many to stay in the cache.
_WORTH_THE_HEAD, _WORTH_THE_TAIL = 8, 32

Keys: TypeAlias = tuple[int, int, int]  # the first, the number and the step


class FoldCounts(NamedTuple):
    """Cases by key and fold, in one strip at a time.

    The keys are those of the `Joint`, the last one standing for all missing calls. Those of the
    sets follow, as far as there is room.
    """

    strips: Array  # vectors [strip, binary digit, sample + 1]
    starts: Array  # [fold + 1]: among the samples
    sets: Array  # [set, word]: the members of the head, then of the tails, then the uncalled
    keys: Array  # of each cell of the table, and of its missing calls
    totals: Array  # the sizes in the `Joint`. Empty cells are never counted
    counted: Array  # [key]: one more than the strip in which it was last counted, or 0
    segments: Segments  # by key · folds + fold. Of a derived one, only the size holds
    n_listed: Array  # [1]: where the next segment starts
    cases: Array  # vectors [key · folds + fold, slot]


class Table(NamedTuple):
    """The combination at hand."""

    counts: FoldCounts
    stride: int  # the head's sets
    tail: int  # the first of the tail's
    n_cells: int  # of the head, with that for missing calls if it holds any
    n_values: int  # the same of the tail
    largest: int
    commonest: int


@inlined
def start_table(
    counts: FoldCounts, cells: Array, values: Array, tail: int, n_uncalled: int
) -> Table:
    """From the sizes of the head's cells and of the tail's values."""
    counts.totals[-1], counts.n_listed[0] = n_uncalled, 0
    clear(counts.counted[: len(counts.totals)])
    first, sets = len(cells) + tail * len(values), counts.sets
    for word in range(sets.shape[1] if n_uncalled else 0):
        sets[-1, word] = sets[len(cells) - 1, word] | sets[first + len(values) - 1, word]
    n_cells, n_values = len(cells) - (cells[-1] == 0), len(values) - (values[-1] == 0)
    largest, commonest = largest_called(cells), largest_called(values)
    return Table(counts, len(cells), first, n_cells, n_values, largest, commonest)


@inlined
def _key_of_set(counts: FoldCounts, own: int) -> int:
    return len(counts.totals) + KEYS_PER_SET * own


@inlined
def forget_head(counts: FoldCounts, n_sets: int) -> None:
    clear(counts.counted[: _key_of_set(counts, n_sets)])


@inlined
def _n_sides(counts: FoldCounts) -> int:
    """The strips that a permutation takes: two, with weights."""
    return int(counts.cases.shape[1]) // SLOTS


@inlined
def _list_fold(counts: FoldCounts, first: Array, second: Array, fold: int, place: int) -> int:
    """From that place on, list a fold's members of both sets. Gives where they stop."""
    start, stop = counts.starts[unsigned(fold)], counts.starts[unsigned(fold + 1)]
    shared, within = unsigned(0), ~unsigned(0) << unsigned(start & 63)
    for word in range(unsigned(start >> 6), unsigned(stop + 63 >> 6)):
        shared, within = first[word] & second[word] & within, ~unsigned(0)
        list_ones(counts.segments.samples, place, shared, word << unsigned(6))
        place += count_ones(shared)
    place -= count_ones(shared & ~unsigned(1) << unsigned(stop - 1 & 63))
    fill_gap(counts.segments.samples, place, counts.strips.shape[2] - 1)
    return place


@helper
def _count(counts: FoldCounts, key: int, sets: tuple[int, int], strip: int) -> None:
    """The members of both sets, who are listed once for all strips."""
    segments, n_folds, place = counts.segments, len(counts.starts) - 1, counts.n_listed[0]
    first, second, start = counts.sets[sets[0]], counts.sets[sets[1]], key * n_folds
    for fold in range(0 if counts.counted[key] else n_folds):
        own, stop = unsigned(start + fold), _list_fold(counts, first, second, fold, place)
        segments.starts[own], segments.stops[own], place = place, stop, stop + GAP
    counts.n_listed[0], counts.counted[key] = place, strip + 1
    for side in range(_n_sides(counts)):
        digits = counts.strips[strip + side]
        count_segments(digits, segments, start, start + n_folds, counts.cases, side * SLOTS)


@helper
def _derive(counts: FoldCounts, key: int, whole: int, keys: Keys, strip: int) -> None:
    """As what the other keys leave of a whole set."""
    (first, n_keys, step), kept = keys, _key_of_set(counts, whole) + strip
    segments, n_folds = counts.segments, len(counts.starts) - 1
    if not counts.counted[kept]:
        _count(counts, kept, (whole, whole), strip)
    for fold in range(n_folds):
        for side in range(_n_sides(counts)):
            row = load_row(counts.cases, kept * n_folds + fold, side * SLOTS)
            size = segment_size(segments, kept * n_folds + fold)
            for index in range(n_keys):
                other = first + index * step
                if other != key and counts.totals[unsigned(other)]:
                    row -= load_row(counts.cases, other * n_folds + fold, side * SLOTS)
                    size -= segment_size(segments, other * n_folds + fold)
            own = unsigned(key * n_folds + fold)
            store(counts.cases, own, side * SLOTS, row)
            segments.starts[own], segments.stops[own] = 0, size
    counts.counted[key] = strip + 1


@inlined
def _is_due(counts: FoldCounts, key: int, strip: int) -> bool:
    return bool((counts.totals[unsigned(key)] > 0) & (counts.counted[unsigned(key)] != strip + 1))


@helper
def _count_by_tail(table: Table, cell: int, value: int, strip: int) -> None:
    """Derive the head's largest cell from the tail, if that pays and there is room to keep it."""
    counts, first, own = table.counts, value * table.stride, table.tail + value
    pays = counts.totals[first + cell] > _WORTH_THE_TAIL * table.n_cells * len(counts.starts)
    is_called = first + table.stride < len(counts.totals)
    has_room = _key_of_set(counts, own) < len(counts.counted)
    if not (cell == table.largest and pays and is_called and has_room):
        _count(counts, first + cell, (cell, own), strip)
        return
    for other in range(table.n_cells):
        if other != cell and _is_due(counts, first + other, strip):
            _count(counts, first + other, (other, own), strip)
    _derive(counts, first + cell, own, (first, table.n_cells, 1), strip)


@helper
def _count_by_head(table: Table, cell: int, strip: int) -> None:
    """Derive the tail's commonest value from that cell of the head."""
    counts, stride = table.counts, table.stride
    for value in range(table.n_values):
        if value != table.commonest and _is_due(counts, value * stride + cell, strip):
            _count_by_tail(table, cell, value, strip)
    _derive(counts, table.commonest * stride + cell, cell, (cell, table.n_values, stride), strip)


@inlined
def count_cell(table: Table, cell: int, strip: int) -> None:
    counts, key = table.counts, table.counts.keys[unsigned(cell)]
    if not _is_due(counts, key, strip):
        return
    value, own = divmod(key, table.stride)
    pays = counts.totals[key] > _WORTH_THE_HEAD * table.n_values * len(counts.starts)
    if own == table.stride - 1:
        _count(counts, key, (len(counts.sets) - 1, len(counts.sets) - 1), strip)
    elif value == table.commonest and pays:
        _count_by_head(table, own, strip)
    elif value != table.commonest and own == table.largest:
        _count_by_tail(table, own, value, strip)
    else:
        _count(counts, key, (own, table.tail + value), strip)


@inlined
def read_cell(reading: tuple[Table, int], cell: int, out: Array) -> bool:
    (table, slot), whole = reading, len(out) - 1
    counts, first = table.counts, table.counts.keys[cell] * whole
    if counts.totals[counts.keys[cell]] == 0:
        return False
    count_cell(table, cell, slot // SLOTS)
    all_controls = all_cases = repeat(0, out)
    for fold in range(whole):
        cases = integers(load(counts.cases, first + fold, slot % SLOTS), out)
        if _n_sides(counts) > 1:
            controls = integers(load(counts.cases, first + fold, SLOTS + slot), out)
        else:
            controls = repeat(segment_size(counts.segments, first + fold), out) - cases
        store(out, fold, CONTROL, controls)
        store(out, fold, CASE, cases)
        all_controls, all_cases = all_controls + controls, all_cases + cases
    store(out, whole, CONTROL, all_controls)
    store(out, whole, CASE, all_cases)
    return True


@inlined
def _read_wide(cases: Array, at: tuple[int, int, bool], size: int, out: Array, cell: int) -> None:
    key, slot, is_weighted = at
    controls = own = repeat(0, load_wide(out, 0, 0, 0))
    if size:
        own = integers(load_wide(cases, key, slot), out)
        if is_weighted:
            controls = integers(load_wide(cases, key, SLOTS + slot), out)
        else:
            controls = repeat(size, own) - own
    store(out, cell, CONTROL, 0, controls)
    store(out, cell, CASE, 0, own)


@inlined
def read_fold(reading: tuple[FoldCounts, Array, int], fold: int, out: Array) -> None:
    """Once every cell is counted. The array holds the whole sample's cases."""
    counts, whole, slot = reading
    n_folds, is_weighted = len(counts.starts) - 1, _n_sides(counts) > 1
    for cell in range(unsigned(len(out))):
        key = counts.keys[cell]
        size = counts.totals[unsigned(key)]
        if fold == n_folds:
            _read_wide(whole, (key, slot, is_weighted), size, out, cell)
        else:
            key = key * n_folds + fold
            size = segment_size(counts.segments, key) if size else 0
            _read_wide(counts.cases, (key, slot % SLOTS, is_weighted), size, out, cell)


@helper
def visit_largest_first(counts: FoldCounts, visits: Array) -> None:
    """Roughly so. Those fall furthest short of their fit, and so end a cross-validation soonest."""
    done, above = 0, counts.starts[-1] + 1
    while True:
        least = above >> 1
        for cell in range(unsigned(len(visits))):
            size = counts.totals[unsigned(counts.keys[cell])]
            visits[unsigned(done)] = cell
            done += (size >= least) & (size < above)
            if done == len(visits):
                return
        above = least
