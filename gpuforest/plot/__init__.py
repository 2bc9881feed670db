"""Pictures of a fitted forest. They need Matplotlib: pip install "gpuforest[plot]".

Each function draws on `ax`, or on a new figure sized for its contents, and returns the axes.
Long names lose their middle. Dollar signs and underscores in names stay text.
"""

from gpuforest.plot.boruta import boruta
from gpuforest.plot.confusion import confusion_matrix
from gpuforest.plot.contributions import shap
from gpuforest.plot.curves import calibration_curve, roc_curve
from gpuforest.plot.dependence import partial_dependence
from gpuforest.plot.diagram import tree
from gpuforest.plot.predictions import decision_regions, intervals
from gpuforest.plot.summaries import importance, oob_curve
from gpuforest.plot.survival import survival_curves

__all__ = [
    "boruta",
    "calibration_curve",
    "confusion_matrix",
    "decision_regions",
    "importance",
    "intervals",
    "oob_curve",
    "partial_dependence",
    "roc_curve",
    "shap",
    "survival_curves",
    "tree",
]
