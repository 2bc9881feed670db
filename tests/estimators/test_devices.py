"""Where the work runs, and where its input and output live."""

import pickle
import sys

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest import RandomForestClassifier, RandomForestRegressor
from gpuforest.engines import costs, devices
from tests.estimators.problems import amounts, classes, run_python


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.delitem(sys.modules, "gpuforest.engines.cuda.engine", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def downloads(cuda, monkeypatch):
    """The size of each array that the estimators copy to the host."""
    from gpuforest.engines.cuda.engine import CudaEngine

    sizes, to_host = [], CudaEngine.to_host
    monkeypatch.setattr(
        CudaEngine, "to_host", lambda e, a: (sizes.append(a.size), to_host(e, a))[1]
    )
    return sizes


class Foreign:
    """Another library's CUDA array, known only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_small_job_never_imports_cuda():
    script = """
        import sys, gpuforest
        print("numba" in sys.modules)
        X = [[row % 7, row % 11, row % 13, row % 17, row] for row in range(30)]
        gpuforest.RandomForestRegressor().fit(X, range(30)).predict(X * 100)
        print("cupy" in sys.modules, "gpuforest.engines.cuda" in sys.modules)
        print(gpuforest.engines.costs.is_compiled.__wrapped__().cpu)
    """
    assert run_python(script).split() == ["False"] * 3 + ["True"]


def test_without_cupy_auto_takes_the_cpu_and_cuda_says_what_to_install(no_cupy, auto_prefers_gpu):
    assert RandomForestRegressor(2).fit(*amounts(20)).device_ == "cpu"
    with pytest.raises(RuntimeError, match=r"CuPy.*gpuforest\[cuda13\]"):
        RandomForestRegressor(2, device="cuda").fit(*amounts(20))


def test_broken_engine_is_not_taken_for_a_missing_gpu(monkeypatch, auto_prefers_gpu):
    monkeypatch.setitem(sys.modules, "gpuforest.engines.cuda.engine", None)
    with pytest.raises(ImportError):
        RandomForestRegressor(2).fit(*amounts(20))


def test_absent_gpu_is_refused(cuda):
    with pytest.raises(RuntimeError, match="99"):
        RandomForestRegressor(2, device="cuda:99").fit(*amounts(20))


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign], ids=["cupy", "dlpack"])
@pytest.mark.parametrize("labels", [[0, 1, 2], [-3.0, 0.0, 4.0], [-(2**40), 0, 2**40]], ids=str)
def test_gpu_input_gives_gpu_output_with_no_trip_to_the_host(downloads, wrap, labels):
    import cupy

    X, y = classes(40)
    y = np.array(labels)[y]
    on_gpu = wrap(cupy.asarray(X))
    for Forest, methods in [
        (RandomForestClassifier, ["predict", "predict_proba", "apply"]),
        (RandomForestRegressor, ["predict"]),
    ]:
        forest = Forest(2, random_state=0).fit(on_gpu, wrap(cupy.asarray(y)))
        assert forest.device_ == "cuda:0"
        on_cpu = Forest(2, random_state=0, device="cpu").fit(X, y)
        for method in methods:
            found = getattr(forest, method)(on_gpu)
            assert_array_equal(found.get(), getattr(on_cpu, method)(X), strict=True)
    assert max(downloads) <= 8  # which labels occur, and nothing else


def test_remaining_methods_take_gpu_input(cuda):
    import cupy

    X, y = classes(40)
    weights = np.arange(40) % 3
    on_gpu = [cupy.asarray(array) for array in (X, y, weights)]
    classifier = RandomForestClassifier(2, class_weight="balanced", random_state=0)
    expected = classifier.fit(X, y, weights).score(X, y, weights)
    assert classifier.fit(*on_gpu).score(*on_gpu) == expected
    assert classifier.fit(X, *on_gpu[1:]).score(X, y, weights) == expected
    shares = np.exp(classifier.predict_log_proba(on_gpu[0]).get())
    np.testing.assert_allclose(shares, classifier.predict_proba(X))
    named = classifier.fit(on_gpu[0], np.array(["a", "b", "c"])[y], weights).predict(on_gpu[0])
    assert_array_equal(named, classifier.predict(X), strict=True)
    regressor = RandomForestRegressor(2, random_state=0).fit(X, y)
    both = [array.get() for array in regressor.predict(on_gpu[0], return_std=True)]
    assert_array_equal(both, regressor.predict(X, return_std=True))
    assert regressor.score(*on_gpu) == regressor.score(X, y, weights)


def test_gpu_input_is_refused_on_another_gpu(cuda):
    import cupy

    X, y = amounts(20)
    with pytest.raises(ValueError, match="X is on cuda:0, but device='cuda:1'"):
        RandomForestRegressor(2, device="cuda:1").fit(cupy.asarray(X), y)


def test_a_trimmed_forest_and_its_importances_are_made_on_the_gpu(downloads, cuda):
    X, y = amounts(200)
    params = {"max_leaf_nodes": 6, "ccp_alpha": 1e-3, "random_state": 0}
    forest = RandomForestRegressor(3, device=cuda, **params).fit(X, y)
    expected = RandomForestRegressor(3, device="cpu", **params).fit(X, y).feature_importances_
    assert_array_equal(forest.feature_importances_, expected)
    assert downloads == [X.shape[1]]


def test_forest_stays_on_the_gpu_until_the_host_asks(downloads):
    X, y = amounts(40)
    forest = RandomForestRegressor(2, device="cuda").fit(X, y)
    forest.set_params(device="auto").predict(X[:3])
    assert downloads == [3]
    assert forest.feature_importances_.argmax() == 0
    assert downloads == [3, X.shape[1]]
    forest.export_text()
    copied = len(downloads)
    pickle.dumps(forest)
    assert 2 < copied == len(downloads)


def test_model_pickled_on_a_gpu_predicts_without_cupy(cuda, tmp_path):
    import cupy

    X, y = classes(40)
    forest = RandomForestClassifier(20, max_depth=2, oob_score=True, leaf_smoothing=1, device=cuda)
    forest.set_params(random_state=0).fit(cupy.asarray(X), cupy.asarray(y))
    (tmp_path / "model").write_bytes(pickle.dumps((forest, X, forest.predict_proba(X))))
    script = """
        import pickle, sys, pytest
        sys.modules["cupy"] = None
        forest, X, expected = pickle.load(open(sys.argv[1], "rb"))
        with pytest.warns(RuntimeWarning, match="Predicting on the CPU"):
            assert (forest.predict_proba(X) == expected).all()
        print(forest.device_)
    """
    assert run_python(script, tmp_path / "model") == "cuda:0"


def test_threads_are_counted_as_in_joblib(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert devices.count_threads(None) == joblib.cpu_count()
    for n_jobs in (1, 3, -1, -2, -1000):
        assert devices.count_threads(n_jobs) == joblib.effective_n_jobs(n_jobs)
    shares = joblib.Parallel(2)(joblib.delayed(devices.count_threads)(None) for _ in range(2))
    assert shares == [max(joblib.cpu_count() // 2, 1)] * 2
    n_workers = joblib.Parallel(2)(joblib.delayed(costs.count_workers)() for _ in range(2))
    assert n_workers == [joblib.cpu_count() // shares[0]] * 2


@pytest.mark.gpu
def test_the_cpu_engine_reads_rows_that_are_on_a_gpu():
    import cupy

    X, y = amounts(200)
    expected = RandomForestRegressor(3, random_state=0, device="cpu").fit(X, y).predict(X)
    forest = RandomForestRegressor(3, random_state=0, device="cpu")
    forest.fit(cupy.asarray(X), cupy.asarray(y))
    assert forest.device_ == "cpu"
    assert_array_equal(cupy.asnumpy(forest.predict(cupy.asarray(X))), expected)
