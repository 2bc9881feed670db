"""A command imports only what it uses, and what was put off still works."""

import subprocess
import sys

import pytest
import sklearn

import gpuforest
from gpuforest.estimators import HOMES
from tests.cli.samples import houses

PROGRAM = """
import sys
from gpuforest.__main__ import main

for command in ("fit t.csv --target price --trees 20 --model m", "predict m t.csv --output o.csv"):
    sys.argv[1:] = [*command.split(), "--device=cpu"]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code
assert not {"pandas", "scipy.stats", "sklearn.metrics", "matplotlib"} & set(sys.modules)

from sklearn.utils import fixes
assert fixes.pd.Series([1, 2]).sum() == 3 and fixes.scipy.stats.rankdata([5, 4]).tolist() == [2, 1]
"""


@pytest.mark.skipif(sklearn.__version__.startswith("1.6."), reason="its import uses pandas")
def test_slow_imports_are_put_off():
    houses().to_csv("t.csv", index=False)
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)


def test_model_files_may_name_every_public_estimator():
    public = {name: getattr(gpuforest, name) for name in gpuforest.__all__}
    assert {name for name, one in public.items() if hasattr(one, "save")} == set(HOMES)
    assert set(public) <= set(dir(gpuforest))
