"""`python -m bench` reports every failure, keeps its time limit, and stands apart from tests."""

import re
from pathlib import Path

from tests.bench.conftest import rows

ROOT = Path(__file__).parents[2]


def test_it_carries_on_past_a_failed_case_and_writes_as_it_goes(bench, tmp_path):
    # There is no flights file in tmp_path, so that case fails.
    arguments = "host:flights,small huge --rehearse cpu --scale 0.001 --trees 2 --in-process --out"
    printed = bench(arguments, tmp_path, "--data", tmp_path, fails=True)
    assert "FAILED: FileNotFoundError" in rows(printed, "flights")[0][1]
    assert len(rows(printed, "50k x 128, 2 classes")) == 3
    assert "2,200,000 cells: learnt" in printed
    assert (tmp_path / "report.md").read_text() == printed
    assert "Traceback" in (tmp_path / "run.log").read_text()


def test_a_comparison_is_stopped_at_the_limit(bench):
    printed = bench("categories huge --seconds 5", fails=True)
    assert "ran out of time" in rows(printed, "categories")[0][1]
    assert "no time was left" in rows(printed, "huge")[0][1]


def test_an_unknown_case_lists_the_known_ones(bench):
    printed = bench("parity:? --in-process", fails=True)
    assert "The cases are: binary, multiclass, regression" in printed


def test_the_help_lists_every_comparison_that_the_docs_name(bench):
    listed = set(re.findall(r"^  ([a-z][\w-]+)  ", bench("--help"), re.M))
    docs = "".join(path.read_text("utf-8") for path in (ROOT / "docs").rglob("*.md"))
    commands = re.findall(r"python -m bench((?: [a-z][\w:,-]*)+)", docs)
    named = {name.partition(":")[0] for command in commands for name in command.split()}
    assert {"gpu", "cpu"} <= named <= listed


def test_the_tests_and_the_benchmarks_do_not_import_each_other():
    for folder, other in [("tests", "bench"), ("bench", "tests"), ("emulator", "(bench|tests)")]:
        for path in (ROOT / folder).rglob("*.py"):
            assert not re.search(rf"^\s*(from|import) {other}\b", path.read_text("utf-8"), re.M), (
                path
            )
