"""Bound a table's deviance in fixed point, without a division for any cell."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdrtool.kernels.compiling import inlined
from mdrtool.kernels.instructions import multiply_high
from mdrtool.kernels.search.layout import Design
from mdrtool.kernels.vectors import Vector, excess, minimum, repeat


class Hinges(NamedTuple):
    """Bound a cell's deviance by its chords, given its larger and its smaller share of a class.

    They bend where the larger is 1, 1 + 2^−shift, 2 and 2 + 2^far times the smaller.
    """

    shift: int
    far: int
    slopes: tuple[int, int, int, int]  # what each adds, as fixed-point fractions of `steepest`
    steepest: float

    @classmethod
    def of(cls, design: Design, one_sided_gain: float, bits: int, n_cells: int) -> Hinges:
        sizes = design.sizes[-1] * design.scales

        def deviance(larger: float, smaller: float) -> float:
            counts = sizes * np.array([[larger, smaller], [smaller, larger]])
            expected = counts.sum(axis=1, keepdims=True) * sizes / sizes.sum()
            plain = 2 * (counts * np.log(np.maximum(counts, 1e-300) / expected)).sum(axis=1).max()
            purity = (larger - smaller) / (larger + smaller)
            return float(plain * (1 + one_sided_gain * purity**8))

        # The first chord spans what chance does to the largest cells.
        shift = max(round(math.log2(sizes.sum() / math.sqrt(n_cells)) / 2 - 2.7), 2)
        far = 2 if one_sided_gain else 1
        knots = np.array([1, 1 + 2.0**-shift, 2, 2 + 2**far])
        slopes = np.diff([deviance(knot, 1) for knot in knots]) / np.diff(knots)
        steepest = deviance(1, 0) * 1.001
        fractions = np.diff(np.append(slopes, steepest), prepend=0) / steepest * 2**bits
        first, second, third, fourth = fractions.astype(np.int64).tolist()
        return cls(shift, far, (first, second, third, fourth), steepest * 1.001)


class Bends(NamedTuple):
    """By how much the larger shares exceed each multiple of the smaller, over the cells so far."""

    sizes: Vector
    near: Vector
    double: Vector
    below_far: Vector  # what the last lacks of that


@inlined
def with_bends(
    bends: Bends, size: Vector, smaller: Vector, hinges: Hinges, all_four: bool
) -> Bends:
    """A cell's `size` is the difference between its two shares. Three hinges are a bound too."""
    double, below = excess(size, smaller), bends.below_far
    return Bends(
        bends.sizes + size,
        bends.near + excess(size, smaller >> hinges.shift),
        bends.double + double,
        below + minimum(double, smaller << hinges.far) if all_four else below,
    )


@inlined
def most_deviance(bends: Bends, hinges: Hinges) -> Vector:
    """Over `steepest`, in the fixed point of the shares."""
    sizes, slopes = bends.sizes, hinges.slopes
    total = multiply_high(sizes, repeat(slopes[0], sizes))
    total += multiply_high(bends.near, repeat(slopes[1], sizes))
    total += multiply_high(bends.double, repeat(slopes[2], sizes))
    return total + multiply_high(bends.double - bends.below_far, repeat(slopes[3], sizes))
