"""How well a fitted forest does, out of bag and on a test table, and which columns it needs."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from gpuforest.cli.fit.examples import Examples
from gpuforest.cli.fit.scores import Scores, score_amounts, score_classes
from gpuforest.cli.messages import note


class Assessment(NamedTuple):
    scores: dict[str, Scores]  # by where the rows came from
    importance: Bunch | None  # out of bag, if any row is


def assess(forest: Any, training: Examples, test: Examples | None) -> Assessment:
    scores, importance = {}, None
    if (voted := forest.oob_count_ > 0).any():
        votes = forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_
        scores["Out of bag"] = _score(forest, training.y[voted], votes[voted])
        importance = forest.permutation_importance(
            training.X, training.y, oob=True, n_repeats=1, random_state=forest.random_state
        )
    if test is not None:
        predict = forest.predict_proba if is_classifier(forest) else forest.predict
        scores["Test"] = found = _score(forest, test.y, predict(test.X))
        if found.n_absent:
            note(
                f"The test table lacks {found.n_absent:,} of the {forest.n_classes_:,} classes. "
                "Its AUC and balanced accuracy cover only those that it has."
            )
    return Assessment(scores, importance)


def _score(forest: Any, true: np.ndarray, votes: np.ndarray) -> Scores:
    if is_classifier(forest):
        return score_classes(true, votes, forest.classes_)
    return score_amounts(true, votes)
