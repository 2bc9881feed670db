"""When a call returns, the GPU has finished: inputs may go, and any stream may read the results."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuforest
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor

ARGUMENTS = {
    "features": 0,
    "grid_resolution": 3,
    "quantiles": [0.5],
    "n_repeats": 1,
    "return_std": True,
}


def data(n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, 3), np.float32)
    return X, (X[:, 0] + X[:, 1] > 0).astype(np.float32)


@pytest.fixture
def lend(request, cuda):
    """Make a temporary of another library: memory that its own stream reuses once it is dropped."""
    if request.node.get_closest_marker("emulated"):
        from emulator.foreign import ForeignArray

        return ForeignArray
    import cupy

    class OnItsOwnStream:
        stream = cupy.cuda.Stream(non_blocking=True)

        def __init__(self, values):
            with self.stream:
                self.array = cupy.asarray(values)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

        def __dlpack__(self, **options):
            with self.stream:
                return self.array.__dlpack__(**options)

    return OnItsOwnStream


def methods_that_read_rows():
    """Found by their signatures, so that a new method is tested too."""
    for kind in (RandomForestClassifier, RandomForestRegressor, QuantileForestRegressor):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_") and "X" in inspect.signature(method).parameters:
                yield pytest.param(kind, name, id=f"{kind.__name__}.{name}")


def call(forest, name, X, y):
    method, given = getattr(forest, name), {"X": X, "y": y, "random_state": 0, **ARGUMENTS}
    wanted = inspect.signature(method).parameters
    if "quantiles" in wanted:  # a quantile forest's predict takes one of the two
        del given["return_std"]
    return method(**{key: value for key, value in given.items() if key in wanted})


def numbers(result, X):
    """Return any method's result as a list of host arrays, read on the current stream."""
    if isinstance(result, tuple):
        return [array for part in result for array in numbers(part, X)]
    if hasattr(result, "fit"):
        return [pickle.loads(pickle.dumps(result)).set_params(device="cpu").predict(X)]
    if hasattr(result, "base_values"):  # a shap.Explanation
        return [result.values, result.base_values, result.data]
    if isinstance(result, dict):
        return [result["importances" if "importances" in result else "average"]]
    return [next((getattr(result, n)() for n in ("get", "toarray") if hasattr(result, n)), result)]


@pytest.mark.parametrize("on_device", [False, True], ids=["host", "foreign"])
@pytest.mark.parametrize(("kind", "name"), list(methods_that_read_rows()))
def test_no_method_leaves_work_running(cuda, lend, size, kind, name, on_device):
    import cupy

    X, y = data(size(2000, 24))
    forest = kind(2, max_depth=size(12, 2), random_state=0, device="cpu").fit(X, y)
    expected = numbers(call(forest, name, X, y), X)
    place = lend if on_device else np.asarray
    with cupy.cuda.Stream(non_blocking=True) as stream:
        result = call(forest.set_params(device=cuda), name, place(X), place(y))
        assert stream.done
    for found, wanted in zip(numbers(result, X), expected, strict=True):
        assert_allclose(found, wanted, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["apply", "predict"])
def test_an_input_may_be_overwritten_as_soon_as_the_call_returns(cuda, lend, size, name):
    import cupy

    X, y = data(size(1_000_000, 24))
    forest = RandomForestRegressor(size(50, 2), max_depth=size(14, 2), random_state=0, device=cuda)
    expected = numbers(call(forest.fit(X[:100_000], y[:100_000]), name, X, y), X)
    rows = cupy.asarray(X)
    result = call(forest, name, rows, y)
    with cupy.cuda.Stream(non_blocking=True) as other:
        rows.fill(9)
    other.synchronize()
    assert_array_equal(numbers(result, X), expected)


def test_a_forest_is_whole_when_fit_returns(cuda, size, tmp_path):
    import cupy

    X, y = data(size(500_000, 24))
    forest = RandomForestRegressor(size(100, 2), max_depth=size(12, 2), random_state=0, device=cuda)
    with cupy.cuda.Stream(non_blocking=True):
        forest.fit(X, y)
    forest.save(tmp_path / "early.gpf")  # reads on the default stream
    cupy.cuda.Device().synchronize()
    early = gpuforest.load(tmp_path / "early.gpf")
    assert_array_equal(early.predict(X[:999]), forest.predict(X[:999]))


@pytest.mark.parametrize("fitted_on", ["cpu", "cuda"])
def test_what_a_call_keeps_is_whole_before_another_thread_finds_it(cuda, fitted_on):
    import cupy

    from gpuforest.engines.devices import gpu_engine

    X, y = data(24)
    forest = RandomForestClassifier(2, max_depth=2, voting="hard", random_state=0, device=fitted_on)
    model = forest.fit(X, y).set_params(device=cuda)._model
    with cupy.cuda.Stream(non_blocking=True), gpu_engine(None) as engine:
        model.table(engine)  # as a prediction that has only begun
        with ThreadPoolExecutor(1) as pool:
            found = pool.submit(forest.predict_proba, X).result()
    assert_array_equal(found, forest.set_params(device="cpu").predict_proba(X))


@pytest.mark.parametrize("fault", ["infinity", "length", "target"])
def test_a_refused_call_leaves_no_work_running(cuda, lend, fault):
    import cupy

    X, y = data(24)
    X, y = {
        "infinity": (X * np.inf, y),
        "length": (X.astype(np.float16), y[1:]),
        "target": (X, y + 0.5),
    }[fault]
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with pytest.raises(ValueError, match=r"infinity|inconsistent|continuous"):
            RandomForestClassifier(2, device=cuda).fit(lend(X), lend(y))
        assert stream.done


def test_feature_selection_leaves_no_work_running(cuda, lend):
    import cupy

    X, y = data(24)
    forest = RandomForestRegressor(8, max_depth=2, random_state=0, device=cuda)
    selector = gpuforest.OOBFeatureSelector(forest, step=2, n_repeats=1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        selector.fit(lend(X[:9]), lend(y[:9]))
        assert stream.done
        chosen = selector.transform(lend(X))
        assert stream.done
    assert_array_equal(chosen.get(), X[:, selector.support_])
