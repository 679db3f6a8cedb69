"""Whether a table may pass the test of interaction for a trait.

That test needs the cells' sizes besides their weights. They are counted here, for one table.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import count_ones
from mdrtool.kernels.search.arrangement import ArrangedCalls, Arrangement
from mdrtool.kernels.search.closer import MOST_CYCLES, WholeTables
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.members import Members, mark_members
from mdrtool.kernels.vectors import Array


class TraitTable(NamedTuple):
    """Working memory."""

    n_words: int  # that hold samples, each of 64 places
    scales: tuple[float, float]
    variance: float  # of the signed weights
    factors: Array
    members: Members  # of the combination at hand
    sizes: Array  # [cell]
    sums: Array  # [cell]: of the signed weights, less what a model has fitted

    @classmethod
    def allocate(cls, design: Design, arrangement: Arrangement, radices: Array) -> TraitTable:
        totals = design.sizes[-1]
        variance = float((totals / design.scales).sum() * design.mean_weight / totals.sum())
        n_words = arrangement.class_words[2] // 2
        members = Members.allocate(arrangement, 1, radices.prod())
        cells = np.zeros((2, radices.prod()))
        return cls(n_words, design.scales, variance, np.zeros_like(radices), members, *cells)


@inlined
def _count_sizes(calls: ArrangedCalls, radices: Array, work: TraitTable) -> None:
    mark_members(calls, work.factors, radices, work.members.vectors[0])
    for cell in range(len(work.sizes)):
        size = 0
        for word in range(unsigned(work.n_words)):
            size += count_ones(work.members.words[0, cell, word])
        work.sizes[cell] = size


@inlined
def _fit_lines(work: TraitTable, radix: int, stride: int) -> None:
    """Take out the mean of the cells that differ only in one factor."""
    for start in range(0, len(work.sums), radix * stride):
        for first in range(start, start + stride):
            line, total, size = range(first, first + radix * stride, stride), 0.0, 0.0
            for cell in line:
                total, size = total + work.sums[cell], size + work.sizes[cell]
            for cell in line:
                work.sums[cell] -= work.sizes[cell] * (total / max(size, 1))


@inlined
def _between_cells(work: TraitTable) -> float:
    squares = 0.0
    for cell in range(len(work.sums)):
        squares += work.sums[cell] ** 2 / max(work.sizes[cell], 1)
    return squares


@helper
def trait_may_interact(
    calls: ArrangedCalls,
    tables: WholeTables,
    table: tuple[tuple[Array, Array], int],
    work: TraitTable,
) -> bool:
    """After `may_interact`, for a head and a tail in some lane. Any fit is a bound."""
    (head, tail), lane = table
    for position in range(len(work.factors)):
        work.factors[position] = (
            head[position] if position < len(head) else tail[position - len(head)]
        )
    _count_sizes(calls, tables.radices, work)
    n_called = 0.0
    for cell in range(len(work.sums)):
        controls, cases = tables.cells[cell, CONTROL, lane], tables.cells[cell, CASE, lane]
        work.sums[cell] = cases / work.scales[CASE] - controls / work.scales[CONTROL]
        n_called += work.sizes[cell]
    # The test judges by what the model leaves of the variance.
    variance = work.variance - _between_cells(work) / max(n_called, 1)
    needed = variance * tables.needed[0, lane]
    for _ in range(MOST_CYCLES):
        stride = len(work.sums)
        for radix in tables.radices:
            stride //= radix
            _fit_lines(work, radix, stride)
        if _between_cells(work) < needed:
            return False
    return True
