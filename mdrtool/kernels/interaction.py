"""Test the contrasts of a combination's cells: all together, and along single directions."""

from __future__ import annotations

import math
from typing import NamedTuple

from mdrtool.kernels.compiling import helper, inlined, kernel
from mdrtool.kernels.elementary import log
from mdrtool.kernels.regression import (
    Observations,
    Work,
    accumulate,
    add_multiple,
    advance,
    fill,
    fit,
    solve,
)
from mdrtool.kernels.vectors import Array

# Columns of the results: the statistic of all contrasts and its degrees of freedom, the largest
# along one direction, and the number of distinct tests. One that cannot give the least p is 0.
GENERAL, FREEDOM, SINGLE, N_TESTS = range(4)

# This near its optimum, a fit's score statistic changes by far less than the margin.
ROUGH_DECREMENT, ROUGH_MARGIN = 0.01, 0.75
_NULL_DECREMENT, _RATIO_DECREMENT = 1e-8, 1e-4
_MOST_APPROACHES = 50
# Beyond this, and four more for each degree of freedom, a tail is below the least float.
_CEILING = 1600.0


class Tests(NamedTuple):
    """Combinations of one shape, and room to test them."""

    contrasts: Array  # [cell, contrast]
    directions: Array  # [direction, cell]
    values: Array  # [row, observation, column]
    sizes: Array  # [row, cell]: its samples
    misfits: Array  # [row, cell]: gets its term of Pearson's χ², at the fit without interaction
    starts: Array  # [row, effect], from which its fit sets out
    floor: float  # a statistic below this may be reported as 0
    needs: Array  # [freedom]: if all contrasts together give less, every statistic may be
    null: Array  # the effects without interaction
    pivots: Array  # [slope]: 0 if it is aliased there
    scores: Array  # [direction]: −1 if it is no test of its own
    steps: Array  # [direction and then general, effect]: from the null


@inlined
def _copy(target: Array, source: Array) -> None:
    for entry in range(len(source)):
        target[entry] = source[entry]


@inlined
def _n_contrasts(work: Work) -> int:
    return len(work.system) - 1 - len(work.block)


@inlined
def _largest_loading(first: int, work: Work) -> int:
    pivot, largest = -1, 1e-9
    for term in range(first, _n_contrasts(work)):
        if abs(work.solution[term]) > largest:
            pivot, largest = term, abs(work.solution[term])
    return pivot


@helper
def _load(direction: Array, first: int, work: Work) -> bool:
    """Find each contrast's value in a direction, and whether any from `first` on has one."""
    fill(work.solution, 0.0)
    for cell in range(len(direction)):
        add_multiple(work.solution, direction[cell], work.border[cell], first)
    return _largest_loading(first, work) >= 0


@helper
def _isolate(first: int, work: Work) -> bool:
    """Combine the contrasts so that only the first has a value in the loaded direction."""
    pivot = _largest_loading(first, work)
    for cell in range(len(work.border) if pivot >= 0 else 0):
        row = work.border[cell][: _n_contrasts(work)]
        own = row[pivot]
        add_multiple(row, -own / work.solution[pivot], work.solution[: len(row)], first)
        row[pivot] = row[first]
        row[first] = own
    return pivot >= 0


@inlined
def _keep_estimable(contrasts: Array, sizes: Array, work: Work) -> int:
    """Combine the contrasts into those that touch no empty cell, and return the first of these."""
    first = 0
    for cell in range(len(sizes)):
        _copy(work.border[cell], contrasts[cell])
    # The last cells are in the fewest contrasts, so starting there keeps the others sparse.
    for cell in range(len(sizes) - 1, -1, -1):
        if not sizes[cell]:
            _copy(work.solution, work.border[cell])
            first += _isolate(first, work)
            fill(work.border[cell], 0.0)
    return first


@helper
def _score_along(direction: Array, first: int, work: Work) -> float:
    _load(direction, first, work)
    _isolate(first, work)
    return solve(first + 1, work)


@inlined
def _score_directions(tests: Tests, first: int, base: float, work: Work) -> int:
    """Returns how many differ. Empty cells can remove one, or make two the same."""
    directions, count = tests.directions, 0
    for own in range(len(directions)):
        is_test = first + 1 < _n_contrasts(work) and _load(directions[own], first, work)
        tests.scores[own] = 0.0 if is_test else -1.0
    for own in range(len(directions)):
        if tests.scores[own] == 0:
            tests.scores[own] = _score_along(directions[own], first, work) - base
            _copy(tests.steps[own], work.step)
            count += 1
            for later in range(own + 1, len(directions)):
                if not _load(directions[later], first + 1, work):
                    tests.scores[later] = -1.0
    return count


@helper
def _capped(
    data: Observations, tests: Tests, test: int, first: int, score: float, null: float, work: Work
) -> float:
    """The smaller of a score statistic and its own likelihood ratio."""
    _copy(work.effects, tests.null)
    _copy(work.step, tests.steps[test])
    return min(score, null - fit(data, first, null, _RATIO_DECREMENT, null - score, work))


@inlined
def _cap_by_ratios(
    data: Observations, tests: Tests, first: int, deviance: float, work: Work, result: Array
) -> None:
    scores, best, freedom = tests.scores, 0.0, result[FREEDOM]
    for _ in range(len(scores)):
        own = 0
        for other in range(len(scores)):
            own = other if scores[other] > scores[own] else own
        score = min(scores[own], _CEILING)
        if score > max(best, tests.floor):
            _load(tests.directions[own], first, work)
            _isolate(first, work)
            best = max(best, _capped(data, tests, own, first + 1, score, deviance, work))
        scores[own] = -1.0
    score = min(result[GENERAL], _CEILING + 4 * freedom)
    result[GENERAL], result[SINGLE] = 0.0, best
    # Below this, its further degrees of freedom leave it with the larger p-value.
    if score > max(best + (freedom - 1) * log(max(best / freedom, 1.0)), tests.floor):
        count = _n_contrasts(work)
        result[GENERAL] = _capped(data, tests, len(scores), count, score, deviance, work)


@inlined
def _cap_by_own_variances(
    tests: Tests, sizes: Array, first: int, precision: float, work: Work, result: Array
) -> None:
    """Judge each cell's mean residual by the spread within that cell, without the covariates.

    That understates a contrast which follows them, so the widest spread may serve for all cells.
    """
    count, border, widest = _n_contrasts(work), work.border, 0.0
    for cell in range(len(border)):
        fill(border[cell][count:-1], 0.0)
        work.deviances[cell] = max(work.deviances[cell], 0.0) + 1e-9 * sizes[cell]
        widest = max(widest, work.deviances[cell] / max(sizes[cell], 1.0))
    for slope in range(len(work.block)):
        fill(work.block[slope], 0.0)
    for own in range(len(tests.scores)):
        if tests.scores[own] * precision > tests.floor:
            # The step is the direction less what the main effects can do.
            _score_along(tests.directions[own], first, work)
            total, variance = 0.0, 1e-300
            for cell in range(len(border)):
                total += work.step[cell] * border[cell, -1]
                variance += work.step[cell] * work.step[cell] * work.deviances[cell]
            most = max(total * total / variance, tests.scores[own] / widest)
            result[SINGLE] = max(result[SINGLE], min(tests.scores[own] * precision, most))
    for cell in range(len(border)):
        size = sizes[cell]
        own_precision = size / work.deviances[cell] if size else 1.0
        work.weights[cell] = max(size, 1.0) * own_precision
        border[cell, -1] *= own_precision
    most = max(solve(count, work) - solve(first, work), result[GENERAL] / widest)
    result[GENERAL] = min(result[GENERAL] * precision, most)


@inlined
def _precision(tests: Tests, sizes: Array, freedom: float, deviance: float, work: Work) -> float:
    """Of a trait about its null fit, which must have been the last one solved."""
    spare, count = freedom, _n_contrasts(work)
    for cell in range(len(sizes)):
        spare += max(sizes[cell] - 1.0, 0.0)
    for slope in range(len(work.block)):
        tests.pivots[slope] = work.system[count + slope, count + slope]
        spare -= tests.pivots[slope] > 0
    return spare / deviance


@inlined
def _note_misfits(misfits: Array, work: Work) -> None:
    for cell in range(len(misfits)):
        misfits[cell] = work.border[cell, -1] * work.border[cell, -1] / work.weights[cell]


@inlined
def _test(data: Observations, tests: Tests, row: int, work: Work, result: Array) -> None:
    sizes = tests.sizes[row]
    first, count = _keep_estimable(tests.contrasts, sizes, work), _n_contrasts(work)
    result[FREEDOM], result[N_TESTS] = count - first, 1
    if first == count:
        return
    deviance = fit(data, first, math.inf, ROUGH_DECREMENT, -1.0, work)
    base = -work.system[-1, -1]
    precision = _precision(tests, sizes, count - first, deviance + data.tolerance, work)
    rough = (solve(count, work) - base) * (precision if data.is_linear else 1.0)
    if rough < ROUGH_MARGIN * tests.needs[count - first]:
        return
    if solve(first, work) > _NULL_DECREMENT:
        deviance = fit(data, first, deviance, _NULL_DECREMENT, -1.0, work)
    base = -work.system[-1, -1]
    precision = _precision(tests, sizes, count - first, deviance + data.tolerance, work)
    _copy(tests.null, work.effects)
    _note_misfits(tests.misfits[row], work)
    result[GENERAL] = solve(count, work) - base
    _copy(tests.steps[-1], work.step)
    result[N_TESTS] += _score_directions(tests, first, base, work)
    if data.is_linear:
        _cap_by_own_variances(tests, sizes, first, precision, work, result)
    else:
        _cap_by_ratios(data, tests, first, deviance, work, result)


@kernel
def test_contrasts(tests: Tests, shared: Observations, work: Work, results: Array) -> None:
    """Each row puts its own values into `shared`. One that has a number of tests is left alone."""
    _, members, starts, columns, codes, is_linear, tolerance, stiffness = shared
    for row in range(len(results)):
        data = Observations(
            tests.values[row], members, starts, columns, codes, is_linear, tolerance, stiffness
        )
        if not results[row, N_TESTS]:
            _copy(work.effects, tests.starts[row])
            _test(data, tests, row, work, results[row])


@helper
def _step_by_margins(margins: Array, sizes: Array, work: Work, lines: Work) -> float:
    """As `solve`, but for the effects of the margins' cells, and with the slopes held."""
    fill(lines.weights, 1e-300)
    for sums in (lines.border, lines.block):
        for row in range(len(sums)):
            fill(sums[row], 0.0)
    for cell in range(len(sizes)):
        line, terms = margins[cell, 0], margins[cell, 1:]
        weight, residual = work.weights[cell] * (sizes[cell] > 0), work.border[cell, -1]
        lines.weights[line] += weight
        lines.border[line, -1] += residual
        for term in terms:
            lines.border[line, term] += weight
            lines.block[term, -1] += residual
            for other in terms:
                lines.block[term, other] += weight
    fall = solve(0, lines)
    fill(work.step, 0.0)
    for cell in range(len(sizes)):
        if sizes[cell]:
            work.step[cell] = lines.step[margins[cell, 0]]
            for term in margins[cell, 1:]:
                work.step[cell] += lines.solution[term]
    return fall


@inlined
def _freedom(margins: Array, sizes: Array, work: Work, lines: Work) -> int:
    """The occupied cells less the rank of the margins."""
    fill(work.weights, 1.0)
    _step_by_margins(margins, sizes, work, lines)
    freedom = 0
    for size in sizes:
        freedom += size > 0
    for weight in lines.weights:
        freedom -= weight >= 1
    for term in range(len(lines.block)):
        freedom -= lines.system[term, term] > 0
    return freedom


@kernel
def approach_nulls(
    tests: Tests,
    shared: Observations,
    margins: Array,
    room: tuple[Work, Work],
    enough: float,
    results: Array,
) -> None:
    """Move the starts near to the fits without interaction, where margins are fewer than contrasts.

    margins[cell] has its place in the largest margin, which gives the cells of the second `Work`,
    and then its places among those of the other margins, which are the slopes. A row gets its
    misfits, its freedom and the most that its score statistic can be there.
    """
    _, members, starts, columns, codes, is_linear, tolerance, stiffness = shared
    work, lines = room
    for row in range(len(results)):
        if results[row, N_TESTS]:
            continue
        data = Observations(
            tests.values[row], members, starts, columns, codes, is_linear, tolerance, stiffness
        )
        results[row, FREEDOM] = _freedom(margins, tests.sizes[row], work, lines)
        _copy(work.effects, tests.starts[row])
        results[row, GENERAL], least, share = math.inf, math.inf, 1.0
        for _ in range(_MOST_APPROACHES):
            deviance = accumulate(data, work)
            is_better = deviance < least
            if is_better:
                _copy(tests.starts[row], work.effects)
                fall = _step_by_margins(margins, tests.sizes[row], work, lines)
                if min(fall, least - deviance) < enough:
                    _note_misfits(tests.misfits[row], work)
                    results[row, GENERAL] = solve(0, work)
                    break
                least = deviance
            share = advance(data, is_better, share, work)
