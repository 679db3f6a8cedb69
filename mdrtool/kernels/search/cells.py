"""Which cell of a combination each sample falls in."""

from __future__ import annotations

from mdrtool.kernels.compiling import helper, inlined, unsigned
from mdrtool.kernels.search.layout import Packed
from mdrtool.kernels.vectors import (
    Array,
    from_bits,
    load,
    minimum,
    repeat,
    store,
    where,
)


@inlined
def clear(array: Array) -> None:
    for entry in range(array.size):
        array.flat[entry] = 0


@inlined
def count_cells(radices: Array) -> int:
    cells = 1
    for position in range(len(radices)):
        cells *= radices[position]
    return cells


@inlined
def _add_factor(calls: Packed, factor: int, radix: int, n_cells: int, keys: Array) -> None:
    rows = calls.words[calls.first_row[factor] : calls.first_row[factor + 1]]
    levels, missing = repeat(calls.levels[factor], keys), repeat(n_cells * radix, keys)
    for chunk in range(len(keys)):
        code, digit = repeat(0, keys), repeat(1, keys)
        for row in range(len(rows)):
            code, digit = where(from_bits(rows[row, chunk]), code | digit, code), digit + digit
        cell = minimum(load(keys, chunk) * radix + minimum(code, radix - 1), missing)
        store(keys, chunk, where(code == levels, missing, cell))


@helper
def assign_cells(
    calls: Packed, factors: Array, radices: Array, strata: Array, n_strata: int, keys: Array
) -> None:
    """Set each sample's key to cell · n_strata + stratum.

    Cells are numbered with the first factor as the highest digit, and samples that lack a call
    go in one more cell at the end. A factor with radix 1 counts only through its missing calls.
    """
    clear(keys)
    n_cells = 1
    for position in range(len(factors)):
        _add_factor(calls, factors[position], radices[position], n_cells, keys)
        n_cells *= radices[position]
    for chunk in range(len(keys) if n_strata > 1 else 0):
        store(keys, chunk, load(keys, chunk) * n_strata + load(strata, chunk))


@inlined
def key_of(keys: Array, sample: int) -> int:
    return keys.flat[unsigned(sample)]


@inlined
def largest_called(sizes: Array) -> int:
    """The largest cell, leaving aside the last, which is for missing calls."""
    largest = 0
    for cell in range(len(sizes) - 1):
        if sizes[cell] > sizes[largest]:
            largest = cell
    return largest
