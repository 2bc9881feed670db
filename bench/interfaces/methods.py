"""The options, methods and attributes that no other benchmark times, beside scikit-learn's."""

import io
import pickle
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn import ensemble, tree

import gpuforest
from bench.interfaces.shapes import SHAPES, Row, Shape, compare
from bench.problems import REGRESSION
from bench.timing import best_time
from gpuforest import plot

FITTED_SHAPES, CALLED_SHAPES = ("small", "medium"), ("small", "default")
MOST_CALLED_ROWS = 5000  # that a method is given
BUDGET, MOST_RUNS = 0.08, 3
WARM_STEPS = 5
CLASSIFIER, REGRESSOR = "RandomForestClassifier", "RandomForestRegressor"
QUANTILES = "QuantileForestRegressor"


class Task(NamedTuple):
    """`work` takes a forest, X and y, and so does `peer`, where scikit-learn has another way."""

    work: Callable[[Any, Any, Any], object]
    family: str = CLASSIFIER
    peer: Callable[[Any, Any, Any], object] | None = None
    is_ours_alone: bool = False


def _fit(family: str = CLASSIFIER, is_ours_alone: bool = False, **settings: Any) -> Task:
    return Task(lambda f, X, y: f.set_params(**settings).fit(X, y), family, None, is_ours_alone)


def _ours(work: Callable[[Any, Any, Any], object], family: str = CLASSIFIER) -> Task:
    return Task(work, family, is_ours_alone=True)


def _warm_start(forest: Any, X: Any, y: Any) -> None:
    for n_trees in np.linspace(0, forest.n_estimators, WARM_STEPS + 1, dtype=int)[1:]:
        forest.set_params(warm_start=True, n_estimators=n_trees).fit(X, y)


def _monotonic(forest: Any, X: Any, y: Any) -> None:
    forest.set_params(monotonic_cst=np.resize([1, 0, -1, 0], X.shape[1])).fit(X, y)


def _multiway(forest: Any, X: Any, y: Any) -> None:
    levels = X.argsort(axis=0).argsort(axis=0) * 5 // len(X)
    settings = {"categorical_features": range(X.shape[1]), "categorical_split": "multiway"}
    forest.set_params(**settings).fit(levels, y)


def _spread(forest: Any, X: Any, y: Any) -> object:
    each = np.array([one.predict(X) for one in forest.estimators_])
    return each.mean(axis=0), each.std(axis=0)


def _drawn(draw: Callable[[Any, Any, Any, Any], object], family: str = CLASSIFIER) -> Task:
    def work(forest: Any, X: Any, y: Any) -> None:
        figure = Figure()
        draw(forest, X, y, figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    return _ours(work, family)


FITS = {
    "defaults": _fit(),
    "oob_score": _fit(oob_score=True),
    f"warm_start, in {WARM_STEPS} steps": Task(_warm_start),
    "ccp_alpha": _fit(ccp_alpha=1e-4),
    "max_leaf_nodes=32": _fit(max_leaf_nodes=32),
    "max_samples=0.1": _fit(max_samples=0.1),
    "monotonic_cst": Task(_monotonic),
    "sample_weight": Task(lambda f, X, y: f.fit(X, y, 1 + np.abs(X[:, 1]))),
    "balanced_subsample": _fit(class_weight="balanced_subsample"),
    "entropy": _fit(criterion="entropy"),
    "poisson": _fit(REGRESSOR, criterion="poisson"),
    "max_features_per_tree": _fit(is_ours_alone=True, max_features_per_tree=0.5),
    "multiway": _ours(_multiway),
    "OOBFeatureSelector": _ours(lambda f, X, y: gpuforest.OOBFeatureSelector(f).fit(X, y)),
}

METHODS = {
    "apply": Task(lambda f, X, y: f.apply(X)),
    "decision_path": Task(lambda f, X, y: f.decision_path(X)),
    "predict_log_proba": Task(lambda f, X, y: f.predict_log_proba(X)),
    "score": Task(lambda f, X, y: f.score(X, y)),
    "return_std": Task(lambda f, X, y: f.predict(X, return_std=True), REGRESSOR, _spread),
    "feature_importances_": Task(lambda f, X, y: f.feature_importances_),
    "estimators_samples_": Task(lambda f, X, y: f.estimators_samples_),
    "export_text": Task(
        lambda f, X, y: f.export_text(),
        peer=lambda f, X, y: tree.export_text(f[0], max_depth=f[0].get_depth()),
    ),
    "pickle and unpickle": Task(lambda f, X, y: pickle.loads(pickle.dumps(f))),
    "estimators_": _ours(lambda f, X, y: f.estimators_),
    "forest[0]": _ours(lambda f, X, y: f[0]),
    "expected_value_": _ours(lambda f, X, y: f.expected_value_),
    "encode": _ours(lambda f, X, y: f.encode(X)),
    "predict_interval": _ours(lambda f, X, y: f.predict_interval(X), QUANTILES),
    "plot.importance": _drawn(lambda f, X, y, ax: plot.importance(f, ax=ax)),
    "plot.oob_curve": _drawn(lambda f, X, y, ax: plot.oob_curve(f, ax=ax)),
    "plot.confusion_matrix": _drawn(lambda f, X, y, ax: plot.confusion_matrix(f, X, y, ax=ax)),
    "plot.tree": _drawn(lambda f, X, y, ax: plot.tree(f, ax=ax)),
    "plot.decision_regions": _drawn(lambda f, X, y, ax: plot.decision_regions(f, X, y, ax=ax)),
    "plot.intervals": _drawn(lambda f, X, y, ax: plot.intervals(f, X, y, ax=ax), QUANTILES),
    "plot.shap, 20 rows": _drawn(lambda f, X, y, ax: plot.shap(f, X[:20], ax=ax)),
}


def fit_rows(shapes: dict[str, Shape], only: str) -> Iterator[Row]:
    return _rows(FITS, shapes, only, is_fitted=False)


def method_rows(shapes: dict[str, Shape], only: str) -> Iterator[Row]:
    return _rows(METHODS, shapes, only, is_fitted=True)


def _rows(
    tasks: dict[str, Task], shapes: dict[str, Shape], only: str, is_fitted: bool
) -> Iterator[Row]:
    timed = CALLED_SHAPES if is_fitted else FITTED_SHAPES
    chosen = [shape for name, shape in shapes.items() if name in timed]
    yield [
        "Task",
        *(title for shape in chosen for title in (str(shape), "scikit-learn", "Speed-up")),
    ]
    for name, task in tasks.items():
        if only in name:
            time = partial(_time, task.family, is_fitted)
            time(gpuforest, task.work, SHAPES["small"], most_runs=1)  # compiles
            cells = []
            for shape in chosen:
                ours, peer = time(gpuforest, task.work, shape), task.peer or task.work
                cells += compare(ours, None if task.is_ours_alone else time(ensemble, peer, shape))
            yield [name, *cells]


def _time(
    family: str,
    is_fitted: bool,
    library: Any,
    work: Callable[[Any, Any, Any], object],
    shape: Shape,
    most_runs: int = MOST_RUNS,
) -> float:
    """Each run gets its own copy of the forest, so that none reads what an earlier one cached."""
    stored = _pickled(library, family, shape, is_fitted)
    data = [array[: MOST_CALLED_ROWS if is_fitted else None] for array in _data(family, shape)]
    forests = [pickle.loads(stored) for _ in range(most_runs)]
    unused = iter(forests)
    with np.errstate(divide="ignore"):  # the logarithm of a share of 0
        return best_time(lambda: work(next(unused), *data), budget=BUDGET, most_runs=most_runs)[0]


@cache
def _data(family: str, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    X, y, *_ = shape.problem(2 if family == CLASSIFIER else REGRESSION)
    return X, y - y.min()  # Poisson's criterion takes no negative target


@cache
def _pickled(library: Any, family: str, shape: Shape, is_fitted: bool) -> bytes:
    forest = getattr(library, family)(max_features="sqrt", n_jobs=-1, **shape.settings)
    if library is gpuforest:
        forest.set_params(device="cpu")
    if is_fitted:
        forest.set_params(oob_score=True).fit(*_data(family, shape))
    return pickle.dumps(forest)
