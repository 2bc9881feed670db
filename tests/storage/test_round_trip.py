"""A loaded forest is the forest that was saved."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_absolute_error

from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor, load
from tests.export.cases import every_case, fitted, make_table, make_target, new_rows, votes

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0] + X[:, 1] ** 2


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpf"


@pytest.fixture
def reloaded(path):
    def save_and_load(forest):
        forest.save(path)
        return load(path)

    return save_and_load


def assert_identical(found, expected):
    """Compare types and values, all the way down."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert_identical([found[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_identical(*pair)
    elif isinstance(expected, np.ndarray):
        assert_array_equal(found, expected, strict=True)
    else:
        assert_equal(found, expected)


def state(forest):
    """Return all that a pickle would hold, so that an attribute that save() forgets is noticed."""
    attributes = {k: v.item() if isinstance(v, np.generic) else v for k, v in vars(forest).items()}
    return attributes | {"_model": forest._model.__reduce__()}


@every_case
def test_all_that_was_fitted_comes_back(case, reloaded):
    forest, rows = fitted(case), new_rows()
    loaded = reloaded(forest)
    assert type(loaded) is type(forest)
    assert_identical(state(loaded), state(forest))
    assert_identical(votes(loaded, rows), votes(forest, rows))


def test_dates_still_print_as_dates(reloaded):
    days = np.array([["2018-01-31"], ["2018-02-01"]], "M8[D]")
    forest = RandomForestRegressor(1, bootstrap=False).fit(days, [0, 1])
    assert "x[0] <= 2018-01-31 ->" in reloaded(forest).export_text()


def test_the_same_forest_gives_the_same_bytes(path, reloaded):
    loaded = reloaded(fitted("classes"))
    first = path.read_bytes()
    pickle.loads(pickle.dumps(loaded)).save(path)
    assert path.read_bytes() == first


def test_a_quantile_forest_from_any_device_answers_on_any_device(device, reloaded):
    forest = QuantileForestRegressor(8, device=device, random_state=0).fit(X[:80], Y[:80])
    expected = forest.predict_interval(X, 0.5)
    loaded = reloaded(forest)
    assert loaded.device_ == forest.device_
    assert_array_equal(loaded.predict_interval(X, 0.5), expected)
    assert_array_equal(loaded.set_params(device="cpu").predict_interval(X, 0.5), expected)


def test_a_forest_from_a_gpu_opens_without_cupy(cuda, path):
    forest = RandomForestRegressor(3, device=cuda).fit(X[:50], Y[:50])
    forest.save(path)
    script = (
        "import sys; sys.modules['cupy'] = None; import gpuforest;"
        "forest = gpuforest.load(sys.argv[1]); assert 'numba' not in sys.modules;"
        "print(forest.predict([[0.5, 1, 2]]).item())"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == forest.predict([[0.5, 1, 2]]).item()


@pytest.mark.parametrize("kind", [RandomForestRegressor, QuantileForestRegressor])
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_a_warm_start_goes_on_after_a_load(kind, reloaded):
    rows = make_table(200, 0)
    data = rows, make_target(rows, "amounts"), np.arange(200) % 4 / 3
    forest = kind(3, warm_start=True, oob_score=True, random_state=np.random.RandomState(0))
    forest.fit(*data).set_params(n_estimators=5, max_depth=4).fit(*data)
    loaded = reloaded(forest)
    for one in (forest, loaded):
        one.set_params(n_estimators=9).fit(*data)
    assert_array_equal(
        clone(loaded).fit(*data).predict(rows), clone(forest).fit(*data).predict(rows)
    )
    assert_identical(state(loaded) | {"random_state": 0}, state(forest) | {"random_state": 0})


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-3, 4], np.int8),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([1, 2], ">i4"),
        np.array([1.0, 2.0], np.float16),
        np.array([False, True]),
        np.array(["", 'né\n"\ud800']),
        np.array(["1", "nan"], object),
        np.array([b"\xff", b"ab"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
    ids=lambda labels: labels.dtype.str,
)
def test_classes_keep_their_type(labels, reloaded):
    forest = RandomForestClassifier(1, bootstrap=False).fit([[0], [1]], labels)
    native = labels.astype(labels.dtype.newbyteorder("="))
    assert_array_equal(reloaded(forest).predict([[0], [1]]), native, strict=True)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"max_features": 1}, None),
        ({"max_features": 1.0, "random_state": 2**32 - 1}, None),
        ({"max_samples": np.float64(0.5)}, {"max_samples": 0.5}),
        ({"max_depth": np.int8(3), "bootstrap": np.False_}, {"max_depth": 3, "bootstrap": False}),
        ({"class_weight": {False: 1e-150, True: 1e150}, "bootstrap": False}, None),
        ({"class_weight": "balanced_subsample"}, None),
        ({"monotonic_cst": (1, 0, -1)}, None),
        ({"monotonic_cst": np.array([1, 0, -1], np.int8)}, None),
        ({"categorical_features": pd.Index(["a"])}, {"categorical_features": np.array(["a"], "O")}),
    ],
)
def test_parameters_keep_their_meaning(given, expected, reloaded):
    rows = pd.DataFrame(X.round(), columns=["a", "b", "c"])
    forest = RandomForestClassifier(2, **given).fit(rows, Y > 1)
    loaded = reloaded(forest)
    assert_identical({name: getattr(loaded, name) for name in given}, expected or given)
    assert_array_equal(loaded.predict_proba(rows), forest.predict_proba(rows))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("scale", [0, 1e-300, 1e148])
@pytest.mark.parametrize("n_rows", [1, 200])
def test_extreme_fits_pass_the_checks_of_load(scale, n_rows, reloaded):
    forest = QuantileForestRegressor(2, oob_score=True, random_state=0)
    forest.fit(X[:n_rows] * 1e307, Y[:n_rows] * scale)
    assert_identical(state(reloaded(forest)), state(forest))


def test_a_function_as_oob_score_does_not_lose_the_model(reloaded):
    forest = RandomForestRegressor(30, oob_score=mean_absolute_error, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="oob_score is saved as True"):
        loaded = reloaded(forest)
    assert loaded.oob_score is True and forest.oob_score is mean_absolute_error
    assert loaded.oob_score_ == mean_absolute_error(Y, loaded.oob_prediction_)


def test_other_parameters_that_cannot_be_saved_return_to_their_default(reloaded):
    forest = RandomForestRegressor(2, random_state=np.random.RandomState(np.random.PCG64(0)))
    with pytest.warns(UserWarning, match="without its random_state.*PCG64") as caught:
        loaded = reloaded(forest.fit(X, Y))
    assert caught[0].filename == __file__
    assert loaded.random_state is None
    assert_array_equal(loaded.predict(X), forest.predict(X))


def test_a_subclass_is_saved_as_the_forest_that_it_extends(reloaded):
    class Mine(QuantileForestRegressor):
        pass

    with pytest.warns(UserWarning, match="Mine is saved as a QuantileForestRegressor"):
        assert type(reloaded(Mine(2).fit(X, Y))) is QuantileForestRegressor


def test_an_unfitted_forest_writes_nothing(path):
    with pytest.raises(NotFittedError):
        RandomForestRegressor().save(path)
    assert not path.exists()


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["zlib.crc32", "os.fsync", "os.replace"])
def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(step, error, path, monkeypatch):
    def fail(*arguments):
        raise error

    forest = fitted("amounts")
    path.write_bytes(b"earlier")
    monkeypatch.setattr(step, fail)
    with pytest.raises(type(error)):
        forest.save(path)
    assert path.read_bytes() == b"earlier"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.posix
def test_a_save_keeps_links_permissions_and_pipes(path):
    link, pipe = path.with_name("x" * 255), path.with_name("pipe")
    path.touch(0o600)
    link.symlink_to(path)
    fitted("amounts").save(str(link))
    assert link.is_symlink() and len(load(path)) == 20
    assert path.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="not a regular file"):
        fitted("amounts").save(pipe)


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.gpf"):
        fitted("amounts").save(tmp_path / "absent" / "model.gpf")
    with pytest.raises(IsADirectoryError):
        fitted("amounts").save(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"model\.gpf"):
        load(tmp_path / "model.gpf")


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_default_forest_takes_under_20_bytes_a_node(kind, path):
    rng = np.random.default_rng(0)
    y = rng.integers(50, size=3000) if kind is RandomForestClassifier else rng.normal(size=3000)
    forest = kind(5).fit(rng.normal(size=(3000, 5)), y)
    forest.save(path)
    assert path.stat().st_size < 20 * sum(tree.tree_.node_count for tree in forest)
