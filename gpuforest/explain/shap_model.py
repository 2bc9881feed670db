"""SHAP values of a whole model, on the engine that suits the work, shaped as its predictions."""

from typing import Any

from gpuforest.engines import devices
from gpuforest.engines.interface import Engine
from gpuforest.explain import shap
from gpuforest.inputs import read_rows
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.forest import Array
from gpuforest.model.voting import FEWER_ROWS
from gpuforest.runtime.memory import require_memory
from gpuforest.runtime.progress import progress_bar
from gpuforest.training.settings import Parameters

# For device="auto": on the CPU, a row takes this many splits in the time that it takes to predict
# with one tree, and planning takes as long as this many rows.
_SPLITS_PER_WALK = 4
_PLANNING_ROWS = 16


def explain_rows(model: Model, X: Any, where: Parameters) -> Array:
    rows = read_rows(X, model.facts.schema)
    if rows.device is None:
        width = sum(model.facts.voting.n_classes) or model.facts.n_outputs
        require_memory(8 * rows.shape[0] * rows.shape[1] * width, "The explanation", FEWER_ROWS)
    engine = _choose_engine(where, model, rows.shape[0] + _PLANNING_ROWS, rows.device)
    with engine, progress_bar("Explaining", rows.shape[0], "row", where.verbose) as progress:
        forest, table = model.forest(engine), model.table(engine)
        values = shap.shap_values(engine, forest, table, model.facts.voting, rows, progress)
    return _by_output(values, model.facts)


def expected_value(model: Model, where: Parameters) -> Any:
    with _choose_engine(where, model, 0, None) as engine:
        forest, table = model.forest(engine), model.table(engine)
        value = engine.to_host(shap.expected_value(forest, table, model.facts.voting, engine.xp))
    return _by_output(value, model.facts)


def _choose_engine(where: Parameters, model: Model, n_rows: int, data_on: int | None) -> Engine:
    # Counting would copy a forest off the GPU, where "auto" leaves it whatever the work.
    n_splits = len(model.host_forest().splits) if model.only_on_gpu is None else 0
    work = n_rows * n_splits // _SPLITS_PER_WALK
    return devices.predict_engine(where.device, where.n_jobs, work, data_on, model.only_on_gpu)


def _by_output(values: Array, facts: Facts) -> Any:
    """Shape the last axis as `predict` and `predict_proba` shape theirs."""
    if not facts.classes:
        return values if facts.n_outputs > 1 else values.T[0].T
    outputs = [values[..., classes] for classes in facts.voting.class_ranges]
    return outputs if facts.n_outputs > 1 else outputs[0]
