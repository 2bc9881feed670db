"""The parameters of a fit, apart from any estimator, and what a warm start may change."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gpuforest.engines.choice import Device, named_gpus
from gpuforest.engines.objectives import (
    ABSOLUTE_ERROR,
    ENTROPY,
    GINI,
    LOG_RANK,
    POISSON,
    VARIANCE,
    Objective,
)
from gpuforest.model.fitted import Model
from gpuforest.model.voting import Voting
from gpuforest.runtime.caller import warn_caller
from gpuforest.training.weights import ClassWeight

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": VARIANCE,
    "friedman_mse": VARIANCE,
    "absolute_error": ABSOLUTE_ERROR,
    "poisson": POISSON,
    "logrank": LOG_RANK,
}


# The generated __init__ only stores its arguments, which is what scikit-learn asks of one.
@dataclass(repr=False, eq=False)
class Parameters:
    """Those that all forests take."""

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    device: Device = "auto"
    max_candidates: int | str = "auto"
    categorical_features: Any = "from_dtype"
    categorical_split: str = "subset"
    max_features_per_tree: float | str | None = None


@dataclass(kw_only=True)
class Settings(Parameters):
    """All that decides a fit but the data. Each value is valid on its own."""

    class_weight: ClassWeight = None
    voting: str = "soft"
    leaf_smoothing: float = 0.0
    random_cuts: bool = False
    learns_quantiles: bool = False
    sampling_strategy: Any = None  # of a balanced forest, as is the next
    replacement: bool = True

    @property
    def objective(self) -> Objective:
        return CRITERIA[self.criterion]

    @property
    def draws_rows(self) -> bool:
        """Whether each tree sees a sample, and so leaves rows out of bag."""
        is_balanced = self.sampling_strategy is not None
        return bool(self.bootstrap) or self.max_samples is not None or is_balanced

    @property
    def balances_each_tree(self) -> bool:
        return self.draws_rows and self.class_weight == "balanced_subsample"

    @property
    def fixed_class_weight(self) -> ClassWeight:
        """The class weights that are the same for all trees."""
        return None if self.balances_each_tree else self.class_weight

    @property
    def out_of_bag_use(self) -> str | None:
        """What will look at the training rows out of bag, if anything will, for messages."""
        if self.learns_quantiles:
            return "A quantile forest"
        return "oob_score" if self.oob_score else None

    def voting_for(self, n_classes: tuple[int, ...]) -> Voting:
        return Voting(n_classes, self.voting == "hard", float(self.leaf_smoothing))


class FitRequest(NamedTuple):
    """A fit before it meets its data. It holds the seed, so it gives the same trees each time."""

    settings: Settings
    seed: int
    trees: range
    earlier: Model | None  # of a warm start


def request_fit(settings: Settings, earlier: Model | None, is_scored: bool) -> FitRequest | None:
    """Check all that needs no data. Return None if a warm start leaves nothing to do.

    is_scored: whether the earlier model has its out-of-bag scores.
    """
    _check_together(settings)
    if earlier is not None and not _continues(settings, earlier, is_scored):
        return None
    if earlier is None or isinstance(settings.random_state, Integral):
        seed = int(check_random_state(settings.random_state).randint(2**64, dtype=np.uint64))
    else:
        seed = earlier.facts.stages[-1].bags.sampling.seed
    trees = range(earlier.n_trees if earlier else 0, settings.n_estimators)
    return FitRequest(settings, seed, trees, earlier)


def _check_together(settings: Settings) -> None:
    named_gpus(settings.device)
    if settings.oob_score and not settings.draws_rows:
        raise ValueError(
            "Out of bag estimation only available if bootstrap=True, or if max_samples is set "
            "for sampling without replacement."
        )
    if settings.random_cuts and settings.max_candidates != "auto":
        raise ValueError("ExtraTrees try one cut per column, so max_candidates must be 'auto'.")
    if settings.leaf_smoothing and settings.voting == "hard":
        raise ValueError("leaf_smoothing cannot change a hard vote. Pass voting='soft'.")
    if settings.leaf_smoothing and settings.monotonic_cst is not None:
        raise ValueError(
            "leaf_smoothing moves small leaves further than large ones, which would break "
            "monotonic_cst. Use one of the two."
        )


def _continues(settings: Settings, earlier: Model, is_scored: bool) -> bool:
    if settings.n_estimators < earlier.n_trees:
        raise ValueError(
            f"n_estimators={settings.n_estimators} must be larger or equal to "
            f"len(estimators_)={earlier.n_trees} when warm_start==True"
        )
    if settings.objective != earlier.facts.objective:
        raise ValueError("A warm start cannot change the criterion. Fit with warm_start=False.")
    if settings.n_estimators > earlier.n_trees:
        return True
    message = "Warm-start fitting without increasing n_estimators does not fit new trees."
    warn_caller(message)
    voting, lacks_score = earlier.facts.voting, bool(settings.oob_score) and not is_scored
    return lacks_score or settings.voting_for(voting.n_classes) != voting
