"""Backward elimination of columns, judged out of bag."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils._param_validation import Interval, RealNotInt
from sklearn.utils.validation import check_is_fitted

from gpuforest.devices import engine_holding
from gpuforest.estimators.evaluation import Evaluation
from gpuforest.estimators.parameters import COUNT, NON_NEGATIVE, monotonic_signs
from gpuforest.inputs import read_rows
from gpuforest.inputs.arrays import as_array
from gpuforest.inputs.frames import FrameSource
from gpuforest.progress import progress_bar
from gpuforest.storage.columns import describe_schema, read_schema
from gpuforest.storage.container import pack_document, read_document
from gpuforest.storage.fields import Fields


class OOBFeatureSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Rank the columns, drop the least useful, refit, and keep the set of least out-of-bag error.

    Parameters
    ----------
    estimator : a forest of this package
        Its copies are fitted with `oob_score=True`, so it needs `bootstrap=True`.
    step : float or int
        The share of the remaining columns that each round drops, or their number.
    min_features_to_select : int
        The size of the last set tried.
    tolerance : float
        Keep the smallest set whose error is within this share of the least.
    n_repeats : int
        Shuffles per column, in the out-of-bag permutation importance that ranks them.
    verbose : int
        1 shows a progress bar.

    Attributes
    ----------
    support_ : bool (n_columns,)
        The set of least error; of two that tie, the smaller.
    history_ : dict of arrays, with one row per round
        "n_features", "oob_error", and "support", which is (n_rounds, n_columns).
    estimator_ : the forest that was fitted on `support_`
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [Evaluation],
        "step": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "min_features_to_select": [COUNT],
        "tolerance": [NON_NEGATIVE],
        "n_repeats": [COUNT],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        estimator: Evaluation,
        step: float = 0.2,
        *,
        min_features_to_select: int = 1,
        tolerance: float = 0.0,
        n_repeats: int = 3,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.step = step
        self.min_features_to_select = min_features_to_select
        self.tolerance = tolerance
        self.n_repeats = n_repeats
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Takes whatever the estimator's `fit` takes."""
        self._validate_params()
        rounds: list[tuple[int, float, np.ndarray]] = []
        for forest, support in self._rounds(X, y, sample_weight, groups):
            if not rounds:
                schema = forest._model.facts.schema
            rounds.append((support.sum(), forest.oob_error_, support))
            if forest.oob_error_ <= (1 + self.tolerance) * min(error for _, error, _ in rounds):
                best, best_support = forest, support
        columns = map(np.array, zip(*rounds, strict=True))
        self.history_ = dict(zip(("n_features", "oob_error", "support"), columns, strict=True))
        self.estimator_, self.support_, self._schema = best, best_support, schema
        self.n_features_in_ = schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Return the chosen columns, in the kind of table that X is."""
        check_is_fitted(self)
        read_rows(X, self._schema)  # refuses what `fit` would have refused
        if is_into_dataframe(X):
            X = FrameSource(X, self._schema).frame.to_native()
        return _take_columns(X, np.flatnonzero(self.support_))

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes, with the columns in the format that later releases open."""
        state = dict(super().__getstate__())
        if "_schema" in state:
            state["_schema"] = pack_document(describe_schema(state["_schema"]))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_schema"), bytes):  # release 0.1 pickled the Schema itself
            state = state | {"_schema": read_schema(Fields(read_document(state["_schema"])))}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _rounds(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield each fitted forest, and which of the columns it had."""
        # Every round draws the same bootstraps, so that only the columns differ between them.
        seed = self.estimator.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        forest = clone(self.estimator).set_params(oob_score=True, random_state=seed)
        forest.fit(X, y, sample_weight, groups=groups)
        if np.isnan(forest.oob_error_):
            n_samples = len(forest.oob_count_)
            raise ValueError(f"No row is out of bag ({n_samples=}). Use more rows or more trees.")
        kept = columns = np.arange(forest.n_features_in_)
        yield forest, np.ones(len(columns), bool)
        sizes = self._sizes(len(columns))
        options = {"n_repeats": self.n_repeats, "random_state": seed}
        with progress_bar("Selecting", len(sizes), "fit", self.verbose) as progress:
            for size in sizes:
                rises = forest.permutation_importance(X, y, oob=True, **options).importances_mean
                chosen = np.sort(np.argsort(-rises, kind="stable")[:size])
                X, kept = _take_columns(X, chosen), kept[chosen]
                forest = _narrowed(forest, chosen).fit(X, y, sample_weight, groups=groups)
                yield forest, np.isin(columns, kept)
                progress(1)

    def _sizes(self, size: int) -> list[int]:
        """Return the number of columns in each round after the first."""
        sizes = []
        while size > self.min_features_to_select:
            n_dropped = self.step if isinstance(self.step, Integral) else self.step * size
            size = max(size - max(int(n_dropped), 1), int(self.min_features_to_select))
            sizes.append(size)
        return sizes


def _narrowed(forest: Any, chosen: np.ndarray) -> Any:
    """Return an unfitted copy whose per-column parameters describe only these columns."""
    narrow = clone(forest)
    if forest.monotonic_cst is not None:
        narrow.monotonic_cst = monotonic_signs(forest.monotonic_cst, forest._model.facts.schema)[
            chosen
        ]
    if not isinstance(forest.categorical_features, str) and forest.is_categorical_ is not None:
        narrow.categorical_features = forest.is_categorical_[chosen]
    return narrow


def _take_columns(X: Any, chosen: np.ndarray) -> Any:
    if is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[:, chosen.tolist()].to_native()
    if issparse(X):
        return X.tocsr()[:, chosen]
    with engine_holding(X) as home:
        return (as_array(X) if home.xp is np else home.adopt(X))[:, chosen]
