"""The imputer."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, check_scalar

from gpuforest.engines import costs, devices
from gpuforest.engines.choice import Chooser, Device, engine_for, run_or_fall_back
from gpuforest.estimators.common.attributes import column_attributes
from gpuforest.estimators.common.constraints import COUNT, NON_NEGATIVE, REGRESSOR
from gpuforest.estimators.common.saving import Storable
from gpuforest.inputs import read_rows, read_training
from gpuforest.inputs.writing.tables import filled_copy, learn_forms
from gpuforest.model.query import choose_engines
from gpuforest.runtime.caller import warn_caller
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.sklearn_private import validate_parameters
from gpuforest.storage.fields import Fields
from gpuforest.storage.kinds.imputer import describe_chain, read_chain
from gpuforest.training.imputation.chain import FillChain, Worksheet, redraw, replay
from gpuforest.training.imputation.rounds import Imputing, imputation_job
from gpuforest.training.settings import Settings, request_fit

R = TypeVar("R")

_USUAL_GAPS = 0.1  # as a share of the cells, for the choice of device
_OF_FORESTS = (
    *("n_estimators", "max_features", "min_samples_leaf", "max_depth", "max_samples"),
    *("categorical_features", "device", "n_jobs", "random_state", "verbose"),
)


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, Storable):
    """Fills missing values by missForest, in tables of numbers, categories and dates.

    Gaps start as their column's mean or commonest category. In each round, a forest for each
    column learns it from the others, and fills its gaps anew. Rounds of small forests go on while
    the out-of-bag error falls, and a last round has all the trees.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees per column in the last round. Earlier rounds have a fifth, or 20.
    max_iter : int, default=10
        The most rounds, with the last one.
    tol : float, default=0.05
        The last round follows one that lowers the out-of-bag error by less than this fraction.
    skip_complete : bool, default=False
        Whether to grow no forest for a column that has no gap in `fit`. That saves time and memory,
        but a later gap in it gets the mean or the commonest category.
    max_features : int, float, {"sqrt", "log2"} or None, default=0.5
        The number of features to try at each split, as in the forests.
    min_samples_leaf : int or float, default=2
        The fewest samples in a leaf, as in the forests.
    max_depth : int, default=None
        The greatest depth of a tree.
    max_samples : int or float, default=None
        The size of a tree's bootstrap sample, or its share of the column's known cells.
    categorical_features : array-like, "from_dtype" or None, default="from_dtype"
        The categorical features, as in the forests. Their gaps get one of their categories.
    device : str or list of str, default="auto"
        Where to work, as in the forests. Of a list, one GPU is used.
    n_jobs : int, default=None
        The number of CPU threads. By default, all cores.
    random_state : int, RandomState instance or None, default=None
        The seed. It gives the same values on every device.
    verbose : int, default=0
        1 shows progress bars.

    Attributes
    ----------
    oob_error_ : ndarray of shape (n_features,)
        The error of filling a cell: the mean squared error, or for categories the error rate. It
        is measured by hiding known cells, and is NaN for a feature that has no forest.
    oob_score_ : ndarray of shape (n_features,)
        The share of the error of the mean, or of the commonest category, that the forests remove.
        For numbers this is R².
    oob_curve_ : ndarray of shape (n_rounds,)
        The mean of `1 - oob_score_` after each round, over the features that had gaps.
    n_iter_ : int
        The number of rounds.
    device_ : str
        Where the fit ran.
    n_features_in_ : int
        The number of features in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features. It exists only if `X` had names that are all strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuforest import ForestImputer
    >>> X = pd.DataFrame({"pet": ["cat", "dog"] * 20, "kg": [4.0, 30.0] * 20})
    >>> X.loc[0, "pet"] = X.loc[1, "kg"] = None
    >>> imputer = ForestImputer(random_state=0)
    >>> imputer.fit_transform(X).head(2).round()
       pet    kg
    0  cat   4.0
    1  dog  30.0
    """

    _model: FillChain
    _results = ("device_", "oob_error_", "oob_score_", "oob_curve_")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{name: REGRESSOR[name] for name in _OF_FORESTS},
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE],
        "skip_complete": ["boolean"],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_iter: int = 10,
        tol: float = 0.05,
        skip_complete: bool = False,
        max_features: float | str | None = 0.5,
        min_samples_leaf: float = 2,
        max_depth: int | None = None,
        max_samples: float | None = None,
        categorical_features: Any = "from_dtype",
        device: Device = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_iter = max_iter
        self.tol = tol
        self.skip_complete = skip_complete
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.max_samples = max_samples
        self.categorical_features = categorical_features
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the forests. If this fails or is interrupted, an earlier fit stays whole.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Any table that the forests take but a sparse one. It is never changed.
        y : object, default=None
            Not used.

        Returns
        -------
        self
            The fitted imputer.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gpuforest import ForestImputer
        >>> ForestImputer(random_state=0).fit(load_iris().data).oob_score_.round(1)
        array([0.9, 0.6, 1. , 0.9])
        """
        self._fit(X, fills=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return what `transform(X)` would, without predicting again.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            As in `fit`.
        y : object, default=None
            Not used.

        Returns
        -------
        table of shape (n_samples, n_features)
            As in `transform`.

        Examples
        --------
        >>> from gpuforest import ForestImputer
        >>> X = [["small", 1], ["large", 9]] * 10 + [[None, 8]]
        >>> ForestImputer(random_state=0).fit_transform(X)[-1]
        array(['large', 8], dtype=object)
        """
        return self._fit(X, fills=True)

    def transform(self, X: Any) -> Any:
        """Return a copy with the gaps filled by the stored forests. No other cell changes.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples. Each is filled on its own.

        Returns
        -------
        table of shape (n_samples, n_features)
            The same kind of table as `X`, with its types, and the columns in the order of `fit`.
            Integers are rounded. A feature that had no value in `fit` keeps its gaps.

        Examples
        --------
        >>> import numpy as np
        >>> from gpuforest import ForestImputer
        >>> imputer = ForestImputer(random_state=0).fit([[1, 10], [2, 20]] * 10)
        >>> imputer.transform([[2, np.nan]])
        array([[ 2., 20.]])
        """
        return self._answer(X, lambda chain, sheet, write: write())

    def draw(self, X: Any, n_imputations: int = 5, *, random_state: Any = None) -> list[Any]:
        """Return several copies, each with its gaps filled at random, for multiple imputation.

        The best guesses of `transform` vary less than true values do. Here a category is drawn by
        its predicted probability, and a number from known cells that have a like prediction.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.
        n_imputations : int, default=5
            The number of copies.
        random_state : int, RandomState instance or None, default=None
            The seed of the draws. By default, the imputer's own.

        Returns
        -------
        list of tables of shape (n_samples, n_features)
            Each as in `transform`.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.datasets import load_iris
        >>> from gpuforest import ForestImputer
        >>> imputer = ForestImputer(random_state=0).fit(load_iris().data)
        >>> tables = imputer.draw([[5.0, np.nan, 1.4, 0.2]], 100)
        >>> np.quantile([table[0, 1] for table in tables], [0.1, 0.9])
        array([3. , 3.8])
        """
        check_scalar(n_imputations, "n_imputations", Integral, min_val=1)
        given = self.random_state if random_state is None else random_state
        seed = check_random_state(given).randint(2**31)

        def draw_all(chain: FillChain, sheet: Worksheet, write: Callable[[], Any]) -> list[Any]:
            best, random, tables = sheet.guesses(chain.start), np.random.RandomState(seed), []
            with progress_bar("Drawing", n_imputations, "table", self.verbose) as progress:
                for _ in range(n_imputations):
                    for j, (rows, values) in best.items():
                        sheet.X[rows, j] = values
                    redraw(sheet, chain, random)
                    tables.append(write())
                    progress(1)
            return tables

        return self._answer(X, draw_all)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @classmethod
    def _describe(cls, model: FillChain) -> dict[str, Any]:
        return describe_chain(model)

    @classmethod
    def _read(cls, fields: Fields) -> FillChain:
        return read_chain(fields)

    @classmethod
    def _attributes(cls, model: FillChain) -> dict[str, Any]:
        return column_attributes(model.schema) | {"n_iter_": len(model.rounds)}

    def _fit(self, X: Any, fills: bool) -> Any:
        validate_parameters(self)
        _refuse_sparse(X)
        given = {name: getattr(self, name) for name in _OF_FORESTS}
        settings = Settings(criterion="squared_error", **given)
        request, n_threads = request_fit(settings, None, False), devices.count_threads(self.n_jobs)

        def attempt(chooser: Chooser, X: Any) -> tuple[FillChain, dict[str, Any], Any]:
            assert request is not None  # there is no warm start
            rows, schema = read_training(X, self.categorical_features, None, n_threads)
            forms = learn_forms(X, schema, rows)
            engines = chooser.for_fit(imputation_job(rows.shape, settings), rows.device)
            with engine_for(rows.device, engines) as engine:
                imputing = Imputing(engine, request, rows, schema, self.skip_complete)
                rounds = imputing.rounds(self.max_iter, self.tol, self.verbose)
                filled = filled_copy(X, schema, forms, imputing.guesses()) if fills else None
            chain = FillChain(schema, forms, imputing.start, tuple(one.steps for one in rounds))
            curve = np.array(list(map(imputing.mean_error, rounds)))
            results = engine.name, rounds[-1].errors, rounds[-1].scores, curve
            return chain, dict(zip(self._results, results, strict=True)), filled

        chain, results, filled = run_or_fall_back(self.device, self.n_jobs, attempt, X)
        if empty := np.flatnonzero(np.isnan(chain.start)).tolist():
            names = [chain.schema.headings[j] if chain.schema.headings else j for j in empty]
            warn_caller(f"The columns {names} hold no value to learn from, so they stay missing.")
        self._adopt(chain, results)
        return filled

    def _answer(self, X: Any, answer: Callable[[FillChain, Worksheet, Callable[[], Any]], R]) -> R:
        """Return `answer` of the filled rows, and of a function that writes them as they are."""
        chain: FillChain = self._fitted_model()  # read once, since another thread may refit
        _refuse_sparse(X)

        def attempt(chooser: Chooser, X: Any) -> R:
            rows, steps = (
                read_rows(X, chain.schema, devices.count_threads(self.n_jobs)),
                chain.steps,
            )
            if steps:
                n_walks = rows.shape[0] * sum(step.model.n_trees for step in steps) * _USUAL_GAPS
                job = costs.prediction_job(rows.shape, n_walks)
                engines = choose_engines(chooser, steps[-1].model, job, rows.device)
            else:
                engines = [devices.engine_holding(rows.X)]
            with engine_for(rows.device, engines) as engine:
                with progress_bar("Filling", len(steps), "forest", self.verbose) as progress:
                    sheet = replay(engine, chain, rows, progress)
                return answer(
                    chain,
                    sheet,
                    lambda: filled_copy(X, chain.schema, chain.forms, sheet.guesses(chain.start)),
                )

        return run_or_fall_back(self.device, self.n_jobs, attempt, X)


def _refuse_sparse(X: Any) -> None:
    if issparse(X):
        raise TypeError("ForestImputer does not take a sparse X. Pass X.toarray().")
