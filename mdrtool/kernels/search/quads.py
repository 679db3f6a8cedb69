"""Whether 32 tables of four SNPs may interact. It spares most of them a closer look.

The glance has bounded the deviance of the model without any effect. Each margin that is then fitted
by least squares takes its sum of squares from that, as docs/algorithm.md shows. Half the lanes are
taken at a time, so that the nine cells of two SNPs fit the registers.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import rough_inverse
from mdrtool.kernels.search.heads import Head
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.likelihood import rounding
from mdrtool.kernels.search.tiles import Tile, all_called, has_missing, slot_of
from mdrtool.kernels.vectors import (
    HALF,
    LANES,
    Array,
    Vector,
    concatenate,
    floats,
    load,
    load_half,
    repeat,
    store,
    to_bits,
)

_SIDE = 9  # cells of the head, and of a tail
_TINY = 1e-6
# One over the largest variance of a sample's class, less what a rough inverse may add.
_PER_SQUARE = 4 * 0.999


class _Cell(NamedTuple):
    size: Vector  # in units of a control's weight
    excess: Vector  # the weight of its cases, less what the model so far expects


Line: TypeAlias = tuple[_Cell, _Cell, _Cell]  # the cells that differ only in one SNP
Square: TypeAlias = tuple[Line, Line, Line]
Counts: TypeAlias = tuple[Vector, Vector]


@inlined
def _less(cell: _Cell, mean: Vector) -> _Cell:
    return _Cell(cell.size, cell.excess - cell.size * mean)


@inlined
def _fit_line(line: Line, explained: Vector) -> tuple[Line, Vector]:
    a, b, c = line
    excess = a.excess + b.excess + c.excess
    mean = excess * rough_inverse(a.size + b.size + c.size + _TINY)
    return (_less(a, mean), _less(b, mean), _less(c, mean)), explained + excess * mean


@inlined
def _fit_square(square: Square) -> tuple[Square, Vector]:
    """What the means of the rows and then the columns leave, by column, and what they explain."""
    top, explained = _fit_line(square[0], repeat(0, square[0][0].size))
    middle, explained = _fit_line(square[1], explained)
    bottom, explained = _fit_line(square[2], explained)
    left, explained = _fit_line((top[0], middle[0], bottom[0]), explained)
    centre, explained = _fit_line((top[1], middle[1], bottom[1]), explained)
    right, explained = _fit_line((top[2], middle[2], bottom[2]), explained)
    return (left, centre, right), explained


class _Source(NamedTuple):
    """Half the lanes of a group."""

    tile: Tile
    head: Head
    first: int  # their first entry in a row of the totals
    ratio: float  # what a case's weight is worth in a test, over a control's


@inlined
def _plane(source: _Source, row: int, plane: int) -> Counts:
    totals = source.tile.totals[unsigned(row)]
    entry = source.first + plane * source.tile.tiling.step * LANES
    return load_half(totals[CONTROL], entry), load_half(totals[CASE], entry)


@inlined
def _without(counts: Counts, some: Counts) -> Counts:
    return counts[CONTROL] - some[CONTROL], counts[CASE] - some[CASE]


@inlined
def _called(source: _Source, row: int) -> Counts:
    totals, model = source.head.totals[unsigned(row)], load_half(source.tile.totals, 0)
    called = repeat(totals[CONTROL], model), repeat(totals[CASE], model)
    if has_missing(source.tile.tiling):
        return _without(called, _plane(source, row, _SIDE - 1))
    return called


@inlined
def _cell(counts: Counts, ratio: float, share: Vector) -> _Cell:
    size = floats(counts[CASE]) * ratio + floats(counts[CONTROL])
    return _Cell(size, floats(counts[CASE]) - size * share)


@inlined
def _line(a: Counts, b: Counts, c: Counts, ratio: float, share: Vector) -> Line:
    return _cell(a, ratio, share), _cell(b, ratio, share), _cell(c, ratio, share)


@inlined
def _read_line(
    source: _Source, row: int, plane: int, rest: Counts, share: Vector
) -> tuple[Line, Counts]:
    a, b = _plane(source, row, plane), _plane(source, row, plane + 1)
    c = _plane(source, row, plane + 2)
    return _line(a, b, c, source.ratio, share), _without(_without(_without(rest, a), b), c)


@inlined
def _read_square(source: _Source, row: int, share: Vector) -> Square:
    """The first cell is what the planes leave of all that are called."""
    second, third = _plane(source, row, 0), _plane(source, row, 1)
    rest = _without(_without(_called(source, row), second), third)
    middle, rest = _read_line(source, row, 2, rest, share)
    bottom, rest = _read_line(source, row, 5, rest, share)
    return _line(rest, second, third, source.ratio, share), middle, bottom


@inlined
def _keep(line: Line, cells: Array, first: int) -> None:
    store(cells, first, concatenate(line[0].size, line[0].excess))
    store(cells, first + 1, concatenate(line[1].size, line[1].excess))
    store(cells, first + 2, concatenate(line[2].size, line[2].excess))


@inlined
def _kept_cell(cells: Array, cell: int) -> _Cell:
    return _Cell(load_half(cells, cell * LANES), load_half(cells, cell * LANES + HALF))


@inlined
def _kept(cells: Array, first: int) -> Line:
    second, third = first + _SIDE, first + 2 * _SIDE
    return _kept_cell(cells, first), _kept_cell(cells, second), _kept_cell(cells, third)


@helper
def _explained(source: _Source, share: Vector, cells: Array) -> Vector:
    """By the margins of the tail's two SNPs, and then of the head's."""
    total = repeat(0, share)
    for row in range(_SIDE):
        (left, centre, right), explained = _fit_square(_read_square(source, row, share))
        _keep(left, cells, row * _SIDE)
        _keep(centre, cells, row * _SIDE + 3)
        _keep(right, cells, row * _SIDE + 6)
        total += explained
    for top in range(_SIDE):
        square = _kept(cells, top), _kept(cells, top + 3 * _SIDE), _kept(cells, top + 6 * _SIDE)
        total += _fit_square(square)[1]
    return total


@inlined
def may_exceed_margins(
    design: Design, tables: tuple[Tile, Head, int], surplus: Array, cells: Array
) -> int:
    """The lanes whose deviance keeps a `surplus` over what the test needs. `cells` is scratch."""
    (tile, head, group), ratio = tables, design.scales[CASE] / design.scales[CONTROL]
    first = slot_of(tile.tiling, group, 0) * LANES
    cases = floats(all_called(tile, head, group, CASE))
    size = cases * ratio + floats(all_called(tile, head, group, CONTROL))
    store(cells, 0, cases / (size + _TINY))
    shares = load_half(cells, 0), load_half(cells, HALF)
    low = _explained(_Source(tile, head, first, ratio), shares[0], cells)
    high = _explained(_Source(tile, head, first + HALF, ratio), shares[1], cells)
    taken = concatenate(low, high) * (_PER_SQUARE * ratio * design.scales[CASE])
    left = load(surplus, group)
    return to_bits(left + rounding(design, design.scales, left, _SIDE**2) >= taken)
