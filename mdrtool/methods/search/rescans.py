"""Scans that screen a block again, for interactions that the tables of the ranking can hide."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mdrtool.arrays import Mask, distinct_rows
from mdrtool.inference.interaction import InteractionTest
from mdrtool.inference.labels import Labels, residual_labels
from mdrtool.kernels.search.layout import Block
from mdrtool.kernels.vectors import Array
from mdrtool.methods.search.costs import Costs
from mdrtool.methods.search.engine import Engine
from mdrtool.methods.search.evidence import faithful_share
from mdrtool.methods.search.leaders import Leaders
from mdrtool.methods.search.rule import Rule
from mdrtool.methods.search.scan import Scan
from mdrtool.methods.search.space import Space
from mdrtool.study import Study

_SHARE = 0.7  # of the statistic that the test needs
_MEAN_WEIGHT = 6
# The more controls an expected event stands for, the closer the table's logistic model is to
# Poisson's. But the screen's allowance for rounding grows with their total.
_CONTROLS_IN_ALL, _FEWEST_CONTROLS, _MOST_CONTROLS = 400_000, 20, 1000


class _InteractionScan(Scan):
    """Its bars for ranking are out of reach, so its folds mean nothing."""

    def _bar(self, order: int) -> Array:
        return np.full_like(super()._bar(order), np.inf)


class RefittingScan(Scan):
    """Rows with a factor that is confounded with the covariates get the residuals of a refit."""

    def screen(self, space: Space, block: Block) -> Leaders:
        ranked = super().screen(space, block)
        parts = self._further_screens(block) if space.order > 1 else ()
        found = [self._interactions(scan.screen(space, part)) for scan, part in parts]
        if not any(len(own.combinations) for own in found):
            return ranked
        every = Leaders(*map(np.concatenate, zip(*found, ranked, strict=True)))
        firsts = distinct_rows(every.combinations)[0]
        return Leaders._make(column[firsts] for column in every)

    def _further_screens(self, block: Block) -> Iterator[tuple[Scan, Block]]:
        if refit := self._evidence.test.refit:
            for part in _parts_holding(block, refit.is_confounded):
                yield self._refitted, part

    def _interactions(self, found: Leaders) -> Leaders:
        """With the figures of the ranking."""
        rows = found.interactions()
        if not len(combinations := found.combinations[rows]):
            return Leaders.none(combinations.shape[1], self._engine.n_folds)
        figures, untested = self._engine.figures(combinations), np.zeros(len(rows), bool)
        judged = self._evidence.judge(combinations, figures, untested)
        return judged._replace(p_interactions=found.p_interactions[rows])

    @cached_property
    def _refitted(self) -> Scan:
        refit = self._evidence.test.refit
        assert refit
        return self._scan_of(refit.test)

    def _scan_of(self, test: InteractionTest) -> Scan:
        study, adjustment = self._engine.study, test.adjustment
        assert adjustment
        engine = Engine(study, residual_labels(study, adjustment), Rule())
        return self._interaction_scan(engine, faithful_share(study, adjustment))

    def _interaction_scan(self, engine: Engine, share: float) -> Scan:
        evidence = self._evidence.with_share(share)
        return _InteractionScan(engine, list(self._spaces.values()), 1, evidence, Costs.of(engine))


class SurvivalScan(RefittingScan):
    """A time to event is screened for interaction on events against expected events.

    A martingale residual is at most 1 however early the event, so a table of them can show a tenth
    of what the Cox test does.
    """

    relative_time, n_copies = 3, 2

    def _further_screens(self, block: Block) -> Iterator[tuple[Scan, Block]]:
        yield self._unrefitted, block
        yield from super()._further_screens(block)

    @cached_property
    def _unrefitted(self) -> Scan:
        return self._scan_of(self._evidence.test)

    def _scan_of(self, test: InteractionTest) -> Scan:
        """The events are one class, and the exposures the other."""
        periods, twice = test.periods, self._with_events_again
        assert periods
        unit, n_events = periods.exposures.mean() / _MEAN_WEIGHT, np.count_nonzero(periods.events)
        weights = np.append(np.ones(n_events), np.rint(periods.exposures / unit)).astype(np.int64)
        engine = Engine(twice, Labels.unfolded(np.arange(len(weights)) < n_events, weights), Rule())
        controls = np.clip(_CONTROLS_IN_ALL / n_events, _FEWEST_CONTROLS, _MOST_CONTROLS)
        engine.design = engine.design._replace(scales=(float(controls * unit), 1.0))
        return self._interaction_scan(engine, _SHARE * periods.information)

    @cached_property
    def _with_events_again(self) -> Study:
        """The samples that have an event, and then all."""
        study, periods = self._engine.study, self._evidence.test.periods
        assert periods
        samples = np.append(np.flatnonzero(periods.events), np.arange(study.n_samples))
        return replace(
            study, calls=study.calls.of_samples(samples), outcome=study.outcome.of_samples(samples)
        )


def scan_type(test: InteractionTest) -> type[Scan]:
    return SurvivalScan if test.periods else RefittingScan if test.fits_samples else Scan


def _parts_holding(block: Block, is_chosen: Mask) -> Iterator[Block]:
    """The combinations with a chosen factor in the head, and then the others with one."""
    in_head, in_tail = is_chosen[block.heads].any(axis=1), is_chosen[block.tails].any(axis=1)
    for heads, tails in ((in_head, np.ones_like(in_tail)), (~in_head, in_tail)):
        spans = np.append(0, np.cumsum(tails))[block.spans]
        if (heads := heads & (spans[:, 0] < spans[:, 1])).any():
            radices = block.head_radices, block.tail_radices
            yield Block(block.heads[heads], block.tails[tails], spans[heads], *radices)
