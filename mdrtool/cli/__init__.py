"""The command line. Commands import their heavy modules late, so that --help is instant."""

from __future__ import annotations

import gc
import os

import click

from mdrtool.cli.analyses import inspect, logic, mdr, mdrir, merge, permute, rf, sgb, stratify
from mdrtool.cli.boundary import Commands, run
from mdrtool.cli.plan import plan
from mdrtool.cli.predict import predict
from mdrtool.cli.report import report
from mdrtool.cli.simulate import simulate
from mdrtool.cli.workflows import workflows
from mdrtool.version import __version__


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="mdrtool")
def commands() -> None:
    """Find the combinations of SNPs and risk factors behind a disease.

    \b
    Example:
      mdrtool mdr --order 2 --folds 10 geno.bed pheno.txt

    \b
    For completion by the Tab key, put this in ~/.bashrc (in ~/.zshrc, with zsh_source):
      eval "$(_MDRTOOL_COMPLETE=bash_source mdrtool)"
    """


for command in (
    mdr,
    mdrir,
    stratify,
    logic,
    rf,
    sgb,
    permute,
    merge,
    workflows,
    predict,
    report,
    inspect,
    simulate,
    plan,
):
    commands.add_command(command)


def main() -> None:
    # Nothing here uses BLAS, whose idle threads would spin on every core of a shared node.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing and compiling make many objects and little garbage.
    gc.set_threshold(500_000, 50, 100)
    run(commands)
