"""Tail probabilities, by operations that IEEE 754 rounds exactly, so that all CPUs agree."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from mdrtool.arrays import Floats, Integers

# The first part of ln 2 ends in zeros, so that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROOT_OF_PI = math.sqrt(math.pi)
_LARGEST_STATISTIC = 1e6
# The series of erfc serves below this x and its continued fraction above, each to 14 digits.
_NEAR, _SERIES_TERMS, _FRACTION_TERMS = 2.0, 24, 44


def chi_square_tail(statistic: ArrayLike, freedom: ArrayLike) -> Floats:
    """The chance that χ² with so many degrees of freedom exceeds the statistic. 1 with none.

    With x half the statistic, it is the sum of e⁻ˣ·xᵇ / Γ(b + 1) for b = freedom / 2 − 1 and
    each whole step below it, and of erfc(√x) if the freedom is odd.
    """
    statistics, freedoms = np.broadcast_arrays(np.asarray(statistic, float), freedom)
    tails = np.where(np.isnan(statistics), np.nan, 1.0)
    is_tested = (statistics > 0) & (freedoms > 0)
    for count in np.flatnonzero(np.bincount(freedoms[is_tested].astype(np.int64))).tolist():
        chosen = is_tested & (freedoms == count)
        tails[chosen] = _tail(np.minimum(statistics[chosen], _LARGEST_STATISTIC) / 2, count)
    return tails


@functools.cache
def chi_square_quantile(p: float, freedom: int) -> float:
    """The statistic whose tail is p, to twelve digits and from below."""
    low, high = 0.0, 4.0 * freedom + 1600
    for _ in range(7):
        grid = low + (high - low) * (np.arange(257) / 256)
        place = min(max(int((chi_square_tail(grid, freedom) > p).sum()), 1), 256)
        low, high = grid[place - 1 : place + 1].tolist()
    return low


@functools.cache
def least_quantiles(p: float, freedom: int) -> Floats:
    """For 0 to so many degrees of freedom. A high quantile is concave in these: chords bound it."""
    knots = sorted({min(2**power, freedom) for power in range(freedom.bit_length() + 1)})
    return np.interp(np.arange(freedom + 1), knots, [chi_square_quantile(p, own) for own in knots])


def normal_tail(z: ArrayLike) -> Floats:
    """The chance that a standard normal variable exceeds z."""
    halves = chi_square_tail(np.square(z), 1) / 2
    return np.where(np.greater(z, 0), halves, 1 - halves)


def exponential(x: ArrayLike) -> Floats:
    """e to a finite x."""
    return np.ldexp(*_exponential_parts(np.clip(x, -709.0, 709.0)))


def _exponential_parts(x: Floats) -> tuple[Floats, Integers]:
    """A number near 1 and a power of two."""
    powers = np.rint(x / _LN2_HIGH)
    rest, total = (x - powers * _LN2_HIGH) - powers * _LN2_LOW, np.zeros_like(x)
    for power in range(13, -1, -1):
        total = total * rest + 1 / math.factorial(power)
    return total, powers.astype(np.int64)


def _tail(x: Floats, freedom: int) -> Floats:
    """The terms are kept apart from their power of two, which alone could leave the range."""
    term, powers = _exponential_parts(-x)
    total = np.zeros_like(x)
    if freedom % 2:
        term, is_near = term * np.sqrt(x) * (2 / _ROOT_OF_PI), x < _NEAR
        total[is_near] = np.ldexp(1.0, -powers[is_near]) - term[is_near] * _series(x[is_near])
        total[~is_near] = term[~is_near] / (2 * _continued_fraction(x[~is_near]))
    for step in range(1, freedom // 2 + 1):
        total, shift = np.frexp(total + term)
        term, powers = np.ldexp(term, -shift) * x / (step + freedom % 2 / 2), powers + shift
    return np.minimum(np.ldexp(total, powers), 1)


def _series(x: Floats) -> Floats:
    total = np.ones_like(x)
    for step in range(_SERIES_TERMS if len(x) else 0, 0, -1):
        total = 1 + total * x / (step + 0.5)
    return total


def _continued_fraction(x: Floats) -> Floats:
    """Legendre's, of e⁻ˣ·√x / Γ(½, x)."""
    total = x + 2 * _FRACTION_TERMS
    for step in range(_FRACTION_TERMS if len(x) else 0, 0, -1):
        total = (x + (2 * step - 1.5)) - step * (step - 0.5) / total
    return total
