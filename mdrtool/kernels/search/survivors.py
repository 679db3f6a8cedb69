"""Count by fold the few tables that the whole sample leaves, with a fold in each lane."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.search.bounds import EPSILON, earnings_needed, inflation
from mdrtool.kernels.search.exact import Tallies
from mdrtool.kernels.search.heads import Head
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.terms import Terms, count_folds
from mdrtool.kernels.search.tiles import Tile, has_missing, slot_of
from mdrtool.kernels.search.validation import with_earnings
from mdrtool.kernels.vectors import (
    HALF,
    LANES,
    Array,
    Vector,
    any_lane,
    load_half,
    maximum,
    repeat,
    store,
    to_bits,
    vector_array,
)

MAX_FOLDS = HALF - 1
# Rows of `folds`: one over a fold's size, `Design.odds`, and room to sum the lanes.
_SHARES, _ODDS, _SPARE = range(3)


class Survivor(NamedTuple):
    """Working memory for one table."""

    terms: Terms
    held_out: Array  # vectors of floats [cell, class]: a fold in each of the first lanes
    totals: Array  # floats [cell, class]; the cells of both are those of the `Members`
    folds: Array  # vectors of floats [row named above, class or none]

    @classmethod
    def allocate(cls, design: Design, terms: Terms, head: Array, tile: Tile) -> Survivor:
        """For a head with such members."""
        folds, n_folds = vector_array((3, 2), np.float32), len(design.sizes) - 1
        folds[_SHARES, :, :n_folds] = 1 / design.sizes[:-1].T
        folds[_ODDS, :, :n_folds] = design.odds[:-1].T
        cells = (len(head) - 1) * (tile.members.shape[1] - 1), 2
        counts = vector_array(cells, np.float32), np.zeros(cells, np.float32)
        return cls(terms, *counts, folds)


@inlined
def _read_totals(tables: tuple[Tile, Head, int], lane: int, work: Survivor) -> tuple[int, int]:
    """Fill `totals` from the tile, and return the called controls and cases."""
    tile, head, group = tables
    n_cells, all_controls, all_cases = tile.tiling.n_cells, 0, 0
    counts, totals, step = tile.totals.flat, work.totals.flat, unsigned(LANES)
    to_cases, one, two = unsigned(tile.totals.shape[2] * LANES), unsigned(1), unsigned(2)
    for head_cell in range(unsigned(len(tile.totals))):
        controls, cases = head.totals[head_cell, CONTROL], head.totals[head_cell, CASE]
        entry = two * head_cell * to_cases + unsigned(slot_of(tile.tiling, group, 0) * LANES + lane)
        first = place = two * head_cell * unsigned(tile.members.shape[1] - 1)
        if has_missing(tile.tiling):
            missing = entry + unsigned(n_cells - 1) * step
            controls, cases = controls - counts[missing], cases - counts[missing + to_cases]
        all_controls, all_cases = all_controls + controls, all_cases + cases
        for _ in range(n_cells - 1):
            counted, place = (counts[entry], counts[entry + to_cases]), place + two
            totals[place], totals[place + one] = counted
            controls, cases, entry = controls - counted[0], cases - counted[1], entry + step
        totals[first], totals[first + one] = controls, cases
    return all_controls, all_cases


@inlined
def _both(vectors: Array, row: int) -> tuple[Vector, Vector]:
    """The lanes after the folds hold nothing out, and so stand for the whole sample."""
    return load_half(vectors, 2 * row * LANES), load_half(vectors, (2 * row + 1) * LANES)


@inlined
def _less(controls: float, cases: float, held_out: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    model = held_out[CASE]
    return repeat(controls, model) - held_out[CONTROL], repeat(cases, model) - held_out[CASE]


@inlined
def _sum_lanes(vector: Vector, n_folds: int, work: Survivor) -> float:
    store(work.folds, _SPARE, 0, vector)
    total = 0.0
    for fold in range(unsigned(n_folds)):
        total += work.folds[_SPARE, 0, fold]
    return total


@inlined
def _most_fit(design: Design, trained: tuple[Vector, Vector], work: Survivor) -> Vector:
    """What any rule may earn in each training sample."""
    # By how much a sample lowers the error, if its cell leaves the constant rule.
    sign = -1 if design.weights[CASE] > design.weights[CONTROL] else 1
    controls, cases = maximum(trained[CONTROL], 1), maximum(trained[CASE], 1)
    per_control = repeat(-sign * design.weights[CONTROL], cases) / controls
    per_case = repeat(sign * design.weights[CASE], cases) / cases
    fit = repeat((len(work.totals) + 16) * EPSILON, cases)
    for cell in range(unsigned(len(work.totals))):
        totals = work.totals[cell]
        controls, cases = _less(totals[CONTROL], totals[CASE], _both(work.held_out, cell))
        fit += maximum(controls * per_control + cases * per_case, 0)
    return fit


@inlined
def _validated(
    design: Design, called: tuple[int, int], tested: tuple[Vector, Vector], work: Survivor
) -> float:
    """At least what the table earns in cross-validation."""
    n_folds, shares, odds = (
        len(design.sizes) - 1,
        _both(work.folds, _SHARES),
        _both(work.folds, _ODDS),
    )
    all_controls = _sum_lanes(tested[CONTROL] * shares[CONTROL], n_folds, work)
    all_cases = _sum_lanes(tested[CASE] * shares[CASE], n_folds, work)
    per_control = shares[CONTROL] * (design.weights[CONTROL] / max(all_controls, 1e-9))
    per_case = shares[CASE] * (design.weights[CASE] / max(all_cases, 1e-9))
    against, for_cases = odds[CONTROL] * called[CASE], odds[CASE] * called[CONTROL]
    earned = repeat(0, against)
    for cell in range(unsigned(len(work.totals))):
        held_out = _both(work.held_out, cell)
        controls, cases = _less(work.totals[cell, CONTROL], work.totals[cell, CASE], held_out)
        earnings = held_out[CASE] * per_case - held_out[CONTROL] * per_control
        earned = with_earnings(earned, earnings, controls * against, cases * for_cases)
    return _sum_lanes(earned, n_folds, work) + 2 * len(work.totals) * n_folds * EPSILON


@inlined
def may_matter(
    design: Design,
    needs: tuple[Array, float],
    members: tuple[Array, Array],
    table: tuple[tuple[Tile, Head, int], int],
    work: Survivor,
) -> bool:
    """Whether the table in a lane may reach what `set_bars` has set, or a score."""
    (folds, score), called = needs, _read_totals(table[0], table[1], work)
    bars = load_half(folds, 0)
    inflated = inflation(design, repeat(called[CONTROL], bars), repeat(called[CASE], bars))
    tested = count_folds(work.terms, members, work.held_out)
    fit = _most_fit(design, _less(called[CONTROL], called[CASE], tested), work)
    if any_lane(fit >= bars * inflated):
        return True
    if not to_bits(fit + design.margin >= inflated * score) >> MAX_FOLDS:
        return False
    if design.by_fit:
        return True
    needed = earnings_needed(design, repeat(score, bars), inflated)
    return not any_lane(needed > _validated(design, called, tested, work))


@helper
def fill_table(
    members: tuple[Array, Array], shape: tuple[int, int], work: Survivor, exact: Tallies
) -> None:
    """`shape` holds the cells of the head and of the tail."""
    count_folds(work.terms, members, work.held_out)
    for cell in range(shape[0] * shape[1]):
        counted = work.held_out[cell // shape[1] * (len(members[1]) - 1) + cell % shape[1]]
        for fold in range(exact.table.shape[1] - 1):
            exact.table[cell, fold, CONTROL] = counted[CONTROL, fold]
            exact.table[cell, fold, CASE] = counted[CASE, fold]
