"""The lesser methods and options beside scikit-learn's, on a small forest and a large one.

Both libraries get the same settings and every core. The methods run on the very same trees, as
scikit-learn's forest is `to_sklearn()` of ours.
"""

import argparse
import copy
from collections.abc import Callable
from typing import Any

from sklearn import ensemble, tree

import gpuforest
from bench import machine
from bench.problems import REGRESSION, Problem, generate
from bench.tables import as_line, duration, markdown, times
from bench.timing import best_time

N_COLUMNS = 20
MOST_TEST_ROWS = 5000
WORKLOADS = {"regression": REGRESSION, "10 classes": 10}
OPTIONS: list[dict[str, Any]] = [{"oob_score": True}, {"ccp_alpha": 1e-3}, {"max_leaf_nodes": 32}]

Pair = tuple[Callable[[], object], Callable[[], object]]  # ours and theirs


def methods(problem: Problem, n_trees: int) -> dict[str, Pair]:
    ours = _forest(problem, gpuforest, n_trees).fit(problem.X, problem.y)
    theirs, X = ours.to_sklearn(), problem.X_test
    return {
        "apply": (lambda: ours.apply(X), lambda: theirs.apply(X)),
        "decision_path": (lambda: ours.decision_path(X), lambda: theirs.decision_path(X)),
        "decision_path, one row": (
            lambda: ours.decision_path(X[:1]),
            lambda: theirs.decision_path(X[:1]),
        ),
        "feature_importances_, first read": (
            lambda: _as_fitted(ours).feature_importances_,
            lambda: theirs.feature_importances_,
        ),
        "export_text": (ours.export_text, lambda: tree.export_text(theirs[0], max_depth=999)),
    }


def fits(problem: Problem, n_trees: int) -> dict[str, Pair]:
    def pair(options: dict[str, Any], then: str = "n_outputs_") -> Pair:
        def fit(library: Any) -> object:
            forest = _forest(problem, library, n_trees, **options)
            return getattr(forest.fit(problem.X, problem.y), then)

        return lambda: fit(gpuforest), lambda: fit(ensemble)

    pairs = {f"fit with {as_line(options)}": pair(options) for options in OPTIONS}
    return pairs | {"fit, then estimators_": pair({}, "estimators_")}


def _forest(problem: Problem, library: Any, n_trees: int, **options: Any) -> Any:
    options |= {"device": "cpu"} if library is gpuforest else {}
    return problem.forest(library, n_estimators=n_trees, max_features="sqrt", n_jobs=-1, **options)


def _as_fitted(forest: Any) -> Any:
    """Return a forest of the same trees that has worked nothing out yet."""
    fresh = copy.copy(forest)
    fresh._model = copy.copy(forest._model)
    return fresh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 50_000])
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--fit-trees", type=int, default=10, help="0 leaves out the fits")
    options = parser.parse_args()
    print(as_line(machine.describe("scikit-learn") | vars(options)), end="\n\n", flush=True)
    lines = []
    for n_rows in options.rows:
        for name, n_classes in WORKLOADS.items():
            problem = generate(n_rows, N_COLUMNS, n_classes, n_test=min(n_rows, MOST_TEST_ROWS))
            pairs = methods(problem, options.trees)
            pairs |= fits(problem, options.fit_trees) if options.fit_trees else {}
            for call, pair in pairs.items():
                pair[0]()  # compiles
                ours, theirs = (best_time(work, budget=0.4)[0] for work in pair)
                figures = [duration(ours), duration(theirs), times(theirs / ours)]
                lines.append([f"{name}, {n_rows:,} rows", call, *figures])
    print(markdown(["Forest", "Call", "gpuforest", "scikit-learn", "Speed-up"], lines))


if __name__ == "__main__":
    main()
