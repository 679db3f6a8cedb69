"""Permuted outcomes as strips, with a permutation in each column."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdrtool.inference.labels import Labels
from mdrtool.inference.permutations import Blocks, Permutations
from mdrtool.kernels.search.arrangement import PART, packed, sources_of
from mdrtool.kernels.search.counting import STRIP_BYTES, STRIP_COLUMNS
from mdrtool.kernels.vectors import LANES, Array, vector_array


class FoldOrder(NamedTuple):
    """The samples in the order of their folds, so that each fold is one stretch of a strip."""

    samples: Array
    starts: Array  # [fold + 1]
    sources: Array  # for `arrange`
    occupied: Array  # vectors of bits: the places that hold a sample

    @classmethod
    def of(cls, folds: Array) -> FoldOrder:
        samples, count = np.argsort(folds, kind="stable"), len(folds)
        places, starts = (
            np.arange(-(-count // PART) * PART),
            np.append(0, np.cumsum(np.bincount(folds))),
        )
        sources = sources_of(samples, places[:count], count, len(places))
        return cls(samples, starts, sources, packed(places < count).reshape(-1, LANES))


def permuted_strips(labels: Labels, order: FoldOrder, seed: int, numbers: range) -> Array:
    """Vectors [strip, binary digit, sample + 1], the last sample being empty.

    They say who is a case. With weights, a batch fills one strip with the weights of the cases,
    and a second with those of the controls.
    """
    n_samples, n_digits = len(labels.weights), int(labels.weights.max()).bit_length()
    # A sample's code holds its digit for each plane. A plane is a digit of a strip.
    codes, n_planes = labels.is_case.astype(np.uint8), 1
    if labels.is_weighted:
        n_planes = 2 * n_digits
        codes = (labels.weights << n_digits * labels.is_case).astype(
            np.min_scalar_type(2**n_planes)
        )
    blocks, places = labels.blocks, np.argsort(order.samples).astype(np.uint32)
    blocks = Blocks(places[blocks.samples], blocks.spans, blocks.orbits[order.samples])
    permutations = Permutations(codes[order.samples], blocks, seed)
    shifts = np.arange(n_planes, dtype=codes.dtype)[::-1, None]
    planes = vector_array((-(-len(numbers) // STRIP_COLUMNS), n_planes, n_samples + 1), np.uint16)
    for strip, start in enumerate(range(0, len(numbers), STRIP_COLUMNS)):
        columns = np.zeros((n_planes, STRIP_BYTES, n_samples), np.uint8)
        for column, number in enumerate(numbers[start : start + STRIP_COLUMNS]):
            bit, byte = divmod(column, STRIP_BYTES)
            digits = (permutations.outcome(number) >> shifts).astype(np.uint8, copy=False)
            columns[:, byte] |= (digits & 1) * np.uint8(1 << bit)
        planes[strip].view(np.uint8)[:, :-1] = columns.swapaxes(1, 2)
    return planes.reshape(-1, n_digits, *planes.shape[2:])
