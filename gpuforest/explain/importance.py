"""`permutation_importance`: its checks, and the choice among its measures."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch, check_random_state, check_scalar

from gpuforest.engines import devices
from gpuforest.engines.hashes import shuffled_order
from gpuforest.engines.interface import Engine, Truth
from gpuforest.engines.objectives import VARIANCE
from gpuforest.engines.problem import Targets
from gpuforest.explain.breiman import Rises, own_loss_rises, own_score_falls, spread, standard_error
from gpuforest.explain.permutation import Trial, permutation_importances, scored_importances
from gpuforest.inputs.sources.sparse import SparseTable
from gpuforest.model.bags import weighted_rows
from gpuforest.model.fitted import TREE_PARAMS, Facts, Model
from gpuforest.model.forest import Array, Forest, is_on_host
from gpuforest.model.query import Query
from gpuforest.model.visiting import CHUNK_CELLS, Reader, only_tested_columns
from gpuforest.model.voting import Voting, leaf_votes, vote_table
from gpuforest.runtime.progress import progress_bar
from gpuforest.runtime.threads import spans
from gpuforest.training.drawing import seek_copies
from gpuforest.training.leaves.kinds import leaf_kind
from gpuforest.training.plan import plan_stage
from gpuforest.training.run import run_plan
from gpuforest.training.same_rows import check_same_rows
from gpuforest.training.scoring import (
    Judge,
    check_scoring,
    describe_scoring,
    true_labels,
)
from gpuforest.training.settings import Settings
from gpuforest.training.targets import Answers, as_columns, read_classes, read_numbers
from gpuforest.training.weights import read_weights

WALKS_PER_REPEAT = 4  # about what a repeat costs, in predictions


class _Question(NamedTuple):
    """A call that has passed every check."""

    model: Model
    forest: Forest  # its trees, on the columns of `rows`
    rows: Reader
    truth: Truth
    labels: Answers  # numbered among themselves
    weights: np.ndarray | None
    scoring: Any
    seeds: list[int]


def draw_seeds(n_repeats: int, random_state: Any) -> list[int]:
    n_repeats = int(check_scalar(n_repeats, "n_repeats", Integral, min_val=1))
    return check_random_state(random_state).randint(2**64, size=n_repeats, dtype=np.uint64).tolist()


def permutation_importance(
    query: Query,
    y: Any,
    sample_weight: Any,
    scoring: Any,
    seeds: list[int],
    bagged: Settings | None,
) -> Bunch:
    """bagged: for Breiman's measure, the settings that grew the trees. None for held-out rows."""
    model, rows, engine, verbose = query
    labels = _read_answers(y, rows.shape[0], model.facts)
    weights = read_weights(sample_weight, None, labels)
    scoring = leaf_kind(model.facts.objective).choose_scoring(scoring)
    if scoring is not None:
        check_scoring(scoring, model.facts)
    with engine:
        truth = _as_truth(engine, labels, weights, model.facts)
        if bagged:
            model = _bagged_model(query, Targets(*truth[:2]), bagged)
        forest, tested = model.forest(engine), None
        if isinstance(rows, SparseTable):
            forest, rows, tested = only_tested_columns(engine, forest, rows)
        asked = Reader(engine, rows), truth, labels, weights, scoring, seeds
        rises = (_out_of_bag if bagged else _held_out)(_Question(model, forest, *asked), verbose)
    if tested is not None:
        rises = _among_all(rises, tested, query.rows.shape[1])
    return as_bunch(rises, _describe(scoring, bool(bagged), model.facts))


def importance_by_predicting(
    query: Query, forest: Any, X: Any, y: Any, sample_weight: Any, scoring: Any, seeds: list[int]
) -> Bunch:
    """A function may read X itself or ask anything of the forest, so it gets the real ones."""
    from sklearn import inspection  # is slow to import

    facts = query.model.facts
    weights = read_weights(sample_weight, None, _read_answers(y, query.rows.shape[0], facts))
    check_scoring(scoring, facts)
    X, y = devices.to_host(X), devices.to_host(y)
    options = {} if weights is None else {"sample_weight": weights}
    repeats = {"n_repeats": len(seeds), "random_state": seeds[0] % 2**32}
    found = inspection.permutation_importance(forest, X, y, scoring=scoring, **repeats, **options)
    before = float(scoring(forest, X, y, **options))
    rises = Rises(found.importances, standard_error(found.importances), -before)
    return as_bunch(rises, _describe(scoring, False, facts))


def importance_of_means(
    query: Query,
    y: Any,
    sample_weight: Any,
    scoring: Any,
    seeds: list[int],
    find_means: Callable[[Array], Array],
) -> Bunch:
    """For a model that is more than its trees. `find_means` predicts the engine's dense rows."""
    model, table, engine, verbose = query
    facts, (n_rows, n_columns) = model.facts, table.shape
    labels = _read_answers(y, n_rows, facts)
    weights = read_weights(sample_weight, None, labels)
    usual = "accuracy" if facts.classes else "neg_mean_squared_error"
    check_scoring(scoring or usual, facts)
    judge, true = Judge(scoring or usual, facts), _true_labels(labels, facts)

    def score(rows: Reader, column: int = 0, donors: Array | None = None) -> float:
        means = []
        for block in spans(n_rows, CHUNK_CELLS // n_columns):
            X = rows[block].copy()
            if donors is not None:
                X[:, column] = rows[donors[block]][:, column]
            means.append(engine.to_host(find_means(X)))
        return judge(true, np.concatenate(means), weights)

    with engine, progress_bar("Shuffling", n_columns, "column", verbose) as progress:
        rows = Reader(engine, table)
        orders = [shuffled_order(n_rows, seed, engine.xp) for seed in seeds]
        before, falls = score(rows), np.empty((n_columns, len(seeds)))
        for column in range(n_columns):
            falls[column] = [before - score(rows, column, order) for order in orders]
            progress(1)
    error = (scoring is None and bool(facts.classes)) - before
    return as_bunch(Rises(falls, standard_error(falls), error), _describe(scoring, False, facts))


def _bagged_model(query: Query, targets: Targets, settings: Settings) -> Model:
    """Return trees whose out-of-bag rows are new to them."""
    model, rows, engine, verbose = query
    facts, all_bags = model.facts, model.facts.all_bags
    if not all(bags.sampling.n_draws for bags in all_bags):
        raise ValueError("oob=True needs trees that were grown with bootstrap=True or max_samples.")
    check_same_rows(model, rows, targets, "oob=True", "For other rows, pass oob=False.")
    # Groups that cover all rows leave no copy behind, as those of one Dask shard may.
    if all(one.copies_sought or (one.sampling.groups and one.keep is None) for one in all_bags):
        return model
    copies = seek_copies(rows, facts.schema, targets.values, weighted_rows(all_bags))
    if copies.of_row is None:
        return model
    # The trees saw copies of most rows, so judge those that oob_score=True would grow.
    regrown, answers = None, Answers(targets, facts.classes)
    for stage in facts.stages:
        own = {name: value for name, value in stage.tree_params.items() if name in TREE_PARAMS}
        plain = replace(settings, **own, oob_score=False, learns_quantiles=False)
        plan = plan_stage(
            plain, rows, facts.schema, answers, copies.applied_to(stage.bags), regrown
        )
        regrown = run_plan(plan, engine, regrown, verbose).model
    assert regrown is not None
    return regrown


def _held_out(question: _Question, verbose: int) -> Rises:
    model, forest, rows, truth, labels, weights, scoring, seeds = question
    trial = Trial(forest, model.table(rows.engine), rows, truth)
    total = rows.shape[0] * rows.shape[1] * len(seeds)
    with progress_bar("Shuffling", total, "cell", verbose) as progress:
        if scoring is None:
            rises, error = permutation_importances(trial, seeds, progress)
        else:
            judge, true = Judge(scoring, model.facts), _true_labels(labels, model.facts)
            rises, error = scored_importances(
                trial,
                model.facts.voting,
                lambda means: judge(true, means, weights),
                seeds,
                progress,
            )
    return Rises(rises, standard_error(rises), error)


def _out_of_bag(question: _Question, verbose: int) -> Rises:
    model, forest, rows, truth, _, _, scoring, seeds = question
    facts, trial = model.facts, Trial(forest, forest.values, rows, truth)
    # The engines' own loss is the MSE, and for trees that each name one class, the error rate.
    is_accuracy = scoring == "accuracy" and len(facts.classes) == 1
    if is_accuracy:
        xp = np if is_on_host(forest.splits) else rows.engine.xp
        trial.table = vote_table(forest, Voting(truth.n_classes, hard=True), xp)
    elif scoring is not None and (facts.classes or scoring != "neg_mean_squared_error"):
        return _scored_out_of_bag(question, trial, verbose)
    with progress_bar("Shuffling", rows.shape[1], "column", verbose) as progress:
        rises = own_loss_rises(trial, facts.all_bags, seeds, progress)
    return rises._replace(loss=rises.loss - is_accuracy)


def _scored_out_of_bag(question: _Question, trial: Trial, verbose: int) -> Rises:
    model, _, _, _, labels, weights, scoring, seeds = question
    facts = model.facts
    table: Array = model.table(devices.cpu_engine(1))
    judge, true = Judge(scoring, facts), _true_labels(labels, facts)
    leaf_start = trial.forest.leaf_start

    @lru_cache(1)
    def votes_of(tree: int) -> np.ndarray:
        leaves = slice(*leaf_start[tree : tree + 2])
        return leaf_votes(table, leaves, facts.voting) if facts.classes else table[leaves]

    def score(tree: int, rows: np.ndarray, leaves: np.ndarray) -> float:
        return judge(true[rows], votes_of(tree)[leaves], None if weights is None else weights[rows])

    with progress_bar("Shuffling", model.n_trees, "tree", verbose) as progress:
        return own_score_falls(trial, facts.all_bags, score, seeds, progress)


def _among_all(rises: Rises, tested: np.ndarray, n_columns: int) -> Rises:
    """Add the columns that no split tests, whose shuffles change nothing."""
    by_repeat = np.zeros((n_columns, rises.by_repeat.shape[1]))
    errors = np.full(n_columns, np.nan if np.isnan(rises.standard_error).all() else 0.0)
    by_repeat[tested], errors[tested] = rises.by_repeat, rises.standard_error
    return Rises(by_repeat, errors, rises.loss)


def as_bunch(rises: Rises, measure: str) -> Bunch:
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


def _true_labels(labels: Answers, facts: Facts) -> np.ndarray:
    true = true_labels(devices.to_host(labels.targets.values), labels.classes)
    return leaf_kind(facts.objective).give_y(true)


def _read_answers(y: Any, n_rows: int, facts: Facts) -> Answers:
    with devices.engine_holding(y) as home:
        y = as_columns(leaf_kind(facts.objective).read_y(y), home)
        if y.shape != (n_rows, facts.n_outputs):
            raise ValueError(
                f"y has {len(y)} rows and {y.shape[1]} output(s), but X has {n_rows} rows and "
                f"the forest has {facts.n_outputs} output(s)."
            )
        return read_classes(y, home) if facts.classes else read_numbers(y, VARIANCE, home)


def _as_truth(engine: Engine, labels: Answers, weights: np.ndarray | None, facts: Facts) -> Truth:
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
