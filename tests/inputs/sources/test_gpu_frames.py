"""A cuDF frame reads as the equal pandas frame does, without leaving the GPU."""

import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest import OOBFeatureSelector, RandomForestClassifier, RandomForestRegressor
from gpuforest.engines import devices
from gpuforest.inputs import read_more, read_rows, read_training
from gpuforest.storage.columns import describe_schema
from gpuforest.storage.container import pack_document
from tests.inputs import cudf_stand_in

DAYS = pd.to_datetime(["2024-03-01", None, "1999-12-31", "2024-03-01", "2001-01-01"])
COLUMNS = {
    "float32": np.float32([0.1, np.nan, -3, 1e-44, 0.1]),
    "float64": [0.1, np.nan, -3, 0.0, -0.0],
    "int8": np.int8([1, 2, 3, 2, 1]),
    "int64": [2**24 + 1, 2, 3, 2, 1],
    "bool": [True, False, True, True, False],
    "null_int": pd.array([1, None, 3, 3, 7], "Int32"),
    "null_bool": pd.array([True, None, False, True, True], "boolean"),
    "huge": pd.array([2**62, None, 2**62 + 1, 5, 2**62 + 2], "Int64"),
    "text": ["b", None, "a", "b", "c"],
    "no_text": pd.array([None] * 5, "string"),
    "no_number": [np.nan] * 5,
    "number_text": ["1,5", None, "2,25", "NA", "1,5"],
    "date_text": ["31/01/2024", "01/02/2024", None, "31/01/2024", ""],
    "category": pd.Categorical(["z", None, "a", "z", "m"], ["z", "unused", "m", "a"]),
    "ordered": pd.Categorical(["low", None, "high", "low", "low"], ["low", "mid", "high"], True),
    "number_category": pd.Categorical([10, 2, None, 2, 33]),
    "no_category": pd.Categorical([None] * 5, pd.Index([], "str")),
    "day": DAYS,
    "nanosecond": DAYS.as_unit("ns") + pd.to_timedelta([1, 0, 0, 2, 3], "ns"),
    "millisecond": DAYS.as_unit("ms") + pd.to_timedelta([1, 0, 0, 2, 3], "ms").as_unit("ms"),
    "utc": DAYS.tz_localize("UTC"),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "no_time": pd.DatetimeIndex([None] * 5, dtype="M8[ns]"),
    "duration": DAYS - DAYS[0],
    "decimal": [Decimal("1.10"), None, Decimal("2.25"), Decimal("1.10"), Decimal("-7.00")],
}


def mixed(n_rows=40):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": rng.standard_normal(n_rows, np.float32),
            "town": rng.choice(np.array(["Ayr", "Ely", "Rye", None]), n_rows),
            "grade": pd.Categorical(rng.choice(["a", "b", "c"], n_rows)),
            "count": pd.array(rng.choice(np.array([1, 2, 3, None]), n_rows), "Int16"),
        }
    )
    return X, (X["size"] > 0) ^ (X["town"] == "Ely")


def forest_of(kind, **options):
    return kind(3, max_depth=3, random_state=0, **options)


@pytest.mark.parametrize("chosen", ["from_dtype", ["x"]])
@pytest.mark.parametrize("keep", [None, np.array([False, True, True, True, False])])
@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column_reads_as_in_pandas(cudf, name, keep, chosen):
    X = pd.DataFrame({"plain": np.float32(range(5)), "x": COLUMNS[name]})
    expected, known = read_training(X, chosen, keep)
    table, schema = read_training(cudf.from_pandas(X), chosen, keep)
    assert_array_equal(table.X.get(), expected.X, strict=True)
    assert pack_document(describe_schema(schema)) == pack_document(describe_schema(known))
    for later in (X.iloc[::-1, ::-1], X.iloc[1:2]):
        assert_array_equal(
            read_rows(cudf.from_pandas(later), schema).X.get(), read_rows(later, known).X
        )


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        ([1.0, 2, 3], [1, 2, np.inf]),
        ([1.0, 2, 3], ["1", "1", "many"]),
        (DAYS[2:], ["01/01/2024", "01/01/2024", "01/02/2024"]),
        (DAYS[2:], [1.0, 2, 3]),
        (DAYS[2:], DAYS[2:].tz_localize("Asia/Tokyo")),
        (["a", "b", "a"], [0, 1, 0]),
        (["a", "b", "a"], ["a", "b", "new"]),
    ],
)
def test_bad_cells_are_refused_in_the_same_words(cudf, fitted, later):
    _, schema = read_training(pd.DataFrame({"x": fitted}), "from_dtype")
    with pytest.raises(ValueError, match="Column 'x'") as on_host:
        read_more(pd.DataFrame({"x": later}), schema, None)
    with pytest.raises(ValueError, match="Column 'x'") as on_device:
        read_more(cudf.from_pandas(pd.DataFrame({"x": later})), schema, None)
    assert str(on_device.value) == str(on_host.value)


def test_lists_single_columns_and_empty_frames_are_refused(cudf):
    X = pd.DataFrame({"x": [[1], [2]], "text": ["a", "b"]})
    with pytest.raises(TypeError, match="Column 'x': A forest cannot read"):
        read_training(cudf.from_pandas(X), "from_dtype")
    with pytest.raises(ValueError, match="Expected 2D array"):
        read_training(cudf.from_pandas(X["text"]), "from_dtype")
    with pytest.raises(ValueError, match="0 sample"):
        read_training(cudf.from_pandas(X[["text"]].iloc[:0]), "from_dtype")


def test_only_distinct_values_visit_the_host(cudf, monkeypatch, request):
    import cupy

    X = pd.concat([pd.DataFrame(COLUMNS)] * 40, ignore_index=True)
    X["all_differ"] = pd.date_range("2024-01-01", periods=len(X), freq="1001ms")
    frame, sizes = cudf.from_pandas(X), cudf_stand_in.sent_to_host
    if request.node.get_closest_marker("emulated"):
        get = cupy.ndarray.get
        monkeypatch.setattr(cupy.ndarray, "get", lambda a: sizes.append(a.size) or get(a))
    table, schema = read_training(frame, "from_dtype")
    assert table.device == read_rows(frame, schema).device == cupy.cuda.runtime.getDevice()
    assert max(sizes, default=0) <= 5


def test_a_frame_gives_the_forest_of_the_pandas_frame_and_results_on_the_device(cudf):
    import cupy

    X, y = mixed()
    expected = forest_of(RandomForestClassifier, device="cpu").fit(X, y)
    frame = cudf.from_pandas(X)
    forest = forest_of(RandomForestClassifier).fit(frame, cudf.from_pandas(y))
    assert forest.device_.startswith("cuda")
    assert forest.feature_names_in_.tolist() == list(X)
    assert forest.export_text(2) == expected.export_text(2)
    for method in ["predict", "predict_proba", "apply", "proximity", "shap_values"]:
        found = getattr(forest, method)(frame)
        assert isinstance(found, cupy.ndarray)
        assert_allclose(found.get(), getattr(expected, method)(X), rtol=0, atol=1e-13)
    assert max(cudf_stand_in.sent_to_host, default=0) <= 3
    assert forest.score(frame, cudf.from_pandas(y)) == expected.score(X, y)
    assert_array_equal(forest.encode(frame), expected.encode(X))
    assert_array_equal(forest.set_params(device="cpu").predict(frame), expected.predict(X))


def test_selection_keeps_a_frame_a_frame(cudf):
    X, y = mixed()
    forest = RandomForestRegressor(12, max_depth=2, random_state=0, device="cpu")
    expected = OOBFeatureSelector(forest, step=3, n_repeats=1).fit(X, y)
    frame = cudf.from_pandas(X)
    selector = OOBFeatureSelector(forest, step=3, n_repeats=1).fit(frame, cudf.from_pandas(y))
    assert_array_equal(selector.history_["cv_error"], expected.history_["cv_error"])
    assert list(selector.transform(frame).columns) == list(expected.transform(X))


LABELS = {
    "int": lambda y: y * 7,
    "bool": lambda y: y,
    "nullable": lambda y: y.astype("Int8"),
    "text": lambda y: y.map({True: "yes", False: "no"}),
    "category": lambda y: y.map({True: "yes", False: "no"}).astype("category"),
    "number_category": lambda y: (y * 7).astype("category"),
    "time": lambda y: pd.to_datetime(y * 10**18),
    "index": lambda y: pd.Index(y * 7),
    "outputs": lambda y: pd.DataFrame({"a": y * 1, "b": y * 2}),
}


@pytest.mark.parametrize("make", LABELS.values(), ids=LABELS)
def test_targets_weights_and_groups_may_be_columns_of_any_kind(cudf, make):
    X, y = mixed()
    given = {"y": make(y), "sample_weight": X["grade"].cat.codes + 1, "groups": X["grade"]}
    expected = forest_of(RandomForestClassifier, device="cpu").fit(X, **given)
    moved = {name: cudf.from_pandas(one) for name, one in given.items()}
    forest = forest_of(RandomForestClassifier, device="cpu").fit(X, **moved)
    assert_array_equal(forest.classes_, expected.classes_)
    assert_array_equal(forest.predict_proba(X), expected.predict_proba(X))
    assert forest.score(X, moved["y"]) == expected.score(X, given["y"])
    assert_array_equal(
        forest.permutation_importance(X, moved["y"], random_state=0).importances,
        expected.permutation_importance(X, given["y"], random_state=0).importances,
    )


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (RandomForestRegressor, [1.5, None], "NaN in row 1"),
        (RandomForestClassifier, ["a", None], "none missing"),
    ],
)
def test_a_null_target_is_refused(cudf, kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind(2).fit([[0], [1]], cudf.from_pandas(pd.Series(y)))


def test_a_column_of_cudf_pandas_is_read_as_pandas():
    class Accelerated(pd.Series):
        @property
        def __cuda_array_interface__(self):
            raise TypeError("Categorical does not support `__cuda_array_interface__`.")

    y = Accelerated(["b", "a"], dtype="category")
    assert RandomForestClassifier(2).fit([[0], [1]], y).classes_.tolist() == ["a", "b"]


@pytest.mark.emulated
def test_a_frame_that_the_gpu_has_no_room_to_read_goes_to_the_cpu(monkeypatch):
    from emulator import emulated_cuda

    frame, y = pd.DataFrame({name: COLUMNS[name] for name in ("float32", "text")}), np.arange(5.0)
    expected = RandomForestRegressor(2, random_state=0, device="cpu").fit(frame, y).predict(frame)
    with emulated_cuda():
        monkeypatch.setitem(sys.modules, "cudf", cudf_stand_in)
        from gpuforest.engines.cuda.runtime.launch import Program

        def launch(*_, **__):
            raise MemoryError

        on_gpu = cudf_stand_in.from_pandas(frame)
        forest = RandomForestRegressor(2, random_state=0)
        devices.gpu_engine(None)
        monkeypatch.setattr(Program, "launch", launch)
        assert forest.fit(on_gpu, y).device_ == "cpu"
        assert_array_equal(forest.predict(on_gpu).get(), expected)
