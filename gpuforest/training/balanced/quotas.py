"""From `sampling_strategy` to each class's quota, by imbalanced-learn's definitions."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from gpuforest.engines.devices import to_host
from gpuforest.engines.problem import Quota, Strata
from gpuforest.model.bags import Bags
from gpuforest.training.settings import Settings
from gpuforest.training.targets import Answers


def by_class(bags: Bags, settings: Settings, answers: Answers) -> Bags:
    """Return bags in which each class that has rows with weight is a stratum."""
    if len(answers.classes) > 1:
        raise ValueError(
            f"A balanced forest has one output, and y has {len(answers.classes)}. Fit one forest "
            'for each, or use RandomForestClassifier(class_weight="balanced").'
        )
    numbers = to_host(answers.targets.values)[slice(None) if bags.keep is None else bags.keep, 0]
    counts = np.bincount(numbers)
    present = np.flatnonzero(counts)
    sizes = dict(zip(answers.classes[0][present].tolist(), counts[present].tolist(), strict=True))
    strategy, groups = settings.sampling_strategy, bags.sampling.groups
    if callable(strategy):
        strategy = strategy(answers.classes[0][numbers])
        if not isinstance(strategy, Mapping):
            raise ValueError(f"sampling_strategy must return a dict, and returned {strategy!r}.")
    quotas = _quotas(_resampled(strategy, sizes), sizes, settings)
    if groups:
        # Copies need to be drawn together only so that some of them are out of bag.
        are_drawn = bool(settings.oob_score) or not groups.are_copies
        are_drawn &= bool(settings.replacement or settings.bootstrap)
        groups = groups._replace(n_draws=groups.n_groups if are_drawn else None)
    if settings.oob_score and not (groups and groups.n_draws):
        _require_rows_out_of_bag(quotas, sizes)
    of_class = (np.cumsum(counts > 0) - 1).astype(np.min_scalar_type(len(present)))
    strata, n_draws = Strata(of_class[numbers], quotas), sum(one.n_draws for one in quotas)
    sampling = bags.sampling._replace(n_draws=n_draws, replace=True, groups=groups, strata=strata)
    return bags._replace(sampling=sampling)


def _resampled(strategy: Any, sizes: dict[Any, int]) -> Mapping[Any, int]:
    """Return how many rows to pick of each class. Those that it leaves out are taken whole."""
    rarest, commonest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if isinstance(strategy, str):
        others = sizes.keys() - {commonest if strategy == "not majority" else rarest}
        chosen = {"all": sizes.keys(), "majority": {commonest}}.get(strategy, others)
        return dict.fromkeys(chosen, sizes[rarest])
    if not isinstance(strategy, Mapping):
        if len(sizes) != 2:
            raise ValueError(
                f"sampling_strategy can be a ratio only for two classes, and y has {len(sizes)}. "
                "Pass a dict with a number of samples for each class."
            )
        strategy = dict.fromkeys(sizes.keys() - {rarest}, int(sizes[rarest] / strategy))
    for label, n_rows in strategy.items():
        if label not in sizes:
            raise ValueError(
                f"sampling_strategy names the class {label!r}, but the samples that have weight "
                f"are of the classes {list(sizes)}."
            )
        if not isinstance(n_rows, Integral) or not 1 <= int(n_rows) <= sizes[label]:
            raise ValueError(
                f"sampling_strategy asks for {n_rows!r} samples of class {label!r}. It must ask "
                f"for a whole number from 1 to the {sizes[label]} that there are."
            )
    return strategy


def _quotas(
    resampled: Mapping[Any, int], sizes: dict[Any, int], settings: Settings
) -> tuple[Quota, ...]:
    """`max_samples` shrinks all classes alike."""
    picked = {label: int(resampled.get(label, size)) for label, size in sizes.items()}
    n_picked, most = sum(picked.values()), settings.max_samples or 1.0
    n_draws = min(int(most if isinstance(most, Integral) else most * sum(sizes.values())), n_picked)
    quotas = []
    for label, n in picked.items():
        n_kept = max(n * n_draws // n_picked, 1)
        replace = bool(settings.replacement) and label in resampled
        quotas.append(Quota(n, replace, n_kept) if settings.bootstrap else Quota(n_kept, replace))
    return tuple(quotas)


def _require_rows_out_of_bag(quotas: tuple[Quota, ...], sizes: dict[Any, int]) -> None:
    for quota, (label, size) in zip(quotas, sizes.items(), strict=True):
        if quota == Quota(size, replace=False):
            raise ValueError(
                f"Every tree takes all samples of class {label!r}, so oob_score would leave that "
                'class out. Pass bootstrap=True, or sampling_strategy="all" with replacement=True.'
            )
