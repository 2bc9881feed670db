"""The parameters and attributes that forests share, each described once."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

# Entries in numpydoc's format. A name that ends in "_" is a fitted attribute.
_ALL = """
n_estimators : int, default=100
    The number of trees.
max_depth : int, default=None
    The maximum depth of a tree. None sets no limit.
min_samples_split : int or float, default=2
    The minimum number of samples in a node that is split. A float is a fraction of all samples.
    A sample that the tree drew several times counts once.
min_samples_leaf : int or float, default=1
    The minimum number of samples in a leaf, counted as for `min_samples_split`.
min_weight_fraction_leaf : float, default=0.0
    The minimum fraction of a tree's total weight in a leaf.
max_leaf_nodes : int, default=None
    The maximum number of leaves. A tree keeps the splits that best-first growth would make, and a
    small limit saves time. None sets no limit.
min_impurity_decrease : float, default=0.0
    The minimum decrease in impurity for a split, weighted by the node's share of the tree.
bootstrap : bool, default=True
    Whether each tree draws its samples with replacement. If False, each tree gets all samples,
    or draws `max_samples` of them without replacement.
n_jobs : int, default=None
    The number of CPU threads, which also read the input and send it to a GPU. None is every
    core that the process may use, up to `OMP_NUM_THREADS`, which joblib sets to a worker's
    share. -1 is every core, and -2 is all but one.
random_state : int, RandomState instance or None, default=None
    The seed. One seed gives one forest, on any device and with any number of threads.
verbose : int, default=0
    1 shows progress bars.
warm_start : bool, default=False
    Whether `fit` keeps the fitted trees, and adds more up to `n_estimators`.
ccp_alpha : float, default=0.0
    The cost per leaf in minimal cost-complexity pruning. 0 prunes nothing.
max_samples : int or float, default=None
    The number of samples that each tree draws. A float is a fraction of the total weight, and
    None is the number of samples. If `fit` gets `groups`, it counts groups.
monotonic_cst : array-like of shape (n_features,) or dict, default=None
    1 if the prediction must rise with a feature, -1 if it must fall, and 0 for no constraint. A
    dict gives these by feature name. It needs one output, and numeric or ordered categorical
    features. A classifier needs two classes, and constrains the probability of the second.
device : {"auto", "cpu", "cuda", "cuda:N"} or list of str, default="auto"
    Where to fit and predict. "auto" takes the GPU if `X` is on it, or if one works and should be
    faster, start-up included. It moves to the CPU if the GPU runs out of memory. A list such as
    ["cuda:0", "cuda:1"] shares the trees of a fit, and the samples of a prediction, among those
    GPUs. Every device gives the same forest.
max_candidates : "auto" or int, default="auto"
    The maximum number of bins per feature at each node, from 2 to 256. Bins are laid over the
    node's own values, and are finer at both ends. "auto" is 256 for nodes of over 1,024 samples,
    and 32 for the rest.
categorical_features : "from_dtype", array-like or None, default="from_dtype"
    The categorical features, as names, indices or a boolean mask, or None for no such features.
    "from_dtype" takes category and enum columns, and text that spells no numbers or dates.
categorical_split : {"subset", "multiway"}, default="subset"
    "subset" splits the categories into two sets. "multiway" gives each category a branch of its
    own, as ID3 does, for features with up to 255 categories.
max_features_per_tree : int, float, {"sqrt", "log2"} or None, default=None
    The number of features that each tree sees, drawn once per tree. It is given like
    `max_features`. None is all features.
device_ : str
    Where the fit ran: "cpu" or "cuda:N", or several, as in "cuda:0, cuda:1".
n_features_in_ : int
    The number of features in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    The names of the features. It exists only if `X` had names that are all strings.
n_outputs_ : int
    The number of outputs in `fit`.
is_categorical_ : ndarray of shape (n_features,) or None
    A boolean mask of the categorical features, or None if there are none.
oob_score_ : float
    The unweighted score of the out-of-bag predictions. Like the other `oob_` attributes, it
    exists only if `oob_score` is set.
oob_curve_ : ndarray of shape (n_estimators,)
    `oob_error_` after 1, 2, ... trees, over the samples that have been out of bag by then.
oob_count_ : ndarray of shape (n_samples,)
    For each training sample, the number of trees that did not draw it.
"""

_BY_TASK = """
max_features : int, float, {{"sqrt", "log2"}} or None, default={max_features}
    The number of features to try at each split. A float is a fraction, and None is all. A
    fraction, "sqrt" and "log2" refer to the features that the tree sees.
oob_score : bool, str or callable, default=False
    Whether to score the forest on out-of-bag samples. True scores by {score}. It may also be a
    scorer, a scorer's name such as "{scorer}", or a function `metric(y_true, y_pred)`.
    It needs `bootstrap=True` or `max_samples`. Samples that are copies of each other are then
    drawn together, so on a table with copies it changes the trees.
"""

CLASSIFIER = (
    _BY_TASK.format(max_features='"sqrt"', score="accuracy", scorer="roc_auc")
    + """
criterion : {"gini", "entropy", "log_loss"}, default="gini"
    The impurity by which splits are chosen. "entropy" and "log_loss" are the same.
class_weight : {"balanced", "balanced_subsample"}, dict or list of dicts, default=None
    The weight of each class, which multiplies `sample_weight`. A list holds one dict per
    output. "balanced" gives all classes the same total weight, and "balanced_subsample" does so
    within each tree's samples.
voting : {"soft", "hard"}, default="soft"
    "soft" averages the trees' probabilities. "hard" gives each tree one vote. A tie goes to the
    first class.
leaf_smoothing : float, default=0.0
    Additive smoothing `a`: a leaf's probabilities are `(count + a) / (total + a * n_classes)`.
    1 is Laplace smoothing. It cannot be combined with hard voting or `monotonic_cst`.
classes_ : ndarray of shape (n_classes,), or a list of them
    The sorted class labels. With several outputs, a list of one array for each.
n_classes_ : int or list of int
    The number of classes, for each output if there are several.
oob_error_ : float
    The out-of-bag error rate. With several outputs, a sample is right if all its classes are.
oob_decision_function_ : ndarray of shape (n_samples, n_classes)
    The out-of-bag probabilities, or NaN for a sample that every tree drew. With several outputs
    the shape is (n_samples, the most classes, n_outputs), padded with zeros.
"""
)

REGRESSOR = (
    _BY_TASK.format(max_features=1.0, score="R²", scorer="explained_variance")
    + """
criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
    The impurity by which splits are chosen. With "absolute_error" a leaf holds its weighted
    median, so outliers in `y` matter little. "poisson" is for counts, which must not be negative.
oob_error_ : float
    The out-of-bag mean squared error.
oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
    The out-of-bag predictions, or NaN for a sample that every tree drew.
"""
)

EXTRA_TREES = """
bootstrap : bool, default=False
    Whether each tree draws its samples with replacement. If False, each tree gets all samples,
    or draws `max_samples` of them without replacement.
max_candidates : "auto", default="auto"
    Only "auto" is allowed, since each feature gets one random threshold.
"""


def documented(*texts: str, without: tuple[str, ...] = ()) -> Callable[[_Class], _Class]:
    """Give a forest's docstring its Parameters and Attributes. A later text overrides a name."""
    pattern = re.compile(r"^((\w+) : .*\n(?:    .*\n)+)", re.MULTILINE)
    entries = {name: entry for entry, name in pattern.findall(_ALL + "".join(texts))}

    def complete(forest: _Class) -> _Class:
        parameters = "".join(entries[name] for name in inspect.signature(forest).parameters)
        names = sorted(name for name in entries if name.endswith("_") and name not in without)
        attributes = "".join(entries[name] for name in names)
        for name, member in inspect.getmembers_static(forest):
            if isinstance(member, property) and name.endswith("_") and name[0] != "_":
                summary = (member.__doc__ or "").partition("\n")[0]  # None under python -OO
                attributes += f"{name} : property\n    {summary}\n"
        sections = f"Parameters\n----------\n{parameters}\nAttributes\n----------\n{attributes}\n"
        own = inspect.cleandoc(forest.__doc__ or "")
        forest.__doc__ = own.replace("See Also\n", f"{sections}See Also\n")
        return forest

    return complete
