"""scikit-learn's own forest tests, from its installed wheel."""

import re
import subprocess
import sys

import pytest

from tests.estimators.problems import ROOT


@pytest.mark.since("scikit-learn", "1.9")  # whose tests the exclusions name
def test_sklearns_forest_tests_pass():
    # A process of its own: the plugin swaps classes inside scikit-learn.
    options = ["-q", "-p", "no:cacheprovider", "-p", "tests.sklearn_suite.plugin"]
    command = [sys.executable, "-m", "pytest", *options]
    command += [
        "--pyargs",
        *(f"sklearn.ensemble.tests.test_{one}" for one in ("forest", "iforest")),
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-10_000:] + done.stderr
    assert int(re.findall(r"(\d+) passed", done.stdout)[-1]) > 200
