"""SHAP values as the `shap.Explanation` that the shap package's plots take."""

import time
from typing import Any

import numpy as np

from gpuforest.engines.devices import cpu_engine, to_host
from gpuforest.explain import shap_model
from gpuforest.export.wording import column_name, level_names, value_text
from gpuforest.inputs import Column, read_rows
from gpuforest.inputs.values import DAY
from gpuforest.model.fitted import Facts, Model
from gpuforest.model.query import Asker

_YEAR = 365.2425 * DAY


class NamedNumber(float):
    """A number that prints as the date or the long integer that it stands for.

    shap's plots would take text for a category, and cannot all draw a date.
    """

    text: str

    def __repr__(self) -> str:
        return self.text


def explanation(model: Model, X: Any, asker: Asker, background: Any, pairs: bool) -> Any:
    try:
        from shap import Explanation
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "shap_explanation() needs the package shap: pip install shap. shap_values() works "
            "without it."
        ) from error
    if pairs and background is not None:
        raise ValueError("Interactions are path-dependent, and take no background. Pass only one.")
    start, schema = time.perf_counter(), model.facts.schema
    others = None if background is None else shap_model.read_background(background, model)
    values = side_by_side(shap_model.explain_rows(model, X, asker, background=others, pairs=pairs))
    base = side_by_side(shap_model.expected_value(model, asker, others))
    blocks = read_rows(X, schema).on_host().blocks(cpu_engine(1))
    data = np.concatenate([block for _, block in blocks], dtype=np.float64)
    shown = data.astype(object) if schema.special else data
    for j, column in schema.special.items():
        data[:, j], shown[:, j] = _for_plots(column, data[:, j])
    has_outputs = values.ndim > 2 + pairs
    return Explanation(
        values,
        base_values=np.tile(base, (len(values), 1) if has_outputs else len(values)),
        data=data,
        display_data=shown if schema.special else None,
        feature_names=[column_name(schema, j) for j in range(schema.n_columns)],
        output_names=_output_names(model.facts) if has_outputs else None,
        compute_time=time.perf_counter() - start,
    )


def side_by_side(values: Any) -> np.ndarray:
    """Return values on the host, with the classes of several outputs side by side."""
    parts = values if isinstance(values, list) else [values]
    parts = [np.atleast_1d(to_host(part)) for part in parts]
    return np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]


def _for_plots(column: Column, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers by which a column's cells are placed and coloured, and their labels."""
    is_missing = np.isnan(cells)
    if column.levels is not None:
        names = np.array([*level_names(column), "missing"], object)
        places = np.where(is_missing, len(names) - 1, cells)
        return cells if column.ordered else places, names[places.astype(np.intp)]
    distinct, which = np.unique(cells, return_inverse=True)
    numbers = distinct.copy()
    if column.ranked is not None:
        known = ~np.isnan(distinct)
        numbers[known] = column.ranked.real[distinct[known].astype(np.intp)]
    if column.kind == "time":
        numbers = 1970 + numbers / _YEAR
    labels = np.array([*map(NamedNumber, numbers)], object)
    for label, cell in zip(labels, distinct, strict=True):
        label.text = value_text(column, cell)
    return numbers[which], labels[which]


def _output_names(facts: Facts) -> list[str]:
    if not facts.classes:
        return [f"y[{k}]" for k in range(facts.n_outputs)]
    prefixes = [f"y[{k}] = " * (facts.n_outputs > 1) for k in range(facts.n_outputs)]
    pairs = zip(prefixes, facts.classes, strict=True)
    return [f"{prefix}{label}" for prefix, labels in pairs for label in labels]
