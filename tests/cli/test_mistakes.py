"""A mistake gets one line and a non-zero exit, and costs no file. `refused` checks all three."""

import errno
import gc
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import gpuforest
from tests.cli.samples import houses
from tests.conftest import has_gpu

FIT = "fit train.csv --target price --trees 20 --model m"
PREDICT = "predict m new.csv --output out.csv"


@pytest.fixture(autouse=True)
def _earlier_run(_own_folder):
    train = houses()
    train.assign(same="a", key=[f"k{i}" for i in range(60)]).to_csv("train.csv", index=False)
    train.to_csv("new.csv", index=False)
    train.drop(columns=["rooms", "town"]).to_csv("narrow.csv", index=False)
    gpuforest.RandomForestRegressor(2).fit(train.iloc[:, :-1], train["price"]).save("m")
    for name in ("out.csv", "out.xlsx", "r.html", "junk.xlsx", "junk.xls", "junk.parquet"):
        Path(name).write_text("earlier contents")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv --target price --model m", "does not exist"),
        ("fit . --target price --model m", "is a directory"),
        ("fit train.csv --model m", "Missing option '--target'"),
        ("fit junk.xlsx --target price --model m", "cannot be read as a workbook"),
        ("fit junk.xls --target price --model m", "cannot be read as a workbook"),
        ("fit junk.parquet --target price --model m", "cannot be read as Parquet"),
        ("train", "No such command"),
        (f"{FIT} --tree 5", "--trees"),
        (f"{FIT} --trees 0", "--trees"),
        (f"{FIT} --max-features most", "max_features"),
        (f"{FIT} --criterion gini", "criterion"),
        (f"{FIT} --voting hard", "--voting is for classification"),
        (f"{FIT} --device tpu", "'auto', 'cpu', 'cuda'"),
        (f"{FIT} --encoding klingon", "not a known text encoding"),
        (f"{FIT} --separator ab", "one ASCII character"),
        (f"{FIT} --target prices", "Did you mean 'price'?"),
        (f"{FIT} --ignore colour", "no column 'colour'"),
        (f"{FIT} --target listed", "holds dates"),
        (f"{FIT} --target same", "'a' in every row"),
        (f"{FIT} --target key", "as an ID would"),
        (f"{FIT} --target town --task regression", "is not a number"),
        (f"{FIT} --test narrow.csv --report r.html", "narrow.csv has no column 'rooms', 'town'"),
        (f"{FIT} --model absent/m", "cannot write in"),
        (f"{FIT} --report absent/r.html", "cannot write in"),
        (f"{FIT} --model new.csv", "named like a table"),
        (f"{FIT} --model both --report ./both", "would overwrite"),
        ("predict new.csv m --output out.csv", "new.csv"),
        ("predict m narrow.csv --output out.csv", "no column 'rooms', 'town'"),
        ("predict m new.csv --output out.xls", "must end in"),
        ("predict m new.csv --output m", "would overwrite"),
        (f"{PREDICT} --probabilities", "needs a classifier"),
    ],
)
def test_a_mistake_gets_its_cause(refused, command, cause):
    assert cause in refused(command)


@pytest.mark.parametrize(
    "spelling", ["{}", "./{}", "{cwd}/{}", "sub/../{}", "absent/../{}", "here/{}", "soft", "hard"]
)
@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("predict m new.csv --output", "new.csv"),
        (f"{FIT} --model", "train.csv"),
        (f"{FIT} --test new.csv --report", "new.csv"),
    ],
)
def test_no_spelling_of_a_path_overwrites_an_input(refused, tmp_path, command, table, spelling):
    os.mkdir("sub")
    os.symlink("sub/..", "here")
    os.symlink(table, "soft")
    os.link(table, "hard")
    path = spelling.format(table, cwd=tmp_path)
    assert f"would overwrite {table}" in refused(f"{command} '{path}'")


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("command", [FIT, PREDICT, "predict m new.csv --output out.xlsx"])
def test_a_run_that_fails_while_writing_keeps_the_earlier_file(
    refused, monkeypatch, command, fault
):
    def fail(descriptor):
        raise fault

    monkeypatch.setattr(os, "fsync", fail)
    assert re.search("No space left|Interrupted", refused(command))


def test_a_model_that_cannot_be_saved_leaves_the_earlier_report(refused, monkeypatch):
    def fail(forest, path):
        raise OSError(errno.ENOSPC, "No space left", "m")

    monkeypatch.setattr(gpuforest.RandomForestRegressor, "save", fail)
    assert refused(f"{FIT} --report r.html") == "Error: m: No space left."


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder for temporary files, which `refused` then watches too."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setenv("TMPDIR", tempfile.tempdir)
    yield
    assert not os.listdir(tmp_path / "scratch")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("command", "room", "named"),
    [
        (FIT, 3000, "m: "),
        (f"{FIT} --trees 2 --max-depth 1 --report r.html", 20_000, "r.html: "),
        (PREDICT, 1000, "out.csv: "),
        ("predict m new.csv --output out.tsv", 1000, "out.tsv: "),
        ("predict m new.csv --output out.parquet", 1000, "out.parquet: "),
        ("predict m new.csv --output out.xlsx", 1000, "TMPDIR"),  # while the rows are written
        ("predict m new.csv --output out.xlsx", 19_000, "TMPDIR"),  # while they are packed
    ],
)
@pytest.mark.posix
def test_a_full_disk_gets_one_line_and_leaves_nothing(refused, scratch, command, room, named):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        line = refused(command)
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert named in line
    assert "File too large" in line


@pytest.mark.posix
@pytest.mark.parametrize("during", ["zipfile.ZipFile.write", "m.gc.set_threshold"])
def test_sigterm_gets_one_line_and_leaves_nothing(scratch, during):
    before = sorted(os.listdir())
    script = (
        "import os, signal, zipfile, gpuforest.__main__ as m;"
        f"{during} = lambda *_: os.kill(os.getpid(), signal.SIGTERM); m.main()"
    )
    done = run_python("-c", script, "predict", "m", "new.csv", "--output", "out.xlsx")
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, "Error: Stopped by SIGTERM.\n")
    assert sorted(os.listdir()) == before
    assert Path("out.xlsx").read_text() == "earlier contents"


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_a_missing_gpu_is_explained(cli, refused):
    assert re.search("GPU +none usable. .*(CuPy|CUDA)", cli("info").out)
    assert re.search("CuPy|CUDA", refused(f"{FIT} --device cuda"))


def test_info_names_the_versions_and_the_gpu(cli, cuda):
    out, _ = cli("info")
    assert re.search(f"gpuforest +{gpuforest.__version__}", out)
    assert re.search(r"GPU +\w.* \(cuda:0\)", out)


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_the_module_runs_as_a_program():
    done = run_python("-m", "gpuforest", "predict", "m", "narrow.csv", "--output", "out.csv")
    assert done.returncode == 1
    assert re.fullmatch("Error: narrow.csv has no column .*\n", done.stderr)


def test_without_the_extra_the_command_says_what_to_install():
    script = "import sys; sys.modules['click'] = None; import gpuforest.__main__ as m; m.main()"
    done = run_python("-c", script)
    assert done.returncode == 1
    assert re.fullmatch(r'Error: .* click\. .*pip install "gpuforest\[cli\]"\n', done.stderr)
