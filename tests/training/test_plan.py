"""A plan needs no estimator, and gives the same trees wherever and in whatever parts it runs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest import ExtraTreesClassifier, QuantileForestRegressor, RandomForestRegressor
from gpuforest.engines.devices import cpu_engine
from gpuforest.estimators.base import begin_fit
from gpuforest.model.forest import concatenate
from gpuforest.runtime.progress import silent
from gpuforest.training.growing import grow_trees
from gpuforest.training.plan import make_plan
from gpuforest.training.run import run_plan
from gpuforest.training.settings import Settings, request_fit
from tests.storage.samples import table

ROWS = np.arange(300)
X, Y = table(ROWS), ROWS % 5 + ROWS % 3 * 2


def test_settings_alone_give_the_estimators_fit():
    given = {"max_features": 2, "oob_score": True, "random_state": 0}
    request = request_fit(Settings(30, criterion="squared_error", **given), None, False)
    fitted = run_plan(make_plan(request, X, Y), cpu_engine(1))
    forest = RandomForestRegressor(30, **given).fit(X, Y)
    assert_array_equal(fitted.model.host_forest().splits, forest._model.host_forest().splits)
    assert fitted.scores.score == forest.oob_score_


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, QuantileForestRegressor])
def test_a_plan_travels_and_its_parts_give_the_whole(kind):
    forest = kind(5, random_state=np.random.RandomState(0))
    plan, engine = make_plan(begin_fit(forest), X, Y), cpu_engine(1)
    forest.set_params(max_depth=1)  # does not reach the plan
    sent = pickle.loads(pickle.dumps(plan))
    parts = [grow_trees(engine, sent.for_trees(part), silent) for part in (range(2), range(2, 5))]
    whole = run_plan(plan, engine).model
    joined = run_plan(plan, engine, grown=concatenate(parts)).model
    assert whole.n_leaves > 2 * 5
    assert_array_equal(joined.host_forest().splits, whole.host_forest().splits)
    assert_array_equal(joined.interval_levels, whole.interval_levels)
