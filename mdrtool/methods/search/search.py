"""The exhaustive search as an analysis. The methods built on it differ in their rule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdrtool.arrays import Floats
from mdrtool.errors import SettingsError
from mdrtool.execution.jobs import WHOLE, Job
from mdrtool.execution.runner import Runner
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.folds import for_samples
from mdrtool.inference.holdout import Holdout
from mdrtool.inference.labels import count_unmoved, labels_of
from mdrtool.inference.main_effects import marginal_statistics, unshared_by_ancestry
from mdrtool.inference.missingness import equalise_call_rates
from mdrtool.inference.significance import LEVEL
from mdrtool.inference.tails import chi_square_quantile
from mdrtool.methods import residuals
from mdrtool.methods.analysis import Tested
from mdrtool.methods.excerpt import Context, Excerpt
from mdrtool.methods.findings import Cells, Findings, cell_table, factors_by_name
from mdrtool.methods.risks import cell_risks
from mdrtool.methods.search import summary, tables
from mdrtool.methods.search.costs import Costs
from mdrtool.methods.search.engine import Engine
from mdrtool.methods.search.evidence import Evidence, turns_of
from mdrtool.methods.search.holdout import FoldRules
from mdrtool.methods.search.leaders import MOST_KEPT, Leaders
from mdrtool.methods.search.null import NullSearch
from mdrtool.methods.search.quantiles import sampled_quantiles
from mdrtool.methods.search.rescans import scan_type
from mdrtool.methods.search.rule import Rule
from mdrtool.methods.search.scan import Scan
from mdrtool.methods.search.scope import spaces_of, spaces_of_parts, table_bytes
from mdrtool.methods.search.settings import SearchSettings
from mdrtool.methods.search.shortlists import Shortlist, Shortlists, Survey, findings_of, joined
from mdrtool.methods.search.space import Indices, Space
from mdrtool.methods.search.splitting import SplittingJob
from mdrtool.methods.search.statistics import STATISTICS
from mdrtool.outputs.table import Table
from mdrtool.resources import available_threads
from mdrtool.study import Study
from mdrtool.wording import counted, listed

_THREAD_BYTES, _THREAD_BYTES_PER_SAMPLE = 128 << 20, 2500
_PLAIN_SECONDS = 5  # for which plain permutations are kept, though splitting be quicker
_SIEVE = 0.3  # of the χ² of a main effect, which a table of residuals may understate


class Search:
    """With covariates, strata or a trait, the classes are the residuals of each sign."""

    method: str
    needs_rule = True  # to rank, since only its rule sets it apart from mdr
    is_ranking_divided = True
    shortcut = "narrow the search (--order, --require-any)"

    def __init__(
        self,
        study: Study,
        settings: SearchSettings,
        rule: Rule,
        samples: NDArray[np.int64] | None = None,
    ) -> None:
        """`samples` are those of the study to analyse, if not all."""
        if not STATISTICS[settings.rank_by].uses_rule and self.needs_rule:
            raise SettingsError(f"--rank-by {settings.rank_by} uses no cell rule. Run it with mdr.")
        if names := [factor.name for factor in study.factors if factor.cuts]:
            raise SettingsError(
                f"{self.method} searches categories, and --factors has a measurement: "
                f"{listed(names)}. Use logic, rf or sgb, adjust for it with --covar-name, or cut "
                "it into a few groups named by words. If its numbers are labels, add --categorical."
            )
        self.study, self.settings = study, settings
        analysed = study if samples is None else study.of_samples(samples)
        self._spaces = spaces_of(analysed, settings)
        self._adjustment = adjust(analysed)
        own = settings if samples is None else for_samples(settings, study.n_samples, samples)
        self._searched = None if study.is_ranked_unadjusted else self._adjustment
        labels = labels_of(analysed, own, self._searched)
        self._set_aside = None
        if labels.is_weighted or rule.independent or rule.case_weight != Rule().case_weight:
            analysed, self._set_aside = equalise_call_rates(analysed, settings.seed, labels)
        self._orders = [space.order for space in self._spaces]
        self._parts = spaces_of_parts(analysed, settings, self._orders)
        sizes = {1: len(study.factors)} | self._n_combinations(self._spaces)  # 1 always gets rows
        self._evidence = Evidence(
            analysed, self._adjustment, sizes, self._n_combinations(self._parts)
        )
        self.analysed = analysed, self._adjustment
        self._engine = Engine(analysed, labels, rule._replace(rank_by=settings.rank_by))
        self._scan_type = scan_type(self._evidence.test)
        self._costs, self._threads = Costs.of(self._engine), 1

    def describe(self) -> str:
        sizes = [f"{counted(space.size, 'combination')} of {space.order}" for space in self._spaces]
        return f"{' and '.join(sizes)} in {self._engine.n_folds} folds"

    def seconds(self, permutations: int) -> tuple[float, float]:
        costs, spaces = self._costs, self._spaces
        ranking = sum(space.size * costs.observed(space) for space in spaces + self._parts)
        ranking *= self._scan_type.relative_time
        n_rows = sum(min(space.size, 2 * self.settings.top) for space in spaces)
        ranking += self._evidence.test.seconds(n_rows)
        return ranking, sum(space.size * costs.permuted(space, permutations) for space in spaces)

    def memory(self, threads: int) -> int:
        engine, calls = self._engine, self._engine.study.calls
        own_calls = 0 if calls is self.study.calls else calls.bits.nbytes
        own_calls += self._scan_type.n_copies * calls.bits.nbytes
        # Two batches of shuffles are kept: as bits, or as whole numbers if samples have weights.
        shuffles = engine.study.n_samples * (10_000 if engine.design.is_weighted else 800)
        scratch = threads * (_THREAD_BYTES + _THREAD_BYTES_PER_SAMPLE * engine.study.n_samples)
        return own_calls + shuffles + scratch + table_bytes(self.study, self.settings, self._spaces)

    def most_cells(self) -> int:
        levels, top = self._engine.calls.levels, self.settings.top
        return sum(min(space.size, top) * space.most_cells(levels) for space in self._spaces)

    def divided_jobs(self, permutations: int, seed: int) -> list[Job[Any, Any]]:
        return [self._scan(), self._null_search(permutations, seed)]

    def rank(self, runner: Runner) -> Shortlists:
        self._threads = runner.threads
        return self._shortlists(runner.run(self._scan).leaders, runner.shard.number == 1)

    def null(self, runner: Runner, permutations: int, seed: int) -> dict[int, Floats]:
        bests = runner.run(self._null_search, permutations, seed).best
        return {order: best if len(best) > 1 else best[0] for order, best in bests.items()}

    def splitting(self, seed: int) -> SplittingJob:
        n_statistics = 1 + (self.settings.test == "both")
        return SplittingJob(self._engine, self._spaces, n_statistics, seed, self._costs)

    def prefers_splitting(self) -> bool:
        costs, count = self._costs.on_any_cpu(), self.settings.default_permutations
        plain = sum(space.size * costs.permuted(space, count) for space in self._spaces)
        job = self.splitting(self.settings.seed)
        seconds = sum(map(job.seconds, job.units(WHOLE)))
        return plain > max(_PLAIN_SECONDS, seconds)

    def cells(self, rows: list[list[int]], figures: dict[str, Any]) -> Cells:
        return tables.cells_in_people(self._engine, self._searched, rows)

    def recomputed(self, rows: list[list[int]], figures: dict[str, Any]) -> Table:
        return tables.scores_of(self._engine, rows)

    def restored(
        self, recorded: Findings, rows: list[list[int]], candidates: list[list[int]] | None
    ) -> Findings:
        if candidates is None:
            return replace(recorded, excerpt=Excerpt.of(self._engine.study, rows, self._context()))
        kept = candidates + [row for row, order in zip(rows, recorded.orders, strict=True) if order]
        leaders = {}
        for order in (space.order for space in self._spaces):
            own = self._judged(np.array([row for row in kept if len(row) == order]))
            leaders[order] = Leaders.none(order, self._engine.n_folds).merge([own], len(kept))
        return self.finish(self._shortlists(leaders, True), self.settings)

    @classmethod
    def join(cls, parts: Sequence[Shortlists], settings: SearchSettings) -> Shortlists:
        return joined(parts, settings.top)

    @classmethod
    def finish(cls, ranked: Shortlists, settings: SearchSettings) -> Findings:
        return findings_of(ranked, settings.top)

    @classmethod
    def strengths(cls, findings: Findings) -> Floats:
        cells = findings.cells
        return cells.surplus(np.array(findings.likelihoods or cells.chi_squares()))

    @classmethod
    def cell_table(cls, findings: Findings) -> Table:
        return cell_table(findings) | residuals.cell_columns(findings)

    @classmethod
    def model_parts(cls, findings: Findings) -> dict[str, Any]:
        return {"cells": cell_risks(findings)}

    @classmethod
    def conclude(cls, tested: Tested) -> dict[str, Any]:
        return summary.conclude(tested.table, tested.figures, tested.signals)

    def _n_combinations(self, spaces: list[Space]) -> dict[int, int]:
        """Factors that these very samples chose count for all among which they were chosen."""
        if selection := self.study.selection:
            return {space.order: math.comb(selection.n_factors, space.order) for space in spaces}
        return {space.order: space.size for space in spaces}

    def _scan(self) -> Scan:
        return self._scan_type(
            self._engine, self._scanned_spaces, self.settings.top, self._evidence, self._costs
        )

    @cached_property
    def _marginal_statistics(self) -> Floats:
        return marginal_statistics(self._engine.study.calls, self._engine.labels)

    @cached_property
    def _scanned_spaces(self) -> list[Space]:
        if self.settings.gene_pairs or self.settings.combinations:  # with an order of their own
            return self._spaces
        return spaces_of(self._engine.study, self.settings, turns_of(self._marginal_statistics))

    def _null_search(self, permutations: int, seed: int) -> NullSearch:
        n_statistics = 1 + (self.settings.test == "both")
        return NullSearch(self._engine, self._spaces, permutations, seed, self._costs, n_statistics)

    def _shortlists(self, by_order: dict[int, Leaders], is_first: bool) -> Shortlists:
        shortlists = {
            order: self._shortlist(own) for order, own in by_order.items() if len(own.combinations)
        }
        rows = [row for own in by_order.values() for row in own.combinations.tolist()]
        survey = self._survey() if is_first else None
        for own in survey.unsearched if survey else []:
            rows += own.leaders.combinations.tolist()
        return Shortlists(
            shortlists,
            sizes={space.order: space.size for space in self._spaces},
            factors=factors_by_name(self.study, rows),
            excerpt=Excerpt.of(self._engine.study, rows, self._context() if is_first else None),
            figures=self._figures(),
            survey=survey,
        )

    def _survey(self) -> Survey:
        p_values, unsearched = self._main_effects, self._explaining_parts()
        if p_values:
            unsearched.append(self._judged(np.array(list(p_values))[:, None]))
        named = dict(zip(self.study.names(p_values), p_values.values(), strict=True))
        engine, shortlists = self._engine, list(map(self._shortlist, unsearched))
        holdout = Holdout.of(engine.study, engine.labels, self._searched)
        rules = FoldRules(holdout, engine.design.weights[1], engine.design.independent)
        return Survey(named, shortlists, {"quantiles": self._quantiles()}, rules)

    def _explaining_parts(self) -> list[Leaders]:
        """The scan drops the rows that a part explains, so such a part needs a row of its own."""
        if not self._parts:
            return []
        turns = turns_of(self._marginal_statistics)
        spaces = spaces_of_parts(self._engine.study, self.settings, self._orders, turns)
        runner = Runner(min(self._threads, available_threads()))
        scan = runner.run(self._scan_type, self._engine, spaces, 1, self._evidence, self._costs)
        found = map(self._evidence.explaining, scan.leaders.values())
        return [own for own in found if len(own.combinations)]

    def _quantiles(self) -> dict[str, Any] | None:
        """Of the lowest order that has interactions."""
        space = next((own for own in self._spaces if own.order > 1), None)
        if space is None:
            return None
        return sampled_quantiles(self._evidence.test, space, self.settings.seed, self._threads)

    @cached_property
    def _main_effects(self) -> dict[int, float]:
        """The p-values of the searched factors that are significant alone, the least first."""
        factors = np.flatnonzero(np.bincount(np.concatenate([own.factors for own in self._spaces])))
        # The labels are a fair guide only if they are adjusted as the test is.
        if self._searched is self._adjustment:
            bars: float | Floats = _SIEVE * chi_square_quantile(LEVEL / len(self.study.factors), 1)
            if self._evidence.test.fits_samples:
                bars = bars * unshared_by_ancestry(self._engine.study)
            factors = factors[(self._marginal_statistics > bars)[factors]]
        p_values = self._evidence.test.main_effect_p_values(factors, self._threads)
        firsts = np.argsort(p_values, kind="stable")[: min((p_values <= LEVEL).sum(), MOST_KEPT)]
        return dict(zip(factors[firsts].tolist(), p_values[firsts].tolist(), strict=True))

    def _context(self) -> Context:
        n_tests = {
            space.order: self._evidence.n_tests(space.order) for space in self._spaces + self._parts
        }
        return Context.of(self._engine.study, self._adjustment, n_tests)

    def _judged(self, combinations: Indices) -> Leaders:
        figures = self._engine.figures(combinations)
        return self._evidence.judge(combinations, figures, np.ones(len(figures), bool))

    def _shortlist(self, leaders: Leaders) -> Shortlist:
        cells = self.cells(leaders.combinations.tolist(), {})
        return Shortlist(leaders, self._rows(leaders, cells), cells)

    def _rows(self, leaders: Leaders, cells: Cells) -> Table:
        interactions = tables.interaction_columns(
            self._evidence, leaders, self._main_effects, self._threads
        )
        return tables.finished_rows(self._engine, leaders, cells, interactions)

    def _figures(self) -> dict[str, Any]:
        """What the summary and the cells need to know of the study."""
        adjustment = self._adjustment and self._adjustment.figures
        return {
            "adjustment": adjustment and adjustment | {"residuals": bool(self._searched)},
            "n_unmoved": count_unmoved(self._engine.study, self._engine.labels),
            "set_aside": self._set_aside,
            "n_main_effects": len(self._main_effects),
        }
