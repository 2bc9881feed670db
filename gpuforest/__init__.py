"""Random forests on the GPU and the CPU, with scikit-learn's interface and the same bits."""

from gpuforest import interop, plot, released_pickles  # noqa: F401 (interop registers hooks)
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
from gpuforest.export import ExportError
from gpuforest.storage import ModelFileError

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
