"""Every command on inputs that nothing was tuned to, each with the work that its size implies."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.studies import KINDS, N_COVARIATES, N_FACTORS, N_LISTED, Data
from benchmarks.yardsticks import Work

COLUMNS, CELL_COLUMNS, SNP_COLUMNS, PLINK_COLUMNS = 17, 7, 12, 6
FOLDS, MANY_ROWS, N_SHARDS = 10, 100_000, 4
KERNELS = "click, numba"
TABLES, FRAMES = f"{KERNELS}, pyarrow.parquet", f"{KERNELS}, pyarrow, pandas"
FIGURES = "click, jinja2, matplotlib.backends.backend_svg, matplotlib.figure, pyarrow"

TINY, SMALL, USUAL = Data(200, 20), Data(2000, 20), Data(2000, 1000)
WIDE, TALL, LARGE = Data(2000, 500_000), Data(200_000, 100), Data(20_000, 20_000, "5% missing")
WIDE_CSV, TALL_CSV = Data(200, 500_000, format="csv"), TALL._replace(format="csv")


class Case(NamedTuple):
    command: str  # of mdrtool, or Python if it begins with "mdrtool."
    data: Data
    work: Work
    libraries: str = KERNELS
    before: tuple[str, ...] = ()  # commands that are not timed

    def __str__(self) -> str:
        shown = self.command.replace(" {geno}", "").replace(" {pheno}", "").replace("{stem}.", "")
        return f"`{shown.replace('{', '').replace('}', '')}`, {self.data}"

    def plus(self, **work: float) -> "Case":
        return self._replace(work=self.work + Work(**work))


def all_cases() -> list[Case]:
    groups = (shapes, kinds, options, small_runs, reading, writing, later, fits, python, simulating)
    return [case for group in groups for case in group()]


def shapes() -> Iterator[Case]:
    for samples, scanned, tested in (
        (200, 20_000, 1500),
        (20_000, 4000, 300),
        (200_000, 1200, 100),
    ):
        yield search(Data(samples, scanned), permutations=0)
        yield search(Data(samples, tested))
    for order, scanned, tested in ((1, 500_000, 100_000), (3, 500, 100), (4, 110, 30), (5, 45, 20)):
        yield search(Data(2000, scanned), order=order, permutations=0)
        yield search(Data(2000, tested), order=order, permutations=99 if order == 5 else 999)


def kinds() -> Iterator[Case]:
    for kind in list(KINDS)[1:]:
        yield search(Data(2000, 12_000, kind), permutations=0)
        yield search(USUAL._replace(kind=kind))
    yield search(Data(2000, 500, "one very strong SNP"), order=3, permutations=0)
    yield search(Data(2000, 500, "strong LD"), order=3, permutations=0)
    factors = f"--sample-file {{factors}} --factors F1-F{N_FACTORS}"
    yield search(Data(2000, 500), factors, combinations=math.comb(500 + N_FACTORS, 2))
    triples = math.comb(20 + N_FACTORS, 3)
    yield search(SMALL, f"{factors} --folds 5", order=3, permutations=99, combinations=triples)


def options() -> Iterator[Case]:
    yield search(USUAL, "--folds 5")
    yield search(Data(2000, 2500), permutations=99)
    yield search(Data(2000, 100), permutations=99_999)
    yield search(USUAL, "--rank-by likelihood")
    yield search(USUAL, "--sample-file {centres} --strata centre")
    yield _with_covariates(search(Data(2000, 500), "--covar {covar}"))
    yield _with_covariates(search(TALL, "--covar {covar}", permutations=0))
    yield search(Data(2000, 300, "5% missing"), method="mdrir")
    yield search(USUAL._replace(kind="1:9 classes"), "--prevalence 0.1", method="stratify")
    yield search(Data(2000, 100_000), "--require snp1", combinations=99_999)
    yield search(USUAL, "--require snp1", order=3, combinations=math.comb(999, 2))
    any_of = math.comb(100_000, 2) - math.comb(99_000, 2)
    yield search(
        Data(2000, 100_000), "--require-any {hundredth}", permutations=0, combinations=any_of
    )
    for permutations in (0, 999):
        listed = "--combinations {pairs}"
        case = search(Data(2000, 100_000), listed, permutations=permutations, combinations=N_LISTED)
        yield case.plus(fields=2 * N_LISTED)


def small_runs() -> Iterator[Case]:
    yield search(TINY)
    yield search(SMALL)
    yield search(SMALL._replace(format="csv"))
    yield search(SMALL, permutations=99_999)
    yield search(TINY, order=1, permutations=99_999)
    yield search(Data(200_000, 20))
    yield Case("plan --budget 300000 --price-ratio 0.1 --prevalence 0.05", TINY, Work(), "numpy")


def reading() -> Iterator[Case]:
    for data in (WIDE, TALL, LARGE, WIDE_CSV, TALL_CSV):
        yield search(data, "--require snp1", permutations=0, combinations=data.snps - 1)
    yield search(WIDE, "--extract {hundredth}", order=1, permutations=0, combinations=5000)
    yield search(WIDE, "--maf 0.1 --hwe 0.001", order=1, permutations=0)
    for data in (WIDE, TALL):
        work = _read(data) + Work(values=data.snps * SNP_COLUMNS)
        yield Case("inspect {geno} --out snps.tsv", data, work)


def writing() -> Iterator[Case]:
    many = {"permutations": 0, "top": MANY_ROWS}
    yield search(USUAL, **many)
    yield search(USUAL._replace(kind="one very strong SNP"), top=MANY_ROWS)
    yield search(Data(2000, 100), order=3, **many)
    yield search(Data(2000, 100_000), order=1, **many)
    yield search(Data(20_000, 500), **many)
    yield search(USUAL, out="out.parquet", **many)._replace(libraries=TABLES)
    yield search(USUAL, "--cells cells.tsv", **many).plus(values=MANY_ROWS * 9 * CELL_COLUMNS)
    yield search(USUAL, "--save-model model.zip", **many).plus(values=MANY_ROWS * COLUMNS)
    yield _with_covariates(search(USUAL, "--covar {covar}", permutations=0, top=2000), 2000)


def later() -> Iterator[Case]:
    """The commands that take the outputs of a search."""
    for top in (100, MANY_ROWS):
        scan = f"mdr {{geno}} --top {top} --permutations 99"
        before, rows = (f"{scan} --out top{top}.tsv",), Work(fields=2 * top * COLUMNS)
        yield Case(f"report top{top}.tsv", USUAL, rows, FIGURES, before)
        test = _read(USUAL) + _searched(USUAL, math.comb(USUAL.snps, 2), 99) + rows + _rows(top)
        command = f"permute {{geno}} --results top{top}.tsv --permutations 99 --out out.tsv"
        yield Case(command, USUAL, test, before=before)
        names = [f"{top}-{n + 1}.shard" for n in range(N_SHARDS)]
        shards = (f"{scan} --shard {n + 1}/{N_SHARDS} --out {name}" for n, name in enumerate(names))
        work = Work(fields=N_SHARDS * top * COLUMNS) + _rows(top)
        yield Case(f"merge {' '.join(names)} --out out.tsv", USUAL, work, before=tuple(shards))
    saving = "mdr {geno} --keep {tenth} --require snp1 --permutations 0 --save-model {stem}.mdr.zip"
    for data in (USUAL, WIDE, TALL):
        work = Work(fields=_read(data).fields, values=5 * data.samples, steps=100 * data.samples)
        command = "predict {stem}.mdr.zip {geno} --remove {tenth} --replication r.tsv --out o.tsv"
        yield Case(command, data, work, before=(saving,))
    saving = "rf {geno} --trees 20 --permutations 0 --save-model {stem}.rf.zip"
    walks = Work(values=5 * TALL.samples, steps=20 * TALL.samples * math.log2(TALL.samples))
    command = "predict {stem}.rf.zip {geno} --out out.tsv"
    yield Case(command, TALL, _read(TALL) + walks, before=(saving,))


def fits() -> Iterator[Case]:
    broad = Data(200, 100_000)
    for data, trees, permutations in ((TINY, 1000, 99), (broad, 1000, 0), (TALL, 20, 0)):
        # Each level of a tree counts every sample once for each factor tried.
        steps = trees * data.samples * math.isqrt(data.snps) * math.log2(data.samples)
        work = Work(
            steps=steps * (permutations + 1), draws=trees * data.samples * (permutations + 1)
        )
        yield _fit(f"rf --trees {trees}", data, permutations, work)
    for data, trees, permutations in ((TINY, 200, 99), (broad, 10, 0), (TALL, 10, 0)):
        # A tree of eight leaves has three levels, and sees half the samples. The first fit
        # is repeated in five inner folds.
        grown = trees * FOLDS * (permutations + 6) * data.samples
        work = Work(steps=grown / 2 * data.snps * 3, draws=grown)
        yield _fit(f"sgb --trees {trees}", data, permutations, work)
    for data, proposals in ((TINY, 20_000), (Data(2000, 100_000), 10_000), (TALL, 1000)):
        # Each proposal counts the samples once, in the fit to all samples and in that to each fold.
        work = Work(steps=proposals * 8 * (FOLDS + 1) * data.samples)
        yield _fit(f"logic --iterations {proposals}", data, 0, work)


def python() -> Iterator[Case]:
    """Each ends in DataFrames."""
    load = "mdrtool.load('{geno}')"
    cells = Work(values=MANY_ROWS * 9 * CELL_COLUMNS)
    yield Case(f"mdrtool.mdr({load}).table", SMALL, search(SMALL).work, FRAMES)
    yield Case(f"mdrtool.mdr({load}, threads=1).table", USUAL, search(USUAL).work, FRAMES)
    many = f"mdrtool.mdr({load}, top={MANY_ROWS}, permutations=0)"
    yield Case(
        f"{many}.cells", USUAL, search(USUAL, permutations=0, top=MANY_ROWS).work + cells, FRAMES
    )
    yield Case("mdrtool.inspect('{geno}')", WIDE, _read(WIDE), FRAMES)
    for data in (Data(2000, 50_000), TALL):
        calls, outcome = (
            f"np.ones(({data.samples}, {data.snps}), 'i1')",
            f"np.arange({data.samples}) % 2",
        )
        program = f"mdrtool.load({calls} * np.int8({outcome})[:, None], {outcome})"
        yield Case(program, data, Work(bytes=2 * data.samples * data.snps), FRAMES)
    data = Data(2000, 10_000, format="csv")
    program = "mdrtool.load(pd.read_csv('{geno}'), '{pheno}')"
    yield Case(program, data, _read(data) + Work(bytes=8 * data.samples * data.snps), FRAMES)


def simulating() -> Iterator[Case]:
    csv = Data(2000, 20_000, format="csv")
    for data in (TINY, Data(200, 500_000), TALL, Data(2000, 50_000, "strong LD"), csv):
        calls, lines = data.samples * data.snps, data.samples + data.snps
        written = 2 * calls if data.format == "csv" else calls / 4
        work = Work(bytes=written, values=PLINK_COLUMNS * lines, draws=calls)
        yield Case(f"simulate --out made {data.options}", data, work, "click, numpy")


def search(
    data: Data,
    options: str = "",
    method: str = "mdr",
    order: int = 2,
    permutations: int = 999,
    top: int = 100,
    out: str = "out.tsv",
    combinations: int | None = None,
) -> Case:
    """`combinations` is their number, if not all of the SNPs' are searched."""
    count = combinations or math.comb(data.snps, order)
    settings = {"order": (order, 2), "permutations": (permutations, None), "top": (top, 100)}
    typed = [f"--{name} {value}" for name, (value, usual) in settings.items() if value != usual]
    files = "{geno} {pheno}" if data.format == "csv" else "{geno}"
    command = " ".join(filter(None, [method, files, *typed, options, f"--out {out}"]))
    rows = min(top, count)
    work = _read(data) + _searched(data, count, permutations) + _rows(rows)
    return Case(command, data, work + Work(steps=rows * data.samples))


def _read(data: Data) -> Work:
    calls = data.samples * data.snps
    if data.format == "csv":
        return Work(fields=calls + 3 * data.samples)
    return Work(bytes=calls / 4, fields=PLINK_COLUMNS * (data.samples + data.snps))


def _searched(data: Data, combinations: int, permutations: int) -> Work:
    draws = permutations * data.samples
    return Work(values=permutations, draws=draws, combinations=combinations * (permutations + 1))


def _rows(count: int) -> Work:
    """In the table, and in the run record."""
    return Work(values=2 * count * COLUMNS)


def _with_covariates(case: Case, rows: int = 100) -> Case:
    """A row's test takes two fits of three steps, each a sum of squares over the samples."""
    samples, squares = case.data.samples, math.comb(N_COVARIATES + 2, 2)
    return case.plus(fields=samples * (2 + N_COVARIATES), steps=rows * 6 * samples * squares)


def _fit(command: str, data: Data, permutations: int, work: Work) -> Case:
    method, options = command.split(maxsplit=1)
    command = f"{method} {{geno}} {options} --permutations {permutations} --out out.tsv"
    return Case(command, data, _read(data) + work + _rows(100))
