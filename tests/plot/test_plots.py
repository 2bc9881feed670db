import io
import sys
from importlib import import_module
from itertools import combinations

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import metrics
from sklearn.exceptions import NotFittedError

from gpuforest import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor, plot

matplotlib.use("Agg")

# As formulas, these would fail to parse.
COST, LEVELS, CLASSES = r"_$\oops$", [r"_$\a$", r"$\b^$", "c"], [r"_$\no$", r"$\yes_$", "z"]
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        COST: rng.normal(size=200),
        "kind": rng.choice(LEVELS, 200),
        "day": np.datetime64("2018-01-01") + rng.integers(0, 900, 200),
        "key": 2**62 + rng.integers(0, 99, 200),
    }
)
AMOUNTS = (3 * X[COST] + 2 * (X["kind"] == "c") + rng.normal(size=200)).to_numpy()
LABELS = np.array(CLASSES)[np.digitize(AMOUNTS, [-1, 2])]
X.loc[::17, COST] = np.nan


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def classifier():
    return RandomForestClassifier(30, max_features=3, oob_score=True, random_state=0).fit(X, LABELS)


@pytest.fixture(scope="module")
def regressor():
    return QuantileForestRegressor(30, min_samples_leaf=5, random_state=0).fit(X, AMOUNTS)


def texts(artists):
    return [text.get_text() for text in artists]


def drawn_text(ax):
    ax.figure.savefig(io.BytesIO(), format="svg")
    return "\n".join(texts(ax.figure.findobj(Text)))


def assert_apart(ax, artists):
    ax.figure.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in artists]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


PLOTS = {
    "importance": (lambda c, r, ax: plot.importance(c, ax=ax), COST),
    "oob_curve": (lambda c, r, ax: plot.oob_curve(c, ax=ax), "Out-of-bag error rate"),
    "confusion": (lambda c, r, ax: plot.confusion_matrix(c, X, LABELS, ax=ax), CLASSES[0]),
    "roc": (lambda c, r, ax: plot.roc_curve(c, X, LABELS, ax=ax), CLASSES[0]),
    "calibration": (
        lambda c, r, ax: plot.calibration_curve(c, None, LABELS, ax=ax),
        "the predicted class",
    ),
    "tree": (lambda c, r, ax: plot.tree(c, ax=ax), COST),
    "classes": (lambda c, r, ax: plot.decision_regions(c, X, LABELS, ax=ax), CLASSES[0]),
    "amounts": (lambda c, r, ax: plot.decision_regions(r, X, AMOUNTS, ax=ax), LEVELS[1]),
    "dates": (lambda c, r, ax: plot.decision_regions(c, X, columns=("day", -1), ax=ax), "2019"),
    "keys": (lambda c, r, ax: plot.intervals(r, X, column="key", ax=ax), str(2**62)),
    "intervals": (lambda c, r, ax: plot.intervals(r, X, AMOUNTS, column="kind", ax=ax), LEVELS[0]),
    "swarm": (lambda c, r, ax: plot.shap(c, X, label=CLASSES[1], ax=ax), CLASSES[1]),
    "waterfall": (lambda c, r, ax: plot.shap(r, X[:1], ax=ax), f"{COST} = missing"),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_draws_on_the_given_axes_and_keeps_text_as_it_is(name, classifier, regressor):
    draw, expected = PLOTS[name]
    ax = Figure().subplots()
    assert draw(classifier, regressor, ax) is ax
    assert expected in drawn_text(ax)
    assert not plt.get_fignums()


def test_importance_bars_are_sorted_and_named(classifier):
    result = classifier.permutation_importance(X, LABELS, random_state=0)
    for given, values in (
        (None, classifier.feature_importances_),
        (result, result.importances_mean),
    ):
        ax = plot.importance(classifier, given, max_columns=3)
        top = np.argsort(-values)[:3]
        assert_allclose([bar.get_width() for bar in ax.patches], values[top])
        assert texts(ax.get_yticklabels()) == list(X.columns[top])


def test_importance_shows_the_standard_error_and_names_the_measure(classifier):
    result = classifier.permutation_importance(X, LABELS, oob=True, n_repeats=1)
    ax = plot.importance(classifier, result)
    halves = [np.ptp(line[:, 0]) / 2 for line in ax.collections[0].get_segments()]
    assert_allclose(halves, result.importances_se[np.argsort(-result.importances_mean)])
    assert max(halves) > 0
    assert ax.get_xlabel() == "Rise in a tree's Brier score when shuffled"


def test_the_curve_counts_trees_from_one(classifier):
    trees, errors = plot.oob_curve(classifier).lines[0].get_data()
    assert_allclose(trees, np.arange(1, 31))
    assert_allclose(errors, classifier.oob_curve_)


@pytest.mark.parametrize("out_of_bag", [False, True])
def test_the_confusion_matrix_matches_scikit_learn(classifier, out_of_bag):
    rows = None if out_of_bag else X.assign(kind="c", key=2**62)
    shares = classifier.oob_decision_function_ if out_of_bag else classifier.predict_proba(rows)
    predicted = classifier.classes_[shares.argmax(axis=1)]
    shown = texts(plot.confusion_matrix(classifier, rows, LABELS).texts)
    assert shown[:9] == [str(n) for n in metrics.confusion_matrix(LABELS, predicted).flat]
    precision, recall, _, _ = metrics.precision_recall_fscore_support(LABELS, predicted)
    assert shown[9::2] == [f"{share:.0%}" for share in recall]
    assert shown[10::2] == [f"{share:.0%}" for share in precision]


def test_an_unknown_class_gets_a_row_and_no_precision(classifier):
    ax = plot.confusion_matrix(classifier, X, np.append(LABELS[:-1], "new"))
    assert texts(ax.get_yticklabels())[-2:] == ["new", "Precision"]
    assert texts(ax.texts)[-2:] == ["0%", "n/a"]


def test_folded_classes_are_still_wrong_when_confused():
    x = np.array([0, 0, 0, 1, 2])
    forest = RandomForestClassifier(1, bootstrap=False).fit(x[:, None], x)
    ax = plot.confusion_matrix(forest, x[:, None], [0, 0, 0, 2, 1], max_classes=2)
    assert texts(ax.get_yticklabels()) == ["0", "(2 others)", "Precision"]
    assert "60.0%" in ax.get_title()


def test_long_names_many_columns_and_many_classes_do_not_overlap():
    names = [f"{'a very long name ' * 9}{i}" for i in range(60)]
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 60)), columns=names)
    labels = np.tile(names, 5)
    forest = RandomForestClassifier(3, random_state=0).fit(wide, labels)
    for ax in (plot.importance(forest), plot.shap(forest, wide[:1])):
        assert_apart(ax, ax.get_yticklabels())
        assert len(set(texts(ax.get_yticklabels()))) >= 15
    for ax in (plot.tree(forest), plot.confusion_matrix(forest, wide, labels, max_classes=8)):
        assert_apart(ax, ax.texts)
        assert min(text.get_fontsize() for text in ax.texts) > 7


def test_the_diagram_shows_the_conditions_of_the_text(regressor):
    boxes = [text.replace("\n", " ") for text in texts(plot.tree(regressor, 2, max_depth=2).texts)]
    lines = regressor.export_text(2, max_depth=2).splitlines()[1:]
    assert boxes[1 : len(lines) + 1] == [x.split("|-- ")[1].split(" -> ")[0] for x in lines]


def test_a_tree_of_one_leaf_and_a_constant_target_can_be_drawn():
    forest = RandomForestRegressor(2, bootstrap=False).fit([[0, 1], [0, 2]], [4, 4])
    assert texts(plot.tree(forest).texts) == ["tree 0\n2 rows", "4\n2 rows"]
    assert "x[1]" in drawn_text(plot.decision_regions(forest, [[0, 1], [0, 2]], [4, 4]))
    assert "4.00 for this row" in drawn_text(plot.shap(forest, [[0, 1]], max_columns=1))


@pytest.mark.parametrize("container", [np.array, csr_array])
def test_regions_lie_where_the_forest_predicts(container):
    points = np.random.default_rng(0).uniform(size=(500, 3))
    y = (points[:, 2] > 0.7) & (points[:, 1] > 0.2)  # true at the median of column 1
    forest = RandomForestClassifier(10, max_features=None, random_state=0).fit(points, y)
    ax = plot.decision_regions(forest, container(points), y, columns=(2, 0))
    false, true = (region.get_paths()[0] for region in ax.collections)
    probes = [(0.6, 0.9), (0.8, 0.1)]
    assert false.contains_points(probes).tolist() == [True, False]
    assert true.contains_points(probes).tolist() == [False, True]


def test_the_bars_are_the_calibrated_intervals(regressor):
    ax = plot.intervals(regressor, X, AMOUNTS, coverage=0.8)
    bounds = regressor.predict_interval(X, 0.8)
    drawn = np.array(ax.collections[0].get_segments())[:, :, 1]
    assert_allclose(drawn, bounds[regressor.predict(X).argsort(kind="stable")])
    inside = np.mean((bounds[:, 0] <= AMOUNTS) & (bounds[:, 1] >= AMOUNTS))
    assert texts(ax.get_legend().texts)[1:] == ["80% interval", f"Observed, {inside:.1%} inside"]


def test_a_plain_forest_has_a_band_of_two_deviations_and_no_coverage():
    x = np.arange(50.0)[:, None]
    forest = RandomForestRegressor(10, random_state=0).fit(x, AMOUNTS[:50])
    mean, spread = forest.predict(x, return_std=True)
    heights = plot.intervals(forest, x).collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(heights), np.unique([mean - 2 * spread, mean + 2 * spread]))
    with pytest.raises(ValueError, match="QuantileForestRegressor"):
        plot.intervals(forest, x, coverage=0.5)


def test_the_waterfall_runs_from_the_average_to_the_predicted_class(classifier):
    ax = plot.shap(classifier, X[5:6], max_columns=3)
    shares = classifier.predict_proba(X[5:6])[0]
    first, _, last = ax.patches
    assert_allclose(first.get_x(), classifier.expected_value_[shares.argmax()])
    assert_allclose(last.get_x() + last.get_width(), shares.max())
    assert texts(ax.get_yticklabels())[-1] == "(2 more)"


def test_the_swarm_has_a_dot_for_each_value(regressor):
    ax = plot.shap(regressor, X)
    values = pd.DataFrame(regressor.shap_values(X), columns=X.columns)
    for name, dots in zip(texts(ax.get_yticklabels()), ax.collections, strict=True):
        assert_allclose(dots.get_offsets()[:, 0], values[name])


def deep_forest():
    return RandomForestRegressor(1, bootstrap=False).fit(np.arange(300)[:, None], range(300))


def two_outputs():
    return RandomForestRegressor(1).fit([[0], [1]], [[0, 1], [1, 0]])


REFUSALS = [
    (lambda c, r: plot.tree("forest"), TypeError, "fitted gpuforest forest"),
    (lambda c, r: plot.tree(RandomForestRegressor()), NotFittedError, "not fitted"),
    (lambda c, r: plot.tree(c, ax=Figure()), TypeError, "one Matplotlib Axes"),
    (lambda c, r: plot.tree(deep_forest(), max_depth=None), ValueError, "smaller max_depth"),
    (lambda c, r: plot.oob_curve(r), ValueError, "oob_score=True"),
    (lambda c, r: plot.importance(c, [1, 2]), TypeError, "permutation_importance"),
    (lambda c, r: plot.importance(c, max_columns=0), ValueError, "max_columns"),
    (lambda c, r: plot.confusion_matrix(r, X, AMOUNTS), TypeError, "needs a classifier"),
    (lambda c, r: plot.confusion_matrix(c, X, LABELS[1:]), ValueError, "each of 200 rows"),
    (lambda c, r: plot.confusion_matrix(c, X, range(200)), ValueError, "none of the forest's"),
    (lambda c, r: plot.roc_curve(r, X, AMOUNTS), TypeError, "ROC curve needs a classifier"),
    (lambda c, r: plot.roc_curve(c, X, ["z"] * 200), ValueError, "rows of two classes"),
    (lambda c, r: plot.calibration_curve(c, X, LABELS, n_bins=0), ValueError, "n_bins"),
    (lambda c, r: plot.intervals(c, X), TypeError, "need a regressor"),
    (lambda c, r: plot.intervals(r, X, LABELS), ValueError, "needs a number"),
    (lambda c, r: plot.intervals(r, X, column="age"), ValueError, "no column 'age'"),
    (lambda c, r: plot.decision_regions(c, X, columns=(1, "kind")), ValueError, "two different"),
    (lambda c, r: plot.decision_regions(c, X[:1]), ValueError, "only missing values"),
    (lambda c, r: plot.shap(c, X, label="maybe"), ValueError, "one of the classes"),
    (lambda c, r: plot.shap(r, X, label=1), ValueError, "regressor has none"),
    (lambda c, r: plot.shap(two_outputs(), [[0]]), ValueError, "one output"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_a_bad_call_is_explained_and_leaves_no_figure(call, error, message, classifier, regressor):
    with pytest.raises(error, match=message):
        call(classifier, regressor)
    assert not plt.get_fignums()


def test_without_matplotlib_the_import_works_and_each_plot_says_what_to_install(classifier):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("gpuforest.plot")
        for module in list(sys.modules):
            if module.startswith("matplotlib"):
                patch.setitem(sys.modules, module, None)
            elif module.startswith("gpuforest.plot"):
                patch.delitem(sys.modules, module)
        fresh = import_module("gpuforest.plot")
        calls = dict.fromkeys(fresh.__all__, (X,))
        calls |= dict.fromkeys(["confusion_matrix", "roc_curve", "calibration_curve"], (X, LABELS))
        calls |= dict.fromkeys(["boruta", "importance", "oob_curve", "tree"], ())
        calls["partial_dependence"] = X, 0
        for name, data in calls.items():
            with pytest.raises(ImportError, match=r"gpuforest\[plot\]"):
                getattr(fresh, name)(classifier, *data)


@pytest.mark.parametrize("ordered", [False, True])
def test_regions_over_thousands_of_categories_take_a_small_grid(ordered):
    shops = np.arange(12_000) % 3000
    table = pd.DataFrame(
        {"x": np.arange(12_000) % 7, "shop": pd.Categorical(shops, ordered=ordered)}
    )
    forest = RandomForestClassifier(5, max_features=None, random_state=0).fit(table, shops > 2000)
    ax = plot.decision_regions(forest, table, resolution=50)
    true = ax.collections[1].get_paths()[0]
    assert true.contains_points([(3, 1000), (3, 2500)]).tolist() == [False, True]
    assert len(true.vertices) < 1000
