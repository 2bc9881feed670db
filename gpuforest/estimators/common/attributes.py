"""The public attributes that a fit leaves on an estimator."""

from typing import Any

import numpy as np

from gpuforest.inputs import Schema
from gpuforest.model.fitted import Facts, Model
from gpuforest.training.out_of_bag import OutOfBagScores
from gpuforest.training.run import Fitted
from gpuforest.training.scoring import squeeze_outputs

RESULTS = (
    "device_",
    "oob_score_",
    "oob_error_",
    "oob_curve_",
    "oob_count_",
    "oob_prediction_",
    "oob_decision_function_",
)


def reported_results(fitted: Fitted) -> dict[str, Any]:
    """Return those of RESULTS that the fit has."""
    scores = _out_of_bag(fitted.scores, fitted.model.facts) if fitted.scores else {}
    return {"device_": fitted.device, **scores}


def column_attributes(schema: Schema) -> dict[str, Any]:
    found: dict[str, Any] = {"n_features_in_": schema.n_columns}
    if schema.names is not None:
        found["feature_names_in_"] = np.array(schema.names, dtype=object)
    return found


def model_attributes(model: Model) -> dict[str, Any]:
    """Return those that follow from the model alone."""
    facts = model.facts
    found = column_attributes(facts.schema)
    found |= {"n_outputs_": facts.n_outputs, "is_categorical_": facts.is_categorical}
    if facts.classes:
        outputs = slice(None) if facts.n_outputs > 1 else 0
        found["classes_"] = facts.classes[outputs]
        found["n_classes_"] = list(facts.voting.n_classes)[outputs]
    return found


def _out_of_bag(scores: OutOfBagScores, facts: Facts) -> dict[str, Any]:
    found = {
        "oob_score_": scores.score,
        "oob_error_": float(scores.curve[-1]),
        "oob_curve_": scores.curve,
        "oob_count_": scores.n_trees,
    }
    if not facts.classes:
        return found | {"oob_prediction_": squeeze_outputs(scores.means)}
    if facts.n_outputs == 1:
        return found | {"oob_decision_function_": scores.means}
    padded = np.zeros((len(scores.means), max(facts.voting.n_classes), facts.n_outputs))
    for output, classes in enumerate(facts.voting.class_ranges):
        padded[:, : classes.stop - classes.start, output] = scores.means[:, classes]
    return found | {"oob_decision_function_": padded}
