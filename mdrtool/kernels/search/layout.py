"""The arguments that the search kernels share."""

from __future__ import annotations

from typing import NamedTuple

from mdrtool.kernels.vectors import Array

CONTROL, CASE = 0, 1


class Packed(NamedTuple):
    """The calls of a study, 32 samples to a word."""

    words: Array  # [row, chunk of samples]
    first_row: Array  # [factor + 1]
    levels: Array  # [factor]
    n_samples: int


class Samples(NamedTuple):
    """The observed outcome, and room to count by it."""

    strata: Array  # vectors [chunk of samples]: 2 · fold + class
    weights: Array  # [sample]
    keys: Array  # vectors [chunk of samples]


class Design(NamedTuple):
    """The folds and the cell rule. Row K of a per-fold array is for the whole sample."""

    folds: Array  # vectors [chunk of samples]
    sizes: Array  # [fold + 1, class]: like every count, a sum of the samples' weights
    is_weighted: bool
    mean_weight: float
    # Of each class: the samples that a unit of weight is worth in a test. See `Labels.scales`.
    scales: tuple[float, float]
    # A cell is high-risk when cases · called controls · odds[fold, CASE] exceeds
    # controls · called cases · odds[fold, CONTROL].
    odds: Array  # [fold + 1, class]
    weights: tuple[float, float]  # of each class's error; they sum to one
    independent: bool  # judge a cell by its factors' margins instead
    by_fit: bool  # score the whole-sample error, not the cross-validated one
    by_likelihood: bool  # score the likelihood-ratio statistic; this implies `by_fit`
    margin: float  # how far the score's error can fall below the best whole-sample error


class Block(NamedTuple):
    """Combinations, each a head joined to a tail."""

    heads: Array  # [head, factor]
    tails: Array  # [tail, factor]
    spans: Array  # [head, 2]: the range of tails that each head is joined to
    head_radices: Array  # [factor]: the most levels that any head has there
    tail_radices: Array


class Bars(NamedTuple):
    """What a combination must reach to be kept. The first four rise as the search goes."""

    folds: Array  # [fold]: the best training score
    score: float  # of the last of the top rows
    best_likelihood: float
    likelihood: float  # for one that its parts do not explain
    part: float  # the likelihood ratio at which a part is significant
    gain: float  # what the whole must add to such a part
    # The test of interaction needs so much, and more for each degree of freedom but the first.
    interaction: float
    interaction_per_freedom: float
    most_freedom: float
    interactions: Array  # [degrees of freedom]: what it needs, more closely
    one_sided_gain: float  # how much more a trait's cell may say than its weights do


class FoldMargin(NamedTuple):
    """How far shuffled folds can move a training score. See docs/algorithm.md."""

    rate: float  # λ; or 0, where the folds are not random and there is no bound
    offset: float
    least_trained: tuple[float, float]  # each class's weight in the smallest training sample
    # A bar for all folds, which may exceed the lowest where that fold has a smaller offset.
    bar: float = 0.0
    # For the tilted bound: what a sample of the lighter class adds to the exponent, the most that
    # it could add, and what one of the other class takes away.
    gain: float = 0.0
    untilted_gain: float = 0.0
    loss: float = 0.0
