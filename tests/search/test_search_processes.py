"""What only a real process shows: other CPUs, signals, pipes, terminals and full disks."""

import os
import platform
import pty
import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from studies import draw

import mdrtool

_ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(mdrtool.__file__).parents[1])}
_HASWELL = ("avx", "avx2", "bmi", "bmi2", "fma", "lzcnt", "popcnt", "sse4.2")
_CPUS = {"haswell": _HASWELL, "generic": ()}


@contextmanager
def started(*arguments, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    command = [sys.executable, "-m", "mdrtool", *map(str, arguments)]
    with subprocess.Popen(command, env=_ENVIRONMENT | (env or {}), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(*arguments, **options):
    with started(*arguments, **options) as process:
        out, err = process.communicate()
        return process.returncode, out, err


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def screened(csv):
    """A search that is large enough for both screens, with unequal folds and missing calls."""
    draw(1, 133, 204, 250, missing=0.02).write(csv)
    return ["mdr", csv, "--order", "1-2", "--permutations", 70, "--cells", "cells.tsv"]


@pytest.mark.usefixtures("engine")
def test_output_bytes_do_not_depend_on_threads(cli, screened):
    draw(1, 133, 204, 40, missing=0.02).write()
    assert cli(*screened, "--threads", 1, "--out", "out.tsv.gz").status == 0
    expected = files()
    for threads in (2, 7):
        assert cli(*screened, "--threads", threads, "--out", "out.tsv.gz").status == 0
        assert files() == expected


@pytest.mark.long
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these CPUs are x86")
@pytest.mark.parametrize("cpu", _CPUS)
def test_output_bytes_do_not_depend_on_the_cpu(cli, screened, cpu):
    if not all(llvm.get_host_cpu_features().get(feature) for feature in _CPUS[cpu]):
        pytest.skip(f"this CPU cannot run code for {cpu}")
    assert cli(*screened, "--out", "out.tsv").status == 0
    expected, features = files(), ",".join(f"+{feature}" for feature in _CPUS[cpu])
    env = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    status, _, err = finished(*screened, "--out", "out.tsv", env=env)
    assert status == 0, err
    assert files() == expected


def test_an_endless_search_warns_at_once_and_ctrl_c_leaves_earlier_output(csv):
    draw(1, 50, 50, 4000).write(csv)
    Path("out.tsv").write_text("earlier")
    before = files()
    with started("mdr", csv, "--order", 4, "--out", "out.tsv", "--quiet") as process:
        warning = next(line for line in process.stderr if "two values" not in line)
        assert re.match(r"Warning: This would take about [\d,]+ (days|years)\.", warning)
        assert "--extract" in warning
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert process.stderr.read().strip() == "Interrupted."
    assert files() == before


def test_a_closed_pipe_is_success_and_loses_no_file(csv):
    with started("mdr", csv, "--cells", "cells.tsv") as process:
        process.stdout.close()
        assert process.wait() == 0
        assert "\nBest model: f0,f5" in process.stderr.read()
    assert len(Path("cells.tsv").read_text().splitlines()) == 1 + 15 * 9


def test_a_full_disk_leaves_every_earlier_output_intact(cli, csv):
    """A limit on file size stands in for the disk. The table fits under it, but not the record."""
    assert cli("mdr", csv, "--out", "out.tsv", "--seed", 1).status == 0
    before, limit = files(), (resource.RLIMIT_FSIZE, (3000, 3000))
    assert len(before["out.tsv"]) < 2500 < 3500 < len(before["out.tsv.run.json"])
    env = {"PYTHONDONTWRITEBYTECODE": "1"}  # which the limit would cut short
    status, _, err = finished(
        "mdr", csv, "--out", "out.tsv", env=env, preexec_fn=lambda: resource.setrlimit(*limit)
    )
    assert status == 1
    assert err.splitlines()[-1].startswith("Error: Cannot write out.tsv.run.json: File too large")
    assert files() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device is always full")
def test_a_full_standard_output_is_an_error(csv):
    with Path("/dev/full").open("w") as full:
        status, _, err = finished("mdr", csv, "--permutations", 0, stdout=full)
    assert status == 1
    assert "No space left" in err.splitlines()[-1]


@pytest.mark.parametrize("options", ["--cells out.tsv", "--record /dev/stdout"])
def test_no_other_output_goes_where_the_table_is_redirected(csv, options):
    with Path("out.tsv").open("w") as redirected:
        status, _, err = finished("mdr", csv, *options.split(), stdout=redirected)
    assert status == 2
    assert "also standard output" in err


def test_a_terminal_gets_a_bar_and_standard_output_only_the_table(cli, csv):
    ours, theirs = pty.openpty()
    shown = b""
    with started("mdr", csv, stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        # Linux ends a terminal's output with an error.
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        assert process.stdout.read() == cli("mdr", csv).out
    assert re.search(r"━.*100%.* left", shown.decode())
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor is back"


def test_help_and_tsv_output_do_without_the_heavy_libraries(csv):
    def imported(*arguments):
        status, _, err = finished(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert status == 0
        return set(re.findall(r"\| +(\w+)$", err, re.MULTILINE))

    assert imported("mdr", "--help") & {"click", "numpy", "numba", "rich"} == {"click"}
    assert imported("mdr", csv) & {"numba", "pandas", "pyarrow", "rich"} == {"numba"}
