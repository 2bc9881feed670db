"""`permutation_importance`: its checks, and the choice among its measures."""

from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state, check_scalar

from gpuforest.engines import devices
from gpuforest.engines.interface import Engine, Truth
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.problem import Targets
from gpuforest.estimators.base import BaseForest
from gpuforest.explain.breiman import Rises, own_loss_rises, own_score_falls, spread, standard_error
from gpuforest.explain.permutation import Trial, permutation_importances, scored_importances
from gpuforest.inputs import Table
from gpuforest.model.bags import weighted_rows
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.forest import Array
from gpuforest.model.visiting import Reader
from gpuforest.model.voting import Voting, leaf_votes, vote_table
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.drawing import seek_copies
from gpuforest.training.growing import grow_model
from gpuforest.training.same_rows import check_same_rows
from gpuforest.training.scoring import (
    Judge,
    check_scoring,
    describe_scoring,
    needs_the_table,
    true_labels,
)
from gpuforest.training.targets import Labels, as_columns, read_classes, read_numbers
from gpuforest.training.weights import read_weights

WALKS_PER_REPEAT = 4  # about what a repeat costs, in predictions


class _Question(NamedTuple):
    """A call that has passed every check."""

    model: Model
    rows: Reader
    truth: Truth
    labels: Labels  # numbered among themselves
    weights: np.ndarray | None
    scoring: Any
    seeds: list[int]


class Importance(BaseForest):
    def permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        n_repeats: int = 3,
        oob: bool = False,
        scoring: Any = None,
        random_state: int | np.random.RandomState | None = None,
        sample_weight: Any = None,
    ) -> Bunch:
        """Return the rise in loss when each column in turn is shuffled.

        Parameters
        ----------
        X, y : held-out rows, or with `oob` those of `fit`, in their order
        n_repeats : int
            Shuffles per column.
        oob : bool
            False judges the whole forest, by its error rate or MSE. True gives Breiman's measure:
            each tree is judged alone on the rows that it did not draw, by its Brier score or MSE.
        scoring : str or callable, optional
            A scorer of scikit-learn's, or its name. The loss is then minus the score.
        random_state : int, RandomState or None
        sample_weight : (n_rows,), optional
            Weighs the rows in the loss.

        Returns
        -------
        A Bunch on the host, of `importances`, (n_columns, n_repeats), `importances_mean`,
        `importances_std` between the repeats, and `importances_se`, the mean's standard error:
        over the trees with `oob`, and else over the repeats. `error` is the loss before any
        shuffle, and `measure` says in words what was measured.
        """
        n_repeats = int(check_scalar(n_repeats, "n_repeats", Integral, min_val=1))
        check_scalar(oob, "oob", (bool, np.bool_))
        seeds = check_random_state(random_state).randint(2**64, size=n_repeats, dtype=np.uint64)
        model, rows, engine = self._prepare(X, walks=WALKS_PER_REPEAT * n_repeats)
        labels = _read_answers(y, rows.shape[0], model.facts)
        weights = read_weights(sample_weight, None, labels)
        if scoring is not None:
            check_scoring(scoring, model.facts)
        if scoring is not None and needs_the_table(scoring) and not oob:
            rises = self._by_predicting(X, y, scoring, seeds.tolist(), weights)
            return _as_bunch(rises, f"fall in {describe_scoring(scoring)}")
        with engine:
            truth = _as_truth(engine, labels, weights, model.facts)
            if oob:
                model = self._bagged_model(engine, model, rows, Targets(*truth[:2]))
            question = _Question(
                model, Reader(engine, rows), truth, labels, weights, scoring, seeds.tolist()
            )
            rises = (_out_of_bag if oob else _held_out)(question, self.verbose)
        return _as_bunch(rises, _describe(scoring, bool(oob), model.facts))

    def _by_predicting(
        self, X: Any, y: Any, scoring: Any, seeds: list[int], weights: np.ndarray | None
    ) -> Rises:
        """A function may read X itself or ask anything of the forest, so it gets the real ones."""
        from sklearn.inspection import permutation_importance  # is slow to import

        X, y = devices.to_host(X), devices.to_host(y)
        options = {} if weights is None else {"sample_weight": weights}
        found = permutation_importance(
            self,
            X,
            y,
            scoring=scoring,
            n_repeats=len(seeds),
            random_state=seeds[0] % 2**32,
            **options,
        )
        before = float(scoring(self, X, y, **options))
        return Rises(found.importances, standard_error(found.importances), -before)

    def _bagged_model(self, engine: Engine, model: Model, rows: Table, targets: Targets) -> Model:
        """Return trees whose out-of-bag rows are new to them."""
        facts, all_bags = model.facts, model.facts.all_bags
        if not all(bags.sampling.n_draws for bags in all_bags):
            raise ValueError(
                "oob=True needs trees that were grown with bootstrap=True or max_samples."
            )
        check_same_rows(model, rows, targets, "oob=True", "For other rows, pass oob=False.")
        # Groups that cover all rows leave no copy behind, as those of one Dask shard may.
        if all(one.copies_sought or (one.sampling.groups and one.keep is None) for one in all_bags):
            return model
        copies = seek_copies(rows, facts.schema, targets.values, weighted_rows(all_bags))
        if copies.of_row is None:
            return model
        # The trees saw copies of most rows, so judge those that oob_score=True would grow.
        regrown, labels = None, Labels(targets, facts.classes)
        for stage in facts.stages:
            twin, before = clone(self), regrown.facts.stages if regrown else ()
            vars(twin).update(stage.tree_params)
            job = twin._job(rows, facts.schema, labels, copies.applied_to(stage.bags), before)
            regrown = grow_model(engine, job, regrown, self.verbose)
        assert regrown is not None
        return regrown


def _held_out(question: _Question, verbose: int) -> Rises:
    model, rows, truth, labels, weights, scoring, seeds = question
    trial = Trial(model.forest(rows.engine), model.table(rows.engine), rows, truth)
    total = rows.shape[0] * rows.shape[1] * len(seeds)
    with progress_bar("Shuffling", total, "cell", verbose) as progress:
        if scoring is None:
            rises, error = permutation_importances(trial, seeds, progress)
        else:
            judge, true = Judge(scoring, model.facts), _true_labels(labels)
            rises, error = scored_importances(
                trial,
                model.facts.voting,
                lambda means: judge(true, means, weights),
                seeds,
                progress,
            )
    return Rises(rises, standard_error(rises), error)


def _out_of_bag(question: _Question, verbose: int) -> Rises:
    model, rows, truth, _, _, scoring, seeds = question
    facts, forest = model.facts, model.forest(rows.engine)
    trial = Trial(forest, forest.values, rows, truth)
    # The engines' own loss is the MSE, and for trees that each name one class, the error rate.
    is_accuracy = scoring == "accuracy" and len(facts.classes) == 1
    if is_accuracy:
        trial.table = vote_table(forest, Voting(truth.n_classes, hard=True), rows.engine.xp)
    elif scoring is not None and (facts.classes or scoring != "neg_mean_squared_error"):
        return _scored_out_of_bag(question, trial, verbose)
    with progress_bar("Shuffling", rows.shape[1], "column", verbose) as progress:
        rises = own_loss_rises(trial, facts.all_bags, seeds, progress)
    return rises._replace(loss=rises.loss - is_accuracy)


def _scored_out_of_bag(question: _Question, trial: Trial, verbose: int) -> Rises:
    model, _, _, labels, weights, scoring, seeds = question
    facts = model.facts
    table: Array = model.table(devices.cpu_engine(1))
    judge, true, leaf_start = Judge(scoring, facts), _true_labels(labels), trial.forest.leaf_start

    @lru_cache(1)
    def votes_of(tree: int) -> np.ndarray:
        leaves = slice(*leaf_start[tree : tree + 2])
        return leaf_votes(table, leaves, facts.voting) if facts.classes else table[leaves]

    def score(tree: int, rows: np.ndarray, leaves: np.ndarray) -> float:
        return judge(true[rows], votes_of(tree)[leaves], None if weights is None else weights[rows])

    with progress_bar("Shuffling", model.n_trees, "tree", verbose) as progress:
        return own_score_falls(trial, facts.all_bags, score, seeds, progress)


def _as_bunch(rises: Rises, measure: str) -> Bunch:
    return Bunch(
        importances_mean=rises.by_repeat.mean(axis=1),
        importances_std=spread(rises.by_repeat),
        importances_se=rises.standard_error,
        importances=rises.by_repeat,
        error=rises.loss,
        measure=measure,
    )


def _describe(scoring: Any, oob: bool, facts: Facts) -> str:
    whose = "a tree's " if oob else ""
    if scoring is not None:
        return f"fall in {whose}{describe_scoring(scoring)}"
    return (
        f"rise in {whose}{'MSE' if not facts.classes else 'Brier score' if oob else 'error rate'}"
    )


def _true_labels(labels: Labels) -> np.ndarray:
    return true_labels(devices.to_host(labels.targets.values), labels.classes)


def _read_answers(y: Any, n_rows: int, facts: Facts) -> Labels:
    with devices.engine_holding(y) as home:
        y = as_columns(y, home)
        if y.shape != (n_rows, facts.n_outputs):
            raise ValueError(
                f"y has {len(y)} rows and {y.shape[1]} output(s), but X has {n_rows} rows and "
                f"the forest has {facts.n_outputs} output(s)."
            )
        return read_classes(y, home) if facts.classes else read_numbers(y, VARIANCE, home)


def _as_truth(engine: Engine, labels: Labels, weights: np.ndarray | None, facts: Facts) -> Truth:
    values = engine.adopt(labels.targets.values)
    if facts.classes:
        values = engine.adopt(_known_numbers(labels.classes, facts))[values]
    scaled = None if weights is None else engine.adopt(weights / weights.max())
    return Truth(engine.xp.ascontiguousarray(values), facts.voting.n_classes, scaled)


def _known_numbers(found: list[np.ndarray], facts: Facts) -> np.ndarray:
    """Return the forest's number for each class found. One that it never saw is always missed."""
    numbers = []
    for labels, known, place in zip(found, facts.classes, facts.voting.class_ranges, strict=True):
        number = {label: place.start + i for i, label in enumerate(known.tolist())}
        if number.keys().isdisjoint(labels.tolist()):
            raise ValueError(f"y holds none of the forest's classes, {known}, but {labels}.")
        numbers += [number.get(label, -1) for label in labels.tolist()]
    return np.array(numbers, np.int32)
