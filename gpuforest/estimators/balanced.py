"""A forest whose trees draw equally from each class."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

from sklearn.utils import Tags

from gpuforest.estimators.classifiers import ForestClassifier
from gpuforest.estimators.common import constraints
from gpuforest.estimators.common.docstrings import CLASSIFIER, documented
from gpuforest.runtime.sklearn_private import Interval, StrOptions

_BALANCED = """
sampling_strategy : str, float, dict or callable, default="all"
    How many samples each tree draws of each class. A class that this leaves out is taken whole.
    "all", "not minority" (or "auto"), "not majority" and "majority" name the classes of which a
    tree draws as many samples as the rarest class has. A float, for two classes, is the ratio of
    the rarer class's samples to the other's draws. A dict gives a number for each class label, and
    a function is given `y` and returns such a dict.
replacement : bool, default=True
    Whether those samples are drawn with replacement.
bootstrap : bool, default=False
    Whether each tree is grown on a further bootstrap of the samples that it drew of each class.
max_samples : int or float, default=None
    The most samples that a tree gets, which shrinks all classes alike. A float is a fraction of
    all samples. None sets no limit.
oob_score : bool, str or callable, default=False
    Whether to score the forest on out-of-bag samples. True scores by accuracy. It may also be a
    scorer, a scorer's name such as "balanced_accuracy", or a function `metric(y_true, y_pred)`.
    Samples that are copies of each other are then drawn together, so on a table with copies it
    changes the trees.
"""


@documented(CLASSIFIER, _BALANCED)
@dataclass(repr=False, eq=False, kw_only=True)
class BalancedRandomForestClassifier(ForestClassifier):
    """A random forest for rare classes, which runs on a GPU or the CPU.

    Each tree draws as many samples of every class as the rarest class has. The forest therefore
    finds more of a rare class, and its probabilities are those of classes that are equally common.
    It is used like `imblearn.ensemble.BalancedRandomForestClassifier`, and has further parameters.
    `X` may hold missing values, text, dates and categories, with no encoding.

    Weights count in the impurities and the leaves, and do not change the draws. With `groups`, each
    tree takes a bootstrap of the groups, and draws the samples of each class from those.

    See Also
    --------
    RandomForestClassifier : The same with a bootstrap of all samples.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from gpuforest import BalancedRandomForestClassifier
    >>> X, digit = load_digits(return_X_y=True)
    >>> y = digit == 8
    >>> forest = BalancedRandomForestClassifier(oob_score="balanced_accuracy", random_state=0)
    >>> round(forest.fit(X, y).oob_score_, 2)
    0.95
    >>> np.bincount(y).tolist(), np.bincount(y[forest.estimators_samples_[0]]).tolist()
    ([1623, 174], [174, 174])
    """

    bootstrap: bool = False
    sampling_strategy: Any = "all"
    replacement: bool = True

    _sklearn_name = "RandomForestClassifier"
    _parameter_constraints: ClassVar = constraints.CLASSIFIER | {
        "sampling_strategy": [
            StrOptions({"all", "auto", "majority", "not minority", "not majority"}),
            Interval(Real, 0, 1, closed="right"),
            dict,
            callable,
        ],
        "replacement": ["boolean"],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
