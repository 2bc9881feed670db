"""`device` as a list: on emulated devices, and on a real card that is named twice."""

import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpuforest
from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from gpuforest.engines import costs, devices
from gpuforest.model import query
from gpuforest.training import run
from tests.estimators.problems import amounts, classes
from tests.estimators.test_fallback import assert_same, parts

X, Y = amounts(41)
LABELS = classes(41)[1]


@pytest.fixture(
    params=[
        pytest.param(["cuda:1", "cuda:0"], marks=pytest.mark.emulated, id="emulated"),
        pytest.param(["cuda:0", "cuda:0"], marks=pytest.mark.emulated, id="emulated-twice"),
        pytest.param(["cuda:0", "cuda:0"], marks=pytest.mark.gpu, id="gpu"),
    ]
)
def cards(request):
    if request.node.get_closest_marker("gpu"):
        yield request.param
        return
    from emulator import emulated_cuda

    with emulated_cuda(n_devices=3):
        yield request.param


def watch(monkeypatch, method, describe):
    """Return a list that gets the engine's name and a description at each call."""
    from gpuforest.engines.cuda.engine import CudaEngine

    calls, real = [], getattr(CudaEngine, method)

    def watched(engine, *arguments):
        calls.append((engine.name, describe(*arguments)))
        return real(engine, *arguments)

    monkeypatch.setattr(CudaEngine, method, watched)
    return calls


def regressor(device, n_trees=3, **more):
    return RandomForestRegressor(n_trees, random_state=0, device=device, **more)


def test_each_gpu_takes_its_share_of_the_trees_and_of_the_rows(cards, monkeypatch):
    grown = watch(monkeypatch, "grow", lambda *arguments: list(arguments[4]))
    predicted = watch(monkeypatch, "add_votes", lambda forest, table, rows, *_: len(rows))
    forest = regressor(cards).fit(X, Y)
    assert_same(forest.predict(X), regressor("cpu").fit(X, Y).predict(X))
    assert sorted(grown) == sorted(zip(cards, [[0], [1, 2]], strict=True))
    assert sorted(predicted) == sorted(zip(cards, [20, 21], strict=True))
    assert forest.device_ == ", ".join(sorted(set(cards)))


@pytest.mark.filterwarnings("ignore:Some inputs")
def test_the_model_file_has_the_bits_of_one_device(cards, tmp_path):
    table = pd.DataFrame({"x": X[:, 0], "kind": (LABELS + np.arange(41) % 4).astype(str)})
    table["kind"] = table["kind"].astype("category")
    files = []
    for device in (cards, "cpu"):
        forest = RandomForestClassifier(1, oob_score=True, warm_start=True, random_state=0)
        forest.set_params(device=device).fit(table, LABELS)  # fewer trees than GPUs
        forest.set_params(n_estimators=4).fit(table, LABELS)
        forest.device = forest.device_ = "cpu"
        forest.save(tmp_path / "model")
        files.append((tmp_path / "model").read_bytes())
    assert files[0] == files[1]


@pytest.mark.parametrize("is_on_gpu", [False, True])
def test_every_result_has_the_bits_of_one_gpu(cards, is_on_gpu, monkeypatch):
    import cupy

    monkeypatch.setattr(costs, "SEND_CELL", 0)  # so that rows on a GPU are shared too
    monkeypatch.setattr(query, "PIECE_SECONDS", costs.PREDICT_CALL / 3)  # two pieces each
    move = cupy.asarray if is_on_gpu else np.asarray
    rows = move(X[:5])
    for forest, y, methods in [
        (
            QuantileForestRegressor(2, max_depth=3),
            Y,
            [
                lambda f: f.predict(rows, return_std=True),
                lambda f: f.predict(rows[:1]),
                lambda f: f.predict_quantiles(rows, [0.3, 0.6]),
                lambda f: f.apply(rows),
                lambda f: f.proximity(rows),
            ],
        ),
        (
            RandomForestClassifier(2, max_depth=3),
            LABELS,
            [
                lambda f: f.predict(rows),
                lambda f: f.predict_proba(rows),
                lambda f: f.shap_values(rows),
            ],
        ),
    ]:
        one = clone(forest).set_params(random_state=0, device="cuda:0").fit(X, y)
        several = clone(one).set_params(device=cards).fit(move(X), move(y))
        for method in methods:
            found = method(several)
            assert {devices.gpu_holding(part) for part in parts(found)} == {
                0 if is_on_gpu else None
            }
            assert_same(found, [devices.to_host(part) for part in parts(method(one))])


def test_a_quick_prediction_stays_on_the_gpu_that_has_the_rows(cards, monkeypatch):
    import cupy

    forest = regressor(cards).fit(X, Y)
    predicted = watch(monkeypatch, "add_votes", lambda forest, table, rows, *_: len(rows))
    forest.predict(cupy.asarray(X))
    assert predicted == [("cuda:0", 41)]


@pytest.mark.parametrize("kind", [list, tuple])
def test_the_list_survives_saving_pickling_and_cloning(cards, kind, tmp_path):
    forest = regressor(kind(cards)).fit(X, Y)
    forest.save(tmp_path / "model")
    loaded, unpickled = gpuforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))
    for copy in (loaded, unpickled, clone(forest).fit(X, Y)):
        assert (list(copy.device), copy.device_) == (cards, forest.device_)
        assert_same(copy.predict(X), forest.predict(X))


def test_a_missing_gpu_stops_a_fit_but_no_prediction(cards):
    forest = regressor(cards).fit(X, Y)
    expected = forest.predict(X)
    with pytest.raises(RuntimeError, match="no device 99"):
        forest.set_params(device=["cuda:0", "cuda:99"]).fit(X, -Y)
    for device, where in [(["cuda:0", "cuda:99"], "cuda:0"), (["cuda:98", "cuda:99"], "the CPU")]:
        with pytest.warns(RuntimeWarning, match=f"Predicting on {where}") as caught:
            assert_same(forest.set_params(device=device).predict(X), expected)
        assert caught[0].filename == __file__


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_error_or_ctrl_c_stops_all_gpus_and_leaves_the_earlier_fit(cards, error, monkeypatch):
    forest = regressor(cards).fit(X, Y)
    expected, both, ended = forest.predict(X), threading.Barrier(2), []

    def grow_trees(engine, plan, progress, ranked):
        both.wait(30)
        if plan.bags.trees.start and error is MemoryError:
            raise error
        if plan.bags.trees.start:
            _thread.interrupt_main()
        for _ in range(3000):
            threading.Event().wait(0.01)
            progress(0)
        ended.append(engine)

    monkeypatch.setattr(run, "grow_trees", grow_trees)
    with pytest.raises(error):
        forest.fit(X, -Y)
    assert not ended
    assert_same(forest.predict(X), expected)


def test_rows_on_a_gpu_outside_the_list_are_refused(cuda):
    import cupy

    with pytest.raises(ValueError, match=r"X is on cuda:0, but device=\['cuda:1', 'cuda:2'\]"):
        regressor(["cuda:1", "cuda:2"]).fit(cupy.asarray(X), Y)


@pytest.mark.parametrize(
    "device", [[], [0, 1], ["cuda:0", "cpu"], ["auto"], ["cuda:x"], "cuda:0,cuda:1"], ids=str
)
def test_a_wrong_list_is_refused_with_a_right_one(device):
    with pytest.raises(ValueError, match=r"\['cuda:0', 'cuda:1'\]"):
        regressor(device).fit(X, Y)
