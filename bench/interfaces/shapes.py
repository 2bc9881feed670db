"""The sizes of table that are timed, and such a table as a frame with strings and dates."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.data import Problem, generate
from bench.harness import Run

TARGET, DATE = "label", "day"


class Shape(NamedTuple):
    n_rows: int
    n_columns: int
    n_trees: int  # mostly few enough for scikit-learn to end in seconds
    max_samples: int | None = None  # likewise

    def __str__(self) -> str:
        draws = f" of {self.max_samples:,} rows" if self.max_samples else ""
        return f"{self.n_rows:,} x {self.n_columns:,}, {self.n_trees} trees{draws}"

    def scaled(self, run: Run) -> "Shape":
        n_rows = run.rows(self.n_rows)
        max_samples = self.max_samples and min(self.max_samples, n_rows)
        return Shape(n_rows, self.n_columns, run.trees or self.n_trees, max_samples)

    @property
    def settings(self) -> dict[str, Any]:
        return {"n_estimators": self.n_trees, "max_samples": self.max_samples, "random_state": 0}

    def problem(self, n_classes: int = 2) -> Problem:
        return generate(self.n_rows, self.n_columns, n_classes, noise=0.05, n_test=0)

    def frame(self) -> pd.DataFrame:
        """Return decimals, a column with gaps, two of strings, one of dates, and the target."""
        X, y, *_ = self.problem()
        frame = pd.DataFrame(X[:, :-4].astype(np.float64).round(4)).add_prefix("x")
        gaps, kind, town, day = (column.argsort().argsort() / len(X) for column in X[:, -4:].T)
        more = {
            "gaps": np.where(gaps < 0.1, np.nan, gaps.round(4)),
            "kind": _labels("kind", 5, kind),
            "town": _labels("town", 200, town),
            DATE: np.datetime64("2020-01-01", "s") + (day * 1000).astype("m8[D]"),
            TARGET: _labels("class", 2, y / 2),
        }
        return pd.concat([frame, pd.DataFrame(more)], axis=1)


SHAPES = {
    "small": Shape(500, 16, 100),
    "medium": Shape(50_000, 16, 6),
    "default": Shape(50_000, 16, 100),
    "tall": Shape(2_000_000, 6, 4, max_samples=50_000),
    "wide": Shape(1000, 2000, 10),
}


def _labels(stem: str, n_categories: int, shares: np.ndarray) -> Any:
    names = pd.array([f"{stem} {i}" for i in range(n_categories)], dtype="str")
    return names.take((shares * n_categories).astype(np.intp))
