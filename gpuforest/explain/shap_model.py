"""SHAP values of a whole model, on the engine that suits the work, shaped as its predictions."""

from functools import partial
from typing import Any

from gpuforest.engines.choice import Chooser, run_or_fall_back
from gpuforest.engines.costs import prediction_job
from gpuforest.explain import shap
from gpuforest.inputs import Table, read_rows
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.forest import Array
from gpuforest.model.query import Asker, Effort, Query, ask, choose_engines
from gpuforest.model.voting import FEWER_ROWS
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import progress_bar

# For device="auto": on the CPU, a row takes this many splits in the time that it takes to predict
# with one tree, and planning takes as long as this many rows. Interactions take so many times as
# long as plain values, and so many background rows as long.
_SPLITS_PER_WALK = 4
_PLANNING_ROWS = 16
_PAIRS_COST = 6
_BACKGROUND_ROWS = 100
# For a few rows the CPU has its plan at hand, and a GPU makes one. That is taken to cost this many
# times what its call costs in a prediction.
_FEW_ROWS_DISCOUNT = 40


def explain_rows(
    model: Model, X: Any, asker: Asker, *, background: Any = None, pairs: bool = False
) -> Array:
    """Return SHAP values, or with `pairs` their interactions. Those take no background."""
    others = None if background is None else read_background(background, model)
    walks = model.n_leaves / model.n_trees / _SPLITS_PER_WALK * (_PAIRS_COST if pairs else 1)
    if others is not None:
        walks *= max(others.shape[0] / _BACKGROUND_ROWS, 1)
    effort = Effort(walks, _PLANNING_ROWS)
    if others is None and 0 < _guess_rows(X) <= shap.FEW_ROWS:
        effort = Effort(walks / _FEW_ROWS_DISCOUNT)
    # GPUs that share the rows see only their own.
    n_asked = 0 if isinstance(asker.device, str) else read_rows(X, model.facts.schema).shape[0]
    explain = partial(_explain, background=others, pairs=pairs, n_asked=n_asked)
    return ask(model, asker, explain, effort, X)


def _guess_rows(X: Any) -> int:
    """Return their number if X tells it without being read, or else 0."""
    return len(X) if isinstance(X, list) else next(iter(getattr(X, "shape", ())), 0)


def read_background(background: Any, model: Model) -> Table:
    """Return the rows on the host, from where any engine can take them."""
    if isinstance(background, Table):
        return background
    try:
        return read_rows(background, model.facts.schema).on_host()
    except (ValueError, TypeError) as error:
        raise type(error)(f"background must be a table like X. {error}") from error


def _explain(query: Query, pairs: bool, **options: Any) -> Array:
    model, rows, engine, verbose = query
    voting, (n_rows, n_columns) = model.facts.voting, rows.shape
    if rows.device is None:
        n_values = (
            n_rows * n_columns ** (1 + pairs) * (sum(voting.n_classes) or model.facts.n_outputs)
        )
        require_memory(8 * n_values, "The explanation", FEWER_ROWS)
    with engine, progress_bar("Explaining", n_rows, "row", verbose) as progress:
        forest, table = model.forest(engine), model.table(engine)
        values = shap.shap_values(
            engine, forest, table, voting, rows, progress, pairs=pairs, **options
        )
    return _by_output(values, model.facts)


def expected_value(model: Model, asker: Asker, background: Any = None) -> Any:
    """Return, on the host, where the values start: the mean of the leaves, or of the background."""
    others = None if background is None else read_background(background, model)

    def attempt(chooser: Chooser) -> Array:
        job = prediction_job((0, 0), model.n_leaves / _SPLITS_PER_WALK)
        with choose_engines(chooser, model, job, None)[0] as engine:
            given = model.forest(engine), model.table(engine), model.facts.voting
            if others is None:
                return engine.to_host(shap.expected_value(*given, engine.xp))
            return engine.to_host(shap.mean_vote(engine, *given, others))

    return _by_output(run_or_fall_back(asker.device, asker.n_jobs, attempt), model.facts)


def _by_output(values: Array, facts: Facts) -> Any:
    """Shape the last axis as `predict` and `predict_proba` shape theirs."""
    if not facts.classes:
        return values if facts.n_outputs > 1 else values.T[0].T
    outputs = [values[..., classes] for classes in facts.voting.class_ranges]
    return outputs if facts.n_outputs > 1 else outputs[0]
