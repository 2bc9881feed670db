"""Exports, run by the real Treelite, onnxruntime and scikit-learn."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import shap
import treelite
from matplotlib import figure
from numpy.testing import assert_allclose, assert_array_equal
from onnx import reference
from sklearn.exceptions import NotFittedError

from gpuforest import ExportError, RandomForestClassifier, RandomForestRegressor
from tests.export.cases import every_case, fitted, new_rows, votes

pytestmark = pytest.mark.filterwarnings("ignore:Column 'key' holds numbers")


def run_onnx(model, rows):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"X": rows})


def by_onnx(forest, rows, **options):
    found = run_onnx(forest.to_onnx(**options), rows.astype(options.get("dtype", "float64")))
    if hasattr(forest, "classes_"):
        return found[1:]
    return list(found[0].reshape(len(rows), -1, 1).transpose(1, 0, 2))


def by_treelite(forest, rows, **options):
    found = treelite.gtil.predict(forest.to_treelite(**options), rows, nthread=1)
    widths = np.broadcast_to(getattr(forest, "n_classes_", 1), forest.n_outputs_)
    return [found[:, output, :width] for output, width in enumerate(widths)]


def by_sklearn(forest, rows, dtype="float32", **options):
    names = getattr(forest, "feature_names_in_", None)
    return votes(forest.to_sklearn(**options), pd.DataFrame(rows, columns=names))


both_runtimes = pytest.mark.parametrize("run", [by_onnx, by_treelite])
all_three = pytest.mark.parametrize("run", [by_onnx, by_treelite, by_sklearn])


def assert_agree(found, expected, tolerance=1e-14):
    for theirs, ours in zip(found, expected, strict=True):
        assert_allclose(theirs, ours, rtol=tolerance, atol=tolerance)


@every_case
@both_runtimes
def test_every_kind_of_column_gives_the_same_votes(case, run):
    forest, X = fitted(case), new_rows()
    assert_agree(run(forest, forest.encode(X)), votes(forest, X))


@every_case
@all_three
def test_float64_frames_with_gaps_agree_through_float32(case, run):
    forest, X = fitted(case, plain=True), new_rows(plain=True)
    tolerance = 1e-14 if run is by_sklearn else 1e-5
    assert_agree(run(forest, X.to_numpy(), dtype="float32"), votes(forest, X), tolerance)


@every_case
def test_onnx_is_valid_and_its_first_output_is_predict(case):
    forest, X = fitted(case), new_rows()
    model = forest.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    assert_array_equal(run_onnx(model, forest.encode(X))[0], forest.predict(X))
    assert_array_equal(run_onnx(model, forest.encode(X[:1]))[0], forest.predict(X[:1]))


@pytest.mark.since("onnx", "1.24")  # 1.19 cannot evaluate this Scan
def test_onnx_follows_the_standard_and_not_just_one_runtime():
    """With no categories: the reference evaluator takes level 0 for the end of a list."""
    forest, X = fitted("two_smoothed", plain=True), new_rows(plain=True)[-30:]
    found = reference.ReferenceEvaluator(forest.to_onnx()).run(None, {"X": forest.encode(X)})
    assert_agree(found[1:], votes(forest, X))


def test_only_categories_shut_out_the_runtimes_that_misread_them():
    assert fitted("classes").to_onnx().ir_version == 12
    assert fitted("classes", plain=True).to_onnx().ir_version == 10


def test_onnx_carries_the_numbers_of_the_levels():
    forest, X = fitted("classes"), new_rows()
    columns = json.loads(forest.to_onnx().metadata_props[0].value)
    j = columns["names"].index("colour")
    numbers = X["colour"].map(columns["special"][str(j)]["levels"])
    assert_array_equal(numbers.to_numpy(float), forest.encode(X)[:, j])


def test_treelite_keeps_the_node_numbers():
    forest, X = fitted("classes"), new_rows()
    leaves = treelite.gtil.predict_leaf(forest.to_treelite(), forest.encode(X))
    assert_array_equal(leaves, forest.apply(X))


@both_runtimes
@pytest.mark.parametrize("split", ["subset", "multiway"])
@pytest.mark.parametrize("labels", [[1, 2, 3, 4, 5], [0, 10, 2**24 - 1], range(3, 900, 3)])
def test_whole_number_labels_need_no_encoding(run, split, labels):
    rng = np.random.default_rng(0)
    X = np.append(labels, np.nan).repeat(6)[:, None]
    y = rng.permutation(len(X) // 6).repeat(6) % 7
    forest = RandomForestClassifier(3, categorical_features=[0], categorical_split=split)
    forest.set_params(bootstrap=False, random_state=0).fit(X, y)
    rows = np.concatenate([X, [[8], [-1], [31], [1e9]]])
    assert_agree(run(forest, rows), votes(forest, rows))
    assert_agree(run(forest, rows, dtype="float32"), votes(forest, rows), 1e-6)


@both_runtimes
@pytest.mark.parametrize(
    ("column", "categorical"), [([-1, 1], [0]), ([0.5, 1], [0]), ([2**60, 2**60 + 1], None)]
)
def test_numbers_that_need_encoding_cause_a_warning(run, column, categorical):
    X = np.array(column)[:, None]
    forest = RandomForestRegressor(1, bootstrap=False, categorical_features=categorical)
    forest.fit(X, [3, 4])
    with pytest.warns(UserWarning, match=r"Column 0 .* model\.encode\(X\)"):
        assert_agree(run(forest, forest.encode(X)), [[[3], [4]]])


@all_three
@pytest.mark.parametrize("pair", [(0.1, 0.2), (-3.0, -1.0), (-1.0, 1.0), (1.0, 1 + 2.0**-23)])
def test_rows_beside_a_threshold_keep_their_side(run, pair):
    forest = RandomForestRegressor(1, bootstrap=False).fit(np.array(pair)[:, None], [0, 1])
    threshold = forest[0].tree_.threshold[0]
    X = np.array([[threshold], [np.nextafter(threshold, 9)]])
    assert_agree(run(forest, X), [[[0], [1]]])
    assert_agree(run(forest, X, dtype="float32"), [[[0], [1]]])


@all_three
def test_float32_is_refused_where_it_would_change_a_prediction(run):
    X = pd.DataFrame({"day": [20180131.0, 20180132.0, 20180133.0, 20180134.0]})
    forest = RandomForestRegressor(1, bootstrap=False).fit(X, [0, 1, 2, 3])
    with pytest.raises(ExportError, match=r"Column 'day' is split at 2018013.*exact=False"):
        run(forest, X.to_numpy(), dtype="float32")
    found = run(forest, X.to_numpy(), dtype="float32", exact=False)
    assert_agree(found, votes(forest, X.astype(np.float32)))
    if run is not by_sklearn:
        assert_agree(run(forest, X.to_numpy()), [[[0], [1], [2], [3]]])


@both_runtimes
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_targets_beyond_float32_need_float64(run, scale):
    X = np.array([[0.0], [1.0]])
    forest = RandomForestRegressor(2, bootstrap=False).fit(X, [scale, -2 * scale])
    assert_array_equal(run(forest, X)[0], [[scale], [-2 * scale]])
    with pytest.raises(ExportError, match="float32 cannot add"):
        run(forest, X, dtype="float32")


@all_three
def test_a_very_deep_tree(run):
    X, y = np.arange(2000.0)[:, None], np.arange(2000) % 2
    forest = RandomForestClassifier(1, bootstrap=False, max_candidates=256).fit(X, y)
    assert forest[0].get_depth() > 500
    assert_agree(run(forest, X), [np.eye(2)[y]])


@pytest.mark.parametrize(
    ("column", "cause"), [("colour", "categories"), ("day", "dates"), ("key", "more digits")]
)
def test_sklearn_refuses_columns_that_it_would_misread(column, cause):
    X = new_rows()[["size", column]]
    forest = RandomForestRegressor(1).fit(X, np.arange(len(X)))
    with pytest.raises(ExportError, match=f"Column '{column}' .*{cause}"):
        forest.to_sklearn(exact=False)


@pytest.mark.parametrize("case", ["classes", "hard", "smoothed", "amounts", "extra_amounts"])
def test_shap_explains_the_sklearn_copy(case):
    forest, X = fitted(case, plain=True), new_rows(plain=True)[-20:]
    explainer = shap.TreeExplainer(forest.to_sklearn())
    totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    assert_agree([totals.reshape(len(X), -1)], votes(forest, X), 1e-9)


def test_plot_tree_draws_the_sklearn_copy():
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from sklearn.tree import plot_tree

    copy = fitted("classes", plain=True).to_sklearn()
    ax = FigureCanvasAgg(figure.Figure()).figure.subplots()
    names = {"feature_names": copy.feature_names_in_, "class_names": copy.classes_}
    boxes = plot_tree(copy.estimators_[0], max_depth=1, filled=True, ax=ax, **names)
    assert boxes[0].get_text().startswith(copy.feature_names_in_[copy[0].tree_.feature[0]])


def test_encode_matches_columns_by_name_and_makes_sparse_rows_dense():
    forest, X = fitted("amounts", plain=True), new_rows(plain=True)
    assert_array_equal(forest.encode(X[X.columns[::-1]]), X.to_numpy(), strict=True)
    assert_array_equal(forest.encode(scipy.sparse.eye_array(3).tocsr()), np.eye(3), strict=True)


def test_a_forest_from_any_device_exports(device):
    X = np.random.default_rng(0).normal(size=(60, 2))
    forest = RandomForestClassifier(2, device=device, voting="hard").fit(X, X[:, 0] > 0)
    assert_agree(by_treelite(forest, forest.encode(X)), votes(forest, X))


def test_rows_on_a_gpu_are_encoded_on_the_host(cuda):
    import cupy

    forest, X = fitted("amounts", plain=True), new_rows(plain=True).to_numpy()
    assert_array_equal(forest.encode(cupy.asarray(X)), X, strict=True)


def test_a_forest_too_large_for_onnx_is_refused(monkeypatch):
    forest = fitted("two_amounts")
    size = forest.to_onnx().ByteSize()
    monkeypatch.setattr("gpuforest.export.onnx_trees.MOST_BYTES", size)
    with pytest.raises(ExportError, match="2 GiB"):
        forest.to_onnx()


def test_classes_that_onnx_cannot_name_are_refused():
    forest = RandomForestClassifier(1).fit([[0], [1]], np.array([0, 1], "M8[D]"))
    with pytest.raises(ExportError, match="datetime64"):
        forest.to_onnx()


@pytest.mark.parametrize("library", ["onnx", "treelite"])
def test_mistakes_name_the_way_out(library, monkeypatch):
    export = getattr(fitted("amounts"), f"to_{library}")
    with pytest.raises(ValueError, match="'float64' or 'float32'"):
        export(dtype="int32")
    with pytest.raises(NotFittedError):
        getattr(RandomForestRegressor(), f"to_{library}")()
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=r"pip install 'gpuforest\[export\]'"):
        export()
