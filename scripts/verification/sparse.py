"""p_interaction holds its level where cells have few samples, or covariates are many."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdrtool.calls import Calls
from mdrtool.inference.adjustment import adjust
from mdrtool.inference.interaction import InteractionTest
from mdrtool.outcomes import CaseControl, Survival, Trait
from mdrtool.randomness import raw_bits, uniform
from mdrtool.study import Covariate, Factor, Study
from verification.checks import LEVEL, Check, false_positive_rate
from verification.trials import Trials


class Noise(NamedTuple):
    order: int
    samples: int
    snps: int = 8
    values: tuple[int, ...] = ()  # of each risk factor
    covariates: int = 0
    outcome: str = "class"  # or "trait" or "time"
    share: float = 0.5  # of cases or of events

    def study(self, seed: int) -> Study:
        count = 2 * self.snps + len(self.values) + self.covariates + 2
        draws = iter(uniform(count * self.samples, raw_bits(seed, "noise")).reshape(count, -1))
        factors, calls = [], []
        for frequency in np.linspace(0.2, 0.5, self.snps):
            codes = (next(draws) < frequency).astype(np.uint8) + (next(draws) < frequency)
            factors.append(Factor(f"snp{len(factors)}", ("0", "1", "2")))
            calls.append(Calls.pack(codes[None]))
        for levels in self.values:
            factors.append(Factor(f"risk{len(factors)}", tuple(map(str, range(levels))), False))
            calls.append(Calls.pack((next(draws) * levels).astype(np.uint8)[None], levels))
        values, is_case = next(draws), next(draws) < self.share
        outcome = {
            "class": CaseControl.of(is_case),
            "trait": Trait.of(values),
            "time": Survival.of(values, is_case),
        }[self.outcome]
        covariates = [Covariate(f"PC{place}", own) for place, own in enumerate(draws)]
        return Study(factors, Calls.concatenate(calls), outcome, covariates=covariates)


DESIGNS = {
    "pairs, 200 samples, 35 covariates": Noise(2, 200, covariates=35),
    "triples, 200 samples": Noise(3, 200, 12),
    "quads, 500 samples": Noise(4, 500, 10),
    "quads, 500 samples, 1:9": Noise(4, 500, 10, share=0.1),
    "quads, 500 samples, 10 covariates": Noise(4, 500, covariates=10),
    "quads, 200 samples, a trait": Noise(4, 200, outcome="trait"),
    "quads with 8 and 8 values, 2,000 samples": Noise(4, 2000, 4, (8, 8)),
    "order 5, 2,000 samples": Noise(5, 2000),
    "triples with 4, 8 and 8 values, 500 samples": Noise(3, 500, 4, (4, 8, 8)),
    "triples with 16 and 16 values, 2,000 samples": Noise(3, 2000, 2, (16, 16)),
    "a time, pairs, 200 samples": Noise(2, 200, 20, outcome="time"),
    "a time, triples, 200 samples": Noise(3, 200, outcome="time"),
    "a time, quads, 500 samples": Noise(4, 500, 6, outcome="time"),
    "a time, pairs with 16 values, 200 samples": Noise(2, 200, 4, (16,), outcome="time", share=1),
}
QUICK = (
    "triples with 16 and 16 values, 2,000 samples",
    "a time, pairs with 16 values, 200 samples",
)


def false_positives(trials: Trials) -> Iterator[Check]:
    count = trials.choose(full=1000, quick=20)
    for name in trials.choose(full=DESIGNS, quick=QUICK):
        yield false_positive_rate(name, trials.replicate(least_p_value, count, noise=DESIGNS[name]))


def least_p_value(seed: int, noise: Noise) -> float:
    study = noise.study(seed)
    rows = np.array(list(itertools.combinations(range(len(study.factors)), noise.order)))
    return InteractionTest(study, adjust(study)).p_values(rows, len(rows), most=LEVEL).min()
