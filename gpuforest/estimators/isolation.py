"""A forest that finds anomalies."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags

from gpuforest.engines import devices
from gpuforest.engines.choice import Device, run_or_fall_back
from gpuforest.estimators.common import constraints
from gpuforest.estimators.common.attributes import column_attributes
from gpuforest.estimators.common.docstrings import documented
from gpuforest.estimators.common.saving import Storable
from gpuforest.explain.isolation import expected_score, explain_scores
from gpuforest.export.isolation_trees import isolation_trees, tree_template
from gpuforest.export.lent_trees import TreeList
from gpuforest.model.bags import drawn_rows
from gpuforest.model.forest import Array
from gpuforest.model.isolation import AUTO_OFFSET, Isolation, columns_seen, score_rows
from gpuforest.model.query import PREDICTION, Query, ask
from gpuforest.runtime.sklearn_private import Interval, RealNotInt, StrOptions, validate_parameters
from gpuforest.storage.kinds.isolation import describe_isolation, read_isolation
from gpuforest.training.isolation.fitting import fit_isolation
from gpuforest.training.settings import Settings, request_fit

_ISOLATION = """
max_samples : "auto", int or float, default="auto"
    The number of samples that each tree draws. A float is a fraction of all samples, and "auto"
    is 256, or all if there are fewer.
contamination : "auto" or float, default="auto"
    The share of the training samples that are outliers, up to 0.5, which sets `offset_`.
max_features : int or float, default=1.0
    The number of features that each tree sees. A float is a fraction.
bootstrap : bool, default=False
    Whether each tree draws its samples with replacement. It always does if their weights differ.
max_samples_ : int
    The number of samples that each tree drew, in the last fit.
offset_ : float
    The score below which a sample is an outlier. It is -0.5 for `contamination="auto"`, and
    otherwise that quantile of the training samples' scores.
device_ : str
    Where the trees grew: "cpu" or "cuda:N".
device : {"auto", "cpu", "cuda", "cuda:N"} or list of str, default="auto"
    Where to fit and score. "auto" takes the GPU if `X` is on it, or if one works and should be
    faster, start-up included. It moves to the CPU if the GPU runs out of memory. A list such as
    ["cuda:0", "cuda:1"] shares the samples to be scored among those GPUs. Every device gives the
    same forest and the same scores.
"""
_FRACTION, _AUTO = Interval(RealNotInt, 0, 1, closed="right"), StrOptions({"auto"})
_AS_IN_FORESTS = (
    *("n_estimators", "bootstrap", "n_jobs", "random_state", "verbose", "warm_start", "device"),
    "categorical_features",
)


@documented(_ISOLATION, without=("oob_score_", "oob_curve_", "oob_count_", "n_outputs_"))
@dataclass(repr=False, eq=False)
class IsolationForest(OutlierMixin, Storable):
    """An isolation forest, which finds anomalies on a GPU or the CPU.

    Each tree cuts a small sample at random, and an anomaly is a sample that few cuts set apart.
    It is used like `sklearn.ensemble.IsolationForest`. `X` may hold missing values, text, dates and
    categories, with no encoding, and a rare or unknown category counts as unusual. `explain` says
    which features gave a sample its score.

    See Also
    --------
    ExtraTreesRegressor : Random cuts, chosen to predict a target.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuforest import IsolationForest
    >>> X = pd.DataFrame({"amount": [10, 11, 12, 13] * 50, "paid_by": ["card", "cash"] * 100})
    >>> X.loc[7, "amount"], X.loc[30, "paid_by"] = 900, "cheque"
    >>> forest = IsolationForest(contamination=0.01, random_state=0).fit(X)
    >>> X[forest.predict(X) == -1]
        amount paid_by
    7      900    cash
    30      12  cheque
    """

    n_estimators: int = 100
    _: KW_ONLY
    max_samples: float | str = "auto"
    contamination: float | str = "auto"
    max_features: float = 1.0
    bootstrap: bool = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    warm_start: bool = False
    device: Device = "auto"
    categorical_features: Any = "from_dtype"

    _results = ("device_", "offset_")
    _parameter_constraints: ClassVar = {
        **{name: constraints.REGRESSOR[name] for name in _AS_IN_FORESTS},
        "max_samples": [_AUTO, constraints.COUNT, _FRACTION],
        "contamination": [_AUTO, Interval(Real, 0, 0.5, closed="right")],
        "max_features": [constraints.COUNT, _FRACTION],
    }
    _describe = staticmethod(describe_isolation)
    _read = staticmethod(read_isolation)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A NumPy, CuPy or SciPy sparse array, or a pandas, Polars, Arrow or cuDF table. It may
            hold missing values, text, dates and categories, and is never changed.
        y : ignored, default=None
            It is here for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of 0 or more, which set the chance of being drawn.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> IsolationForest(random_state=0).fit([[0], [1], [2], [3], [50]]).max_samples_
        5
        """
        validate_parameters(self)
        state, contamination = vars(self), self.contamination
        given = {name: state[name] for name in (*_AS_IN_FORESTS, "max_samples", "max_features")}
        settings, device = Settings(criterion="squared_error", **given), state.get("device_")
        model: Any = state.get("_model") if self.warm_start else None
        if request := request_fit(settings, model and model.trees, is_scored=True):
            work = partial(fit_isolation, request, model.by_count if model else ())
            model, device = run_or_fall_back(self.device, self.n_jobs, work, X, sample_weight)
        offset = AUTO_OFFSET
        if contamination != "auto":
            scores = devices.to_host(ask(model.trees, self, score_rows, PREDICTION, X))
            offset = float(np.percentile(scores, 100 * float(contamination)))
        self._adopt(model, {"device_": device, "offset_": offset})
        return self

    def score_samples(self, X: Any) -> Array:
        """Return each sample's score, from -1 to 0. The lower it is, the more unusual the sample.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples,)
            `-(2 ** -length)`, where `length` is the mean path's, over that of a usual path.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> forest = IsolationForest(random_state=0).fit([[0], [1], [2], [3], [50]])
        >>> forest.score_samples([[2], [50]]).round(1)
        array([-0.4, -0.7])
        """
        return ask(self._fitted_model().trees, self, score_rows, PREDICTION, X)

    def decision_function(self, X: Any) -> Array:
        """Return `score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples,)
            The differences.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> forest = IsolationForest(random_state=0).fit([[0], [1], [2], [3], [50]])
        >>> forest.decision_function([[2], [50]]).round(1)
        array([ 0.1, -0.2])
        """
        return self._judge(X, lambda margins: margins)

    def predict(self, X: Any) -> Array:
        """Return -1 for each outlier, and 1 for each other sample.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples,)
            Integers.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> IsolationForest(random_state=0).fit([[0], [1], [2], [3], [50]]).predict([[2], [50]])
        array([ 1, -1])
        """
        return self._judge(X, lambda margins: (margins >= 0) * 2 - 1)

    def explain(self, X: Any) -> Array:
        """Return each feature's part in each sample's score. A negative part makes it more unusual.

        The parts are the exact TreeSHAP values of the length of the sample's path, scaled so that
        they and `expected_score_` add up to its `score_samples`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples, n_features)
            The parts, in the order of the features in `fit`.

        Examples
        --------
        >>> import numpy as np
        >>> from gpuforest import IsolationForest
        >>> X = np.random.default_rng(0).normal(size=(1000, 3))
        >>> forest = IsolationForest(random_state=0).fit(X)
        >>> int(forest.explain([[0, 6, 0]]).argmin())
        1
        """
        return explain_scores(self._fitted_model().trees, X, self)

    @property
    def expected_score_(self) -> float:
        """The score of the mean path of the trees' own samples, from which `explain` starts.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> forest = IsolationForest(random_state=0).fit([[0], [1], [2], [3], [50]])
        >>> round(forest.expected_score_ + float(forest.explain([[50]]).sum()), 1)
        -0.7
        """
        return expected_score(self._fitted_model().trees)

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """A read-only list of the trees as scikit-learn's, converted when first read.

        A tree reads its `estimators_features_`, and predicts the length of a sample's path over
        that of a usual path. It knows categories by number, from the rarest on.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> forest = IsolationForest(random_state=0).fit([[0], [1], [2], [3], [50]])
        >>> forest.estimators_[0].max_depth
        3
        """
        return TreeList(isolation_trees(self._fitted_model().trees))

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """For each tree, an array of the indices of the features that it sees, ascending.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> forest = IsolationForest(max_features=2).fit([[0, 1, 2], [3, 4, 5]])
        >>> len(forest.estimators_features_[0])
        2
        """
        facts = self._fitted_model().facts
        return [row for one in facts.stages for row in columns_seen(one, facts.schema.n_columns)]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, an array of the indices of the samples that it drew, ascending.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> forest = IsolationForest(max_samples=3).fit([[0], [1], [2], [3], [50]])
        >>> len(forest.estimators_samples_[0])
        3
        """
        all_bags = self._fitted_model().facts.all_bags
        return drawn_rows(devices.cpu_engine(self.n_jobs), all_bags)

    @property
    def estimator_(self) -> BaseEstimator:
        """An unfitted tree of the kind that `estimators_` holds.

        Examples
        --------
        >>> from gpuforest import IsolationForest
        >>> IsolationForest().fit([[0], [1], [2], [3], [50]]).estimator_
        ExtraTreeRegressor(max_features=1)
        """
        self._fitted_model()
        return tree_template()

    def __len__(self) -> int:
        return self._fitted_model().trees.n_trees

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseEstimator]:
        return iter(self.estimators_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @classmethod
    def _attributes(cls, model: Isolation) -> dict[str, Any]:
        facts = model.facts
        found = column_attributes(facts.schema) | {"is_categorical_": facts.is_categorical}
        return found | {"max_samples_": facts.all_bags[-1].sampling.n_draws, "offset_": AUTO_OFFSET}

    def _judge(self, X: Any, verdict: Callable[[Array], Array]) -> Array:
        self._fitted_model()
        state = vars(self)  # read once, as another thread may refit

        def answer(query: Query) -> Array:
            with query.engine:
                return verdict(score_rows(query) - state["offset_"])

        return ask(state["_model"].trees, self, answer, PREDICTION, X)
