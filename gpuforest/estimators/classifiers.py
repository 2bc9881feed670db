"""Forests that predict classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from gpuforest.engines.devices import cpu_engine, engine_holding, to_host
from gpuforest.engines.interface import Engine
from gpuforest.estimators import constraints
from gpuforest.estimators.base import BaseForest
from gpuforest.model.fitted import Model
from gpuforest.model.forest import Array, Forest, LeafTable
from gpuforest.model.voting import Voting, mean_votes, winning_classes
from gpuforest.training.targets import find_hits, look_up
from gpuforest.training.weights import ClassWeight


@dataclass(repr=False, eq=False, kw_only=True)
class ForestClassifier(ClassifierMixin, BaseForest):
    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: ClassWeight = None
    voting: str = "soft"
    leaf_smoothing: float = 0.0

    _parameter_constraints: ClassVar = constraints.CLASSIFIER

    def predict(self, X: Any) -> Array:
        """Return the likeliest class: (n_rows,), or (n_rows, n_outputs).

        Rows on a GPU give classes on that GPU, unless the classes are strings.
        """
        model, rows, engine, _ = self._query(X, hurry=True)
        classes = model.facts.classes
        with engine:
            numbers = winning_classes(engine, *_voters(model, engine), rows)
            if rows.device is not None and classes[0].dtype.kind in "biuf":
                return look_up([engine.adopt(one) for one in classes], numbers, engine.xp)
            return look_up(classes, [engine.to_host(one) for one in numbers], np)

    def predict_proba(self, X: Any) -> Array:
        """Return the mean vote for each class: (n_rows, n_classes), or a list of one per output."""
        model, rows, engine, _ = query = self._query(X, hurry=True)
        with engine:
            shares = query.deliver(mean_votes(engine, *_voters(model, engine), rows))
        if model.facts.n_outputs == 1:
            return shares
        return [shares[:, classes] for classes in model.facts.voting.class_ranges]

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        return [_log(one) for one in shares] if isinstance(shares, list) else _log(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several outputs, a row is right if all its classes are."""
        hits = find_hits(to_host(y), to_host(self.predict(X)), cpu_engine(1))
        return accuracy_score(np.ones_like(hits), hits, sample_weight=to_host(sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RandomForestClassifier(ForestClassifier):
    """A random forest of classification trees, the same on the GPU and on the CPU.

    It takes the parameters of `sklearn.ensemble.RandomForestClassifier`, and these:

    Parameters
    ----------
    device : "auto", "cpu", "cuda" or "cuda:N"
        "auto" takes the GPU when one works and the job gains from it.
    max_candidates : "auto" or int
        The most buckets per column per node, from 2 to 256.
    categorical_features : "from_dtype", None, names, indices or a mask
        The columns to split into sets of levels.
    categorical_split : "subset" or "multiway"
        "multiway" gives each level a branch, as ID3 does.
    max_features_per_tree : None, int, float, "sqrt" or "log2"
        Each tree sees only this many columns.
    voting : "soft" or "hard"
        "hard" gives each tree one vote.
    leaf_smoothing : float
        A leaf's shares are (count + a) / (total + a * classes).
    """

    _sklearn_name = "RandomForestClassifier"


@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """Classification trees that each see every row, and try one random cut per drawn column.

    It takes the parameters of `RandomForestClassifier`, with `bootstrap=False` by default.
    """

    bootstrap: bool = False

    _sklearn_name = "ExtraTreesClassifier"
    _fixed_settings: ClassVar = {"random_cuts": True}


def _voters(model: Model, engine: Engine) -> tuple[Forest, LeafTable, Voting]:
    return model.forest(engine), model.table(engine), model.facts.voting


def _log(shares: Array) -> Array:
    with engine_holding(shares) as engine, np.errstate(divide="ignore"):
        return engine.xp.log(shares)
