import ast
import runpy
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
RELEASE = "5ee55c6"  # 0.1.0


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_every_example_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=EXAMPLES, encoding="utf-8")


def test_the_examples_of_the_last_release_run_unchanged(tmp_path, monkeypatch):
    """Those whose code is still in examples/ have run above."""
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=EXAMPLES).returncode:
        pytest.skip("needs the repository's history")
    monkeypatch.chdir(tmp_path)
    current = {ast.dump(ast.parse(path.read_bytes())) for path in EXAMPLES.glob("*.py")}
    names = git("ls-tree", "--name-only", RELEASE).split()
    assert len(names) == 6
    for name in names:
        code = git("show", f"{RELEASE}:./{name}")
        if ast.dump(ast.parse(code)) not in current:
            Path(name).write_text(code, encoding="utf-8")
            runpy.run_path(name, run_name="__main__")


def test_the_id3_forest_learns_the_loan_rule():
    example = runpy.run_path(str(EXAMPLES / "id3_loans.py"))
    assert example["accuracy"] > 0.85  # the commonest decision alone gets 0.4
