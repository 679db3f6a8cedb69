"""A rough look at the folds of a table that may win one. It rules out nearly all of them.

A held-out sample counts what it earns, as one signed number for both classes, and the first row
and column of the table are derived from its margins. docs/algorithm.md bounds what that gets wrong.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.instructions import weigh_ones
from mdrtool.kernels.search.arrangement import WORD, Arrangement
from mdrtool.kernels.search.layout import CASE, CONTROL, Design
from mdrtool.kernels.search.whole_sample import FixedPoint, Glances
from mdrtool.kernels.vectors import (
    LANES,
    Array,
    Vector,
    any_lane,
    floats,
    load,
    load_half,
    maximum,
    repeat,
    store,
    vector_array,
)

# Rows of `folds`. The first three are the held-out worth of all samples and of either class.
_ALL, _LIGHT, _HEAVY, _DOUBT = range(4)


class RoughFolds(NamedTuple):
    """The worth of a sample is what it earns in a cell that leaves the constant rule."""

    n_folds: int
    worths: Array  # vectors [signed or absolute, row]: the mean of each half of a word
    folds: Array  # vectors of floats [row named above]
    per_unit: float  # the worth of a unit of the glance's fixed point
    per_evening: float  # one over its `evening` for complete calls

    @classmethod
    def of(cls, design: Design, arrangement: Arrangement, scale: FixedPoint) -> RoughFolds:
        (light, heavy), n_folds, sizes = scale.classes, arrangement.n_folds, design.sizes
        weights = arrangement.weights.reshape(-1, 2 * n_folds, WORD // 2)
        is_case = np.arange(len(weights)) >= arrangement.class_words[1] // n_folds
        per_class = np.where(np.arange(2) == light, 1, -1) * design.weights / sizes[-1]
        true = weights * np.where(is_case, per_class[CASE], per_class[CONTROL])[:, None, None]
        # Half words have 16 bits for their worth, and sums 32.
        whole = min(2**15 / np.abs(true).max(), 2**30) * 0.99
        means = np.rint(true.sum(axis=2) * whole / np.maximum((weights > 0).sum(axis=2), 1))
        worths = vector_array((2, len(weights)), np.int16)
        worths[..., : 2 * n_folds] = means, np.abs(means)

        def by_fold(values: Array) -> Array:
            return values.sum(axis=(0, 2)).reshape(n_folds, 2).sum(axis=1)

        rough, whole_class = (weights > 0) * means[..., None], whole * design.weights[heavy]
        shares = (sizes[:-1] / sizes[-1] * whole_class).T
        per_unit = whole_class / (sizes[-1, light] * scale.factors[0])
        doubt = by_fold(np.maximum(rough - true * whole, 0)) + np.maximum(
            shares[light] - shares[heavy], 0
        )
        folds = vector_array((4,), np.float32)
        folds[:, :n_folds] = by_fold(rough), shares[light], shares[heavy], doubt * 1.001
        evening = sizes[-1, light] * scale.factors[0] / (sizes[-1, heavy] * scale.factors[1])
        return cls(n_folds, worths, folds, per_unit, 1 / (evening * scale.largest))


@inlined
def _half(vectors: Array, row: int) -> Vector:
    return load_half(vectors, unsigned(row) * unsigned(LANES))


@inlined
def _words(members: Array, cell: int, start: int) -> Vector:
    return load_half(members, unsigned(cell) * unsigned(members.shape[1] * LANES) + start)


@helper
def weigh_margins(rough: RoughFolds, members: Array, out: Array) -> None:
    """The held-out worth of each cell. In place of the first, the size of that of the uncalled."""
    for cell in range(len(out)):
        worths, own = rough.worths[int(cell == 0)], cell if cell else len(members) - 1
        total = weigh_ones(_words(members, own, unsigned(0)), load(worths, 0))
        for row in range(unsigned(1), unsigned(len(worths))):
            words = _words(members, own, row * unsigned(rough.n_folds))
            total += weigh_ones(words, load(worths, row))
        store(out, cell, floats(total))


@inlined
def _weigh_square(
    rough: RoughFolds, members: tuple[Array, Array], corner: tuple[int, int], out: Array
) -> None:
    """What two cells of the head share with two of the tail."""
    (head, tail), (top, left) = members, corner
    bottom, right = min(top + 1, out.shape[0] - 1), min(left + 1, out.shape[1] - 1)
    first = second = third = fourth = weigh_ones(
        repeat(0, _words(head, 0, unsigned(0))), load(rough.worths, 0, 0)
    )
    for row in range(unsigned(rough.worths.shape[1])):
        start, worths = row * unsigned(rough.n_folds), load(rough.worths, 0, row)
        upper, lower = _words(head, top, start), _words(head, bottom, start)
        first += weigh_ones(upper & _words(tail, left, start), worths)
        second += weigh_ones(upper & _words(tail, right, start), worths)
        third += weigh_ones(lower & _words(tail, left, start), worths)
        fourth += weigh_ones(lower & _words(tail, right, start), worths)
    store(out, top, left, floats(first))
    store(out, top, right, floats(second))
    store(out, bottom, left, floats(third))
    store(out, bottom, right, floats(fourth))


@inlined
def _gain(rough: RoughFolds, seen: tuple[Array, int], cell: int, held_out: Vector) -> Vector:
    earnings, lane = seen
    whole = repeat(earnings.flat[unsigned(cell * LANES + lane)], held_out)
    return maximum(whole * rough.per_unit - held_out, 0)


@inlined
def _most_gained(
    rough: RoughFolds, seen: tuple[Array, int], margins: tuple[Array, Array], inner: Array
) -> Vector:
    n_rows, n_columns = len(margins[0]), len(margins[1])
    total, corner = _half(margins[0], 0) + _half(margins[1], 0), _half(rough.folds, _ALL)
    for column in range(1, n_columns):
        rest = _half(margins[1], column)
        corner -= rest
        for row in range(1, n_rows):
            rest -= _half(inner, row * n_columns + column)
        total += _gain(rough, seen, column, rest)
    for row in range(1, n_rows):
        rest = _half(margins[0], row)
        for cell in range(row * n_columns + 1, (row + 1) * n_columns):
            rest -= _half(inner, cell)
            total += _gain(rough, seen, cell, _half(inner, cell))
        corner -= rest
        total += _gain(rough, seen, row * n_columns, rest)
    return total + _gain(rough, seen, 0, corner)


@inlined
def may_win(
    rough: RoughFolds,
    bars: Vector,
    sides: tuple[tuple[Array, Array], tuple[Array, Array]],
    seen: tuple[Glances, int, int],
    inner: Array,
) -> bool:
    """For a group and lane that a glance has seen, and the members and margins of its two sides.

    The bars are over the weight of the heavier class's errors, and not below zero.
    """
    (members, margins), (glances, group, lane) = sides, seen
    for top in range(1, inner.shape[0], 2):
        for left in range(1, inner.shape[1], 2):
            _weigh_square(rough, members, (top, left), inner)
    gained = _most_gained(rough, (glances.earnings[unsigned(group)], lane), margins, inner)
    called = glances.called[unsigned(group)]
    units, evening = called[0, unsigned(lane)], called[1, unsigned(lane)]
    gained += _half(rough.folds, _HEAVY) * abs(evening * rough.per_evening - 1)
    gained += _half(rough.folds, _DOUBT) + 2 * glances.slack * rough.per_unit
    trained = maximum(repeat(units * rough.per_unit, bars) - _half(rough.folds, _LIGHT), 0)
    return any_lane(gained >= bars * trained)
