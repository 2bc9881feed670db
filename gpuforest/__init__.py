"""Random forests on the GPU and the CPU, with scikit-learn's interface and the same bits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuforest import estimators, interop, released_pickles  # noqa: F401 (interop registers hooks)
from gpuforest.export import ExportError
from gpuforest.storage import ModelFileError

if TYPE_CHECKING:
    from gpuforest import plot
    from gpuforest.estimators.auto.forests import AutoForestClassifier, AutoForestRegressor
    from gpuforest.estimators.balanced import BalancedRandomForestClassifier
    from gpuforest.estimators.boruta import BorutaSelector
    from gpuforest.estimators.causal.effects import CausalForest
    from gpuforest.estimators.causal.means import HonestForestRegressor
    from gpuforest.estimators.classifiers import ExtraTreesClassifier, RandomForestClassifier
    from gpuforest.estimators.imputer import ForestImputer
    from gpuforest.estimators.isolation import IsolationForest
    from gpuforest.estimators.loading import load
    from gpuforest.estimators.quantile_forest import QuantileForestRegressor
    from gpuforest.estimators.regressors import ExtraTreesRegressor, RandomForestRegressor
    from gpuforest.estimators.selection import OOBFeatureSelector
    from gpuforest.estimators.survival import ExtraSurvivalTrees, RandomSurvivalForest

released_pickles.register()

__version__ = "0.1.0"

__all__ = [
    "AutoForestClassifier",
    "AutoForestRegressor",
    "BalancedRandomForestClassifier",
    "BorutaSelector",
    "CausalForest",
    "ExportError",
    "ExtraSurvivalTrees",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "HonestForestRegressor",
    "IsolationForest",
    "ModelFileError",
    "OOBFeatureSelector",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "load",
    "plot",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would take any misspelt name

    def __getattr__(name: str) -> Any:
        """Import each name at its first use, as some need slow parts of scikit-learn."""
        if name in estimators.HOMES:
            return globals().setdefault(name, estimators.import_estimator(name))
        if name == "load":
            return import_module("gpuforest.estimators.loading").load
        if name == "plot":
            return import_module("gpuforest.plot")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
