"""The scikit-learn interface: parameters and data in, engines and whole-tree logic below."""

from importlib import import_module
from typing import Any

# The module of each public class. Model files may name these, and no others.
HOMES = {
    "AutoForestClassifier": "auto.forests",
    "AutoForestRegressor": "auto.forests",
    "BalancedRandomForestClassifier": "balanced",
    "BorutaSelector": "boruta",
    "CausalForest": "causal.effects",
    "ExtraSurvivalTrees": "survival",
    "ExtraTreesClassifier": "classifiers",
    "ExtraTreesRegressor": "regressors",
    "ForestImputer": "imputer",
    "HonestForestRegressor": "causal.means",
    "IsolationForest": "isolation",
    "OOBFeatureSelector": "selection",
    "QuantileForestRegressor": "quantile_forest",
    "RandomForestClassifier": "classifiers",
    "RandomForestRegressor": "regressors",
    "RandomSurvivalForest": "survival",
}


def import_estimator(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{HOMES[name]}"), name)


def is_public(kind: type) -> bool:
    return kind.__module__ == f"{__name__}.{HOMES.get(kind.__name__)}"
