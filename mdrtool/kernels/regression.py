"""Logistic and linear regression on cells and covariates, with the same bits on every CPU.

Each cell has an effect of its own, and a smaller model is one that holds some contrasts of these
effects at zero. The cells' block of the information matrix is diagonal, so a step of Newton's
method solves only for the contrasts and the slopes: 4 unknowns for a pair of SNPs, and at most
256 for the 6,561 cells of eight.

A slope multiplies a column of the samples by a code of the cell, such as a dosage. The columns'
products are summed within each cell, so a slope on a column already in use costs no sample a thing.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from mdrtool.kernels.compiling import helper, inlined, kernel, signed, unsigned
from mdrtool.kernels.doubles import (
    WIDTH,
    filled,
    if_positive,
    polynomial,
    read,
    sum_of_lanes,
    write,
)
from mdrtool.kernels.elementary import log
from mdrtool.kernels.instructions import prefetch
from mdrtool.kernels.vectors import Array, Vector

# An observation's columns. The outcome and its squares are summed over its trials. ONE is 1 for
# a sample, and so counts the samples in a cell. Covariates follow it, scaled to about 1.
TRIALS, OUTCOME, SQUARES, ONE = range(4)
# Rows of `Work.judged`.
_RESIDUAL, _WEIGHT, _DEVIANCE, _SCRATCH = range(4)
CHUNK = 248  # a power of two would put every column in the same place in the cache

_PREFETCHED = 24  # samples, since those of a cell lie scattered
_MOST_STEPS = 200
_LONGEST_STEP = 5.0
# A slope repeats the terms before it if they leave no more than this share of its variance.
_ALIASED = 1e-7
_LARGEST_LOG_ODDS = 48.0
# e^(−x / 64), and ln((1 + x) / (1 − x)) / x as a function of x², for x up to a third.
_root_of_exponential = polynomial([(-1 / 64) ** n / math.factorial(n) for n in range(18)])
_logarithm_over_ratio = polynomial([2 / (2 * n + 1) for n in range(16)])


class Observations(NamedTuple):
    """Samples, or whole cells of them."""

    values: Array  # [observation, column]
    members: Array  # the observations, by cell
    starts: Array  # [cell + 1], in `members`. Empty if the observations are the cells
    columns: Array  # [slope], counted from ONE
    codes: Array  # [cell, slope]
    is_linear: bool
    tolerance: float  # the least change of deviance that counts
    # This is added to each cell's weight. A little keeps the equations solvable while the effect
    # of a cell of one class runs off, and infinity leaves the cells without effects.
    stiffness: float


class Work(NamedTuple):
    """A term is a contrast, a slope or, last, the gradient."""

    effects: Array  # [cell, then slope]
    step: Array  # as `effects`
    weights: Array  # [cell]
    deviances: Array  # [cell]
    border: Array  # [cell, term]
    block: Array  # [slope, slope and then gradient], from the diagonal on
    system: Array  # [term, term], from the diagonal on
    solution: Array  # [term]
    chunk: Array  # [column, CHUNK]
    judged: Array  # [4, CHUNK]
    products: Array  # [column from ONE, the same and then the residual], within one cell
    slopes: Array  # [column from ONE], within one cell
    residuals: Array  # [observation], or empty


@inlined
def fill(values: Array, value: float) -> None:
    for entry in range(len(values)):
        values[entry] = value


@inlined
def add_multiple(target: Array, factor: float, source: Array, first: int) -> None:
    """To the entries from `first` on."""
    end = len(source) if factor else 0
    while first + WIDTH <= end:
        write(target, first, read(target, first) + read(source, first) * factor)
        first += WIDTH
    for entry in range(unsigned(first), unsigned(end)):
        target[entry] += factor * source[entry]


@inlined
def _logistic(predictor: Vector, trials: Vector, cases: Vector) -> tuple[Vector, Vector, Vector]:
    """The residual, the weight and the deviance."""
    size = if_positive(predictor, predictor, predictor * -1.0)
    odds = _root_of_exponential(if_positive(size - _LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS, size))
    odds = odds * odds * (odds * odds)
    odds = odds * odds * (odds * odds)
    odds = odds * odds * (odds * odds)
    likely, ratio = filled(1.0) / (odds + 1.0), odds / (odds + 2.0)
    expected, surprises = trials * odds * likely, if_positive(predictor, trials - cases, cases)
    loss = trials * ratio * _logarithm_over_ratio(ratio * ratio) + surprises * size
    residual = if_positive(predictor, expected - surprises, surprises - expected)
    return residual, expected * likely, loss + loss


@inlined
def _gather(data: Observations, first: int, count: int, work: Work) -> None:
    """Lay some members side by side. The lanes that complete a vector get no trials."""
    width, last = data.values.shape[1], len(data.members) - 1
    for lane in range(count):
        ahead = data.members[unsigned(min(first + lane + _PREFETCHED, last))] * width
        for column in range(0, width + WIDTH - 1, WIDTH):
            prefetch(data.values, ahead + column)
        start = data.members[unsigned(first + lane)] * width
        for column in range(width):
            value = data.values.flat[unsigned(start + column)]
            work.chunk.flat[unsigned(column * CHUNK + lane)] = value
    for lane in range(count, (count + WIDTH - 1) // WIDTH * WIDTH):
        work.chunk[TRIALS, lane] = work.chunk[OUTCOME, lane] = work.chunk[SQUARES, lane] = 0.0


@helper
def _judge(is_linear: bool, count: int, work: Work) -> None:
    """From the predictors, which lie in the scratch row."""
    for lane in range(0, count, WIDTH):
        predictor = read(work.judged[_SCRATCH], lane)
        weight, outcome = read(work.chunk[TRIALS], lane), read(work.chunk[OUTCOME], lane)
        if is_linear:
            residual = outcome - weight * predictor
            deviance = read(work.chunk[SQUARES], lane) - predictor * (outcome + residual)
        else:
            residual, weight, deviance = _logistic(predictor, weight, outcome)
        write(work.judged[_RESIDUAL], lane, residual)
        write(work.judged[_WEIGHT], lane, weight)
        write(work.judged[_DEVIANCE], lane, deviance)


@inlined
def _sums_of_products(common: Array, one: Array, other: Array, count: int) -> tuple[float, float]:
    """Of a chunk, in whole vectors. Two sums take hardly longer than one."""
    ones, others, lane = filled(0.0), filled(0.0), 0
    while lane < count:
        ones += read(common, lane) * read(one, lane)
        others += read(common, lane) * read(other, lane)
        lane += WIDTH
    return sum_of_lanes(ones), sum_of_lanes(others)


@inlined
def _sum_chunk(data: Observations, first: int, count: int, work: Work) -> float:
    """Add to the cell's products, and return the deviance."""
    columns, judged, scratch = work.chunk[ONE:], work.judged, work.judged[_SCRATCH]
    _gather(data, first, count, work)
    for lane in range(0, count, WIDTH):
        predictor = filled(0.0)
        for column in range(len(columns)):
            predictor += read(columns, column * CHUNK + lane) * work.slopes[unsigned(column)]
        write(scratch, lane, predictor)
    _judge(data.is_linear, count, work)
    for column in range(len(columns)):
        own, products = columns[column], work.products[column]
        for lane in range(0, count, WIDTH):
            write(scratch, lane, read(own, lane) * read(judged[_WEIGHT], lane))
        square, gradient = _sums_of_products(own, scratch, judged[_RESIDUAL], count)
        products[column] += square
        products[-1] += gradient
        for other in range(column + 1, len(columns), 2):
            after = min(other + 1, len(columns) - 1)
            two = _sums_of_products(scratch, columns[other], columns[after], count)
            products[other], products[after] = products[other] + two[0], products[after] + two[1]
            work.products[other, column] = products[other]
            work.products[after, column] = products[after]
    for lane in range(count if len(work.residuals) else 0):
        work.residuals[data.members[first + lane]] = judged[_RESIDUAL, lane]
    return _sums_of_products(columns[0], judged[_DEVIANCE], judged[_DEVIANCE], count)[0]


@inlined
def _sum_cell(data: Observations, cell: int, work: Work) -> None:
    codes, columns, border = data.codes[cell], data.columns, work.border[cell]
    fill(work.slopes, 0.0)
    work.slopes[0], work.deviances[cell] = work.effects[cell], 0.0
    for slope in range(len(codes)):
        work.slopes[columns[slope]] += codes[slope] * work.effects[len(work.border) + slope]
    for column in range(len(work.products)):
        fill(work.products[column], 0.0)
    end = data.starts[cell + 1]
    for first in range(data.starts[cell], end, CHUNK):
        work.deviances[cell] += _sum_chunk(data, first, min(CHUNK, end - first), work)
    work.weights[cell], border[-1] = work.products[0, 0] + data.stiffness, work.products[0, -1]
    for slope in range(len(codes)):
        code, products, block = codes[slope], work.products[columns[slope]], work.block[slope]
        border[slope - len(codes) - 1] = code * products[0]
        block[-1] += code * products[-1]
        for other in range(slope, len(codes) if code * work.products[0, 0] else 0):
            block[other] += code * codes[other] * products[columns[other]]


@inlined
def _sum_table(data: Observations, work: Work) -> None:
    for first in range(0, len(work.border), CHUNK):
        count = min(CHUNK, len(work.border) - first)
        _gather(data, first, count, work)
        for lane in range(count):
            work.judged[_SCRATCH, lane] = work.effects[first + lane]
        _judge(data.is_linear, count, work)
        for lane in range(count):
            work.border[first + lane, -1] = work.judged[_RESIDUAL, lane]
            work.weights[first + lane] = work.judged[_WEIGHT, lane] + data.stiffness
            work.deviances[first + lane] = work.judged[_DEVIANCE, lane]


@inlined
def accumulate(data: Observations, work: Work) -> float:
    """Sum the information and the gradient at the present effects, and return the deviance."""
    for slope in range(len(work.block)):
        fill(work.block[slope], 0.0)
    if not len(data.starts):
        _sum_table(data, work)
    total = 0.0
    for cell in range(len(work.border)):
        if len(data.starts):
            _sum_cell(data, cell, work)
        total += work.deviances[cell]
    return max(total, 0.0)


@inlined
def _eliminate_cells(first: int, work: Work) -> None:
    system, sums = work.system, len(work.system) - 1 - len(work.block)
    for term in range(first, len(system)):
        fill(system[term], 0.0)
    for slope in range(len(work.block)):
        add_multiple(system[sums + slope][sums:], 1.0, work.block[slope], slope)
    for cell in range(len(work.border)):
        row, scale = work.border[cell], -1.0 / work.weights[cell]
        for term in range(unsigned(first), unsigned(len(row))):
            if row[term]:
                add_multiple(system[term], row[term] * scale, row, signed(term))
                # Rounding lets the contrasts drift from zero, and the step takes them back.
                system[term, -1] -= row[term] * work.effects[cell] if signed(term) < sums else 0.0


@helper
def solve(first: int, work: Work) -> float:
    """Find Newton's step with the contrasts from `first` on held at zero.

    Returns the fall in deviance that the step promises. An aliased slope's pivot is set to 0.
    """
    system, solution, last = work.system, work.solution, len(work.system) - 1
    sums = last - len(work.block)
    _eliminate_cells(first, work)
    for term in range(first, last):
        row = system[term]
        if term >= sums and row[term] <= _ALIASED * work.block[term - sums, term - sums]:
            row[term] = 0.0
        for later in range(term + 1, len(row) if row[term] else 0):
            add_multiple(system[later], -row[later] / row[term], row, later)
    solution[last] = -1.0
    for term in range(last - 1, first - 1, -1):
        pivot = system[term, term]
        solution[term] = -_product(system[term], solution, term + 1) / pivot if pivot else 0.0
    for cell in range(len(work.border)):
        work.step[cell] = -_product(work.border[cell], solution, first) / work.weights[cell]
    for term in range(sums, last):
        work.step[len(work.border) + term - sums] = solution[term]
    return -system[last, last]


@inlined
def _product(these: Array, those: Array, first: int) -> float:
    total = 0.0
    for entry in range(unsigned(first), unsigned(len(these))):
        total += these[entry] * those[entry]
    return total


@inlined
def advance(data: Observations, is_better: bool, share: float, work: Work) -> float:
    """Take as much of the step as is safe, or else take back half of the last share taken."""
    share = 1.0 if is_better else share / 2
    for entry in range(len(work.step) if is_better and not data.is_linear else 0):
        share = min(share, max(_LONGEST_STEP, abs(work.effects[entry])) / abs(work.step[entry]))
    add_multiple(work.effects, share if is_better else -share, work.step, 0)
    return share


@helper
def fit(
    data: Observations, first: int, least: float, enough: float, goal: float, work: Work
) -> float:
    """Improve the effects until a step promises under `enough`, or the deviance reaches `goal`.

    `least` is the present deviance if `work` holds the step from there, and else infinite.
    Returns the final deviance. The sums in `work` are those of the final effects.
    """
    share, is_better = 0.0, least < math.inf
    for _ in range(_MOST_STEPS):
        share = advance(data, is_better, share, work)
        deviance = accumulate(data, work)
        is_better = deviance <= least + data.tolerance
        if is_better:
            if solve(first, work) < enough or deviance > least - data.tolerance or deviance < goal:
                return deviance
            least = deviance
    return least


@kernel
def fit_model(data: Observations, enough: float, work: Work) -> float:
    """Fit from the effects in `work`, without contrasts, and return the deviance."""
    return fit(data, 0, math.inf, enough, -1.0, work)


@kernel
def take_logarithms(values: Array) -> None:
    for entry in range(len(values)):
        values[entry] = log(values[entry])
