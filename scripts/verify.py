"""Run mdrtool on seeded simulations, and hold its statistics against numeric pass marks.

    python scripts/verify.py [SUITE ...] [--quick] [--jobs N] [--plots FOLDER]

Prints a Markdown table for each suite, and exits with 1 if a check fails. The figures are the
same on any machine and with any --jobs.
"""

import argparse
import gc
import logging
import sys
from collections import Counter
from pathlib import Path

from verification import (
    adjusted,
    adjusted_trees,
    comparison,
    confounding,
    estimation,
    interaction,
    logic,
    null,
    overlap,
    pairs,
    power,
    quality,
    relatives,
    sampling,
    signals,
    sparse,
    splitting,
    survival,
    trees,
)
from verification.trials import Trials

# A suite takes a `Trials` and yields a `Check` for each row of its table.
SUITES = {
    "null": null.false_positives,
    "missingness": quality.missingness,
    "sex": quality.sex_chromosomes,
    "power": power.planted_pairs,
    "rules": power.cell_rules,
    "sampling": sampling.equal_cost,
    "estimation": estimation.error_function,
    "overlap": overlap.replication,
    "interaction": interaction.false_positives,
    "sparse": sparse.false_positives,
    "ancestry": interaction.ancestry,
    "scales": interaction.scales,
    "approximation": interaction.approximation,
    "interaction-power": pairs.power,
    "tags": pairs.two_tags,
    "hidden": interaction.hidden,
    "completeness": signals.completeness,
    "claims": signals.null_claims,
    "both": signals.both_statistics,
    "small-cells": signals.small_cells,
    "real-ld": signals.real_ld,
    "confounding": confounding.false_positives,
    "confounded-power": confounding.power,
    "relatives": relatives.false_positives,
    "relatives-power": relatives.power,
    "relatives-splitting": relatives.splitting,
    "relatives-effects": relatives.effects,
    "survival-null": survival.false_positives,
    "survival-methods": survival.other_methods,
    "survival-interaction": survival.interaction,
    "survival-screen": survival.completeness,
    "survival-power": survival.power,
    "adjusted-null": adjusted.false_positives,
    "adjusted-ranks": adjusted.rankings,
    "adjusted-power": adjusted.power,
    "adjusted-splitting": adjusted.by_splitting,
    "adjusted-estimation": adjusted.error_function,
    "conditions": adjusted.conditions,
    "splitting": splitting.against_permutations,
    "splitting-tail": splitting.far_tail,
    "splitting-null": splitting.false_positives,
    "importance": trees.importance,
    "tree-pairs": trees.pairs,
    "tree-null": trees.false_positives,
    "tree-confounding": adjusted_trees.false_positives,
    "tree-claims": adjusted_trees.false_interactions,
    "tree-ancestry": adjusted_trees.ranks_and_power,
    "tree-measurements": adjusted_trees.measurements,
    "logic-exact": logic.exactness,
    "logic": logic.recovery,
    "logic-null": logic.false_positives,
    "comparison-null": comparison.false_claims,
    "comparison": comparison.coverage,
}

# At module level, so that they hold in the worker processes too.
logging.getLogger("mdrtool").setLevel(logging.ERROR)
gc.set_threshold(200_000)


def main() -> int:
    arguments = parse_arguments()
    verdicts = Counter()
    with Trials.start(arguments.quick, arguments.jobs, arguments.plots) as trials:
        for name in arguments.suites or SUITES:
            print(f"## {name}\n\n| case | measured | pass mark | met |\n| --- | --- | --- | --- |")
            for check in SUITES[name](trials):
                print(check.row(), flush=True)
                verdicts[check.verdict] += 1
            print()
    print(f"{verdicts['yes']} passed, {verdicts['no']} failed")
    return 1 if verdicts["no"] else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--quick", action="store_true", help="fewer cases and data sets, as in CI")
    parser.add_argument("--jobs", type=int, default=1, help="processes to use (default 1)")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="write the plots here")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is called {unknown.pop()}")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    return arguments


if __name__ == "__main__":
    sys.exit(main())
