"""The likely time of a search on one core, to tell the user and to size units of work.

The constants are nanoseconds, fitted to runs on a recent Zen core. They hold within a factor of
about two there, and the progress display corrects them as the search goes.
"""

from __future__ import annotations

from typing import NamedTuple

from llvmlite.binding import get_host_cpu_features

from mdrtool.kernels.search.counting import STRIP_COLUMNS
from mdrtool.kernels.search.layout import Design
from mdrtool.kernels.search.survivors import MAX_FOLDS
from mdrtool.kernels.search.whole_sample import RANKS, WINS
from mdrtool.kernels.vectors import Array
from mdrtool.methods.search.engine import Engine
from mdrtool.methods.search.space import Space

# For each cell of a combination: to judge the whole sample, and to count each of its samples.
_PER_CELL, _PER_SAMPLE = 0.5, 0.00015
# To count and judge a fold of it too. The likelihood and the independent rule take longer.
_PER_FOLD, _PER_LIKELY_FOLD, _PER_INDEPENDENT_FOLD = 0.12, 0.3, 0.1
# To look roughly at a survivor that may win, and at each sample of one fold. One that may rank
# costs as much as so many cells.
_PER_SURVIVOR, _PER_SURVIVOR_SAMPLE, _RANKING = 2, 0.012, 50
# The same in a batch of permutations, where some cost comes with each permutation.
_BATCH_PER_SAMPLE, _PER_PERMUTATION, _PER_LIKELIHOOD, _PER_VALIDATED_FOLD = 0.045, 0.06, 0.5, 0.065
# How much of a table is cross-validated in a permutation: from order 1 on, and if independent.
_VALIDATED, _VALIDATED_IF_INDEPENDENT = (0.0, 0.0, 0.22, 0.9, 1.4), 4.0
# To draw a permutation, and for each of its samples.
_SHUFFLE, _SHUFFLE_PER_SAMPLE = 25_000, 5
# The first combinations of a batch meet low bars, and each sample of theirs is counted by fold.
_EARLY_COMBINATIONS, _EARLY_PER_SAMPLE = 3000, 2
# A sample costs twice as much once there are this many, since strips outgrow the cache.
_CACHED_SAMPLES, _SAMPLES_PER_LIST = 60_000, 20_000
_MOST_UNCACHED = 0.6, 4  # the observed search takes long strips in pieces
# These are for the observed search, and for the permutations. Two are slowdowns, and the last is
# for each sample, where a combination has a head or a tail of its own.
_WITH_MISSING_CALLS, _WITH_WEIGHTS, _SORTING = (1.6, 1.4), (2.5, 8), (0.3, 4)


def _passing(order: int) -> float:
    """The higher the order, the more tables pass the first bounds."""
    return float(1.5 ** max(order - 2, 0))


class Costs(NamedTuple):
    design: Design
    n_samples: int
    incomplete: float  # the share of the factors that lack some call
    cpu_slowness: float
    is_shuffled: bool  # into folds

    @classmethod
    def of(cls, engine: Engine) -> Costs:
        cpu_slowness = 1 if get_host_cpu_features().get("avx512bw") else 2
        incomplete, is_shuffled = engine.has_missing.mean(), engine.labels.lots is not None
        return cls(engine.design, engine.study.n_samples, incomplete, cpu_slowness, is_shuffled)

    @property
    def batch(self) -> int:
        """The permutations that are counted together."""
        return STRIP_COLUMNS * (1 if self.design.is_weighted else 2)

    def on_any_cpu(self) -> Costs:
        """The costs that size units of work, which all shards must cut alike."""
        return self._replace(cpu_slowness=1)

    @property
    def may_look_singly(self) -> bool:
        """At the folds of the tables that survive the whole sample."""
        fits = len(self.design.sizes) - 1 <= MAX_FOLDS
        return fits and self.is_shuffled and not self.design.by_likelihood

    def observed(self, space: Space) -> float:
        """Seconds for one combination."""
        per_cell = _PER_CELL + _PER_SAMPLE * self._samples(False)
        if self.design.independent or not self.may_look_singly:
            per_cell += self._all_folds()
        return self._seconds(space, per_cell * _passing(space.order), permuted=False)

    def saved_by_fold(self, order: int, n_tables: int, n_survivors: Array) -> float:
        """Seconds, if so many tables are all counted by fold and not just their survivors."""
        n_ranking = 0 if self.design.independent else n_survivors[RANKS]
        n_cells = 3**order * n_survivors[WINS] + _RANKING * n_ranking
        fold_size = self.n_samples / (len(self.design.sizes) - 1)
        singly = n_cells * (_PER_SURVIVOR + _PER_SURVIVOR_SAMPLE * fold_size)
        together = 3**order * n_tables * self._all_folds() * (1 + self.incomplete) * _passing(order)
        # Each list of a common weight is cut into folds too.
        together *= 1 + self.design.is_weighted * self.n_samples / _SAMPLES_PER_LIST
        return float((singly - together) * self.cpu_slowness * 1e-9)

    def permuted(self, space: Space, count: int) -> float:
        """Seconds for one combination in this many permutations."""
        design, batches = self.design, -(-count // self.batch)
        share = _VALIDATED_IF_INDEPENDENT if design.independent else _VALIDATED[: space.order][-1]
        each = _PER_LIKELIHOOD if design.by_likelihood else _PER_PERMUTATION
        each += 0 if design.by_fit else _PER_VALIDATED_FOLD * (len(design.sizes) - 1) * share
        samples = batches * self._samples(permuted=True)
        early = min(space.size, _EARLY_COMBINATIONS) * _EARLY_PER_SAMPLE * samples
        once = early + count * (_SHUFFLE + _SHUFFLE_PER_SAMPLE * self.n_samples)
        per_cell = _BATCH_PER_SAMPLE * samples + each * count
        return bool(count) * self._seconds(space, per_cell, True) + once * 1e-9 / space.size

    def _all_folds(self) -> float:
        design = self.design
        each = _PER_FOLD * (_WITH_WEIGHTS[0] if design.is_weighted else 1)
        each += _PER_LIKELY_FOLD * design.by_likelihood
        each += _PER_INDEPENDENT_FOLD * (design.independent and not design.by_fit)
        return each * (len(design.sizes) - 1)

    def _samples(self, permuted: bool) -> float:
        weighting = _WITH_WEIGHTS[permuted] if self.design.is_weighted else 1
        uncached = min(self.n_samples / _CACHED_SAMPLES, _MOST_UNCACHED[permuted])
        return self.n_samples * weighting * (1 + uncached)

    def _seconds(self, space: Space, per_cell: float, permuted: bool) -> float:
        sorting = _SORTING[permuted] * self.n_samples * space.unshared
        slowness = self.cpu_slowness * (1 + (_WITH_MISSING_CALLS[permuted] - 1) * self.incomplete)
        return float((3**space.order * per_cell + sorting) * slowness * 1e-9)
