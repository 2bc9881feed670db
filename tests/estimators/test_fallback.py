"""With `device="auto"`, the CPU does what a GPU has no room for."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuforest import OOBFeatureSelector, QuantileForestRegressor, RandomForestClassifier
from gpuforest import RandomForestRegressor as Regressor
from gpuforest.engines import devices
from tests.estimators.problems import amounts, classes

pytestmark = pytest.mark.emulated

X, Y = amounts(40)
LABELS = classes(40)[1]
METHODS = {
    "predict": lambda f, X: f.predict(X),
    "std": lambda f, X: f.predict(X, return_std=True),
    "apply": lambda f, X: f.apply(X),
    "quantiles": lambda f, X: f.predict_quantiles(X, [0.2, 0.5]),
    "shap": lambda f, X: f.shap_values(X),
    "proximity": lambda f, X: f.proximity(X, X[:5]),
}
ON_HOST = {
    "paths": lambda f, X: f.decision_path(X),
    "neighbours": lambda f, X: f.proximity(X, n_neighbors=2),
    "importance": lambda f, X: f.permutation_importance(X, Y, random_state=0).importances,
    "oob": lambda f, X: f.permutation_importance(X, Y, oob=True, random_state=0).importances,
    "score": lambda f, X: f.score(X, Y),
    "expected": lambda f, X: f.expected_value_,
}


@pytest.fixture
def gpu(auto_prefers_gpu):
    from emulator import emulated_cuda

    with emulated_cuda() as machine:
        devices.gpu_engine(None)
        yield machine


@pytest.fixture
def fail(gpu, monkeypatch):
    """Make every kernel's launch raise this error. There is still room for a result."""
    from gpuforest.engines.cuda.runtime.launch import Program

    def install(error):
        def launch(*_, **__):
            raise error

        monkeypatch.setattr(Program, "launch", launch)

    return install


def fill(gpu):
    """Take all of the GPU's memory, even what is idle in the pool, while the result lives."""
    import cupy

    gpu.memory_bytes, held, size = 0, [], 2**20
    while size >= 512:
        try:
            held.append(cupy.empty(size, "u1"))
        except MemoryError:
            size //= 2
    return held


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def assert_same(found, expected):
    for one, other in zip(parts(found), parts(expected), strict=True):
        one, other = (a.toarray() if sparse.issparse(a) else a for a in (one, other))
        assert_array_equal(devices.to_host(one), other, strict=True)


def quantile_forest(device):
    return QuantileForestRegressor(3, max_depth=3, random_state=0, device=device).fit(X, Y)


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize("is_on_gpu", [False, True])
def test_a_fit_moves_to_the_cpu_and_cuda_does_not(gpu, is_on_gpu):
    import cupy

    data = [X.astype(np.float16), LABELS, np.arange(40) % 3]
    expected = RandomForestClassifier(3, oob_score=True, random_state=0, device="cpu").fit(*data)
    data = list(map(cupy.asarray, data)) if is_on_gpu else data
    _held = fill(gpu)
    forest = RandomForestClassifier(3, oob_score=True, random_state=0).fit(*data)
    assert (forest.device_, forest.oob_score_) == ("cpu", expected.oob_score_)
    with pytest.raises(MemoryError):
        forest.set_params(device="cuda").fit(*data)
    assert_same(forest.set_params(device="auto").predict_proba(X), expected.predict_proba(X))
    gpu.memory_bytes = 1 << 30
    assert Regressor(1).fit(X, Y).device_ == "cuda:0"


def test_a_gpu_that_is_full_from_the_start_is_not_taken_for_a_missing_one(gpu):
    import cupy

    from gpuforest.engines.cuda.engine import _probe

    on_gpu, forest = cupy.asarray(X), Regressor(2, random_state=0)
    _probe.cache_clear()
    _held = fill(gpu)
    assert_same(forest.fit(on_gpu, Y).predict(on_gpu), forest.fit(X, Y).predict(X))
    with pytest.raises(MemoryError):
        forest.set_params(device="cuda").predict(X)
    gpu.memory_bytes = 1 << 30
    assert Regressor(1).fit(X, Y).device_ == "cuda:0"


def test_a_warm_start_keeps_the_trees_that_are_on_the_full_gpu(gpu):
    forest = Regressor(2, warm_start=True, random_state=0).fit(X, Y)
    assert forest.device_ == "cuda:0"
    _held = fill(gpu)
    assert forest.set_params(n_estimators=4).fit(X, Y).device_ == "cpu"
    assert_same(forest.apply(X), Regressor(4, random_state=0, device="cpu").fit(X, Y).apply(X))


@pytest.mark.parametrize("name", METHODS | ON_HOST)
def test_every_method_answers_beside_a_full_gpu(gpu, name):
    import cupy

    method, forest, on_gpu = (METHODS | ON_HOST)[name], quantile_forest("auto"), cupy.asarray(X)
    assert forest.device_ == "cuda:0"
    expected = method(quantile_forest("cpu"), X)
    _held = fill(gpu)
    for rows in (X, on_gpu):
        assert_same(method(forest, rows), expected)
    with pytest.raises(MemoryError):
        method(forest.set_params(device="cuda"), X)


@pytest.mark.parametrize("name", METHODS | ON_HOST)
def test_gpu_input_still_gives_gpu_output_where_that_fits(fail, name):
    import cupy

    method, forest = (METHODS | ON_HOST)[name], quantile_forest("cpu")
    expected = method(forest, X)
    fail(MemoryError("std::bad_alloc: out_of_memory"))  # as RMM raises it
    found = method(forest.set_params(device="auto"), cupy.asarray(X))
    assert {devices.is_on_device(one) for one in parts(found)} == {name in METHODS}
    assert_same(found, expected)


def test_classes_come_back_to_the_gpu_unless_they_are_text(fail):
    import cupy

    fail(RuntimeError("CUDA_ERROR_OUT_OF_MEMORY: out of memory"))  # as loading a kernel does
    forest = RandomForestClassifier(2, random_state=0).fit(X, np.c_[LABELS, LABELS % 2])
    for method in (forest.predict, forest.predict_proba, forest.predict_log_proba):
        found = method(cupy.asarray(X))
        assert all(map(devices.is_on_device, parts(found)))
        assert_same(found, method(X))
    assert_same(forest.fit(X, LABELS.astype(str)).predict(cupy.asarray(X)), forest.predict(X))


def test_other_errors_of_the_gpu_are_not_hidden(fail):
    fail(RuntimeError("cudaErrorIllegalAddress"))
    with pytest.raises(RuntimeError, match="IllegalAddress"):
        Regressor(2).fit(X, Y)


def test_the_cpus_own_lack_of_memory_is_not_tried_twice(monkeypatch):
    from gpuforest.engines.cpu.engine import CpuEngine

    errors = [MemoryError("second"), MemoryError("first")]

    def grow(*_):
        raise errors.pop()

    monkeypatch.setattr(CpuEngine, "grow", grow)
    with pytest.raises(MemoryError, match="first"):
        Regressor(2).fit(X, Y)


@pytest.mark.filterwarnings("ignore:Some inputs")
def test_the_selector_moves_to_the_cpu(gpu):
    import cupy

    on_gpu = cupy.asarray(X)
    _held = fill(gpu)
    found, expected = (
        OOBFeatureSelector(Regressor(5, random_state=0, device=device)).fit(X, Y)
        for device in ("auto", "cpu")
    )
    assert found.estimator_.device_ == "cpu"
    assert_same(found.transform(on_gpu), expected.transform(X))
    assert_same(found.history_["cv_error"], expected.history_["cv_error"])


def test_rows_in_any_layout_leave_a_gpu_that_has_no_room_to_rearrange_them(gpu, monkeypatch):
    import cupy

    def asnumpy(array):
        if not array.flags.c_contiguous and array.size > 20:  # CuPy would copy it on the GPU
            raise MemoryError
        return array.get()

    monkeypatch.setattr(cupy, "asnumpy", asnumpy)
    assert_same(devices.to_host(cupy.asarray(np.asfortranarray(X))), X)
    assert_same(devices.to_host(cupy.asarray(X)[:, ::2]), X[:, ::2])
