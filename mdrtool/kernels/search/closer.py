"""A closer look at 32 tables: which may pass the test of interaction, or that of association."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.instructions import rough_inverse
from mdrtool.kernels.search.heads import Head
from mdrtool.kernels.search.layout import CASE, CONTROL, Bars, Design
from mdrtool.kernels.search.likelihood import (
    cell_likelihood,
    inverse_shares,
    most_likely,
    rough_likelihood,
    rounding,
)
from mdrtool.kernels.search.tiles import Tile, called_in, has_missing, slot_of
from mdrtool.kernels.vectors import (
    LANES,
    Array,
    Vector,
    floats,
    load,
    maximum,
    minimum,
    repeat,
    store,
    to_bits,
    vector_array,
    where,
)

MOST_CYCLES = 8
LARGE_ORDER = 4  # whose tables depart from a part by more than any interaction needs
# A fit has settled once a cycle leaves this much of its deviance.
_SETTLED = 0.98
# Keeps a line of one class from odds of zero or infinity.
_PRIOR, _MOST_ODDS = 1e-3, 1e4
# The lopsided weight that a trait's model may have: in all, for each cell, and as a share at most.
_LOPSIDED, _LOPSIDED_PER_CELL, _LOPSIDED_SHARE = 2.0, 0.6, 0.03
_NO_BOUND = 1e30


class WholeTables(NamedTuple):
    """Working memory."""

    radices: Array  # the head's, then the tail's
    cells: Array  # vectors of floats [cell, class]: scaled for the tests
    odds: Array  # vectors of floats [cell]: of a model without the highest interaction
    needed: Array  # a vector of floats: what the test of interaction needs

    @classmethod
    def allocate(cls, radices: Array) -> WholeTables:
        n_cells = int(radices.prod())
        vectors = (vector_array(shape, np.float32) for shape in ((n_cells, 2), (n_cells,), (1,)))
        return cls(radices, *vectors)


@inlined
def _departure(
    bars: Bars, controls: Vector, cases: Vector, shares: tuple[Vector, Vector]
) -> Vector:
    """As `rough_likelihood`. A trait can say more in a cell than that all lie to one side."""
    departure = rough_likelihood(controls, cases, shares)
    if bars.one_sided_gain:
        sides = cases * shares[CONTROL], controls * shares[CASE]
        purity = (sides[0] - sides[1]) * rough_inverse(maximum(sides[0] + sides[1], 1e-20))
        purity *= purity
        purity *= purity
        departure += departure * purity * purity * bars.one_sided_gain
    return departure


@helper
def read_cells(design: Design, tables: tuple[Tile, Head, int], work: WholeTables) -> None:
    tile, head, group = tables
    n_cells = tile.tiling.n_cells
    for cell in range(len(head.totals)):
        for outcome in range(2):
            rest, scale = called_in(tile, head, group, cell, outcome), design.scales[outcome]
            for value in range(1, n_cells):
                counts = load(tile.totals, cell, outcome, slot_of(tile.tiling, group, value - 1))
                store(work.cells, cell * n_cells + value, outcome, floats(counts) * scale)
                rest -= counts
            store(work.cells, cell * n_cells, outcome, floats(rest) * scale)


@helper
def read_lane(
    design: Design, tables: tuple[Tile, Head, int], lanes: tuple[int, int], work: WholeTables
) -> None:
    """As `read_cells`, from one lane into another."""
    (tile, head, group), (source, target) = tables, lanes
    counts, out, n_cells = tile.totals.flat, work.cells.flat, tile.tiling.n_cells
    first, step = slot_of(tile.tiling, group, 0) * LANES + source, tile.tiling.step * LANES
    for key in range(2 * len(head.totals)):
        cell, outcome, place = key >> 1, key & 1, first + key * tile.totals.shape[2] * LANES
        start, scale = 2 * cell * n_cells + outcome, np.float32(design.scales[outcome])
        rest = signed(head.totals.flat[unsigned(key)])
        for value in range(1, n_cells):
            count = counts[unsigned(place)]
            out[unsigned((start + 2 * value) * LANES + target)] = np.float32(count) * scale
            rest, place = rest - count, place + step
        rest -= counts[unsigned(place)] if has_missing(tile.tiling) else 0
        out[unsigned(start * LANES + target)] = np.float32(rest) * scale


@inlined
def _cell(work: WholeTables, cell: int) -> tuple[Vector, Vector]:
    return load(work.cells, cell, CONTROL), load(work.cells, cell, CASE)


@inlined
def _pooled(work: WholeTables, line: range) -> tuple[Vector, Vector]:
    controls = cases = repeat(0, work.odds)
    for cell in line:
        controls += load(work.cells, cell, CONTROL)
        cases += load(work.cells, cell, CASE)
    return controls, cases


@inlined
def _start(bars: Bars, work: WholeTables) -> None:
    """Fill `odds` by pooling over one factor, and `needed` as far as the empty cells tell.

    A pair keeps its head, where any effects are. A larger table loses least with a rare factor.
    """
    radix, spare = work.radices[0 if len(work.radices) > 2 else -1], repeat(0, work.odds)
    stride = len(work.cells) // radix if len(work.radices) > 2 else 1
    for start in range(0, len(work.cells), radix * stride):
        for first in range(start, start + stride):
            line = range(unsigned(first), unsigned(first + radix * stride), unsigned(stride))
            controls, cases = _pooled(work, line)
            odds = minimum((cases + _PRIOR) * rough_inverse(controls + _PRIOR), _MOST_ODDS)
            for cell in line:
                store(work.odds, cell, maximum(odds, 1 / _MOST_ODDS))
                spare += _is_used(work, cell)
    spare = maximum(spare + (bars.most_freedom - 1 - len(work.cells)), 0)
    store(work.needed, 0, spare * bars.interaction_per_freedom + bars.interaction)


@inlined
def _fit_lines(work: WholeTables, radix: int, stride: int) -> None:
    """Scale the odds of the cells that differ only in one factor, to expect the cases they have."""
    cells, odds, zero = work.cells, work.odds, repeat(0, work.odds)
    for start in range(0, len(cells), radix * stride):
        for first in range(start, start + stride):
            line = range(unsigned(first), unsigned(first + radix * stride), unsigned(stride))
            all_controls = all_cases = fitted_controls = fitted_cases = zero + _PRIOR
            for cell in line:
                controls, cases = _cell(work, cell)
                fitted = (controls + cases) * rough_inverse(load(odds, cell) + 1)
                all_controls, all_cases = all_controls + controls, all_cases + cases
                fitted_controls += fitted
                fitted_cases += fitted * load(odds, cell)
            factor = all_cases * fitted_controls * rough_inverse(all_controls * fitted_cases)
            # So limited, no product of factors can leave the range of floats.
            factor = minimum(maximum(factor, 1 / 8), 8)
            for cell in line:
                store(odds, cell, load(odds, cell) * factor)


@inlined
def _is_used(work: WholeTables, cell: int) -> Vector:
    controls, cases = _cell(work, cell)
    return where(controls + cases > 0, repeat(1, cases), 0)


@inlined
def _least_freedom(work: WholeTables) -> Vector:
    """The contrasts among the values that occur, less one for each empty cell among those."""
    zero, stride = repeat(0, work.odds), len(work.cells)
    contrasts, n_cells, n_used, most_values = zero + 1, zero + 1, zero, zero
    for radix in work.radices:
        stride, n_values = stride // radix, zero
        for value in range(radix):
            occurs = zero
            for start in range(value * stride, len(work.cells), radix * stride):
                for cell in range(start, start + stride):
                    occurs = maximum(occurs, _is_used(work, cell))
            n_values += occurs
        contrasts, n_cells = contrasts * maximum(n_values - 1, 0), n_cells * n_values
        most_values = maximum(most_values, n_values)
    for cell in range(len(work.cells)):
        n_used += _is_used(work, cell)
    freedom = maximum(contrasts - n_cells + n_used, 1)
    # A pair of SNPs also has tests of single contrasts.
    return where(most_values > 3, freedom, 1) if len(work.radices) == 2 else freedom


@inlined
def _is_balanced(design: Design, work: WholeTables) -> Vector:
    """Whether the model has few samples in one-sided cells, where a trait can have any mean."""
    weight = total = repeat(0, work.odds)
    sizes, scales = design.sizes[-1], design.scales
    usual = sizes[CASE] * scales[CASE] / (sizes[CONTROL] * scales[CONTROL])
    for cell in range(unsigned(len(work.cells))):
        (controls, cases), odds = _cell(work, cell), load(work.odds, cell)
        purity = (odds - usual) * rough_inverse(odds + usual)
        purity *= purity
        weight, total = weight + (controls + cases) * purity * purity, total + controls + cases
    most = minimum(total * _LOPSIDED_SHARE, _LOPSIDED + _LOPSIDED_PER_CELL * len(work.cells))
    return most >= weight


@inlined
def _misfit(design: Design, bars: Bars, work: WholeTables) -> Vector:
    """At least half the deviance of the model at hand."""
    total = repeat(0, work.odds)
    for cell in range(unsigned(len(work.cells))):
        (controls, cases), odds = _cell(work, cell), load(work.odds, cell)
        share = rough_inverse(odds + 1)
        total += _departure(bars, controls, cases, (share, share * odds))
    if bars.one_sided_gain:
        total = where(_is_balanced(design, work), total, _NO_BOUND)
    return total * 1.002


@inlined
def _close_misfit(work: WholeTables) -> Vector:
    """As `_misfit`, with logarithms. Large tables need them."""
    total = repeat(0, work.odds)
    for cell in range(len(work.cells)):
        (controls, cases), odds = _cell(work, cell), load(work.odds, cell)
        total += cell_likelihood(controls, cases, (odds + 1, (odds + 1) / odds))
    return total


@inlined
def _reaching(design: Design, misfit: Vector, work: WholeTables) -> int:
    most = most_likely(design, design.scales, misfit, len(work.cells))
    return to_bits(most >= load(work.needed, 0))


@helper
def may_exceed_a_part(design: Design, bars: Bars, work: WholeTables) -> int:
    """The lanes that a first model leaves."""
    _start(bars, work)
    if len(work.radices) >= LARGE_ORDER:
        return -1
    return _reaching(design, _misfit(design, bars, work), work)


@helper
def may_interact(design: Design, bars: Bars, lanes: int, work: WholeTables) -> int:
    """No model without the interaction fits better than the best, so any bounds the test."""
    lanes &= may_exceed_a_part(design, bars, work)
    if not lanes:
        return 0
    improving, last, radices = lanes, repeat(np.inf, work.odds), work.radices
    order = len(radices)
    for cycle in range(min(MOST_CYCLES, 28 // order)):
        stride = len(work.cells)
        for position in range(order if lanes & improving else 0):
            stride //= radices[position]
            # The first model has fitted these lines already.
            if cycle or position or order == 2:
                _fit_lines(work, radices[position], stride)
            # Most tables are ruled out before the first cycle ends.
            if position == order - 1 or (cycle == 0 and position == order - 2):
                total = _misfit(design, bars, work)
                lanes &= _reaching(design, total, work)
                if not lanes:
                    return 0
                if position == order - 1:
                    improving, last = to_bits(total < last * _SETTLED), total
    store(work.needed, 0, minimum(_least_freedom(work), len(bars.interactions) - 1))
    for lane in range(LANES):
        work.needed[0, lane] = bars.interactions[int(work.needed[0, lane])]
    return lanes & _reaching(design, last if bars.one_sided_gain else _close_misfit(work), work)


@helper
def _pooled_likelihood(
    work: WholeTables, inverses: tuple[Vector, Vector], radix: int, stride: int
) -> Vector:
    """Half the likelihood ratio, once the cells that differ only in one factor are pooled."""
    total = repeat(0, work.odds)
    for start in range(0, len(work.cells), radix * stride):
        for first in range(start, start + stride):
            controls, cases = _pooled(work, range(first, first + radix * stride, stride))
            total += cell_likelihood(controls, cases, inverses)
    return total


@inlined
def _explained(bars: Bars, gain: Vector, best_part: Vector, next_part: Vector) -> int:
    is_ample = (next_part >= bars.part) | (gain < bars.gain)
    return to_bits((best_part >= bars.part) & is_ample)


@helper
def may_be_associated(design: Design, bars: Bars, lanes: int, work: WholeTables) -> int:
    """The lanes whose likelihood ratio may be the best, or high and not owed to their parts."""
    scales, n_cells, zero = design.scales, len(work.cells), repeat(0, work.odds)
    controls, cases = _pooled(work, range(n_cells))
    inverses = inverse_shares(controls, cases)
    total = _pooled_likelihood(work, inverses, 1, 1)
    most = most_likely(design, scales, total, n_cells)
    lanes = lanes & to_bits(most >= bars.likelihood)
    if not lanes:
        return 0
    best_part = next_part = zero
    stride = n_cells
    for radix in work.radices:
        stride //= radix
        part = _pooled_likelihood(work, inverses, radix, stride)
        part = part * 2 - rounding(design, scales, part, n_cells)
        best_part, next_part = (
            maximum(best_part, part),
            maximum(next_part, minimum(part, best_part)),
        )
    explained = _explained(bars, most - best_part, best_part, next_part)
    return lanes & (~explained | to_bits(most >= bars.best_likelihood))
