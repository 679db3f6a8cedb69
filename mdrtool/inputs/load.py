"""Files, DataFrames or arrays to a study, and the table of each SNP's quality."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from inspect import signature
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np

from mdrtool.arrays import Floats
from mdrtool.calls import SNP_DIGITS, Calls, row_bytes
from mdrtool.checks import FEWER_SNPS, check_memory
from mdrtool.errors import DataError
from mdrtool.inputs import chromosomes, covariates, quality
from mdrtool.inputs.chromosomes import SexLinkage
from mdrtool.inputs.cohort import Cohort, assemble_cohort, select_samples
from mdrtool.inputs.covariates import RiskFactor
from mdrtool.inputs.filters import (
    SNP_REASONS,
    Dropped,
    drop_differential_missingness,
    screen_risk_factor,
    screen_snps,
)
from mdrtool.inputs.genes import with_genes
from mdrtool.inputs.genotypes import Counts, PackedSnps, gather_calls, pack_snps
from mdrtool.inputs.readers.choice import SnpChoice
from mdrtool.inputs.readers.formats import open_genotypes, read_dosages
from mdrtool.inputs.request import CONDITIONS, WITHHELD, Request
from mdrtool.inputs.tables.delimited import can_reread, reading
from mdrtool.inputs.tables.frames import Frame, Source
from mdrtool.outputs.files import File, fingerprint_of
from mdrtool.outputs.table import Column, Table, to_data_frame
from mdrtool.resources import available_threads
from mdrtool.study import Factor, Imputed, Study
from mdrtool.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd

_LOG = logging.getLogger(__name__)


class InMemory(Protocol):
    """A DataFrame, a Series or an array."""

    def __array__(self) -> Any: ...


Data = File | InMemory
Files = Data | Iterable[Data] | None
Words = str | Iterable[str]
_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


class Reading(NamedTuple):
    """A study, and every SNP that was read for it."""

    study: Study
    snps: Sequence[Factor]
    counts: Counts
    diploid_counts: Counts  # for the Hardy-Weinberg test
    reasons: Sequence[str]  # why each SNP was dropped; empty for those of the study
    info: Floats  # the quality of imputation


def load(
    geno: Data,
    pheno: Data | Sequence[object] | None = None,
    *,
    pheno_name: str | None = None,
    case: Words | int | None = None,
    quantitative: bool = False,
    time: str | None = None,
    factors: Words = (),
    covar: Files = (),
    covar_name: Words = (),
    categorical: Words = (),
    condition: Words = (),
    strata: Words = (),
    families: str | None = None,
    kinship: Files = (),
    sample_files: Files = (),
    bim: File | None = None,
    fam: File | None = None,
    keep: Files = None,
    remove: Files = None,
    keep_if: Words = (),
    remove_if: Words = (),
    extract: Files = None,
    exclude: Files = None,
    genes: Data | None = None,
    chromosomes: Words | int | Iterable[int] | None = None,
    maf: float | None = None,
    hwe: float | None = None,
    min_info: float = 0.3,
    max_missing_rate: float = 0.2,
    test_missing: float = 1e-5,
    missing_value: Words | float | Iterable[float] = (),
) -> Study:
    """Read genotypes and an outcome, join them by sample ID, and apply the filters.

    A DataFrame, a Series or an array can stand in for any text file, and gets the same checks.
    What was read and dropped goes to the `mdrtool` logger.

    Args:
        geno: A .bed, .pgen, .bgen, VCF or BCF; a pattern such as "chr*.pgen", or a file that
            lists several; or a text table. Dosages are searched as best-guess calls.
        pheno: A file with the outcome. Without one, it comes from the .fam or the table.
        pheno_name: The outcome's column, where several could be.
        case: The value or values that mean a case, where the coding is not evident.
        quantitative: The outcome is a measurement.
        time: The column of the time to an event or to censoring. The outcome says which, and
            `case` names the event.
        factors: Columns to search as risk factors, as in "smoke,gender". For `logic`, `rf` and
            `sgb` they may be measurements, such as age.
        covar: Files of covariates. All their columns count, unless `covar_name` chooses.
        covar_name: The covariates' columns, in any file, as in "age,sex,PC1-PC10".
        categorical: Covariates or risk factors whose numbers are only labels.
        condition: Factors whose own effects are taken out, as a covariate's are.
            `"rs1*rs2"` takes out the joint cells of those factors.
        strata: Columns such as centre or matched pair. Permutations stay within their values.
        families: The column that names each sample's family, or "none". By default the FIDs and
            parents of the .fam. A family stays in one fold, and is permuted whole.
        kinship: Tables of more relatives, such as the .kin0 of KING or PLINK 2.
        sample_files: More files with columns for the other arguments to name.
        bim, fam: The .bim or .pvar, and the .fam, .psam or .sample, if not beside the calls.
        keep, remove: Files that list samples.
        keep_if, remove_if: Conditions on columns, as in "country=Belgium,Estonia".
        extract, exclude: Files that list SNPs, regions or genes; or these themselves, as in
            "6:25000000-35000000" or "APOE,TOMM40".
        genes: Gene ranges, as in PLINK's lists or UCSC BED. Results then name each SNP's gene.
        chromosomes: As in "1-22,X". By default all but X, Y and MT. X brings sex in as strata.
        maf: Drop SNPs whose minor allele is rarer than this.
        hwe: Drop SNPs whose Hardy-Weinberg p-value among controls is below this.
        min_info: Drop imputed SNPs whose quality, r², is below this.
        max_missing_rate: Drop factors with a larger share of missing calls.
        test_missing: Drop factors whose call rate differs between the classes at this level.
            If some differ plainly, also those whose association the missing calls would explain.
        missing_value: Further marks for a missing value, such as -999. "crp!=999" says that
            999 is real in that column, however far out it lies.

    Raises:
        DataError: A file is damaged or ambiguous, or leaves nothing to analyse.
        SettingsError: An argument is malformed or contradicts another.
    """
    return read(Request.of(locals())).study


LOAD_DEFAULTS: dict[str, Any] = load.__kwdefaults__ or {}


def request_of(geno: object, pheno: object, options: dict[str, Any]) -> Request:
    """What `load` would be asked to read, given only some of its options."""
    return Request.of({"geno": geno, "pheno": pheno} | LOAD_DEFAULTS | options)


def read(request: Request, threads: int | None = None) -> Reading:
    dropped = Dropped()
    choice = SnpChoice(request, dropped)
    cohort, snps, linkage = _read_files(request, choice, dropped, threads or available_threads())
    if request.genes and snps.factors:
        snps = snps._replace(factors=with_genes(snps.factors, choice.genes, request.genes))
    reasons = screen_snps(snps, linkage, cohort.outcome, request)
    for reason in SNP_REASONS:
        dropped.name(reason, [snps.factors[at].name for at in np.flatnonzero(reasons == reason)])
    kept, risks = reasons == "", _usable_risk_factors(cohort, request, dropped)
    factors = [*compress(snps.factors, kept), *(risk.factor for risk in risks)]
    risk_calls = [Calls.pack(risk.codes[None], len(risk.factor.values)) for risk in risks]
    families = cohort.relatives.families(snps.calls)
    study = Study(
        factors,
        gather_calls(snps.calls, kept, risk_calls),
        cohort.outcome,
        cohort.ids,
        {"dropped": dropped.record()},
        cohort.covariates,
        cohort.strata,
        request.sources(),
        choice.listings(),
        genes=choice.genes,
        families=families,
        measurements={factor.name: own for factor, _, own in risks if own is not None},
    )
    if snps.has_dosages.any() and request.can_reread:
        imputed = Imputed(partial(read_dosages, request), np.flatnonzero(cohort.kept))
        study = replace(study, imputed=imputed)
    if sex_linked := [snps.factors[at].name for at in np.flatnonzero(kept & linkage.needs_sex)]:
        study = chromosomes.adjusted_for_sex(study, linkage.sex, sex_linked)
        dropped.count("no_covariate", len(cohort.outcome) - study.n_samples)
    if request.condition:
        study = covariates.conditioned(study, request.condition, dropped)
    # Last, since it depends on what is adjusted for.
    study, failed, doubtful = drop_differential_missingness(study, request.test_missing)
    dropped.name("test_missing", [factor.name for factor in failed if factor.is_snp])
    dropped.name("risk_factor_test_missing", [own.name for own in failed if not own.is_snp])
    if names := {factor.name for factor in failed if factor.is_snp}:
        reasons[[snp.name in names for snp in snps.factors]] = "test_missing"
    _report(study, risks, doubtful, request, dropped)
    provenance = _provenance(request, cohort, dropped, doubtful)
    if n_imputed := int((snps.has_dosages & (reasons == "")).sum()):
        _LOG.info(f"The dosages of {counted(n_imputed, 'SNP')} are searched as best-guess calls.")
        provenance["n_imputed"] = n_imputed
    if study.measurements:
        provenance["cuts"] = {own.name: list(own.cuts) for own in study.factors if own.cuts}
    study = replace(study, provenance=provenance)
    if not (failed or doubtful):
        study = study.with_even_call_rates()
    return Reading(
        study, snps.factors, snps.counts, linkage.diploid_counts, reasons.tolist(), snps.info
    )


def _read_files(
    request: Request, choice: SnpChoice, dropped: Dropped, threads: int
) -> tuple[Cohort, PackedSnps, SexLinkage]:
    genotypes = open_genotypes(request)
    selection = select_samples(genotypes.samples, request, dropped)
    cohort = assemble_cohort(selection, request, dropped)
    snps, is_case = genotypes.snps(choice, cohort.claimed), cohort.outcome.is_upper
    n_bytes = len(snps.factors) * SNP_DIGITS * row_bytes(len(is_case))
    check_memory(n_bytes, f"The genotypes of {request.geno}", FEWER_SNPS)
    packed = pack_snps(snps, cohort.kept, is_case, threads)
    sex, is_asked = chromosomes.read_sex(selection.columns, cohort.kept), bool(request.chromosomes)
    return cohort, packed, chromosomes.sex_linkage(packed, snps.chromosomes, sex, is_case, is_asked)


def _usable_risk_factors(cohort: Cohort, request: Request, dropped: Dropped) -> list[RiskFactor]:
    usable = []
    for risk in cohort.risk_factors:
        if reason := screen_risk_factor(risk, request):
            dropped.name(reason, [risk.factor.name])
        else:
            usable.append(risk)
    return usable


def _report(
    study: Study, risks: list[RiskFactor], doubtful: list[str], request: Request, dropped: Dropped
) -> None:
    left_out, failed = dropped.describe(SNP_REASONS), dropped.names.get("risk_factor_test_missing")
    for kind, names in (("SNP", dropped.names.get("test_missing")), ("risk factor", failed)):
        if names:
            _LOG.warning(
                f"Left out the {kind}{'s' * (len(names) > 1)} {listed(names)}: whether a value is "
                "missing depends on the outcome, which can fake an association. "
                "--test-missing 0 keeps such factors."
            )
    if not study.factors:
        remedy = "Check the filters." if left_out else "Calls are 0/1/2, 1/2/3 or allele pairs."
        raise DataError(f"{request.geno} leaves no SNP to search{left_out}. {remedy}")
    snps = [factor.name for factor in study.factors if factor.is_snp]
    if twins := {risk.factor.name for risk in risks}.intersection(snps):
        raise DataError(f"--factors: {min(twins)} is also the name of a SNP. Rename the column.")
    _LOG.info(f"{counted(len(snps), 'SNP')}{left_out}.")
    for risk in risks:
        if risk.factor.name not in (failed or ()):
            _LOG.info(f"Risk factor {risk}.")
    if doubtful:
        _LOG.warning(
            f"The call rate seems to depend on the outcome at {counted(len(doubtful), 'factor')} "
            f"that --test-missing keeps: {listed(doubtful)}. Doubt any result that holds one."
        )
    covariates.describe(study)


def _provenance(
    request: Request, cohort: Cohort, dropped: Dropped, uneven_call_rates: list[str]
) -> dict[str, Any]:
    coding = cohort.coding._asdict() if cohort.coding else None
    return {
        "inputs": record_files(request),
        "options": _record_options(request, cohort.private),
        "outcome": {"column": cohort.outcome_column.name, "coding": coding},
        "dropped": dropped.record(),
        "uneven_call_rates": uneven_call_rates,
    }


def record_files(request: Request) -> list[dict[str, Any]]:
    return [{"role": role, "name": path.name, **_identify(path)} for role, path in request.files()]


def _record_options(request: Request, private: list[str]) -> dict[str, Any]:
    options = {own.name: _without_folders(getattr(request, own.name)) for own in fields(request)}
    hidden = {text: f"{text.partition('=')[0]}={WITHHELD}" for text in private}
    return options | {name: [hidden.get(own, own) for own in options[name]] for name in CONDITIONS}


def _without_folders(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return value.name if isinstance(value, Path | Frame) else value


def _identify(path: Source) -> dict[str, Any]:
    """A pipe cannot be read again."""
    if isinstance(path, Frame) or not can_reread(path):
        return {"size": None, "fingerprint": None}
    with reading(path):
        return {"size": path.stat().st_size, "fingerprint": fingerprint_of(path)}


def _with_arguments_of(
    model: Callable[_Arguments, object],
) -> Callable[[Callable[..., _Returned]], Callable[_Arguments, _Returned]]:
    """For a function that passes all its arguments on."""

    def sign(function: Any) -> Any:
        parameters = list(signature(model).parameters.values())
        function.__signature__ = signature(function).replace(parameters=parameters)
        return function

    return sign


@_with_arguments_of(load)
def inspect(geno: Data, pheno: Data | None = None, **options: Any) -> pd.DataFrame:
    """Each SNP's quality figures, and the reason if `load` would drop it."""
    return to_data_frame(snp_table(read(request_of(geno, pheno, options))))


def snp_table(loaded: Reading) -> Table:
    """A row for every SNP that was read, whether or not it was kept."""
    snps, counts = loaded.snps, loaded.counts
    missing, has_trait = quality.missing_rate(counts), not loaded.study.outcome.has_classes
    cases, controls = ("high", "low") if has_trait else ("cases", "controls")
    table = {
        "snp": Column(str, [snp.name for snp in snps]),
        "chromosome": Column(str, [snp.chromosome for snp in snps]),
        "position": Column(int, [snp.position for snp in snps]),
        "major_allele": Column(str, [snp.alleles[0] if snp.alleles else None for snp in snps]),
        "minor_allele": Column(str, [snp.alleles[1] if snp.alleles else None for snp in snps]),
        "maf": Column(float, quality.minor_allele_frequency(counts).tolist()),
        f"missing_{cases}": Column(float, missing[:, quality.CASES].tolist()),
        f"missing_{controls}": Column(float, missing[:, quality.CONTROLS].tolist()),
        "p_hwe": Column(float, quality.hardy_weinberg_p(loaded.diploid_counts, has_trait).tolist()),
        "p_trend": Column(float, quality.trend_p(counts).tolist()),
        "dropped": Column(str, [reason or None for reason in loaded.reasons]),
    }
    if not np.isnan(loaded.info).all():
        table["info"] = Column(float, loaded.info.tolist())
    if loaded.study.genes:
        table["genes"] = Column(str, [snp.gene for snp in snps])
    return table
