"""SHAP values of a whole model, on the engine that suits the work, shaped as its predictions."""

from typing import Any

from gpuforest.engines.choice import Chooser, run_or_fall_back
from gpuforest.engines.costs import prediction_job
from gpuforest.explain import shap
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.forest import Array
from gpuforest.model.query import Asker, Effort, Query, ask, choose_engines
from gpuforest.model.voting import FEWER_ROWS
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import progress_bar

# For device="auto": on the CPU, a row takes this many splits in the time that it takes to predict
# with one tree, and planning takes as long as this many rows.
_SPLITS_PER_WALK = 4
_PLANNING_ROWS = 16


def explain_rows(model: Model, X: Any, asker: Asker) -> Array:
    effort = Effort(model.n_leaves / model.n_trees / _SPLITS_PER_WALK, _PLANNING_ROWS)
    return ask(model, asker, _explain, effort, X)


def _explain(query: Query) -> Array:
    model, rows, engine, verbose = query
    if rows.device is None:
        width = sum(model.facts.voting.n_classes) or model.facts.n_outputs
        require_memory(8 * rows.shape[0] * rows.shape[1] * width, "The explanation", FEWER_ROWS)
    with engine, progress_bar("Explaining", rows.shape[0], "row", verbose) as progress:
        forest, table = model.forest(engine), model.table(engine)
        values = shap.shap_values(engine, forest, table, model.facts.voting, rows, progress)
    return _by_output(values, model.facts)


def expected_value(model: Model, asker: Asker) -> Any:
    def attempt(chooser: Chooser) -> Array:
        job = prediction_job((0, 0), model.n_leaves / _SPLITS_PER_WALK)
        with choose_engines(chooser, model, job, None)[0] as engine:
            forest, table = model.forest(engine), model.table(engine)
            return engine.to_host(shap.expected_value(forest, table, model.facts.voting, engine.xp))

    return _by_output(run_or_fall_back(asker.device, asker.n_jobs, attempt), model.facts)


def _by_output(values: Array, facts: Facts) -> Any:
    """Shape the last axis as `predict` and `predict_proba` shape theirs."""
    if not facts.classes:
        return values if facts.n_outputs > 1 else values.T[0].T
    outputs = [values[..., classes] for classes in facts.voting.class_ranges]
    return outputs if facts.n_outputs > 1 else outputs[0]
