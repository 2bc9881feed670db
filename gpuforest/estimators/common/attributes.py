"""The public attributes that a fit leaves on an estimator."""

from typing import Any

import numpy as np

from gpuforest.model.fitted import Facts, Model
from gpuforest.training.run import Fitted, OutOfBagScores
from gpuforest.training.scoring import squeeze_outputs


def fitted_attributes(fitted: Fitted) -> dict[str, Any]:
    scores = _out_of_bag(fitted.scores, fitted.model.facts) if fitted.scores else {}
    return {"device_": fitted.device, **model_attributes(fitted.model), **scores}


def model_attributes(model: Model) -> dict[str, Any]:
    """Return those that follow from the model alone."""
    facts = model.facts
    found = {
        "_model": model,
        "n_features_in_": facts.schema.n_columns,
        "n_outputs_": facts.n_outputs,
        "is_categorical_": facts.is_categorical,
    }
    if facts.schema.names is not None:
        found["feature_names_in_"] = np.array(facts.schema.names, dtype=object)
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
