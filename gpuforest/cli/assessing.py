"""How well a fitted forest does, out of bag and on a test table."""

from typing import Any, NamedTuple

import numpy as np

from gpuforest.cli.examples import Examples
from gpuforest.cli.scores import Scores, score_amounts, score_classes


class Assessment(NamedTuple):
    scores: dict[str, Scores]  # by where the rows came from


def assess(forest: Any, training: Examples, test: Examples | None) -> Assessment:
    scores = {}
    if (voted := forest.oob_count_ > 0).any():
        scores["Out of bag"] = _score(forest, training.y[voted], out_of_bag(forest)[voted])
    if test is not None:
        scores["Test"] = _score(forest, test.y, forest.predict(test.X))
    return Assessment(scores)


def out_of_bag(forest: Any) -> np.ndarray:
    if hasattr(forest, "classes_"):
        return forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    return forest.oob_prediction_


def _score(forest: Any, true: np.ndarray, predicted: np.ndarray) -> Scores:
    if hasattr(forest, "classes_"):
        return score_classes(true, predicted, forest.classes_)
    return score_amounts(true, predicted)
