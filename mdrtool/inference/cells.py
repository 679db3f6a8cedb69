"""The samples in the cells of combinations, whose last factor's code changes fastest."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdrtool.arrays import Codes, Floats, Integers, Mask
from mdrtool.calls import Calls
from mdrtool.kernels.cell_sums import Bits, sort_by_cell, sum_by_cell, weigh_codes
from mdrtool.kernels.vectors import LANES


def cell_sums(calls: Calls, combinations: NDArray[Any], values: NDArray[Any]) -> Floats:
    """Sum values [sample, column] into [cell, column], combination after combination.

    A sample that lacks a call is left out. Four columns are as quick as one.
    """
    # Neighbours add to different sums, since each addition waits for the one before.
    sums = group_sums(calls, combinations, values, _turns(calls.n_samples), 4)
    return (sums[:, 0] + sums[:, 1]) + (sums[:, 2] + sums[:, 3])


def group_sums(
    calls: Calls, combinations: NDArray[Any], values: NDArray[Any], groups: Codes, n_groups: int
) -> Floats:
    """As `cell_sums`, but apart for each group of samples: [cell, group, column]."""
    rows, values = np.ascontiguousarray(combinations, np.int64), np.ascontiguousarray(values, float)
    sums = np.zeros((calls.levels[rows].prod(axis=1).sum() + 1, n_groups, values.shape[1]))
    sum_by_cell(_bits(calls), rows, values, groups, _room(calls), sums)
    return sums[:-1]


def code_weights(calls: Calls, weights: Integers, is_case: Mask) -> Integers:
    """[code of a factor, class]: the weight of its samples. A class weighs under 2³² in all."""
    by_class = np.pad(weights * [~is_case, is_case], [(0, 0), (0, -len(weights) % (32 * LANES))])
    ones = [by_class >> digit & 1 > 0 for digit in range(int(weights.max()).bit_length())]
    words = np.packbits(np.stack(ones, axis=1), axis=2, bitorder="little").view(np.uint32)
    digits, sums = (
        words.reshape(2, len(ones), -1, LANES),
        np.empty((calls.levels.sum(), 2), np.int64),
    )
    weigh_codes(_bits(calls), digits, np.empty(LANES, np.uint32), sums)
    return sums


def cell_members(calls: Calls, factors: NDArray[Any]) -> tuple[Integers, Integers]:
    """The samples in order of their cell, and where each cell starts and the last one ends."""
    members = np.empty(calls.n_samples, np.int64)
    starts = np.zeros(calls.levels[factors].prod() + 3, np.int64)
    sort_by_cell(_bits(calls), np.array(factors, np.int64), _room(calls), members, starts)
    return members, starts[:-2]


@functools.lru_cache(1)
def _turns(n_samples: int) -> Codes:
    return (np.arange(n_samples) % 4).astype(np.uint8)


def _bits(calls: Calls) -> Bits:
    return calls.bits.view(np.uint32), calls.first_row, calls.levels


def _room(calls: Calls) -> NDArray[np.uint16]:
    return np.zeros((-(-calls.n_samples // LANES), LANES), np.uint16)
