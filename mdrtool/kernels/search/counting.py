"""Count many yes-or-no columns at once, over any set of samples.

A strip holds 512 columns in 64 bytes a sample, column c being bit c // 64 of byte c % 64.
A column may be a genotype of some SNP, or being a case in some permutation. Adding the
samples' vectors with carry-save adders takes about three instructions a sample for all 512.
The counts come out as a row, in which column c is lane c % 32 of slot c // 32.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdrtool.kernels.compiling import helper, inlined, signed, unsigned
from mdrtool.kernels.instructions import add_bits, prefetch
from mdrtool.kernels.vectors import (
    LANES,
    Array,
    Vector,
    as_bytes,
    concatenate,
    from_bytes,
    integers,
    load,
    load_from_byte,
    load_row,
    repeat,
    store,
)

# Eight binary digits hold the count of this many samples.
_RUN = 240
# Twelve hold that of so many, and half the count of the weights' lower digits.
_LONG_RUN = 2032
STRIP_BYTES, STRIP_COLUMNS = 64, 512
# Room after each segment, so that its samples can be counted sixteen at a time.
GAP = 16
# Vectors that hold the binary digits of any weighted count.
N_DIGITS = 48
# A block's lists outgrow the cache, and so are fetched this many samples before their turn.
_AHEAD = 192

# Four binary digits of a count in every column, lowest first.
Nibble: TypeAlias = tuple[Vector, Vector, Vector, Vector]
Place: TypeAlias = tuple[int, int]  # a key and a slot
Piece: TypeAlias = tuple[int, int]  # which, and of how many that each segment is cut into


class Weights(NamedTuple):
    """What the segments of a key stand for: binary digits, and then the common weights."""

    n_digits: int
    common: Array  # [class, segment]
    digits: Array  # working memory for either kind: N_DIGITS vectors that start as zeros


class Segments(NamedTuple):
    """Samples grouped by a key: those of key k are samples[starts[k]:stops[k]].

    A sample is given by where its bytes start in a strip.
    """

    samples: Array
    starts: Array
    stops: Array

    @classmethod
    def allocate(cls, n_samples: int, n_keys: int, *copies: int) -> Segments:
        """Copies share one list of samples."""
        samples = np.empty(math.prod(copies) * (n_samples + GAP * n_keys) + LANES, np.uint32)
        return cls(samples, *np.zeros((2, *copies, n_keys), np.uint32))


def count_dtype(largest: int) -> np.dtype[Any]:
    """The narrowest lanes that hold this count. Counting is limited by the speed of the cache."""
    return np.min_scalar_type(largest)


@inlined
def fill_gap(samples: Array, stop: int, n_samples: int) -> None:
    """Pad a segment with the sample after the last, which is empty in every strip.

    This writes a whole vector, so what follows the gap must be filled in afterwards.
    """
    store(samples[stop:], repeat(n_samples * STRIP_BYTES, samples))


@inlined
def segment_size(segments: Segments, key: int) -> int:
    place = unsigned(key)
    return signed(segments.stops[place]) - signed(segments.starts[place])


@inlined
def _add_two(strip: Array, samples: Array, place: int, ones: Vector) -> Vector:
    first, second = samples[unsigned(place)], samples[unsigned(place + 1)]
    return add_bits(ones, load_from_byte(strip, first), load_from_byte(strip, second))


@inlined
def _add_four(
    strip: Array, samples: Array, place: int, ones: Vector, twos: Vector
) -> tuple[Vector, Vector, Vector]:
    ones, first = _add_two(strip, samples, place, ones)
    ones, second = _add_two(strip, samples, place + 2, ones)
    twos, fours = add_bits(twos, first, second)
    return ones, twos, fours


@inlined
def _add_eight(
    strip: Array, samples: Array, place: int, digits: tuple[Vector, Vector, Vector]
) -> tuple[tuple[Vector, Vector, Vector], Vector]:
    ones, twos, fours = digits
    ones, twos, first = _add_four(strip, samples, place, ones, twos)
    ones, twos, second = _add_four(strip, samples, place + 4, ones, twos)
    fours, eights = add_bits(fours, first, second)
    return (ones, twos, fours), eights


@inlined
def _carried(digits: Nibble, carry: Vector) -> tuple[Nibble, Vector]:
    d0, d1, d2, d3 = digits
    c1 = d0 & carry
    c2 = d1 & c1
    c3 = d2 & c2
    return (d0 ^ carry, d1 ^ c1, d2 ^ c2, d3 ^ c3), d3 & c3


@inlined
def exchange(low: Vector, high: Vector, width: int, keep: int) -> tuple[Vector, Vector]:
    """One step of a bit transposition: swap the odd fields of `low` with the even of `high`."""
    return (low & keep) | ((high << width) & ~keep), ((low >> width) & keep) | (high & ~keep)


@inlined
def _interleave(digits: Nibble) -> Vector:
    """Four binary digits of every column, regrouped as four-bit numbers."""
    d0, d1 = exchange(digits[0], digits[1], 1, 0x5555)
    d2, d3 = exchange(digits[2], digits[3], 1, 0x5555)
    first, second = exchange(concatenate(d0, d1), concatenate(d2, d3), 2, 0x3333)
    return concatenate(first, second)


@inlined
def _row_of_bytes(low: Nibble, high: Nibble) -> Vector:
    first, second = exchange(_interleave(low), _interleave(high), 4, 0x0F0F)
    return as_bytes(concatenate(first, second))


@inlined
def _add_sixteen(
    strip: Array, samples: Array, start: int, stop: int, digits: Nibble
) -> tuple[Nibble, Vector]:
    """Or eight, if no more are left."""
    prefetch(samples, start + _AHEAD)
    low, first = _add_eight(strip, samples, start, (digits[0], digits[1], digits[2]))
    second = repeat(0, strip)
    if start + 8 < stop:
        low, second = _add_eight(strip, samples, start + 8, low)
    eights, carry = add_bits(digits[3], first, second)
    return (low[0], low[1], low[2], eights), carry


@inlined
def _add_run(
    strip: Array, samples: Array, run: tuple[int, int], digits: tuple[Nibble, Nibble]
) -> tuple[Nibble, Nibble, Vector]:
    """Add up to 256 samples to eight binary digits, which can overflow only once."""
    (start, stop), (low, (d4, d5, d6, d7)), overflow = run, digits, repeat(0, strip)
    while start < stop:
        low, first = _add_sixteen(strip, samples, start, stop, low)
        second = repeat(0, strip)
        if start + 16 < stop:
            low, second = _add_sixteen(strip, samples, start + 16, stop, low)
        d4, carry = add_bits(d4, first, second)
        (d5, d6, d7, overflow), start = _carried((d5, d6, d7, overflow), carry)[0], start + 32
    return low, (d4, d5, d6, d7), overflow


@inlined
def _count_run(strip: Array, samples: Array, start: int, stop: int) -> Vector:
    """A row of counts. While they are summed, a vector holds each of their binary digits."""
    zero = repeat(0, strip)
    zeros = zero, zero, zero, zero
    if stop - start <= 8:
        (d0, d1, d2), d3 = _add_eight(strip, samples, start, (zero, zero, zero))
        return _row_of_bytes((d0, d1, d2, d3), zeros)
    # For so short a run, a branch that is hard to foresee costs more than eight empty samples.
    low, high, _ = _add_run(
        strip, samples, (start, start + (stop - start + 15 & -16)), (zeros, zeros)
    )
    return _row_of_bytes(low, high)


@helper
def _add_runs(strip: Array, samples: Array, n_samples: int, counts: Array) -> None:
    for start in range(0, n_samples, _RUN):
        row = integers(_count_run(strip, samples, start, min(start + _RUN, n_samples)), counts)
        store(counts, 0, row + load_row(counts, 0))


@inlined
def count_samples(
    strip: Array, samples: Array, start: int, stop: int, counts: Array, key: int, slot: int
) -> None:
    """Fill the row at counts[key, slot] from samples[start:stop], which a gap must follow."""
    if start == stop:
        store(counts, key, slot, repeat(0, load_row(counts, key, slot)))
        return
    row = integers(_count_run(strip, samples, start, min(start + _RUN, stop)), counts)
    store(counts, key, slot, row)
    if start + _RUN < stop:
        _add_runs(strip, samples[start + _RUN :], stop - start - _RUN, counts[key, slot:])


@inlined
def count_numbers(
    digits: Array, samples: Array, start: int, stop: int, counts: Array, key: int, slot: int
) -> None:
    """As `count_samples`, for columns of numbers: a strip for each binary digit, highest first."""
    count_samples(digits[0], samples, start, stop, counts, key, slot)
    for digit in range(1, len(digits)):
        store(counts, key, slot, load_row(counts, key, slot) << 1)
        _add_runs(digits[digit], samples[start:], stop - start, counts[key, slot:])


@inlined
def _ends(segments: Segments, key: int, piece: Piece) -> tuple[int, int]:
    start, stop = signed(segments.starts[unsigned(key)]), signed(segments.stops[unsigned(key)])
    if piece[1] == 1:
        return start, stop
    length = (stop - start) // (GAP * piece[1]) * GAP + GAP
    return min(start + piece[0] * length, stop), min(start + (piece[0] + 1) * length, stop)


@inlined
def _weigh_run(
    strip: Array, segments: Segments, keys: range, part: tuple[Piece, int], out: Array
) -> tuple[int, bool]:
    """Fill `out` with the binary digits of the weighted counts, lowest first.

    Gives their limit, and whether any list goes on.
    Once the samples with some digit in their weights are added, that digit of the sum is final.
    It is set aside, and the rest is halved.
    """
    (piece, skip), samples, zero, digit = part, segments.samples, repeat(0, strip), 0
    low = middle = high = zero, zero, zero, zero
    most, goes_on = 0, False
    for key in keys:
        start, stop = _ends(segments, key, piece)
        goes_on |= stop - start > skip + _LONG_RUN
        start, stop = start + skip, min(stop, start + skip + _LONG_RUN)
        most += max(stop - start, 0) << digit
        while start < stop:
            run = start, min(start + 256, stop)
            low, middle, overflow = _add_run(strip, samples, run, (low, middle))
            if most >> digit + 8:
                high = _carried(high, overflow)[0]
            start += 256
        store(out, digit, low[0])
        low, middle, high = _halved(low, middle[0]), _halved(middle, high[0]), _halved(high, zero)
        digit += 1
    _store_nibble(out, digit, low)
    _store_nibble(out, digit + 4, middle)
    _store_nibble(out, digit + 8, high)
    return most, goes_on


@inlined
def _halved(digits: Nibble, above: Vector) -> Nibble:
    return digits[1], digits[2], digits[3], above


@inlined
def _store_nibble(digits: Array, first: int, nibble: Nibble) -> None:
    store(digits, first, nibble[0])
    store(digits, first + 1, nibble[1])
    store(digits, first + 2, nibble[2])
    store(digits, first + 3, nibble[3])


@inlined
def _nibble(digits: Array, first: int) -> Nibble:
    own = digits[first:]
    return load(own, 0), load(own, 1), load(own, 2), load(own, 3)


@inlined
def _byte(digits: Array, place: int) -> Vector:
    return _row_of_bytes(_nibble(digits, 8 * place), _nibble(digits, 8 * place + 4))


@inlined
def _row_of_counts(digits: Array, most: int, counts: Array) -> Vector:
    """Of counts that are no larger than `most`."""
    low = _byte(digits, 0)
    if most >> 8 == 0 or counts.itemsize == 1:
        return integers(low, counts)
    row = integers(from_bytes(low, _byte(digits, 1)), counts)
    if most >> 16 and counts.itemsize > 2:
        row |= integers(from_bytes(_byte(digits, 2), _byte(digits, 3)), counts) << 16
    return row


@inlined
def _lists_of(weights: Weights, key: int, term: int) -> tuple[int, int]:
    """Term 0 is for the binary digits, and each other for a common weight."""
    first = key * (weights.n_digits + weights.common.shape[1]) + weights.n_digits
    return first + term - 1 if term else first - weights.n_digits, first + term


@inlined
def longest_list(segments: Segments, weights: Weights, key: int, term: int) -> int:
    (first, last), longest = _lists_of(weights, key, term), 0
    for own in range(first, last):
        longest = max(longest, segment_size(segments, own))
    return longest


@helper
def count_term(
    strip: Array, segments: Segments, weights: Weights, counts: Array, at: tuple[Place, int, Piece]
) -> None:
    """Add a piece of a term to the row at counts[key, slot]. The first of all starts it."""
    (key, slot), term, piece = at
    first, last = _lists_of(weights, key, term)
    keys, digits = range(first, last), weights.digits[min(term, 1)]
    factor, is_first = weights.common[key % 2, term - 1] if term else 1, term + piece[0] == 0
    skip, goes_on = 0, True
    while goes_on:
        most, goes_on = _weigh_run(strip, segments, keys, (piece, skip), digits)
        if most or is_first:
            row = _row_of_counts(digits, most, counts)
            if not is_first:
                row = row * factor + load_row(counts, key, slot)
            store(counts, key, slot, row)
        skip, is_first = skip + _LONG_RUN, False


@inlined
def count_weights(
    strip: Array, segments: Segments, weights: Weights, counts: Array, at: Place
) -> None:
    """Fill the row at counts[key, slot] from a segment for each list of the `Arrangement`."""
    (key, slot), n_common = at, weights.common.shape[1]
    if weights.n_digits + n_common == 1 and segment_size(segments, key) <= _RUN:
        start, stop = _ends(segments, key, (0, 1))
        count_samples(strip, segments.samples, start, stop, counts, key, slot)
        return
    for term in range(1 + n_common):
        count_term(strip, segments, weights, counts, (at, term, (0, 1)))


@helper
def count_segments(
    digits: Array, segments: Segments, first: int, last: int, counts: Array, slot: int
) -> None:
    for key in range(first, last):
        start, stop = _ends(segments, key, (0, 1))
        count_numbers(digits, segments.samples, start, stop, counts, key, slot)


@inlined
def derive(
    counts: Array, keys: tuple[int, int, int], derived: int, slot: int, whole: Vector
) -> None:
    """Fill the row at counts[derived, slot] with what the other keys leave of the whole.

    `keys` are the first, the number and the step.
    """
    first, n_keys, step = keys
    for index in range(n_keys):
        if first + index * step != derived:
            whole -= load_row(counts, first + index * step, slot)
    store(counts, derived, slot, whole)
