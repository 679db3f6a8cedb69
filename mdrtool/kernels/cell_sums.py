"""Sum the samples' values, or sort the samples, by the cells of combinations."""

from __future__ import annotations

from mdrtool.kernels.compiling import inlined, kernel, unsigned
from mdrtool.kernels.doubles import read_four, write
from mdrtool.kernels.vectors import (
    LANES,
    Array,
    from_bits,
    load,
    load_within,
    minimum,
    ones_by_lane,
    repeat,
    store,
    where,
)

# Words [row, 32 samples], each factor's first row of them, and each factor's levels.
Bits = tuple[Array, Array, Array]


@inlined
def _assign_cells(bits: Bits, factors: Array, cells: Array) -> int:
    """As `Calls.cells` does, in vectors. Returns the number of cells."""
    words, first_row, levels = bits
    n_cells = 1
    for position in range(len(factors)):
        factor = factors[position]
        rows, count = words[first_row[factor] : first_row[factor + 1]], levels[factor]
        # Capping first keeps a missing sample's cell from wrapping around.
        kept, n_cells = repeat(n_cells if position else 0, cells), n_cells * count
        missing = repeat(n_cells, cells)
        for chunk in range(len(cells)):
            code, digit = repeat(0, cells), repeat(1, cells)
            for row in range(len(rows)):
                code, digit = where(from_bits(rows[row, chunk]), code | digit, code), digit + digit
            cell = minimum(minimum(load(cells, chunk), kept) * count + code, missing)
            store(cells, chunk, where(code == count, missing, cell))
    return n_cells


@inlined
def _add(values: Array, width: int, groups: Array, cells: Array, sums: Array) -> None:
    for sample in range(len(values)):
        slot = cells.flat[unsigned(sample)] * sums.shape[1] + groups[unsigned(sample)]
        target, source, column = slot * width, sample * width, 0
        while column + 4 <= width:
            added = read_four(values, source + column)
            write(sums, target + column, read_four(sums, target + column) + added)
            column += 4
        while column < width:
            sums.flat[unsigned(target + column)] += values.flat[unsigned(source + column)]
            column += 1


@kernel
def sum_by_cell(
    bits: Bits, combinations: Array, values: Array, groups: Array, cells: Array, sums: Array
) -> None:
    """Add values [sample, column] to sums [cell, group, column], combination after combination.

    `sums` comes zeroed, with a cell to spare for the samples that lack a call.
    """
    (_, n_groups, width), start = sums.shape, 0
    for row in range(len(combinations)):
        own = sums[start:]
        start += _assign_cells(bits, combinations[row], cells)
        # A constant width lets the compiler drop the inner loops.
        if width == 4:
            _add(values, 4, groups, cells, own)
        else:
            _add(values, width, groups, cells, own)
        for entry in range(n_groups * width):
            sums[start].flat[entry] = 0.0


@kernel
def weigh_codes(bits: Bits, digits: Array, lanes: Array, sums: Array) -> None:
    """Fill sums [code of a factor, class] with the weights, from digits [class, digit, vector]."""
    (words, first_row, levels), place = bits, 0
    zero = repeat(0, digits)
    for factor in range(len(levels)):
        rows = words[first_row[factor] : first_row[factor + 1]]
        for code in range(levels[factor]):
            for own in range(len(digits)):
                total = zero
                for chunk in range(digits.shape[2]):
                    having = zero - 1
                    for row in range(len(rows)):
                        having &= load_within(rows[row], chunk) ^ ((code >> row & 1) - 1)
                    for digit in range(digits.shape[1]):
                        total += ones_by_lane(having & load(digits, own, digit, chunk)) << digit
                store(lanes, total)
                weight = 0
                for lane in range(LANES):
                    weight += lanes[lane]
                sums[place, own] = weight
            place += 1


@kernel
def sort_by_cell(bits: Bits, factors: Array, cells: Array, members: Array, starts: Array) -> None:
    """Cell c holds members[starts[c]:starts[c + 1]]. `starts` comes zeroed, with two to spare."""
    _assign_cells(bits, factors, cells)
    for sample in range(len(members)):
        starts[cells.flat[sample] + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    for sample in range(len(members)):
        slot = cells.flat[sample] + 1
        members[starts[slot]] = sample
        starts[slot] += 1
