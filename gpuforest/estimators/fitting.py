"""`fit`: check everything, grow, score out of bag, and only then change the estimator."""

import warnings
from abc import ABCMeta, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuforest.engines import devices
from gpuforest.engines.interface import Engine, Truth
from gpuforest.engines.problem import FEW_LEVELS
from gpuforest.estimators.parameters import CRITERIA, Parameters, monotonic_signs
from gpuforest.export.sklearn_forest import tree_params
from gpuforest.inputs import Schema, Table, read_more, read_training
from gpuforest.model.bags import Bags
from gpuforest.model.fitted import Facts, Model, Stage
from gpuforest.model.forest import Array
from gpuforest.model.visiting import Reader
from gpuforest.model.voting import Voting, average
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.drawing import Copies, Drawing, seek_copies
from gpuforest.training.groups import read_groups
from gpuforest.training.growing import Job, grow_model
from gpuforest.training.out_of_bag import OutOfBag, r_squared, trace_out_of_bag
from gpuforest.training.same_rows import check_same_rows, fingerprint
from gpuforest.training.scoring import (
    Judge,
    check_scorer_fits,
    is_scorer,
    predictions,
    true_labels,
)
from gpuforest.training.targets import Labels, as_columns
from gpuforest.training.weights import ClassWeight, read_weights

_LARGE_CATEGORY = 512  # rows: a few copies hardly move the mean of so many


class Fitting(Parameters, metaclass=ABCMeta):
    _model: Model

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the forest. If this fails or is interrupted, an earlier fit stays whole.

        X: (n_rows, n_columns) array on the host or a GPU, data frame, or SciPy sparse matrix.
        y: (n_rows,) or (n_rows, n_outputs).
        sample_weight: (n_rows,), not negative. Steers the draws if there is a bootstrap.
        groups: (n_rows,) labels, such as a patient's. A tree then draws whole groups, which
            `max_samples` counts, and all that is out of bag leaves whole groups out.
        """
        self._check_parameters()
        earlier = self._earlier()
        if earlier is not None and not self._continues(earlier):
            return self
        return self._adopt(self._run(self._plan(X, y, sample_weight, earlier, groups), earlier))

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def _fitted_model(self) -> Model:
        if not self.__sklearn_is_fitted__():  # check_is_fitted is too slow for one-row predictions
            check_is_fitted(self)
        return self._model

    def _earlier(self) -> Model | None:
        return self._model if self.warm_start and self.__sklearn_is_fitted__() else None

    def _run(self, job: Job, earlier: Model | None) -> dict[str, Any]:
        """Return the attributes of the fitted estimator."""
        with devices.fit_engine(self.device, self.n_jobs, job.work, job.rows.device) as engine:
            model = self._grow(engine, job, earlier)
            fitted = self._attributes(model, engine.name)
            return fitted | self._out_of_bag(engine, model, job) if self.oob_score else fitted

    def _attributes(self, model: Model, device: str) -> dict[str, Any]:
        return {"_model": model, "device_": device, **self._describe(model.facts)}

    def _adopt(self, fitted: dict[str, Any]) -> Self:
        # One assignment, which Ctrl-C cannot split. It also drops what only an earlier fit had.
        unfitted = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = unfitted | fitted
        return self

    def _continues(self, earlier: Model) -> bool:
        """Check a warm start, and say whether it leaves anything to do."""
        if self.n_estimators < earlier.n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={earlier.n_trees} when warm_start==True"
            )
        if CRITERIA[self.criterion] != earlier.facts.objective:
            raise ValueError("A warm start cannot change the criterion. Fit with warm_start=False.")
        if self.n_estimators > earlier.n_trees:
            return True
        message = "Warm-start fitting without increasing n_estimators does not fit new trees."
        warnings.warn(message, stacklevel=3)
        voting = earlier.facts.voting
        lacks_score = bool(self.oob_score) and not hasattr(self, "oob_score_")
        return lacks_score or self._voting(voting.n_classes) != voting

    def _plan(
        self, X: Any, y: Any, sample_weight: Any, earlier: Model | None, groups: Any = None
    ) -> Job:
        with devices.engine_holding(y) as home:
            y = as_columns(y, home)
            if earlier is not None and y.shape[1] != earlier.facts.n_outputs:
                raise ValueError("A warm start cannot change the number of outputs.")
            labels = self._read_labels(y, home, earlier.facts.classes if earlier else [])
        weights = read_weights(sample_weight, self._class_weight(), labels)
        copies = groups if isinstance(groups, Copies) else None
        bags = self._bags(len(y), weights, earlier, None if copies else groups)
        rows, schema = self._read_training(X, bags, earlier)
        bags = bags._replace(fingerprint=fingerprint(rows, labels.targets.values))
        if (purpose := self._needs_rows_again()) and earlier is not None:
            advice = "Pass the same X and y, or fit with warm_start=False."
            check_same_rows(earlier, rows, labels.targets, purpose, advice)
            if self.oob_score and not all(one.sampling.n_draws for one in earlier.facts.all_bags):
                raise ValueError(
                    "oob_score needs every tree to be a bootstrap of these rows, and the earlier "
                    "trees are not. Pass oob_score=False, or warm_start=False."
                )
        if copies:
            bags = copies.applied_to(bags)
        job = self._job(rows, schema, labels, bags, earlier.facts.stages if earlier else ())
        if isinstance(self.oob_score, str):
            check_scorer_fits(self.oob_score, "oob_score", job.facts)
        return job

    def _needs_rows_again(self) -> str | None:
        """Name what will look at the training rows out of bag, if anything will."""
        return "oob_score" if self.oob_score else None

    def _minds_copies(self, n_rows: int, schema: Schema) -> bool:
        """Say whether copies would mislead: out of bag, or in the means that order categories."""
        is_bagged = self._needs_rows_again() is not None and self._draws_rows()
        return is_bagged or bool(schema.n_levels.max() > max(FEW_LEVELS, n_rows // _LARGE_CATEGORY))

    def _job(
        self, rows: Table, schema: Schema, labels: Labels, bags: Bags, before: tuple[Stage, ...]
    ) -> Job:
        n_rows, n_outputs = labels.targets.values.shape
        rule = self._rule(n_rows, schema, labels.targets)
        if self._minds_copies(n_rows, schema) and not (bags.copies_sought or bags.sampling.groups):
            bags = seek_copies(rows, schema, labels.targets.values, bags.keep).applied_to(bags)
        parameters = tree_params(self)
        if isinstance(self.monotonic_cst, dict):  # scikit-learn's trees take only positions
            parameters["monotonic_cst"] = monotonic_signs(self.monotonic_cst, schema)
        stages = (*before, Stage(bags, parameters, rule.max_features))
        voting = self._voting(labels.targets.n_classes)
        facts = Facts(schema, rule.objective, n_outputs, labels.classes, voting, stages)
        return Job(rows, labels.targets, rule, self.max_leaf_nodes, float(self.ccp_alpha), facts)

    def _read_training(self, X: Any, bags: Bags, earlier: Model | None) -> tuple[Table, Schema]:
        n_threads = devices.count_threads(self.n_jobs)
        if earlier is not None:
            schema = earlier.facts.schema
            rows = read_more(X, schema, bags.keep, n_threads)
        else:
            rows, schema = read_training(X, self.categorical_features, bags.keep, n_threads)
        if rows.shape[0] != bags.n_rows:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: X has "
                f"{rows.shape[0]} rows and y has {bags.n_rows}."
            )
        return rows, schema

    def _bags(
        self, n_rows: int, weights: np.ndarray | None, earlier: Model | None, groups: Any = None
    ) -> Bags:
        numbers = None if groups is None else read_groups(groups, n_rows)
        drawing = Drawing(bool(self.bootstrap), self.max_samples)
        sampling, keep = drawing.plan(self._seed(earlier), n_rows, weights, numbers)
        sampling = sampling._replace(balance_each_tree=self._balances_each_tree())
        bags = Bags(range(earlier.n_trees if earlier else 0, self.n_estimators), sampling, keep)
        return bags if keep is None else bags._replace(all_groups=numbers)

    def _seed(self, earlier: Model | None) -> int:
        if earlier is None or isinstance(self.random_state, Integral):
            return int(check_random_state(self.random_state).randint(2**64, dtype=np.uint64))
        return earlier.facts.stages[-1].bags.sampling.seed

    def _describe(self, facts: Facts) -> dict[str, Any]:
        """Return the public attributes that every fit sets."""
        described = {
            "n_features_in_": facts.schema.n_columns,
            "n_outputs_": facts.n_outputs,
            "is_categorical_": facts.is_categorical,
        }
        if facts.schema.names is None:
            return described
        return described | {"feature_names_in_": np.array(facts.schema.names, dtype=object)}

    def _grow(self, engine: Engine, job: Job, earlier: Model | None) -> Model:
        return grow_model(engine, job, earlier, self.verbose)

    def _out_of_bag(self, engine: Engine, model: Model, job: Job) -> dict[str, Any]:
        facts, forest, table = model.facts, model.forest(engine), model.table(engine)
        y = engine.xp.ascontiguousarray(engine.adopt(job.targets.values))
        rows, truth = Reader(engine, job.rows), Truth(y, job.targets.n_classes)
        with progress_bar("Out of bag", model.n_trees, "tree", self.verbose) as progress:
            found = trace_out_of_bag(rows, truth, forest, table, facts.all_bags, progress)
        if n_unscored := job.bags.sampling.n_rows - found.n_scored:
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {n_unscored} of "
                "the rows, which are NaN and left out of the score. Grow more trees, or lower "
                "max_samples.",
                stacklevel=4,
            )
        with np.errstate(invalid="ignore"):
            means = average(found.votes.sums, found.votes.n_trees[:, None], facts.voting)
        scores = {
            "oob_score_": self._oob_score(engine, y, means, found, facts),
            "oob_error_": float(found.curve[-1]),
            "oob_curve_": found.curve,
            "oob_count_": engine.to_host(found.votes.n_trees),
        }
        return scores | self._name_votes(engine.to_host(means), facts)

    def _oob_score(
        self, engine: Engine, y: Array, means: Array, found: OutOfBag, facts: Facts
    ) -> float:
        if not found.n_scored:
            return np.nan
        if not isinstance(self.oob_score, bool | np.bool_):
            y, means = (engine.to_host(one[found.is_scored]) for one in (y, means))
            true = true_labels(y, facts.classes)
            if is_scorer(self.oob_score):
                return Judge(self.oob_score, facts)(true, means)
            return self.oob_score(true, predictions(means, facts))
        if facts.classes:
            return (found.n_scored - found.total_error) / found.n_scored
        return r_squared(engine, y, means, found)

    def _class_weight(self) -> ClassWeight:
        return None

    def _balances_each_tree(self) -> bool:
        return False

    def _voting(self, n_classes: tuple[int, ...]) -> Voting:
        return Voting()

    @abstractmethod
    def _read_labels(self, y: Array, home: Engine, known: list[np.ndarray]) -> Labels: ...

    @abstractmethod
    def _name_votes(self, means: np.ndarray, facts: Facts) -> dict[str, np.ndarray]:
        """Return the attribute that holds the out-of-bag votes."""
