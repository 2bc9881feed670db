"""The forms of y, refusals, files, and the same bits on every device."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.utils.estimator_checks import check_estimator

import gpuforest
from gpuforest import ModelFileError, RandomSurvivalForest
from gpuforest.engines.devices import to_host
from gpuforest.estimators.common.saving import describe_estimator
from gpuforest.storage.container import write_document
from tests.sklearn_suite.test_checks import BOOTSTRAP_FAILS
from tests.training.survival.cases import cohort, outcomes, raw_cohort

FORMS = {
    "time first": lambda y: y[["days", "died"]],
    "array": lambda y: np.c_[y["died"], y["days"]],
    "pairs": lambda y: [(days, died) for died, days in y.tolist()],
    "pandas": lambda y: pd.DataFrame({"t": y["days"], "e": y["died"]}).convert_dtypes(),
    "polars": lambda y: pl.DataFrame({"e": y["died"].astype(int), "t": y["days"].copy()}),
    "arrow": lambda y: pa.table({"e": y["died"].copy(), "t": y["days"].astype(int)}),
}


def answers(forest, X):
    few = {"return_array": True, "times": [20, 3]}
    found = [
        forest.predict(X),
        forest.predict_survival_function(X[:40], return_array=True),
        forest.predict_cumulative_hazard_function(X[:9], return_array=True),
        forest.predict_survival_function(X, **few),
    ]
    fitted = {name: value for name, value in vars(forest).items() if name.endswith("_")}
    return list(map(to_host, found)), fitted | {"device_": None}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_y_gives_the_same_forest(form):
    X, y = cohort(100)
    one, other = (RandomSurvivalForest(2, random_state=0).fit(X, e) for e in (y, FORMS[form](y)))
    assert_equal(answers(one, X), answers(other, X))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        (np.arange(4.0), r"two columns. Got shape \(4,\)"),
        (pd.DataFrame({"a": [1] * 4, "b": 1, "c": 1}), r"Got the columns \['a', 'b', 'c'\]"),
        (pd.DataFrame({"time": [5, 6, 7, 8], "status": [1, 2, 2, 1]}), "2 in row 1 .* 'status'"),
        (outcomes([1] * 4, [3, -2, 1, 4]), "-2 in row 1 of its column 'days'"),
        (outcomes([1] * 4, [3, 2, np.nan, 4]), "nan in row 2 of its column 'days'"),
        (pd.DataFrame({"e": ["dead"] * 4, "t": 5}), "'e' of y must hold a number"),
        (pd.DataFrame({"e": 1, "t": pd.to_timedelta(range(4), "D")}), "number of days"),
        (outcomes([0] * 4, [1, 2, 3, 4]), "All samples are censored"),
        (outcomes([1] * 3, [1, 2, 3]), "X has 4 rows and y has 3"),
    ],
)
def test_a_bad_y_is_named_and_leaves_the_earlier_fit_whole(y, message):
    X, good = cohort(50)
    forest = RandomSurvivalForest(2, random_state=0).fit(X, good)
    before = answers(forest, X)
    with pytest.raises(ValueError, match=message):
        forest.fit(X[:4], y)
    assert_equal(answers(forest, X), before)


def test_bad_times_are_refused():
    X, y = cohort(50)
    predict = RandomSurvivalForest(2).fit(X, y).predict_survival_function
    for times in [-1], [np.nan], [[1, 2]], np.array([1], "m8[D]"):
        with pytest.raises(ValueError, match="times"):
            predict(X, times=times)
    with pytest.raises(TypeError, match="Pass times by name"):
        predict(X, [30, 365])


class _Uncensored(RandomSurvivalForest):
    """scikit-learn's checks pass one number for each sample."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._with_events(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self._with_events(y))

    def _with_events(self, y):
        return y if y is None else [(True, abs(one) + 2) for one in np.asarray(y).ravel()]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    check_estimator(_Uncensored(3), expected_failed_checks=BOOTSTRAP_FAILS)


def test_files_and_pickles_give_the_same_answers(tmp_path):
    X, y = raw_cohort(200)
    forest = RandomSurvivalForest(20, oob_score=True, random_state=0).fit(X, y)
    forest.save(tmp_path / "forest")
    for copy in gpuforest.load(tmp_path / "forest"), pickle.loads(pickle.dumps(forest)):
        assert copy.get_params() == forest.get_params()
        assert_equal(answers(copy, X), answers(forest, X))


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("steps", lambda steps: steps | 63),
        ("steps", lambda steps: steps[::-1].copy()),
        ("steps", lambda steps: steps[1:]),
        ("steps", np.negative),
        ("times", lambda times: times[::-1].copy()),
        ("is_event", np.zeros_like),
    ],
)
def test_a_file_with_impossible_hazards_is_refused(tmp_path, member, change):
    document = describe_estimator(RandomSurvivalForest(2, random_state=0).fit(*cohort(100)))
    document["hazards"][member] = change(document["hazards"][member])
    write_document(tmp_path / "forest", document)
    with pytest.raises(ModelFileError, match=member):
        gpuforest.load(tmp_path / "forest")


def test_the_other_methods_explain_and_export_the_risk():
    X, y = cohort(200)
    forest = RandomSurvivalForest(3, random_state=0).fit(X, y)
    risks = forest.predict(X)
    assert_allclose(forest.shap_values(X).sum(axis=1) + forest.expected_value_, risks, atol=1e-9)
    assert_allclose(forest.to_sklearn().predict(X), risks)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize("is_raw", [False, True])
def test_every_device_gives_the_same_bits(cuda, size, is_raw):
    """Over 1,024 rows, a block studies the root. Real weights make the sums wide."""
    import cupy

    n_rows = size(30_000, 1100 if is_raw else 400)
    X, y = raw_cohort(n_rows) if is_raw else cohort(n_rows)
    y["days"] += is_raw * np.arange(n_rows) / n_rows  # so that there are more times than bins
    weights = np.random.default_rng(0).lognormal(size=n_rows) if is_raw else None
    settings = {"oob_score": True, "random_state": 0}
    if is_raw:
        settings |= {"bootstrap": False, "max_samples": 0.98, "min_samples_leaf": 8}
    on_cpu = RandomSurvivalForest(size(20, 2), device="cpu", **settings).fit(X, y, weights)
    rows = X if is_raw else cupy.asarray(X)
    on_gpu = RandomSurvivalForest(size(20, 2), device=cuda, **settings).fit(rows, y, weights)
    assert isinstance(on_gpu.predict_survival_function(rows[:2], True), cupy.ndarray) != is_raw
    assert_equal(answers(on_gpu, rows), answers(on_cpu, X))
    assert_array_equal(
        to_host(on_gpu.oob_survival_function(rows, y, times=9)),
        on_cpu.oob_survival_function(X, y, times=9),
    )
    assert_equal(tuple(on_gpu._model.host_hazards()), tuple(on_cpu._model.host_hazards()))
    found, expected = (
        one.permutation_importance(X[:99], y[:99], n_repeats=1, random_state=0).importances
        for one in (on_gpu, on_cpu)
    )
    assert_array_equal(found, expected)


def test_a_gpu_with_no_room_for_the_hazards_streams_them(cuda, monkeypatch):
    from gpuforest.engines.cuda.engine import CudaEngine

    X, y = cohort(400)
    expected = answers(RandomSurvivalForest(2, device="cpu", random_state=0).fit(X, y), X)
    monkeypatch.setattr(CudaEngine, "has_room", lambda engine, n_bytes: False)
    forest = RandomSurvivalForest(2, device=cuda, random_state=0).fit(X, y)
    assert_equal(answers(forest, X), expected)


@pytest.mark.parametrize("has_room", [True, False])
def test_a_tree_that_drew_no_event_predicts_none(cuda, monkeypatch, has_room):
    from gpuforest.engines.cuda.engine import CudaEngine

    monkeypatch.setattr(CudaEngine, "has_room", lambda engine, n_bytes: has_room)
    X, y = cohort(400)
    forest = RandomSurvivalForest(1, device=cuda, random_state=0)
    y["died"] = ~np.isin(np.arange(400), forest.fit(X, y).estimators_samples_[0])
    assert not forest.fit(X, y).predict(X).any()
    assert (forest.predict_survival_function(X[:3], return_array=True) == 1).all()
    assert not pickle.loads(pickle.dumps(forest)).predict_cumulative_hazard_function(X[:1])[0](50)
