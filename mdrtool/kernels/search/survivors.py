"""Count by fold, and exactly, the few tables that may rank or win, with a fold in each lane."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.search.bounds import EPSILON
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.heads import Head
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.terms import Terms, count_square
from mdrtool.kernels.search.tiles import Tile, has_missing, slot_of
from mdrtool.kernels.search.validation import with_earnings
from mdrtool.kernels.vectors import (
    HALF,
    LANES,
    Array,
    Vector,
    load_half,
    repeat,
    store,
    vector_array,
)

MAX_FOLDS = HALF
# Rows of `folds`: one over a fold's size, `Design.odds`, and room to sum the lanes.
_SHARES, _ODDS, _SPARE = range(3)


class Survivor(NamedTuple):
    """Working memory for one table, which is taken three cells of the head by three of the tail."""

    terms: Terms
    held_out: (
        Array  # vectors of floats [cell of the nine, class]: a fold in each of the first lanes
    )
    folds: Array  # vectors of floats [row named above, class or none]
    extremes: Array  # [class, least or most]: of the folds' sizes

    @classmethod
    def allocate(cls, design: Design, terms: Terms) -> Survivor:
        folds, sizes = vector_array((3, 2), np.float32), design.sizes[:-1].T
        folds[_SHARES, :, : sizes.shape[1]] = 1 / sizes
        folds[_ODDS, :, : sizes.shape[1]] = design.odds[:-1].T
        extremes = np.column_stack([sizes.min(axis=1), sizes.max(axis=1)])
        return cls(terms, vector_array((9, 2), np.float32), folds, extremes)


class Table(NamedTuple):
    """One of those that a tile has counted."""

    tile: Tile
    head: Head
    place: int
    members: Array  # the head's


@inlined
def _plane(table: Table, row: int, outcome: int, plane: int) -> int:
    slot = slot_of(table.tile.tiling, table.place >> 5, plane)
    return table.tile.totals[
        unsigned(row), outcome, unsigned(slot), unsigned(table.place & LANES - 1)
    ]


@inlined
def _called_in_row(table: Table, row: int, outcome: int) -> int:
    tiling, called = table.tile.tiling, table.head.totals[unsigned(row), outcome]
    return called - (_plane(table, row, outcome, tiling.n_cells - 1) if has_missing(tiling) else 0)


@inlined
def _whole(table: Table, row: int, column: int, outcome: int) -> int:
    if column:
        return _plane(table, row, outcome, column - 1)
    rest = _called_in_row(table, row, outcome)
    for plane in range(table.tile.tiling.n_cells - 1):
        rest -= _plane(table, row, outcome, plane)
    return rest


@inlined
def _both(vectors: Array, row: int) -> tuple[Vector, Vector]:
    return load_half(vectors, 2 * row * LANES), load_half(vectors, (2 * row + 1) * LANES)


@inlined
def _sum_lanes(vector: Vector, n_folds: int, work: Survivor) -> float:
    store(work.folds, _SPARE, 0, vector)
    total = 0.0
    for fold in range(unsigned(n_folds)):
        total += work.folds[_SPARE, 0, fold]
    return total


@helper
def may_rank(design: Design, score: float, table: Table, fit: float, work: Survivor) -> bool:
    """Whether cross-validation may reach the score, given the most that the table's `fit` gains.

    As in `cross_validation`, the bound falls cell by cell, and mostly ends early.
    """
    n_rows, n_columns = len(table.tile.totals), table.tile.tiling.n_cells
    weights, sizes, n_folds = design.weights, design.sizes[-1], len(design.sizes) - 1
    controls = cases = 0
    for row in range(n_rows):
        controls += _called_in_row(table, row, CONTROL)
        cases += _called_in_row(table, row, CASE)
    # Every fold weighs the same. Where the uncalled are is not known, but it matters little.
    tested_controls = n_folds - (sizes[CONTROL] - controls) / work.extremes[CONTROL, 1]
    tested_cases = n_folds - (sizes[CASE] - cases) / work.extremes[CASE, 0]
    if score <= 0 or tested_cases <= 0 or controls == 0:
        return True
    shares, odds = _both(work.folds, _SHARES), _both(work.folds, _ODDS)
    per_control = shares[CONTROL] * (weights[CONTROL] / tested_controls)
    per_case = shares[CASE] * (weights[CASE] / tested_cases)
    against, for_cases = odds[CONTROL] * cases, odds[CASE] * controls
    inflated = math.sqrt((1 / controls + 1 / cases) / (1 / sizes[CONTROL] + 1 / sizes[CASE]))
    constant_rule = max(weights[CASE] - weights[CONTROL], 0.0)
    lacking = score * inflated + constant_rule - (2 * n_rows * n_columns * n_folds + 32) * EPSILON
    unearned = fit + constant_rule + design.margin
    members = table.members, table.tile.members[unsigned(table.place)]
    for top in range(0, n_rows, 3):
        for left in range(0, n_columns, 3):
            count_square(work.terms, members, (top, left), work.held_out)
            earned = repeat(0, against)
            for row in range(top, min(top + 3, n_rows)):
                for column in range(left, min(left + 3, n_columns)):
                    whole = _whole(table, row, column, CONTROL), _whole(table, row, column, CASE)
                    held = _both(work.held_out, 3 * (row - top) + column - left)
                    earned = with_earnings(
                        earned,
                        held[CASE] * per_case - held[CONTROL] * per_control,
                        (repeat(whole[CONTROL], earned) - held[CONTROL]) * against,
                        (repeat(whole[CASE], earned) - held[CASE]) * for_cases,
                    )
                    fitted = whole[CASE] * (weights[CASE] / cases)
                    unearned -= max(fitted - whole[CONTROL] * (weights[CONTROL] / controls), 0.0)
            lacking -= _sum_lanes(earned, n_folds, work)
            if lacking > unearned:
                return False
    return lacking <= 0


@helper
def fill_table(table: Table, work: Survivor, exact: Tallies) -> None:
    n_rows, n_columns = len(table.tile.totals), table.tile.tiling.n_cells
    members = table.members, table.tile.members[unsigned(table.place)]
    for top in range(0, n_rows, 3):
        for left in range(0, n_columns, 3):
            count_square(work.terms, members, (top, left), work.held_out)
            for row in range(top, min(top + 3, n_rows)):
                for column in range(left, min(left + 3, n_columns)):
                    counted = work.held_out[3 * (row - top) + column - left]
                    out = exact.table[row * n_columns + column]
                    for fold in range(unsigned(len(out) - 1)):
                        out[fold, CONTROL] = counted[CONTROL, fold]
                        out[fold, CASE] = counted[CASE, fold]
