"""A pytest plugin that runs scikit-learn's own forest tests on gpuforest's classes.

python -m pytest -p tests.sklearn_suite.plugin --pyargs sklearn.ensemble.tests.test_forest
"""

import re
from collections.abc import Iterator
from unittest.mock import patch

import pytest
import sklearn.ensemble

import gpuforest
from tests.estimators.problems import FOREST_NAMES
from tests.sklearn_suite.exclusions import EXCLUSIONS

NAMES = [*FOREST_NAMES, "IsolationForest"]


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Iterator[None]:
    # Only while the tests are imported: `to_sklearn` and `estimators_` need the real classes.
    with patch.multiple(sklearn.ensemble, **{name: getattr(gpuforest, name) for name in NAMES}):
        return (yield)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        tested = {name: kind for name, kind in vars(item.module).items() if name in NAMES}
        if not tested or any(kind is not getattr(gpuforest, name) for name, kind in tested.items()):
            raise pytest.UsageError(f"{item.name} would test scikit-learn's classes.")
        for pattern, reason, detail in EXCLUSIONS:
            if re.match(pattern, item.name):
                # Strict, so that the list holds no test that would pass.
                item.add_marker(pytest.mark.xfail(reason=f"{reason.value}: {detail}", strict=True))
