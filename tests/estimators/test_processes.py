"""Seeds, threads, forks, interruptions and memory."""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.training import run as running
from tests.estimators.problems import amounts, classes, run_python


def test_one_seed_gives_one_forest_in_any_process_with_any_threads(device, size):
    X, y = amounts(size(5000, 40))
    n_trees = size(20, 3)
    script = f"""
        import joblib, gpuforest
        from tests.estimators.problems import amounts
        X, y = amounts({len(X)})
        forest = gpuforest.RandomForestRegressor({n_trees}, random_state=5, n_jobs=2, device="cpu")
        print(joblib.hash(forest.fit(X, y).predict(X)))
    """
    forest = RandomForestRegressor(n_trees, random_state=5, n_jobs=1, device=device).fit(X, y)
    assert run_python(script) == joblib.hash(forest.predict(X))


def test_no_seed_gives_different_forests(device):
    X, y = amounts(40)
    forest = RandomForestRegressor(2, device=device)
    assert not np.array_equal(forest.fit(X, y).predict(X), forest.fit(X, y).predict(X))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.posix
def test_forked_child_predicts_and_fits(device, auto_prefers_gpu):
    X, y = amounts(40)
    expected = RandomForestRegressor(4, random_state=0, device="cpu").fit(X, y).predict(X)
    forest = RandomForestRegressor(4, random_state=0, n_jobs=2, device=device).fit(X, y)

    def in_child():
        forest.set_params(device="auto")
        assert_array_equal(forest.predict(X), expected)
        assert_array_equal(forest.fit(X, y).predict(X), expected)
        if device == "cuda":
            assert forest.device_ == "cpu"
            with pytest.raises(RuntimeError, match="spawn"):
                forest.set_params(device="cuda").fit(X, y)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(timeout=120)
    assert child.exitcode == 0


def test_grid_search_in_two_processes(fast_device):
    X, y = classes(200)
    forest = RandomForestClassifier(10, random_state=0, device=fast_device).fit(X, y)
    one, two = (
        GridSearchCV(forest, {"max_depth": [1, 4]}, cv=2, n_jobs=n_jobs).fit(X, y).cv_results_
        for n_jobs in (1, 2)
    )
    assert_array_equal(two["mean_test_score"], one["mean_test_score"])


def test_predict_from_eight_threads(fast_device):
    X, y = classes(4000)
    forest = RandomForestClassifier(20, leaf_smoothing=1, random_state=0, device=fast_device)
    expected = forest.fit(X, y).predict_proba(X)
    # A new copy, so that the threads also race to fill its caches.
    forest = pickle.loads(pickle.dumps(forest))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(forest.predict_proba, np.array_split(X, 64)))
    assert_array_equal(np.concatenate(found), expected)


def test_memory_stays_flat_over_100_refits(fast_device):
    X, y = amounts(4000)
    forest = RandomForestRegressor(8, max_features=1, device=fast_device)

    def used_after(n_fits):
        for _ in range(n_fits):
            forest.fit(X, y).predict(X[:10])
        gc.collect()
        if fast_device == "cpu":
            return psutil.Process().memory_info().rss
        import cupy

        return cupy.get_default_memory_pool().used_bytes()

    settled = used_after(10)
    assert used_after(100) - settled < 10 * len(pickle.dumps(forest))


@pytest.mark.posix
def test_ctrl_c_answers_at_once_and_leaves_the_earlier_fit(fast_device, request):
    X, y = amounts(200_000)
    forest = RandomForestRegressor(2, max_depth=12, device=fast_device).fit(X, y)
    expected = forest.predict(X[:100])
    ctrl_c = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    request.addfinalizer(ctrl_c.cancel)
    ctrl_c.start()
    started = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        forest.set_params(n_estimators=100_000, max_depth=6).fit(X, -y)
    assert time.perf_counter() - started < 2.5
    assert len(forest) == 2
    assert_array_equal(forest.predict(X[:100]), expected)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize("step", ["grow_trees", "trace_out_of_bag"])
def test_running_out_of_memory_changes_nothing(device, monkeypatch, step):
    def run_out(*_):
        raise MemoryError

    X, y = classes(40)
    fitted = RandomForestClassifier(2, oob_score=True, device=device).fit(X, y)
    unfitted = RandomForestClassifier(2, oob_score=True, device=device)
    before = joblib.hash(fitted)
    monkeypatch.setattr(running, step, run_out)
    for forest in (fitted, unfitted):
        with pytest.raises(MemoryError):
            forest.fit(X[:, :2], y > 0)
    assert joblib.hash(fitted) == before
    with pytest.raises(NotFittedError):
        unfitted.predict(X)


def test_memory_mapped_model_predicts(tmp_path):
    X, y = classes(200)
    forest = RandomForestClassifier(5, max_depth=4).fit(X, y)
    joblib.dump(forest, tmp_path / "model")
    opened = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(opened.predict_proba(X), forest.predict_proba(X))
    assert_array_equal(opened.feature_importances_, forest.feature_importances_)
