"""Stands in for nvForest with Treelite's own predictor. Its probabilities are wrong on purpose."""

from types import SimpleNamespace

import treelite


def load_from_treelite_model(trees, layout, device, precision):
    def predict(X, chunk_size):
        return treelite.gtil.predict(trees, X, nthread=1)

    return SimpleNamespace(predict=predict, predict_proba=lambda X, chunk_size: 1 - predict(X, 0))
