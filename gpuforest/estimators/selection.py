"""Backward elimination of columns: ranked out of bag, and judged on held-out rows."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from gpuforest.engines.devices import engine_holding, to_host
from gpuforest.estimators.base import BaseForest
from gpuforest.estimators.constraints import COUNT, NON_NEGATIVE
from gpuforest.inputs import read_rows
from gpuforest.inputs.sources.arrays import as_array
from gpuforest.inputs.sources.frames import FrameSource
from gpuforest.model.bags import weighted_rows
from gpuforest.runtime.progress import Progress, progress_bar
from gpuforest.runtime.sklearn_private import Interval, RealNotInt, validate_parameters
from gpuforest.storage.columns import describe_schema, read_schema
from gpuforest.storage.container import pack_document, read_document
from gpuforest.storage.fields import Fields
from gpuforest.training.drawing import Copies
from gpuforest.training.rule import monotonic_signs
from gpuforest.training.targets import as_columns

N_FOLDS = 5
ENOUGH_HELD = 5000  # rows or groups: no more folds are run once this many have been held out
_HISTORY = ("n_features", "oob_error", "support", "cv_error")


class _Examples(NamedTuple):
    X: Any
    y: Any
    weights: Any
    groups: Any

    def fit(self, forest: Any) -> Any:
        return forest.fit(self.X, self.y, self.weights, groups=self.groups)

    def take_columns(self, chosen: np.ndarray) -> "_Examples":
        return self._replace(X=_take_columns(self.X, chosen))


class _Round(NamedTuple):
    forest: Any
    X: Any  # with only the forest's columns
    support: np.ndarray  # bool: those among all


class OOBFeatureSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Feature selection by backward elimination, with out-of-bag permutation importance.

    Each round ranks the features, drops the least important, and refits. The out-of-bag error
    favours small sets, since the same samples chose them. So all rounds are run again in a
    cross-validation, which decides how many features to keep.

    Parameters
    ----------
    estimator : estimator
        One of gpuforest's forests. Its clones are fitted with `oob_score=True`, so it needs
        `bootstrap=True` or `max_samples`.
    step : int or float, default=0.2
        The number of features that each round drops, or a fraction of those that remain.
    min_features_to_select : int, default=1
        The size of the last set that is tried.
    tolerance : float, default=0.0
        The smallest set is kept whose cross-validated error is within this fraction of the least.
    n_repeats : int, default=3
        The number of shuffles per feature in the permutation importance.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        A boolean mask of the selected features.
    estimator_ : estimator
        The forest that was fitted on the selected features.
    history_ : dict of ndarray
        One row per round, of "n_features", "oob_error", "cv_error" and "support". The errors are
        error rates or mean squared errors, and "support" has the shape (n_rounds, n_features).
    n_features_in_ : int
        The number of features in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features. It exists only if `X` had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from gpuforest import OOBFeatureSelector, RandomForestRegressor
    >>> X, y = make_friedman1(300, 8, random_state=0)  # only five features matter
    >>> selector = OOBFeatureSelector(RandomForestRegressor(30, random_state=0))
    >>> selector.fit(X, y).get_support(indices=True)
    array([0, 1, 2, 3, 4])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [BaseForest],
        "step": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "min_features_to_select": [COUNT],
        "tolerance": [NON_NEGATIVE],
        "n_repeats": [COUNT],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        estimator: BaseForest,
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
        """Select the features, and fit `estimator_` on them.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            As in the forest's `fit`.
        groups : array-like of shape (n_samples,), default=None
            As in the forest's `fit`. The cross-validation holds out whole groups.

        Returns
        -------
        self
            The fitted selector.

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from gpuforest import OOBFeatureSelector, RandomForestRegressor
        >>> X, y = make_friedman1(300, 8, random_state=0)  # only five features matter
        >>> selector = OOBFeatureSelector(RandomForestRegressor(30, random_state=0))
        >>> selector.fit(X, y).history_["n_features"]
        array([8, 7, 6, 5, 4, 3, 2, 1])
        """
        validate_parameters(self)
        whole, examples = self._fit_whole(_Examples(X, y, sample_weight, groups))
        sizes, folds = self._sizes(whole.n_features_in_), _folds(whole, y)
        n_fits = (len(folds) + 1) * (len(sizes) + 1)
        with progress_bar("Selecting", n_fits, "fit", self.verbose) as progress:
            checked = [self._check(whole, examples, held, progress) for held in folds]
            cv_error = np.sum(checked, axis=0) / np.sum(folds) if folds else None
            self._choose(self._rounds(whole, examples, progress), cv_error)
        self._schema = schema = whole._model.facts.schema
        self.n_features_in_ = schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Return only the selected features.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        table of shape (n_samples, n_selected)
            The same kind of table as `X`.

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from gpuforest import OOBFeatureSelector, RandomForestRegressor
        >>> X, y = make_friedman1(300, 8, random_state=0)  # only five features matter
        >>> selector = OOBFeatureSelector(RandomForestRegressor(30, random_state=0))
        >>> selector.fit(X, y).transform(X).shape
        (300, 5)
        """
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

    def _fit_whole(self, examples: _Examples) -> tuple[Any, _Examples]:
        """Return the forest of all columns, and the examples with the groups that it drew."""
        # Every round draws the same bootstraps, so that only the columns differ between them.
        seed = self.estimator.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        forest = examples.fit(clone(self.estimator).set_params(oob_score=True, random_state=seed))
        if np.isnan(forest.oob_error_):
            n_samples = len(forest.oob_count_)
            raise ValueError(f"No row is out of bag ({n_samples=}). Use more rows or more trees.")
        if examples.groups is not None:
            return forest, examples
        # Rows that become equal as columns are dropped are no copies.
        copies = Copies(forest._model.facts.all_bags[-1].row_groups())
        return forest, examples._replace(groups=copies)

    def _rounds(self, forest: Any, examples: _Examples, progress: Progress) -> Iterator[_Round]:
        """Start with the forest that was fitted on all of these examples' columns."""
        kept = columns = np.arange(forest.n_features_in_)
        options = {"n_repeats": self.n_repeats, "random_state": forest.random_state}
        for size in [len(columns), *self._sizes(len(columns))]:
            if size < len(kept):
                found = forest.permutation_importance(examples.X, examples.y, oob=True, **options)
                chosen = np.sort(np.argsort(-found.importances_mean, kind="stable")[:size])
                examples, kept = examples.take_columns(chosen), kept[chosen]
                forest = examples.fit(_narrowed(forest, chosen))
            yield _Round(forest, examples.X, np.isin(columns, kept))
            progress(1)

    def _check(
        self, whole: Any, examples: _Examples, held: np.ndarray, progress: Progress
    ) -> list[float]:
        """Run all rounds without the held rows, and return each round's total error on them."""
        weights = 1.0 if examples.weights is None else np.asarray(to_host(examples.weights), float)
        examples = examples._replace(weights=np.where(held, 0.0, weights))
        forest, true = clone(whole).set_params(oob_score=False), _host_columns(examples.y)[held]
        if isinstance(forest.max_samples, Integral):
            forest.max_samples = max(int(forest.max_samples) * (N_FOLDS - 1) // N_FOLDS, 1)
        return [
            _total_error(one.forest, true, _host_columns(one.forest.predict(one.X))[held])
            for one in self._rounds(examples.fit(forest), examples, progress)
        ]

    def _choose(self, rounds: Iterator[_Round], cv_error: np.ndarray | None) -> None:
        """Set `history_`, `support_` and `estimator_`, holding on to one forest at a time."""
        history: list[tuple[int, float, np.ndarray, float]] = []
        for i, (forest, _, support) in enumerate(rounds):
            error = forest.oob_error_ if cv_error is None else cv_error[i]
            history.append((support.sum(), forest.oob_error_, support, error))
            if error <= (1 + self.tolerance) * min(one[-1] for one in history):
                best = forest, support
        columns = map(np.array, zip(*history, strict=True))
        self.history_ = dict(zip(_HISTORY, columns, strict=True))
        self.estimator_, self.support_ = best

    def _sizes(self, size: int) -> list[int]:
        """Return the number of columns in each round after the first."""
        sizes = []
        while size > self.min_features_to_select:
            n_dropped = self.step if isinstance(self.step, Integral) else self.step * size
            size = max(size - max(int(n_dropped), 1), int(self.min_features_to_select))
            sizes.append(size)
        return sizes


def _folds(whole: Any, y: Any) -> list[np.ndarray]:
    """Return the rows to hold out in turn: whole groups, with the classes spread evenly."""
    bags = whole._model.facts.all_bags[-1]
    rows, groups = np.flatnonzero(weighted_rows([bags])), bags.sampling.groups
    unit_of = np.arange(len(rows)) if groups is None else groups.of_row
    first = rows[np.unique(unit_of, return_index=True)[1]]
    if len(first) < 2 * N_FOLDS:
        return []
    order = check_random_state(whole.random_state).permutation(len(first))
    order = order[np.argsort(_host_columns(y)[first[order], 0], kind="stable")]
    fold_of = np.full(bags.n_rows, -1)
    fold_of[rows] = order.argsort()[unit_of] % N_FOLDS
    n_needed = -(-ENOUGH_HELD * N_FOLDS // len(first))
    return [fold_of == fold for fold in range(min(n_needed, N_FOLDS))]


def _host_columns(y: Any) -> np.ndarray:
    with engine_holding(y) as home:
        return to_host(as_columns(y, home))


def _total_error(forest: Any, true: np.ndarray, predicted: np.ndarray) -> float:
    """Count as `oob_error_` does."""
    if is_classifier(forest):
        return float((true != predicted).any(axis=1).sum())
    return float(np.square(true.astype(np.float64) - predicted).mean(axis=1).sum())


def _narrowed(forest: Any, chosen: np.ndarray) -> Any:
    """Return an unfitted copy whose per-column parameters describe only these columns."""
    narrow = clone(forest)
    if forest.monotonic_cst is not None:
        signs = monotonic_signs(forest.monotonic_cst, forest._model.facts.schema)
        narrow.monotonic_cst = signs[chosen]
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
